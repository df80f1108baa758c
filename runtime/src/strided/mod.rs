//! Copies boxes of strided memory.

mod reduce;
pub(crate) mod simd;

use axloom_core::Scalar;
use smallvec::SmallVec;

/// The edge of the squares in which a transposition goes, so that both sides stay in the cache.
const SQUARE: usize = 32;

/// One loop of a move. Strides are in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Leg {
    pub len: usize,
    pub from: isize,
    pub to: isize,
}

/// A box of elements on their way from one place to another.
pub(crate) struct Move {
    from: *const u8,
    to: *mut u8,
    /// Never empty. The last has the shortest stride in the target.
    legs: SmallVec<[Leg; 6]>,
    streams: bool,
}

impl Move {
    /// Each side is an address and its strides in bytes.
    pub fn new(from: (*const u8, &[i64]), to: (*mut u8, &[i64]), extents: &[u64]) -> Move {
        let leg = |dim: usize| Leg {
            len: extents[dim] as usize,
            from: from.1[dim] as isize,
            to: to.1[dim] as isize,
        };
        let mut legs: SmallVec<[Leg; 6]> =
            (0..extents.len()).map(leg).filter(|leg| leg.len != 1).collect();
        legs.sort_unstable_by_key(|leg| std::cmp::Reverse(leg.to.abs()));
        legs.dedup_by(|inner, outer| {
            let joins = (outer.from, outer.to)
                == (inner.from * inner.len as isize, inner.to * inner.len as isize);
            if joins {
                *outer = Leg { len: outer.len * inner.len, ..*inner };
            }
            joins
        });
        if legs.is_empty() {
            legs.push(Leg { len: 1, from: 0, to: 0 });
        }
        Move { from: from.0, to: to.0, legs, streams: false }
    }

    /// Lets a transposition write past the caches. [`simd::fence`] must follow.
    pub fn streaming(self, streams: bool) -> Move {
        Move { streams, ..self }
    }

    /// Visits the start of each innermost row.
    pub(crate) fn rows(mut self, mut row: impl FnMut(*const u8, *mut u8, Leg)) {
        let inner = self.legs.pop().expect("a move has a leg");
        each_start(self.from, self.to, &self.legs, &mut |from, to| row(from, to, inner));
    }

    /// # Safety
    /// Both boxes must be valid for elements of `width` bytes, and the same or disjoint.
    pub unsafe fn copy(self, width: usize) {
        // SAFETY: as the caller says.
        unsafe {
            match width {
                1 => self.copy_as::<u8>(),
                2 => self.copy_as::<u16>(),
                4 => self.copy_as::<u32>(),
                8 => self.copy_as::<u64>(),
                _ => self.copy_as::<[u64; 2]>(),
            }
        }
    }

    unsafe fn copy_as<T: Copy>(mut self) {
        let width = size_of::<T>() as isize;
        let inner = self.legs[self.legs.len() - 1];
        let across = self.legs.iter().position(|leg| leg.from == width);
        // SAFETY: every address below is that of an element of the boxes.
        unsafe {
            match across.filter(|_| inner.to == width) {
                Some(_) if inner.from == width && inner.len * size_of::<T>() >= 32 => {
                    self.rows(|from, to, row| {
                        std::ptr::copy(from, to, row.len * size_of::<T>());
                    })
                }
                Some(across) if inner.from != width => {
                    self.legs.pop();
                    let across = self.legs.remove(across);
                    let mut plane =
                        |from, to| transpose::<T>(from, to, across, inner, self.streams);
                    each_start(self.from, self.to, &self.legs, &mut plane);
                }
                _ => self.rows(|from, to, row| copy_row::<T>(from, to, row)),
            }
        }
    }
}

fn each_start(
    from: *const u8,
    to: *mut u8,
    legs: &[Leg],
    visit: &mut impl FnMut(*const u8, *mut u8),
) {
    let at = |leg: &Leg, i: usize| {
        (from.wrapping_offset(leg.from * i as isize), to.wrapping_offset(leg.to * i as isize))
    };
    match legs {
        [] => visit(from, to),
        [leg] => (0..leg.len).map(|i| at(leg, i)).for_each(|(from, to)| visit(from, to)),
        [leg, inner @ ..] => {
            (0..leg.len)
                .map(|i| at(leg, i))
                .for_each(|(from, to)| each_start(from, to, inner, visit));
        }
    }
}

unsafe fn copy_row<T: Copy>(from: *const u8, to: *mut u8, row: Leg) {
    for i in 0..row.len as isize {
        // SAFETY: the caller vouches for the row.
        unsafe {
            let value = from.offset(i * row.from).cast::<T>().read_unaligned();
            to.offset(i * row.to).cast::<T>().write_unaligned(value);
        }
    }
}

/// The source is contiguous along `across`, and the target along `inner`.
unsafe fn transpose<T: Copy>(from: *const u8, to: *mut u8, across: Leg, inner: Leg, streams: bool) {
    for a in (0..across.len).step_by(SQUARE) {
        for i in (0..inner.len).step_by(SQUARE) {
            let from = from.wrapping_offset(a as isize * across.from + i as isize * inner.from);
            let to = to.wrapping_offset(a as isize * across.to + i as isize * inner.to);
            let across = Leg { len: SQUARE.min(across.len - a), ..across };
            let inner = Leg { len: SQUARE.min(inner.len - i), ..inner };
            // SAFETY: the square lies in the caller's plane.
            unsafe {
                if !simd::transpose(size_of::<T>(), from, to, across, inner, streams) {
                    let (outer, row) =
                        if across.len > inner.len { (inner, across) } else { (across, inner) };
                    each_start(from, to, &[outer], &mut |from, to| copy_row::<T>(from, to, row));
                }
            }
        }
    }
}

/// Sets each element of a box to `value`.
///
/// # Safety
/// The box must be valid for the value's dtype.
pub(crate) unsafe fn fill(value: Scalar, to: (*mut u8, &[i64]), extents: &[u64]) {
    let bytes = value.to_padded_bytes();
    let still = SmallVec::<[i64; 8]>::from_elem(0, extents.len());
    // SAFETY: the source is one element, and the caller vouches for the target.
    unsafe { Move::new((bytes.as_ptr(), &still), to, extents).copy(value.dtype().bytes()) }
}
