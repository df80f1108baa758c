//! Takes each value from the placement in which it is defined to those that its users need.
//!
//! The search for placements short-lists a value's versions: each is one layout and one memory order.
//! Collectives and transposes join them, and the cheapest tree of those is taken.

mod build;
mod emit;
mod trees;

pub use emit::BOUNDED_HINT;

use crate::order::Order;
use crate::placed::{Placement, local_move};
use crate::placement::{LayoutId, Solution};
use crate::walk::PerValue;
use axloom_ir::{Function, Value};
use std::collections::BTreeMap;
use std::fmt::Write;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    value: Value,
    /// `None` for a generated value that isn't in memory.
    placement: Option<(LayoutId, Order)>,
    /// The one consumer for which this copy is made, just before it, if it isn't shared.
    only_for: Option<Value>,
}

/// A position in [`Routes::versions`].
type Id = usize;

pub struct Routes<'f> {
    function: &'f Function,
    solution: &'f mut Solution,
    versions: Vec<Version>,
    /// For each version, those from which one move makes it.
    sources: Vec<Vec<Id>>,
    /// The version in which each value is defined.
    defined: PerValue<Id>,
    /// For the node that defines each value: its inputs, and then its blocks' results.
    operands: PerValue<Vec<Id>>,
    /// The function's results.
    roots: Vec<Id>,
}

/// The source of each version that the plan needs, but for those that define values.
pub type Trees = BTreeMap<Id, Id>;

impl Routes<'_> {
    fn placement(&self, version: &Version) -> Option<Placement> {
        let (layout, order) = version.placement.clone()?;
        Some(Placement { layout: self.solution.layouts.get(layout).clone(), order })
    }

    /// The versions of each value that has several, with a mark on the moves that the plan takes.
    pub fn print(&self, trees: &Trees) -> String {
        let (function, layouts) = (self.function, &self.solution.layouts);
        let mut text =
            "// The moves between placements; the plan takes those marked *\n".to_owned();
        for (id, version) in self.versions.iter().enumerate() {
            let (ty, next) = (function.ty(version.value), self.versions.get(id + 1));
            let is_alone = self.defined[version.value] == id
                && next.is_none_or(|it| it.value != version.value);
            let Some(placement) = self.placement(version).filter(|_| !is_alone) else { continue };
            let spelled = placement.spell(&ty.shape, &function.mesh);
            let _ = writeln!(text, "p{id}: {} as {}{spelled}", version.value, ty.dtype);
            for &source in &self.sources[id] {
                let head = match self.versions[source]
                    .placement
                    .as_ref()
                    .zip(version.placement.as_ref())
                {
                    Some((&(from, _), &(to, _))) => match layouts.pattern(from, to) {
                        Some(pattern) => format!(
                            "{pattern} {} p{source}",
                            function.mesh.spell(&layouts.crossed_axes(from, to))
                        ),
                        None => {
                            format!("{} p{source}", local_move(layouts.get(from), layouts.get(to)))
                        }
                    },
                    None => "generate".to_owned(),
                };
                let _ = writeln!(
                    text,
                    "    ({head}){}",
                    if trees.get(&id) == Some(&source) { " *" } else { "" }
                );
            }
        }
        text
    }
}
