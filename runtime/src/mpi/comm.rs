//! Communicators and requests. Every call into MPI is here, in `start` or in `world`, and an error in one
//! aborts the job.

use super::roster::{Roster, Wait};
use crate::lock;
use crate::threads::IS_BACKGROUND;
use mpi::ffi;
use std::collections::BTreeSet;
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// The most bytes in one call, as MPI counts in 32 bits.
pub(super) const MOST_BYTES: usize = 1 << 30;
/// A rank that has waited this long for the others starts to sleep between looks.
const AWAKE: Duration = Duration::from_millis(5);
const SHORTEST_SLEEP: Duration = Duration::from_micros(200);
const LONGEST_SLEEP: Duration = Duration::from_millis(2);

/// How long a failed process waits for the others, so that rank 0 gets to print the reason.
const GRACE: Duration = Duration::from_secs(2);

/// Lets one thread at a time call MPI.
pub(super) static SERIAL: Mutex<()> = Mutex::new(());

/// Makes a call that gives its result through a pointer.
///
/// # Safety
/// The call must be sound, and set all of the result.
pub(super) unsafe fn output<T>(call: impl FnOnce(*mut T) -> c_int) -> T {
    let (_turn, mut result) = (lock(&SERIAL), MaybeUninit::uninit());
    call(result.as_mut_ptr());
    // SAFETY: as the caller says.
    unsafe { result.assume_init() }
}

/// Ends this process with a status after a short time, unless it has ended by then. It is false if it can't.
pub(super) fn exit_soon(status: c_int) -> bool {
    let watchdog = move || {
        std::thread::sleep(GRACE);
        // SAFETY: the process is ending already.
        unsafe { libc::_exit(status) }
    };
    std::thread::Builder::new().spawn(watchdog).is_ok()
}

/// Ends every process of the job. MPI may wait for a link that is cut, so this one doesn't count on it.
pub(super) fn abort_job() {
    exit_soon(1);
    let _turn = lock(&SERIAL);
    // SAFETY: MPI has been started.
    unsafe { ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, 1) };
}

fn int(number: usize) -> c_int {
    number.try_into().expect("counts and ranks fit 32 bits")
}

/// The collectives that exchanges use. Each member gives as many bytes to every other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Native {
    /// The same bytes to all.
    AllGather,
    AllToAll,
}

/// An operation under way. It must be tested until it is complete.
#[must_use]
pub(super) struct Request(ffi::MPI_Request);

// SAFETY: it is a handle, which any thread may use while it holds `SERIAL`.
unsafe impl Send for Request {}

impl Request {
    /// Also lets all other operations go on.
    pub fn is_complete(&mut self) -> bool {
        // SAFETY: the handle is live, or null once it has completed.
        unsafe { output(|done| ffi::MPI_Test(&mut self.0, done, ffi::RSMPI_STATUS_IGNORE)) != 0 }
    }

    /// Takes back a receive that hasn't completed. It is false if its message came after all.
    pub fn cancel(mut self) -> bool {
        let mut status = MaybeUninit::uninit();
        // SAFETY: the handle is live, and the wait sets the status.
        unsafe {
            output(|cancelled| {
                ffi::MPI_Cancel(&mut self.0);
                ffi::MPI_Wait(&mut self.0, status.as_mut_ptr());
                ffi::MPI_Test_cancelled(status.as_ptr(), cancelled)
            }) != 0
        }
    }
}

/// A message that has come, and that no receive was waiting for.
pub(super) struct Envelope {
    pub peer: usize,
    pub tag: c_int,
    pub bytes: usize,
}

/// A communicator of our own, so that nobody else's messages match ours.
pub(super) struct Comm {
    raw: ffi::MPI_Comm,
    pub rank: usize,
    pub size: usize,
    /// It is shared with its duplicates. A part of a communicator has none.
    pub roster: Option<Arc<Roster>>,
}

// SAFETY: it is a handle, which any thread may use while it holds `SERIAL`.
unsafe impl Send for Comm {}
// SAFETY: as above.
unsafe impl Sync for Comm {}

impl Comm {
    /// # Safety
    /// `raw` must be a live communicator.
    pub unsafe fn copy_of(raw: ffi::MPI_Comm) -> Comm {
        // SAFETY: as the caller says.
        unsafe { Comm::own(output(|copy| ffi::MPI_Comm_dup(raw, copy))) }
    }

    pub fn duplicate(&self) -> Comm {
        // SAFETY: it is live.
        let mut copy = unsafe { Comm::copy_of(self.raw) };
        copy.roster.clone_from(&self.roster);
        copy
    }

    /// The ranks that give the same `group`, in the order of their `position`.
    pub fn split(&self, group: usize, position: usize) -> Comm {
        let (group, position) = (int(group), int(position));
        // SAFETY: it is live.
        unsafe { Comm::own(output(|part| ffi::MPI_Comm_split(self.raw, group, position, part))) }
    }

    unsafe fn own(raw: ffi::MPI_Comm) -> Comm {
        // SAFETY: the caller has just made the communicator.
        unsafe {
            let rank = output(|rank| {
                ffi::MPI_Comm_set_errhandler(raw, ffi::RSMPI_ERRORS_ARE_FATAL);
                ffi::MPI_Comm_rank(raw, rank)
            });
            let size = output(|size| ffi::MPI_Comm_size(raw, size));
            Comm { raw, rank: rank as usize, size: size as usize, roster: None }
        }
    }

    /// For a wait that may be long, as while rank 0 compiles.
    pub fn wait(&self, mut request: Request) {
        let since = Instant::now();
        while !request.is_complete() {
            self.keep_watch(since, BTreeSet::new);
            match since.elapsed() {
                waited if waited < AWAKE && IS_BACKGROUND.get() => {
                    std::thread::sleep(SHORTEST_SLEEP)
                }
                waited if waited < AWAKE => std::thread::yield_now(),
                waited => std::thread::sleep(LONGEST_SLEEP.min(waited / 64)),
            }
        }
    }

    /// Called often during a wait. `awaited` gives the ranks that may hold it up, or none if any may.
    pub fn keep_watch(&self, since: Instant, awaited: impl FnOnce() -> BTreeSet<usize>) {
        self.roster.as_ref().inspect(|roster| roster.keep_watch(since, || Wait::Ranks(awaited())));
    }

    /// Sends a message that is only a tag, and doesn't wait for it to arrive.
    pub fn signal(&self, peer: usize, tag: c_int) {
        // SAFETY: it has no bytes that could go away, and MPI completes a send whose request is freed.
        unsafe {
            let mut request = self.send(peer, tag, std::ptr::dangling(), 0);
            let _turn = lock(&SERIAL);
            ffi::MPI_Request_free(&mut request.0);
        }
    }

    /// # Safety
    /// The bytes must stay as they are until the request is complete.
    pub unsafe fn send(&self, peer: usize, tag: c_int, from: *const u8, bytes: usize) -> Request {
        let (from, bytes, peer) = (from.cast(), int(bytes), int(peer));
        // SAFETY: as the caller says.
        Request(unsafe {
            output(|it| ffi::MPI_Isend(from, bytes, ffi::RSMPI_UINT8_T, peer, tag, self.raw, it))
        })
    }

    /// # Safety
    /// Nothing else may touch the bytes until the request is complete.
    pub unsafe fn receive(&self, peer: usize, tag: c_int, to: *mut u8, bytes: usize) -> Request {
        let (to, bytes, peer) = (to.cast(), int(bytes), int(peer));
        // SAFETY: as the caller says.
        Request(unsafe {
            output(|it| ffi::MPI_Irecv(to, bytes, ffi::RSMPI_UINT8_T, peer, tag, self.raw, it))
        })
    }

    /// Looks for a message from any rank, with this tag or with any.
    pub fn probe(&self, tag: Option<c_int>) -> Option<Envelope> {
        let mut status = MaybeUninit::uninit();
        // SAFETY: a probe that finds a message sets the status.
        unsafe {
            let (peer, tag) = (ffi::RSMPI_ANY_SOURCE, tag.unwrap_or(ffi::RSMPI_ANY_TAG));
            let found = output(|it| ffi::MPI_Iprobe(peer, tag, self.raw, it, status.as_mut_ptr()));
            let status = (found != 0).then(|| status.assume_init())?;
            let bytes = output(|count| ffi::MPI_Get_count(&status, ffi::RSMPI_UINT8_T, count));
            let (peer, tag) = (status.MPI_SOURCE as usize, status.MPI_TAG);
            Some(Envelope { peer, tag, bytes: bytes as usize })
        }
    }

    /// Receives a message that a probe has found.
    pub fn take(&self, envelope: &Envelope) -> Vec<u8> {
        let mut bytes = vec![0; envelope.bytes];
        // SAFETY: the bytes outlive the wait.
        self.wait(unsafe {
            self.receive(envelope.peer, envelope.tag, bytes.as_mut_ptr(), bytes.len())
        });
        bytes
    }

    /// # Safety
    /// Until the request is complete, `from` must hold what the kind sends, and `to` have room for
    /// `bytes` from each member.
    pub unsafe fn start(
        &self,
        kind: Native,
        from: *const u8,
        to: *mut u8,
        bytes: usize,
    ) -> Request {
        let call = match kind {
            Native::AllGather => ffi::MPI_Iallgather,
            Native::AllToAll => ffi::MPI_Ialltoall,
        };
        // SAFETY: as the caller says.
        Request(unsafe {
            let (bytes, byte) = (int(bytes), ffi::RSMPI_UINT8_T);
            output(|it| call(from.cast(), bytes, byte, to.cast(), bytes, byte, self.raw, it))
        })
    }

    /// Gives each member its own word of `words`, or all of them, and returns what they gave.
    pub fn trade(&self, kind: Native, words: &[u64]) -> Vec<u64> {
        let each = if kind == Native::AllToAll { words.len() / self.size } else { words.len() };
        let mut traded = vec![0u64; each * self.size];
        // SAFETY: both have the lengths for the kind, and outlive the wait.
        self.wait(unsafe {
            self.start(kind, words.as_ptr().cast(), traded.as_mut_ptr().cast(), each * 8)
        });
        traded
    }

    /// Each buffer comes with the length of its stretch for each member.
    pub fn all_to_all(&self, sent: (&[u8], &[usize]), received: (&mut [u8], &[usize])) {
        let ((mut from, sent), (mut to, received), mut requests) = (sent, received, Vec::new());
        for (peer, &length) in received.iter().enumerate().filter(|(_, length)| **length > 0) {
            let to = to.split_off_mut(..length).expect("the lengths add up to the buffer's");
            // SAFETY: the stretch is this request's alone, and outlives the wait.
            requests.push(unsafe { self.receive(peer, 0, to.as_mut_ptr(), length) });
        }
        for (peer, &length) in sent.iter().enumerate().filter(|(_, length)| **length > 0) {
            let from = from.split_off(..length).expect("the lengths add up to the buffer's");
            // SAFETY: the stretch is borrowed until after the wait.
            requests.push(unsafe { self.send(peer, 0, from.as_ptr(), length) });
        }
        requests.into_iter().for_each(|request| self.wait(request));
    }

    /// Replaces each value by its greatest over all members.
    pub fn all_reduce_max(&self, values: &mut [u64]) {
        // Some builds of MPI compare unsigned words as signed, so the words are made signed.
        let flip = |value: &u64| value ^ 1 << 63;
        let own: Vec<u64> = values.iter().map(flip).collect();
        let (from, to, count) = (own.as_ptr().cast(), values.as_mut_ptr().cast(), int(own.len()));
        // SAFETY: both have this many words, and outlive the wait.
        let request = unsafe {
            let (word, max) = (ffi::RSMPI_INT64_T, ffi::RSMPI_MAX);
            output(|it| ffi::MPI_Iallreduce(from, to, count, word, max, self.raw, it))
        };
        self.wait(Request(request));
        values.iter_mut().for_each(|value| *value = flip(value));
    }

    /// Gives every member the bytes of one.
    pub fn broadcast(&self, from: usize, mut bytes: Vec<u8>) -> Vec<u8> {
        let spread = |view: &mut [u8]| {
            let (start, count, from) = (view.as_mut_ptr().cast(), int(view.len()), int(from));
            // SAFETY: the piece outlives the wait.
            let request = unsafe {
                output(|it| ffi::MPI_Ibcast(start, count, ffi::RSMPI_UINT8_T, from, self.raw, it))
            };
            self.wait(Request(request));
        };
        let mut length = bytes.len().to_ne_bytes();
        spread(&mut length);
        bytes.resize(usize::from_ne_bytes(length), 0);
        bytes.chunks_mut(MOST_BYTES).for_each(spread);
        bytes
    }
}

impl Drop for Comm {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and lives until MPI is finalised.
        unsafe {
            if output(|ended| ffi::MPI_Finalized(ended)) == 0 {
                let _turn = lock(&SERIAL);
                ffi::MPI_Comm_free(&mut self.raw);
            }
        }
    }
}
