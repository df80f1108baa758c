//! Runs a plan on one device, whatever the device and the transport are.

mod output;
mod overlap;
mod ragged;
mod temporal;
#[cfg(test)]
mod tests;
mod watch;

pub use watch::Progress;
pub(crate) use watch::{Recorder, Span, Work, ticks};

use crate::device::{Bases, Device, Map, Task};
use crate::error::catching;
use crate::kernels::Kernels;
use crate::memory::Storage;
use crate::outlet::Outlet;
use crate::transport::{Channel, Clock, Halt, Transport};
use crate::{Error, Result};
use axloom_core::Collective;
use axloom_core::geometry::Subdomain;
use axloom_core::plan::{BufferId, ExchangeId, Plan, Step, TripCount};
use output::Statement;
use ragged::Trade;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use temporal::TemporalBlocking;

/// A step, with all that doesn't change from call to call worked out.
enum Op {
    Allocate { buffer: BufferId, bytes: usize, reuse: Option<BufferId> },
    Free(BufferId),
    Share { from: BufferId, to: BufferId, bytes: usize },
    Own(BufferId),
    Fetch { exchange: ExchangeId, buffer: BufferId, windows: Range<usize> },
    Release(ExchangeId),
    Wait { exchange: ExchangeId, slice: usize },
    Advance(ExchangeId),
    Trade(Trade),
    Output(Statement),
    Compute(Box<dyn Task>),
    // One step of the plan, so the clock stands still. Its length differs between devices.
    Sequence(Vec<Op>),
    Loop { trip_count: TripCount, body: Vec<Op> },
    TemporalBlocking(TemporalBlocking),
    Branch { condition: BufferId, then: Vec<Op>, otherwise: Vec<Op> },
}

fn prepare(steps: &[Step], device: &dyn Device, map: &Map) -> Result<Vec<Op>> {
    let bytes =
        |buffer: BufferId| map.plan.buffers[buffer].bytes(&map.plan.mesh, map.device) as usize;
    let op = |step: &Step| {
        Ok(match *step {
            Step::Allocate { buffer, reuse } => {
                Op::Allocate { buffer, bytes: bytes(buffer), reuse }
            }
            Step::Free(buffer) => Op::Free(buffer),
            Step::Share { from, to } => Op::Share { from, to, bytes: bytes(to) },
            Step::Own(buffer) => Op::Own(buffer),
            Step::Fetch(exchange) => Op::Fetch {
                exchange,
                buffer: map.plan.exchanges[exchange].buffer,
                windows: map.first_windows[exchange]..map.first_windows[exchange + 1],
            },
            Step::Release(exchange) => Op::Release(exchange),
            Step::Tiled(ref tiled) if let Some(skew) = &tiled.skew => {
                let body = prepare(&tiled.body, device, map)?;
                match device.wavefront(tiled, map)? {
                    Some(wavefront) => {
                        Op::TemporalBlocking(TemporalBlocking::new(tiled, skew, body, wavefront))
                    }
                    None => Op::Loop { trip_count: skew.trip_count, body },
                }
            }
            Step::Loop { trip_count, ref body } => {
                Op::Loop { trip_count, body: prepare(body, device, map)? }
            }
            Step::Branch { condition, ref then, ref otherwise } => Op::Branch {
                condition,
                then: prepare(then, device, map)?,
                otherwise: prepare(otherwise, device, map)?,
            },
            _ if let Some(ragged) = step.as_ragged() => Op::Trade(Trade::new(step, ragged, map)),
            _ if let Some((output, call)) = step.as_output() => {
                Op::Output(Statement::new(output, call, map)?)
            }
            _ => overlap::prepare(step, device, map)?,
        })
    };
    steps.iter().map(op).collect()
}

/// One device's share of a loaded plan.
pub(crate) struct Executor {
    ops: Vec<Op>,
    pub state: CallState,
}

/// What changes during a call.
pub(crate) struct CallState {
    device: Arc<dyn Device>,
    transport: Arc<dyn Transport>,
    channels: Vec<Box<dyn Channel>>,
    slots: Vec<Option<Storage>>,
    /// Storage of a failed step, which peers may still be reading.
    stranded: Vec<Storage>,
    bases: Bases,
    clock: Clock,
    live_bytes: u64,
    pub peak_bytes: u64,
    pub collectives: Vec<Collective>,
    pub failure: Option<(Clock, Error)>,
    /// A copy of the clock, if another thread watches it.
    pub shown_clock: Option<Arc<AtomicU64>>,
    pub recorder: Option<Recorder>,
    /// That of the call under way, if it has outputs or may be cancelled.
    pub outlet: Option<Arc<Outlet>>,
}

impl Executor {
    /// The plan must have been verified. `index` is the device's number in its mesh.
    pub fn new(
        plan: &Plan,
        kernels: &Kernels,
        (index, device): (usize, Arc<dyn Device>),
        (transport, channels): (Arc<dyn Transport>, Vec<Box<dyn Channel>>),
    ) -> Result<Executor> {
        let mut first_windows = vec![Bases::of_slot(plan.buffers.len())];
        for (exchange, channel) in channels.iter().enumerate() {
            first_windows.push(first_windows[exchange] + channel.windows());
        }
        let map = Map {
            plan,
            device: index,
            kernels,
            subdomain: &Subdomain::All,
            slice: 0,
            slab: None,
            channels: &channels,
            first_windows: &first_windows,
        };
        let ops = prepare(&plan.steps, &*device, &map)?;
        let state = CallState {
            device,
            transport,
            slots: vec![None; plan.buffers.len()],
            stranded: Vec::new(),
            bases: Bases(vec![std::ptr::null_mut(); first_windows[channels.len()]]),
            collectives: vec![Collective::default(); channels.len()],
            channels,
            clock: 0,
            live_bytes: 0,
            peak_bytes: 0,
            failure: None,
            shown_clock: None,
            recorder: None,
            outlet: None,
        };
        Ok(Executor { ops, state })
    }

    /// Ends the recording of a call of this plan. Gives its spans, and how many had no room.
    pub fn take_spans<'a>(&mut self, plan: &'a Plan) -> Option<(Vec<Span<&'a Step>>, u64)> {
        self.state.recorder.take().map(|it| (it.spans(&self.ops, &plan.steps), it.dropped))
    }

    /// After a failure the slots stay as they are, as peers may still be reading them.
    pub fn run(&mut self) {
        let outcome = catching(|| {
            self.state.run(&self.ops)?;
            self.state.device.catch_up(true)
        });
        if let Err(error) | Ok(Err(Halt::Failed(error))) = outcome {
            self.state.failure = Some((self.state.clock, error));
            self.state.transport.interrupt(self.state.clock);
        }
    }
}

impl CallState {
    pub fn begin(&mut self, outlet: Option<Arc<Outlet>>) {
        self.outlet = outlet;
        (self.clock, self.live_bytes, self.peak_bytes) = (0, 0, 0);
        self.collectives.fill(Collective::default());
    }

    /// Clears up after a failed call, once no device is running.
    pub fn recover(&mut self) {
        self.slots.fill(None);
        self.stranded.clear();
        self.channels.iter_mut().for_each(|channel| channel.reset());
    }

    /// Fills a slot with storage that wasn't live before.
    pub fn admit(&mut self, buffer: BufferId, storage: Storage) {
        self.live_bytes += storage.len() as u64;
        self.peak_bytes = self.peak_bytes.max(self.live_bytes);
        self.fill(buffer, storage);
    }

    pub fn take(&mut self, buffer: BufferId) -> Storage {
        self.slots[buffer].take().expect("a verified plan has filled the slot")
    }

    fn fill(&mut self, buffer: BufferId, storage: Storage) {
        self.bases.set_slot(buffer, storage.pointer());
        self.slots[buffer] = Some(storage);
    }

    fn slot(&mut self, buffer: BufferId) -> &mut Storage {
        self.slots[buffer].as_mut().expect("a verified plan has filled the slot")
    }

    /// Whether a loop has another iteration, after so many.
    fn goes_on(&self, trip_count: TripCount, done: u64) -> Result<bool, Halt> {
        match trip_count {
            TripCount::Fixed(count) => Ok(done < count),
            TripCount::While(condition) => self.holds(condition),
        }
    }

    fn holds(&self, condition: BufferId) -> Result<bool, Halt> {
        self.slots[condition].as_ref().map_or(Ok(false), |storage| self.device.truth(storage))
    }

    fn count_step(&mut self) {
        self.clock += 1;
        self.shown_clock.as_ref().inspect(|shown| shown.store(self.clock, Ordering::Relaxed));
    }

    /// Every device gets as far as the earliest failure, so the same one is always reported.
    fn tick(&mut self) -> Result<(), Halt> {
        self.count_step();
        if self.clock > self.transport.failed_at() {
            return Err(Halt::Interrupted);
        }
        Ok(self.outlet.as_ref().map_or(Ok(()), |outlet| outlet.poll())?)
    }

    fn run(&mut self, ops: &[Op]) -> Result<(), Halt> {
        self.tick()?;
        ops.iter().try_for_each(|op| self.tick().and_then(|()| self.step(op)))
    }

    fn fetch(
        &mut self,
        exchange: ExchangeId,
        buffer: BufferId,
        windows: Range<usize>,
    ) -> Result<(), Halt> {
        let own = self.bases.slot(buffer);
        let fetch = |it: &mut CallState| {
            it.channels[exchange].fetch(own, &mut it.bases.0[windows], it.clock)
        };
        let bytes = self.timed(|| Some(Work::Fetch(exchange)), fetch)?;
        self.collectives[exchange].runs += 1;
        self.collectives[exchange].bytes_received += bytes;
        Ok(())
    }

    fn step(&mut self, op: &Op) -> Result<(), Halt> {
        self.timed(|| op.work(), |state| state.perform(op))
    }

    fn perform(&mut self, op: &Op) -> Result<(), Halt> {
        match *op {
            Op::Allocate { buffer, bytes, reuse } => {
                let offered = reuse.map(|reuse| self.slot(reuse));
                match offered
                    .and_then(|old| (old.len() == bytes && old.is_unique()).then(|| old.clone()))
                {
                    Some(storage) => self.fill(buffer, storage),
                    None => self.admit(buffer, self.device.allocate(bytes)?),
                }
            }
            Op::Free(buffer) => {
                let mut storage = self.take(buffer);
                self.live_bytes -= if storage.is_unique() { storage.len() as u64 } else { 0 };
            }
            Op::Share { from, to, bytes: 0 } if self.slot(from).len() > 0 => {
                self.fill(to, self.device.allocate(0)?)
            }
            Op::Share { from, to, bytes } => {
                let storage = self.slot(from).clone();
                if storage.len() != bytes {
                    let why = format!("the plan is malformed: b{from} and b{to} differ in size");
                    return Err(Error::internal(why).into());
                }
                self.fill(to, storage);
            }
            Op::Own(buffer) => {
                if !self.slot(buffer).is_unique() {
                    let shared = self.take(buffer);
                    self.admit(buffer, self.device.duplicate(&shared)?);
                }
            }
            Op::Fetch { exchange, buffer, ref windows } => {
                self.fetch(exchange, buffer, windows.clone())?
            }
            Op::Release(exchange) => self.channels[exchange].release(self.clock)?,
            Op::Wait { exchange, slice } => self.channels[exchange].wait(slice, self.clock)?,
            Op::Advance(exchange) => self.channels[exchange].advance(),
            Op::Trade(ref trade) => self.trade(trade)?,
            Op::Output(ref statement) => self.output(statement)?,
            Op::Sequence(ref ops) => ops.iter().try_for_each(|op| self.step(op))?,
            // SAFETY: the verifier saw its slots filled, its exchanges fetched, and all that it writes
            // in storage that is neither shared nor lent to a peer.
            Op::Compute(ref task) => unsafe { task.run(&self.bases) }?,
            Op::Loop { trip_count: TripCount::Fixed(trip_count), ref body } => {
                for _ in 0..trip_count {
                    self.device.catch_up(false)?;
                    self.run(body)?;
                }
            }
            Op::Loop { trip_count: TripCount::While(condition), ref body } => {
                while self.holds(condition)? {
                    self.run(body)?;
                }
            }
            Op::TemporalBlocking(ref batches) => self.run_batches(batches)?,
            Op::Branch { condition, ref then, ref otherwise } => {
                self.run(if self.holds(condition)? { then } else { otherwise })?;
            }
        }
        Ok(())
    }
}
