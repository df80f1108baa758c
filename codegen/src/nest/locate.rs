//! Finds the elements of an operand that a point touches.

use super::elements::{Elements, Spread};
use super::{Nest, Point};
use crate::ir::{Elem, Value};
use crate::ops::Number;
use axloom_core::kernel::Stride;

/// Along an axis up to this size, sums of two indices fit an `i32`.
const NARROW_AXIS: u64 = 1 << 30;

/// A table of this size misses a core's caches. Plain loads then wait side by side better than a gather's do.
const FAR_CELLS: u64 = 1 << 19;

impl<'b> Nest<'b> {
    fn stride(&self, stride: Stride, slot: usize) -> Value<'b> {
        match stride {
            Stride::Fixed(stride) => self.b.index(stride),
            Stride::Given => self.argument(slot),
        }
    }

    pub(super) fn locate(
        &self,
        operand: usize,
        indices: &[Number<'b>],
        at: &Point<'b>,
    ) -> Elements<'b> {
        let (b, described) = (self.b, &self.kernel.operands[operand]);
        let elem = Elem::of(described.dtype);
        let parts = if described.dtype.is_complex() { 2 } else { 1 };
        let address = self.argument(self.slots.pointer(operand));
        let mut first = address.to_pointer();
        let mut present = if described.optional { address.ne(0) } else { b.bool(true) };

        // A GPU takes several instructions for each operation on 64 bits.
        let (is_near, mut near) = (self.schedule.narrow && described.small, b.int(Elem::I32, 0));
        let mut advance = |count: Value<'b>, stride: Value<'b>| match is_near {
            true => near = near + count.to(Elem::I32) * stride.to(Elem::I32),
            false => first = first.offset(elem, count.to(Elem::I64) * stride),
        };

        // In the order of the loops, so that each term is added as far out as it can be.
        let dims = self.schedule.outer.iter().chain(&self.schedule.inner);
        let stride = |dim: usize| {
            self.stride(described.strides[dim], self.slots.stride(operand, dim)) * parts
        };
        dims.for_each(|&dim| advance(at.index[dim], stride(dim)));
        let lane_stride =
            self.schedule.vector.map_or(b.index(0), |dim| stride(dim) * self.lane_step(dim, at));

        let offset_type = if described.small { Elem::I32 } else { Elem::I64 };
        let (mut offsets, mut held) = (b.int(offset_type, 0), b.bool(true));
        for (axis, index) in indices.iter().enumerate() {
            let slot = self.slots.indexed_stride(operand, axis);
            let stride = self.stride(described.indexed[axis].stride, slot) * parts;
            let (local, is_held) = self.local_index(operand, axis, index.re);
            if local.is_scalar() {
                advance(local, stride);
                present = present & is_held;
            } else {
                offsets = offsets + local.to(offset_type) * stride.to(offset_type);
                held = held & is_held;
                present = present & self.held_len(operand, axis).gt(0);
            }
        }

        let spread = match lane_stride.as_int().filter(|_| held.is_scalar()) {
            Some(0) => Spread::Uniform,
            Some(stride) => Spread::Strided(stride),
            None => {
                let along = b.iota(offset_type, at.lanes) * lane_stride.to(offset_type);
                Spread::Scattered { offsets: offsets + along, held }
            }
        };
        let first = first.offset(elem, near.to(Elem::I64));
        let cells =
            described.indexed.iter().fold(1u64, |cells, axis| cells.saturating_mul(axis.size));
        let by_lanes = self.schedule.has_one_gather && cells >= FAR_CELLS;
        let (dtype, streams) = (described.dtype, described.streams);
        let row = Elements {
            dtype,
            first,
            present,
            spread,
            offset_type,
            lanes: None,
            streams,
            by_lanes,
            at: at.clone(),
        };
        let Some(dim) = self.schedule.vector else { return row };
        let reals = self
            .extent(dim)
            .as_int()
            .zip(stride(dim).as_int())
            .map(|(extent, stride)| extent.saturating_mul(stride.abs()));
        let is_read = || self.kernel.effects.iter().all(|effect| effect.operand() != Some(operand));
        let row = match reals.filter(|&reals| reals > 0 && held.is_scalar() && is_read()) {
            Some(reals) => row.or_zeros(reals),
            None => row,
        };
        row.moved_by(at.index[dim] * stride(dim))
    }

    fn held_len(&self, operand: usize, axis: usize) -> Value<'b> {
        match self.kernel.operands[operand].indexed[axis] {
            described if described.whole => self.b.index(described.size as i64),
            _ => self.argument(self.slots.indexed_len(operand, axis)),
        }
    }

    /// The local index for a global one, and whether its element is held.
    fn local_index(&self, operand: usize, axis: usize, index: Value<'b>) -> (Value<'b>, Value<'b>) {
        let described = self.kernel.operands[operand].indexed[axis];
        let (size, narrow) = (described.size as i64, described.size <= NARROW_AXIS);
        // As an unsigned number, a negative index is past the end.
        let index = if narrow && index.elem().bits() >= 32 { index } else { index.to(Elem::I64) };
        let in_range = index.unsigned().lt(size);
        let elem = if narrow { Elem::I32 } else { Elem::I64 };
        if described.whole {
            return (index.to(elem), in_range);
        }
        let origin = self.argument(self.slots.indexed_origin(operand, axis));
        let shifted = index.to(elem) - origin.to(elem);
        let local = shifted.unless(shifted.lt(0), shifted + size);
        let len = self.held_len(operand, axis).to(local.unsigned().elem());
        (local, in_range & local.unsigned().lt(len))
    }
}
