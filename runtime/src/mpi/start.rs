//! Starts MPI, unless it would abort or wait for ever.

use super::comm::output;
use super::roster::{PATIENCE, deference, host_name, tell};
use crate::launcher::{is_from_mpiexec, is_in_slurm_shell, launched_rank, launched_tasks};
use crate::{Error, Result};
use mpi::ffi;
use std::ffi::{CStr, c_int};
use std::ptr::null_mut;
use std::sync::Once;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

const ADVICE: &str = "start it with `srun --mpi=pmix` (`srun --mpi=list` has the choices), or with \
                      the `mpirun` of the MPI library that axloom was built with";

/// The first line of the library's own description.
fn library() -> String {
    let mut text = vec![0u8; 1 << 16];
    // SAFETY: it is allowed at any time, and no library's limit for the text is this long.
    unsafe { output(|len| ffi::MPI_Get_library_version(text.as_mut_ptr().cast(), len)) };
    let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
    Vec::from_iter(text.split([',', '\n']).next().unwrap_or_default().split_whitespace()).join(" ")
}

/// Without PMIx, Open MPI reaches Slurm only through one of these components, and aborts if it has none.
fn speaks_slurms_pmi() -> bool {
    let (mut index, names) = (0, [c"opal_pmix_s1", c"opal_pmix_s2", c"opal_pmix_cray"]);
    // SAFETY: the tools' interface may be used before MPI is started, and the names are C strings.
    unsafe {
        output(|given| ffi::MPI_T_init_thread(ffi::RSMPI_THREAD_SINGLE, given));
        let found =
            names.iter().any(|it| ffi::MPI_T_category_get_index(it.as_ptr(), &mut index) == 0);
        ffi::MPI_T_finalize();
        found
    }
}

fn check_launcher() -> Result<()> {
    let is_set = |name| std::env::var_os(name).is_some();
    if is_from_mpiexec() || !is_set("SLURM_STEP_NUM_TASKS") {
        return Ok(());
    }
    let why = if is_in_slurm_shell() && launched_tasks() > Some(1) {
        "in a shell from `srun --pty`, MPI would wait for ever for the other tasks".to_owned()
    } else if !is_set("PMIX_RANK") && library().starts_with("Open MPI") && !speaks_slurms_pmi() {
        format!("{} can't start, as `srun` has given it no PMIx", library())
    } else {
        return Ok(());
    };
    Err(Error::argument(format!("{why}; {ADVICE}")))
}

/// The start can't be polled, so another thread watches it until `started` is closed.
fn watch(started: &Receiver<()>, timeout: Option<Duration>) {
    let (rank, host) = (launched_rank(), host_name());
    let passes = |time: Duration| started.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
    let text = |time: Duration| {
        let seconds = time.as_secs_f64();
        format!(
            "rank {rank} on {host} has waited {seconds} s for the other tasks to start MPI; each must run this program"
        )
    };
    let first = timeout.map_or(PATIENCE, |it| it.min(PATIENCE));
    if !passes(first + deference(rank)) {
        return;
    } else if rank == 0 && timeout != Some(first) {
        tell(&format!("note: {}", text(first)));
    }
    if let Some(timeout) = timeout.filter(|&timeout| passes(timeout - first)) {
        tell(&format!("error: {}", text(timeout)));
        // SAFETY: it only ends the process, whose other thread is stuck.
        unsafe { libc::_exit(1) }
    }
}

/// Gives the thread level that was granted.
///
/// # Safety
/// MPI must not have been started.
pub(super) unsafe fn start(timeout: Option<Duration>) -> Result<c_int> {
    check_launcher()?;
    let (_starting, started) = channel();
    // With no thread to spare, it starts unwatched.
    _ = std::thread::Builder::new().spawn(move || watch(&started, timeout));
    // SAFETY: as the caller says.
    unsafe {
        let level = ffi::RSMPI_THREAD_SERIALIZED;
        Ok(output(|given| ffi::MPI_Init_thread(null_mut(), null_mut(), level, given)))
    }
}

/// Holds what [`start`] has got, a job of so many ranks, to what was asked for.
pub(super) fn check_started(level: c_int, ranks: usize) -> Result<()> {
    if let Some(level) = if_too_low(level) {
        let why =
            format!("{} grants only {level}, and axloom needs MPI_THREAD_SERIALIZED", library());
        return Err(Error::resources(why));
    }
    match launched_tasks() {
        Some(tasks @ 2..) if ranks == 1 => Err(Error::argument(format!(
            "the launcher has started {tasks} tasks, but {} sees each as a job of its own; {ADVICE}",
            library()
        ))),
        _ => Ok(()),
    }
}

/// The name of a thread level that lets only the main thread call MPI.
fn if_too_low(level: c_int) -> Option<&'static str> {
    // SAFETY: they are constants.
    let (funneled, enough) = unsafe { (ffi::RSMPI_THREAD_FUNNELED, ffi::RSMPI_THREAD_SERIALIZED) };
    let name = if level == funneled { "MPI_THREAD_FUNNELED" } else { "MPI_THREAD_SINGLE" };
    (level < enough).then_some(name)
}

/// The same for the level of a running MPI.
pub(super) fn low_thread_level() -> Option<&'static str> {
    // SAFETY: any thread may ask.
    if_too_low(unsafe { output(|level| ffi::MPI_Query_thread(level)) })
}

/// Warns, once, if the program has started MPI at a level that forbids this thread to call it.
pub(super) fn check_thread(level: &str) {
    static WARNING: Once = Once::new();
    // SAFETY: any thread may ask.
    if unsafe { output(|is_main| ffi::MPI_Is_thread_main(is_main)) } == 0 {
        WARNING.call_once(|| {
            tell(&format!(
                "warning: MPI was started with {level}, so only its main thread may use a mesh; \
                 start it with MPI_THREAD_SERIALIZED"
            ))
        });
    }
}
