//! The operands of a library call, each of which is one strided view.

use super::{Grid, Point, extents_of};
use crate::device::{Map, StridedView};
use crate::{Error, Result};
use axloom_core::geometry::{Footprint, held_sides};
use axloom_core::plan::{Access, LibraryCall};

/// A device's box and its operands, unless that is empty. The call has `N` of them.
pub(crate) fn strided_operands<const N: usize>(
    map: &Map,
    call: &LibraryCall,
) -> Result<Option<(Point, [StridedView; N])>> {
    let (sides, accesses) =
        (map.subdomain.of(held_sides(&call.domain, &map.plan.mesh, map.device)), &call.accesses);
    let extents = extents_of(&sides);
    if extents.contains(&0) {
        return Ok(None);
    }
    let view = |access: &Access| {
        let footprint = Footprint::new(map.plan, access, &sides, map.device);
        if Grid::new(&[&footprint], &extents)?.len() > 1 {
            return Err(map.malformed(access.buffer, "comes to a routine in several pieces"));
        }
        map.view(access, &footprint, &Point::from_elem(0, sides.len()), &extents)
    };
    let operands = accesses.iter().map(view).collect::<Result<Vec<_>>>()?.try_into();
    let operands =
        operands.map_err(|_| Error::internal("a routine has the wrong number of operands"))?;
    Ok(Some((extents, operands)))
}

/// The point of a box that has this number in row-major order.
pub(crate) fn nth_point(extents: &[u64], number: u64) -> Point {
    let mut point = Point::from(extents);
    point.iter_mut().rfold(number, |rest, along| rest / std::mem::replace(along, rest % *along));
    point
}
