//! The rows, the columns or the depth of a matrix product, each of which may be several loops.

use smallvec::SmallVec;
use std::ops::Range;

/// A loop, with its strides in bytes in the left factor, the right one and the target.
#[derive(Clone, Copy, Debug)]
pub struct Loop {
    pub len: u64,
    pub strides: [i64; 3],
}

pub type Loops = SmallVec<[Loop; 3]>;

/// Joins the loops that make up one longer one in all three operands, and keeps their order.
pub fn merged(loops: impl IntoIterator<Item = Loop>) -> Loops {
    let mut joined = Loops::new();
    for inner in loops.into_iter().filter(|it| it.len > 1) {
        match joined.last_mut() {
            Some(outer) if outer.strides == inner.strides.map(|it| it * inner.len as i64) => {
                *outer = Loop { len: outer.len * inner.len, ..inner }
            }
            _ => joined.push(inner),
        }
    }
    joined
}

/// Where each position along one side of a product lies in the three operands.
#[derive(Clone, Copy)]
pub enum Offsets<'a> {
    /// The positions are the points of some loops, in row-major order.
    Loops(&'a [Loop]),
    Listed(&'a [[i64; 3]]),
}

impl Offsets<'_> {
    pub fn len(self) -> usize {
        match self {
            Offsets::Loops(loops) => loops.iter().map(|it| it.len as usize).product(),
            Offsets::Listed(list) => list.len(),
        }
    }

    /// Visits some positions in order, in evenly spaced runs: the first's offsets, their strides and their number.
    #[inline(always)]
    fn each_run(self, positions: Range<usize>, mut visit: impl FnMut([i64; 3], [i64; 3], i64)) {
        let loops = match self {
            Offsets::Listed(list) => {
                return list[positions].iter().for_each(|&at| visit(at, [0; 3], 1));
            }
            Offsets::Loops([]) => return visit([0; 3], [0; 3], positions.len() as i64),
            Offsets::Loops(loops) => loops,
        };
        let (inner, mut position) = (loops[loops.len() - 1], positions.start as u64);
        while position < positions.end as u64 {
            let (mut at, mut rest) = ([0; 3], position);
            for Loop { len, strides } in loops.iter().rev() {
                at = [0, 1, 2].map(|it| at[it] + (rest % len) as i64 * strides[it]);
                rest /= len;
            }
            let count = (inner.len - position % inner.len).min(positions.end as u64 - position);
            visit(at, inner.strides, count as i64);
            position += count;
        }
    }

    /// Visits the offsets of some positions in order.
    #[inline(always)]
    pub fn each(self, positions: Range<usize>, mut visit: impl FnMut([i64; 3])) {
        self.each_run(positions, |at, strides, count| {
            (0..count).for_each(|nth| visit([0, 1, 2].map(|it| at[it] + nth * strides[it])))
        });
    }

    /// Lists the offsets of some positions in two of the operands.
    #[inline(always)]
    pub fn list(self, positions: Range<usize>, operands: [usize; 2], lists: &mut [Vec<i64>; 2]) {
        lists.iter_mut().for_each(Vec::clear);
        self.each_run(positions, |at, strides, count| {
            for (list, it) in lists.iter_mut().zip(operands) {
                list.extend((0..count).map(|nth| at[it] + nth * strides[it]));
            }
        });
    }

    /// How many positions in a row are neighbours in an operand whose elements have `width` bytes.
    pub fn run(self, operand: usize, width: usize) -> u64 {
        let Offsets::Loops(loops) = self else { return 1 };
        let mut run = 1;
        for Loop { len, strides } in loops.iter().rev() {
            if strides[operand] != (run * width as u64) as i64 {
                break;
            }
            run *= len;
        }
        run
    }
}

/// The distance from each of some offsets to the next, if that is always the same.
#[inline(always)]
pub fn spacing(offsets: &[i64]) -> Option<i64> {
    let step = offsets.get(1).map_or(0, |second| second - offsets[0]);
    // With no early exit, this runs on vectors.
    let gaps =
        offsets.iter().zip(&offsets[offsets.len().min(1)..]).map(|(one, next)| (next - one) ^ step);
    (gaps.fold(0, |all, gap| all | gap) == 0).then_some(step)
}

/// Cuts some offsets into runs of neighbours, none of which crosses a multiple of `most`.
#[inline(always)]
pub fn find_runs(offsets: &[i64], width: usize, most: usize, runs: &mut Vec<Range<usize>>) {
    runs.clear();
    for (first, some) in (0..).step_by(most).zip(offsets.chunks(most)) {
        if spacing(some) == Some(width as i64) {
            runs.push(first..first + some.len());
            continue;
        }
        let mut start = first;
        for run in some.chunk_by(|one, next| next - one == width as i64) {
            runs.push(start..start + run.len());
            start += run.len();
        }
    }
}
