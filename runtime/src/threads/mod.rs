//! Threads that wait for each other, and that share work.

mod chunks;
mod pool;
mod signal;

pub use chunks::in_chunks;
pub(crate) use pool::ThreadPool;
pub(crate) use signal::{Signal, WaitPolicy};

use std::cell::Cell;
use std::num::NonZero;
use std::sync::LazyLock;

pub(crate) static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));

thread_local! {
    /// Whether this thread shares its core with a device, from which a busy wait would take time.
    pub(crate) static IS_BACKGROUND: Cell<bool> = const { Cell::new(false) };
}

/// Gives a value cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Apart<T>(pub T);
