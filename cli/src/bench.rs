//! `axloom bench`.

use crate::flags::JobFlags;
use crate::job::{Request, to_interpret};
use axloom::__private::Job;
use axloom_report::Seconds;
use axloom_runner::{Backend, CallFlags, Outputs, Result, Timing, json, print};
use std::num::NonZeroU32;
use std::time::Instant;

pub fn bench(flags: &JobFlags, repeat: NonZeroU32, as_json: bool) -> Result<()> {
    let request = Request::to_call(flags)?;
    let job = request.job()?;
    let timing = match flags.call.backend {
        Backend::Reference => interpreted(&request, &job, repeat)?,
        _ => compiled(&request, &job, repeat, &flags.call)?,
    };
    if as_json {
        return print(&json(&timing));
    }
    let Timing { median_seconds, min_seconds, max_seconds, calls } = timing;
    let [median, min, max] = [median_seconds, min_seconds, max_seconds].map(Seconds);
    print(&format!(
        "{}: {median}, the median of {calls} calls ({min} to {max})",
        request.entry_point.name()
    ))
}

fn compiled(request: &Request, job: &Job, repeat: NonZeroU32, flags: &CallFlags) -> Result<Timing> {
    let mut outputs = Outputs::for_reports(flags)?;
    let loaded = request.load(job)?;
    let (timing, stats) = Timing::of_calls(&loaded, &request.inputs, repeat)?;
    if flags.trace.is_some() {
        outputs.call(&loaded, request.inputs.arrays(&loaded)?)?;
    }
    outputs.stats(loaded.plan(), &stats)?;
    outputs.commit()?;
    Ok(timing)
}

fn interpreted(request: &Request, job: &Job, repeat: NonZeroU32) -> Result<Timing> {
    let (function, arguments) = (to_interpret(job)?, request.inputs.host_tensors()?);
    Timing::of(repeat, || {
        let start = Instant::now();
        axloom_ir::interpret::run(function, &arguments)?;
        Ok(start.elapsed().as_secs_f64())
    })
}
