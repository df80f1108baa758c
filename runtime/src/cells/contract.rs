//! The operands of a contraction, each of which is one strided piece.

use super::{Grid, Point, extents_of};
use crate::Result;
use crate::device::{Map, Piece};
use axloom_core::geometry::{Footprint, held_sides};
use axloom_core::plan::{Access, LibraryCall};

/// A device's box and its operands, unless it has nothing to multiply.
pub(crate) fn contracted(map: &Map, call: &LibraryCall) -> Result<Option<(Point, [Piece; 3])>> {
    let (sides, accesses) =
        (map.portion.of(held_sides(&call.domain, &map.plan.mesh, map.device)), &call.accesses);
    let extents = extents_of(&sides);
    if extents.contains(&0) {
        return Ok(None);
    }
    let piece = |access: &Access| {
        let footprint = Footprint::new(map.plan, access, &sides, map.device);
        if Grid::new(&[&footprint], &extents)?.len() > 1 {
            return Err(map.malformed(access.buffer, "is contracted in several pieces"));
        }
        map.piece(access, &footprint, &Point::from_elem(0, sides.len()), &extents)
    };
    let operands = [piece(&accesses[0])?, piece(&accesses[1])?, piece(&accesses[2])?];
    Ok(Some((extents, operands)))
}
