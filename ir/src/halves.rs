//! The pass that does the arithmetic of 16-bit floats in `f32`, and so decides where they round.
//!
//! Each such value gets a rounded and a wide form, and [`tidy`] drops those that nothing uses. Arithmetic
//! and sums take the wide one. What stores, moves, multiplies or compares elements takes the rounded one,
//! so memory and links hold 16 bits, and a value equals its own copies.

use crate::diagnostic::Result;
use crate::{Block, Builder, Function, Node, Op, Value, tidy};
use axloom_core::Elementwise::*;
use axloom_core::{DType, ReduceOp, ScatterOp};
use std::collections::HashMap;

/// Takes a tidy function, and gives one in which 16-bit floats are only cast, chosen, moved and sorted.
pub fn widen_halves(mut function: Function) -> Result<Function> {
    if !function.values.iter().any(|value| value.ty.dtype.is_half()) {
        return Ok(function);
    }
    let body = std::mem::take(&mut function.body);
    // What this adds is bounded by what is there, which has kept to the limit.
    let build = Builder { function, stand_ins: usize::MAX, ..Builder::default() };
    let mut pass = Widener { build, wide: HashMap::new() };
    let body = pass.block(body)?;
    Ok(tidy(Function { body, ..pass.build.function }))
}

struct Widener {
    build: Builder,
    /// By the old value, which is its own rounded form.
    wide: HashMap<Value, Value>,
}

impl Widener {
    fn block(&mut self, Block { params, nodes, results }: Block) -> Result<Block> {
        self.build.enter(Block { params: params.clone(), ..Block::default() });
        self.widen(&params)?;
        nodes.into_iter().try_for_each(|node| self.node(node))?;
        Ok(self.build.close(results))
    }

    /// An `f32` for a 16-bit float's rounded form, and any other value itself.
    fn rounded(&mut self, value: Value) -> Result<Value> {
        if self.build.dtype(value).is_half() {
            self.build.cast(value, DType::F32)
        } else {
            Ok(value)
        }
    }

    /// Gives wide forms to values that have no more than their 16 bits.
    fn widen(&mut self, values: &[Value]) -> Result<()> {
        for &value in values {
            let wide = self.rounded(value)?;
            self.wide.insert(value, wide);
        }
        Ok(())
    }

    fn node(&mut self, mut node: Node) -> Result<()> {
        self.build.site = node.site.clone();
        let wide = Vec::from_iter(node.inputs.iter().map(|it| *self.wide.get(it).unwrap_or(it)));
        let outputs = node.outputs.clone();
        match &node.op {
            _ if wide[..] == node.inputs[..] => {}
            Op::Map(Cast(_)) => node.inputs = wide.into(),
            Op::Map(Select) | Op::Rename(_) | Op::Broadcast(_) => {
                self.wide.insert(outputs[0], self.build.emit(node.op.clone(), &wide)?);
                self.build.nodes().push(node);
                return Ok(());
            }
            Op::Map(Bitcast(_)) | Op::Scatter { scatter_op: ScatterOp::Store, .. } => {}
            Op::Scatter { axes, scatter_op } => {
                let (table, indices, last) =
                    (node.inputs[0], &node.inputs[1..=axes.len()], axes.len() + 1);
                let reduce_op = scatter_op.reduction().unwrap_or(ReduceOp::Sum);
                let is_passed = |axis: &_| self.build.has(table, axis) && !axes.contains(axis);
                if indices.iter().all(|&index| self.build.shape(index).names().all(is_passed)) {
                    // No element is reached twice, so the rest of the table need not be touched.
                    let old = self.build.gather(table, axes, indices)?;
                    let old = self.rounded(old)?;
                    let new = self.build.binary(reduce_op.elementwise(), old, wide[last])?;
                    node.inputs[last] = self.build.cast(new, self.build.dtype(table))?;
                    node.op = Op::Scatter { axes: axes.clone(), scatter_op: ScatterOp::Store };
                } else {
                    let all = self.build.emit(node.op.clone(), &wide)?;
                    (node.op, node.inputs) =
                        (Op::Map(Cast(self.build.dtype(table))), [all][..].into());
                }
            }
            Op::Map(Eq | Ne | Lt | Le)
            | Op::Reduce { reduce_op: ReduceOp::Max | ReduceOp::Min, .. }
            | Op::Scan { reduce_op: ReduceOp::Max | ReduceOp::Min, .. } => {
                return self.on_rounded(&node);
            }
            op if op.as_product().is_some() => return self.on_rounded(&node),
            Op::Map(_) | Op::Reduce { .. } | Op::Scan { .. } => return self.compute(&node, &wide),
            _ => {}
        }
        node.blocks = node.blocks.into_iter().map(|it| self.block(it)).collect::<Result<_>>()?;
        self.build.nodes().push(node);
        self.widen(&outputs)
    }

    fn on_rounded(&mut self, node: &Node) -> Result<()> {
        let inputs = node.inputs.iter().map(|&it| self.rounded(it)).collect::<Result<Vec<_>>>()?;
        self.compute(node, &inputs)
    }

    /// Does a node's op on `f32` inputs.
    fn compute(&mut self, node: &Node, inputs: &[Value]) -> Result<()> {
        let (output, dtype) = (node.outputs[0], self.build.dtype(node.outputs[0]));
        if !dtype.is_half() {
            self.build.push(node.op.clone(), inputs, &[output], Vec::new());
            return Ok(());
        }
        let wide = self.build.emit(node.op.clone(), inputs)?;
        self.wide.insert(output, wide);
        self.build.push(Op::Map(Cast(dtype)), &[wide], &[output], Vec::new());
        Ok(())
    }
}
