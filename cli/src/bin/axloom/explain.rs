//! `axloom explain`.

use crate::flags::JobFlags;
use crate::job::Unbound;
use axloom_cli::{Result, json, print, with_status};
use axloom_core::MeshShape;
use axloom_core::report::{Meshes, Report};
use axloom_io::{Staging, cannot_write};
use std::num::NonZeroU32;
use std::path::Path;

pub fn explain(
    flags: &JobFlags,
    as_json: bool,
    svg: Option<&Path>,
    devices: Option<NonZeroU32>,
) -> Result<()> {
    let job = Unbound::new(flags, svg, Ok)?;
    let report = with_status("planning", None, || report(&job, devices))?;
    if let Some(path) = svg {
        let mut staging = Staging::default();
        staging.write(path, report.svg().as_bytes()).map_err(|why| cannot_write(path, why))?;
        staging.commit()?;
    }
    print(&if as_json { json(&report) } else { report.to_string() })
}

fn report(job: &Unbound, devices: Option<NonZeroU32>) -> Result<Report> {
    let on = |mesh: MeshShape| Ok(axloom_compiler::explain(&job.instance(mesh)?, &job.options)?);
    let given = &job.bindings.mesh;
    let Some(devices) = devices else { return on(given.clone()) };
    let size = |axis: &str| given.position(axis).map(|position| given.size(position));
    let axes: Vec<_> = job.program.mesh_axes().iter().map(|axis| (&axis[..], size(axis))).collect();
    Report::of_best_mesh(Meshes::new(&axes, devices.get() as usize)?, on)
}
