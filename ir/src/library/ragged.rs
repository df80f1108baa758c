//! The ragged all-to-all, from which the planner builds routed exchanges. No program can write it.

use super::{AxisRole, Member};
use crate::interpret::{Tensor, walk};
use crate::{Axis, TensorType, Types};
use axloom_core::plan::{self, Routine, Work};
use axloom_core::{DType, MeshAxes};

/// Copies segments of rows between the positions along `device`, within each run of `peers` of those.
///
/// It takes a source, the four lists of [`plan::Ragged`], and perhaps a target to update in place of zeros.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ragged {
    /// It has one position on each device, and its last mesh axes are `mesh`.
    pub device: Axis,
    /// That of the rows, and that of the lists.
    pub axes: [Axis; 2],
    /// The target's.
    pub rows: u64,
    pub mesh: MeshAxes,
    pub peers: u64,
    /// As in [`plan::Ragged`].
    pub expected_rows: u64,
    pub expected_rounds: Option<u64>,
    /// For reports.
    pub reason: String,
}

impl Member for Ragged {
    fn name(&self) -> &'static str {
        "ragged_all_to_all"
    }

    fn axes(&self) -> &[Axis] {
        &self.axes
    }

    fn results(&self, inputs: &[&TensorType]) -> Result<Option<Types>, String> {
        let ([source, lists @ ..], [rows, entries]) = (&inputs[..inputs.len().min(5)], &self.axes)
        else {
            return Ok(None);
        };
        let mut target = (*source).clone();
        target.shape.set(rows.clone(), self.rows);
        let is_list = |list: &&TensorType| {
            (list.dtype, list.shape.rank()) == (DType::I64, 2)
                && list.shape.size(&self.device) == source.shape.size(&self.device)
                && list.shape.size(entries).is_some_and(|size| size.is_multiple_of(self.peers))
                && *list == lists[0]
        };
        let fits = source.shape.has(rows)
            && lists.len() == 4
            && lists.iter().all(is_list)
            && inputs[5..].iter().all(|base| **base == target);
        Ok(fits.then(|| [target].into()))
    }

    fn axis_role(&self) -> AxisRole {
        AxisRole::Whole
    }

    fn work(&self, _: &[&TensorType]) -> Work {
        Work::Operations(0)
    }

    /// `dimension` gives an axis's position in memory. The planner fills in the exchange.
    fn routine(&self, dimension: &dyn Fn(&Axis) -> usize) -> Routine {
        let Ragged { expected_rows, expected_rounds, .. } = *self;
        let axis = dimension(&self.axes[0]);
        Routine::Ragged(plan::Ragged { exchange: 0, axis, expected_rows, expected_rounds })
    }

    fn evaluate(&self, inputs: &[&Tensor], outputs: &mut [Tensor]) -> Result<(), String> {
        let (source, target, [rows, entries]) = (inputs[0], &mut outputs[0], &self.axes);
        for base in &inputs[5..] {
            (0..base.ty.shape.elements() as usize).for_each(|at| target.set(at, base.get(at)));
        }
        let (mut row, peers) = (source.ty.shape.clone(), self.peers as usize);
        let devices = row.remove(&self.device).unwrap_or(0) as usize;
        row.remove(rows);
        let list = |k: usize, device: usize, entry: usize| {
            let at = device * inputs[k].stride(&self.device) + entry * inputs[k].stride(entries);
            inputs[k].get(at).int() as usize
        };
        let start =
            |of: &Tensor, device, nth| device * of.stride(&self.device) + nth * of.stride(rows);
        for sender in 0..devices {
            for entry in 0..inputs[1].ty.shape.size(entries).unwrap_or(0) as usize {
                let receiver = sender - sender % peers + entry % peers;
                let theirs = entry - entry % peers + sender % peers;
                if list(2, sender, entry) != list(4, receiver, theirs) {
                    return Err("two devices disagree on the sizes in a routed exchange".to_owned());
                }
                for nth in 0..list(2, sender, entry) {
                    let from = start(source, sender, list(1, sender, entry) + nth);
                    let to = start(target, receiver, list(3, receiver, theirs) + nth);
                    walk(&row, &[source.strides(&row), target.strides(&row)], |at| {
                        target.set(to + at[1], source.get(from + at[0]))
                    });
                }
            }
        }
        Ok(())
    }
}
