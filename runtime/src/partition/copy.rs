//! The sub-boxes of a copy, and the parts that each is reduced from.

use super::{Grid, Point, extents_of};
use crate::Result;
use crate::device::{Map, StridedView};
use axloom_core::geometry::{Footprint, copies_zeros, copy_sides, held_sides};
use axloom_core::plan::{Access, BufferId};
use axloom_core::{DType, ReduceOp};

pub(crate) struct Copied {
    pub dtype: DType,
    pub reduce_op: ReduceOp,
    /// If not, the target has elements that the copy leaves out, and that must be cleared.
    pub is_covered: bool,
    pub extents: Point,
    pub grid: Grid,
    /// For each sub-box of the grid, its target and its parts.
    pub sub_boxes: Vec<(StridedView, Vec<StridedView>)>,
}

/// The access to all of a buffer, whose axes are the dimensions.
pub(crate) fn own_access(map: &Map, buffer: BufferId) -> Access {
    Access::whole(buffer, map.plan.buffers[buffer].axes.len())
}

impl Copied {
    pub fn new(map: &Map, source: &Access, target: BufferId) -> Result<Copied> {
        let (plan, device) = (map.plan, map.device);
        let (from, to) = (&plan.buffers[source.buffer], &plan.buffers[target]);
        let sides = map.subdomain.of(copy_sides(plan, source, target, device));
        let own = own_access(map, target);
        let (read, written) = (
            Footprint::new(plan, source, &sides, device),
            Footprint::new(plan, &own, &sides, device),
        );
        let extents = match copies_zeros(plan, source, target, device) {
            true => vec![0; sides.len().max(1)].into(),
            false => extents_of(&sides),
        };
        let footprints = if extents.contains(&0) { vec![] } else { vec![&read, &written] };
        let grid = Grid::new(&footprints, &extents)?;
        let reduced = from.layout.partial.as_ref().filter(|_| source.exchange.is_some());
        let mut sub_boxes = Vec::new();
        for sub_box in grid.sub_boxes() {
            let parts = map.pieces(source, &read, &sub_box.start, &sub_box.extents)?;
            if parts.is_empty() && reduced.is_none() {
                return Err(map.malformed(source.buffer, "is copied beyond what is held"));
            }
            let parts = parts.into_iter().map(|(view, _)| view).collect();
            sub_boxes.push((map.view(&own, &written, &sub_box.start, &sub_box.extents)?, parts));
        }
        let held =
            extents_of(&map.subdomain.of(held_sides(&to.layout.shardings, &plan.mesh, device)));
        let is_covered = extents.iter().product::<u64>() == held.iter().product::<u64>();
        Ok(Copied {
            dtype: to.dtype,
            reduce_op: reduced.map_or(ReduceOp::Sum, |parts| parts.reduce_op),
            is_covered,
            extents,
            grid,
            sub_boxes,
        })
    }
}
