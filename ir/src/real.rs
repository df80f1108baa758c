//! Real functions in `f64`, for statics and for the interpreter. They give the same bits on every machine.

use axloom_core::Elementwise::{self, *};
use std::f64::consts::{FRAC_2_SQRT_PI, PI};

/// `None` if `op` is not a function from one real number to another.
pub fn unary(op: Elementwise, a: f64) -> Option<f64> {
    Some(match op {
        Neg => -a,
        Abs => a.abs(),
        Sign if a == 0.0 => 0.0,
        Sign => a.signum(),
        Floor => a.floor(),
        Ceil => a.ceil(),
        Round => a.round_ties_even(),
        Trunc => a.trunc(),
        Sqrt => a.sqrt(),
        Rsqrt => a.sqrt().recip(),
        Cbrt => libm::cbrt(a),
        Exp => libm::exp(a),
        Exp2 => libm::exp2(a),
        Expm1 => libm::expm1(a),
        Log => libm::log(a),
        Log2 => libm::log2(a),
        Log10 => libm::log10(a),
        Log1p => libm::log1p(a),
        Sin => libm::sin(a),
        Cos => libm::cos(a),
        Tan => libm::tan(a),
        Asin => libm::asin(a),
        Acos => libm::acos(a),
        Atan => libm::atan(a),
        Sinh => libm::sinh(a),
        Cosh => libm::cosh(a),
        Tanh => libm::tanh(a),
        Sech2 => libm::cosh(a).recip().powi(2),
        Asinh => libm::asinh(a),
        Acosh if a < 1.0 => f64::NAN,
        Acosh => libm::acosh(a),
        Atanh => libm::atanh(a),
        Erf => libm::erf(a),
        Erfc => libm::erfc(a),
        ErfInv | RoughErfInv => inverse_erf(a),
        Lgamma => libm::lgamma(a),
        Digamma => digamma(a),
        _ => return None,
    })
}

/// Newton's method, from Winitzki's approximation.
fn inverse_erf(target: f64) -> f64 {
    let size = target.abs();
    if size >= 1.0 {
        return if size == 1.0 { target * f64::INFINITY } else { f64::NAN };
    }
    const A: f64 = 0.147;
    let log = libm::log1p(-size) + libm::log1p(size);
    let middle = 2.0 / (PI * A) + log / 2.0;
    let mut x = ((middle * middle - log / A).sqrt() - middle).max(0.0).sqrt();
    for _ in 0..5 {
        // Near 1, `erf` itself has lost the digits that tell the candidates apart.
        let excess = if size < 0.5 { libm::erf(x) - size } else { 1.0 - size - libm::erfc(x) };
        x -= excess * libm::exp(x * x) / FRAC_2_SQRT_PI;
    }
    x.copysign(target)
}

/// The asymptotic series, after steps of 1 have brought the argument far enough out.
fn digamma(mut x: f64) -> f64 {
    if x == 0.0 {
        return -x.recip();
    } else if x < 0.0 {
        let part = x - x.round();
        return if part == 0.0 { f64::NAN } else { digamma(1.0 - x) - PI / libm::tan(PI * part) };
    }
    let mut steps = 0.0;
    while x < 40.0 {
        (steps, x) = (steps + x.recip(), x + 1.0);
    }
    let z = (x * x).recip();
    let series = z * (1.0 / 12.0 - z * (1.0 / 120.0 - z * (1.0 / 252.0 - z / 240.0)));
    libm::log(x) - 0.5 / x - series - steps
}
