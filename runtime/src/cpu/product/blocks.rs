//! Real matrix products, block by block.
//!
//! A block of the right factor is packed to stay in the second cache, and a few rows of the left one
//! at a time go past it. Each element of the target is the sum, in order, of sums of [`DEPTH`] terms in
//! order. So no way of cutting or transposing a product changes its bits.

use super::offsets::{Loop, Offsets, find_runs, spacing};
use super::panels::{Panel, Side, Tile, pack, tile};
use super::skinny::dots;
use super::small::Small;
use crate::strided::simd::{MOST_LANES, Narrow, Vector};
use std::array::from_fn;
use std::cell::RefCell;
use std::ops::Range;

/// The terms that are summed in registers.
pub const DEPTH: usize = 256;
/// The most terms and columns that are packed at once, and the rows of the left factor that are.
const MOST_DEPTH: usize = 4 * DEPTH;
/// A left factor is packed if its terms are further apart than this.
const FARTHEST: usize = 32;
const MOST_COLUMNS: usize = 2048;
const ROWS: usize = 144;
/// A right factor is read where it lies if it has at most so many rows to meet, and fits the cache.
const FEW_ROWS: usize = 32;
/// The packed block of the right factor, for vectors of 64 bytes. CPUs with narrower ones have
/// smaller caches too.
const BLOCK_BYTES: usize = 512 << 10;
pub const SCRATCH_BYTES: usize = BLOCK_BYTES + MOST_DEPTH * ROWS * size_of::<f64>();

/// `target = left · right` for each matrix of a batch, or `+=`, on some of its rows and columns.
#[derive(Clone)]
pub struct Matrices<'a> {
    pub operands: [*mut u8; 3],
    pub batch: (&'a [Loop], Range<usize>),
    pub rows: (Offsets<'a>, Range<usize>),
    pub columns: (Offsets<'a>, Range<usize>),
    pub depth: Offsets<'a>,
    pub adds: bool,
    /// The factor that has only a few rows, if the product goes by [`dots`].
    pub few: Option<usize>,
    /// How each factor is held, unless it is as the target is. Such a factor is always packed.
    pub narrow: [Option<Narrow>; 2],
}

/// A thread's lists of offsets: those of the rows, the columns and the depth, each in two operands.
#[derive(Default)]
struct Lists {
    rows: [Vec<i64>; 2],
    columns: [Vec<i64>; 2],
    depth: [Vec<i64>; 2],
    /// The runs of the left factor's rows and depth, then of the right one's columns and depth.
    runs: [Vec<Range<usize>>; 4],
    /// The terms of a packed left factor.
    packed: Vec<i64>,
}

thread_local!(static LISTS: RefCell<Lists> = RefCell::default());

impl Matrices<'_> {
    /// The bytes of an operand's element, given those of the target's.
    #[inline(always)]
    pub fn width(&self, operand: usize, own: usize) -> usize {
        self.narrow.get(operand).copied().flatten().map_or(own, Narrow::bytes)
    }

    /// Roughly the cycles that it takes, if the left factor is operand `left`, and has `rows`.
    fn cost(
        &self,
        [left, right]: [usize; 2],
        [rows, columns]: [&(Offsets, Range<usize>); 2],
        lanes: usize,
        width: usize,
    ) -> f64 {
        let (m, n, k) = (rows.1.len() as f64, columns.1.len(), self.depth.len() as f64);
        let is_run =
            |offsets: Offsets, operand| offsets.run(operand, self.width(operand, width)) >= 4;
        let packing =
            |across: Offsets, operand| match (is_run(across, operand), is_run(self.depth, operand))
            {
                (true, _) => 2.0 / lanes as f64,
                (_, true) => 8.0 / lanes as f64,
                _ => 1.5,
            };
        let is_spread = matches!(self.depth, Offsets::Loops([only]) if only.strides[left].unsigned_abs() > (FARTHEST * width) as u64);
        let of_left =
            if is_spread || self.narrow[left].is_some() { packing(rows.0, left) } else { 0.0 };
        let storing = if is_run(columns.0, 2) { 0.1 } else { 2.0 } * (k / DEPTH as f64).ceil();
        let arithmetic = m * k * (n.div_ceil(lanes) as f64 * 0.5 + 0.1);
        arithmetic + m * k * of_left + n as f64 * (k * packing(columns.0, right) + m * storing)
    }
}

/// `WIDEST` is the most vectors that a tile of six rows may have, for the CPU's registers.
///
/// # Safety
/// The CPU must have the vector's instructions. The matrices must be valid, with the target apart from
/// the factors, and `scratch` must have [`SCRATCH_BYTES`].
#[inline(always)]
pub unsafe fn multiply<V: Vector, const WIDEST: usize>(matrices: &Matrices, scratch: *mut u8) {
    // SAFETY: the caller vouches for all of it.
    unsafe {
        if let Some(few) = matrices.few {
            return dots::<V, WIDEST>(matrices, few);
        } else if matrices.narrow == [None; 2]
            && let Some(small) = Small::new(matrices, size_of::<V::Real>())
        {
            return small.multiply::<V>();
        }
    }
    let (width, Matrices { rows, columns, .. }) = (size_of::<V::Real>(), matrices);
    let choices = [([0, 1], [rows, columns]), ([1, 0], [columns, rows])];
    let [plain, swapped] =
        choices.map(|(factors, sides)| matrices.cost(factors, sides, V::LANES, width));
    let (factors, [rows, columns]) = choices[usize::from(swapped < plain)];
    // Another shape of tile wins where it leaves less of the last ones empty.
    let (m, vectors) = (rows.1.len(), columns.1.len().div_ceil(V::LANES));
    let cycles = |height: usize, most: usize| {
        let panel =
            |vectors: usize| (height * vectors).max(height + vectors).max(8) * vectors.min(1);
        m.div_ceil(height) * (vectors / most * panel(most) + panel(vectors % most))
    };
    let mut lists = LISTS.take();
    let block = Block { matrices, factors, rows, columns, scratch };
    // SAFETY: the caller vouches for all of it.
    unsafe {
        let wins = |height, most| cycles(height, most) * 33 < cycles(6, WIDEST) * 32;
        if WIDEST == 4 && wins(8, 2) {
            block.all::<V, 8>(2, &mut lists);
        } else if WIDEST == 2 && wins(4, 2) {
            block.all::<V, 4>(2, &mut lists);
        } else {
            block.all::<V, 6>(WIDEST, &mut lists);
        }
    }
    LISTS.set(lists);
}

/// A product, the way round in which it is worked out.
struct Block<'a> {
    matrices: &'a Matrices<'a>,
    /// The operands that are the left and the right factor.
    factors: [usize; 2],
    rows: &'a (Offsets<'a>, Range<usize>),
    columns: &'a (Offsets<'a>, Range<usize>),
    scratch: *mut u8,
}

pub fn stretches(range: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(step).map(move |start| start..range.end.min(start + step))
}

impl Block<'_> {
    #[inline(always)]
    unsafe fn all<V: Vector, const HEIGHT: usize>(&self, vectors: usize, lists: &mut Lists) {
        let (Matrices { operands, batch, depth, adds, .. }, [left, right]) =
            (self.matrices, self.factors);
        let (width, panel) = (size_of::<V::Real>(), vectors * V::LANES);
        let narrow = self.factors.map(|factor| self.matrices.narrow[factor].filter(|_| width == 4));
        let [left_width, right_width] =
            self.factors.map(|factor| self.matrices.width(factor, width));
        let room = BLOCK_BYTES / 64 * V::LANES.max(32 / width);
        let most_columns = room / depth.len().min(DEPTH) / panel * panel;
        let blocks = self.columns.1.len().div_ceil(most_columns.min(MOST_COLUMNS));
        let block_columns = self.columns.1.len().div_ceil(blocks).next_multiple_of(panel);
        let block_depth = (room / block_columns / DEPTH * DEPTH).clamp(DEPTH, MOST_DEPTH);
        let is_near = self.rows.1.len() <= FEW_ROWS && self.columns.1.len() * depth.len() <= room;
        let block_rows = self
            .rows
            .1
            .len()
            .div_ceil(self.rows.1.len().div_ceil(ROWS))
            .next_multiple_of(HEIGHT)
            .min(ROWS);
        let mut listed_rows = 0..0;

        for columns in stretches(self.columns.1.clone(), block_columns) {
            self.columns.0.list(columns.clone(), [right, 2], &mut lists.columns);
            let is_row = lists
                .columns
                .each_ref()
                .map(|it| it.len() < 2 || spacing(it) == Some(width as i64));
            find_runs(&lists.columns[0], right_width, V::LANES, &mut lists.runs[2]);
            for terms in stretches(0..depth.len(), block_depth) {
                depth.list(terms.clone(), [left, right], &mut lists.depth);
                let [left_terms, right_terms] = &lists.depth;
                let is_dense =
                    |step: &i64, most: usize| step.unsigned_abs() <= (most * width) as u64;
                // Terms that are far apart would crowd into a few of the cache's sets.
                let is_spread = |step: i64| !is_dense(&step, FARTHEST) && terms.len() > 16;
                let packs_left = narrow[0].is_some() || spacing(left_terms).is_some_and(is_spread);
                let right_step = spacing(right_terms).filter(|step| {
                    narrow[1].is_none() && is_row[0] && (is_near || is_dense(step, panel))
                });
                let pitch = (block_rows.next_multiple_of(V::LANES) * width) as i64;
                lists.packed.clear();
                lists.packed.extend(
                    (0..terms.len() as i64).take_while(|_| packs_left).map(|term| term * pitch),
                );
                let packed = |packs: bool| if packs { terms.len() } else { 0 };
                find_runs(
                    &left_terms[..packed(packs_left)],
                    left_width,
                    V::LANES,
                    &mut lists.runs[1],
                );
                find_runs(
                    &right_terms[..packed(right_step.is_none())],
                    right_width,
                    V::LANES,
                    &mut lists.runs[3],
                );
                let mut points = smallvec::SmallVec::<[[i64; 3]; 64]>::new();
                for some in stretches(batch.1.clone(), 64) {
                    points.clear();
                    Offsets::Loops(batch.0).each(some, |at| points.push(at));
                    for at in &points {
                        for rows in stretches(self.rows.1.clone(), block_rows) {
                            if listed_rows != rows {
                                self.rows.0.list(rows.clone(), [left, 2], &mut lists.rows);
                                find_runs(&lists.rows[0], left_width, V::LANES, &mut lists.runs[0]);
                                listed_rows = rows.clone();
                            }
                            let pass = Pass {
                                operands: [left, right, 2]
                                    .map(|it| operands[it].wrapping_offset(at[it] as isize)),
                                lists,
                                narrow,
                                packs_left,
                                left_panel: pitch as usize / width,
                                right_step,
                                scratch: self.scratch,
                                panel,
                                packs_right: rows.start == self.rows.1.start,
                                keeps_right: rows != self.rows.1,
                                is_row: is_row[1],
                                adds: *adds || terms.start > 0,
                            };
                            // SAFETY: the lists are those of the matrices, and the scratch has room for a block.
                            unsafe { pass.run::<V, HEIGHT>() };
                        }
                    }
                }
            }
        }
    }
}

/// Some rows on their way past a block of the right factor.
struct Pass<'a> {
    operands: [*mut u8; 3],
    lists: &'a Lists,
    narrow: [Option<Narrow>; 2],
    packs_left: bool,
    /// The rows that a packed left factor has room for.
    left_panel: usize,
    /// If the right factor is read where it lies, the distance from one term to the next.
    right_step: Option<i64>,
    scratch: *mut u8,
    panel: usize,
    /// Whether these rows are the first to meet the block, and whether others will.
    packs_right: bool,
    keeps_right: bool,
    is_row: bool,
    adds: bool,
}

impl Pass<'_> {
    #[inline(always)]
    unsafe fn run<V: Vector, const HEIGHT: usize>(&self) {
        let (
            Lists {
                rows: [left_rows, target_rows],
                columns,
                depth: [left_terms, right_terms],
                runs,
                packed,
            },
            [a, b, c],
        ) = (self.lists, self.operands);
        let (width, panel, terms) = (size_of::<V::Real>(), self.panel, left_terms.len());
        let packed_left = self.scratch.wrapping_add(BLOCK_BYTES);
        if self.packs_left {
            let (across, along) = (
                Side::new(left_rows, &runs[0], 0..left_rows.len()),
                Side::new(left_terms, &runs[1], 0..terms),
            );
            // SAFETY: the scratch has room for these terms of so many rows.
            unsafe { pack::<V>((a, self.narrow[0]), across, along, packed_left, self.left_panel) };
        }
        // The panels go in the order in which the right factor lies.
        let counts = [columns[0].len().div_ceil(panel), terms.div_ceil(DEPTH)];
        let lies_down = runs[3].len() < terms;
        let packs_now = self.right_step.is_none() && self.packs_right;
        let place = |column: usize, term: usize| {
            self.scratch.wrapping_add(if self.keeps_right {
                (column * terms + term * panel) * width
            } else {
                0
            })
        };
        let sides = |some: &Range<usize>, done: &Range<usize>| {
            (
                Side::new(&columns[0], &runs[2], some.clone()),
                Side::new(right_terms, &runs[3], done.clone()),
            )
        };
        if packs_now && self.keeps_right {
            for done in stretches(0..terms, if lies_down { terms } else { MOST_LANES }) {
                for some in stretches(0..columns[0].len(), panel) {
                    let (across, along) = sides(&some, &done);
                    // SAFETY: the block has room for these terms of whole panels.
                    unsafe {
                        pack::<V>(
                            (b, self.narrow[1]),
                            across,
                            along,
                            place(some.start, done.start),
                            panel,
                        )
                    };
                }
            }
        }
        // A panel that only these rows need is packed as they come to it, and stays near for all of them.
        let goes_down = lies_down && !self.keeps_right;
        let together = if self.keeps_right { HEIGHT } else { left_rows.len() };
        for rows in stretches(0..left_rows.len(), together) {
            let (mut across, mut down) = (0, 0);
            for _ in 0..counts[0] * counts[1] {
                let some = across * panel..columns[0].len().min((across + 1) * panel);
                let done = down * DEPTH..terms.min((down + 1) * DEPTH);
                let right = match self.right_step {
                    Some(step) => {
                        let start = b.wrapping_offset(
                            (columns[0][some.start] + right_terms[done.start]) as isize,
                        );
                        Panel { start, step, lanes: some.len() }
                    }
                    None => {
                        let start = place(some.start, done.start);
                        if !self.keeps_right {
                            let (across, along) = sides(&some, &done);
                            // SAFETY: the scratch has room for a panel.
                            unsafe { pack::<V>((b, self.narrow[1]), across, along, start, panel) };
                        }
                        Panel { start, step: (panel * width) as i64, lanes: panel }
                    }
                };
                for first in rows.clone().step_by(HEIGHT) {
                    // Rows past the end repeat the last, and aren't stored.
                    let row = |nth: usize| (first + nth).min(left_rows.len() - 1);
                    let (left, terms, left_rows) = match self.packs_left {
                        false => (a, &left_terms[done.clone()], from_fn(|nth| left_rows[row(nth)])),
                        true => (
                            packed_left,
                            &packed[done.clone()],
                            from_fn(|nth| (row(nth) * width) as i64),
                        ),
                    };
                    let work = Tile {
                        left,
                        left_rows,
                        right,
                        terms,
                        leads: across == 0 && !self.packs_left,
                        target: c,
                        target_rows: &target_rows[first..target_rows.len().min(first + HEIGHT)],
                        target_columns: &columns[1][some.clone()],
                        is_row: self.is_row,
                        adds: self.adds || done.start > 0,
                    };
                    // SAFETY: the offsets are those of the matrices, or of what was packed.
                    unsafe { tile::<V, HEIGHT>(&work) };
                }
                (across, down) = match goes_down {
                    true if down + 1 < counts[1] => (across, down + 1),
                    true => (across + 1, 0),
                    false if across + 1 < counts[0] => (across + 1, down),
                    false => (0, down + 1),
                };
            }
        }
    }
}
