//! Refuses a plan, or a call of it, that would run out of memory.

use crate::memory::check_fits;
use crate::mesh::Reusable;
use crate::{Mesh, Result};
use axloom_core::peak_bytes;
use axloom_core::plan::Plan;

/// What each local device needs for a call, beside the arguments.
pub(crate) struct Budget {
    needed: Vec<u64>,
    what: String,
}

impl Budget {
    /// `totals` has the most that each local device holds in a call, and has yet to take.
    pub fn new(mesh: &Mesh, plan: &Plan, totals: &[u64]) -> Result<Budget> {
        let what =
            format!("the tensors of `{}` at their peak, with staging and work areas,", plan.name);
        check(mesh, plan, totals, &what)?;
        let beside = |(device, total): (usize, &u64)| {
            total.saturating_sub(parameters(plan, device).fold(0, u64::saturating_add))
        };
        let needed = mesh.local_devices().zip(totals).map(beside).collect();
        Ok(Budget { needed, what: format!("beside the arguments, {what}") })
    }

    /// Other arrays may have filled a GPU since the plan was loaded. The host checks as it allocates.
    pub fn check_call(&self, mesh: &Mesh) -> Result<()> {
        mesh.gpus().map_or(Ok(()), |gpus| gpus.check_fits(&self.needed, Reusable::Idle, &self.what))
    }
}

/// It comes before the steps are prepared, which may take long.
pub(crate) fn check_peak(mesh: &Mesh, plan: &Plan) -> Result<()> {
    let peaks = Vec::from_iter(mesh.local_devices().map(|device| peak_bytes(plan, device)));
    check(mesh, plan, &peaks, &format!("the tensors of `{}` at their peak", plan.name))
}

fn parameters(plan: &Plan, device: usize) -> impl Iterator<Item = u64> + Clone {
    plan.params.iter().map(move |port| plan.buffers[port.buffer].bytes(&plan.mesh, device))
}

/// `needed` has the bytes of each local device, arguments included.
fn check(mesh: &Mesh, plan: &Plan, needed: &[u64], what: &str) -> Result<()> {
    let Some(gpus) = mesh.gpus() else {
        return check_fits(needed.iter().copied().map(u128::from).sum(), || what.to_owned());
    };
    // Until the call it is unknown which arguments are one array.
    let least = |(device, needed): (usize, &u64)| {
        let all = parameters(plan, device);
        needed.saturating_sub(all.clone().fold(0, u64::saturating_add)) + all.max().unwrap_or(0)
    };
    gpus.check_fits(
        &Vec::from_iter(mesh.local_devices().zip(needed).map(least)),
        Reusable::All,
        what,
    )
}
