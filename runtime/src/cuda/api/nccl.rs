//! NCCL, on each GPU's stream of transfers.
//!
//! The runtime assumes this of it, from its guide and the header of 2.32:
//! - Two ranks' messages are matched in order, and have equal sizes.
//! - One thread queues those of all its GPUs as one group, during which no memory is freed.
//! - A rank may send to itself.
//! - A communicator is split only while it is idle.

use super::library::{Library, Status, call};
use super::{Gpu, Handle, TURN};
use crate::{Error, Result, lock};
use cudarc::nccl::sys::{self, ncclComm_t as Comm, ncclUniqueId as Id};
use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::{OnceLock, PoisonError, RwLock};

pub(super) static LIBRARY: Library = Library {
    name: "NCCL",
    files: || &["libnccl.so.2"],
    newest: "ncclCommSplit",
    // SAFETY: it gives a constant C string for any number.
    describe: |status| unsafe { LIBRARY.text_from("ncclGetErrorString", status) },
    opened: OnceLock::new(),
};

fn group(calls: impl FnOnce() -> Result<()>) -> Result<()> {
    let _turn = lock(&TURN);
    // SAFETY: they take no arguments.
    unsafe { call!(ncclGroupStart()) }?;
    // SAFETY: as above.
    calls().and(unsafe { call!(ncclGroupEnd()) })
}

/// Which communicator: 0 for that of all ranks, or what [`Nccl::split`] gave.
pub(in crate::cuda) type Circle = usize;

/// What a message does with its bytes. Peers are NCCL's ranks, and `P` is a place in memory.
#[derive(Clone, Copy)]
pub(in crate::cuda) enum Action<P> {
    SendTo(usize),
    ReceiveFrom(usize),
    /// Brings them to every rank of a circle, where those of all lie in the order of the ranks.
    Gather {
        circle: Circle,
        to: P,
    },
}

/// One rank's part in a transfer.
#[derive(Clone, Copy)]
pub(in crate::cuda) struct Message<P = usize> {
    /// The sending and the receiving device. NCCL pairs the messages of two ranks in their order,
    /// so both sides sort by this.
    pub devices: (usize, usize),
    /// NCCL's rank.
    pub own: usize,
    pub action: Action<P>,
    pub at: P,
    pub bytes: usize,
}

impl<P: Copy> Message<P> {
    pub fn placed(&self, address: impl Fn(P) -> usize) -> Message {
        let action = match self.action {
            Action::SendTo(peer) => Action::SendTo(peer),
            Action::ReceiveFrom(peer) => Action::ReceiveFrom(peer),
            Action::Gather { circle, to } => Action::Gather { circle, to: address(to) },
        };
        let Message { devices, own, at, bytes, .. } = *self;
        Message { devices, own, action, at: address(at), bytes }
    }
}

/// For each circle, the communicator of each of this process's GPUs.
type Circles = Vec<Vec<Handle<Comm>>>;

/// Joins this process's GPUs, whose ranks are consecutive, to all others.
pub(in crate::cuda) struct Nccl {
    first: usize,
    gpus: Vec<&'static Gpu>,
    /// Or why it was [closed](Nccl::close).
    circles: RwLock<Result<Circles>>,
}

impl Nccl {
    /// `first` is the rank of the first GPU. It has no circle until it is started.
    pub fn new(gpus: &[&'static Gpu], first: usize) -> Result<Nccl> {
        let circles = RwLock::new(Ok(Vec::new()));
        LIBRARY.load().map(|()| Nccl { first, gpus: gpus.to_vec(), circles })
    }

    pub fn new_id() -> Result<Vec<u8>> {
        let mut id = Id { internal: [0; 128] };
        // SAFETY: it only sets the bytes.
        unsafe { call!(ncclGetUniqueId(&mut id)) }?;
        Ok(id.internal.map(|byte| byte.to_ne_bytes()[0]).into())
    }

    /// Every process must call it at once, with the same id.
    pub fn start(&self, id: &[u8], ranks: usize) -> Result<Circle> {
        let id = Id { internal: std::array::from_fn(|at| c_char::from_ne_bytes([id[at]])) };
        // SAFETY: the communicator's place outlives the group, at whose end it is set.
        self.add_circle(|_, nth, comm| unsafe {
            call!(ncclCommInitRank(comm, ranks as c_int, id, (self.first + nth) as c_int))
        })
    }

    fn with_circles(&self, work: impl FnOnce(&Circles) -> Result<()>) -> Result<()> {
        let circles = self.circles.read().unwrap_or_else(PoisonError::into_inner);
        circles.as_ref().map_err(Error::clone).and_then(work)
    }

    /// `start` is given each GPU's position, and the place for its communicator.
    fn add_circle(
        &self,
        start: impl Fn(&Circles, usize, *mut Comm) -> Result<()>,
    ) -> Result<Circle> {
        let mut comms: Vec<Comm> = vec![null_mut(); self.gpus.len()];
        let mut members = self.gpus.iter().zip(&mut comms).enumerate();
        self.with_circles(|circles| {
            group(|| {
                members.try_for_each(|(nth, (gpu, comm))| {
                    // A communicator that is split must be idle.
                    gpu.join().and_then(|()| gpu.finish()).and_then(|()| start(circles, nth, comm))
                })
            })
        })?;
        let mut circles = self.circles.write().unwrap_or_else(PoisonError::into_inner);
        let circles = circles.as_mut().map_err(|why| why.clone())?;
        circles.push(comms.into_iter().map(Handle).collect());
        Ok(circles.len() - 1)
    }

    /// Divides the ranks into circles, all of which get one number. `worker` gives a rank a name for
    /// its circle, and its rank in that. Every process must call it at once.
    pub fn split(&self, worker: impl Fn(usize) -> [usize; 2]) -> Result<Circle> {
        self.add_circle(|circles, nth, comm| {
            let [name, rank] = worker(self.first + nth).map(|number| number as c_int);
            // SAFETY: as in `start`. With no settings, it takes its parent's.
            unsafe { call!(ncclCommSplit(circles[0][nth].0, name, rank, comm, null_mut())) }
        })
    }

    /// Queues the messages as one group, so that none waits for another. They come after what each
    /// GPU has queued, and beside what it queues from now until it [joins](Gpu::join) them.
    ///
    /// # Safety
    /// Each must lie in its own GPU's memory until then, and every other process must do its part.
    pub unsafe fn exchange(&self, messages: &mut [Message]) -> Result<()> {
        messages.sort_by_key(|message| message.devices);
        let queue = |circles: &Circles, &Message { own, action, at, bytes, .. }: &Message| {
            let (nth, at, ty) =
                (own - self.first, at as *mut c_void, sys::ncclDataType_t::ncclUint8);
            let (stream, all) = (self.gpus[nth].enter_transfers()?.cast(), circles[0][nth].0);
            // SAFETY: as the caller says.
            unsafe {
                match action {
                    Action::SendTo(peer) => {
                        call!(ncclSend(at, bytes, ty, peer as c_int, all, stream))
                    }
                    Action::ReceiveFrom(peer) => {
                        call!(ncclRecv(at, bytes, ty, peer as c_int, all, stream))
                    }
                    Action::Gather { circle, to } => {
                        let (to, comm) = (to as *mut c_void, circles[circle][nth].0);
                        call!(ncclAllGather(at, to, bytes, ty, comm, stream))
                    }
                }
            }
        };
        self.with_circles(|circles| {
            self.gpus.iter().try_for_each(|gpu| gpu.fork())?;
            group(|| messages.iter().try_for_each(|message| queue(circles, message)))
        })
    }

    /// Why it was closed, if it was.
    pub fn outcome(&self) -> Result<()> {
        self.with_circles(|_| Ok(()))
    }

    /// Looks for a transfer or a GPU that has failed, unless it is closed. It doesn't wait.
    pub fn health(&self) -> Result<()> {
        let circles = self.circles.read().unwrap_or_else(PoisonError::into_inner);
        let Ok(circles) = &*circles else { return Ok(()) };
        self.gpus.iter().try_for_each(|gpu| gpu.health())?;
        circles.iter().flatten().try_for_each(|comm| {
            let mut status: Status = 0;
            // SAFETY: it only sets the status, and any thread may ask.
            unsafe { call!(ncclCommGetAsyncError(comm.0, (&raw mut status).cast())) }?;
            let is_busy = status == sys::ncclResult_t::ncclInProgress as Status;
            if is_busy { Ok(()) } else { LIBRARY.check("a transfer of NCCL's", status) }
        })
    }

    /// Ends all its transfers and communicators, once no other thread is using them.
    pub fn close(&self, why: &Error) {
        let mut circles = self.circles.write().unwrap_or_else(PoisonError::into_inner);
        let Ok(open) = &*circles else { return };
        // SAFETY: the lock keeps other threads from them, and they are then forgotten.
        let abort = |comm: &Handle<Comm>| _ = unsafe { call!(ncclCommAbort(comm.0)) };
        _ = group(|| {
            open.iter().rev().flatten().for_each(abort);
            Ok(())
        });
        *circles = Err(why.clone());
    }
}
