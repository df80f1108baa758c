//! States the choice of strategies as a problem for the solver, and reads the answer back.

use super::hints::Hints;
use super::rule::{Frame, Input, Kind, Rule};
use super::strategy_sets::{Side, StrategySet, StrategySets};
use super::{LayoutId, Layouts, MemoryPolicy, Solution, survey};
use crate::Options;
use crate::ranges::{self, Range};
use crate::rewrite::{CARRIED_SUMS, FFT_ORDER, Form, Orders, PARTIAL_SUMS, Variant, applied};
use crate::solver::{End, Problem};
use crate::walk::{self, PerValue};
use axloom_core::plan::AppliedRule;
use axloom_core::{DType, MeshAxes, ScatterOp};
use axloom_ir::{Axis, Block, Function, Node, Op, Value};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;
use std::rc::Rc;

/// A variable whose labels are the strategies of a set.
#[derive(Clone)]
struct Choice {
    variable: usize,
    set: Rc<StrategySet>,
}

/// A value that is placed.
#[derive(Clone)]
struct Source {
    producer: Choice,
    /// For a node's output, the op of each label.
    ops: Rc<[Op]>,
    hub: Option<(usize, Side)>,
    runs: f64,
    frame: Frame,
    may_be_partial: bool,
}

pub struct Search<'f> {
    function: &'f Function,
    orders: &'f Orders,
    generated: &'f PerValue<Option<u32>>,
    policy: MemoryPolicy,
    options: &'f Options,
    definitions: PerValue<Option<&'f Node>>,
    ranges: PerValue<Option<Range>>,
    uses: PerValue<u32>,
    hints: Hints,
    /// For the windows that share an exchange, how much of their own traffic they pay.
    halo_shares: FxHashMap<Value, u32>,
    sets: StrategySets,
    sources: PerValue<Option<Source>>,
    results: Vec<Choice>,
    pub problem: Problem,
}

impl<'f> Search<'f> {
    pub fn new(
        form: &'f Form,
        orders: &'f Orders,
        generated: &'f PerValue<Option<u32>>,
        options: &'f Options,
        policy: MemoryPolicy,
    ) -> Search<'f> {
        let function = &form.function;
        let mut search = Search {
            function,
            orders,
            generated,
            policy,
            ranges: ranges::analyse(function),
            uses: walk::use_counts(function),
            hints: Hints::new(form),
            halo_shares: FxHashMap::default(),
            sets: StrategySets::new(Layouts::new(&function.mesh, &options.target, policy.weight)),
            sources: PerValue::new(function.values.len(), None),
            results: Vec::new(),
            options,
            definitions: walk::definitions(function),
            problem: Problem::default(),
        };
        for (port, &param) in function.params.iter().zip(&function.body.params) {
            let rule = search.pinned(&port.axes, param);
            let choice = search.choose(&rule, 1.0);
            search.define(param, choice, Rc::new([]), &rule, 1.0);
        }
        search.block(&function.body, 1.0);
        for (port, &result) in function.results.iter().zip(&function.body.results) {
            let choice = search.choose(&search.pinned(&port.axes, result), 1.0);
            search.consume(result, &choice, 0, None);
            search.results.push(choice);
        }
        search
    }

    pub fn solve(self) -> Solution {
        let labels = self.problem.solve();
        let strategy = |choice: &Choice| choice.set.strategies[labels[choice.variable]].clone();
        let count = self.function.values.len();
        let (mut layout, mut hub) = (PerValue::new(count, None), PerValue::new(count, None));
        let mut choice = PerValue::new(count, None);
        for value in (0..count as u32).map(Value) {
            let Some(source) = &self.sources[value] else { continue };
            let chosen = strategy(&source.producer);
            layout[value] = Some(chosen.output);
            hub[value] = source.hub.as_ref().map(|(variable, side)| {
                self.sets.states(side)[side.of_label[labels[*variable]] as usize].1
            });
            let op = source.ops.get(labels[source.producer.variable]).or(source.ops.first());
            choice[value] = op.map(|op| (op.clone(), chosen));
        }
        let results: Vec<LayoutId> = self.results.iter().map(|r| strategy(r).output).collect();
        let (layouts, applied) = (self.sets.layouts, Vec::new());
        let mut solution = Solution { layouts, layout, hub, choice, results, applied };
        solution.applied = rules_taken(self.function, &solution);
        solution
    }

    fn identity(&self, value: Value) -> Rule {
        Rule::identity(self.function.ty(value), &self.hints)
    }

    fn pinned(&self, axes: &[(Axis, Option<MeshAxes>)], value: Value) -> Rule {
        let mut rule = self.identity(value);
        for (axis, mesh) in axes {
            if let (Some(position), Some(mesh)) =
                (self.function.ty(value).shape.position(axis), mesh)
            {
                rule.factors[position].kind = Kind::Pinned(mesh.clone());
            }
        }
        rule
    }

    fn choose(&mut self, rule: &Rule, runs: f64) -> Choice {
        let set = self.sets.of(rule);
        self.choose_from(set, rule.output.dtype.bytes(), runs)
    }

    fn choose_from(&mut self, set: Rc<StrategySet>, bytes: usize, runs: f64) -> Choice {
        let holding = self.policy.holding(&self.options.target) * bytes as f64;
        let costs = set.strategies.iter().map(|strategy| {
            runs * strategy.seconds + holding * self.sets.layouts.elements(strategy.output)
        });
        let choice = Choice { variable: self.problem.variable(costs.collect()), set };
        if let Some(seed) = self.options.random_plan {
            self.add_random_costs(&choice, seed);
        }
        choice
    }

    /// Gives two variables in three costs that outweigh the real ones. Strategies that take halos or
    /// parts are few, and so are favoured.
    fn add_random_costs(&mut self, Choice { variable, set }: &Choice, seed: u64) {
        let draw = |label: usize| {
            let mixed = FxBuildHasher.hash_one(FxBuildHasher.hash_one((seed, variable, label)));
            (mixed % 1024) as f64 / 1024.0
        };
        let is_rare = |&input: &LayoutId| {
            let layout = self.sets.layouts.get(input);
            layout.partial.is_some()
                || layout.shardings.iter().any(|sharding| sharding.halo.is_some())
        };
        if draw(usize::MAX) < 2.0 / 3.0 {
            self.problem.add_costs(*variable, |label| {
                draw(label)
                    * if set.strategies[label].inputs.iter().any(is_rare) { 0.1 } else { 1.0 }
            });
        }
    }

    fn define(&mut self, value: Value, producer: Choice, ops: Rc<[Op]>, rule: &Rule, runs: f64) {
        let hub = (self.uses[value] > 1 && !self.policy.refetch).then(|| {
            let plain = self.sets.of(&self.identity(value));
            let own = self.sets.states(&producer.set.output);
            let mut states = [own, self.sets.states(&plain.output)].concat();
            states.sort();
            states.dedup();
            let variable = self.problem.variable(vec![0.0; states.len()]);
            let side = self.sets.side(states);
            self.link(value, (producer.variable, &producer.set.output), (variable, &side), runs);
            (variable, side)
        });
        let (frame, may_be_partial) = (rule.frame(), rule.may_be_partial());
        self.sources[value] = Some(Source { producer, ops, hub, runs, frame, may_be_partial });
    }

    fn link(&mut self, value: Value, from: (usize, &Side), to: (usize, &Side), runs: f64) {
        let table = self.sets.table(from.1, to.1, self.function.ty(value).dtype.bytes());
        let end =
            |(variable, side): (usize, &Side)| End { variable, states: side.of_label.clone() };
        self.problem.edge(end(from), end(to), table, runs);
    }

    /// Charges the way from `value` to input `k` of `consumer`: once where the value is defined, or
    /// `each_time` that often.
    fn consume(&mut self, value: Value, consumer: &Choice, k: usize, each_time: Option<f64>) {
        let Some(Source { producer, hub, runs, .. }) = self.sources[value].clone() else { return };
        let (variable, side) = hub
            .filter(|_| each_time.is_none())
            .unwrap_or((producer.variable, producer.set.output.clone()));
        let to = (consumer.variable, &consumer.set.inputs[k]);
        self.link(value, (variable, &side), to, each_time.unwrap_or(runs));
    }

    fn block(&mut self, block: &Block, runs: f64) {
        self.halo_shares.extend(survey::halo_shares(self.function, block));
        for node in &block.nodes {
            match node.op {
                Op::Loop(_) => self.repeat(node, runs),
                Op::Branch => self.branch(node, runs),
                _ if self.generated[node.outputs[0]].is_some() => {}
                _ => self.node(node, runs),
            }
        }
    }

    fn rule(&self, op: &Op, node: &Node) -> Rule {
        let frames: Vec<Frame> = node.inputs.iter().map(|&input| self.frame(input)).collect();
        let inputs = node.inputs.iter().zip(&frames).map(|(&input, frame)| Input {
            ty: self.function.ty(input),
            frame,
            range: self.ranges[input].as_ref(),
            is_generated: self.generated[input].is_some(),
            may_be_partial: self.options.allows(PARTIAL_SUMS)
                && self.sources[input].as_ref().is_some_and(|s| s.may_be_partial),
        });
        let output = node.outputs[0];
        let mut rule = Rule::of(op, &Vec::from_iter(inputs), self.function.ty(output), &self.hints);
        rule.halo_share = self.halo_shares.get(&output).copied().unwrap_or(rule.halo_share);
        if matches!(op, Op::Scatter { scatter_op: ScatterOp::Store, .. }) {
            rule.store_from_neighbours(|| self.is_only_store(node));
        }
        rule
    }

    /// Whether no other store could be expected to keep the same one of several values.
    fn is_only_store(&self, store: &Node) -> bool {
        let indices = |node: &Node| {
            let Op::Scatter { axes, scatter_op: ScatterOp::Store } = &node.op else { return None };
            let shapes = node.inputs[1..=axes.len()].iter().map(|&it| &self.function.ty(it).shape);
            Some(shapes.map(|shape| shape.elements()).max())
        };
        walk::nodes(self.function)
            .iter()
            .filter(|(node, _)| indices(node) == indices(store))
            .count()
            == 1
    }

    fn frame(&self, value: Value) -> Frame {
        match &self.sources[value] {
            Some(source) => source.frame.clone(),
            None => Frame::from_elem(None, self.function.ty(value).shape.rank()),
        }
    }

    fn node(&mut self, node: &Node, runs: f64) {
        let (output, rule) = (node.outputs[0], self.rule(&node.op, node));
        let (set, ops) = match self.orders.variants(output) {
            Some(variants) => self.set_of_variants(node, variants),
            None => (self.sets.of(&rule), Rc::from([node.op.clone()])),
        };
        let choice = self.choose_from(set, rule.output.dtype.bytes(), runs);
        // A loop that takes a stack slice by slice should not fetch the whole stack before it.
        let slices = matches!(node.op, Op::Gather(_))
            && node.inputs[1..].iter().all(|&index| self.function.ty(index).shape.rank() == 0);
        for (k, &input) in node.inputs.iter().enumerate() {
            let is_outside = self.sources[input].as_ref().is_some_and(|source| source.runs < runs);
            let each_time = self.policy.refetch || (slices && k == 0 && is_outside);
            self.consume(input, &choice, k, each_time.then_some(runs));
        }
        // The outputs of an op have one shape, and lie alike.
        for &output in &node.outputs {
            self.define(output, choice.clone(), ops.clone(), &rule, runs);
        }
    }

    fn set_of_variants(
        &mut self,
        node: &Node,
        variants: &[Variant],
    ) -> (Rc<StrategySet>, Rc<[Op]>) {
        let (mut all, mut ops) = (Vec::new(), Vec::new());
        for Variant { op, from, to } in variants {
            for mut strategy in self.sets.of(&self.rule(op, node)).strategies.iter().cloned() {
                // Among equals, keep the order as written.
                strategy.seconds *= if *op == node.op { 1.0 } else { 1.001 };
                all.push((*from, strategy, *to));
                ops.push(op.clone());
            }
        }
        (self.sets.tagged(all), ops.into())
    }

    fn repeat(&mut self, node: &Node, runs: f64) {
        let (body, inner) = (&node.blocks[0], walk::inner_runs(node, runs));
        let mut carried = Vec::new();
        for (k, (&start, &param)) in node.inputs.iter().zip(&body.params).enumerate() {
            let frames = survey::frames_placement(self.function, node, k, &self.uses);
            let mut rule = self.pinned(frames.as_deref().unwrap_or_default(), param);
            rule.inherit(0, &self.frame(start));
            rule.carry_halos(&self.function.ty(param).shape, &self.hints);
            rule.linear = self.options.allows(CARRIED_SUMS)
                && frames.is_none()
                && self.function.ty(param).dtype != DType::Bool
                && survey::accumulates(body, k, &self.definitions);
            let choice = self.choose(&rule, runs);
            self.consume(start, &choice, 0, None);
            self.define(param, choice.clone(), Rc::new([]), &rule, inner);
            carried.push((choice, rule));
        }
        self.block(body, inner);
        for (k, (choice, rule)) in carried.into_iter().enumerate() {
            self.consume(body.results[k], &choice, 0, None);
            self.define(node.outputs[k], choice, Rc::new([]), &rule, runs);
        }
    }

    fn branch(&mut self, node: &Node, runs: f64) {
        let everywhere = self.choose(&self.identity(node.inputs[0]), runs);
        self.consume(node.inputs[0], &everywhere, 0, None);
        node.blocks.iter().for_each(|side| self.block(side, runs));
        for (k, &output) in node.outputs.iter().enumerate() {
            let rule = self.identity(output);
            let choice = self.choose(&rule, runs);
            node.blocks.iter().for_each(|side| self.consume(side.results[k], &choice, 0, None));
            self.define(output, choice, Rc::new([]), &rule, runs);
        }
    }
}

/// The rules that gave a solution choices which it took.
fn rules_taken(function: &Function, solution: &Solution) -> Vec<AppliedRule> {
    let is_summed = |layout: LayoutId| {
        solution.layouts.get(layout).partial.as_ref().is_some_and(|it| !it.mesh.is_empty())
    };
    let rule = |node: &Node| match (&node.op, &solution.choice[node.outputs[0]]) {
        (Op::Loop(_), _) => node
            .outputs
            .iter()
            .filter_map(|&it| solution.layout[it])
            .any(is_summed)
            .then_some(CARRIED_SUMS),
        (written, Some((op, _))) if op != written => Some(FFT_ORDER),
        (Op::Map(_) | Op::Scatter { .. } | Op::Reduce { .. }, Some((op, strategy))) => {
            let terms = strategy.inputs.iter().skip(usize::from(matches!(op, Op::Scatter { .. })));
            terms.copied().any(is_summed).then_some(PARTIAL_SUMS)
        }
        _ => None,
    };
    let nodes = walk::nodes(function);
    nodes.iter().filter_map(|(node, _)| Some(applied(rule(node)?, &node.site))).collect()
}
