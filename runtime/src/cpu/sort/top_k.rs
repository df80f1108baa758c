//! Finds the largest elements of each line in one pass. Only those above the least one so far are kept.

use super::TASK_ELEMENTS;
use super::keys::{Element, with_element};
use super::radix::Entry;
use crate::Result;
use crate::cpu::{Clear, Job, SharedPointer, vectorised};
use crate::device::{Bases, Map, StridedView};
use crate::partition::{Point, nth_point, strided_operands};
use crate::threads::ThreadPool;
use axloom_core::Encoding;
use axloom_core::plan::LibraryCall;

/// So many elements are compared at once, and most such runs are then passed over.
const RUN: usize = 32;

struct TopK {
    encoding: Encoding,
    /// The source, the largest elements and their positions, each with its stride along a line.
    operands: [(StridedView, isize); 3],
    /// The device's box, with 1 along a line and along the ranks.
    lines: Point,
    len: usize,
    count: usize,
    /// Each takes an equal share of the lines.
    tasks: usize,
}

pub(in crate::cpu) fn prepare(
    map: &Map,
    call: &LibraryCall,
    [dim, ranks]: [usize; 2],
    threads: usize,
) -> Result<Box<dyn Job>> {
    let Some((mut lines, [source, elements, positions])) = strided_operands(map, call)? else {
        return Ok(Box::new(Clear::new(map, call.accesses[1].buffer)));
    };
    let [len, count] = [dim, ranks].map(|dim| std::mem::replace(&mut lines[dim], 1));
    let all = lines.iter().product::<u64>();
    let along = |view: StridedView, dim: usize| (view.clone(), view.strides[dim] as isize);
    Ok(Box::new(TopK {
        encoding: map.plan.buffers[call.accesses[0].buffer].dtype.encoding(),
        operands: [along(source, dim), along(elements, ranks), along(positions, ranks)],
        lines,
        len: len as usize,
        count: count as usize,
        tasks: all.min((all * len).div_ceil(TASK_ELEMENTS)).min(threads as u64) as usize,
    }))
}

impl TopK {
    /// How many candidates gather before the worse ones are dropped.
    fn room(&self) -> usize {
        2 * self.count + 2 * RUN
    }

    /// # Safety
    /// As for [`Job::run`], and the source must hold `T`.
    unsafe fn lines<T: Element, Key: Entry, E: Entry>(
        &self,
        task: usize,
        bases: &Bases,
        scratch: SharedPointer,
    ) {
        let start = scratch.at(task * self.scratch_bytes() / self.tasks).cast::<E>();
        // SAFETY: this much of the scratch is the task's own, and any bits are an integer.
        let kept = unsafe { std::slice::from_raw_parts_mut(start, self.room()) };
        let (all, tasks) = (self.lines.iter().product::<u64>(), self.tasks as u64);
        for line in all * task as u64 / tasks..all * (task as u64 + 1) / tasks {
            let point = nth_point(&self.lines, line);
            let [source, elements, positions] = self.operands.each_ref().map(|(view, stride)| {
                let start = view.address(bases, &point);
                move |position: usize| start.wrapping_offset(position as isize * stride)
            });
            // SAFETY: the geometry keeps each line in its block, and no other task has this one.
            unsafe {
                let (first, read) = (source(0).cast::<T>(), |at| source(at).cast::<T>().read());
                match self.operands[0].1 == size_of::<T>() as isize {
                    true => vectorised(
                        #[inline(always)]
                        || self.select::<T, Key, E>(|at| *first.add(at), kept),
                    ),
                    false => self.select::<T, Key, E>(read, kept),
                }
                for (rank, &entry) in kept[..self.count].iter().enumerate() {
                    let position = entry.into() as u32;
                    elements(rank).cast::<T>().write(read(position as usize));
                    positions(rank).cast::<u32>().write(position);
                }
            }
        }
    }

    /// Leaves the entries of a line's largest elements first in `kept`, in their order.
    #[inline(always)]
    fn select<T: Element, Key: Entry, E: Entry>(&self, read: impl Fn(usize) -> T, kept: &mut [E]) {
        let key = |at: usize| Key::of((read(at).key() ^ T::LAST).into());
        let entry = |at: usize| E::of(key(at).into() << 32 | at as u128);
        let keep_best =
            |kept: &mut [E]| Key::of((*kept.select_nth_unstable(self.count - 1).1).into() >> 32);
        kept[..self.count].iter_mut().enumerate().for_each(|(at, own)| *own = entry(at));
        let (mut bound, mut filled) = (keep_best(&mut kept[..self.count]), self.count);
        for start in (self.count..self.len).step_by(RUN) {
            // A later element that ties with the bound loses to it.
            let better = |count| {
                (0..count).fold(0u32, |bits, nth| bits | u32::from(key(start + nth) < bound) << nth)
            };
            let mut bits =
                if start + RUN <= self.len { better(RUN) } else { better(self.len - start) };
            while bits != 0 {
                kept[filled] = entry(start + bits.trailing_zeros() as usize);
                (filled, bits) = (filled + 1, bits & (bits - 1));
            }
            if filled + RUN > kept.len() {
                (bound, filled) = (keep_best(&mut kept[..filled]), self.count);
            }
        }
        keep_best(&mut kept[..filled]);
        kept[..self.count].sort_unstable();
    }
}

impl Job for TopK {
    fn scratch_bytes(&self) -> usize {
        self.tasks * (self.room() * size_of::<u128>()).next_multiple_of(64)
    }

    unsafe fn run(
        &self,
        bases: &Bases,
        workers: &mut ThreadPool,
        scratch: SharedPointer,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the bases and the scratch, and each type is the encoding's.
        workers.share(self.tasks, &|_, task| unsafe {
            with_element!(self.encoding, self.lines(task, bases, scratch))
        })
    }
}
