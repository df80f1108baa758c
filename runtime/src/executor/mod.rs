//! Runs a plan on one device, whatever the device and the transport are.

mod output;
mod overlap;
mod ragged;
mod temporal;
#[cfg(test)]
mod tests;
mod watch;

pub use watch::Progress;
use watch::Recorder;
pub(crate) use watch::{Span, Work, ticks};

use crate::device::{Bases, Device, Map, Task};
use crate::error::catching;
use crate::kernels::Kernels;
use crate::memory::Storage;
use crate::outlet::Outlet;
use crate::place::Place;
use crate::transport::{Channel, Clock, Halt, Transport};
use crate::{Error, Result};
use axloom_core::geometry::Subdomain;
use axloom_core::plan::{BufferId, Exchange, ExchangeId, Plan, Step, TripCount};
use axloom_core::{Collective, staged_peak_bytes};
use output::Statement;
use ragged::Trade;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;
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

/// The largest work area of some ops, and all that they keep.
fn work_and_kept_bytes(ops: &[Op]) -> [usize; 2] {
    let join = |one: [usize; 2], other: [usize; 2]| [one[0].max(other[0]), one[1] + other[1]];
    let of = |op: &Op| match op {
        Op::Compute(task) => [task.work_bytes(), task.kept_bytes()],
        Op::Sequence(body)
        | Op::Loop { body, .. }
        | Op::TemporalBlocking(TemporalBlocking { body, .. }) => work_and_kept_bytes(body),
        Op::Branch { then, otherwise, .. } => {
            join(work_and_kept_bytes(then), work_and_kept_bytes(otherwise))
        }
        _ => [0; 2],
    };
    ops.iter().map(of).fold([0; 2], join)
}

/// The most memory that a device has held in a call.
#[derive(Clone, Copy, Default)]
pub(crate) struct Peaks {
    pub tensors: u64,
    pub with_staging: u64,
}

/// One device's share of a loaded plan.
pub(crate) struct Executor {
    ops: Vec<Op>,
    /// The largest work area of a step, and the tables of all.
    pub work_bytes: u64,
    place: Place,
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
    staged_bytes: u64,
    pub peaks: Peaks,
    /// One for each exchange, if a rank may wait for another there.
    places: Vec<Place>,
    pub collectives: Vec<Collective>,
    pub failure: Option<(Clock, Error)>,
    /// A copy of the clock, if another thread watches it.
    pub shown_clock: Option<Arc<AtomicU64>>,
    recorder: Option<Recorder>,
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
        has_ranks: bool,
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
        let place = |Exchange { pattern, site, .. }: &Exchange| {
            Place::new(has_ranks, || format!("in the exchange ({pattern}) at {site}"))
        };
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
            staged_bytes: 0,
            peaks: Peaks::default(),
            places: plan.exchanges.iter().map(place).collect(),
            failure: None,
            shown_clock: None,
            recorder: None,
            outlet: None,
        };
        let work_bytes = work_and_kept_bytes(&ops).iter().sum::<usize>() as u64;
        let place = Place::new(has_ranks, || format!("in a call of `{}`", plan.name));
        Ok(Executor { ops, work_bytes, place, state })
    }

    /// The most memory that a call can need on this device.
    pub fn total_bytes(&self, plan: &Plan, device: usize) -> u64 {
        let staging =
            Vec::from_iter(self.state.channels.iter().map(|it| it.staging_bytes() as u64));
        staged_peak_bytes(plan, device, &staging).saturating_add(self.work_bytes)
    }

    /// Notes the next call's spans, as many as there is room for.
    pub fn record(&mut self, origin: Instant, room: usize) {
        self.state.recorder = Some(Recorder::new(self.state.device.stopwatch(origin), room));
    }

    /// Ends the recording of a call of this plan. Gives its spans, and how many had no room.
    pub fn take_spans<'a>(&mut self, plan: &'a Plan) -> Result<(Vec<Span<&'a Step>>, u64)> {
        let Some(recorder) = self.state.recorder.take() else { return Ok((Vec::new(), 0)) };
        Ok((recorder.spans(&self.ops, &plan.steps)?, recorder.dropped))
    }

    /// After a failure the slots stay as they are, as peers may still be reading them.
    pub fn run(&mut self) {
        let _here = self.place.enter();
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
        (self.outlet, self.recorder, self.peaks) = (outlet, None, Peaks::default());
        (self.clock, self.live_bytes, self.staged_bytes) = (0, 0, 0);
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
        self.note_peaks();
        self.fill(buffer, storage);
    }

    fn note_peaks(&mut self) {
        let Peaks { tensors, with_staging } = &mut self.peaks;
        *tensors = self.live_bytes.max(*tensors);
        *with_staging = (self.live_bytes + self.staged_bytes).max(*with_staging);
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
        let (own, _here) = (self.bases.slot(buffer), self.places[exchange].enter());
        let fetch = |it: &mut CallState| {
            it.channels[exchange].fetch(own, &mut it.bases.0[windows], it.clock)
        };
        let bytes = self.timed(|| Some(Work::Fetch(exchange)), fetch)?;
        self.staged_bytes += self.channels[exchange].staging_bytes() as u64;
        self.note_peaks();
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
            Op::Release(exchange) => {
                let _here = self.places[exchange].enter();
                self.channels[exchange].release(self.clock)?;
                self.staged_bytes -= self.channels[exchange].staging_bytes() as u64;
            }
            Op::Wait { exchange, slice } => {
                let _here = self.places[exchange].enter();
                self.channels[exchange].wait(slice, self.clock)?;
            }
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
