//! Reverse-mode gradients, on the global IR while it is being built.
//!
//! A cotangent has the type of its value. That of a complex value is ∂/∂re + i·∂/∂im, so a
//! holomorphic function multiplies it by the conjugate of its slope.

mod activity;
mod agreement;
mod control;
mod elementwise;
mod linear;
mod products;
mod replay;

use crate::Span;
use crate::build::Builder;
use crate::diagnostic::{Result, fault};
use crate::ir::{Block, Node, Op, Value};
use axloom_core::{Combine, Elementwise};
use std::collections::{HashMap, HashSet};

/// What the gradients of one function must know of one another.
#[derive(Default)]
pub struct Gradients {
    /// For each so far: the values strictly between its sources and its loss, and its results.
    earlier: Vec<(HashSet<Value>, Vec<Value>)>,
    /// Those taken inside a loop, for a source from outside it.
    in_loops: Vec<InLoop>,
}

struct InLoop {
    source: Value,
    /// What the loss takes from the steps before.
    carried: Vec<Value>,
    span: Span,
}

/// One backward pass over one block.
struct Backward<'b> {
    build: &'b mut Builder,
    /// The values that depend on a source, and that the loss depends on.
    active: &'b mut HashSet<Value>,
    cotangents: HashMap<Value, Value>,
    /// The values whose cotangents are asked for.
    sources: &'b [Value],
    /// The mapped indices for which the gradient itself is taken, if it is under a mapped condition.
    mask: Option<Value>,
}

/// Where the nodes that may depend on `source` start. Values are numbered as they are made.
fn start_of(nodes: &[Node], source: Value) -> usize {
    nodes
        .iter()
        .rposition(|node| node.outputs.iter().any(|&output| output <= source))
        .map_or(0, |last| last + 1)
}

impl Gradients {
    /// Appends the backward pass, and gives each source's gradient unless it is zero. A seed is a
    /// value and something that broadcasts with it, as its cotangent.
    pub fn pull_back(
        &mut self,
        build: &mut Builder,
        seeds: &[(Value, Value)],
        sources: &[Value],
        span: Span,
    ) -> Result<Vec<Option<Value>>> {
        let Some(&first) = sources.iter().min() else { return Ok(Vec::new()) };
        let split = |block: &mut Block| block.nodes.split_off(start_of(&block.nodes, first));
        let mut tails: Vec<Vec<Node>> = build.open.iter_mut().map(split).collect();
        let mut varied: HashSet<Value> = sources.iter().copied().collect();
        tails.iter().for_each(|nodes| activity::vary(build, nodes, &mut varied));
        let mut useful: HashSet<Value> = seeds.iter().map(|(value, _)| *value).collect();
        tails.iter().rev().for_each(|nodes| activity::serve(build, nodes, &mut useful));
        self.check_nesting(sources, &useful)?;
        self.watch_loops(build, sources, &useful, span);
        let mut between: HashSet<Value> = varied.intersection(&useful).copied().collect();

        build.enter(Block::default());
        let (mut active, mask) = (between.clone(), build.mask);
        let mut backward =
            Backward { build, active: &mut active, cotangents: HashMap::new(), sources, mask };
        for &(value, cotangent) in seeds {
            let cotangent = backward.build.broadcast(cotangent, &backward.build.shape(value))?;
            backward.accumulate(value, cotangent)?;
        }
        tails.iter_mut().rev().try_for_each(|nodes| backward.run(nodes))?;
        let gradients: Vec<Option<Value>> =
            sources.iter().map(|source| backward.cotangents.get(source).copied()).collect();
        let appended = build.close(Vec::new()).nodes;
        build.open.iter_mut().zip(tails).for_each(|(block, tail)| block.nodes.extend(tail));
        build.nodes().extend(appended);

        for end in sources.iter().chain(seeds.iter().map(|(value, _)| value)) {
            between.remove(end);
        }
        self.earlier.push((between, gradients.iter().flatten().copied().collect()));
        Ok(gradients)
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

impl Backward<'_> {
    /// Passes cotangents back through some nodes. A loop among them may come to store more.
    fn run(&mut self, nodes: &mut Vec<Node>) -> Result<()> {
        let (site, mask) = (self.build.site.clone(), self.build.mask);
        let mut end = nodes.len();
        while end > 0 {
            end -= 1;
            let node = &nodes[end];
            if !node.outputs.iter().any(|output| self.cotangents.contains_key(output)) {
                continue;
            }
            let marks = self.build.marks(node.outputs[0]).clone();
            self.build.site = node.site.clone();
            self.build.mask = match (self.mask, marks.mask) {
                (Some(outer), Some(own)) if outer != own => {
                    Some(self.build.binary(Elementwise::And, outer, own)?)
                }
                (outer, own) => own.or(outer),
            };
            match node.op {
                _ if marks.stop => {}
                Op::Loop(trips) => {
                    let hoisted = agreement::hoist_compared_sums(self.build, &mut nodes[end]);
                    let before = self.through_loop(&mut nodes[end], trips, marks.checkpoint)?;
                    // The cotangents still have to pass through what was hoisted.
                    let place = end;
                    end += hoisted.len();
                    nodes.splice(place..place, hoisted.into_iter().chain(before));
                }
                Op::Branch => self.through_branch(node)?,
                _ if !node.inputs.iter().any(|input| self.active.contains(input)) => {}
                Op::Fft { .. } => end = self.through_ffts(&nodes[..=end])?,
                Op::Map(op) => self.through_map(op, node)?,
                _ => self.through_linear(node)?,
            }
        }
        (self.build.site, self.build.mask) = (site, mask);
        Ok(())
    }

    /// Adds to the cotangent of `value`, if it has one. `part` may have more axes, or fewer.
    fn accumulate(&mut self, value: Value, mut part: Value) -> Result<()> {
        if !self.active.contains(&value) {
            return Ok(());
        }
        let ty = self.build.ty(value);
        if !ty.dtype.is_complex() {
            part = self.build.unary(Elementwise::Real, part)?;
        }
        part = self.build.reduce_to(Combine::Sum, part, &ty.shape)?;
        part = self.build.cast(part, ty.dtype)?;
        let total = match self.cotangents.get(&value) {
            Some(&earlier) => self.build.binary(Elementwise::Add, earlier, part)?,
            None => self.build.broadcast(part, &ty.shape)?,
        };
        self.cotangents.insert(value, total);
        Ok(())
    }

    /// Adds what `part` makes, which it is asked for only if `value` has a cotangent.
    fn send(
        &mut self,
        value: Value,
        part: impl FnOnce(&mut Builder) -> Result<Value>,
    ) -> Result<()> {
        if !self.active.contains(&value) {
            return Ok(());
        }
        let part = part(self.build)?;
        self.accumulate(value, part)
    }

    /// As `send`, for a part that may be NaN at the mapped indices that do not take this side.
    fn send_masked(
        &mut self,
        value: Value,
        part: impl FnOnce(&mut Builder) -> Result<Value>,
    ) -> Result<()> {
        self.send(value, |build| part(build).and_then(|part| masked(build, part)))
    }

    fn cotangent_or_zeros(&mut self, value: Value) -> Result<Value> {
        self.cotangents
            .get(&value)
            .map_or_else(|| self.build.zeros(&self.build.ty(value)), |&cotangent| Ok(cotangent))
    }
}

/// With zeros at the mapped indices that do not count.
fn masked(build: &mut Builder, value: Value) -> Result<Value> {
    build.mask_of(value)?.map_or(Ok(value), |mask| build.only_where(mask, value))
}
