//! The logarithm of the gamma function, and its slope.

use super::coefficients::{DIGAMMA_FAR, LGAMMA_FAR, LGAMMA_NEAR};
use super::log::log;
use super::trig::{cos, sin};
use crate::ir::Value;
use std::f64::consts::{FRAC_1_PI, PI, TAU};

/// Up to this argument, `Γ(x + 1) = x Γ(x)` leads to or from the asymptotic series.
const NEAR: i64 = 8;

/// The distance from the nearest whole number, which is exact.
fn part(x: Value<'_>) -> Value<'_> {
    x - x.unary("math.roundeven")
}

pub fn lgamma(x: Value<'_>) -> Value<'_> {
    let size = x.abs();
    let (u, is_far, is_low) = (part(size), size.gt(NEAR as f64 + 0.25), size.lt(1.5));
    let whole = size - u;
    // Γ(x) is Γ(2 + u) times the factors between them, or below 2 over them.
    let above = (2..NEAR).fold(x.lit(1), |all, k| all.unless(whole.gt(k), all * (u + k)));
    let below = size.unless(whole.eq(0), size.mul_add(size, size));
    let logarithm = log(above.unless(is_low, below).unless(is_far, size));
    let near = u.mul_add(LGAMMA_NEAR.at(u), logarithm.unless(is_low, -logarithm)) + 0.0;
    let inverse = x.lit(1) / size;
    let rest = inverse.mul_add(LGAMMA_FAR.at(inverse * inverse), 0.5 * TAU.ln() - 0.5);
    let positive = near.unless(is_far, (size - 0.5).mul_add(logarithm - 1, rest));
    positive.patch(x.lt(0), || {
        let reflected = -(log((sin(u * PI) * FRAC_1_PI).abs()) + log(size)) - positive;
        reflected.unless(!u.abs().gt(0), f64::INFINITY)
    })
}

pub fn digamma(x: Value<'_>) -> Value<'_> {
    let start = x.unless(x.lt(0), x.lit(1) - x);
    let is_near = start.lt(NEAR);
    // The steps share one division. The first stays apart, as it may overflow.
    let (mut above, mut below) = (x.lit(1), start + 1);
    for k in 2..NEAR {
        (above, below) = (above.mul_add(start + k, below), below * (start + k));
    }
    let far = start.unless(is_near, start + NEAR);
    let inverse = x.lit(1) / far;
    let series = log(far) - inverse * inverse.mul_add(DIGAMMA_FAR.at(inverse * inverse), 0.5);
    let positive = series.unless(is_near, series - above / below - x.lit(1) / start);
    positive.patch(x.lt(0), || {
        let angle = part(x) * PI;
        (positive - cos(angle) * PI / sin(angle)).unless(angle.eq(0), f64::NAN)
    })
}
