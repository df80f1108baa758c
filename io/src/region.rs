//! Copies elements between boxes of one array.

use std::ops::Range;

/// A loop over fewer positions than this costs more to start than to run.
const SHORT_LOOP: usize = 16;

/// A box of an array, whose elements lie densely in some buffer.
#[derive(Clone, Debug)]
pub struct Region {
    pub ranges: Vec<Range<u64>>,
    pub fortran_order: bool,
}

/// A loop of a copy. Its strides are in bytes.
#[derive(Clone, Copy)]
struct Loop {
    count: usize,
    from: usize,
    to: usize,
}

impl Region {
    pub fn row_major(ranges: &[Range<u64>]) -> Region {
        Region { ranges: ranges.to_vec(), fortran_order: false }
    }

    pub fn elements(&self) -> usize {
        self.ranges.iter().map(length).product()
    }

    /// What it has in common with another, in its own order.
    pub fn overlap(&self, other: &Region) -> Option<Region> {
        let pairs = self.ranges.iter().zip(&other.ranges);
        let common = pairs.map(|(own, its)| own.start.max(its.start)..own.end.min(its.end));
        let is_empty = common.clone().any(|range| range.is_empty());
        (!is_empty).then(|| Region { ranges: common.collect(), fortran_order: self.fortran_order })
    }

    fn stride(&self, axis: usize, width: usize) -> usize {
        let inner =
            if self.fortran_order { &self.ranges[..axis] } else { &self.ranges[axis + 1..] };
        width * inner.iter().map(length).product::<usize>()
    }

    fn offset(&self, part: &Region, width: usize) -> usize {
        let skipped = |axis: usize| (part.ranges[axis].start - self.ranges[axis].start) as usize;
        (0..self.ranges.len()).map(|axis| skipped(axis) * self.stride(axis, width)).sum()
    }
}

fn length(range: &Range<u64>) -> usize {
    (range.end - range.start) as usize
}

/// Copies the elements that two regions have in common. Each takes `width` bytes.
pub fn copy((source, from): (&Region, &[u8]), (target, to): (&Region, &mut [u8]), width: usize) {
    let Some(part) = source.overlap(target) else { return };
    let (mut run, mut loops) = (width, Vec::<Loop>::new());
    for (axis, range) in part.ranges.iter().enumerate().rev() {
        let (from, to) = (source.stride(axis, width), target.stride(axis, width));
        match (length(range), loops.last_mut()) {
            (1, _) => {}
            (count, None) if (from, to) == (run, run) => run *= count,
            (count, Some(inner))
                if (from, to) == (inner.from * inner.count, inner.to * inner.count) =>
            {
                inner.count *= count;
            }
            (count, _) => loops.push(Loop { count, from, to }),
        }
    }
    if loops.first().is_some_and(|innermost| innermost.count < SHORT_LOOP) {
        loops.sort_by_key(|it| std::cmp::Reverse(it.count.min(SHORT_LOOP)));
    }
    nest(&from[source.offset(&part, width)..], &mut to[target.offset(&part, width)..], &loops, run);
}

/// Copies `run` bytes at each point of some loops, the innermost of which is first.
fn nest(from: &[u8], to: &mut [u8], loops: &[Loop], run: usize) {
    match loops {
        [] => to[..run].copy_from_slice(&from[..run]),
        // With a constant length, a copy is a few moves instead of a call.
        [only] => match run {
            1 => line(from, to, *only, 1),
            2 => line(from, to, *only, 2),
            4 => line(from, to, *only, 4),
            8 => line(from, to, *only, 8),
            12 => line(from, to, *only, 12),
            16 => line(from, to, *only, 16),
            _ => line(from, to, *only, run),
        },
        [inner @ .., outer] => (0..outer.count)
            .for_each(|at| nest(&from[at * outer.from..], &mut to[at * outer.to..], inner, run)),
    }
}

#[inline(always)]
fn line(from: &[u8], to: &mut [u8], along: Loop, run: usize) {
    // The last run is apart, because the buffers may end before its whole stride does.
    let (from, last) = from.split_at((along.count - 1) * along.from);
    let (to, end) = to.split_at_mut((along.count - 1) * along.to);
    for (from, to) in from.chunks_exact(along.from).zip(to.chunks_exact_mut(along.to)) {
        to[..run].copy_from_slice(&from[..run]);
    }
    end[..run].copy_from_slice(&last[..run]);
}
