//! The sum of the product of two tensors of one dtype, which covers matrix products.

use super::{AxisRole, Member};
use crate::diagnostic::Result;
use crate::interpret::{Tensor, arithmetic, ops, walk};
use crate::op::{joint_shape, without};
use crate::{Axes, Axis, Block, Builder, Node, Op, Shape, TensorType, Types, Value};
use axloom_core::Elementwise::*;
use axloom_core::plan::{Routine, Work};
use axloom_core::{DType, ReduceOp};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Product {
    /// At least one of the factors has each of these.
    pub summed: Axes,
    /// Whether the sum is an `f32`, and each factor is that or narrow. Only the schedule makes such a product.
    pub widens: bool,
}

impl Member for Product {
    fn name(&self) -> &'static str {
        "dot"
    }

    fn axes(&self) -> &[Axis] {
        &self.summed
    }

    fn results(&self, inputs: &[&TensorType]) -> std::result::Result<Option<Types>, String> {
        let dtype = |it: &TensorType| {
            if self.widens && it.dtype.is_narrow() { DType::F32 } else { it.dtype }
        };
        match inputs {
            [left, right] if dtype(left) == dtype(right) && left.dtype != DType::Bool => {
                let shape = without(joint_shape(inputs)?, &self.summed)?;
                Ok(Some([TensorType { dtype: dtype(left), shape }].into()))
            }
            _ => Ok(None),
        }
    }

    fn axis_role(&self) -> AxisRole {
        AxisRole::Summed
    }

    fn work(&self, _: &[&TensorType]) -> Work {
        Work::MultiplyAdd
    }

    /// Small and narrow products are faster inside a kernel, where they fuse with their neighbours.
    fn is_worth_a_call(&self, inputs: &[&TensorType]) -> bool {
        let (left, right) = (&inputs[0].shape, &inputs[1].shape);
        let only_in = |this: &Shape, other: &Shape| {
            Shape::from_iter(this.axes().iter().filter(|(axis, _)| !other.has(axis)).cloned())
                .elements()
        };
        let (rows, columns) = (only_in(left, right), only_in(right, left));
        let is_shared = self.summed.iter().all(|axis| left.has(axis) && right.has(axis));
        let depth =
            self.summed.iter().filter_map(|axis| left.size(axis)).fold(1, u64::saturating_mul);
        let volume = rows.saturating_mul(columns).saturating_mul(depth);
        (inputs[0].dtype.is_inexact() || self.widens)
            && is_shared
            && rows.min(columns).min(depth) >= 4
            && volume >= 512
    }

    fn routine(&self, _: &dyn Fn(&Axis) -> usize) -> Routine {
        Routine::Product
    }

    fn evaluate(
        &self,
        inputs: &[&Tensor],
        outputs: &mut [Tensor],
    ) -> std::result::Result<(), String> {
        let (domain, out) = (inputs[0].ty.shape.union(&inputs[1].ty.shape)?, &mut outputs[0]);
        walk(&domain, &ops::strides_of(out, inputs, &domain), |at| {
            let factors = [inputs[0].get(at[1]), inputs[1].get(at[2])];
            ops::fold(Add, out, at[0], arithmetic::apply(Mul, out.ty.dtype, &factors));
        });
        Ok(())
    }

    fn is_linear_in(&self, _: usize) -> bool {
        true
    }

    fn transpose(&self, build: &mut Builder, node: &Node, k: usize, g: Value) -> Result<Value> {
        let (own, other) = (node.inputs[k], build.masked(node.inputs[1 - k])?);
        let other = build.unary(Conj, other)?;
        let joint = build.shape(g).union(&build.shape(other))?;
        let axes: Axes = joint.names().filter(|axis| !build.has(own, axis)).cloned().collect();
        let mask = build.mask.filter(|_| !axes.is_empty());
        let mask = mask.map(|mask| build.reduce_to(ReduceOp::Or, mask, &joint)).transpose()?;
        // A term that doesn't count has a factor of zero. It has two, unless the mask is over pairs.
        let is_over_pairs = |&mask: &Value| {
            let shape = build.shape(mask);
            shape.names().any(|axis| axes.contains(axis))
                && !shape.names().all(|axis| build.has(g, axis) && build.has(other, axis))
        };
        let part = match mask.filter(is_over_pairs) {
            Some(mask) => product_where(build, mask, [g, other], axes)?,
            None if axes.is_empty() => build.binary(Mul, g, other)?,
            None => build.emit(Op::product(axes), &[g, other])?,
        };
        build.masked(part)
    }
}

/// Sums the products where `mask` holds. Elsewhere one factor is zero, so a matrix product does it
/// unless the other factor may be infinite or NaN.
fn product_where(
    build: &mut Builder,
    mask: Value,
    [a, b]: [Value; 2],
    axes: Axes,
) -> Result<Value> {
    let (first, second) = (is_all_finite(build, a)?, is_all_finite(build, b)?);
    let are_finite = build.binary(And, first, second)?;

    build.enter(Block::default());
    let whole = build.emit(Op::product(axes.clone()), &[a, b])?;
    let quick = build.close(vec![whole]);

    build.enter(Block::default());
    let terms = build.binary(Mul, a, b)?;
    let counted = build.only_where(mask, terms)?;
    let sum = build.reduce(ReduceOp::Sum, counted, axes)?;
    let careful = build.close(vec![sum]);
    Ok(build.control(Op::Branch, &[are_finite], vec![quick, careful])?[0])
}

fn is_all_finite(build: &mut Builder, a: Value) -> Result<Value> {
    let zero_or_nan = build.with_int(Mul, a, 0)?;
    let is_finite = build.with_int(Eq, zero_or_nan, 0)?;
    build.reduce_to(ReduceOp::And, is_finite, &Shape::default())
}
