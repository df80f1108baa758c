//! This process as one of a job's ranks, of which only the first prints.

use crate::{Backend, CallFlags, Failure, Result, tell};
use axloom_runtime::{
    Error, ErrorKind, Ranks, is_launched, launched_rank, note_idle_tasks, set_timeout,
};
use std::sync::OnceLock;
use std::time::Duration;

static RANKS: OnceLock<Ranks> = OnceLock::new();

/// Starts MPI. A binary that doesn't link it has `None`.
pub type Start = Option<fn() -> Result<Ranks>>;

/// The [`Start`] of a binary that may use MPI.
pub const WORLD: Start = Some(world);

fn world() -> Result<Ranks> {
    #[cfg(feature = "mpi")]
    return Ok(Ranks::world()?);
    #[cfg(not(feature = "mpi"))]
    Backend::Mpi.available().map(|_| Ranks::default())
}

/// Joins the other ranks, if the back end has any.
pub fn join(flags: &CallFlags, start: Start) -> Result<()> {
    flags.timeout.into_iter().for_each(set_timeout);
    if flags.backend.has_ranks() {
        return start_ranks(start);
    } else if cfg!(feature = "mpi") && start.is_some() && flags.backend != Backend::Reference {
        note_idle_tasks();
    }
    Ok(())
}

fn start_ranks(start: Start) -> Result<()> {
    let refusal = "this binary is built for one process; to run on ranks, build it again with \
                   `--backend mpi`, or for GPUs with `--backend cuda-mpi`";
    let ranks = start.map_or_else(|| Err(refusal.to_owned().into()), |start| start());
    let ranks = ranks.inspect_err(|_| leave_the_word_to_rank_0())?;
    RANKS.get_or_init(|| ranks);
    Ok(())
}

/// Ranks that can't start MPI all fail alike. The others linger, as the first to exit ends the job.
fn leave_the_word_to_rank_0() {
    if launched_rank() > 0 {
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
        // The help and the version need no MPI.
        Err(text) if !text.use_stderr() && is_launched() && launched_rank() > 0 => return 0,
        Err(refusal) if refusal.use_stderr() && is_launched() && start_ranks(start).is_ok() => {
            conclude(Err(Failure(refusal.to_string())));
            return 2;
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
