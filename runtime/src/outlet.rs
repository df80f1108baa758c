//! Takes what a call prints and emits to its caller, and a wish to stop from there.

use crate::array::Blocks;
use crate::error::catching;
use crate::memory::Storage;
use crate::threads::IS_BACKGROUND;
use crate::{Array, ArrayType, Error, ErrorKind, Mesh, Result, lock};
use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

/// A tensor that `emit!` has handed over.
pub struct Emitted {
    pub name: String,
    /// How many values of this name came before it in the call.
    pub index: u64,
    pub array: Array,
    /// Whether its statement has no more values.
    pub is_last: bool,
}

/// It gets one value at a time, in order. Every rank calls it with the same values.
pub type Receiver = Arc<dyn Fn(Emitted) -> Result<()> + Send + Sync>;

/// An interpreter that makes calls, and has streams and signals of its own.
pub trait Host: Sync {
    /// Takes a line of `println!`, on the calling thread.
    fn print(&self, line: &str);

    /// Takes a warning of the compiler's, on the calling thread.
    fn warn(&self, text: &str);

    /// Each device asks before each step, and the first device does so on the calling thread.
    fn wants_to_stop(&self) -> bool;
}

/// How a call meets its caller while it runs.
#[derive(Clone, Default)]
pub struct Hooks {
    /// Without one, emitted values are dropped.
    pub receiver: Option<Receiver>,
    /// Whether the receiver meets other ranks only through its array's mesh, and computes nothing. It can
    /// then have a thread of its own under MPI too.
    pub only_writes: bool,
    /// Once it is set, the call ends at its next step.
    pub cancel: Option<Arc<AtomicBool>>,
    /// Whether lines are dropped, and not written to standard output.
    pub is_quiet: bool,
    pub host: Option<&'static dyn Host>,
}

thread_local! {
    /// The mesh whose call waits for this thread's receiver.
    static SERVED: RefCell<Option<Mesh>> = const { RefCell::new(None) };
}

/// A call from a receiver would wait for the call that waits for the receiver.
pub(crate) fn refuse_from_receiver(mesh: &Mesh) -> Result<()> {
    match SERVED.with_borrow(|served| served.as_ref().is_some_and(|it| it.is_same(mesh))) {
        true => Err(Error::argument(
            "a mesh is busy while it emits, so the callback cannot compute on it",
        )),
        false => Ok(()),
    }
}

/// What the local devices of one call share.
pub(crate) struct Outlet {
    /// That of the emitted arrays.
    mesh: Mesh,
    hooks: Hooks,
    has_failed: Arc<AtomicBool>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    counts: HashMap<String, u64>,
    /// The blocks so far of the next value, each with its device.
    blocks: Vec<(usize, Storage)>,
    delivery: Option<JoinHandle<Result<()>>>,
    failure: Option<Error>,
}

impl Outlet {
    pub fn new(mesh: &Mesh, hooks: &Hooks) -> Result<Outlet> {
        let (has_failed, state) = Default::default();
        let is_apart = hooks.only_writes && mesh.ranks().count() > 1;
        let mesh = if is_apart { mesh.for_writing()? } else { mesh.clone() };
        Ok(Outlet { mesh, hooks: hooks.clone(), has_failed, state })
    }

    pub fn takes_values(&self) -> bool {
        self.hooks.receiver.is_some()
    }

    /// Whether the call may take another step.
    pub fn poll(&self) -> Result<()> {
        if self.hooks.cancel.as_ref().is_some_and(|it| it.load(Ordering::Relaxed))
            || self.hooks.host.is_some_and(Host::wants_to_stop)
        {
            return Err(Error::new(ErrorKind::Cancelled, "the call was cancelled"));
        }
        if self.has_failed.load(Ordering::Relaxed) { self.finish_delivery() } else { Ok(()) }
    }

    pub fn print(&self, line: &str) -> Result<()> {
        if self.hooks.is_quiet {
            return Ok(());
        }
        if let Some(host) = self.hooks.host {
            host.print(line);
            return Ok(());
        }
        let mut out = std::io::stdout().lock();
        let written = writeln!(out, "{line}").and_then(|()| out.flush());
        written.map_err(|why| {
            Error::new(ErrorKind::File, format!("cannot write to standard output: {why}"))
        })
    }

    /// Waits for the receiver, so that only one value is ever on its way.
    pub fn finish_delivery(&self) -> Result<()> {
        let mut state = lock(&self.state);
        if let Some(Ok(Err(error))) = state.delivery.take().map(JoinHandle::join) {
            state.failure = Some(error);
        }
        state.failure.clone().map_or(Ok(()), Err)
    }

    /// Tells the receivers of the other ranks that this one has no value for them.
    pub fn withdraw(&self, why: Error) -> Error {
        if self.hooks.only_writes {
            _ = self.mesh.ranks().agree::<()>("emitting", Err(why.clone()));
        }
        why
    }

    /// Takes a device's copy of its block. The last of them starts the delivery.
    pub fn post(
        &self,
        (name, is_last): (&str, bool),
        ty: &Arc<ArrayType>,
        block: (usize, Storage),
    ) -> Result<()> {
        let mut state = lock(&self.state);
        state.blocks.push(block);
        let is_whole = state.blocks.len() == self.mesh.local_devices().len();
        let Some(receiver) = self.hooks.receiver.clone().filter(|_| is_whole) else {
            return Ok(());
        };
        state.blocks.sort_by_key(|(device, _)| *device);
        let blocks = Blocks::from_iter(state.blocks.drain(..).map(|(_, storage)| storage));
        let count = state.counts.entry(name.to_owned()).or_default();
        let array = Array::of(&self.mesh, Arc::clone(ty), blocks);
        let emitted = Emitted {
            name: name.to_owned(),
            index: std::mem::replace(count, *count + 1),
            array,
            is_last,
        };
        let (mesh, has_failed) = (self.mesh.clone(), Arc::clone(&self.has_failed));
        let deliver = move || {
            let outer = SERVED.replace(Some(mesh));
            let outcome = catching(|| receiver(emitted)).flatten();
            SERVED.set(outer);
            outcome.inspect_err(|_| has_failed.store(true, Ordering::Relaxed))
        };
        if self.mesh.ranks().count() > 1 && !self.hooks.only_writes {
            // The receiver's collectives must keep their order among the call's own.
            return deliver();
        }
        let started = thread::Builder::new().name("axloom-emit".into()).spawn(|| {
            IS_BACKGROUND.set(true);
            deliver()
        });
        let cannot =
            |why| Error::new(ErrorKind::Resources, format!("cannot start a thread: {why}"));
        state.delivery = Some(started.map_err(|why| self.withdraw(cannot(why)))?);
        Ok(())
    }
}
