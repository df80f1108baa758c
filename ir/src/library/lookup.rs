//! A table of constants that is too long to be a formula.

use super::{AxisRole, Member};
use crate::diagnostic::Result;
use crate::interpret::Tensor;
use crate::{Axis, Builder, TensorType, Types, Value};
use axloom_core::plan::{Routine, Work};
use axloom_core::{DType, Scalar};
use std::sync::Arc;

/// It takes `i32` positions in the table, which is not empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lookup {
    pub values: Arc<[Scalar]>,
}

impl Lookup {
    pub fn at(&self, position: i128) -> Scalar {
        let known = usize::try_from(position).ok().and_then(|at| self.values.get(at));
        known.copied().unwrap_or(Scalar::zero(self.values[0].dtype()))
    }
}

impl Member for Lookup {
    fn name(&self) -> &'static str {
        "table"
    }

    fn axes(&self) -> &[Axis] {
        &[]
    }

    fn results(&self, inputs: &[&TensorType]) -> std::result::Result<Option<Types>, String> {
        let [TensorType { dtype: DType::I32, shape }] = inputs else { return Ok(None) };
        Ok(self
            .values
            .first()
            .map(|it| [TensorType { dtype: it.dtype(), shape: shape.clone() }].into()))
    }

    fn axis_role(&self) -> AxisRole {
        AxisRole::Whole
    }

    fn work(&self, _: &[&TensorType]) -> Work {
        Work::Operations(24)
    }

    fn routine(&self, _: &dyn Fn(&Axis) -> usize) -> Routine {
        Routine::Lookup(self.values.iter().flat_map(|it| it.to_bytes()).collect())
    }

    fn evaluate(
        &self,
        inputs: &[&Tensor],
        outputs: &mut [Tensor],
    ) -> std::result::Result<(), String> {
        for at in 0..inputs[0].ty.shape.elements() as usize {
            outputs[0].set(at, self.at(inputs[0].get(at).int()).into());
        }
        Ok(())
    }

    fn decomposed(&self, build: &mut Builder, inputs: &[Value]) -> Result<Option<Value>> {
        build.one_of(&self.values, 0, inputs[0]).map(Some)
    }
}
