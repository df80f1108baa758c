//! Holds a loop in batches to the plain loop, at every step at which a peer might fail.

use super::*;
use crate::device::{Pass, Wavefront};
use crate::transport::Spot;
use crate::{Mesh, lock};
use axloom_core::MeshShape;
use axloom_core::geometry::Source;
use axloom_core::plan::Phase;
use std::sync::Mutex;

/// An exchange of no elements, which notes when it is reached.
struct Reached(Arc<Mutex<Vec<Clock>>>);

impl Channel for Reached {
    fn windows(&self) -> usize {
        0
    }

    fn locate(&self, _: &Plan, _: ExchangeId, _: usize, _: &Source) -> Option<(usize, Spot)> {
        None
    }

    fn fetch(&mut self, _: *mut u8, _: &mut [*mut u8], _: Clock) -> Result<u64, Halt> {
        Ok(0)
    }

    fn release(&mut self, now: Clock) -> Result<(), Halt> {
        lock(&self.0).push(now);
        Ok(())
    }

    fn reset(&mut self) {}
}

struct NoKernels;

impl Wavefront for NoKernels {
    fn depth(&self) -> u64 {
        BATCH
    }

    unsafe fn run_inside(&self, _: &[Pass]) -> Result<()> {
        Ok(())
    }

    unsafe fn run_boundary(&self, _: Range<usize>, _: &Pass) -> Result<()> {
        Ok(())
    }
}

const BATCH: u64 = 4;
const TRIPS: u64 = 3 * BATCH;

/// The steps at which a loop reaches its exchange, if a peer is known to have failed at this one.
fn reached(looped: Op, failure: Clock) -> Vec<Clock> {
    let shape = MeshShape::new(vec![("a".to_owned(), 1)]).unwrap();
    let (mesh, clocks) = (Mesh::with_threads(shape.clone(), 1).unwrap(), Arc::default());
    let plan = Plan { mesh: shape, ..Plan::default() };
    let channel: Box<dyn Channel> = Box::new(Reached(Arc::clone(&clocks)));
    let (device, transport) = (mesh.devices().next().unwrap(), Arc::clone(mesh.transport()));
    let executor =
        Executor::new(&plan, &Kernels::of(&[]), device, (transport, vec![channel]), false);
    mesh.transport().interrupt(failure);
    let mut executor = Executor { ops: vec![looped], ..executor.unwrap() };
    executor.state.places.push(Default::default());
    executor.run();
    lock(&clocks).clone()
}

/// A third device may be waiting at any exchange before the failure, and only its own wakes it.
#[test]
fn batches_reach_every_exchange_before_a_failure_and_then_stop() {
    let body = || vec![Op::Release(0)];
    let plain =
        |failure| reached(Op::Loop { trip_count: TripCount::Fixed(TRIPS), body: body() }, failure);
    let all = plain(Clock::MAX);
    assert_eq!(all.len() as u64, TRIPS);
    for failure in 0..=all[all.len() - 1] {
        let batches = Op::TemporalBlocking(TemporalBlocking {
            trip_count: TripCount::Fixed(TRIPS),
            body: body(),
            phases: vec![Phase::After],
            noted: vec![Vec::new()],
            fields: Default::default(),
            wavefront: Box::new(NoKernels),
        });
        let (needed, got) = (plain(failure), reached(batches, failure));
        assert!(got.starts_with(&needed), "after a failure at {failure}: {got:?}");
        assert!(
            got.len() <= needed.len() + BATCH as usize,
            "after a failure at {failure}: {got:?}"
        );
    }
}
