//! Forms of an entry point whose gradients store less, for a planner that has too little memory.

use crate::{Bindings, Instance, Program, Sources, elaborate};
use axloom_ir::{Checkpoint, Function};
use std::fmt;

/// Checkpoints beyond those that the program asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Recomputation {
    pub loops: Checkpoint,
    /// Whether those helpers are checkpointed that are called several times, as a model's layers are.
    pub helpers: bool,
}

impl Recomputation {
    /// Each stores less than the one before, and takes longer.
    pub const ALL: [Recomputation; 5] = [
        Recomputation { loops: Checkpoint::Steps, helpers: false },
        Recomputation { loops: Checkpoint::Steps, helpers: true },
        Recomputation { loops: Checkpoint::Slots(64), helpers: true },
        Recomputation { loops: Checkpoint::Slots(16), helpers: true },
        Recomputation { loops: Checkpoint::Slots(4), helpers: true },
    ];
}

impl fmt::Display for Recomputation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.loops {
            Checkpoint::Slots(slots) => write!(f, "`#[checkpoint(slots = {slots})]` on each loop")?,
            _ => f.write_str("`#[checkpoint]` on each loop")?,
        }
        f.write_str(if self.helpers { ", and `#[checkpoint]` on each repeated helper" } else { "" })
    }
}

/// What an instance was made from.
#[derive(Clone, Debug)]
pub struct Origin {
    pub(crate) sources: Sources,
    pub(crate) bindings: Bindings,
}

impl Instance {
    /// The same function with more checkpoints. `None` if it has no gradient, or would then pass a limit.
    pub fn recomputing(&self, recomputation: Recomputation) -> Option<Function> {
        let Origin { sources, bindings } = self.origin.as_ref()?;
        let program = Program::from_sources(sources).ok()?;
        let instantiate = |function: &_| {
            elaborate::instantiate(&program.module, &program.map, function, bindings, recomputation)
        };
        program.with_entry(&self.function.name, instantiate).ok().map(|(function, ..)| function)
    }
}
