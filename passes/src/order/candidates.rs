//! The memory orders worth trying for each value: those that its neighbours suggest.

use super::transforms::Runs;
use super::{Order, port_order};
use crate::cost;
use crate::placement::Solution;
use crate::walk::{self, PerValue};
use axloom_ir::{Axis, Function, Node, Op, Shape, Value};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// How many candidates producers may suggest for a value, and how many it may have in all.
const FROM_PRODUCERS: usize = 5;
const MOST_CANDIDATES: usize = 10;

pub struct Candidates {
    orders: PerValue<Vec<Order>>,
    /// For each name in the signature, the fewest axes that follow it there.
    depths: FxHashMap<String, usize>,
    pub transforms: Runs,
}

impl Candidates {
    pub fn new(function: &Function, solution: &Solution) -> Candidates {
        let mut depths = FxHashMap::default();
        for port in function.params.iter().chain(&function.results) {
            for (depth, (axis, _)) in port.axes.iter().rev().enumerate() {
                let least = depths.entry(axis.written().to_owned()).or_insert(depth);
                *least = depth.min(*least);
            }
        }
        let orders = PerValue::new(function.values.len(), vec![]);
        let mut all = Candidates { orders, depths, transforms: Runs::new(function, solution) };
        let set_params = |all: &mut Candidates| {
            for (port, &param) in function.params.iter().zip(&function.body.params) {
                all.orders[param] = vec![port_order(port)];
            }
        };
        set_params(&mut all);
        let mut nodes = walk::nodes(function);
        nodes.retain(|(node, _)| solution.layout[node.outputs[0]].is_some());
        nodes.iter().for_each(|(node, _)| all.forward(function, node));

        let mut wishes = PerValue::new(function.values.len(), Vec::new());
        for (port, &result) in function.results.iter().zip(&function.body.results) {
            all.wish(result, port_order(port), &mut wishes);
        }
        // A loop comes before its body, so its wishes reach the body on the second round.
        for _ in 0..2 {
            nodes.iter().rev().for_each(|(node, _)| all.backward(function, node, &mut wishes));
        }
        for (node, _) in &nodes {
            all.put_rows_first(node);
            let params = node.blocks.iter().flat_map(|block| &block.params);
            for (&param, &output) in params.zip(&node.outputs) {
                all.orders[param] = all.orders[output].clone();
            }
        }
        set_params(&mut all);
        all
    }

    pub fn of(&self, value: Value) -> &[Order] {
        &self.orders[value]
    }

    /// The order that the signature suggests for some axes, with short ones outermost.
    pub fn by_habit(&self, shape: &Shape) -> Order {
        let mut axes = shape.axes().to_vec();
        axes.sort_by_key(|(axis, size)| {
            let depth = self.depths.get(axis.written()).copied().unwrap_or(1);
            (*size > cost::SHORT_AXIS, Reverse(depth), *size)
        });
        axes.into_iter().map(|(axis, _)| axis).collect()
    }

    fn offer(&mut self, value: Value, order: Order, most: usize) {
        let orders = &mut self.orders[value];
        if orders.len() < most && !orders.contains(&order) {
            orders.push(order);
        }
    }

    fn forward(&mut self, function: &Function, node: &Node) {
        for (from, to, _) in handed_on(node) {
            for order in self.orders[from].clone() {
                self.offer(to, order, FROM_PRODUCERS - 1);
            }
        }
        if let Some(run) = self.transforms.of(node.outputs[0])
            && let Some(order) = self.orders[node.inputs[0]].first()
        {
            self.offer(node.outputs[0], run.innermost(order.clone()), FROM_PRODUCERS);
        }
        if node.blocks.is_empty() {
            self.offer_from_inputs(function, node);
        }
        for &output in &node.outputs {
            self.offer(output, self.by_habit(&function.ty(output).shape), FROM_PRODUCERS);
        }
        self.put_rows_first(node);
        let params = node.blocks.iter().flat_map(|block| &block.params);
        for (&param, &output) in params.zip(&node.outputs) {
            self.orders[param] = self.orders[output].clone();
        }
    }

    /// A ragged exchange copies runs of whole rows.
    fn put_rows_first(&mut self, node: &Node) {
        let Some(ragged) = node.op.as_ragged() else { return };
        for mut order in std::mem::take(&mut self.orders[node.outputs[0]]) {
            order.sort_by_key(|axis| (*axis != ragged.device, *axis != ragged.axes[0]));
            self.offer(node.outputs[0], order, MOST_CANDIDATES);
        }
    }

    fn offer_from_inputs(&mut self, function: &Function, node: &Node) {
        let (output, mut inputs) = (node.outputs[0], node.inputs.clone());
        let shape = &function.ty(output).shape;
        inputs.sort_by_key(|&input| Reverse(function.ty(input).shape.elements()));
        let guides = |rank: usize| -> Vec<Order> {
            let orders = inputs.iter().filter_map(|&input| self.orders[input].get(rank));
            orders.map(|order| through(&node.op, order, true)).collect()
        };
        let (best, second) = (guides(0), guides(1));
        // Axes that a guide lacks keep the order that they have in the other inputs.
        let mut own = self.by_habit(shape);
        best.iter().rev().for_each(|guide| own = aligned(guide, &own)[0].clone());
        for guide in best.iter().chain(&second).filter(|guide| !guide.is_empty()) {
            aligned(guide, &own)
                .into_iter()
                .for_each(|o| self.offer(output, o, FROM_PRODUCERS - 1));
        }
    }

    fn wish(&mut self, value: Value, order: Order, wishes: &mut PerValue<Vec<Order>>) {
        if wishes[value].len() < 3 && !wishes[value].contains(&order) {
            wishes[value].push(order.clone());
        }
        self.offer(value, order, MOST_CANDIDATES);
    }

    fn backward(&mut self, function: &Function, node: &Node, wishes: &mut PerValue<Vec<Order>>) {
        let params = node.blocks.iter().flat_map(|block| &block.params);
        let carried = params.zip(&node.outputs).map(|(&param, &output)| (output, param, true));
        for (from, to, _) in carried.chain(handed_on(node)) {
            for order in [&wishes[to][..], &self.orders[to][..1]].concat() {
                self.wish(from, order, wishes);
            }
        }
        if !node.blocks.is_empty() {
            return;
        }
        let output = node.outputs[0];
        let wanted = wishes[output].iter().take(2).chain(self.orders[output].first());
        let guides: Vec<Order> = wanted.map(|order| through(&node.op, order, false)).collect();
        for &input in &node.inputs {
            let Some(own) = self.orders[input].first().cloned() else { continue };
            let others = node.inputs.iter().filter(|&&other| other != input);
            let others: Vec<Order> =
                others.filter_map(|&v| self.orders[v].first().cloned()).collect();
            let rank = function.ty(input).shape.rank();
            for guide in guides.iter().chain(others.iter().filter(|other| other.len() >= rank)) {
                aligned(guide, &own).into_iter().take(2).for_each(|o| self.wish(input, o, wishes));
            }
        }
    }
}

/// The pairs of a loop or branch that must have one order, and whether the first is inside it.
pub fn handed_on(node: &Node) -> Vec<(Value, Value, bool)> {
    let starts = if matches!(node.op, Op::Loop(_)) { &node.inputs[..] } else { &[] };
    let outside = starts.iter().zip(&node.outputs).map(|(&from, &to)| (from, to, false));
    let results = node.blocks.iter().flat_map(|block| block.results.iter().zip(&node.outputs));
    outside.chain(results.map(|(&from, &to)| (from, to, true))).collect()
}

/// An order of an op's input in the names of its output, or if not `forward` the other way.
pub fn through(op: &Op, order: &[Axis], forward: bool) -> Order {
    let (joined, parts, splits) = match op {
        Op::Split { axis, outer, inner } => (axis, [&outer.0, &inner.0], forward),
        Op::Merge { outer, inner, axis } => (axis, [outer, inner], !forward),
        Op::Rename(pairs) => {
            let pairs =
                pairs.iter().map(|(from, to)| if forward { (from, to) } else { (to, from) });
            let renamed =
                |axis| pairs.clone().find(|(from, _)| *from == axis).map_or(axis, |p| p.1);
            return order.iter().map(renamed).cloned().collect();
        }
        _ => return order.into(),
    };
    let replaced = order.iter().flat_map(|axis| match splits {
        true if axis == joined => parts.to_vec(),
        false if axis == parts[0] => vec![],
        false if axis == parts[1] => vec![joined],
        _ => vec![axis],
    });
    replaced.cloned().collect()
}

/// Orders of the axes of `own` that follow `guide`. Those that it lacks go in place of the ones
/// that `own` lacks, or outermost, or innermost.
pub fn aligned(guide: &[Axis], own: &[Axis]) -> Vec<Order> {
    let known: Order = guide.iter().filter(|axis| own.contains(axis)).cloned().collect();
    let missing = own.iter().filter(|axis| !guide.contains(axis));
    let gap = guide.iter().position(|axis| !own.contains(axis));
    let mut orders = Vec::new();
    for place in gap.into_iter().chain([0, known.len()]) {
        let (before, after) = known.split_at(place);
        let order: Order = before.iter().chain(missing.clone()).chain(after).cloned().collect();
        if !orders.contains(&order) {
            orders.push(order);
        }
    }
    orders
}
