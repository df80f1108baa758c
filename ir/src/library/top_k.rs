//! The start of a descending sort. The planner puts it in the place of a sort whose rest is unused.

use super::{AxisRole, Member, Sort};
use crate::interpret::{Tensor, walk};
use crate::{Axis, TensorType, Types};
use axloom_core::plan::{Routine, Work};

/// Its outputs are those of a [`Sort`], with the new axis in place of the sorted one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopK {
    /// The sorted axis, and that of the ranks.
    pub axes: [Axis; 2],
    pub count: u64,
}

impl TopK {
    fn sort(&self) -> Sort {
        Sort::along(&self.axes[0], true)
    }
}

impl Member for TopK {
    fn name(&self) -> &'static str {
        "top_k"
    }

    fn axes(&self) -> &[Axis] {
        &self.axes
    }

    fn results(&self, inputs: &[&TensorType]) -> Result<Option<Types>, String> {
        let ranked = |mut ty: TensorType| {
            (ty.shape.remove(&self.axes[0])? >= self.count && !ty.shape.has(&self.axes[1]))
                .then_some(())?;
            ty.shape.set(self.axes[1].clone(), self.count);
            Some(ty)
        };
        Ok(self.sort().results(inputs)?.and_then(|types| types.into_iter().map(ranked).collect()))
    }

    fn axis_role(&self) -> AxisRole {
        AxisRole::Whole
    }

    /// Its domain has a point for each pair of an element and a rank, but most elements are only compared once.
    fn work(&self, _: &[&TensorType]) -> Work {
        Work::Operations(u32::from(self.count < 8))
    }

    fn routine(&self, dimension: &dyn Fn(&Axis) -> usize) -> Routine {
        let [dim, ranks] = self.axes.each_ref().map(dimension);
        Routine::TopK { dim, ranks }
    }

    fn evaluate(&self, inputs: &[&Tensor], outputs: &mut [Tensor]) -> Result<(), String> {
        let whole = |out: &Tensor| {
            Tensor::zeros(&TensorType { dtype: out.ty.dtype, ..inputs[0].ty.clone() })
        };
        let mut sorted = [whole(&outputs[0])?, whole(&outputs[1])?];
        self.sort().evaluate(inputs, &mut sorted)?;
        for (out, all) in outputs.iter_mut().zip(&sorted) {
            let shape = out.ty.shape.clone();
            let stride =
                |axis: &Axis| all.stride(if *axis == self.axes[1] { &self.axes[0] } else { axis });
            walk(&shape, &[out.strides(&shape), shape.names().map(stride).collect()], |at| {
                out.set(at[0], all.get(at[1]))
            });
        }
        Ok(())
    }
}
