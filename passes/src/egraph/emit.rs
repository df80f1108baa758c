//! Writes the extracted e-nodes out as a placed program.
//!
//! A move comes just before its first consumer, or before the loop that holds it. Only a value in
//! parts is finished at once, since that makes it no larger.

use super::{Extraction, PlanGraph, Version, Way};
use crate::placed::{Block, Collective, Kind, Node, Placed, Placement, Tensor};
use crate::walk::PerValue;
use axloom_core::plan::Site;
use axloom_ir::library::{AxisRole, Library};
use axloom_ir::{self as ir, Axis, Op, Value};
use egg::Id;
use rustc_hash::FxHashMap;

/// What a value is moved for.
#[derive(Clone, Copy)]
struct Cause<'c> {
    /// As a report names it.
    who: &'c str,
    /// The one axis that it cares about, if so.
    axis: Option<&'c Axis>,
    site: &'c Site,
}

struct Emitter<'e, 'f> {
    graph: &'e mut PlanGraph<'f>,
    extraction: &'e Extraction,
    /// The classes that are moved from each class.
    moved_to: FxHashMap<Id, Vec<Id>>,
    placed: Placed,
    emitted: FxHashMap<Id, Value>,
    /// The nodes of the blocks under way, the outermost first, and which of them has each value.
    open: Vec<Vec<Node>>,
    depth: PerValue<usize>,
}

impl PlanGraph<'_> {
    pub fn emit(&mut self, extraction: &Extraction) -> Result<Placed, String> {
        let (function, roots) = (self.function, self.roots.clone());
        let mut moved_to = FxHashMap::<Id, Vec<Id>>::default();
        for (&class, node) in extraction {
            moved_to.entry(node.children[0]).or_default().push(class);
        }
        let placed = Placed {
            name: function.name.clone(),
            mesh: function.mesh.clone(),
            target: self.solution.layouts.target.clone(),
            params: function.params.clone(),
            results: function.results.clone(),
            ..Placed::default()
        };
        let (emitted, open, depth) =
            (Default::default(), vec![], PerValue::new(function.values.len(), 0));
        let mut emitter =
            Emitter { graph: self, extraction, moved_to, placed, emitted, open, depth };
        let names: Vec<String> =
            function.results.iter().map(|port| format!("the result `{}`", port.name)).collect();
        let cause =
            |k: usize| Cause { who: &names[k], axis: None, site: &function.results[k].site };
        emitter.placed.body = emitter.block(&function.body, &roots, &cause)?;
        Ok(emitter.placed)
    }
}

impl Emitter<'_, '_> {
    fn block<'c>(
        &mut self,
        block: &ir::Block,
        results: &[Id],
        cause: &dyn Fn(usize) -> Cause<'c>,
    ) -> Result<Block, String> {
        self.open.push(Vec::new());
        let params = block.params.iter().map(|&param| self.define(param)).collect();
        block.nodes.iter().try_for_each(|node| self.node(node))?;
        let results = results.iter().enumerate().map(|(k, &class)| self.reach(class, cause(k)));
        let results = results.collect::<Result<_, _>>()?;
        Ok(Block { params, nodes: self.open.pop().unwrap_or_default(), results })
    }

    fn tensor(&mut self, class: Id) -> Value {
        let state = &self.graph.egraph[class].data;
        let ir::ValueInfo { ty, name, .. } =
            self.graph.function.values[state.value.0 as usize].clone();
        let value = self.placed.add(Tensor { ty, name, placement: self.graph.placement(state) });
        self.emitted.insert(class, value);
        value
    }

    fn define(&mut self, value: Value) -> Value {
        self.depth[value] = self.open.len() - 1;
        self.tensor(self.graph.egraph.find(self.graph.defined[value]))
    }

    fn node(&mut self, node: &ir::Node) -> Result<(), String> {
        let output = node.outputs[0];
        let children = self.graph.definition(output).children.clone();
        let choice = self.graph.solution.choice[output].clone();
        let op = choice.as_ref().map_or(&node.op, |(op, _)| op);
        let axis = match op {
            Op::Library(member) if member.axis_role() == AxisRole::Whole => member.axes().first(),
            _ => None,
        };
        let cause = Cause { who: &describe(op), axis, site: &node.site };

        let (inputs, results) = children.split_at(node.inputs.len());
        let inputs =
            inputs.iter().map(|&class| self.reach(class, cause)).collect::<Result<_, _>>()?;
        let blocks = node.blocks.iter().zip(results.chunks(node.outputs.len()));
        let blocks = blocks.map(|(block, results)| self.block(block, results, &|_| cause));
        let blocks = blocks.collect::<Result<_, _>>()?;
        let outputs = node.outputs.iter().map(|&output| self.define(output)).collect();
        let mut placed = Node {
            inputs,
            outputs,
            blocks,
            ..Node::simple(Kind::Op(op.clone()), &[], output, &node.site)
        };
        if let Some((_, strategy)) = &choice {
            placed.domain.clone_from(&strategy.domain);
            placed.exchange_seconds = strategy.exchange_seconds;
        }
        let has_partial = |placement: &Placement| placement.layout.partial.is_some();
        let is_partial =
            self.placed.tensor(placed.outputs[0]).placement.as_ref().is_some_and(has_partial);
        self.open[self.depth[output]].push(placed);

        let class = self.graph.egraph.find(self.graph.defined[output]);
        if let (true, Some(&[only])) = (is_partial, self.moved_to.get(&class).map(Vec::as_slice))
            && self.graph.egraph[only].data.only_for.is_none()
        {
            self.reach(only, cause)?;
        }
        Ok(())
    }

    /// The value of a class, after the moves that lead to it.
    fn reach(&mut self, class: Id, cause: Cause) -> Result<Value, String> {
        if let Some(&value) = self.emitted.get(&class) {
            return Ok(value);
        }
        let term =
            self.extraction.get(&class).ok_or_else(|| format!("no move reaches e{class}"))?;
        let (way, to) = &term.head;
        let input = self.reach(term.children[0], cause)?;
        let (from, output) = (self.graph.egraph[term.children[0]].data.clone(), self.tensor(class));
        let seconds = self.graph.move_seconds(&from, to);
        let kind = match way {
            Way::Generate => Kind::Generate,
            _ => Kind::Move(self.collective(&from, to, cause)),
        };
        let exchange_seconds = if matches!(kind, Kind::Move(Some(_))) { seconds } else { 0.0 };
        let domain = self.placed.placement(output).layout.shardings.clone();
        let node = Node::simple(kind, &[input], output, cause.site);
        let depth = if to.only_for.is_some() { self.open.len() - 1 } else { self.depth[to.value] };
        self.open[depth].push(Node { domain, exchange_seconds, ..node });
        Ok(output)
    }

    fn collective(&self, from: &Version, to: &Version, cause: Cause) -> Option<Collective> {
        let (function, layouts) = (self.graph.function, &self.graph.solution.layouts);
        let (source, target) = (from.placement.as_ref()?.0, to.placement.as_ref()?.0);
        let (pattern, mesh) =
            (layouts.pattern(source, target)?, layouts.crossed_axes(source, target));
        let (source, target) = (layouts.get(source), layouts.get(target));
        let shardings =
            function.ty(to.value).shape.names().zip(source.shardings.iter().zip(&target.shardings));
        let mut changes: Vec<_> = shardings.filter(|(_, (from, to))| from != to).collect();
        if changes.iter().any(|(axis, _)| Some(*axis) == cause.axis) {
            changes.retain(|(axis, _)| Some(*axis) == cause.axis);
        }
        let needs = changes.iter().map(|(axis, (from, to))| match (axis.written(), to.halo) {
            (axis, Some(_)) => format!("a halo along `{axis}`"),
            (axis, None) if to.is_whole() => format!("`{axis}` whole"),
            (axis, None) if to.mesh == from.mesh => format!("other block edges along `{axis}`"),
            (axis, None) => format!("`{axis}` on {}", function.mesh.spell(&to.mesh)),
        });
        let mut reason = match &source.partial {
            Some(_) => format!("each device along {} has only a part", function.mesh.spell(&mesh)),
            None => format!("{} needs {}", cause.who, needs.collect::<Vec<_>>().join(" and ")),
        };
        let shardings = || source.shardings.iter().chain(&target.shardings);
        let is_unbounded = shardings().all(|sharding| sharding.halo.is_none());
        if is_unbounded
            && shardings().any(|sharding| !sharding.is_whole())
            && [GATHER, SCATTER].contains(&cause.who)
        {
            reason += "; if an index stays near its own position, `bounded` would make this a halo";
        }
        Some(Collective { pattern, mesh, reason })
    }
}

const GATHER: &str = "a gather";
const SCATTER: &str = "a scatter";

fn describe(op: &Op) -> String {
    let description = match op {
        Op::Library(Library::Fft(_)) => "`fft`",
        Op::Library(member) => return format!("`{}`", member.name()),
        Op::Reduce { .. } => "a reduction",
        Op::Scan { .. } => "`cumsum`",
        Op::Gather(_) => GATHER,
        Op::Scatter { .. } => SCATTER,
        Op::Shard(_) => "a pinned placement",
        Op::Window(_) => "a slice or shift",
        Op::Split { .. } => "`split`",
        Op::Merge { .. } => "`merge`",
        Op::Loop(_) => "a loop",
        Op::Branch => "a branch",
        _ => "an elementwise operation",
    };
    description.to_owned()
}
