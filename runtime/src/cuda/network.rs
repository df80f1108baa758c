//! NCCL between a mesh's GPUs, and what happens if it or one of them breaks.
//!
//! The other GPUs then wait for ever, and the threads of their devices wait for them, anywhere in the
//! driver. So another thread watches while transfers are under way. Within one process it ends them.
//! Other processes can't be told, so there it ends the job, as an error in MPI does. A rank that is
//! stopped or cut off is no error to NCCL, so that thread also looks for one while a wait is long.

use super::api::{Circle, Gpu, Message, Nccl};
use crate::place::Place;
use crate::{Error, Ranks, Result, lock};
use axloom_core::{MeshAxes, MeshShape};
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

const BETWEEN_LOOKS: Duration = Duration::from_millis(100);
/// How long NCCL may take to end, before the process is ended instead.
const PATIENCE: Duration = Duration::from_secs(60);

/// A thread that works at intervals, until this is dropped.
struct Timer(Option<(Sender<()>, JoinHandle<()>)>);

impl Timer {
    fn every(interval: Duration, work: impl Fn() + Send + 'static) -> Result<Timer> {
        let (stop, stopped) = channel();
        let thread = Builder::new().name("axloom watchdog".to_owned()).spawn(move || {
            while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                work();
            }
        });
        let refused = |why| Error::resources(format!("cannot start a thread to watch NCCL: {why}"));
        Ok(Timer(Some((stop, thread.map_err(refused)?))))
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

struct Watched {
    nccl: Nccl,
    ranks: Ranks,
    /// Between calls a peer may exit, or the driver be unloaded, and that is no failure.
    is_busy: AtomicBool,
    /// Since when, and where, a device's thread has been waiting for its GPU.
    wait: Mutex<Option<(Instant, Place)>>,
}

impl Watched {
    fn look(&self) {
        _ = self.nccl.health().inspect_err(|why| self.fail(why));
        // Outside a wait the program may be calling MPI itself, so the lock keeps the wait from ending.
        if let (Some((since, place)), Some(peers)) = (&*lock(&self.wait), self.ranks.peers()) {
            let _there = place.enter();
            peers.look_out(Some(*since));
        }
    }

    fn fail(&self, why: &Error) {
        match self.ranks.count() {
            1 => self.close(why),
            _ => self.ranks.abort(why),
        }
    }

    fn close(&self, why: &Error) {
        let (ranks, stuck) =
            (self.ranks.clone(), Error::resources(format!("{why}, and NCCL won't end")));
        let _deadline = Timer::every(PATIENCE, move || ranks.abort(&stuck));
        self.nccl.close(why);
    }
}

/// Nothing is under way, as every call ends once all GPUs are idle.
impl Drop for Watched {
    fn drop(&mut self) {
        self.close(&Error::resources("a mesh was dropped, perhaps by some ranks alone"));
    }
}

pub(super) struct Network {
    _watchdog: Timer,
    watched: Arc<Watched>,
    /// Those that join the devices along some mesh axes.
    circles: Mutex<HashMap<MeshAxes, Circle>>,
}

impl Network {
    /// Every process brings as many GPUs.
    pub fn new(ranks: &Ranks, gpus: &[&'static Gpu]) -> Result<Network> {
        let doing = "starting NCCL";
        let nccl = ranks.agree(doing, Nccl::new(gpus, ranks.rank() * gpus.len()))?;
        let (is_busy, wait) = Default::default();
        let watched = Arc::new(Watched { nccl, ranks: ranks.clone(), is_busy, wait });
        let seen = Arc::clone(&watched);
        let watchdog = Timer::every(BETWEEN_LOOKS, move || {
            if seen.is_busy.load(Relaxed) {
                seen.look();
            }
        });
        let _watchdog = ranks.agree(doing, watchdog)?;
        let id = ranks.from_first(doing, Nccl::new_id)?;
        watched.nccl.start(&id, ranks.count() * gpus.len()).inspect_err(|why| watched.fail(why))?;
        Ok(Network { _watchdog, watched, circles: Mutex::default() })
    }

    /// The circles of the devices along some mesh axes, if each device is a rank of NCCL's. Every
    /// process must ask at once.
    pub fn circle(&self, mesh: &MeshShape, axes: &MeshAxes) -> Result<Circle> {
        let mut circles = lock(&self.circles);
        if (0..mesh.devices()).all(|device| mesh.rank_along(device, axes) == device) {
            return Ok(0);
        }
        if let Some(&circle) = circles.get(axes) {
            return Ok(circle);
        }
        let worker = |device| [mesh.moved(device, axes, 0), mesh.rank_along(device, axes)];
        let circle = self.watched.nccl.split(worker).inspect_err(|why| self.watched.fail(why))?;
        Ok(*circles.entry(axes.clone()).or_insert(circle))
    }

    /// # Safety
    /// As for [`Nccl::exchange`].
    pub unsafe fn exchange(&self, messages: &mut [Message]) -> Result<()> {
        self.watched.is_busy.store(true, Relaxed);
        // SAFETY: as the caller says.
        unsafe { self.watched.nccl.exchange(messages) }.inspect_err(|why| self.watched.fail(why))
    }

    /// Waits for a GPU by `finish`, and then says whether the transfers were done, and not given up.
    pub fn watching(&self, finish: impl FnOnce() -> Result<()>) -> Result<()> {
        *lock(&self.watched.wait) = Some((Instant::now(), Place::current()));
        let finished = finish();
        *lock(&self.watched.wait) = None;
        finished.and_then(|()| self.watched.nccl.outcome())
    }

    /// Notes that every transfer of this process has ended.
    pub fn rest(&self) {
        self.watched.is_busy.store(false, Relaxed);
    }
}
