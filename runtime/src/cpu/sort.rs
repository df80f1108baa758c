//! Sorts each line by integers that hold an element's key above its position, which keeps ties in order.

use super::{Clear, Job, SharedPointer};
use crate::Result;
use crate::device::{Bases, Map, StridedView};
use crate::partition::{Point, strided_operands};
use crate::threads::ThreadPool;
use axloom_core::Encoding::{self, *};
use axloom_core::Precision::{Double, Single};
use axloom_core::plan::LibraryCall;
use std::ops::{BitOr, Shl};

/// The elements that pay for waking another thread.
const TASK_ELEMENTS: u64 = 1 << 12;

struct Sort {
    encoding: Encoding,
    /// The source, the sorted elements and their positions.
    operands: [StridedView; 3],
    /// The device's box, with 1 along the sorted dimension.
    lines: Point,
    dim: usize,
    len: usize,
    /// Each takes an equal share of the lines, and has scratch for one.
    tasks: usize,
}

pub(super) fn prepare(
    map: &Map,
    call: &LibraryCall,
    dim: usize,
    threads: usize,
) -> Result<Box<dyn Job>> {
    let Some((mut lines, operands)) = strided_operands(map, call)? else {
        return Ok(Box::new(Clear::new(map, call.accesses[1].buffer)));
    };
    let (elements, len) = (lines.iter().product::<u64>(), std::mem::replace(&mut lines[dim], 1));
    let tasks = (elements / len).min(elements.div_ceil(TASK_ELEMENTS)).min(threads as u64) as usize;
    let encoding = map.plan.buffers[call.accesses[0].buffer].dtype.encoding();
    Ok(Box::new(Sort { encoding, operands, lines, dim, len: len as usize, tasks }))
}

/// An unsigned integer that has the order of a float.
macro_rules! float_key {
    ($float:ty, $bits:ty) => {
        |value: $float| match (value + 0.0).to_bits() {
            _ if value.is_nan() => <$bits>::MAX,
            bits if value < 0.0 => !bits,
            bits => bits | 1 << (<$bits>::BITS - 1),
        }
    };
}

impl Sort {
    /// Sorts one task's lines of `T`. `key` orders them, and `Entry` has 32 bits more than that.
    ///
    /// # Safety
    /// As for [`Job::run`], and the source must hold `T`.
    unsafe fn lines<T: Copy, Key, Entry>(
        &self,
        task: usize,
        bases: &Bases,
        scratch: SharedPointer,
        key: fn(T) -> Key,
    ) where
        Entry: Copy
            + Ord
            + From<Key>
            + From<u32>
            + Into<u128>
            + Shl<u32, Output = Entry>
            + BitOr<Output = Entry>,
    {
        let start = scratch.at(task * self.scratch_bytes() / self.tasks).cast::<Entry>();
        // SAFETY: this much of the scratch is the task's own, and any bits are an integer.
        let entries = unsafe { std::slice::from_raw_parts_mut(start, self.len) };
        let (count, tasks) = (self.lines.iter().product::<u64>(), self.tasks as u64);
        let mut point = self.lines.clone();
        for line in count * task as u64 / tasks..count * (task as u64 + 1) / tasks {
            point.iter_mut().zip(&self.lines).rfold(line, |rest, (along, extent)| {
                *along = rest % extent;
                rest / extent
            });
            let [source, sorted, positions] = self.operands.each_ref().map(|view| {
                let (first, stride) =
                    (view.address(bases, &point), view.strides[self.dim] as isize);
                move |position: usize| first.wrapping_offset(position as isize * stride)
            });
            // SAFETY: the geometry keeps each line in its block, and no other task has this one.
            unsafe {
                for (position, entry) in entries.iter_mut().enumerate() {
                    *entry = Entry::from(key(source(position).cast::<T>().read())) << 32
                        | Entry::from(position as u32);
                }
                entries.sort_unstable();
                for (place, &entry) in entries.iter().enumerate() {
                    let from = entry.into() as u32;
                    sorted(place).cast::<T>().write(source(from as usize).cast::<T>().read());
                    positions(place).cast::<u32>().write(from);
                }
            }
        }
    }
}

impl Job for Sort {
    fn scratch_bytes(&self) -> usize {
        let is_wide = matches!(self.encoding, Signed(8) | Unsigned(8) | Float(Double));
        self.tasks * (self.len * if is_wide { 16 } else { 8 }).next_multiple_of(64)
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
                Truth => self.lines::<u8, u8, u64>(task, bases, scratch, |it| it),
                Signed(4) => self.lines::<u32, u32, u64>(task, bases, scratch, |it| it ^ 1 << 31),
                Signed(8) => self.lines::<u64, u64, u128>(task, bases, scratch, |it| it ^ 1 << 63),
                Unsigned(4) => self.lines::<u32, u32, u64>(task, bases, scratch, |it| it),
                Unsigned(8) => self.lines::<u64, u64, u128>(task, bases, scratch, |it| it),
                Float(Single) => {
                    self.lines::<f32, u32, u64>(task, bases, scratch, float_key!(f32, u32))
                }
                Float(Double) => {
                    self.lines::<f64, u64, u128>(task, bases, scratch, float_key!(f64, u64))
                }
                other @ (Signed(_) | Unsigned(_) | Complex(_)) => {
                    unreachable!("{other:?} has no sort")
                }
            }
        })
    }
}
