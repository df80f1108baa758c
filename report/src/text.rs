//! A report as text.

use super::{
    CollectiveUsage, LiveValue, Refusal, Report, Reuse, Rule, Tensor, UntiledSteps, Usage,
};
use axloom_core::plan::is_name;
use std::fmt;

/// How many of the values that are live at the peak are listed, and of the untiled chains.
const LISTED_VALUES: usize = 10;

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.ranking.is_empty() {
            self.write_ranking(f)?;
        }
        write!(f, "`{}` on the mesh {}", self.function, self.mesh)?;
        for (direction, ports) in [("in ", &self.parameters), ("out", &self.results)] {
            ports.iter().try_for_each(|port| write!(f, "\n  {direction} {port}"))?;
        }
        write!(f, "\n\nPredicted time: {}\n\n{}", Seconds(self.predicted_seconds), self.usage)?;
        for LiveValue { tensor, bytes } in self.live_at_peak.iter().take(LISTED_VALUES) {
            write!(f, "\n  {:>10}  {tensor}", Bytes(*bytes))?;
        }
        if let Some(rest @ [_, ..]) = self.live_at_peak.get(LISTED_VALUES..) {
            let bytes = Bytes(rest.iter().map(|value| value.bytes).sum());
            write!(f, "\n  {bytes:>10}  in {} smaller values", rest.len())?;
        }
        if !self.reuses.is_empty() {
            write!(f, "\n\nDonation:")?;
        }
        for Reuse { result, parameter } in &self.reuses {
            write!(f, "\n  result `{result}` reuses the storage of `{parameter}`")?;
        }
        if !self.rules.is_empty() {
            write!(f, "\n\nRules:")?;
        }
        for Rule { name, source, effect } in &self.rules {
            write!(f, "\n  {name}\n    {source}: {effect}")?;
        }
        self.write_tilings(f)?;
        self.warnings.iter().try_for_each(|warning| write!(f, "\n\nwarning: {warning}"))
    }
}

impl Report {
    fn write_tilings(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.tiled.is_empty() {
            write!(f, "\n\nTiled:")?;
        }
        for tiled in &self.tiled {
            let [time, untiled] = [tiled.predicted_seconds, tiled.untiled_seconds].map(Seconds);
            let tile = Vec::from_iter(tiled.tile.iter().map(u64::to_string)).join(" × ");
            write!(
                f,
                "\n  {}: predicted {time} instead of {untiled}\n    {}: ",
                tiled.steps, tiled.source
            )?;
            match tiled.depth {
                1 => write!(
                    f,
                    "slabs of {tile}, with {} of scratch for each thread",
                    Bytes(tiled.scratch_bytes)
                )?,
                depth => write!(f, "tiles of {tile} go through {depth} iterations at a time")?,
            }
        }
        if !self.not_tiled.is_empty() {
            write!(f, "\n\nNot tiled:")?;
        }
        for UntiledSteps { steps, source, reason } in self.not_tiled.iter().take(LISTED_VALUES) {
            write!(f, "\n  {steps}\n    {source}: {reason}")?;
        }
        match self.not_tiled.len().saturating_sub(LISTED_VALUES) {
            0 => Ok(()),
            more => write!(f, "\n  and {more} more, which `--json` lists"),
        }
    }

    fn write_ranking(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let title = format!("Meshes of {} devices", self.plan.mesh.devices());
        let refused = self.refused_meshes.iter().map(|refusal| &refusal.mesh);
        let meshes = self.ranking.iter().map(|report| &report.mesh).chain(refused);
        let width = meshes.map(|mesh| mesh.chars().count() + 2).fold(title.len(), usize::max);
        writeln!(
            f,
            "{title:width$}  {:>10}  {:>10}  {:>11}",
            "Predicted", "Received", "Peak memory"
        )?;
        for Report { mesh, predicted_seconds, usage, .. } in &self.ranking {
            let (mesh, time) = (format!("  {mesh}"), Seconds(*predicted_seconds));
            let [received, peak] = [usage.bytes_received, usage.peak_bytes].map(Bytes);
            writeln!(f, "{mesh:width$}  {time:>10}  {received:>10}  {peak:>11}")?;
        }
        for Refusal { mesh, reason } in &self.refused_meshes {
            writeln!(f, "{:width$}  {reason}", format!("  {mesh}"))?;
        }
        writeln!(f)
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.collectives.len() {
            0 => write!(f, "No collectives")?,
            _ => {
                write!(f, "Received: {} on the device that gets most", Bytes(self.bytes_received))?
            }
        }
        for collective in &self.collectives {
            let CollectiveUsage { kind, value, source, reason, runs, .. } = collective;
            let (over, bytes) = (collective.mesh_axes.join(", "), Bytes(collective.bytes_received));
            let runs = if *runs == 1 { String::new() } else { format!(" in {runs} runs") };
            let time = Seconds(collective.predicted_seconds);
            let of = if is_name(value) { format!(" of `{value}`") } else { String::new() };
            write!(f, "\n  {kind}{of} over ({over}): {bytes}{runs}, predicted {time}")?;
            write!(f, "\n    {source}: {reason}")?;
        }
        let [peak, total] = [self.peak_bytes, self.total_bytes].map(|it| Bytes(it).to_string());
        write!(f, "\n\nPeak memory: {peak} on the fullest device")?;
        if total == peak { Ok(()) } else { write!(f, ", and {total} with staging and work areas") }
    }
}

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.ty)
    }
}

/// Shows a size in the binary unit that suits it.
pub(super) struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = self.0.max(1).ilog(1024);
        let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize];
        let (value, digits) = (self.0 as f64 / 1024f64.powi(power as i32), usize::from(power > 0));
        f.pad(&format!("{value:.digits$} {unit}"))
    }
}

/// Shows a time in the unit that suits it.
pub struct Seconds(pub f64);

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self.0 {
            1.0.. => format!("{:.2} s", self.0),
            1e-3.. => format!("{:.2} ms", self.0 * 1e3),
            _ => format!("{:.2} µs", self.0 * 1e6),
        })
    }
}
