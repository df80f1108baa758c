//! Elements as unsigned integers that have their order.

use half::{bf16, f16};

pub trait Element: Copy {
    /// The greatest key.
    const LAST: u64;

    /// An unsigned integer that has its order.
    fn key(self) -> u64;

    fn with_key(key: u64) -> Self;

    /// The keys that elements with different bits have.
    const SHARED: &[u64] = &[];
}

macro_rules! integers {
    ($($integer:ty: $bits:ty),*) => {$(
        impl Element for $integer {
            const LAST: u64 = <$bits>::MAX as u64;

            #[inline(always)]
            fn key(self) -> u64 {
                (self ^ Self::MIN) as $bits as u64
            }

            fn with_key(key: u64) -> Self {
                key as Self ^ Self::MIN
            }
        }
    )*};
}

macro_rules! floats {
    ($($float:ty: $bits:ty),*) => {$(
        impl Element for $float {
            const LAST: u64 = <$bits>::MAX as u64;
            const SHARED: &[u64] = &[Self::LAST / 2 + 1, Self::LAST];

            #[inline(always)]
            fn key(self) -> u64 {
                let (bits, sign) = (self.to_bits(), !(<$bits>::MAX >> 1));
                let flipped = if bits > sign { !bits } else { bits | sign };
                if self.is_nan() { Self::LAST } else { flipped as u64 }
            }

            fn with_key(key: u64) -> Self {
                let (key, zero) = (key as $bits, !(<$bits>::MAX >> 1));
                Self::from_bits(if key < zero { !key } else { key ^ zero })
            }
        }
    )*};
}

integers!(i8: u8, i16: u16, u8: u8, u16: u16, i32: u32, i64: u64, u32: u32, u64: u64);
floats!(f16: u16, bf16: u16, f32: u32, f64: u64);

/// Calls a generic method with the type that has an encoding, an entry for its key, and one for a key and a position.
macro_rules! with_element {
    ($encoding:expr, $this:ident.$method:ident $arguments:tt) => {{
        use axloom_core::{Encoding::*, Precision::*};
        match $encoding {
            Truth | Unsigned(1) => $this.$method::<u8, u32, u64>$arguments,
            Unsigned(2) => $this.$method::<u16, u32, u64>$arguments,
            Unsigned(4) => $this.$method::<u32, u32, u64>$arguments,
            Unsigned(8) => $this.$method::<u64, u64, u128>$arguments,
            Signed(1) => $this.$method::<i8, u32, u64>$arguments,
            Signed(2) => $this.$method::<i16, u32, u64>$arguments,
            Signed(4) => $this.$method::<i32, u32, u64>$arguments,
            Signed(8) => $this.$method::<i64, u64, u128>$arguments,
            Float(Half) => $this.$method::<half::f16, u32, u64>$arguments,
            Float(Brain) => $this.$method::<half::bf16, u32, u64>$arguments,
            Float(Single) => $this.$method::<f32, u32, u64>$arguments,
            Float(Double) => $this.$method::<f64, u64, u128>$arguments,
            other @ (Signed(_) | Unsigned(_) | Complex(_)) => unreachable!("{other:?} has no order"),
        }
    }};
}
pub(super) use with_element;
