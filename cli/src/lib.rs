//! The commands of `axloom`, for its own binary and for the one that the Python package installs.
//!
//! This library is internal to axloom. Its interface may change in any release.

#![forbid(unsafe_code)]

mod bench;
mod build;
mod doctor;
mod explain;
mod flags;
mod job;

use axloom_ir::interpret::{self, Event};
use axloom_runner::{Backend, Outputs, Result, print, with_status};
use clap::Parser;
use flags::{Command, JobFlags};
use job::{Request, failure};
use std::ffi::OsString;
use std::io::{Write, stdout};
use std::path::Path;

/// Runs a command line, and gives the process's status. The runners are in a folder, or else beside this binary.
pub fn main(words: impl IntoIterator<Item = OsString>, runners: Option<&Path>) -> u8 {
    let command = Command::try_parse_from(words);
    axloom_runner::main(command, axloom_runner::WORLD, |command| execute(command, runners))
}

fn execute(command: Command, runners: Option<&Path>) -> Result<()> {
    if let Command::Explain { job, .. } | Command::Dump { job, .. } | Command::Build { job, .. } =
        &command
        && (job.call.stats.is_some() || job.call.trace.is_some())
    {
        axloom_runner::tell(
            "note: this command runs nothing, so it writes no `--stats` or `--trace`",
        );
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
        Command::Build { job, output, cpu } => build::build(&job, &output, &cpu.target()?, runners),
        Command::Check { file } => {
            axloom::Program::load(file)
                .map_err(failure)?
                .warnings()
                .for_each(|it| axloom_runner::tell(&it));
            Ok(())
        }
        Command::Doctor => doctor::doctor(runners),
    }
}

fn run(flags: &JobFlags, folder: &Path) -> Result<()> {
    let request = Request::to_call(flags)?;
    let job = request.job()?;
    let mut outputs = Outputs::new(folder, &flags.call)?;
    if flags.call.backend != Backend::Reference {
        return axloom_runner::run(&request.load(&job)?, &request.inputs, outputs);
    }
    let function = job::to_interpret(&job)?;
    let names =
        || function.results.iter().filter(|port| !port.is_order()).map(|port| port.name.as_str());
    outputs.check(names().zip(function.body.results.iter().map(|&it| function.ty(it).dtype)))?;
    let (doing, arguments) =
        (format!("interpreting `{}`", function.name), request.inputs.host_tensors()?);
    let mut receive = |event| match event {
        Event::Line(line) => writeln!(stdout(), "{line}")
            .map_err(|why| format!("cannot write to standard output: {why}")),
        Event::Emitted { name, tensor, is_last } => {
            outputs.emitted(&name, &tensor, is_last).map_err(|why| why.to_string())
        }
    };
    let results =
        with_status(&doing, None, || interpret::run_with(function, &arguments, &mut receive))?;
    outputs.host_tensors(&Vec::from_iter(names().map(str::to_owned).zip(results)))?;
    outputs.commit()
}
