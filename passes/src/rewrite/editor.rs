//! Builds a changed copy of a function. Old values keep their numbers, so an edit names only what is new.

use super::{Form, Pins, Stages, applied};
use crate::walk::{self, PerValue};
use crate::{generated, simplify};
use axloom_core::plan::{AppliedRule, Site};
use axloom_core::{DType, Elementwise, ReduceOp, Scalar};
use axloom_ir::{Axis, Block, Function, Node, Op, Reindex, Shape, TensorType, TripCount, Value};
use smallvec::SmallVec;
use std::rc::Rc;

pub type Built<T = Value> = Result<T, String>;

/// What is known of the function before the edit.
pub struct Source<'f> {
    pub function: &'f Function,
    pub definitions: PerValue<Option<&'f Node>>,
    pub uses: PerValue<u32>,
    generated: PerValue<Option<u32>>,
}

impl Source<'_> {
    pub fn is_generated(&self, value: Value) -> bool {
        self.generated[value].is_some()
    }

    /// The number that fills a value, if one does.
    pub fn constant(&self, value: Value) -> Option<Scalar> {
        match self.definitions[value]? {
            Node { op: Op::Const(constant), .. } => Some(*constant),
            Node { op: Op::Broadcast(_) | Op::Rename(_), inputs, .. } => self.constant(inputs[0]),
            _ => None,
        }
    }

    pub fn is_zero(&self, value: Value) -> bool {
        self.constant(value).is_some_and(Scalar::is_zero)
    }
}

pub struct Editor<'f> {
    form: &'f Form,
    rule: &'static str,
    pub source: Rc<Source<'f>>,
    /// The types of the new values, which are numbered after the old ones.
    added: Vec<TensorType>,
    body: Block,
    /// Those of the block under way.
    pub nodes: Vec<Node>,
    /// That of the nodes that are added.
    pub site: Site,
    pub stages: Stages,
    pub pins: Pins,
    pub applied: Vec<AppliedRule>,
}

impl<'f> Editor<'f> {
    pub fn new(form: &'f Form, rule: &'static str) -> Editor<'f> {
        let function = &form.function;
        let definitions = walk::definitions(function);
        let (uses, generated) = (walk::use_counts(function), generated::generated_work(function));
        let source = Rc::new(Source { function, definitions, uses, generated });
        let (added, body, nodes, site, applied) = Default::default();
        Editor {
            form,
            rule,
            source,
            added,
            body,
            nodes,
            site,
            stages: form.stages.clone(),
            pins: form.pins.clone(),
            applied,
        }
    }

    /// Notes that the rule changed the program at the current site.
    pub fn fire(&mut self) {
        self.applied.push(applied(self.rule, &self.site));
    }

    /// The new form, simplified, unless no rule fired.
    pub fn finish(self) -> Built<Option<Form>> {
        if self.applied.is_empty() {
            return Ok(None);
        }
        let mut function = Function { body: self.body, ..self.form.function.clone() };
        for ty in self.added {
            function.new_value(ty);
        }
        let function = simplify::simplify(&function)?;
        function.verify()?;
        let applied = [&self.form.applied[..], &self.applied].concat();
        Ok(Some(Form { function, stages: self.stages, pins: self.pins, applied }))
    }

    pub fn ty(&self, value: Value) -> &TensorType {
        let old = self.source.function;
        let new = (value.0 as usize).checked_sub(old.values.len());
        new.map_or_else(|| old.ty(value), |nth| &self.added[nth])
    }

    pub fn shape(&self, value: Value) -> &Shape {
        &self.ty(value).shape
    }

    /// A value that nothing defines yet.
    pub fn value(&mut self, ty: TensorType) -> Value {
        self.added.push(ty);
        Value((self.source.function.values.len() + self.added.len() - 1) as u32)
    }

    /// A number for a new axis's name, which no earlier edit has used.
    pub fn fresh_number(&self) -> String {
        format!("{}.{}", self.form.applied.len(), self.added.len())
    }

    /// Adds a node whose outputs exist already.
    pub fn push(&mut self, op: Op, inputs: &[Value], outputs: &[Value], blocks: Vec<Block>) {
        let (inputs, outputs, site) = (inputs.into(), outputs.into(), self.site.clone());
        self.nodes.push(Node { op, inputs, outputs, blocks, site });
    }

    pub fn emit_all(&mut self, op: Op, inputs: &[Value]) -> Built<Vec<Value>> {
        let types =
            op.results(&SmallVec::<[_; 3]>::from_iter(inputs.iter().map(|&it| self.ty(it))))?;
        let outputs = Vec::from_iter(types.into_iter().map(|ty| self.value(ty)));
        self.push(op, inputs, &outputs, Vec::new());
        Ok(outputs)
    }

    pub fn emit(&mut self, op: Op, inputs: &[Value]) -> Built {
        Ok(self.emit_all(op, inputs)?[0])
    }

    pub fn map(&mut self, op: Elementwise, inputs: &[Value]) -> Built {
        self.emit(Op::Map(op), inputs)
    }

    pub fn constant(&mut self, scalar: Scalar) -> Built {
        self.emit(Op::Const(scalar), &[])
    }

    /// An op between a value and an integer of its dtype.
    pub fn with_int(&mut self, op: Elementwise, value: Value, number: i128) -> Built {
        let number = self.int(self.ty(value).dtype, number)?;
        self.map(op, &[value, number])
    }

    pub fn int(&mut self, dtype: DType, number: i128) -> Built {
        self.constant(Scalar::int(dtype, number))
    }

    pub fn cast(&mut self, value: Value, dtype: DType) -> Built {
        self.map(Elementwise::Cast(dtype), &[value])
    }

    pub fn zeros(&mut self, ty: &TensorType) -> Built {
        let zero = self.constant(Scalar::zero(ty.dtype))?;
        self.broadcast(zero, &ty.shape)
    }

    pub fn reduce(
        &mut self,
        reduce_op: ReduceOp,
        value: Value,
        axes: impl IntoIterator<Item = Axis>,
    ) -> Built {
        self.emit(Op::Reduce { reduce_op, axes: axes.into_iter().collect() }, &[value])
    }

    /// The sum of the elements before each along an axis.
    pub fn sums_before(&mut self, value: Value, axis: &Axis) -> Built {
        let sums = self.emit(Op::cumsum(axis), &[value])?;
        self.map(Elementwise::Sub, &[sums, value])
    }

    /// An integer, raised to 0 and then lowered to `most`.
    pub fn at_most(&mut self, value: Value, most: Value) -> Built {
        let raised = self.with_int(Elementwise::Maximum, value, 0)?;
        self.map(Elementwise::Minimum, &[raised, most])
    }

    pub fn iota(&mut self, axis: &Axis, size: u64, dtype: DType) -> Built {
        self.emit(Op::Iota { axis: axis.clone(), size, dtype }, &[])
    }

    /// Reads along an axis, if the value has it.
    pub fn read(&mut self, value: Value, read: Reindex) -> Built {
        if self.shape(value).has(&read.axis) {
            self.emit(Op::Window(vec![read]), &[value])
        } else {
            Ok(value)
        }
    }

    /// Renames an axis, if the value has it.
    pub fn rename(&mut self, value: Value, from: &Axis, to: &Axis) -> Built {
        match self.shape(value).has(from) && from != to {
            true => self.emit(Op::Rename(vec![(from.clone(), to.clone())]), &[value]),
            false => Ok(value),
        }
    }

    pub fn broadcast(&mut self, value: Value, shape: &Shape) -> Built {
        let lacked = shape.axes().iter().filter(|(axis, _)| !self.shape(value).has(axis));
        let lacked: Shape = lacked.cloned().collect();
        if lacked.rank() == 0 { Ok(value) } else { self.emit(Op::Broadcast(lacked), &[value]) }
    }

    /// The value that is each of `parts` at its position along `axis`.
    pub fn stack(&mut self, parts: &[Value], axis: &Axis) -> Built {
        let positions = self.iota(axis, parts.len() as u64, DType::I32)?;
        let mut stacked = parts[parts.len() - 1];
        for (position, &part) in parts.iter().enumerate().rev().skip(1) {
            let is_here = self.with_int(Elementwise::Eq, positions, position as i128)?;
            stacked = self.map(Elementwise::Select, &[is_here, part, stacked])?;
        }
        Ok(stacked)
    }

    /// Defines an old value as a new one that broadcasts to it.
    pub fn define(&mut self, old: Value, new: Value) -> Built<()> {
        let new = self.broadcast(new, &self.shape(old).clone())?;
        self.push(Op::Rename(Vec::new()), &[new], &[old], Vec::new());
        Ok(())
    }

    /// The block of the nodes that `build` adds, with the results that it gives.
    pub fn block(
        &mut self,
        params: Vec<Value>,
        build: impl FnOnce(&mut Self) -> Built<Vec<Value>>,
    ) -> Built<Block> {
        let (outer, site) = (std::mem::take(&mut self.nodes), self.site.clone());
        let results = build(self)?;
        self.site = site;
        Ok(Block { params, nodes: std::mem::replace(&mut self.nodes, outer), results })
    }

    /// Adds a loop, and gives its outputs. `body` gets the carried values, and gives what broadcasts to the next ones.
    pub fn repeat(
        &mut self,
        trip_count: TripCount,
        starts: &[Value],
        body: impl FnOnce(&mut Self, &[Value]) -> Built<Vec<Value>>,
    ) -> Built<Vec<Value>> {
        let [params, outputs] = [(); 2]
            .map(|()| Vec::from_iter(starts.iter().map(|&it| self.value(self.ty(it).clone()))));
        let block = self.block(params.clone(), |editor| {
            let next = body(editor, &params)?.into_iter().zip(&params);
            next.map(|(next, &param)| editor.broadcast(next, &editor.shape(param).clone()))
                .collect()
        })?;
        self.push(Op::Loop(trip_count), starts, &outputs, vec![block]);
        Ok(outputs)
    }

    /// Builds the function's body anew.
    pub fn rebuild(
        &mut self,
        build: impl FnOnce(&mut Self, &'f Block) -> Built<Vec<Value>>,
    ) -> Built<()> {
        let body = &self.source.function.body;
        self.body = self.block(body.params.clone(), |editor| build(editor, body))?;
        Ok(())
    }

    /// Copies the function, but for the nodes for whose output `replace` gives another value.
    pub fn replace(
        &mut self,
        mut replace: impl FnMut(&mut Self, &'f Node) -> Built<Option<Value>>,
    ) -> Built<()> {
        self.replace_all(|editor, node| Ok(replace(editor, node)?.map(|new| vec![new])))
    }

    /// Likewise, for nodes with any number of outputs.
    pub fn replace_all(
        &mut self,
        mut replace: impl FnMut(&mut Self, &'f Node) -> Built<Option<Vec<Value>>>,
    ) -> Built<()> {
        self.rebuild(|editor, body| editor.copy(body, &mut replace))
    }

    fn copy(
        &mut self,
        block: &'f Block,
        replace: &mut impl FnMut(&mut Self, &'f Node) -> Built<Option<Vec<Value>>>,
    ) -> Built<Vec<Value>> {
        for node in &block.nodes {
            self.site = node.site.clone();
            if let Some(new) = replace(self, node)? {
                node.outputs.iter().zip(new).try_for_each(|(&old, new)| self.define(old, new))?;
                continue;
            }
            let blocks = node.blocks.iter();
            let blocks =
                blocks.map(|inner| self.block(inner.params.clone(), |it| it.copy(inner, replace)));
            let blocks = blocks.collect::<Built<_>>()?;
            self.push(node.op.clone(), &node.inputs, &node.outputs, blocks);
        }
        Ok(block.results.clone())
    }
}

/// The name that an axis had before a renaming.
pub fn before(pairs: &[(Axis, Axis)], axis: &Axis) -> Axis {
    pairs.iter().find(|pair| pair.1 == *axis).map_or(axis, |pair| &pair.0).clone()
}

/// The name that it has after one.
pub fn after(pairs: &[(Axis, Axis)], axis: &Axis) -> Axis {
    pairs.iter().find(|pair| pair.0 == *axis).map_or(axis, |pair| &pair.1).clone()
}
