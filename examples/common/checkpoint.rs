//! Loads the weights of `train_gpt`, or their moments. Its parent module includes that program.

use super::{Gpt, Layer};
use axloom::{Mesh, Safetensors};

axloom::program! {
    /// How the checkpoints of axloom 0.1 name the weights.
    struct Flat {
        embed: f32[vocab, d],
        place: f32[t, d],
        qkv: f32[layer, part, d, head, e],
        out: f32[layer, head, e, d],
        up: f32[layer, d, f],
        down: f32[layer, f, d],
    }
}

/// No device reads more than its own part.
pub fn load(file: &Safetensors, mesh: &Mesh, name: &str) -> axloom::Result<Gpt> {
    const SPLIT: &str = "d @ (a, b)";
    if file.shape(&format!("{name}.qkv")).is_none() {
        return file.load(mesh, name, SPLIT);
    }
    let Flat { embed, place, qkv, out, up, down } = file.load(mesh, name, SPLIT)?;
    Ok(Gpt { embed, place, layers: Layer { qkv, out, up, down } })
}
