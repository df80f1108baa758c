//! The hyperbolic sine and cosine, and the inverse hyperbolic functions.

use super::by_precision;
use super::exp::{exp, sinh_cosh};
use super::log::log1p;
use crate::ir::Value;
use std::f64::consts::LN_2;

/// From here on, a square has no room for an added 1.
const LARGE: f64 = (1 << 28) as f64;

/// `near`, or `exp(|x|) / 2` where the exponential alone may overflow.
fn to_the_end<'b>(x: Value<'b>, near: Value<'b>) -> Value<'b> {
    near.patch(x.abs().gt(by_precision(x, 88, 709)), || {
        let root = exp(x.abs() * 0.5);
        root * 0.5 * root
    })
}

pub fn sinh(x: Value<'_>) -> Value<'_> {
    to_the_end(x, sinh_cosh(x).0).copysign(x)
}

pub fn cosh(x: Value<'_>) -> Value<'_> {
    let half = exp(x.abs()) * 0.5;
    to_the_end(x, half + x.lit(0.25) / half)
}

/// `log(1 + excess)`, or `log(2 · size)` for a large one.
fn area<'b>(size: Value<'b>, excess: Value<'b>) -> Value<'b> {
    let is_large = size.gt(LARGE);
    let logarithm = log1p(excess.unless(is_large, size - 1));
    logarithm.unless(is_large, logarithm + LN_2)
}

pub fn asinh(x: Value<'_>) -> Value<'_> {
    area(x.abs(), x.abs() + x * x / (x.mul_add(x, 1).sqrt() + 1)).copysign(x)
}

pub fn acosh(x: Value<'_>) -> Value<'_> {
    let t = x - 1;
    area(x, t + t.mul_add(t, t + t).sqrt()).unless(x.lt(1), f64::NAN)
}

pub fn atanh(x: Value<'_>) -> Value<'_> {
    let size = x.abs();
    (log1p((size + size) / (x.lit(1) - size)) * 0.5).copysign(x)
}
