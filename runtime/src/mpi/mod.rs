//! Devices that are MPI ranks, which receive copies of each other's elements.
//!
//! Parts are always reduced by their reader, in the order of their devices, and never by MPI, whose
//! order of reduction may differ from run to run and from rank to rank.

mod channel;
mod comm;
mod mpirun;
mod pack;
mod roster;
mod route;
mod start;
mod wire;
mod world;

use crate::kernels::Kernels;
use crate::memory::Pool;
use crate::transport::{Channel, Clock, Halt, Segments, Transport};
use crate::{Ranks, Result, lock, settings};
use axloom_core::plan::Plan;
use axloom_core::{Platform, RANK_SLICE_BYTES};
use channel::End;
use comm::Comm;
use std::sync::{Arc, Mutex};
use wire::Wire;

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
            let slice_bytes = settings::slice_bytes()?.unwrap_or(RANK_SLICE_BYTES * threads as u64);
            let overlaps = settings::switch("AXLOOM_OVERLAP")?.unwrap_or(true);
            let depth = if overlaps { Platform::Ranks.staged_slices() as u64 } else { 1 };
            Ok([slice_bytes, depth].map(u64::to_ne_bytes).concat())
        })?;
        let word = |nth: usize| u64::from_ne_bytes(settings.as_chunks().0[nth]);
        let wire = Arc::new(Mutex::new(Wire::new(comm)));
        Ok(Mpi { wire, pool, slice_bytes: word(0), depth: word(1) as usize })
    }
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
