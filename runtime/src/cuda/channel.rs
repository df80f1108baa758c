//! One device's end of an exchange. It reads the blocks on its own GPU where they lie, and gets all
//! other elements by NCCL, which works beside the kernels until one of them needs those elements.
//!
//! As under MPI, parts are reduced by their reader, in the order of their devices.

use super::api::{Action, Circle, Message};
use super::commands::{Commands, Place, SCRATCH};
use super::group::GpuGroup;
use super::route::{Inbound, Route, Routes, routes};
use crate::Result;
use crate::device::StridedView;
use crate::kernels::Kernels;
use crate::memory::Storage;
use crate::transport::message::{Frame, PackedMessage};
use crate::transport::{Arrival, Channel, Clock, Halt, Spot};
use axloom_core::DType;
use axloom_core::geometry::Source;
use axloom_core::plan::{ExchangeId, Plan};
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// The base that stands for the device's own block.
const OWN: usize = 0;

/// Where the elements of a peer appear.
enum Window {
    Block,
    /// At this offset in the staging memory.
    Staged(Frame, i64),
}

struct End {
    gpus: Arc<GpuGroup>,
    device: usize,
    dtype: DType,
    /// Where each local device offers its block. A rendezvous orders the stores and the loads.
    offers: Arc<[AtomicPtr<u8>]>,
    /// Whether any device reads another's block where it lies.
    lends: bool,
    /// In the order of the peers.
    windows: Vec<(usize, Window)>,
    messages: Vec<Message<Place>>,
    /// Its scratch is the staging memory, which also serves `unpack`.
    pack: Commands,
    unpack: Commands,
    staging: Option<Storage>,
    /// Whether its messages are queued, and the GPU's main stream has yet to wait for them.
    is_under_way: bool,
    bytes_received: u64,
}

pub(super) fn connect(
    gpus: &Arc<GpuGroup>,
    plan: &Plan,
    kernels: &Kernels,
) -> Result<Vec<Vec<Box<dyn Channel>>>> {
    let mut channels: Vec<Vec<Box<dyn Channel>>> = gpus.local.clone().map(|_| Vec::new()).collect();
    for (exchange, Routes { of_devices, circle }) in plan.exchanges.iter().zip(routes(gpus, plan)?)
    {
        let offers: Arc<[_]> = gpus.local.clone().map(|_| AtomicPtr::default()).collect();
        let lends = gpus.local.clone().zip(&of_devices).any(|(device, route)| {
            route.inbound.iter().any(|inbound| gpus.share_memory(device, inbound.peer))
        });
        for ((device, route), channels) in gpus.local.clone().zip(of_devices).zip(&mut channels) {
            let mut end = End {
                gpus: Arc::clone(gpus),
                device,
                dtype: plan.buffers[exchange.buffer].dtype,
                offers: Arc::clone(&offers),
                lends,
                windows: Vec::new(),
                messages: Vec::new(),
                pack: Commands::new(gpus.context(device), kernels),
                unpack: Commands::new(gpus.context(device), kernels),
                staging: None,
                is_under_way: false,
                bytes_received: route.inbound.iter().map(|it| it.packed.bytes as u64).sum(),
            };
            match circle {
                Some(circle) => {
                    end.gather(route, circle, |it| plan.mesh.rank_along(it, &exchange.mesh))
                }
                None => end.send_and_receive(route),
            }?;
            channels.push(Box::new(end));
        }
    }
    Ok(channels)
}

/// Each region of a message: its extents, and where it is in its frame and in its message.
fn regions_of(
    packed: &PackedMessage,
    (base, frame): Place,
    message: i64,
) -> impl Iterator<Item = (&[u64], StridedView, StridedView)> {
    packed.items.iter().map(move |item| {
        let framed =
            StridedView { base, offset: frame + item.offset, strides: item.strides.clone() };
        let (offset, strides) = (message + item.packed_offset, item.packed_strides.clone());
        (&item.extents[..], framed, StridedView { base: SCRATCH, offset, strides })
    })
}

impl End {
    fn post(&mut self, devices: (usize, usize), action: Action<Place>, at: Place, bytes: usize) {
        let own = self.gpus.rank_of(self.device);
        self.messages.push(Message { devices, own, action, at, bytes });
    }

    fn send_and_receive(&mut self, route: Route) -> Result<()> {
        for inbound in route.inbound {
            let (peer, bytes) = (inbound.peer, inbound.packed.bytes);
            if self.gpus.share_memory(self.device, peer) {
                self.windows.push((peer, Window::Block));
                continue;
            }
            let message = self.pack.reserve(bytes);
            self.add_window(inbound, message)?;
            let action = Action::ReceiveFrom(self.gpus.rank_of(peer));
            self.post((peer, self.device), action, (SCRATCH, message), bytes);
        }
        for (peer, packed) in route.outbound {
            let (action, place) =
                (Action::SendTo(self.gpus.rank_of(peer)), self.pack_message(&packed)?);
            self.post((self.device, peer), action, place, packed.bytes);
        }
        Ok(())
    }

    /// `worker` gives a device's rank in the circle.
    fn gather(
        &mut self,
        route: Route,
        circle: Circle,
        worker: impl Fn(usize) -> usize,
    ) -> Result<()> {
        let (_, sent) = &route.outbound[0];
        let (place, all) =
            (self.pack_message(sent)?, self.pack.reserve(sent.bytes * (route.inbound.len() + 1)));
        let action = Action::Gather { circle, to: (SCRATCH, all) };
        self.post((self.device, self.device), action, place, sent.bytes);
        route.inbound.into_iter().try_for_each(|inbound| {
            let message = all + (worker(inbound.peer) * sent.bytes) as i64;
            self.add_window(inbound, message)
        })
    }

    /// Makes readable the elements that arrive at this offset in the staging memory.
    fn add_window(&mut self, Inbound { peer, frame, packed }: Inbound, message: i64) -> Result<()> {
        let window = match packed.in_place() {
            Some(start) => message - start as i64,
            None => {
                let window = self.pack.reserve(frame.elements() * packed.width);
                for (extents, framed, dense) in regions_of(&packed, (SCRATCH, window), message) {
                    self.unpack.copy(self.dtype, extents, &dense, &framed)?;
                }
                window
            }
        };
        self.windows.push((peer, Window::Staged(frame, window)));
        Ok(())
    }

    /// Where some elements of its own block lie as they travel.
    fn pack_message(&mut self, packed: &PackedMessage) -> Result<Place> {
        if let Some(start) = packed.in_place() {
            return Ok((OWN, start as i64));
        }
        let message = self.pack.reserve(packed.bytes);
        for (extents, framed, dense) in regions_of(packed, (OWN, 0), message) {
            self.pack.copy(self.dtype, extents, &framed, &dense)?;
        }
        Ok((SCRATCH, message))
    }

    fn staging(&self) -> *mut u8 {
        self.staging.as_ref().map_or(std::ptr::null_mut(), Storage::pointer)
    }

    /// Puts the device's later work after its messages.
    fn arrive(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.is_under_way) {
            return Ok(());
        }
        self.pack.context.gpu.join()?;
        // SAFETY: each message and each window has its own part of the staging memory.
        unsafe { self.unpack.queue(&|_| self.staging()) }
    }
}

impl Channel for End {
    fn windows(&self) -> usize {
        self.windows.len()
    }

    fn arrival(&self) -> Arrival {
        // The GPU moves them on by itself.
        if self.messages.is_empty() { Arrival::Prompt } else { Arrival::Slow { pieces: 1 } }
    }

    fn locate(
        &self,
        plan: &Plan,
        id: ExchangeId,
        _: usize,
        source: &Source,
    ) -> Option<(usize, Spot)> {
        let nth = self.windows.binary_search_by_key(&source.region.device, |it| it.0).ok()?;
        let layout = &plan.buffers[plan.exchanges[id].buffer].layout;
        match &self.windows[nth].1 {
            Window::Block => Some((nth, Spot::in_block(layout, &plan.mesh, source))),
            // A kernel judges its alignment by offsets, so the window stays at the memory's start.
            Window::Staged(frame, bytes) => {
                let Spot { offset, strides } = frame.spot(&source.first)?;
                Some((nth, Spot { offset: offset + bytes / self.dtype.bytes() as i64, strides }))
            }
        }
    }

    fn fetch(&mut self, own: *mut u8, windows: &mut [*mut u8], _: Clock) -> Result<u64, Halt> {
        self.staging = self.pack.allocate_scratch()?;
        let (first, staging) = (self.gpus.local.start, self.staging());
        let base = |base| if base == OWN { own } else { staging };
        let address = |(from, offset): Place| base(from).wrapping_offset(offset as isize) as usize;
        self.offers[self.device - first].store(own, Relaxed);
        // SAFETY: each message lies in the block, or in its own part of the staging memory.
        unsafe { self.pack.queue(&base) }?;
        self.gpus.assemble(self.messages.iter().map(|it| it.placed(address)).collect())?;
        self.is_under_way = !self.messages.is_empty();
        for (address, (peer, window)) in windows.iter_mut().zip(&self.windows) {
            *address = match window {
                Window::Block => self.offers[peer - first].load(Relaxed),
                Window::Staged(..) => staging,
            };
        }
        Ok(self.bytes_received)
    }

    fn wait(&mut self, _: usize, _: Clock) -> Result<(), Halt> {
        Ok(self.arrive()?)
    }

    /// Once a block's readers have queued their work, whatever changes it comes later in the stream.
    fn release(&mut self, _: Clock) -> Result<(), Halt> {
        self.arrive()?;
        self.staging = None;
        if self.lends { self.gpus.assemble(Vec::new()) } else { Ok(()) }
    }

    fn reset(&mut self) {
        (self.staging, self.is_under_way) = (None, false);
    }
}
