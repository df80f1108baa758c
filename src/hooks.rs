//! What a running call hands to its caller, and how that stops it.

use crate::{AnyArray, Mesh};
use axloom_runtime as runtime;
use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError};

/// A tensor that a program has given to `emit!`. See [`Options::on_emit`](crate::Options::on_emit).
#[derive(Debug)]
#[non_exhaustive]
pub struct Emitted {
    /// As the statement names it. A struct comes field by field, as `NAME.FIELD`.
    pub name: String,
    /// How many values of this name came before it in the call.
    pub index: u64,
    /// A copy, which the callback may keep.
    pub array: AnyArray,
}

pub(crate) type Failure = Box<dyn std::error::Error + Send + Sync>;
type Callback = Mutex<dyn FnMut(Emitted) -> Result<(), Failure> + Send>;

/// They change no code.
#[derive(Clone, Default)]
pub(crate) struct Hooks {
    pub on_emit: Option<Arc<Callback>>,
    pub cancel: Option<Arc<AtomicBool>>,
    pub host: Option<&'static dyn runtime::Host>,
}

impl Hooks {
    pub fn on(&self, mesh: &Mesh) -> runtime::Hooks {
        let receiver = self.on_emit.clone().map(|callback| -> runtime::Receiver {
            let mesh = mesh.clone();
            Arc::new(move |runtime::Emitted { name, index, array, .. }| {
                let what = format!("value {index} of `{name}` was not delivered");
                let emitted = Emitted { name, index, array: AnyArray::new(&mesh, array) };
                callback.lock().unwrap_or_else(PoisonError::into_inner)(emitted).map_err(|why| {
                    let is_of_file = why.is::<std::io::Error>()
                        || why.downcast_ref().map(crate::Error::kind)
                            == Some(crate::ErrorKind::File);
                    let kind = if is_of_file {
                        runtime::ErrorKind::File
                    } else {
                        runtime::ErrorKind::Check
                    };
                    runtime::Error::new(kind, format!("{what}: {why}"))
                })
            })
        });
        runtime::Hooks {
            receiver,
            cancel: self.cancel.clone(),
            host: self.host,
            ..Default::default()
        }
    }
}

impl PartialEq for Hooks {
    fn eq(&self, other: &Hooks) -> bool {
        let addresses = |hooks: &Hooks| {
            let callback = hooks.on_emit.as_ref().map(|it| Arc::as_ptr(it).addr());
            (callback, hooks.cancel.as_ref().map(Arc::as_ptr), hooks.host.is_some())
        };
        addresses(self) == addresses(other)
    }
}

impl fmt::Debug for Hooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let on_emit = self.on_emit.is_some();
        f.debug_struct("Hooks").field("on_emit", &on_emit).field("cancel", &self.cancel).finish()
    }
}
