//! A kernel under construction: its instructions, operands and effects.

use super::point::Index;
use crate::fold::{fold, passed_operand};
use axloom_core::kernel::{Effect, Instr, Reg};
use axloom_core::plan::{Access, Check, Coord};
use axloom_core::{DType, Elementwise, Scalar};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// How an access may leave its block.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Reach {
    /// The runtime may have to cut the last loop where it crosses an edge.
    pub cuts_rows: bool,
    pub may_be_absent: bool,
}

#[derive(Clone, Default)]
pub struct Body {
    pub instrs: Vec<Instr>,
    pub dtypes: Vec<DType>,
    known: FxHashMap<Instr, Reg>,
    pub accesses: Vec<(Access, Reach)>,
    pub checks: Vec<Check>,
    pub effects: Vec<Effect>,
}

impl Body {
    pub fn push(&mut self, instr: Instr, dtype: DType) -> Reg {
        *self.known.entry(instr).or_insert_with_key(|instr| {
            self.instrs.push(instr.clone());
            self.dtypes.push(dtype);
            self.instrs.len() as Reg - 1
        })
    }

    pub fn constant(&mut self, value: Scalar) -> Reg {
        self.push(Instr::Const(value), value.dtype())
    }

    pub fn as_constant(&self, reg: Reg) -> Option<Scalar> {
        if let Instr::Const(value) = self.instrs[reg as usize] { Some(value) } else { None }
    }

    /// The same float, which the code generator doesn't take for a constant.
    pub fn disguised(&mut self, reg: Reg) -> Reg {
        let Some(value) = self.as_constant(reg) else { return reg };
        let zero = self.constant(Scalar::zero(value.dtype()));
        let difference = Instr::Apply { op: Elementwise::Sub, args: [reg, zero][..].into() };
        self.push(difference, value.dtype())
    }

    pub fn apply(&mut self, op: Elementwise, args: &[Reg]) -> Reg {
        let constants: SmallVec<[_; 4]> = args.iter().map(|&arg| self.as_constant(arg)).collect();
        let all: Option<SmallVec<[Scalar; 4]>> = constants.iter().copied().collect();
        if let Some(value) = all.and_then(|values| fold(op, &values)) {
            return self.constant(value);
        }
        if let Some(passed) = passed_operand(op, &constants) {
            return args[passed];
        }
        let dtypes: SmallVec<[_; 4]> = args.iter().map(|&arg| self.dtypes[arg as usize]).collect();
        // An op that doesn't take these is caught by the kernel's verifier.
        self.push(Instr::Apply { op, args: args.into() }, op.result(&dtypes).unwrap_or(dtypes[0]))
    }

    pub fn cast(&mut self, reg: Reg, dtype: DType) -> Reg {
        if self.dtypes[reg as usize] == dtype {
            reg
        } else {
            self.apply(Elementwise::Cast(dtype), &[reg])
        }
    }

    pub fn position(&mut self, index: &Index, dtype: DType) -> Reg {
        let mut sum = self.constant(Scalar::int(dtype, index.offset.into()));
        for &(dim, factor) in &index.terms {
            let position = self.push(Instr::Position { dim, dtype }, dtype);
            let factor = self.constant(Scalar::int(dtype, factor.into()));
            let term = self.apply(Elementwise::Mul, &[position, factor]);
            sum = self.apply(Elementwise::Add, &[sum, term]);
        }
        sum
    }

    pub fn operand(&mut self, access: Access, reach: Reach) -> usize {
        // Loads at several distances share one pointer.
        let widest = |(own, other): (&Coord, &Coord)| match (own, other) {
            (&Coord::Near { dim, reach }, &Coord::Near { dim: same, reach: other })
                if dim == same =>
            {
                Some(Coord::Near { dim, reach: reach.max(other) })
            }
            _ => (own == other).then(|| own.clone()),
        };
        for (operand, (known, known_reach)) in self.accesses.iter_mut().enumerate() {
            if (known.buffer, known.exchange, known.mode, *known_reach)
                == (access.buffer, access.exchange, access.mode, reach)
                && let Some(coords) = known.coords.iter().zip(&access.coords).map(widest).collect()
            {
                known.coords = coords;
                return operand;
            }
        }
        self.accesses.push((access, reach));
        self.accesses.len() - 1
    }

    pub fn load(&mut self, operand: usize, indices: &[Reg], dtype: DType) -> Reg {
        self.push(Instr::Load { operand, indices: indices.into() }, dtype)
    }

    /// Reports `value` wherever it fails `check`, and `active` holds.
    pub fn check(&mut self, check: Check, value: Reg, active: Option<Reg>) {
        let (least, most) = check.dtype.integer_range().unwrap_or_default();
        let mut compare = |op, bound: i128, bound_first: bool| {
            let bound = self.constant(Scalar::int(check.dtype, bound));
            self.apply(op, &if bound_first { [bound, value] } else { [value, bound] })
        };
        let tests: Vec<Reg> = match check.kind.range() {
            None => vec![compare(Elementwise::Ne, 0, false)],
            Some((lo, hi)) if lo > hi || lo > most || hi < least => {
                vec![self.constant(Scalar::bool(false))]
            }
            Some((lo, hi)) => {
                let above = (lo > least).then(|| compare(Elementwise::Le, lo, true));
                above
                    .into_iter()
                    .chain((hi < most).then(|| compare(Elementwise::Le, hi, false)))
                    .collect()
            }
        };
        let passes = self.constant(Scalar::bool(true));
        let mut ok =
            tests.into_iter().fold(passes, |ok, test| self.apply(Elementwise::And, &[ok, test]));
        if let Some(active) = active {
            let idle = self.apply(Elementwise::Not, &[active]);
            ok = self.apply(Elementwise::Or, &[ok, idle]);
        }
        if ok != passes {
            let number =
                self.checks.iter().position(|known| *known == check).unwrap_or_else(|| {
                    self.checks.push(check);
                    self.checks.len() - 1
                });
            self.effects.push(Effect::Check { check: number as u32, ok, value });
        }
    }
}
