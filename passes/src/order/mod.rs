//! Chooses the memory order of every placed value, once its layout is known.
//!
//! Each value has a variable over a few candidates. A pair of operands that disagree costs the
//! strided access or a transpose, whichever is less.

mod candidates;
mod penalty;
mod transforms;

pub use penalty::MANY_READS;

use crate::placement::{LayoutId, Solution};
use crate::solver::{End, Problem, Table};
use crate::walk::{self, PerValue};
use axloom_core::plan::Output;
use axloom_ir::{Axis, Function, Library, Node, Op, Port, Value};
pub use candidates::through;
use candidates::{Candidates, aligned};
use penalty::{Operand, Relation};
use smallvec::SmallVec;
use std::rc::Rc;

/// Axes from the outermost to the innermost.
pub type Order = SmallVec<[Axis; 4]>;

pub struct MemoryOrders {
    /// The order in which each placed value is defined.
    pub defined: PerValue<Order>,
    /// For the node that defines each value, the order in which it takes each input.
    pub wanted: PerValue<Vec<Order>>,
}

pub fn port_order(port: &Port) -> Order {
    port.axes.iter().map(|(axis, _)| axis.clone()).collect()
}

/// One of a node's inputs, or with `None` its output.
type Slot = Option<usize>;

pub fn memory_orders(function: &Function, solution: &Solution) -> MemoryOrders {
    let candidates = Candidates::new(function, solution);
    let mut search = OrderSearch {
        function,
        solution,
        candidates: &candidates,
        variables: PerValue::new(function.values.len(), usize::MAX),
        problem: Problem::default(),
    };
    function.body.params.iter().for_each(|&param| search.add_variable(param, None, 1.0));
    let nodes = walk::nodes(function);
    for &(node, runs) in &nodes {
        node.outputs.iter().for_each(|&output| search.add_variable(output, Some(node), runs));
        let params = node.blocks.iter().flat_map(|block| &block.params);
        for (&param, &output) in params.zip(&node.outputs) {
            search.variables[param] = search.variables[output];
        }
    }
    nodes.iter().for_each(|&(node, runs)| search.add_node(node, runs));
    search.add_results();

    let labels = search.problem.solve();
    let mut defined = PerValue::new(function.values.len(), Order::new());
    for value in (0..function.values.len() as u32).map(Value) {
        if let Some(&label) = labels.get(search.variables[value]) {
            defined[value] = candidates.of(value)[label].clone();
        }
    }
    let mut wanted = PerValue::new(function.values.len(), Vec::new());
    for (node, _) in nodes.iter().filter(|(node, _)| solution.choice[node.outputs[0]].is_some()) {
        let orders = (0..node.inputs.len()).map(|k| search.wanted(node, k, &defined));
        wanted[node.outputs[0]] = orders.collect();
    }
    MemoryOrders { defined, wanted }
}

/// The input whose order a node's loops follow; `None` if they follow the output's.
pub fn leader(op: &Op, placed_elements: &[Option<u64>]) -> Slot {
    let first = match op {
        Op::Reduce { .. } | Op::Library(Library::Product(_)) | Op::Merge { .. } => 0,
        Op::Scatter { .. } => 1,
        _ => return None,
    };
    let placed = (first..placed_elements.len()).filter(|&k| placed_elements[k].is_some());
    placed.max_by_key(|&k| placed_elements[k])
}

fn emitted_order(op: &Op) -> Option<Order> {
    let Output::Emit { axes, .. } = op.as_output()? else { return None };
    Some(axes.iter().map(|axis| Axis::new(axis)).collect())
}

/// Whether input `k` must have the order of the output, as one that is updated in place does.
fn has_order_of_output(op: &Op, k: usize) -> bool {
    match op {
        Op::Scatter { .. } => k == 0,
        Op::Library(Library::Ragged(_)) => k == 0 || k == 5,
        _ => false,
    }
}

struct OrderSearch<'s> {
    function: &'s Function,
    solution: &'s Solution,
    candidates: &'s Candidates,
    variables: PerValue<usize>,
    problem: Problem,
}

impl OrderSearch<'_> {
    fn operand(&self, value: Value, layout: LayoutId) -> Operand<'_> {
        Operand::new(self.function.ty(value), layout, &self.solution.layouts)
    }

    fn add_variable(&mut self, value: Value, node: Option<&Node>, runs: f64) {
        let Some(layout) = self.solution.layout[value] else { return };
        let operand = self.operand(value, layout);
        // Where data pick whole rows of a table, vectors should run along those rows.
        let picking = |order: &[Axis]| match node {
            Some(Node { op: Op::Gather(axes), inputs, .. })
                if inputs[1..].iter().any(|&it| self.solution.layout[it].is_some()) =>
            {
                let table = &self.function.ty(inputs[0]).shape;
                operand.missed_rows(
                    order,
                    |axis| table.has(axis) && !axes.contains(axis),
                    |axis| inputs[1..].iter().any(|&index| self.function.ty(index).shape.has(axis)),
                )
            }
            _ => 0.0,
        };
        let is_blind_to = |axis: &Axis| {
            let Some(Node { op, inputs, .. }) = node else { return true };
            let shapes = inputs.iter().map(|&input| &self.function.ty(input).shape);
            match op {
                Op::Map(_) => shapes
                    .clone()
                    .all(|shape| shape.rank() == 0 || shape == &self.function.ty(value).shape),
                Op::Window(reads) => {
                    reads.iter().all(|read| read.axis != *axis && operand.is_whole(&read.axis))
                }
                _ => matches!(op, Op::Loop(_)),
            }
        };
        let copying = |order: &[Axis]| match self.candidates.transforms.of(value) {
            Some(run) if !run.suits(&operand.real(order)) => operand.passes(2.0),
            _ => 0.0,
        };
        let cost = |order: &Order| {
            operand.awkwardness(order, is_blind_to) + picking(order) + copying(order)
        };
        let costs = self.candidates.of(value).iter().map(|order| runs * cost(order));
        self.variables[value] = self.problem.variable(costs.collect());
    }

    fn add_edge(&mut self, values: [Value; 2], runs: f64, table: Table) {
        let [rows, columns] =
            values.map(|value| End::plain(self.variables[value], self.candidates.of(value).len()));
        self.problem.edge(rows, columns, Rc::new(table), runs);
    }

    fn table(&self, values: [Value; 2], cost: impl Fn(&Order, &Order) -> f64) -> Table {
        let [rows, columns] = values.map(|value| self.candidates.of(value));
        Table::new(rows.len(), columns.len(), |row, column| cost(&rows[row], &columns[column]))
    }

    /// The time to put `value` in another order on its way to `layout`.
    fn transposing(&self, value: Value, layout: LayoutId) -> f64 {
        let is_moved_anyway = self.solution.layout[value] != Some(layout);
        self.operand(value, layout).passes(if is_moved_anyway { 1.0 } else { 3.0 })
    }

    fn add_results(&mut self) {
        let results = self.function.results.iter().zip(&self.function.body.results);
        for ((port, &value), &layout) in results.zip(&self.solution.results) {
            self.prefer(value, layout, &port_order(port), 1.0);
        }
    }

    /// Notes that a value is wanted so many times in an order.
    fn prefer(&mut self, value: Value, layout: LayoutId, order: &Order, runs: f64) {
        if self.solution.layout[value].is_some() {
            let (orders, cost) =
                (self.candidates.of(value), runs * self.transposing(value, layout));
            let costs = |label: usize| if orders[label] == *order { 0.0 } else { cost };
            self.problem.add_costs(self.variables[value], costs);
        }
    }

    fn add_node(&mut self, node: &Node, runs: f64) {
        if let Some(order) = emitted_order(&node.op) {
            return self.prefer(node.inputs[1], self.slot_layout(node, Some(1)), &order, runs);
        }
        for (from, to, is_inner) in candidates::handed_on(node) {
            if let (Some(_), Some(layout)) = (self.solution.layout[from], self.solution.layout[to])
            {
                let cost = self.transposing(from, layout);
                let table = self.table([from, to], |a, b| if a == b { 0.0 } else { cost });
                let runs = if is_inner { walk::inner_runs(node, runs) } else { runs };
                self.add_edge([from, to], runs, table);
            }
        }
        for (lead, follow) in self.pairs(node) {
            let relation = self.relation(node, lead, follow);
            let values = [lead, follow].map(|slot| slot_value(node, slot));
            let escape = follow.map_or(f64::INFINITY, |_| {
                self.transposing(values[1], self.slot_layout(node, follow))
            });
            let table =
                self.table(values, |lead, follow| relation.penalty(lead, follow).min(escape));
            self.add_edge(values, runs, table);
        }
    }

    fn leader(&self, node: &Node) -> Slot {
        let elements = |&input: &Value| {
            self.solution.layout[input].map(|_| self.function.ty(input).shape.elements())
        };
        let is_product = walk::is_matrix_product(&node.op, &walk::input_types(self.function, node));
        leader(&node.op, &node.inputs.iter().map(elements).collect::<Vec<_>>())
            .filter(|_| !is_product)
    }

    /// The placed operands whose orders matter to each other, the one that leads first.
    fn pairs(&self, node: &Node) -> Vec<(Slot, Slot)> {
        if self.solution.choice[node.outputs[0]].is_none() {
            return Vec::new();
        }
        let lead = self.leader(node);
        let slots = (0..node.inputs.len()).map(Some).chain([None]).filter(|&slot| slot != lead);
        let mut pairs: Vec<(Slot, Slot)> = slots.map(|slot| (lead, slot)).collect();
        if node.op.as_product().is_some() && lead.is_none() {
            pairs.push((Some(0), Some(1)));
        }
        if matches!(node.op, Op::Scatter { .. }) && lead.is_some() {
            pairs[0] = (None, Some(0));
        }
        let is_placed = |slot: Slot| self.solution.layout[slot_value(node, slot)].is_some();
        pairs.retain(|&(lead, follow)| is_placed(lead) && is_placed(follow));
        pairs
    }

    fn slot_layout(&self, node: &Node, slot: Slot) -> LayoutId {
        let choice = self.solution.choice[node.outputs[0]].as_ref();
        let strategy = &choice.expect("only placed nodes have slots").1;
        slot.map_or(strategy.output, |k| strategy.inputs[k])
    }

    fn relation<'r>(&'r self, node: &'r Node, lead: Slot, follow: Slot) -> Relation<'r> {
        let operand = |slot| self.operand(slot_value(node, slot), self.slot_layout(node, slot));
        let types = walk::input_types(self.function, node);
        let relation =
            Relation::new(node, &types, (lead, operand(lead)), (follow, operand(follow)));
        match &node.op {
            Op::Gather(axes)
                if follow == Some(0)
                    && node.inputs[1..].iter().any(|&it| self.solution.layout[it].is_some()) =>
            {
                relation.picked_along(axes)
            }
            _ => relation,
        }
    }

    fn wanted(&self, node: &Node, k: usize, defined: &PerValue<Order>) -> Order {
        if let (Some(order), 1) = (emitted_order(&node.op), k) {
            return order;
        }
        let (input, lead) = (node.inputs[k], self.leader(node));
        let is_base = has_order_of_output(&node.op, k);
        if is_base || lead == Some(k) {
            return defined[if is_base { node.outputs[0] } else { input }].clone();
        }
        let lead_order = &defined[slot_value(node, lead)];
        let relation = self.relation(node, lead, Some(k));
        let escape = self.transposing(input, self.slot_layout(node, Some(k)));
        if self.solution.layout[input].is_some()
            && relation.penalty(lead_order, &defined[input]) <= escape
        {
            return defined[input].clone();
        }
        let own = self.candidates.by_habit(&self.function.ty(input).shape);
        let mut fits = aligned(&relation.guide(lead_order), &own);
        if matches!(node.op, Op::Gather(_)) {
            fits.push(relation.interleaved(fits[0].clone()));
        }
        let penalty = |order: &Order| relation.penalty(lead_order, order);
        fits.into_iter().min_by(|a, b| penalty(a).total_cmp(&penalty(b))).unwrap_or(own)
    }
}

fn slot_value(node: &Node, slot: Slot) -> Value {
    slot.map_or(node.outputs[0], |k| node.inputs[k])
}
