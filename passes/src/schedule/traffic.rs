//! Cuts what single kernels move: large results go past the caches, and deep stencils go in blocks.

use super::{each_list, price, variant};
use crate::Target;
use axloom_core::kernel::{Effect, Kernel, Role, Stride};
use axloom_core::plan::{BufferId, Coord, Extents, Launch, Plan, Step, Tiled};
use std::collections::BTreeMap;

/// The share of the cache that the planes of a stencil may take.
const CACHE_SHARE: f64 = 0.4;
/// A block starts by loading the planes around its first, so it goes through this many for each of them.
const PLANES_PER_REACH: u64 = 16;

/// A plain store first reads its cache line, which is wasted on a result that no cache will keep.
pub fn stream_results(plan: &mut Plan, kernels: &mut Vec<Kernel>, target: &Target) {
    let Some(least) = target.streamed_bytes else { return };
    let mut steps = std::mem::take(&mut plan.steps);
    let mut waiting = vec![&mut steps];
    while let Some(list) = waiting.pop() {
        // A buffer that takes the place of an operand has its lines read anyway.
        let mut fresh = Vec::<BufferId>::new();
        for step in list {
            match step {
                Step::Allocate { buffer, reuse: None }
                    if price::bytes(plan, *buffer) >= least as f64 =>
                {
                    fresh.push(*buffer)
                }
                Step::Kernel(launch) => stream(launch, kernels, &fresh),
                Step::Tiled(Tiled { skew: Some(_), .. }) => {}
                Step::Tiled(Tiled { body, .. }) => {
                    let uses = |buffer| {
                        body.iter()
                            .filter(|step| step.accesses().iter().any(|it| it.buffer == buffer))
                            .count()
                    };
                    let last =
                        Vec::from_iter(fresh.iter().copied().filter(|&buffer| uses(buffer) == 1));
                    for step in body {
                        if let Step::Kernel(launch) = step {
                            stream(launch, kernels, &last);
                        }
                    }
                }
                _ => waiting.extend(step.bodies_mut()),
            }
        }
    }
    plan.steps = steps;
}

fn stream(launch: &mut Launch, kernels: &mut Vec<Kernel>, buffers: &[BufferId]) {
    let kernel = &kernels[launch.kernel];
    let stores = kernel
        .effects
        .iter()
        .filter(|effect| matches!(effect, Effect::Store { .. } | Effect::Scan { .. }));
    let is_streamed = |&operand: &usize| {
        buffers.contains(&launch.accesses[operand].buffer)
            && kernel.operands[operand].strides.last() == Some(&Stride::Fixed(1))
    };
    let streamed = Vec::from_iter(stores.filter_map(Effect::operand).filter(is_streamed));
    // Streamed lines would wait in the buffers that a gather needs for its misses.
    let gathers = launch.accesses.iter().any(|access| access.coords.contains(&Coord::Indexed));
    if !streamed.is_empty() && !gathers {
        variant(launch, kernels, |kernel| {
            streamed.iter().for_each(|&it| kernel.operands[it].streams = true)
        });
    }
}

/// Cuts the planes of a stencil, so that each is still in the cache when its last neighbour needs it.
pub fn block_stencils(plan: &mut Plan, target: &Target) {
    let mut steps = std::mem::take(&mut plan.steps);
    each_list(&mut steps, &mut |list| {
        for step in list.iter_mut().filter(|_| target.tiled_steps) {
            if let Step::Kernel(launch) = step {
                launch.tile = block(plan, target, launch);
            }
        }
    });
    plan.steps = steps;
}

fn block(plan: &Plan, target: &Target, launch: &Launch) -> Option<Extents> {
    let is_map = launch.roles.iter().all(|role| *role == Role::Parallel);
    let [_, _, _, ..] = launch.domain[..] else { return None };
    let (mut reaches, mut widest) = (BTreeMap::<BufferId, u64>::new(), [0, 0]);
    for access in &launch.accesses {
        let Some(reach) = access.reach(plan, &launch.domain) else { continue };
        let own = reaches.entry(access.buffer).or_default();
        *own = reach[0].max(*own);
        widest = [0, 1].map(|dim| widest[dim].max(reach[dim]));
    }
    let rows = price::points(plan, &launch.domain[..2]);
    let row_bytes: f64 = reaches
        .iter()
        .map(|(&it, reach)| (2 * reach + 1) as f64 * price::bytes(plan, it) / rows)
        .sum();
    let fitting =
        ((target.cache_bytes as f64 * CACHE_SHARE / row_bytes) as u64).max(4 * widest[1]).max(1);
    let across = price::points(plan, &launch.domain[1..2]) as u64;
    (is_map && widest[0] > 0 && fitting < across).then(|| {
        let mut tile =
            Extents::from_iter(launch.domain.iter().map(|sharding| sharding.size.max(1)));
        (tile[0], tile[1]) =
            (PLANES_PER_REACH * widest[0], across.div_ceil(across.div_ceil(fitting)));
        tile
    })
}
