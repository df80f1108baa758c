//! Transforms of any length, by rustfft and realfft, on a few lines that are gathered into rows.

use super::lines::{LineBatch, Lines, Shape};
use crate::strided::Move;
use axloom_core::plan::FftKind;
use num_complex::Complex;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::{Fft, FftNum, FftPlanner};
use std::slice::from_raw_parts_mut;
use std::sync::Arc;

/// The bytes of the rows that are gathered at a time, unless one line is longer.
const BATCH_BYTES: usize = 256 << 10;
const MOST_ROWS: usize = 16;

enum Engine<T> {
    Complex(Arc<dyn Fft<T>>),
    FromReal(Arc<dyn RealToComplex<T>>),
    ToReal(Arc<dyn ComplexToReal<T>>),
}

pub(super) struct Pencils<T> {
    shape: Shape,
    engine: Engine<T>,
    rows: usize,
    /// The bytes from one gathered row to the next.
    pitch: usize,
    /// The elements of the engine's own scratch.
    spare: usize,
}

impl<T: FftNum> Pencils<T> {
    pub fn new(shape: Shape) -> Pencils<T> {
        let engine = match shape.kind {
            FftKind::Forward => Engine::Complex(FftPlanner::new().plan_fft_forward(shape.len)),
            FftKind::Inverse => Engine::Complex(FftPlanner::new().plan_fft_inverse(shape.len)),
            FftKind::RealForward => {
                Engine::FromReal(RealFftPlanner::new().plan_fft_forward(shape.len))
            }
            FftKind::RealInverse => {
                Engine::ToReal(RealFftPlanner::new().plan_fft_inverse(shape.len))
            }
            FftKind::Trig(_) => unreachable!("a cosine or sine transform has pencils of its own"),
        };
        let spare = match &engine {
            Engine::Complex(fft) => fft.get_inplace_scratch_len(),
            Engine::FromReal(fft) => fft.get_scratch_len(),
            Engine::ToReal(fft) => fft.get_scratch_len(),
        };
        let pitch = super::padded(shape.lens()[0].min(shape.lens()[1]) * size_of::<Complex<T>>());
        Pencils { shape, engine, rows: (BATCH_BYTES / pitch).clamp(1, MOST_ROWS), pitch, spare }
    }

    /// Where the output's rows begin in the scratch, and where the engine's own scratch does.
    fn offsets(&self) -> [usize; 2] {
        let batch = self.rows * self.pitch;
        if matches!(self.engine, Engine::Complex(_)) { [0, batch] } else { [batch, 2 * batch] }
    }

    unsafe fn transform(&self, input: *mut u8, output: *mut u8, spare: *mut u8) {
        let (n, modes) = (self.shape.len, self.shape.len / 2 + 1);
        // SAFETY: each is a row of the scratch that is long enough, and no two in use overlap.
        unsafe {
            let spare = from_raw_parts_mut(spare.cast(), self.spare);
            let outcome = match &self.engine {
                Engine::Complex(fft) => {
                    fft.process_with_scratch(from_raw_parts_mut(input.cast(), n), spare);
                    Ok(())
                }
                Engine::FromReal(fft) => {
                    let spectrum = from_raw_parts_mut(output.cast(), modes);
                    fft.process_with_scratch(from_raw_parts_mut(input.cast(), n), spectrum, spare)
                }
                Engine::ToReal(fft) => {
                    let spectrum = from_raw_parts_mut(input.cast::<Complex<T>>(), modes);
                    spectrum[0].im = T::zero();
                    spectrum[if n.is_multiple_of(2) { n / 2 } else { 0 }].im = T::zero();
                    fft.process_with_scratch(spectrum, from_raw_parts_mut(output.cast(), n), spare)
                }
            };
            outcome.expect("the lengths are those that were planned");
            if self.shape.is_inverse() {
                let scale = super::real::<T>(1.0 / n as f64);
                let parts = from_raw_parts_mut(output.cast::<T>(), n * self.shape.parts()[1]);
                parts.iter_mut().for_each(|part| *part = *part * scale);
            }
        }
    }
}

impl<T: FftNum> Lines for Pencils<T> {
    fn scratch_bytes(&self) -> usize {
        self.offsets()[1] + self.spare * size_of::<Complex<T>>()
    }

    unsafe fn run(&self, LineBatch { from, to, count, .. }: LineBatch, scratch: *mut u8) {
        let [output, spare] = self.offsets().map(|offset| scratch.wrapping_add(offset));
        let [read, written] = self.shape.parts().map(|parts| parts * size_of::<T>());
        let in_rows = |width: usize| [self.pitch as i64, width as i64];
        for first in (0..count).step_by(self.rows) {
            let rows = self.rows.min(count - first);
            let mut gathered = scratch;
            // SAFETY: the caller vouches for the lines, and the rows lie in the scratch.
            unsafe {
                for side in from {
                    let extents = [rows as u64, side.len as u64];
                    Move::new(
                        (side.at(first, 0), &side.strides()),
                        (gathered, &in_rows(read)),
                        &extents,
                    )
                    .copy(read);
                    gathered = gathered.add(side.len * read);
                }
                for row in (0..rows).map(|row| row * self.pitch) {
                    self.transform(scratch.add(row), output.add(row), spare);
                }
                let extents = [rows as u64, to.len as u64];
                Move::new((output, &in_rows(written)), (to.at(first, 0), &to.strides()), &extents)
                    .copy(written);
            }
        }
    }
}
