//! What the placement of one op must know of the ops around it.

use crate::walk::{self, PerValue};
use axloom_core::Elementwise::{Add, Sub};
use axloom_core::MeshAxes;
use axloom_core::ScatterOp;
use axloom_ir::{Axis, Block, Function, Node, Op, Value};
use rustc_hash::FxHashMap;

/// A share of 1, in the units of [`halo_shares`].
pub const WHOLE_SHARE: u32 = 1 << 10;
/// How many additions and inner loops may lie between a carried value and its next version.
const MOST_ADDITIONS: usize = 64;

/// The shifts of one value in one block share an exchange, as wide as the widest. For each such window
/// this gives the share of its own traffic that it should pay.
pub fn halo_shares(function: &Function, block: &Block) -> FxHashMap<Value, u32> {
    let mut groups = FxHashMap::<Value, Vec<&Node>>::default();
    for node in &block.nodes {
        let is_shift = |read: &axloom_ir::Reindex| {
            let size = function.ty(node.inputs[0]).shape.size(&read.axis).unwrap_or(0);
            read.step == 1 && read.size.is_some_and(|new| 2 * new > size)
        };
        if matches!(&node.op, Op::Window(reads) if reads.iter().all(is_shift)) {
            groups.entry(node.inputs[0]).or_default().push(node);
        }
    }
    let mut shares = FxHashMap::default();
    for windows in groups.values() {
        let (mut widest, mut total) = (FxHashMap::<_, u128>::default(), 0);
        for node in windows {
            let Op::Window(reads) = &node.op else { continue };
            for read in reads {
                let (reach, side) =
                    (u128::from(read.start.unsigned_abs()), (&read.axis, read.start < 0));
                widest.entry(side).and_modify(|it| *it = reach.max(*it)).or_insert(reach);
                total += reach;
            }
        }
        if let Some(share) =
            (widest.values().sum::<u128>() * u128::from(WHOLE_SHARE)).checked_div(total)
        {
            shares.extend(windows.iter().map(|node| (node.outputs[0], (share as u32).max(1))));
        }
    }
    shares
}

/// Whether a loop only adds to its carried value `k`, or stores in it, so that it may stay in parts.
pub fn accumulates(body: &Block, k: usize, definitions: &PerValue<Option<&Node>>) -> bool {
    let mut budget = MOST_ADDITIONS;
    body.results[k] != body.params[k]
        && grows_from(body.results[k], body.params[k], definitions, &mut budget)
}

fn grows_from(
    value: Value,
    start: Value,
    definitions: &PerValue<Option<&Node>>,
    budget: &mut usize,
) -> bool {
    let Some(node) = definitions[value].filter(|_| value != start && *budget > 0) else {
        return value == start;
    };
    *budget -= 1;
    let mut grows = |value: Value, start: Value| grows_from(value, start, definitions, budget);
    match node.op {
        Op::Map(Add | Sub) => {
            node.inputs.contains(&start) || node.inputs.iter().any(|&it| grows(it, start))
        }
        Op::Scatter { .. } | Op::Rename(_) => grows(node.inputs[0], start),
        Op::Loop(_) => node.outputs.iter().position(|&output| output == value).is_some_and(|k| {
            grows(node.blocks[0].results[k], node.blocks[0].params[k])
                && grows(node.inputs[k], start)
        }),
        _ => false,
    }
}

/// Where the signature puts a loop's carried value `k`, if that is a result made of frames as large as the
/// loop's other values. Moving each frame as it is made costs little, and all are then held once.
pub fn frames_placement(
    function: &Function,
    node: &Node,
    k: usize,
    uses: &PerValue<u32>,
) -> Option<Vec<(Axis, Option<MeshAxes>)>> {
    let (body, elements) = (&node.blocks[0], |value: Value| function.ty(value).shape.elements());
    let port = function.body.results.iter().position(|&result| result == node.outputs[k])?;
    let store = body.nodes.iter().find(|node| node.outputs[0] == body.results[k])?;
    let Op::Scatter { axes, scatter_op: ScatterOp::Store } = &store.op else { return None };
    let frame = elements(store.inputs[axes.len() + 1]);
    let others =
        body.nodes.iter().map(|node| node.outputs[0]).filter(|it| !body.results.contains(it));
    let is_written_once =
        walk::trip_count(&node.op) * frame as f64 <= elements(node.outputs[k]) as f64;
    let is_large = others.map(elements).all(|other| other / 4 <= frame);
    (store.inputs[0] == body.params[k] && uses[body.params[k]] == 1 && is_written_once && is_large)
        .then(|| function.results[port].axes.clone())
}
