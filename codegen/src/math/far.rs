//! The rare cases that libm takes on a CPU. A GPU has no libm.

use crate::ir::{Elem, Value};
use std::f64::consts::FRAC_PI_2;

/// A word of zeros, and then the bits of 2/π.
pub const TURNS: (&str, &[u64]) = (
    "axloom_turns",
    &[
        0,
        0xa2f9_836e_4e44_1529,
        0xfc27_57d1_f534_ddc0,
        0xdb62_9599_3c43_9041,
        0xfe51_63ab_debb_c561,
        0xb724_6e3a_424d_d2e0,
        0x0649_2eea_09d1_921c,
        0xfe1d_eb1c_b129_a73e,
        0xe882_35f5_2ebb_4484,
        0xe99c_7026_b45f_7e41,
        0x3991_d639_8353_39f4,
        0x9c84_5f8b_bdf9_283b,
        0x1ff8_97ff_de05_980f,
        0xef2f_118b_5a0a_6d1f,
        0x6d36_7ecf_27cb_09b7,
        0x4f46_3f66_9e5f_ea2d,
        0x7527_bac7_ebe5_f17b,
        0x3d07_39f7_8a52_92ea,
        0x6bfb_5fb1_1f8d_5d08,
        0x5603_3046_fc7b_6bab,
    ],
);

/// What is left of an `f64` above 1 after the nearest number of quarter turns, and that number
/// modulo 4. The method is M. Payne and R. Hanek's, "Radian reduction for trigonometric functions"
/// (1983).
pub fn quarter_turns(x: Value<'_>) -> (Value<'_>, Value<'_>) {
    let bits = x.abs().bits().unsigned();
    let significand = (bits & ((1 << 52) - 1)) | (1 << 52);
    // Earlier bits of 2/π only add whole turns.
    let skipped = (bits >> 52) - (1075 + 2 - 64);
    let first = x.builder.table(TURNS.0).offset(bits.elem(), skipped >> 6);
    let word = |at| first.offset(bits.elem(), bits.lit(at)).load(bits.ty, None);
    let (words, shift) = ([0i64, 1, 2, 3].map(word), skipped & 63);
    let window = |at: usize| words[at] << shift | words[at + 1] >> 1 >> (shift ^ 63);

    let [low, carried] = significand.wide_product(window(1));
    let low_sum = low + significand.wide_product(window(2))[1];
    let high = significand * window(0) + carried + low_sum.lt(low).to(bits.elem());
    let quarters = ((high + (1 << 61)) >> 62).to(Elem::I64);
    // The fraction of a quarter turn, in three pieces that each convert exactly.
    let (high, low) = (high << 2 | low_sum >> 62, low_sum << 2);
    fn piece(bits: Value<'_>, weight: i32) -> Value<'_> {
        bits.to(Elem::F64) * 2f64.powi(weight)
    }
    let leading = piece(high.to(Elem::I64) >> 21, -43);
    let middle = piece((high & ((1 << 21) - 1)) << 21 | low >> 43, -85);
    let fraction = leading + middle + piece(low & ((1 << 43) - 1), -128);
    let rest = fraction.mul_add(FRAC_PI_2, fraction * 6.123_233_995_736_766e-17);
    let negative = x.lt(0);
    // The last term is NaN for an angle that is not finite.
    (rest.unless(negative, -rest) + x * 0.0, quarters.unless(negative, -quarters))
}

/// The exact remainder of a truncating division, by long division in base 2.
pub fn rem<'b>(x: Value<'b>, y: Value<'b>) -> Value<'b> {
    let (b, elem) = (x.builder, x.elem());
    let (dividend, divisor) = (x.abs(), y.abs());
    let exponent = |value: Value<'b>| (value.bits() >> elem.fraction_bits()).to(Elem::I64);
    // A subnormal divisor is smaller than its exponent says.
    let trip_count =
        (b.index(0), exponent(dividend) - exponent(divisor) + elem.fraction_bits() + 2, 1);
    let greatest = b.fold(trip_count, &[divisor], |_, multiple| {
        let doubled = multiple[0] * 2;
        vec![doubled.le(dividend).select(doubled, multiple[0])]
    });
    let state = b.fold(trip_count, &[dividend, greatest[0]], |_, state| {
        let (rest, multiple) = (state[0], state[1]);
        let fits = multiple.le(rest) & multiple.ge(divisor);
        vec![rest.unless(fits, rest - multiple), multiple * 0.5]
    });
    state[0].copysign(x).unless(!(divisor.gt(0) & dividend.lt(f64::INFINITY)), f64::NAN)
}
