//! What each op does, as a loop over named axes.

use super::arithmetic::{self, Number};
use super::tensor::{Strides, Tensor, walk};
use crate::{Axis, Node, Op, Reindex, Shape};
use axloom_core::plan::{CheckKind, Site};
use axloom_core::{Elementwise, ReduceOp};
use smallvec::SmallVec;

/// Fills `outputs`, which have the node's types and hold zeros.
pub fn evaluate(node: &Node, inputs: &[&Tensor], outputs: &mut [Tensor]) -> Result<(), String> {
    let out = &mut outputs[0];
    let shape = out.ty.shape.clone();
    match &node.op {
        Op::Const(value) => out.set(0, Number::from(*value)),
        Op::Iota { size, .. } => {
            (0..*size).for_each(|i| out.set(i as usize, Number::Int(i.into())))
        }
        Op::Map(Elementwise::Bitcast(to)) => (0..shape.elements() as usize).for_each(|at| {
            out.set(at, arithmetic::bitcast(inputs[0].get(at), inputs[0].ty.dtype, *to))
        }),
        Op::Map(op) => map(*op, inputs, out),
        Op::Check(kind) => {
            check(kind, &node.site, inputs, &shape)?;
            copy(inputs[0], &shape, |axis| inputs[0].stride(axis), out);
        }
        Op::Broadcast(_) => copy(inputs[0], &shape, |axis| inputs[0].stride(axis), out),
        Op::Rename(pairs) => {
            let old = |axis: &Axis| match pairs.iter().find(|(_, to)| to == axis) {
                Some((from, _)) => inputs[0].stride(from),
                None => inputs[0].stride(axis),
            };
            copy(inputs[0], &shape, old, out);
        }
        Op::Window(reads) => window(reads, inputs[0], out),
        Op::Split { axis, outer, inner } => {
            let stride = |name: &Axis| part_stride(inputs[0], axis, &outer.0, inner, name);
            copy(inputs[0], &shape, stride, out);
        }
        Op::Merge { outer, inner, axis } => {
            let domain = &inputs[0].ty.shape;
            let inner = (inner.clone(), domain.size(inner).unwrap_or(1));
            let strides = domain.names().map(|name| part_stride(out, axis, outer, &inner, name));
            walk(domain, &[strides.collect(), inputs[0].strides(domain)], |at| {
                out.set(at[0], inputs[0].get(at[1]));
            });
        }
        Op::Reduce { reduce_op, .. } => reduce(*reduce_op, inputs[0], out),
        Op::Library(member) => member.evaluate(inputs, outputs)?,
        Op::Scan { axis, reduce_op, reverse } => scan(axis, *reduce_op, *reverse, inputs[0], out),
        Op::Gather(axes) => {
            let (table, own) = (inputs[0], out.strides(&shape));
            index(table, axes, &inputs[1..], &shape, own, |element, at| {
                out.set(at, table.get(element))
            });
        }
        Op::Scatter { axes, scatter_op } => {
            let (read, update) = (&inputs[..inputs.len() - 1], inputs[inputs.len() - 1]);
            let types: Vec<_> = read.iter().map(|tensor| &tensor.ty).collect();
            let domain = Op::Gather(axes.clone()).result(&types)?.shape;
            copy(read[0], &shape, |axis| read[0].stride(axis), out);
            index(read[0], axes, &read[1..], &domain, update.strides(&domain), |element, at| {
                match scatter_op.reduction() {
                    Some(reduce_op) => fold(reduce_op.elementwise(), out, element, update.get(at)),
                    None => out.set(element, update.get(at)),
                }
            });
        }
        Op::Derivative(_) | Op::Rule(_) => {
            return Err("internal error: a derivative was not expanded".to_owned());
        }
        Op::Shard(_) | Op::Loop(_) | Op::Branch | Op::Call(_) => {
            unreachable!("the machine runs these itself")
        }
    }
    Ok(())
}

pub fn strides_of(out: &Tensor, inputs: &[&Tensor], domain: &Shape) -> Vec<Strides> {
    [out].iter().chain(inputs).map(|tensor| tensor.strides(domain)).collect()
}

fn copy(input: &Tensor, shape: &Shape, stride: impl Fn(&Axis) -> usize, out: &mut Tensor) {
    let strides = [out.strides(shape), shape.names().map(stride).collect()];
    walk(shape, &strides, |at| out.set(at[0], input.get(at[1])));
}

/// The stride of `name` in `merged`, whose `axis` stands for `outer` and `inner`.
fn part_stride(
    merged: &Tensor,
    axis: &Axis,
    outer: &Axis,
    inner: &(Axis, u64),
    name: &Axis,
) -> usize {
    if name == outer {
        merged.stride(axis).saturating_mul(inner.1 as usize)
    } else {
        merged.stride(if *name == inner.0 { axis } else { name })
    }
}

pub fn fold(op: Elementwise, out: &mut Tensor, at: usize, value: Number) {
    out.set(at, arithmetic::apply(op, out.ty.dtype, &[out.get(at), value]));
}

fn map(op: Elementwise, inputs: &[&Tensor], out: &mut Tensor) {
    let shape = out.ty.shape.clone();
    let mut operands = [Number::Int(0); 4];
    walk(&shape, &strides_of(out, inputs, &shape), |at| {
        for ((operand, input), at) in operands.iter_mut().zip(inputs).zip(&at[1..]) {
            *operand = input.get(*at);
        }
        out.set(at[0], arithmetic::apply(op, out.ty.dtype, &operands[..inputs.len()]));
    });
}

fn check(kind: &CheckKind, site: &Site, inputs: &[&Tensor], shape: &Shape) -> Result<(), String> {
    let mut fault = None;
    walk(shape, &strides_of(inputs[0], &inputs[1..], shape), |at| {
        let value = inputs[0].get(at[0]).int();
        let passes = kind.range().map_or(value != 0, |(lo, hi)| (lo..=hi).contains(&value));
        if !passes && inputs.get(1).is_none_or(|mask| mask.get(at[1]).holds()) {
            fault.get_or_insert(value);
        }
    });
    fault.map_or(Ok(()), |value| Err(kind.message(value, site)))
}

fn window(reads: &[Reindex], input: &Tensor, out: &mut Tensor) {
    let shape = out.ty.shape.clone();
    let untouched = |axis: &Axis| reads.iter().all(|read| read.axis != *axis);
    let others = shape.names().map(|axis| if untouched(axis) { input.stride(axis) } else { 0 });
    let mut strides = vec![out.strides(&shape), others.collect()];
    let mut extents = Vec::new();
    for read in reads {
        // With these strides, the offset is the position along the axis.
        strides.push(shape.names().map(|axis| usize::from(*axis == read.axis)).collect());
        let size = i128::from(input.ty.shape.size(&read.axis).unwrap_or(1));
        extents.push((size, input.stride(&read.axis)));
    }
    walk(&shape, &strides, |at| {
        let mut source = at[1];
        for ((read, &(size, stride)), &position) in reads.iter().zip(&extents).zip(&at[2..]) {
            let mut from = i128::from(read.start) + i128::from(read.step) * position as i128;
            if !(0..size).contains(&from) {
                if !read.wrap || size == 0 {
                    return;
                }
                from = from.rem_euclid(size);
            }
            source += from as usize * stride;
        }
        out.set(at[0], input.get(source));
    });
}

fn reduce(reduce_op: ReduceOp, input: &Tensor, out: &mut Tensor) {
    let identity = arithmetic::identity(reduce_op, out.ty.dtype);
    (0..out.ty.shape.elements()).for_each(|at| out.set(at as usize, identity));
    let domain = &input.ty.shape;
    walk(domain, &strides_of(out, &[input], domain), |at| {
        fold(reduce_op.elementwise(), out, at[0], input.get(at[1]));
    });
}

fn scan(axis: &Axis, reduce_op: ReduceOp, reverse: bool, input: &Tensor, out: &mut Tensor) {
    if input.ty.shape.elements() == 0 {
        return;
    }
    let mut lines = input.ty.shape.clone();
    let (size, stride) = (lines.remove(axis).unwrap_or(1) as usize, input.stride(axis));
    walk(&lines, &[input.strides(&lines)], |line| {
        let element = |step: usize| line[0] + stride * if reverse { size - 1 - step } else { step };
        for step in 0..size {
            out.set(element(step), input.get(element(step)));
            if step > 0 {
                fold(reduce_op.elementwise(), out, element(step), out.get(element(step - 1)));
            }
        }
    });
}

/// For each point of `domain` whose indices are in range, visits the offset of its element in `table`
/// and the offset that `strides` give.
fn index(
    table: &Tensor,
    axes: &[Axis],
    indices: &[&Tensor],
    domain: &Shape,
    strides: Strides,
    mut visit: impl FnMut(usize, usize),
) {
    let kept = domain.names().map(|axis| if axes.contains(axis) { 0 } else { table.stride(axis) });
    let mut strides = vec![strides, kept.collect()];
    strides.extend(indices.iter().map(|index| index.strides(domain)));
    let extent = |axis| (i128::from(table.ty.shape.size(axis).unwrap_or(1)), table.stride(axis));
    let extents: SmallVec<[_; 4]> = axes.iter().map(extent).collect();
    walk(domain, &strides, |at| {
        let mut element = at[1];
        for ((index, &(size, stride)), &at) in indices.iter().zip(&extents).zip(&at[2..]) {
            let position = index.get(at).int();
            if !(0..size).contains(&position) {
                return;
            }
            element += position as usize * stride;
        }
        visit(element, at[0]);
    });
}
