//! What keeps a `fork` or the interpreter's exit from meeting our threads halfway.

use crate::error::{Result, refusal};
use pyo3::exceptions::PySystemExit;
use pyo3::prelude::*;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// How long the exit waits for callbacks, which may never return.
const GRACE: Duration = Duration::from_secs(1);

/// How many forks lie between this process and the one that imported the package.
static GENERATION: AtomicU64 = AtomicU64::new(0);
/// The threads that work without the GIL, and how many callbacks those are waiting for.
static WORKING: AtomicUsize = AtomicUsize::new(0);
static CALLBACKS: AtomicUsize = AtomicUsize::new(0);
/// Whether the parent forked while a thread was working, which may have left a lock held for ever.
static IS_TORN: AtomicBool = AtomicBool::new(false);
static IS_EXITING: AtomicBool = AtomicBool::new(false);
static MAIN_THREAD: AtomicU64 = AtomicU64::new(0);

/// It is counted as long as it lives.
pub struct Counted(&'static AtomicUsize);

impl Counted {
    /// The caller holds the GIL, so a `fork` comes wholly before or after this.
    pub fn work(_: Python<'_>) -> Result<Counted> {
        if IS_TORN.load(SeqCst) {
            return Err(refusal(
                "this process was forked while another thread was inside axloom, so it can't use \
                 axloom; start it by `spawn` or `forkserver` instead",
            ));
        }
        may_go_on()?;
        Ok(Counted::by(&WORKING))
    }

    pub fn callback() -> Counted {
        Counted::by(&CALLBACKS)
    }

    fn by(counter: &'static AtomicUsize) -> Counted {
        counter.fetch_add(1, SeqCst);
        Counted(counter)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

/// Only that thread runs the handlers of signals.
pub fn is_main_thread() -> bool {
    // SAFETY: it has no preconditions.
    MAIN_THREAD.load(SeqCst) == unsafe { libc::pthread_self() }
}

/// Ends a daemon thread quietly, once the interpreter is exiting.
pub fn may_go_on() -> PyResult<()> {
    if IS_EXITING.load(SeqCst) && !is_main_thread() {
        Err(PySystemExit::new_err(()))
    } else {
        Ok(())
    }
}

#[pyfunction]
pub fn set_main_thread(ident: u64) {
    MAIN_THREAD.store(ident, SeqCst);
}

#[pyfunction]
pub fn after_fork(main_thread: u64) {
    GENERATION.fetch_add(1, SeqCst);
    IS_TORN.fetch_or(WORKING.load(SeqCst) > 0, SeqCst);
    set_main_thread(main_thread);
}

/// Stops the calls of daemon threads and waits for them, as the exit destroys LLVM's globals.
#[pyfunction]
pub fn before_exit(py: Python<'_>) -> PyResult<()> {
    IS_EXITING.store(true, SeqCst);
    let mut last_busy = Instant::now();
    while !IS_TORN.load(SeqCst) && WORKING.load(SeqCst) > 0 && last_busy.elapsed() < GRACE {
        if WORKING.load(SeqCst) > CALLBACKS.load(SeqCst) {
            last_busy = Instant::now();
        }
        py.detach(|| std::thread::sleep(Duration::from_millis(5)));
        py.check_signals()?;
    }
    Ok(())
}

/// A value that keeps a mesh alive. A forked child has none of the mesh's threads, so it never drops this.
pub struct Threaded<T> {
    generation: u64,
    /// `None` only while it is dropped.
    value: Option<T>,
}

impl<T> Threaded<T> {
    pub fn new(value: T) -> Threaded<T> {
        Threaded { generation: GENERATION.load(SeqCst), value: Some(value) }
    }

    pub fn get(&self) -> Result<&T> {
        match self.generation == GENERATION.load(SeqCst) {
            true => Ok(self.to_read()),
            false => Err(refusal(
                "a mesh doesn't survive `fork`; make a new `Mesh` in the child, and move arrays \
                 there with its `array`",
            )),
        }
    }

    /// For a use that needs none of the mesh's threads.
    pub fn to_read(&self) -> &T {
        self.value.as_ref().expect("it has not been dropped")
    }
}

impl<T> Drop for Threaded<T> {
    fn drop(&mut self) {
        if self.generation != GENERATION.load(SeqCst) {
            std::mem::forget(self.value.take());
        }
    }
}
