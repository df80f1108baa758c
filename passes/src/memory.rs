//! Trades time for memory, until a plan fits the caller's limit.

use crate::placement::MemoryPolicy;
use crate::{Planned, Target};
use axloom_core::{Forecast, MeshShape, Platform, forecast_quickly, total_bytes};

const OVER_THE_LIMIT: &str = "does not fit the memory limit";

/// Whether the planner's error is that no plan is small enough.
pub fn is_over_the_limit(error: &str) -> bool {
    error.contains(OVER_THE_LIMIT)
}

/// The fastest of the plans that `attempt` gives that fits `limit`. The limit is on tensors, but
/// on GPUs a plan comes first whose staging and work areas fit too.
pub fn within_limit<T>(
    limit: u64,
    mesh: &MeshShape,
    target: &Target,
    mut attempt: impl FnMut(MemoryPolicy) -> Result<(Planned, T), String>,
) -> Result<(Planned, T), String> {
    let links = (0..mesh.axes().len() as u8).map(|axis| target.link(axis));
    let byte = links.map(|link| 1.0 / link.bandwidth).fold(target.byte_seconds, f64::max);
    let mut smallest: Option<(Forecast, Planned)> = None;
    let mut tightest: Option<(u64, (Planned, T))> = None;
    // Each weight costs more time than the one before, so the first that fits is taken.
    for weight in [0.0, 0.3, 1.0, 3.0, 10.0, 100.0, 1e4, 1e7].map(|weight| weight * byte) {
        for refetch in [false, true] {
            let (planned, stages) = attempt(MemoryPolicy { weight, refetch })?;
            let measured = forecast_quickly(&planned.plan);
            if measured.peak_bytes <= limit {
                let is_gpu = target.platform == Platform::Gpus;
                let total = if is_gpu { total_bytes(&planned.plan, target.platform) } else { 0 };
                if total <= limit {
                    return Ok((planned, stages));
                } else if tightest.as_ref().is_none_or(|(least, _)| total < *least) {
                    tightest = Some((total, (planned, stages)));
                }
            } else if smallest
                .as_ref()
                .is_none_or(|(least, _)| measured.peak_bytes < least.peak_bytes)
            {
                smallest = Some((measured, planned));
            }
        }
    }
    tightest.map(|(_, found)| found).ok_or_else(|| {
        smallest.map(|(measured, planned)| refusal(limit, &measured, &planned)).unwrap_or_default()
    })
}

fn refusal(limit: u64, measured: &Forecast, Planned { plan, .. }: &Planned) -> String {
    let mut message = format!(
        "`{}` {OVER_THE_LIMIT} of {limit} bytes on a device: the smallest plan found \
         needs {} bytes. The largest values at its peak:",
        plan.name, measured.peak_bytes
    );
    for &(buffer, bytes) in measured.live_at_peak.iter().take(5) {
        let buffer = &plan.buffers[buffer];
        message += &format!("\n  {}: {}, {bytes} bytes", buffer.label, buffer.spell(&plan.mesh));
    }
    message
}
