//! Batches of linear systems. A task copies some into its scratch, solves them there, and copies the results out.
//!
//! Small systems lie side by side in it, so that each step is a loop over them. A large one lies alone,
//! with all of its right sides. Only global sizes decide which, so that replicas agree.

mod large;
mod small;

use super::{Clear, Job, SharedPointer, vectorised};
use crate::device::{Bases, Map, StridedView};
use crate::partition::{Point, Tiling, strided_operands};
use crate::strided::Move;
use crate::threads::ThreadPool;
use crate::{Error, Result};
use axloom_core::DType;
use axloom_core::plan::{LibraryCall, System};
use num_complex::{Complex32, Complex64};
use small::Field;
use smallvec::SmallVec;

/// Up to this many unknowns, dense systems are solved side by side.
const SMALL: u64 = 16;
/// Up to this many, that is done even if they share a matrix, which is then factored for each.
const TINY: u64 = 6;
/// The systems of a task take about this much, and stay in the second cache.
const TASK_BYTES: u64 = 192 << 10;
/// So many systems fill a cache line of each row, and are worth taking together until they take a lot more.
const LANES: u64 = 16;
/// With a power of two, the rows would share a few sets of the first cache.
const MOST_LANES: u64 = 144;
const MOST_TASK_BYTES: u64 = 16 << 20;

/// An operand, and its copy in a task's scratch.
struct Panel {
    view: StridedView,
    /// The dimensions that the copy has, the outermost first.
    dims: SmallVec<[usize; 6]>,
}

struct Systems {
    system: System,
    dtype: DType,
    size: usize,
    is_large: bool,
    /// The inputs. The result takes the place of the last, and has its dimensions but for a system's own.
    inputs: Vec<Panel>,
    output: Panel,
    tiling: Tiling,
    /// What each input has of a thread's scratch.
    bytes: Vec<usize>,
    threads: usize,
}

pub(super) fn prepare(
    map: &Map,
    call: &LibraryCall,
    system: System,
    threads: usize,
) -> Result<Box<dyn Job>> {
    fn listed<const N: usize>(
        (extents, views): (Point, [StridedView; N]),
    ) -> (Point, Vec<StridedView>) {
        (extents, views.into())
    }
    let target = call.accesses[call.accesses.len() - 1].buffer;
    let operands = match system {
        System::Cholesky { .. } => strided_operands::<2>(map, call)?.map(listed),
        System::Solve { .. } => strided_operands::<3>(map, call)?.map(listed),
        System::Tridiagonal { .. } => strided_operands::<5>(map, call)?.map(listed),
    };
    let Some((extents, views)) = operands else { return Ok(Box::new(Clear::new(map, target))) };
    let (dtype, [rows, columns]) = (map.plan.buffers[target].dtype, system.dims());
    let (size, is_dense) = (extents[rows], rows != columns);
    let in_matrix = |dim: usize| call.accesses[0].coords.iter().any(|it| it.depends_on(dim));
    let mut batch = Vec::from_iter((0..extents.len()).filter(|dim| ![rows, columns].contains(dim)));
    batch.sort_by_key(|&dim| std::cmp::Reverse(views[views.len() - 1].strides[dim]));
    let shared = batch
        .iter()
        .filter(|&&dim| !in_matrix(dim))
        .map(|&dim| call.domain[dim].size)
        .product::<u64>();
    let is_large = is_dense && (size > SMALL || (size > TINY && shared >= size));
    let row = &[rows][..];
    let own: &[&[usize]] = match system {
        System::Cholesky { .. } => &[&[columns, rows], &[columns, rows]],
        System::Solve { .. } if is_large => &[&[columns, rows], row, &[columns]],
        System::Solve { .. } => &[&[rows, columns], row, &[columns]],
        System::Tridiagonal { .. } => &[row; 5],
    };
    let each = own[..own.len() - 1].iter().map(|dims| size.pow(dims.len() as u32)).sum::<u64>()
        * dtype.bytes() as u64;
    let lanes = match is_large {
        // The right sides of one matrix stay together, so that it is factored once.
        true => u64::MAX,
        false => (TASK_BYTES / each / LANES * LANES)
            .clamp(LANES, MOST_LANES)
            .min(MOST_TASK_BYTES / each)
            .max(1),
    };
    let (mut tiling, mut left) = (Tiling::whole(&extents), lanes);
    for &dim in batch.iter().rev() {
        tiling.sizes[dim] = if is_large && in_matrix(dim) { 1 } else { extents[dim].min(left) };
        left /= tiling.sizes[dim];
    }
    let panel = |(k, (view, own)): (usize, (StridedView, &&[usize]))| {
        let batch = batch.iter().copied().filter(|&dim| !is_large || k > 0 || in_matrix(dim));
        let dims = if is_large {
            batch.chain(own.iter().copied()).collect()
        } else {
            own.iter().copied().chain(batch).collect()
        };
        Panel { view, dims }
    };
    let mut inputs = Vec::from_iter(views.into_iter().zip(own).enumerate().map(panel));
    let output = inputs.pop().ok_or_else(|| Error::internal("a system has no result"))?;
    let room = |panel: &Panel| {
        panel.dims.iter().map(|&dim| tiling.sizes[dim] as usize).product::<usize>() * dtype.bytes()
    };
    let bytes = inputs.iter().map(|panel| room(panel).next_multiple_of(64)).collect();
    let threads = if tiling.len() > 1 { threads } else { 1 };
    Ok(Box::new(Systems {
        system,
        dtype,
        size: size as usize,
        is_large,
        inputs,
        output,
        tiling,
        bytes,
        threads,
    }))
}

impl Panel {
    /// The extents of its part of a tile, and the strides of that in the operand and in a dense copy.
    fn layout(&self, tile: &[u64], width: usize) -> (Point, [SmallVec<[i64; 6]>; 2]) {
        let extents = Point::from_iter(self.dims.iter().map(|&dim| tile[dim]));
        let dense = (1..=extents.len())
            .map(|inner| extents[inner..].iter().product::<u64>() as i64 * width as i64);
        let strides =
            [self.dims.iter().map(|&dim| self.view.strides[dim]).collect(), dense.collect()];
        (extents, strides)
    }
}

impl Systems {
    /// # Safety
    /// As for [`Job::run`]. The scratch must be this thread's, and the operands must hold `T`.
    unsafe fn task<T: Field>(&self, task: usize, bases: &Bases, mut scratch: *mut u8) {
        let (tile, width) = (self.tiling.tile(task), size_of::<T>());
        let mut copies = SmallVec::<[&mut [T]; 4]>::new();
        for (panel, &bytes) in self.inputs.iter().zip(&self.bytes) {
            let (extents, [own, dense]) = panel.layout(&tile.extents, width);
            // SAFETY: the tile lies in the operand's block, and its copy in a part of the scratch that is its own.
            unsafe {
                Move::new(
                    (panel.view.address(bases, &tile.start), &own),
                    (scratch, &dense),
                    &extents,
                )
                .copy(width);
                copies.push(std::slice::from_raw_parts_mut(
                    scratch.cast(),
                    extents.iter().product::<u64>() as usize,
                ));
            }
            scratch = scratch.wrapping_add(bytes);
        }
        let n = self.size;
        vectorised(
            #[inline(always)]
            || match (&mut copies[..], self.is_large) {
                ([matrix], true) => large::cholesky(matrix, n),
                ([matrix, sides], true) => large::solve(matrix, sides, n),
                ([matrices], _) => small::cholesky(matrices, n),
                ([matrices, sides], _) => small::solve(matrices, sides, n),
                ([lower, diagonal, upper, sides], _) => {
                    small::tridiagonal([lower, upper], diagonal, sides, n)
                }
                _ => {
                    unreachable!("the verifier has counted the operands of {}", self.system.name())
                }
            },
        );
        let (extents, [own, dense]) = self.output.layout(&tile.extents, width);
        let (result, target) = (
            copies[copies.len() - 1].as_ptr().cast(),
            self.output.view.address(bases, &tile.start),
        );
        // SAFETY: no other task has this tile of the output.
        unsafe { Move::new((result, &dense), (target, &own), &extents).copy(width) }
    }
}

impl Job for Systems {
    fn scratch_bytes(&self) -> usize {
        self.threads * self.bytes.iter().sum::<usize>()
    }

    unsafe fn run(
        &self,
        bases: &Bases,
        workers: &mut ThreadPool,
        scratch: SharedPointer,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the bases and the scratch, and each type is the dtype's.
        workers.share(self.tiling.len(), &|thread, task| unsafe {
            let scratch = scratch.at(thread * self.scratch_bytes() / self.threads);
            match self.dtype {
                DType::F32 => self.task::<f32>(task, bases, scratch),
                DType::F64 => self.task::<f64>(task, bases, scratch),
                DType::Cf32 => self.task::<Complex32>(task, bases, scratch),
                DType::Cf64 => self.task::<Complex64>(task, bases, scratch),
                other => unreachable!("the verifier admits no system in {other}"),
            }
        })
    }
}
