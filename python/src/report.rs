//! Plans and measurements, as plain values for the package to name.

use pyo3::prelude::*;

/// The fields of `axloom.Collective`.
type CollectiveRow = (String, Vec<String>, u64, f64, String, String);
/// The fields of `axloom.Stats`.
pub type StatsRow = (u64, u64, u64, Vec<CollectiveRow>);

pub fn stats_row(stats: &axloom::Stats) -> StatsRow {
    let collectives = stats.collectives().map(|it| {
        let axes = it.mesh_axes().into_iter().map(String::from).collect();
        let (source, reason) = (it.source().into(), it.reason().into());
        (it.kind().into(), axes, it.bytes_received(), it.predicted_seconds(), source, reason)
    });
    (stats.bytes_received(), stats.peak_bytes(), stats.total_bytes(), collectives.collect())
}

#[pyclass(frozen)]
pub struct Report(pub axloom::Report);

#[pymethods]
impl Report {
    fn text(&self) -> String {
        self.0.to_string()
    }

    fn svg(&self) -> String {
        self.0.to_svg()
    }

    fn mesh(&self) -> Vec<(&str, usize)> {
        self.0.mesh().collect()
    }

    fn stats(&self) -> StatsRow {
        stats_row(&self.0.stats())
    }

    fn predicted_seconds(&self) -> f64 {
        self.0.predicted_seconds()
    }
}
