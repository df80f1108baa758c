//! Joins 1-D transforms into steps that each make one pass over memory.

use crate::order::Order;
use crate::placed::{Block, Kind, Node, Placed, Placement, Tensor};
use crate::walk::PerValue;
use axloom_core::gpu::TRANSFORM_BYTES;
use axloom_core::plan::FftKind;
use axloom_ir::library::Fft;
use axloom_ir::{Axis, Value};
use rustc_hash::FxHashMap;

/// Pencils across the innermost axis are taken this many at a time, to use whole cache lines.
const PENCILS: u64 = 8;

/// Afterwards no `Fft` op is left.
pub fn join_transforms(placed: &mut Placed) {
    let uses = placed.use_counts();
    let mut body = std::mem::take(&mut placed.body);
    join_in(&mut body, placed, &uses);
    placed.body = body;
}

fn stage(node: &Node) -> Option<Fft> {
    if let Kind::Op(op) = &node.kind { op.as_fft().cloned() } else { None }
}

fn join_in(block: &mut Block, placed: &mut Placed, uses: &PerValue<u32>) {
    let transformed =
        block.nodes.iter().filter_map(|node| Some((node.inputs.first()?, stage(node)?)));
    let next: FxHashMap<Value, _> = transformed.map(|(&input, stage)| (input, stage)).collect();
    // Runs of transforms with no move between them, by the value that they have reached.
    let mut open = FxHashMap::<Value, Vec<Node>>::default();
    for mut node in std::mem::take(&mut block.nodes) {
        node.blocks.iter_mut().for_each(|inner| join_in(inner, placed, uses));
        let Some(Fft { kind, .. }) = stage(&node) else {
            block.nodes.push(node);
            continue;
        };
        let output = node.outputs[0];
        let mut run = open.remove(&node.inputs[0]).unwrap_or_default();
        run.push(node);
        let goes_on = next.get(&output).is_some_and(|Fft { axis, kind: next_kind, .. }| {
            let is_new = run.iter().filter_map(stage).all(|done| done.axis != *axis);
            let is_real = stage(&run[0]).is_some_and(|first| first.kind == FftKind::RealForward);
            let fits = (*next_kind != FftKind::RealInverse || !is_real)
                && next_kind.is_trig() == kind.is_trig();
            is_new && fits && kind != FftKind::RealInverse && uses[output] == 1
        });
        if goes_on {
            open.insert(output, run);
        } else {
            block.nodes.extend(passes(&run, placed));
        }
    }
}

/// The steps for a run. Its complex transforms commute, so the inner axes can share a tile.
fn passes(run: &[Node], placed: &mut Placed) -> Vec<Node> {
    let (input, output) = (run[0].inputs[0], run[run.len() - 1].outputs[0]);
    let mut stages: Vec<_> = run.iter().filter_map(stage).collect();
    let ends_real = stages[stages.len() - 1].kind == FftKind::RealInverse;
    let complex =
        placed.tensor(if ends_real { run[run.len() - 1].inputs[0] } else { output }).clone();
    let order: Order = placed.placement(output).order.clone();
    let depth = |axis: &Axis| order.iter().rev().position(|other| other == axis);
    let is_complex = |kind: &FftKind| matches!(kind, FftKind::Forward | FftKind::Inverse);
    stages.sort_by_key(|Fft { axis, kind, .. }| (is_complex(kind), depth(axis)));

    let target = &placed.target;
    let most_bytes = if target.whole_transforms { TRANSFORM_BYTES } else { target.cache_bytes };
    let mut groups: Vec<Vec<Fft>> = Vec::new();
    for stage in stages {
        let tile_bytes = |group: &Vec<Fft>| {
            let axes = || group.iter().chain([&stage]).map(|stage| &stage.axis);
            let across = if axes().any(|axis| depth(axis) == Some(0)) { 1 } else { PENCILS };
            let sizes = axes().filter_map(|axis| complex.ty.shape.size(axis));
            sizes.fold(across * complex.ty.dtype.bytes() as u64, u64::saturating_mul)
        };
        match groups.last_mut() {
            Some(group) if tile_bytes(group) <= most_bytes => group.push(stage),
            _ => groups.push(vec![stage]),
        }
    }
    if ends_real {
        groups.reverse();
        groups.iter_mut().for_each(|group| group.reverse());
    }

    let between = Tensor {
        placement: complex.placement.map(|placement| Placement { order, ..placement }),
        ..complex
    };
    let (count, mut from) = (groups.len(), input);
    let steps = groups.into_iter().enumerate().map(|(position, group)| {
        let to = if position + 1 == count { output } else { placed.add(between.clone()) };
        let node = Node::simple(Kind::Transform(group), &[from], to, &run[0].site);
        from = to;
        node
    });
    steps.collect()
}
