//! `axloom explain`.

use crate::flags::JobFlags;
use crate::job::{Request, failure};
use axloom_core::MeshShape;
use axloom_io::{Staging, cannot_write};
use axloom_report::{Meshes, Report};
use axloom_runner::{Backend, Result, json, print, with_status};
use std::num::NonZeroU32;
use std::path::Path;

pub fn explain(
    flags: &JobFlags,
    as_json: bool,
    svg: Option<&Path>,
    devices: Option<NonZeroU32>,
) -> Result<()> {
    let request = Request::to_compile(flags, svg)?;
    let report = with_status("planning", None, || report(&request, flags.call.backend, devices))?;
    if let Some(path) = svg {
        let mut staging = Staging::default();
        staging.write(path, report.svg().as_bytes()).map_err(|why| cannot_write(path, why))?;
        staging.commit()?;
    }
    print(&if as_json { json(&report) } else { report.to_string() })
}

fn report(request: &Request, backend: Backend, devices: Option<NonZeroU32>) -> Result<Report> {
    let on = |mesh: MeshShape| {
        let report = request.job_on(mesh).explain().map_err(failure)?;
        Ok(if backend == Backend::Mpi { report.on_ranks() } else { report })
    };
    let given = &request.mesh;
    let Some(devices) = devices else { return on(given.clone()) };
    let size = |axis: &str| given.position(axis).map(|position| given.size(position));
    let axes: Vec<_> = request.program.mesh_axes().map(|axis| (axis, size(axis))).collect();
    Report::of_best_mesh(Meshes::new(&axes, devices.get() as usize)?, on)
}
