//! Picks the moves of the plan. Those of one value form a tree from the version in which it is
//! defined to those that its consumers take, so a move that several share is paid once.

use super::{Id, Routes, Trees, Version};
use crate::walk;
use axloom_ir::Value;
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

/// A move from one of a value's versions to another, by their positions.
struct Arc {
    from: usize,
    to: usize,
    seconds: f64,
}

impl Routes<'_> {
    /// The time of the direct move between two states of a value; infinite if there is none.
    pub(super) fn move_seconds(&mut self, from: &Version, to: &Version) -> f64 {
        let bytes = self.function.ty(to.value).dtype.bytes();
        let layouts = &mut self.solution.layouts;
        let Some((target, target_order)) = &to.placement else { return f64::INFINITY };
        let pass = layouts.elements(*target) * bytes as f64 * layouts.target.byte_seconds;
        let Some((source, source_order)) = &from.placement else { return pass };
        let layout = layouts.get(*source);
        let is_padded = layout.partial.is_none()
            && layout.shardings.iter().any(|sharding| sharding.halo.is_some());
        if is_padded || (from.only_for.is_some() && from.only_for != to.only_for) {
            return f64::INFINITY;
        }
        let copying = match source == target {
            true => layouts.target.launch_seconds + 2.0 * pass,
            false => layouts.direct(*source, *target, bytes),
        };
        copying + if source_order == target_order { 0.0 } else { pass }
    }

    pub fn choose(&mut self) -> Trees {
        let operands = walk::nodes(self.function)
            .into_iter()
            .flat_map(|(node, _)| &self.operands[node.outputs[0]]);
        let needed: FxHashSet<Id> = self.roots.iter().chain(operands).copied().collect();
        // The version in which a value is defined comes first.
        let mut all = BTreeMap::<Value, Vec<Id>>::new();
        self.versions
            .iter()
            .enumerate()
            .for_each(|(id, it)| all.entry(it.value).or_default().push(id));
        let mut chosen = Trees::default();
        for ids in all.into_values().filter(|ids| ids.len() > 1) {
            let arcs = self.arcs(&ids);
            let terminals: Vec<usize> =
                (1..ids.len()).filter(|&k| needed.contains(&ids[k])).collect();
            // Growing by the nearest terminal can miss a stop that pays only when it is shared.
            let firsts = if terminals.len() > 1 { ids.len().min(16) } else { 1 };
            let trees = (0..firsts).map(|first| grow(&arcs, ids.len(), first, &terminals));
            let seconds = |tree: &Vec<&Arc>| tree.iter().map(|arc| arc.seconds).sum::<f64>();
            let best = trees.min_by(|a, b| seconds(a).total_cmp(&seconds(b))).unwrap_or_default();
            chosen.extend(best.iter().map(|arc| (ids[arc.to], ids[arc.from])));
        }
        chosen
    }

    fn arcs(&mut self, ids: &[Id]) -> Vec<Arc> {
        let mut arcs = Vec::new();
        for (to, &version) in ids.iter().enumerate().skip(1) {
            for source in self.sources[version].clone() {
                let from = ids.iter().position(|&other| other == source).unwrap_or(0);
                let [source, target] = [source, version].map(|id| self.versions[id].clone());
                arcs.push(Arc { from, to, seconds: self.move_seconds(&source, &target) });
            }
        }
        arcs
    }
}

/// A tree from version 0 that reaches `first`, and then always the nearest of the `terminals`.
fn grow<'a>(arcs: &'a [Arc], count: usize, first: usize, terminals: &[usize]) -> Vec<&'a Arc> {
    let mut tree: Vec<&Arc> = Vec::new();
    let mut reached = vec![false; count];
    reached[0] = true;
    loop {
        let mut distance: Vec<f64> =
            reached.iter().map(|&is_in| if is_in { 0.0 } else { f64::INFINITY }).collect();
        let mut last: Vec<Option<&Arc>> = vec![None; count];
        let mut improved = true;
        while std::mem::take(&mut improved) {
            for arc in arcs {
                if distance[arc.from] + arc.seconds < distance[arc.to] {
                    (distance[arc.to], last[arc.to]) =
                        (distance[arc.from] + arc.seconds, Some(arc));
                    improved = true;
                }
            }
        }
        let open = terminals.iter().copied().filter(|&terminal| last[terminal].is_some());
        let nearest = open.min_by(|&a, &b| distance[a].total_cmp(&distance[b]));
        let Some(mut version) = last[first].map(|_| first).or(nearest) else { return tree };
        while let Some(arc) = last[version] {
            reached[version] = true;
            tree.push(arc);
            version = arc.from;
        }
    }
}
