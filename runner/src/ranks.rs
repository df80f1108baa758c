//! This process as one of a job's ranks, of which only the first prints.

use crate::{Backend, Failure, Result, tell};
use axloom_runtime::{Error, ErrorKind, Ranks, is_launched};
use std::sync::OnceLock;
use std::time::Duration;

static RANKS: OnceLock<Ranks> = OnceLock::new();

/// Starts MPI, or says why a binary can't.
pub type Start = fn() -> Result<Ranks>;

/// The [`Start`] of a binary that may use MPI.
pub fn world() -> Result<Ranks> {
    #[cfg(feature = "mpi")]
    return Ok(Ranks::world()?);
    #[cfg(not(feature = "mpi"))]
    Backend::Mpi.available().map(|_| Ranks::default())
}

/// Joins the other ranks, if the back end has any.
pub fn join(backend: Backend, start: Start) -> Result<()> {
    if backend.has_ranks() {
        let ranks = start().inspect_err(|_| leave_the_word_to_rank_0())?;
        RANKS.get_or_init(|| ranks);
    }
    Ok(())
}

/// Ranks that can't start MPI all fail alike. The others linger, as the first to exit ends the job.
fn leave_the_word_to_rank_0() {
    let names = ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"];
    if names.into_iter().find_map(std::env::var_os).is_some_and(|rank| rank != "0") {
        std::thread::sleep(Duration::from_secs(2));
        std::process::exit(1);
    }
}

/// This process alone, unless it has joined others.
pub fn ranks() -> Ranks {
    RANKS.get().cloned().unwrap_or_default()
}

/// Runs a command, reports a failure on any rank, and gives the process's status.
pub fn main<Flags>(
    flags: std::result::Result<Flags, clap::Error>,
    start: Start,
    command: impl FnOnce(Flags) -> Result<()>,
) -> u8 {
    crate::signals::clean_up_when_stopped();
    let outcome = match flags {
        Ok(flags) => command(flags),
        Err(refusal) if is_launched() && join(Backend::Mpi, start).is_ok() => {
            let text = Failure(refusal.to_string());
            let outcome = if refusal.use_stderr() { Err(text) } else { crate::print(&text.0) };
            return if conclude(outcome) { 0 } else { 2 };
        }
        Err(refusal) => refusal.exit(),
    };
    u8::from(!conclude(outcome))
}

/// Whether all ranks have succeeded.
fn conclude(outcome: Result<()>) -> bool {
    let outcome = match RANKS.get() {
        Some(ranks) => {
            ranks.conclude("finishing", outcome.map_err(Error::from)).map_err(Into::into)
        }
        None => outcome,
    };
    outcome.inspect_err(|Failure(text)| tell(text.trim_end())).is_ok()
}

/// For its way to the other ranks.
impl From<Failure> for Error {
    fn from(Failure(text): Failure) -> Error {
        Error::new(ErrorKind::Argument, text.strip_prefix("error: ").unwrap_or(&text))
    }
}
