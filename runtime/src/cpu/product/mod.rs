//! Products of tensors, as batches of matrix products whose sides may each be several loops.

mod blocks;
mod complex;
mod grouped;
mod offsets;
mod panels;
mod skinny;
mod small;

pub(super) use grouped::prepare as prepare_grouped;

use super::{Clear, Job, SharedPointer};
use crate::Result;
use crate::device::{Bases, Map, StridedView};
use crate::partition::{extents_of, strided_operands};
use crate::strided::simd::{Narrow, portable::Portable};
use crate::threads::ThreadPool;
use axloom_core::Precision::{self, Brain, Double, Half, Single};
use axloom_core::geometry::held_sides;
use axloom_core::plan::{Access, Coord, LibraryCall};
use blocks::{Matrices, SCRATCH_BYTES, multiply};
use offsets::{Loop, Loops, Offsets, merged};
use std::cmp::Reverse;
use std::ops::Range;

/// The multiplications in a task: enough to pay for handing it to another thread.
const TASK_WORK: u64 = 1 << 19;
/// A matrix is cut at multiples of this, which suits its tiles.
const GRAIN: usize = 16;

type Engine = unsafe fn(&Matrices, *mut u8);

/// The ways in which this CPU can multiply, the fastest first.
fn engines(precision: Precision) -> impl Iterator<Item = Engine> {
    macro_rules! engine {
        ($(#[$features:meta])? $single:ty, $double:ty, $widest:literal) => {{
            $(#[$features])?
            unsafe fn run<V: crate::strided::simd::Vector>(matrices: &Matrices, scratch: *mut u8) {
                // SAFETY: the caller vouches for all of it.
                unsafe { multiply::<V, $widest>(matrices, scratch) }
            }
            match precision {
                Single => run::<$single> as Engine,
                Double => run::<$double>,
                Half | Brain => unreachable!("the verifier admits no 16-bit sum"),
            }
        }};
    }
    #[cfg(target_arch = "x86_64")]
    let native = {
        use crate::strided::simd::x86::*;
        let widest = has_avx512().then_some(engine!(
            #[target_feature(enable = "avx512f")]
            F32x16,
            F64x8,
            4
        ));
        [
            widest,
            has_avx2().then_some(engine!(
                #[target_feature(enable = "avx2,f16c,fma")]
                F32x8,
                F64x4,
                2
            )),
        ]
    };
    #[cfg(not(target_arch = "x86_64"))]
    let native = [None];
    native.into_iter().flatten().chain([engine!(Portable<f32>, Portable<f64>, 2)])
}

/// The loops of a product, by the operands that move along them.
struct Sides {
    batch: Loops,
    rows: Loops,
    columns: Loops,
    depth: Loops,
    few: Option<usize>,
    narrow: [Option<Narrow>; 2],
}

impl Sides {
    /// Takes the left factor, the right one and the target.
    fn new(
        map: &Map,
        call: &LibraryCall,
        extents: &[u64],
        views: [&StridedView; 3],
        accesses: [&Access; 3],
    ) -> Sides {
        // Strides can't tell: one is 0 along an empty axis, or where windows cancel.
        let moves = |operand: usize, dim| {
            accesses[operand].coords.iter().any(|it| *it != Coord::Indexed && it.depends_on(dim))
        };
        let side = |wanted: &dyn Fn(usize) -> bool, leader: usize| {
            let loops = (0..extents.len()).filter(|&dim| wanted(dim));
            let mut loops =
                Loops::from_iter(loops.map(|dim| Loop {
                    len: extents[dim],
                    strides: views.map(|it| it.strides[dim]),
                }));
            loops.sort_by_key(|it| (Reverse(it.strides[leader].unsigned_abs()), it.len));
            loops
        };
        // The terms go in the order of the factor that has the longer run of them.
        let depth = [0, 1].map(|factor| merged(side(&|dim| !moves(2, dim), factor)));
        let run = |factor: usize| {
            depth[factor].last().map(|it| (Reverse(it.strides[factor].unsigned_abs()), it.len))
        };
        let depth = depth[usize::from(run(1) > run(0))].clone();
        // The device's whole box decides, as slabs and their bits must not depend on the threads.
        let whole = extents_of(&held_sides(&call.domain, &map.plan.mesh, map.device));
        let count = |wanted: &dyn Fn(usize) -> bool| {
            (0..whole.len())
                .filter(|&dim| wanted(dim))
                .fold(1u64, |all, dim| all.saturating_mul(whole[dim]))
        };
        let dtypes = [0, 1].map(|factor| map.plan.buffers[accesses[factor].buffer].dtype);
        let widths = dtypes.map(|dtype| dtype.bytes() as i64);
        let has_dots = matches!(depth[..], [Loop { len, strides }] if len >= skinny::LEAST_TERMS && strides[..2] == widths);
        let rows = |factor: usize| count(&|dim| moves(2, dim) && !moves(1 - factor, dim));
        let narrow = dtypes.map(Narrow::of);
        let few = [0, 1]
            .into_iter()
            .filter(|&it| has_dots && rows(it) <= skinny::most_rows(narrow[1 - it]))
            .min_by_key(|&it| rows(it));
        Sides {
            few,
            narrow,
            batch: merged(side(&|dim| moves(2, dim) && moves(0, dim) && moves(1, dim), 2)),
            rows: merged(side(&|dim| moves(2, dim) && !moves(1, dim), 2)),
            columns: merged(side(&|dim| moves(2, dim) && moves(1, dim) && !moves(0, dim), 2)),
            depth,
        }
    }

    fn matrices(&self, operands: [*mut u8; 3], adds: bool) -> Matrices<'_> {
        let [batch, rows, columns] =
            [&self.batch, &self.rows, &self.columns].map(|it| Offsets::Loops(it));
        Matrices {
            operands,
            batch: (&self.batch, 0..batch.len()),
            rows: (rows, 0..rows.len()),
            columns: (columns, 0..columns.len()),
            depth: Offsets::Loops(&self.depth),
            adds,
            few: self.few,
            narrow: self.narrow,
        }
    }
}

/// The `nth` of so many parts of a range, which are cut at multiples of `grain`.
fn part(range: &Range<usize>, nth: usize, parts: usize, grain: usize) -> Range<usize> {
    let edge = |nth| range.end.min(range.start + range.len().div_ceil(grain) * nth / parts * grain);
    edge(nth)..edge(nth + 1)
}

impl Matrices<'_> {
    /// How many parts to cut the batch into, and how many each matrix, for so many threads.
    fn cuts(&self, threads: usize) -> [usize; 2] {
        let (count, longer) = (self.batch.1.len(), self.rows.1.len().max(self.columns.1.len()));
        let work = [self.rows.1.len(), self.columns.1.len(), self.depth.len()]
            .map(|it| it.max(GRAIN) as u64);
        let most = (work.into_iter().fold(count as u64, u64::saturating_mul) / TASK_WORK).max(1);
        let (threads, tasks) =
            (most.min(threads as u64) as usize, most.min(8 * threads as u64) as usize);
        // A cut matrix has its other factor read again, so only idle threads justify that.
        match count >= 4 * threads || count.is_multiple_of(threads) {
            true => [count.min(tasks), 1],
            false => [count, threads.min(longer.div_ceil(GRAIN))],
        }
    }

    /// Runs one of the tasks that [`Matrices::cuts`] gives.
    unsafe fn run_part(
        mut self,
        task: usize,
        [batches, pieces]: [usize; 2],
        engine: Engine,
        scratch: *mut u8,
    ) {
        self.batch.1 = part(&self.batch.1, task / pieces, batches, 1);
        let longer = if self.rows.1.len() > self.columns.1.len() {
            &mut self.rows.1
        } else {
            &mut self.columns.1
        };
        *longer = part(longer, task % pieces, pieces, GRAIN);
        // SAFETY: the caller vouches for the matrices and the scratch, and the engine is this CPU's.
        unsafe { engine(&self, scratch) }
    }
}

struct Product {
    operands: [StridedView; 3],
    sides: Sides,
    adds: bool,
    engine: Engine,
    threads: usize,
}

fn fastest(precision: Option<Precision>) -> Engine {
    precision.and_then(|it| engines(it).next()).expect("the verifier admits no exact product")
}

pub(super) fn prepare(map: &Map, call: &LibraryCall, threads: usize) -> Result<Box<dyn Job>> {
    let target = &call.accesses[2];
    let Some((extents, operands)) = strided_operands(map, call)? else {
        return Ok(Box::new(Clear::new(map, target.buffer)));
    };
    let adds = map.slab.is_some_and(|slab| slab.adds);
    let dtype = map.plan.buffers[target.buffer].dtype;
    if dtype.is_complex() {
        return Ok(complex::prepare(dtype, &extents, operands, adds, threads));
    }
    let sides = Sides::new(
        map,
        call,
        &extents,
        operands.each_ref(),
        [0, 1, 2].map(|it| &call.accesses[it]),
    );
    Ok(Box::new(Product { operands, sides, adds, engine: fastest(dtype.precision()), threads }))
}

impl Job for Product {
    fn scratch_bytes(&self) -> usize {
        self.threads * SCRATCH_BYTES
    }

    unsafe fn run(
        &self,
        bases: &Bases,
        workers: &mut ThreadPool,
        scratch: SharedPointer,
    ) -> Result<()> {
        let matrices = || {
            self.sides
                .matrices(self.operands.each_ref().map(|it| it.address(bases, &[])), self.adds)
        };
        let cuts = matrices().cuts(self.threads);
        // SAFETY: the caller vouches for the bases, the parts are disjoint, and each thread has scratch.
        workers.share(cuts[0] * cuts[1], &|thread, task| unsafe {
            matrices().run_part(task, cuts, self.engine, scratch.at(thread * SCRATCH_BYTES))
        })
    }
}

#[cfg(test)]
mod tests;
