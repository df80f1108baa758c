//! The loops of a kernel: their order, and which short axes are unrolled instead.

use super::Lowering;
use super::point::{Index, Point};
use crate::placed::{Kind, Node};
use crate::schedule::MOST_UNROLLED;
use crate::{cost, order};
use axloom_core::AxisSharding;
use axloom_core::ScatterOp;
use axloom_core::kernel::Role;
use axloom_ir::{Axis, Op, Reindex, Value};
use rustc_hash::FxHashSet;

/// Unrolling a kernel with fewer iterations than this would only make it slower to compile.
const LEAST_POINTS_TO_UNROLL: u64 = 16;

#[derive(Clone)]
pub struct Loop {
    pub axis: Axis,
    pub sharding: AxisSharding,
    pub role: Role,
}

#[derive(Clone)]
pub struct Nest {
    /// The outermost first.
    pub loops: Vec<Loop>,
    pub unrolled: Vec<Loop>,
}

impl Node {
    /// Whether the order of its iterations shows in its result. That of a store follows the names of
    /// its axes, so that the store which finds its winners for a gradient finds the same ones.
    pub fn runs_in_order(&self) -> bool {
        matches!(
            self.kind,
            Kind::Op(Op::Scan { .. } | Op::Scatter { scatter_op: ScatterOp::Store, .. })
        )
    }
}

impl Nest {
    /// The points that one iteration stands for, but along the unrolled axes that are reduced.
    pub fn points(&self) -> Vec<Point> {
        let mut point = Point::default();
        self.loops
            .iter()
            .enumerate()
            .for_each(|(dim, own)| point.set(&own.axis, Index::along(dim)));
        point.across(&self.unrolled_axes(false))
    }

    pub fn unrolled_axes(&self, reduced: bool) -> Vec<(Axis, u64)> {
        let chosen = self.unrolled.iter().filter(|own| (own.role == Role::Reduced) == reduced);
        chosen.map(|own| (own.axis.clone(), own.sharding.size)).collect()
    }

    pub fn reduces(&self) -> bool {
        self.loops.iter().any(|own| own.role == Role::Reduced)
    }

    /// Moves the reduced loops inwards, as far as they can go without displacing the vector loop.
    pub fn gather_reduced(&mut self) {
        let outer = self.loops.len().saturating_sub(1);
        self.loops[..outer].sort_by_key(|own| own.role == Role::Reduced);
    }
}

impl Lowering<'_> {
    /// The loops over a node's domain, in the memory order of its largest operand.
    pub(super) fn nest(&self, node: &Node, role: impl Fn(&Axis) -> Role) -> Nest {
        let placed = self.placed;
        let domain = placed.domain_shape(node);
        let loops = domain.names().zip(&node.domain);
        let mut loops: Vec<Loop> = loops
            .map(|(axis, sharding)| Loop {
                axis: axis.clone(),
                sharding: sharding.clone(),
                role: role(axis),
            })
            .collect();
        let elements = |&input| {
            placed.tensor(input).placement.as_ref().map(|_| placed.ty(input).shape.elements())
        };
        let leader = match &node.kind {
            Kind::Op(op) => {
                order::leader(op, &node.inputs.iter().map(elements).collect::<Vec<_>>())
            }
            _ => None,
        };
        let output_order = &placed.placement(node.outputs[0]).order;
        let guide = leader.map_or(output_order, |k| &placed.placement(node.inputs[k]).order);
        loops.sort_by_key(|own| guide.iter().position(|axis| *axis == own.axis));

        let is_long = |own: &Loop| {
            placed.extent(&own.sharding) > cost::SHORT_AXIS && !placed.is_short(&own.sharding)
        };
        // A scatter of whole rows runs along the rows, wherever its indices have their axes.
        let rows =
            output_order.last().filter(|_| matches!(node.kind, Kind::Op(Op::Scatter { .. })));
        let along_rows = loops
            .iter()
            .position(|own| Some(&own.axis) == rows && own.role == Role::Parallel && is_long(own));
        let mut vector = along_rows.or(loops.iter().rposition(is_long));
        let is_ordered = |own: &Loop| node.runs_in_order() && own.role != Role::Parallel;
        let slots: Vec<usize> = (0..loops.len()).filter(|&k| is_ordered(&loops[k])).collect();
        let mut ordered: Vec<Loop> = slots.iter().map(|&k| loops[k].clone()).collect();
        ordered.sort_by_key(|own| (own.sharding.size != 1, own.axis.clone()));
        slots.iter().zip(ordered).for_each(|(&k, own)| loops[k] = own);
        vector =
            vector.and_then(|k| if slots.contains(&k) { slots.last().copied() } else { Some(k) });
        let long_points = loops
            .iter()
            .filter(|own| !placed.is_short(&own.sharding))
            .map(|own| placed.extent(&own.sharding));
        let may_unroll = long_points.fold(1, u64::saturating_mul) >= LEAST_POINTS_TO_UNROLL;
        let vector_loop = vector.map(|position| loops[position].clone());
        let fused = self.fused_nodes(node);
        if self.stays_interleaved(&loops, &fused) {
            return Nest { loops, unrolled: Vec::new() };
        }

        let (mut nest, mut copies) = (Nest { loops: vec![], unrolled: vec![] }, 1);
        for (position, own) in loops.into_iter().enumerate().rev() {
            let gains = || {
                own.role != Role::Parallel
                    || vector.is_some_and(|vector| position > vector)
                    || fused
                        .iter()
                        .any(|node| self.is_shared_along(node, &own.axis, vector_loop.as_ref()))
            };
            let stays = is_ordered(&own) && (own.role == Role::Reduced || own.sharding.size > 1);
            let fits = placed.is_short(&own.sharding)
                && !stays
                && copies * own.sharding.size <= MOST_UNROLLED;
            if fits && (own.sharding.size == 1 || (may_unroll && gains())) {
                copies *= own.sharding.size;
                nest.unrolled.insert(0, own);
            } else if Some(position) != vector {
                nest.loops.insert(0, own);
            }
        }
        nest.loops.extend(vector_loop);
        nest.gather_reduced();
        nest
    }

    /// Whether the last loop is short, and nothing tells its positions apart, so that it can share vectors
    /// with the loop before it.
    fn stays_interleaved(&self, loops: &[Loop], fused: &[&Node]) -> bool {
        let ([.., long, short], placed) = (loops, self.placed) else { return false };
        let pair = [long.axis.clone(), short.axis.clone()];
        let has_neither = |value| !pair.iter().any(|axis| placed.ty(value).shape.has(axis));
        let fits = |&value: &Value| {
            has_neither(value)
                || placed
                    .tensor(value)
                    .placement
                    .as_ref()
                    .is_some_and(|it| it.order.ends_with(&pair))
        };
        let is_blind = |node: &&Node| match &node.kind {
            Kind::Op(Op::Window(reads)) => {
                let is_shift = |read: &Reindex| {
                    read.axis != long.axis
                        || (read.step == 1 && read.size.is_some() && long.sharding.is_whole())
                };
                reads.iter().all(|read| read.axis != short.axis && is_shift(read))
                    && placed.remote_reads(node, reads).is_empty()
            }
            Kind::Op(Op::Map(_)) => true,
            _ => has_neither(node.outputs[0]) && node.inputs.iter().all(|&it| has_neither(it)),
        };
        let mut loaded =
            fused.iter().flat_map(|node| &node.inputs).filter(|&&it| self.fusion.is_stored[it]);
        placed.target.vector_rows
            && short.sharding.is_whole()
            && (2..=cost::SHORT_AXIS).contains(&short.sharding.size)
            && placed.extent(&long.sharding) >= LEAST_POINTS_TO_UNROLL
            && fused.iter().all(is_blind)
            && loaded.all(fits)
    }

    /// The nodes that are computed inside the kernel of `root`.
    fn fused_nodes<'n>(&'n self, root: &'n Node) -> Vec<&'n Node> {
        let (mut nodes, mut seen, mut next) = (vec![root], FxHashSet::default(), 0);
        while let Some(node) = nodes.get(next) {
            let inputs =
                node.inputs.iter().filter(|&&v| !self.fusion.is_stored[v] && seen.insert(v));
            let found: Vec<&Node> =
                inputs.filter_map(|&input| self.fusion.definitions[input]).collect();
            nodes.extend(found);
            next += 1;
        }
        nodes
    }

    /// Whether unrolling `axis` would compute a node once for all positions, or reduce it away.
    fn is_shared_along(&self, node: &Node, axis: &Axis, vector: Option<&Loop>) -> bool {
        let ty = self.placed.ty(node.outputs[0]);
        match &node.kind {
            Kind::Op(Op::Iota { axis: own, .. }) => own == axis,
            Kind::Op(op) => {
                let varies = vector.is_some_and(|vector| ty.shape.has(&vector.axis));
                varies && !ty.shape.has(axis) && cost::work(op, ty.dtype) > 0
            }
            _ => false,
        }
    }
}
