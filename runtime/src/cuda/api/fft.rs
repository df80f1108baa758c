//! cuFFT. It has NumPy's signs, and scales nothing.
//!
//! The runtime also assumes this of it, from its release notes and from what others quote of its guide:
//! - A complex-to-real transform overwrites its input and needs symmetric modes, so it gets a copy whose end
//!   modes are made so. No other kind touches its input.
//! - Real transforms are dense, out of place, and aligned as complex numbers.
//! - Plans take 64-bit sizes.
//! - Two threads may not use a plan at once, so each device has its own.

use super::Gpu;
use super::driver::runnable;
use super::library::{Library, Status, call};
use crate::{Error, Result};
use axloom_core::Precision;
use axloom_core::plan::FftKind;
use cudarc::cufft::sys::{self, cufftType as Type};
use std::ptr::null_mut;
use std::sync::OnceLock;

pub(super) static LIBRARY: Library = Library {
    name: "cuFFT",
    files: || runnable(&["libcufft.so.12", "libcufft.so.11"]),
    newest: "cufftMakePlanMany64",
    describe,
    opened: OnceLock::new(),
};

/// cuFFT has no function for this.
fn describe(status: Status) -> Option<String> {
    let why = match status {
        2 => "out of memory",
        4 => "a parameter is invalid",
        5 => "an internal error",
        6 => "the GPU couldn't run the transform",
        7 => "the library couldn't start",
        8 | 14 | 16 => "it doesn't support these sizes",
        17..=19 => "NVRTC or nvJitLink, which it loads, is missing or has failed",
        _ => return None,
    };
    Some(why.to_owned())
}

/// A batch of transforms.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(in crate::cuda) struct FftLayout {
    pub kind: FftKind,
    /// The real type.
    pub precision: Precision,
    /// At most three, the outermost first. A real transform is along the last, and counts reals.
    pub lengths: Vec<i64>,
    pub batch: i64,
    /// For the input and the output: `None` if they are dense, one after the other. Else the batch is
    /// contiguous, and this is the stride of the one complex axis, in elements.
    pub strides: [Option<i64>; 2],
}

pub(in crate::cuda) struct Fft {
    gpu: &'static Gpu,
    plan: sys::cufftHandle,
    ty: Type,
    direction: i32,
    pub work_bytes: usize,
}

impl Fft {
    pub fn new(gpu: &'static Gpu, mut layout: FftLayout) -> Result<Fft> {
        let [single, double] = match layout.kind {
            FftKind::Forward | FftKind::Inverse => [Type::CUFFT_C2C, Type::CUFFT_Z2Z],
            FftKind::RealForward => [Type::CUFFT_R2C, Type::CUFFT_D2Z],
            FftKind::RealInverse => [Type::CUFFT_C2R, Type::CUFFT_Z2D],
            FftKind::Trig(_) => unreachable!("a GPU's plan has no cosine or sine transform"),
        };
        let ty = match layout.precision {
            Precision::Single => single,
            Precision::Double => double,
            Precision::Half | Precision::Brain => unreachable!("the verifier admits no 16-bit FFT"),
        };
        let direction = if layout.kind == FftKind::Inverse { 1 } else { -1 };
        let length = layout.lengths[0];
        let (rank, n, batch) =
            (layout.lengths.len() as i32, layout.lengths.as_mut_ptr(), layout.batch);
        // With no embedding, cuFFT takes dense transforms one after the other, whatever the strides.
        let embed = if layout.strides == [None; 2] { null_mut() } else { n };
        let [from, to] = layout.strides.map(|it| it.map_or((1, length), |stride| (stride, 1)));
        let (stream, mut plan) = (gpu.enter()?, 0);
        // SAFETY: the lengths outlive the calls.
        unsafe {
            call!(cufftCreate(&mut plan))?;
            let mut fft = Fft { gpu, plan, ty, direction, work_bytes: 0 };
            let work = &mut fft.work_bytes;
            call!(cufftSetAutoAllocation(plan, 0))?;
            call!(cufftMakePlanMany64(
                plan, rank, n, embed, from.0, from.1, embed, to.0, to.1, ty, batch, work
            ))
            .map_err(|why| {
                let lengths = &layout.lengths;
                Error::resources(format!("cannot plan {batch} FFTs of lengths {lengths:?}: {why}"))
            })?;
            call!(cufftSetStream(plan, stream.cast()))?;
            Ok(fft)
        }
    }

    /// A `RealInverse` overwrites its source, and needs the first and the middle modes to be symmetric.
    ///
    /// # Safety
    /// The addresses must be of this GPU's memory, and aligned as complex numbers. Only a complex
    /// transform may be in place. No other thread may use the plan meanwhile.
    pub unsafe fn run(&self, from: *mut u8, to: *mut u8, work: *mut u8) -> Result<()> {
        let (plan, direction) = (self.plan, self.direction);
        self.gpu.enter()?;
        // SAFETY: as the caller says.
        unsafe {
            call!(cufftSetWorkArea(plan, work.cast()))?;
            match self.ty {
                Type::CUFFT_C2C => call!(cufftExecC2C(plan, from.cast(), to.cast(), direction)),
                Type::CUFFT_Z2Z => call!(cufftExecZ2Z(plan, from.cast(), to.cast(), direction)),
                Type::CUFFT_R2C => call!(cufftExecR2C(plan, from.cast(), to.cast())),
                Type::CUFFT_D2Z => call!(cufftExecD2Z(plan, from.cast(), to.cast())),
                Type::CUFFT_C2R => call!(cufftExecC2R(plan, from.cast(), to.cast())),
                Type::CUFFT_Z2D => call!(cufftExecZ2D(plan, from.cast(), to.cast())),
            }
        }
    }
}

impl Drop for Fft {
    fn drop(&mut self) {
        // SAFETY: none of its work is queued any more.
        self.gpu.dispose(|| unsafe { call!(cufftDestroy(self.plan)) });
    }
}
