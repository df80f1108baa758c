//! Decides how each exchange overlaps with the steps that read through it.

use crate::Target;
use axloom_core::geometry::{Readers, Slicing};
use axloom_core::plan::{Access, ExchangeId, Overlap, Plan, Step};
use std::collections::BTreeSet;

/// A transport may ask for thinner slices than the target's, so a small exchange offers this many too.
const LEAST_SLICES: u64 = 4;

pub fn plan_overlap(plan: &mut Plan, target: &Target) {
    let readers = Readers::new(plan);
    let bytes = |exchange| readers.bytes(exchange, plan.mesh.devices() - 1);
    let mut overlaps = vec![Overlap::default(); plan.exchanges.len()];
    let mut settled = BTreeSet::<ExchangeId>::new();
    for step in plan.steps.iter().flat_map(Step::all) {
        if let Step::Loop { body, .. } = step {
            // Slices are read once, and an exchange from before a loop in each iteration.
            let all = || body.iter().flat_map(Step::all);
            let own = BTreeSet::from_iter(
                all().filter_map(|it| if let Step::Fetch(id) = it { Some(*id) } else { None }),
            );
            settled.extend(
                all()
                    .flat_map(Step::accesses)
                    .filter_map(|it| it.exchange)
                    .filter(|it| !own.contains(it)),
            );
        }
        let exchanges =
            || step.parts().iter().flat_map(Step::accesses).filter_map(|it| it.exchange);
        let tiled = if let Step::Tiled(tiled) = step { Some(tiled) } else { None };
        if let Some(tiled) = tiled.filter(|tiled| tiled.skew.is_some()) {
            // A boundary reads all of its halo at once, and slices take each other's memory.
            settled.extend(tiled.body.iter().flat_map(Step::accesses).filter_map(|it| it.exchange));
            continue;
        }
        // Replicas must reduce in one order, and their boundaries may differ.
        if matches!(step, Step::Kernel(launch) if launch.reductions().next().is_none()) {
            exchanges().for_each(|exchange| overlaps[exchange].interior_first = true);
        }
        let slicing = |exchange: ExchangeId| {
            let &[(reader, access)]: &[(&Step, &Access)] = readers.of(exchange) else {
                return None;
            };
            let mut options = Slicing::options(plan, reader, access, target.platform);
            if let Some(tiled) = tiled {
                let (.., dims) = tiled.members().find(|member| std::ptr::eq(member.1, reader))?;
                options.retain(|option| [option.dim] == dims);
            }
            let wanted = (bytes(exchange) / target.cache_bytes).max(LEAST_SLICES);
            Some((exchange, Slicing::best(&options, wanted)?))
        };
        // A step is cut for one exchange at most. The steps in a tile have been seen with it.
        let open = Vec::from_iter(exchanges().filter(|it| !settled.contains(it)));
        if let Some((exchange, slices)) =
            open.iter().copied().filter_map(slicing).max_by_key(|it| bytes(it.0))
        {
            overlaps[exchange].slices = Some(slices);
        }
        settled.extend(open);
    }
    plan.exchanges
        .iter_mut()
        .zip(overlaps)
        .for_each(|(exchange, overlap)| exchange.overlap = overlap);
}
