//! Elementary functions of `f32` and `f64`, lane by lane and almost free of branches.
//!
//! Each keeps its bound, which `docs/numerics.md` states, with or without fused multiply-add.

mod coefficients;
mod erf;
mod exp;
#[cfg(feature = "cuda")]
mod far;
mod gamma;
mod hyperbolic;
mod log;
mod pow;
mod trig;

pub use erf::{erf, erfc, erfinv, rough_erfinv};
pub use exp::{exp, exp2, expm1, sech2, sinh_cosh, tanh};
#[cfg(feature = "cuda")]
pub use far::TURNS;
pub use gamma::{digamma, lgamma};
pub use hyperbolic::{acosh, asinh, atanh, cosh, sinh};
pub use log::{log, log1p, log2, log10};
pub use pow::{by_squaring, cbrt, pow};
pub use trig::{acos, asin, atan, atan2, cos, sin, tan};

use crate::ir::Value;
use axloom_core::Precision;
use std::f64::consts::LN_2;

/// The coefficients for each precision, as the bits of `f64`s, the constant term first.
struct Polynomial {
    single: &'static [u64],
    double: &'static [u64],
}

impl Polynomial {
    fn at<'b>(&self, x: Value<'b>) -> Value<'b> {
        let bits = by_precision(x, self.single, self.double);
        let terms: Vec<_> = bits.iter().map(|&bits| x.lit(f64::from_bits(bits))).collect();
        let horner = |terms: &[Value<'b>], stride, x: Value<'b>| {
            let highest_first = terms.iter().copied().step_by(stride).rev();
            highest_first.reduce(|sum, term| sum.mul_add(x, term)).expect("a coefficient")
        };
        if terms.len() < 9 {
            return horner(&terms, 1, x);
        }
        // Two chains halve the latency. The leading terms, which decide the error, share one.
        let rest = horner(&terms[3..], 2, x * x).mul_add(x, horner(&terms[2..], 2, x * x));
        horner(&[terms[0], terms[1], rest], 1, x)
    }
}

pub fn by_precision<T>(x: Value<'_>, single: T, double: T) -> T {
    match x.elem().precision() {
        Precision::Single => single,
        Precision::Double => double,
        Precision::Half | Precision::Brain => unreachable!("16-bit floats are widened first"),
    }
}

/// ln 2 as a sum of two, of which the first multiplies any exponent exactly.
fn ln2_parts(x: Value<'_>) -> (f64, f64) {
    const LN_2_ERROR: f64 = 2.319_046_813_846_299_6e-17;
    let grid = 2f64.powi(by_precision(x, 15, 42));
    let high = (LN_2 * grid).round() / grid;
    (high, LN_2 - high + LN_2_ERROR)
}

/// The whole number nearest to `x * factor`, as a float and as an integer of the same width.
fn nearest(x: Value<'_>, factor: f64) -> (Value<'_>, Value<'_>) {
    // A sum this large has no fraction, and holds the integer in its low bits.
    let shifter = x.lit(1.5 * 2f64.powi(x.elem().fraction_bits() as i32));
    let shifted = x.mul_add(factor, shifter);
    (shifted - shifter, shifted.bits() - shifter.bits())
}

/// The rounded sum and its error, if `|large| >= |small|`.
fn exact_sum<'b>(large: Value<'b>, small: Value<'b>) -> (Value<'b>, Value<'b>) {
    let sum = large + small;
    (sum, small - (sum - large))
}

/// The rounded product and its error.
fn exact_product<'b>(a: Value<'b>, b: Value<'b>) -> (Value<'b>, Value<'b>) {
    let product = a * b;
    if a.builder.target.has_fma() {
        return (product, a.mul_add(b, -product));
    }
    // Dekker's method: products of halves are exact.
    let halves = |x: Value<'b>| {
        let spread = x * (2f64.powi(by_precision(x, 12, 27)) + 1.0);
        let high = spread - (spread - x);
        (high, x - high)
    };
    let ((a1, a2), (b1, b2)) = (halves(a), halves(b));
    (product, a1 * b1 - product + a1 * b2 + a2 * b1 + a2 * b2)
}

/// A constant as a sum of two numbers of `x`'s precision, given its own error as an `f64`.
fn two_parts(x: Value<'_>, constant: f64, error: f64) -> (f64, f64) {
    let high = x.elem().precision().round(constant);
    (high, constant - high + error)
}

/// The remainder of a truncating division, which is exact.
pub fn rem<'b>(x: Value<'b>, y: Value<'b>) -> Value<'b> {
    let libm = || {
        #[cfg(feature = "cuda")]
        if x.builder.target == crate::Target::GPU {
            return far::rem(x, y);
        }
        Value::lane_by_lane(&[x, y], |lane| lane[0] % lane[1])
    };
    if !x.builder.target.has_fma() {
        return libm();
    }
    let (dividend, divisor) = (x.abs(), y.abs());
    // Rounding may make the quotient one too great, but never too small.
    let quotient = (dividend / divisor).unary("math.floor");
    let rest = (-quotient).mul_add(divisor, dividend);
    let exact = quotient.lt(2f64.powi(x.elem().fraction_bits() as i32)) & !rest.is_nan();
    rest.unless(rest.lt(0), rest + divisor).copysign(x).patch(!exact, libm)
}

/// Where a root and a division are slow, one step of Newton's method improves the CPU's estimate.
pub fn rsqrt(x: Value<'_>) -> Value<'_> {
    let Some(estimate) = x.rsqrt_estimate() else { return x.lit(1) / x.sqrt() };
    let error = (-(x * estimate)).mul_add(estimate, 1.0);
    // The estimate is exact for zeros, infinity and NaN, whose error is NaN.
    (estimate * 0.5).mul_add(error, estimate).unless(error.is_nan(), estimate)
}
