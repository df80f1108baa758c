//! What can be seen of a call from outside: how far it has got, and when each step ran.

use super::{CallState, Op, TemporalBlocking};
use crate::Result;
use crate::device::Stopwatch;
use crate::transport::Clock;
use axloom_core::plan::{ExchangeId, Step, TripCount};
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// How far one device has got in its latest call. Any thread may ask.
pub struct Progress {
    pub(crate) clock: Arc<AtomicU64>,
    pub(crate) end: Option<Clock>,
}

impl Progress {
    /// The share of the call's steps that have begun. It is unknown if there is a `while`.
    pub fn fraction(&self) -> Option<f64> {
        Some(self.clock.load(Ordering::Relaxed) as f64 / self.end? as f64)
    }
}

/// What the clock shows after some steps, if each branch takes its longer side.
pub(crate) fn ticks(steps: &[Step]) -> Option<Clock> {
    steps.iter().try_fold(1, |sum: Clock, step| {
        let inside = match step {
            _ if let Some((trip_count, body)) = step.as_loop() => {
                let TripCount::Fixed(count) = trip_count else { return None };
                ticks(body)?.saturating_mul(count)
            }
            Step::Branch { then, otherwise, .. } => ticks(then)?.max(ticks(otherwise)?),
            // Its devices meet in two rounds.
            _ if step.as_output().is_some() => 2,
            _ => 0,
        };
        Some(sum.saturating_add(inside).saturating_add(1))
    })
}

/// What a device spends some time on.
#[derive(Clone, Copy)]
pub(crate) enum Work<S> {
    Step(S),
    /// A loop whose kernels run interleaved, so that they have no times of their own.
    TemporalBlocking(S),
    Fetch(ExchangeId),
    Wait(ExchangeId),
    Release(ExchangeId),
}

/// With its start and its end.
pub(crate) type Span<S> = (Work<S>, [Duration; 2]);

/// The spans of one device in one call. While it runs, a step is known by its op's address.
pub(crate) struct Recorder {
    stopwatch: Box<dyn Stopwatch>,
    room: usize,
    /// In the order in which they began, each with two marks of the stopwatch.
    spans: Vec<(Work<usize>, [u64; 2])>,
    pub dropped: u64,
}

impl Recorder {
    pub fn new(stopwatch: Box<dyn Stopwatch>, room: usize) -> Recorder {
        Recorder { stopwatch, room, spans: Vec::new(), dropped: 0 }
    }

    /// The new span's position, if there is room for it.
    fn begin(&mut self, work: Work<usize>) -> Option<usize> {
        if self.spans.len() >= self.room {
            self.dropped += 1;
            return None;
        }
        self.spans.push((work, [self.stopwatch.mark(); 2]));
        Some(self.spans.len() - 1)
    }

    /// `ops` are those that were prepared from `steps`.
    pub(super) fn spans<'a>(&self, ops: &[Op], steps: &'a [Step]) -> Result<Vec<Span<&'a Step>>> {
        let mut known = HashMap::new();
        ops.iter().zip(steps).for_each(|(op, step)| pair(op, step, &mut known));
        let name = |work| match work {
            Work::Step(op) => Work::Step(known[&op]),
            Work::TemporalBlocking(op) => Work::TemporalBlocking(known[&op]),
            Work::Fetch(exchange) => Work::Fetch(exchange),
            Work::Wait(exchange) => Work::Wait(exchange),
            Work::Release(exchange) => Work::Release(exchange),
        };
        let time = |mark| self.stopwatch.time(mark);
        self.spans
            .iter()
            .map(|&(work, [start, end])| Ok((name(work), [time(start)?, time(end)?])))
            .collect()
    }
}

fn address(op: &Op) -> usize {
    std::ptr::from_ref(op).addr()
}

fn pair<'a>(op: &Op, step: &'a Step, known: &mut HashMap<usize, &'a Step>) {
    known.insert(address(op), step);
    let bodies: &[&Vec<Op>] = match op {
        Op::Sequence(portions) => return portions.iter().for_each(|op| pair(op, step, known)),
        Op::Loop { body, .. } | Op::TemporalBlocking(TemporalBlocking { body, .. }) => &[body],
        Op::Branch { then, otherwise, .. } => &[then, otherwise],
        _ => &[],
    };
    let inner = bodies.iter().copied().flatten().zip(step.bodies().flatten());
    inner.for_each(|(op, step)| pair(op, step, known));
}

impl Op {
    /// `None` for bookkeeping. A fetch times itself.
    pub(super) fn work(&self) -> Option<Work<usize>> {
        match *self {
            Op::Compute(_) | Op::Trade(_) | Op::Output(_) | Op::Loop { .. } => {
                Some(Work::Step(address(self)))
            }
            Op::TemporalBlocking(_) => Some(Work::TemporalBlocking(address(self))),
            Op::Wait { exchange, .. } => Some(Work::Wait(exchange)),
            Op::Release(exchange) => Some(Work::Release(exchange)),
            _ => None,
        }
    }
}

impl CallState {
    /// Records a span around `run`, if the call is traced.
    #[inline]
    pub(super) fn timed<T>(
        &mut self,
        work: impl FnOnce() -> Option<Work<usize>>,
        run: impl FnOnce(&mut CallState) -> T,
    ) -> T {
        let begun = self.recorder.as_mut().and_then(|recorder| recorder.begin(work()?));
        let outcome = run(self);
        if let (Some(span), Some(recorder)) = (begun, &mut self.recorder) {
            recorder.spans[span].1[1] = recorder.stopwatch.mark();
        }
        outcome
    }
}
