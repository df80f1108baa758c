//! The types of generated values.

use axloom_core::{DType, Encoding, Precision};
use std::fmt;

/// The type of one lane. MLIR's integers have no sign, so it is kept here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Elem {
    Signed(u32),
    Unsigned(u32),
    Float(Precision),
    /// The bits of a 16-bit float. They are only moved, and converted to and from `f32`.
    Half(Precision),
    Pointer,
    /// A type that is only passed on, in MLIR's syntax.
    #[cfg(feature = "cuda")]
    Opaque(&'static str),
    /// An array of so many `i64`s, held by value.
    #[cfg(feature = "cuda")]
    Words(u32),
}

impl Elem {
    pub const BOOL: Elem = Elem::Unsigned(1);
    pub const U8: Elem = Elem::Unsigned(8);
    pub const U16: Elem = Elem::Unsigned(16);
    pub const U32: Elem = Elem::Unsigned(32);
    pub const I32: Elem = Elem::Signed(32);
    pub const I64: Elem = Elem::Signed(64);
    pub const F32: Elem = Elem::Float(Precision::Single);
    pub const F64: Elem = Elem::Float(Precision::Double);

    /// What holds a value of this dtype, or each part of a complex one.
    pub fn of(dtype: DType) -> Elem {
        match dtype.encoding() {
            Encoding::Truth => Elem::BOOL,
            Encoding::Signed(bytes) => Elem::Signed(8 * bytes as u32),
            Encoding::Unsigned(bytes) => Elem::Unsigned(8 * bytes as u32),
            Encoding::Float(precision) if dtype.is_half() => Elem::Half(precision),
            Encoding::Float(precision) | Encoding::Complex(precision) => Elem::Float(precision),
        }
    }

    pub fn bits(self) -> u32 {
        match self {
            Elem::Signed(bits) | Elem::Unsigned(bits) => bits,
            Elem::Float(precision) | Elem::Half(precision) => 8 * precision.bytes() as u32,
            Elem::Pointer => 64,
            #[cfg(feature = "cuda")]
            Elem::Opaque(_) | Elem::Words(_) => unreachable!("no arithmetic takes {self:?}"),
        }
    }

    /// That of a float.
    pub fn precision(self) -> Precision {
        let Elem::Float(precision) = self else { unreachable!("{self:?} is no float") };
        precision
    }

    pub fn is_float(self) -> bool {
        matches!(self, Elem::Float(_))
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Elem::Signed(_))
    }

    /// Its form in memory.
    pub fn stored(self) -> Elem {
        if self == Elem::BOOL { Elem::U8 } else { self }
    }

    /// The bits of a float that follow its exponent.
    pub fn fraction_bits(self) -> i64 {
        self.precision().fraction_bits().into()
    }

    /// The greatest exponent of a float, which is also its bias.
    pub fn max_exponent(self) -> i64 {
        self.precision().max_exponent().into()
    }

    pub fn times(self, lanes: usize) -> Ty {
        Ty { elem: self, lanes }
    }
}

/// A vector type, or with one lane a scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ty {
    pub elem: Elem,
    pub lanes: usize,
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.lanes, self.elem) {
            (1, Elem::Signed(bits) | Elem::Unsigned(bits)) => write!(f, "i{bits}"),
            (1, elem @ Elem::Float(_)) => write!(f, "f{}", elem.bits()),
            (1, Elem::Half(_)) => f.write_str("i16"),
            (1, Elem::Pointer) => f.write_str("!llvm.ptr"),
            #[cfg(feature = "cuda")]
            (1, Elem::Opaque(name)) => f.write_str(name),
            #[cfg(feature = "cuda")]
            (1, Elem::Words(count)) => write!(f, "!llvm.array<{count} x i64>"),
            (lanes, elem) => write!(f, "vector<{lanes}x{}>", elem.times(1)),
        }
    }
}
