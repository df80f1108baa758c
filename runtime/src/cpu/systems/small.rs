//! Many small systems at once. Each of their elements is a row of a panel, with a lane for each system.
//!
//! Nothing branches on a value, so the loops over the lanes are vectorised, and no system affects another.

use num_complex::{Complex, Complex32, Complex64};
use rustfft::num_traits::{Float, One, Zero};
use std::array::from_fn;
use std::hint::select_unpredictable as select;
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

#[inline(always)]
fn divide<T: Field>(row: &mut [T], divisors: &[T]) {
    for (own, &divisor) in row.iter_mut().zip(divisors) {
        *own = own.over(divisor);
    }
}

/// The matrices lie row by row. The solutions take the place of the right sides.
#[inline(always)]
pub fn solve<T: Field>(matrices: &[T], sides: &mut [T], n: usize) {
    match n {
        2 => solve_unrolled::<T, 2>(matrices, sides),
        3 => solve_unrolled::<T, 3>(matrices, sides),
        4 => solve_unrolled::<T, 4>(matrices, sides),
        _ => solve_in_groups(matrices, sides, n),
    }
}

/// A whole system stays in registers, and the loop over the systems is vectorised.
#[inline(always)]
fn solve_unrolled<T: Field, const N: usize>(matrices: &[T], sides: &mut [T]) {
    let lanes = sides.len() / N;
    let elements: [[&[T]; N]; N] =
        from_fn(|row| from_fn(|column| &matrices[(row * N + column) * lanes..][..lanes]));
    let mut rows = sides.chunks_exact_mut(lanes);
    let sides: [&mut [T]; N] = from_fn(|_| &mut rows.next().expect("a side has N rows")[..lanes]);
    for lane in 0..lanes {
        let mut rows = [[sides[0][lane]]; 20];
        for row in 0..N {
            for column in 0..N {
                rows[row * (N + 1) + column] = [elements[row][column][lane]];
            }
            rows[row * (N + 1) + N] = [sides[row][lane]];
        }
        macro_rules! steps {
            ($step:ident: $($k:literal)*) => { $(if $k < N { $step(&mut rows, N, $k) })* };
        }
        steps!(eliminate: 0 1 2 3);
        steps!(substitute: 3 2 1 0);
        for row in 0..N {
            [sides[row][lane]] = rows[row * (N + 1) + N];
        }
    }
}

/// Each step takes a few systems, as short vectors.
#[inline(always)]
fn solve_in_groups<T: Field>(matrices: &[T], sides: &mut [T], n: usize) {
    const GROUP: usize = 8;
    let (lanes, mut rows) = (sides.len() / n, vec![[T::of(T::Part::one()); GROUP]; n * (n + 1)]);
    for first in (0..lanes).step_by(GROUP) {
        let copy = |to: &mut [T], from: &[T]| match lanes - first {
            GROUP.. => to[..GROUP].copy_from_slice(&from[..GROUP]),
            count => to[..count].copy_from_slice(&from[..count]),
        };
        for (row, elements) in rows.chunks_exact_mut(n + 1).enumerate() {
            for column in 0..n {
                copy(&mut elements[column], &matrices[(row * n + column) * lanes + first..]);
            }
            copy(&mut elements[n], &sides[row * lanes + first..]);
        }
        for k in 0..n {
            eliminate(&mut rows, n, k);
        }
        for k in (0..n).rev() {
            substitute(&mut rows, n, k);
            copy(&mut sides[k * lanes + first..], &rows[k * (n + 1) + n]);
        }
    }
}

/// A step of Gaussian elimination with row pivoting. Each of the `n` rows ends with its right side.
#[inline(always)]
fn eliminate<T: Field, const LANES: usize>(rows: &mut [[T; LANES]], n: usize, k: usize) {
    let at = |row: usize, column: usize| row * (n + 1) + column;
    // Each later row that beats the pivot so far changes places with it.
    for row in k + 1..n {
        let (best, own) = (rows[at(k, k)], rows[at(row, k)]);
        let wins: [bool; LANES] = from_fn(|lane| own[lane].size() > best[lane].size());
        for column in k..n + 1 {
            let (upper, lower) = (rows[at(k, column)], rows[at(row, column)]);
            rows[at(k, column)] = from_fn(|lane| select(wins[lane], lower[lane], upper[lane]));
            rows[at(row, column)] = from_fn(|lane| select(wins[lane], upper[lane], lower[lane]));
        }
    }
    let pivot = rows[at(k, k)];
    for row in k + 1..n {
        let own = rows[at(row, k)];
        let factor: [T; LANES] = from_fn(|lane| own[lane].over(pivot[lane]));
        for column in k + 1..n + 1 {
            let (upper, lower) = (rows[at(k, column)], rows[at(row, column)]);
            rows[at(row, column)] = from_fn(|lane| lower[lane] - factor[lane] * upper[lane]);
        }
    }
}

/// Finds an unknown of a triangular system, and takes it out of the rows above.
#[inline(always)]
fn substitute<T: Field, const LANES: usize>(rows: &mut [[T; LANES]], n: usize, k: usize) {
    let at = |row: usize, column: usize| row * (n + 1) + column;
    let (side, pivot) = (rows[at(k, n)], rows[at(k, k)]);
    let unknown = from_fn(|lane| side[lane].over(pivot[lane]));
    rows[at(k, n)] = unknown;
    for row in 0..k {
        let (side, factor) = (rows[at(row, n)], rows[at(row, k)]);
        rows[at(row, n)] = from_fn(|lane| side[lane] - factor[lane] * unknown[lane]);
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
                    *element -= factor * other.conjugate();
                }
            }
        }
    }
}

/// The solutions take the place of the right sides.
#[inline(always)]
pub fn tridiagonal<T: Field>(outer: [&[T]; 2], diagonal: &mut [T], sides: &mut [T], n: usize) {
    const GROUP: usize = 16;
    let lanes = sides.len() / n;
    for first in (0..lanes / GROUP).map(|nth| nth * GROUP) {
        thomas::<T, GROUP>(outer, diagonal, sides, (first, lanes));
    }
    for lane in lanes / GROUP * GROUP..lanes {
        thomas::<T, 1>(outer, diagonal, sides, (lane, lanes));
    }
}

/// Thomas's algorithm on a few neighbouring lanes. What a row takes from the one before stays in registers.
#[inline(always)]
fn thomas<T: Field, const LANES: usize>(
    [lower, upper]: [&[T]; 2],
    diagonal: &mut [T],
    sides: &mut [T],
    (first, pitch): (usize, usize),
) {
    let read = |panel: &[T], at: usize| -> [T; LANES] {
        *panel[at..].first_chunk().expect("the lanes lie in the row")
    };
    let rows = (first..sides.len()).step_by(pitch);
    let (mut pivots, mut known) = (read(diagonal, first), read(sides, first));
    for at in rows.clone().skip(1) {
        let (lower, upper) = (read(lower, at), read(upper, at - pitch));
        let factors: [T; LANES] = from_fn(|lane| lower[lane].over(pivots[lane]));
        let (own, side) = (read(diagonal, at), read(sides, at));
        pivots = from_fn(|lane| own[lane] - factors[lane] * upper[lane]);
        known = from_fn(|lane| side[lane] - factors[lane] * known[lane]);
        diagonal[at..][..LANES].copy_from_slice(&pivots);
        sides[at..][..LANES].copy_from_slice(&known);
    }
    for (nth, at) in rows.rev().enumerate() {
        let (upper, pivots, side) = (read(upper, at), read(diagonal, at), read(sides, at));
        if nth > 0 {
            known = from_fn(|lane| side[lane] - upper[lane] * known[lane]);
        }
        known = from_fn(|lane| known[lane].over(pivots[lane]));
        sides[at..][..LANES].copy_from_slice(&known);
    }
}
