//! What `axloom` shares with the binaries that it builds: their flags, inputs and outputs.
//!
//! Nothing here may name the compiler, or the runner would link LLVM.
//!
//! This library is internal to axloom. Its interface may change in any release.

#![forbid(unsafe_code)]

pub mod built;
mod flags;
mod frames;
mod inputs;
mod outputs;
pub mod payload;
mod ranks;

mod signals;
mod status;
mod timing;

pub use flags::{Assignment, Backend, CallFlags, assignment, count};
pub use inputs::{Inputs, Parameter};
pub use outputs::{Outputs, json, refuse_to_replace};
pub use ranks::{WORLD, join, main, ranks};
pub use status::with_status;
pub use timing::Timing;

use axloom_core::MeshShape;
use axloom_core::plan::{Output, Step};
use axloom_runtime::{Loaded, Mesh};
use std::fmt;
use std::io::{self, Write};
use std::io::{IsTerminal, stdout};

/// Why a command stopped: the text for standard error.
#[derive(Debug)]
pub struct Failure(pub String);

pub type Result<T> = std::result::Result<T, Failure>;

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<String> for Failure {
    fn from(message: String) -> Failure {
        Failure(format!("error: {message}"))
    }
}

impl From<axloom_runtime::Error> for Failure {
    fn from(error: axloom_runtime::Error) -> Failure {
        error.message.into()
    }
}

/// Writes a line to standard error.
pub fn tell(line: &str) {
    if ranks().rank() == 0 {
        // If that is closed, there is nowhere left to complain.
        let _ = writeln!(io::stderr(), "{line}");
    }
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> Result<()> {
    if ranks().rank() > 0 {
        return Ok(());
    }
    match writeln!(io::stdout(), "{}", text.trim_end()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write to standard output: {error}").into())
        }
        _ => Ok(()),
    }
}

/// Starts the devices: of this process, or of the ranks that it has joined.
pub fn mesh(shape: &MeshShape, gpu: bool) -> Result<Mesh> {
    match gpu {
        false => Ok(Mesh::on_ranks(&ranks(), shape.clone())?),
        #[cfg(feature = "cuda")]
        true => Ok(Mesh::on_gpus(&ranks(), shape.clone())?),
        #[cfg(not(feature = "cuda"))]
        true => Err(flags::lacking("cuda")),
    }
}

/// Makes one call, from files to files.
pub fn run(loaded: &Loaded, inputs: &Inputs, mut outputs: Outputs) -> Result<()> {
    let plan = loaded.plan();
    outputs.check(
        plan.results.iter().map(|port| (port.name.as_str(), plan.buffers[port.buffer].dtype)),
    )?;
    let arguments = with_status("reading the inputs", None, || inputs.arrays(loaded))?;
    // GPUs run far behind the steps that have been queued.
    let progress = (!loaded.mesh().is_on_gpus()).then(|| loaded.progress());
    let doing = format!("running `{}`", loaded.plan().name);
    let mut steps = plan.steps.iter().flat_map(Step::all).filter_map(Step::as_output);
    // The program's own lines would run into the status line.
    let prints = steps.any(|(output, _)| matches!(output, Output::Print(_)));
    let call = || outputs.call(loaded, arguments);
    let outcome = if prints && stdout().is_terminal() {
        call()
    } else {
        with_status(&doing, progress, call)
    }?;
    let names = plan.results.iter().map(|port| port.name.clone());
    outputs.arrays(&Vec::from_iter(names.zip(outcome.results)))?;
    outputs.stats(loaded.plan(), &outcome.stats)?;
    outputs.commit()
}
