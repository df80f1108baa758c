//! The vectors of AVX2 and AVX-512.

use super::{MOST_LANES, Narrow, Vector};
use crate::strided::Leg;
use std::arch::x86_64::*;

pub(crate) fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma")
        && is_x86_feature_detected!("f16c")
}

pub(crate) fn has_avx512() -> bool {
    is_x86_feature_detected!("avx512f")
}

/// Defines each method as one expression, whose safety the trait's contract covers.
macro_rules! methods {
    ($(fn $name:ident($($arguments:tt)*) $(-> $result:ty)? = $body:expr;)*) => {$(
        #[inline(always)]
        unsafe fn $name($($arguments)*) $(-> $result)? {
            // SAFETY: the caller vouches for the CPU and the memory.
            unsafe { $body }
        }
    )*};
}

macro_rules! vector {
    (
        $name:ident($raw:ty): [$real:ty; $lanes:literal],
        $splat:ident $load:ident $store:ident $stream:ident
        $add:ident $sub:ident $mul:ident $fmadd:ident $fnmadd:ident,
        load($from:ident, $some:ident) = $load_some:expr,
        store($value:ident, $to:ident) = $store_some:expr,
        interleave($a:ident, $b:ident) = $interleave:expr,
        deinterleave = $deinterleave:expr,
        $(widen($narrow:ident, $source:ident) = $widen:expr,)?
    ) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub(crate) struct $name($raw);

        impl Vector for $name {
            type Real = $real;
            const LANES: usize = $lanes;

            methods! {
                fn splat(value: $real) -> Self = Self($splat(value));
                fn load(from: *const u8, $some: usize) -> Self = {
                    let $from = from.cast();
                    Self(if $some >= $lanes { $load($from) } else { $load_some })
                };
                fn store(self, to: *mut u8, $some: usize) = {
                    let ($value, $to) = (self.0, to.cast());
                    if $some >= $lanes { $store($to, $value) } else { $store_some }
                };
                $(fn widen($narrow: Narrow, $source: *const u8) -> Self = Self($widen);)?
                fn stream(self, to: *mut u8) = $stream(to.cast(), self.0);
                fn add(self, other: Self) -> Self = Self($add(self.0, other.0));
                fn sub(self, other: Self) -> Self = Self($sub(self.0, other.0));
                fn mul(self, other: Self) -> Self = Self($mul(self.0, other.0));
                fn add_product(self, a: Self, b: Self) -> Self = Self($fmadd(a.0, b.0, self.0));
                fn sub_product(self, a: Self, b: Self) -> Self = Self($fnmadd(a.0, b.0, self.0));
                fn interleave(self, other: Self) -> [Self; 2] = {
                    let ($a, $b) = (self.0, other.0);
                    let [low, high] = $interleave;
                    [Self(low), Self(high)]
                };
                fn deinterleave(self, other: Self) -> [Self; 2] = {
                    let ($a, $b) = (self.0, other.0);
                    let [even, odd] = $deinterleave;
                    [Self(even), Self(odd)]
                };
            }
        }
    };
}

/// The indices into two vectors that pick lane `first + step · i` of the two in a row or, with
/// `step` 0, lane `first + i / 2` of each in turns.
macro_rules! picks {
    ([$int:ty; $lanes:literal], $first:literal, $step:literal) => {
        const {
            let (mut picks, mut lane) = ([0 as $int; $lanes], 0);
            while lane < $lanes {
                let rest = if $step == 0 { lane / 2 + lane % 2 * $lanes } else { lane * $step };
                picks[lane] = ($first + rest) as $int;
                lane += 1;
            }
            std::mem::transmute::<[$int; $lanes], __m512i>(picks)
        }
    };
}

vector! {
    F32x16(__m512): [f32; 16],
    _mm512_set1_ps _mm512_loadu_ps _mm512_storeu_ps _mm512_stream_ps
    _mm512_add_ps _mm512_sub_ps _mm512_mul_ps _mm512_fmadd_ps _mm512_fnmadd_ps,
    load(from, lanes) = _mm512_maskz_loadu_ps((1 << lanes) - 1, from),
    store(value, to) = _mm512_mask_storeu_ps(to, (1 << lanes) - 1, value),
    interleave(a, b) = [
        _mm512_permutex2var_ps(a, picks!([i32; 16], 0, 0), b),
        _mm512_permutex2var_ps(a, picks!([i32; 16], 8, 0), b),
    ],
    deinterleave = [
        _mm512_permutex2var_ps(a, picks!([i32; 16], 0, 2), b),
        _mm512_permutex2var_ps(a, picks!([i32; 16], 1, 2), b),
    ],
    widen(narrow, from) = match narrow {
        Narrow::F16 => _mm512_cvtph_ps(_mm256_loadu_si256(from.cast())),
        Narrow::Bf16 => {
            let words = _mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast()));
            _mm512_castsi512_ps(_mm512_slli_epi32::<16>(words))
        }
        Narrow::I8 => _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128(from.cast()))),
        Narrow::I16 => _mm512_cvtepi32_ps(_mm512_cvtepi16_epi32(_mm256_loadu_si256(from.cast()))),
        Narrow::U8 => _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128(from.cast()))),
        Narrow::U16 => _mm512_cvtepi32_ps(_mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast()))),
    },
}

vector! {
    F64x8(__m512d): [f64; 8],
    _mm512_set1_pd _mm512_loadu_pd _mm512_storeu_pd _mm512_stream_pd
    _mm512_add_pd _mm512_sub_pd _mm512_mul_pd _mm512_fmadd_pd _mm512_fnmadd_pd,
    load(from, lanes) = _mm512_maskz_loadu_pd((1 << lanes) - 1, from),
    store(value, to) = _mm512_mask_storeu_pd(to, (1 << lanes) - 1, value),
    interleave(a, b) = [
        _mm512_permutex2var_pd(a, picks!([i64; 8], 0, 0), b),
        _mm512_permutex2var_pd(a, picks!([i64; 8], 4, 0), b),
    ],
    deinterleave = [
        _mm512_permutex2var_pd(a, picks!([i64; 8], 0, 2), b),
        _mm512_permutex2var_pd(a, picks!([i64; 8], 1, 2), b),
    ],
}

vector! {
    F32x8(__m256): [f32; 8],
    _mm256_set1_ps _mm256_loadu_ps _mm256_storeu_ps _mm256_stream_ps
    _mm256_add_ps _mm256_sub_ps _mm256_mul_ps _mm256_fmadd_ps _mm256_fnmadd_ps,
    load(from, lanes) = _mm256_maskload_ps(from, first_words(lanes)),
    store(value, to) = _mm256_maskstore_ps(to, first_words(lanes), value),
    interleave(a, b) = {
        let (low, high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
        [_mm256_permute2f128_ps::<0x20>(low, high), _mm256_permute2f128_ps::<0x31>(low, high)]
    },
    deinterleave = {
        let (low, high) = (_mm256_permute2f128_ps::<0x20>(a, b), _mm256_permute2f128_ps::<0x31>(a, b));
        [_mm256_shuffle_ps::<0x88>(low, high), _mm256_shuffle_ps::<0xdd>(low, high)]
    },
    widen(narrow, from) = match narrow {
        Narrow::F16 => _mm256_cvtph_ps(_mm_loadu_si128(from.cast())),
        Narrow::Bf16 => {
            let words = _mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast()));
            _mm256_castsi256_ps(_mm256_slli_epi32::<16>(words))
        }
        Narrow::I8 => _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64(from.cast()))),
        Narrow::I16 => _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(_mm_loadu_si128(from.cast()))),
        Narrow::U8 => _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64(from.cast()))),
        Narrow::U16 => _mm256_cvtepi32_ps(_mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast()))),
    },
}

vector! {
    F64x4(__m256d): [f64; 4],
    _mm256_set1_pd _mm256_loadu_pd _mm256_storeu_pd _mm256_stream_pd
    _mm256_add_pd _mm256_sub_pd _mm256_mul_pd _mm256_fmadd_pd _mm256_fnmadd_pd,
    load(from, lanes) = _mm256_maskload_pd(from, first_words(2 * lanes)),
    store(value, to) = _mm256_maskstore_pd(to, first_words(2 * lanes), value),
    interleave(a, b) = {
        let (low, high) = (_mm256_unpacklo_pd(a, b), _mm256_unpackhi_pd(a, b));
        [_mm256_permute2f128_pd::<0x20>(low, high), _mm256_permute2f128_pd::<0x31>(low, high)]
    },
    deinterleave = {
        let (low, high) = (_mm256_permute2f128_pd::<0x20>(a, b), _mm256_permute2f128_pd::<0x31>(a, b));
        [_mm256_unpacklo_pd(low, high), _mm256_unpackhi_pd(low, high)]
    },
}

/// The mask of the first few 32-bit words.
#[inline]
#[target_feature(enable = "avx2")]
fn first_words(words: usize) -> __m256i {
    _mm256_cmpgt_epi32(_mm256_set1_epi32(words as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
}

/// See [`super::transpose`].
#[target_feature(enable = "avx2")]
pub(crate) unsafe fn transpose<V: Vector>(from: *const u8, to: *mut u8, across: Leg, inner: Leg) {
    for a in (0..across.len).step_by(V::LANES) {
        for i in (0..inner.len).step_by(V::LANES) {
            let from = from.wrapping_offset(a as isize * across.from + i as isize * inner.from);
            let to = to.wrapping_offset(a as isize * across.to + i as isize * inner.to);
            let (columns, rows) = (across.len - a, inner.len - i);
            // SAFETY: only the rows and lanes that lie in the plane are touched.
            unsafe {
                let mut square = [V::load(from, columns); MOST_LANES];
                for (row, vector) in square.iter_mut().enumerate().take(V::LANES) {
                    *vector =
                        V::load(from.offset(row.min(rows - 1) as isize * inner.from), columns);
                }
                V::transpose(&mut square);
                for (column, vector) in square.iter().enumerate().take(V::LANES) {
                    if column < columns {
                        vector.store(to.offset(column as isize * across.to), rows);
                    }
                }
            }
        }
    }
}

/// Whether a plane is squares of whole cache lines in its target.
pub(crate) fn fills_lines(width: usize, to: *mut u8, across: Leg, inner: Leg) -> bool {
    [to.addr(), across.to as usize, across.len * width, inner.len * width]
        .iter()
        .all(|it| it.is_multiple_of(64))
}

/// As [`transpose`], past the caches, for a plane that [`fills_lines`].
#[target_feature(enable = "avx2")]
pub(crate) unsafe fn stream<V: Vector>(from: *const u8, to: *mut u8, across: Leg, inner: Leg) {
    // SAFETY: the caller vouches for the plane.
    unsafe { stream_squares::<V>(from, to, across, inner) }
}

#[target_feature(enable = "avx512f")]
pub(crate) unsafe fn stream_widest<V: Vector>(
    from: *const u8,
    to: *mut u8,
    across: Leg,
    inner: Leg,
) {
    // SAFETY: the caller vouches for the plane.
    unsafe { stream_squares::<V>(from, to, across, inner) }
}

#[inline(always)]
unsafe fn stream_squares<V: Vector>(from: *const u8, to: *mut u8, across: Leg, inner: Leg) {
    for a in (0..across.len as isize).step_by(V::LANES) {
        for i in (0..inner.len as isize).step_by(V::LANES) {
            // SAFETY: the square lies in the caller's plane, and its rows are aligned in the target.
            unsafe {
                let (from, to) = (
                    from.offset(a * across.from + i * inner.from),
                    to.offset(a * across.to + i * inner.to),
                );
                let mut square = [V::load(from, V::LANES); MOST_LANES];
                for (row, vector) in square.iter_mut().enumerate().take(V::LANES) {
                    *vector = V::load(from.offset(row as isize * inner.from), V::LANES);
                }
                V::transpose(&mut square);
                for (column, vector) in square.iter().enumerate().take(V::LANES) {
                    vector.stream(to.offset(column as isize * across.to));
                }
            }
        }
    }
}
