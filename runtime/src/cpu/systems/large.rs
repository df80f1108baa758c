//! One large system, by faer's blocked factorisations. Its matrix lies column by column.

use super::small::{Field, lower_hermitian};
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor as llt;
use faer::linalg::lu::partial_pivoting::{
    factor as lu, solve::solve_in_place, solve::solve_in_place_scratch,
};
use faer::{MatMut, Par};
use rustfft::num_traits::{Float, Zero};

/// The solutions take the place of the right sides.
#[inline(never)]
pub fn solve<T: Field>(matrix: &mut [T], sides: &mut [T], n: usize) {
    let (count, mut matrix) = (sides.len() / n, MatMut::from_column_major_slice_mut(matrix, n, n));
    let to_factor = lu::lu_in_place_scratch::<usize, T>(n, n, Par::Seq, Default::default());
    let mut spare =
        MemBuffer::new(to_factor.or(solve_in_place_scratch::<usize, T>(n, count, Par::Seq)));
    let (stack, mut there, mut back) = (MemStack::new(&mut spare), vec![0usize; n], vec![0; n]);
    let (_, rows) = lu::lu_in_place(
        matrix.as_mut(),
        &mut there,
        &mut back,
        Par::Seq,
        stack,
        Default::default(),
    );
    let sides = MatMut::from_column_major_slice_mut(sides, n, count);
    solve_in_place(matrix.as_ref(), matrix.as_ref(), rows, sides, Par::Seq, stack);
}

/// The factor takes the place of the matrix. That of an indefinite one is NaN.
#[inline(never)]
pub fn cholesky<T: Field>(matrix: &mut [T], n: usize) {
    lower_hermitian(matrix, n);
    let mut spare =
        MemBuffer::new(llt::cholesky_in_place_scratch::<T>(n, Par::Seq, Default::default()));
    let (lower, stack) =
        (MatMut::from_column_major_slice_mut(matrix, n, n), MemStack::new(&mut spare));
    let outcome =
        llt::cholesky_in_place(lower, Default::default(), Par::Seq, stack, Default::default());
    for (k, column) in matrix.chunks_exact_mut(n).enumerate() {
        column[..k].fill(T::of(T::Part::zero()));
        if outcome.is_err() {
            column[k..].fill(T::of(T::Part::nan()));
        }
    }
}
