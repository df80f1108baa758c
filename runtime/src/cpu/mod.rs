//! A device made of a few of the host's cores.

mod copy;
mod fft;
mod launch;
mod lookup;
mod product;
mod slabs;
mod sort;
mod systems;
mod tiling;
mod wavefront;

use crate::device::{Bases, Device, Map, Task, Wavefront};
use crate::memory::{Pages, Pool, Storage};
use crate::threads::ThreadPool;
use crate::transport::Halt;
use crate::{Error, Result, lock};
use axloom_core::plan::{LibraryCall, Routine, Step, Tiled};
use std::sync::{Arc, Mutex};

/// The bytes that a thread clears or duplicates at a time.
const STRETCH: usize = 1 << 20;

pub(crate) struct Cpu {
    pool: Pool,
    cores: Arc<Mutex<Cores>>,
}

/// A device's threads, and memory of their own that lasts from step to step.
struct Cores {
    workers: ThreadPool,
    scratch: Option<Pages>,
}

/// A step that runs on a device's threads.
trait Job: Send + Sync {
    /// The scratch memory that it needs, in all.
    fn scratch_bytes(&self) -> usize {
        0
    }

    /// # Safety
    /// As for [`Task::run`]. `scratch` must be as long as it asked for, and aligned to 64.
    unsafe fn run(
        &self,
        bases: &Bases,
        workers: &mut ThreadPool,
        scratch: SharedPointer,
    ) -> Result<()>;
}

/// An address that several threads use, each for bytes of its own.
#[derive(Clone, Copy)]
struct SharedPointer(*mut u8);

// SAFETY: it is a number, and whoever follows it answers for that.
unsafe impl Sync for SharedPointer {}

impl SharedPointer {
    fn at(self, offset: usize) -> *mut u8 {
        self.0.wrapping_add(offset)
    }
}

/// Runs plain loops, compiled for AVX2 where the CPU has it. They must be inlined into `work`.
#[inline(always)]
fn vectorised(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if crate::strided::simd::x86::has_avx2() {
        #[target_feature(enable = "avx2")]
        fn with_avx2(work: impl FnOnce()) {
            work()
        }
        // SAFETY: the CPU has the instructions.
        return unsafe { with_avx2(work) };
    }
    work()
}

impl Cpu {
    pub fn new(pool: Pool, workers: ThreadPool) -> Cpu {
        Cpu { pool, cores: Arc::new(Mutex::new(Cores { workers, scratch: None })) }
    }

    fn threads(&self) -> usize {
        lock(&self.cores).workers.members()
    }

    fn task(&self, job: Box<dyn Job>) -> Result<Box<dyn Task>> {
        let (mut cores, needed) = (lock(&self.cores), job.scratch_bytes());
        if needed > cores.scratch.as_ref().map_or(0, Pages::capacity) {
            cores.scratch = Some(Pages::scratch(needed)?);
        }
        Ok(Box::new(Prepared { cores: Arc::clone(&self.cores), job }))
    }
}

fn job(step: &Step, map: &Map, threads: usize) -> Result<Box<dyn Job>> {
    match step {
        Step::Clear(buffer) => Ok(Box::new(Clear::new(map, *buffer))),
        Step::Copy { source, target } => Ok(Box::new(copy::Copy::new(map, source, *target)?)),
        Step::Kernel(launch) => launch::prepare(map, launch),
        Step::Library(call) => library(call, map, threads),
        Step::Tiled(tiled) => slabs::prepare(map, tiled, threads),
        _ => Err(Error::internal("a device was given a control step")),
    }
}

fn library(call: &LibraryCall, map: &Map, threads: usize) -> Result<Box<dyn Job>> {
    match call.routine {
        Routine::Fft(_) => fft::prepare(map, call, threads),
        Routine::Product => product::prepare(map, call, threads),
        Routine::GroupedProduct | Routine::GroupedSum => {
            product::prepare_grouped(map, call, threads)
        }
        Routine::Sort(sorting) => sort::prepare(map, call, sorting, threads),
        Routine::TopK { dim, ranks } => sort::top_k::prepare(map, call, [dim, ranks], threads),
        Routine::System(system) => systems::prepare(map, call, system, threads),
        Routine::Lookup(ref table) => lookup::prepare(map, call, table),
        Routine::Ragged(_) | Routine::Output(_) => {
            Err(Error::internal("a device was given a step of the executor"))
        }
    }
}

impl Device for Cpu {
    fn allocate(&self, bytes: usize) -> Result<Storage> {
        self.pool.allocate(bytes)
    }

    fn duplicate(&self, storage: &Storage) -> Result<Storage> {
        let (from, copy) = (storage.bytes(), self.allocate(storage.len())?);
        let to = SharedPointer(copy.pointer());
        lock(&self.cores).workers.share(from.len().div_ceil(STRETCH), &|_, index| {
            let stretch = &from[index * STRETCH..from.len().min((index + 1) * STRETCH)];
            // SAFETY: the new storage is as long, and each task has a stretch of its own.
            unsafe { to.at(index * STRETCH).copy_from(stretch.as_ptr(), stretch.len()) }
        })?;
        Ok(copy)
    }

    fn truth(&self, storage: &Storage) -> Result<bool, Halt> {
        Ok(storage.bytes()[0] != 0)
    }

    fn contents(&self, storage: &Storage) -> Result<Vec<u8>> {
        Ok(storage.bytes().to_vec())
    }

    unsafe fn clear(&self, start: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: as the caller says.
        unsafe { start.write_bytes(0, bytes) };
        Ok(())
    }

    fn prepare(&self, step: &Step, map: &Map) -> Result<Box<dyn Task>> {
        self.task(job(step, map, self.threads())?)
    }

    fn wavefront(&self, tiled: &Tiled, map: &Map) -> Result<Option<Box<dyn Wavefront>>> {
        wavefront::prepare(map, tiled, &self.cores)
    }
}

struct Prepared {
    cores: Arc<Mutex<Cores>>,
    job: Box<dyn Job>,
}

impl Task for Prepared {
    fn work_bytes(&self) -> usize {
        self.job.scratch_bytes()
    }

    unsafe fn run(&self, bases: &Bases) -> Result<()> {
        let Cores { workers, scratch } = &mut *lock(&self.cores);
        let scratch = SharedPointer(scratch.as_ref().map_or(std::ptr::null_mut(), Pages::pointer));
        // SAFETY: the caller vouches for the bases, and the scratch only grows once it is prepared.
        unsafe { self.job.run(bases, workers, scratch) }
    }
}

/// Sets a whole block to zero.
struct Clear {
    base: usize,
    bytes: usize,
}

impl Clear {
    fn new(map: &Map, buffer: usize) -> Clear {
        let bytes = map.plan.buffers[buffer].bytes(&map.plan.mesh, map.device) as usize;
        Clear { base: Bases::of_slot(buffer), bytes }
    }
}

impl Job for Clear {
    unsafe fn run(&self, bases: &Bases, workers: &mut ThreadPool, _: SharedPointer) -> Result<()> {
        workers.share(self.bytes.div_ceil(STRETCH), &|_, index| {
            let start = index * STRETCH;
            // SAFETY: the stretch lies in the block, and is this task's own.
            unsafe {
                bases.at(self.base, start as i64).write_bytes(0, STRETCH.min(self.bytes - start))
            }
        })
    }
}
