//! How a step uses a buffer.

use super::{BufferId, Domain, ExchangeId, Extents, Plan, Step};
use crate::kernel::Role;
use crate::{AxisSharding, ReduceOp};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// The global position along one axis of a buffer, for each point of a domain.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Coord {
    /// `offset + Σ factor · dimension`, for `(dimension, factor)` in `terms`.
    ///
    /// With several terms, or in an access that is written, it stays in the device's own block.
    /// Otherwise it may lie anywhere: past an end of the axis it goes round if `wrap` is set, and
    /// else the element is absent.
    Affine { terms: SmallVec<[(usize, i64); 1]>, offset: i64, wrap: bool },
    /// The kernel computes it, and sees only the elements that the device holds.
    Indexed,
    /// As `Indexed`, along a whole axis, at most `reach` from the position along `dim`. It may go round.
    Near { dim: usize, reach: u64 },
}

impl Coord {
    /// The position along a dimension itself.
    pub fn along(dim: usize) -> Coord {
        Coord::Affine { terms: SmallVec::from_elem((dim, 1), 1), offset: 0, wrap: false }
    }

    /// Whether the kernel or the routine computes it.
    pub fn is_indexed(&self) -> bool {
        !matches!(self, Coord::Affine { .. })
    }

    /// The dimension, if it is [`Coord::along`] one.
    pub fn dimension(&self) -> Option<usize> {
        let Coord::Affine { terms, offset: 0, .. } = self else { return None };
        if let [(dim, 1)] = terms[..] { Some(dim) } else { None }
    }

    /// The position, if it is the same at every point and doesn't go round.
    pub fn constant(&self) -> Option<u64> {
        let Coord::Affine { terms, offset, wrap: false } = self else { return None };
        u64::try_from(*offset).ok().filter(|_| terms.is_empty())
    }

    /// Whether it may change along a dimension.
    pub fn depends_on(&self, dim: usize) -> bool {
        match self {
            Coord::Affine { terms, .. } => terms.iter().any(|term| term.0 == dim),
            Coord::Indexed => true,
            Coord::Near { dim: own, .. } => *own == dim,
        }
    }
}

/// What a step does to the elements that it touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Mode {
    Read,
    /// It sets them. With the step's other accesses to the buffer, it fills the device's block.
    Write,
    /// As `Write`, with a reduction's results. They get the identity if it has no terms.
    Reduce(ReduceOp),
    /// It changes some of them, and the others keep their values.
    Update,
}

/// A step's use of a buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Access {
    pub buffer: BufferId,
    /// One for each of the buffer's axes.
    pub coords: SmallVec<[Coord; 4]>,
    /// `None` if it touches only what the device holds, and takes partial results as they are.
    pub exchange: Option<ExchangeId>,
    pub mode: Mode,
}

impl Access {
    /// Reads what the device holds.
    pub fn read(buffer: BufferId, coords: impl IntoIterator<Item = Coord>) -> Access {
        Access { buffer, coords: coords.into_iter().collect(), exchange: None, mode: Mode::Read }
    }

    /// Reads a buffer whose axes are the dimensions.
    pub fn whole(buffer: BufferId, rank: usize) -> Access {
        Access::read(buffer, (0..rank).map(Coord::along))
    }

    /// The axis that runs along `dim`, if it has the blocks of `sharding` and nothing comes from elsewhere.
    pub fn axis_along(&self, plan: &Plan, dim: usize, sharding: &AxisSharding) -> Option<usize> {
        let axis = self.coords.iter().position(|coord| coord.dimension() == Some(dim))?;
        (self.exchange.is_none() && plan.buffers[self.buffer].layout.shardings[axis] == *sharding)
            .then_some(axis)
    }

    /// How far it goes from its point along each dimension, if it is a stencil's: the buffer has the
    /// dimensions in their order, and each other axis is whole and read at one position.
    pub fn reach(&self, plan: &Plan, domain: &Domain) -> Option<Extents> {
        let mut reach = Extents::new();
        for (coord, sharding) in self.coords.iter().zip(&plan.buffers[self.buffer].layout.shardings)
        {
            let (dim, distance) = match coord {
                Coord::Near { dim, reach } => (*dim, *reach),
                Coord::Affine { terms, .. } if terms.is_empty() && sharding.is_whole() => continue,
                Coord::Affine { terms, offset, .. } if let [(dim, 1)] = terms[..] => {
                    (dim, offset.unsigned_abs())
                }
                _ => return None,
            };
            (dim == reach.len() && *sharding == domain[dim]).then(|| reach.push(distance))?;
        }
        (reach.len() == domain.len()).then_some(reach)
    }
}

impl Plan {
    /// Whether a step that fills `target` is right if that has the storage of `source`, which it reads.
    pub fn may_overwrite(&self, step: &Step, target: BufferId, source: BufferId) -> bool {
        let (from, to) = (&self.buffers[source], &self.buffers[target]);
        if source == target
            || from.dtype.bytes() != to.dtype.bytes()
            || from.layout.shardings != to.layout.shardings
        {
            return false;
        }
        let of = |buffer| step.accesses().iter().filter(move |access| access.buffer == buffer);
        let is_in_place = |read: &Access| {
            let is_over = |write: &Access| write.mode == Mode::Write && write.coords == read.coords;
            read.mode == Mode::Read && read.exchange.is_none() && of(target).any(is_over)
        };
        match step {
            Step::Kernel(launch) => {
                !launch.roles.contains(&Role::Serial) && of(source).all(is_in_place)
            }
            Step::Library(call) => {
                call.traits().works_in_place
                    && from.dtype == to.dtype
                    && of(source).all(is_in_place)
            }
            Step::Tiled(tiled) if tiled.skew.is_none() => {
                let touches =
                    |step: &Step, buffer| step.accesses().iter().any(|it| it.buffer == buffer);
                let Some(first) = tiled.body.iter().position(|step| touches(step, target)) else {
                    return false;
                };
                let (writer, later) = (&tiled.body[first], &tiled.body[first + 1..]);
                tiled
                    .slab_axes(self, source)
                    .is_some_and(|axes| tiled.slab_axes(self, target) == Some(axes))
                    && later.iter().all(|step| !touches(step, source))
                    && (!touches(writer, source) || self.may_overwrite(writer, target, source))
            }
            _ => false,
        }
    }
}
