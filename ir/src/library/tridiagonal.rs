//! Tridiagonal systems, without pivoting.

use super::{AxisRole, Member, system_dtype};
use crate::complex::divide;
use crate::diagnostic::Result;
use crate::interpret::{Tensor, ops, walk};
use crate::op::joint_shape;
use crate::{Axis, Builder, Node, TensorType, Types, Value};
use axloom_core::Elementwise::*;
use axloom_core::plan::{Routine, System, Work};
use num_complex::Complex64;

/// It takes the lower, the main and the upper diagonal, which may lack the axis, and then the right sides.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tridiagonal {
    pub axis: Axis,
}

impl Tridiagonal {
    /// Zero in the rows that have no neighbour at this distance.
    fn only_inside(&self, build: &mut Builder, a: Value, distance: i64, len: u64) -> Result<Value> {
        let positions = build.positions(&self.axis, len)?;
        let is_inside = match distance {
            0 => return Ok(a),
            ..0 => {
                let least = build.int(build.dtype(positions), -distance)?;
                build.binary(Le, least, positions)?
            }
            1.. => build.with_int(Lt, positions, len as i64 - distance)?,
        };
        build.only_where(is_inside, a)
    }
}

impl Member for Tridiagonal {
    fn name(&self) -> &'static str {
        "tridiagonal"
    }

    fn axes(&self) -> &[Axis] {
        std::slice::from_ref(&self.axis)
    }

    fn results(&self, inputs: &[&TensorType]) -> std::result::Result<Option<Types>, String> {
        let (shape, fits) =
            (joint_shape(inputs)?, inputs.len() == 4 && inputs[3].shape.has(&self.axis));
        Ok(system_dtype(inputs).filter(|_| fits).map(|dtype| [TensorType { dtype, shape }].into()))
    }

    fn axis_role(&self) -> AxisRole {
        AxisRole::Whole
    }

    fn work(&self, _: &[&TensorType]) -> Work {
        Work::Operations(24)
    }

    fn routine(&self, dimension: &dyn Fn(&Axis) -> usize) -> Routine {
        Routine::System(System::Tridiagonal { dim: dimension(&self.axis) })
    }

    fn evaluate(
        &self,
        inputs: &[&Tensor],
        outputs: &mut [Tensor],
    ) -> std::result::Result<(), String> {
        let (mut batch, out) = (outputs[0].ty.shape.clone(), &mut outputs[0]);
        let n = batch.remove(&self.axis).unwrap_or(0) as usize;
        walk(&batch, &ops::strides_of(out, inputs, &batch), |at| {
            let read = |k: usize, row: usize| {
                inputs[k].get(at[k + 1] + row * inputs[k].stride(&self.axis)).complex()
            };
            let mut rows = Vec::<[Complex64; 2]>::with_capacity(n);
            for row in 0..n {
                let (mut pivot, mut side) = (read(1, row), read(3, row));
                if let Some([above, known]) = rows.last() {
                    let factor = divide(read(0, row), *above);
                    (pivot, side) = (pivot - factor * read(2, row - 1), side - factor * known);
                }
                rows.push([pivot, side]);
            }
            let mut next = None;
            for (row, [pivot, side]) in rows.into_iter().enumerate().rev() {
                let unknown = divide(next.map_or(side, |next| side - read(2, row) * next), pivot);
                out.set_complex(at[0] + row * out.stride(&self.axis), unknown);
                next = Some(unknown);
            }
        });
        Ok(())
    }

    /// Parallel cyclic reduction: each round ties every row to those twice as far away.
    fn decomposed(&self, build: &mut Builder, inputs: &[Value]) -> Result<Option<Value>> {
        let (axis, len) = (&self.axis, build.size(inputs[3], &self.axis));
        let mut outer = [
            self.only_inside(build, inputs[0], -1, len)?,
            self.only_inside(build, inputs[2], 1, len)?,
        ];
        let (mut diagonal, mut sides) = (inputs[1], inputs[3]);
        for reach in (0..u64::BITS).map(|round| 1 << round).take_while(|&reach| reach < len) {
            let ([lower, upper], known) = (
                [build.binary(Div, outer[0], diagonal)?, build.binary(Div, outer[1], diagonal)?],
                build.binary(Div, sides, diagonal)?,
            );
            let ways = [(-(reach as i64), lower, upper), (reach as i64, upper, lower)];
            for (own, (distance, onward, back)) in outer.iter_mut().zip(ways) {
                let [onward, back, known] =
                    [onward, back, known].map(|it| build.shifted(it, axis, distance));
                diagonal = build.minus_product(diagonal, *own, back?)?;
                sides = build.minus_product(sides, *own, known?)?;
                let further = build.binary(Mul, *own, onward?)?;
                *own = build.unary(Neg, further)?;
            }
        }
        build.binary(Div, sides, diagonal).map(Some)
    }

    fn is_linear_in(&self, k: usize) -> bool {
        k == 3
    }

    fn transpose(&self, build: &mut Builder, node: &Node, _: usize, g: Value) -> Result<Value> {
        let mut inputs = Vec::new();
        for (k, distance) in [(2, -1), (1, 0), (0, 1)] {
            let moved = build.shifted(node.inputs[k], &self.axis, distance)?;
            inputs.push(build.unary(Conj, moved)?);
        }
        inputs.push(g);
        let part = build.emit(node.op.clone(), &inputs)?;
        build.masked(part)
    }

    fn tangents(
        &self,
        build: &mut Builder,
        node: &Node,
        k: usize,
        t: Value,
    ) -> Result<Vec<Option<Value>>> {
        let (distance, len) = (k as i64 - 1, build.size(node.outputs[0], &self.axis));
        let neighbours = build.shifted(node.outputs[0], &self.axis, distance)?;
        let (away, t) = (build.unary(Neg, neighbours)?, self.only_inside(build, t, distance, len)?);
        let sides = build.binary(Mul, t, away)?;
        Ok(vec![Some(build.emit(node.op.clone(), &[&node.inputs[..3], &[sides]].concat())?)])
    }
}
