//! Removes unfinished files when the process is told to stop.

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXCPU};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;
use std::sync::{PoisonError, RwLock};
use std::{fs, thread};

/// It is read while a signal should wait. A waiting writer keeps out new readers.
static STOP: RwLock<()> = RwLock::new(());

/// Runs something that a signal lets finish.
pub fn unbroken<T>(work: impl FnOnce() -> T) -> T {
    let _running = STOP.read().unwrap_or_else(PoisonError::into_inner);
    work()
}

/// The process still ends by the signal, so a shell or a scheduler sees the usual status.
pub fn clean_up_when_stopped() {
    // `nohup` and background jobs ignore some of these, and must go on doing so.
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0);
    let heeded = [SIGHUP, SIGINT, SIGTERM, SIGXCPU]
        .into_iter()
        .filter(move |it| ignored >> (it - 1) & 1 == 0);
    let watch = move || {
        let Ok(mut signals) = Signals::new(heeded) else { return };
        // The first signal waits for an emitted value that is being written, and a second for nothing.
        for (nth, signal) in signals.forever().enumerate() {
            let end = move || axloom_io::abandon_all(|| drop(emulate_default_handler(signal)));
            let in_turn = move || {
                let _stopped = STOP.write();
                end();
            };
            if nth > 0 || thread::Builder::new().spawn(in_turn).is_err() {
                end();
            }
        }
    };
    // With no thread to spare, the signals keep their usual effect.
    let _ = thread::Builder::new().stack_size(256 << 10).spawn(watch);
}
