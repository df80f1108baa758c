//! Vectors of floats, for code that is written once and compiled for each instruction set.

mod narrow;
pub(crate) mod portable;
#[cfg(target_arch = "x86_64")]
pub(crate) mod x86;

pub(crate) use narrow::Narrow;

use super::Leg;

/// The lanes of the widest vector.
pub(crate) const MOST_LANES: usize = 16;

/// # Safety
/// Every method needs a CPU with the type's instructions, and valid memory for the lanes it touches.
pub(crate) trait Vector: Copy + 'static {
    type Real: rustfft::FftNum;
    const LANES: usize;

    unsafe fn splat(value: Self::Real) -> Self;
    /// Reads the first `lanes` lanes, or all if there are fewer. The rest are 0.
    unsafe fn load(from: *const u8, lanes: usize) -> Self;
    /// Reads narrow numbers into all the lanes.
    #[inline(always)]
    unsafe fn widen(narrow: Narrow, from: *const u8) -> Self {
        // SAFETY: as the caller says.
        unsafe { narrow.by_lanes(from) }
    }
    /// Writes the first `lanes` lanes, or all if there are fewer.
    unsafe fn store(self, to: *mut u8, lanes: usize);
    /// Writes past the caches, to an aligned address. [`fence`] must follow before others read.
    unsafe fn stream(self, to: *mut u8);
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn sub(self, other: Self) -> Self;
    unsafe fn mul(self, other: Self) -> Self;
    /// `self + a · b`
    unsafe fn add_product(self, a: Self, b: Self) -> Self;
    /// `self - a · b`
    unsafe fn sub_product(self, a: Self, b: Self) -> Self;
    /// The lanes of the two in turns.
    unsafe fn interleave(self, other: Self) -> [Self; 2];
    /// The even and the odd lanes of the two in a row.
    unsafe fn deinterleave(self, other: Self) -> [Self; 2];

    /// Transposes the square in the first `LANES` rows, by perfect shuffles.
    #[inline(always)]
    unsafe fn transpose(rows: &mut [Self; MOST_LANES]) {
        for _ in 0..Self::LANES.ilog2() {
            let before = *rows;
            for row in 0..Self::LANES / 2 {
                // SAFETY: the caller vouches for the CPU.
                let pair = unsafe { before[row].interleave(before[row + Self::LANES / 2]) };
                (rows[2 * row], rows[2 * row + 1]) = (pair[0], pair[1]);
            }
        }
    }
}

/// Asks for a line to be brought near, though not into the first cache. Any address will do.
#[inline(always)]
pub(crate) fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast())
    }
}

/// Orders what was streamed before any later store.
pub(crate) fn fence() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has it.
    unsafe {
        std::arch::x86_64::_mm_sfence()
    }
}

/// Copies a plane whose source is contiguous along `across`, and whose target is along `inner`.
/// Does nothing, and says so, unless vectors suit its elements and its shape. If it `streams`, [`fence`]
/// must follow.
///
/// # Safety
/// Both planes must be valid for elements of `width` bytes, and disjoint.
pub(crate) unsafe fn transpose(
    width: usize,
    from: *const u8,
    to: *mut u8,
    across: Leg,
    inner: Leg,
    streams: bool,
) -> bool {
    #[cfg(target_arch = "x86_64")]
    if streams
        && matches!(width, 4 | 8)
        && x86::has_avx2()
        && x86::fills_lines(width, to, across, inner)
    {
        // SAFETY: the CPU has the instructions, and the target's rows are whole cache lines.
        unsafe {
            match (width, x86::has_avx512()) {
                (4, true) => x86::stream_widest::<x86::F32x16>(from, to, across, inner),
                (_, true) => x86::stream_widest::<x86::F64x8>(from, to, across, inner),
                (4, false) => x86::stream::<x86::F32x8>(from, to, across, inner),
                (_, false) => x86::stream::<x86::F64x4>(from, to, across, inner),
            }
        }
        return true;
    }
    #[cfg(target_arch = "x86_64")]
    if matches!(width, 4 | 8) && across.len.min(inner.len) >= 4 && x86::has_avx2() {
        // SAFETY: the CPU has the instructions, which move any bits unchanged.
        unsafe {
            match width {
                4 => x86::transpose::<x86::F32x8>(from, to, across, inner),
                _ => x86::transpose::<x86::F64x4>(from, to, across, inner),
            }
        }
        return true;
    }
    false
}
