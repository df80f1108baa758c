//! Generates text with a real GPT-2, tensor-parallel. Each device reads only its own part of the
//! weights, and the number of devices need not divide the heads or the vocabulary.

use axloom::{Array, Mesh, Safetensors, Tensors};
use clap::Parser;
use hf_hub::HFClientSync;
use std::io::Write;
use std::path::{Path, PathBuf};
use tokenizers::{DecodeOptions, EncodeOptions};

type Failure = Box<dyn std::error::Error + Send + Sync>;

axloom::program! {
    include "../programs/gpt2.axl";
}

#[derive(Parser)]
struct Flags {
    #[arg(default_value = "The universe began")]
    prompt: String,
    /// A folder, or a model on the Hugging Face hub
    #[arg(long, default_value = "distilbert/distilgpt2")]
    model: String,
    #[arg(long, default_value_t = 2)]
    devices: usize,
    /// The most tokens to add
    #[arg(long, default_value_t = 40)]
    tokens: u16,
    /// 0 always picks the likeliest token
    #[arg(long, default_value_t = 0.7)]
    temperature: f32,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// A safetensors file for the tokens, and the logits after each but the last
    #[arg(long)]
    logits: Option<PathBuf>,
}

fn main() -> Result<(), Failure> {
    let flags = Flags::parse();
    if !(0.0..f32::INFINITY).contains(&flags.temperature) {
        return Err("the temperature must be a finite number, and not negative".into());
    }
    let mesh = Mesh::new([("m", flags.devices)])?;
    let file = |name| model_file(&flags.model, name);
    let tokenizer = tokenizers::from_file(file("tokenizer.json")?)?;
    let mut model = Model::load(&mesh, &file("config.json")?, &file("model.safetensors")?)?;
    let prompt =
        tokenizer.encode(&flags.prompt[..], &EncodeOptions::default()).wait()?[0].ids().to_vec();
    let mut tokens = Vec::from_iter(prompt.iter().map(|&token| token as i32));
    let mut text = tokenizer.decode_stream(prompt, DecodeOptions::default());
    let (length, most) = (tokens.len() + usize::from(flags.tokens), model.places.shape()[0]);
    if tokens.is_empty() || length > most {
        return Err(format!("the text needs a prompt, and at most {most} tokens in all").into());
    }

    let (mut out, mut kept) = (std::io::stdout(), Vec::new());
    write!(out, "{}", flags.prompt)?;
    for position in 0..length - 1 {
        let logits = model.feed(&mesh, tokens[position], position as i32)?;
        if flags.logits.is_some() {
            kept.push((format!("logits.{position}"), logits.clone()));
        }
        if position + 1 == tokens.len() {
            let next = choose(&mesh, &logits, flags.temperature, flags.seed, position as i32)?;
            let next = next.to_scalar()?;
            tokens.push(next);
            if tokenizer.token_to_id("<|endoftext|>") == Some(next as u32) {
                break;
            }
            write!(out, "{}", text.step(&[next as u32])?.unwrap_or_default())?;
            out.flush()?;
        }
    }
    writeln!(out)?;

    if let Some(path) = flags.logits {
        let tokens = Array::from_ndarray(&mesh, "position", &tokens)?;
        let mut all: Vec<(&str, &dyn Tensors)> = vec![("tokens", &tokens)];
        all.extend(kept.iter().map(|(name, logits)| (name.as_str(), logits as &dyn Tensors)));
        Safetensors::save(path, &all)?;
    }
    Ok(())
}

/// From a folder, or else from the Hugging Face hub, through its cache.
fn model_file(model: &str, name: &str) -> Result<PathBuf, Failure> {
    if Path::new(model).is_dir() {
        return Ok(Path::new(model).join(name));
    }
    let (owner, repository) = hf_hub::split_id(model);
    let fetched =
        HFClientSync::new()?.model(owner, repository).download_file().filename(name).send();
    Ok(fetched
        .map_err(|why| format!("{model} is no folder, and its {name} can't be fetched: {why}"))?)
}

struct Model {
    words: Array<f32>,
    places: Array<f32>,
    layers: Vec<Layer>,
    memories: Vec<Memory>,
    norm: Norm,
}

struct Layer {
    norms: [Norm; 2],
    attention: Attention,
    up: Widen,
    down: Narrow,
}

impl Model {
    fn load(mesh: &Mesh, config: &Path, weights: &Path) -> Result<Model, Failure> {
        let [layers, heads, d, context] = sizes(config)?;
        let e = d / heads;
        let file = Safetensors::open(weights)?;
        let prefix = if file.shape("wte.weight").is_some() { "" } else { "transformer." };
        let layer = |i| -> axloom::Result<Layer> {
            let name = |part| format!("{prefix}h.{i}.{part}");
            let split =
                |part, axes, shape: &[usize]| file.load_reshaped(mesh, &name(part), axes, shape);
            let norm = |part| file.load(mesh, &name(part), "");
            Ok(Layer {
                norms: [norm("ln_1")?, norm("ln_2")?],
                attention: Attention {
                    qkv: split("attn.c_attn.weight", "d, part, head @ m, e", &[d, 3, heads, e])?,
                    qkv_bias: split("attn.c_attn.bias", "part, head @ m, e", &[3, heads, e])?,
                    out: split("attn.c_proj.weight", "head @ m, e, d", &[heads, e, d])?,
                    out_bias: file.load(mesh, &name("attn.c_proj.bias"), "d")?,
                },
                up: file.load(mesh, &name("mlp.c_fc"), "f @ m")?,
                down: file.load(mesh, &name("mlp.c_proj"), "f @ m")?,
            })
        };
        let shape = [heads, context, e];
        let zeros =
            || Array::from_blocks(mesh, "head @ m, s, e", &shape, |mut it| it.view.fill(0.));
        let memory = |_| Ok(Memory { keys: zeros()?, values: zeros()? });
        Ok(Model {
            words: file.load(mesh, &format!("{prefix}wte.weight"), "vocab @ m, d")?,
            places: file.load(mesh, &format!("{prefix}wpe.weight"), "s, d")?,
            layers: (0..layers).map(layer).collect::<axloom::Result<_>>()?,
            memories: (0..layers).map(memory).collect::<axloom::Result<_>>()?,
            norm: file.load(mesh, &format!("{prefix}ln_f"), "")?,
        })
    }

    /// Remembers a token, and gives the logits of the next.
    fn feed(&mut self, mesh: &Mesh, token: i32, position: i32) -> axloom::Result<Array<f32>> {
        let mut h = embed(mesh, &self.words, &self.places, token, position)?;
        for (layer, mut memory) in self.layers.iter().zip(std::mem::take(&mut self.memories)) {
            (h, memory) = attention(mesh, &h, &layer.norms[0], &layer.attention, memory, position)?;
            h = feed_forward(mesh, &h, &layer.norms[1], &layer.up, &layer.down)?;
            self.memories.push(memory);
        }
        unembed(mesh, &h, &self.norm, &self.words)
    }
}

/// The layers, the heads, the width and the context, of a model that the program computes rightly.
fn sizes(path: &Path) -> Result<[usize; 4], String> {
    let refusal = |why: &dyn std::fmt::Display| format!("cannot use {}: {why}", path.display());
    let text = std::fs::read_to_string(path).map_err(|why| refusal(&why))?;
    let config: serde_json::Value = serde_json::from_str(&text).map_err(|why| refusal(&why))?;
    let assumed = serde_json::json!({
        "model_type": "gpt2", "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5,
        "scale_attn_weights": true, "scale_attn_by_inverse_layer_idx": false,
        "tie_word_embeddings": true,
    });
    for (key, value) in assumed.as_object().into_iter().flatten() {
        if config.get(key).is_some_and(|given| given != value) {
            return Err(refusal(&format!("its {key} is not {value}")));
        }
    }
    let size = |key: &str| {
        let size = config[key].as_u64().filter(|&size| size > 0);
        size.map(|size| size as usize).ok_or_else(|| refusal(&format!("it gives no {key}")))
    };
    Ok([size("n_layer")?, size("n_head")?, size("n_embd")?, size("n_positions")?])
}
