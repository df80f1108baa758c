//! Element types, and single values of them.

use serde::{Deserialize, Serialize};
use std::fmt;

/// The type of a tensor's elements. A `Bool` is stored as one byte, 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum DType {
    Bool,
    I32,
    I64,
    U32,
    U64,
    F32,
    F64,
    Cf32,
    Cf64,
}

use DType::*;

impl DType {
    pub const ALL: [DType; 9] = [Bool, I32, I64, U32, U64, F32, F64, Cf32, Cf64];

    /// How programs spell it.
    pub fn name(self) -> &'static str {
        ["bool", "i32", "i64", "u32", "u64", "f32", "f64", "cf32", "cf64"][self as usize]
    }

    pub fn from_name(name: &str) -> Option<DType> {
        Self::ALL.into_iter().find(|dtype| dtype.name() == name)
    }

    pub fn bytes(self) -> usize {
        match self {
            Bool => 1,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 | Cf32 => 8,
            Cf64 => 16,
        }
    }

    pub fn is_integer(self) -> bool {
        matches!(self, I32 | I64 | U32 | U64)
    }

    pub fn is_signed_integer(self) -> bool {
        matches!(self, I32 | I64)
    }

    /// Whether it is a real floating-point type.
    pub fn is_float(self) -> bool {
        matches!(self, F32 | F64)
    }

    pub fn is_complex(self) -> bool {
        matches!(self, Cf32 | Cf64)
    }

    /// Whether its arithmetic rounds: a float or a complex type.
    pub fn is_inexact(self) -> bool {
        self.is_float() || self.is_complex()
    }

    /// The type of a complex type's parts; any other type itself.
    pub fn real(self) -> DType {
        match self {
            Cf32 => F32,
            Cf64 => F64,
            other => other,
        }
    }

    /// The complex type of a float's precision; any other type itself.
    pub fn complex(self) -> DType {
        match self {
            F32 => Cf32,
            F64 => Cf64,
            other => other,
        }
    }

    /// The type in which long sums of it accumulate.
    pub fn widened(self) -> DType {
        match self {
            F32 => F64,
            Cf32 => Cf64,
            other => other,
        }
    }

    /// The least and the greatest value of an integer type or of `bool`.
    pub fn integer_range(self) -> Option<(i128, i128)> {
        match self {
            Bool => Some((0, 1)),
            I32 => Some((i32::MIN.into(), i32::MAX.into())),
            I64 => Some((i64::MIN.into(), i64::MAX.into())),
            U32 => Some((0, u32::MAX.into())),
            U64 => Some((0, u64::MAX.into())),
            F32 | F64 | Cf32 | Cf64 => None,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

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
        let low = match dtype {
            Bool => u64::from(value != 0),
            I32 => value as i32 as u64,
            U32 => u64::from(value as u32),
            I64 | U64 => value as u64,
            F32 | Cf32 => f64::from(value as f32).to_bits(),
            F64 | Cf64 => (value as f64).to_bits(),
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
        let round = |part: f64| if dtype.real() == F32 { f64::from(part as f32) } else { part };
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
        match self.dtype {
            I32 | I64 => Some((self.bits[0] as i64).into()),
            Bool | U32 | U64 => Some(self.bits[0].into()),
            F32 | F64 | Cf32 | Cf64 => None,
        }
    }

    /// As an element of a tensor holds it.
    pub fn to_bytes(self) -> Vec<u8> {
        let (re, im) = self.parts();
        let mut bytes = match self.dtype {
            Bool => vec![self.bits[0] as u8],
            I32 | U32 => (self.bits[0] as u32).to_ne_bytes().into(),
            I64 | U64 => self.bits[0].to_ne_bytes().into(),
            F32 | Cf32 => [re as f32, im as f32].map(f32::to_ne_bytes).concat(),
            F64 | Cf64 => [re, im].map(f64::to_ne_bytes).concat(),
        };
        bytes.truncate(self.dtype.bytes());
        bytes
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
        match (self.dtype, self.as_int()) {
            (Bool, _) => write!(f, "{}", !self.is_zero()),
            (_, Some(value)) => write!(f, "{value}"),
            (F32, _) => write!(f, "{:?}", re as f32),
            (Cf32, _) => write!(f, "{:?}{:+?}i", re as f32, im as f32),
            (Cf64, _) => write!(f, "{re:?}{im:+?}i"),
            _ => write!(f, "{re:?}"),
        }
    }
}
