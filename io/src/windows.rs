//! Cuts an array into windows, each of which is one short stretch of its file.

use crate::header::Header;
use crate::region::Region;
use std::ops::Range;

/// The most that a window holds. It stays in the cache between the file and the blocks.
const WINDOW_BYTES: u64 = 1 << 20;

/// The windows of a box, in the file's order.
pub struct Windows<'a> {
    header: &'a Header,
    whole: &'a [Range<u64>],
    /// For each axis, innermost in the file first, how many of its positions a window takes.
    steps: Vec<(usize, u64)>,
}

impl<'a> Windows<'a> {
    /// `width` is the most bytes that an element takes, in the file or in memory.
    pub fn new(header: &'a Header, whole: &'a [Range<u64>], width: usize) -> Windows<'a> {
        let mut room = WINDOW_BYTES / width as u64;
        let steps = header.innermost_first().map(|axis| {
            let step = (whole[axis].end - whole[axis].start).clamp(1, room);
            // After an axis that a window doesn't span, its next row lies elsewhere in the file.
            room = if step == header.shape[axis] { room / step } else { 1 };
            (axis, step)
        });
        Windows { header, whole, steps: steps.collect() }
    }

    pub fn count(&self) -> u64 {
        self.steps.iter().map(|&(axis, step)| self.along(axis, step)).product()
    }

    /// The number of elements in the longest one.
    pub fn longest(&self) -> u64 {
        self.steps.iter().map(|(_, step)| step).product()
    }

    pub fn get(&self, mut index: u64) -> Region {
        let mut ranges = self.whole.to_vec();
        for &(axis, step) in &self.steps {
            let (count, range) = (self.along(axis, step), &mut ranges[axis]);
            range.start += index % count * step;
            range.end = range.end.min(range.start + step);
            index /= count;
        }
        Region { ranges, fortran_order: self.header.fortran_order }
    }

    pub fn iter(&self) -> impl Iterator<Item = Region> {
        (0..self.count()).map(|index| self.get(index))
    }

    fn along(&self, axis: usize, step: u64) -> u64 {
        (self.whole[axis].end - self.whole[axis].start).div_ceil(step)
    }
}
