//! Starts and ends MPI, and makes [`Ranks`] of a communicator.

use super::Mpi;
use super::comm::{Comm, Native, SERIAL, output};
use crate::memory::Pool;
use crate::ranks::{Peers, fingerprint};
use crate::transport::Transport;
use crate::{Error, Ranks, Result, lock};
use mpi::ffi;
use mpi::topology::Communicator;
use std::ffi::{c_int, c_void};
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// How long a failed process waits for the others, so that rank 0 gets to print the reason.
const GRACE: Duration = Duration::from_secs(2);

static WORLD: OnceLock<Ranks> = OnceLock::new();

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
            let world = WORLD.get_or_init(|| {
                if output(|started| ffi::MPI_Initialized(started)) == 0 {
                    let level = ffi::RSMPI_THREAD_SERIALIZED;
                    output(|given| ffi::MPI_Init_thread(null_mut(), null_mut(), level, given));
                    on_exit(leave, without_provenance_mut(std::process::id() as usize));
                }
                Ranks::of(Comm::copy_of(ffi::RSMPI_COMM_WORLD))
            });
            Ok(world.clone())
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
            Ok(Ranks::of(Comm::copy_of(raw)))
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
            Ok(Ranks::of(Comm::copy_of(raw)))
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
    if status != 0 {
        let watchdog = move || {
            std::thread::sleep(GRACE);
            // SAFETY: the process is exiting already.
            unsafe { libc::_exit(status) }
        };
        if std::thread::Builder::new().spawn(watchdog).is_err() {
            return;
        }
    }
    // SAFETY: it is allowed at any time.
    if unsafe { output(|ended| ffi::MPI_Finalized(ended)) } != 0 {
        return;
    }
    while WORLD.get().is_some_and(|world| world.agree("exiting", Ok(())).is_err()) {}
    let _turn = lock(&SERIAL);
    // SAFETY: we started MPI, and no call is under way.
    unsafe { ffi::MPI_Finalize() };
}

impl Peers for Comm {
    fn rank(&self) -> usize {
        self.rank
    }

    fn count(&self) -> usize {
        self.size
    }

    #[cfg(feature = "cuda")]
    fn abort(&self) {
        let _turn = lock(&SERIAL);
        // SAFETY: MPI has been started.
        unsafe { ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, 1) };
    }

    fn all_reduce_max(&self, values: &mut [u64]) {
        Comm::all_reduce_max(self, values);
    }

    fn broadcast(&self, from: usize, bytes: Vec<u8>) -> Vec<u8> {
        Comm::broadcast(self, from, bytes)
    }

    fn all_to_all(&self, sent: (&[u8], &[usize]), received: (&mut [u8], &[usize])) {
        Comm::all_to_all(self, sent, received);
    }

    fn rivals(&self) -> usize {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let cores = status.lines().find(|line| line.starts_with("Cpus_allowed:"));
        let mut host = [0u8; 256];
        // SAFETY: it writes no more than the length.
        unsafe { libc::gethostname(host.as_mut_ptr().cast(), host.len()) };
        let own = fingerprint((host, cores));
        self.trade(Native::AllGather, &[own]).into_iter().filter(|&other| other == own).count()
    }

    fn duplicate(&self) -> Ranks {
        Ranks::of(Comm::duplicate(self))
    }

    fn transport(&self, ranks: &Ranks, pool: Pool, threads: usize) -> Result<Arc<dyn Transport>> {
        Ok(Arc::new(Mpi::new(ranks, self.duplicate(), pool, threads)?))
    }
}
