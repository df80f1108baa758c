//! The forward rules of running products and extremes.

use crate::diagnostic::Result;
use crate::{Axis, Builder, Op, Reindex, Value};
use axloom_core::Elementwise::*;
use axloom_core::ReduceOp;

fn running(build: &mut Builder, reduce_op: ReduceOp, a: Value, axis: &Axis) -> Result<Value> {
    build.emit(Op::Scan { axis: axis.clone(), reduce_op, reverse: false }, &[a])
}

/// Each tangent is that of the element which last changed the running extreme.
pub fn extreme(build: &mut Builder, axis: &Axis, output: Value, t: Value) -> Result<Value> {
    let before = build.shifted(output, axis, -1)?;
    let (differs, is_number) =
        (build.binary(Ne, output, before)?, build.binary(Eq, before, before)?);
    let (is_record, positions) =
        (build.binary(And, differs, is_number)?, build.positions(axis, build.size(t, axis))?);
    let records = build.only_where(is_record, positions)?;
    let holders = running(build, ReduceOp::Max, records, axis)?;
    build.gather(t, &[axis.clone()][..].into(), &[holders])
}

/// It divides by none of the factors, so it and its own derivatives hold at zeros.
pub fn product(build: &mut Builder, a: Value, axis: &Axis, t: Value) -> Result<Value> {
    // A stretch of factors may leave the range of `f32`, though no running product does.
    let dtype = build.dtype(a);
    let (factors, t) = (build.cast(a, dtype.widened())?, build.cast(t, dtype.widened())?);
    let products = running(build, ReduceOp::Product, factors, axis)?;
    let (before, is_first) = (build.shifted(products, axis, -1)?, is_first(build, a, axis)?);
    let before = build.replace_where(is_first, 1, before)?;
    let terms = build.binary(Mul, t, before)?;
    let sums = recurrence(build, factors, terms, axis)?;
    build.cast(sums, dtype)
}

fn is_first(build: &mut Builder, a: Value, axis: &Axis) -> Result<Value> {
    let positions = build.positions(axis, build.size(a, axis))?;
    build.with_int(Eq, positions, 0)
}

/// `s[i] = factors[i] · s[i - 1] + terms[i]`, from the same recurrence over pairs of elements.
fn recurrence(build: &mut Builder, factors: Value, terms: Value, axis: &Axis) -> Result<Value> {
    let size = build.size(terms, axis);
    if size < 2 {
        return Ok(terms);
    }
    let mut every_other = |a: Value, start: i64| {
        build.window(a, vec![Reindex { step: 2, ..Reindex::run(axis, start, size.div_ceil(2)) }])
    };
    let [even_factors, odd_factors] = [every_other(factors, 0)?, every_other(factors, 1)?];
    let [even_terms, odd_terms] = [every_other(terms, 0)?, every_other(terms, 1)?];
    let (both, carried) = (
        build.binary(Mul, odd_factors, even_factors)?,
        build.binary(Mul, even_terms, odd_factors)?,
    );
    let pairs = build.binary(Add, carried, odd_terms)?;
    let odd = recurrence(build, both, pairs, axis)?;
    // The first factor has nothing to multiply, and may be infinite.
    let is_first = is_first(build, odd, axis)?;
    let (before, even_factors) =
        (build.shifted(odd, axis, -1)?, build.replace_where(is_first, 0, even_factors)?);
    let carried = build.binary(Mul, before, even_factors)?;
    let (even, parity) = (build.binary(Add, carried, even_terms)?, build.fresh_axis("parity"));
    let is_even = build.at_position(&parity, 2, 0)?;
    let stacked = build.select(is_even, even, odd)?;
    let merged = build
        .emit(Op::Merge { outer: axis.clone(), inner: parity, axis: axis.clone() }, &[stacked])?;
    build.window(merged, vec![Reindex::run(axis, 0, size)])
}
