//! Powers.

use super::coefficients::LOG_REST;
use super::exp::{exp, exp_of_sum};
use super::log::{Split, log, with_limits};
use super::{by_precision, exact_product, exact_sum, ln2_parts};
use crate::ir::{Elem, Value};

/// `base` multiplied by itself, for a positive `exponent`.
pub fn by_squaring<T: Copy>(base: T, exponent: u64, multiply: impl Fn(T, T) -> T) -> T {
    (0..exponent.ilog2()).rev().fold(base, |power, bit| {
        let square = multiply(power, power);
        if exponent >> bit & 1 == 1 { multiply(square, base) } else { square }
    })
}

/// As C's `pow`. The error before the last rounding is below half a unit, short of results near
/// the ends of the range, so a result that is representable comes out exactly.
pub fn pow<'b>(x: Value<'b>, y: Value<'b>) -> Value<'b> {
    let constant = y.as_float().and_then(|y| constant_power(x, y));
    constant.unwrap_or_else(|| {
        let magnitude = match x.elem() {
            Elem::F32 => exp(y.to(Elem::F64) * log(x.abs().to(Elem::F64))).to(Elem::F32),
            _ => double_power(x.abs(), y),
        };
        let magnitude = magnitude.unless(x.abs().eq(1) | y.eq(0), 1);
        let whole = y.unary("math.floor").eq(y);
        let odd = whole & (y * 0.5).unary("math.floor").ne(y * 0.5);
        let undefined = x.lt(0) & x.gt(f64::NEG_INFINITY) & !whole;
        magnitude.unless(odd, magnitude.copysign(x)).unless(undefined, f64::NAN)
    })
}

fn constant_power(x: Value<'_>, y: f64) -> Option<Value<'_>> {
    if y == 0.5 {
        return Some(x.sqrt().abs().unless(x.eq(f64::NEG_INFINITY), f64::INFINITY));
    }
    let whole = Some(y as i64).filter(|&whole| whole as f64 == y)?;
    let repeated = |base| by_squaring(base, whole.unsigned_abs(), |a: Value<'_>, b| a * b);
    match whole {
        0 => Some(x.lit(1)),
        1..=4 => Some(repeated(x)),
        -2..=-1 => Some(repeated(x.lit(1) / x)),
        -64..=64 if x.elem() == Elem::F32 => {
            let power = repeated(x.to(Elem::F64));
            Some(if whole < 0 { power.lit(1) / power } else { power }.to(Elem::F32))
        }
        _ => None,
    }
}

/// `x^y` for an `x` that isn't negative.
fn double_power<'b>(x: Value<'b>, y: Value<'b>) -> Value<'b> {
    let (high, low) = long_log(x);
    // Any greater exponent gives the same result, and would overflow in `exact_product`.
    let y = y.at_most(1e30).at_least(-1e30);
    let (product, error) = exact_product(y, with_limits(x, high));
    exp_of_sum(product, product.abs().lt(710.0 + 36.0).select(y.mul_add(low, error), 0))
}

/// The logarithm as a sum of two, good to about 64 bits: `2s + ⅔s³ + …` for `s = f / (2 + f)`.
fn long_log(x: Value<'_>) -> (Value<'_>, Value<'_>) {
    const TWO_THIRDS: f64 = 2.0 / 3.0;
    const TWO_THIRDS_ERROR: f64 = f64::EPSILON / 6.0;
    let Split { exponent, fraction } = Split::new(x);
    let (divisor, divisor_error) = exact_sum(x.lit(2), fraction);
    let s = fraction / divisor;
    let (back, back_error) = exact_product(s, divisor);
    let s_error = (fraction - back - back_error - s * divisor_error) / divisor;

    let (square, square_error) = exact_product(s, s);
    let (cube, cube_error) = exact_product(square, s);
    let (second, second_error) = exact_product(cube, x.lit(TWO_THIRDS));
    let second_error =
        second_error + square_error.mul_add(s, cube_error) * TWO_THIRDS + cube * TWO_THIRDS_ERROR;
    let slope = square.mul_add(square + 1, 1) * 2;
    let rest = (cube * square).mul_add(LOG_REST.at(square), s_error.mul_add(slope, second_error));

    let (ln2_high, ln2_low) = ln2_parts(x);
    let (series, series_error) = exact_sum(s * 2, second);
    let (total, total_error) = exact_sum(exponent * ln2_high, series);
    exact_sum(total, exponent.mul_add(ln2_low, total_error + series_error) + rest)
}

/// A third of the exponent is right within 4%. Halley's method cubes that error, and Newton's gives the last bits.
pub fn cbrt(x: Value<'_>) -> Value<'_> {
    let (is_tiny, is_vast) = (x.abs().lt(2f64.powi(-60)), x.abs().gt(2f64.powi(60)));
    let factor = |exponent: i32| {
        x.lit(1).unless(is_tiny, 2f64.powi(exponent)).unless(is_vast, 2f64.powi(-exponent))
    };
    let size = x.abs() * factor(60);
    let low_bits = i64::from(x.elem().bits()) - 32;
    let top = (size.bits() >> low_bits).to(Elem::I32).to(Elem::F32);
    let bias = (x.elem().max_exponent() as f64 * 2.0 / 3.0 - 0.0331)
        * 2f64.powi((x.elem().fraction_bits() - low_bits) as i32);
    let mut root = (top.mul_add(1.0 / 3.0, bias).to(Elem::I32).to(x.bits().elem()) << low_bits)
        .reinterpret(x.elem());
    for _ in 0..by_precision(x, 1, 2) {
        let cube = root * root * root;
        root = root * (size.mul_add(2, cube) / cube.mul_add(2, size));
    }
    let root = (size / (root * root) - root).mul_add(1.0 / 3.0, root) * factor(-20);
    (x.abs().gt(0) & x.abs().lt(f64::INFINITY)).select(root.copysign(x), x)
}
