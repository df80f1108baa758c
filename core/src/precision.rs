//! The formats of floats: their bits, and how numbers round into them.

use Precision::*;

/// The format of a float, or of each part of a complex number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Precision {
    /// IEEE's binary16.
    Half,
    /// bfloat16, which is the first half of a `Single`.
    Brain,
    Single,
    Double,
}

const DOUBLE_FRACTION: u32 = f64::MANTISSA_DIGITS - 1;

/// `2^exponent`, which must be a normal number.
fn power(exponent: i32) -> f64 {
    f64::from_bits(((exponent + Double.max_exponent()) as u64) << DOUBLE_FRACTION)
}

impl Precision {
    pub fn bytes(self) -> usize {
        match self {
            Half | Brain => 2,
            Single => 4,
            Double => 8,
        }
    }

    /// The bits that follow the exponent.
    pub fn fraction_bits(self) -> u32 {
        match self {
            Half => 10,
            Brain => 7,
            Single => f32::MANTISSA_DIGITS - 1,
            Double => DOUBLE_FRACTION,
        }
    }

    /// The greatest exponent, which is also the bias.
    pub fn max_exponent(self) -> i32 {
        (1 << (self.sign_bit() - self.fraction_bits() - 1)) - 1
    }

    fn sign_bit(self) -> u32 {
        8 * self.bytes() as u32 - 1
    }

    fn infinity(self) -> u64 {
        (2 * self.max_exponent() as u64 + 1) << self.fraction_bits()
    }

    /// The nearest number that it has, with ties to even.
    pub fn round(self, value: f64) -> f64 {
        self.decode(self.encode(value))
    }

    /// The nearest number to an integer. Going through the nearest `f64` could round twice.
    pub fn round_integer(self, value: i128) -> f64 {
        if self == Double {
            return value as f64;
        }
        // A last bit that stands for all the dropped ones keeps a near tie from becoming a tie.
        let size = value.unsigned_abs();
        let dropped = (u128::BITS - size.leading_zeros()).saturating_sub(f64::MANTISSA_DIGITS);
        let kept = size >> dropped | u128::from(size.trailing_zeros() < dropped);
        self.round((kept << dropped) as f64 * value.signum() as f64)
    }

    /// The bits of the nearest number to `value`. A NaN keeps the top of its payload.
    pub fn encode(self, value: f64) -> u64 {
        match self {
            Double => return value.to_bits(),
            Single if !value.is_nan() => return (value as f32).to_bits().into(),
            Half | Brain | Single => {}
        }
        let (fraction, bias, bits) =
            (self.fraction_bits(), self.max_exponent(), value.abs().to_bits());
        let size = if value.is_nan() {
            let payload = bits >> (DOUBLE_FRACTION - fraction) & ((1 << fraction) - 1);
            self.infinity() | if payload == 0 { 1 << (fraction - 1) } else { payload }
        } else {
            let exponent = (bits >> DOUBLE_FRACTION) as i32 - Double.max_exponent();
            let exponent = exponent.clamp(1 - bias, bias);
            let units = (value.abs() * power(fraction as i32 - exponent)).round_ties_even() as u64;
            // A normal number's leading bit carries into the exponent.
            units.saturating_add(((exponent + bias - 1) as u64) << fraction).min(self.infinity())
        };
        u64::from(value.is_sign_negative()) << self.sign_bit() | size
    }

    /// The number with these bits. Encoding it gives them back, even for a signalling NaN.
    pub fn decode(self, bits: u64) -> f64 {
        let (fraction, size) = (self.fraction_bits(), bits & ((1 << self.sign_bit()) - 1));
        match self {
            Double => return f64::from_bits(bits),
            Single if size <= self.infinity() => return f32::from_bits(bits as u32).into(),
            Half | Brain | Single => {}
        }
        let (field, rest) = ((size >> fraction) as i32, size & ((1 << fraction) - 1));
        let size = if size >= self.infinity() {
            Double.infinity() | rest << (DOUBLE_FRACTION - fraction)
        } else {
            let units = rest | u64::from(field > 0) << fraction;
            (units as f64 * power(field.max(1) - self.max_exponent() - fraction as i32)).to_bits()
        };
        f64::from_bits((bits >> self.sign_bit() & 1) << Double.sign_bit() | size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use half::{bf16, f16};

    #[test]
    fn sixteen_bit_floats_agree_with_the_half_crate() {
        for bits in 0..=u16::MAX {
            let theirs = [f16::from_bits(bits).to_f64(), bf16::from_bits(bits).to_f64()];
            for (format, theirs) in [Half, Brain].into_iter().zip(theirs) {
                let ours = format.decode(bits.into());
                assert!(ours.to_bits() == theirs.to_bits() || (ours.is_nan() && theirs.is_nan()));
                assert_eq!(format.encode(ours), u64::from(bits));
            }
            // These have ties in both formats, and numbers just past them.
            for low in [0, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001] {
                let value = f32::from_bits(u32::from(bits) << 16 | low);
                let theirs = [f16::from_f32(value).to_bits(), bf16::from_f32(value).to_bits()];
                let ours = [Half, Brain].map(|format| format.encode(value.into()) as u16);
                assert!(ours == theirs || value.is_nan(), "{value:e}");
            }
        }
    }

    #[test]
    fn wide_numbers_round_once() {
        assert_eq!(Half.round(2049.0 + 1e-12), 2050.0);
        assert_eq!(Brain.round_integer(-(257 << 54) - 1), -258.0 * power(54));
        assert_eq!(Brain.round_integer(257 << 54), 256.0 * power(54));
        assert_eq!(
            [65519.9, 65520.0, 1e300].map(|it| Half.round(it)),
            [65504.0, f64::INFINITY, f64::INFINITY]
        );
    }
}
