//! Runs a skewed [`Tiled`] step: several iterations of a loop at a time.
//!
//! A batch first does its iterations' bookkeeping and scalars, and notes where each pass's buffers
//! are. The device then computes all that needs no other device. Last come the exchanges and the later
//! steps, in their usual order, with the boundaries that waited for them. So peers need not batch alike.

use super::{CallState, Op};
use crate::Result;
use crate::device::{Pass, Wavefront};
use crate::memory::Storage;
use crate::transport::{Clock, Halt};
use axloom_core::plan::{BufferId, Phase, Skew, Step, Tiled, TripCount};
use std::collections::BTreeMap;

pub(super) struct TemporalBlocking {
    pub trip_count: TripCount,
    pub body: Vec<Op>,
    pub phases: Vec<Phase>,
    /// For each step, the buffers that it reads whose slots have moved on by the time that it runs.
    pub noted: Vec<Vec<BufferId>>,
    /// The class of each field.
    pub fields: BTreeMap<BufferId, usize>,
    pub wavefront: Box<dyn Wavefront>,
}

impl TemporalBlocking {
    /// `body` has an op for each step.
    pub fn new(
        tiled: &Tiled,
        skew: &Skew,
        body: Vec<Op>,
        wavefront: Box<dyn Wavefront>,
    ) -> TemporalBlocking {
        let after =
            tiled.body.iter().zip(&tiled.phases).filter(|(_, phase)| **phase == Phase::After);
        let late = Vec::from_iter(after.filter_map(|(step, _)| match *step {
            Step::Allocate { buffer, .. } | Step::Share { to: buffer, .. } => Some(buffer),
            _ => None,
        }));
        let noted = tiled.body.iter().zip(&body).map(|(step, op)| {
            let fetched = if let Op::Fetch { buffer, .. } = *op { Some(buffer) } else { None };
            let read = step.accesses().iter().map(|access| access.buffer).chain(fetched);
            read.filter(|buffer| !late.contains(buffer)).collect()
        });
        let (phases, fields) = (tiled.phases.clone(), skew.fields.iter().copied().collect());
        TemporalBlocking {
            trip_count: skew.trip_count,
            noted: noted.collect(),
            body,
            phases,
            fields,
            wavefront,
        }
    }

    /// Whether one may be written over the other while earlier passes still read that elsewhere.
    fn are_alike(&self, one: BufferId, other: BufferId) -> bool {
        self.fields.get(&one).is_some_and(|class| self.fields.get(&other) == Some(class))
    }
}

/// A step of one iteration, as it was when the batch was noted.
struct Noted {
    position: usize,
    clock: Clock,
    /// The live bytes after it, but for what the steps that run after the tiles will change.
    live_bytes: u64,
    /// The addresses of its [`TemporalBlocking::noted`] buffers.
    addresses: Vec<*mut u8>,
}

#[derive(Default)]
struct Batch {
    passes: Vec<Pass>,
    steps: Vec<Noted>,
    /// Storage that was freed, but that steps still read; with its buffer if it may be written.
    freed: Vec<(Option<BufferId>, Storage)>,
}

impl CallState {
    pub(super) fn run_batches(&mut self, batches: &TemporalBlocking) -> Result<(), Halt> {
        let (depth, mut done) = (batches.wavefront.depth(), 0);
        while self.goes_on(batches.trip_count, done)? {
            // A batch that has begun must reach its exchanges, which peers may be waiting for at a
            // step before the failure.
            if self.clock >= self.transport.failed_at() {
                return Err(Halt::Interrupted);
            }
            let last = done
                + match batches.trip_count {
                    TripCount::Fixed(count) => {
                        (count - done).div_ceil((count - done).div_ceil(depth))
                    }
                    TripCount::While(_) => depth,
                };
            let (start, peak, mut batch) = (self.clock, self.peaks, Batch::default());
            let mut noted = Ok(());
            while noted.is_ok() && done < last && self.goes_on(batches.trip_count, done)? {
                (noted, done) = (self.note_iteration(batches, &mut batch), done + 1);
            }
            let end = std::mem::replace(&mut self.clock, start);
            self.peaks = peak;
            // SAFETY: each pass has the bases of its own moment, and the batch keeps their storage.
            let inside = unsafe { batches.wavefront.run_inside(&batch.passes) };
            // A failure while noting counts only once all that came before it has run.
            let outcome =
                inside.map_err(Halt::from).and_then(|()| self.finish(batches, &mut batch));
            if let Err(halt) = outcome.inspect(|()| self.clock = end).and(noted) {
                self.stranded.extend(batch.freed.into_iter().map(|(_, storage)| storage));
                return Err(halt);
            }
        }
        Ok(())
    }

    fn note_iteration(
        &mut self,
        batches: &TemporalBlocking,
        batch: &mut Batch,
    ) -> Result<(), Halt> {
        self.count_step();
        for (position, (op, phase)) in batches.body.iter().zip(&batches.phases).enumerate() {
            self.count_step();
            let mut addresses = Vec::new();
            match phase {
                Phase::Before => self.keep_books(op, batches, &mut batch.freed)?,
                Phase::Tile(_) => {
                    batch.passes.push(Pass { step: position, bases: self.bases.clone() })
                }
                Phase::After => {
                    addresses.extend(batches.noted[position].iter().map(|&it| self.bases.slot(it)))
                }
            }
            batch.steps.push(Noted {
                position,
                clock: self.clock,
                live_bytes: self.live_bytes,
                addresses,
            });
        }
        Ok(())
    }

    /// Runs an op at once, but lets no storage go that a later step may still read.
    fn keep_books(
        &mut self,
        op: &Op,
        batches: &TemporalBlocking,
        freed: &mut Vec<(Option<BufferId>, Storage)>,
    ) -> Result<(), Halt> {
        match *op {
            Op::Allocate { buffer, bytes, reuse } => {
                let is_alike = |other: BufferId| batches.are_alike(buffer, other);
                let reuse = reuse.filter(|&old| is_alike(old) && self.slot(old).is_unique());
                match freed.iter().position(|(old, _)| old.is_some_and(is_alike)) {
                    Some(spare) if reuse.is_none() => self.admit(buffer, freed.remove(spare).1),
                    _ => self.step(&Op::Allocate { buffer, bytes, reuse })?,
                }
            }
            Op::Free(buffer) => {
                let mut storage = self.take(buffer);
                let is_same = |other: &Storage| other.pointer() == storage.pointer();
                if !self.slots.iter().flatten().any(is_same) {
                    let is_own = storage.is_unique();
                    self.live_bytes -= if is_own { storage.len() as u64 } else { 0 };
                    freed.push((is_own.then_some(buffer), storage));
                }
            }
            _ => self.step(op)?,
        }
        Ok(())
    }

    fn finish(&mut self, batches: &TemporalBlocking, batch: &mut Batch) -> Result<(), Halt> {
        let (mut passes, mut late_bytes) = (batch.passes.iter_mut().enumerate(), 0u64);
        for Noted { position, clock, live_bytes, addresses } in &mut batch.steps {
            (self.clock, self.live_bytes) = (*clock, live_bytes.wrapping_add(late_bytes));
            let (op, noted) = (&batches.body[*position], &batches.noted[*position]);
            match batches.phases[*position] {
                Phase::Before => {}
                Phase::Tile(_) => {
                    let (nth, pass) = passes.next().expect("each kernel was noted as a pass");
                    pass.bases.take_windows(&self.bases, self.slots.len());
                    let woven = if let Op::Sequence(ops) = op { &ops[..] } else { &[] };
                    self.finish_pass(&*batches.wavefront, (nth, pass), woven)?;
                }
                Phase::After => {
                    let current =
                        Vec::from_iter(noted.iter().map(|&buffer| self.bases.slot(buffer)));
                    self.bases.set_slots(noted, addresses);
                    self.step(op)?;
                    self.bases.set_slots(noted, &current);
                }
            }
            late_bytes = self.live_bytes.wrapping_sub(*live_bytes);
            self.note_peaks();
        }
        Ok(())
    }

    /// `woven` is how the kernel waits for its halos outside a batch. Where it would work on its
    /// interior meanwhile, it works on the inner layers of its boundary.
    fn finish_pass(
        &mut self,
        wavefront: &dyn Wavefront,
        (nth, pass): (usize, &Pass),
        woven: &[Op],
    ) -> Result<(), Halt> {
        let mut left = nth + 1;
        if let Some(advance) = woven.iter().find(|op| matches!(op, Op::Advance(_))) {
            while left > 1 {
                left -= 1;
                // SAFETY: the layer reads no window, and the boundaries before it are done.
                unsafe { wavefront.run_boundary(left..left + 1, pass) }?;
                self.step(advance)?;
            }
        }
        let mut waits = woven.iter().filter(|op| matches!(op, Op::Wait { .. }));
        waits.try_for_each(|wait| self.step(wait))?;
        // SAFETY: its halos have arrived, and the boundaries before it are done.
        Ok(unsafe { wavefront.run_boundary(0..left, pass) }?)
    }
}
