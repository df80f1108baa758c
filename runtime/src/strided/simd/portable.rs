//! Vectors for any CPU, which the compiler maps to what it has.

use super::Vector;
use rustfft::FftNum;
use std::array::from_fn;

const LANES: usize = 4;

#[derive(Clone, Copy)]
pub(crate) struct Portable<T>([T; LANES]);

impl<T: FftNum> Portable<T> {
    fn zip(self, other: Self, op: impl Fn(T, T) -> T) -> Self {
        Portable(from_fn(|lane| op(self.0[lane], other.0[lane])))
    }

    fn pick(self, other: Self, from: impl Fn(usize) -> usize) -> [Self; 2] {
        let both = [self.0, other.0];
        from_fn(|half| Portable(from_fn(|lane| both.as_flattened()[from(half * LANES + lane)])))
    }
}

impl<T: FftNum> Vector for Portable<T> {
    type Real = T;
    const LANES: usize = LANES;

    unsafe fn splat(value: T) -> Self {
        Portable([value; LANES])
    }

    unsafe fn load(from: *const u8, lanes: usize) -> Self {
        Portable(from_fn(|lane| {
            // SAFETY: the caller vouches for these lanes.
            if lane < lanes { unsafe { *from.cast::<T>().add(lane) } } else { T::zero() }
        }))
    }

    unsafe fn store(self, to: *mut u8, lanes: usize) {
        // SAFETY: the caller vouches for these lanes.
        unsafe { to.cast::<T>().copy_from(self.0.as_ptr(), lanes.min(LANES)) }
    }

    unsafe fn stream(self, to: *mut u8) {
        // SAFETY: the caller vouches for the memory.
        unsafe { self.store(to, LANES) }
    }

    unsafe fn add(self, other: Self) -> Self {
        self.zip(other, T::add)
    }

    unsafe fn sub(self, other: Self) -> Self {
        self.zip(other, T::sub)
    }

    unsafe fn mul(self, other: Self) -> Self {
        self.zip(other, T::mul)
    }

    unsafe fn add_product(self, a: Self, b: Self) -> Self {
        self.zip(a.zip(b, T::mul), T::add)
    }

    unsafe fn sub_product(self, a: Self, b: Self) -> Self {
        self.zip(a.zip(b, T::mul), T::sub)
    }

    unsafe fn interleave(self, other: Self) -> [Self; 2] {
        self.pick(other, |lane| lane / 2 + lane % 2 * LANES)
    }

    unsafe fn deinterleave(self, other: Self) -> [Self; 2] {
        self.pick(other, |lane| lane % LANES * 2 + lane / LANES)
    }
}
