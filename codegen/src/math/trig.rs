//! The circular functions and their inverses.

use super::coefficients::{ASIN, ATAN, COS, SIN};
use super::{by_precision, nearest};
use crate::ir::{Elem, Value};
use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, FRAC_PI_4, PI};

/// Up to here the number of quarter turns has 20 bits. Beyond, libm takes over.
const REACH: f64 = 1.5e6;
/// π/2 as sums whose terms, but for the last, have 33 bits.
const QUARTER_TURN_SHORT: &[f64] = &[1.570_796_326_734_125_6, 6.077_100_506_506_192e-11];
const QUARTER_TURN_LONG: &[f64] = &[
    1.570_796_326_734_125_6,
    6.077_100_506_303_966e-11,
    2.022_266_248_711_166_5e-21,
    8.478_427_660_368_9e-32,
];

/// The sine of `x` plus some quarter turns, which is `libm` of `x`.
fn turned_sine<'b>(x: Value<'b>, extra_quarters: i64, libm: &'static str) -> Value<'b> {
    // An `f32` near a multiple of π/2 cancels more bits than it has, so it is reduced as an `f64`.
    let wide = x.to(Elem::F64);
    let (whole, quarters) = nearest(wide, FRAC_2_PI);
    let terms = by_precision(x, QUARTER_TURN_SHORT, QUARTER_TURN_LONG);
    let r = terms.iter().fold(wide, |rest, &term| whole.mul_add(-term, rest));
    sine_of_parts(r.to(x.elem()), quarters + extra_quarters).patch(x.abs().gt(REACH), || {
        #[cfg(feature = "cuda")]
        if x.builder.target == crate::Target::GPU {
            let (r, quarters) = super::far::quarter_turns(wide);
            return sine_of_parts(r.to(x.elem()), quarters + extra_quarters);
        }
        Value::lane_by_lane(&[x], |lane| lane[0].unary(libm))
    })
}

/// The sine of a small angle plus some quarter turns.
fn sine_of_parts<'b>(r: Value<'b>, quarters: Value<'b>) -> Value<'b> {
    let quarters = quarters.to(r.bits().elem());
    let square = r * r;
    let sine = (r * square).mul_add(SIN.at(square), r);
    let cosine = square.mul_add(COS.at(square), 1);
    let sign = (quarters & 2) << i64::from(r.elem().bits() - 2);
    ((quarters & 1).eq(0).select(sine, cosine).bits() ^ sign).reinterpret(r.elem())
}

pub fn sin(x: Value<'_>) -> Value<'_> {
    turned_sine(x, 0, "math.sin").unless(x.eq(0), x)
}

pub fn cos(x: Value<'_>) -> Value<'_> {
    turned_sine(x, 1, "math.cos")
}

/// The two share their reduction and their polynomials.
pub fn tan(x: Value<'_>) -> Value<'_> {
    sin(x) / cos(x)
}

/// `asin(|x|)`, or if `|x|` is over a half, and this says so, half of `acos(|x|)`.
fn small_arcsine(x: Value<'_>) -> (Value<'_>, Value<'_>) {
    let is_far = x.abs().gt(0.5);
    let square = (x * x).unless(is_far, x.abs().mul_add(-0.5, 0.5));
    let sine = x.abs().unless(is_far, square.sqrt());
    ((sine * square).mul_add(ASIN.at(square), sine), is_far)
}

pub fn asin(x: Value<'_>) -> Value<'_> {
    let (angle, is_far) = small_arcsine(x);
    angle.unless(is_far, angle.mul_add(-2, FRAC_PI_2)).copysign(x)
}

pub fn acos(x: Value<'_>) -> Value<'_> {
    let (angle, is_far) = small_arcsine(x);
    let far = (angle + angle).unless(x.lt(0), angle.mul_add(-2, PI));
    is_far.select(far, x.lit(FRAC_PI_2) - angle.copysign(x))
}

/// For `|t| <= 1/2`.
fn small_arctangent(t: Value<'_>) -> Value<'_> {
    (t * (t * t)).mul_add(ATAN.at(t * t), t)
}

pub fn atan(x: Value<'_>) -> Value<'_> {
    let (size, is_far, is_steep) = (x.abs(), x.abs().gt(0.5), x.abs().gt(2));
    let above = size.unless(is_far, size - 1).unless(is_steep, -1);
    let below = x.lit(1).unless(is_far, size + 1).unless(is_steep, size);
    let start = x.lit(0).unless(is_far, FRAC_PI_4).unless(is_steep, FRAC_PI_2);
    (start + small_arctangent(above / below)).copysign(x)
}

pub fn atan2<'b>(y: Value<'b>, x: Value<'b>) -> Value<'b> {
    let (across, up) = (x.abs(), y.abs());
    let steep = up.gt(across);
    let slope = steep.select(across, up) / steep.select(up, across);
    let slope = slope.unless(up.eq(across), up.eq(0).select(up, 1));
    let far = slope.gt(0.5);
    let t = slope.unless(far, (slope - 1) / (slope + 1));
    let angle = small_arctangent(t);
    let angle = angle.unless(far, angle + FRAC_PI_4);
    let angle = angle.unless(steep, x.lit(FRAC_PI_2) - angle);
    angle.unless(x.bits().lt(0), x.lit(PI) - angle).copysign(y)
}
