//! Lists each value's versions, and the moves between them.

use super::{Id, Routes, Version};
use crate::order::{MemoryOrders, Order, port_order};
use crate::placement::{LayoutId, MemoryPolicy, Solution};
use crate::walk::{self, PerValue};
use axloom_ir::{Block, Function, Node, Op, Value};
use rustc_hash::FxHashMap;

/// A generated value that takes this many operations is stored rather than computed over and over.
const WORTH_STORING: u32 = 20;

struct Builder<'b, 'f> {
    routes: Routes<'f>,
    orders: &'b MemoryOrders,
    generated: &'b PerValue<Option<u32>>,
    policy: MemoryPolicy,
    runs: PerValue<f64>,
    is_zero: PerValue<bool>,
    /// For the node that defines each value, the states that it takes.
    operands: PerValue<Vec<Version>>,
    demands: PerValue<Vec<Version>>,
    ids: FxHashMap<Version, Id>,
}

impl<'f> Routes<'f> {
    pub fn new(
        function: &'f Function,
        solution: &'f mut Solution,
        orders: &MemoryOrders,
        generated: &PerValue<Option<u32>>,
        policy: MemoryPolicy,
    ) -> Routes<'f> {
        let count = function.values.len();
        let (defined, operands) = (PerValue::new(count, 0), PerValue::new(count, Vec::new()));
        let (versions, sources, roots) = Default::default();
        let mut builder = Builder {
            routes: Routes { function, solution, versions, sources, defined, operands, roots },
            orders,
            generated,
            policy,
            runs: PerValue::new(count, 1.0),
            is_zero: PerValue::new(count, false),
            operands: PerValue::new(count, Vec::new()),
            demands: PerValue::new(count, Vec::new()),
            ids: FxHashMap::default(),
        };
        walk::nodes(function).into_iter().for_each(|(node, runs)| builder.note_demands(node, runs));
        let mut results = Vec::new();
        for (k, (port, &value)) in function.results.iter().zip(&function.body.results).enumerate() {
            let placement = Some((builder.routes.solution.results[k], port_order(port)));
            results.push(Version { value, placement, only_for: None });
            builder.demands[value].push(results[k].clone());
        }
        builder.block(&function.body);

        let Builder { mut routes, ids, .. } = builder;
        routes.roots = results.iter().map(|state| ids[state]).collect();
        routes
    }
}

impl Builder<'_, '_> {
    fn own_placement(&self, value: Value) -> Option<(LayoutId, Order)> {
        self.routes.solution.layout[value]
            .map(|layout| (layout, self.orders.defined[value].clone()))
    }

    fn note_demands(&mut self, node: &Node, runs: f64) {
        let output = node.outputs[0];
        node.outputs.iter().for_each(|&output| self.runs[output] = runs);
        self.is_zero[output] = match node.op {
            Op::Const(constant) => constant.is_zero(),
            Op::Broadcast(_) => self.is_zero[node.inputs[0]],
            _ => false,
        };
        let mut states: Vec<Version> =
            (0..node.inputs.len()).map(|k| self.demand(node, k, runs)).collect();
        for (side, block) in node.blocks.iter().enumerate() {
            for (&value, &output) in block.results.iter().zip(&node.outputs) {
                // A generated result is written out inside its block, so the block names the copy.
                let is_generated = self.generated[value].is_some();
                let name = Value(u32::MAX - 2 * output.0 - side as u32);
                let only_for = is_generated.then_some(name);
                states.push(Version { value, placement: self.own_placement(output), only_for });
            }
        }
        states.iter().for_each(|state| self.demands[state.value].push(state.clone()));
        self.operands[output] = states;
    }

    fn demand(&mut self, node: &Node, k: usize, runs: f64) -> Version {
        let (function, output, value) = (self.routes.function, node.outputs[0], node.inputs[k]);
        let placement = match (&node.op, &self.routes.solution.choice[output]) {
            (Op::Loop(_), _) => self.own_placement(node.outputs[k]),
            (Op::Branch, _) => {
                Some((self.routes.solution.layouts.intern(Default::default()), Order::new()))
            }
            (_, Some((_, strategy))) => {
                Some((strategy.inputs[k], self.orders.wanted[output][k].clone()))
            }
            (_, None) => None,
        };
        let Some(work) = self.generated[value] else {
            let layouts = &self.routes.solution.layouts;
            let elements =
                |placement: Option<LayoutId>| placement.map(|layout| layouts.elements(layout));
            let grows = elements(placement.as_ref().map(|h| h.0))
                > elements(self.routes.solution.layout[value]);
            return Version {
                value,
                placement,
                only_for: (self.policy.refetch && grows).then_some(output),
            };
        };
        let types = walk::input_types(function, node);
        let points = walk::domain_shape(&node.op, &types, function.ty(output)).elements() as f64;
        let repeats = runs * points / (self.runs[value] * types[k].shape.elements() as f64);
        let is_hoisted = work >= WORTH_STORING && repeats >= 4.0 && !self.policy.refetch;
        let is_stored = is_hoisted || walk::reads_memory(&node.op, &types, k);
        let placement = placement.filter(|_| is_stored);
        Version {
            value,
            only_for: (placement.is_some() && !is_hoisted).then_some(output),
            placement,
        }
    }

    fn block(&mut self, block: &Block) {
        block.params.iter().for_each(|&param| self.define(param));
        for node in &block.nodes {
            node.blocks.iter().for_each(|inner| self.block(inner));
            let operands = self.operands[node.outputs[0]].iter().map(|state| self.ids[state]);
            self.routes.operands[node.outputs[0]] = operands.collect();
            node.outputs.iter().for_each(|&output| self.define(output));
        }
    }

    fn add(&mut self, state: &Version, source: Option<Id>) -> Id {
        let Routes { versions, sources, .. } = &mut self.routes;
        let id = *self.ids.entry(state.clone()).or_insert_with(|| {
            versions.push(state.clone());
            sources.push(Vec::new());
            versions.len() - 1
        });
        let source = source.filter(|source| !sources[id].contains(source));
        sources[id].extend(source);
        id
    }

    fn define(&mut self, value: Value) {
        let own = Version { value, placement: self.own_placement(value), only_for: None };
        let defined = self.add(&own, None);
        self.routes.defined[value] = defined;

        let mut demands = std::mem::take(&mut self.demands[value]);
        demands.retain(|state| *state != own);
        demands.sort();
        demands.dedup();
        if own.placement.is_none() {
            demands.iter().for_each(|state| self.generate(state, defined));
        } else if !demands.is_empty() {
            self.join(own, demands);
        }
    }

    /// The state with the same blocks, finished and without halos.
    fn plain(&mut self, state: &Version) -> Version {
        let layouts = &mut self.routes.solution.layouts;
        let placement =
            state.placement.clone().map(|(layout, order)| (layouts.plain(layout), order));
        Version { placement, ..state.clone() }
    }

    fn generate(&mut self, state: &Version, anywhere: Id) {
        let plain = if self.is_zero[state.value] { state.clone() } else { self.plain(state) };
        let stored = self.add(&plain, Some(anywhere));
        if plain != *state {
            self.add(state, Some(stored));
        }
    }

    /// Adds every direct move among a value's own state, the demanded ones and the stops between.
    fn join(&mut self, own: Version, demands: Vec<Version>) {
        let Some((placement, order)) = own.placement.clone() else { return };
        let solution = &mut self.routes.solution;
        let hub =
            solution.hub[own.value].filter(|&hub| solution.layouts.get(hub).partial.is_none());
        let stops =
            solution.layouts.scattered(placement).iter().copied().chain(hub).collect::<Vec<_>>();
        let mut states = vec![own.clone()];
        states.extend(
            stops
                .into_iter()
                .map(|at| Version { placement: Some((at, order.clone())), ..own.clone() }),
        );
        for demand in &demands {
            let layout = demand
                .placement
                .as_ref()
                .map(|(layout, _)| self.routes.solution.layouts.get(*layout));
            if layout.is_some_and(|layout| layout.partial.is_some()) {
                states.push(self.plain(demand));
            }
        }
        states.extend(demands);
        // A state gets its number from the first move to it, so go round until no move is left.
        let mut pending: Vec<(usize, usize)> = (0..states.len())
            .flat_map(|to| (0..states.len()).map(move |from| (from, to)))
            .filter(|&(from, to)| states[from] != states[to])
            .collect();
        for _ in 0..2 {
            pending.retain(|&(from, to)| {
                let Some(&source) = self.ids.get(&states[from]) else { return true };
                if self.routes.move_seconds(&states[from], &states[to]).is_finite() {
                    self.add(&states[to], Some(source));
                }
                false
            });
        }
    }
}
