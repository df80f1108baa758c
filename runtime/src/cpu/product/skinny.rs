//! Products of a few rows and a large factor, where the terms of both are neighbours.
//!
//! Packing the large factor would cost more than the arithmetic. So each element is a dot product on
//! vectors, whose lanes are added up at the end, in an order that no cut changes.

use super::blocks::{DEPTH, Matrices, stretches};
use super::offsets::Offsets;
use super::panels::load;
use crate::strided::simd::{MOST_LANES, Narrow, Vector, prefetch};
use rustfft::num_traits::Zero;
use smallvec::SmallVec;
use std::array::from_fn;

/// With fewer terms, adding up the lanes would take too much of the time.
pub const LEAST_TERMS: u64 = 128;
/// The rows of a tile, and the most columns. They have a vector each.
const HEIGHT: usize = 4;
const WIDTH: usize = 4;

/// How many rows are few beside a large factor. A narrow one is dearer to pack, and cheaper to read again.
pub fn most_rows(large: Option<Narrow>) -> u64 {
    if large.is_some() { 32 } else { 8 }
}

/// `few` is the factor that has the few rows. `WIDEST` says how many registers there are.
///
/// # Safety
/// The CPU must have the vector's instructions, and the matrices must be valid.
#[inline(always)]
pub unsafe fn dots<V: Vector, const WIDEST: usize>(matrices: &Matrices, few: usize) {
    let (many, sides) = (1 - few, [&matrices.rows, &matrices.columns]);
    let (width, across) = (size_of::<V::Real>(), WIDTH.min(WIDEST + 1));
    let listed = |offsets: Offsets, some| {
        let mut list = SmallVec::<[[i64; 3]; 96]>::new();
        offsets.each(some, |at| list.push(at));
        list
    };
    let narrow = [few, many].map(|factor| matrices.narrow[factor].filter(|_| width == 4));
    let rows = listed(sides[few].0, sides[few].1.clone());
    for nth in matrices.batch.1.clone() {
        let at = listed(Offsets::Loops(matrices.batch.0), nth..nth + 1)[0];
        let address = |operand: usize, offset: i64| {
            matrices.operands[operand].wrapping_offset((at[operand] + offset) as isize)
        };
        for some in stretches(sides[many].1.clone(), 96) {
            for columns in listed(sides[many].0, some).chunks(across) {
                // The columns of the next tile most likely lie as far on again.
                let ahead =
                    (columns[columns.len().min(2) - 1][many] - columns[0][many]) * across as i64;
                for terms in stretches(0..matrices.depth.len(), DEPTH * V::LANES) {
                    let skipped = [0, 1].map(|it| (terms.start * matrices.width(it, width)) as i64);
                    let passes = rows.len().div_ceil(HEIGHT);
                    for (pass, rows) in rows.chunks(HEIGHT).enumerate() {
                        // Those past the end repeat the last, and aren't stored.
                        let start = |side: &[[i64; 3]], nth: usize, factor: usize| {
                            address(factor, side[nth.min(side.len() - 1)][factor] + skipped[factor])
                                .cast_const()
                        };
                        let (left, right) = (
                            from_fn(|nth| start(rows, nth, few)),
                            from_fn(|nth| start(columns, nth, many)),
                        );
                        // Each pass asks for its share of the next tile, so that memory is never idle.
                        let wanted = from_fn(|nth| match nth % passes == pass {
                            true => start(columns, nth, many).wrapping_offset(ahead as isize),
                            false => start(rows, 0, few),
                        });
                        // SAFETY: these are rows of the factors, with so many terms, and elements of the target.
                        unsafe {
                            macro_rules! with {
                                ($narrow:expr) => {
                                    tile::<V>(left, right, $narrow, wanted, across, terms.len())
                                };
                            }
                            // The usual formats of weights get loops that choose nothing.
                            let sums = match narrow {
                                [None, None] => with!([None, None]),
                                [None, Some(Narrow::I8)] => with!([None, Some(Narrow::I8)]),
                                [None, Some(Narrow::Bf16)] => with!([None, Some(Narrow::Bf16)]),
                                [None, Some(Narrow::F16)] => with!([None, Some(Narrow::F16)]),
                                [Some(Narrow::Bf16), Some(Narrow::Bf16)] => {
                                    with!([Some(Narrow::Bf16); 2])
                                }
                                _ => with!(narrow),
                            };
                            for (row, sums) in rows.iter().zip(sums.chunks(WIDTH)) {
                                for (column, &sum) in columns.iter().zip(sums) {
                                    let to = address(2, row[2] + column[2]).cast::<V::Real>();
                                    *to = if matrices.adds || terms.start > 0 {
                                        sum + *to
                                    } else {
                                        sum
                                    };
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

/// The dot product of each row of `left` with the first `across` of `right`.
#[inline(always)]
unsafe fn tile<V: Vector>(
    left: [*const u8; HEIGHT],
    right: [*const u8; WIDTH],
    narrow: [Option<Narrow>; 2],
    wanted: [*const u8; WIDTH],
    across: usize,
    terms: usize,
) -> [V::Real; HEIGHT * WIDTH] {
    // SAFETY: the caller vouches for the rows, and the totals have room for each vector's lanes.
    unsafe {
        let mut sums = [V::splat(V::Real::zero()); HEIGHT * WIDTH];
        let widths = narrow.map(|it| it.map_or(size_of::<V::Real>(), Narrow::bytes));
        macro_rules! add {
            ($term:expr, $lanes:expr) => {{
                let mut columns = [V::splat(V::Real::zero()); WIDTH];
                for nth in 0..across {
                    prefetch(wanted[nth].wrapping_add($term * widths[1]));
                    columns[nth] = load(narrow[1], right[nth].add($term * widths[1]), $lanes);
                }
                for (first, row) in (0..).step_by(WIDTH).zip(left) {
                    let row = load(narrow[0], row.add($term * widths[0]), $lanes);
                    for nth in 0..across {
                        sums[first + nth] = sums[first + nth].add_product(row, columns[nth]);
                    }
                }
            }};
        }
        let (whole, rest) = (terms / V::LANES, terms % V::LANES);
        for vector in 0..whole {
            add!(vector * V::LANES, V::LANES);
        }
        if rest > 0 {
            add!(whole * V::LANES, rest);
        }
        // Each round adds neighbouring lanes, and puts what is left of two vectors into one.
        for round in 0..V::LANES.ilog2() {
            for nth in 0..sums.len() >> (round + 1) {
                let [even, odd] = sums[2 * nth].deinterleave(sums[2 * nth + 1]);
                sums[nth] = even.add(odd);
            }
        }
        let mut totals = [V::Real::zero(); MOST_LANES];
        for (totals, sums) in totals.chunks_mut(V::LANES).zip(sums) {
            sums.store(totals.as_mut_ptr().cast(), V::LANES);
        }
        totals
    }
}
