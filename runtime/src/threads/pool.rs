//! A few lasting threads that join the caller in a job.

use super::{Apart, Signal, WaitPolicy};
use crate::error::catching;
use crate::{Error, Result, lock};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

type Job<'a> = &'a (dyn Fn(usize) + Sync);

const IDLE: u8 = 0;
const OFFERED: u8 = 1;
const BUSY: u8 = 2;
const DISMISSED: u8 = 3;

/// Kernels keep tiles on the stack, and unoptimised vector code has large frames.
const STACK_BYTES: usize = 8 << 20;

#[derive(Default)]
struct Worker {
    state: AtomicU8,
    job: Mutex<Option<Job<'static>>>,
    panic: Mutex<Option<Error>>,
    called: Signal,
    finished: Signal,
}

impl Worker {
    fn serve(&self, member: usize, wait_policy: WaitPolicy) {
        loop {
            self.called.wait(wait_policy, || self.state.load(Acquire) != IDLE);
            match self.state.compare_exchange(OFFERED, BUSY, AcqRel, Acquire) {
                Ok(_) => {}
                Err(DISMISSED) => return,
                Err(_) => continue,
            }
            let job = lock(&self.job).take();
            if let Some(Err(panic)) = job.map(|job| catching(|| job(member))) {
                *lock(&self.panic) = Some(panic);
            }
            self.state.store(IDLE, Release);
            self.finished.notify();
        }
    }
}

/// Member 0 is whichever thread calls it.
pub(crate) struct ThreadPool {
    helpers: Vec<(Arc<Apart<Worker>>, JoinHandle<()>)>,
    /// For each member, the next task of its share.
    cursors: Vec<Apart<AtomicUsize>>,
    wait_policy: WaitPolicy,
}

impl ThreadPool {
    pub fn new(members: usize, wait_policy: WaitPolicy) -> Result<ThreadPool> {
        let cursors = (0..members).map(|_| Apart::default()).collect();
        let mut workers = ThreadPool { helpers: Vec::new(), cursors, wait_policy };
        for member in 1..members {
            let worker = Arc::new(Apart(Worker::default()));
            let builder = std::thread::Builder::new().name("axloom".into()).stack_size(STACK_BYTES);
            let served = Arc::clone(&worker);
            let thread = builder.spawn(move || served.0.serve(member, wait_policy));
            let refusal = |why| Error::resources(format!("can't start {members} threads: {why}"));
            workers.helpers.push((worker, thread.map_err(refusal)?));
        }
        Ok(workers)
    }

    pub fn members(&self) -> usize {
        self.cursors.len()
    }

    /// Has every member run `job`, all at once.
    pub fn each(&mut self, job: Job) -> Result<()> {
        self.offer(job, true)
    }

    /// Runs `task(member, index)` for each index below `tasks`. A member works through a stretch
    /// of neighbouring ones, and then helps with the others' stretches.
    pub fn share(&mut self, tasks: usize, task: &(dyn Fn(usize, usize) + Sync)) -> Result<()> {
        let members = self.members();
        if members == 1 || tasks < 2 {
            (0..tasks).for_each(|index| task(0, index));
            return Ok(());
        }
        let edge = |member: usize| tasks * member / members;
        let cursors = &self.cursors;
        cursors.iter().enumerate().for_each(|(member, next)| next.0.store(edge(member), Relaxed));
        let job = |member: usize| {
            for owner in (member..members).chain(0..member) {
                let indices = std::iter::repeat_with(|| cursors[owner].0.fetch_add(1, Relaxed));
                indices.take_while(|&index| index < edge(owner + 1)).for_each(|i| task(member, i));
            }
        };
        self.offer(&job, false)
    }

    /// Unless `everyone` must run the job, it doesn't wait for those that haven't woken in time.
    fn offer(&self, job: Job, everyone: bool) -> Result<()> {
        // SAFETY: below, each offer is withdrawn or waited for, even after a panic.
        let lent = unsafe { std::mem::transmute::<Job<'_>, Job<'static>>(job) };
        let seats = || self.helpers.iter().map(|(worker, _)| &worker.0);
        for worker in seats() {
            *lock(&worker.job) = Some(lent);
            worker.state.store(OFFERED, Release);
            worker.called.notify();
        }
        let mut outcome = catching(|| job(0));
        for worker in seats() {
            if !everyone && worker.state.compare_exchange(OFFERED, IDLE, AcqRel, Acquire).is_ok() {
                *lock(&worker.job) = None;
                continue;
            }
            worker.finished.wait(self.wait_policy, || worker.state.load(Acquire) == IDLE);
            outcome = outcome.and(lock(&worker.panic).take().map_or(Ok(()), Err));
        }
        outcome
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        for (worker, _) in &self.helpers {
            worker.0.state.store(DISMISSED, Release);
            worker.0.called.notify();
        }
        self.helpers.drain(..).for_each(|(_, thread)| _ = thread.join());
    }
}
