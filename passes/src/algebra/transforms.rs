//! The orders in which a chain of 1-D transforms can run: one class for each subset that is done.

use super::{Algebra, Head, rewrites};
use crate::term::{self, Term};
use crate::walk::{self, PerValue};
use axloom_core::plan::FftKind;
use axloom_ir::library::Fft;
use axloom_ir::{Block, Function, Node, Op, Value};
use egg::Id;
use rustc_hash::FxHashMap;

const LONGEST_CHAIN: usize = 5;

/// One transform that a link of a chain may be. Neighbouring links must agree on the class between
/// them; the chain's two ends are class 0.
#[derive(Clone, Debug)]
pub struct Variant {
    pub op: Op,
    pub from: u32,
    pub to: u32,
}

#[derive(Default)]
pub struct Orders {
    variants: FxHashMap<Value, Vec<Variant>>,
    regions: Vec<(String, Algebra)>,
}

pub fn transform_orders(function: &Function, without: &[String]) -> Orders {
    let uses = walk::use_counts(function);
    let inner = walk::nodes(function).into_iter().flat_map(|(node, _)| &node.blocks);
    let mut orders = Orders::default();
    for block in std::iter::once(&function.body).chain(inner) {
        for chain in chains(block, &uses).iter().filter(|chain| chain.len() > 1) {
            orders.add(function, chain, without);
        }
    }
    orders
}

/// Runs of complex transforms, in which nothing else uses what lies between two of them.
fn chains<'f>(block: &'f Block, uses: &PerValue<u32>) -> Vec<Vec<&'f Node>> {
    let mut chains: Vec<Vec<&Node>> = Vec::new();
    let mut open = FxHashMap::default();
    for node in &block.nodes {
        if matches!(node.op.as_fft(), Some(Fft { kind: FftKind::Forward | FftKind::Inverse, .. })) {
            let chain = open.remove(&node.inputs[0]).unwrap_or_else(|| {
                chains.push(Vec::new());
                chains.len() - 1
            });
            chains[chain].push(node);
            if uses[node.outputs[0]] == 1 && chains[chain].len() < LONGEST_CHAIN {
                open.insert(node.outputs[0], chain);
            }
        }
    }
    chains
}

impl Orders {
    /// What the node that defines `output` may be instead; `None` if it has to stay as it is.
    pub fn variants(&self, output: Value) -> Option<&[Variant]> {
        self.variants.get(&output).map(Vec::as_slice)
    }

    fn add(&mut self, function: &Function, chain: &[&Node], without: &[String]) {
        let input = chain[0].inputs[0];
        let shape = &function.ty(input).shape;
        let mut egraph = Algebra::default();
        let leaf = egraph.add(Term::new(Head::Leaf(input, shape.clone()), &[]));
        let mut root = leaf;
        for node in chain {
            if let Some(Fft { axis, kind, .. }) = node.op.as_fft() {
                root = egraph.add(Term::new(Head::Fft(axis.clone(), *kind), &[root]));
            }
        }
        let stop = rewrites::saturate(&mut egraph, without);

        let ends = [egraph.find(leaf), egraph.find(root)];
        let tag = |class: Id| if ends.contains(&class) { 0 } else { usize::from(class) as u32 + 1 };
        let mut level = vec![ends[1]];
        for node in chain.iter().rev() {
            let (mut variants, mut below) = (Vec::new(), Vec::new());
            for (class, term) in level.iter().flat_map(|&c| egraph[c].iter().map(move |t| (c, t))) {
                let Head::Fft(axis, kind) = term.head.clone() else { continue };
                let (len, child) = (shape.size(&axis).unwrap_or(0), egraph.find(term.children[0]));
                let op = Op::fft(Fft { axis, kind, len });
                variants.push(Variant { op, from: tag(child), to: tag(class) });
                below.push(child);
            }
            below.sort();
            below.dedup();
            level = below;
            self.variants.insert(node.outputs[0], variants);
        }
        self.regions.push((format!("the transforms at {} ({stop})", chain[0].site), egraph));
    }

    pub fn print(&self) -> String {
        let spell = |_, term: &Term<Head>| match &term.head {
            Head::Fft(axis, FftKind::Inverse) => (format!("ifft {axis}"), String::new()),
            Head::Fft(axis, _) => (format!("fft {axis}"), String::new()),
            _ => ("input".to_owned(), String::new()),
        };
        let print = |(title, egraph): &(String, Algebra)| {
            let axes = |shape: &axloom_ir::Shape| format!("{:?}", Vec::from_iter(shape.names()));
            format!("// Equal orders of {title}\n{}\n", term::print(egraph, axes, spell))
        };
        self.regions.iter().map(print).collect()
    }
}
