//! Sorts small whole numbers, such as those of devices, by counting them. It needs no copy of them.

use crate::Result;
use crate::cpu::{Job, SharedPointer};
use crate::device::{Bases, StridedView};
use crate::threads::ThreadPool;

/// With more bits, the counts would leave the cache.
pub(super) const MOST_BITS: u32 = 14;

/// One line of `i32`, in ascending order.
pub(super) struct Counting {
    /// The source, the sorted numbers and their positions, each with its stride.
    pub operands: [(StridedView, isize); 3],
    pub len: usize,
    pub bits: u32,
}

impl Job for Counting {
    unsafe fn run(&self, bases: &Bases, _: &mut ThreadPool, _: SharedPointer) -> Result<()> {
        let [source, sorted, positions] = self.operands.each_ref().map(|&(ref view, stride)| {
            let first = view.address(bases, &[]);
            move |nth: usize| first.wrapping_offset(nth as isize * stride).cast::<u32>()
        });
        let mut places = vec![0u32; 1 << self.bits];
        let mask = places.len() - 1;
        // SAFETY: the geometry keeps each line in its block. Both passes read the same numbers, so the places are the line's.
        unsafe {
            let number = |nth: usize| source(nth).read() as usize & mask;
            (0..self.len).for_each(|nth| places[number(nth)] += 1);
            let mut start = 0;
            for (number, place) in (0..).zip(&mut places) {
                let end = start + std::mem::replace(place, start);
                (start..end).for_each(|nth| sorted(nth as usize).write(number));
                start = end;
            }
            for nth in 0..self.len {
                let place = &mut places[number(nth)];
                positions(*place as usize).write(nth as u32);
                *place += 1;
            }
        }
        Ok(())
    }
}
