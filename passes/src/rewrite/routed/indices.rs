//! Routes the gathers and scatters of one block that have the same indices.

use super::regions::{Regions, Trip, reads};
use super::routing::Routing;
use super::seeds::{Key, Seed};
use super::{Lines, Survey};
use crate::rewrite::editor::{Built, Editor, Source};
use axloom_ir::{Axis, Block, Node, Op, Reindex, Value};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// Each takes a routing of its own.
const MOST_TURNS: u64 = 8;

/// It makes one routing, as the next may need to know of it.
pub fn route_indices<'f>(editor: &mut Editor<'f>, survey: &Survey, lines: &mut Lines) -> Built<()> {
    editor.rebuild(|editor, body| route_in(editor, body, survey, lines))
}

fn route_in<'f>(
    editor: &mut Editor<'f>,
    block: &'f Block,
    survey: &Survey,
    lines: &mut Lines,
) -> Built<Vec<Value>> {
    let source = editor.source.clone();
    let seeds = block.nodes.iter().enumerate().filter(|_| editor.applied.is_empty());
    let mut seeds = BTreeMap::from_iter(
        seeds.filter_map(|(at, node)| Some((at, Seed::of(&source, survey, node)?))),
    );
    let is_first = |(at, seed): &(&usize, &Seed)| {
        seeds.range(..*at).all(|(_, earlier)| !earlier.key.is_like(&seed.key, &source, survey))
    };
    let mut firsts =
        seeds.iter().filter(is_first).filter(|(_, seed)| Routing::fits(survey, &seed.key));
    if let Some((&at, seed)) = firsts.find(|(at, _)| lines.takes(&block.nodes[**at].site)) {
        let key = seed.key.clone();
        if let Some(outer) = short_outer_axis(&source, survey, &block.nodes[at], &key) {
            return store_in_turn(editor, block, at, outer);
        }
        seeds.retain(|_, seed| key.is_like(&seed.key, &source, survey));
        for &at in seeds.keys() {
            editor.site = block.nodes[at].site.clone();
            editor.fire();
        }
        editor.site = block.nodes[at].site.clone();
        let outputs = block
            .nodes
            .iter()
            .enumerate()
            .flat_map(|(at, node)| node.outputs.iter().map(move |&it| (it, at)));
        let regions = Regions {
            source: &source,
            survey,
            block,
            key: &key,
            seeds: &seeds,
            positions: outputs.collect(),
        };
        emit(editor, &regions, &regions.trips())?;
        return Ok(block.results.clone());
    }
    for node in &block.nodes {
        let blocks = node.blocks.iter().map(|it| {
            editor.block(it.params.clone(), |editor| route_in(editor, it, survey, lines))
        });
        let blocks = blocks.collect::<Built<_>>()?;
        editor.site = node.site.clone();
        editor.push(node.op.clone(), &node.inputs, &node.outputs, blocks);
    }
    Ok(block.results.clone())
}

/// A store goes through its axes by their names. If the first is short, the devices can't share that out.
fn short_outer_axis(
    source: &Source,
    survey: &Survey,
    store: &Node,
    key: &Key,
) -> Option<(Axis, u64)> {
    let roles = key.elements.joint_roles(survey, &store.inputs[1..]).filter(|_| key.in_order)?;
    let mut axes =
        roles.into_iter().map(|(axis, role)| (axis, key.elements.0[role].1)).filter(|it| it.1 > 1);
    let (outer, table) = (axes.next()?, source.function.ty(store.inputs[0]));
    (outer.1 <= MOST_TURNS && axes.any(|it| it.1 > outer.1) && !table.shape.has(&outer.0))
        .then_some(outer)
}

/// Replaces a store by one for each position along that axis, which are routed next.
fn store_in_turn(
    editor: &mut Editor,
    block: &Block,
    at: usize,
    (axis, size): (Axis, u64),
) -> Built<Vec<Value>> {
    let (store, mut table) = (&block.nodes[at], block.nodes[at].inputs[0]);
    editor.nodes.extend_from_slice(&block.nodes[..at]);
    editor.site = store.site.clone();
    editor.fire();
    for position in 0..size as i64 {
        let parts =
            store.inputs[1..].iter().map(|&it| editor.read(it, Reindex::point(&axis, position)));
        let inputs = std::iter::once(Ok(table)).chain(parts).collect::<Built<Vec<_>>>()?;
        table = editor.emit(store.op.clone(), &inputs)?;
    }
    editor.define(store.outputs[0], table)?;
    editor.nodes.extend_from_slice(&block.nodes[at + 1..]);
    Ok(block.results.clone())
}

/// Keeps the order of the block, but that a trip runs where its first output did, after all that it needs.
fn emit(editor: &mut Editor, regions: &Regions, trips: &[Trip]) -> Built<()> {
    let nodes = &regions.block.nodes;
    let travelling = trips.iter().flat_map(|trip| &trip.nodes).map(|&at| &nodes[at]);
    let checks = Vec::from_iter(
        travelling.filter(|it| matches!(it.op, Op::Check(_))).map(|it| it.outputs[0]),
    );
    let binned = Vec::from_iter(
        regions.key.owners.iter().map(|owner| owner.base).chain(checks.iter().copied()),
    );
    // The trips are numbered after the nodes.
    let supplied = trips
        .iter()
        .enumerate()
        .flat_map(|(nth, trip)| trip.outputs.iter().map(move |&it| (it, nodes.len() + nth)));
    let (supplied, live) = (FxHashMap::from_iter(supplied), regions.live(trips, &binned));
    let maker = |value: &Value| supplied.get(value).or(regions.positions.get(value)).copied();
    let (mut is_done, mut routing) = (vec![false; nodes.len() + trips.len()], None);
    let roots =
        (0..nodes.len()).filter(|&at| live[at] || supplied.contains_key(&nodes[at].outputs[0]));
    let mut waiting = Vec::from_iter(roots.rev().filter_map(|at| maker(&nodes[at].outputs[0])));
    while let Some(next) = waiting.pop() {
        let trip = next.checked_sub(nodes.len()).map(|nth| &trips[nth]);
        let inputs =
            trip.map_or_else(|| reads(&nodes[next]), |trip| [&binned[..], &trip.inputs].concat());
        let mut missing =
            Vec::from_iter(inputs.iter().filter_map(maker).filter(|&it| !is_done[it]));
        missing.sort_unstable();
        if is_done[next] {
            continue;
        } else if !missing.is_empty() {
            waiting.extend(std::iter::once(next).chain(missing.into_iter().rev()));
            continue;
        }
        is_done[next] = true;
        let Some(trip) = trip else {
            let node = &nodes[next];
            editor.site = node.site.clone();
            editor.push(node.op.clone(), &node.inputs, &node.outputs, node.blocks.clone());
            continue;
        };
        let first =
            trip.nodes.iter().find(|at| regions.seeds.contains_key(at)).unwrap_or(&trip.nodes[0]);
        editor.site = nodes[*first].site.clone();
        let routing = match &mut routing {
            Some(routing) => routing,
            None => routing.insert(Routing::new(editor, regions, &checks)?),
        };
        routing.run(editor, regions, trip)?;
    }
    Ok(())
}
