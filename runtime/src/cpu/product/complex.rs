//! Complex products, as loops around the `gemm` crate's matrix product.

use super::offsets::Loop;
use crate::Result;
use crate::cpu::{Job, SharedPointer};
use crate::device::{Bases, StridedView};
use crate::partition::{Point, Tiling, each_point};
use crate::threads::ThreadPool;
use axloom_core::DType;
use axloom_core::Precision::{Brain, Double, Half, Single};
use num_complex::{Complex32, Complex64};
use smallvec::SmallVec;

/// The multiplications in a task: enough to pay for handing it to another thread.
const TASK_WORK: u64 = 1 << 20;
/// A matrix is cut at multiples of this, which suits the product's blocks of registers.
const PANEL: u64 = 16;
/// `gemm` sums in another order if both sides of the result are at most this long, or if one is
/// shorter than [`NARROW`].
const SMALL: u64 = 64;
const NARROW: u64 = 4;
/// The tasks to aim for where the cut may not depend on the threads. Each piece of a small matrix
/// packs the other factor again, which a narrow one needn't.
const SMALL_TASKS: u64 = 4;
const NARROW_TASKS: u64 = 128;

/// Takes out the longest loop on which only operand `still` stands still.
fn take_longest(loops: &mut Vec<Loop>, still: usize) -> Loop {
    let fits = |one: &Loop| (0..3).all(|operand| (one.strides[operand] == 0) == (operand == still));
    let longest = (0..loops.len()).filter(|&i| fits(&loops[i])).max_by_key(|&i| loops[i].len);
    longest.map_or(Loop { len: 1, strides: [0; 3] }, |i| loops.remove(i))
}

struct Contract {
    dtype: DType,
    adds: bool,
    operands: [StridedView; 3],
    /// The loops that the target depends on. The last two are the matrix's rows and columns.
    kept: Vec<Loop>,
    /// Shares out the batch, and leaves the matrices whole.
    tiling: Tiling,
    /// The position in `kept` of the matrix's longer side, and the pieces that it is cut into.
    longer: usize,
    pieces: u64,
    /// The product's own sum, and those around it.
    depth: Loop,
    summed: Vec<Loop>,
}

pub(super) fn prepare(
    dtype: DType,
    extents: &[u64],
    operands: [StridedView; 3],
    adds: bool,
    threads: usize,
) -> Box<dyn Job> {
    let along = |dim: usize| Loop {
        len: extents[dim],
        strides: operands.each_ref().map(|view| view.strides[dim]),
    };
    let mut loops = Vec::from_iter((0..extents.len()).map(along));
    loops.sort_by_key(|one| std::cmp::Reverse((one.strides[2], one.strides[0])));
    let mut loops = super::offsets::merged(loops).into_vec();
    let [columns, rows, depth] = [0, 1, 2].map(|still| take_longest(&mut loops, still));
    let (summed, mut kept): (Vec<_>, Vec<_>) =
        loops.into_iter().partition(|one| one.strides[2] == 0);
    let batch = kept.len();
    kept.extend([rows, columns]);
    let lens: Point = kept.iter().map(|one| one.len).collect();
    let task = (TASK_WORK / summed.iter().fold(depth.len, |work, one| work * one.len)).max(1);
    let tiling = Tiling::whole(&lens).shrunk(task, |dim| (dim < batch).then_some(1));
    let sides = [rows.len.min(columns.len), rows.len.max(columns.len)];
    let pieces = pieces(sides, tiling.len() as u64, threads as u64);
    Box::new(Contract {
        dtype,
        adds,
        operands,
        kept,
        longer: batch + usize::from(columns.len > rows.len),
        pieces: pieces.min(tiling.points().div_ceil(task)).max(1),
        tiling,
        depth,
        summed,
    })
}

/// How many pieces to cut the longer side of each matrix into, given the tasks of the batch. The
/// threads have a say only where every piece is summed in the order of the whole.
fn pieces([shorter, longer]: [u64; 2], tasks: u64, threads: u64) -> u64 {
    let least = if shorter > SMALL { PANEL } else { SMALL + PANEL };
    if shorter < NARROW || longer < 2 * least {
        let wanted = if shorter < NARROW { NARROW_TASKS } else { SMALL_TASKS };
        return (wanted / tasks).min(longer / PANEL / shorter.div_ceil(SMALL / 2));
    }
    // A cut matrix has its other factor packed again, so only idle threads justify that.
    let leaves_idle = tasks < 4 * threads && !tasks.is_multiple_of(threads);
    if leaves_idle { threads.min(longer / least) } else { 1 }
}

/// The offsets of a point of some loops in the three operands.
fn advance(mut at: [*mut u8; 3], loops: &[Loop], point: &[u64]) -> [*mut u8; 3] {
    for (one, &steps) in loops.iter().zip(point) {
        at = [0, 1, 2].map(|i| at[i].wrapping_offset((one.strides[i] * steps as i64) as isize));
    }
    at
}

impl Contract {
    unsafe fn multiply<T: Copy + 'static>(&self, index: usize, bases: &Bases, one: T) {
        let (mut tile, nth) =
            (self.tiling.tile(index / self.pieces as usize), index as u64 % self.pieces);
        let len = tile.extents[self.longer];
        let edge =
            |nth| if nth == self.pieces { len } else { len / PANEL * nth / self.pieces * PANEL };
        (tile.start[self.longer], tile.extents[self.longer]) =
            (edge(nth), edge(nth + 1) - edge(nth));
        let batch = self.kept.len() - 2;
        let first = advance(
            self.operands.each_ref().map(|view| view.address(bases, &[])),
            &self.kept,
            &tile.start,
        );
        let in_elements =
            |one: Loop| one.strides.map(|stride| stride as isize / size_of::<T>() as isize);
        let [rows, columns, depth] =
            [self.kept[batch], self.kept[batch + 1], self.depth].map(in_elements);
        let [m, n, k] =
            [tile.extents[batch], tile.extents[batch + 1], self.depth.len].map(|len| len as usize);
        let sums: SmallVec<[u64; 4]> = self.summed.iter().map(|one| one.len).collect();
        each_point(&tile.extents[..batch], |outer| {
            let (matrices, mut adds) = (advance(first, &self.kept, outer), self.adds);
            each_point(&sums, |inner| {
                let [left, right, target] =
                    advance(matrices, &self.summed, inner).map(<*mut u8>::cast::<T>);
                // SAFETY: the geometry keeps each matrix in its block, and tiles are disjoint.
                #[rustfmt::skip]
                unsafe {
                    gemm::gemm(
                        m, n, k,
                        target, columns[2], rows[2], adds,
                        left, depth[0], rows[0],
                        right, columns[1], depth[1],
                        one, one, false, false, false, gemm::Parallelism::None,
                    )
                };
                adds = true;
            });
        });
    }
}

impl Job for Contract {
    unsafe fn run(&self, bases: &Bases, workers: &mut ThreadPool, _: SharedPointer) -> Result<()> {
        // SAFETY: the caller vouches for the bases, and each type is that of the dtype.
        workers.share(self.tiling.len() * self.pieces as usize, &|_, index| unsafe {
            match self.dtype.precision().expect("the dtype is complex") {
                Single => self.multiply(index, bases, Complex32::ONE),
                Double => self.multiply(index, bases, Complex64::ONE),
                Half | Brain => unreachable!("no complex dtype is that narrow"),
            }
        })
    }
}
