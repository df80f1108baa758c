//! The forward rules of the reductions that are not linear.

use crate::diagnostic::Result;
use crate::{Axes, Axis, Builder, Node, Op, Reindex, Value};
use axloom_core::Elementwise::*;
use axloom_core::{DType, ReduceOp, ScatterOp};

/// The factors of a product are taken in groups of this many, which kernels unroll.
const GROUP: u64 = 4;

/// The tangent of a maximum or minimum, in which ties share equally. In a loop, [`super::agreement`]
/// sees to it that `output` is an element of `a`.
pub fn extreme(
    build: &mut Builder,
    a: Value,
    axes: &Axes,
    output: Value,
    t: Value,
) -> Result<Value> {
    let hit = build.binary(Eq, a, output)?;
    let ones = build.cast(hit, build.dtype(a))?;
    let count = build.reduce(ReduceOp::Sum, ones, axes.clone())?;
    let shares = build.only_where(hit, t)?;
    let total = build.reduce(ReduceOp::Sum, shares, axes.clone())?;
    build.binary(Div, total, count)
}

/// What the tangent of input `k` adds to that of a scatter of maxima or minima. Ties share equally.
pub fn scattered_extreme(
    build: &mut Builder,
    node: &Node,
    axes: &Axes,
    k: usize,
    t: Value,
) -> Result<Value> {
    let (last, output) = (node.inputs.len() - 1, node.outputs[0]);
    let (table, indices, ty) = (node.inputs[0], &node.inputs[1..last], build.ty(output));
    let reached = build.gather(output, axes, indices)?;
    let (stays, wins) =
        (build.binary(Eq, table, output)?, build.binary(Eq, node.inputs[last], reached)?);
    let [own, others] = [build.cast(stays, DType::I32)?, build.cast(wins, DType::I32)?];
    let count = build.scatter(own, axes, indices, others, ScatterOp::Add)?;
    let count = build.cast(count, ty.dtype)?;
    let total = if k == 0 {
        build.only_where(stays, t)?
    } else {
        let (zeros, shares) = (build.zeros(&ty)?, build.only_where(wins, t)?);
        build.scatter(zeros, axes, indices, shares, ScatterOp::Add)?
    };
    build.binary(Div, total, count)
}

/// The tangent of a product. It divides by none of the factors, so it holds with zeros and
/// infinities, and where the whole product is out of range.
pub fn product(build: &mut Builder, a: Value, axes: &Axes, t: Value) -> Result<Value> {
    let dtype = build.dtype(a);
    let count: u64 = axes.iter().map(|axis| build.size(a, axis)).product();
    // A product of more than two factors may leave the range of `f32` on its way, and come back.
    let wide = if count > 3 { dtype.widened() } else { dtype };
    let factors = build.cast(a, wide)?;
    let slope = of_the_others(build, factors, axes)?;
    let slope = build.cast(slope, dtype)?;
    let terms = build.binary(Mul, t, slope)?;
    build.reduce(ReduceOp::Sum, terms, axes.clone())
}

/// For each element, the product of all the others along some axes.
fn of_the_others(build: &mut Builder, a: Value, axes: &[Axis]) -> Result<Value> {
    let Some((axis, rest)) = axes.split_first() else { return build.int(build.dtype(a), 1) };
    let (size, inner) = (build.size(a, axis), build.fresh_axis("factor"));
    if size > GROUP {
        let groups = size.div_ceil(GROUP);
        let mut padded = build.window(a, vec![Reindex::run(axis, 0, groups * GROUP)])?;
        if padded != a {
            let positions = build.positions(axis, groups * GROUP)?;
            let is_own = build.with_int(Lt, positions, size)?;
            let one = build.int(build.dtype(a), 1)?;
            padded = build.select(is_own, padded, one)?;
        }
        let (outer, parts) = ((axis.clone(), groups), (inner.clone(), GROUP));
        let grouped =
            build.emit(Op::Split { axis: axis.clone(), outer, inner: parts }, &[padded])?;
        let others = of_the_others(build, grouped, &[std::slice::from_ref(&inner), axes].concat())?;
        let merge = Op::Merge { outer: axis.clone(), inner, axis: axis.clone() };
        let merged = build.emit(merge, &[others])?;
        return build.window(merged, vec![Reindex::run(axis, 0, size)]);
    }
    let factors = build.rename(a, vec![(axis.clone(), inner.clone())])?;
    let (own, theirs) = (build.positions(axis, size)?, build.positions(&inner, size)?);
    let is_own = build.binary(Eq, own, theirs)?;
    let others = build.replace_where(is_own, 1, factors)?;
    let in_line = build.reduce(ReduceOp::Product, others, Axes::from_iter([inner]))?;
    if rest.is_empty() {
        return Ok(in_line);
    }
    let lines = build.reduce(ReduceOp::Product, a, Axes::from_iter([axis.clone()]))?;
    let other_lines = of_the_others(build, lines, rest)?;
    build.binary(Mul, in_line, other_lines)
}
