//! Calls of the library, whose operands are strided views of what is stored.

use super::Lowering;
use super::point::{Index, Point};
use crate::placed::{Kind, Node};
use axloom_core::plan::{Access, Coord, LibraryCall, Mode, Routine, Step, Work};
use axloom_ir::{Axis, Library, Op, Value};

impl Lowering<'_> {
    pub(super) fn call(&mut self, node: &Node, member: &Library) {
        let (shape, point) = (self.placed.domain_shape(node), self.domain_point(node));
        let reads = node.inputs.iter().map(|&input| self.view(input, &point)).collect();
        let routine = member.routine(&|axis| shape.position(axis).unwrap_or_default());
        self.push_call(node, routine, reads, member.work(&self.placed.input_types(node)));
    }

    pub(super) fn grouped(&mut self, node: &Node, groups: &Axis) {
        let point = self.domain_point(node);
        let coord =
            |axis: &Axis| if axis == groups { Coord::Indexed } else { point.at(axis).coord(false) };
        let (rows, indices) =
            (self.view(node.inputs[0], &point), self.view(node.inputs[2], &point));
        let reads = vec![rows, self.access(node.inputs[1], coord), indices];
        self.push_call(node, Routine::GroupedProduct, reads, Work::MultiplyAdd);
    }

    fn domain_point(&self, node: &Node) -> Point {
        let mut point = Point::default();
        self.placed
            .domain_shape(node)
            .names()
            .enumerate()
            .for_each(|(dim, axis)| point.set(axis, Index::along(dim)));
        point
    }

    fn push_call(&mut self, node: &Node, routine: Routine, mut accesses: Vec<Access>, work: Work) {
        for &output in &node.outputs {
            self.define(output, &node.site);
            accesses
                .push(Access { mode: Mode::Write, ..self.view(output, &self.domain_point(node)) });
        }
        let (domain, site) = (node.domain.clone(), node.site.clone());
        self.steps.push(Step::Library(LibraryCall { routine, domain, accesses, work, site }));
    }

    /// A value that is stored, or a slice, a renaming or a strided gather of one.
    fn view(&self, value: Value, point: &Point) -> Access {
        match self.fusion.definitions[value].filter(|_| !self.fusion.is_stored[value]) {
            Some(Node { kind: Kind::Op(Op::Gather(axes)), inputs, .. }) => {
                self.view(inputs[0], &point.picked(axes, &self.placed.strided[&value]))
            }
            Some(Node { kind: Kind::Op(op), inputs, .. }) => {
                self.view(inputs[0], &point.before(op))
            }
            _ => self.access(value, |axis| point.at(axis).coord(false)),
        }
    }
}
