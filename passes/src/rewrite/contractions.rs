//! Puts a product of several tensors in the order that takes least arithmetic.

use super::CONTRACTION_ORDER;
use super::editor::{Built, Editor};
use super::graph::{self, Contents, Graph, Head, Term, apply_op};
use axloom_core::Elementwise;
use axloom_ir::{Axes, Block, Node, Op, Shape, Value};
use egg::{CostFunction, Extractor, Id};
use rustc_hash::FxHashMap;

const MOST_FACTORS: usize = 5;
/// The order as written is likely to suit the placements, so another must win clearly.
const LEAST_GAIN: f64 = 2.0;

/// What a product of two tensors sums over.
fn summed_axes(op: &Op) -> Option<Axes> {
    if *op == Op::Map(Elementwise::Mul) { Some(Axes::new()) } else { op.as_product().cloned() }
}

fn product(summed: Axes) -> Op {
    if summed.is_empty() { Op::Map(Elementwise::Mul) } else { Op::product(summed) }
}

/// `(a · b) · c` is `a · (b · c)`, with each axis summed as soon as no other factor has it.
pub fn regroup(graph: &mut Graph, outer: &Term) -> Vec<Id> {
    let Some(outer_axes) = outer.op().and_then(summed_axes) else { return Vec::new() };
    let sorted = |graph: &mut Graph, summed: Axes, factors: [Id; 2]| {
        let mut factors = factors.map(|factor| graph.find(factor));
        factors.sort();
        apply_op(graph, product(summed), &factors)
    };
    let mut equal = Vec::new();
    for side in 0..2 {
        let c = outer.children[1 - side];
        for inner in graph[outer.children[side]].nodes.clone() {
            let Some(inner_axes) = inner.op().and_then(summed_axes) else { continue };
            // The same name in `c` would be another axis, which the inner sum must not capture.
            if inner_axes.iter().any(|axis| graph[c].data.ty.shape.has(axis)) {
                continue;
            }
            let mut summed: Axes = outer_axes.iter().chain(&inner_axes).cloned().collect();
            summed.sort();
            for (a, b) in [(0, 1), (1, 0)].map(|(a, b)| (inner.children[a], inner.children[b])) {
                let has = |class: Id, axis| graph[class].data.ty.shape.has(axis);
                let (late, early): (Vec<_>, Vec<_>) = summed.iter().partition(|&x| has(a, x));
                // `a` may keep the sum from overflowing, so it leaves only one that is a product.
                if early.iter().all(|&x| has(b, x) && has(c, x)) {
                    let [late, early] =
                        [late, early].map(|axes| axes.into_iter().cloned().collect());
                    let first = sorted(graph, early, [b, c]);
                    equal.extend(first.and_then(|first| sorted(graph, late, [a, first])));
                }
            }
        }
    }
    equal
}

pub fn reorder(editor: &mut Editor) -> Built<()> {
    editor.rebuild(reorder_in)
}

fn reorder_in<'f>(editor: &mut Editor<'f>, block: &'f Block) -> Built<Vec<Value>> {
    // Products that only one node uses, so that regrouping them repeats no work.
    let mut private = FxHashMap::default();
    for node in &block.nodes {
        let (output, start) = (node.outputs[0], editor.nodes.len());
        editor.site = node.site.clone();
        let region = Region {
            editor,
            private: &private,
            graph: Graph::default(),
            factors: 1,
            written_cost: 0.0,
        };
        if let Some(better) = region.better(node) {
            editor.fire();
            graph::instantiate(editor, &better)?;
            // The last node is the root, which later products must still find under its old number.
            editor.nodes.last_mut().into_iter().for_each(|root| root.outputs[0] = output);
        } else {
            let blocks = node
                .blocks
                .iter()
                .map(|it| editor.block(it.params.clone(), |editor| reorder_in(editor, it)));
            let blocks = blocks.collect::<Built<_>>()?;
            editor.push(node.op.clone(), &node.inputs, &node.outputs, blocks);
        }
        for node in &editor.nodes[start..] {
            let is_private = node.outputs[0] != output || editor.source.uses[output] == 1;
            let dtype = |k: usize| editor.ty(node.inputs[k]).dtype;
            if is_private && summed_axes(&node.op).is_some() && dtype(0) == dtype(1) {
                private.insert(node.outputs[0], node.clone());
            }
        }
    }
    Ok(block.results.clone())
}

struct Region<'a, 'f> {
    editor: &'a Editor<'f>,
    private: &'a FxHashMap<Value, Node>,
    graph: Graph,
    factors: usize,
    written_cost: f64,
}

impl Region<'_, '_> {
    fn better(mut self, root: &Node) -> Option<egg::RecExpr<Term>> {
        root.op.as_product()?;
        root.inputs.iter().find(|input| self.private.contains_key(input))?;
        let class = self.add(root)?;
        let graph = graph::saturate(self.graph, |name| name == CONTRACTION_ORDER).graph;
        let (cost, best) = Extractor::new(&graph, Arithmetic(&graph)).find_best(class);
        (LEAST_GAIN * cost < self.written_cost).then_some(best)
    }

    fn add(&mut self, node: &Node) -> Option<Id> {
        self.factors += 1;
        let [left, right] = [0, 1].map(|k| match self.private.get(&node.inputs[k]) {
            Some(inner) if self.factors < MOST_FACTORS => self.add(inner),
            _ => {
                let ty = self.editor.ty(node.inputs[k]).clone();
                graph::apply(&mut self.graph, &Head::Leaf(node.inputs[k], ty, Contents::Data), &[])
            }
        });
        let (children, mut summed) = ([left?, right?], summed_axes(&node.op)?);
        summed.sort();
        self.written_cost += points(&self.graph, &children);
        apply_op(&mut self.graph, product(summed), &children)
    }
}

fn points(graph: &Graph, classes: &[Id]) -> f64 {
    let axes = classes.iter().flat_map(|&class| graph[class].data.ty.shape.axes());
    axes.cloned().collect::<Shape>().elements() as f64
}

/// Counts multiplications. A region is a tree, so nothing is shared.
struct Arithmetic<'g>(&'g Graph);

impl CostFunction<Term> for Arithmetic<'_> {
    type Cost = f64;

    fn cost<C: FnMut(Id) -> f64>(&mut self, term: &Term, mut costs: C) -> f64 {
        let below: f64 = term.children.iter().map(|&child| costs(child)).sum();
        below + points(self.0, &term.children)
    }
}
