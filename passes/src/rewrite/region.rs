//! Cuts a function into regions of linear ops, saturates each, and takes its cheapest form.

use super::editor::{Built, Editor, Source, after, before};
use super::extract::{Boundary, Extractor, Surroundings};
use super::graph::{self, Contents, Graph, Head, Machine, Term, apply, apply_op};
use super::splice::Finder;
use super::{Action, CONTRACTION_ORDER, FFT_ORDER, Form, REWRITES, applied};
use crate::Options;
use crate::placement::{Pricer, Solution};
use crate::walk::{self, PerValue};
use axloom_core::Elementwise::{Add, Div, Mul, Neg, Select, Sub};
use axloom_core::ReduceOp;
use axloom_core::ScatterOp;
use axloom_core::plan::Site;
use axloom_ir::library::Fft;
use axloom_ir::{Axis, Block, Node, Op, Reindex, Value};
use egg::{Id, RecExpr};
use rustc_hash::FxHashMap;

const MOST_OPS: usize = 64;
/// Regions are saturated until they have had this many e-nodes in all.
const MOST_NODES_IN_ALL: usize = 40_000;
/// Another form changes the rounding, so it must cost no more than this share of the written one.
const MOST_SHARE: f64 = 0.95;

/// For each axis of a value, its name in a region, which is the name that it has at the root.
pub type Names = Vec<(Axis, Axis)>;

/// The names of a renaming's input, given those of its output.
pub fn names_before(pairs: &[(Axis, Axis)], names: &Names) -> Names {
    let mut names =
        Names::from_iter(names.iter().map(|(own, name)| (before(pairs, own), name.clone())));
    names.sort();
    names
}

/// The form in which each region is the cheapest that its e-graph has, if that is another. `solution`
/// places `form`, and so says where the regions' operands lie and where their results must go.
pub fn choose_forms(
    form: &Form,
    solution: &mut Solution,
    surroundings: Surroundings,
    options: &Options,
    mut listing: Option<&mut String>,
) -> Built<Option<Form>> {
    let function = &form.function;
    if !walk::nodes(function).iter().any(|(node, _)| is_seed(&node.op)) {
        return Ok(None);
    }
    let mut editor = Editor::new(form, "");
    let source = editor.source.clone();
    let mut regions =
        Regions { roots: PerValue::new(function.values.len(), None), seeds: FxHashMap::default() };
    regions.cut(&source, &function.body);
    let boundary = Boundary::new(function, solution, surroundings);
    let mut pricer = Pricer::new(form, std::mem::take(&mut solution.layouts));
    let machine = Machine {
        devices: function.mesh.devices() as u64,
        shares_lines: options.target.whole_transforms,
    };
    let is_allowed = |name: &str| options.allows(name) && name != CONTRACTION_ORDER;
    let mut budget = MOST_NODES_IN_ALL;
    editor.replace(|editor, node| {
        let root = node.outputs[0];
        let Some(site) = regions.seeds.get(&root).filter(|_| budget > 0) else { return Ok(None) };
        let graph = Graph::new(machine.clone());
        let mut builder = Builder {
            source: &source,
            regions: &regions,
            root,
            graph,
            known: FxHashMap::default(),
        };
        let names =
            function.ty(root).shape.names().map(|axis| (axis.clone(), axis.clone())).collect();
        let Some(class) = builder.add(root, &names, root) else { return Ok(None) };
        let written = builder.graph;
        let all = graph::saturate(written.clone(), is_allowed);
        budget = budget.saturating_sub(all.graph.total_size());
        let may_gain = |name: &&str| {
            REWRITES
                .iter()
                .any(|rule| rule.name == *name && matches!(rule.action, Action::Terms(_)))
        };
        if !all.fired.iter().any(may_gain) {
            return Ok(None);
        }
        let mut cheapest = |graph: &Graph| {
            Extractor::new(graph, &mut pricer, &boundary, options.random_plan).cheapest(class, root)
        };
        let reordered =
            graph::saturate(written.clone(), |name| name == FFT_ORDER && is_allowed(name));
        let usual = cheapest(&reordered.graph).map_or(f64::INFINITY, |it| it.0);
        let is_better = |it: &(f64, _)| it.0 < MOST_SHARE * usual || options.random_plan.is_some();
        let best = cheapest(&all.graph).filter(is_better).map(|it| it.1);
        if let Some(text) = &mut listing {
            **text += &format!(
                "// Equal forms of {root}, at {site}\n{}\n",
                all.print(&function.mesh, best.as_ref())
            );
        }
        let Some(best) = best else { return Ok(None) };
        let rules = needed_rules(&written, class, all.fired, &best);
        editor.applied.extend(rules.iter().map(|name| applied(name, site)));
        editor.site = site.clone();
        graph::instantiate(editor, &best).map(Some)
    })?;
    solution.layouts = pricer.into_layouts();
    editor.finish()
}

/// The rules without which the written terms don't lead to `form`.
fn needed_rules(
    written: &Graph,
    class: Id,
    mut rules: Vec<&'static str>,
    form: &RecExpr<Term>,
) -> Vec<&'static str> {
    for rule in rules.clone().into_iter().rev() {
        let graph =
            graph::saturate(written.clone(), |name| name != rule && rules.contains(&name)).graph;
        if graph.lookup_expr(form) == Some(graph.find(class)) {
            rules.retain(|&other| other != rule);
        }
    }
    rules
}

/// Whether any rule starts from an op.
fn is_seed(op: &Op) -> bool {
    op.as_fft().is_some() || matches!(op, Op::Scatter { scatter_op: ScatterOp::Add, .. })
}

/// Whether the rules can move a node, or move anything past it.
fn is_linear(source: &Source, node: &Node) -> bool {
    let ty = |value: Value| source.function.ty(value);
    let output = node.outputs[0];
    let is_factor = |k: usize| ty(node.inputs[k]).shape.rank() < ty(output).shape.rank();
    ty(output).dtype.is_inexact()
        && ty(output).shape.elements() > 0
        && !source.is_generated(output)
        && match &node.op {
            Op::Rename(_) | Op::Window(_) | Op::Map(Add | Sub | Neg) => true,
            Op::Reduce { reduce_op, .. } => *reduce_op == ReduceOp::Sum,
            Op::Map(Mul) => is_factor(0) || is_factor(1),
            Op::Map(Div) => is_factor(1),
            Op::Map(Select) => {
                source.is_generated(node.inputs[0]) && ty(node.inputs[0]).shape.rank() == 1
            }
            Op::Scatter { scatter_op, .. } => {
                let before = source.definitions[node.inputs[0]];
                *scatter_op == ScatterOp::Add
                    && (source.is_zero(node.inputs[0])
                        || before.is_some_and(|it| {
                            matches!(it.op, Op::Scatter { scatter_op: ScatterOp::Add, .. })
                        }))
            }
            op if op.as_product().is_some() => node.inputs.iter().any(|&it| {
                source.definitions[it]
                    .is_some_and(|it| matches!(it.op, Op::Rename(_)) || it.op.as_fft().is_some())
            }),
            op => op.as_fft().is_some(),
        }
}

/// A region is a linear op, and those before it whose values nothing outside the region uses.
struct Regions {
    /// The root of the region that has each value.
    roots: PerValue<Option<Value>>,
    /// For the roots of the regions that have a seed, the site of the last one.
    seeds: FxHashMap<Value, Site>,
}

impl Regions {
    fn cut(&mut self, source: &Source, block: &Block) {
        // How often each region uses each value, and how many ops it has.
        let mut uses = FxHashMap::<Value, (Value, u32)>::default();
        let mut sizes = FxHashMap::<Value, usize>::default();
        for node in block.nodes.iter().rev() {
            node.blocks.iter().for_each(|inner| self.cut(source, inner));
            let output = node.outputs[0];
            if !is_linear(source, node) {
                continue;
            }
            let user = uses
                .get(&output)
                .filter(|it| it.1 == source.uses[output] && sizes[&it.0] < MOST_OPS);
            let root = user.map_or(output, |it| it.0);
            self.roots[output] = Some(root);
            *sizes.entry(root).or_default() += 1;
            if is_seed(&node.op) {
                self.seeds.entry(root).or_insert_with(|| node.site.clone());
            }
            for &input in &node.inputs {
                let user = uses.entry(input).or_insert((root, 0));
                user.1 += u32::from(user.0 == root);
            }
        }
    }
}

/// Writes a region as terms. Renamings sink to the leaves, so that no rule has to pass one.
struct Builder<'a, 'f> {
    source: &'a Source<'f>,
    regions: &'a Regions,
    root: Value,
    graph: Graph,
    known: FxHashMap<(Value, Names, Value), Id>,
}

impl Builder<'_, '_> {
    /// The class of a value that the region with the root `user` uses.
    fn add(&mut self, value: Value, names: &Names, user: Value) -> Option<Id> {
        let key = (value, names.clone(), user);
        if let Some(&class) = self.known.get(&key) {
            return Some(class);
        }
        let class = if self.regions.roots[value] == Some(user) {
            self.definition(value, names, user)?
        } else {
            let leaf = self.leaf(value, names)?;
            // A shared transform is there to be used, but going back to its input may still cost less.
            if user == self.root && self.regions.seeds.contains_key(&value) {
                let again = self.definition(value, names, value)?;
                self.graph.union(again, leaf);
            }
            leaf
        };
        self.known.insert(key, class);
        Some(class)
    }

    fn leaf(&mut self, value: Value, names: &Names) -> Option<Id> {
        let contents = match self.source.is_generated(value) {
            true if self.source.is_zero(value) => Contents::Zeros,
            true => Contents::Generated,
            false => Contents::Data,
        };
        let ty = self.source.function.ty(value).clone();
        let leaf = apply(&mut self.graph, &Head::Leaf(value, ty, contents), &[])?;
        let pairs = Vec::from_iter(names.iter().filter(|(own, name)| own != name).cloned());
        if pairs.is_empty() {
            Some(leaf)
        } else {
            apply_op(&mut self.graph, Op::Rename(pairs), &[leaf])
        }
    }

    /// Windows along one axis each, so that each can move by itself.
    fn windows(&mut self, class: Id, reads: impl IntoIterator<Item = Reindex>) -> Option<Id> {
        let mut reads = reads.into_iter();
        reads.try_fold(class, |class, read| {
            apply_op(&mut self.graph, Op::Window(vec![read]), &[class])
        })
    }

    fn definition(&mut self, value: Value, names: &Names, region: Value) -> Option<Id> {
        let (source, regions) = (self.source, self.regions);
        let node = source.definitions[value]?;
        if let Op::Rename(pairs) = &node.op {
            return self.add(node.inputs[0], &names_before(pairs, names), region);
        }
        let finder = Finder { source, is_inside: &|value| regions.roots[value] == Some(region) };
        if let Some((splice, input)) = finder.splice(value, names) {
            let class = self.add(input.value, &input.names, region)?;
            let class = self.windows(class, input.reads)?;
            return apply(&mut self.graph, &Head::Splice(splice), &[class]);
        }
        // An axis that the op takes away needs a name that no other has.
        let mut all = names.clone();
        for axis in node.inputs.iter().flat_map(|&input| source.function.ty(input).shape.names()) {
            if all.iter().all(|pair| pair.0 != *axis) {
                let is_taken = all.iter().any(|pair| pair.1 == *axis);
                let name = if is_taken {
                    Axis::new(&format!("{axis}'r{}", value.0))
                } else {
                    axis.clone()
                };
                all.push((axis.clone(), name));
            }
        }
        let name = |axis: &Axis| after(&all, axis);
        let mut children = Vec::new();
        for &input in &node.inputs {
            let own =
                source.function.ty(input).shape.names().map(|axis| (axis.clone(), name(axis)));
            children.push(self.add(input, &own.collect(), region)?);
        }
        let op = match &node.op {
            Op::Window(reads) => {
                let renamed = |read: &Reindex| Reindex { axis: name(&read.axis), ..read.clone() };
                return self.windows(children[0], reads.iter().map(renamed));
            }
            Op::Reduce { reduce_op, axes } => {
                Op::Reduce { reduce_op: *reduce_op, axes: axes.iter().map(name).collect() }
            }
            Op::Scatter { axes, scatter_op } => {
                Op::Scatter { axes: axes.iter().map(name).collect(), scatter_op: *scatter_op }
            }
            op if let Some(summed) = op.as_product() => {
                Op::product(summed.iter().map(name).collect())
            }
            op if let Some(fft) = op.as_fft() => {
                Op::fft(Fft { axis: name(&fft.axis), ..fft.clone() })
            }
            op => op.clone(),
        };
        apply_op(&mut self.graph, op, &children)
    }
}
