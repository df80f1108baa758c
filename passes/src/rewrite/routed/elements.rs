//! The elements that are routed, such as particles or tokens, and the ops that treat each by itself.

use super::Survey;
use crate::rewrite::editor::after;
use axloom_ir::{Axis, Library, Node, Op, Shape, Value};
use smallvec::SmallVec;

/// The axes that tell elements apart, by the user's names and their sizes. Helpers call them otherwise.
#[derive(Clone, Debug, PartialEq)]
pub struct Elements(pub Vec<(String, u64)>);

/// The axes of a value that are those of the elements, each with its position among them.
pub type Roles = SmallVec<[(Axis, usize); 2]>;

impl Elements {
    /// All the axes of some values.
    pub fn of(survey: &Survey, values: &[Value]) -> Elements {
        let mut all = Vec::new();
        for &value in values {
            let axes = survey.form.function.ty(value).shape.axes().iter();
            all.extend(axes.map(|(axis, size)| (survey.name(value, axis).to_owned(), *size)));
        }
        all.sort();
        all.dedup();
        Elements(all)
    }

    pub fn roles(&self, survey: &Survey, value: Value) -> Roles {
        let role = |(axis, size): &(Axis, u64)| {
            let is_it =
                |(name, own): &(String, u64)| own == size && name == survey.name(value, axis);
            Some((axis.clone(), self.0.iter().position(is_it)?))
        };
        survey.form.function.ty(value).shape.axes().iter().filter_map(role).collect()
    }

    /// The number of positions of a shape for each element, given the roles of its axes.
    pub fn each_has(shape: &Shape, roles: &Roles) -> f64 {
        let others =
            shape.axes().iter().filter(|(axis, _)| roles.iter().all(|role| role.0 != *axis));
        others.map(|(_, size)| *size as f64).product()
    }

    /// The roles of some values together, if each role has one name among them, and each name one role or none.
    pub fn joint_roles(&self, survey: &Survey, values: &[Value]) -> Option<Roles> {
        let mut all = Roles::from_iter(values.iter().flat_map(|&it| self.roles(survey, it)));
        all.sort_by_key(|role| role.1);
        all.dedup();
        let agrees = |&value: &Value| {
            let (shape, own) = (&survey.form.function.ty(value).shape, self.roles(survey, value));
            all.iter().all(|role| own.contains(role) == shape.has(&role.0))
        };
        (all.windows(2).all(|pair| pair[0].1 != pair[1].1) && values.iter().all(agrees))
            .then_some(all)
    }

    /// Whether a node's output has elements, and what it has for each comes from that element's inputs alone.
    pub fn are_kept_apart(&self, survey: &Survey, node: &Node) -> bool {
        let roles = |values: &[Value]| self.joint_roles(survey, values);
        let (Some(inputs), Some(output)) = (roles(&node.inputs), roles(&node.outputs)) else {
            return false;
        };
        let worked_along: SmallVec<[&Axis; 4]> = match &node.op {
            Op::Rename(pairs) => {
                return !output.is_empty()
                    && inputs.iter().map(|(axis, role)| (after(pairs, axis), *role)).eq(output);
            }
            Op::Broadcast(_) => {
                return !output.is_empty() && roles(&[node.inputs[0], node.outputs[0]]).is_some();
            }
            Op::Map(_) | Op::Check(_) => SmallVec::new(),
            Op::Window(reads) => reads.iter().map(|read| &read.axis).collect(),
            Op::Split { axis, outer, inner } => [axis, &outer.0, &inner.0][..].into(),
            Op::Merge { axis, outer, inner } => [axis, outer, inner][..].into(),
            Op::Scan { axis, .. } => [axis][..].into(),
            Op::Reduce { axes, .. } | Op::Gather(axes) => axes.iter().collect(),
            Op::Library(member @ Library::Product(_)) => member.axes().iter().collect(),
            _ => return false,
        };
        !output.is_empty()
            && inputs == output
            && output.iter().all(|role| !worked_along.contains(&&role.0))
    }
}
