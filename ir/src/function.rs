//! Functions, blocks, nodes and values.

use crate::{Axis, Op, TensorType};
use axloom_core::plan::Site;
use axloom_core::{MeshAxes, MeshShape, Scalar};
use smallvec::SmallVec;

/// A tensor that is defined once, by a node or as a block's parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(pub u32);

/// An op, applied.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub op: Op,
    pub inputs: SmallVec<[Value; 3]>,
    pub outputs: SmallVec<[Value; 1]>,
    /// The body of a loop or a call, or a branch's two sides, the one for `true` first.
    pub blocks: Vec<Block>,
    pub site: Site,
}

/// Nodes in an order in which they can run. They may use the values of the blocks around them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block {
    pub params: Vec<Value>,
    pub nodes: Vec<Node>,
    pub results: Vec<Value>,
}

/// A tensor of the signature. A struct has one for each field, in the order of its declaration.
#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    /// `NAME`, or `NAME.FIELD`.
    pub name: String,
    /// In the caller's memory order, each with its mesh axes, or `None` for `auto`.
    pub axes: Vec<(Axis, Option<MeshAxes>)>,
    pub donated: bool,
    pub site: Site,
}

impl Port {
    /// Whether it is only there to keep the outputs alive. No caller sees it.
    pub fn is_order(&self) -> bool {
        self.name.is_empty()
    }
}

/// What is known of a value.
#[derive(Clone, Debug, PartialEq)]
pub struct ValueInfo {
    pub ty: TensorType,
    /// The first variable that held it, for reports.
    pub name: Option<String>,
    pub attributes: Attributes,
}

/// What differentiation must know of the node that defines a value. [`crate::tidy`] clears it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attributes {
    pub constant: Option<Scalar>,
    /// The mapped indices for which the node counts, if it is under a mapped condition.
    pub mask: Option<Value>,
    /// No derivative passes through the node.
    pub stop: bool,
    /// That of the loop or the call whose first output the value is.
    pub checkpoint: Checkpoint,
    /// The value is true at just this position of this axis.
    pub position: Option<(Axis, i64)>,
}

/// What the gradient of a loop or a call works out again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Checkpoint {
    /// Only what is cheap.
    #[default]
    None,
    /// Each step, from the stored values that it started with.
    Steps,
    /// Runs of steps, from at most so many stored starts.
    Slots(u64),
}

/// An entry point.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Function {
    pub name: String,
    pub mesh: MeshShape,
    /// One for each of the body's parameters.
    pub params: Vec<Port>,
    /// One for each of the body's results, which has exactly its axes. The last may be [`Port::is_order`].
    pub results: Vec<Port>,
    pub body: Block,
    pub values: Vec<ValueInfo>,
}

impl Function {
    pub fn ty(&self, value: Value) -> &TensorType {
        &self.values[value.0 as usize].ty
    }

    /// A value that nothing defines yet.
    pub fn new_value(&mut self, ty: TensorType) -> Value {
        self.values.push(ValueInfo { ty, name: None, attributes: Attributes::default() });
        Value(self.values.len() as u32 - 1)
    }
}
