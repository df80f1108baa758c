//! Times the planner on the training step of an unrolled transformer: `cargo bench -p axloom-passes`.

use axloom_core::MeshShape;
use axloom_dsl::{Bindings, Program};
use axloom_ir::Function;
use std::error::Error;
use std::process::ExitCode;
use std::time::Instant;

const LAYER: &str = "
    mesh a, b;
    struct Layer { wq: f32[d, head, e], wk: f32[d, head, e], wv: f32[d, head, e], wo: f32[head, e, d],
                   w1: f32[d, f], w2: f32[f, d] }
    fn normalise(h: f32[d]) -> f32[d] {
        let centred = h - mean(h, d);
        centred * rsqrt(mean(centred * centred, d) + 1e-5)
    }
    fn layer(h: f32[t, d], w: Layer) -> f32[t, d] {
        let n = normalise(h);
        let (k, v) = (rename(dot(n, w.wk, d), t -> s), rename(dot(n, w.wv, d), t -> s));
        let scores = dot(dot(n, w.wq, d), k, e);
        let weights = exp(scores - stop_gradient(max(scores, s)));
        let h = h + dot(dot(weights / sum(weights, s), v, s), w.wo, head, e);
        h + dot(tanh(dot(normalise(h), w.w1, d)), w.w2, f)
    }";

fn training_step(layers: usize, [a, b]: [usize; 2]) -> Result<Function, Box<dyn Error>> {
    let each = |pattern: &str| -> String {
        (0..layers).map(|k| pattern.replace('#', &k.to_string())).collect()
    };
    let source = format!(
        "{LAYER}
        #[axis_resources(batch = a, head = b, f = b)]
        #[axis_sizes(batch = 256, t = 512, d = 4096, head = 64, e = 64, f = 16384)]
        pub fn step(h: f32[batch, t, d], {}) -> ({}) {{
            {}
            let ({}) = grad(mean(h * h, batch, t, d), {});
            ({})
        }}",
        each("w#: Layer,"),
        each("Layer,"),
        each("let h = layer(h, w#);"),
        each("g#,"),
        each("w#,"),
        each("w# - 0.1 * g#,"),
    );
    let mesh = MeshShape::new(vec![("a".into(), a), ("b".into(), b)])?;
    let bindings = Bindings { mesh, ..Bindings::default() };
    let program = Program::from_source("step.axl", &source).map_err(|errors| errors.to_string())?;
    Ok(program.instantiate("step", &bindings).map_err(|errors| errors.to_string())?.function)
}

/// The least of three times.
fn seconds(layers: usize, mesh: [usize; 2]) -> Result<f64, Box<dyn Error>> {
    let function = training_step(layers, mesh)?;
    let mut least = f64::INFINITY;
    for _ in 0..3 {
        let start = Instant::now();
        axloom_passes::plan(&function, &Default::default())?;
        least = least.min(start.elapsed().as_secs_f64());
    }
    let ops = function.body.nodes.len();
    println!(
        "{layers:4} layers, {ops:6} ops, on {:2} x {:2} devices: {least:.3} s",
        mesh[0], mesh[1]
    );
    Ok(least)
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let base = seconds(12, [2, 4])?;
    let (longer, wider) = (seconds(120, [2, 4])? / base, seconds(12, [64, 64])? / base);
    println!(
        "ten times the ops: {longer:.1} times as long; 4,096 devices: {wider:.2} times as long"
    );
    let holds = base < 2.0 && longer < 15.0 && wider < 2.0;
    Ok(if holds { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
