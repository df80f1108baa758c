//! Differentiation. Each op has a forward rule, and each linear one has a transpose.
//!
//! A tangent or cotangent has the type of its value. The cotangent of a complex value is
//! ∂/∂re + i·∂/∂im, so the transpose of a product multiplies by the conjugate of the other factor.

mod activity;
mod agreement;
mod binomial;
mod control;
mod forward;
mod reductions;
mod replay;
mod reverse;
mod scans;
mod slopes;
mod transpose;

use crate::diagnostic::{Result, Span, bail, fault};
use crate::{Block, Builder, Derivative, Direction, Node, Rules, Value};
use axloom_core::Elementwise;
use forward::Forward;
use reverse::Backward;
use std::collections::{HashMap, HashSet};

/// Each derivative looks at all that follows its sources, and this bounds the sum of that.
const MOST_VISITS: usize = 32_000_000;

/// What the derivatives of one function must know of one another.
#[derive(Default)]
pub struct Derivatives {
    /// For each so far: the values strictly between its sources and its loss, and its results.
    earlier: Vec<(HashSet<Value>, Vec<Value>)>,
    /// Those taken inside a loop, for a source from outside it.
    in_loops: Vec<InLoop>,
    visits: usize,
}

struct InLoop {
    source: Value,
    /// What the loss takes from the steps before.
    carried: Vec<Value>,
    span: Span,
}

/// Where the nodes that may depend on `source` start. Values are numbered as they are made.
fn start_of(nodes: &[Node], source: Value) -> usize {
    nodes
        .iter()
        .rposition(|node| node.outputs.iter().any(|&output| output <= source))
        .map_or(0, |last| last + 1)
}

/// Makes new nodes cite a node's line, and count where both it and `outer` do.
fn set_context(build: &mut Builder, node: &Node, outer: Option<Value>) -> Result<()> {
    build.site = node.site.clone();
    build.mask = match (outer, build.attributes(node.outputs[0]).mask) {
        (Some(outer), Some(own)) if outer != own => {
            Some(build.binary(Elementwise::And, outer, own)?)
        }
        (outer, own) => own.or(outer),
    };
    Ok(())
}

impl Derivatives {
    /// Appends the nodes that stand for a derivative, and gives each of its outputs unless that is zero.
    pub fn expand(
        &mut self,
        build: &mut Builder,
        rules: &mut dyn Rules,
        derivative: &Derivative,
        inputs: &[Value],
    ) -> Result<Vec<Option<Value>>> {
        let (seeded, rest) = inputs.split_at(derivative.seeds);
        let (seeds, wanted) = rest.split_at(derivative.seeds);
        let (sources, ends) = match derivative.direction {
            Direction::Forward => (seeded, wanted),
            Direction::Reverse => (wanted, seeded),
        };
        let Some(&first) = sources.iter().min() else { return Ok(vec![None; wanted.len()]) };
        let split = |block: &mut Block| block.nodes.split_off(start_of(&block.nodes, first));
        let mut tails: Vec<Vec<Node>> = build.open.iter_mut().map(split).collect();
        self.visits += tails.iter().map(|nodes| size_of_all(nodes)).sum::<usize>();
        if self.visits > MOST_VISITS {
            bail!(
                "the derivatives of the program look at more than the limit of {MOST_VISITS} operations"
            );
        }
        let mut varied: HashSet<Value> = sources.iter().copied().collect();
        tails.iter().for_each(|nodes| activity::vary(build, nodes, &mut varied));
        let mut useful: HashSet<Value> = ends.iter().copied().collect();
        tails.iter().rev().for_each(|nodes| activity::serve(build, nodes, &mut useful));
        self.check_nesting(sources, &useful)?;
        self.watch_loops(build, sources, &useful, derivative.span);
        let mut between: HashSet<Value> = varied.intersection(&useful).copied().collect();

        build.enter(Block::default());
        let (active, mask) = (&mut between.clone(), build.mask);
        let mut seeds = seeded.iter().zip(seeds);
        let found = match derivative.direction {
            Direction::Forward => {
                let mut pass = Forward { build, active, tangents: HashMap::new(), mask };
                seeds.try_for_each(|(&value, &seed)| pass.accumulate(value, seed))?;
                tails.iter().try_for_each(|nodes| pass.run(nodes))?;
                pass.tangents
            }
            Direction::Reverse => {
                let mut pass =
                    Backward { build, rules, active, cotangents: HashMap::new(), sources, mask };
                for (&value, &seed) in seeds {
                    let seed = pass.build.broadcast(seed, &pass.build.shape(value))?;
                    pass.accumulate(value, seed)?;
                }
                tails.iter_mut().rev().try_for_each(|nodes| pass.run(nodes))?;
                pass.cotangents
            }
        };
        let results = Vec::from_iter(wanted.iter().map(|value| found.get(value).copied()));
        let appended = build.close(Vec::new()).nodes;
        build.open.iter_mut().zip(tails).for_each(|(block, tail)| block.nodes.extend(tail));
        build.nodes().extend(appended);

        for end in sources.iter().chain(ends) {
            between.remove(end);
        }
        self.earlier.push((between, results.iter().flatten().copied().collect()));
        Ok(results)
    }

    /// An inner gradient depends on such a source only by the accident of how rules are written.
    fn check_nesting(&self, sources: &[Value], useful: &HashSet<Value>) -> Result<()> {
        let crosses = |(between, results): &(HashSet<Value>, Vec<Value>)| {
            results.iter().any(|result| useful.contains(result))
                && sources.iter().any(|source| between.contains(source))
        };
        if self.earlier.iter().any(crosses) {
            let fault = fault!(
                "a source of this gradient lies between the source and the loss of an inner gradient"
            );
            return Err(fault
                .help("take it for the inner gradient's source, or for an earlier value")
                .into());
        }
        Ok(())
    }

    fn watch_loops(
        &mut self,
        build: &Builder,
        sources: &[Value],
        useful: &HashSet<Value>,
        span: Span,
    ) {
        for &source in sources {
            let inner = build.open[1..]
                .iter()
                .filter(|block| block.params.first().is_some_and(|&first| first > source));
            let carried: Vec<Value> = inner
                .flat_map(|block| &block.params)
                .filter(|param| useful.contains(param))
                .copied()
                .collect();
            if !carried.is_empty() {
                self.in_loops.push(InLoop { source, carried, span });
            }
        }
    }

    /// Call it after each loop. A gradient inside one sees its own step alone, which is all there
    /// is unless the source also acts through the steps before.
    pub fn check_closed_loop(&mut self, build: &Builder) -> Result<()> {
        let closed =
            build.open.last().and_then(|block| block.nodes.last()?.blocks.first()?.params.first());
        self.in_loops.retain(|gradient| Some(&gradient.source) < closed);
        for InLoop { source, carried, span } in &self.in_loops {
            let mut varied = HashSet::from([*source]);
            for block in &build.open {
                activity::vary(build, &block.nodes[start_of(&block.nodes, *source)..], &mut varied);
            }
            if carried.iter().any(|param| varied.contains(param)) {
                let fault = fault!(*span => "this gradient is inside a loop, and its source also acts through what the loop carries");
                let help = "take it after the loop; or, to hold the earlier steps fixed, copy the source inside the loop with `let w = w;`";
                return Err(fault.help(help).into());
            }
        }
        if build.open.len() == 1 {
            self.in_loops.clear();
        }
        Ok(())
    }
}

/// How many nodes there are, with those in their blocks.
fn size_of_all(nodes: &[Node]) -> usize {
    nodes.len()
        + nodes.iter().flat_map(|node| &node.blocks).map(|it| size_of_all(&it.nodes)).sum::<usize>()
}
