//! One device's end of an exchange. It reads the blocks on its own GPU where they lie, and gets all
//! other elements by NCCL, which works beside the kernels until one of them needs those elements.
//!
//! While a slice travels, the GPU works on the one before it, and then packs the one after it.
//! As under MPI, parts are reduced by their reader, in the order of their devices.

use super::commands::{Commands, Place};
use super::group::GpuGroup;
use super::leg::{INBOX, Leg, OWN};
use super::route::{Routes, routes};
use crate::Result;
use crate::kernels::Kernels;
use crate::memory::Storage;
use crate::transport::{Arrival, Channel, Clock, Halt, Spot};
use axloom_core::Platform;
use axloom_core::geometry::{Slicing, Source};
use axloom_core::plan::{ExchangeId, Plan};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// Slices take turns in so many inboxes and outboxes. The inboxes are the first windows.
const SLOTS: usize = Platform::Gpus.staged_slices();

struct End {
    gpus: Arc<GpuGroup>,
    device: usize,
    /// Where each local device offers its block. A rendezvous orders the stores and the loads.
    offers: Arc<[AtomicPtr<u8>]>,
    /// Whether any device reads another's block where it lies.
    lends: bool,
    /// The peers whose blocks this one reads so, in order. They are the other windows.
    lenders: Vec<usize>,
    slicing: Option<Slicing>,
    /// One for each slice, or just one.
    legs: Vec<Leg>,
    /// The bytes of each slot's inbox and outbox.
    sizes: [[usize; 2]; SLOTS],
    slots: [[Option<Storage>; 2]; SLOTS],
    /// How many slices have been given to NCCL, and for how many the GPU's main stream has waited.
    started: usize,
    arrived: usize,
    bytes_received: u64,
}

pub(super) fn connect(
    gpus: &Arc<GpuGroup>,
    plan: &Plan,
    kernels: &Kernels,
) -> Result<Vec<Vec<Box<dyn Channel>>>> {
    let mut channels: Vec<Vec<Box<dyn Channel>>> = gpus.local.clone().map(|_| Vec::new()).collect();
    for (exchange, routes) in plan.exchanges.iter().zip(routes(gpus, plan)?) {
        let Routes { slicing, of_devices, circle } = routes;
        let (offers, dtype): (Arc<[_]>, _) = (
            gpus.local.clone().map(|_| AtomicPtr::default()).collect(),
            plan.buffers[exchange.buffer].dtype,
        );
        let lenders =
            Vec::from_iter(gpus.local.clone().zip(&of_devices).map(|(device, routes)| {
                let peers =
                    routes.iter().flat_map(|route| &route.inbound).map(|inbound| inbound.peer);
                BTreeSet::from_iter(peers.filter(|&peer| gpus.share_memory(device, peer)))
            }));
        let lends = lenders.iter().any(|peers| !peers.is_empty());
        let ends = gpus.local.clone().zip(of_devices).zip(lenders).zip(&mut channels);
        for (((device, routes), lenders), channels) in ends {
            let inbound = routes.iter().flat_map(|route| &route.inbound);
            let bytes_received = inbound.map(|it| it.packed.bytes as u64).sum();
            let (mut legs, mut sizes) = (Vec::new(), [[0; 2]; SLOTS]);
            for (slice, route) in routes.into_iter().enumerate() {
                let purpose = || format!("the exchange at {}", exchange.site);
                let commands =
                    [(); 2].map(|()| Commands::new(gpus.context(device), kernels, purpose()));
                let position = |peer| plan.mesh.rank_along(peer, &exchange.mesh);
                let leg = Leg::new(
                    (gpus, device),
                    dtype,
                    commands,
                    route,
                    circle.map(|it| (it, position)),
                )?;
                let [inbox, outbox] = &mut sizes[slice % SLOTS];
                (*inbox, *outbox) =
                    (leg.unpack.scratch_bytes.max(*inbox), leg.pack.scratch_bytes.max(*outbox));
                legs.push(leg);
            }
            channels.push(Box::new(End {
                gpus: Arc::clone(gpus),
                device,
                offers: Arc::clone(&offers),
                lends,
                lenders: lenders.into_iter().collect(),
                slicing,
                legs,
                sizes,
                slots: Default::default(),
                started: 0,
                arrived: 0,
                bytes_received,
            }));
        }
    }
    Ok(channels)
}

impl End {
    fn offer(&self, device: usize) -> &AtomicPtr<u8> {
        &self.offers[device - self.gpus.local.start]
    }

    fn base(&self, slice: usize, base: usize) -> *mut u8 {
        if base == OWN {
            return self.offer(self.device).load(Relaxed);
        }
        let storage = &self.slots[slice % SLOTS][usize::from(base != INBOX)];
        storage.as_ref().map_or(std::ptr::null_mut(), Storage::pointer)
    }

    /// Packs the next slice, if there is one.
    fn pack(&self) -> Result<()> {
        let Some(leg) = self.legs.get(self.started) else { return Ok(()) };
        // SAFETY: each message has its own part of the outbox, whose earlier slice has been sent.
        unsafe { leg.pack.queue(&|base| self.base(self.started, base)) }
    }

    /// Sends what has been packed.
    fn start(&mut self) -> Result<(), Halt> {
        let Some(leg) = self.legs.get(self.started) else { return Ok(()) };
        let address = |(from, offset): Place| {
            self.base(self.started, from).wrapping_offset(offset as isize) as usize
        };
        self.gpus.assemble(leg.messages.iter().map(|it| it.placed(address)).collect())?;
        self.started += 1;
        Ok(())
    }

    /// Puts the device's later work after the slice that is under way.
    fn arrive(&mut self) -> Result<()> {
        if self.arrived < self.started && !self.legs[self.arrived].messages.is_empty() {
            self.gpus.context(self.device).gpu.join()?;
        }
        self.arrived = self.started;
        Ok(())
    }
}

impl Channel for End {
    fn windows(&self) -> usize {
        SLOTS + self.lenders.len()
    }

    fn arrival(&self) -> Arrival {
        match self.slicing {
            Some(slicing) => Arrival::Sliced(slicing),
            None if self.legs[0].messages.is_empty() => Arrival::Prompt,
            // The GPU moves them on by itself.
            None => Arrival::Slow { pieces: 1 },
        }
    }

    fn staging_bytes(&self) -> usize {
        self.sizes.as_flattened().iter().sum()
    }

    fn locate(
        &self,
        plan: &Plan,
        id: ExchangeId,
        slice: usize,
        source: &Source,
    ) -> Option<(usize, Spot)> {
        let layout = &plan.buffers[plan.exchanges[id].buffer].layout;
        match self.lenders.binary_search(&source.region.device) {
            Ok(nth) => Some((SLOTS + nth, Spot::in_block(layout, &plan.mesh, source))),
            Err(_) => Some((slice % SLOTS, self.legs[slice].spot(source)?)),
        }
    }

    fn fetch(&mut self, own: *mut u8, windows: &mut [*mut u8], _: Clock) -> Result<u64, Halt> {
        let context = self.gpus.context(self.device);
        for (storage, &bytes) in
            self.slots.as_flattened_mut().iter_mut().zip(self.sizes.as_flattened())
        {
            *storage = context.allocate_any(bytes)?;
        }
        self.offer(self.device).store(own, Relaxed);
        self.pack()?;
        self.start()?;
        let inboxes = (0..SLOTS).map(|slot| self.base(slot, INBOX));
        let all = inboxes.chain(self.lenders.iter().map(|&peer| self.offer(peer).load(Relaxed)));
        windows.iter_mut().zip(all).for_each(|(window, address)| *window = address);
        Ok(self.bytes_received)
    }

    fn wait(&mut self, slice: usize, _: Clock) -> Result<(), Halt> {
        if slice < self.arrived {
            return Ok(());
        }
        self.pack()?;
        self.arrive()?;
        self.start()?;
        let inbox = self.base(slice, INBOX);
        // SAFETY: each message and each window has its own part of the inbox.
        Ok(unsafe { self.legs[slice].unpack.queue(&|_| inbox) }?)
    }

    /// Once a block's readers have queued their work, whatever changes it comes later in the stream.
    fn release(&mut self, _: Clock) -> Result<(), Halt> {
        self.arrive()?;
        self.reset();
        if self.lends { self.gpus.assemble(Vec::new()) } else { Ok(()) }
    }

    fn reset(&mut self) {
        (self.slots, self.started, self.arrived) = Default::default();
    }
}
