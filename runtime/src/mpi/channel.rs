//! One rank's end of an exchange: it packs, sends and receives a few slices ahead of their reader.

use super::Mpi;
use super::comm::Native;
use super::route::{Outbound, Route};
use super::wire::{Ticket, Wire};
use crate::lock;
use crate::memory::Storage;
use crate::transport::{Arrival, Channel, Clock, Halt, Spot};
use axloom_core::geometry::Source;
use axloom_core::plan::{ExchangeId, Plan};

/// A whole exchange is worth hiding behind a kernel from this fraction of a slice on.
const HIDDEN_SHARE: u64 = 64;
/// How often that kernel stops to let the messages go on.
const PAUSES: u64 = 16;

pub(super) struct End {
    mpi: Mpi,
    route: Route,
    /// For each slice that may be under way, those of its receives and of its sends.
    tickets: Vec<[Ticket; 2]>,
    /// Set from the fetch to the release.
    run: Option<Run>,
}

struct Run {
    own: *mut u8,
    staging: Storage,
    /// How many slices have been started, and how many can be read.
    started: usize,
    arrived: usize,
}

// SAFETY: the address is followed only during a call, by the thread that runs the device.
unsafe impl Send for Run {}

impl End {
    pub fn new(mpi: Mpi, wire: &mut Wire, route: Route) -> End {
        let tickets = (0..mpi.depth).map(|_| [wire.ticket(), wire.ticket()]).collect();
        End { mpi, route, tickets, run: None }
    }

    /// Starts the slices up to `depth` past those that have been read.
    fn start(&mut self, read: usize, now: Clock) -> Result<(), Halt> {
        let (wire, run) = (&mut *lock(&self.mpi.wire), self.run.as_mut().expect("it is fetched"));
        let (own, staging) = (run.own, run.staging.pointer());
        while run.started < self.route.legs.len().min(read + self.tickets.len()) {
            let leg = &self.route.legs[run.started];
            let [receives, sends] = self.tickets[run.started % self.tickets.len()];
            wire.wait(sends, now)?;
            run.started += 1;
            // SAFETY: the route keeps each message in the block and each message in its own part of
            // the staging memory, whose earlier slice has been read and sent. Both memories stay
            // until the release, or until the wire has recovered.
            unsafe {
                let source = |Outbound { packed, message, .. }: &Outbound| match *message {
                    Some(message) => {
                        packed.pack(own, staging.add(message));
                        staging.add(message)
                    }
                    None => own.add(packed.in_place().expect("or it would be packed")),
                };
                if let Some((group, kind)) = self.route.native {
                    let from = leg.outbound.iter().map(source).fold(own, |_, last| last);
                    let bytes = leg.inbound[0].packed.bytes;
                    let from = match kind {
                        Native::AllGather => from,
                        Native::AllToAll => staging.add((leg.inbound.len() + 1) * bytes),
                    };
                    return wire.collective((group, kind), (from, staging), bytes, now);
                }
                for inbound in &leg.inbound {
                    let to = staging.add(inbound.message);
                    wire.receive(receives, inbound.peer, to, inbound.packed.bytes);
                }
                // Each starts with its next neighbour, so that not all send to one at once.
                let before = leg.outbound.partition_point(|it| it.peer < wire.comm.rank);
                for outbound in leg.outbound[before..].iter().chain(&leg.outbound[..before]) {
                    wire.send(sends, outbound.peer, source(outbound), outbound.packed.bytes);
                }
            }
        }
        Ok(())
    }
}

impl Channel for End {
    fn windows(&self) -> usize {
        1
    }

    fn arrival(&self) -> Arrival {
        let is_hidden = self.mpi.depth > 1
            && self.route.native.is_none()
            && self.route.bytes_received > self.mpi.slice_bytes / HIDDEN_SHARE;
        match self.route.slicing {
            Some(slicing) => Arrival::Sliced(slicing),
            None if is_hidden => Arrival::Slow { pieces: PAUSES },
            None => Arrival::Prompt,
        }
    }

    fn staging_bytes(&self) -> usize {
        self.route.staging_bytes
    }

    fn locate(
        &self,
        _: &Plan,
        _: ExchangeId,
        slice: usize,
        source: &Source,
    ) -> Option<(usize, Spot)> {
        let inbound = &self.route.legs[slice].inbound;
        let nth = inbound.binary_search_by_key(&source.region.device, |it| it.peer).ok()?;
        let mut spot = inbound[nth].frame.spot(&source.first)?;
        spot.offset += (inbound[nth].window / self.route.width) as i64;
        Some((0, spot))
    }

    fn fetch(&mut self, own: *mut u8, windows: &mut [*mut u8], now: Clock) -> Result<u64, Halt> {
        let staging = self.mpi.pool.allocate(self.route.staging_bytes)?;
        windows[0] = staging.pointer();
        self.run = Some(Run { own, staging, started: 0, arrived: 0 });
        self.start(0, now)?;
        Ok(self.route.bytes_received)
    }

    fn wait(&mut self, slice: usize, now: Clock) -> Result<(), Halt> {
        self.start(slice, now)?;
        let Some(run) = self.run.as_mut().filter(|run| run.arrived == slice) else { return Ok(()) };
        lock(&self.mpi.wire).wait(self.tickets[slice % self.tickets.len()][0], now)?;
        run.arrived += 1;
        let at = |offset| run.staging.pointer().wrapping_add(offset);
        for inbound in self.route.legs[slice].inbound.iter().filter(|it| it.window != it.message) {
            // SAFETY: the route gave the frame and the message parts of the staging memory.
            unsafe { inbound.packed.unpack(at(inbound.window), at(inbound.message)) };
        }
        Ok(())
    }

    fn advance(&mut self) {
        lock(&self.mpi.wire).advance();
    }

    fn release(&mut self, now: Clock) -> Result<(), Halt> {
        let mut wire = lock(&self.mpi.wire);
        self.tickets.as_flattened().iter().try_for_each(|&ticket| wire.wait(ticket, now))?;
        self.run = None;
        Ok(())
    }

    fn reset(&mut self) {
        self.run = None;
    }
}
