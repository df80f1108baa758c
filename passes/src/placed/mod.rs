//! The placed program: every value has a layout and a memory order, and every move is a node.

mod print;
mod verify;

pub use print::local_move;

use crate::names::{self, Aliases};
use crate::order::Order;
use crate::ranges::Affine;
use crate::walk;
use axloom_core::plan::{Pattern, Site};
use axloom_core::{AxisSharding, Layout, MeshAxes, MeshShape};
use axloom_ir::library::Fft;
use axloom_ir::{Axis, Op, Port, Shape, TensorType, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Where a value lies.
#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    /// In the order of the tensor's sorted axes.
    pub layout: Layout,
    pub order: Order,
}

#[derive(Clone, Debug)]
pub struct Tensor {
    pub ty: TensorType,
    pub name: Option<String>,
    pub aliases: Aliases,
    /// `None` for a generated value, which a kernel computes wherever it needs it.
    pub placement: Option<Placement>,
}

/// A move that takes data from other devices.
#[derive(Clone, Debug)]
pub struct Collective {
    pub pattern: Pattern,
    pub mesh: MeshAxes,
    pub reason: String,
}

#[derive(Clone, Debug)]
pub enum Kind {
    /// It finds its inputs where it needs them; only windows and scans look past their blocks.
    Op(Op),
    /// Gives a generated value a placement.
    Generate,
    /// Gives a value another placement.
    Move(Option<Collective>),
    /// Transforms that share tiles.
    Transform(Vec<Fft>),
    /// A product over `domain` of rows, and of the matrices that indices pick along an axis of a table.
    /// If it `adds`, it has a second factor for a last input, and adds the rows' outer products to those matrices.
    Grouped { axis: Axis, domain: Shape, adds: bool },
}

#[derive(Clone, Debug)]
pub struct Node {
    pub kind: Kind,
    pub inputs: SmallVec<[Value; 3]>,
    pub outputs: SmallVec<[Value; 1]>,
    pub blocks: Vec<Block>,
    /// How the axes of [`Placed::domain_shape`] are cut.
    pub domain: SmallVec<[AxisSharding; 4]>,
    pub site: Site,
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub params: Vec<Value>,
    pub nodes: Vec<Node>,
    pub results: Vec<Value>,
}

#[derive(Clone, Debug, Default)]
pub struct Placed {
    pub name: String,
    pub mesh: MeshShape,
    /// The machine that it was placed for.
    pub target: crate::Target,
    pub params: Vec<Port>,
    pub results: Vec<Port>,
    pub body: Block,
    pub tensors: Vec<Tensor>,
    /// The indices of the gathers that are strided views of their tables.
    pub strided: FxHashMap<Value, Vec<Affine>>,
    /// For the scatters whose indices follow an axis: that axis, and how far apart along it two updates
    /// of one element can be.
    pub conflicts: FxHashMap<Value, (Axis, u64)>,
    /// The sizes of the axes that the program stacks or takes apart, position by position.
    pub components: Vec<u64>,
    pub pins: crate::rewrite::Pins,
}

impl Node {
    /// A node with one output that runs over no domain of its own.
    pub fn simple(kind: Kind, inputs: &[Value], output: Value, site: &Site) -> Node {
        Node {
            kind,
            inputs: inputs.into(),
            outputs: [output].into(),
            blocks: Vec::new(),
            domain: SmallVec::new(),
            site: site.clone(),
        }
    }
}

impl Block {
    /// Every node, each before those in its blocks.
    pub fn all_nodes(&self) -> Vec<&Node> {
        let mut all = Vec::new();
        for node in &self.nodes {
            all.push(node);
            all.extend(node.blocks.iter().flat_map(Block::all_nodes));
        }
        all
    }
}

impl Placed {
    pub fn tensor(&self, value: Value) -> &Tensor {
        &self.tensors[value.0 as usize]
    }

    pub fn ty(&self, value: Value) -> &TensorType {
        &self.tensor(value).ty
    }

    /// What reports call an axis of a value.
    pub fn alias<'a>(&'a self, value: Value, axis: &'a Axis) -> &'a Axis {
        names::alias(&self.tensor(value).aliases, axis)
    }

    pub fn add(&mut self, tensor: Tensor) -> Value {
        self.tensors.push(tensor);
        Value(self.tensors.len() as u32 - 1)
    }

    /// That of a value that isn't generated.
    pub fn placement(&self, value: Value) -> &Placement {
        self.tensor(value).placement.as_ref().expect("the verifier checks which values have a home")
    }

    /// How an axis of a value is cut; a generated value has all of each.
    pub fn sharding(&self, value: Value, axis: &Axis) -> AxisSharding {
        let Tensor { ty, placement, .. } = self.tensor(value);
        let position = ty.shape.position(axis).expect("the verifier checks each op's axes");
        let whole = || AxisSharding::whole(ty.shape.axes()[position].1);
        placement
            .as_ref()
            .map_or_else(whole, |placement| placement.layout.shardings[position].clone())
    }

    pub fn input_types(&self, node: &Node) -> SmallVec<[&TensorType; 3]> {
        node.inputs.iter().map(|&input| self.ty(input)).collect()
    }

    pub fn domain_shape(&self, node: &Node) -> Shape {
        let output = self.ty(node.outputs[0]);
        match &node.kind {
            Kind::Op(op) => walk::domain_shape(op, &self.input_types(node), output),
            Kind::Grouped { domain, .. } => domain.clone(),
            _ => output.shape.clone(),
        }
    }

    /// How many inputs and block results each value is.
    pub fn use_counts(&self) -> walk::PerValue<u32> {
        let mut counts = walk::PerValue::new(self.tensors.len(), 0);
        for node in self.body.all_nodes() {
            let results = node.blocks.iter().flat_map(|block| &block.results);
            node.inputs.iter().chain(results).for_each(|&value| counts[value] += 1);
        }
        self.body.results.iter().for_each(|&value| counts[value] += 1);
        counts
    }
}
