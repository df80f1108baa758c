//! Runs the executable that `axloom build` has put into a copy of a runner.

use crate::ranks::Start;
use crate::{Backend, CallFlags, Inputs, Outputs, Parameter, Result, Timing, json, payload};
use axloom_core::plan::{Plan, Port};
use axloom_core::{Code, Executable};
use axloom_runtime::Loaded;
use clap::{CommandFactory, FromArgMatches, Parser};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Parser)]
#[command(version)]
struct Flags {
    #[command(flatten)]
    call: CallFlags,
    /// The folder that gets RESULT.npy for each result, or one FILE.safetensors for all
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Also time so many calls, and print what `axloom bench --json` would
    #[arg(long, value_name = "N", value_parser = crate::count)]
    repeat: Option<NonZeroU32>,
}

pub fn main(start: Start) -> ExitCode {
    let executable = match own_executable() {
        Ok(executable) => executable,
        Err(failure) => return crate::main(Ok(failure), start, Err).into(),
    };
    let mut command = Flags::command().about(description(&executable.plan));
    if let Code::Gpu(_) = executable.code {
        command = command.mut_arg("backend", |flag| flag.default_value("cuda"));
    }
    let flags = command.try_get_matches().and_then(|matches| Flags::from_arg_matches(&matches));
    crate::main(flags, start, |flags| run(&executable, flags, start)).into()
}

fn run(executable: &Executable, Flags { call, out, repeat }: Flags, start: Start) -> Result<()> {
    let plan = &executable.plan;
    crate::join(&call, start)?;
    let gpu = matches!(executable.code, Code::Gpu(_));
    if call.backend.is_gpu() != gpu || call.backend.available()? == Backend::Reference {
        let built = if gpu { "cuda" } else { "cpu" };
        return Err(
            format!("this binary is built for `--backend {built}`, and has no other").into()
        );
    }
    let parameters = plan.params.iter().map(|port| {
        let buffer = &plan.buffers[port.buffer];
        Parameter { name: port.name.clone(), dtype: buffer.dtype, axes: buffer.axes.clone() }
    });
    let inputs = Inputs::open(&plan.name, parameters.collect(), &call.inputs)?.complete()?;
    check_sizes(plan, &inputs)?;
    call.reports().try_for_each(|report| crate::refuse_to_replace(report, inputs.files()))?;
    let mesh = crate::mesh(&plan.mesh, gpu)?;
    let outputs = Outputs::new(&out, &call)?;
    let loaded = Loaded::new(&mesh, executable)?;
    let timing = repeat.map(|repeat| Timing::of_calls(&loaded, &inputs, repeat)).transpose()?;
    crate::run(&loaded, &inputs, outputs)?;
    timing.map_or(Ok(()), |(timing, _)| crate::print(&json(&timing)))
}

fn own_executable() -> Result<Executable> {
    let binary = std::fs::read("/proc/self/exe")
        .map_err(|error| format!("this binary cannot read itself: {error}"))?;
    let payload = payload::find(&binary)
        .ok_or("this binary holds no program; `axloom build` makes one that does".to_owned())?;
    Ok(Executable::from_bytes(payload)?)
}

fn check_sizes(plan: &Plan, inputs: &Inputs) -> Result<()> {
    let shapes = inputs.shapes();
    for port in &plan.params {
        let buffer = &plan.buffers[port.buffer];
        let built = buffer.axes.iter().zip(&buffer.layout.shardings);
        let mut sizes = built.zip(shapes.get(&port.name).into_iter().flatten());
        if let Some(((axis, sharding), given)) =
            sizes.find(|((_, sharding), given)| sharding.size != **given)
        {
            let (name, built) = (&port.name, sharding.size);
            return Err(format!(
                "this binary is built for `{axis}` = {built}, and the file for `{name}` has \
                 `{axis}` = {given}; build it again with `--size {axis}={given}`"
            )
            .into());
        }
    }
    Ok(())
}

fn description(plan: &Plan) -> String {
    let line = |direction: &str, port: &Port| {
        let ty = axloom_runtime::ArrayType::of(&plan.buffers[port.buffer]).spell();
        format!("\n  {direction} {}: {ty}", port.name)
    };
    let inputs = plan.params.iter().map(|port| line("in ", port));
    let ports: String = inputs.chain(plan.results.iter().map(|port| line("out", port))).collect();
    format!("Runs `{}` on the mesh {}{ports}", plan.name, plan.mesh)
}
