//! Weaves the parts of a step with the waits for the elements that they read.

use super::Op;
use crate::Result;
use crate::device::{Device, Map};
use crate::transport::Arrival;
use axloom_core::geometry::{Subdomain, held_sides, interior_and_boundary, step_sides};
use axloom_core::plan::{ExchangeId, Step};
use std::collections::BTreeSet;

/// A step that computes: a clear, a copy, a kernel, a library call, or slabs of several.
pub(super) fn prepare(step: &Step, device: &dyn Device, map: &Map) -> Result<Op> {
    let compute = |subdomain, slice| {
        Ok(Op::Compute(device.prepare(step, &Map { subdomain: &subdomain, slice, ..*map })?))
    };
    let accesses = step.parts().iter().flat_map(Step::accesses);
    let exchanges: BTreeSet<ExchangeId> = accesses.filter_map(|access| access.exchange).collect();
    if exchanges.is_empty() {
        return compute(Subdomain::All, 0);
    }
    let (mut waits, mut sliced, mut slow) = (Vec::new(), None, None);
    for exchange in exchanges {
        match map.channels[exchange].arrival() {
            Arrival::Sliced(slicing) => sliced = Some((exchange, slicing)),
            Arrival::Slow { pieces } if map.plan.exchanges[exchange].overlap.interior_first => {
                slow.get_or_insert((exchange, pieces));
                waits.push(Op::Wait { exchange, slice: 0 });
            }
            Arrival::Slow { .. } | Arrival::Prompt => waits.push(Op::Wait { exchange, slice: 0 }),
        }
    }
    if let Some((exchange, mut slicing)) = sliced {
        let (mut ops, mut sides) = (waits, step_sides(map.plan, step, map.device));
        if let Step::Tiled(tiled) = step {
            // The slices lie across the one dimension of its tiles.
            (slicing.dim, sides) = (0, Some(held_sides(&tiled.domain, &map.plan.mesh, map.device)));
        }
        for slice in 0..slicing.count {
            // A device that reads nothing in a slice still sends its part of it.
            ops.push(Op::Wait { exchange, slice });
            let subdomain = Subdomain::Slice(slicing, slice);
            if sides.clone().is_some_and(|sides| subdomain.of(sides)[slicing.dim].len > 0) {
                ops.push(compute(subdomain, slice)?);
            }
        }
        if sides.is_none() {
            ops.push(compute(Subdomain::All, 0)?);
        }
        return Ok(Op::Sequence(ops));
    }
    let (mut ops, mut later) = (Vec::new(), vec![Subdomain::All]);
    if let Some((exchange, pieces)) = slow
        && device.may_divide(step)
        && let Some([interior, boundary]) =
            interior_and_boundary(map.plan, step, map.device, pieces)
    {
        for subdomain in interior {
            ops.extend([compute(subdomain, 0)?, Op::Advance(exchange)]);
        }
        later = boundary;
    }
    ops.extend(waits);
    ops.extend(device.prepare_parts(step, map, &later)?.into_iter().map(Op::Compute));
    Ok(Op::Sequence(ops))
}
