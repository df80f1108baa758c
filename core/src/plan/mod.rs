//! The local program, which every device runs on its own blocks.
//!
//! Nothing in a plan grows with the number of devices: each works out its own boxes at launch.

/// Returns a verifier's finding unless a condition holds.
macro_rules! require {
    ($condition:expr, $($why:tt)*) => {
        if !$condition {
            return Err(format!($($why)*));
        }
    };
}

mod access;
mod check;
mod display;
mod library;
mod output;
mod ragged;
mod step;
mod summary;
mod system;
#[cfg(test)]
mod tests;
mod tiled;
mod trig;
mod verify;

pub use access::{Access, Coord, Mode};
pub use check::{Check, CheckKind, Site};
pub use library::{FftKind, LibraryCall, Routine, Sorting, Stages, Traits, Transform, Work};
pub use output::{Output, Piece, Style};
pub use ragged::Ragged;
pub use step::{Domain, Launch, Step, Tally, TripCount};
pub use summary::{Summary, is_name};
pub use system::System;
pub use tiled::{
    Band, CALL_POINTS, Dims, Extents, MOST_TILES, Phase, Scratch, Skew, TileShape, Tiled,
    TilingDecision, TilingGain,
};
pub use trig::Trig;

use crate::geometry::Slicing;
use crate::{DType, Layout, MeshAxes, MeshShape};
use serde::{Deserialize, Serialize};
use std::fmt;

/// A position in [`Plan::buffers`].
pub type BufferId = usize;
/// A position in [`Plan::exchanges`].
pub type ExchangeId = usize;

/// A slot that holds a device's part of a tensor, dense and row-major, or nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Buffer {
    /// What reports call it.
    pub label: String,
    pub dtype: DType,
    /// The names of the layout's axes, which are in memory order.
    pub axes: Vec<String>,
    pub layout: Layout,
}

impl Buffer {
    /// The bytes that `device` stores.
    pub fn bytes(&self, mesh: &MeshShape, device: usize) -> u64 {
        self.layout.elements(mesh, device) * self.dtype.bytes() as u64
    }
}

/// A tensor that crosses the call. Its buffer has the signature's order, the plain block rule, no
/// halo and no parts. Mesh axes of size 1 are left out of its layout.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Port {
    /// `NAME`, or `NAME.FIELD` for a struct's field.
    pub name: String,
    /// No other port has it. A parameter's is filled before the first step, and a result's after
    /// the last, when all other slots are empty.
    pub buffer: BufferId,
    /// Whether the caller gives up its reference to a parameter's storage.
    pub donated: bool,
}

/// The collective that an exchange amounts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Pattern {
    AllToAll,
    AllGather,
    ReduceScatter,
    AllReduce,
    Halo,
    HaloReduce,
    Permute,
    /// Data say what goes where.
    Routed,
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Pattern::AllToAll => "all_to_all",
            Pattern::AllGather => "all_gather",
            Pattern::ReduceScatter => "reduce_scatter",
            Pattern::AllReduce => "all_reduce",
            Pattern::Halo => "halo",
            Pattern::HaloReduce => "halo_reduce",
            Pattern::Permute => "permute",
            Pattern::Routed => "routed",
        })
    }
}

/// Gives each device the elements of other devices that some steps read.
///
/// Those steps lie between its `Fetch` and its `Release`, in the same list or in its loops, and name it in their
/// accesses. An element that several of them read arrives once. A replicated element comes from the
/// device that is level with the reader along the mesh axes that the layout doesn't mention.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exchange {
    pub buffer: BufferId,
    pub pattern: Pattern,
    /// Data moves only between devices that differ along no other mesh axes than these.
    pub mesh: MeshAxes,
    pub site: Site,
    /// Why the data has to move, for reports.
    pub reason: String,
    /// The planner's estimate for one run of it.
    pub seconds: f64,
    pub overlap: Overlap,
}

/// How the readers of an exchange may work while it is under way. A transport whose elements are
/// there at once has no use for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overlap {
    /// Its one reader may take it in slices, up to this many, of which only a few are staged at once.
    pub slices: Option<Slicing>,
    /// A kernel may start with the points that read nothing from other devices.
    pub interior_first: bool,
}

/// A rule of the planner, at a line where it changed the plan.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AppliedRule {
    pub site: Site,
    pub name: String,
    pub effect: String,
}

/// One SPMD program.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub name: String,
    pub mesh: MeshShape,
    pub params: Vec<Port>,
    pub results: Vec<Port>,
    pub buffers: Vec<Buffer>,
    pub exchanges: Vec<Exchange>,
    pub steps: Vec<Step>,
    /// What the schedule tiled, and why it left other steps as they were, for reports.
    pub tilings: Vec<TilingDecision>,
    /// The planner's rules that shaped it, for reports.
    pub rules: Vec<AppliedRule>,
    /// The `while` loops whose numbers of iterations are known, by their conditions.
    pub tallies: Vec<(BufferId, Tally)>,
}
