//! Devices in one address space, which read each other's blocks where they lie.

use super::{Channel, Clock, Halt, Segment, Segments, Spot, Transport};
use crate::kernels::Kernels;
use crate::threads::{Apart, Signal, WaitPolicy};
use crate::{Result, lock};
use axloom_core::geometry::{Readers, Source};
use axloom_core::plan::{ExchangeId, Plan};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};
use std::sync::{Arc, Mutex};

/// The transport between threads.
#[derive(Clone)]
pub(crate) struct Threads(Arc<Board>);

struct Board {
    failed_at: AtomicU64,
    /// Each device waits on its own.
    signals: Vec<Apart<Signal>>,
    offers: Vec<Apart<Offer>>,
    wait_policy: WaitPolicy,
}

/// What one device sends in the ragged exchange that it is in.
#[derive(Default)]
struct Offer {
    segments: Mutex<Vec<Segment>>,
    /// The step of that exchange, or 0 between exchanges.
    at: AtomicU64,
    /// The segments that have yet to be taken.
    outstanding: AtomicU64,
}

impl Threads {
    pub fn new(devices: usize, wait_policy: WaitPolicy) -> Threads {
        let signals = (0..devices).map(|_| Apart::default()).collect();
        let offers = (0..devices).map(|_| Apart::default()).collect();
        let failed_at = AtomicU64::new(Clock::MAX);
        Threads(Arc::new(Board { failed_at, signals, offers, wait_policy }))
    }

    fn wait(&self, device: usize, now: Clock, ready: impl Fn() -> bool) -> Result<(), Halt> {
        self.0.signals[device].0.wait(self.0.wait_policy, || ready() || self.failed_at() <= now);
        if ready() { Ok(()) } else { Err(Halt::Interrupted) }
    }

    fn wake(&self, device: usize) {
        self.0.signals[device].0.notify();
    }
}

impl Transport for Threads {
    fn connect(&self, plan: &Plan, _: &Kernels) -> Result<Vec<Vec<Box<dyn Channel>>>> {
        let (devices, readers) = (plan.mesh.devices(), Readers::new(plan));
        let mut channels: Vec<Vec<Box<dyn Channel>>> = (0..devices).map(|_| Vec::new()).collect();
        for (id, exchange) in plan.exchanges.iter().enumerate() {
            let width = plan.buffers[exchange.buffer].dtype.bytes() as u64;
            let loans: Arc<[_]> = (0..devices).map(|_| Apart::default()).collect();
            let end = |device| End {
                transport: self.clone(),
                loans: Arc::clone(&loans),
                device,
                lenders: Vec::new(),
                borrowers: Vec::new(),
                round: 0,
            };
            let mut ends: Vec<End> = (0..devices).map(end).collect();
            for device in 0..devices {
                for regions in readers.regions(id, device).chunk_by(|a, b| a.device == b.device) {
                    let bytes = regions.iter().map(|region| region.elements() * width).sum();
                    ends[device].lenders.push((regions[0].device, bytes));
                    ends[regions[0].device].borrowers.push(device);
                }
            }
            channels.iter_mut().zip(ends).for_each(|(channels, end)| channels.push(Box::new(end)));
        }
        Ok(channels)
    }

    unsafe fn trade(&self, device: usize, segments: &Segments, now: Clock) -> Result<(), Halt> {
        let own = &self.0.offers[device].0;
        lock(&own.segments).clone_from(&segments.sent);
        own.outstanding.store(segments.sent.len() as u64, Relaxed);
        own.at.store(now, Release);
        segments.sent.iter().for_each(|segment| self.wake(segment.peer));
        for received in segments.arrivals() {
            let (peer, count) = (received[0].peer, received.len() as u64);
            let theirs = &self.0.offers[peer].0;
            self.wait(device, now, || theirs.at.load(Acquire) == now)?;
            let pairs = Segments::matched(&lock(&theirs.segments), device, received)?;
            for [from, to] in pairs {
                // SAFETY: each device vouches for its own segment, and the sender waits for this copy.
                unsafe { to.pointer().copy_from(from.pointer(), to.bytes) };
            }
            if theirs.outstanding.fetch_sub(count, AcqRel) == count {
                self.wake(peer);
            }
        }
        self.wait(device, now, || own.outstanding.load(Acquire) == 0)?;
        own.at.store(0, Relaxed);
        Ok(())
    }

    fn recover(&self) {
        self.0.offers.iter().for_each(|offer| offer.0.at.store(0, Relaxed));
        self.0.failed_at.store(Clock::MAX, Relaxed);
    }

    fn interrupt(&self, at: Clock) {
        self.0.failed_at.fetch_min(at, AcqRel);
        (0..self.0.signals.len()).for_each(|device| self.wake(device));
    }

    fn failed_at(&self) -> Clock {
        self.0.failed_at.load(Acquire)
    }
}

/// One device's block, as its readers see it in one exchange.
#[derive(Default)]
struct Loan {
    block: AtomicPtr<u8>,
    /// The last round in which it was offered.
    round: AtomicU64,
    /// The readers that have yet to release it.
    outstanding: AtomicU64,
}

struct End {
    transport: Threads,
    /// One for each device.
    loans: Arc<[Apart<Loan>]>,
    device: usize,
    /// The devices that it reads, in order, and how many bytes of each.
    lenders: Vec<(usize, u64)>,
    borrowers: Vec<usize>,
    round: u64,
}

impl Channel for End {
    fn windows(&self) -> usize {
        self.lenders.len()
    }

    fn locate(
        &self,
        plan: &Plan,
        exchange: ExchangeId,
        _: usize,
        source: &Source,
    ) -> Option<(usize, Spot)> {
        let window = self.lenders.binary_search_by_key(&source.region.device, |lender| lender.0);
        let layout = &plan.buffers[plan.exchanges[exchange].buffer].layout;
        Some((window.ok()?, Spot::in_block(layout, &plan.mesh, source)))
    }

    fn fetch(&mut self, own: *mut u8, windows: &mut [*mut u8], now: Clock) -> Result<u64, Halt> {
        self.round += 1;
        let offer = &self.loans[self.device].0;
        offer.block.store(own, Relaxed);
        offer.outstanding.store(self.borrowers.len() as u64, Relaxed);
        offer.round.store(self.round, Release);
        self.borrowers.iter().for_each(|&borrower| self.transport.wake(borrower));
        let mut received = 0;
        for (window, &(lender, bytes)) in windows.iter_mut().zip(&self.lenders) {
            let loan = &self.loans[lender].0;
            self.transport.wait(self.device, now, || loan.round.load(Acquire) == self.round)?;
            *window = loan.block.load(Relaxed);
            received += bytes;
        }
        Ok(received)
    }

    fn release(&mut self, now: Clock) -> Result<(), Halt> {
        for &(lender, _) in &self.lenders {
            if self.loans[lender].0.outstanding.fetch_sub(1, AcqRel) == 1 {
                self.transport.wake(lender);
            }
        }
        let offer = &self.loans[self.device].0;
        self.transport.wait(self.device, now, || offer.outstanding.load(Acquire) == 0)
    }

    fn reset(&mut self) {
        self.round = 0;
        self.loans[self.device].0.round.store(0, Relaxed);
    }
}
