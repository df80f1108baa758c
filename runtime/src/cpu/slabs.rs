//! Runs a [`Tiled`] step with no skew: each slab goes through all its steps, in a thread's scratch.

use super::{Job, SharedPointer};
use crate::device::{Bases, Map, Slab};
use crate::partition::{each_point, extents_of};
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
    /// How many neighbouring slabs one thread must run in order.
    in_turn: usize,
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
    let (part, last) = (map.subdomain.of(held.clone()), held.len() - 1);
    let extent = tiled.slab_extent(held[last].len);
    let mut counts = extents_of(&part);
    counts[last] = counts[last].div_ceil(extent);
    // Slabs that add to one target run in order, on one thread.
    let sums = tiled.members().any(|(_, step, dims)| Tiled::sums_over_slabs(step, dims));
    let in_turn = if sums { counts[last] } else { 1 };
    let tasks = counts.iter().product::<u64>() / in_turn.max(1);
    let is_parallel =
        tasks >= SLABS_PER_THREAD * threads as u64 || tasks.is_multiple_of(threads as u64);
    let (workers, helpers) = if is_parallel { (threads, 1) } else { (1, threads) };
    let mut jobs = Vec::new();
    each_point(&counts, |point| {
        let range = |dim: usize| {
            let (first, step) =
                (part[dim].start - held[dim].start, if dim == last { extent } else { 1 });
            first + point[dim] * step..first + part[dim].len.min((point[dim] + 1) * step)
        };
        let slab =
            Slab { scratch: &tiled.scratch, ranges: (0..=last).map(range).collect(), adds: false };
        let rows =
            held[last].start + slab.ranges[last].start..held[last].start + slab.ranges[last].end;
        // The first slab of a sum sets all of its target, so that the others can add to their parts.
        let band = tiled.band.as_ref().filter(|_| !sums || point[last] > 0);
        let own = tiled.members().map(|(position, step, dims)| {
            let columns =
                band.and_then(|band| Some((band.dims[position]?, band.columns_of(rows.clone()))));
            let stretches = dims.iter().copied().zip(slab.ranges.clone()).chain(columns);
            let subdomain = Subdomain::Stretches(stretches.collect());
            let slab = Slab {
                adds: point[last] > 0 && Tiled::sums_over_slabs(step, dims),
                ..slab.clone()
            };
            super::job(step, &map.within(&subdomain, &slab), helpers)
        });
        jobs.push(own.collect::<Result<Vec<_>>>());
    });
    let jobs = jobs.into_iter().collect::<Result<Vec<_>>>()?;
    let regions = tiled.regions(map.plan, map.device, extent);
    let start = |region: usize| regions[..region].iter().sum::<u64>() as usize;
    let needed = jobs.iter().flatten().map(|job| job.scratch_bytes()).max().unwrap_or(0);
    let worker = |_| Ok(Mutex::new((ThreadPool::new(1, WaitPolicy::Spin)?, Bases::default())));
    Ok(Box::new(Slabs {
        jobs,
        in_turn: in_turn.max(1) as usize,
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
        let earliest = Mutex::new(None);
        workers.share(self.jobs.len() / self.in_turn, &|thread, task| {
            let mut slabs = task * self.in_turn..(task + 1) * self.in_turn;
            if let Err(error) = slabs.try_for_each(|slab| run(thread, slab, None)) {
                let mut earliest = lock(&earliest);
                *earliest = Some(
                    earliest.take().filter(|&(other, _)| other < task).unwrap_or((task, error)),
                );
            }
        })?;
        lock(&earliest).take().map_or(Ok(()), |(_, error)| Err(error))
    }
}
