//! Plays through one device's reference counts.

use crate::plan::{BufferId, Plan, Step, TripCount};
use std::collections::HashMap;

/// A loop whose sharing hasn't come round again after this many iterations is taken to have settled.
const MOST_ITERATIONS: u64 = 64;

#[derive(Clone)]
struct Storage {
    references: usize,
    bytes: u64,
    /// The last buffer that it was allocated for.
    buffer: BufferId,
}

/// One device's slots and storage. The first entries of `storage` are the parameters'.
#[derive(Clone)]
pub(super) struct Ledger<'a> {
    plan: &'a Plan,
    device: usize,
    slots: Vec<Option<usize>>,
    storage: Vec<Storage>,
    /// For each exchange, what it holds from its fetch to its release. It is empty if only tensors count.
    staging: &'a [u64],
    live: u128,
    pub peak: u64,
    /// What was live when `awaited` bytes first were.
    pub snapshot: Vec<(BufferId, u64)>,
    awaited: Option<u64>,
}

impl<'a> Ledger<'a> {
    /// The state at the end of a call.
    pub fn after(
        plan: &'a Plan,
        device: usize,
        awaited: Option<u64>,
        staging: &'a [u64],
    ) -> Ledger<'a> {
        let (slots, storage, snapshot) = (vec![None; plan.buffers.len()], Vec::new(), Vec::new());
        let mut ledger =
            Ledger { plan, device, slots, storage, staging, live: 0, peak: 0, snapshot, awaited };
        for port in &plan.params {
            ledger.allocate(port.buffer, if port.donated { 1 } else { 2 });
        }
        ledger.play(&plan.steps);
        ledger
    }

    /// The donated parameter whose storage a slot holds.
    pub fn donor(&self, slot: BufferId) -> Option<usize> {
        self.slots[slot].filter(|&id| self.plan.params.get(id).is_some_and(|port| port.donated))
    }

    fn bytes(&self, buffer: BufferId) -> u64 {
        self.plan.buffers[buffer].bytes(&self.plan.mesh, self.device)
    }

    fn allocate(&mut self, buffer: BufferId, references: usize) {
        let bytes = self.bytes(buffer);
        self.slots[buffer] = Some(self.storage.len());
        self.storage.push(Storage { references, bytes, buffer });
        self.hold(bytes);
        if self.awaited.take_if(|awaited| *awaited <= self.peak).is_some() {
            let live = self.storage.iter().filter(|storage| storage.references > 0);
            self.snapshot = live.map(|storage| (storage.buffer, storage.bytes)).collect();
            self.snapshot.sort_by_key(|&(buffer, bytes)| (std::cmp::Reverse(bytes), buffer));
        }
    }

    fn hold(&mut self, bytes: u64) {
        self.live += u128::from(bytes);
        self.peak = self.peak.max(self.live.try_into().unwrap_or(u64::MAX));
    }

    fn share(&mut self, id: Option<usize>, to: BufferId) {
        self.slots[to] = id;
        if let Some(id) = id {
            self.storage[id].references += 1;
        }
    }

    fn free(&mut self, buffer: BufferId) {
        let Some(id) = self.slots[buffer].take() else { return };
        self.storage[id].references -= 1;
        if self.storage[id].references == 0 {
            self.live -= u128::from(self.storage[id].bytes);
        }
    }

    /// A slot's storage, if nothing else refers to that.
    fn unique(&self, buffer: BufferId) -> Option<usize> {
        self.slots[buffer].filter(|&id| self.storage[id].references == 1)
    }

    fn play(&mut self, steps: &[Step]) {
        for step in steps {
            match *step {
                Step::Allocate { buffer, reuse } => {
                    let offered = reuse.and_then(|reuse| self.unique(reuse));
                    match offered.filter(|&id| self.storage[id].bytes == self.bytes(buffer)) {
                        Some(id) => {
                            self.storage[id].buffer = buffer;
                            self.share(Some(id), buffer);
                        }
                        None => self.allocate(buffer, 1),
                    }
                }
                Step::Free(buffer) => self.free(buffer),
                Step::Fetch(id) if let Some(&bytes) = self.staging.get(id) => self.hold(bytes),
                Step::Release(id) if let Some(&bytes) = self.staging.get(id) => {
                    self.live -= u128::from(bytes)
                }
                Step::Share { from, to } if self.bytes(to) == 0 && self.bytes(from) > 0 => {
                    self.allocate(to, 1)
                }
                Step::Share { from, to } => self.share(self.slots[from], to),
                Step::Own(buffer) if self.unique(buffer).is_none() => {
                    self.free(buffer);
                    self.allocate(buffer, 1);
                }
                _ if let Some((trip_count, body)) = step.as_loop() => self.repeat(trip_count, body),
                Step::Branch { ref then, ref otherwise, .. } => self.branch(then, otherwise),
                _ => {}
            }
        }
    }

    /// Plays iterations until the sharing repeats, and then those that whole periods leave over.
    fn repeat(&mut self, trip_count: TripCount, body: &[Step]) {
        let trip_count =
            if let TripCount::Fixed(trip_count) = trip_count { Some(trip_count) } else { None };
        let mut seen = HashMap::new();
        for iteration in 0..trip_count.unwrap_or(MOST_ITERATIONS).min(MOST_ITERATIONS) {
            if let Some(earlier) = seen.insert(self.sharing(), iteration) {
                let left = trip_count
                    .map_or(0, |trip_count| (trip_count - iteration) % (iteration - earlier));
                return (0..left).for_each(|_| self.play(body));
            }
            self.play(body);
        }
    }

    /// Names each filled slot's storage by its parameter, or else by its first slot.
    fn sharing(&self) -> Vec<Result<usize, BufferId>> {
        let mut first_slots = HashMap::new();
        let name = |(slot, id): (BufferId, &Option<usize>)| {
            let id = (*id)?;
            let is_param = id < self.plan.params.len();
            Some(if is_param { Ok(id) } else { Err(*first_slots.entry(id).or_insert(slot)) })
        };
        self.slots.iter().enumerate().filter_map(name).collect()
    }

    /// Goes on from the side that needs more.
    fn branch(&mut self, then: &[Step], otherwise: &[Step]) {
        let before = std::mem::take(&mut self.peak);
        let mut other = self.clone();
        self.play(then);
        other.play(otherwise);
        if (other.peak, other.live) > (self.peak, self.live) {
            *self = other;
        }
        self.peak = self.peak.max(before);
    }
}
