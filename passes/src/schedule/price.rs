//! The predicted time that steps compute for, on the device with the longest blocks.

use crate::Target;
use axloom_core::AxisSharding;
use axloom_core::geometry::held_sides;
use axloom_core::plan::{
    Access, BufferId, Coord, Phase, Plan, Routine, Step, Tiled, TripCount, Work,
};
use std::collections::BTreeMap;

/// What a byte from a cache costs, beside one from memory.
const NEAR_PRICE: f64 = 0.4;

/// The last device has the longest blocks, unless they have borrowed edges.
pub fn points(plan: &Plan, domain: &[AxisSharding]) -> f64 {
    let last = held_sides(domain, &plan.mesh, plan.mesh.devices() - 1);
    let even = domain.iter().map(|it| it.size.div_ceil(plan.mesh.extent(&it.mesh) as u64));
    last.iter().zip(even).map(|(side, even)| side.len.max(even) as f64).product()
}

pub fn bytes(plan: &Plan, buffer: BufferId) -> f64 {
    let buffer = &plan.buffers[buffer];
    points(plan, &buffer.layout.shardings) * buffer.dtype.bytes() as f64
}

/// The bytes that an access touches, were it the step's only one to its buffer.
pub fn footprint(plan: &Plan, access: &Access, domain: &[AxisSharding]) -> f64 {
    let moves = |&dim: &usize| access.coords.iter().any(|coord: &Coord| coord.depends_on(dim));
    let dims = Vec::from_iter((0..domain.len()).filter(moves).map(|dim| domain[dim].clone()));
    points(plan, &dims) * plan.buffers[access.buffer].dtype.bytes() as f64
}

/// The bytes of each buffer that one step moves. Neighbouring reads of a stencil count once.
pub fn traffic(plan: &Plan, step: &Step) -> BTreeMap<BufferId, f64> {
    let mut moved = BTreeMap::from_iter(step.written().into_iter().map(|buffer| (buffer, 0.0)));
    let Some(domain) = step.domain() else {
        let filled: f64 = moved.keys().map(|&buffer| bytes(plan, buffer)).sum();
        moved.extend(step.accesses().iter().map(|source| (source.buffer, 0.0)));
        moved.values_mut().for_each(|bytes| *bytes = filled);
        return moved;
    };
    for access in step.accesses() {
        let (own, total) =
            (footprint(plan, access, domain), moved.entry(access.buffer).or_default());
        let most = if access.exchange.is_some() {
            own.max(bytes(plan, access.buffer))
        } else {
            bytes(plan, access.buffer)
        };
        *total = (*total + own).min(most);
    }
    moved
}

fn arithmetic(plan: &Plan, target: &Target, step: &Step) -> f64 {
    let work = match step {
        Step::Kernel(launch) => Work::Operations(launch.work),
        Step::Library(call) => call.work,
        _ => return 0.0,
    };
    step.domain().map_or(0.0, |domain| points(plan, domain) * target.seconds(work))
}

/// The time of one run of some steps. A `while` counts as one iteration, and a branch as its slower side.
pub fn seconds(plan: &Plan, target: &Target, steps: &[Step]) -> f64 {
    let of = |step: &Step| match step {
        Step::Clear(_) | Step::Copy { .. } | Step::Kernel(_) | Step::Library(_) => {
            let moved: f64 = traffic(plan, step).values().sum();
            target.launch_seconds + moved * target.byte_seconds + arithmetic(plan, target, step)
        }
        Step::Tiled(tiled) => tiled_seconds(plan, target, tiled),
        Step::Loop { trip_count, body } => iterations(*trip_count) * seconds(plan, target, body),
        _ => step.bodies().map(|side| seconds(plan, target, side)).fold(0.0, f64::max),
    };
    steps.iter().map(of).sum()
}

/// The time of one run of a ragged exchange, if its data spread evenly. It is a message for each segment, and one pass over its rows.
pub fn ragged_seconds(plan: &Plan, target: &Target, step: &Step, device: usize) -> f64 {
    let Some(ragged) = step.as_ragged() else { return 0.0 };
    let (mesh, received) =
        (&plan.exchanges[ragged.exchange].mesh, ragged.expected_bytes(plan, device) as f64);
    let [source, list, target_rows] = [0, 1, 5].map(|it| bytes(plan, step.accesses()[it].buffer));
    let copied = 2.0 * source.min(target_rows) * target.byte_seconds;
    target.transfer(&plan.mesh, mesh, received) + copied + list / 8.0 * target.launch_seconds
}

/// What one round of a routed exchange saves, since its grouped products pass over the empty slots.
pub fn skipped_seconds(plan: &Plan, target: &Target, body: &[Step]) -> f64 {
    let filled = |step: &Step| {
        let ragged = step.as_ragged().filter(|it| it.expected_rounds.is_some())?;
        let peers = plan.mesh.extent(&plan.exchanges[ragged.exchange].mesh) as f64;
        let slots =
            plan.buffers[step.accesses()[5].buffer].layout.shardings[ragged.axis].size as f64;
        Some((ragged.expected_rows as f64 * peers / (peers - 1.0) / slots).min(1.0))
    };
    let is_grouped = |step: &&Step| match step {
        Step::Library(call) => {
            matches!(call.routine, Routine::GroupedProduct | Routine::GroupedSum)
        }
        _ => false,
    };
    let products = body.iter().flat_map(Step::parts).filter(is_grouped);
    body.iter().find_map(filled).map_or(0.0, |filled| {
        (1.0 - filled) * products.map(|it| arithmetic(plan, target, it)).sum::<f64>()
    })
}

pub fn iterations(trip_count: TripCount) -> f64 {
    if let TripCount::Fixed(count) = trip_count { count as f64 } else { 1.0 }
}

pub fn tiled_seconds(plan: &Plan, target: &Target, tiled: &Tiled) -> f64 {
    let extents = tiled.extents(plan, plan.mesh.devices() - 1);
    let shape = tiled.shape(&extents, 1);
    let tiles: f64 =
        extents.iter().zip(&shape.extents).map(|(all, own)| all.div_ceil(*own) as f64).product();
    let (mut time, mut moved) = (0.0, BTreeMap::<BufferId, f64>::new());
    for (step, phase) in tiled.body.iter().zip(&tiled.phases) {
        let Phase::Tile(dims) = phase else {
            time += seconds(plan, target, std::slice::from_ref(step));
            continue;
        };
        time += tiles * target.launch_seconds + arithmetic(plan, target, step);
        for (buffer, bytes) in traffic(plan, step).into_iter().filter(|it| !tiled.is_scratch(it.0))
        {
            let own = step.accesses().iter().filter(|access| access.buffer == buffer);
            // Each tile reads again what lacks its dimension. A product even packs that again.
            let own = Vec::from_iter(own.flat_map(|access| &access.coords));
            let lacked = (0..dims.len()).filter(|&dim| {
                !own.iter().any(|it| **it != Coord::Indexed && it.depends_on(dims[dim]))
            });
            let mut times: f64 =
                lacked.map(|dim| extents[dim].div_ceil(shape.extents[dim]) as f64).product();
            if times > 1.0 && tiled.skew.is_none() && step.written().contains(&buffer) {
                times *= 2.0;
            }
            let stays = bytes <= target.cache_bytes as f64 / 4.0 && matches!(step, Step::Kernel(_));
            // What one matrix of a batch reads again is still in a cache.
            let batch: f64 = extents[..extents.len() - 1].iter().map(|&it| it as f64).product();
            let is_near = tiled.skew.is_none() && bytes / batch <= target.cache_bytes as f64;
            let again = if stays {
                0.0
            } else if is_near {
                NEAR_PRICE
            } else {
                1.0
            };
            let total = moved.entry(buffer).or_default();
            *total = total.max(bytes * (1.0 + again * (times - 1.0)));
        }
    }
    let memory = moved.values().sum::<f64>() * target.byte_seconds;
    let Some(skew) = &tiled.skew else { return time + memory };
    // The boundary layers grow with each pass, and make their own passes over memory.
    let passes = (shape.depth * tiled.members().count() as u64) as f64;
    let widths = skew.lag.iter().zip(&extents).map(|(lag, extent)| *lag as f64 / *extent as f64);
    let seams = (skew.seams.len() as u64 * skew.lag[0]) as f64 / extents[0] as f64;
    let boundary = ((passes + 1.0) * (widths.sum::<f64>() + seams)).min(1.0);
    let depth = if let TripCount::Fixed(count) = skew.trip_count {
        shape.depth.min(count)
    } else {
        shape.depth
    };
    iterations(skew.trip_count) * (time + memory * (boundary + (1.0 - boundary) / depth as f64))
}
