//! Narrow numbers, which become floats as they are loaded.

use super::{MOST_LANES, Vector};
use axloom_core::DType;
use half::{bf16, f16};
use rustfft::num_traits::{FromPrimitive, Zero};
use std::array::from_fn;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Narrow {
    F16,
    Bf16,
    I8,
    I16,
    U8,
    U16,
}

impl Narrow {
    pub fn of(dtype: DType) -> Option<Narrow> {
        use DType::*;
        match dtype {
            F16 => Some(Narrow::F16),
            Bf16 => Some(Narrow::Bf16),
            I8 => Some(Narrow::I8),
            I16 => Some(Narrow::I16),
            U8 => Some(Narrow::U8),
            U16 => Some(Narrow::U16),
            Bool | I32 | I64 | U32 | U64 | F32 | F64 | Cf32 | Cf64 => None,
        }
    }

    #[inline(always)]
    pub fn bytes(self) -> usize {
        if matches!(self, Narrow::I8 | Narrow::U8) { 1 } else { 2 }
    }

    /// As [`Vector::load`].
    #[inline(always)]
    pub unsafe fn load<V: Vector>(self, from: *const u8, lanes: usize) -> V {
        // SAFETY: the caller vouches for the CPU and for so many lanes, and the copy has room for all.
        unsafe {
            if lanes >= V::LANES {
                return V::widen(self, from);
            }
            let mut padded = [0u16; MOST_LANES];
            from.copy_to_nonoverlapping(padded.as_mut_ptr().cast(), lanes * self.bytes());
            V::widen(self, padded.as_ptr().cast())
        }
    }

    /// [`Vector::widen`], one lane at a time.
    pub(super) unsafe fn by_lanes<V: Vector>(self, from: *const u8) -> V {
        // SAFETY: the caller vouches for a whole vector's elements.
        let element = |lane: usize| unsafe {
            match self {
                Narrow::F16 => from.cast::<f16>().add(lane).read().to_f32(),
                Narrow::Bf16 => from.cast::<bf16>().add(lane).read().to_f32(),
                Narrow::I8 => from.cast::<i8>().add(lane).read().into(),
                Narrow::I16 => from.cast::<i16>().add(lane).read().into(),
                Narrow::U8 => from.add(lane).read().into(),
                Narrow::U16 => from.cast::<u16>().add(lane).read().into(),
            }
        };
        let real = |lane| (lane < V::LANES).then(|| V::Real::from_f32(element(lane))).flatten();
        let reals: [V::Real; MOST_LANES] = from_fn(|lane| real(lane).unwrap_or(V::Real::zero()));
        // SAFETY: the caller vouches for the CPU.
        unsafe { V::load(reals.as_ptr().cast(), V::LANES) }
    }
}
