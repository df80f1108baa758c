//! Brings a function to the form that the planner expects.
//!
//! Afterwards nothing is computed twice in a block or unused, broadcasts come as late as they can,
//! a sum of products is a `Product`, static indexing is one `Window`, and a check that cannot fail
//! is gone.

mod dead;
mod elementwise;
mod indexing;
mod picks;
mod reductions;
mod shapes;
mod stencils;
mod taps;

pub use dead::remove_dead;

use crate::ranges::Range;
use crate::walk::{self, PerValue};
use axloom_core::plan::Site;
use axloom_core::{DType, Scalar, ScatterOp};
use axloom_ir::{Block, Function, Library, Node, Op, Shape, TensorType, TripCount, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

/// How many rules may be under way, one inside another. It bounds the stack.
const RULE_DEPTH: usize = 24;
/// How far back a rule follows definitions.
const LOOKBACK: usize = 8;

type Inputs = SmallVec<[Value; 3]>;
type Simpler = Result<Option<Value>, String>;

pub fn simplify(function: &Function) -> Result<Function, String> {
    let mut builder = Simplifier {
        source: function,
        source_uses: walk::use_counts(function),
        mapped: PerValue::new(function.values.len(), Value(u32::MAX)),
        out: Function {
            name: function.name.clone(),
            mesh: function.mesh.clone(),
            params: function.params.clone(),
            results: function.results.clone(),
            ..Function::default()
        },
        facts: Vec::new(),
        scopes: Vec::new(),
        site: Site::default(),
        depth: 0,
        is_cropped: false,
    };
    let body = builder.block(&function.body)?;
    let mut simplified = Function { body, ..builder.out };
    remove_dead(&mut simplified);
    Ok(simplified)
}

/// What is known of a new value.
#[derive(Default)]
struct Facts {
    definition: Option<(Op, Inputs)>,
    range: Option<Range>,
    site: Site,
    /// How often the source uses the values that it stands for, as far as they have been met.
    uses: u32,
}

/// A block that is being built.
#[derive(Default)]
struct Scope {
    nodes: Vec<Node>,
    known: FxHashMap<(Op, Inputs), Value>,
}

/// Adding it changes nothing, not even the sign of a zero.
pub(crate) fn negative_zero(dtype: DType) -> Scalar {
    if dtype.is_complex() { Scalar::complex(dtype, -0.0, -0.0) } else { Scalar::float(dtype, -0.0) }
}

struct Simplifier<'f> {
    source: &'f Function,
    source_uses: PerValue<u32>,
    mapped: PerValue<Value>,
    out: Function,
    facts: Vec<Facts>,
    scopes: Vec<Scope>,
    site: Site,
    depth: usize,
    /// Whether only a window uses the scatter that is being simplified.
    is_cropped: bool,
}

impl Simplifier<'_> {
    fn block(&mut self, block: &Block) -> Result<Block, String> {
        self.scopes.push(Scope::default());
        let params = block.params.iter().map(|&param| self.redefine(param)).collect();
        let results = self.inline(block)?;
        Ok(Block { params, nodes: self.scopes.pop().unwrap_or_default().nodes, results })
    }

    /// Adds a block's nodes to the current one, and gives its results.
    fn inline(&mut self, block: &Block) -> Result<Vec<Value>, String> {
        let windows = block.nodes.iter().filter(|node| matches!(node.op, Op::Window(_)));
        let windowed = FxHashSet::from_iter(windows.map(|node| node.inputs[0]));
        let is_cropped = |node: &Node| windowed.contains(&node.outputs[0]);
        for node in &block.nodes {
            let inputs: Inputs = node.inputs.iter().map(|&input| self.mapped[input]).collect();
            self.site = node.site.clone();
            let outputs = match &node.op {
                Op::Loop(TripCount::Fixed(0)) => inputs.to_vec(),
                Op::Branch if let Some(condition) = self.constant(inputs[0]) => {
                    self.inline(&node.blocks[usize::from(condition.is_zero())])?
                }
                Op::Loop(_) | Op::Branch => self.copy(node, inputs)?,
                _ if node.outputs.len() > 1 => self.with_several_outputs(node, inputs)?,
                // The window's rule then works out no more of the sums than it reads.
                Op::Scatter { scatter_op: ScatterOp::Add, .. }
                    if self.source_uses[node.outputs[0]] == 1 && is_cropped(node) =>
                {
                    self.is_cropped = true;
                    let value = self.emit(node.op.clone(), &inputs);
                    self.is_cropped = false;
                    vec![value?]
                }
                op => vec![self.emit(op.clone(), &inputs)?],
            };
            for (&old, new) in node.outputs.iter().zip(outputs) {
                self.mapped[old] = new;
                // A value that merely stands for its input takes that use over.
                let taken =
                    node.inputs.iter().filter(|&&input| self.mapped[input] == new).count() as u32;
                let uses = &mut self.facts[new.0 as usize].uses;
                *uses = (*uses + self.source_uses[old]).saturating_sub(taken);
                let name = &mut self.out.values[new.0 as usize].name;
                if name.is_none() {
                    name.clone_from(&self.source.values[old.0 as usize].name);
                }
            }
        }
        Ok(block.results.iter().map(|&result| self.mapped[result]).collect())
    }

    fn copy(&mut self, node: &Node, inputs: Inputs) -> Result<Vec<Value>, String> {
        let blocks = node.blocks.iter().map(|block| self.block(block)).collect::<Result<_, _>>()?;
        let outputs: Vec<Value> = node.outputs.iter().map(|&old| self.redefine(old)).collect();
        let (op, site) = (node.op.clone(), node.site.clone());
        self.scope().nodes.push(Node { op, inputs, outputs: outputs[..].into(), blocks, site });
        Ok(outputs)
    }

    /// No rule changes such a node, but it is not computed twice. Its outputs have numbers in a row.
    fn with_several_outputs(&mut self, node: &Node, inputs: Inputs) -> Result<Vec<Value>, String> {
        let key = (node.op.clone(), inputs.clone());
        if let Some(first) = self.known(&key) {
            return Ok((first.0..).take(node.outputs.len()).map(Value).collect());
        }
        let outputs = self.copy(node, inputs)?;
        self.scope().known.insert(key, outputs[0]);
        Ok(outputs)
    }

    fn known(&self, key: &(Op, Inputs)) -> Option<Value> {
        self.scopes.iter().rev().find_map(|scope| scope.known.get(key).copied())
    }

    /// A value, of which nothing is known, in place of an old one.
    fn redefine(&mut self, old: Value) -> Value {
        let new = self.define(self.source.ty(old).clone(), Facts::default());
        self.out.values[new.0 as usize].name.clone_from(&self.source.values[old.0 as usize].name);
        self.mapped[old] = new;
        new
    }

    fn define(&mut self, ty: TensorType, facts: Facts) -> Value {
        self.facts.push(facts);
        self.out.new_value(ty)
    }

    fn scope(&mut self) -> &mut Scope {
        let innermost = self.scopes.len() - 1;
        &mut self.scopes[innermost]
    }

    /// The value of `op`, in the simplest form that the rules find.
    fn emit(&mut self, op: Op, inputs: &[Value]) -> Result<Value, String> {
        let key = (op, Inputs::from(inputs));
        if let Some(value) = self.known(&key) {
            return Ok(value);
        }
        let types: SmallVec<[_; 3]> = inputs.iter().map(|&input| self.out.ty(input)).collect();
        let ty = key.0.result(&types)?;
        let ranges: SmallVec<[_; 3]> = inputs.iter().map(|&input| self.range(input)).collect();
        let range = Range::of(&key.0, &ranges, &types, &ty);
        drop((types, ranges));

        self.depth += 1;
        let simpler = if self.depth < RULE_DEPTH { self.rules(&key.0, inputs)? } else { None };
        self.depth -= 1;
        let value = match simpler {
            Some(value) => self.broadcast_to(value, &ty.shape)?,
            None => {
                let ((op, inputs), site) = (key.clone(), self.site.clone());
                let facts =
                    Facts { definition: Some(key.clone()), range, site: site.clone(), uses: 0 };
                let value = self.define(ty, facts);
                let node = Node { op, inputs, outputs: smallvec![value], blocks: vec![], site };
                self.scope().nodes.push(node);
                value
            }
        };
        self.scope().known.insert(key, value);
        Ok(value)
    }

    /// A simpler value that broadcasts to that of `op`.
    fn rules(&mut self, op: &Op, inputs: &[Value]) -> Result<Option<Value>, String> {
        match op {
            _ if let Some(value) = self.widen_later(op, inputs)? => Ok(Some(value)),
            Op::Library(Library::Lookup(table)) => {
                let position = self.constant(inputs[0]).and_then(Scalar::as_int);
                position.map(|at| self.emit(Op::Const(table.at(at)), &[])).transpose()
            }
            Op::Map(map) => self.map(*map, inputs),
            Op::Check(kind) => self.check(kind, inputs),
            Op::Broadcast(axes) => self.broadcast(axes, inputs[0]),
            Op::Rename(pairs) => self.rename(pairs, inputs[0]),
            Op::Window(reads) => self.window(reads, inputs[0]),
            Op::Library(Library::Fft(fft)) => self.fft(fft, inputs[0]),
            Op::Gather(axes) => self.gather(axes, inputs),
            Op::Scatter { .. } => self.scatter(op, inputs),
            Op::Reduce { reduce_op, axes } => self.reduce(*reduce_op, axes, inputs[0]),
            Op::Library(Library::Product(product)) => {
                self.contract(&product.summed, inputs[0], inputs[1])
            }
            _ => Ok(None),
        }
    }

    fn broadcast_to(&mut self, value: Value, shape: &Shape) -> Result<Value, String> {
        let own = self.shape(value);
        let missing: Shape =
            shape.axes().iter().filter(|(axis, _)| !own.has(axis)).cloned().collect();
        if missing.rank() == 0 { Ok(value) } else { self.emit(Op::Broadcast(missing), &[value]) }
    }

    fn shape(&self, value: Value) -> &Shape {
        &self.out.ty(value).shape
    }

    fn uses(&self, value: Value) -> u32 {
        self.facts[value.0 as usize].uses
    }

    fn range(&self, value: Value) -> Option<&Range> {
        self.facts[value.0 as usize].range.as_ref()
    }

    fn definition(&self, value: Value) -> Option<(Op, Inputs)> {
        self.facts[value.0 as usize].definition.clone()
    }

    fn constant(&self, value: Value) -> Option<Scalar> {
        match self.facts[value.0 as usize].definition {
            Some((Op::Const(constant), _)) => Some(constant),
            _ => None,
        }
    }

    /// What a value is a broadcast of, or else itself. An empty one hides its input's faults.
    fn unbroadcast(&self, value: Value) -> Value {
        match &self.facts[value.0 as usize].definition {
            Some((Op::Broadcast(axes), inputs)) if axes.elements() > 0 => inputs[0],
            _ => value,
        }
    }

    /// `op` on its inputs before their broadcasts, from input `first` on, if any has one.
    fn sink_broadcasts(
        &mut self,
        op: Op,
        inputs: &[Value],
        first: usize,
    ) -> Result<Option<Value>, String> {
        let mut bare = Inputs::from(inputs);
        bare[first..].iter_mut().for_each(|input| *input = self.unbroadcast(*input));
        (bare[..] != *inputs).then(|| self.emit(op, &bare)).transpose()
    }
}
