//! Keeps the two axes of a `merge` apart, through every op that doesn't care about their order.
//!
//! A merged axis can be split only along its outer part. Apart, each stays where it lies. Every old value
//! is still defined, by a merge, so those that other ops need survive and the rest are dead.

use super::editor::{Built, Editor, after};
use crate::walk;
use axloom_core::ScatterOp;
use axloom_ir::{Axes, Axis, Block, Node, Op, Value};
use rustc_hash::FxHashMap;

/// A merged axis, and the two that stand for it.
#[derive(Clone, PartialEq)]
struct Parts {
    axis: Axis,
    outer: (Axis, u64),
    inner: (Axis, u64),
}

#[derive(Default)]
struct Unmerger {
    /// The values that are also known with an axis apart.
    twins: FxHashMap<Value, (Value, Parts)>,
    /// The merges so far.
    merges: Vec<Parts>,
}

pub fn keep_axes_apart(editor: &mut Editor) -> Built<()> {
    let function = editor.source.function;
    let merges = walk::nodes(function).iter().any(|(node, _)| matches!(node.op, Op::Merge { .. }));
    if function.mesh.devices() == 1 || !merges {
        return Ok(());
    }
    editor.rebuild(|editor, body| {
        Unmerger::default().nodes(editor, body)?;
        Ok(body.results.clone())
    })
}

impl Unmerger {
    fn nodes(&mut self, editor: &mut Editor, block: &Block) -> Built<()> {
        for node in &block.nodes {
            editor.site = node.site.clone();
            if let Op::Loop(_) = node.op {
                self.repeat(editor, node)?;
            } else if !self.apart(editor, node)? {
                let blocks = node.blocks.iter().map(|inner| {
                    editor.block(Vec::new(), |editor| {
                        self.nodes(editor, inner).map(|()| inner.results.clone())
                    })
                });
                let blocks = blocks.collect::<Built<_>>()?;
                editor.push(node.op.clone(), &node.inputs, &node.outputs, blocks);
            }
        }
        Ok(())
    }

    /// A value with the axis apart, if it has that axis.
    fn split(&self, editor: &mut Editor, value: Value, parts: &Parts) -> Built {
        let Parts { axis, outer, inner } = parts.clone();
        match self.twins.get(&value) {
            _ if !editor.shape(value).has(&axis) => Ok(value),
            Some((twin, own))
                if (&own.axis, own.outer.1, own.inner.1) == (&axis, outer.1, inner.1) =>
            {
                let pairs = vec![(own.outer.0.clone(), outer.0), (own.inner.0.clone(), inner.0)];
                editor.emit(Op::Rename(pairs), &[*twin])
            }
            _ => editor.emit(Op::Split { axis, outer, inner }, &[value]),
        }
    }

    fn define(&mut self, editor: &mut Editor, old: Value, new: Value, parts: &Parts) -> Built<()> {
        if !editor.shape(new).has(&parts.outer.0) {
            return editor.define(old, new);
        }
        let Parts { axis, outer, inner } = parts.clone();
        editor.push(Op::Merge { outer: outer.0, inner: inner.0, axis }, &[new], &[old], Vec::new());
        self.twins.insert(old, (new, parts.clone()));
        Ok(())
    }

    /// Adds a node that works on axes that are apart, and says whether it could.
    fn apart(&mut self, editor: &mut Editor, node: &Node) -> Built<bool> {
        let output = node.outputs[0];
        if let Op::Merge { outer, inner, axis } = &node.op {
            let part = |own: &Axis, mark: &str| {
                let name = Axis::new(&format!("{}'{mark}{}", own.written(), editor.fresh_number()));
                (name, editor.shape(node.inputs[0]).size(own).unwrap_or(0))
            };
            let parts =
                Parts { axis: axis.clone(), outer: part(outer, "o"), inner: part(inner, "i") };
            let pairs = vec![
                (outer.clone(), parts.outer.0.clone()),
                (inner.clone(), parts.inner.0.clone()),
            ];
            let twin = editor.emit(Op::Rename(pairs), &node.inputs)?;
            editor.push(node.op.clone(), &node.inputs, &node.outputs, Vec::new());
            self.twins.insert(output, (twin, parts.clone()));
            self.merges.push(parts);
            return Ok(true);
        }
        let Some((_, parts)) = node.inputs.iter().find_map(|input| self.twins.get(input)) else {
            return Ok(false);
        };
        let (mut parts, axis) = (parts.clone(), parts.axis.clone());
        let both = |axes: &Axes| {
            let kept = axes.iter().filter(|own| **own != axis).cloned();
            let added = [&parts.outer, &parts.inner].map(|part| part.0.clone());
            kept.chain(added.into_iter().filter(|_| axes.contains(&axis))).collect()
        };
        let op = match &node.op {
            Op::Split { axis: own, outer, inner }
                if *own == axis && (outer.1, inner.1) == (parts.outer.1, parts.inner.1) =>
            {
                let pairs = vec![
                    (parts.outer.0.clone(), outer.0.clone()),
                    (parts.inner.0.clone(), inner.0.clone()),
                ];
                let apart = self.split(editor, node.inputs[0], &parts)?;
                editor.push(Op::Rename(pairs), &[apart], &node.outputs, Vec::new());
                editor.fire();
                return Ok(true);
            }
            Op::Rename(pairs) => {
                Op::Rename(pairs.iter().filter(|pair| pair.0 != axis).cloned().collect())
            }
            Op::Reduce { reduce_op, axes } => {
                Op::Reduce { reduce_op: *reduce_op, axes: both(axes) }
            }
            op if let Some(summed) = op.as_product() => Op::product(both(summed)),
            // The order of a store's indices shows in its result.
            Op::Scatter { axes, scatter_op: ScatterOp::Store }
                if !axes.contains(&axis) && editor.shape(output).has(&axis) =>
            {
                node.op.clone()
            }
            op if ignores(op, &axis) => op.clone(),
            _ => return Ok(false),
        };
        let inputs = node.inputs.iter().map(|&input| self.split(editor, input, &parts));
        let inputs = inputs.collect::<Built<Vec<_>>>()?;
        if let Op::Rename(pairs) = &node.op {
            parts.axis = after(pairs, &axis);
        }
        for (&old, new) in node.outputs.iter().zip(editor.emit_all(op, &inputs)?) {
            self.define(editor, old, new, &parts)?;
        }
        if node.op.reduced_axes().is_some_and(|axes| axes.contains(&axis)) {
            editor.fire();
        }
        Ok(true)
    }

    /// A loop carries apart whatever has an axis that was merged, as its gradient's stacks do.
    fn repeat(&mut self, editor: &mut Editor, node: &Node) -> Built<()> {
        let body = &node.blocks[0];
        let parts_of = |input: &Value| {
            let has =
                |it: &&Parts| editor.shape(*input).size(&it.axis) == Some(it.outer.1 * it.inner.1);
            self.twins.get(input).map(|twin| &twin.1).or(self.merges.iter().rfind(has)).cloned()
        };
        let all = Vec::from_iter(node.inputs.iter().map(parts_of));
        let split = |this: &Self, editor: &mut Editor, values: &[Value]| -> Built<Vec<Value>> {
            let each = |(&it, parts): (_, &Option<Parts>)| {
                parts.as_ref().map_or(Ok(it), |parts| this.split(editor, it, parts))
            };
            values.iter().zip(&all).map(each).collect()
        };
        let inputs = split(self, editor, &node.inputs)?;
        let [params, outputs] = [&body.params[..], &node.outputs].map(|old| {
            let like = |k: usize| {
                if all[k].is_some() { editor.value(editor.ty(inputs[k]).clone()) } else { old[k] }
            };
            Vec::from_iter((0..old.len()).map(like))
        });
        let merge = |this: &mut Self, editor: &mut Editor, old: &[Value], new: &[Value]| {
            let mut apart =
                all.iter().enumerate().filter_map(|(k, parts)| Some((k, parts.as_ref()?)));
            apart.try_for_each(|(k, parts)| this.define(editor, old[k], new[k], parts))
        };
        let block = editor.block(params.clone(), |editor| {
            merge(self, editor, &body.params, &params)?;
            self.nodes(editor, body)?;
            split(self, editor, &body.results)
        })?;
        editor.push(node.op.clone(), &inputs, &outputs, vec![block]);
        merge(self, editor, &node.outputs, &outputs)
    }
}

/// Whether an op treats each position of an axis by itself, in no order.
fn ignores(op: &Op, axis: &Axis) -> bool {
    match op {
        Op::Map(_) | Op::Broadcast(_) => true,
        Op::Window(reads) => reads.iter().all(|read| read.axis != *axis),
        Op::Split { axis: own, .. } | Op::Scan { axis: own, .. } => own != axis,
        Op::Library(_) if op.as_output().is_some() => false,
        Op::Library(member) => !member.axes().contains(axis),
        Op::Gather(axes) | Op::Scatter { axes, scatter_op: ScatterOp::Add } => !axes.contains(axis),
        Op::Shard(pins) => pins.iter().all(|pin| pin.0 != *axis),
        _ => false,
    }
}
