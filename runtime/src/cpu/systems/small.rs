//! Many small systems at once. Each of their elements is a row of a panel, with a lane for each system.
//!
//! Nothing branches on a value, so the loops over the lanes are vectorised, and no system affects another.

use super::MOST_LANES;
use num_complex::{Complex, Complex32, Complex64};
use rustfft::num_traits::{Float, One, Zero};
use std::ops::{Add, Mul, Sub};

pub trait Field:
    faer::traits::ComplexField + Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
{
    type Part: Float;
    fn of(part: Self::Part) -> Self;
    fn re(self) -> Self::Part;
    fn conjugate(self) -> Self;
    /// Within a factor of 2 of its magnitude.
    fn size(self) -> Self::Part;
    /// It squares nothing, so it holds over the whole range.
    fn over(self, divisor: Self) -> Self;
}

macro_rules! fields {
    ($($real:ty, $complex:ty);*) => {$(
        impl Field for $real {
            type Part = $real;
            #[inline(always)]
            fn of(part: $real) -> Self { part }
            #[inline(always)]
            fn re(self) -> $real { self }
            #[inline(always)]
            fn conjugate(self) -> Self { self }
            #[inline(always)]
            fn size(self) -> $real { self.abs() }
            #[inline(always)]
            fn over(self, divisor: Self) -> Self { self / divisor }
        }

        impl Field for $complex {
            type Part = $real;
            #[inline(always)]
            fn of(part: $real) -> Self { Complex::new(part, 0.0) }
            #[inline(always)]
            fn re(self) -> $real { self.re }
            #[inline(always)]
            fn conjugate(self) -> Self { self.conj() }
            #[inline(always)]
            fn size(self) -> $real { self.re.abs().max(self.im.abs()) }
            #[inline(always)]
            fn over(self, divisor: Self) -> Self {
                let unit = divisor / divisor.size();
                self * (unit.conj() / unit.norm_sqr()) / divisor.size()
            }
        }
    )*};
}
fields!(f32, Complex32; f64, Complex64);

/// Two rows of a panel, the earlier first.
#[inline(always)]
fn two_rows<T>(panel: &mut [T], lanes: usize, [first, second]: [usize; 2]) -> [&mut [T]; 2] {
    let (before, after) = panel.split_at_mut(second * lanes);
    [&mut before[first * lanes..][..lanes], &mut after[..lanes]]
}

/// `row -= factors · other`
#[inline(always)]
fn subtract<T: Field>(row: &mut [T], factors: &[T], other: &[T]) {
    for ((own, &factor), &other) in row.iter_mut().zip(factors).zip(other) {
        *own = *own - factor * other;
    }
}

#[inline(always)]
fn divide<T: Field>(row: &mut [T], divisors: &[T]) {
    for (own, &divisor) in row.iter_mut().zip(divisors) {
        *own = own.over(divisor);
    }
}

/// The matrices lie column by column. The solutions take the place of the right sides.
#[inline(always)]
pub fn solve<T: Field>(matrices: &mut [T], sides: &mut [T], n: usize) {
    let lanes = sides.len() / n;
    let (mut best, mut largest) =
        ([0u32; MOST_LANES as usize], [T::Part::zero(); MOST_LANES as usize]);
    let (best, largest) = (&mut best[..lanes], &mut largest[..lanes]);
    for k in 0..n - 1 {
        let (own, later) = matrices[k * n * lanes..].split_at_mut(n * lanes);
        best.fill(0);
        largest.fill(T::Part::zero());
        for (row, elements) in (0..).zip(own.chunks_exact(lanes)).skip(k) {
            for ((best, largest), element) in best.iter_mut().zip(&mut *largest).zip(elements) {
                let wins = element.size() > *largest;
                (*best, *largest) = if wins { (row, element.size()) } else { (*best, *largest) };
            }
        }
        macro_rules! swap_rows {
            ($column:expr) => {
                for row in k + 1..n {
                    let [pivots, others] = two_rows($column, lanes, [k, row]);
                    for ((pivot, other), &best) in pivots.iter_mut().zip(others).zip(&*best) {
                        (*pivot, *other) =
                            if best == row as u32 { (*other, *pivot) } else { (*pivot, *other) };
                    }
                }
            };
        }
        swap_rows!(own);
        for row in k + 1..n {
            let [pivots, factors] = two_rows(own, lanes, [k, row]);
            divide(factors, pivots);
        }
        for column in later.chunks_exact_mut(n * lanes).chain([&mut *sides]) {
            swap_rows!(column);
            for row in k + 1..n {
                let [pivots, elements] = two_rows(column, lanes, [k, row]);
                subtract(elements, &own[row * lanes..], pivots);
            }
        }
    }
    for (k, column) in matrices.chunks_exact(n * lanes).enumerate().rev() {
        divide(&mut sides[k * lanes..][..lanes], &column[k * lanes..]);
        for row in 0..k {
            let [side, unknown] = two_rows(sides, lanes, [row, k]);
            subtract(side, &column[row * lanes..], unknown);
        }
    }
}

/// Leaves the lower triangle of each matrix's Hermitian part, and zeros above it.
#[inline(always)]
pub fn lower_hermitian<T: Field>(matrices: &mut [T], n: usize) {
    let (lanes, one) = (matrices.len() / (n * n), T::Part::one());
    let half = T::of(one / (one + one));
    for column in 0..n {
        for element in &mut matrices[(column * n + column) * lanes..][..lanes] {
            *element = T::of(element.re());
        }
        for row in column + 1..n {
            let [lower, upper] = two_rows(matrices, lanes, [column * n + row, row * n + column]);
            for (lower, upper) in lower.iter_mut().zip(upper) {
                (*lower, *upper) =
                    (*lower * half + upper.conjugate() * half, T::of(T::Part::zero()));
            }
        }
    }
}

/// The matrices lie column by column, and their factors take their place.
#[inline(always)]
pub fn cholesky<T: Field>(matrices: &mut [T], n: usize) {
    lower_hermitian(matrices, n);
    let lanes = matrices.len() / (n * n);
    for k in 0..n {
        let (own, later) = matrices[k * n * lanes..].split_at_mut(n * lanes);
        for pivot in &mut own[k * lanes..][..lanes] {
            let is_definite = pivot.re() > T::Part::zero();
            *pivot = T::of(if is_definite { pivot.re().sqrt() } else { T::Part::nan() });
        }
        for row in k + 1..n {
            let [pivots, elements] = two_rows(own, lanes, [k, row]);
            divide(elements, pivots);
        }
        for (index, column) in (k + 1..).zip(later.chunks_exact_mut(n * lanes)) {
            let rows = column.chunks_exact_mut(lanes).zip(own.chunks_exact(lanes));
            for (elements, factors) in rows.skip(index) {
                for ((element, &factor), other) in
                    elements.iter_mut().zip(factors).zip(&own[index * lanes..])
                {
                    *element = *element - factor * other.conjugate();
                }
            }
        }
    }
}

/// Thomas's algorithm. The solutions take the place of the right sides.
#[inline(always)]
pub fn tridiagonal<T: Field>(
    [lower, upper]: [&[T]; 2],
    diagonal: &mut [T],
    sides: &mut [T],
    n: usize,
) {
    let lanes = sides.len() / n;
    for row in 1..n {
        let ([above, pivots], [known, own]) =
            (two_rows(diagonal, lanes, [row - 1, row]), two_rows(sides, lanes, [row - 1, row]));
        let (lower, upper) = (&lower[row * lanes..][..lanes], &upper[(row - 1) * lanes..][..lanes]);
        for lane in 0..lanes {
            let factor = lower[lane].over(above[lane]);
            (pivots[lane], own[lane]) =
                (pivots[lane] - factor * upper[lane], own[lane] - factor * known[lane]);
        }
    }
    divide(&mut sides[(n - 1) * lanes..], &diagonal[(n - 1) * lanes..]);
    for row in (0..n - 1).rev() {
        let [own, next] = two_rows(sides, lanes, [row, row + 1]);
        let (upper, pivots) = (&upper[row * lanes..][..lanes], &diagonal[row * lanes..][..lanes]);
        for lane in 0..lanes {
            own[lane] = (own[lane] - upper[lane] * next[lane]).over(pivots[lane]);
        }
    }
}
