//! The orders in which a chain of 1-D transforms can run: one class for each subset that is done.
//!
//! The placement search extracts these graphs itself, as the best order depends on all that follows.

use super::FFT_ORDER;
use super::graph::{self, Contents, Graph, Head, Saturated, Term};
use crate::Options;
use crate::walk::{self, PerValue};
use axloom_core::MeshShape;
use axloom_core::plan::{FftKind, Site};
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
    regions: Vec<(Site, Saturated)>,
}

pub fn transform_orders(function: &Function, options: &Options) -> Orders {
    let uses = walk::use_counts(function);
    let inner = walk::nodes(function).into_iter().flat_map(|(node, _)| &node.blocks);
    let mut orders = Orders::default();
    for block in std::iter::once(&function.body).chain(inner) {
        for chain in chains(block, &uses).iter().filter(|chain| chain.len() > 1) {
            orders.add(function, chain, options);
        }
    }
    orders
}

/// Runs of transforms that keep their dtype, in which nothing else uses what lies between two of them.
fn chains<'f>(block: &'f Block, uses: &PerValue<u32>) -> Vec<Vec<&'f Node>> {
    let mut chains: Vec<Vec<&Node>> = Vec::new();
    let mut open = FxHashMap::default();
    for node in &block.nodes {
        if matches!(
            node.op.as_fft(),
            Some(Fft { kind: FftKind::Forward | FftKind::Inverse | FftKind::Trig(_), .. })
        ) {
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

    fn add(&mut self, function: &Function, chain: &[&Node], options: &Options) {
        let (input, mut graph) = (chain[0].inputs[0], Graph::default());
        let leaf = graph
            .add(Term::new(Head::Leaf(input, function.ty(input).clone(), Contents::Data), &[]));
        let root = chain
            .iter()
            .fold(leaf, |class, node| graph.add(Term::new(Head::Op(node.op.clone()), &[class])));
        let saturated = graph::saturate(graph, |name| name == FFT_ORDER && options.allows(name));

        let graph = &saturated.graph;
        let ends = [graph.find(leaf), graph.find(root)];
        let tag = |class: Id| if ends.contains(&class) { 0 } else { usize::from(class) as u32 + 1 };
        let mut level = vec![ends[1]];
        for node in chain.iter().rev() {
            let (mut variants, mut below) = (Vec::new(), Vec::new());
            for (class, term) in level.iter().flat_map(|&c| graph[c].iter().map(move |t| (c, t))) {
                let Some(op) = term.op() else { continue };
                let child = graph.find(term.children[0]);
                variants.push(Variant { op: op.clone(), from: tag(child), to: tag(class) });
                below.push(child);
            }
            below.sort();
            below.dedup();
            level = below;
            self.variants.insert(node.outputs[0], variants);
        }
        self.regions.push((chain[0].site.clone(), saturated));
    }

    pub fn print(&self, mesh: &MeshShape) -> String {
        let print = |(site, graph): &(Site, Saturated)| {
            format!("// Equal orders of the transforms at {site}\n{}\n", graph.print(mesh, None))
        };
        self.regions.iter().map(print).collect()
    }
}
