//! The flags that every way of running a program takes.

use crate::{Failure, Result};
use axloom_core::Number;
use clap::{Args, ValueEnum};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

/// `NAME=VALUE`.
pub type Assignment<T> = (String, T);

/// Splits `NAME=VALUE`, with any spaces around the name.
pub fn assignment(text: &str) -> std::result::Result<Assignment<String>, String> {
    match text.split_once('=') {
        Some((name, value)) if !name.trim().is_empty() && !value.trim().is_empty() => {
            Ok((name.trim().to_owned(), value.to_owned()))
        }
        _ => Err("expected NAME=VALUE".to_owned()),
    }
}

pub fn count(text: &str) -> std::result::Result<NonZeroU32, String> {
    let count = Number::parse(text).and_then(|number| NonZeroU32::new(number.whole()?));
    count.ok_or_else(|| format!("`{text}` is not a whole number from 1 to 2^32 - 1"))
}

fn timeout(text: &str) -> std::result::Result<Duration, String> {
    axloom_runtime::parse_timeout(text)
        .ok_or_else(|| format!("`{text}` is not a positive number of seconds"))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Backend {
    /// Threads of this process
    Cpu,
    /// The slow interpreter that the other back ends are checked against
    Reference,
    /// One device for each MPI rank, the default under `mpirun` or `srun`
    Mpi,
    /// NVIDIA GPUs: those of this process, or under `mpirun` or `srun` one for each rank
    Cuda,
    /// One GPU for each MPI rank; `build` needs this name for that
    CudaMpi,
}

impl Backend {
    fn usual() -> Backend {
        if axloom_runtime::is_launched() { Backend::Mpi } else { Backend::Cpu }
    }

    pub fn is_gpu(self) -> bool {
        matches!(self, Backend::Cuda | Backend::CudaMpi)
    }

    /// Whether a binary that is built for it links MPI.
    pub fn is_mpi(self) -> bool {
        matches!(self, Backend::Mpi | Backend::CudaMpi)
    }

    /// Whether this process is to join the other ranks of a job.
    pub fn has_ranks(self) -> bool {
        self.is_mpi() || (self == Backend::Cuda && axloom_runtime::is_launched())
    }

    /// Refuses one that axloom lacks.
    pub fn available(self) -> Result<Backend> {
        if self.is_gpu() && !cfg!(feature = "cuda") {
            return Err(lacking("cuda"));
        }
        if self.is_mpi() && !cfg!(feature = "mpi") { Err(lacking("mpi")) } else { Ok(self) }
    }
}

pub(crate) fn lacking(feature: &str) -> Failure {
    Failure::from(format!(
        "this axloom was built without its `{feature}` feature; use `--backend cpu`, or install it \
         again with `--features {feature}`"
    ))
}

#[derive(Args, Debug)]
pub struct CallFlags {
    /// A parameter's value; a struct's field is NAME.FIELD, and an array in an .npz or
    /// safetensors file is FILE:MEMBER
    #[arg(long = "in", value_name = "NAME=FILE.npy|NUMBER", value_parser = assignment)]
    pub inputs: Vec<Assignment<String>>,
    /// Where the program runs
    #[arg(long, value_enum, default_value_t = Backend::usual())]
    pub backend: Backend,
    /// Write the bytes received and the peak memory of one call, as JSON
    #[arg(long, value_name = "FILE.json")]
    pub stats: Option<PathBuf>,
    /// Write when each device ran each step of one call, for Perfetto
    #[arg(long, value_name = "FILE.json")]
    pub trace: Option<PathBuf>,
    /// End the job once a rank has waited so long for another
    #[arg(long, value_name = "SECONDS", value_parser = timeout)]
    pub timeout: Option<Duration>,
}

impl CallFlags {
    /// The files that it asks for, beside the results.
    pub fn reports(&self) -> impl Iterator<Item = &PathBuf> {
        self.stats.iter().chain(&self.trace)
    }
}
