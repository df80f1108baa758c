//! Fourier transforms, tile by tile.
//!
//! A tile has all of the transformed dimensions and a little of the others. Its first stage reads
//! the source's pieces, its last writes the target, and in between it lies in a thread's scratch.

mod batched;
mod lines;
mod passes;
mod pencils;
mod trig;

use super::{Clear, Job, SharedPointer};
use crate::Result;
use crate::device::{Bases, Map, StridedView};
use crate::partition::{Point, SubBox, Tiling, each_point};
use crate::strided::Move;
use crate::threads::ThreadPool;
use axloom_core::geometry::held_sides;
use axloom_core::plan::LibraryCall;
use lines::{LineBatch, Lines, StridedLines, Traffic};
use rustfft::FftNum;
use smallvec::SmallVec;
use std::sync::Arc;

fn real<T: FftNum>(value: f64) -> T {
    T::from_f64(value).expect("a float converts to a float")
}

/// An odd number of cache lines, so that the starts of rows fall into different sets.
fn padded(bytes: usize) -> usize {
    (bytes.div_ceil(64) | 1) * 64
}

/// Where a stage finds or leaves a tile.
#[derive(Clone)]
enum Place {
    Block(StridedView),
    /// The thread's scratch, with these strides.
    Staged(SmallVec<[i64; 4]>),
}

impl Place {
    fn strides(&self) -> &[i64] {
        match self {
            Place::Block(view) => &view.strides,
            Place::Staged(strides) => strides,
        }
    }

    /// The address of a point of a tile.
    fn address(&self, at: &Whereabouts, point: &[u64]) -> *mut u8 {
        let first = match self {
            Place::Block(view) => view.address(at.bases, &at.tile.start),
            Place::Staged(_) => at.staged,
        };
        let steps = self.strides().iter().zip(point).map(|(stride, &along)| stride * along as i64);
        first.wrapping_offset(steps.sum::<i64>() as isize)
    }
}

/// One tile, on one thread.
struct Whereabouts<'a> {
    bases: &'a Bases,
    tile: SubBox,
    staged: *mut u8,
    work: *mut u8,
}

/// One stage's work on a tile, or on a part of it in which the source isn't cut across the lines.
struct Sweep {
    lines: Arc<dyn Lines>,
    axis: usize,
    /// The dimension along which lines are taken together.
    across: usize,
    /// The extents along the transformed dimensions, the lines' own being the target's.
    transformed: SmallVec<[(usize, u64); 3]>,
    /// The stretches of a line, and their lengths.
    from: Vec<(Place, u64)>,
    to: Place,
    /// Where its part of the tile starts.
    start: Point,
    traffic: Traffic,
}

impl Sweep {
    fn extents(&self, tile: &SubBox) -> Point {
        let mut extents = tile.extents.clone();
        self.transformed.iter().for_each(|&(dim, extent)| extents[dim] = extent);
        extents
    }

    unsafe fn run(&self, at: &Whereabouts) {
        let mut extents = self.extents(&at.tile);
        let len = std::mem::replace(&mut extents[self.axis], 1);
        let count = std::mem::replace(&mut extents[self.across], 1);
        let side = |place: &Place, len: u64, point: &[u64]| StridedLines {
            start: place.address(at, point),
            len: len as usize,
            step: place.strides()[self.axis] as isize,
            across: place.strides()[self.across] as isize,
        };
        each_point(&extents, |point| {
            let from = self.from.iter().map(|(place, len)| side(place, *len, point));
            let shifted: Point = point.iter().zip(&self.start).map(|(a, b)| a + b).collect();
            let (from, to) = (from.collect::<SmallVec<[_; 32]>>(), side(&self.to, len, &shifted));
            let batch = LineBatch { from: &from, to, count: count as usize, traffic: self.traffic };
            // SAFETY: the lines lie in their blocks or in the staged tile.
            unsafe { self.lines.run(batch, at.work) };
        });
    }
}

/// A box in which the source is cut only along transformed dimensions.
struct Region {
    /// The number of its first tile in the pass.
    first_tile: usize,
    tiling: Tiling,
    sweeps: Vec<Sweep>,
    /// Where to copy the tile, if the last stage leaves it staged, and an element's bytes.
    delivery: Option<(Place, usize)>,
}

impl Region {
    unsafe fn run(&self, at: &Whereabouts) {
        // SAFETY: the caller vouches for the blocks and the scratch.
        unsafe {
            self.sweeps.iter().for_each(|sweep| sweep.run(at));
            if let (Some((target, width)), Some(last)) = (&self.delivery, self.sweeps.last()) {
                let to = (target.address(at, &[]), target.strides());
                Move::new((at.staged, last.to.strides()), to, &last.extents(&at.tile)).copy(*width);
            }
        }
    }
}

struct Fourier {
    /// Each goes through memory once. All but the first work on the target in place.
    passes: Vec<Vec<Region>>,
    /// Each thread's scratch is a staged tile, and then what the lines need.
    staged_bytes: usize,
    thread_bytes: usize,
    threads: usize,
}

pub(super) fn prepare(map: &Map, call: &LibraryCall, threads: usize) -> Result<Box<dyn Job>> {
    let transform = &call.transform().expect("a verified FFT has a source and a target");
    let sides = map.subdomain.of(held_sides(&call.domain, &map.plan.mesh, map.device));
    if sides.iter().any(|side| side.len == 0) {
        return Ok(Box::new(Clear::new(map, transform.target)));
    }
    let mut planner = passes::Planner::new(map, transform);
    let passes = planner.passes(sides)?;
    let staged_bytes = planner.staged_bytes.next_multiple_of(64);
    let thread_bytes = staged_bytes + planner.work_bytes.next_multiple_of(64);
    let most_tiles = passes.iter().map(|regions| tiles(regions)).max().unwrap_or(0);
    // A lone tile runs on the first thread, and may be far larger than a cache.
    let threads = if most_tiles > 1 { threads } else { 1 };
    Ok(Box::new(Fourier { passes, staged_bytes, thread_bytes, threads }))
}

fn tiles(regions: &[Region]) -> usize {
    regions.last().map_or(0, |last| last.first_tile + last.tiling.len())
}

impl Job for Fourier {
    fn scratch_bytes(&self) -> usize {
        self.threads * self.thread_bytes
    }

    unsafe fn run(
        &self,
        bases: &Bases,
        workers: &mut ThreadPool,
        scratch: SharedPointer,
    ) -> Result<()> {
        self.passes.iter().try_for_each(|regions| {
            workers.share(tiles(regions), &|thread, index| {
                let region =
                    &regions[regions.partition_point(|region| region.first_tile <= index) - 1];
                let tile = region.tiling.tile(index - region.first_tile);
                let staged = scratch.at(thread * self.thread_bytes);
                let work = staged.wrapping_add(self.staged_bytes);
                // SAFETY: tiles are disjoint, and each thread has scratch of its own.
                unsafe { region.run(&Whereabouts { bases, tile, staged, work }) };
            })
        })
    }
}

#[cfg(test)]
mod tests;
