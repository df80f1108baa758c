//! Internal to axloom: arrays, the executor and transports.
//!
//! Make a [`Mesh`], put [`Array`]s on it, and pass them to a [`Loaded`] executable.
//! The interface may change in any release.

mod array;
mod budget;
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod device;
mod error;
mod executor;
mod kernels;
mod launcher;
mod loaded;
mod memory;
mod mesh;
#[cfg(feature = "mpi")]
mod mpi;
mod outlet;
mod partition;
mod place;
mod ranks;
#[cfg(any(feature = "cuda", feature = "mpi"))]
mod settings;
mod strided;
#[cfg(test)]
mod tests;
mod threads;
mod trace;
mod transport;

pub use array::{Array, ArrayType, Block};
#[cfg(feature = "cuda")]
pub use cuda::missing_gpu_libraries;
pub use error::{Error, ErrorKind, Result};
pub use executor::Progress;
pub use launcher::{is_launched, launched_rank, note_idle_tasks, parse_timeout, set_timeout};
pub use loaded::{Loaded, Outcome, Stats};
pub use memory::check_fits;
pub use mesh::{Mesh, THREAD_DEVICES};
pub use outlet::{Emitted, Hooks, Host, Receiver};
pub use ranks::Ranks;
pub use threads::in_chunks;
pub use trace::{Trace, TracePart};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex whose contents stay usable after a panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
