//! Complex functions in `f64`, for statics and for the interpreter.
//!
//! Unlike `num_complex`'s, they don't overflow, underflow or cancel on the way to a representable result.

use axloom_core::Elementwise::{self, *};
use libm::{cos, cosh, sin, sinh};
use num_complex::Complex64;
use std::f64::consts::LN_2;

/// `None` if `op` is not a function from one complex number to another.
pub fn unary(op: Elementwise, z: Complex64) -> Option<Complex64> {
    Some(match op {
        Neg => -z,
        Conj => z.conj(),
        Sqrt => sqrt(z),
        Rsqrt => divide(Complex64::ONE, sqrt(z)),
        Exp => exp(z),
        Expm1 => expm1(z),
        Log => log(z),
        Log1p => log1p(z),
        Sin => sinusoid(sin(z.re), cos(z.re), z.im),
        Cos => sinusoid(cos(z.re), -sin(z.re), z.im),
        Tan => turned(tanh(turned(z, 1.0)), -1.0),
        Sinh => turned(unary(Sin, turned(z, 1.0))?, -1.0),
        Cosh => unary(Cos, turned(z, 1.0))?,
        Tanh => tanh(z),
        Sech2 => divide(Complex64::ONE, bounded_sinh_cosh(z).1).powu(2),
        _ => return None,
    })
}

/// `None` if `op` is not a function from two complex numbers to another.
pub fn binary(op: Elementwise, z: Complex64, w: Complex64) -> Option<Complex64> {
    Some(match op {
        Add => z + w,
        Sub => z - w,
        Mul => z * w,
        Div => divide(z, w),
        Pow => pow(z, w),
        _ => return None,
    })
}

/// `z · sign · i`, with no product that an infinity would spoil.
fn turned(z: Complex64, sign: f64) -> Complex64 {
    Complex64::new(-sign * z.im, sign * z.re)
}

/// `z · 2^exponent`
fn scaled(z: Complex64, exponent: i32) -> Complex64 {
    Complex64::new(libm::scalbn(z.re, exponent), libm::scalbn(z.im, exponent))
}

/// An even exponent that leaves `z / 2^exponent` far from the ends of the range, and that quotient.
fn split(z: Complex64) -> (i32, Complex64) {
    let exponent = libm::frexp(z.re.abs().max(z.im.abs())).1 & !1;
    let exponent = if exponent.abs() > 400 { exponent } else { 0 };
    (exponent, scaled(z, -exponent))
}

pub(crate) fn divide(z: Complex64, w: Complex64) -> Complex64 {
    if w.im == 0.0 {
        return z / w.re;
    } else if w.is_infinite() && z.is_finite() {
        return Complex64::ZERO;
    }
    let ((above, z), (below, w)) = (split(z), split(w));
    scaled(z / w, above - below)
}

fn sqrt(z: Complex64) -> Complex64 {
    if z.im == 0.0 || !z.is_finite() {
        return z.sqrt();
    }
    let (exponent, reduced) = split(z);
    let larger = libm::scalbn(f64::midpoint(reduced.re.abs(), reduced.norm()).sqrt(), exponent / 2);
    let smaller = z.im.abs() / (2.0 * larger);
    let (re, im) = if z.re < 0.0 { (smaller, larger) } else { (larger, smaller) };
    Complex64::new(re, im.copysign(z.im))
}

/// `z · exp(x)`. A part that is zero stays so, however large `x` is.
fn grown(z: Complex64, x: f64) -> Complex64 {
    let [first, second] = if x > 700.0 { [libm::exp(x / 2.0); 2] } else { [libm::exp(x), 1.0] };
    let grow = |part: f64| if part == 0.0 { part } else { part * first * second };
    Complex64::new(grow(z.re), grow(z.im))
}

fn exp(z: Complex64) -> Complex64 {
    grown(Complex64::new(cos(z.im), sin(z.im)), z.re)
}

fn expm1(z: Complex64) -> Complex64 {
    let near = libm::expm1(z.re) * cos(z.im) - 2.0 * sin(z.im / 2.0).powi(2);
    if z.re.abs() < 1.0 { Complex64::new(near, exp(z).im) } else { exp(z) - 1.0 }
}

fn log(z: Complex64) -> Complex64 {
    if (z - 1.0).norm() < 0.25 {
        return log1p(z - 1.0);
    }
    let (exponent, reduced) = split(z);
    Complex64::new(libm::log(reduced.norm()) + f64::from(exponent) * LN_2, z.arg())
}

fn log1p(z: Complex64) -> Complex64 {
    if z.norm() < 0.5 {
        return Complex64::new(libm::log1p(2.0 * z.re + z.norm_sqr()) / 2.0, (z + 1.0).arg());
    }
    log(z + 1.0)
}

/// Continues a sinusoid by `im` off the real axis, from its value and its slope there.
fn sinusoid(value: f64, slope: f64, im: f64) -> Complex64 {
    if im.abs() > 700.0 {
        return grown(Complex64::new(value, slope * im.signum()) / 2.0, im.abs());
    }
    Complex64::new(value * cosh(im), slope * sinh(im))
}

/// They stop growing where `tanh` is ±1 and its slope is 0, to the last digit.
fn bounded_sinh_cosh(z: Complex64) -> (Complex64, Complex64) {
    let (re, cos, sin) = (z.re.clamp(-400.0, 400.0), cos(z.im), sin(z.im));
    (Complex64::new(sinh(re) * cos, cosh(re) * sin), Complex64::new(cosh(re) * cos, sinh(re) * sin))
}

fn tanh(z: Complex64) -> Complex64 {
    let (sinh, cosh) = bounded_sinh_cosh(z);
    // The quotient's own imaginary part would be `cosh² - sinh²` of the real part, which cancels.
    Complex64::new(divide(sinh, cosh).re, sin(z.im) * cos(z.im) / cosh.norm_sqr())
}

fn pow(z: Complex64, w: Complex64) -> Complex64 {
    let whole = w.re as i16;
    if w == f64::from(whole).into() {
        // The power itself may overflow where its reciprocal is representable.
        let base = if whole < 0 { divide(Complex64::ONE, z) } else { z };
        return base.powu(whole.unsigned_abs().into());
    }
    if z == Complex64::ZERO && w.re > 0.0 { z } else { exp(w * log(z)) }
}
