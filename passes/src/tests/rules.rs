//! Each rule, on a program that it improves, and against the interpreter.

use super::*;
use crate::placement::MemoryPolicy;
use crate::rewrite::{Form, REWRITES};
use crate::search::Planner;
use axloom_core::{HostTensor, Scalar};
use axloom_ir::interpret;
use std::collections::BTreeSet;

const SPLIT: &str = "#[axis_resources(x = a, y = b)] pub fn f";

/// A rule, the sizes, and the rest of a program whose `x` and `y` are split.
type Example = (&'static str, &'static [(&'static str, u64)], &'static str);

#[rustfmt::skip]
const EXAMPLES: [Example; 23] = [
    ("fft-inverse", &[("x", 8), ("y", 8), ("z", 6)],
        "(u: f64[x, y, z]) -> f64[x, y, z] { irfft(rfft(u, x, y, z) * cos(rfreq(z) as f64), x, y, z) }"),
    ("fft-slice", &[("x", 16), ("y", 16), ("z", 16)],
        "(u: cf64[x, y, z]) -> cf64[p, q, r] {
            let s = fft(u, x, y, z)[y = 1..4];
            rename(concat(s[z = 0..2], s[z = size(z) - 2..], z), x -> p, y -> q, z -> r)
        }"),
    ("fft-sum", &[("x", 8), ("y", 8), ("z", 9)], "(u: cf64[x, y, z]) -> cf64[x, y] { sum(fft(u, x, y), z) + dot(fft(u * u, x, y), index(z) as f64, z) }"),
    ("fft-add", &[("x", 8), ("y", 8)], "(u: cf64[x, y], v: cf64[x, y]) -> cf64[x, y] { u - fft(u, x, y) - fft(v, x, y) / 3.0 + fft(u * v, x, y) }"),
    ("fft-distribute", &[("x", 8), ("y", 8), ("z", 4), ("w", 4)],
        "(u: cf64[x, y, z, w], v: cf64[x, y, z, w]) -> cf64[x, y, z, w] {
            ifft(fft(u, x, z) * freq(x) as f64 + fft(v, x, z) * freq(z) as f64, x, z)
        }"),
    ("fft-factor", &[("x", 8), ("y", 8)], "(u: cf64[x, y], c: cf64[y]) -> cf64[x, y] { ifft(-fft(u, x) * c, x) }"),
    ("sparse-update", &[("x", 4000), ("y", 4), ("n", 5)],
        "(t: f64[x, y], ids: i32[n], rate: f64[]) -> f64[x, y] { t - rate * grad(sum(sin(t[x = wrap(ids)]) * t[x = wrap(ids + 1)], n, y), t) }"),
    ("one-stencil", &[("x", 16), ("y", 16)],
        "(u: f64[x, y], g: f64[x, y]) -> f64[x, y] {
            vjp(2.0 * roll(u, x = 1) - roll(u, x = 2) / 3.0 + 0.5 * pad(u[x = 3..], x = (0, 3)), g, u)
        }"),
    ("own-positions", &[("x", 8), ("y", 8), ("s", 3)],
        "(t: f64[x, s], v: f64[x], at: i32[x]) -> f64[x, s] {
            let mut t = t;
            t[x = index(x), s = wrap(at)] = v;
            t
        }"),
    ("fft-order", &[("x", 8), ("y", 8), ("z", 8)],
        "(u: cf64[x, y, z]) -> cf64[x @ b, y @ (), z @ a] { fft(u, x, y, z) }"),
    ("contraction-order", &[("x", 40), ("y", 40), ("k", 40)],
        "(p: f64[x, y], q: f64[y, k], v: f64[k]) -> f64[x] { sum(p * q * v, y, k) }"),
    ("four-steps", &[("x", 256), ("y", 1)], "(u: cf64[x]) -> cf64[x] { ifft(fft(u, x) * u, x) }"),
    ("real-as-complex", &[("x", 256), ("y", 1)],
        "(u: f64[x]) -> f64[x] { irfft(exp(0.01 * rfft(u, x)) * complex(1.0, 2.0), x) }"),
    ("unmerge", &[("x", 8), ("y", 8), ("n", 3)],
        "(t: f64[n, x, y]) -> (f64[n, x, y], f64[y]) {
            let mut flat = merge(t, (n, x) -> m);
            for i in 0..2 { flat = sin(flat) * flat; }
            (split(flat, m -> (n, x)), sum(flat, m))
        }"),
    ("components", &[("x", 16), ("y", 16), ("q", 5)],
        "(t: f64[q, x, y]) -> (f64[q, x, y], f64[q, x, y]) {
            let moved = t[x = wrap(index(x) - stack(0, 1, -1, 0, 0, q)), y = wrap(index(y) - stack(0, 0, 0, 1, -1, q))];
            (moved, vjp(moved, t * t, t))
        }"),
    ("stages", &[("x", 16), ("y", 1), ("d", 12), ("e", 12)],
        "(w: f64[x, d, e], start: f64[d]) -> (f64[], f64[x, d, e]) {
            let mut h = start;
            for i in 0..size(x) { h = tanh(rename(dot(h, w[x = i], d), e -> d)); }
            let loss = sum(h * h, d);
            (loss, grad(loss, w))
        }"),
    ("partial-sums", &[("x", 256), ("y", 8), ("z", 50)],
        "(p: f64[x, z], q: f64[x, z]) -> f64[z] { mean(p, x) + 0.5 * sum(sin(q), x) }"),
    ("carried-sums", &[("x", 8), ("y", 8), ("z", 50), ("n", 3), ("k", 4)],
        "(t: f64[n, x, z]) -> f64[k, z] {
            let mut total = zeros::<f64>(k, z);
            for i in 0..size(n) {
                for j in 0..size(k) { total[k = j] += sum(t[n = i] * j as f64, x); }
            }
            total
        }"),
    ("loop-invariants", &[("x", 16), ("y", 16)],
        "(u: cf64[x, y], c: cf64[x, y]) -> cf64[x, y] {
            let mut u = u;
            for i in 0..4 { u = 0.01 * u * fft(c, x); }
            u
        }"),
    ("halo-once", &[("x", 16), ("y", 16)],
        "(u: f64[x, y], c: f64[x, y]) -> f64[x, y] {
            let mut u = u;
            for i in 0..4 { u = roll(u, y = 1) * roll(c, x = 2); }
            u
        }"),
    ("route-shifts", &[("x", 900), ("y", 4)], "(u: f64[x, y], by: i32[]) -> f64[x, y] { roll(u, x = 40 * by) + u[x = wrap(index(x) + by)] }"),
    ("route-sorts", &[("x", 9000), ("y", 1)], "(u: f64[x]) -> f64[x] { sort(u, x) + argsort(floor(9.0 * u), x) as f64 }"),
    ("route-indices", &[("x", 64), ("y", 64), ("z", 16), ("s", 2), ("n", 2000)],
        "(u: f64[x, y, z], at: f64[n @ (a, b)]) -> (f64[x, y, z], f64[n @ (a, b)]) {
            let (i, j) = ((40.0 * at) as i32 + index(s), (900.0 * at) as i32);
            let read = sum(u[x = wrap(i), y = clip(j)] * at, s, z);
            (grad(sum(sin(read), n), u), read)
        }"),
];

fn example(rest: &str, mesh: [usize; 2], sizes: &[(&str, u64)]) -> Function {
    let has = |axis: &str| rest.split(|it: char| !it.is_alphanumeric()).any(|word| word == axis);
    let head = if has("y") { SPLIT.to_owned() } else { SPLIT.replace("a, y = b", "(a, b)") };
    let sizes = Vec::from_iter(sizes.iter().copied().filter(|size| has(size.0)));
    function(&format!("{head}{rest}"), mesh, &sizes)
}

fn names(planned: &Planned) -> BTreeSet<&str> {
    planned.plan.rules.iter().map(|rule| rule.name.as_str()).collect()
}

#[test]
fn leaving_out_any_rule_worsens_a_plan() {
    assert!(REWRITES.iter().map(|rule| rule.name).eq(EXAMPLES.map(|example| example.0)));
    let mut faults = Vec::new();
    for (name, sizes, rest) in EXAMPLES {
        let function = example(rest, [4, 4], sizes);
        let gain = |links: Options| {
            let options = Options { without: vec![name.to_owned()], ..links.clone() };
            let [with, without] = [&links, &options].map(|it| crate::plan(&function, it).unwrap());
            let is_named = names(&with).contains(name) && !names(&without).contains(name);
            (is_named, without.seconds / with.seconds)
        };
        let gains =
            [slow_links(), with_links(vec![Link { bandwidth: 1e10, latency: 0.0 }; 2])].map(gain);
        if !gains.iter().any(|&(is_named, gain)| is_named && gain > 1.1) {
            faults.push(format!("{name}: {gains:?}"));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

fn arguments(function: &Function, seed: u64) -> Vec<HostTensor> {
    let ports = function.params.iter().zip(&function.body.params).zip(1u64..);
    let argument = |((port, &value), nth): ((&axloom_ir::Port, _), u64)| {
        let ty = function.ty(value);
        let element = |at: u64| {
            let angle = ((at + 1) * (at + 3 * nth + seed)) as f64;
            match ty.dtype {
                dtype if dtype.is_integer() => Scalar::int(dtype, (9.0 * angle.sin()) as i128),
                dtype if dtype.is_complex() => {
                    Scalar::complex(dtype, angle.sin(), (3.0 * angle).cos())
                }
                dtype => Scalar::float(dtype, angle.sin()),
            }
        };
        let bytes = (0..ty.shape.elements()).flat_map(|at| element(at).to_bytes()).collect();
        let shape = port.axes.iter().map(|(axis, _)| ty.shape.size(axis).unwrap()).collect();
        HostTensor { dtype: ty.dtype, shape, bytes }
    };
    ports.map(argument).collect()
}

/// The results' real and imaginary parts.
fn values(function: &Function, seed: u64) -> Vec<f64> {
    let results = interpret::run(function, &arguments(function, seed)).unwrap();
    let parts = results.iter().flat_map(|result| result.bytes.as_chunks().0);
    parts.map(|bytes| f64::from_ne_bytes(*bytes)).collect()
}

/// A random plan takes every edit, and any of the forms in an e-graph.
#[test]
fn both_sides_of_each_rule_are_equal_in_the_interpreter() {
    let mut reached = BTreeSet::new();
    for (name, sizes, rest) in EXAMPLES {
        for seed in 0..8 {
            let grown = sizes.iter().zip(1..).map(|(&(axis, size), nth)| match axis {
                "q" | "d" | "e" => (axis, size),
                _ if size >= 128 => (axis, size + 16 * (seed % 3) + 7 * (seed % 2)),
                _ => (axis, size + (seed >> (nth % 3)) % 3),
            });
            let written =
                example(rest, [[2, 2], [3, 1]][seed as usize % 2], &Vec::from_iter(grown));
            let options = &Options { random_plan: Some(seed), ..slow_links() };
            let planner = Planner { options, policy: MemoryPolicy::default(), stage: None };
            let best = planner.cheapest(&Form::written(&written).unwrap()).unwrap();
            reached.extend(best.form.applied.iter().map(|rule| rule.name.clone()));
            let [expected, found] = [&written, &best.form.function].map(|it| values(it, seed));
            let scale = expected.iter().fold(0.0f64, |most, it| most.max(it.abs()));
            let is_close = expected
                .iter()
                .zip(&found)
                .all(|(one, other)| (one - other).abs() <= 1e-11 * scale);
            assert!(
                scale > 0.0 && expected.len() == found.len() && is_close,
                "{name}, with the seed {seed}"
            );
        }
    }
    // The other rules change only where values lie, of which the interpreter knows nothing.
    let placing = ["partial-sums", "carried-sums", "halo-once"];
    let missed = EXAMPLES.map(|it| it.0).into_iter().filter(|name| !reached.contains(*name));
    assert_eq!(Vec::from_iter(missed), placing);
}

#[test]
fn a_forward_real_transform_does_not_cancel_its_inverse() {
    let source = "pub fn f(s: cf64[k]) -> cf64[k] { rfft(irfft(s, k -> x), x -> k) }";
    assert!(planned(source, [1, 1], &[("k", 5), ("x", 8)]).plan.rules.is_empty());
}

#[test]
fn a_billion_point_transform_is_never_held_whole() {
    let source = "#[axis_resources(x = (a, b))] pub fn f(u: cf32[x]) -> cf32[x] { fft(u, x) }";
    let planned =
        crate::plan(&function(source, [4, 4], &[("x", 1 << 30)]), &Options::default()).unwrap();
    assert!(peak(&planned) < 2 << 30, "{}", peak(&planned));
}

#[test]
fn the_stages_of_successive_microbatches_overlap() {
    let source = "#[axis_resources(layer = a)]
        pub fn f(w: f32[layer, d, e], x: f32[micro, t, d]) -> f32[] {
            let mut loss = 0.0f32;
            for j in 0..size(micro) {
                let mut h = x[micro = j];
                for i in 0..size(layer) { h = tanh(rename(dot(h, w[layer = i], d), e -> d)); }
                loss += mean(h * h, t, d);
            }
            loss
        }";
    let [one, many] = [1, 32].map(|micro| {
        let sizes = [("layer", 8), ("d", 1024), ("e", 1024), ("t", 16), ("micro", micro)];
        crate::plan(
            &function(source, [4, 1], &sizes),
            &with_links(vec![Link { bandwidth: 1e9, latency: 0.0 }; 2]),
        )
        .unwrap()
    });
    // Only activations move inside the loop, each to the next stage, so no device waits for a later one.
    let is_permute = |pattern: &&Pattern| **pattern == Pattern::Permute;
    assert_eq!(patterns(&many).iter().filter(is_permute).count(), 3);
    assert_eq!(received(&many), 32 * 16 * 1024 * 4 + 4);
    assert!(many.seconds < 12.0 * one.seconds, "{} against {}", many.seconds, one.seconds);
}

#[test]
fn a_store_near_its_own_position_takes_halos() {
    let source = "#[axis_resources(x = a)]
        pub fn f(t: f32[x], v: f32[x], hop: i32[x]) -> f32[x] {
            let mut t = t;
            t[x = wrap(index(x) + bounded(hop, -2, 1))] = v;
            t
        }";
    let planned = planned(source, [4, 1], &[("x", 400)]);
    assert_eq!(patterns(&planned), [Pattern::Halo; 2]);
    assert_eq!(received(&planned), 2 * 4 * 3);
}

#[test]
fn reasons_use_the_callers_names_for_axes() {
    let source = "fn slope(t: f32[along], along: axis) -> f32[along] { roll(t, along = 1) - cumsum(t, along) }
        #[axis_resources(x = a)] pub fn f(t: f32[head, x]) -> f32[head, x] { slope(sin(t), x) }";
    let plan = planned(source, [4, 1], &[("x", 400), ("head", 3)]).plan;
    assert!(
        plan.exchanges.len() > 1 && plan.exchanges.iter().all(|it| it.reason.contains("`x`")),
        "{:#?}",
        plan.exchanges
    );
    assert!(
        plan.buffers.iter().flat_map(|buffer| &buffer.axes).all(|axis| !axis.contains("along")),
        "{plan}"
    );
}

#[test]
fn bounded_is_not_advised_where_it_is_written() {
    let source = "#[axis_resources(x = a)]
        pub fn f(t: f32[x], hop: i32[x]) -> f32[x] { t[x = wrap(index(x) + bounded(hop, -190, 190))] }";
    let exchanges = planned(source, [4, 1], &[("x", 400)]).plan.exchanges;
    assert!(!exchanges.is_empty() && exchanges.iter().all(|it| !it.reason.contains("`bounded`")));
}

#[test]
fn an_empty_merged_axis_may_be_split_in_another_way() {
    let source = "#[axis_resources(v = a)]
        pub fn f(t: f32[x, y], w: f32[u, v]) -> f32[u, v] { split(merge(t, (x, y) -> m), m -> (u, v)) + w }";
    assert_eq!(received(&planned(source, [2, 1], &[("x", 0), ("y", 3), ("u", 0), ("v", 5)])), 0);
}
