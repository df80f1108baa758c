//! Trains a small GPT on the bytes of a text, with AdamW and donated state. Data-parallel,
//! tensor-parallel and fully sharded training differ only in one attribute of the program.

#[path = "common/checkpoint.rs"]
mod checkpoint;
mod common {
    pub mod mesh;
    pub mod progress;
}

use axloom::{Array, Mesh, Options, Safetensors};
use clap::{Parser, ValueEnum};
use common::progress;
use std::error::Error;
use std::path::{Path, PathBuf};

axloom::program! {
    include "examples/programs/train_gpt.axl";
}

#[derive(Parser)]
struct Flags {
    #[arg(long, default_value = "fsdp")]
    placement: Placement,
    /// The devices
    #[arg(long, default_value = "2x2", value_parser = common::mesh::parse)]
    mesh: Mesh,
    /// What to learn from
    #[arg(long, default_value = "LICENSE-APACHE")]
    text: PathBuf,
    /// The step to stop at
    #[arg(long, default_value_t = 200)]
    steps: i32,
    /// A safetensors file to save to, and to resume from, with any mesh and placement, if it exists
    #[arg(long)]
    checkpoint: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Placement {
    Data,
    Tensor,
    Fsdp,
}

const MODEL: [(&str, usize); 6] =
    [("layer", 2), ("d", 64), ("head", 4), ("e", 16), ("f", 256), ("t", CONTEXT)];
const CONTEXT: usize = 32;
const BATCH: usize = 16;
const REPORT_EVERY: i32 = 50;

fn main() -> Result<(), Box<dyn Error>> {
    let Flags { placement, mesh, text, steps, checkpoint } = Flags::parse();
    let text = read_text(&mesh, &text)?;
    let train = match placement {
        Placement::Data => data_parallel,
        Placement::Tensor => tensor_parallel,
        Placement::Fsdp => fully_sharded,
    };
    let (first, (mut p, mut m, mut v)) = match &checkpoint {
        Some(path) if path.exists() => resume(&mesh, path)?,
        _ => {
            let sizes = MODEL.iter().fold(Options::new(), |it, &(axis, size)| it.size(axis, size));
            (0, initial::with(&mesh, &sizes, 0)?)
        }
    };

    let batch = Options::new().size("batch", BATCH).size("t", CONTEXT);
    let bar = progress::bar(steps).with_position(first as u64);
    for step in bar.wrap_iter(first..steps) {
        // The passages depend on the step alone, so a resumed run sees the same ones.
        let (tokens, next) = passages::with(&mesh, &batch, &text, step as u64)?;
        let loss;
        (loss, p, m, v) = train(&mesh, p, m, v, step, &tokens, &next)?;
        let (loss, done) = (loss.to_scalar()?, step + 1);
        bar.set_message(format!("loss {loss:.3}"));
        if done == 1 || done % REPORT_EVERY == 0 || done == steps {
            bar.suspend(|| println!("step {done:4}: loss {loss:.5}"));
            if let Some(path) = &checkpoint {
                let done = Array::from_scalar(&mesh, done)?;
                Safetensors::save(path, &[("p", &p), ("m", &m), ("v", &v), ("steps", &done)])?;
            }
        }
    }
    Ok(())
}

fn read_text(mesh: &Mesh, path: &Path) -> Result<Array<i32>, Box<dyn Error>> {
    let bytes =
        std::fs::read(path).map_err(|why| format!("cannot read {}: {why}", path.display()))?;
    if bytes.is_empty() {
        return Err(format!("{} is empty", path.display()).into());
    }
    Ok(Array::from_ndarray(mesh, "byte", &Vec::from_iter(bytes.into_iter().map(i32::from)))?)
}

/// The steps taken, and the weights with their moments.
fn resume(mesh: &Mesh, path: &Path) -> axloom::Result<(i32, (Gpt, Gpt, Gpt))> {
    let file = Safetensors::open(path)?;
    let steps = file.load::<Array<i32>>(mesh, "steps", "")?.to_scalar()?;
    println!("resuming after step {steps}");
    let load = |name| checkpoint::load(&file, mesh, name);
    Ok((steps, (load("p")?, load("m")?, load("v")?)))
}
