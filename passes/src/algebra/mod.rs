//! Equal forms of a program, found by rewriting the regions that have any.
//!
//! The order of contractions is settled here, by their arithmetic. The order of the transforms in an
//! FFT depends on placements, so its alternatives go on to the placement search.

mod contractions;
mod rewrites;
mod transforms;

pub use contractions::reorder_contractions;
pub use rewrites::REWRITES;
pub use transforms::{Orders, Variant, transform_orders};

use crate::term::Term;
use axloom_core::plan::FftKind;
use axloom_ir::{Axes, Axis, Shape, Value};
use egg::{Analysis, DidMerge, Id};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Head {
    /// A value from outside the region.
    Leaf(Value, Shape),
    /// A complex transform.
    Fft(Axis, FftKind),
    /// A product, summed over these axes, which are sorted.
    Product(Axes),
}

/// Gives each class its shape.
#[derive(Default)]
pub struct Shapes;

type Algebra = egg::EGraph<Term<Head>, Shapes>;

impl Analysis<Term<Head>> for Shapes {
    type Data = Shape;

    fn make(egraph: &mut Algebra, node: &Term<Head>, _: Id) -> Shape {
        let joint = joint_shape(egraph, &node.children);
        match &node.head {
            Head::Leaf(_, shape) => shape.clone(),
            Head::Fft(..) => joint,
            Head::Product(summed) => {
                joint.axes().iter().filter(|(axis, _)| !summed.contains(axis)).cloned().collect()
            }
        }
    }

    fn merge(&mut self, _: &mut Shape, _: Shape) -> DidMerge {
        DidMerge(false, false)
    }
}

fn joint_shape(egraph: &Algebra, classes: &[Id]) -> Shape {
    classes.iter().flat_map(|&class| egraph[class].data.axes()).cloned().collect()
}
