//! Loads through a window that wraps, pads or leaves the device.
//!
//! Along a whole axis the kernel computes the position. Along any other, the runtime cuts the kernel's
//! box wherever the load crosses an edge, and calls the kernel on each piece.

use super::body::Reach;
use super::expression::Expression;
use super::point::{Index, Point};
use crate::placed::Node;
use crate::{cost, window};
use axloom_core::kernel::Reg;
use axloom_core::plan::Coord;
use axloom_core::{DType, Elementwise, Scalar};
use axloom_ir::{Axis, Reindex};
use smallvec::SmallVec;

/// A shorter row could go round more than once within a vector.
const LEAST_WRAPPED: u64 = 32;
/// How many elements of each row an exchange may bring that a shift doesn't read.
const MOST_SPARE: u64 = 4;

/// Whether the axis, and every position that is read before any wrapping, can be counted in an `i32`.
fn is_narrow(read: &Reindex, size: u64) -> bool {
    let span = u128::from(read.step.unsigned_abs()) * u128::from(read.size.unwrap_or(1));
    (u128::from(read.start.unsigned_abs()) + span).max(size.into()) <= i32::MAX as u128
}

fn near(index: &Index) -> Option<Coord> {
    let [(dim, 1)] = index.terms[..] else { return None };
    Some(Coord::Near { dim, reach: index.offset.unsigned_abs() })
}

impl Expression<'_, '_> {
    /// `point` is one of the window's input, and may lie past its ends.
    pub fn reach(&mut self, node: &Node, reads: &[Reindex], point: &Point) -> Reg {
        let (input, placed) = (node.inputs[0], self.lowering.placed);
        let (order, exchange) =
            (&placed.placement(input).order, self.lowering.halo_exchange(node, reads));
        let sharding = |read: &Reindex| placed.sharding(input, &read.axis);
        // A transposed operand is read by tiles, which take no computed positions.
        let is_transposed = order.last().is_some_and(|axis| {
            let terms = &point.at(axis).terms;
            !terms.is_empty() && terms.iter().all(|term| term.0 + 1 < self.dims)
        });
        let last = self.dims.wrapping_sub(1);
        let is_along_rows =
            |read: &Reindex| point.at(&read.axis).terms.iter().any(|term| term.0 == last);
        // Vectors need their elements side by side, or nearly, in rows that are longer than they are.
        let suits_vectors = |read: &Reindex| {
            let inner = order.iter().rev().take_while(|axis| **axis != read.axis);
            let spacing = inner
                .map(|axis| placed.sharding(input, axis))
                .map(|it| if it.is_whole() { it.size } else { u64::MAX });
            let reals = spacing
                .fold(1 + u64::from(placed.ty(input).dtype.is_complex()), u64::saturating_mul);
            let is_dense = reals <= cost::SHORT_AXIS && (reals == 1 || exchange.is_none());
            near(point.at(&read.axis)).is_some()
                && (!is_along_rows(read)
                    || (is_dense && (!read.wrap || sharding(read).size >= LEAST_WRAPPED)))
        };
        let computes =
            |read: &Reindex| !is_transposed && (!placed.target.vector_rows || suits_vectors(read));
        let leaves = |read: &Reindex| read.wrap || !window::is_inside(read, sharding(read).size);
        // An exchange brings all of an axis whose position is computed.
        let brings_no_more = |read: &Reindex| {
            let is_roll = window::is_roll(read, sharding(read).size);
            let is_shift = read.step == 1
                && read.size >= Some(sharding(read).size)
                && read.start.unsigned_abs() <= MOST_SPARE;
            exchange.is_none()
                || ((is_roll || is_shift)
                    && placed.sharding(node.outputs[0], &read.axis).is_whole())
        };
        let can_compute =
            |read: &Reindex| sharding(read).is_whole() && is_narrow(read, sharding(read).size);
        let (computed, tracked): (Vec<_>, Vec<_>) = (reads.iter()).partition(|read| {
            computes(read) && leaves(read) && can_compute(read) && brings_no_more(read)
        });

        let computed_along = |axis: &Axis| computed.iter().find(|read| read.axis == *axis);
        let wraps = |axis: &Axis| tracked.iter().any(|read| read.axis == *axis && read.wrap);
        let mut access = self.lowering.access(input, |axis| match computed_along(axis) {
            Some(_) => near(point.at(axis)).unwrap_or(Coord::Indexed),
            None => point.at(axis).coord(wraps(axis)),
        });
        access.exchange = exchange;
        let reach = Reach {
            cuts_rows: tracked
                .iter()
                .any(|read| is_along_rows(read) && (leaves(read) || !sharding(read).is_whole())),
            may_be_absent: tracked.iter().any(|read| leaves(read) && !read.wrap),
        };
        // Only short axes lie inside such an axis, so vectors may run along it.
        let is_inner = |axis: &Axis| {
            order
                .iter()
                .rev()
                .take_while(|own| *own != axis)
                .all(|own| placed.is_short(&placed.sharding(input, own)))
        };
        let index = |read: &&Reindex| {
            let position = self.body.position(point.at(&read.axis), DType::I32);
            if !read.wrap {
                return position;
            }
            let size = self.body.constant(Scalar::int(DType::I32, sharding(read).size.into()));
            // Across the rows, a roll passes just one end, and needs no division.
            if window::is_roll(read, sharding(read).size)
                && !is_inner(&read.axis)
                && !is_along_rows(read)
            {
                let zero = self.body.constant(Scalar::zero(DType::I32));
                let (turn, test) = match read.start < 0 {
                    true => (Elementwise::Add, self.body.apply(Elementwise::Lt, &[position, zero])),
                    false => {
                        (Elementwise::Sub, self.body.apply(Elementwise::Le, &[size, position]))
                    }
                };
                let turned = self.body.apply(turn, &[position, size]);
                return self.body.apply(Elementwise::Select, &[test, turned, position]);
            }
            self.body.apply(Elementwise::RemEuclid, &[position, size])
        };
        let indices: SmallVec<[Reg; 2]> =
            order.iter().filter_map(computed_along).map(index).collect();
        let operand = self.body.operand(access, reach);
        self.body.load(operand, &indices, placed.ty(input).dtype)
    }
}
