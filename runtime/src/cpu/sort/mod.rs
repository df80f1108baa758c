//! Sorts each line as integer keys. If positions are wanted, each lies below its key, which keeps ties in order.

mod counting;
mod keys;
mod radix;
pub(super) mod top_k;

use super::{Clear, Job, SharedPointer};
use crate::Result;
use crate::device::{Bases, Map, StridedView};
use crate::partition::{Point, nth_point, strided_operands};
use crate::threads::ThreadPool;
use axloom_core::plan::{LibraryCall, Sorting};
use axloom_core::{DType, Encoding};
use counting::Counting;
use keys::{Element, with_element};
use radix::Entry;

/// The elements that pay for waking another thread.
const TASK_ELEMENTS: u64 = 1 << 12;

struct Sort {
    encoding: Encoding,
    sorting: Sorting,
    /// The source, the sorted elements and their positions. One that isn't written is the other.
    operands: [StridedView; 3],
    /// The device's box, with 1 along the sorted dimension.
    lines: Point,
    len: usize,
    entry_bytes: usize,
    /// Each takes an equal share of the lines, and has scratch for two.
    tasks: usize,
}

pub(super) fn prepare(
    map: &Map,
    call: &LibraryCall,
    sorting: Sorting,
    threads: usize,
) -> Result<Box<dyn Job>> {
    let accesses = [0, 1, call.accesses.len() - 1].map(|it| call.accesses[it].clone()).into();
    let Some((mut lines, operands)) =
        strided_operands(map, &LibraryCall { accesses, ..call.clone() })?
    else {
        return Ok(Box::new(Clear::new(map, call.accesses[1].buffer)));
    };
    let (elements, len) =
        (lines.iter().product::<u64>(), std::mem::replace(&mut lines[sorting.dim], 1));
    let tasks = (elements / len).min(elements.div_ceil(TASK_ELEMENTS)).min(threads as u64) as usize;
    let dtype = map.plan.buffers[call.accesses[0].buffer].dtype;
    if let Sorting {
        dim,
        descending: false,
        bits: Some(bits @ ..=counting::MOST_BITS),
        outputs: [true, true],
    } = sorting
        && (dtype, elements) == (DType::I32, len)
    {
        let operands = operands.map(|view: StridedView| (view.clone(), view.strides[dim] as isize));
        return Ok(Box::new(Counting { operands, len: len as usize, bits }));
    }
    let entry_bytes = dtype.bytes().max(4) * if sorting.outputs[1] { 2 } else { 1 };
    Ok(Box::new(Sort {
        encoding: dtype.encoding(),
        sorting,
        operands,
        lines,
        len: len as usize,
        entry_bytes,
        tasks,
    }))
}

impl Sort {
    /// Sorts one task's lines of `T`, as entries whose `TAIL` of last bits is a position.
    ///
    /// # Safety
    /// As for [`Job::run`], and the source must hold `T`.
    unsafe fn lines<T: Element, E: Entry, const TAIL: u32>(
        &self,
        task: usize,
        bases: &Bases,
        scratch: SharedPointer,
    ) {
        let start = scratch.at(task * self.scratch_bytes() / self.tasks).cast::<E>();
        // SAFETY: this much of the scratch is the task's own, and any bits are an integer.
        let (entries, spare) =
            unsafe { std::slice::from_raw_parts_mut(start, 2 * self.len) }.split_at_mut(self.len);
        let (count, tasks) = (self.lines.iter().product::<u64>(), self.tasks as u64);
        let strides = self.operands.each_ref().map(|view| view.strides[self.sorting.dim] as isize);
        let dense = [size_of::<T>(), size_of::<T>(), 4].map(|it| it as isize);
        let is_dense = [true, self.sorting.outputs[0], TAIL > 0]
            .iter()
            .zip(strides.iter().zip(dense))
            .all(|(is_used, (&own, dense))| !is_used || own == dense);
        for line in count * task as u64 / tasks..count * (task as u64 + 1) / tasks {
            let point = nth_point(&self.lines, line);
            let starts = self.operands.each_ref().map(|view| view.address(bases, &point));
            // SAFETY: the geometry keeps each line in its block, and no other task has this one.
            unsafe {
                // With constant strides, the loops are vectorised.
                match is_dense {
                    true => self.line::<T, E, TAIL>(starts, dense, entries, spare),
                    false => self.line::<T, E, TAIL>(starts, strides, entries, spare),
                }
            }
        }
    }

    /// # Safety
    /// Each operand that is used must have as many elements as `entries`, and the outputs must be this thread's alone.
    #[inline(always)]
    unsafe fn line<T: Element, E: Entry, const TAIL: u32>(
        &self,
        starts: [*mut u8; 3],
        strides: [isize; 3],
        entries: &mut [E],
        spare: &mut [E],
    ) {
        let at = |operand: usize, position: usize| {
            starts[operand].wrapping_offset(position as isize * strides[operand])
        };
        // SAFETY: the caller vouches for the line, and each position is one of its own.
        let read = |position: usize| unsafe { at(0, position).cast::<T>().read() };
        // SAFETY: as above.
        let write = |place: usize, element: T| unsafe { at(1, place).cast::<T>().write(element) };
        let flip = if self.sorting.descending { T::LAST } else { 0 };
        for (position, entry) in entries.iter_mut().enumerate() {
            let tail = if TAIL > 0 { position as u128 } else { 0 };
            *entry = E::of(u128::from(read(position).key() ^ flip) << TAIL | tail);
        }
        let (ordered, key) =
            (radix::sort(entries, spare, TAIL), |entry: E| (entry.into() >> TAIL) as u64);
        if TAIL > 0 {
            for (place, &entry) in ordered.iter().enumerate() {
                // SAFETY: as above.
                unsafe { at(2, place).cast::<u32>().write(entry.into() as u32) };
            }
        }
        if !self.sorting.outputs[0] {
            return;
        }
        ordered
            .iter()
            .enumerate()
            .for_each(|(place, &entry)| write(place, T::with_key(key(entry) ^ flip)));
        // Zeros and NaNs keep their own bits, so they are taken from the source, in their order.
        for &shared in T::SHARED {
            let places = ordered.partition_point(|&it| key(it) < shared ^ flip)
                ..ordered.partition_point(|&it| key(it) <= shared ^ flip);
            let elements = (0..ordered.len()).map(read).filter(|it| it.key() == shared);
            places.zip(elements).for_each(|(place, element)| write(place, element));
        }
    }

    /// # Safety
    /// As for [`Sort::lines`].
    unsafe fn typed<T: Element, Key: Entry, Wider: Entry>(
        &self,
        task: usize,
        bases: &Bases,
        scratch: SharedPointer,
    ) {
        // SAFETY: as the caller says.
        unsafe {
            match self.sorting.outputs[1] {
                true => self.lines::<T, Wider, 32>(task, bases, scratch),
                false => self.lines::<T, Key, 0>(task, bases, scratch),
            }
        }
    }
}

impl Job for Sort {
    fn scratch_bytes(&self) -> usize {
        self.tasks * (2 * self.len * self.entry_bytes).next_multiple_of(64)
    }

    unsafe fn run(
        &self,
        bases: &Bases,
        workers: &mut ThreadPool,
        scratch: SharedPointer,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the bases and the scratch, and each type is the encoding's.
        workers.share(self.tasks, &|_, task| unsafe {
            with_element!(self.encoding, self.typed(task, bases, scratch))
        })
    }
}
