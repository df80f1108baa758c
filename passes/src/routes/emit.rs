//! Writes the ops and the chosen moves out as a placed program.
//!
//! A move comes just before its first consumer, or before the loop that holds it. Only a value in
//! parts is finished at once, since that makes it no larger.

use super::{Id, Routes, Trees, Version};
use crate::names::{self, Aliases};
use crate::placed::{Block, Collective, Kind, Node, Placed, Placement, Tensor};
use crate::ranges::{self, Range};
use crate::walk::PerValue;
use axloom_core::plan::Site;
use axloom_ir::library::{AxisRole, Library};
use axloom_ir::{self as ir, Axis, Op, Value};
use rustc_hash::FxHashMap;

pub const BOUNDED_HINT: &str =
    "if an index stays near its own position, `bounded` would make this a halo";
/// An index with more positions than this for each of its table's, or fewer, is unlikely to follow them.
const MOST_REFINEMENT: u64 = 8;

/// What a value is moved for.
#[derive(Clone, Copy)]
struct Cause<'c> {
    /// As a report names it.
    who: &'c str,
    /// The one axis that it cares about, if so.
    axis: Option<&'c Axis>,
    /// Whether it has an index from data, of which nothing says how far it strays.
    is_unbounded: bool,
    site: &'c Site,
}

struct Emitter<'e, 'f> {
    routes: &'e Routes<'f>,
    trees: &'e Trees,
    /// The versions that are moved from each version.
    moved_to: FxHashMap<Id, Vec<Id>>,
    aliases: PerValue<Aliases>,
    ranges: PerValue<Option<Range>>,
    placed: Placed,
    emitted: FxHashMap<Id, Value>,
    /// The nodes of the blocks under way, the outermost first, and which of them has each value.
    open: Vec<Vec<Node>>,
    depth: PerValue<usize>,
}

impl Routes<'_> {
    pub fn emit(&self, trees: &Trees) -> Result<Placed, String> {
        let (function, roots) = (self.function, self.roots.clone());
        let mut moved_to = FxHashMap::<Id, Vec<Id>>::default();
        for (&version, &source) in trees {
            moved_to.entry(source).or_default().push(version);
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
        let (aliases, ranges) = (names::aliases(function), ranges::analyse(function));
        let mut emitter = Emitter {
            routes: self,
            trees,
            moved_to,
            aliases,
            ranges,
            placed,
            emitted,
            open,
            depth,
        };
        let names: Vec<String> = function
            .results
            .iter()
            .map(|port| format!("the result `{}` needs", port.name))
            .collect();
        let cause = |k: usize| Cause {
            who: &names[k],
            axis: None,
            is_unbounded: false,
            site: &function.results[k].site,
        };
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
        let results = results.iter().enumerate().map(|(k, &version)| self.reach(version, cause(k)));
        let results = results.collect::<Result<_, _>>()?;
        Ok(Block { params, nodes: self.open.pop().unwrap_or_default(), results })
    }

    fn tensor(&mut self, version: Id) -> Value {
        let state = &self.routes.versions[version];
        let ir::ValueInfo { ty, name, .. } =
            self.routes.function.values[state.value.0 as usize].clone();
        let aliases = self.aliases[state.value].clone();
        let value =
            self.placed.add(Tensor { ty, name, aliases, placement: self.routes.placement(state) });
        self.emitted.insert(version, value);
        value
    }

    fn define(&mut self, value: Value) -> Value {
        self.depth[value] = self.open.len() - 1;
        self.tensor(self.routes.defined[value])
    }

    fn node(&mut self, node: &ir::Node) -> Result<(), String> {
        let output = node.outputs[0];
        let children = &self.routes.operands[output];
        let choice = self.routes.solution.choice[output].clone();
        let op = choice.as_ref().map_or(&node.op, |(op, _)| op);
        let axis = match op {
            Op::Library(member) if member.axis_role() == AxisRole::Whole => member.axes().first(),
            _ => None,
        };
        let cause = Cause {
            who: &describe(op),
            axis,
            is_unbounded: self.is_unbounded(node),
            site: &node.site,
        };

        let (inputs, results) = children.split_at(node.inputs.len());
        let inputs =
            inputs.iter().map(|&version| self.reach(version, cause)).collect::<Result<_, _>>()?;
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
        }
        let has_partial = |placement: &Placement| placement.layout.partial.is_some();
        let is_partial =
            self.placed.tensor(placed.outputs[0]).placement.as_ref().is_some_and(has_partial);
        self.open[self.depth[output]].push(placed);

        let version = self.routes.defined[output];
        if let (true, Some(&[only])) = (is_partial, self.moved_to.get(&version).map(Vec::as_slice))
            && self.routes.versions[only].only_for.is_none()
        {
            self.reach(only, cause)?;
        }
        Ok(())
    }

    /// The value of a version, after the moves that lead to it.
    fn reach(&mut self, version: Id, cause: Cause) -> Result<Value, String> {
        if let Some(&value) = self.emitted.get(&version) {
            return Ok(value);
        }
        let source =
            *self.trees.get(&version).ok_or_else(|| format!("no move reaches p{version}"))?;
        let input = self.reach(source, cause)?;
        let ([from, to], output) =
            ([source, version].map(|id| &self.routes.versions[id]), self.tensor(version));
        let kind = match from.placement {
            None => Kind::Generate,
            Some(_) => Kind::Move(self.collective(from, to, cause)),
        };
        let domain = self.placed.placement(output).layout.shardings.clone();
        let node = Node::simple(kind, &[input], output, cause.site);
        let depth = if to.only_for.is_some() { self.open.len() - 1 } else { self.depth[to.value] };
        self.open[depth].push(Node { domain, ..node });
        Ok(output)
    }

    /// `bounded` helps only an index that has the positions of the axis that it indexes.
    fn is_unbounded(&self, node: &ir::Node) -> bool {
        let (Op::Gather(axes) | Op::Scatter { axes, .. }) = &node.op else { return false };
        let shape = |value: Value| &self.routes.function.ty(value).shape;
        axes.iter().zip(&node.inputs[1..]).any(|(axis, &index)| {
            let size = shape(node.inputs[0]).size(axis).unwrap_or(0);
            let follows = |(_, own): &(Axis, u64)| {
                *own > 1
                    && size.max(*own) / MOST_REFINEMENT <= size.min(*own)
                    && (size.is_multiple_of(*own) || own.is_multiple_of(size))
            };
            shape(index).axes().iter().any(follows)
                && self.ranges[index]
                    .as_ref()
                    .is_none_or(|range| range.near(size, |_| true).is_none())
        })
    }

    fn collective(&self, from: &Version, to: &Version, cause: Cause) -> Option<Collective> {
        let (function, layouts) = (self.routes.function, &self.routes.solution.layouts);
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
        let name = |axis| names::alias(&self.aliases[to.value], axis).written();
        let needs = changes.iter().map(|&(axis, (from, to))| match (name(axis), to.halo) {
            (axis, Some(_)) => format!("a halo along `{axis}`"),
            (axis, None) if to.is_whole() => format!("`{axis}` whole"),
            (axis, None) if to.mesh == from.mesh => format!("other block edges along `{axis}`"),
            (axis, None) => format!("`{axis}` on {}", function.mesh.spell(&to.mesh)),
        });
        let stage = changes.iter().find(|(_, (from, to))| to.size == 1 && from.mesh == to.mesh);
        let mut reason = match &source.partial {
            None if let Some((axis, _)) = stage => {
                format!("the next step runs on the devices that hold its `{}`", name(axis))
            }
            Some(_) => format!("each device along {} has only a part", function.mesh.spell(&mesh)),
            None => format!("{} {}", cause.who, needs.collect::<Vec<_>>().join(" and ")),
        };
        let shardings = || source.shardings.iter().chain(&target.shardings);
        if cause.is_unbounded && source.partial.is_none() && shardings().all(|it| it.halo.is_none())
        {
            reason += &format!("; {BOUNDED_HINT}");
        }
        Some(Collective { pattern, mesh, reason })
    }
}

/// The start of the reason for a move. Only some ops have no choice; the others run where the plan is cheapest.
fn describe(op: &Op) -> String {
    let what = match op {
        Op::Library(Library::Fft(fft)) if !fft.kind.is_trig() => return "`fft` needs".to_owned(),
        Op::Library(member) if member.axis_role() == AxisRole::Whole => {
            return format!("`{}` needs", member.name());
        }
        Op::Shard(_) => return "a pinned placement needs".to_owned(),
        Op::Gather(_) => return "a gather needs".to_owned(),
        Op::Scatter { .. } => return "a scatter needs".to_owned(),
        Op::Library(member) => &format!("`{}`", member.name()),
        Op::Reduce { .. } => "a reduction",
        Op::Scan { reduce_op, .. } => &format!("`{}`", reduce_op.running_name()),
        Op::Window(_) => "a slice or shift",
        Op::Split { .. } => "`split`",
        Op::Merge { .. } => "`merge`",
        Op::Loop(_) => "a loop",
        Op::Branch => "a branch",
        Op::Rename(_) => "what follows",
        _ => "an elementwise operation",
    };
    format!("{what} is planned with")
}
