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

    /// Visits the offsets of some positions in order.
    #[inline(always)]
    pub fn each(self, positions: Range<usize>, mut visit: impl FnMut([i64; 3])) {
        let loops = match self {
            Offsets::Listed(list) => return list[positions].iter().copied().for_each(visit),
            Offsets::Loops([]) => return positions.for_each(|_| visit([0; 3])),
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
            for _ in 0..count {
                visit(at);
                at = [0, 1, 2].map(|it| at[it] + inner.strides[it]);
            }
            position += count;
        }
    }

    /// Lists the offsets of some positions in two of the operands.
    #[inline(always)]
    pub fn list(self, positions: Range<usize>, operands: [usize; 2], lists: &mut [Vec<i64>; 2]) {
        lists.iter_mut().for_each(Vec::clear);
        self.each(positions, |at| (0..2).for_each(|it| lists[it].push(at[operands[it]])));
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
pub fn spacing(offsets: &[i64]) -> Option<i64> {
    let step = offsets.get(1).map_or(0, |second| second - offsets[0]);
    offsets.windows(2).all(|pair| pair[1] - pair[0] == step).then_some(step)
}

/// Cuts some offsets into runs of neighbours, none of which crosses a multiple of `most`.
pub fn find_runs(offsets: &[i64], width: usize, most: usize, runs: &mut Vec<Range<usize>>) {
    runs.clear();
    for (position, &offset) in offsets.iter().enumerate() {
        match runs.last_mut() {
            Some(run) if position % most != 0 && offset - offsets[position - 1] == width as i64 => {
                run.end += 1
            }
            _ => runs.push(position..position + 1),
        }
    }
}
