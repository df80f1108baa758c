//! Calls of the library, whose operands are strided views of what is stored.

use super::Lowering;
use super::point::{Index, Point};
use crate::placed::{Collective, Kind, Node};
use axloom_core::plan::{
    Access, Coord, Domain, LibraryCall, Mode, Output, Pattern, Routine, Step, Work,
};
use axloom_ir::library::{Member, Ragged};
use axloom_ir::{Axis, Library, Op, Value};

impl Lowering<'_> {
    pub(super) fn call(&mut self, node: &Node, member: &Library) {
        if let Library::Ragged(ragged) = member {
            return self.ragged(node, ragged);
        } else if let Library::Output(output) = member {
            return self.output(node, output);
        }
        let (shape, point) = (self.placed.domain_shape(node), self.domain_point(node));
        let reads = node.inputs.iter().map(|&input| self.view(input, &point)).collect();
        let routine = member.routine(&|axis| shape.position(axis).unwrap_or_default());
        self.push_call(node, routine, reads, member.work(&self.placed.input_types(node)));
    }

    fn output(&mut self, node: &Node, output: &Output) {
        self.define_output(node);
        let whole = |&value: &Value| self.access(value, |_| Coord::Indexed);
        let order = Access { mode: Mode::Write, ..whole(&node.outputs[0]) };
        let accesses = node.inputs.iter().map(whole).chain([order]).collect();
        let (routine, work, site) =
            (Routine::Output(output.clone()), output.work(&[]), node.site.clone());
        self.steps.push(Step::Library(LibraryCall {
            routine,
            domain: Domain::new(),
            accesses,
            work,
            site,
        }));
    }

    fn ragged(&mut self, node: &Node, ragged: &Ragged) {
        let (output, site) = (node.outputs[0], node.site.clone());
        let (order, target) = (&self.placed.placement(output).order, self.define_output(node));
        let mut routine =
            ragged.routine(&|axis| order.iter().position(|it| it == axis).unwrap_or_default());
        if let Routine::Ragged(planned) = &mut routine {
            let (mesh, reason) = (ragged.mesh.clone(), ragged.reason.clone());
            planned.exchange =
                self.exchange(node, Collective { pattern: Pattern::Routed, mesh, reason });
        }
        let mut mode = Mode::Write;
        if let Some(&base) = node.inputs.get(5) {
            self.steps.extend([
                Step::Share { from: self.buffer_of[base], to: target },
                Step::Own(target),
            ]);
            mode = Mode::Update;
        }
        let whole = |&value: &Value| self.access(value, |_| Coord::Indexed);
        let accesses =
            node.inputs[..5].iter().map(whole).chain([Access { mode, ..whole(&output) }]).collect();
        let (domain, work) = (Domain::new(), ragged.work(&[]));
        self.steps.push(Step::Library(LibraryCall { routine, domain, accesses, work, site }));
    }

    pub(super) fn grouped(&mut self, node: &Node, groups: &Axis, adds: bool) {
        let point = self.domain_point(node);
        let coord =
            |axis: &Axis| if axis == groups { Coord::Indexed } else { point.at(axis).coord(false) };
        let (rows, indices) =
            (self.view(node.inputs[0], &point), self.view(node.inputs[2], &point));
        if adds {
            let (base, table) = (self.buffer_of[node.inputs[1]], self.define_output(node));
            let updated = Access { mode: Mode::Update, ..self.access(node.outputs[0], coord) };
            let accesses = vec![rows, self.view(node.inputs[3], &point), indices, updated];
            let (routine, domain, site) =
                (Routine::GroupedSum, node.domain.clone(), node.site.clone());
            let call = LibraryCall { routine, domain, accesses, work: Work::MultiplyAdd, site };
            return self.steps.extend([
                Step::Share { from: base, to: table },
                Step::Own(table),
                Step::Library(call),
            ]);
        }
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

    fn push_call(
        &mut self,
        node: &Node,
        mut routine: Routine,
        mut accesses: Vec<Access>,
        work: Work,
    ) {
        let mut outputs = node.outputs.clone();
        if let Routine::Sort(sorting) = &mut routine {
            sorting.outputs = [0, 1].map(|it| self.fusion.uses[outputs[it]] > 0);
            outputs.retain(|output| self.fusion.uses[*output] > 0);
        }
        for output in outputs {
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
