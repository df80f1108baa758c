//! The `axloom` command.

#![forbid(unsafe_code)]

mod bench;
mod build;
mod doctor;
mod explain;
mod flags;
mod job;

use axloom_cli::{Backend, Outputs, Result, print, with_status};
use axloom_ir::interpret::{self, Event};
use clap::Parser;
use flags::{Command, JobFlags};
use job::{Request, failure};
use std::collections::HashMap;
use std::io::{Write, stdout};
use std::path::Path;
use std::process::ExitCode;

fn main() -> ExitCode {
    axloom_cli::main(Command::try_parse(), axloom_cli::world, execute)
}

fn execute(command: Command) -> Result<()> {
    if let Command::Explain { job, .. } | Command::Dump { job, .. } | Command::Build { job, .. } =
        &command
        && (job.call.stats.is_some() || job.call.trace.is_some())
    {
        axloom_cli::tell("note: this command runs nothing, so it writes no `--stats` or `--trace`");
    }
    match command {
        Command::Run { job, out } => run(&job, &out),
        Command::Bench { job, repeat, json } => bench::bench(&job, repeat, json),
        Command::Explain { job, json, svg, devices, .. } => {
            explain::explain(&job, json, svg.as_deref(), devices)
        }
        Command::Dump { job, stage, cpu } => {
            let (request, cpu) = (Request::to_compile(&job, None)?, cpu.target()?);
            let job = request.job_on(request.mesh.clone());
            print(&request.while_compiling(|| job.dump(stage, &cpu)).map_err(failure)?)
        }
        Command::Build { job, output, cpu } => build::build(&job, &output, &cpu.target()?),
        Command::Check { file } => {
            axloom::Program::load(file)
                .map_err(failure)?
                .warnings()
                .for_each(|it| axloom_cli::tell(&it));
            Ok(())
        }
        Command::Doctor => doctor::doctor(),
    }
}

fn run(flags: &JobFlags, folder: &Path) -> Result<()> {
    let request = Request::to_call(flags)?;
    let job = request.job()?;
    let mut outputs = Outputs::new(folder, &flags.call)?;
    if flags.call.backend != Backend::Reference {
        return axloom_cli::run(&request.load(&job)?, &request.inputs, outputs);
    }
    let function = job::to_interpret(&job)?;
    let names =
        || function.results.iter().filter(|port| !port.is_order()).map(|port| port.name.as_str());
    outputs.check(names().zip(function.body.results.iter().map(|&it| function.ty(it).dtype)))?;
    let (doing, arguments) =
        (format!("interpreting `{}`", function.name), request.inputs.host_tensors()?);
    let mut counts = HashMap::<String, u64>::new();
    let mut receive = |event| match event {
        Event::Line(line) => writeln!(stdout(), "{line}")
            .map_err(|why| format!("cannot write to standard output: {why}")),
        Event::Emitted(name, tensor) => {
            let count = counts.entry(name.clone()).or_default();
            outputs
                .emitted(&name, std::mem::replace(count, *count + 1), &tensor)
                .map_err(|why| why.to_string())
        }
    };
    let results =
        with_status(&doing, None, || interpret::run_with(function, &arguments, &mut receive))?;
    outputs.host_tensors(&Vec::from_iter(names().map(str::to_owned).zip(results)))?;
    outputs.commit()
}
