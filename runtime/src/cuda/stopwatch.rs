//! Times a call by events in a GPU's stream, as the host runs far ahead of that.

use super::api::{Gpu, TimedEvent};
use crate::Result;
use crate::device::Stopwatch;
use std::time::{Duration, Instant};

pub(super) struct Events {
    gpu: &'static Gpu,
    /// From the start of the call to the first event, which finds the GPU idle.
    offset: Duration,
    /// A mark is a position here. A failure is told only once the call has ended.
    events: Vec<Result<TimedEvent>>,
}

impl Events {
    pub fn new(gpu: &'static Gpu, origin: Instant) -> Events {
        Events { gpu, events: vec![TimedEvent::record(gpu)], offset: origin.elapsed() }
    }
}

impl Stopwatch for Events {
    fn mark(&mut self) -> u64 {
        self.events.push(TimedEvent::record(self.gpu));
        self.events.len() as u64 - 1
    }

    fn time(&self, mark: u64) -> Result<Duration> {
        let [first, event] =
            [0, mark as usize].map(|it| self.events[it].as_ref().map_err(Clone::clone));
        Ok(self.offset + event?.since(first?, self.gpu)?)
    }
}
