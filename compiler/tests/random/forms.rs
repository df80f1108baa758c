//! Random programs that the planner's rules rewrite. A free draw would seldom build one.

use crate::case::Case;
use crate::idioms::{Family, check_families, pick};
use fastrand::Rng;

const QUICK_PROGRAMS: u64 = 112;

#[rustfmt::skip]
const MUST_REACH: [&str; 18] = [
    "fft-inverse", "fft-slice", "fft-sum", "fft-add", "fft-factor", "fft-order", "sparse-update", "one-stencil",
    "own-positions", "four-steps", "real-as-complex", "unmerge", "components", "stages", "partial-sums",
    "carried-sums", "loop-invariants", "halo-once",
];

const FAMILIES: [Family; 8] =
    [long_line, spectral, spectral, flattened, layers, stores, streaming, accumulation];

/// The value of a formula of `u`, or else its gradient.
fn or_gradient(rng: &mut Rng, axes: &str, value: &str) -> String {
    match rng.u8(..3) {
        0 => format!("T[{axes}] {{ vjp({{ {value} }}, v, u) }}"),
        _ => format!("T[{axes}] {{ {value} }}"),
    }
}

fn spectral(rng: &mut Rng) -> [String; 3] {
    let mut spectrum = |of: &str| {
        let mut value = format!("fft({of}, {})", pick(rng, &["x, y, z", "y, x", "z, x"]));
        for _ in 0..rng.u8(..3) {
            let axis = pick(rng, &["x", "y", "z"]);
            value = match rng.u8(..5) {
                0 => format!("cut({value}, {axis})"),
                1 => format!("pad(({value})[{axis} = 1..4], {axis} = (2, size({axis}) - 5))"),
                2 => format!("(-{value} / 3.0)"),
                _ => format!("({value} * cos(freq({axis}) as T))"),
            };
        }
        value
    };
    let (one, other) = (spectrum("u"), spectrum("v"));
    let value = match rng.u8(..4) {
        0 => format!("real(ifft({one}, x, y, z))"),
        1 => format!("imag(ifft({one} - {other}, y, x))"),
        2 => "real(sum(fft(u * v, x, y), z) + dot(fft(u, x, y), v[x = 0, y = 1], z)) + imag(u - fft(u, x) + 2.0 * fft(v, x))".to_owned(),
        _ => "irfft(cut(rfft(u, x, y, z), y) * sin(1.0 + rfreq(z) as T), x, y, z)".to_owned(),
    };
    let body = or_gradient(rng, "x, y, z", &value);
    [
        format!("x = {}, y = {}, z = {}", rng.u32(6..13), rng.u32(6..10), rng.u32(6..9)),
        pick(rng, &["x = a, y = b", "z = a", "y = (a, b)"]).to_owned(),
        format!(
            "(u: T[x, y, z], v: T[x, y, z]) -> {body}
            fn cut(t: C[d], d: axis) -> C[d] {{
                let few = concat(t[d = 0..3], t[d = size(t, d) - 2..], d);
                concat(pad(few[d = 0..3], d = (0, size(t, d) - 5)), few[d = 3..], d)
            }}"
        ),
    ]
}

fn long_line(rng: &mut Rng) -> [String; 3] {
    let value = pick(
        rng,
        &[
            "real(ifft(fft(u, x) * fft(v, x), x))",
            "irfft(rfft(u, x) * rfft(v, x), x)",
            "imag(fft(u, x))",
        ],
    );
    [
        format!("x = {}", [256, 256, 240, 289][rng.usize(..4)]),
        pick(rng, &["x = (b, a)", "x = (a, b)"]).to_owned(),
        format!("(u: T[x], v: T[x]) -> {}", or_gradient(rng, "x", value)),
    ]
}

fn flattened(rng: &mut Rng) -> [String; 3] {
    let step = pick(
        rng,
        &[
            "h = tanh(rename(dot(h, w, d), e -> d));",
            "h = softmax(h, d) - mean(h, m);",
            "for i in 0..3 { h += sin(h) * sum(h, m) / 64.0; }",
            "h = cumsum(h, d) + roll(h, m = 1);",
            "h = h[d = wrap(argmax(h, d) + index(d))];",
        ],
    );
    let value = format!("let mut h = merge(u, (n, s) -> m); {step} split(h * h, m -> (n, s))");
    [
        format!("n = {}, s = {}, d = 5, e = 5", rng.u32(1..5), rng.u32(2..9)),
        pick(rng, &["s = a", "n = a, s = b", "s = b, d = a"]).to_owned(),
        format!(
            "(u: T[n, s, d], v: T[n, s, d], w: T[d, e]) -> {}",
            or_gradient(rng, "n, s, d", &value)
        ),
    ]
}

fn layers(rng: &mut Rng) -> [String; 3] {
    let step = pick(
        rng,
        &[
            "h = tanh(rename(dot(h, w[layer = i], d), e -> d));",
            "h += sin(h * sum(w[layer = i], e)) / (1 + i) as T;",
            "for k in 0..2 { h = sin(h + w[layer = i][e = k]); }",
            "if i % 2 == 0 { h = cos(h) * mean(w[layer = i], e); } else { h -= w[layer = i][e = 0]; }",
        ],
    );
    let checkpoint = pick(rng, &["", "#[checkpoint]"]);
    let body = format!(
        "let (mut loss, mut last) = (0.0 as T, 0.0 * x);
        {checkpoint} for j in 0..size(micro) {{
            let mut h = x[micro = j];
            for i in 0..size(layer) {{ {step} }}
            loss += mean(h * h, t, d);
            last[micro = j] = h;
        }}
        (loss, last, {})",
        pick(rng, &["grad(loss, w)", "w * loss", "w"])
    );
    [
        format!(
            "layer = {}, micro = {}, t = 3, d = 4, e = 4",
            [4, 5, 6][rng.usize(..3)],
            rng.u32(1..4)
        ),
        pick(rng, &["layer = a", "layer = a, t = b", "layer = (a, b)"]).to_owned(),
        format!(
            "(w: T[layer, d, e], x: T[micro, t, d]) -> (T[], T[micro, t, d], T[layer, d, e]) {{ {body} }}"
        ),
    ]
}

fn stores(rng: &mut Rng) -> [String; 3] {
    let (by, sign) = (rng.i32(-2..3), pick(rng, &["=", "+="]));
    // The first two indices are permutations, which swap neighbours, whatever `at` is.
    let swap = "bounded(select(index(x) % 2 == 0, 1, -1) + select(at > 1000, 1, 0), -1, 1)";
    let store = match rng.u8(..7) {
        0 => format!("t[x = index(x) + {swap}] = v;"),
        1 => format!("t[x = wrap(index(x) + {by} + {swap})] = v;"),
        2 => format!("t[x = wrap(index(x) + {by}), s = wrap(at)] {sign} sum(v, s);"),
        3 => format!("t[x = wrap(index(x) + {by})] {sign} v;"),
        4 => "t -= grad(sum(t[x = wrap(at[x = 0])] * t[x = wrap(at[x = 1])], s), t) / 3.0;"
            .to_owned(),
        _ => "t -= 0.3 * grad(sum(sin(t[x = wrap(rename(at[x = 0..3], x -> n))]), n, s), t);"
            .to_owned(),
    };
    [
        format!("x = {}, s = {}", 2 * rng.u32(2..12), rng.u32(1..6)),
        pick(rng, &["x = a", "x = (a, b)", "x = b, s = a"]).to_owned(),
        format!("(u: T[x, s], v: T[x, s], at: i32[x]) -> T[x, s] {{ let mut t = u; {store} t }}"),
    ]
}

fn streaming(rng: &mut Rng) -> [String; 3] {
    let count = rng.u32(2..8);
    let mut table = || Vec::from_iter((0..count).map(|_| rng.i32(-2..3).to_string())).join(", ");
    let moved = format!(
        "f[x = wrap(index(x) - stack({}, q)), y = wrap(index(y) + stack({}, q))]",
        table(),
        table()
    );
    let stencil = "0.5 * roll(f, x = 1) - 0.25 * roll(f, x = -2) * roll(v, y = 1) + roll(f, y = 1) / 3.0 + roll(sin(v), x = 1)";
    let value =
        format!("let mut f = u; for i in 0..3 {{ f = {}; }} f", pick(rng, &[&moved, stencil]));
    [
        format!("q = {count}, x = {}, y = {}", rng.u32(8..40), rng.u32(8..20)),
        pick(rng, &["x = a", "x = a, y = b"]).to_owned(),
        format!("(u: T[q, x, y], v: T[q, x, y]) -> {}", or_gradient(rng, "q, x, y", &value)),
    ]
}

fn accumulation(rng: &mut Rng) -> [String; 3] {
    let step = pick(
        rng,
        &[
            "g[k = i] += mean(sin(x[m = j] * w[k = i]), t);",
            "g[k = i] = sum(x[m = j], t) / 4.0;",
            "g = g - 0.5 * sum(x[m = j] * w, t) + sum(x, m, t);",
        ],
    );
    [
        format!("m = {}, k = {}, t = {}, d = 5", rng.u32(1..4), rng.u32(2..4), rng.u32(2..9)),
        pick(rng, &["t = a", "t = (a, b)", "t = a, d = b"]).to_owned(),
        format!(
            "(w: T[k, d], x: T[m, t, d]) -> T[k, d] {{
                let mut g = w;
                for j in 0..size(m) {{ for i in 0..size(k) {{ {step} }} }}
                g
            }}"
        ),
    ]
}

/// Half of the plans are random. The others are the best for links so slow that small tensors gain by the rules.
fn on_several_devices(case: &mut Case) {
    let rng = &mut Rng::with_seed(case.seed);
    let [a, b] = [[2, 1], [3, 1], [2, 2], [2, 3], [4, 4]][rng.usize(..5)];
    // Only on many devices does a long line move less in pieces than whole.
    let [a, b] = if case.seed.is_multiple_of(FAMILIES.len() as u64) { [4, 4] } else { [a, b] };
    case.mesh = vec![("a".into(), a), ("b".into(), b)];
    case.random_plan = rng.bool().then(|| rng.u64(..));
    (case.options.bandwidth, case.options.latency) = (vec![(None, 1e7)], vec![(None, 0.0)]);
}

#[test]
fn each_rule_is_reached_and_matches_the_interpreter() {
    check_families(&FAMILIES, on_several_devices, QUICK_PROGRAMS, &MUST_REACH);
}
