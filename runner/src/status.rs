//! A line on the terminal that shows long work going on.

use crate::ranks;
use axloom_runtime::Progress;
use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

/// Work that ends sooner shows nothing.
const PATIENCE: Duration = Duration::from_secs(1);
const REFRESH: Duration = Duration::from_millis(250);
const ERASE_LINE: &str = "\r\x1b[K";
const BAR_CELLS: usize = 20;

/// Runs `work`, which must print nothing, and erases the line after it.
pub fn with_status<T>(doing: &str, progress: Option<Progress>, work: impl FnOnce() -> T) -> T {
    let is_plain = std::env::var_os("TERM").is_some_and(|terminal| terminal == "dumb");
    if !io::stderr().is_terminal() || is_plain || ranks().rank() > 0 {
        return work();
    }
    let (working, ended) = mpsc::channel::<()>();
    let show = move || {
        let (start, mut pause, mut fraction) = (Instant::now(), PATIENCE, None);
        while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            // Steps that run in batches are counted ahead, and then again.
            fraction = progress
                .as_ref()
                .and_then(Progress::fraction)
                .map(|now| now.max(fraction.unwrap_or(0.0)));
            let _ = write!(io::stderr(), "{ERASE_LINE}{}", line(doing, fraction, start.elapsed()));
            pause = REFRESH;
        }
        if pause == REFRESH {
            let _ = write!(io::stderr(), "{ERASE_LINE}");
        }
    };
    thread::scope(|scope| {
        // With no thread to spare, the work goes on unseen.
        let _ = thread::Builder::new().spawn_scoped(scope, show);
        let _working = working;
        work()
    })
}

fn line(doing: &str, fraction: Option<f64>, elapsed: Duration) -> String {
    let bar = fraction.map(|fraction| {
        let filled = "=".repeat((fraction * BAR_CELLS as f64) as usize);
        format!(" [{filled:BAR_CELLS$}] {:.0}% of the steps,", (fraction * 100.0).floor())
    });
    format!("{doing}{} {} s", bar.unwrap_or(",".to_owned()), elapsed.as_secs())
}
