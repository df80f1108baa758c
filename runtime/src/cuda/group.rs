//! Gives a mesh's devices their GPUs, and keeps their threads in step.
//!
//! NCCL waits for ever for a peer that has given up. So before any message is queued, the threads
//! of all devices meet, though none waits for its GPU. One that fails goes to one more rendezvous,
//! which ends the call for all. [`Network`] sees to failures that come after a rendezvous.

use super::api::{Action, Gpu, Message};
use super::network::Network;
use super::{Code, Cuda, DeviceContext, channel};
use crate::device::Device;
use crate::kernels::Kernels;
use crate::memory::{Pool, Storage, check_on};
use crate::mesh::{Gpus, Reusable};
use crate::ranks::fingerprint;
use crate::transport::{Channel, Clock, Halt, Segment, Segments, Transport};
use crate::{Error, Mesh, Ranks, Result, lock, settings};
use axloom_core::gpu::GpuCode;
use axloom_core::plan::Plan;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

/// The devices of one mesh that are in this process.
pub(crate) struct GpuGroup {
    host: Mesh,
    pub(super) local: Range<usize>,
    contexts: Vec<Arc<DeviceContext>>,
    gpus: Vec<&'static Gpu>,
    pub(super) settings: Settings,
    pub(super) network: Option<Network>,
    /// What each local device sends in a ragged exchange. A rendezvous orders the stores and the loads.
    offers: Vec<Mutex<Vec<Segment>>>,
    rendezvous: Mutex<Rendezvous>,
    ended: Condvar,
}

/// The first is nonzero if a device has failed.
type Votes = [u64; 2];

#[derive(Default)]
struct Rendezvous {
    present: usize,
    votes: Votes,
    messages: Vec<Message>,
    /// How many have been held, and how the last went.
    held: u64,
    outcome: Votes,
}

/// Every rank's number, on all ranks.
fn of_all(ranks: &Ranks, own: u64) -> Vec<u64> {
    let mut all = vec![0; ranks.count()];
    all[ranks.rank()] = own;
    ranks.all_reduce_max(&mut all);
    all
}

/// The GPU of a rank, by its place among the ranks that see the same ones. A launcher may show each
/// rank just its own.
fn ordinal_of_rank(ranks: &Ranks, seen: &[[u8; 16]]) -> Result<usize> {
    let (rank, all) = (ranks.rank(), of_all(ranks, fingerprint(seen)));
    let rivals = |among: &[u64]| among.iter().filter(|&&other| other == all[rank]).count();
    let (rivals, earlier, gpus) = (rivals(&all), rivals(&all[..rank]), seen.len());
    if rivals > gpus {
        return Err(Error::resources(format!(
            "NCCL needs a GPU for each rank, and {rivals} ranks have {gpus} between them; without \
             a launcher, one process can put many devices on a GPU"
        )));
    }
    Ok(earlier)
}

#[derive(Clone, Copy)]
pub(super) struct Settings {
    /// Whether even the devices of one GPU exchange by NCCL.
    always_sends: bool,
    /// Whether the host waits for each command, to find the one that fails.
    pub waits: bool,
    /// Of a slice of an exchange, and of a chunk of a transform.
    pub slice_bytes: Option<u64>,
}

impl Settings {
    /// They are those of rank 0, as a launcher needn't pass its environment to other hosts.
    fn read(ranks: &Ranks) -> Result<Settings> {
        let words = ranks.from_first("reading its settings", || {
            let is_always = |text: &str| ["auto", "always"].iter().position(|it| *it == text);
            let always_sends = settings::setting("AXLOOM_NCCL", is_always, "`auto` or `always`")?;
            let waits = settings::switch("AXLOOM_CUDA_SYNC")?;
            let words =
                [always_sends.map(|it| it as u64), waits.map(u64::from), settings::slice_bytes()?];
            Ok(words.map(|word| word.unwrap_or(0).to_ne_bytes()).concat())
        })?;
        let word = |nth: usize| u64::from_ne_bytes(words.as_chunks().0[nth]);
        let slice_bytes = Some(word(2)).filter(|&bytes| bytes > 0);
        Ok(Settings { always_sends: word(0) > 0, waits: word(1) > 0, slice_bytes })
    }
}

impl GpuGroup {
    /// For the devices that a mesh on the CPU has.
    pub fn new(host: Mesh) -> Result<Arc<GpuGroup>> {
        let (doing, ranks, local) = ("finding GPUs", host.ranks(), host.local_devices());
        let settings = Settings::read(ranks)?;
        let seen = ranks.agree(doing, Gpu::identities())?;
        let first = ranks.agree(doing, ordinal_of_rank(ranks, &seen))?;
        let used = seen.len().min(local.len());
        let open = || {
            let gpus = (first..first + used).map(Gpu::get).collect::<Result<Vec<_>>>()?;
            let pools: Vec<_> = gpus.iter().map(|&gpu| Pool::on(gpu)).collect();
            let positions = (0..local.len()).map(|nth| nth * used / local.len());
            let contexts = positions
                .map(|at| DeviceContext::new(gpus[at], at, &pools[at], settings).map(Arc::new));
            Ok((contexts.collect::<Result<_>>()?, gpus))
        };
        let (contexts, gpus) = ranks.agree(doing, open())?;
        let sends = settings.always_sends || used > 1 || ranks.count() > 1;
        Ok(Arc::new(GpuGroup {
            network: sends.then(|| Network::new(ranks, &gpus)).transpose()?,
            offers: local.clone().map(|_| Mutex::default()).collect(),
            host,
            local,
            contexts,
            gpus,
            settings,
            rendezvous: Mutex::default(),
            ended: Condvar::new(),
        }))
    }

    pub fn devices(self: &Arc<GpuGroup>) -> Vec<Arc<dyn Device>> {
        let device = |(index, context)| {
            Arc::new(Cuda { context, gpus: Arc::clone(self), is_first: index == 0 }) as _
        };
        self.local.clone().zip(self.contexts.iter().cloned()).map(device).collect()
    }

    pub(super) fn context(&self, device: usize) -> &Arc<DeviceContext> {
        &self.contexts[device - self.local.start]
    }

    /// NCCL's rank for the GPU of any device.
    pub(super) fn rank_of(&self, device: usize) -> usize {
        if self.host.ranks().count() > 1 { device } else { self.context(device).position }
    }

    /// Whether one device reads the other's block where it lies.
    pub(super) fn share_memory(&self, one: usize, other: usize) -> bool {
        !self.settings.always_sends && self.rank_of(one) == self.rank_of(other)
    }

    /// Whether no two devices have the same GPU, and so the same rank.
    pub(super) fn is_one_to_one(&self) -> bool {
        self.gpus.len() == self.local.len()
    }

    /// Gives the greatest of each vote over the mesh. Unless one has failed, the messages of all
    /// devices are queued by then.
    pub(super) fn rendezvous(&self, votes: Votes, messages: Vec<Message>) -> Result<Votes> {
        let mut guard = lock(&self.rendezvous);
        let rendezvous = &mut *guard;
        rendezvous.present += 1;
        rendezvous.votes = [0, 1].map(|nth| rendezvous.votes[nth].max(votes[nth]));
        rendezvous.messages.extend(messages);
        if rendezvous.present < self.contexts.len() {
            let held = rendezvous.held;
            let guard = self.ended.wait_while(guard, |rendezvous| rendezvous.held == held);
            return Ok(guard.unwrap_or_else(PoisonError::into_inner).outcome);
        }
        let Rendezvous { votes: mut outcome, mut messages, held, .. } = std::mem::take(rendezvous);
        self.host.ranks().all_reduce_max(&mut outcome);
        (rendezvous.held, rendezvous.outcome) = (held + 1, outcome);
        self.ended.notify_all();
        match self.network.as_ref().filter(|_| outcome[0] == 0 && !messages.is_empty()) {
            // SAFETY: each channel keeps its messages in memory that it holds, and all have come.
            Some(network) => unsafe { network.exchange(&mut messages) }.map(|()| outcome),
            None => Ok(outcome),
        }
    }

    /// Waits for all that a device's GPU has queued.
    pub(super) fn wait(&self, context: &DeviceContext) -> Result<()> {
        let finish = || {
            context.gpu.finish().map_err(|why| {
                let help = "with AXLOOM_CUDA_SYNC=1, the error names the kernel and its line";
                Error::new(why.kind, format!("{why}\n  help: {help}"))
            })
        };
        self.network.as_ref().map_or_else(finish, |network| network.watching(finish))
    }

    /// A rendezvous that has nothing to decide, unless a device has failed.
    pub(super) fn assemble(&self, messages: Vec<Message>) -> Result<(), Halt> {
        if self.rendezvous([0; 2], messages)?[0] == 0 { Ok(()) } else { Err(Halt::Interrupted) }
    }
}

impl Gpus for GpuGroup {
    fn host(&self) -> &Mesh {
        &self.host
    }

    fn upload(&self, device: usize, from: &Storage) -> Result<Storage> {
        self.context(device).upload(from.bytes())
    }

    fn download(&self, device: usize, from: &Storage) -> Result<Storage> {
        let mut copy = self.host.pool().allocate(from.len())?;
        self.context(device).read(from, copy.bytes_mut().expect("new storage isn't shared"))?;
        Ok(copy)
    }

    fn load(&self, code: &GpuCode) -> Result<Kernels> {
        Code::load(&self.gpus, code).map(Kernels::on_gpus)
    }

    fn check_fits(&self, needed: &[u64], reusable: Reusable, what: &str) -> Result<()> {
        let devices = Vec::from_iter(self.contexts.iter().zip(needed));
        devices.chunk_by(|one, other| one.0.position == other.0.position).try_for_each(|sharing| {
            let DeviceContext { gpu, pool, .. } = &**sharing[0].0;
            let ([used, idle], bytes) =
                (pool.used_and_idle(), sharing.iter().map(|it| u128::from(*it.1)).sum());
            let own = idle + if reusable == Reusable::All { used } else { 0 };
            // A repeated call mostly needn't ask the driver.
            let free = if bytes > own as u128 { gpu.free_bytes()? } else { 0 };
            check_on("the GPU", bytes, (own + free) as u64, || what.to_owned())
        })
    }
}

impl Transport for Arc<GpuGroup> {
    fn connect(&self, plan: &Plan, kernels: &Kernels) -> Result<Vec<Vec<Box<dyn Channel>>>> {
        channel::connect(self, plan, kernels)
    }

    unsafe fn trade(&self, device: usize, segments: &Segments, _: Clock) -> Result<(), Halt> {
        let (gpu, own) = (self.context(device).gpu, self.rank_of(device));
        let offer = |device: usize| lock(&self.offers[device - self.local.start]);
        offer(device).clone_from(&segments.sent);
        let is_far = |it: &&Segment| it.peer != device && !self.share_memory(device, it.peer);
        let message = |it: &Segment, devices, action| Message {
            devices,
            own,
            action,
            at: it.address,
            bytes: it.bytes,
        };
        let sends = segments.sent.iter().filter(is_far);
        let sends =
            sends.map(|it| message(it, (device, it.peer), Action::SendTo(self.rank_of(it.peer))));
        let receives = segments.received.iter().filter(is_far);
        let receives = receives
            .map(|it| message(it, (it.peer, device), Action::ReceiveFrom(self.rank_of(it.peer))));
        self.assemble(sends.chain(receives).collect())?;
        if self.network.is_some() {
            gpu.join()?;
        }
        for received in segments.arrivals().filter(|it| !is_far(&&it[0])) {
            let pairs = Segments::matched(&offer(received[0].peer), device, received)?;
            for [from, to] in pairs {
                // SAFETY: each device vouches for its own segment, and both are on this GPU.
                unsafe { gpu.copy(from.pointer(), to.pointer(), to.bytes) }?;
            }
        }
        // Whatever changes a source now comes after the copies in its GPU's stream.
        self.assemble(Vec::new())
    }

    fn recover(&self) {
        lock(&self.rendezvous).outcome = [0; 2];
        let mut are_idle = true;
        for context in &self.contexts {
            let gpu = context.gpu;
            // A GPU that can't do this will fail the next call with its own error.
            are_idle &= gpu
                .join()
                .and_then(|()| context.forget_faults())
                .and_then(|()| gpu.finish())
                .is_ok();
        }
        if are_idle {
            self.network.iter().for_each(Network::rest);
        }
    }

    fn interrupt(&self, _: Clock) {
        if lock(&self.rendezvous).outcome[0] == 0 {
            // With a failure among the votes, nothing is queued that could fail.
            _ = self.rendezvous([1, 0], Vec::new());
        }
    }

    fn failed_at(&self) -> Clock {
        Clock::MAX
    }
}
