//! What a call will cost, and what it did.

use axloom_report::{self as report, CollectiveUsage, Usage};
use std::fmt;

/// The plan of an entry point, from its `explain`. `Display` gives the text of `axloom explain`.
#[derive(Clone, Debug)]
pub struct Report(pub(crate) report::Report);

impl Report {
    /// The axes and sizes of its mesh, as [`Mesh::new`](crate::Mesh::new) takes them.
    pub fn mesh(&self) -> impl ExactSizeIterator<Item = (&str, usize)> {
        self.0.plan.mesh.axes().iter().map(|(name, size)| (name.as_str(), *size))
    }

    /// From `explain_devices`, a report for each mesh that has a plan, the fastest first. Without
    /// the `jit` feature, those are the meshes of the `#[aot]` variants. From `explain`, none.
    pub fn ranking(&self) -> impl ExactSizeIterator<Item = Report> {
        self.0.ranking.iter().cloned().map(Report)
    }

    /// The picture of `axloom explain --svg`: each step's blocks, coloured by device.
    pub fn to_svg(&self) -> String {
        self.0.svg()
    }

    /// The name and the bytes of each value on the fullest device at its peak, the largest first.
    pub fn live_at_peak(&self) -> impl ExactSizeIterator<Item = (&str, u64)> {
        self.0.live_at_peak.iter().map(|value| (value.tensor.name.as_str(), value.bytes))
    }

    /// What a call is predicted to measure. Where the data steer the control flow, it is an estimate.
    pub fn stats(&self) -> Stats {
        Stats(self.0.usage.clone())
    }

    /// The planner's estimate for one call.
    pub fn predicted_seconds(&self) -> f64 {
        self.0.predicted_seconds
    }

    /// Each result that ends up in a donated parameter's storage, and that parameter, by name.
    pub fn reuses(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.reuses.iter().map(|reuse| (reuse.result.as_str(), reuse.parameter.as_str()))
    }

    /// What the compiler warns of.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.0.warnings.iter().map(String::as_str)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The data that one call moves and stores, from [`Mesh::last_stats`](crate::Mesh::last_stats) or
/// [`Report::stats`]. Resharding the arguments doesn't count.
#[derive(Clone, Debug)]
pub struct Stats(pub(crate) Usage);

impl Stats {
    /// Tensor data from other devices, on the device that gets most.
    pub fn bytes_received(&self) -> u64 {
        self.0.bytes_received
    }

    /// Tensor storage, arguments included, on the fullest device.
    pub fn peak_bytes(&self) -> u64 {
        self.0.peak_bytes
    }

    /// [`Stats::peak_bytes`], with staged messages and the work areas of steps and libraries.
    pub fn total_bytes(&self) -> u64 {
        self.0.total_bytes
    }

    /// The plan's exchanges between devices.
    pub fn collectives(&self) -> impl ExactSizeIterator<Item = Collective<'_>> {
        self.0.collectives.iter().map(Collective)
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One exchange between devices.
#[derive(Clone, Copy, Debug)]
pub struct Collective<'a>(&'a CollectiveUsage);

impl<'a> Collective<'a> {
    /// Its pattern, such as `all_to_all`, `all_gather`, `reduce_scatter`, `all_reduce` or `halo`.
    pub fn kind(&self) -> &'a str {
        &self.0.kind
    }

    /// The mesh axes along which data moves.
    pub fn mesh_axes(&self) -> Vec<&'a str> {
        self.0.mesh_axes.iter().map(String::as_str).collect()
    }

    /// Over all its runs in a call, on the device that gets most from it.
    pub fn bytes_received(&self) -> u64 {
        self.0.bytes_received
    }

    /// The planner's estimate for all its runs in a call.
    pub fn predicted_seconds(&self) -> f64 {
        self.0.predicted_seconds
    }

    /// The place in the program that caused it, as `FILE:LINE`.
    pub fn source(&self) -> &'a str {
        &self.0.source
    }

    /// Why the data has to move.
    pub fn reason(&self) -> &'a str {
        &self.0.reason
    }
}
