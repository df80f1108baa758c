//! Many 1-D transforms of one kind and length, from strided memory to strided memory.

use super::pencils::Pencils;
use super::trig::TrigPencils;
use crate::memory::check_is_free;
use crate::{Result, lock};
use axloom_core::Precision;
use axloom_core::plan::FftKind;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, Weak};

/// A transform, and whether it takes many lines at a time.
type Key = (Shape, bool);

/// Every step and device that does the same transform shares its tables.
static IN_USE: LazyLock<Mutex<HashMap<Key, Weak<dyn Lines>>>> = LazyLock::new(Mutex::default);

/// The same stretch of several lines. Strides are in bytes.
#[derive(Clone, Copy)]
pub(super) struct StridedLines {
    /// The first element of the first line.
    pub start: *mut u8,
    pub len: usize,
    /// From one element of a line to the next.
    pub step: isize,
    /// From one line to the next.
    pub across: isize,
}

impl StridedLines {
    /// Those of a box of lines and their elements.
    pub fn strides(self) -> [i64; 2] {
        [self.across as i64, self.step as i64]
    }

    pub fn at(self, line: usize, element: usize) -> *mut u8 {
        self.start.wrapping_offset(line as isize * self.across + element as isize * self.step)
    }
}

/// What is known of where a stage's lines lie.
#[derive(Clone, Copy, Default)]
pub(super) struct Traffic {
    /// The source is unlikely to be in the cache.
    pub cold_source: bool,
    /// The target is too large to be worth keeping in the cache.
    pub cold_target: bool,
}

/// Lines to be transformed.
#[derive(Clone, Copy)]
pub(super) struct LineBatch<'a> {
    /// Each line is these stretches in a row.
    pub from: &'a [StridedLines],
    pub to: StridedLines,
    pub count: usize,
    pub traffic: Traffic,
}

pub(super) trait Lines: Send + Sync {
    fn scratch_bytes(&self) -> usize;

    /// # Safety
    /// The lines must be valid, and as long as the transform's input and output. A line may
    /// overlap only itself. `scratch` must be as long as was asked for, and aligned to 64.
    unsafe fn run(&self, batch: LineBatch, scratch: *mut u8);
}

/// One kind of 1-D transform.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    pub kind: FftKind,
    /// Of the signal; a half spectrum is shorter. It isn't 0.
    pub len: usize,
    /// The type of the real and imaginary parts.
    pub precision: Precision,
}

impl Shape {
    /// The numbers in an element of the input and of the output: 1 if real, and 2 if complex.
    pub fn parts(self) -> [usize; 2] {
        [FftKind::RealForward, FftKind::RealInverse]
            .map(|real| if self.kind == real || self.kind.is_trig() { 1 } else { 2 })
    }

    /// The elements in a line of the input and of the output.
    pub fn lens(self) -> [usize; 2] {
        let halved = [FftKind::RealInverse, FftKind::RealForward];
        halved.map(|kind| if self.kind == kind { self.len / 2 + 1 } else { self.len })
    }

    pub fn is_inverse(self) -> bool {
        matches!(self.kind, FftKind::Inverse | FftKind::RealInverse)
    }

    /// The most that rustfft takes while it makes its tables. What is left of the length after its
    /// small factors needs Bluestein's algorithm, whose inner transform is up to three times as long.
    pub fn table_bytes(self) -> u64 {
        if let FftKind::Trig(trig) = self.kind {
            // Its matrices are built in double precision, with up to six rows for each point.
            let inner = Shape {
                kind: FftKind::Forward,
                len: 2 * trig.half_period(self.len as u64) as usize,
                ..self
            };
            return inner.table_bytes() + 640 * self.len as u64;
        }
        let mut rough = self.len;
        for factor in [2, 3, 5, 7] {
            while rough.is_multiple_of(factor) {
                rough /= factor;
            }
        }
        (2 * self.len as u64 + 14 * rough as u64) * 2 * self.precision.bytes() as u64
    }

    fn pencils<T: rustfft::FftNum>(self) -> Arc<dyn Lines> {
        match self.kind {
            FftKind::Trig(trig) => Arc::new(TrigPencils::<T>::new(trig, self.len)),
            _ => Arc::new(Pencils::<T>::new(self)),
        }
    }

    /// `many` says that there are enough lines at a time to fill vectors.
    pub fn plan(self, many: bool) -> Result<Arc<dyn Lines>> {
        let mut in_use = lock(&IN_USE);
        if let Some(lines) = in_use.get(&(self, many)).and_then(Weak::upgrade) {
            return Ok(lines);
        }
        // rustfft aborts the process if it gets no memory.
        let len = self.len;
        check_is_free(self.table_bytes(), || format!("the tables of an FFT of {len} points"))?;
        let batched = many.then(|| super::batched::choices(self).next()).flatten();
        let lines = batched.unwrap_or_else(|| match self.precision {
            Precision::Single => self.pencils::<f32>(),
            Precision::Double => self.pencils::<f64>(),
            Precision::Half | Precision::Brain => unreachable!("the verifier admits no 16-bit FFT"),
        });
        in_use.retain(|_, lines| lines.strong_count() > 0);
        in_use.insert((self, many), Arc::downgrade(&lines));
        Ok(lines)
    }
}
