//! The ways to lay a rule's factors on the mesh.

use super::rule::Rule;
use crate::cost;
use axloom_core::{MeshAxes, MeshShape};

/// On a mesh of many axes, only this many are tried for one op: first those that stray least from
/// the placements that the program names.
const MOST_ASSIGNMENTS: usize = 130;

/// The mesh axes of each factor.
pub type Assignment = Vec<MeshAxes>;

/// The mesh axes along which there is more than one device.
pub fn real_axes(mesh: &MeshShape) -> impl Iterator<Item = u8> {
    (0..mesh.axes().len() as u8).filter(|&axis| mesh.size(axis) > 1)
}

pub fn assignments(rule: &Rule, mesh: &MeshShape) -> Vec<Assignment> {
    let pinned = rule.factors.iter().map(|factor| match factor.kind.pins() {
        Some(axes) => axes.iter().copied().filter(|&axis| mesh.size(axis) > 1).collect(),
        None => MeshAxes::new(),
    });
    let start: Assignment = pinned.collect();
    let open: Vec<u8> =
        real_axes(mesh).filter(|axis| !start.iter().any(|axes| axes.contains(axis))).collect();

    // Each with how far it strays.
    let mut found = vec![(0, start)];
    for axis in open {
        let mut next = found.clone();
        for (strayed, assignment) in &found {
            for (position, factor) in rule.factors.iter().enumerate() {
                let is_hinted = factor.hints & (1 << axis) != 0;
                if factor.kind.pins().is_some() || (factor.size < 2 && !is_hinted) {
                    continue;
                }
                let stray =
                    if is_hinted { 0 } else { 2 + u32::from(factor.size <= cost::SHORT_AXIS) };
                let taken = assignment[position].len();
                for place in (0..=taken).rev() {
                    let mut extended = assignment.clone();
                    extended[position].insert(place, axis);
                    next.push((strayed + stray + u32::from(place < taken), extended));
                }
            }
        }
        next.sort_by_key(|(strayed, _)| *strayed);
        next.truncate(MOST_ASSIGNMENTS);
        found = next;
    }
    found.into_iter().map(|(_, assignment)| assignment).collect()
}
