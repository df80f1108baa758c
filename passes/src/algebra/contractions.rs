//! Puts a product of several tensors in the order that takes least arithmetic.

use super::{Algebra, Head, joint_shape, rewrites};
use crate::term::Term;
use crate::walk::{self, PerValue};
use axloom_core::Elementwise;
use axloom_ir::{Axes, Block, Function, Node, Op, Value};
use egg::{CostFunction, Extractor, Id, RecExpr};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

const MOST_FACTORS: usize = 5;
/// The order as written is likely to suit the placements, so another must win clearly.
const LEAST_GAIN: f64 = 2.0;

/// Leaves the products that it replaced for dead-code removal.
pub fn reorder_contractions(function: &mut Function, without: &[String]) -> Result<(), String> {
    let uses = walk::use_counts(function);
    let mut body = std::mem::take(&mut function.body);
    reorder_in(&mut body, function, &uses, without)?;
    function.body = body;
    Ok(())
}

fn reorder_in(
    block: &mut Block,
    function: &mut Function,
    uses: &PerValue<u32>,
    without: &[String],
) -> Result<(), String> {
    // Products that only one node uses, so that regrouping them repeats no work.
    let mut private = FxHashMap::default();
    for mut node in std::mem::take(&mut block.nodes) {
        for inner in &mut node.blocks {
            reorder_in(inner, function, uses, without)?;
        }
        let (output, mut nodes) = (node.outputs[0], vec![node]);
        if nodes[0].op.as_product().is_some()
            && let Some(better) = Region::new(function, &private).better(&nodes[0], without)
        {
            nodes = instantiate(&better, &nodes[0], function)?;
        }
        for node in &nodes {
            let is_private = node.outputs[0] != output || uses[output] == 1;
            if is_private && summed_axes(node, function).is_some() {
                private.insert(node.outputs[0], node.clone());
            }
        }
        block.nodes.append(&mut nodes);
    }
    Ok(())
}

/// What a product of two tensors of one dtype sums over.
fn summed_axes(node: &Node, function: &Function) -> Option<Axes> {
    let dtype = |k: usize| function.ty(node.inputs[k]).dtype;
    match &node.op {
        Op::Map(Elementwise::Mul) if dtype(0) == dtype(1) => Some(Axes::new()),
        op => op.as_product().cloned(),
    }
}

struct Region<'f> {
    function: &'f Function,
    private: &'f FxHashMap<Value, Node>,
    egraph: Algebra,
    factors: usize,
    written_cost: f64,
}

impl<'f> Region<'f> {
    fn new(function: &'f Function, private: &'f FxHashMap<Value, Node>) -> Region<'f> {
        Region { function, private, egraph: Algebra::default(), factors: 1, written_cost: 0.0 }
    }

    fn better(mut self, root: &Node, without: &[String]) -> Option<RecExpr<Term<Head>>> {
        root.inputs.iter().find(|input| self.private.contains_key(input))?;
        let class = self.add(root);
        rewrites::saturate(&mut self.egraph, without);
        let (cost, best) = Extractor::new(&self.egraph, Arithmetic(&self.egraph)).find_best(class);
        (LEAST_GAIN * cost < self.written_cost).then_some(best)
    }

    fn add(&mut self, node: &Node) -> Id {
        self.factors += 1;
        let children = [0, 1].map(|k| match self.private.get(&node.inputs[k]) {
            Some(inner) if self.factors < MOST_FACTORS => self.add(inner),
            _ => {
                let shape = self.function.ty(node.inputs[k]).shape.clone();
                self.egraph.add(Term::new(Head::Leaf(node.inputs[k], shape), &[]))
            }
        });
        let mut summed = summed_axes(node, self.function).unwrap_or_default();
        summed.sort();
        self.written_cost += joint_shape(&self.egraph, &children).elements() as f64;
        self.egraph.add(Term::new(Head::Product(summed), &children))
    }
}

/// Counts multiplications. A region is a tree, so nothing is shared.
struct Arithmetic<'e>(&'e Algebra);

impl CostFunction<Term<Head>> for Arithmetic<'_> {
    type Cost = f64;

    fn cost<C: FnMut(Id) -> f64>(&mut self, node: &Term<Head>, mut costs: C) -> f64 {
        let below: f64 = node.children.iter().map(|&child| costs(child)).sum();
        below + joint_shape(self.0, &node.children).elements() as f64
    }
}

/// The nodes of `form`, the last of which defines the output of `root`.
fn instantiate(
    form: &RecExpr<Term<Head>>,
    root: &Node,
    function: &mut Function,
) -> Result<Vec<Node>, String> {
    let (mut values, mut nodes) = (Vec::new(), Vec::new());
    for term in form.as_ref() {
        let op = match &term.head {
            Head::Leaf(value, _) => {
                values.push(*value);
                continue;
            }
            Head::Product(summed) if !summed.is_empty() => Op::product(summed.clone()),
            _ => Op::Map(Elementwise::Mul),
        };
        let inputs: SmallVec<[Value; 3]> =
            term.children.iter().map(|&child| values[usize::from(child)]).collect();
        let ty = op.result(&[function.ty(inputs[0]), function.ty(inputs[1])])?;
        let is_root = values.len() + 1 == form.as_ref().len();
        let output = if is_root { root.outputs[0] } else { function.new_value(ty) };
        values.push(output);
        nodes.push(Node { op, inputs, outputs: smallvec![output], ..root.clone() });
    }
    Ok(nodes)
}
