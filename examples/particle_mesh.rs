//! A cosmological N-body run, from a Gaussian field to today's cosmic web. It draws the web and its
//! power spectrum, and checks the mass, the growth of the largest modes, and that it ends nonlinear.
//! Then it repeats the run with free particles in a flat list, which a wind blows round the box.

mod common {
    pub mod mesh;
    pub mod picture;
    pub mod plot;
    pub mod progress;
}

use axloom::{Array, Mesh, Options};
use clap::{Parser, value_parser};
use common::{picture, plot, progress};
use std::error::Error;
use std::fs;
use std::path::PathBuf;

axloom::program! {
    include "examples/programs/particle_mesh.axl";
}

#[derive(Parser)]
struct Flags {
    /// Particles and cells along a side of the box
    #[arg(long, default_value_t = 128, value_parser = value_parser!(u16).range(64..))]
    side: u16,
    #[arg(long, default_value_t = 20, value_parser = value_parser!(i32).range(1..))]
    steps: i32,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The devices
    #[arg(long, default_value = "2x4", value_parser = common::mesh::parse)]
    mesh: Mesh,
    /// The folder for the pictures, and for the spectrum as .npy
    #[arg(long, default_value = "target/particle_mesh")]
    out: PathBuf,
}

fn main() -> Result<(), Box<dyn Error>> {
    let Flags { side, steps, seed, mesh, out } = Flags::parse();
    fs::create_dir_all(&out).map_err(|why| format!("cannot make {}: {why}", out.display()))?;
    let grid = ["x", "y", "z"].iter().fold(Options::new(), |it, &axis| it.size(axis, side.into()));
    let noise = white_noise::with(&mesh, &grid, seed)?;

    let mut particles = start(&mesh, &noise)?;
    for step in progress::bar(steps).wrap_iter(0..steps) {
        particles = advance(&mesh, particles, step, steps)?;
    }

    let brightness = view(&mesh, &particles)?.to_ndarray()?.mapv(|mass| (3.0 * mass).ln_1p() / 4.2);
    picture::save(&out.join("web.png"), brightness.view())?;

    let spectra = spectra(&mesh, &noise, &particles)?;
    spectra.simulated.save(out.join("spectrum.npy"))?;
    let list = |array: &Array<f64>| array.to_ndarray().map(Vec::from_iter);
    let (k, linear) = (list(&spectra.k)?, list(&spectra.linear)?);
    let simulated = list(&spectra.simulated)?;
    let curves = [
        ("linear theory", list(&spectra.theory)?),
        ("linear theory, for this noise", linear.clone()),
        ("simulated", simulated.clone()),
    ];
    let svg = plot::log_log(["k, in h/Mpc", "P(k) today, in (Mpc/h)³"], &k, &curves);
    fs::write(out.join("spectrum.svg"), svg)?;
    println!("wrote {}", out.join("spectrum.svg").display());

    let (mass, spread) = moments(&mesh, &particles)?;
    let (lost, spread) = ((1.0 - mass.to_scalar()?).abs(), spread.to_scalar()?);
    println!("the density's spread is {spread:.2} of its mean; the mass is off by {lost:.1e}");
    assert!(lost < 1e-6, "mass is not conserved");
    assert!(spread > 1.0, "the run has not become nonlinear");
    for bin in 0..2 {
        let growth = (simulated[bin] / linear[bin]).sqrt();
        println!("modes of k = {:.3} h/Mpc grew {growth:.4} times as much as in theory", k[bin]);
        assert!((growth - 1.0).abs() < 0.05, "the largest modes don't follow linear theory");
    }
    let last = k.len() - 1;
    let excess = simulated[last] / linear[last];
    println!("modes of k = {:.3} h/Mpc have {excess:.2} times linear theory's power", k[last]);

    let (mut free, wind) = (set_free(&mesh, &start(&mesh, &noise)?)?, i32::from(side / 3));
    for step in progress::bar(steps).wrap_iter(0..steps) {
        free = advance_free::with(&mesh, &grid, free, step, steps, wind)?;
    }
    let apart = disagreement(&mesh, &particles, &free, wind * steps)?.to_scalar()?;
    println!(
        "free particles, blown {} cells, give a density that differs by {apart:.1e}",
        wind * steps
    );
    assert!(apart < 0.01, "the free particles have taken other paths");
    Ok(())
}
