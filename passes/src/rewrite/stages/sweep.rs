//! Recognises a loop that goes once through the layers, and the stacks that it fills on its way.

use crate::rewrite::editor::Source;
use axloom_core::Elementwise::{Add, Sub};
use axloom_core::MeshAxes;
use axloom_ir::{Axis, Block, Node, Op, TripCount, Value};
use rustc_hash::FxHashSet;

/// An axis that the signature splits, and that a loop's counter goes through.
pub struct Layers {
    pub axis: Axis,
    pub size: u64,
    pub mesh: MeshAxes,
    /// How many stages there are.
    pub count: u64,
}

/// A loop that goes once through the layers.
pub struct Sweep {
    /// The carried values that count the layers, by their positions.
    pub counters: Vec<usize>,
    pub is_backward: bool,
    /// The counters, and the checks of them.
    pub indices: FxHashSet<Value>,
    /// The carried values that are only used at the current layer, by their positions, with that axis.
    pub stacks: Vec<(usize, Axis)>,
    /// Those values at each point of the body.
    pub versions: FxHashSet<Value>,
}

impl Sweep {
    pub fn of(source: &Source, node: &Node, layers: &Layers) -> Option<Sweep> {
        (node.op == Op::Loop(TripCount::Fixed(layers.size))).then_some(())?;
        let (body, last) = (&node.blocks[0], i128::from(layers.size) - 1);
        let int = |value: Value| {
            source.constant(value).filter(|_| source.function.ty(value).shape.rank() == 0)?.as_int()
        };
        let counts = |k: usize, op, first| {
            source.definitions[body.results[k]].is_some_and(|next| {
                (&next.op, int(node.inputs[k])) == (&Op::Map(op), Some(first))
                    && (next.inputs[0], int(next.inputs[1])) == (body.params[k], Some(1))
            })
        };
        let [up, down] = [(Add, 0), (Sub, last)].map(|(op, first)| {
            Vec::from_iter((0..body.params.len()).filter(|&k| counts(k, op, first)))
        });
        let (is_backward, counters) = if up.is_empty() { (true, down) } else { (false, up) };
        let mut indices = FxHashSet::from_iter(counters.iter().map(|&k| body.params[k]));
        for node in &body.nodes {
            if let Op::Check(kind) = &node.op
                && node.inputs.len() == 1
                && indices.contains(&node.inputs[0])
                && kind.range().is_some_and(|(least, most)| least <= 0 && most >= last)
            {
                indices.insert(node.outputs[0]);
            }
        }
        let mut sweep = Sweep {
            counters,
            is_backward,
            indices,
            stacks: Vec::new(),
            versions: FxHashSet::default(),
        };
        for k in 0..body.params.len() {
            sweep.add_stack(source, body, k, layers.size);
        }
        let is_layer = |node: &Node| {
            sweep
                .axis(source, node, layers.size)
                .is_some_and(|(_, axis)| axis.written() == layers.axis.written())
        };
        body.nodes.iter().any(is_layer).then_some(sweep)
    }

    /// The axis along which a gather or a scatter takes the current layer, and the position of that index.
    pub fn axis<'n>(
        &self,
        source: &Source,
        node: &'n Node,
        size: u64,
    ) -> Option<(usize, &'n Axis)> {
        let (Op::Gather(axes) | Op::Scatter { axes, .. }) = &node.op else { return None };
        let table = &source.function.ty(node.inputs[0]).shape;
        let is_free = |axis: &Axis| {
            node.inputs[1..].iter().all(|&it| !source.function.ty(it).shape.has(axis))
        };
        (1..).zip(axes).find(|&(k, axis)| {
            self.indices.contains(&node.inputs[k])
                && table.size(axis) == Some(size)
                && is_free(axis)
        })
    }

    fn add_stack(&mut self, source: &Source, body: &Block, k: usize, size: u64) -> Option<()> {
        let (mut versions, mut along) = (vec![body.params[k]], None);
        let mut uses = 1;
        for node in &body.nodes {
            if let Some((_, axis)) = self.axis(source, node, size)
                && versions.contains(&node.inputs[0])
                && *along.get_or_insert(axis) == axis
            {
                uses += 1;
                versions.extend(matches!(node.op, Op::Scatter { .. }).then_some(node.outputs[0]));
            }
        }
        let all: u32 = versions.iter().map(|&it| source.uses[it]).sum();
        (all == uses && versions.contains(&body.results[k])).then_some(())?;
        self.stacks.push((k, along?.clone()));
        self.versions.extend(versions);
        Some(())
    }
}
