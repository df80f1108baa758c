//! Devices on NVIDIA GPUs.
//!
//! Each device has a thread, which only queues work. It waits for its GPU where a loop or a branch
//! needs a value, now and then in a loop with checks, and at the end of a call. All that needs a
//! GPU to run is in [`api`].

mod api;
mod channel;
mod commands;
mod contract;
mod group;
mod launch;
mod leg;
mod network;
mod route;
mod steps;
mod stopwatch;
mod strided;
mod transform;

pub use api::missing_gpu_libraries;
pub(crate) use commands::Code;
pub(crate) use group::GpuGroup;

use crate::device::{Device, Map, Stopwatch, Task};
use crate::memory::{Pool, Storage};
use crate::partition::failed_check;
use crate::transport::Halt;
use crate::{Error, Result, lock};
use api::{Fft, FftLayout, Gpu};
use axloom_core::abi::Fault;
use axloom_core::geometry::Subdomain;
use axloom_core::plan::{Check, Step};
use commands::Commands;
use group::Settings;
use network::Network;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

/// A fault's number has a launch's position in [`DeviceContext::checked`] above these bits.
const CHECK_BITS: u32 = 32;
/// A loop looks for a failed check once so many launches could have had one.
const MOST_UNCHECKED: usize = 1024;

/// One device's place on a GPU, which others may share.
struct DeviceContext {
    gpu: &'static Gpu,
    /// The GPU's position among those that the mesh has in this process.
    position: usize,
    pool: Pool,
    settings: Settings,
    /// cuFFT's plans that some step has. The chunks and slices of a transform mostly share one.
    ffts: Mutex<HashMap<FftLayout, Weak<Fft>>>,
    /// Where its kernels report a [`Fault`].
    fault: Storage,
    /// The checks of each launch that has any, since the fault was last read.
    checked: Mutex<Vec<Arc<[Check]>>>,
}

impl DeviceContext {
    fn new(
        gpu: &'static Gpu,
        position: usize,
        pool: &Pool,
        settings: Settings,
    ) -> Result<DeviceContext> {
        let fault = pool.allocate(size_of::<Fault>())?;
        let (pool, (ffts, checked)) = (pool.clone(), Default::default());
        let context = DeviceContext { gpu, position, pool, settings, ffts, fault, checked };
        context.forget_faults().map(|()| context)
    }

    /// `None` for no bytes.
    fn allocate_any(&self, bytes: usize) -> Result<Option<Storage>> {
        (bytes > 0).then(|| self.pool.allocate(bytes)).transpose()
    }

    fn upload(&self, bytes: &[u8]) -> Result<Storage> {
        let copy = self.pool.allocate(bytes.len())?;
        if !bytes.is_empty() {
            // SAFETY: the new storage is on this GPU, and as long.
            unsafe { self.gpu.upload(bytes, copy.pointer()) }?;
            self.gpu.finish()?;
        }
        Ok(copy)
    }

    fn fft(&self, layout: FftLayout) -> Result<Arc<Fft>> {
        let mut known = lock(&self.ffts);
        if let Some(fft) = known.get(&layout).and_then(Weak::upgrade) {
            return Ok(fft);
        }
        let fft = Arc::new(Fft::new(self.gpu, layout.clone())?);
        known.retain(|_, fft| fft.strong_count() > 0);
        known.insert(layout, Arc::downgrade(&fft));
        Ok(fft)
    }

    fn forget_faults(&self) -> Result<()> {
        lock(&self.checked).clear();
        // SAFETY: the storage is on this GPU.
        unsafe { self.gpu.clear(self.fault.pointer(), self.fault.len()) }
    }

    /// Notes that a launch has these checks, and gives its tag. All devices count alike.
    fn tag(&self, checks: &Arc<[Check]>) -> i64 {
        let mut checked = lock(&self.checked);
        checked.push(Arc::clone(checks));
        (checked.len() as i64 - 1) << CHECK_BITS
    }

    /// The first bytes of some storage on this GPU, once all queued work is done.
    fn read(&self, storage: &Storage, bytes: &mut [u8]) -> Result<()> {
        assert!(bytes.len() <= storage.len());
        if bytes.is_empty() {
            return Ok(());
        }
        // SAFETY: the storage has so many bytes.
        unsafe { self.gpu.download(storage.pointer(), bytes) }
    }

    /// The first failed check, with the position of its launch.
    fn first_fault(&self) -> Result<Option<(u64, Error)>> {
        let (checked, mut words) = (std::mem::take(&mut *lock(&self.checked)), [[0; 8]; 2]);
        if checked.is_empty() {
            return Ok(None);
        }
        self.read(&self.fault, words.as_flattened_mut())?;
        let [number, value] = words.map(i64::from_ne_bytes);
        let (launch, check) = (number >> CHECK_BITS, number & ((1 << CHECK_BITS) - 1));
        let error = || failed_check(&checked[launch as usize], Fault { check, value });
        Ok((number != 0).then(|| (launch as u64, error())))
    }
}

struct Cuda {
    context: Arc<DeviceContext>,
    gpus: Arc<GpuGroup>,
    is_first: bool,
}

impl Cuda {
    /// Waits for the GPU and meets all other devices. If any check has failed, the earliest ends the
    /// call. Otherwise it gives whether any has a `condition` that holds.
    fn settle(&self, condition: Option<&Storage>) -> Result<bool, Halt> {
        let mut vote = [0];
        self.gpus.wait(&self.context)?;
        condition.map_or(Ok(()), |storage| self.context.read(storage, &mut vote))?;
        let fault = self.context.first_fault()?;
        let earliness = fault.as_ref().map_or(0, |(launch, _)| !launch);
        let [earliest, vote] = self.gpus.rendezvous([earliness, vote[0].into()], Vec::new())?;
        match fault.filter(|_| earliness == earliest) {
            Some((_, error)) => Err(error.into()),
            None if earliest > 0 => Err(Halt::Interrupted),
            None => Ok(vote > 0),
        }
    }
}

impl Device for Cuda {
    fn allocate(&self, bytes: usize) -> Result<Storage> {
        self.context.pool.allocate(bytes)
    }

    fn duplicate(&self, storage: &Storage) -> Result<Storage> {
        let copy = self.allocate(storage.len())?;
        if storage.len() > 0 {
            // SAFETY: both are on this GPU, and as long.
            unsafe { self.context.gpu.copy(storage.pointer(), copy.pointer(), storage.len()) }?;
        }
        Ok(copy)
    }

    /// Atomic sums may round replicas differently, so the first device decides for all.
    fn truth(&self, storage: &Storage) -> Result<bool, Halt> {
        self.settle(self.is_first.then_some(storage))
    }

    fn contents(&self, storage: &Storage) -> Result<Vec<u8>> {
        let mut bytes = vec![0; storage.len()];
        self.gpus.wait(&self.context)?;
        self.context.read(storage, &mut bytes).map(|()| bytes)
    }

    unsafe fn clear(&self, start: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: as the caller says.
        unsafe { self.context.gpu.clear(start, bytes) }
    }

    fn catch_up(&self, is_end: bool) -> Result<(), Halt> {
        if is_end || lock(&self.context.checked).len() >= MOST_UNCHECKED {
            self.settle(None)?;
        }
        if is_end {
            self.gpus.network.iter().for_each(Network::rest);
        }
        Ok(())
    }

    /// All devices must count as many launches with checks.
    fn may_divide(&self, step: &Step) -> bool {
        matches!(step, Step::Kernel(launch) if launch.checks.is_empty())
    }

    fn prepare(&self, step: &Step, map: &Map) -> Result<Box<dyn Task>> {
        Ok(self.prepare_parts(step, map, std::slice::from_ref(map.subdomain))?.remove(0))
    }

    fn prepare_parts(
        &self,
        step: &Step,
        map: &Map,
        parts: &[Subdomain],
    ) -> Result<Vec<Box<dyn Task>>> {
        let mut commands =
            Commands::new(&self.context, map.kernels, steps::purpose(map.plan, step));
        steps::record(&mut commands, step, map, parts)?;
        Ok(vec![Box::new(commands)])
    }

    fn stopwatch(&self, origin: Instant) -> Box<dyn Stopwatch> {
        Box::new(stopwatch::Events::new(self.context.gpu, origin))
    }
}

impl crate::Mesh {
    /// A rank's one device is on one GPU. A lone process's are spread over all that it sees.
    pub fn on_gpus(ranks: &crate::Ranks, shape: axloom_core::MeshShape) -> Result<Self> {
        Self::beside(Self::on_ranks(ranks, shape)?, |host| {
            let gpus = GpuGroup::new(host)?;
            Ok((gpus.devices(), Arc::new(Arc::clone(&gpus)), gpus))
        })
    }
}
