//! Appends nodes to a function of the global IR.

mod arithmetic;
mod movement;

pub use arithmetic::index_dtype;

use crate::diagnostic::{Result, bail, fault};
use crate::{Attributes, Axis, Block, Function, Node, Op, Shape, TensorType, TripCount, Value};
use axloom_core::limits::{AXIS_SIZE, ELEMENTS, RANK};
use axloom_core::plan::Site;
use axloom_core::{DType, Elementwise};

/// The operations of an entry point, with its helpers inlined and its derivatives expanded.
pub const MOST_OPERATIONS: usize = 250_000;

#[derive(Default)]
pub struct Builder {
    pub function: Function,
    /// How many of the function's values only stand for others, and so are no operations.
    pub stand_ins: usize,
    /// The blocks under construction, the function's body first.
    pub open: Vec<Block>,
    pub site: Site,
    /// The mapped indices for which new nodes count.
    pub mask: Option<Value>,
    /// Whether only names and dtypes are being checked. Then every axis has size 1.
    pub sizeless: bool,
}

impl Builder {
    pub fn new(sizeless: bool) -> Builder {
        Builder { open: vec![Block::default()], sizeless, ..Builder::default() }
    }

    pub fn dtype(&self, value: Value) -> DType {
        self.function.ty(value).dtype
    }

    pub fn shape(&self, value: Value) -> Shape {
        self.ty(value).shape
    }

    pub fn ty(&self, value: Value) -> TensorType {
        let mut ty = self.function.ty(value).clone();
        if self.sizeless && ty.shape.elements() != 1 {
            ty.shape = ty.shape.names().map(|axis| (axis.clone(), 1)).collect();
        }
        ty
    }

    pub fn has(&self, value: Value, axis: &Axis) -> bool {
        self.function.ty(value).shape.has(axis)
    }

    /// The size of an axis that the value has.
    pub fn size(&self, value: Value, axis: &Axis) -> u64 {
        self.function.ty(value).shape.size(axis).filter(|_| !self.sizeless).unwrap_or(1)
    }

    pub fn attributes(&self, value: Value) -> &Attributes {
        &self.function.values[value.0 as usize].attributes
    }

    pub fn attributes_mut(&mut self, value: Value) -> &mut Attributes {
        &mut self.function.values[value.0 as usize].attributes
    }

    pub fn is_full(&self) -> bool {
        self.function.values.len().saturating_sub(self.stand_ins) >= MOST_OPERATIONS
    }

    /// A value that nothing defines yet.
    pub fn value(&mut self, ty: TensorType) -> Result<Value> {
        if self.is_full() {
            let fault =
                fault!("the program expands past the limit of {MOST_OPERATIONS} operations");
            return Err(fault.help("helpers are inlined, while a `for` loop stays a loop").into());
        }
        check_extent(&ty.shape)?;
        let value = self.function.new_value(ty);
        self.attributes_mut(value).mask = self.mask;
        Ok(value)
    }

    pub fn values_like(&mut self, values: &[Value]) -> Result<Vec<Value>> {
        values.iter().map(|&value| self.value(self.ty(value))).collect()
    }

    pub fn emit(&mut self, op: Op, inputs: &[Value]) -> Result<Value> {
        let types: Vec<TensorType> = inputs.iter().map(|&input| self.ty(input)).collect();
        let output = self.value(op.result(&types.iter().collect::<Vec<_>>())?)?;
        if let Op::Const(value) = op {
            self.attributes_mut(output).constant = Some(value);
        }
        self.push(op, inputs, &[output], Vec::new());
        Ok(output)
    }

    /// As [`Builder::emit`], for an op that may have several outputs.
    pub fn emit_all(&mut self, op: Op, inputs: &[Value]) -> Result<Vec<Value>> {
        let types: Vec<TensorType> = inputs.iter().map(|&input| self.ty(input)).collect();
        let results = op.results(&types.iter().collect::<Vec<_>>())?;
        let outputs = results.into_iter().map(|ty| self.value(ty)).collect::<Result<Vec<_>>>()?;
        self.push(op, inputs, &outputs, Vec::new());
        Ok(outputs)
    }

    pub fn push(&mut self, op: Op, inputs: &[Value], outputs: &[Value], blocks: Vec<Block>) {
        let (inputs, outputs, site) = (inputs.into(), outputs.into(), self.site.clone());
        self.nodes().push(Node { op, inputs, outputs, blocks, site });
    }

    /// Those of the innermost open block.
    pub fn nodes(&mut self) -> &mut Vec<Node> {
        let innermost = self.open.len() - 1;
        &mut self.open[innermost].nodes
    }

    /// Appends a loop, a branch or a call, and gives its outputs.
    pub fn control(&mut self, op: Op, inputs: &[Value], blocks: Vec<Block>) -> Result<Vec<Value>> {
        let outputs = self.values_like(&blocks[0].results)?;
        self.push(op, inputs, &outputs, blocks);
        Ok(outputs)
    }

    /// Appends a loop of so many steps, and gives what it carries at the end. `step` gets its `i32` number too.
    pub fn repeat(
        &mut self,
        steps: u64,
        starts: &[Value],
        step: impl FnOnce(&mut Builder, Value, &[Value]) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        let inputs = [&[self.int(DType::I32, 0)?], starts].concat();
        let params = self.enter_with(&inputs)?;
        let mut results = vec![self.with_int(Elementwise::Add, params[0], 1)?];
        for (next, &start) in step(self, params[0], &params[1..])?.into_iter().zip(starts) {
            results.push(self.broadcast(next, &self.shape(start))?);
        }
        let body = self.close(results);
        Ok(self.control(Op::Loop(TripCount::Fixed(steps)), &inputs, vec![body])?.split_off(1))
    }

    /// Makes new nodes go to `block`, until it is closed.
    pub fn enter(&mut self, block: Block) {
        self.open.push(block);
    }

    /// Opens a block whose parameters are typed like `values`, and gives them.
    pub fn enter_with(&mut self, values: &[Value]) -> Result<Vec<Value>> {
        let params = self.values_like(values)?;
        self.enter(Block { params: params.clone(), ..Block::default() });
        Ok(params)
    }

    pub fn close(&mut self, results: Vec<Value>) -> Block {
        Block { results, ..self.open.pop().unwrap_or_default() }
    }

    /// An axis name that no program can write, and no other value has.
    pub fn fresh_axis(&self, stem: &str) -> Axis {
        Axis::new(&format!("{stem}'v{}", self.function.values.len()))
    }
}

fn check_extent(shape: &Shape) -> Result<()> {
    if shape.rank() > RANK {
        bail!("a value has {} axes, mapped ones included, and the limit is {RANK}", shape.rank());
    }
    if let Some((axis, size)) = shape.axes().iter().find(|(_, size)| *size > AXIS_SIZE) {
        bail!("axis `{}` has size {size}, and the limit is {AXIS_SIZE}", axis.written());
    }
    if shape.axes().iter().fold(1u64, |count, (_, size)| count.saturating_mul(*size.max(&1)))
        > ELEMENTS
    {
        let sizes = shape.axes().iter().map(|(axis, size)| format!("{} = {size}", axis.written()));
        bail!("a value with {} is over the limit of {ELEMENTS} elements", crate::list(sizes));
    }
    Ok(())
}
