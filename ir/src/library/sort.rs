//! A stable sort along one axis, in which −0 equals 0 and NaN is the largest.

use super::{AxisRole, Member};
use crate::diagnostic::Result;
use crate::interpret::arithmetic::Number;
use crate::interpret::{Tensor, walk};
use crate::{Axes, Axis, Builder, Node, TensorType, Types, Value};
use axloom_core::DType;
use axloom_core::plan::{Routine, Sorting, Work};
use std::cmp::Ordering;

/// Its outputs are the sorted elements, and the position that each of them came from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Sort {
    pub axis: Axis,
    pub descending: bool,
    /// If its elements are known to be small whole numbers, as those of devices are, how many bits they have.
    pub bits: Option<u32>,
}

impl Sort {
    pub fn along(axis: &Axis, descending: bool) -> Sort {
        Sort { axis: axis.clone(), descending, bits: None }
    }
}

impl Member for Sort {
    fn name(&self) -> &'static str {
        "sort"
    }

    fn axes(&self) -> &[Axis] {
        std::slice::from_ref(&self.axis)
    }

    fn results(&self, inputs: &[&TensorType]) -> std::result::Result<Option<Types>, String> {
        let &[input] = inputs else { return Ok(None) };
        match input.shape.size(&self.axis).filter(|_| !input.dtype.is_complex()) {
            Some(size) if size > 1 << 31 => Err(format!(
                "a sort has `i32` positions, and axis `{}` has size {size}",
                self.axis.written()
            )),
            Some(_) => {
                let positions = TensorType { dtype: DType::I32, ..input.clone() };
                Ok(Some(Types::from_iter([input.clone(), positions])))
            }
            None => Ok(None),
        }
    }

    fn axis_role(&self) -> AxisRole {
        AxisRole::Whole
    }

    fn work(&self, inputs: &[&TensorType]) -> Work {
        let levels = inputs[0].shape.size(&self.axis).unwrap_or(0).max(1).ilog2() + 1;
        // Small numbers take one pass.
        Work::Operations(if self.bits.is_some() { 24 } else { 8 * levels })
    }

    fn routine(&self, dimension: &dyn Fn(&Axis) -> usize) -> Routine {
        let (dim, descending) = (dimension(&self.axis), self.descending);
        Routine::Sort(Sorting { dim, descending, bits: self.bits, outputs: [true; 2] })
    }

    fn evaluate(
        &self,
        inputs: &[&Tensor],
        outputs: &mut [Tensor],
    ) -> std::result::Result<(), String> {
        let (input, mut lines) = (inputs[0], inputs[0].ty.shape.clone());
        let (size, stride) =
            (lines.remove(&self.axis).unwrap_or(1) as usize, input.stride(&self.axis));
        walk(&lines, &[input.strides(&lines)], |line| {
            let at = |position: usize| line[0] + position * stride;
            let mut order = Vec::from_iter(0..size);
            order.sort_by(|&a, &b| {
                let ascending = compare(input.get(at(a)), input.get(at(b)));
                if self.descending { ascending.reverse() } else { ascending }
            });
            for (place, from) in order.into_iter().enumerate() {
                outputs[0].set(at(place), input.get(at(from)));
                outputs[1].set(at(place), Number::Int(from as i128));
            }
        });
        Ok(())
    }

    /// Each tangent follows its element.
    fn tangents(
        &self,
        build: &mut Builder,
        node: &Node,
        _: usize,
        t: Value,
    ) -> Result<Vec<Option<Value>>> {
        let moved = build.gather(t, &Axes::from_iter([self.axis.clone()]), &node.outputs[1..])?;
        Ok(vec![Some(moved), None])
    }
}

fn compare(a: Number, b: Number) -> Ordering {
    match (a, b) {
        (Number::Float(a), Number::Float(b)) => {
            a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
        }
        _ => a.int().cmp(&b.int()),
    }
}
