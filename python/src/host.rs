//! Work without the GIL, during which Python still handles its signals and gets the program's lines.
//!
//! The calling thread drives the first device, and looks at the signals between its steps. Handing the
//! work to another thread would cost more than a small call takes.

use crate::error::{CompileWarning, InternalError, Raised, Result};
use crate::process::{self, Counted};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

/// Each look takes the GIL, for which it may have to wait.
pub const BETWEEN_LOOKS: Duration = Duration::from_millis(100);
/// Kernels keep tiles on the stack, and `threading.stack_size` may have made that tiny.
const LEAST_STACK: usize = 3 << 19;
const NEW_STACK: usize = 8 << 20;

thread_local! {
    /// When this thread next looks at the signals, if it is working for Python.
    static NEXT_LOOK: Cell<Option<Duration>> = const { Cell::new(None) };
    static IS_IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
    /// What Python code has raised in the middle of this thread's work.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

pub fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let counted = Counted::work(py)?;
    let outer = NEXT_LOOK.replace(Some(now() + BETWEEN_LOOKS));
    let outcome = py.detach(|| {
        let _counted = counted;
        catch_unwind(AssertUnwindSafe(|| stacker::maybe_grow(LEAST_STACK, NEW_STACK, work)))
    });
    NEXT_LOOK.set(outer);
    pending()?;
    outcome.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        Err(Raised(InternalError::new_err(format!("internal error: {text}"))))
    })
}

/// Runs Python code for which a call is waiting.
pub fn callback<T>(work: impl FnOnce(Python<'_>) -> T) -> T {
    let (_counted, outer) = (Counted::callback(), IS_IN_CALLBACK.replace(true));
    let outcome = Python::attach(work);
    IS_IN_CALLBACK.set(outer);
    outcome
}

/// Enters Python code. An exiting Python ends a daemon thread by unwinding it without the GIL, so this parks
/// the thread instead, before any object is dropped. `enter` must therefore own none.
pub fn guarded<T>(enter: impl FnOnce() -> T) -> T {
    let stay = StayIfEnded;
    let outcome = enter();
    std::mem::forget(stay);
    outcome
}

struct StayIfEnded;

impl Drop for StayIfEnded {
    fn drop(&mut self) {
        while !std::thread::panicking() {
            std::thread::park();
        }
    }
}

pub fn is_in_callback() -> bool {
    IS_IN_CALLBACK.get()
}

/// Gives what a signal's handler, a warning or a stream has raised.
pub fn pending() -> PyResult<()> {
    RAISED.take().map_or(Ok(()), Err)
}

/// Runs the handlers of any signals that have come.
pub fn look() -> PyResult<()> {
    pending()?;
    process::may_go_on()?;
    if process::is_main_thread() { callback(|py| py.check_signals()) } else { Ok(()) }
}

/// Has the call stop before its next step, and then raise the error.
fn note(outcome: PyResult<()>) {
    if let Err(error) = outcome {
        RAISED.set(Some(error));
        NEXT_LOOK.set(Some(Duration::ZERO));
    }
}

/// It is read before every step, so it takes the clock that costs least.
fn now() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

pub struct Interpreter;

impl axloom_runtime::Host for Interpreter {
    fn print(&self, line: &str) {
        note(callback(|py| {
            let keywords = PyDict::new(py);
            keywords.set_item("flush", true)?;
            let (print, arguments) =
                (py.import("builtins")?.getattr("print")?, (line,).into_pyobject(py)?);
            guarded(|| print.call(&arguments, Some(&keywords))).map(drop)
        }));
    }

    fn warn(&self, text: &str) {
        // The first frame is the package's own.
        let (text, frame) = (text.trim_start_matches("warning: "), 2);
        note(pending().and_then(|()| {
            callback(|py| {
                let arguments = (text, py.get_type::<CompileWarning>(), frame);
                py.import("warnings")?.call_method1("warn", arguments).map(drop)
            })
        }));
    }

    fn wants_to_stop(&self) -> bool {
        if NEXT_LOOK.get().is_none_or(|due| now() < due) {
            return false;
        }
        let outcome = look();
        NEXT_LOOK.set(Some(now() + BETWEEN_LOOKS));
        let stops = outcome.is_err();
        note(outcome);
        stops
    }
}
