//! What a call may say beyond its arguments.

use crate::Emitted;
use crate::hooks::Hooks;
use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

/// Sizes, consts and limits, for the `with` and `explain` forms of an entry point.
///
/// ```
/// let options = axloom::Options::new().size("x", 64).constant("STEPS", 10).memory_limit(1 << 30);
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Options {
    pub(crate) sizes: BTreeMap<String, u64>,
    pub(crate) consts: BTreeMap<String, Constant>,
    pub(crate) memory_limit: Option<u64>,
    /// By mesh axis, with `None` for all others.
    pub(crate) bandwidth: BTreeMap<Option<String>, f64>,
    pub(crate) latency: BTreeMap<Option<String>, f64>,
    pub(crate) trace: Option<PathBuf>,
    pub(crate) hooks: Hooks,
}

impl Options {
    /// Options that change nothing.
    pub fn new() -> Options {
        Options::default()
    }

    /// Gives an axis its size, in place of that of `#[axis_sizes]`. An argument must agree with it.
    pub fn size(mut self, axis: impl Into<String>, size: usize) -> Options {
        self.sizes.insert(axis.into(), size as u64);
        self
    }

    /// Overrides one of the program's `const`s.
    pub fn constant(mut self, name: impl Into<String>, value: impl Into<Constant>) -> Options {
        self.consts.insert(name.into(), value.into());
        self
    }

    /// Bounds the tensor storage on the fullest device, arguments included. The planner trades time
    /// for memory, or the call fails.
    pub fn memory_limit(mut self, bytes: u64) -> Options {
        self.memory_limit = Some(bytes);
        self
    }

    /// Tells the planner the bandwidth of the links along all mesh axes. It takes the JIT.
    pub fn bandwidth(mut self, bytes_per_second: f64) -> Options {
        self.bandwidth.insert(None, bytes_per_second);
        self
    }

    /// As [`Options::bandwidth`], which it overrides, for one mesh axis.
    pub fn bandwidth_along(mut self, axis: impl Into<String>, bytes_per_second: f64) -> Options {
        self.bandwidth.insert(Some(axis.into()), bytes_per_second);
        self
    }

    /// Tells the planner the latency of the links along all mesh axes. It takes the JIT.
    pub fn latency(mut self, seconds: f64) -> Options {
        self.latency.insert(None, seconds);
        self
    }

    /// As [`Options::latency`], which it overrides, for one mesh axis.
    pub fn latency_along(mut self, axis: impl Into<String>, seconds: f64) -> Options {
        self.latency.insert(Some(axis.into()), seconds);
        self
    }

    /// Has the call write when each device ran each step, in the JSON that Perfetto opens. The call
    /// fails if the file can't be written.
    pub fn trace(mut self, path: impl Into<PathBuf>) -> Options {
        self.trace = Some(path.into());
        self
    }

    /// Gives each value of `emit!` to a callback, in order, while the call goes on. Without one they are dropped.
    ///
    /// It runs on a thread of its own, or under MPI on every rank between two steps. The next `emit!` waits
    /// for it, and an error ends the call. It may read and save arrays, but not compute on the busy mesh.
    pub fn on_emit(
        mut self,
        callback: impl FnMut(Emitted) -> Result<(), Box<dyn std::error::Error + Send + Sync>>
        + Send
        + 'static,
    ) -> Options {
        self.hooks.on_emit = Some(Arc::new(Mutex::new(callback)));
        self
    }

    /// Ends the call at its next step, on all devices, once any thread sets this flag. The error is
    /// [`Cancelled`](crate::ErrorKind::Cancelled), and the mesh can be used again.
    pub fn cancel(mut self, flag: Arc<AtomicBool>) -> Options {
        self.hooks.cancel = Some(flag);
        self
    }

    /// Whether both ask for the same code, which a trace and hooks don't change.
    pub(crate) fn compile_alike(&self, other: &Options) -> bool {
        let Options { sizes, consts, memory_limit, bandwidth, latency, trace: _, hooks: _ } = self;
        (sizes, consts, memory_limit, bandwidth, latency)
            == (&other.sizes, &other.consts, &other.memory_limit, &other.bandwidth, &other.latency)
    }

    pub(crate) fn describes_links(&self) -> bool {
        !(self.bandwidth.is_empty() && self.latency.is_empty())
    }
}

/// A value for a program's `const`, made from an integer, an `f64` or a `bool`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Constant {
    /// For a `const` that is a `bool`.
    Bool(bool),
    /// For a `const` that is an integer or a float.
    Int(i128),
    /// For a `const` that is a float.
    Float(f64),
}

/// Floats are equal if their bits are, as compiled code tells them apart.
impl PartialEq for Constant {
    fn eq(&self, other: &Constant) -> bool {
        match (self, other) {
            (Constant::Bool(a), Constant::Bool(b)) => a == b,
            (Constant::Int(a), Constant::Int(b)) => a == b,
            (Constant::Float(a), Constant::Float(b)) => a.to_bits() == b.to_bits(),
            _ => false,
        }
    }
}

impl fmt::Display for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Constant::Bool(value) => write!(f, "{value}"),
            Constant::Int(value) => write!(f, "{value}"),
            Constant::Float(value) => write!(f, "{value:?}"),
        }
    }
}

macro_rules! constants {
    ($($($rust:ty),* => $kind:ident as $wide:ty;)*) => {$($(
        impl From<$rust> for Constant {
            fn from(value: $rust) -> Constant {
                Constant::$kind(value as $wide)
            }
        }
    )*)*};
}

constants! {
    bool => Bool as bool;
    i32, i64, i128, u32, u64, usize => Int as i128;
    f64 => Float as f64;
}
