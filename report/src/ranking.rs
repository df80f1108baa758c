//! Compares the ways to arrange a number of devices.

use super::Report;
use axloom_core::{MeshShape, limits};
use serde::{Serialize, Serializer};

/// Each is planned in full.
const MOST_MESHES: usize = 256;

/// A mesh for which there is no plan.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Refusal {
    pub mesh: String,
    pub reason: String,
}

impl Report {
    /// Has `explain` plan each mesh, and gives the fastest one's report, with the ranking in it.
    pub fn of_best_mesh<E: ToString>(
        meshes: Meshes,
        mut explain: impl FnMut(MeshShape) -> Result<Report, E>,
    ) -> Result<Report, E> {
        let (mut ranking, mut failures) = (Vec::new(), Vec::new());
        for mesh in meshes.0 {
            let spelled = mesh.to_string();
            match explain(mesh) {
                Ok(report) => ranking.push(report),
                Err(error) => failures.push((spelled, error)),
            }
        }
        ranking.sort_by(|a, b| {
            let by_time = a.predicted_seconds.total_cmp(&b.predicted_seconds);
            by_time.then(a.usage.peak_bytes.cmp(&b.usage.peak_bytes))
        });
        let Some(best) = ranking.first().cloned() else { return Err(failures.swap_remove(0).1) };
        let refusals = failures.into_iter().map(|(mesh, error)| {
            let text = error.to_string();
            let headline = text.lines().next().unwrap_or_default();
            Refusal { mesh, reason: headline.trim_start_matches("error: ").to_owned() }
        });
        Ok(Report { ranking, refused_meshes: refusals.collect(), ..best })
    }
}

/// The meshes of one number of devices. There is at least one.
pub struct Meshes(Vec<MeshShape>);

impl Meshes {
    /// An axis with a size keeps that.
    pub fn new(axes: &[(&str, Option<usize>)], devices: usize) -> Result<Meshes, String> {
        if !(1..=limits::DEVICES).contains(&devices) {
            return Err(format!("a mesh has 1 to {} devices, not {devices}", limits::DEVICES));
        }
        let divisors: Vec<usize> =
            (1..=devices).filter(|&size| devices.is_multiple_of(size)).collect();
        let last_open = axes.iter().rposition(|(_, size)| size.is_none());
        let fixed = axes.iter().filter_map(|(_, size)| *size).fold(1, usize::saturating_mul);
        if !devices.is_multiple_of(fixed) || (last_open.is_none() && fixed != devices) {
            return Err(match axes {
                [] => format!("the program declares no mesh axes to spread {devices} devices over"),
                _ => format!(
                    "the sizes that are given make {fixed} devices, which can't become {devices}"
                ),
            });
        }
        // Each start of a mesh, with the factor that its open axes have yet to take.
        let mut starts = vec![(Vec::new(), devices / fixed)];
        for (position, &(name, size)) in axes.iter().enumerate() {
            let grow = |(start, left): &(Vec<(String, usize)>, usize)| {
                let with = |size, left| ([&start[..], &[(name.to_owned(), size)]].concat(), left);
                match size {
                    Some(size) => vec![with(size, *left)],
                    None if Some(position) == last_open => vec![with(*left, 1)],
                    None => (divisors.iter().rev().filter(|&&size| left.is_multiple_of(size)))
                        .map(|&size| with(size, left / size))
                        .collect(),
                }
            };
            starts = starts.iter().flat_map(grow).collect();
            if starts.len() > MOST_MESHES {
                return Err(format!(
                    "{devices} devices make more than {MOST_MESHES} meshes; give some mesh axes a size"
                ));
            }
        }
        starts
            .into_iter()
            .map(|(axes, _)| MeshShape::new(axes))
            .collect::<Result<_, _>>()
            .map(Meshes)
    }
}

/// Serialises the figures that are compared, and leaves out the plans.
pub(super) fn summarise<S: Serializer>(ranking: &[Report], to: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Row<'a> {
        mesh: &'a str,
        predicted_seconds: f64,
        bytes_received: u64,
        peak_bytes: u64,
        total_bytes: u64,
    }
    to.collect_seq(ranking.iter().map(|Report { mesh, predicted_seconds, usage, .. }| Row {
        mesh,
        predicted_seconds: *predicted_seconds,
        bytes_received: usage.bytes_received,
        peak_bytes: usage.peak_bytes,
        total_bytes: usage.total_bytes,
    }))
}
