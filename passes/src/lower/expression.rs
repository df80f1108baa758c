//! Computes one element of a value inside a kernel, from the values that are stored.

use super::Lowering;
use super::body::{Body, Reach};
use super::point::Point;
use crate::placed::{Kind, Node};
use axloom_core::kernel::Reg;
use axloom_core::plan::{Check, Coord};
use axloom_core::{Elementwise, ReduceOp};
use axloom_ir::{Axis, Op, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub struct Expression<'l, 'p> {
    pub lowering: &'l mut Lowering<'p>,
    pub body: Body,
    /// The number of the kernel's loops.
    pub dims: usize,
    known: FxHashMap<(Value, Point), Reg>,
}

impl<'l, 'p> Expression<'l, 'p> {
    pub fn new(lowering: &'l mut Lowering<'p>, dims: usize) -> Self {
        Expression { lowering, body: Body::default(), dims, known: FxHashMap::default() }
    }

    pub fn value(&mut self, value: Value, point: &Point) -> Reg {
        let (placed, fusion) = (self.lowering.placed, self.lowering.fusion);
        let key = (value, point.within(&placed.ty(value).shape));
        if let Some(&reg) = self.known.get(&key) {
            return reg;
        }
        let reg = match fusion.definitions[value].filter(|_| !fusion.is_stored[value]) {
            Some(node) => self.compute(node, &key.1),
            None => {
                let operand = self.operand(value, point);
                self.body.load(operand, &[], placed.ty(value).dtype)
            }
        };
        self.known.insert(key, reg);
        reg
    }

    /// The element at `point` of a stored value.
    pub fn operand(&mut self, value: Value, point: &Point) -> usize {
        let access = self.lowering.access(value, |axis| point.at(axis).coord(false));
        self.body.operand(access, Reach::default())
    }

    /// A node's output at `point`, whether or not that is stored.
    pub fn compute(&mut self, node: &Node, point: &Point) -> Reg {
        let placed = self.lowering.placed;
        let Kind::Op(op) = &node.kind else { return self.value(node.inputs[0], point) };
        let dtype = placed.ty(node.outputs[0]).dtype;
        match op {
            Op::Const(value) => self.body.constant(*value),
            Op::Iota { axis, .. } => self.body.position(point.at(axis), dtype),
            Op::Map(op) => self.map(*op, node, point),
            Op::Check(kind) => {
                let value = self.value(node.inputs[0], point);
                let active = node.inputs.get(1).map(|&active| self.value(active, point));
                let check = Check { kind: kind.clone(), dtype, site: node.site.clone() };
                self.body.check(check, value, active);
                value
            }
            Op::Window(reads) if placed.reaches(node) => self.reach(node, reads, &point.before(op)),
            Op::Gather(axes) if let Some(indices) = placed.strided.get(&node.outputs[0]) => {
                self.value(node.inputs[0], &point.picked(axes, indices))
            }
            Op::Gather(axes) => {
                let (operand, indices) = self.table(node.inputs[0], axes, &node.inputs[1..], point);
                self.body.load(operand, &indices, dtype)
            }
            _ if let Some(axes) = op.reduced_axes() => {
                let domain = placed.domain_shape(node);
                let folded = domain.axes().iter().filter(|(axis, _)| axes.contains(axis));
                self.fold(node, &point.across(&folded.cloned().collect::<Vec<_>>()))
            }
            _ => self.value(node.inputs[0], &point.before(op)),
        }
    }

    fn map(&mut self, op: Elementwise, node: &Node, point: &Point) -> Reg {
        // Along an unrolled axis, a stack's condition is a constant.
        if op == Elementwise::Select {
            let condition = self.value(node.inputs[0], point);
            if let Some(condition) = self.body.as_constant(condition) {
                return self.value(node.inputs[if condition.is_zero() { 2 } else { 1 }], point);
            }
        }
        let mut args: SmallVec<[Reg; 4]> =
            node.inputs.iter().map(|&v| self.value(v, point)).collect();
        if op == Elementwise::Pow && self.may_round_in_two_ways(node) {
            args[1] = self.body.disguised(args[1]);
        }
        self.body.apply(op, &args)
    }

    /// A power takes another method if its exponent is a constant. Unrolling may make it one in this
    /// kernel and not in another, which would then disagree about the power's last bits.
    fn may_round_in_two_ways(&self, power: &Node) -> bool {
        let (fusion, exponent) = (self.lowering.fusion, self.lowering.placed.ty(power.inputs[1]));
        exponent.dtype.is_inexact()
            && exponent.shape.rank() > 0
            && !fusion.is_computed_once[power.outputs[0]]
    }

    /// Reduces the terms of a reduction or a contraction at some points of its domain.
    pub fn fold(&mut self, node: &Node, points: &[Point]) -> Reg {
        let mut total = None;
        for point in points {
            let term = match node.inputs[..] {
                [_, _] => self.map(Elementwise::Mul, node, point),
                _ => self.value(node.inputs[0], point),
            };
            let op = reduce_op(node).elementwise();
            total = Some(total.map_or(term, |total| self.body.apply(op, &[total, term])));
        }
        total.expect("an unrolled axis isn't empty")
    }

    /// A stored table at `point`, but for the `axes` that `indices` pick along.
    pub fn table(
        &mut self,
        table: Value,
        axes: &[Axis],
        indices: &[Value],
        point: &Point,
    ) -> (usize, SmallVec<[Reg; 2]>) {
        let index = |axis: &Axis| axes.iter().position(|indexed| indexed == axis);
        let order = self.lowering.placed.placement(table).order.iter();
        let regs = order.filter_map(index).map(|k| self.value(indices[k], point)).collect();
        let access = self.lowering.access(table, |axis| match index(axis) {
            Some(_) => Coord::Indexed,
            None => point.at(axis).coord(false),
        });
        (self.body.operand(access, Reach::default()), regs)
    }
}

/// How a reduction or a contraction reduces its terms.
pub fn reduce_op(node: &Node) -> ReduceOp {
    if let Kind::Op(Op::Reduce { reduce_op, .. }) = node.kind { reduce_op } else { ReduceOp::Sum }
}
