//! The steps of a plan.

use super::{BufferId, Check, ExchangeId, Site};
use crate::kernel::Role;
use crate::{Combine, Cut};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// The dimensions that a step runs over. Each device takes the cells that it holds along each.
/// Several may be cut over the same mesh axes.
pub type Domain = SmallVec<[Cut; 4]>;

/// The global position along one axis of a buffer, for each point of a domain.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Coord {
    /// `offset + Σ factor · dimension`, for `(dimension, factor)` in `terms`.
    ///
    /// With several terms, or in an access that is written, it stays in the device's own block.
    /// Otherwise it may lie anywhere: past an end of the axis it goes round if `wrap` is set, and
    /// else the cell is absent.
    Affine { terms: SmallVec<[(usize, i64); 1]>, offset: i64, wrap: bool },
    /// The kernel computes it, and sees only the cells that the device holds.
    Indexed,
}

impl Coord {
    /// The position along a dimension itself.
    pub fn along(dim: usize) -> Coord {
        Coord::Affine { terms: SmallVec::from_elem((dim, 1), 1), offset: 0, wrap: false }
    }

    /// The dimension, if it is [`Coord::along`] one.
    pub fn dimension(&self) -> Option<usize> {
        let Coord::Affine { terms, offset: 0, .. } = self else { return None };
        if let [(dim, 1)] = terms[..] { Some(dim) } else { None }
    }
}

/// A step's use of a buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Access {
    pub buffer: BufferId,
    /// One for each of the buffer's axes.
    pub coords: SmallVec<[Coord; 4]>,
    /// `None` if it touches only what the device holds, and takes parts as they are.
    pub exchange: Option<ExchangeId>,
}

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
    /// The operands that are reduced into. Their cells get the identity if there is nothing to fold.
    pub reductions: Vec<(usize, Combine)>,
    /// By the kernel's numbers for them.
    pub checks: Vec<Check>,
    /// Roughly how many simple operations a point takes, to judge whether threads would pay.
    pub work: u32,
    pub site: Site,
}

/// A kind of 1-D Fourier transform, with NumPy's sign and scaling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum FftKind {
    Forward,
    Inverse,
    /// From `n` reals to `n / 2 + 1` modes.
    RealForward,
    /// From `n / 2 + 1` modes to `n` reals. It ignores the imaginary part of the first mode, and
    /// that of the last if `n` is even.
    RealInverse,
}

/// Fourier transforms along whole axes, all done on one cache-sized tile before the next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transform {
    /// Its dimensions are the target's axes, and each coordinate is [`Coord::along`] one. It may
    /// have any memory order, and with an exchange any layout without parts. A transformed
    /// dimension runs over the source's size. It may share storage with the target if the two have
    /// the same dtype, order and layout.
    pub source: Access,
    pub target: BufferId,
    /// Axes of the target, in the order in which to transform them, each at most once. Only the
    /// first may be `RealForward`, and only the last `RealInverse`.
    pub stages: SmallVec<[(usize, FftKind); 3]>,
    pub site: Site,
}

/// How often a loop runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trips {
    Fixed(u64),
    /// For as long as this replicated `bool` scalar holds.
    While(BufferId),
}

/// One step. Storage is counted by reference, so that slots and the caller's arrays can share it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "plans are short, and boxes would hinder matching")]
pub enum Step {
    /// Fills an empty slot with storage whose contents are arbitrary. If `reuse` holds the only
    /// reference to its own, which has the same size, the two slots share that.
    Allocate {
        buffer: BufferId,
        reuse: Option<BufferId>,
    },
    /// Empties a slot.
    Free(BufferId),
    /// Fills the empty slot `to` with the storage of `from`, whose blocks have the same bytes.
    Share {
        from: BufferId,
        to: BufferId,
    },
    /// Gives a slot a copy of its storage, if anything else refers to that.
    Own(BufferId),
    /// Sets every byte, the halo's too, to zero.
    Clear(BufferId),
    /// Makes other devices' cells readable. The buffer stays filled and unchanged until `Release`.
    Fetch(ExchangeId),
    Release(ExchangeId),
    /// Fills what the device holds of `target`. The source's dimensions are the target's axes, and
    /// each coordinate is [`Coord::along`] one. Both may have any order and layout.
    ///
    /// With an exchange, the parts of a source are folded in the order of their devices, and the
    /// target has no parts. Without one, a source with parts has a target with the same layout but
    /// for its order. A target with parts, from a source without, is a sum: the devices that are
    /// first along the parts' mesh axes take their own block, and all other cells are zero.
    Copy {
        source: Access,
        target: BufferId,
    },
    Kernel(Launch),
    Transform(Transform),
    /// `target = Σ left · right`, over the dimensions that `target` lacks, in one float or complex
    /// dtype. Each coordinate is in the device's own block, and has at most one term, with a
    /// positive factor. The target's cover its block. At least two of them use each dimension.
    Contract {
        domain: Domain,
        left: Access,
        right: Access,
        target: Access,
        site: Site,
    },
    Loop {
        trips: Trips,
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
    pub fn accesses(&self) -> SmallVec<[&Access; 4]> {
        match self {
            Step::Copy { source, .. } | Step::Transform(Transform { source, .. }) => {
                SmallVec::from_slice(&[source])
            }
            Step::Kernel(launch) => launch.accesses.iter().collect(),
            Step::Contract { left, right, target, .. } => {
                SmallVec::from_slice(&[left, right, target])
            }
            _ => SmallVec::new(),
        }
    }

    /// The lists of steps inside it.
    pub fn bodies(&self) -> impl Iterator<Item = &[Step]> {
        let bodies = match self {
            Step::Loop { body, .. } => [Some(body), None],
            Step::Branch { then, otherwise, .. } => [Some(then), Some(otherwise)],
            _ => [None, None],
        };
        bodies.into_iter().flatten().map(Vec::as_slice)
    }
}
