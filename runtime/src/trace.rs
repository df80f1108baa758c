//! A call's spans in the JSON trace event format, which Perfetto opens.

use crate::executor::{Span, Work};
use crate::{Ranks, Result};
use axloom_core::plan::{ExchangeId, Plan, Site, Step, TripCount, is_name};
use serde_json::{Value, json};

/// The events of one call on this process's devices.
pub struct Trace {
    ranks: Ranks,
    /// Rank 0 has the opening of the file. Each event starts with a comma.
    events: String,
}

/// One rank's stretch of a trace's file.
pub struct TracePart {
    pub text: String,
    pub start: u64,
    /// The length of the whole file.
    pub total: u64,
}

impl Trace {
    /// The most spans in a trace, over all devices.
    const SPANS: usize = 400_000;
    /// On GPUs, each span takes two events of the driver's.
    const GPU_SPANS: usize = 40_000;

    /// How many spans each device may have.
    pub(crate) fn room(plan: &Plan, is_on_gpus: bool) -> usize {
        let all = if is_on_gpus { Trace::GPU_SPANS } else { Trace::SPANS };
        all.div_ceil(plan.mesh.devices())
    }

    pub(crate) fn new(ranks: &Ranks, plan: &Plan) -> Trace {
        let name = format!("{} on the mesh {}", plan.name, plan.mesh);
        let process = json!({"ph": "M", "pid": 1, "name": "process_name", "args": {"name": name}});
        let opening = format!("{{\"displayTimeUnit\": \"ns\", \"traceEvents\": [\n{process}");
        Trace {
            ranks: ranks.clone(),
            events: if ranks.rank() == 0 { opening } else { String::new() },
        }
    }

    pub(crate) fn add(&mut self, plan: &Plan, device: usize, spans: &[Span<&Step>], dropped: u64) {
        let mut add = |mut event: Value| {
            // Thread 0 would be taken for the idle task.
            (event["pid"], event["tid"]) = (1.into(), (device + 1).into());
            self.events += &format!(",\n{event}");
        };
        let axes = plan.mesh.axes().iter().zip(0..);
        let place = axes
            .map(|((name, _), axis)| format!(", {name} = {}", plan.mesh.coordinate(device, axis)));
        let sharding = if dropped > 0 {
            format!(" ({dropped} later events are left out)")
        } else {
            String::new()
        };
        let name = format!("device {device}{}{sharding}", String::from_iter(place));
        add(json!({"ph": "M", "name": "thread_name", "args": {"name": name}}));
        for &(work, [start, end]) in spans {
            let mut event = describe(plan, work);
            let [start, length] =
                [start, end.saturating_sub(start)].map(|time| time.as_nanos() as f64 / 1e3);
            (event["ph"], event["ts"], event["dur"]) = ("X".into(), start.into(), length.into());
            add(event);
        }
    }

    pub fn ranks(&self) -> &Ranks {
        &self.ranks
    }

    /// All ranks call it together.
    pub fn into_part(mut self) -> Result<TracePart> {
        let (ranks, rank) = (&self.ranks, self.ranks.rank());
        if rank + 1 == ranks.count() {
            self.events += "\n]}\n";
        }
        ranks.agree("saving a trace", Ok(()))?;
        let mut lengths = vec![0; ranks.count()];
        lengths[rank] = self.events.len() as u64;
        ranks.all_reduce_max(&mut lengths);
        let (start, total) = (lengths[..rank].iter().sum(), lengths.iter().sum());
        Ok(TracePart { text: self.events, start, total })
    }
}

fn describe(plan: &Plan, work: Work<&Step>) -> Value {
    let of_exchange = |id: ExchangeId, verb: &str| {
        let exchange = &plan.exchanges[id];
        let what = format!("{verb} {} over {}", exchange.pattern, plan.mesh.spell(&exchange.mesh));
        let mut event = event("exchange", &what, Some(&exchange.site));
        event["args"]["reason"] = exchange.reason.as_str().into();
        event["args"]["tensor"] = plan.buffers[exchange.buffer].spell(&plan.mesh).into();
        event
    };
    match work {
        Work::Fetch(exchange) => of_exchange(exchange, "start"),
        Work::Wait(exchange) => of_exchange(exchange, "wait for"),
        Work::Release(exchange) => of_exchange(exchange, "end"),
        Work::TemporalBlocking(step) => {
            let site = step.bodies().flatten().filter_map(|it| plan.summary(it)?.site).last();
            event("compute", "stencil loop, tile by tile", site)
        }
        Work::Step(step) if let Some((TripCount::Fixed(trip_count), _)) = step.as_loop() => {
            event("loop", &format!("loop of {trip_count} trips"), None)
        }
        Work::Step(step) => {
            let Some(summary) = plan.summary(step) else { return event("loop", "while", None) };
            let buffer = &plan.buffers[summary.writes];
            let mut event = event("compute", &summary.what, plan.site_of(step));
            event["args"]["tensor"] = buffer.spell(&plan.mesh).into();
            if is_name(&buffer.label) {
                event["args"]["value"] = buffer.label.as_str().into();
            }
            event
        }
    }
}

/// The line is in the name, by which Perfetto colours events and adds them up.
fn event(category: &str, what: &str, site: Option<&Site>) -> Value {
    let Some(site) = site else { return json!({"cat": category, "name": what, "args": {}}) };
    let name = format!("{what}, {}:{}", site.file_name(), site.line);
    json!({"cat": category, "name": name, "args": {"source": site.to_string()}})
}
