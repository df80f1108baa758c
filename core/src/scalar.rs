//! Single values of a dtype.

use crate::DType::{self, Bool};
use crate::Encoding::*;
use crate::Precision::{Brain, Double, Half, Single};
use std::fmt;

/// One value of a dtype. Two are equal if their bits are, so NaN equals itself and -0 is not 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scalar {
    dtype: DType,
    /// An integer's low 64 bits, or the bits of the real and imaginary parts as `f64`.
    bits: [u64; 2],
}

impl Scalar {
    /// `value as dtype`: it wraps into an integer type, and rounds into a float.
    pub fn int(dtype: DType, value: i128) -> Scalar {
        let low = match dtype.encoding() {
            Truth => u64::from(value != 0),
            Signed(_) | Unsigned(_) => dtype.wrap(value as u64),
            Float(precision) | Complex(precision) => precision.round_integer(value).to_bits(),
        };
        Scalar { dtype, bits: [low, 0] }
    }

    /// `value as dtype`: it truncates and saturates into an integer type, and rounds into a float.
    pub fn float(dtype: DType, value: f64) -> Scalar {
        match dtype.integer_range() {
            Some((least, most)) => Scalar::int(dtype, (value as i128).clamp(least, most)),
            None => Scalar::complex(dtype, value, 0.0),
        }
    }

    /// A value of a complex or float type. A float drops `im`.
    pub fn complex(dtype: DType, re: f64, im: f64) -> Scalar {
        let round = |part: f64| dtype.precision().map_or(part, |it| it.round(part));
        let im = if dtype.is_complex() { round(im) } else { 0.0 };
        Scalar { dtype, bits: [round(re).to_bits(), im.to_bits()] }
    }

    pub fn bool(value: bool) -> Scalar {
        Scalar::int(Bool, value.into())
    }

    pub fn zero(dtype: DType) -> Scalar {
        Scalar::int(dtype, 0)
    }

    pub fn dtype(self) -> DType {
        self.dtype
    }

    /// Whether all of its bits are clear.
    pub fn is_zero(self) -> bool {
        self.bits == [0, 0]
    }

    /// The value of an integer or a `bool`.
    pub fn as_int(self) -> Option<i128> {
        match self.dtype.encoding() {
            Signed(_) => Some((self.bits[0] as i64).into()),
            Truth | Unsigned(_) => Some(self.bits[0].into()),
            Float(_) | Complex(_) => None,
        }
    }

    /// As an element of a tensor holds it, followed by zeros.
    pub fn to_padded_bytes(self) -> [u8; 16] {
        let (mut bytes, width) = ([0; 16], self.dtype.real().bytes());
        for (part, bits) in bytes.chunks_mut(width).zip(self.bits) {
            let bits = self.dtype.precision().map_or(bits, |it| it.encode(f64::from_bits(bits)));
            part.copy_from_slice(&bits.to_le_bytes()[..width]);
            if cfg!(target_endian = "big") {
                part.reverse();
            }
        }
        bytes
    }

    /// As an element of a tensor holds it.
    pub fn to_bytes(self) -> Vec<u8> {
        self.to_padded_bytes()[..self.dtype.bytes()].into()
    }

    /// Reads the element that some bytes start with.
    pub fn from_bytes(dtype: DType, bytes: &[u8]) -> Scalar {
        let (mut bits, width) = ([0; 2], dtype.real().bytes());
        for (bits, part) in bits.iter_mut().zip(bytes[..dtype.bytes()].chunks(width)) {
            let mut word = [0; 8];
            word[..width].copy_from_slice(part);
            if cfg!(target_endian = "big") {
                word[..width].reverse();
            }
            let word = u64::from_le_bytes(word);
            *bits = match dtype.encoding() {
                Truth => u64::from(word != 0),
                Signed(_) | Unsigned(_) => dtype.wrap(word),
                Float(precision) | Complex(precision) => precision.decode(word).to_bits(),
            };
        }
        Scalar { dtype, bits }
    }

    /// The real and the imaginary part.
    pub fn parts(self) -> (f64, f64) {
        match self.as_int() {
            Some(value) => (value as f64, 0.0),
            None => (f64::from_bits(self.bits[0]), f64::from_bits(self.bits[1])),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (re, im) = self.parts();
        match self.dtype.encoding() {
            Truth => write!(f, "{}", !self.is_zero()),
            Signed(_) | Unsigned(_) => write!(f, "{}", self.as_int().unwrap_or_default()),
            Float(Half | Brain | Single) => write!(f, "{:?}", re as f32),
            Float(Double) => write!(f, "{re:?}"),
            Complex(Half | Brain | Single) => write!(f, "{:?}{:+?}i", re as f32, im as f32),
            Complex(Double) => write!(f, "{re:?}{im:+?}i"),
        }
    }
}
