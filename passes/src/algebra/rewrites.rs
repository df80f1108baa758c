//! The rewrites, and the search that applies them.

use super::{Algebra, Head};
use crate::term::Term;
use axloom_ir::Axes;
use egg::Id;

const MOST_ROUNDS: usize = 12;
const MOST_NODES: usize = 1500;

/// Adds the terms that equal an e-node, and gives their classes.
type Rewrite = fn(&mut Algebra, &Term<Head>) -> Vec<Id>;

pub const REWRITES: [(&str, Rewrite); 2] =
    [("fft-order", swap_transforms), ("contraction-order", regroup_products)];

/// Applies every rewrite but those in `without`, and says why it stopped.
pub fn saturate(egraph: &mut Algebra, without: &[String]) -> &'static str {
    let rewrites = REWRITES.iter().filter(|(name, _)| !without.iter().any(|left| left == name));
    for _ in 0..MOST_ROUNDS {
        egraph.rebuild();
        let classes = egraph.classes().flat_map(|c| c.nodes.iter().map(|n| (c.id, n.clone())));
        let mut changed = false;
        for (class, node) in classes.collect::<Vec<_>>() {
            for (_, rewrite) in rewrites.clone() {
                for equal in rewrite(egraph, &node) {
                    changed |= egraph.union(class, equal);
                }
            }
        }
        egraph.rebuild();
        if !changed {
            return "saturated";
        }
        if egraph.total_size() > MOST_NODES {
            return "stopped at the limit on nodes";
        }
    }
    "stopped at the limit on rounds"
}

/// `fft(fft(t, x), y)` is `fft(fft(t, y), x)`.
fn swap_transforms(egraph: &mut Algebra, outer: &Term<Head>) -> Vec<Id> {
    let Head::Fft(outer_axis, _) = &outer.head else { return Vec::new() };
    let mut inners = egraph[outer.children[0]].nodes.clone();
    inners.retain(|inner| matches!(&inner.head, Head::Fft(axis, _) if axis != outer_axis));
    let swapped = inners.into_iter().map(|inner| {
        let first = egraph.add(Term::new(outer.head.clone(), &inner.children));
        egraph.add(Term::new(inner.head, &[first]))
    });
    swapped.collect()
}

/// `(a · b) · c` is `a · (b · c)`, with each axis summed as soon as no other factor has it.
fn regroup_products(egraph: &mut Algebra, outer: &Term<Head>) -> Vec<Id> {
    let Head::Product(outer_axes) = &outer.head else { return Vec::new() };
    let mut equal = Vec::new();
    for side in 0..2 {
        let c = outer.children[1 - side];
        for inner in egraph[outer.children[side]].nodes.clone() {
            let Head::Product(inner_axes) = &inner.head else { continue };
            // The same name in `c` would be another axis, which the inner sum must not capture.
            if inner_axes.iter().any(|axis| egraph[c].data.has(axis)) {
                continue;
            }
            let mut summed: Axes = outer_axes.iter().chain(inner_axes).cloned().collect();
            summed.sort();
            for (a, b) in [(0, 1), (1, 0)].map(|(a, b)| (inner.children[a], inner.children[b])) {
                let (late, early): (Axes, Axes) =
                    summed.iter().cloned().partition(|x| egraph[a].data.has(x));
                // `a` may keep the sum from overflowing, so it leaves only one that is a product.
                if !early.iter().all(|x| egraph[b].data.has(x) && egraph[c].data.has(x)) {
                    continue;
                }
                let first = product(egraph, early, [b, c]);
                equal.push(product(egraph, late, [a, first]));
            }
        }
    }
    equal
}

fn product(egraph: &mut Algebra, summed: Axes, factors: [Id; 2]) -> Id {
    let mut factors = factors.map(|factor| egraph.find(factor));
    factors.sort();
    egraph.add(Term::new(Head::Product(summed), &factors))
}
