//! Threads that wait for each other, and that share work.

mod chunks;
mod pool;
mod signal;

pub use chunks::in_chunks;
pub(crate) use pool::ThreadPool;
pub(crate) use signal::{Signal, WaitPolicy};

use std::num::NonZero;
use std::sync::LazyLock;

pub(crate) static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));

/// Gives a value cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Apart<T>(pub T);
