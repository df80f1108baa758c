//! Makes [`Ranks`] of a communicator, and ends MPI at exit.

use super::Mpi;
use super::comm::{Comm, Native, SERIAL, exit_soon, output};
use super::roster::{IS_EXITING, Roster, Wait};
use super::start::{check_started, check_thread, low_thread_level, start};
use crate::launcher::timeout;
use crate::memory::Pool;
use crate::ranks::{Peers, fingerprint};
use crate::transport::Transport;
use crate::{Error, Ranks, Result, lock};
use mpi::ffi;
use mpi::topology::Communicator;
use std::ffi::{c_int, c_void};
use std::ptr::without_provenance_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

static WORLD: OnceLock<Result<Ranks>> = OnceLock::new();

/// A communicator with its roster.
struct Job {
    comm: Comm,
    /// Set if only MPI's main thread may call it.
    low_thread_level: Option<&'static str>,
}

impl Job {
    /// # Safety
    /// `raw` must be a live intra-communicator.
    unsafe fn ranks(raw: ffi::MPI_Comm, timeout: Option<Duration>) -> Ranks {
        // SAFETY: as the caller says.
        let mut comm = unsafe { Comm::copy_of(raw) };
        comm.roster = Some(Arc::new(Roster::new(comm.duplicate(), timeout)));
        Ranks::of(Job { comm, low_thread_level: low_thread_level() })
    }

    fn roster(&self) -> &Roster {
        self.comm.roster.as_ref().expect("a job has a roster")
    }
}

unsafe extern "C" {
    /// The C library's `atexit` that tells the status.
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

impl Ranks {
    /// All the processes of the job. It starts MPI unless the program has, and then ends it at exit.
    pub fn world() -> Result<Ranks> {
        // SAFETY: these calls are allowed at any time, and MPI is started once.
        unsafe {
            if output(|ended| ffi::MPI_Finalized(ended)) != 0 {
                return Err(Error::argument("MPI has been finalised, and can't be started again"));
            }
            let timeout = timeout()?;
            let world = WORLD.get_or_init(|| {
                if output(|started| ffi::MPI_Initialized(started)) != 0 {
                    return Ok(Job::ranks(ffi::RSMPI_COMM_WORLD, timeout));
                }
                let level = start(timeout)?;
                on_exit(leave, without_provenance_mut(std::process::id() as usize));
                let world = Job::ranks(ffi::RSMPI_COMM_WORLD, timeout);
                world.agree("starting", check_started(level, world.count())).map(|()| world)
            });
            world.clone()
        }
    }

    /// As [`Ranks::of_communicator`], for a handle as Fortran has it, which is how other bindings give theirs.
    ///
    /// # Safety
    /// If this process has started the MPI library that we link, the handle must be a live intra-communicator of it.
    pub unsafe fn of_fortran_handle(handle: i32) -> Result<Ranks> {
        // SAFETY: the first two calls are allowed at any time, and then it is as the caller says.
        unsafe {
            if output(|it| ffi::MPI_Initialized(it)) == 0
                || output(|it| ffi::MPI_Finalized(it)) != 0
            {
                return Err(Error::argument(
                    "the MPI library that axloom was built with is not running; the communicator \
                     must be of that library",
                ));
            }
            let raw = output(|raw: *mut ffi::MPI_Comm| {
                raw.write(ffi::RSMPI_Comm_f2c(handle));
                0
            });
            Ok(Job::ranks(raw, timeout()?))
        }
    }

    /// The processes of a communicator, which all call this.
    pub fn of_communicator(communicator: &impl Communicator) -> Result<Ranks> {
        let raw = communicator.as_raw();
        // SAFETY: a `Communicator` holds a live handle.
        unsafe {
            if output(|is_inter| ffi::MPI_Comm_test_inter(raw, is_inter)) != 0 {
                return Err(Error::argument("a mesh can't lie on an inter-communicator"));
            }
            Ok(Job::ranks(raw, timeout()?))
        }
    }
}

/// Finalising waits for all ranks. So this first tells those that wait for it in a rendezvous, and
/// after a failure it gives up soon, which makes the launcher end the job.
extern "C" fn leave(status: c_int, starter: *mut c_void) {
    // A forked child inherits the handler, and is no rank.
    if starter.addr() != std::process::id() as usize {
        return;
    }
    if status != 0 && !exit_soon(status) {
        return;
    }
    // SAFETY: it is allowed at any time.
    if unsafe { output(|ended| ffi::MPI_Finalized(ended)) } != 0 {
        return;
    }
    IS_EXITING.store(true, Relaxed);
    if let Some(Ok(world)) = WORLD.get() {
        while world.agree("exiting", Ok(())).is_err() {}
        // MPI should end with no message left over.
        world.peers().inspect(|peers| peers.look_out(None));
    }
    let _turn = lock(&SERIAL);
    // SAFETY: we started MPI, and no call is under way.
    unsafe { ffi::MPI_Finalize() };
}

impl Peers for Job {
    fn rank(&self) -> usize {
        self.comm.rank
    }

    fn count(&self) -> usize {
        self.comm.size
    }

    fn host(&self, rank: usize) -> &str {
        &self.roster().hosts[rank]
    }

    fn look_out(&self, since: Option<Instant>) {
        match since {
            _ if self.low_thread_level.is_some() => {}
            Some(since) => self.roster().keep_watch(since, || Wait::Gpu),
            None => self.roster().answer(),
        }
    }

    #[cfg(feature = "cuda")]
    fn abort(&self) {
        super::comm::abort_job();
    }

    fn all_reduce_max(&self, values: &mut [u64]) {
        self.low_thread_level.inspect(|level| check_thread(level));
        self.comm.all_reduce_max(values);
    }

    fn broadcast(&self, from: usize, bytes: Vec<u8>) -> Vec<u8> {
        self.comm.broadcast(from, bytes)
    }

    fn all_to_all(&self, sent: (&[u8], &[usize]), received: (&mut [u8], &[usize])) {
        self.comm.all_to_all(sent, received);
    }

    fn rivals(&self) -> usize {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let cores = status.lines().find(|line| line.starts_with("Cpus_allowed:"));
        let own = fingerprint((self.host(self.rank()), cores));
        self.comm.trade(Native::AllGather, &[own]).into_iter().filter(|&other| other == own).count()
    }

    fn duplicate(&self) -> Ranks {
        Ranks::of(Job { comm: self.comm.duplicate(), ..*self })
    }

    fn transport(&self, ranks: &Ranks, pool: Pool, threads: usize) -> Result<Arc<dyn Transport>> {
        Ok(Arc::new(Mpi::new(ranks, self.comm.duplicate(), pool, threads)?))
    }
}
