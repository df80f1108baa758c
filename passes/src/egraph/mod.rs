//! The e-graph from which the placed program is extracted.
//!
//! A class is one value in one layout and memory order. The search for placements has short-listed
//! those; collectives and transposes are the e-nodes that join them.

mod build;
mod emit;
mod extract;

use crate::order::Order;
use crate::placed::{Placement, local_move};
use crate::placement::{LayoutId, Solution};
use crate::term::{self, Term};
use crate::walk::{self, PerValue};
use axloom_ir::{Function, Op, Value};
use egg::{Analysis, DidMerge, EGraph, Id};
use rustc_hash::FxHashMap;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    value: Value,
    /// `None` for a generated value that isn't in memory.
    placement: Option<(LayoutId, Order)>,
    /// The one consumer for which this copy is made, just before it, if it isn't shared.
    only_for: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Way {
    /// By the value's own op, or as a parameter. A loop's or branch's children are its inputs and
    /// then its blocks' results.
    Define,
    /// By writing out a generated value.
    Generate,
    /// By a collective, a transpose or another local copy.
    Move,
}

/// A way to a state.
type Head = (Way, Version);

#[derive(Default)]
pub struct Versions;

impl Analysis<Term<Head>> for Versions {
    type Data = Version;

    fn make(_: &mut EGraph<Term<Head>, Versions>, node: &Term<Head>, _: Id) -> Version {
        node.head.1.clone()
    }

    fn merge(&mut self, _: &mut Version, _: Version) -> DidMerge {
        DidMerge(false, false)
    }
}

pub struct PlanGraph<'f> {
    function: &'f Function,
    solution: Solution,
    egraph: EGraph<Term<Head>, Versions>,
    /// The class in which each value is defined.
    defined: PerValue<Id>,
    /// Those of the function's results.
    roots: Vec<Id>,
}

/// The e-node that computes each class that the plan needs, but for those that define values.
pub type Extraction = FxHashMap<Id, Term<Head>>;

impl PlanGraph<'_> {
    fn placement(&self, state: &Version) -> Option<Placement> {
        let (layout, order) = state.placement.clone()?;
        Some(Placement { layout: self.solution.layouts.get(layout).clone(), order })
    }

    /// The e-node that defines a value.
    fn definition(&self, value: Value) -> &Term<Head> {
        let mut nodes = self.egraph[self.defined[value]].iter();
        nodes.find(|node| node.head.0 == Way::Define).expect("a value's class has its definition")
    }

    /// Checks that each class is one state, and that a move starts from the same value.
    pub fn verify(&self) -> Result<(), String> {
        for class in self.egraph.classes() {
            for Term { head: (way, state), children } in class.iter() {
                let is_own = |child: &Id| self.egraph[*child].data.value == state.value;
                let starts_well =
                    *way == Way::Define || matches!(children[..], [only] if is_own(&only));
                if *state != class.data || !starts_well {
                    return Err(format!("e{} has an e-node of another value or state", class.id));
                }
            }
        }
        Ok(())
    }

    /// Every class and e-node, with a mark on those that `extraction` takes.
    pub fn print(&self, extraction: &Extraction) -> String {
        let (function, layouts) = (self.function, &self.solution.layouts);
        let mut ops = PerValue::new(function.values.len(), None::<&Op>);
        for (node, _) in walk::nodes(function) {
            for &output in &node.outputs {
                let chosen = self.solution.choice[output].as_ref();
                ops[output] = Some(chosen.map_or(&node.op, |(op, _)| op));
            }
        }
        let describe = |state: &Version| {
            let ty = function.ty(state.value);
            match self.placement(state) {
                Some(placement) => {
                    format!("{}{}", ty.dtype, placement.spell(&ty.shape, &function.mesh))
                }
                None => format!("{ty} anywhere"),
            }
        };
        let spell = |class: Id, node: &Term<Head>| {
            let (way, state) = &node.head;
            let from =
                node.children.first().and_then(|&child| self.egraph[child].data.placement.as_ref());
            let head = match (way, from, &state.placement) {
                (Way::Move, Some((from, _)), Some((to, _))) => match layouts.pattern(*from, *to) {
                    Some(pattern) => {
                        format!(
                            "{pattern} {}",
                            function.mesh.spell(&layouts.crossed_axes(*from, *to))
                        )
                    }
                    None => local_move(layouts.get(*from), layouts.get(*to)).to_owned(),
                },
                (Way::Generate, ..) => "generate".to_owned(),
                _ => ops[state.value].map_or("input".to_owned(), |op| op.spell(&function.mesh)),
            };
            let is_taken = *way == Way::Define || extraction.get(&class) == Some(node);
            (head, if is_taken { " *" } else { "" }.to_owned())
        };
        let roots: Vec<String> = self.roots.iter().map(|root| format!("e{root}")).collect();
        let classes = term::print(&self.egraph, describe, spell);
        format!(
            "// The program; the plan takes the e-nodes marked *\n{classes}results: {}\n",
            roots.join(", ")
        )
    }
}
