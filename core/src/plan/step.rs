//! The steps of a plan.

use super::{Access, BufferId, Check, ExchangeId, Extents, LibraryCall, Mode, Plan, Site, Tiled};
use crate::kernel::Role;
use crate::{AxisSharding, ReduceOp};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// The dimensions that a step runs over. Each device takes the points that it holds along each.
/// Several may be cut over the same mesh axes.
pub type Domain = SmallVec<[AxisSharding; 4]>;

/// A kernel, applied to buffers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub kernel: usize,
    /// It has a halo only if the kernel asks for no position, which could then lie past the end.
    pub domain: Domain,
    pub roles: SmallVec<[Role; 4]>,
    /// For each dimension, whether each call must cover all that the device has of it.
    pub uncut: SmallVec<[bool; 4]>,
    /// One for each of the kernel's operands.
    pub accesses: Vec<Access>,
    /// By the kernel's numbers for them.
    pub checks: Vec<Check>,
    /// Roughly how many simple operations a point takes.
    pub work: u32,
    /// The extents of the tiles in which to go through the box, if the schedule has chosen them.
    pub tile: Option<Extents>,
    /// Whether all that it writes are additions to one table, which parts of the box may sum apart.
    pub only_adds: bool,
    /// A dimension, and a distance along it. Points that are further apart, either way round, add to
    /// different elements of that table, unless a check fails.
    pub conflicts: Option<(usize, u64)>,
    pub site: Site,
}

impl Launch {
    /// The operands that are reduced into.
    pub fn reductions(&self) -> impl Iterator<Item = (usize, ReduceOp)> {
        self.accesses.iter().enumerate().filter_map(|(operand, access)| match access.mode {
            Mode::Reduce(reduce_op) => Some((operand, reduce_op)),
            Mode::Read | Mode::Write | Mode::Update => None,
        })
    }
}

/// How often a loop runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TripCount {
    Fixed(u64),
    /// For as long as this replicated `bool` scalar holds.
    While(BufferId),
}

/// A loop that is entered so many times runs so many iterations in all, though not as many each time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Tally {
    pub entries: u64,
    pub iterations: u64,
}

/// One step. Storage is counted by reference, so that slots and the caller's arrays can share it.
///
/// A step may write a buffer only if an `Allocate` or an `Own` in the same list has made its storage
/// its own, no `Share` has followed, and it is not lent to an exchange.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    /// Fills an empty slot with storage whose contents are arbitrary. If `reuse` holds the only
    /// reference to its own, which has the same size, the two slots share that. The step that fills
    /// `buffer` must then pass [`Plan::may_overwrite`], and nothing may read `reuse` after it.
    Allocate {
        buffer: BufferId,
        reuse: Option<BufferId>,
    },
    /// Empties a slot.
    Free(BufferId),
    /// Fills the empty slot `to` with the storage of `from`, whose blocks have the same bytes. A device
    /// whose block of `to` is empty shares nothing.
    Share {
        from: BufferId,
        to: BufferId,
    },
    /// Gives a slot a copy of its storage, if anything else refers to that.
    Own(BufferId),
    /// Sets every byte, the halo's too, to zero.
    Clear(BufferId),
    /// Makes other devices' elements readable. The buffer stays filled and unchanged until `Release`.
    Fetch(ExchangeId),
    Release(ExchangeId),
    /// Fills what the device holds of `target`. The source's dimensions are the target's axes, and
    /// each coordinate is [`super::Coord::along`] one. Both may have any order and layout.
    ///
    /// With an exchange, the partial results of a source are reduced in the order of their devices,
    /// and the target has none. Without one, a partial source has a target with the same layout but
    /// for its order. A partial target, from a source that isn't, is a sum: the devices that are
    /// first along its mesh axes take their own block, and all other elements are zero.
    Copy {
        source: Access,
        target: BufferId,
    },
    Kernel(Launch),
    Library(LibraryCall),
    Tiled(Tiled),
    Loop {
        trip_count: TripCount,
        body: Vec<Step>,
    },
    /// On a replicated `bool` scalar, which the branches may free.
    Branch {
        condition: BufferId,
        then: Vec<Step>,
        otherwise: Vec<Step>,
    },
}

impl Step {
    /// Its own accesses, without those of the steps inside it.
    pub fn accesses(&self) -> &[Access] {
        match self {
            Step::Copy { source, .. } => std::slice::from_ref(source),
            Step::Kernel(launch) => &launch.accesses,
            Step::Library(call) => &call.accesses,
            _ => &[],
        }
    }

    /// The buffers that it changes, each once, without those of the steps inside it.
    pub fn written(&self) -> SmallVec<[BufferId; 4]> {
        let mut written = match *self {
            Step::Clear(buffer) | Step::Copy { target: buffer, .. } => {
                SmallVec::from_slice(&[buffer])
            }
            _ => SmallVec::new(),
        };
        for access in self.accesses().iter().filter(|access| access.mode != Mode::Read) {
            if !written.contains(&access.buffer) {
                written.push(access.buffer);
            }
        }
        written
    }

    /// That of a kernel or a library call.
    pub fn domain(&self) -> Option<&Domain> {
        match self {
            Step::Kernel(launch) => Some(&launch.domain),
            Step::Library(call) => Some(&call.domain),
            _ => None,
        }
    }

    /// Whether it is a kernel or a library call that fills its results and has a plain
    /// box with some points on every device.
    pub fn is_regular(&self, plan: &Plan) -> bool {
        let is_plain = |sharding: &AxisSharding| {
            sharding.halo.is_none()
                && sharding.bounds.is_none()
                && sharding.size >= plan.mesh.extent(&sharding.mesh) as u64
        };
        self.domain().is_some_and(|domain| domain.iter().all(is_plain))
            && self.accesses().iter().all(|access| access.mode != Mode::Update)
    }

    /// The steps that do its computing: those in its slabs, or else itself.
    pub fn parts(&self) -> &[Step] {
        match self {
            Step::Tiled(Tiled { skew: None, body, .. }) => body,
            _ => std::slice::from_ref(self),
        }
    }

    /// How often it runs its body, and that body, if it is a loop or a skewed tiling of one.
    pub fn as_loop(&self) -> Option<(TripCount, &[Step])> {
        match self {
            Step::Loop { trip_count, body } => Some((*trip_count, body)),
            Step::Tiled(Tiled { skew: Some(skew), body, .. }) => Some((skew.trip_count, body)),
            _ => None,
        }
    }

    /// The lists of steps inside it.
    pub fn bodies(&self) -> impl Iterator<Item = &[Step]> {
        let bodies = match self {
            Step::Loop { body, .. } | Step::Tiled(Tiled { body, .. }) => [Some(body), None],
            Step::Branch { then, otherwise, .. } => [Some(then), Some(otherwise)],
            _ => [None, None],
        };
        bodies.into_iter().flatten().map(Vec::as_slice)
    }

    pub fn bodies_mut(&mut self) -> impl Iterator<Item = &mut Vec<Step>> {
        let bodies = match self {
            Step::Loop { body, .. } | Step::Tiled(Tiled { body, .. }) => [Some(body), None],
            Step::Branch { then, otherwise, .. } => [Some(then), Some(otherwise)],
            _ => [None, None],
        };
        bodies.into_iter().flatten()
    }

    /// Itself, and every step inside it at any depth.
    pub fn all(&self) -> Vec<&Step> {
        std::iter::once(self).chain(self.bodies().flatten().flat_map(Step::all)).collect()
    }
}

impl Plan {
    /// The launches at any depth, in their order.
    pub fn launches_mut(&mut self) -> Vec<&mut Launch> {
        let (mut launches, mut waiting) = (Vec::new(), Vec::from_iter(self.steps.iter_mut().rev()));
        while let Some(step) = waiting.pop() {
            match step {
                Step::Kernel(launch) => launches.push(launch),
                _ => waiting.extend(Vec::from_iter(step.bodies_mut().flatten()).into_iter().rev()),
            }
        }
        launches
    }
}
