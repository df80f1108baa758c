//! Sorts each line as integer keys. If positions are wanted, each lies below its key, which keeps ties in order.

mod radix;

use super::{Clear, Job, SharedPointer};
use crate::Result;
use crate::device::{Bases, Map, StridedView};
use crate::partition::{Point, strided_operands};
use crate::threads::ThreadPool;
use axloom_core::Encoding::{self, *};
use axloom_core::Precision::{Double, Single};
use axloom_core::plan::{LibraryCall, Sorting};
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

trait Element: Copy {
    /// The greatest key.
    const LAST: u64;

    /// An unsigned integer that has its order.
    fn key(self) -> u64;

    /// `None` if elements with other bits have that key too.
    fn with_key(key: u64) -> Option<Self>;
}

macro_rules! integers {
    ($($integer:ty: $bits:ty),*) => {$(
        impl Element for $integer {
            const LAST: u64 = <$bits>::MAX as u64;

            fn key(self) -> u64 {
                (self ^ Self::MIN) as $bits as u64
            }

            fn with_key(key: u64) -> Option<Self> {
                Some(key as Self ^ Self::MIN)
            }
        }
    )*};
}

macro_rules! floats {
    ($($float:ty: $bits:ty),*) => {$(
        impl Element for $float {
            const LAST: u64 = <$bits>::MAX as u64;

            fn key(self) -> u64 {
                let flipped = if self < 0.0 { !self.to_bits() } else { self.to_bits() | !(<$bits>::MAX >> 1) };
                if self.is_nan() { Self::LAST } else { flipped as u64 }
            }

            fn with_key(key: u64) -> Option<Self> {
                let (key, zero) = (key as $bits, !(<$bits>::MAX >> 1));
                (key != zero && key != <$bits>::MAX).then(|| Self::from_bits(if key < zero { !key } else { key ^ zero }))
            }
        }
    )*};
}

integers!(u8: u8, i32: u32, i64: u64, u32: u32, u64: u64);
floats!(f32: u32, f64: u64);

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
        let (mut point, flip) =
            (self.lines.clone(), if self.sorting.descending { T::LAST } else { 0 });
        for line in count * task as u64 / tasks..count * (task as u64 + 1) / tasks {
            point.iter_mut().zip(&self.lines).rfold(line, |rest, (along, extent)| {
                *along = rest % extent;
                rest / extent
            });
            let [source, sorted, positions] = self.operands.each_ref().map(|view| {
                let (first, stride) =
                    (view.address(bases, &point), view.strides[self.sorting.dim] as isize);
                move |position: usize| first.wrapping_offset(position as isize * stride)
            });
            // SAFETY: the geometry keeps each line in its block, and each position is one of the line's.
            let read = |position: usize| unsafe { source(position).cast::<T>().read() };
            for (position, entry) in entries.iter_mut().enumerate() {
                let tail = if TAIL > 0 { position as u128 } else { 0 };
                *entry = E::of(u128::from(read(position).key() ^ flip) << TAIL | tail);
            }
            let ordered = radix::sort(entries, spare, TAIL);
            if TAIL > 0 {
                for (place, &entry) in ordered.iter().enumerate() {
                    // SAFETY: the geometry keeps each line in its block, and no other task has this one.
                    unsafe { positions(place).cast::<u32>().write(entry.into() as u32) };
                }
            }
            // Zeros and NaNs keep their own bits, so they are looked for in the source, in their order.
            let mut searched = [0, 0];
            for (place, &entry) in ordered.iter().enumerate().filter(|_| self.sorting.outputs[0]) {
                let key = (entry.into() >> TAIL) as u64 ^ flip;
                let element = T::with_key(key).unwrap_or_else(|| {
                    let next = &mut searched[usize::from(key == T::LAST)];
                    let found = (*next..self.len).find(|&it| read(it).key() == key).unwrap_or(0);
                    *next = found + 1;
                    read(found)
                });
                // SAFETY: as above.
                unsafe { sorted(place).cast::<T>().write(element) };
            }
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
            match self.encoding {
                Truth => self.typed::<u8, u32, u64>(task, bases, scratch),
                Signed(4) => self.typed::<i32, u32, u64>(task, bases, scratch),
                Signed(8) => self.typed::<i64, u64, u128>(task, bases, scratch),
                Unsigned(4) => self.typed::<u32, u32, u64>(task, bases, scratch),
                Unsigned(8) => self.typed::<u64, u64, u128>(task, bases, scratch),
                Float(Single) => self.typed::<f32, u32, u64>(task, bases, scratch),
                Float(Double) => self.typed::<f64, u64, u128>(task, bases, scratch),
                other @ (Signed(_) | Unsigned(_) | Complex(_)) => {
                    unreachable!("{other:?} has no sort")
                }
            }
        })
    }
}
