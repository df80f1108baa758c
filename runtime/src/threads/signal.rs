//! Waiting for a condition on atomics: briefly awake, and then asleep.

use crate::lock;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst, fence};
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

/// About twice what it takes to wake a sleeping thread.
const AWAKE: Duration = Duration::from_micros(100);

/// How a thread waits before it goes to sleep.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WaitPolicy {
    /// Each thread has a core, so spinning takes nothing from the others.
    Spin,
    /// The thread that it waits for may need its core.
    Yield,
}

/// Wakes threads whose condition may have come true.
#[derive(Default)]
pub(crate) struct Signal {
    sleepers: AtomicU32,
    mutex: Mutex<()>,
    condvar: Condvar,
}

impl Signal {
    /// Whoever makes `ready` true must call [`Signal::notify`] afterwards.
    pub fn wait(&self, wait_policy: WaitPolicy, ready: impl Fn() -> bool) {
        let spins = if wait_policy == WaitPolicy::Spin { 64 } else { 1 };
        let mut since = None;
        while since.is_none_or(|since: Instant| since.elapsed() < AWAKE) {
            for _ in 0..spins {
                if ready() {
                    return;
                }
                std::hint::spin_loop();
            }
            since.get_or_insert_with(Instant::now);
            std::thread::yield_now();
        }
        let guard = lock(&self.mutex);
        self.sleepers.fetch_add(1, SeqCst);
        fence(SeqCst);
        let guard = self.condvar.wait_while(guard, |()| !ready());
        self.sleepers.fetch_sub(1, SeqCst);
        drop(guard);
    }

    pub fn notify(&self) {
        // Either this sees the sleeper, or the sleeper sees what was stored before this.
        fence(SeqCst);
        if self.sleepers.load(SeqCst) > 0 {
            drop(lock(&self.mutex));
            self.condvar.notify_all();
        }
    }
}
