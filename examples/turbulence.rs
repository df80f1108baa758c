//! The Taylor-Green vortex, in one call that reports and saves as it goes. A run that is stopped goes
//! on from its last snapshot, on any mesh.

mod common {
    pub mod mesh;
    pub mod picture;
    pub mod progress;
}

use axloom::{Array, Emitted, Mesh, Options, Safetensors};
use clap::Parser;
use common::{picture, progress};
use std::error::Error;
use std::path::PathBuf;

axloom::program! {
    include "examples/programs/turbulence.axl";
}

#[derive(Parser)]
struct Flags {
    /// The devices
    #[arg(long, default_value = "2x1", value_parser = common::mesh::parse)]
    mesh: Mesh,
    /// The points along each side
    #[arg(long, default_value_t = 96, value_parser = clap::value_parser!(u16).range(4..))]
    side: u16,
    #[arg(long, default_value_t = 400.0)]
    reynolds: f32,
    /// The length of a step
    #[arg(long, default_value_t = 0.02)]
    dt: f32,
    /// The step to stop at
    #[arg(long, default_value_t = 400)]
    steps: i32,
    /// The steps from one snapshot to the next
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(i32).range(1..))]
    every: i32,
    /// A safetensors file to save to, and to resume from if it exists
    #[arg(long)]
    snapshot: Option<PathBuf>,
    #[arg(long, default_value = "vorticity.png")]
    picture: PathBuf,
}

fn main() -> Result<(), Box<dyn Error>> {
    let flags = Flags::parse();
    let (mesh, viscosity) = (&flags.mesh, 1.0 / flags.reynolds);
    let cube =
        ["x", "y", "z"].iter().fold(Options::new(), |it, &axis| it.size(axis, flags.side.into()));
    let (first, flow) = match &flags.snapshot {
        Some(path) if path.exists() => {
            let file = Safetensors::open(path)?;
            let step = file.load::<Array<i32>>(mesh, "step", "")?.to_scalar()?;
            println!("resuming after step {step}");
            (step, file.load(mesh, "flow", "ky @ a, kz @ b")?)
        }
        _ => (0, vortex::with(mesh, &cube)?),
    };

    let bar = progress::bar(flags.steps).with_position(first as u64);
    let (path, devices, dt) = (flags.snapshot.clone(), mesh.clone(), flags.dt);
    let (mut step, mut line, mut fields) = (first, String::new(), Vec::new());
    let watch = move |Emitted { name, array, .. }| {
        if name == "record" {
            let record = array.downcast::<f32>()?.to_ndarray()?;
            (step, line) = (
                step + 1,
                format!("energy {:.6}, dissipation {:.6}", record[0], 2.0 * viscosity * record[1]),
            );
            bar.set_message(line.clone());
            bar.inc(1);
            return Ok(());
        }
        fields.push(array.downcast()?);
        if let [u, v, w] = &fields[..] {
            bar.suspend(|| println!("t = {:5.2}: {line}", step as f32 * dt));
            let flow = Modes { u: u.clone(), v: v.clone(), w: w.clone() };
            if let Some(path) = &path {
                Safetensors::save(
                    path,
                    &[("flow", &flow), ("step", &Array::from_scalar(&devices, step)?)],
                )?;
            }
            fields.clear();
        }
        Ok(())
    };
    let watched = cube.clone().on_emit(watch);
    let flow = evolve::with(mesh, &watched, flow, viscosity, dt, first, flags.steps, flags.every)?;
    drop(watched);
    picture::save(&flags.picture, face::with(mesh, &cube, &flow)?.to_ndarray()?.view())
}
