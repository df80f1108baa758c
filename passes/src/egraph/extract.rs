//! Picks the e-nodes of the plan. The moves of one value form a tree from the class in which it is
//! defined to those that its consumers take, so a move that several share is paid once.

use super::{Extraction, Head, PlanGraph, Version, Way};
use crate::term::Term;
use axloom_ir::Value;
use egg::Id;
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

/// An e-node that leads from one of a value's classes to another, by their positions.
struct Arc {
    from: usize,
    to: usize,
    seconds: f64,
    node: Term<Head>,
}

impl PlanGraph<'_> {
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

    pub fn extract(&mut self) -> Extraction {
        let mut needed: FxHashSet<Id> = self.roots.iter().copied().collect();
        let mut classes = BTreeMap::<Value, Vec<Id>>::new();
        for class in self.egraph.classes() {
            classes.entry(class.data.value).or_default().push(class.id);
            let definitions = class.iter().filter(|node| node.head.0 == Way::Define);
            needed.extend(definitions.flat_map(|node| &node.children));
        }
        let mut extraction = Extraction::default();
        for (value, mut classes) in classes.into_iter().filter(|(_, classes)| classes.len() > 1) {
            let root = self.egraph.find(self.defined[value]);
            classes.sort_by_key(|&class| (class != root, class));
            let arcs = self.arcs(&classes);
            let terminals: Vec<usize> =
                (1..classes.len()).filter(|&k| needed.contains(&classes[k])).collect();
            // Growing by the nearest terminal can miss a stop that pays only when it is shared.
            let firsts = if terminals.len() > 1 { classes.len().min(16) } else { 1 };
            let trees = (0..firsts).map(|first| grow(&arcs, classes.len(), first, &terminals));
            let seconds = |tree: &Vec<&Arc>| tree.iter().map(|arc| arc.seconds).sum::<f64>();
            let best = trees.min_by(|a, b| seconds(a).total_cmp(&seconds(b))).unwrap_or_default();
            extraction.extend(best.iter().map(|arc| (classes[arc.to], arc.node.clone())));
        }
        extraction
    }

    fn arcs(&mut self, classes: &[Id]) -> Vec<Arc> {
        let mut arcs = Vec::new();
        for (to, &class) in classes.iter().enumerate().skip(1) {
            for node in self.egraph[class].nodes.clone() {
                let from = classes.iter().position(|&other| other == node.children[0]).unwrap_or(0);
                let source = self.egraph[node.children[0]].data.clone();
                arcs.push(Arc {
                    from,
                    to,
                    seconds: self.move_seconds(&source, &node.head.1),
                    node,
                });
            }
        }
        arcs
    }
}

/// A tree from class 0 that reaches `first`, and then always the nearest of the `terminals`.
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
        let Some(mut class) = last[first].map(|_| first).or(nearest) else { return tree };
        while let Some(arc) = last[class] {
            reached[class] = true;
            tree.push(arc);
            class = arc.from;
        }
    }
}
