//! The innermost loops of a matrix product: packing a factor, and a tile of the target in registers.

use crate::strided::simd::{MOST_LANES, Narrow, Vector, prefetch};
use rustfft::num_traits::Zero;
use std::ops::Range;

/// Some positions along one side of a factor: their offsets, and their runs of neighbours.
pub struct Side<'a> {
    offsets: &'a [i64],
    runs: &'a [Range<usize>],
    /// The position from which the runs count.
    first: usize,
}

impl<'a> Side<'a> {
    /// No run may cross an end of `some`.
    #[inline(always)]
    pub fn new(offsets: &'a [i64], runs: &'a [Range<usize>], some: Range<usize>) -> Side<'a> {
        let [from, to] =
            [some.start, some.end].map(|end| runs.partition_point(|run| run.start < end));
        Side { first: some.start, offsets: &offsets[some], runs: &runs[from..to] }
    }

    #[inline(always)]
    fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        let first = self.first;
        self.runs.iter().map(move |run| run.start - first..run.end - first)
    }
}

/// As [`Vector::load`], for a factor that may be narrow.
#[inline(always)]
pub unsafe fn load<V: Vector>(narrow: Option<Narrow>, from: *const u8, lanes: usize) -> V {
    // SAFETY: as the caller says.
    unsafe {
        match narrow {
            Some(narrow) => narrow.load(from, lanes),
            None => V::load(from, lanes),
        }
    }
}

/// Copies a factor into a panel that is `panel` wide, a multiple of the lanes. There the elements `across`
/// are neighbours, and the terms follow each other. What fills up the last vector is never stored.
#[inline(always)]
pub unsafe fn pack<V: Vector>(
    (from, narrow): (*const u8, Option<Narrow>),
    across: Side,
    along: Side,
    to: *mut u8,
    panel: usize,
) {
    let (width, lanes, terms) = (size_of::<V::Real>(), across.offsets, along.offsets);
    let (pitch, ahead) = (panel * width, terms.len() * narrow.map_or(width, Narrow::bytes));
    // SAFETY: the caller vouches for the offsets, and for room for whole panels.
    unsafe {
        if across.runs.len() * terms.len() <= 2 * along.runs.len() * lanes.len() {
            // A few terms at a time keep both the reads and the writes in a few streams.
            for (first, terms) in (0..).step_by(8).zip(terms.chunks(8)) {
                for run in across.runs() {
                    let (from, to) = (
                        from.wrapping_offset(lanes[run.start] as isize),
                        to.add(first * pitch + run.start * width),
                    );
                    // A run that starts a vector clears it, and later ones fill in the rest.
                    let count = if run.start % V::LANES == 0 { V::LANES } else { run.len() };
                    for (term, &offset) in terms.iter().enumerate() {
                        let from = from.wrapping_offset(offset as isize);
                        prefetch(from.wrapping_add(pitch));
                        load::<V>(narrow, from, run.len()).store(to.add(term * pitch), count);
                    }
                }
            }
            return;
        }
        for (nth, lanes) in lanes.chunks(V::LANES).enumerate() {
            let to = to.add(nth * size_of::<V>());
            let starts: [i64; MOST_LANES] =
                std::array::from_fn(|lane| lanes[lane.min(lanes.len() - 1)]);
            for run in along.runs() {
                let (from, to) =
                    (from.wrapping_offset(terms[run.start] as isize), to.add(run.start * pitch));
                match run.len() == V::LANES {
                    true => transposed::<V>((from, narrow), &starts, V::LANES, to, pitch, ahead),
                    false => transposed::<V>((from, narrow), &starts, run.len(), to, pitch, ahead),
                }
            }
        }
    }
}

/// Packs so many neighbouring terms of a vector's rows, and asks for those that lie `ahead`.
#[inline(always)]
unsafe fn transposed<V: Vector>(
    (from, narrow): (*const u8, Option<Narrow>),
    rows: &[i64; MOST_LANES],
    count: usize,
    to: *mut u8,
    pitch: usize,
    ahead: usize,
) {
    // SAFETY: the caller vouches for the rows and the panel.
    unsafe {
        let mut square = [V::splat(V::Real::zero()); MOST_LANES];
        let row = |lane: usize| {
            let row = from.wrapping_offset(rows[lane] as isize);
            prefetch(row.wrapping_add(ahead));
            row
        };
        if let Some(narrow) = narrow {
            // Widened in memory, so that the choice of a format isn't unrolled for each row.
            let mut wide = square;
            for (lane, wide) in wide.iter_mut().enumerate().take(std::hint::black_box(V::LANES)) {
                *wide = narrow.load(row(lane), count);
            }
            square = wide;
        } else {
            for (lane, vector) in square.iter_mut().enumerate().take(V::LANES) {
                *vector = V::load(row(lane), count);
            }
        }
        V::transpose(&mut square);
        for (term, vector) in square.iter().enumerate().take(V::LANES) {
            if term < count {
                vector.store(to.add(term * pitch), V::LANES);
            }
        }
    }
}

/// Some neighbouring columns of the right factor.
#[derive(Clone, Copy)]
pub struct Panel {
    pub start: *const u8,
    /// From one term to the next, in bytes.
    pub step: i64,
    /// How many of them may be read.
    pub lanes: usize,
}

pub struct Tile<'a, const HEIGHT: usize> {
    pub left: *const u8,
    pub left_rows: [i64; HEIGHT],
    pub right: Panel,
    /// Their offsets in the left factor.
    pub terms: &'a [i64],
    /// Whether it is the first to take these rows and terms, and so asks for the next rows.
    pub leads: bool,
    pub target: *mut u8,
    pub target_rows: &'a [i64],
    pub target_columns: &'a [i64],
    /// Whether the target's columns are neighbours.
    pub is_row: bool,
    pub adds: bool,
}

/// Works out a tile of up to four vectors' columns.
#[inline(always)]
pub unsafe fn tile<V: Vector, const HEIGHT: usize>(tile: &Tile<HEIGHT>) {
    // SAFETY: the caller vouches for the tile.
    unsafe {
        match tile.target_columns.len().div_ceil(V::LANES) {
            1 => tile.run::<V, 1>(),
            2 => tile.run::<V, 2>(),
            3 if size_of::<V>() == 64 && HEIGHT == 6 => tile.run::<V, 3>(),
            4 if size_of::<V>() == 64 && HEIGHT == 6 => tile.run::<V, 4>(),
            vectors => unreachable!("no tile is {vectors} vectors wide"),
        }
    }
}

impl<const HEIGHT: usize> Tile<'_, HEIGHT> {
    /// `last` is how many lanes of the last vector may be read.
    #[inline(always)]
    unsafe fn sums<V: Vector, const VECTORS: usize>(&self, last: usize) -> [[V; VECTORS]; HEIGHT] {
        let (rows, mut right) =
            (self.left_rows.map(|row| self.left.wrapping_offset(row as isize)), self.right.start);
        // The rows of the next tile most likely lie as far on again.
        let ahead = (self.left_rows[1] - self.left_rows[0]) as isize * HEIGHT as isize;
        let (line, step) = (64 / size_of::<V::Real>(), self.right.step as isize);
        let mut targets = self.target_rows.chunks(if self.terms.len() < 4 * line { 3 } else { 1 });
        // SAFETY: the caller vouches for the rows and the panel, for so many terms.
        unsafe {
            let mut sums = [[V::splat(V::Real::zero()); VECTORS]; HEIGHT];
            let mut rest = self.terms;
            while let Some(&first) = rest.first() {
                for row in rows.iter().filter(|_| self.leads) {
                    prefetch(row.wrapping_offset(first as isize + ahead));
                }
                // All at once, these would fill the queue of misses and hold up the loads.
                let wanted = targets.next().unwrap_or_default();
                for row in wanted {
                    let first =
                        self.target.wrapping_offset((row + self.target_columns[0]) as isize);
                    (0..VECTORS).for_each(|nth| prefetch(first.wrapping_add(nth * size_of::<V>())));
                }
                let asks = self.leads || !wanted.is_empty();
                let count = if asks { line.min(rest.len()) } else { rest.len() };
                let terms;
                (terms, rest) = rest.split_at(count);
                // A list costs one load for each term. Counting along each row would take the ports that multiply.
                for &term in terms {
                    let mut columns = [V::splat(V::Real::zero()); VECTORS];
                    for (nth, column) in columns.iter_mut().enumerate() {
                        let lanes = if nth + 1 == VECTORS { last } else { V::LANES };
                        *column = V::load(right.add(nth * size_of::<V>()), lanes);
                    }
                    for (sums, row) in sums.iter_mut().zip(&rows) {
                        let factor =
                            V::splat(row.wrapping_offset(term as isize).cast::<V::Real>().read());
                        for (sum, &column) in sums.iter_mut().zip(&columns) {
                            *sum = sum.add_product(factor, column);
                        }
                    }
                    right = right.wrapping_offset(step);
                }
            }
            sums
        }
    }

    #[inline(always)]
    unsafe fn run<V: Vector, const VECTORS: usize>(&self) {
        let (columns, readable) =
            (self.target_columns, self.right.lanes - (VECTORS - 1) * V::LANES);
        let at =
            |row: i64, column: usize| self.target.wrapping_offset((row + columns[column]) as isize);
        // SAFETY: the caller vouches for the tile, and only its own rows and columns are stored.
        unsafe {
            let sums = match readable < V::LANES {
                true => self.sums::<V, VECTORS>(readable),
                false => self.sums::<V, VECTORS>(V::LANES),
            };
            if !self.is_row {
                return self.scatter(sums.as_ptr().cast::<V::Real>(), VECTORS * V::LANES);
            }
            for (row, sums) in sums.iter().enumerate() {
                let Some(&row) = self.target_rows.get(row) else { break };
                for (nth, &sum) in sums.iter().enumerate() {
                    let to = at(row, 0).add(nth * size_of::<V>());
                    let lanes =
                        if nth + 1 == VECTORS { columns.len() - nth * V::LANES } else { V::LANES };
                    if self.adds { sum.add(V::load(to, lanes)) } else { sum }.store(to, lanes);
                }
            }
        }
    }

    /// Stores sums, whose rows are `pitch` elements apart, one at a time.
    #[inline(never)]
    unsafe fn scatter<T: rustfft::FftNum>(&self, sums: *const T, pitch: usize) {
        for (column, &offset) in self.target_columns.iter().enumerate() {
            for (row, &start) in self.target_rows.iter().enumerate() {
                // SAFETY: the caller vouches for the sums and for the target's offsets.
                unsafe {
                    let (to, sum) = (
                        self.target.offset((start + offset) as isize).cast::<T>(),
                        *sums.add(row * pitch + column),
                    );
                    *to = if self.adds { sum + *to } else { sum };
                }
            }
        }
    }
}
