//! Joins a short last dimension, such as a pixel's colours, with the one before it into one long row.

use super::edges::ramps;
use axloom_core::kernel::{Effect, Instr, Kernel, Reg, Role, Stride};
use axloom_core::{DType, Elementwise, Scalar};

/// The longest last dimension that is joined.
const SHORT: u64 = 4;
/// Past this, the joined positions may not fit an `i32`.
const LONGEST: u64 = 1 << 26;

/// The kernel without its last dimension, and how many of its points stand for one along the dimension
/// before that. It is `None` unless each operand has the two side by side, or has neither, and positions
/// along them serve only to shift rows.
pub fn joined(kernel: &Kernel) -> Option<(Kernel, u64)> {
    let [.., long, short] = &kernel.dims[..] else { return None };
    let (width, row) = (short.fixed.filter(|it| (2..=SHORT).contains(it))?, kernel.dims.len() - 2);
    let only_stores = kernel.effects.iter().all(|effect| matches!(effect, Effect::Store { .. }));
    let is_map =
        [long, short].iter().all(|dim| dim.role == Role::Parallel) && kernel.recurrence.is_none();
    (only_stores && is_map).then_some(())?;

    let (ramps, mut joined) = (ramps(kernel, row), kernel.clone());
    joined.dims.pop();
    joined.dims[row].fixed = long.fixed.map(|extent| extent * width);
    let mut is_shifted = vec![false; kernel.operands.len()];
    for (operand, is_shifted) in joined.operands.iter_mut().zip(&mut is_shifted) {
        let wide = Stride::Fixed(width as i64);
        match (operand.strides.pop()?, operand.strides[row], operand.indexed.last_mut()) {
            (Stride::Fixed(0), Stride::Fixed(0), _) => {}
            (Stride::Fixed(1), stride, _) if stride == wide => {
                operand.strides[row] = Stride::Fixed(1)
            }
            (Stride::Fixed(1), Stride::Fixed(0), Some(axis))
                if axis.stride == wide && axis.whole && axis.size < LONGEST =>
            {
                (axis.size, axis.stride, *is_shifted) = (axis.size * width, Stride::Fixed(1), true);
            }
            _ => return None,
        }
    }

    let (mut body, mut regs) = (Vec::new(), Vec::<Reg>::new());
    for (instr, ramp) in kernel.body.iter().zip(&ramps) {
        let mut push = |instr| {
            body.push(instr);
            body.len() as Reg - 1
        };
        let scaled =
            |value: i64| Instr::Const(Scalar::int(DType::I32, (value * width as i64).into()));
        let is_ramp = |reg: &Reg| ramps[*reg as usize].is_some();
        let inputs = instr.inputs().iter().map(|&it| regs[it as usize]);
        let reg = match instr {
            Instr::Position { dim, dtype }
                if *dim > row || (*dim == row && *dtype != DType::I32) =>
            {
                return None;
            }
            _ if let Some(ramp) = ramp => {
                let offset = ramp
                    .offset
                    .filter(|it| it.unsigned_abs() < LONGEST && ramp.limits.is_none())?;
                let args =
                    [push(Instr::Position { dim: row, dtype: DType::I32 }), push(scaled(offset))];
                let moved = push(Instr::Apply { op: Elementwise::Add, args: args[..].into() });
                match ramp.turn {
                    Some((size, _)) if size as u64 >= LONGEST => return None,
                    Some((size, _)) => {
                        let args = [moved, push(scaled(size))];
                        push(Instr::Apply { op: Elementwise::RemEuclid, args: args[..].into() })
                    }
                    None => moved,
                }
            }
            Instr::Load { operand, indices } => {
                let shifts = |(axis, reg)| {
                    is_ramp(reg) == (is_shifted[*operand] && axis + 1 == indices.len())
                };
                indices.iter().enumerate().all(shifts).then_some(())?;
                push(Instr::Load { operand: *operand, indices: inputs.collect() })
            }
            Instr::Apply { args, .. } if args.iter().any(is_ramp) => return None,
            Instr::Apply { op, .. } => push(Instr::Apply { op: *op, args: inputs.collect() }),
            _ => push(instr.clone()),
        };
        regs.push(reg);
    }
    for effect in &mut joined.effects {
        if let Effect::Store { value, .. } = effect {
            ramps[*value as usize].is_none().then_some(())?;
            *value = regs[*value as usize];
        }
    }
    Some((Kernel { body, ..joined }, width))
}
