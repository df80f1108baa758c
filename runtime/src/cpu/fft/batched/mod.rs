//! Transforms as many lines at once as a vector has lanes.
//!
//! The butterflies then need no shuffles, and lines that lie side by side need no transposition.

mod butterflies;
mod transfer;

use super::lines::{LineBatch, Lines, Shape, StridedLines};
use super::real;
use super::trig::{Factors, Sparse};
use crate::strided::simd::{Vector, fence};
use axloom_core::plan::{FftKind, Trig};
use butterflies::{Mirror, Pair, Round, position, root, rounds, transform};
use num_complex::Complex;
use std::sync::Arc;
use transfer::{Batch, Lookahead};

/// A longer line's work area would leave the second cache.
const LONGEST: usize = 4096;
/// Lines that lie side by side in main memory go in batches whose work areas take this much, so
/// that each visit to a page moves many cache lines.
const BATCH_BYTES: usize = 288 << 10;
const MOST_GROUPS: usize = 9;

type LinesFn<V> = unsafe fn(&BatchedFft<V>, LineBatch, *mut u8);

struct BatchedFft<V: Vector> {
    shape: Shape,
    /// The length of the complex transform inside.
    len: usize,
    rounds: Vec<Round<V::Real>>,
    mirrors: Vec<Mirror<V::Real>>,
    /// For each number of the output, its vector in the work area.
    order: Vec<u32>,
    scale: V::Real,
    /// For a cosine or sine transform, what comes before and after the complex one.
    matrices: Option<[Sparse<V::Real>; 2]>,
    groups: usize,
    /// [`BatchedFft::lines`], compiled for the vector's instructions.
    entry: LinesFn<V>,
}

/// The ways in which this CPU can do a transform, the fastest first.
#[cfg(target_arch = "x86_64")]
pub(super) fn choices(shape: Shape) -> impl Iterator<Item = Arc<dyn Lines>> {
    use crate::strided::simd::x86::{F32x8, F32x16, F64x4, F64x8, has_avx2, has_avx512};
    macro_rules! choice {
        ($features:literal, $single:ty, $double:ty) => {{
            #[target_feature(enable = $features)]
            unsafe fn entry<V: Vector>(this: &BatchedFft<V>, batch: LineBatch, scratch: *mut u8) {
                // SAFETY: the caller vouches for all of it.
                unsafe { this.lines(batch, scratch) }
            }
            match shape.precision {
                axloom_core::Precision::Single => BatchedFft::<$single>::plan(shape, entry),
                axloom_core::Precision::Double => BatchedFft::<$double>::plan(shape, entry),
                axloom_core::Precision::Half | axloom_core::Precision::Brain => None,
            }
        }};
    }
    (0..2).filter_map(move |rank| match rank {
        0 if has_avx512() => choice!("avx512f", F32x16, F64x8),
        1 if has_avx2() => choice!("avx2,fma", F32x8, F64x4),
        _ => None,
    })
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) fn choices(_: Shape) -> impl Iterator<Item = Arc<dyn Lines>> {
    std::iter::empty()
}

impl<V: Vector> BatchedFft<V> {
    fn plan(shape: Shape, entry: LinesFn<V>) -> Option<Arc<dyn Lines>> {
        if let FftKind::Trig(trig) = shape.kind {
            return Self::plan_trig(shape, trig, entry);
        }
        let (n, is_real) = (shape.len, shape.parts() != [2, 2]);
        let len = if is_real { n / 2 } else { n };
        if len > LONGEST || (is_real && n % 2 == 1) {
            return None;
        }
        let rounds = rounds(len)?;
        // The inverse transform is the forward one, read backwards.
        let place = |k: usize| match shape.is_inverse() {
            true => position(&rounds, (len - k) % len),
            false if k == len => len,
            false => position(&rounds, k),
        };
        let mirror = |k: usize| {
            let w = root::<V::Real>(k, n);
            let twiddle = Complex::new(w.im, -w.re);
            match shape.kind {
                FftKind::RealInverse => {
                    Mirror { mode: k, image: [len - k; 2], twiddle: twiddle.conj() }
                }
                _ => Mirror {
                    mode: place(k),
                    image: [place((len - k) % len), place(len - k)],
                    twiddle,
                },
            }
        };
        let numbers = shape.lens()[1] * shape.parts()[1];
        let scale = match shape.kind {
            FftKind::Forward | FftKind::Trig(_) => 1.0,
            FftKind::RealForward => 0.5,
            FftKind::Inverse | FftKind::RealInverse => 1.0 / n as f64,
        };
        Some(Arc::new(BatchedFft {
            shape,
            len,
            mirrors: (0..if is_real { len / 2 + 1 } else { 0 }).map(mirror).collect(),
            order: (0..numbers).map(|j| (2 * place(j / 2) + j % 2) as u32).collect(),
            rounds,
            scale: real(scale),
            matrices: None,
            groups: (BATCH_BYTES / (len * size_of::<Pair<V>>())).clamp(1, MOST_GROUPS),
            entry,
        }))
    }

    fn plan_trig(shape: Shape, trig: Trig, entry: LinesFn<V>) -> Option<Arc<dyn Lines>> {
        let factors = (shape.len <= 2 * LONGEST).then(|| Factors::new(trig, shape.len))?;
        let rounds = rounds(factors.len()).filter(|_| factors.len() <= LONGEST)?;
        Some(Arc::new(BatchedFft {
            shape,
            len: factors.len(),
            mirrors: Vec::new(),
            order: (0..shape.len as u32).collect(),
            matrices: Some(
                factors.matrices(trig.scale(shape.len as u64), |k| position(&rounds, k)),
            ),
            rounds,
            scale: real(1.0),
            groups: (BATCH_BYTES / (shape.len * size_of::<V>())).clamp(1, MOST_GROUPS),
            entry,
        }))
    }

    /// The vectors of a work area, which has room for one more mode.
    fn pitch(&self) -> usize {
        if self.matrices.is_some() { self.shape.len + 1 } else { 2 * (self.len + 1) }
    }

    #[inline(always)]
    unsafe fn lines(&self, given: LineBatch, scratch: *mut u8) {
        let LineBatch { from, to, count, traffic } = given;
        let [read, written] = self.shape.parts();
        let is_side_by_side = |side: StridedLines| side.across < side.step;
        let is_batched = (traffic.cold_source && is_side_by_side(from[0]))
            || (traffic.cold_target && is_side_by_side(to));
        let batches = count.div_ceil(V::LANES * if is_batched { self.groups } else { 1 });
        let at_once = count.div_ceil(batches).next_multiple_of(V::LANES);
        let row = (self.shape.lens()[0] * read * size_of::<V::Real>()) as isize;
        let is_dense = traffic.cold_source && from[0].across == row;
        for first in (0..count).step_by(at_once) {
            let lines = at_once.min(count - first);
            let batch = Batch::<V> { work: scratch.cast(), pitch: self.pitch(), first, lines };
            let next = if is_dense { lines * row as usize } else { 0 };
            let mut ahead = Lookahead::over(from[0].at(first + lines, 0), next);
            // SAFETY: the caller vouches for the lines, and the scratch has all the work areas.
            unsafe {
                let mut loaded = 0;
                for &side in from {
                    batch.load(side, read, loaded);
                    loaded += side.len * read;
                }
                for (work, ..) in batch.groups() {
                    // The points of a cosine or sine transform's FFT lie after all the work areas.
                    let mut line = work;
                    if let Some([before, _]) = &self.matrices {
                        line = batch.work.add(self.groups * self.pitch());
                        multiply(before, work, line);
                    }
                    self.compute(line.cast(), &mut ahead);
                    if let Some([_, after]) = &self.matrices {
                        multiply(after, line, work);
                    }
                }
                batch.store(to, written, &self.order, self.scale, traffic.cold_target);
            }
        }
        if traffic.cold_target {
            fence();
        }
    }

    #[inline(always)]
    unsafe fn compute(&self, line: *mut Pair<V>, ahead: &mut Lookahead) {
        // SAFETY: the caller vouches for the work area.
        unsafe {
            if self.shape.kind == FftKind::RealInverse {
                let zero = V::splat(real(0.0));
                ((*line).im, (*line.add(self.len)).im) = (zero, zero);
                for mirror in &self.mirrors {
                    mirror.run(line);
                }
            }
            transform(&self.rounds, line, self.len, ahead);
            if self.shape.kind == FftKind::RealForward {
                for mirror in &self.mirrors {
                    mirror.run(line);
                }
            }
        }
    }
}

/// # Safety
/// The CPU must have the vector's instructions, and there must be a vector for each column and each row.
#[inline(always)]
unsafe fn multiply<V: Vector>(matrix: &Sparse<V::Real>, from: *const V, to: *mut V) {
    macro_rules! rows_of {
        ($terms:literal) => {
            for (nth, [first, rest @ ..]) in
                matrix.entries.as_chunks::<$terms>().0.iter().enumerate()
            {
                let mut sum = from.add(first.0 as usize).read().mul(V::splat(first.1));
                for &(at, factor) in rest {
                    sum = sum.add_product(from.add(at as usize).read(), V::splat(factor));
                }
                to.add(nth).write(sum);
            }
        };
    }
    // SAFETY: as the caller says.
    unsafe {
        match matrix.terms {
            1 => rows_of!(1),
            2 => rows_of!(2),
            4 => rows_of!(4),
            terms => unreachable!("no row has {terms} terms"),
        }
    }
}

impl<V: Vector> Lines for BatchedFft<V> {
    fn scratch_bytes(&self) -> usize {
        let points = if self.matrices.is_some() { 2 * self.len } else { 0 };
        (self.groups * self.pitch() + points) * size_of::<V>()
    }

    unsafe fn run(&self, batch: LineBatch, scratch: *mut u8) {
        // SAFETY: it was planned for this CPU, and the caller vouches for the memory.
        unsafe { (self.entry)(self, batch, scratch) }
    }
}
