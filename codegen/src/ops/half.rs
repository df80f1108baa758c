//! Conversions to and from 16-bit floats. Each rounds once, to nearest with ties to even.

use crate::ir::{Elem, Value};
use axloom_core::Precision::{self, Brain, Half};

/// The factor between an `f16` and the `f32` that has its exponent field.
const REBIAS: f64 = (1u128 << 112) as f64;
const F16: Elem = Elem::Float(Half);

/// The `f32` that a 16-bit float is. Any other value stays as it is.
pub fn widened(x: Value<'_>) -> Value<'_> {
    let Elem::Half(precision) = x.elem() else { return x };
    let bits = || x.reinterpret(Elem::U16).to(Elem::U32);
    if precision == Brain {
        return (bits() << 16).reinterpret(Elem::F32);
    } else if x.builder.target.converts_f16() {
        return x.reinterpret(F16).to(Elem::F32);
    }
    let shifted = (bits() & 0x7fff) << 13;
    let finite = (shifted.reinterpret(Elem::F32) * REBIAS).reinterpret(Elem::U32);
    let size = finite.unless(shifted.ge(0x7c00i64 << 13), shifted | 0x7f80_0000);
    (size | (bits() & 0x8000) << 16).reinterpret(Elem::F32)
}

/// The nearest 16-bit float to an integer, an `f32` or an `f64`.
pub fn narrowed(x: Value<'_>, precision: Precision) -> Value<'_> {
    let x = rounded_to_odd(x);
    let bits = x.reinterpret(Elem::U32);
    // Adding just under half of the last place, and the last bit, rounds ties to even.
    fn rounded(bits: Value<'_>, dropped: i64) -> Value<'_> {
        (bits + ((1i64 << (dropped - 1)) - 1) + ((bits >> dropped) & 1)) >> dropped
    }
    let narrow = if precision == Brain {
        rounded(bits, 16).unless(x.is_nan(), (bits >> 16) | 0x40)
    } else if x.builder.target.converts_f16() {
        x.to(F16).reinterpret(Elem::U16)
    } else {
        // Beside 0.5, an `f32` has the spacing of the subnormal `f16`s.
        let tiny = (x.abs() + 0.5).reinterpret(Elem::U32) - 0x3f00_0000;
        let normal = rounded((bits & 0x7fff_ffff) - (112i64 << 23), 13).at_most(0x7c00);
        let size = normal.unless(x.abs().lt(2f64.powi(-14)), tiny).unless(x.is_nan(), 0x7e00);
        size | ((bits >> 16) & 0x8000)
    };
    narrow.to(Elem::U16).reinterpret(Elem::Half(precision))
}

/// An `f32` whose last bit is set if any was lost. Rounding that again is the same as rounding once.
fn rounded_to_odd(x: Value<'_>) -> Value<'_> {
    match x.elem() {
        Elem::F64 => {
            let near = x.to(Elem::F32);
            let (size, exact) = (near.to(Elem::F64).abs(), x.abs());
            let towards_zero = near.bits().unless(size.gt(exact), near.bits() - 1);
            towards_zero.unless(size.ne(exact), towards_zero | 1).reinterpret(Elem::F32)
        }
        Elem::Signed(64) | Elem::Unsigned(64) => {
            let sticky = (x & !0xfffi64).unless((x & 0xfff).ne(0), (x & !0xfffi64) | 0x800);
            rounded_to_odd(x.unless(x.abs().unsigned().ge(1i64 << 53), sticky).to(Elem::F64))
        }
        Elem::Signed(32) | Elem::Unsigned(32) => rounded_to_odd(x.to(Elem::F64)),
        _ => x.to(Elem::F32),
    }
}
