//! Threads that wait for each other, and that share work.

mod chunks;
mod pool;
mod signal;

pub use chunks::in_chunks;
pub(crate) use pool::ThreadPool;
pub(crate) use signal::{Signal, WaitPolicy};

/// Gives a value cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Apart<T>(pub T);
