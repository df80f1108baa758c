//! A mesh of devices, and the back end that runs them.

use crate::cpu::Cpu;
use crate::device::Device;
use crate::kernels::Kernels;
use crate::memory::{Pool, Storage};
use crate::threads::{CORES, ThreadPool, WaitPolicy};
use crate::transport::{Threads, Transport};
use crate::{Error, Ranks, Result, lock};
use axloom_core::gpu::GpuCode;
use axloom_core::{Code, MeshShape};
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

/// The most threads that a mesh may have, and so the most devices that are threads.
pub const THREAD_DEVICES: usize = 1024;

/// Devices and their memory. Clones share them, and calls from several threads take turns.
#[derive(Clone)]
pub struct Mesh(Arc<MeshState>);

struct MeshState {
    shape: MeshShape,
    ranks: Ranks,
    local: Range<usize>,
    pool: Pool,
    /// One for each local device.
    devices: Vec<Arc<dyn Device>>,
    transport: Arc<dyn Transport>,
    /// Has a member to drive each local device.
    drivers: Mutex<ThreadPool>,
    gpus: Option<Arc<dyn Gpus>>,
}

#[cfg(feature = "cuda")]
type GpuParts = (Vec<Arc<dyn Device>>, Arc<dyn Transport>, Arc<dyn Gpus>);

/// The GPUs that a mesh's local devices are on.
pub(crate) trait Gpus: Send + Sync {
    /// The same mesh on the CPU, through which data comes and goes.
    fn host(&self) -> &Mesh;

    fn upload(&self, device: usize, from: &Storage) -> Result<Storage>;

    fn download(&self, device: usize, from: &Storage) -> Result<Storage>;

    fn load(&self, code: &GpuCode) -> Result<Kernels>;

    /// Refuses more bytes, for each local device, than its GPU has free or can reuse.
    fn check_fits(&self, needed: &[u64], reusable: Reusable, what: &str) -> Result<()>;
}

/// Which of the memory that a mesh has taken counts as free.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reusable {
    Idle,
    /// What is in use may be an argument, or be dropped before the call.
    All,
}

impl Mesh {
    /// The mesh of `host`'s shape and ranks, on GPUs that `start` finds.
    #[cfg(feature = "cuda")]
    pub(crate) fn beside(host: Mesh, start: impl FnOnce(Mesh) -> Result<GpuParts>) -> Result<Mesh> {
        let (ranks, shape) = (host.ranks().clone(), host.shape().clone());
        let (local, pool) = (host.local_devices(), host.pool().clone());
        let drivers =
            ranks.agree("starting threads", ThreadPool::new(local.len(), WaitPolicy::Yield))?;
        let (devices, transport, gpus) = start(host)?;
        Ok(Mesh(Arc::new(MeshState {
            devices,
            transport,
            drivers: Mutex::new(drivers),
            ranks,
            gpus: Some(gpus),
            local,
            shape,
            pool,
        })))
    }

    /// A device for each rank, which has the rank's cores. For this process alone it is
    /// [`Mesh::threads`].
    pub fn on_ranks(ranks: &Ranks, shape: MeshShape) -> Result<Mesh> {
        let Some(peers) = ranks.peers() else { return Mesh::threads(shape) };
        let (doing, devices) = (format!("making the mesh {shape}"), shape.devices());
        ranks.agree(&doing, Ok(()))?;
        let fits = if devices == ranks.count() {
            Ok(())
        } else {
            Err(Error::argument(format!(
                "the mesh {shape} needs one rank for each device, which makes {devices}, and the \
                 job has {}",
                ranks.count()
            )))
        };
        ranks.agree(&doing, fits)?;
        let rivals = peers.rivals();
        let threads = (*CORES / rivals).clamp(1, THREAD_DEVICES);
        let wait_policy = if rivals <= *CORES { WaitPolicy::Spin } else { WaitPolicy::Yield };
        let (workers, pool) =
            (ranks.agree(&doing, ThreadPool::new(threads, wait_policy))?, Pool::default());
        Ok(Mesh(Arc::new(MeshState {
            devices: vec![Arc::new(Cpu::new(pool.clone(), workers))],
            transport: peers.transport(ranks, pool.clone(), threads)?,
            drivers: Mutex::new(ThreadPool::new(1, wait_policy)?),
            ranks: ranks.clone(),
            local: ranks.rank()..ranks.rank() + 1,
            gpus: None,
            shape,
            pool,
        })))
    }

    /// Devices that are threads of this process, and share its cores evenly.
    pub fn threads(shape: MeshShape) -> Result<Mesh> {
        let each = CORES.min(THREAD_DEVICES) / shape.devices();
        Mesh::with_threads(shape, each.max(1))
    }

    /// As [`Mesh::threads`], with this many threads for each device.
    pub fn with_threads(shape: MeshShape, each: usize) -> Result<Mesh> {
        let count = shape.devices();
        if each == 0 {
            return Err(Error::argument("a device needs at least one thread"));
        }
        if count.saturating_mul(each) > THREAD_DEVICES {
            let threads = if each > 1 { format!(" of {each} threads each") } else { String::new() };
            return Err(Error::resources(format!(
                "the mesh {shape} has {count} devices{threads}, and the limit in one process is \
                 {THREAD_DEVICES} threads"
            )));
        }
        let wait_policy = if count * each <= *CORES { WaitPolicy::Spin } else { WaitPolicy::Yield };
        let pool = Pool::default();
        let device =
            |_| Ok(Arc::new(Cpu::new(pool.clone(), ThreadPool::new(each, wait_policy)?)) as _);
        Ok(Mesh(Arc::new(MeshState {
            devices: (0..count).map(device).collect::<Result<_>>()?,
            transport: Arc::new(Threads::new(count, wait_policy)),
            drivers: Mutex::new(ThreadPool::new(count, wait_policy)?),
            ranks: Ranks::default(),
            local: 0..count,
            gpus: None,
            shape,
            pool,
        })))
    }

    /// The same devices, for a thread that writes their arrays while a call goes on. Nothing may be
    /// called on it. All ranks make it together.
    pub(crate) fn for_writing(&self) -> Result<Mesh> {
        let MeshState { shape, ranks, local, pool, devices, transport, drivers: _, gpus } =
            &*self.0;
        Ok(Mesh(Arc::new(MeshState {
            shape: shape.clone(),
            ranks: ranks.peers().map(|peers| peers.duplicate()).unwrap_or_default(),
            local: local.clone(),
            pool: pool.clone(),
            devices: devices.clone(),
            transport: Arc::clone(transport),
            drivers: Mutex::new(ThreadPool::new(1, WaitPolicy::Yield)?),
            gpus: gpus.clone(),
        })))
    }

    pub fn shape(&self) -> &MeshShape {
        &self.0.shape
    }

    /// The processes that its devices are in.
    pub fn ranks(&self) -> &Ranks {
        &self.0.ranks
    }

    /// The devices whose blocks are in this process.
    pub fn local_devices(&self) -> Range<usize> {
        self.0.local.clone()
    }

    pub fn is_on_gpus(&self) -> bool {
        self.0.gpus.is_some()
    }

    pub(crate) fn gpus(&self) -> Option<&dyn Gpus> {
        self.0.gpus.as_deref()
    }

    /// Where its devices are, for a message.
    pub(crate) fn place(&self) -> &'static str {
        if self.is_on_gpus() { "GPUs" } else { "the CPU" }
    }

    pub(crate) fn load(&self, code: &Code) -> Result<Kernels> {
        let built = match (code, self.gpus()) {
            (Code::Cpu(code), None) => return Kernels::load(code),
            (Code::Gpu(code), Some(gpus)) => return gpus.load(code),
            (Code::Cpu(_), _) => "the CPU",
            (Code::Gpu(_), _) => "GPUs",
        };
        let why = format!("the executable is for {built}, and the mesh is on {}", self.place());
        Err(Error::executable(why))
    }

    /// Of the host's memory.
    pub(crate) fn pool(&self) -> &Pool {
        &self.0.pool
    }

    /// Each local device, with its number.
    pub(crate) fn devices(&self) -> impl Iterator<Item = (usize, Arc<dyn Device>)> {
        self.local_devices().zip(self.0.devices.iter().cloned())
    }

    pub(crate) fn transport(&self) -> &Arc<dyn Transport> {
        &self.0.transport
    }

    /// Waits until no other call is running.
    pub(crate) fn take_turn(&self) -> MutexGuard<'_, ThreadPool> {
        lock(&self.0.drivers)
    }

    pub(crate) fn is_same(&self, other: &Mesh) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether the blocks of an array on one serve as they are on the other.
    pub fn is_like(&self, other: &Mesh) -> bool {
        self.is_same(other) || (self.shape(), &self.0.local) == (other.shape(), &other.0.local)
    }
}

impl fmt::Debug for Mesh {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Mesh{}", self.shape())
    }
}
