//! What a kernel may assume of the memory behind an access.

use super::body::Reach;
use axloom_core::kernel::{IndexedAxis, Operand, Stride};
use axloom_core::plan::{Access, Buffer, Coord};
use axloom_core::{Cut, MeshShape};

/// Only the strides that shape its vector code are fixed, so
/// that tensors of different sizes can share it.
pub fn operand(
    access: &Access,
    reach: Reach,
    buffer: &Buffer,
    dims: usize,
    mesh: &MeshShape,
) -> Operand {
    let cuts = &buffer.layout.cuts;
    // Cells from other devices may arrive in boxes of any extents.
    let same_everywhere = |cut: &Cut| {
        let blocks = mesh.extent(&cut.mesh) as u64;
        let is_even = cut.size.is_multiple_of(blocks) && cut.edges.is_none() && cut.halo.is_none();
        Some(cut.size / blocks)
            .filter(|&extent| is_even && (access.exchange.is_none() || extent == 1))
    };
    let axis_stride = |axis: usize| {
        cuts[axis + 1..]
            .iter()
            .try_fold(1i64, |stride, cut| Some(stride * same_everywhere(cut)? as i64))
    };
    let stride = |dim: usize| {
        let mut sum = Some(0i64);
        for (axis, coord) in access.coords.iter().enumerate() {
            let Coord::Affine { terms, .. } = coord else { continue };
            for &(_, factor) in terms.iter().filter(|(own, _)| *own == dim) {
                let step = axis_stride(axis).filter(|&step| dim + 1 == dims && step > 0);
                sum = sum
                    .zip(step)
                    .and_then(|(sum, step)| sum.checked_add(step.checked_mul(factor)?));
            }
        }
        sum.map_or(Stride::Given, Stride::Fixed)
    };
    let indexed =
        (0..cuts.len()).filter(|&axis| access.coords[axis] == Coord::Indexed).map(|axis| {
            let stride = axis_stride(axis).map_or(Stride::Given, Stride::Fixed);
            IndexedAxis { size: cuts[axis].size, whole: cuts[axis].is_whole(), stride }
        });
    let longest = |cut: &Cut| match (cut.edges, cut.halo) {
        (Some(_), _) => cut.size,
        (None, halo) => {
            let margin = halo.map_or(0, |halo| halo.hi.abs_diff(halo.lo));
            cut.size.div_ceil(mesh.extent(&cut.mesh) as u64).saturating_add(margin)
        }
    };
    let bytes = cuts.iter().map(longest).fold(buffer.dtype.bytes() as u64, u64::saturating_mul);
    Operand {
        dtype: buffer.dtype,
        strides: (0..dims).map(stride).collect(),
        indexed: indexed.collect(),
        optional: reach.may_be_absent,
        small: bytes < i32::MAX as u64,
    }
}
