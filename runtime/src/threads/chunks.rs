//! Fills a large buffer from several cores, without a mesh's threads, which may be busy with a call.

use super::CORES;
use crate::lock;
use std::sync::Mutex;
use std::thread;

/// A thread that fills less than this takes longer to start than it saves.
const LEAST_BYTES: usize = 4 << 20;
/// More threads than these would only wait for memory.
const MOST_THREADS: usize = 8;

/// Has `fill` write each chunk, given its offset, which is a multiple of 64. The error is that of the first chunk to have one.
pub fn in_chunks<E: Send>(
    bytes: &mut [u8],
    fill: impl Fn(usize, &mut [u8]) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let threads = (bytes.len() / LEAST_BYTES).min(MOST_THREADS).min(*CORES);
    if threads < 2 {
        return fill(0, bytes);
    }
    let length = bytes.len().div_ceil(threads).next_multiple_of(64);
    let (chunks, errors) =
        (Mutex::new(bytes.chunks_mut(length).enumerate()), Mutex::new(Vec::new()));
    let work = || {
        for (nth, chunk) in std::iter::from_fn(|| lock(&chunks).next()) {
            if let Err(error) = fill(nth * length, chunk) {
                lock(&errors).push((nth, error));
            }
        }
    };
    thread::scope(|scope| {
        // The caller takes the share of any thread that can't start.
        (1..threads).for_each(|_| _ = thread::Builder::new().spawn_scoped(scope, work));
        work();
    });
    lock(&errors).drain(..).min_by_key(|(nth, _)| *nth).map_or(Ok(()), |(_, error)| Err(error))
}
