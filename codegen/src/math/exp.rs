//! The exponential, and what is built on it.

use super::coefficients::EXP;
use super::{by_precision, exact_sum, ln2_parts, nearest};
use crate::ir::Value;
use std::f64::consts::{LN_2, LOG2_E};

/// `x = exponent · ln 2 + high + low`, where `high` is exact and `whole` is `exponent` as a float.
struct Reduced<'b> {
    exponent: Value<'b>,
    high: Value<'b>,
    whole: Value<'b>,
}

impl<'b> Reduced<'b> {
    fn new(x: Value<'b>) -> Reduced<'b> {
        let (whole, exponent) = nearest(x, LOG2_E);
        Reduced { exponent, high: whole.mul_add(-ln2_parts(x).0, x), whole }
    }

    /// `low + term`.
    fn low_plus(&self, term: Value<'b>) -> Value<'b> {
        self.whole.mul_add(-ln2_parts(term).1, term)
    }

    /// `exp(high + low) - 1`.
    fn growth(&self) -> Value<'b> {
        let r = self.low_plus(self.high);
        (r * r).mul_add(EXP.at(r), r)
    }

    /// `2^(exponent + shift)`, which must be a normal number.
    fn power(&self, shift: i64) -> Value<'b> {
        from_biased(self.exponent + (self.high.elem().max_exponent() + shift), self.high)
    }
}

fn from_biased<'b>(exponent: Value<'b>, like: Value<'b>) -> Value<'b> {
    (exponent << like.elem().fraction_bits()).reinterpret(like.elem())
}

/// Just past where the exponential overflows.
fn ceiling(x: Value<'_>) -> f64 {
    by_precision(x, 89.0, 710.0)
}

/// `exp(x)`, given how to find it for the reduced argument.
fn scaled<'b>(x: Value<'b>, near_one: impl Fn(&Reduced<'b>) -> Value<'b>) -> Value<'b> {
    // What rounds to zero is computed as 1 and replaced, as an underflow would stall the CPU.
    let vanishes = x.lt(by_precision(x, -104.0, -746.0));
    let reduced = Reduced::new(x.at_most(ceiling(x)).unless(vanishes, 0));
    times_power(near_one(&reduced), reduced.whole, reduced.exponent).unless(vanishes, 0)
}

/// `x · 2^exponent`, where `whole` is `exponent` as a float.
fn times_power<'b>(x: Value<'b>, whole: Value<'b>, exponent: Value<'b>) -> Value<'b> {
    x.scaled_by(whole).unwrap_or_else(|| {
        // Two factors reach both subnormal numbers and infinity, with one rounding.
        let both = (exponent + 2 * x.elem().max_exponent()).unsigned();
        let first = both >> 1;
        x * from_biased(first, x) * from_biased(both - first, x)
    })
}

pub fn exp2(x: Value<'_>) -> Value<'_> {
    let vanishes = x.lt(by_precision(x, -151.0, -1076.0));
    let x = x.at_most(by_precision(x, 129.0, 1025.0)).unless(vanishes, 0);
    let (whole, exponent) = nearest(x, 1.0);
    let r = (x - whole) * LN_2;
    times_power((r * r).mul_add(EXP.at(r), r) + 1, whole, exponent).unless(vanishes, 0)
}

pub fn exp(x: Value<'_>) -> Value<'_> {
    scaled(x, |reduced| reduced.growth() + 1)
}

/// `exp(x)`, if that is well within the normal numbers.
pub fn exp_in_range(x: Value<'_>) -> Value<'_> {
    let reduced = Reduced::new(x);
    reduced.power(0).mul_add(reduced.growth(), reduced.power(0))
}

/// `exp(x + tail)` for a tiny `tail`, with little error beyond the last rounding.
pub fn exp_of_sum<'b>(x: Value<'b>, tail: Value<'b>) -> Value<'b> {
    scaled(x, |reduced| {
        let (r, r_error) = exact_sum(reduced.high, reduced.low_plus(tail));
        let (linear, error) = exact_sum(x.lit(1), r);
        linear + (r * r).mul_add(EXP.at(r), r_error.mul_add(linear, error))
    })
}

pub fn expm1(x: Value<'_>) -> Value<'_> {
    let reduced = Reduced::new(x.at_most(ceiling(x)).at_least(-40));
    // Half of the result is finite even where `2^exponent` is not.
    let half_power = reduced.power(-1);
    let half = half_power.mul_add(reduced.growth(), half_power - 0.5);
    (half + half).unless(x.abs().lt(1e-18), x)
}

/// From here on, `tanh` is ±1 to the last digit.
const SATURATION: i64 = 20;

/// `exp(2|x|) - 1`, up to the saturation. A kernel that has both `tanh` and its slope works it out once.
fn doubled_growth(x: Value<'_>) -> Value<'_> {
    let reduced = Reduced::new((x.abs() * 2).at_most(2 * SATURATION));
    let power = reduced.power(0);
    power.mul_add(reduced.growth(), power - 1)
}

pub fn tanh(x: Value<'_>) -> Value<'_> {
    let growth = doubled_growth(x);
    (growth / (growth + 2)).copysign(x)
}

pub fn sech2(x: Value<'_>) -> Value<'_> {
    let growth = doubled_growth(x);
    let numerator = growth.mul_add(4, 4);
    let near = numerator / growth.mul_add(growth, numerator);
    near.patch(x.abs().gt(SATURATION), || exp(x.abs() * -2) * 4)
}

pub fn sinh_cosh(x: Value<'_>) -> (Value<'_>, Value<'_>) {
    let growth = expm1(x.abs());
    let finite = growth.at_most(1e30);
    let sinh = (growth + finite / (finite + 1)) * 0.5;
    (sinh.copysign(x), sinh + x.lit(1) / (growth + 1))
}
