//! What a kernel may assume of the memory behind an access.

use super::body::Reach;
use crate::cost::SHORT_AXIS;
use axloom_core::kernel::{Component, IndexedAxis, Operand, Stride};
use axloom_core::plan::{Access, Buffer, Coord, Mode};
use axloom_core::{AxisSharding, MeshShape};

/// Only the strides that shape its vector code are fixed, so
/// that tensors of different sizes can share it.
pub fn operand(
    access: &Access,
    reach: Reach,
    buffer: &Buffer,
    dims: usize,
    mesh: &MeshShape,
) -> Operand {
    let shardings = &buffer.layout.shardings;
    // Elements from other devices may arrive in boxes of any extents.
    let same_everywhere = |sharding: &AxisSharding| {
        let blocks = mesh.extent(&sharding.mesh) as u64;
        let is_even = sharding.size.is_multiple_of(blocks)
            && sharding.bounds.is_none()
            && sharding.halo.is_none();
        Some(sharding.size / blocks)
            .filter(|&extent| is_even && (access.exchange.is_none() || extent == 1))
    };
    let axis_stride = |axis: usize| {
        shardings[axis + 1..]
            .iter()
            .try_fold(1i64, |stride, sharding| Some(stride * same_everywhere(sharding)? as i64))
    };
    // Vectors then run along the dimension before the last.
    let ends_short = shardings.last().is_some_and(|it| it.is_whole() && it.size <= SHORT_AXIS)
        && access.coords.last().and_then(Coord::dimension).is_some_and(|dim| dim + 1 == dims);
    let stride = |dim: usize| {
        let mut sum = Some(0i64);
        for (axis, coord) in access.coords.iter().enumerate() {
            let Coord::Affine { terms, .. } = coord else { continue };
            for &(_, factor) in terms.iter().filter(|(own, _)| *own == dim) {
                let is_vector = terms.iter().any(|term| term.0 + 1 == dims)
                    || (ends_short && dim + 2 == dims && axis + 2 == shardings.len());
                let step = axis_stride(axis).filter(|&step| is_vector && step > 0);
                sum = sum
                    .zip(step)
                    .and_then(|(sum, step)| sum.checked_add(step.checked_mul(factor)?));
            }
        }
        sum.map_or(Stride::Given, Stride::Fixed)
    };
    let indexed =
        (0..shardings.len()).filter(|&axis| access.coords[axis].is_indexed()).map(|axis| {
            let stride = axis_stride(axis).map_or(Stride::Given, Stride::Fixed);
            IndexedAxis { size: shardings[axis].size, whole: shardings[axis].is_whole(), stride }
        });
    let longest = |sharding: &AxisSharding| match (sharding.bounds, sharding.halo) {
        (Some(_), _) => sharding.size,
        (None, halo) => {
            let margin = halo.map_or(0, |halo| halo.hi.abs_diff(halo.lo));
            sharding.size.div_ceil(mesh.extent(&sharding.mesh) as u64).saturating_add(margin)
        }
    };
    let bytes =
        shardings.iter().map(longest).fold(buffer.dtype.bytes() as u64, u64::saturating_mul);
    Operand {
        dtype: buffer.dtype,
        strides: (0..dims).map(stride).collect(),
        indexed: indexed.collect(),
        streams: false,
        component: None,
        optional: reach.may_be_absent,
        small: bytes < i32::MAX as u64,
    }
}

/// Whether an operand is a component of a table's short last axis, of which a kernel gathers several.
pub fn component(accesses: &[Access], own: usize, buffers: &[Buffer]) -> Option<Component> {
    let (access, buffer) = (&accesses[own], &buffers[accesses[own].buffer]);
    let (last, outer) =
        (buffer.layout.shardings.last()?, &access.coords[..access.coords.len().checked_sub(1)?]);
    let is_gather = access.mode == Mode::Read
        && access.exchange.is_none()
        && outer.last() == Some(&Coord::Indexed);
    (is_gather && last.is_whole() && last.size <= SHORT_AXIS && buffer.dtype.is_float())
        .then_some(())?;
    let position = |other: &Access| {
        let is_alike = (other.buffer, other.mode, other.exchange)
            == (access.buffer, access.mode, None)
            && other.coords.starts_with(outer);
        other.coords.last()?.constant().filter(|&at| is_alike && at < last.size)
    };
    let first = accesses.iter().position(|other| position(other) == Some(0))?;
    let count = accesses.iter().filter_map(position).max()? as usize + 1;
    (count > 1).then_some(Component { first, position: position(access)? as usize, count })
}
