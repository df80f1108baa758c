//! The adjoints of `dot` and `prod`.

use super::elementwise::chain;
use super::masked;
use crate::build::Builder;
use crate::diagnostic::Result;
use crate::ir::{Axes, Axis, Block, Op, Reindex, Shape, Value};
use axloom_core::Elementwise::*;
use axloom_core::{Combine, DType};

/// The factors of a product are taken in groups of this many, which kernels unroll.
const GROUP: u64 = 4;

/// The cotangent's part for the factor `own` of a contraction.
pub fn contraction(build: &mut Builder, own: Value, other: Value, g: Value) -> Result<Value> {
    let other = masked(build, other)?;
    let other = build.unary(Conj, other)?;
    let joint = build.shape(g).union(&build.shape(other))?;
    let axes: Axes = joint.names().filter(|axis| !build.has(own, axis)).cloned().collect();
    if axes.is_empty() {
        return build.binary(Mul, g, other);
    }
    let mask = build.mask.map(|mask| build.reduce_to(Combine::Or, mask, &joint)).transpose()?;
    // A term that doesn't count has a factor of zero. It has two, unless the mask is over pairs.
    let is_over_pairs = |&mask: &Value| {
        let shape = build.shape(mask);
        shape.names().any(|axis| axes.contains(axis))
            && !shape.names().all(|axis| build.has(g, axis) && build.has(other, axis))
    };
    match mask.filter(is_over_pairs) {
        Some(mask) => contraction_where(build, mask, [g, other], axes),
        None => build.emit(Op::Contract(axes), &[g, other]),
    }
}

/// Sums the products where `mask` holds. Elsewhere one factor is zero, so a matrix product does it
/// unless the other factor may be infinite or NaN.
fn contraction_where(
    build: &mut Builder,
    mask: Value,
    [a, b]: [Value; 2],
    axes: Axes,
) -> Result<Value> {
    let (first, second) = (is_all_finite(build, a)?, is_all_finite(build, b)?);
    let are_finite = build.binary(And, first, second)?;

    build.enter(Block::default());
    let whole = build.emit(Op::Contract(axes.clone()), &[a, b])?;
    let quick = build.close(vec![whole]);

    build.enter(Block::default());
    let terms = build.binary(Mul, a, b)?;
    let counted = build.only_where(mask, terms)?;
    let sum = build.reduce(Combine::Sum, counted, axes)?;
    let careful = build.close(vec![sum]);
    Ok(build.control(Op::Branch, &[are_finite], vec![quick, careful])?[0])
}

fn is_all_finite(build: &mut Builder, a: Value) -> Result<Value> {
    let zero_or_nan = build.with_int(Mul, a, 0)?;
    let is_finite = build.with_int(Eq, zero_or_nan, 0)?;
    build.reduce_to(Combine::And, is_finite, &Shape::default())
}

/// The cotangent's part for the factors of a product. It divides by none of them, so it holds
/// with zeros and infinities, and where the whole product is out of range.
pub fn product(build: &mut Builder, a: Value, axes: &Axes, g: Value) -> Result<Value> {
    let dtype = build.dtype(a);
    let count: u64 = axes.iter().map(|axis| build.size(a, axis)).product();
    // A product of more than two factors may leave the range of `f32` on its way, and come back.
    let wide = match dtype {
        DType::F32 if count > 3 => DType::F64,
        DType::Cf32 if count > 3 => DType::Cf64,
        _ => dtype,
    };
    let factors = build.cast(a, wide)?;
    let slope = of_the_others(build, factors, axes)?;
    let slope = build.cast(slope, dtype)?;
    chain(build, Mul, g, slope)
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
    let in_line = build.reduce(Combine::Product, others, Axes::from_iter([inner]))?;
    if rest.is_empty() {
        return Ok(in_line);
    }
    let lines = build.reduce(Combine::Product, a, Axes::from_iter([axis.clone()]))?;
    let other_lines = of_the_others(build, lines, rest)?;
    build.binary(Mul, in_line, other_lines)
}
