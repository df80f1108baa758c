//! Removes unfinished files when the process is told to stop.

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXCPU};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;
use std::{fs, thread};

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
        if let Some(signal) = Signals::new(heeded).ok().and_then(|mut it| it.forever().next()) {
            axloom_io::abandon_all(|| drop(emulate_default_handler(signal)));
        }
    };
    // With no thread to spare, the signals keep their usual effect.
    let _ = thread::Builder::new().stack_size(256 << 10).spawn(watch);
}
