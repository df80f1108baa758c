//! Which elements a step touches on a device, and who holds them.
//!
//! The runtime finds its pointers and its messages here, and the forecast its bytes, so the two
//! agree.

mod regions;
mod subdomain;
mod track;

pub use regions::{Readers, Region, Span, disjoint};
pub use subdomain::{Slicing, Stretches, Subdomain, interior_and_boundary, may_cut};
pub use track::{Holder, Run, Track};

use crate::plan::{Access, Buffer, BufferId, Plan, Step};
use crate::{AxisSharding, MeshShape};
use smallvec::SmallVec;

/// A device's elements along one dimension of a domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Side {
    /// The global position of the first.
    pub start: u64,
    pub len: u64,
    /// Whether they go round at the end of the axis, as a halo may.
    pub round: bool,
}

/// A device's box of a domain.
pub type Sides = SmallVec<[Side; 4]>;

/// The box that `device` holds of some dimensions.
pub fn held_sides(shardings: &[AxisSharding], mesh: &MeshShape, device: usize) -> Sides {
    let side = |sharding: &AxisSharding| {
        let held = sharding.held(mesh, device);
        Side { start: held.origin, len: held.len, round: held.origin + held.len > sharding.size }
    };
    shardings.iter().map(side).collect()
}

/// The box of `target` that a copy from `source` fills with other than zeros.
pub fn copy_sides(plan: &Plan, source: &Access, target: BufferId, device: usize) -> Sides {
    let (mesh, layout) = (&plan.mesh, &plan.buffers[target].layout);
    if layout.partial.is_none() || plan.buffers[source.buffer].layout.partial.is_some() {
        return held_sides(&layout.shardings, mesh, device);
    }
    let side = |sharding: &AxisSharding| {
        let block = sharding.block(mesh, device);
        Side { start: block.start, len: block.end - block.start, round: false }
    };
    layout.shardings.iter().map(side).collect()
}

/// Whether a copy gives `device` nothing but zeros, as its part of a sum that another holds.
pub fn copies_zeros(plan: &Plan, source: &Access, target: BufferId, device: usize) -> bool {
    let parts = plan.buffers[target].layout.partial.as_ref();
    plan.buffers[source.buffer].layout.partial.is_none()
        && parts.is_some_and(|parts| plan.mesh.rank_along(device, &parts.mesh) != 0)
}

/// The box over which a step makes its accesses, unless it makes none on `device`.
pub fn step_sides(plan: &Plan, step: &Step, device: usize) -> Option<Sides> {
    let sides = match step {
        Step::Copy { source, target } if !copies_zeros(plan, source, *target, device) => {
            copy_sides(plan, source, *target, device)
        }
        _ => held_sides(step.domain()?, &plan.mesh, device),
    };
    sides.iter().all(|side| side.len > 0).then_some(sides)
}

/// The elements of a buffer that one access touches on one device.
#[derive(Clone, Debug)]
pub struct Footprint<'a> {
    mesh: &'a MeshShape,
    buffer: &'a Buffer,
    device: usize,
    /// The mesh axes along which parts are to be reduced.
    parts: &'a [u8],
    /// One for each of the buffer's axes.
    pub tracks: SmallVec<[Track; 4]>,
}

impl<'a> Footprint<'a> {
    /// No side that the access depends on may be empty.
    pub fn new(plan: &'a Plan, access: &Access, sides: &[Side], device: usize) -> Footprint<'a> {
        let (mesh, buffer) = (&plan.mesh, &plan.buffers[access.buffer]);
        let parts = buffer.layout.partial.as_ref().filter(|_| access.exchange.is_some());
        let reach = match (access.exchange, parts) {
            (None, _) => track::Reach::Own,
            (Some(_), None) => track::Reach::Owners,
            (Some(_), Some(_)) => track::Reach::EveryCopy,
        };
        let axes =
            buffer.layout.shardings.iter().map(|sharding| track::Axis { sharding, mesh, device });
        let tracks = axes.zip(&access.coords).map(|(axis, coord)| axis.track(coord, sides, reach));
        let parts = parts.map_or(&[][..], |parts| &parts.mesh);
        Footprint { mesh, buffer, device, parts, tracks: tracks.collect() }
    }

    /// Where the element at `point` of the box lies: nowhere if it is absent, and in the order of
    /// their devices if it has parts. Each region reaches over `extents` from there, within which
    /// no track may start a new run.
    pub fn sources(&self, point: &[u64], extents: &[u64]) -> SmallVec<[Source; 1]> {
        let choices: SmallVec<[_; 4]> = (self.tracks.iter())
            .map(|track| {
                let (run, skipped) = track.run_at(point);
                let holders = run.holders.iter().map(|holder| {
                    let first = holder.first.wrapping_add_signed(skipped);
                    (holder.rank, (first, track.span(first, extents)))
                });
                holders.collect::<SmallVec<[_; 2]>>()
            })
            .collect();
        let mut sources = SmallVec::<[Source; 1]>::new();
        self.each_choice(&choices, |device, chosen| {
            let (first, spans) = chosen.iter().copied().unzip();
            sources.push(Source { first, region: Region { device, spans } });
        });
        sources.sort_by_key(|source| source.region.device);
        sources
    }

    /// Visits every way to pick a block along each axis and a part, with the device that it names.
    fn each_choice<T: Copy>(
        &self,
        choices: &[SmallVec<[(usize, T); 2]>],
        mut visit: impl FnMut(usize, &[T]),
    ) {
        let mut chosen = SmallVec::<[T; 4]>::new();
        for mut index in 0..choices.iter().map(SmallVec::len).product() {
            let mut device = self.device;
            chosen.clear();
            for (options, sharding) in choices.iter().zip(&self.buffer.layout.shardings) {
                let (rank, option) = options[index % options.len()];
                index /= options.len();
                device = self.mesh.moved(device, &sharding.mesh, rank);
                chosen.push(option);
            }
            for part in 0..self.mesh.extent(self.parts) {
                visit(self.mesh.moved(device, self.parts, part), &chosen);
            }
        }
    }
}

/// One strided piece of a device's block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    /// Along each axis, the index in that block of the element at the piece's first point.
    pub first: SmallVec<[u64; 4]>,
    pub region: Region,
}
