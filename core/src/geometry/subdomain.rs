//! Parts of a step's box, so that it can work on some elements while others are on their way.

use super::{Footprint, Side, Sides, step_sides};
use crate::kernel::Role;
use crate::plan::{Access, Plan, Step};
use crate::{AxisSharding, Layout, MeshShape, Platform};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::ops::Range;

/// Cuts each device's box into equal slices along one dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slicing {
    pub dim: usize,
    pub count: usize,
}

/// Dimensions or axes, each with a part of it.
pub type Stretches = SmallVec<[(usize, Range<u64>); 2]>;

/// A part of a device's box.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subdomain {
    All,
    Slice(Slicing, usize),
    /// Some of each of a few dimensions, counted from the start of the box.
    Stretches(Stretches),
    /// For each dimension, counted from the start of the box.
    Within(SmallVec<[Range<u64>; 4]>),
}

impl Subdomain {
    pub fn of(&self, mut sides: Sides) -> Sides {
        let narrow = |side: &mut Side, range: &Range<u64>| {
            (side.start, side.len) = (side.start + range.start, range.end - range.start);
        };
        match *self {
            Subdomain::All => {}
            Subdomain::Slice(Slicing { dim, count }, slice) => {
                let edge = |slice: usize| sides[dim].len * slice as u64 / count as u64;
                let range = edge(slice)..edge(slice + 1);
                narrow(&mut sides[dim], &range);
            }
            Subdomain::Stretches(ref all) => {
                all.iter().for_each(|(dim, range)| narrow(&mut sides[*dim], range))
            }
            Subdomain::Within(ref ranges) => {
                sides.iter_mut().zip(ranges).for_each(|(side, range)| narrow(side, range));
            }
        }
        sides
    }
}

/// Whether a step does the same if it is run on parts of a dimension in turn.
pub fn may_cut(step: &Step, dim: usize) -> bool {
    match step {
        Step::Copy { .. } => true,
        Step::Kernel(launch) => launch.roles[dim] == Role::Parallel && !launch.uncut[dim],
        Step::Library(call) => call.may_cut(dim),
        _ => false,
    }
}

impl Slicing {
    /// The ways to cut a step into slices that read different elements through `access`, each from
    /// the same peers. Each has as many slices as it can, and the outermost in memory comes first.
    pub fn options(plan: &Plan, step: &Step, access: &Access, platform: Platform) -> Vec<Slicing> {
        let grain = platform.slice_grain();
        let has_blank_halo = |Layout { partial, shardings }: &Layout| {
            partial.is_some() && shardings.iter().any(|it| it.halo.is_some())
        };
        let domain = match step {
            // Each slice would clear the whole target.
            Step::Copy { target, .. } if has_blank_halo(&plan.buffers[*target].layout) => {
                return Vec::new();
            }
            Step::Copy { target, .. } => &plan.buffers[*target].layout.shardings[..],
            Step::Kernel(launch) => &launch.domain,
            // The slices follow the number of threads, which must change no result.
            Step::Library(call) if call.traits().is_exact_in_parts => &call.domain,
            _ => return Vec::new(),
        };
        let len = |dim: usize| block_len(&domain[dim], &plan.mesh);
        let lines: u64 = (0..domain.len()).filter(|&dim| may_cut(step, dim)).map(len).product();
        let most = if let Step::Library(_) = step { lines / grain } else { lines };
        let shardings = &plan.buffers[access.buffer].layout.shardings;
        let option = |(axis, sharding): (usize, &AxisSharding)| {
            let dim = access.coords[axis].dimension().filter(|&dim| may_cut(step, dim))?;
            let is_innermost = axis + 1 == shardings.len() || dim + 1 == domain.len();
            let count = most.min(len(dim) / if is_innermost { grain } else { 1 }) as usize;
            let is_balanced = sharding.is_whole() || sharding.mesh == domain[dim].mesh;
            (is_balanced && count > 1).then_some(Slicing { dim, count })
        };
        shardings.iter().enumerate().filter_map(option).collect()
    }

    /// The first of some options that gives half of `wanted` slices, or else the one that gives most.
    pub fn best(options: &[Slicing], wanted: u64) -> Option<Slicing> {
        options.iter().rev().max_by_key(|slicing| (slicing.count as u64).min(wanted / 2)).copied()
    }
}

fn block_len(sharding: &AxisSharding, mesh: &MeshShape) -> u64 {
    sharding.size.div_ceil(mesh.extent(&sharding.mesh) as u64)
}

/// Cuts a kernel's box on one device into up to `pieces` that read no other device's elements, and
/// the boundary around those. It is `None` unless most of the box is inside.
pub fn interior_and_boundary(
    plan: &Plan,
    step: &Step,
    device: usize,
    pieces: u64,
) -> Option<[Vec<Subdomain>; 2]> {
    // Replicas must reduce in one order, and their boundaries may differ.
    let Step::Kernel(launch) = step else { return None };
    let sides = step_sides(plan, step, device).filter(|_| launch.reductions().next().is_none())?;
    let whole: SmallVec<[Range<u64>; 4]> = sides.iter().map(|side| 0..side.len).collect();
    let mut inside = whole.clone();
    for access in launch.accesses.iter().filter(|access| access.exchange.is_some()) {
        let layout = &plan.buffers[access.buffer].layout;
        if layout.partial.is_some() {
            return None;
        }
        let footprint = Footprint::new(plan, access, &sides, device);
        for (track, sharding) in footprint.tracks.iter().zip(&layout.shardings) {
            let own = plan.mesh.rank_along(device, &sharding.mesh);
            let is_own = |run: &&super::Run| run.holders.iter().all(|holder| holder.rank == own);
            if track.runs.iter().all(|run| is_own(&run)) {
                continue;
            }
            let dim = track.dimension().filter(|&dim| may_cut(step, dim))?;
            let run = track.runs.iter().filter(is_own).max_by_key(|run| run.len)?;
            let start = inside[dim].start.max(run.start);
            inside[dim] = start..inside[dim].end.min(run.start + run.len).max(start);
        }
    }
    let len = |range: &Range<u64>| range.end - range.start;
    let points = |ranges: &[Range<u64>]| ranges.iter().map(len).product::<u64>();
    // A boundary across the rows would take a cache line for each element.
    if 2 * points(&inside) < points(&whole) || (sides.len() > 1 && inside.last() != whole.last()) {
        return None;
    }
    let with = |ranges: &[Range<u64>], dim: usize, range: Range<u64>| {
        let mut ranges: SmallVec<[Range<u64>; 4]> = ranges.iter().cloned().collect();
        ranges[dim] = range;
        (points(&ranges) > 0).then_some(Subdomain::Within(ranges))
    };
    let (mut boundary, mut left) = (Vec::new(), whole.clone());
    for (dim, range) in inside.iter().enumerate() {
        boundary.extend(with(&left, dim, 0..range.start));
        boundary.extend(with(&left, dim, range.end..whole[dim].end));
        left[dim] = range.clone();
    }
    let cuttable = (0..sides.len()).filter(|&dim| may_cut(step, dim));
    let dim = cuttable.rev().max_by_key(|&dim| len(&inside[dim]).min(pieces))?;
    let edge = |piece: u64| inside[dim].start + len(&inside[dim]) * piece / pieces;
    let inner = (0..pieces).filter_map(|piece| with(&inside, dim, edge(piece)..edge(piece + 1)));
    Some([inner.collect(), boundary])
}
