//! The cells of a copy, and the parts that each is folded from.

use super::{Grid, Point, extents_of};
use crate::Result;
use crate::device::{Map, Piece};
use axloom_core::geometry::{Footprint, copies_zeros, copy_sides, held_sides};
use axloom_core::plan::{Access, BufferId};
use axloom_core::{Combine, DType};

pub(crate) struct Copied {
    pub dtype: DType,
    pub combine: Combine,
    /// If not, the target has cells that the copy leaves out, and that must be cleared.
    pub is_covered: bool,
    pub extents: Point,
    pub grid: Grid,
    /// For each cell of the grid, its target and its parts.
    pub cells: Vec<(Piece, Vec<Piece>)>,
}

/// The access to all of a buffer, whose axes are the dimensions.
pub(crate) fn own_access(map: &Map, buffer: BufferId) -> Access {
    Access::whole(buffer, map.plan.buffers[buffer].axes.len())
}

impl Copied {
    pub fn new(map: &Map, source: &Access, target: BufferId) -> Result<Copied> {
        let (plan, device) = (map.plan, map.device);
        let (from, to) = (&plan.buffers[source.buffer], &plan.buffers[target]);
        let sides = map.portion.of(copy_sides(plan, source, target, device));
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
        let folded = from.layout.partial.as_ref().filter(|_| source.exchange.is_some());
        let mut cells = Vec::new();
        for cell in grid.cells() {
            let parts = map.pieces(source, &read, &cell.start, &cell.extents)?;
            if parts.is_empty() && folded.is_none() {
                return Err(map.malformed(source.buffer, "is copied beyond what is held"));
            }
            let parts = parts.into_iter().map(|(piece, _)| piece).collect();
            cells.push((map.piece(&own, &written, &cell.start, &cell.extents)?, parts));
        }
        let held = extents_of(&map.portion.of(held_sides(&to.layout.cuts, &plan.mesh, device)));
        let is_covered = extents.iter().product::<u64>() == held.iter().product::<u64>();
        Ok(Copied {
            dtype: to.dtype,
            combine: folded.map_or(Combine::Sum, |parts| parts.combine),
            is_covered,
            extents,
            grid,
            cells,
        })
    }
}
