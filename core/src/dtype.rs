//! The table of element types.

use crate::Precision;
use serde::{Deserialize, Serialize};
use std::fmt;

/// The type of a tensor's elements. A `Bool` is stored as one byte, 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum DType {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    Bf16,
    F32,
    F64,
    Cf32,
    Cf64,
}

use DType::*;

/// What the bits of an element mean. Code that depends on a dtype matches on this, with no wildcard,
/// so that a new row of the table either works or doesn't compile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Truth,
    /// An integer in two's complement, with this many bytes.
    Signed(usize),
    Unsigned(usize),
    Float(Precision),
    Complex(Precision),
}

use {Encoding::*, Precision::*};

/// All that is known of each dtype, in the order of the enum: its name in programs, and its encoding.
const TABLE: [(DType, &str, Encoding); 15] = [
    (Bool, "bool", Truth),
    (I8, "i8", Signed(1)),
    (I16, "i16", Signed(2)),
    (I32, "i32", Signed(4)),
    (I64, "i64", Signed(8)),
    (U8, "u8", Unsigned(1)),
    (U16, "u16", Unsigned(2)),
    (U32, "u32", Unsigned(4)),
    (U64, "u64", Unsigned(8)),
    (F16, "f16", Float(Half)),
    (Bf16, "bf16", Float(Brain)),
    (F32, "f32", Float(Single)),
    (F64, "f64", Float(Double)),
    (Cf32, "cf32", Complex(Single)),
    (Cf64, "cf64", Complex(Double)),
];

impl DType {
    pub const ALL: [DType; TABLE.len()] = {
        let (mut all, mut row) = ([Bool; TABLE.len()], 0);
        while row < TABLE.len() {
            assert!(TABLE[row].0 as usize == row, "the table has the order of the enum");
            all[row] = TABLE[row].0;
            row += 1;
        }
        all
    };

    /// How programs spell it.
    pub fn name(self) -> &'static str {
        TABLE[self as usize].1
    }

    pub fn encoding(self) -> Encoding {
        TABLE[self as usize].2
    }

    pub fn from_name(name: &str) -> Option<DType> {
        Self::ALL.into_iter().find(|dtype| dtype.name() == name)
    }

    pub fn from_encoding(encoding: Encoding) -> Option<DType> {
        Self::ALL.into_iter().find(|dtype| dtype.encoding() == encoding)
    }

    pub fn bytes(self) -> usize {
        match self.encoding() {
            Truth => 1,
            Signed(bytes) | Unsigned(bytes) => bytes,
            Float(precision) => precision.bytes(),
            Complex(precision) => 2 * precision.bytes(),
        }
    }

    /// That of a float or a complex type.
    pub fn precision(self) -> Option<Precision> {
        match self.encoding() {
            Float(precision) | Complex(precision) => Some(precision),
            Truth | Signed(_) | Unsigned(_) => None,
        }
    }

    pub fn is_integer(self) -> bool {
        matches!(self.encoding(), Signed(_) | Unsigned(_))
    }

    pub fn is_signed_integer(self) -> bool {
        matches!(self.encoding(), Signed(_))
    }

    /// Whether it is a real floating-point type.
    pub fn is_float(self) -> bool {
        matches!(self.encoding(), Float(_))
    }

    pub fn is_complex(self) -> bool {
        matches!(self.encoding(), Complex(_))
    }

    /// Whether it is `f16` or `bf16`, whose arithmetic is done in `f32`.
    pub fn is_half(self) -> bool {
        self.is_float() && self.is_narrow()
    }

    /// Whether it is a number of 8 or 16 bits.
    pub fn is_narrow(self) -> bool {
        self != Bool && self.bytes() < 4
    }

    /// The unsigned integer that is as wide as a real number.
    pub fn unsigned(self) -> DType {
        DType::from_encoding(Unsigned(self.real().bytes())).unwrap_or(self)
    }

    /// Whether its arithmetic rounds: a float or a complex type.
    pub fn is_inexact(self) -> bool {
        self.precision().is_some()
    }

    /// The type of a complex type's parts; any other type itself.
    pub fn real(self) -> DType {
        self.precision().and_then(|it| DType::from_encoding(Float(it))).unwrap_or(self)
    }

    /// The complex type of a float's precision, if there is one; any other type itself.
    pub fn complex(self) -> DType {
        self.precision().and_then(|it| DType::from_encoding(Complex(it))).unwrap_or(self)
    }

    /// The type in which long sums of it accumulate.
    pub fn widened(self) -> DType {
        match self.encoding() {
            Float(_) => F64,
            Complex(_) => Cf64,
            Truth | Signed(_) | Unsigned(_) => self,
        }
    }

    /// The least and the greatest value of an integer type or of `bool`.
    pub fn integer_range(self) -> Option<(i128, i128)> {
        match self.encoding() {
            Truth => Some((0, 1)),
            Signed(bytes) => Some((-1 << (8 * bytes - 1), (1 << (8 * bytes - 1)) - 1)),
            Unsigned(bytes) => Some((0, (1 << (8 * bytes)) - 1)),
            Float(_) | Complex(_) => None,
        }
    }

    /// The low bits of an integer that fit an element, extended to 64 as its type has it.
    pub fn wrap(self, bits: u64) -> u64 {
        match self.encoding() {
            Truth => bits & 1,
            Signed(bytes) => ((bits << (64 - 8 * bytes)) as i64 >> (64 - 8 * bytes)) as u64,
            Unsigned(bytes) => bits & u64::MAX >> (64 - 8 * bytes),
            Float(_) | Complex(_) => bits,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
