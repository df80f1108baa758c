//! The predicted time of a whole call, from a clock for each of a few devices.

use super::price;
use crate::{Target, walk};
use axloom_core::geometry::{Readers, step_sides};
use axloom_core::plan::{LibraryCall, Plan, Ragged, Routine, Step, TripCount};
use axloom_core::{AxisSharding, sampled_devices};

/// On a mesh of more devices, a sample stands for them.
const MOST_DEVICES: usize = 16;
const MANY_DEVICES: usize = 1024;
/// Loops that lie deeper are played only once.
const MOST_DEPTH: usize = 3;

/// Sets the time of each exchange, and gives two for a call: with one iteration of each `while`, and with as
/// many as the placement search assumes.
pub fn price_call(plan: &mut Plan, target: &Target) -> [f64; 2] {
    let mut timeline = Timeline::new(plan, target);
    let seconds = [1.0, walk::ASSUMED_ITERATIONS].map(|iterations| {
        timeline.assumed_iterations = iterations;
        timeline.seconds()
    });
    let longest = |all: &Vec<Wait>| all.iter().map(|it| it.seconds).fold(0.0, f64::max);
    let each = Vec::from_iter(timeline.waits.iter().map(longest));
    plan.exchanges.iter_mut().zip(each).for_each(|(exchange, seconds)| exchange.seconds = seconds);
    seconds
}

/// What an exchange costs one device.
struct Wait {
    seconds: f64,
    /// With stages, the positions of the devices that it receives from.
    senders: Vec<usize>,
}

struct Timeline<'a> {
    plan: &'a Plan,
    target: &'a Target,
    devices: Vec<usize>,
    /// Whether devices take turns. If not, all work at once, for as long as the fullest does.
    has_stages: bool,
    /// For each exchange and each of those devices.
    waits: Vec<Vec<Wait>>,
    assumed_iterations: f64,
}

impl<'a> Timeline<'a> {
    fn new(plan: &'a Plan, target: &'a Target) -> Timeline<'a> {
        let (mesh, last) = (&plan.mesh, plan.mesh.devices() - 1);
        let is_stage = |it: &&AxisSharding| it.size == 1 && it.bounds.is_some();
        let stage = plan.buffers.iter().flat_map(|buffer| &buffer.layout.shardings).find(is_stage);
        let stage = stage.filter(|it| mesh.extent(&it.mesh) <= 4 * MOST_DEVICES);
        let devices = match stage {
            _ if mesh.devices() <= MOST_DEVICES => Vec::from_iter(0..=last),
            Some(it) => Vec::from_iter(
                (0..mesh.extent(&it.mesh)).map(|rank| mesh.moved(last, &it.mesh, rank)),
            ),
            // Listing a device's peers takes long on a large mesh, so an inner one and the last must do.
            None if mesh.devices() > MANY_DEVICES => {
                sampled_devices(mesh).into_iter().rev().step_by(2).take(2).collect()
            }
            None => sampled_devices(mesh),
        };
        let readers = Readers::new(plan);
        let routed = Vec::from_iter(
            plan.steps.iter().flat_map(Step::all).filter(|it| it.as_ragged().is_some()),
        );
        let wait = |id: usize, device: usize| {
            if let Some(step) =
                routed.iter().find(|it| it.as_ragged().is_some_and(|it| it.exchange == id))
            {
                return Wait {
                    seconds: price::ragged_seconds(plan, target, step, device),
                    senders: Vec::new(),
                };
            }
            let (exchange, regions) = (&plan.exchanges[id], readers.regions(id, device));
            let elements: f64 = regions.iter().map(|region| region.elements() as f64).sum();
            let bytes = elements * plan.buffers[exchange.buffer].dtype.bytes() as f64;
            let senders = regions.iter().filter(|_| stage.is_some());
            let senders =
                senders.filter_map(|region| devices.iter().position(|&it| it == region.device));
            let seconds =
                if regions.is_empty() { 0.0 } else { target.transfer(mesh, &exchange.mesh, bytes) };
            Wait { seconds, senders: senders.collect() }
        };
        let waits =
            (0..plan.exchanges.len()).map(|id| devices.iter().map(|&it| wait(id, it)).collect());
        let waits = waits.collect();
        Timeline {
            plan,
            target,
            devices,
            has_stages: stage.is_some(),
            waits,
            assumed_iterations: 1.0,
        }
    }

    fn seconds(&self) -> f64 {
        let mut clocks = vec![0.0; self.devices.len()];
        self.play(&self.plan.steps, &mut clocks, 0);
        clocks.into_iter().fold(0.0, f64::max)
    }

    fn play(&self, steps: &[Step], clocks: &mut Vec<f64>, depth: usize) {
        for step in steps {
            match step {
                Step::Fetch(exchange)
                | Step::Library(LibraryCall {
                    routine: Routine::Ragged(Ragged { exchange, .. }),
                    ..
                }) => {
                    let ready = |(own, wait): (&f64, &Wait)| {
                        wait.senders.iter().map(|&sender| clocks[sender]).fold(*own, f64::max)
                            + wait.seconds
                    };
                    *clocks = clocks.iter().zip(&self.waits[*exchange]).map(ready).collect();
                }
                Step::Loop { trip_count, body } => self.repeat(*trip_count, body, clocks, depth),
                Step::Branch { then, otherwise, .. } => {
                    let mut other = clocks.clone();
                    self.play(then, clocks, depth);
                    self.play(otherwise, &mut other, depth);
                    clocks
                        .iter_mut()
                        .zip(other)
                        .for_each(|(clock, other)| *clock = clock.max(other));
                }
                _ => self.compute(step, clocks, depth),
            }
        }
    }

    fn compute(&self, step: &Step, clocks: &mut Vec<f64>, depth: usize) {
        let mut seconds = price::seconds(self.plan, self.target, std::slice::from_ref(step));
        if let Some((trip_count, body)) = step.as_loop() {
            seconds *= self.iterations(trip_count) / price::iterations(trip_count);
            let fetches =
                Vec::from_iter(body.iter().filter(|it| matches!(it, Step::Fetch(_))).cloned());
            self.repeat(trip_count, &fetches, clocks, depth);
        }
        for (clock, &device) in clocks.iter_mut().zip(&self.devices) {
            let is_idle = self.has_stages
                && match step {
                    Step::Clear(buffer) => {
                        self.plan.buffers[*buffer].bytes(&self.plan.mesh, device) == 0
                    }
                    Step::Tiled(_) => false,
                    _ => step_sides(self.plan, step, device).is_none(),
                };
            *clock += if is_idle { 0.0 } else { seconds };
        }
    }

    fn iterations(&self, trip_count: TripCount) -> f64 {
        if let TripCount::Fixed(count) = trip_count {
            count as f64
        } else {
            self.assumed_iterations
        }
    }

    /// A pipeline fills in the first iteration, and the later ones each take as long as the second.
    fn repeat(&self, trip_count: TripCount, body: &[Step], clocks: &mut Vec<f64>, depth: usize) {
        let rounds = Step::expected_rounds(body).map(|rounds| rounds as f64);
        let mut left = rounds.unwrap_or(self.iterations(trip_count));
        if self.has_stages && left > 1.0 && depth < MOST_DEPTH {
            self.play(body, clocks, depth + 1);
            left -= 1.0;
        }
        let (before, skipped) =
            (clocks.clone(), price::skipped_seconds(self.plan, self.target, body));
        self.play(body, clocks, depth + 1);
        clocks
            .iter_mut()
            .zip(before)
            .for_each(|(clock, before)| *clock = before + (*clock - before - skipped) * left);
    }
}
