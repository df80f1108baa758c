//! Random programs whose indices come from data, along split axes. Their loads are even or skewed.

use crate::case::{Case, Fill};
use crate::idioms::{Family, check_families, pick};
use fastrand::Rng;

const QUICK_PROGRAMS: u64 = 64;

#[rustfmt::skip]
const MUST_REACH: [&str; 9] = [
    "route-indices", "route-shifts", "route-sorts", "routed rounds", "skewed rounds", "halo_reduce", "run-time error",
    "grouped product", "grouped sum",
];

const FAMILIES: [Family; 8] = [particles, rows, sorts, shifts, experts, particles, rows, stores];

fn particles(rng: &mut Rng) -> [String; 3] {
    let (edge, width) = (pick(rng, &["wrap", "wrap", "clip"]), rng.u32(1..4));
    let cells = format!("x = {edge}(i), y = {edge}(j)");
    let paint = match rng.u8(..3) {
        0 => format!(
            "let at = at % 50; rho[x = {edge}(at[c = 0]), y = {edge}(at[c = 1] - 1)] += w; rho[x = {edge}(at[c = 0] + 2), y = {edge}(at[c = 1])] += w * w;"
        ),
        _ => format!("rho[{cells}] += u * v;"),
    };
    let sample = |field: &str| format!("sum({field}[{cells}] * u * v, si, sj)");
    let value = match rng.u8(..4) {
        0 => format!("w * {}", sample("field")),
        1 => format!("{paint} {} * sum(rho * field, x, y)", sample("field")),
        2 => format!("{paint} {}", sample("(sin(rho) * field)")),
        _ => format!(
            "let mut s = w; for n in 0..2 {{ rho[{cells}] += s * u; s = sin({}); }} s",
            sample("rho")
        ),
    };
    let results = pick(rng, &["(value, rho)", "(grad(loss, w), grad(loss, field))"]);
    [
        format!("p = {}, c = 2, x = {}, y = {}", rng.u32(2..60), rng.u32(2..14), rng.u32(2..10)),
        pick(
            rng,
            &["x = a, y = b, p = (a, b)", "x = a, p = (b, a)", "y = (b, a), p = a", "x = b, y = a"],
        )
        .to_owned(),
        format!(
            "(field: T[x, y], at: i32[p, c], w: T[p]) -> (T[p], T[x, y]) {{
                let (i, u) = cloud(at[c = 0], w, si);
                let (j, v) = cloud(at[c = 1], cos(w), sj);
                let mut rho = {};
                let value = {{ {value} }};
                let loss = sum(value * value, p);
                {results}
            }}
            fn cloud(at: i32[], w: T[], side: axis) -> (i32[side], T[side]) {{
                axis side = {width};
                ({} + index(side) - {}, sin(w + index(side) as T))
            }}",
            pick(rng, &["zeros::<T>(x, y)", "field"]),
            pick(rng, &["at", "floor(at as T + 0.5) as i32", "(at % 50)"]),
            rng.u32(..2),
        ),
    ]
}

fn rows(rng: &mut Rng) -> [String; 3] {
    // An index that is neither wrapped nor clipped is often out of range.
    let row = pick(
        rng,
        &["wrap(at)", "wrap(at)", "clip(at)", "at", "wrap(at as u32)", "clip(at as i64)"],
    );
    let body = match rng.u8(..6) {
        0 => format!("(t[row = {row}] * v, t)"),
        1 => format!("let mut t = t; t[row = {row}] += v; (v, t)"),
        2 => format!(
            "let miss = t[row = {row}] - v; (miss, t - 0.1 * grad(sum(miss * miss, n, m, d), t))"
        ),
        3 => format!(
            "let mut t = t; let old = t[row = {row}]; t[row = {row}] += old * mean(old, n); (t[row = {row}], t)"
        ),
        4 => format!("let first = t[row = {row}]; (first + t[row = wrap(argmax(first, d))], t)"),
        _ => format!("(v * sum(t[row = {row}, d = wrap(at)] * v, d), t)"),
    };
    [
        format!(
            "row = {}, n = {}, m = {}, d = {}",
            rng.u32(2..40),
            rng.u32(2..30),
            rng.u32(1..4),
            rng.u32(1..20)
        ),
        pick(
            rng,
            &[
                "row = (a, b), n = (a, b)",
                "row = a, n = b",
                "row = a, n = a, d = b",
                "row = b, m = a",
            ],
        )
        .to_owned(),
        format!(
            "(#[donate] t: T[row, d], at: i32[n, m], v: T[n, m, d]) -> (T[n, m, d], T[row, d]) {{ {body} }}"
        ),
    ]
}

/// Of repeated values, every plan keeps the one that the interpreter does.
fn stores(rng: &mut Rng) -> [String; 3] {
    let index =
        pick(rng, &["x = wrap(at)", "x = clip(at), y = wrap(3 * at)", "x = wrap(at + index(m))"]);
    let value = if index.contains('y') { "sum(v, y)" } else { "v" };
    let results = pick(rng, &["(out, v)", "(vjp(out, t * t, t), vjp(out, t * t, v))"]);
    [
        format!(
            "x = {}, y = {}, n = {}, m = {}",
            rng.u32(2..30),
            rng.u32(2..6),
            rng.u32(2..30),
            rng.u32(1..4)
        ),
        pick(rng, &["x = (a, b), n = (a, b)", "x = a, y = b, n = a", "x = b, m = a"]).to_owned(),
        format!(
            "(t: T[x, y], at: i32[n, m], v: T[n, m, y]) -> (T[x, y], T[n, m, y]) {{ let mut out = t; out[{index}] = {value}; {results} }}"
        ),
    ]
}

fn experts(rng: &mut Rng) -> [String; 3] {
    let up = pick(
        rng,
        &[
            "up[expert = wrap(at)]",
            "stack(up, -up, layer)[layer = wrap(at[token = 0, pick = 0]), expert = wrap(at)]",
        ],
    );
    let results = pick(rng, &["(y, up)", "(vjp(y, h, h), vjp(y, h, up))"]);
    [
        format!("token = {}, pick = {}, expert = {}, d = 16, f = 16", rng.u32(8..40), rng.u32(1..3), rng.u32(2..7)),
        pick(rng, &["token = (a, b), expert = (a, b)", "token = (a, b), expert = a", "token = a, expert = a, f = b"]).to_owned(),
        format!(
            "(h: T[token, d], at: i32[token, pick], up: T[expert, d, f], down: T[expert, f, d]) -> (T[token, d], T[expert, d, f]) {{
                let hidden = tanh(0.1 * dot(h, {up}, d));
                let y = dot(hidden, down[expert = wrap(at)], f, pick);
                {results}
            }}"
        ),
    ]
}

fn sorts(rng: &mut Rng) -> [String; 3] {
    let keys = pick(
        rng,
        &[
            "at",
            "at as u32",
            "at as i64",
            "at > 2",
            "at as T",
            "(at as T) / (at % 3) as T",
            "select(at % 2 == 0, -0.0, (at % 3) as T)",
        ],
    );
    let (body, axis) = match rng.u8(..3) {
        0 => (format!("let (best, place) = top_k({keys}, x -> r); (best as T, place)"), "r"),
        _ => (format!("(1.0 / sort({keys}, x) as T, argsort({keys}, x))"), "x"),
    };
    [
        format!("x = {}, n = {}, r = {}", rng.u32(16..120), rng.u32(1..4), rng.u32(1..5)),
        pick(rng, &["x = (a, b)", "x = (b, a)", "x = a, n = b"]).to_owned(),
        format!("(at: i32[n, x]) -> (T[n, {axis}], i32[n, {axis}]) {{ {body} }}"),
    ]
}

fn shifts(rng: &mut Rng) -> [String; 3] {
    let window = pick(
        rng,
        &["wrap(index(w) + at[k = 0])", "wrap(index(w) - at[k = 1] + 2)", "at[k = 0] + index(w)"],
    );
    let value = match rng.u8(..5) {
        0 => "roll(t, x = at[k = 0], y = at[k = 1] as i64)".to_owned(),
        1 => format!("t * dot(t[x = {window}], v, w)"),
        2 => format!(
            "let mut out = sin(t); out[x = {window}, y = wrap(index(y) + at[k = 1] % 99)] {} v; out",
            pick(rng, &["=", "+="])
        ),
        _ => format!("let mut out = sin(t); out[x = {window}] {} v; out", pick(rng, &["=", "+="])),
    };
    let size = rng.u32(6..40);
    [
        format!("x = {size}, y = {}, w = {}, k = 2", rng.u32(1..7), rng.u32(2..=size)),
        pick(rng, &["x = (a, b)", "x = a, y = b, w = a", "x = b, w = a"]).to_owned(),
        format!(
            "(t: T[y, x], v: T[w, y], at: i32[k]) -> T[y, x] {{ {} }}",
            if rng.u8(..3) == 0 { format!("vjp({{ {value} }}, t * t, t)") } else { value }
        ),
    ]
}

/// Most plans are random, and take every routing. The others are the best for very slow links.
fn with_any_skew(case: &mut Case) {
    let rng = &mut Rng::with_seed(case.seed);
    let [a, b] = [[2, 1], [3, 1], [2, 2], [2, 3], [4, 2]][rng.usize(..5)];
    case.mesh = vec![("a".into(), a), ("b".into(), b)];
    case.random_plan = (rng.u8(..4) > 0).then(|| rng.u64(..) | 1);
    (case.options.bandwidth, case.options.latency) = (vec![(None, 1e5)], vec![(None, 0.0)]);
    let fills =
        [Fill::Plain, Fill::Plain, Fill::Between(1, 1), Fill::Between(0, 2), Fill::Between(0, 12)];
    // The sums of a shift may overflow.
    let is_extreme = case.seed % FAMILIES.len() as u64 == 3 && rng.bool();
    let last = i64::from(i32::MAX);
    case.fills.insert(
        "at".into(),
        if is_extreme { Fill::Between(last - 9, last) } else { fills[rng.usize(..fills.len())] },
    );
}

#[test]
fn routed_plans_match_the_interpreter_at_any_skew() {
    check_families(&FAMILIES, with_any_skew, QUICK_PROGRAMS, &MUST_REACH);
}

#[cfg(feature = "cuda")]
#[test]
fn routed_plans_on_emulated_gpus_match_the_interpreter() {
    let on_gpus = |case: &mut Case| {
        with_any_skew(case);
        (case.options.gpu, case.random_plan) = (true, None);
    };
    axloom_emulator::in_child(&[("AXLOOM_EMULATED_GPUS", "3")], || {
        check_families(&FAMILIES, on_gpus, QUICK_PROGRAMS / 3, &["routed"]);
    });
}
