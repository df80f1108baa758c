//! Moves lines between strided memory and the lanes of vectors.
//!
//! In a group's work area, vector `j` holds number `j` of each of its lines: a complex element is
//! two numbers. As with the butterflies, all is inlined and needs the vector's instructions.

use crate::cpu::fft::lines::StridedLines;
use crate::strided::simd::{MOST_LANES, Vector, prefetch};

const LINE: usize = 64;
const STEPS_AHEAD: isize = 8;

/// Prefetches what will be read next, a little with each butterfly, so that memory and arithmetic
/// are busy at once.
#[derive(Default)]
pub(super) struct Lookahead {
    next: usize,
    end: usize,
}

impl Lookahead {
    pub fn over(start: *const u8, bytes: usize) -> Lookahead {
        Lookahead { next: start.addr(), end: start.addr() + bytes }
    }

    #[inline(always)]
    pub fn advance(&mut self, elements: usize) {
        if self.next < self.end {
            for line in 0..elements {
                prefetch(std::ptr::without_provenance(self.next + line * LINE));
            }
            self.next += elements * LINE;
        }
    }
}

/// Several groups of lines, each with a work area.
#[derive(Clone, Copy)]
pub(super) struct Batch<V> {
    pub work: *mut V,
    /// The vectors from one work area to the next.
    pub pitch: usize,
    /// The number of its first line in the lines.
    pub first: usize,
    pub lines: usize,
}

impl<V: Vector> Batch<V> {
    const NUMBER: usize = size_of::<V::Real>();

    /// Each group's work area, its first line, and how many lines it has.
    #[inline(always)]
    pub fn groups(self) -> impl Iterator<Item = (*mut V, usize, usize)> {
        (0..self.lines.div_ceil(V::LANES)).map(move |group| {
            let (work, skipped) = (self.work.wrapping_add(group * self.pitch), group * V::LANES);
            (work, self.first + skipped, V::LANES.min(self.lines - skipped))
        })
    }

    /// Reads some lines, whose elements have `parts` numbers, into the work areas from `at` on.
    #[inline(always)]
    pub unsafe fn load(self, side: StridedLines, parts: usize, at: usize) {
        let (width, numbers) = ((parts * Self::NUMBER) as isize, side.len * parts);
        // SAFETY: the caller vouches for the lines and the work areas, and no lane past the last
        // line or the lines's end is read.
        unsafe {
            if side.across == width {
                return match parts {
                    1 => self.load_side_by_side::<1>(side, at),
                    _ => self.load_side_by_side::<2>(side, at),
                };
            }
            for (work, line, lines) in self.groups() {
                if side.step == width {
                    for number in (0..numbers).step_by(V::LANES) {
                        let (from, to) =
                            (side.at(line, 0).add(number * Self::NUMBER), work.add(at + number));
                        match (lines, numbers - number) {
                            (lines, left) if lines.min(left) >= V::LANES => {
                                load_square(from, side.across, V::LANES, V::LANES, to);
                            }
                            (lines, left) => load_square(from, side.across, lines, left, to),
                        }
                    }
                    continue;
                }
                for number in 0..numbers {
                    for lane in 0..V::LANES {
                        let element = side.at(line + lane.min(lines - 1), number / parts);
                        *work.add(at + number).cast::<V::Real>().add(lane) =
                            *element.cast::<V::Real>().add(number % parts);
                    }
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn load_side_by_side<const PARTS: usize>(self, side: StridedLines, at: usize) {
        let (full, rest) = (self.lines / V::LANES, self.lines % V::LANES);
        for element in 0..side.len {
            let mut from = side.at(self.first, element);
            let mut to = self.work.wrapping_add(at + element * PARTS);
            // SAFETY: as for `load`.
            unsafe {
                for _ in 0..full {
                    prefetch_group::<V, PARTS>(from, side.step);
                    load_group::<V, PARTS>(from, V::LANES, to);
                    (from, to) = (from.add(PARTS * size_of::<V>()), to.wrapping_add(self.pitch));
                }
                if rest > 0 {
                    load_group::<V, PARTS>(from, rest, to);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn store_side_by_side<const PARTS: usize>(
        self,
        side: StridedLines,
        order: &[u32],
        factor: V,
        stream: bool,
    ) {
        let (full, rest) = (self.lines / V::LANES, self.lines % V::LANES);
        for (element, slots) in order.chunks_exact(PARTS).enumerate() {
            let mut from = self.work.wrapping_add(slots[0] as usize);
            let mut to = side.at(self.first, element);
            // SAFETY: as for `store`.
            unsafe {
                for _ in 0..full {
                    if !stream {
                        prefetch_group::<V, PARTS>(to, side.step);
                    }
                    store_group::<V, PARTS>(from, factor, to, V::LANES, stream);
                    (from, to) = (from.wrapping_add(self.pitch), to.add(PARTS * size_of::<V>()));
                }
                if rest > 0 {
                    store_group::<V, PARTS>(from, factor, to, rest, false);
                }
            }
        }
    }

    /// Writes `scale` times vector `order[j]` of each work area as number `j` of its lines.
    #[inline(always)]
    pub unsafe fn store(
        self,
        side: StridedLines,
        parts: usize,
        order: &[u32],
        scale: V::Real,
        stream: bool,
    ) {
        let width = (parts * Self::NUMBER) as isize;
        let is_aligned =
            |stride: isize| (side.at(self.first, 0).addr() | stride as usize).is_multiple_of(LINE);
        // SAFETY: the caller vouches for the lines and the work areas, and no lane past the last
        // line or the lines's end is written.
        unsafe {
            let factor = V::splat(scale);
            if side.across == width {
                let stream = stream && is_aligned(side.step);
                return match parts {
                    1 => self.store_side_by_side::<1>(side, order, factor, stream),
                    _ => self.store_side_by_side::<2>(side, order, factor, stream),
                };
            }
            let stream = stream && is_aligned(side.across) && size_of::<V>() == LINE;
            for (work, line, lines) in self.groups() {
                if side.step == width {
                    for (square, slots) in order.chunks(V::LANES).enumerate() {
                        let to = (side.at(line, 0).add(square * size_of::<V>()), side.across);
                        match lines.min(slots.len()) == V::LANES {
                            true => {
                                store_square(work, &slots[..V::LANES], factor, to, V::LANES, stream)
                            }
                            false => store_square(work, slots, factor, to, lines, false),
                        }
                    }
                    continue;
                }
                for (number, &slot) in order.iter().enumerate() {
                    for lane in 0..lines {
                        let element = side.at(line + lane, number / parts).cast::<V::Real>();
                        *element.add(number % parts) =
                            *work.add(slot as usize).cast::<V::Real>().add(lane) * scale;
                    }
                }
            }
        }
    }
}

/// Asks for the same lines' elements a few steps on.
#[inline(always)]
fn prefetch_group<V, const PARTS: usize>(group: *const u8, step: isize) {
    for offset in (0..PARTS * size_of::<V>()).step_by(LINE) {
        prefetch(group.wrapping_offset(STEPS_AHEAD * step).wrapping_add(offset));
    }
}

/// Reads one element of each of some lines that lie side by side.
#[inline(always)]
unsafe fn load_group<V: Vector, const PARTS: usize>(from: *const u8, lines: usize, to: *mut V) {
    // SAFETY: the caller vouches for the elements and the vectors.
    unsafe {
        let low = V::load(from, PARTS * lines);
        if PARTS == 1 {
            return *to = low;
        }
        let high = V::load(from.wrapping_add(size_of::<V>()), (2 * lines).saturating_sub(V::LANES));
        *to.cast::<[V; 2]>() = low.deinterleave(high);
    }
}

#[inline(always)]
unsafe fn store_group<V: Vector, const PARTS: usize>(
    from: *const V,
    factor: V,
    to: *mut u8,
    lines: usize,
    stream: bool,
) {
    // SAFETY: the caller vouches for the elements and the vectors.
    unsafe {
        let first = (*from).mul(factor);
        if PARTS == 1 {
            return put(first, to, lines, stream);
        }
        let [low, high] = first.interleave((*from.add(1)).mul(factor));
        put(low, to, 2 * lines, stream);
        put(high, to.wrapping_add(size_of::<V>()), (2 * lines).saturating_sub(V::LANES), stream);
    }
}

#[inline(always)]
unsafe fn put<V: Vector>(vector: V, to: *mut u8, lanes: usize, stream: bool) {
    // SAFETY: the caller vouches for the lanes, and for the alignment of what is streamed.
    unsafe { if stream && lanes >= V::LANES { vector.stream(to) } else { vector.store(to, lanes) } }
}

/// Transposes up to `LANES` numbers of each of some rows. Spare lanes repeat the last row.
#[inline(always)]
unsafe fn load_square<V: Vector>(
    from: *const u8,
    across: isize,
    rows: usize,
    numbers: usize,
    to: *mut V,
) {
    // SAFETY: the caller vouches for the rows and the vectors.
    unsafe {
        let mut square = [V::load(from, numbers); MOST_LANES];
        for (row, vector) in square.iter_mut().enumerate().take(V::LANES) {
            *vector = V::load(from.offset(row.min(rows - 1) as isize * across), numbers);
        }
        V::transpose(&mut square);
        for (number, vector) in square.iter().enumerate().take(V::LANES) {
            if number < numbers {
                *to.add(number) = *vector;
            }
        }
    }
}

#[inline(always)]
unsafe fn store_square<V: Vector>(
    work: *const V,
    slots: &[u32],
    factor: V,
    (to, across): (*mut u8, isize),
    rows: usize,
    stream: bool,
) {
    // SAFETY: the caller vouches for the rows and the vectors.
    unsafe {
        let mut square = [factor; MOST_LANES];
        for (number, vector) in square.iter_mut().enumerate().take(V::LANES) {
            *vector = (*work.add(slots[number.min(slots.len() - 1)] as usize)).mul(factor);
        }
        V::transpose(&mut square);
        for (row, vector) in square.iter().enumerate().take(V::LANES) {
            if row < rows {
                put(*vector, to.offset(row as isize * across), slots.len(), stream);
            }
        }
    }
}
