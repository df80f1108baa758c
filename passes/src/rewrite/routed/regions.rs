//! Chooses the work that travels with the elements of one routing.
//!
//! The ops that treat each element by itself may run where it comes from, or on the owner. A least cut weighs the
//! bytes that go out and come back against the work that moves. Where an op needs all the answers, a later trip begins.

use super::Survey;
use super::cut::{Network, SINK, SOURCE};
use super::elements::Elements;
use super::seeds::{Key, Seed};
use crate::rewrite::editor::Source;
use crate::{cost, walk};
use axloom_core::ScatterOp;
use axloom_ir::{Block, Node, Op, TensorType, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};

/// The passes over a byte that is routed: it is read and written as it is packed, and again as it is sent.
const PASSES: f64 = 4.0;

/// One journey of the elements to their owners, and back.
#[derive(Default)]
pub struct Trip {
    /// The positions in the block of the nodes that run on the owners.
    pub nodes: Vec<usize>,
    /// What goes there, and what comes back.
    pub payloads: Vec<Value>,
    pub answers: Vec<Value>,
    /// For each table that it changes, the positions of the scatters that do so, in their order.
    pub updates: Vec<Vec<usize>>,
    /// Its answers, and the last versions of those tables.
    pub outputs: Vec<Value>,
    /// All that it takes from outside.
    pub inputs: Vec<Value>,
}

#[derive(Clone, Copy, Default)]
struct Facts {
    /// The first trip on or before which it can run.
    trip: usize,
    may_travel: bool,
    /// Whether it is a gather that is routed, or comes from one element by element.
    is_answer: bool,
    /// Whether it is a scatter that is routed.
    is_update: bool,
}

pub struct Regions<'a, 'f> {
    pub source: &'a Source<'f>,
    pub survey: &'a Survey<'a>,
    pub block: &'f Block,
    pub key: &'a Key,
    /// By their positions in the block.
    pub seeds: &'a BTreeMap<usize, Seed>,
    pub positions: FxHashMap<Value, usize>,
}

/// A node's inputs, and all that its blocks use.
pub fn reads(node: &Node) -> Vec<Value> {
    let inner = node
        .blocks
        .iter()
        .flat_map(|block| block.nodes.iter().flat_map(reads).chain(block.results.iter().copied()));
    node.inputs.iter().copied().chain(inner).collect()
}

impl Regions<'_, '_> {
    /// The earliest first.
    pub fn trips(&self) -> Vec<Trip> {
        let (facts, mut trips) = (self.facts(), Vec::new());
        let routed = facts.iter().filter(|it| it.is_answer || it.is_update).map(|it| it.trip);
        for nth in BTreeSet::from_iter(routed).into_iter().rev() {
            let trip = self.trip(nth, &facts, &trips);
            trips.extend((!trip.nodes.is_empty()).then_some(trip));
        }
        trips.reverse();
        trips
    }

    /// The nodes that run where the elements come from, given some trips and values that are `wanted` too.
    pub fn live(&self, trips: &[Trip], wanted: &[Value]) -> Vec<bool> {
        let supplied = FxHashSet::from_iter(trips.iter().flat_map(|trip| &trip.outputs));
        let mut waiting = [&self.block.results, wanted].concat();
        waiting.extend(trips.iter().flat_map(|trip| &trip.inputs));
        let mut live = vec![false; self.block.nodes.len()];
        while let Some(value) = waiting.pop() {
            if let Some(&at) = self.positions.get(&value).filter(|_| !supplied.contains(&value))
                && !std::mem::replace(&mut live[at], true)
            {
                waiting.extend(reads(&self.block.nodes[at]));
            }
        }
        live
    }

    /// The scatter just before one, if both only add to one table.
    fn chained(&self, at: usize) -> Option<usize> {
        let node = self
            .block
            .nodes
            .get(at)
            .filter(|it| matches!(it.op, Op::Scatter { scatter_op: ScatterOp::Add, .. }))?;
        let before =
            *self.positions.get(&node.inputs[0]).filter(|it| self.seeds.contains_key(it))?;
        let axes = |at| Vec::from_iter(self.seeds[&at].spreads.iter().map(|spread| spread.k));
        (node.op == self.block.nodes[before].op
            && axes(at) == axes(before)
            && self.source.uses[node.inputs[0]] == 1)
            .then_some(before)
    }

    /// What a node takes for each element. A routed op's table stays where it is.
    fn operands(&self, at: usize) -> &[Value] {
        &self.block.nodes[at].inputs[usize::from(self.seeds.contains_key(&at))..]
    }

    /// Whether a node is a gather from a large table by other indices. Once it had travelled, it couldn't be routed.
    fn needs_own_routing(&self, node: &Node) -> bool {
        let is_large = |table: &TensorType| {
            table.shape.elements().saturating_mul(table.dtype.bytes() as u64)
                > self.survey.options.target.cache_bytes
        };
        Seed::of(self.source, self.survey, node).is_some()
            && is_large(self.source.function.ty(node.inputs[0]))
    }

    fn facts(&self) -> Vec<Facts> {
        let (mut all, mut last_read) = (Vec::<Facts>::new(), FxHashMap::<Value, usize>::default());
        for (at, node) in self.block.nodes.iter().enumerate() {
            let of =
                |value: &Value| self.positions.get(value).map_or(Facts::default(), |&it| all[it]);
            let after = |value: &Value| {
                of(value).trip + usize::from(of(value).is_answer || of(value).is_update)
            };
            let beside =
                self.operands(at).iter().map(|it| of(it).trip + usize::from(of(it).is_update));
            let (mut trip, is_answer) =
                (beside.max().unwrap_or(0), self.operands(at).iter().any(|it| of(it).is_answer));
            // A check that travels also stays, where it is part of the binning.
            let may_check = node.inputs.len() == 1 && trip == 0 && !is_answer;
            all.push(if self.seeds.contains_key(&at) {
                let (table, is_update) = (node.inputs[0], !matches!(node.op, Op::Gather(_)));
                trip = trip.max(self.chained(at).map_or(after(&table), |before| all[before].trip));
                // A table that is still being read would have to be copied.
                match is_update {
                    true => trip = trip.max(last_read.get(&table).map_or(0, |read| read + 1)),
                    false => {
                        _ = last_read
                            .entry(table)
                            .and_modify(|it| *it = trip.max(*it))
                            .or_insert(trip)
                    }
                }
                Facts { trip, may_travel: true, is_answer: !is_update, is_update }
            } else if self.key.elements.are_kept_apart(self.survey, node)
                && !self.needs_own_routing(node)
                && (may_check || !matches!(node.op, Op::Check(_)))
            {
                Facts { trip, may_travel: true, is_answer, is_update: false }
            } else {
                Facts { trip: reads(node).iter().map(after).max().unwrap_or(0), ..Facts::default() }
            });
        }
        all
    }

    /// Whether a node is routed along an axis that its elements have too.
    pub fn indexes_own_axis(&self, at: usize) -> bool {
        let table = self.seeds.get(&at).map(|_| self.block.nodes[at].inputs[0]);
        table.is_some_and(|table| self.has_elements(table))
    }

    fn has_elements(&self, value: Value) -> bool {
        !self.key.elements.roles(self.survey, value).is_empty()
    }

    /// The bytes of a value for each element.
    pub fn bytes(&self, value: Value) -> f64 {
        let ty = self.source.function.ty(value);
        Elements::each_has(&ty.shape, &self.key.elements.roles(self.survey, value))
            * ty.dtype.bytes() as f64
    }

    /// The time that a node takes for each element.
    fn seconds(&self, node: &Node) -> f64 {
        let (function, output) = (self.source.function, node.outputs[0]);
        let domain =
            walk::domain_shape(&node.op, &walk::input_types(function, node), function.ty(output));
        let points = Elements::each_has(&domain, &self.key.elements.roles(self.survey, output));
        // Among equals, less travels.
        points
            * (0.01 + f64::from(cost::work(&node.op, function.ty(output).dtype)))
            * self.survey.options.target.operation_seconds
    }

    fn trip(&self, nth: usize, facts: &[Facts], later: &[Trip]) -> Trip {
        let live = self.live(later, &[]);
        let (nodes, target) = (&self.block.nodes, &self.survey.options.target);
        let links = self
            .key
            .owners
            .iter()
            .flat_map(|owner| &owner.mesh)
            .map(|&axis| 1.0 / target.link(axis).bandwidth);
        let byte = links.fold(0.0, f64::max) + PASSES * target.byte_seconds;
        let is_own =
            |at: usize| facts[at].trip == nth && (facts[at].is_answer || facts[at].is_update);
        let updated = FxHashSet::from_iter(
            (0..nodes.len())
                .filter(|&at| is_own(at) && facts[at].is_update)
                .map(|at| nodes[at].inputs[0]),
        );
        let mut network = Network::new();
        let (mut vertices, mut wanted) = (BTreeMap::new(), BTreeMap::<Value, usize>::new());
        for at in (0..nodes.len()).rev() {
            let (node, is_seed) = (&nodes[at], self.seeds.contains_key(&at));
            let is_read_again = wanted.contains_key(&node.outputs[0]) && !facts[at].is_update;
            let may_join = facts[at].may_travel
                && is_read_again
                && (is_own(at) || !is_seed || !updated.contains(&node.inputs[0]));
            if !(may_join || (is_own(at) && live[at])) {
                continue;
            }
            let vertex = network.vertex();
            vertices.insert(at, vertex);
            match is_seed && is_own(at) && live[at] {
                true => network.edge(SOURCE, vertex, f64::INFINITY),
                false if is_seed => {}
                false => network.edge(vertex, SINK, self.seconds(node)),
            }
            for &input in self.operands(at).iter().filter(|&&it| self.has_elements(it)) {
                let need = *wanted.entry(input).or_insert_with(|| network.vertex());
                network.edge(vertex, need, f64::INFINITY);
                // If it stays, an earlier trip must bring this back.
                if is_own(at)
                    && self
                        .positions
                        .get(&input)
                        .is_some_and(|&it| facts[it].is_answer && !is_own(it))
                {
                    network.edge(SOURCE, vertex, byte * self.bytes(input));
                }
            }
        }
        let vertex =
            |at: Option<&usize>| at.and_then(|at| vertices.get(at)).copied().unwrap_or(SINK);
        for (&value, &need) in &wanted {
            let at = self.positions.get(&value);
            let journeys = match at {
                Some(&at) if is_own(at) && facts[at].is_answer => f64::INFINITY,
                Some(&at) if facts[at].is_answer => 2.0,
                _ => 1.0,
            };
            network.edge(need, vertex(at), journeys * byte * self.bytes(value).max(1.0));
        }
        // Each use of a value that may be an answer, with the node that has it. A later trip is no node of this one.
        let mut uses = BTreeMap::<Value, Vec<Option<usize>>>::new();
        let is_answer = |value: &Value| {
            self.positions
                .get(value)
                .is_some_and(|&at| is_own(at) && facts[at].is_answer && live[at])
        };
        for at in (0..nodes.len()).filter(|&at| live[at]) {
            reads(&nodes[at])
                .into_iter()
                .filter(is_answer)
                .for_each(|it| uses.entry(it).or_default().push(Some(at)));
        }
        self.block
            .results
            .iter()
            .chain(later.iter().flat_map(|trip| &trip.inputs))
            .copied()
            .filter(is_answer)
            .for_each(|it| uses.entry(it).or_default().push(None));
        for (&value, users) in &uses {
            let returned = network.vertex();
            network.edge(vertex(self.positions.get(&value)), returned, byte * self.bytes(value));
            users
                .iter()
                .for_each(|user| network.edge(returned, vertex(user.as_ref()), f64::INFINITY));
        }
        let sides = network.cut();
        let travels = |at: Option<&usize>| sides[vertex(at)];
        let is_returned = |(value, users): &(&Value, &Vec<Option<usize>>)| {
            travels(self.positions.get(*value)) && !users.iter().all(|user| travels(user.as_ref()))
        };
        let answers = uses.iter().filter(is_returned).map(|(value, _)| *value).collect();
        self.described(vertices.keys().filter(|at| travels(Some(at))).copied().collect(), answers)
    }

    fn described(&self, nodes: Vec<usize>, answers: Vec<Value>) -> Trip {
        let mut trip = Trip { answers, ..Trip::default() };
        let is_inside = |value: &Value| {
            self.positions.get(value).is_some_and(|at| nodes.binary_search(at).is_ok())
        };
        for &at in &nodes {
            let node = &self.block.nodes[at];
            trip.inputs.extend(node.inputs.iter().filter(|it| !is_inside(it)));
            trip.payloads.extend(
                self.operands(at).iter().filter(|it| !is_inside(it) && self.has_elements(**it)),
            );
            let before = self
                .chained(at)
                .and_then(|before| trip.updates.iter_mut().find(|chain| chain.contains(&before)));
            match before {
                Some(chain) => chain.push(at),
                None if self.seeds.contains_key(&at) => {
                    trip.inputs.push(node.inputs[0]);
                    trip.updates.extend(matches!(node.op, Op::Scatter { .. }).then(|| vec![at]));
                }
                None => {}
            }
        }
        let tables =
            trip.updates.iter().map(|chain| self.block.nodes[chain[chain.len() - 1]].outputs[0]);
        trip.outputs = trip.answers.iter().copied().chain(tables).collect();
        trip.payloads.sort();
        trip.payloads.dedup();
        Trip { nodes, ..trip }
    }
}
