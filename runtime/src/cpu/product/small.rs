//! Batches of small matrices, which are read where they lie. They get the bits that blocks would give.

use super::blocks::{Matrices, stretches};
use super::offsets::{Loop, Offsets};
use crate::strided::simd::{Vector, prefetch};
use rustfft::num_traits::Zero;
use std::array::from_fn;
use std::ops::Range;

/// The longest side of a small matrix.
const LONGEST: usize = 16;
/// How far ahead each operand is asked for, in bytes.
const AHEAD: usize = 4096;

/// A product whose columns are neighbours, in the right factor and in the target.
pub struct Small<'a> {
    matrices: &'a Matrices<'a>,
    /// The operands that are the left and the right factor.
    factors: [usize; 2],
    /// Each with its strides.
    rows: (Range<usize>, [i64; 3]),
    columns: Range<usize>,
    depth: Loop,
}

impl<'a> Small<'a> {
    #[inline(always)]
    pub fn new(matrices: &'a Matrices<'a>, width: usize) -> Option<Small<'a>> {
        let only = |offsets: Offsets| match offsets {
            Offsets::Loops([]) => Some(Loop { len: 1, strides: [width as i64; 3] }),
            Offsets::Loops(&[only]) if only.len <= LONGEST as u64 => Some(only),
            _ => None,
        };
        let sides = [&matrices.rows, &matrices.columns];
        let (loops, depth) = ([only(sides[0].0)?, only(sides[1].0)?], only(matrices.depth)?);
        let is_row =
            |&side: &usize| [side, 2].iter().all(|&it| loops[side].strides[it] == width as i64);
        let right = [0, 1].into_iter().filter(is_row).max_by_key(|&side| loops[side].len)?;
        let left = 1 - right;
        let (rows, columns) =
            ((sides[left].1.clone(), loops[left].strides), sides[right].1.clone());
        Some(Small { matrices, factors: [left, right], rows, columns, depth })
    }

    /// # Safety
    /// The CPU must have the vector's instructions, and the matrices must be valid.
    #[inline(always)]
    pub unsafe fn multiply<V: Vector>(&self) {
        // SAFETY: the caller vouches for all of it.
        unsafe { if self.rows.0.len() <= 4 { self.all::<V, 4>() } else { self.all::<V, 8>() } }
    }

    #[inline(always)]
    unsafe fn all<V: Vector, const HEIGHT: usize>(&self) {
        let (Matrices { operands, batch, adds, .. }, [left, right]) = (self.matrices, self.factors);
        let (width, [left_step, right_step]) =
            (size_of::<V::Real>(), self.factors.map(|it| self.depth.strides[it] as isize));
        let mut points = smallvec::SmallVec::<[[i64; 3]; 16]>::new();
        for some in stretches(batch.1.clone(), 16) {
            points.clear();
            Offsets::Loops(batch.0).each(some, |at| points.push(at));
            for rows in stretches(self.rows.0.clone(), HEIGHT) {
                // Rows past the end repeat the last, and aren't stored.
                let offsets = |operand: usize| -> [isize; HEIGHT] {
                    from_fn(|nth| {
                        (rows.start + nth).min(rows.end - 1) as isize
                            * self.rows.1[operand] as isize
                    })
                };
                let (left_rows, target_rows) = (offsets(left), offsets(2));
                for columns in stretches(self.columns.clone(), V::LANES) {
                    for at in &points {
                        let [mut a, b, c] = [left, right, 2]
                            .map(|it| operands[it].wrapping_offset(at[it] as isize));
                        let [mut b, c] = [b, c].map(|it| it.wrapping_add(columns.start * width));
                        // SAFETY: the caller vouches for the matrices, whose own elements these are.
                        unsafe {
                            let mut sums = [V::splat(V::Real::zero()); HEIGHT];
                            for _ in 0..self.depth.len {
                                let column = V::load(b, columns.len());
                                prefetch(b.wrapping_add(AHEAD));
                                for (sum, row) in sums.iter_mut().zip(left_rows) {
                                    let factor = a.wrapping_offset(row).cast::<V::Real>().read();
                                    *sum = sum.add_product(V::splat(factor), column);
                                }
                                (a, b) =
                                    (a.wrapping_offset(left_step), b.wrapping_offset(right_step));
                            }
                            for nth in 0..HEIGHT {
                                if nth < rows.len() {
                                    let (to, sum, lanes) = (
                                        c.wrapping_offset(target_rows[nth]),
                                        sums[nth],
                                        columns.len(),
                                    );
                                    prefetch(to.wrapping_add(AHEAD));
                                    prefetch(a.wrapping_offset(left_rows[nth]).wrapping_add(AHEAD));
                                    if *adds { sum.add(V::load(to, lanes)) } else { sum }
                                        .store(to, lanes);
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}
