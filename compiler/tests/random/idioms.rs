//! Random members of the families that have schedules of their own. A free draw would seldom build one.

use crate::case::Case;
use crate::check::{Stop, check_source};
use fastrand::Rng;
use std::collections::BTreeMap;

const QUICK_PROGRAMS: u64 = 168;
/// How many of those must reach each schedule.
const LEAST_COUNT: u32 = 2;

#[rustfmt::skip]
const MUST_REACH: [&str; 17] = [
    "slabs", "slabs of a batch", "sums over slabs", "band", "windows in a product", "grouped product", "edges in a kernel",
    "strided gather", "blocked stencil", "skewed tiles", "interleaved rows", "unrolled components", "streamed stores",
    "loop for each vector", "additions to a table", "stripes", "components in one load",
];

/// Gives the sizes, the placement, and the rest of the entry point, in which `T` is a float type and `C` its complex one.
pub type Family = fn(&mut Rng) -> [String; 3];

const FAMILIES: [Family; 14] = [
    attention,
    attention,
    stencil,
    cross_entropy,
    convolution,
    experts,
    stencil,
    lattice,
    escape_time,
    histogram,
    row_sums,
    deposit,
    thin_products,
    interpolation,
];

pub fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn attention(rng: &mut Rng) -> [String; 3] {
    let (t, width) = (rng.u32(65..150), rng.u32(1..40));
    let masks = [
        "index(s) <= index(t)".to_owned(),
        "index(t) < index(s) + 1".to_owned(),
        format!("index(s) <= index(t) && index(t) - index(s) < {width}"),
        format!("abs(index(t) - index(s)) <= {width}"),
        format!("!(index(s) + {width} < index(t))"),
        "index(s) != index(t)".to_owned(),
    ];
    let mask = &masks[rng.usize(..masks.len())];
    let weights = match rng.u8(..5) {
        0 => format!("select({mask}, tanh(dot(q, k, e)), 0.0)"),
        1 => format!("select({mask}, 0.0, tanh(dot(q, k, e)))"),
        _ => format!("softmax(select({mask}, 0.25 * dot(q, k, e), -INF), s)"),
    };
    let body = match rng.bool() {
        true => format!("T[h, t, e] {{ dot({weights}, v, s) }}"),
        false => format!(
            "(T[h, t, e], T[h, s, e], T[h, s, e]) {{ vjp(dot({weights}, v, s), g, q, k, v) }}"
        ),
    };
    [
        format!("h = {}, t = {t}, s = {}, e = {}", rng.u32(3..6), t + rng.u32(..3), rng.u32(4..7)),
        pick(rng, &["h = b", "h = b", "t = a"]).to_owned(),
        format!("(q: T[h, t, e], k: T[h, s, e], v: T[h, s, e], g: T[h, t, e]) -> {body}"),
    ]
}

fn cross_entropy(rng: &mut Rng) -> [String; 3] {
    [
        format!("t = {}, w = {}, d = {}", rng.u32(260..400), rng.u32(64..130), rng.u32(4..9)),
        pick(rng, &["t = a", "t = b", "w = b"]).to_owned(),
        "(h: T[t, d], table: T[w, d], next: i32[t]) -> (T[], T[t, d], T[w, d]) {
            let loss = mean(-log_softmax(dot(h, table, d), w)[w = rem_euclid(next * 37, size(w))], t);
            let (dh, dt) = grad(loss, h, table);
            (loss, dh, dt)
        }"
        .to_owned(),
    ]
}

fn convolution(rng: &mut Rng) -> [String; 3] {
    let (taps, gap, before) = (rng.u32(2..7), rng.u32(1..3), rng.u32(..3));
    let after = ((taps - 1) * gap).saturating_sub(before) + rng.u32(..2);
    let along = match rng.bool() {
        true => format!("index(x) + {gap} * index(k)"),
        false => format!("index(x) + {gap} * ({} - index(k))", taps - 1),
    };
    let patches = match rng.u8(..3) {
        0 => format!("u[x = wrap({along} - {before}), y = wrap(index(y) + index(l))]"),
        _ => format!(
            "pad(u, x = ({before}, {after}), y = (1, 1))[x = {along}, y = index(y) + index(l)]"
        ),
    };
    let body = match rng.u8(..3) {
        0 => format!("T[o, y, x] {{ dot({patches}, w, c, l, k) }}"),
        _ => format!("(T[c, y, x], T[o, c, l, k]) {{ vjp(dot({patches}, w, c, l, k), g, u, w) }}"),
    };
    let channels = [1, 2, 5, 9].map(|count| count + rng.u32(..2));
    [
        format!(
            "x = {}, y = {}, k = {taps}, l = 3, c = {}, o = {}",
            rng.u32(9..40),
            rng.u32(3..9),
            channels[rng.usize(..4)],
            channels[rng.usize(..4)]
        ),
        pick(rng, &["x = a", "y = a", "c = b", "y = b"]).to_owned(),
        format!("(u: T[c, y, x], w: T[o, c, l, k], g: T[o, y, x]) -> {body}"),
    ]
}

fn experts(rng: &mut Rng) -> [String; 3] {
    let body = pick(
        rng,
        &[
            "dot(x, w[g = rem_euclid(ids, size(g))], d)",
            "dot(w[g = rem_euclid(ids + index(p), size(g))], x, d) * index(p) as T",
            "let mut y = zeros::<T>(t, p, f); for i in 0..size(g) { y = tanh(y) + dot(x, w[g = i], d); } y",
        ],
    );
    [
        format!(
            "t = {}, p = 2, g = {}, d = {}, f = {}",
            rng.u32(12..50),
            rng.u32(2..6),
            rng.u32(16..22),
            rng.u32(16..40)
        ),
        pick(rng, &["t = a", "f = a", "d = b", "t = b"]).to_owned(),
        format!(
            "(x: T[t, d], w: T[{}], ids: i32[t, p]) -> T[t, p, f] {{ {body} }}",
            pick(rng, &["g, d, f", "f, g, d"])
        ),
    ]
}

/// One term of a stencil along an axis, in any spelling.
fn shifted(rng: &mut Rng, axis: &str) -> String {
    let by = rng.i32(1..4);
    match rng.u8(..8) {
        5 => format!("u[{axis} = clamp(index({axis}) + {}, 0, size({axis}) - 1)]", 2 * by - 4),
        6 => format!(
            "0.1 * dot(u[{axis} = wrap(index({axis}) + index(k) - {by})], index(k) as T, k)"
        ),
        7 => format!(
            "0.2 * sum(pad(u, {axis} = (2, size(k)))[{axis} = index({axis}) + index(k)], k)"
        ),
        0 => format!("roll(u, {axis} = {})", by * (rng.i32(..2) & 1) * 2 - by),
        1 => format!("pad(u, {axis} = ({by}, {by}))[{axis} = 0..size({axis})]"),
        2 => format!("pad(u[{axis} = {by}..], {axis} = (0, {by}))"),
        3 => format!("u[{axis} = wrap(index({axis}) + {by})]"),
        _ => format!("roll(pad(u, {axis} = (0, {by}))[{axis} = {by}..], x = 1)"),
    }
}

fn stencil(rng: &mut Rng) -> [String; 3] {
    let axes = pick(rng, &["x, z", "x, y, z", "x, y, z", "x, z, c", "x, z, c"]);
    let along = Vec::from_iter(axes.split(", ").filter(|axis| *axis != "c"));
    let terms =
        Vec::from_iter(along.iter().chain(&along).map(|axis| shifted(rng, axis))).join(" + ");
    let store = "u[x = 1..size(x) - 1, z = 2..] = 0.5 * (u[x = 2.., z = 2..] - u[x = 0..size(x) - 2, z = 0..size(z) - 2]);";
    let store = if rng.u8(..3) == 0 { store } else { "" };
    [
        format!(
            "k = {}, x = {}, y = {}, z = {}, c = {}",
            rng.u32(2..6),
            rng.u32(20..50),
            rng.u32(14..24),
            rng.u32(16..90),
            rng.u32(2..5)
        ),
        pick(rng, &["x = a", "x = b", "x = b", "z = b"]).to_owned(),
        format!(
            "(start: T[{axes}]) -> T[{axes}] {{
            let mut u = start;
            for i in 0..{} {{ u = 0.25 * ({terms}) - u; {store} }}
            u
        }}",
            rng.u32(1..6)
        ),
    ]
}

fn lattice(rng: &mut Rng) -> [String; 3] {
    let count = rng.i32(5..10);
    let moved =
        (0..count).map(|q| format!("roll(g[q = {q}], x = {}, y = {})", q / 3 - 1, q % 3 - 1));
    [
        format!("q = {count}, x = {}, y = {}", rng.u32(8..30), rng.u32(8..70)),
        pick(rng, &["x = a", "x = b", "y = b"]).to_owned(),
        format!(
            "(start: T[q, x, y]) -> T[q, x, y] {{
            let mut f = start;
            for i in 0..3 {{
                let g = 0.5 * f + 0.01 * dot(f, index(q) as T, q);
                f = stack({}, q);
            }}
            f
        }}",
            Vec::from_iter(moved).join(", ")
        ),
    ]
}

fn escape_time(rng: &mut Rng) -> [String; 3] {
    [
        format!("x = {}, y = {}", rng.u32(1..90), rng.u32(1..9)),
        pick(rng, &["x = a", "y = b"]).to_owned(),
        "(u: i32[x], v: i32[y]) -> i32[y, x] { steps(abs(u) * 7 + abs(v) + index(x) + 1) }
        fn steps(start: i32[]) -> i32[] {
            let (mut n, mut count) = (start, 0);
            while n > 1 && count < 300 {
                n = select((n & 1) == 0, n >> 1, 3 * n + 1);
                count += 1;
            }
            count + n
        }"
        .to_owned(),
    ]
}

fn histogram(rng: &mut Rng) -> [String; 3] {
    [
        format!("n = {}, m = {}, bin = {}", rng.u32(20_000..30_000), rng.u32(1..3), rng.u32(1..40)),
        pick(rng, &["n = b", "bin = b"]).to_owned(),
        "(at: i32[m, n], weights: T[n], start: T[bin]) -> T[bin] {
            let mut counts = start;
            counts[bin = rem_euclid(at + index(n), size(bin))] += weights * weights;
            counts
        }"
        .to_owned(),
    ]
}

fn deposit(rng: &mut Rng) -> [String; 3] {
    let (ends, reach) = (pick(rng, &["wrap", "clip"]), rng.u32(1..5));
    [
        format!("x = {}, y = {}", rng.u32(120..200), rng.u32(300..400)),
        pick(rng, &["x = a", "y = b"]).to_owned(),
        format!(
            "(by: i32[x, y], mass: T[x, y]) -> T[x, y] {{
                let near = index(x) + bounded(rem_euclid(by, {reach}), 0, {reach}) - {};
                let mut rho = mass;
                rho[x = {ends}(near), y = wrap(index(y) + by)] += mass * mass;
                rho
            }}",
            rng.u32(0..7)
        ),
    ]
}

fn interpolation(rng: &mut Rng) -> [String; 3] {
    let at = pick(rng, &["wrap(index(x) + bounded(rem_euclid(by, 3), 0, 2))", "wrap(by)"]);
    [
        format!("x = {}, y = {}, c = {}", rng.u32(5..20), rng.u32(9..70), rng.u32(2..5)),
        pick(rng, &["x = a", "y = b"]).to_owned(),
        format!(
            "(field: T[x, y, c], by: i32[x, y]) -> T[c, x, y] {{ 0.5 * field[x = {at}, y = clip(index(y) + by)] }}"
        ),
    ]
}

fn thin_products(rng: &mut Rng) -> [String; 3] {
    let [i, m, n, k] = match rng.bool() {
        true => [rng.u32(1..3), rng.u32(2..12), rng.u32(20..120), rng.u32(128..400)],
        false => [rng.u32(20..200), rng.u32(2..17), rng.u32(2..17), rng.u32(2..17)],
    };
    let (right, result) =
        (pick(rng, &["i, n, k", "i, n, k", "i, k, n"]), pick(rng, &["i, m, n", "i, n, m"]));
    [
        format!("i = {i}, m = {m}, n = {n}, k = {k}"),
        pick(rng, &["i = a", "n = b", "k = a"]).to_owned(),
        format!("(p: T[i, m, k], q: T[{right}]) -> T[{result}] {{ dot(p, q, k) }}"),
    ]
}

fn row_sums(rng: &mut Rng) -> [String; 3] {
    let body = pick(
        rng,
        &[
            "(T[m], T[m]) { (dot(u, v, n), max(u, n)) }",
            "T[n] { sum(u * u * rsqrt(1.0 + u * u), m) }",
            "T[m, n] { softmax(u + v, n) }",
            "T[m, n] { u[n = wrap(index(n) + (2147483630 + abs(by)))] }",
            "T[m] { dot(u[n = wrap(index(n) + by)], v, n) + sum(pad(u, n = (0, 9))[n = index(n) + rem_euclid(by, 9)], n) }",
        ],
    );
    [
        format!(
            "m = {}, n = {}",
            rng.u32(1..20),
            [rng.u32(1..600), rng.u32(4000..5000)][rng.usize(..2)]
        ),
        pick(rng, &["m = a", "n = b"]).to_owned(),
        format!("(u: T[m, n], v: T[n], by: i32[]) -> {body}"),
    ]
}

fn draw(families: &[Family], adjust: fn(&mut Case), seed: u64, floats: &[&str]) -> (String, Case) {
    let rng = &mut Rng::with_seed(seed);
    let [sizes, resources, rest] = families[seed as usize % families.len()](rng);
    let is_used =
        |size: &&str| crate::case::words(&rest).any(|word| size.split(' ').next() == Some(word));
    let sizes = Vec::from_iter(sizes.split(", ").filter(is_used)).join(", ");
    let float = pick(rng, floats);
    let rest = rest.replace('T', float).replace('C', &format!("c{float}"));
    let source = format!(
        "mesh a, b;\n#[axis_sizes({sizes})]\n#[axis_resources({resources})]\npub fn main{rest}"
    );
    let [a, b] = [[1, 1], [2, 1], [3, 1], [1, 2], [2, 2]][rng.usize(..8).saturating_sub(3)];
    let (mesh, random_plan) =
        (vec![("a".into(), a), ("b".into(), b)], (rng.u8(..5) > 0).then(|| rng.u64(..)));
    let mut case = Case { seed, mesh, threads: rng.usize(1..=3), random_plan, ..Case::default() };
    adjust(&mut case);
    (source, case)
}

#[test]
fn each_schedule_is_reached_and_matches_the_interpreter() {
    check_families(&FAMILIES, |_| (), QUICK_PROGRAMS, &MUST_REACH);
}

pub fn check_families(
    families: &[Family],
    adjust: fn(&mut Case),
    programs: u64,
    must_reach: &[&str],
) {
    let (seeds, mut counts, mut failures) =
        (crate::seeds(programs), BTreeMap::<String, u32>::new(), Vec::new());
    for seed in seeds.clone() {
        let (mut source, mut case) = draw(families, adjust, seed, &["f32", "f32", "f64"]);
        let mut outcome = check_source(&source, &case);
        if let Err(Stop::IllConditioned) = outcome {
            (source, case) = draw(families, adjust, seed, &["f64"; 3]);
            outcome = check_source(&source, &case);
        }
        match outcome {
            Ok(reached) => {
                reached.into_iter().for_each(|name| *counts.entry(name).or_default() += 1)
            }
            Err(Stop::IllConditioned) => {
                failures.push(format!("seed {seed} is ill conditioned:\n{source}"))
            }
            Err(Stop::Fault { kind, detail }) => {
                failures.push(format!("seed {seed} on {:?}: {kind}: {detail}\n{source}", case.mesh))
            }
        }
    }
    println!("{counts:?}");
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    if seeds.start == 0 && seeds.end >= programs {
        let missed = Vec::from_iter(
            must_reach.iter().filter(|name| counts.get(**name) < Some(&LEAST_COUNT)),
        );
        assert!(missed.is_empty(), "too few programs reach {missed:?}");
    }
}
