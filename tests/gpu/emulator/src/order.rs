//! What streams and events promise about the order of work.
//!
//! The emulator does all work at once, but refuses two uses of one allocation that a GPU might do in
//! either order, unless both only read.

use crate::driver::{STATE, context, is_current};
use crate::{PATIENCE, require};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

const NOT_READY: i32 = 600;
const NO_TIMING: u32 = 2;

/// For each stream, how many of its tasks are known to be done.
#[derive(Clone, Default)]
struct Clock(Vec<u64>);

impl Clock {
    fn at(&mut self, stream: usize) -> &mut u64 {
        self.0.resize(self.0.len().max(stream + 1), 0);
        &mut self.0[stream]
    }

    fn advance_to(&mut self, other: &Clock) {
        for (stream, &done) in other.0.iter().enumerate() {
            *self.at(stream) = done.max(*self.at(stream));
        }
    }

    fn covers(&self, other: &Clock, but_for: Option<usize>) -> bool {
        let mut counted = other.0.iter().enumerate().filter(|it| Some(it.0) != but_for);
        counted.all(|(stream, done)| done <= self.0.get(stream).unwrap_or(&0))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    Read,
    Write,
}

/// The last uses of an allocation on each stream.
#[derive(Default)]
pub struct Uses {
    reads: Clock,
    writes: Clock,
}

/// One piece of work on a stream.
#[derive(Clone)]
pub struct Task {
    pub context: usize,
    stream: usize,
    /// What is done by the time that it is.
    clock: Clock,
}

impl Task {
    pub fn add_to(&self, uses: &mut Uses, kind: Use) -> Result<(), String> {
        // The calls of a group of NCCL's are done out of their order.
        let follows = |last: &Clock| self.clock.covers(last, Some(self.stream));
        let is_ordered = follows(&uses.writes) && (kind == Use::Read || follows(&uses.reads));
        require(is_ordered, "it races with work on another stream")?;
        let last = if kind == Use::Read { &mut uses.reads } else { &mut uses.writes };
        let last = last.at(self.stream);
        *last = self.clock.0[self.stream].max(*last);
        Ok(())
    }
}

/// Streams and events, each with its context. A handle is a position plus 1.
#[derive(Default)]
pub struct Order {
    streams: Vec<(usize, Clock)>,
    events: Vec<(usize, Clock)>,
    /// For each event that keeps a time and isn't destroyed, its stream.
    timed: BTreeMap<usize, usize>,
    /// What the host has waited for.
    host: Clock,
}

fn find(list: &mut [(usize, Clock)], handle: usize) -> Result<&mut (usize, Clock), String> {
    list.get_mut(handle.wrapping_sub(1))
        .ok_or_else(|| "there is no such stream or event".to_owned())
}

fn add(list: &mut Vec<(usize, Clock)>) -> Result<usize, String> {
    is_current(context())?;
    list.push((context(), Clock::default()));
    Ok(list.len())
}

impl Order {
    /// The stream must be of this thread's context.
    pub fn queue(&mut self, handle: usize) -> Result<Task, String> {
        let (context, clock) = find(&mut self.streams, handle)?;
        is_current(*context)?;
        clock.advance_to(&self.host);
        *clock.at(handle - 1) += 1;
        Ok(Task { context: *context, stream: handle - 1, clock: clock.clone() })
    }

    pub fn has_ended(&self, uses: &Uses) -> bool {
        self.host.covers(&uses.reads, None) && self.host.covers(&uses.writes, None)
    }
}

/// It never tells that work is done, or the watcher that asks would hide races by chance.
#[unsafe(no_mangle)]
extern "C" fn cuStreamQuery(stream: usize) -> i32 {
    match crate::status("cuStreamQuery", |state| {
        is_current(find(&mut state.order.streams, stream)?.0)
    }) {
        0 => NOT_READY,
        failure => failure,
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: usize) -> i32 {
    let since = Instant::now();
    while STATE.lock().unwrap().nccl.is_stuck() && since.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(1));
    }
    crate::status("cuStreamSynchronize", |state| {
        assert!(!state.nccl.is_stuck(), "a GPU would wait for ever");
        require(!state.is_broken, "a kernel has made a bad access")?;
        let last = state.order.queue(stream)?;
        state.order.host.advance_to(&last.clock);
        Ok(())
    })
}

exports! {
    fn cuStreamCreate(state, stream: &mut usize, _: u32) { *stream = add(&mut state.order.streams)? }
    fn cuStreamCreateWithPriority(state, stream: &mut usize, _: u32, _: i32) {
        *stream = add(&mut state.order.streams)?
    }
    fn cuEventCreate(state, event: &mut usize, flags: u32) {
        *event = add(&mut state.order.events)?;
        state.order.timed.extend((flags & NO_TIMING == 0).then_some((*event, 0)));
    }
    fn cuEventDestroy_v2(state, event: usize) { state.order.timed.remove(&event).ok_or("it is gone")? }
    fn cuEventElapsedTime_v2(state, milliseconds: &mut f32, start: usize, end: usize) {
        let Order { events, timed, host, .. } = &mut state.order;
        let mut time = |event: usize| {
            let (stream, (_, clock)) = (*timed.get(&event).ok_or("an event keeps no time")?, find(events, event)?);
            require(host.covers(clock, None), "an event may not have been reached").map(|()| *clock.at(stream))
        };
        // Each task of a stream takes a millisecond.
        *milliseconds = time(end)? as f32 - time(start)? as f32;
    }
    fn cuEventRecord(state, event: usize, stream: usize) {
        let now = state.order.queue(stream)?;
        let (context, clock) = find(&mut state.order.events, event)?;
        require(*context == now.context, "the event and the stream are of different contexts")?;
        *clock = now.clock;
        state.order.timed.entry(event).and_modify(|stream| *stream = now.stream);
    }
    fn cuStreamWaitEvent(state, stream: usize, event: usize, flags: u32) {
        require(flags == 0, "it takes no flags outside a capture")?;
        let Order { streams, events, .. } = &mut state.order;
        let (_, recorded) = find(events, event)?;
        require(!recorded.0.is_empty(), "the event was never recorded, so it would wait for nothing")?;
        find(streams, stream)?.1.advance_to(recorded);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_races_with_any_use_that_no_event_puts_before_it() {
        let task = |stream, done: [u64; 2]| Task { context: 1, stream, clock: Clock(done.into()) };
        for first in [Use::Read, Use::Write] {
            for second in [Use::Read, Use::Write] {
                let may_follow = |later: Task| {
                    let mut uses = Uses::default();
                    task(0, [1, 0]).add_to(&mut uses, first).unwrap();
                    later.add_to(&mut uses, second).is_ok()
                };
                assert!(may_follow(task(0, [2, 0])) && may_follow(task(1, [1, 1])));
                assert_eq!(may_follow(task(1, [0, 1])), first.max(second) == Use::Read);
            }
        }
    }
}
