//! Logarithms.

use super::coefficients::LOG;
use super::{by_precision, exact_product, exact_sum, ln2_parts, two_parts};
use crate::ir::{Elem, Value};
use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E, LOG10_2, LOG10_E};

/// `2^exponent · (1 + fraction)`, where `√½ <= 1 + fraction < √2`.
pub struct Split<'b> {
    pub exponent: Value<'b>,
    pub fraction: Value<'b>,
}

impl<'b> Split<'b> {
    /// Of a positive normal number.
    pub fn normal(x: Value<'b>) -> Split<'b> {
        let shift = x.elem().fraction_bits();
        let exponent = (x.bits() - x.lit(FRAC_1_SQRT_2).bits()) >> shift;
        let mantissa = (x.bits() - (exponent << shift)).reinterpret(x.elem());
        Split { exponent: exponent.to(Elem::I32).to(x.elem()), fraction: mantissa - 1 }
    }

    /// Of any positive finite number.
    pub fn new(x: Value<'b>) -> Split<'b> {
        let subnormal = x.lt(by_precision(x, f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE));
        let split = Split::normal(x.unless(subnormal, x * 2f64.powi(54)));
        Split { exponent: split.exponent.unless(subnormal, split.exponent - 54), ..split }
    }

    /// `ln(1 + f) = 2 atanh(s)` is `f - half_square + s · series`, which keeps `f` itself exact.
    fn terms(&self) -> [Value<'b>; 3] {
        let f = self.fraction;
        let (s, half_square) = (f / (f + 2), f * 0.5 * f);
        [half_square, s, (s * s).mul_add(LOG.at(s * s), half_square)]
    }

    /// The logarithm to another base, from those of e and of 2, each as a sum of two. The first part
    /// of the latter multiplies any exponent exactly. It is close enough for a base's powers to come out whole.
    fn rebased(&self, of_e: (f64, f64), of_two: (f64, f64)) -> Value<'b> {
        let [half_square, s, series] = self.terms();
        let (high, low) = exact_sum(self.fraction, -half_square);
        let (product, error) = exact_product(high, high.lit(of_e.0));
        let small = s.mul_add(series, low).mul_add(of_e.0, high.mul_add(of_e.1, error));
        let (sum, lost) = exact_sum(self.exponent * of_two.0, product);
        sum + (lost + self.exponent.mul_add(of_two.1, small))
    }

    /// The logarithm, plus a tiny `correction`.
    pub fn log(&self, correction: Option<Value<'b>>) -> Value<'b> {
        let (f, (ln2_high, ln2_low)) = (self.fraction, ln2_parts(self.fraction));
        let [half_square, s, series] = self.terms();
        let low = self.exponent * ln2_low;
        let small = s.mul_add(series, correction.map_or(low, |correction| low + correction));
        self.exponent.mul_add(ln2_high, f - (half_square - small))
    }
}

/// `logarithm` where `x` is positive and finite, and the logarithm of `x` elsewhere.
pub fn with_limits<'b>(x: Value<'b>, logarithm: Value<'b>) -> Value<'b> {
    let below = x.eq(0).select(x.lit(f64::NEG_INFINITY), f64::NAN);
    x.gt(0).select(x.lt(f64::INFINITY).select(logarithm, x), below)
}

pub fn log(x: Value<'_>) -> Value<'_> {
    with_limits(x, Split::new(x).log(None))
}

pub fn log2(x: Value<'_>) -> Value<'_> {
    with_limits(
        x,
        Split::new(x).rebased(two_parts(x, LOG2_E, 2.035_527_374_093_103_3e-17), (1.0, 0.0)),
    )
}

pub fn log10(x: Value<'_>) -> Value<'_> {
    let grid = 2f64.powi(by_precision(x, 16, 43));
    let high = (LOG10_2 * grid).round() / grid;
    let of_two = (high, LOG10_2 - high - 2.803_728_127_785_170_4e-18);
    with_limits(x, Split::new(x).rebased(two_parts(x, LOG10_E, 1.098_319_650_216_765e-17), of_two))
}

pub fn log1p(x: Value<'_>) -> Value<'_> {
    let sum = x + 1;
    let lost = (x - (sum - 1)) / sum;
    with_limits(sum, Split::normal(sum).log(Some(lost))).unless(sum.eq(1), x)
}
