//! What `mpirun`, `mpiexec` and `srun` tell a process through its environment.

use axloom_core::Number;
use std::env::{var, var_os};
use std::io::Write;
use std::sync::{Once, OnceLock};
use std::time::Duration;

static TIMEOUT: OnceLock<Duration> = OnceLock::new();

fn number(name: &str) -> Option<usize> {
    var(name).ok()?.parse().ok()
}

/// Whether Open MPI's launcher has started this process, or that of MPICH or Intel MPI.
pub(crate) fn is_from_mpiexec() -> bool {
    ["OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS"].iter().any(|name| var_os(name).is_some())
}

/// Whether this process was typed into a shell from `srun --pty`, whose other tasks run nothing.
/// A step that is started from such a shell inherits the variable, but its tasks have no terminal.
pub(crate) fn is_in_slurm_shell() -> bool {
    let is_a_shell = |task: usize| {
        let input = std::fs::read_link(format!("/proc/{task}/fd/0"));
        task != std::process::id() as usize && input.is_ok_and(|it| it.starts_with("/dev/pts"))
    };
    var_os("SLURM_PTY_PORT").is_some()
        && !is_from_mpiexec()
        && number("SLURM_TASK_PID").is_none_or(is_a_shell)
}

/// How many processes the innermost launcher has started, if it says.
pub(crate) fn launched_tasks() -> Option<usize> {
    ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"].into_iter().find_map(number)
}

/// This process's rank as the launcher gives it, which needs no MPI.
pub fn launched_rank() -> usize {
    let names = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"];
    names.into_iter().find_map(number).unwrap_or(0)
}

/// Whether this process was started as a rank. A Slurm step with one task may be a mere shell.
pub fn is_launched() -> bool {
    let is_rank = match number("SLURM_STEP_NUM_TASKS") {
        Some(_) => launched_tasks() > Some(1) && !is_in_slurm_shell(),
        None => var_os("PMI_RANK").or(var_os("PMIX_RANK")).is_some(),
    };
    is_rank || is_from_mpiexec()
}

/// Says, once, if a process that could have been a rank leaves the other tasks of an allocation idle.
pub fn note_idle_tasks() {
    static NOTE: Once = Once::new();
    let tasks = ["SLURM_NTASKS", "SLURM_STEP_NUM_TASKS"].into_iter().filter_map(number).max();
    if let Some(tasks @ 2..) = tasks.filter(|_| !is_launched()) {
        NOTE.call_once(|| {
            _ = writeln!(
                std::io::stderr(),
                "note: the mesh runs on the threads of one process, though Slurm has given the job \
                 {tasks} tasks; to use them, start it with `srun --mpi=pmix` or `mpirun`"
            );
        });
    }
}

/// A positive number of seconds.
pub fn parse_timeout(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(Number::parse(text)?.real()?).ok().filter(|it| !it.is_zero())
}

/// Takes the place of `AXLOOM_TIMEOUT` for ranks that have yet to start.
pub fn set_timeout(timeout: Duration) {
    TIMEOUT.get_or_init(|| timeout);
}

/// How long a rank may wait for others before it ends the job.
#[cfg(feature = "mpi")]
pub(crate) fn timeout() -> crate::Result<Option<Duration>> {
    match TIMEOUT.get() {
        Some(&timeout) => Ok(Some(timeout)),
        None => crate::settings::setting(
            "AXLOOM_TIMEOUT",
            parse_timeout,
            "a positive number of seconds",
        ),
    }
}
