//! Every call into NVIDIA's driver and libraries. Each library is loaded when it is first needed.

mod blas;
mod driver;
mod fft;
mod library;
mod nccl;

pub(super) use blas::Gemm;
pub(super) use driver::{Function, Gpu, Module, TimedEvent};
pub(super) use fft::{Fft, FftLayout};
pub(super) use nccl::{Action, Circle, Message, Nccl};

use crate::Error;
use std::sync::Mutex;

/// Why each of cuFFT, cuBLAS and NCCL can't be loaded, if it can't.
pub fn missing_gpu_libraries() -> Vec<Error> {
    let all = [&fft::LIBRARY, &blas::LIBRARY, &nccl::LIBRARY];
    all.into_iter().filter_map(|library| library.load().err()).collect()
}

/// Held while one thread has a group of NCCL's open, so that all GPUs get the groups in one order.
/// Also while memory is freed: that may wait for other GPUs, and so for ever for half a group.
static TURN: Mutex<()> = Mutex::new(());

/// A handle of NVIDIA's.
#[derive(Clone, Copy)]
pub(super) struct Handle<T>(T);

// SAFETY: the driver's handles may be used from any thread. The libraries' are behind locks.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}
