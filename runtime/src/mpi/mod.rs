//! Devices that are MPI ranks, which receive copies of each other's elements.
//!
//! Parts are always reduced by their reader, in the order of their devices, and never by MPI, whose
//! order of reduction may differ from run to run and from rank to rank.

mod channel;
mod comm;
mod pack;
mod route;
mod wire;
mod world;

use crate::kernels::Kernels;
use crate::memory::Pool;
use crate::transport::{Channel, Clock, Halt, Segments, Transport};
use crate::{Error, Ranks, Result, lock};
use axloom_core::Number;
use axloom_core::plan::Plan;
use channel::End;
use comm::Comm;
use std::sync::{Arc, Mutex};
use wire::Wire;

/// What a rank receives in one slice of a large exchange, for each of its threads.
const SLICE_BYTES: u64 = 1 << 20;
/// The slices under way at once. A long message takes three messages between its two ranks, and each
/// rank answers only between slices.
const DEPTH: u64 = 4;

/// The transport between ranks.
#[derive(Clone)]
struct Mpi {
    wire: Arc<Mutex<Wire>>,
    pool: Pool,
    slice_bytes: u64,
    /// 1 if nothing overlaps.
    depth: usize,
}

impl Mpi {
    /// The settings are those of rank 0, as a launcher needn't pass its environment to other hosts.
    fn new(ranks: &Ranks, comm: Comm, pool: Pool, threads: usize) -> Result<Mpi> {
        let settings = ranks.from_first("reading its settings", || {
            let bytes =
                |text: &str| Number::bytes(text).filter(|bytes| (1..=1 << 60).contains(bytes));
            let slice_bytes = setting("AXLOOM_SLICE_BYTES", bytes, "a positive number")?;
            let switch = |text: &str| Number::parse(text)?.whole().filter(|&it: &u64| it <= 1);
            let overlap = setting("AXLOOM_OVERLAP", switch, "0 or 1")?;
            let slice_bytes = slice_bytes.unwrap_or(SLICE_BYTES * threads as u64);
            let depth = if overlap == Some(0) { 1 } else { DEPTH };
            Ok([slice_bytes, depth].map(u64::to_ne_bytes).concat())
        })?;
        let word = |nth: usize| u64::from_ne_bytes(settings.as_chunks().0[nth]);
        let wire = Arc::new(Mutex::new(Wire::new(comm)));
        Ok(Mpi { wire, pool, slice_bytes: word(0), depth: word(1) as usize })
    }
}

fn setting(name: &str, read: fn(&str) -> Option<u64>, wanted: &str) -> Result<Option<u64>> {
    let Some(text) = std::env::var_os(name).filter(|text| !text.is_empty()) else {
        return Ok(None);
    };
    let text = text.to_string_lossy();
    read(&text)
        .map(Some)
        .ok_or_else(|| Error::argument(format!("{name} is `{text}`, not {wanted}")))
}

impl Transport for Mpi {
    fn connect(&self, plan: &Plan, _: &Kernels) -> Result<Vec<Vec<Box<dyn Channel>>>> {
        let wire = &mut *lock(&self.wire);
        let routes = route::routes(wire, plan, self.slice_bytes, self.depth);
        let end = |route| Box::new(End::new(self.clone(), wire, route)) as _;
        Ok(vec![routes.into_iter().map(end).collect()])
    }

    unsafe fn trade(&self, device: usize, segments: &Segments, now: Clock) -> Result<(), Halt> {
        let wire = &mut *lock(&self.wire);
        let ticket = wire.ticket();
        // Each starts with its next neighbour, so that not all send to one at once.
        let (before, after) =
            segments.sent.split_at(segments.sent.partition_point(|it| it.peer < device));
        // SAFETY: the caller vouches for the segments, until the wait ends or the wire recovers.
        unsafe {
            for to in segments.received.iter().filter(|it| it.peer != device) {
                wire.receive(ticket, to.peer, to.pointer(), to.bytes);
            }
            for from in after.iter().chain(before).filter(|it| it.peer != device) {
                wire.send(ticket, from.peer, from.pointer(), from.bytes);
            }
            if let Some(own) = segments.arrivals().find(|it| it[0].peer == device) {
                for [from, to] in Segments::matched(&segments.sent, device, own)? {
                    to.pointer().copy_from(from.pointer(), to.bytes);
                }
            }
        }
        wire.wait(ticket, now)
    }

    fn recover(&self) {
        lock(&self.wire).recover();
    }

    fn interrupt(&self, at: Clock) {
        lock(&self.wire).interrupt(at);
    }

    fn failed_at(&self) -> Clock {
        lock(&self.wire).failed_at()
    }
}
