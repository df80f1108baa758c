//! What it costs when the operands of an op have orders that don't suit each other.

use super::candidates::through;
use super::{Order, Slot, has_order_of_output};
use crate::placement::{LayoutId, Layouts};
use crate::{Target, cost, walk};
use axloom_ir::library::{Library, Product};
use axloom_ir::{Axis, Node, Op, TensorType};
use smallvec::SmallVec;

/// From this many reads of each element on, even a small operand deserves a good order.
pub const MANY_READS: f64 = 16.0;

/// What each further cache line of a pick costs, in passes over the table.
const MISSED_PASSES: f64 = 4.0;

/// A tensor, as the fullest device has it.
pub struct Operand<'t> {
    ty: &'t TensorType,
    extents: SmallVec<[u64; 4]>,
    bytes: f64,
    target: &'t Target,
}

impl<'t> Operand<'t> {
    pub fn new(ty: &'t TensorType, layout: LayoutId, layouts: &'t Layouts) -> Operand<'t> {
        let extents = layouts.spans(layout).iter().map(|spans| spans.longest).collect();
        let bytes = layouts.elements(layout) * ty.dtype.bytes() as f64;
        Operand { ty, extents, bytes, target: &layouts.target }
    }

    /// The time of so many passes over it.
    pub fn passes(&self, count: f64) -> f64 {
        count * self.bytes * self.target.byte_seconds
    }

    pub fn is_whole(&self, axis: &Axis) -> bool {
        self.ty.shape.size(axis) == Some(self.extent(axis))
    }

    fn elements(&self) -> f64 {
        self.bytes / self.ty.dtype.bytes() as f64
    }

    /// 0 for an axis that it lacks.
    fn extent(&self, axis: &Axis) -> u64 {
        self.ty.shape.position(axis).map_or(0, |position| self.extents[position])
    }

    /// The axes along which there is more than one element, in an order.
    pub fn real<'o>(&self, order: &'o [Axis]) -> SmallVec<[&'o Axis; 6]> {
        order.iter().filter(|axis| self.extent(axis) > 1).collect()
    }

    /// The axis that a kernel would vectorise.
    fn vector_axis<'o>(&self, order: &'o [Axis]) -> Option<&'o Axis> {
        order.iter().rev().find(|axis| self.extent(axis) > cost::SHORT_AXIS)
    }

    /// The time lost if a gather's vectors run along an axis of its indices, when it could copy rows.
    pub fn missed_rows(
        &self,
        order: &[Axis],
        is_passed: impl Fn(&Axis) -> bool,
        is_of_indices: impl Fn(&Axis) -> bool,
    ) -> f64 {
        let has_rows = order.iter().any(|axis| {
            is_passed(axis) && !is_of_indices(axis) && self.extent(axis) >= 2 * self.target.lanes
        });
        self.passes(if has_rows && self.vector_axis(order).is_some_and(is_of_indices) {
            2.0
        } else {
            0.0
        })
    }

    /// The time lost to an innermost axis that fills vectors badly. None is lost to a short one that the
    /// op `is_blind_to`, since that shares vectors with the axis before it.
    pub fn awkwardness(&self, order: &[Axis], is_blind_to: impl Fn(&Axis) -> bool) -> f64 {
        let Some(axis) = self.vector_axis(order) else { return 0.0 };
        let (extent, lanes) = (self.extent(axis), self.target.lanes);
        let idle_lanes = (extent.next_multiple_of(lanes) + lanes) as f64 / extent as f64 - 1.0;
        let is_interleaved = match self.real(order)[..] {
            [.., last] if last == axis => false,
            [.., before, last] if before == axis => !(self.target.vector_rows && is_blind_to(last)),
            _ => true,
        };
        self.passes(0.2 * idle_lanes + if is_interleaved { 0.5 } else { 0.0 })
    }
}

enum Need {
    /// The follower is updated in place.
    Same,
    /// One loop nest runs through both.
    Kernel,
    /// Data pick the follower's elements along these axes.
    Picked(Order),
    /// Tiles are copied from one to the other.
    Tiles,
    /// Their shared axes, but for these batch axes, are one dimension of a matrix.
    Matrix(Order),
}

/// Two operands of one op.
pub struct Relation<'r> {
    op: &'r Op,
    need: Need,
    lead: Operand<'r>,
    follow: Operand<'r>,
    follows_input: bool,
}

impl<'r> Relation<'r> {
    pub fn new(
        node: &'r Node,
        inputs: &[&TensorType],
        lead: (Slot, Operand<'r>),
        follow: (Slot, Operand<'r>),
    ) -> Relation<'r> {
        let need = match &node.op {
            op if follow.0.is_some_and(|k| has_order_of_output(op, k)) => Need::Same,
            Op::Library(Library::Product(Product { summed, .. }))
                if walk::is_matrix_product(&node.op, inputs) =>
            {
                let shared = inputs[0].shape.names().filter(|axis| inputs[1].shape.has(axis));
                Need::Matrix(shared.filter(|axis| !summed.contains(axis)).cloned().collect())
            }
            op if walk::library_call(op, inputs).is_some() => Need::Tiles,
            _ => Need::Kernel,
        };
        let follows_input = lead.0.is_some();
        Relation { op: &node.op, need, lead: lead.1, follow: follow.1, follows_input }
    }

    /// For a gather's table, if data give its indices.
    pub fn picked_along(self, axes: &[Axis]) -> Relation<'r> {
        Relation { need: Need::Picked(axes.into()), ..self }
    }

    /// The same order, but with the follower's short axes innermost.
    pub fn interleaved(&self, mut order: Order) -> Order {
        order.sort_by_key(|axis| self.follow.extent(axis) <= cost::SHORT_AXIS);
        order
    }

    /// The leader's order, in the follower's names.
    pub fn guide(&self, lead: &[Axis]) -> Order {
        through(self.op, lead, self.follows_input)
    }

    fn is_joined_in_follower(&self) -> bool {
        matches!(self.op, Op::Merge { .. }) == self.follows_input
    }

    pub fn penalty(&self, lead: &[Axis], follow: &[Axis]) -> f64 {
        if let Need::Picked(axes) = &self.need
            && let Some(lines) = self.lines_per_pick(axes, follow)
        {
            return self.follow.passes(
                MISSED_PASSES
                    * (lines - 1.0)
                    * (self.lead.elements() / self.follow.elements()).min(1.0),
            );
        }
        let guide = self.guide(lead);
        let own = self.follow.real(follow);
        let shared = own.iter().copied().filter(|axis| guide.contains(axis));
        let agrees = shared.eq(guide.iter().filter(|axis| own.contains(axis)));
        let is_across = || {
            let vector = self.lead.vector_axis(lead).map(std::slice::from_ref).unwrap_or_default();
            let is_own = |axis: &Axis| self.follow.extent(axis) > cost::SHORT_AXIS;
            // The outer part of a joined axis runs along it too, if the inner one is short.
            let vector = match (self.op, vector) {
                (
                    Op::Split { outer: (outer, _), inner: (inner, _), axis }
                    | Op::Merge { outer, inner, axis },
                    [part],
                ) if part == outer && self.is_joined_in_follower() => {
                    if self.lead.extent(inner) > self.lead.target.lanes {
                        return true;
                    }
                    Some(axis.clone()).filter(is_own)
                }
                _ => self.guide(vector).into_iter().rfind(is_own),
            };
            vector.is_some_and(|axis| self.follow.vector_axis(follow) != Some(&axis))
        };
        let is_large = self.follow.bytes > self.follow.target.l1_bytes as f64;
        // A kernel pays for a bad stride each time that it reads an element, and only for those that it reads.
        let reads = match self.need {
            Need::Kernel | Need::Picked(_) if !matches!(self.op, Op::Scatter { .. }) => {
                self.lead.elements() / self.follow.elements().max(1.0)
            }
            _ => 1.0,
        };
        let is_spaced = || {
            let vector = self.lead.vector_axis(lead);
            vector.is_some_and(|axis| own.contains(&axis) && own.last() != Some(&axis))
        };
        self.follow.passes(match &self.need {
            Need::Kernel | Need::Picked(_) if reads >= MANY_READS && is_spaced() => {
                reads * if is_across() { 1.0 } else { 0.2 }
            }
            Need::Same if lead == follow => 0.0,
            Need::Same => 4.0,
            Need::Matrix(batch) => return self.matrix_penalty(lead, follow, batch),
            _ if agrees && !is_across() => 0.0,
            Need::Kernel | Need::Picked(_) if is_large && is_across() => 8.0 * reads.min(1.0),
            _ if is_across() => 0.5 * reads.min(1.0),
            _ => 0.1 * reads.min(1.0),
        })
    }

    /// How many cache lines the components of one pick lie in, if a large table has only short ones.
    fn lines_per_pick(&self, picked: &[Axis], order: &[Axis]) -> Option<f64> {
        let order = self.follow.real(order);
        let is_short = |axis: &Axis| self.follow.extent(axis) <= cost::SHORT_AXIS;
        let components = order.iter().filter(|axis| !picked.contains(axis));
        let is_large = self.follow.bytes > self.follow.target.cache_bytes as f64;
        (is_large
            && components.clone().next().is_some()
            && components.clone().all(|axis| is_short(axis)))
        .then_some(())?;
        let outer = &order[..order.iter().rposition(|axis| picked.contains(axis))?];
        Some(
            outer
                .iter()
                .filter(|axis| !picked.contains(axis))
                .map(|axis| self.follow.extent(axis) as f64)
                .product(),
        )
    }

    fn matrix_penalty(&self, lead: &[Axis], follow: &[Axis], batch: &[Axis]) -> f64 {
        let in_group = |axis: &Axis| {
            self.lead.extent(axis) > 1 && self.follow.extent(axis) > 1 && !batch.contains(axis)
        };
        let (lead, follow) = (self.lead.real(lead), self.follow.real(follow));
        let [lead_run, follow_run] = [&lead, &follow].map(|order| {
            let first = order.iter().position(|axis| in_group(axis)).unwrap_or(0);
            let last = order.iter().rposition(|axis| in_group(axis));
            &order[first..last.map_or(first, |last| last + 1)]
        });
        let ends_in_batch = |order: &[&Axis]| order.last().is_some_and(|axis| batch.contains(axis));
        let strided = |order: &[&Axis]| if ends_in_batch(order) { 6.0 } else { 0.0 };
        let broken = if lead_run == follow_run { 0.0 } else { 1.0 };
        self.follow.passes(strided(&follow) + broken) + self.lead.passes(strided(&lead) / 4.0)
    }
}
