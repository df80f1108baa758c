//! Cosine and sine transforms, each as a complex FFT between two sparse real matrices.

use super::lines::{LineBatch, Lines};
use super::real;
use crate::strided::Move;
use axloom_core::plan::Trig;
use num_complex::{Complex, Complex64};
use rustfft::{Fft, FftNum, FftPlanner};
use std::f64::consts::PI;
use std::slice::from_raw_parts_mut;
use std::sync::Arc;

/// Each row is a sum of multiples of a few numbers, by their positions.
type Rows = Vec<smallvec::SmallVec<[(usize, f64); 4]>>;

/// A sparse matrix whose rows all have so many terms.
pub(super) struct Sparse<T> {
    pub terms: usize,
    pub entries: Vec<(u32, T)>,
}

/// The real and the imaginary part of each of the FFT's points, in turns, are a row of `before` and a column of `after`.
pub(super) struct Factors {
    before: Rows,
    after: Rows,
}

/// `exp(-πi · k / n)`
fn turn(k: usize, n: usize) -> Complex64 {
    Complex64::cis(-PI * k as f64 / n as f64)
}

/// The terms of `real(factor · z)`, for the FFT's point or mode `at`, or for its conjugate.
fn real_part(factor: Complex64, at: usize, conjugated: bool) -> [(usize, f64); 2] {
    [(2 * at, factor.re), (2 * at + 1, if conjugated { factor.im } else { -factor.im })]
}

/// With the signs of imaginary parts changed, since the transpose of an FFT is its conjugate.
fn transposed(rows: &Rows, columns: usize, rows_are_parts: bool) -> Rows {
    let mut turned = vec![smallvec::SmallVec::new(); columns];
    for (row, terms) in rows.iter().enumerate() {
        for &(column, factor) in terms {
            let is_imaginary = (if rows_are_parts { row } else { column }) % 2 == 1;
            turned[column].push((row, if is_imaginary { -factor } else { factor }));
        }
    }
    turned
}

impl Factors {
    pub fn new(trig: Trig, n: usize) -> Factors {
        let own = trig.unscaled();
        let mut factors = match (own.kind, own.sine) {
            (1, false) => {
                let point = |at: usize| Some((at.min(2 * n - 2 - at), 1.0));
                Factors::of_reals(2 * n - 2, point, (0..n).map(|k| (k, Complex64::ONE)))
            }
            (1, true) => {
                let point = |at: usize| match at {
                    _ if at.is_multiple_of(n + 1) => None,
                    _ => Some(if at <= n { (at - 1, 1.0) } else { (2 * n + 1 - at, -1.0) }),
                };
                Factors::of_reals(2 * n + 2, point, (1..=n).map(|k| (k, Complex64::I)))
            }
            (4, _) => Factors::fourth_cosine(n),
            // J. Makhoul's order (1980): the even points, and then the odd ones backwards.
            _ => {
                let point =
                    |at: usize| Some((if 2 * at < n { 2 * at } else { 2 * (n - at) - 1 }, 1.0));
                Factors::of_reals(n, point, (0..n).map(|k| (k, 2.0 * turn(k, 2 * n))))
            }
        };
        if own.sine && own.kind > 1 {
            factors
                .before
                .iter_mut()
                .flatten()
                .filter(|term| term.0 % 2 == 1)
                .for_each(|term| term.1 *= -1.0);
            factors.after.reverse();
        }
        if own.kind == 3 {
            let (before, after) = (
                transposed(&factors.after, factors.before.len(), false),
                transposed(&factors.before, n, true),
            );
            factors = Factors { before, after };
            let end = own.single_ends(n as u64)[0] as usize;
            factors
                .before
                .iter_mut()
                .flatten()
                .filter(|term| term.0 == end)
                .for_each(|term| term.1 /= 2.0);
        }
        factors
    }

    /// The real parts of multiples of some modes of a real sequence. One of even length is taken in pairs.
    fn of_reals(
        len: usize,
        point: impl Fn(usize) -> Option<(usize, f64)>,
        modes: impl Iterator<Item = (usize, Complex64)>,
    ) -> Factors {
        if len % 2 == 1 {
            let before =
                (0..2 * len).map(|at| point(at / 2).filter(|_| at % 2 == 0).into_iter().collect());
            let after = modes.map(|(k, factor)| real_part(factor, k, false).into_iter().collect());
            return Factors { before: before.collect(), after: after.collect() };
        }
        let (half, before) = (len / 2, (0..len).map(|at| point(at).into_iter().collect()));
        let after = modes.map(|(k, factor)| {
            let twiddle = Complex64::I * turn(k, half);
            let own = real_part(factor * (1.0 - twiddle) / 2.0, k % half, false);
            let mirrored = real_part(factor * (1.0 + twiddle) / 2.0, (len - k) % half, true);
            own.into_iter().chain(mirrored).collect()
        });
        Factors { before: before.collect(), after: after.collect() }
    }

    fn fourth_cosine(n: usize) -> Factors {
        let (mut before, mut after) = (Rows::new(), vec![smallvec::SmallVec::new(); n]);
        if n % 2 == 1 {
            for (j, after) in after.iter_mut().enumerate() {
                before.extend(
                    [turn(j, 2 * n).re, turn(j, 2 * n).im].map(|part| [(j, part)][..].into()),
                );
                after.extend(real_part(2.0 * turn(2 * j + 1, 4 * n), j, false));
            }
            before.resize(4 * n, Default::default());
            return Factors { before, after };
        }
        for m in 0..n / 2 {
            let ([even, odd], w, v) =
                ([2 * m, n - 1 - 2 * m], turn(4 * m + 1, 4 * n), 2.0 * turn(m, n));
            before.extend(
                [[(even, w.re), (odd, -w.im)], [(even, w.im), (odd, w.re)]]
                    .map(|row| row[..].into()),
            );
            after[even].extend(real_part(v, m, false));
            after[odd].extend(real_part(Complex64::I * v, m, false));
        }
        Factors { before, after }
    }

    /// The points of the FFT.
    pub fn len(&self) -> usize {
        self.before.len() / 2
    }

    /// The two matrices, for an FFT that leaves mode `k` at `place(k)`.
    pub fn matrices<T: FftNum>(
        &self,
        scale: f64,
        place: impl Fn(usize) -> usize,
    ) -> [Sparse<T>; 2] {
        let sparse = |rows: &Rows, entry: &dyn Fn(usize, f64) -> (usize, f64)| {
            let merged = Vec::from_iter(rows.iter().cloned().map(|mut row| {
                row.sort_by_key(|term| term.0);
                row.dedup_by(|term, same| (term.0 == same.0).then(|| same.1 += term.1).is_some());
                row
            }));
            let terms = merged.iter().map(|row| row.len()).max().unwrap_or(0).next_power_of_two();
            let padded =
                merged.into_iter().flat_map(|row| row.into_iter().chain([(0, 0.0); 4]).take(terms));
            let entries = padded
                .map(|(at, factor)| entry(at, factor))
                .map(|(at, factor)| (at as u32, real(factor)));
            Sparse { terms, entries: entries.collect() }
        };
        [
            sparse(&self.before, &|at, factor| (at, factor)),
            sparse(&self.after, &|at, factor| (2 * place(at / 2) + at % 2, scale * factor)),
        ]
    }
}

impl<T: FftNum> Sparse<T> {
    fn apply(&self, from: &[T], to: &mut [T]) {
        for (to, row) in to.iter_mut().zip(self.entries.chunks_exact(self.terms)) {
            *to = row.iter().fold(T::zero(), |sum, &(at, factor)| sum + from[at as usize] * factor);
        }
    }
}

/// Transforms a few lines of any length at a time, with rustfft.
pub(super) struct TrigPencils<T> {
    len: usize,
    rows: usize,
    matrices: [Sparse<T>; 2],
    fft: Arc<dyn Fft<T>>,
}

impl<T: FftNum> TrigPencils<T> {
    pub fn new(trig: Trig, len: usize) -> TrigPencils<T> {
        let factors = Factors::new(trig, len);
        let (matrices, fft) = (
            factors.matrices(trig.scale(len as u64), |k| k),
            FftPlanner::new().plan_fft_forward(factors.len()),
        );
        TrigPencils { len, rows: ((1 << 16) / len).clamp(1, 16), matrices, fft }
    }

    /// The points of the FFT, and then its own scratch. The gathered lines follow.
    fn complex_len(&self) -> usize {
        self.fft.len() + self.fft.get_inplace_scratch_len()
    }
}

impl<T: FftNum> Lines for TrigPencils<T> {
    fn scratch_bytes(&self) -> usize {
        (2 * self.complex_len() + self.rows * self.len) * size_of::<T>()
    }

    unsafe fn run(&self, LineBatch { from, to, count, .. }: LineBatch, scratch: *mut u8) {
        let (width, points) = (size_of::<T>(), self.fft.len());
        let (gathered, dense) = (
            scratch.wrapping_add(2 * self.complex_len() * width),
            [(self.len * width) as i64, width as i64],
        );
        for first in (0..count).step_by(self.rows) {
            let (rows, mut filled) = (self.rows.min(count - first), gathered);
            // SAFETY: the caller vouches for the lines, and each slice lies in a part of the scratch that nothing else then uses.
            unsafe {
                for side in from {
                    Move::new(
                        (side.at(first, 0), &side.strides()),
                        (filled, &dense),
                        &[rows as u64, side.len as u64],
                    )
                    .copy(width);
                    filled = filled.add(side.len * width);
                }
                for line in
                    from_raw_parts_mut(gathered.cast::<T>(), rows * self.len).chunks_mut(self.len)
                {
                    self.matrices[0].apply(line, from_raw_parts_mut(scratch.cast(), 2 * points));
                    let (own, spare) =
                        from_raw_parts_mut(scratch.cast::<Complex<T>>(), self.complex_len())
                            .split_at_mut(points);
                    self.fft.process_with_scratch(own, spare);
                    self.matrices[1].apply(from_raw_parts_mut(scratch.cast(), 2 * points), line);
                }
                Move::new(
                    (gathered, &dense),
                    (to.at(first, 0), &to.strides()),
                    &[rows as u64, to.len as u64],
                )
                .copy(width);
            }
        }
    }
}
