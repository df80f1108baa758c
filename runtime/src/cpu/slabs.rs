//! Runs a [`Tiled`] step with no skew: each slab goes through all its steps, in a thread's scratch.

use super::{Job, SharedPointer};
use crate::device::{Bases, Map, Slab};
use crate::threads::{ThreadPool, WaitPolicy};
use crate::{Result, lock};
use axloom_core::geometry::{Subdomain, held_sides};
use axloom_core::plan::{BufferId, Tiled};
use std::sync::Mutex;

/// With fewer slabs than this for each, some threads would idle for too long at the end.
const SLABS_PER_THREAD: u64 = 4;

struct Slabs {
    /// For each slab, a job for each step.
    jobs: Vec<Vec<Box<dyn Job>>>,
    /// Where each scratch buffer lies in a worker's memory. What the jobs need comes after them.
    offsets: Vec<(BufferId, usize)>,
    slab_bytes: usize,
    worker_bytes: usize,
    /// For each thread, a pool of itself alone, and the bases with its own scratch in them. If there
    /// is just one, the slabs go in turn, and all threads share each of their steps.
    workers: Vec<Mutex<(ThreadPool, Bases)>>,
}

pub(super) fn prepare(map: &Map, tiled: &Tiled, threads: usize) -> Result<Box<dyn Job>> {
    let held = held_sides(&tiled.domain, &map.plan.mesh, map.device);
    let (whole, part) = (held[0], map.subdomain.of(held)[0]);
    let count = (tiled.slabs(whole.len) * part.len).div_ceil(whole.len);
    let is_parallel =
        count >= SLABS_PER_THREAD * threads as u64 || count.is_multiple_of(threads as u64);
    let (workers, helpers) = if is_parallel { (threads, 1) } else { (1, threads) };
    let edge = |nth: u64| part.start - whole.start + part.len * nth / count;
    let jobs_of = |nth| {
        let slab = Slab { scratch: &tiled.scratch, range: edge(nth)..edge(nth + 1) };
        let jobs = tiled.members().map(|(_, step, dims)| {
            let subdomain = Subdomain::Stretch(dims[0], slab.range.clone());
            super::job(step, &map.within(&subdomain, &slab), helpers)
        });
        jobs.collect::<Result<Vec<_>>>()
    };
    let jobs = (0..count).map(jobs_of).collect::<Result<Vec<_>>>()?;
    let regions = tiled.regions(map.plan, map.device, part.len.div_ceil(count));
    let start = |region: usize| regions[..region].iter().sum::<u64>() as usize;
    let needed = jobs.iter().flatten().map(|job| job.scratch_bytes()).max().unwrap_or(0);
    let worker = |_| Ok(Mutex::new((ThreadPool::new(1, WaitPolicy::Spin)?, Bases::default())));
    Ok(Box::new(Slabs {
        jobs,
        offsets: tiled.scratch.iter().map(|it| (it.buffer, start(it.region))).collect(),
        slab_bytes: start(regions.len()),
        worker_bytes: start(regions.len()) + needed.next_multiple_of(64),
        workers: (0..workers).map(worker).collect::<Result<_>>()?,
    }))
}

impl Job for Slabs {
    fn scratch_bytes(&self) -> usize {
        self.workers.len() * self.worker_bytes
    }

    unsafe fn run(
        &self,
        bases: &Bases,
        workers: &mut ThreadPool,
        scratch: SharedPointer,
    ) -> Result<()> {
        for (nth, worker) in self.workers.iter().enumerate() {
            let own = &mut lock(worker).1;
            own.clone_from(bases);
            for &(buffer, offset) in &self.offsets {
                own.set_slot(buffer, scratch.at(nth * self.worker_bytes + offset));
            }
        }
        let run = |worker: usize, slab: usize, workers: Option<&mut ThreadPool>| {
            let (alone, bases) = &mut *lock(&self.workers[worker]);
            let (workers, rest) = (
                workers.unwrap_or(alone),
                scratch.at(worker * self.worker_bytes + self.slab_bytes),
            );
            // SAFETY: the verifier saw that slabs are independent, and each worker has scratch of its own.
            self.jobs[slab]
                .iter()
                .try_for_each(|job| unsafe { job.run(bases, workers, SharedPointer(rest)) })
        };
        if self.workers.len() == 1 {
            return (0..self.jobs.len()).try_for_each(|slab| run(0, slab, Some(workers)));
        }
        let outcome = Mutex::new(Ok(()));
        workers.share(self.jobs.len(), &|thread, slab| {
            if let failure @ Err(_) = run(thread, slab, None) {
                *lock(&outcome) = failure;
            }
        })?;
        std::mem::replace(&mut *lock(&outcome), Ok(()))
    }
}
