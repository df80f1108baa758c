//! Picks a region's form and its placements together.
//!
//! For each class and each layout it finds the least time in which any e-node, run by any strategy,
//! leaves that value there. Collectives are the moves between one op's layout and the next one's. The
//! answer is exact for a tree, and counts a value twice that the region uses twice.

use super::graph::{Contents, Graph, Head, Term};
use crate::placement::{LayoutId, Pricer, Solution, StrategySet};
use crate::walk::{self, PerValue};
use axloom_ir::{Function, Op, Value};
use egg::{Id, RecExpr};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::rc::Rc;

/// The cheapest ways are those of at most this many ops that go against the order of the classes.
const MOST_SWEEPS: usize = 32;
/// Each op adds this share to what came before, so that no cycle is free, however large the times are.
const FRICTION: f64 = 1e-9;

/// What the rest of the program is taken to do when a region changes its form.
#[derive(Clone, Copy, PartialEq)]
pub enum Surroundings {
    /// It stays where it is.
    Fixed,
    /// It follows, to any placement that spreads its values. Only the signature stays. So regions that
    /// would each keep a gathered value for the others' sake can all give it up at once.
    Following,
}

/// Where a placed function has each value, and where its users take it. A value with neither may be anywhere.
pub struct Boundary {
    lies: PerValue<Option<LayoutId>>,
    wanted: PerValue<Vec<LayoutId>>,
}

impl Boundary {
    pub fn new(function: &Function, solution: &Solution, surroundings: Surroundings) -> Boundary {
        let mut wanted = PerValue::new(function.values.len(), Vec::new());
        let mut lies = solution.layout.clone();
        for (node, _) in walk::nodes(function) {
            if surroundings == Surroundings::Following {
                let params = node.blocks.iter().flat_map(|block| &block.params);
                node.outputs.iter().chain(params).for_each(|&value| lies[value] = None);
                continue;
            }
            if let Some((_, strategy)) = &solution.choice[node.outputs[0]] {
                node.inputs.iter().zip(&strategy.inputs).for_each(|(&it, &at)| wanted[it].push(at));
            }
            let starts = matches!(node.op, Op::Loop(_)).then_some(&node.inputs[..]);
            for values in node.blocks.iter().map(|block| &block.results[..]).chain(starts) {
                let pairs = values.iter().zip(&node.outputs);
                pairs.for_each(|(&it, &output)| wanted[it].extend(solution.layout[output]));
            }
        }
        function
            .body
            .results
            .iter()
            .zip(&solution.results)
            .for_each(|(&it, &at)| wanted[it].push(at));
        Boundary { lies, wanted }
    }
}

/// The cheapest way to compute a class in some layout.
#[derive(Clone, Copy)]
struct Way {
    seconds: f64,
    /// The positions of its e-node, and of that one's strategy.
    term: usize,
    strategy: usize,
}

#[derive(Default)]
struct Class {
    /// For each e-node, unless it is a leaf.
    strategies: Vec<Option<Rc<StrategySet>>>,
    ways: BTreeMap<LayoutId, Way>,
    /// The least time to have it in a layout, and the layout in which it is then computed.
    arrivals: FxHashMap<LayoutId, (f64, LayoutId)>,
}

pub struct Extractor<'a> {
    graph: &'a Graph,
    pricer: &'a mut Pricer,
    boundary: &'a Boundary,
    random_plan: Option<u64>,
    classes: BTreeMap<Id, Class>,
}

impl<'a> Extractor<'a> {
    pub fn new(
        graph: &'a Graph,
        pricer: &'a mut Pricer,
        boundary: &'a Boundary,
        random_plan: Option<u64>,
    ) -> Extractor<'a> {
        let mut classes = BTreeMap::new();
        for class in graph.classes().filter(|class| class.data.contents == Contents::Data) {
            let strategies = class.iter().map(|term| {
                let facts = term.children.iter().map(|&child| &graph[child].data);
                let inputs =
                    Vec::from_iter(facts.map(|it| (&it.ty, it.contents != Contents::Data)));
                match &term.head {
                    Head::Op(op) => Some(pricer.of_op(op, &inputs, &class.data.ty)),
                    Head::Splice(splice) => {
                        Some(pricer.of_lines(&splice.axis, inputs[0].0, &class.data.ty))
                    }
                    Head::Leaf(..) | Head::Formula(_) => None,
                }
            });
            classes
                .insert(class.id, Class { strategies: strategies.collect(), ..Class::default() });
        }
        Extractor { graph, pricer, boundary, random_plan, classes }
    }

    /// The least time to give `value`, which is `class`, to its users, and the form that takes it.
    pub fn cheapest(mut self, class: Id, value: Value) -> Option<(f64, RecExpr<Term>)> {
        let (class, graph) = (self.graph.find(class), self.graph);
        let mut stale = FxHashSet::from_iter(self.classes.keys().copied());
        for _ in 0..MOST_SWEEPS {
            for id in Vec::from_iter(self.classes.keys().copied()) {
                if stale.remove(&id) && self.improve(id) {
                    stale.extend(graph[id].parents().map(|parent| graph.find(parent)));
                }
            }
        }
        let mut wanted = self.boundary.wanted[value].clone();
        wanted.sort();
        wanted.dedup();
        let bytes = graph[class].data.ty.dtype.bytes();
        let spread =
            if wanted.is_empty() { self.pricer.spread(&graph[class].data.ty) } else { Vec::new() };
        let totals = self.classes.get(&class)?.ways.iter().map(|(&from, way)| {
            let mut distance = |&to: &LayoutId| self.pricer.distance(from, to, bytes);
            let nearest = spread.iter().map(&mut distance).reduce(f64::min);
            (way.seconds + nearest.unwrap_or_else(|| wanted.iter().map(distance).sum()), from)
        });
        let (seconds, layout) = totals.min_by(|a, b| a.0.total_cmp(&b.0))?;
        let mut form = RecExpr::default();
        self.write(class, Some(layout), &mut form, &mut FxHashMap::default());
        Some((seconds, form))
    }

    /// Prices a class from its operands' present prices, and says whether it became cheaper anywhere.
    fn improve(&mut self, id: Id) -> bool {
        let mut found = Vec::new();
        for (nth, term) in self.graph[id].iter().enumerate() {
            let Some(set) = self.classes[&id].strategies[nth].clone() else {
                if let Head::Leaf(value, ty, _) = &term.head {
                    let way = Way { seconds: 0.0, term: nth, strategy: 0 };
                    let layouts = self.boundary.lies[*value]
                        .map_or_else(|| self.pricer.spread(ty), |it| vec![it]);
                    found.extend(layouts.into_iter().map(|layout| (layout, way)));
                }
                continue;
            };
            // Random costs of all magnitudes let a form of many ops win too.
            let draw = |seed| FxBuildHasher.hash_one(FxBuildHasher.hash_one((seed, id, nth))) % 20;
            let is_dear = term.op().is_some_and(|op| matches!(op, Op::Library(_) | Op::Map(_)));
            let own =
                self.random_plan.filter(|_| is_dear).map_or(0.0, |seed| f64::from(1 << draw(seed)));
            for (strategy, it) in set.strategies.iter().enumerate() {
                let operands = term.children.iter().zip(&it.inputs);
                let below: f64 = operands.map(|(&child, &at)| self.arrival(child, at).0).sum();
                let seconds = (below + own + it.seconds + FRICTION) * (1.0 + FRICTION);
                found.push((it.output, Way { seconds, term: nth, strategy }));
            }
        }
        let Some(class) = self.classes.get_mut(&id) else { return false };
        let mut is_cheaper = false;
        for (layout, way) in found {
            if way.seconds < class.ways.get(&layout).map_or(f64::INFINITY, |old| old.seconds) {
                class.ways.insert(layout, way);
                is_cheaper = true;
            }
        }
        if is_cheaper {
            class.arrivals.clear();
        }
        is_cheaper
    }

    /// A generated value is anywhere at no cost.
    fn arrival(&mut self, id: Id, to: LayoutId) -> (f64, LayoutId) {
        let Some(Class { ways, arrivals, .. }) = self.classes.get_mut(&id) else {
            return (0.0, to);
        };
        let bytes = self.graph[id].data.ty.dtype.bytes();
        *arrivals.entry(to).or_insert_with(|| {
            let times = ways
                .iter()
                .map(|(&from, way)| (way.seconds + self.pricer.distance(from, to, bytes), from));
            times.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((f64::INFINITY, to))
        })
    }

    /// Adds the terms that compute a class in a layout. One that is used twice is written once.
    fn write(
        &mut self,
        id: Id,
        layout: Option<LayoutId>,
        form: &mut RecExpr<Term>,
        written: &mut FxHashMap<Id, Id>,
    ) -> Id {
        if let Some(&known) = written.get(&id) {
            return known;
        }
        let chosen = self.classes.get(&id).zip(layout).map(|(class, layout)| {
            let way = class.ways[&layout];
            (way, class.strategies[way.term].clone())
        });
        let mut term = self.graph[id].nodes[chosen.as_ref().map_or(0, |it| it.0.term)].clone();
        for (k, child) in term.children.iter_mut().enumerate() {
            let wanted = chosen
                .as_ref()
                .and_then(|(way, set)| Some(set.as_ref()?.strategies[way.strategy].inputs[k]));
            let from = wanted.map(|at| self.arrival(*child, at).1);
            *child = self.write(*child, from, form, written);
        }
        let added = form.add(term);
        written.insert(id, added);
        added
    }
}
