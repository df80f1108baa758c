//! First and second gradients against finite differences, and mapped calls against single ones.

use crate::support::*;
use axloom_ir::Op;

const ELEMENTS: usize = 12;

/// Bodies of `fn f(t: f64[x, y]) -> f64[]`, where `x` has size 4 and `y` size 3.
pub const LOSSES: &[&str] = &[
    "let p = abs(t) + 0.5; total(sqrt(p) * rsqrt(p + 1.0) + log(p) / exp(t) + log1p(p) * expm1(t))",
    "let p = t + 2.0; total(erf(t) * cos(t) + pow(p, t) + pow(t, 3) + pow(p, 2.5) + pow(p, -1))",
    "total(maximum(t, 0.1) * clamp(t, -0.5, 0.5) + (5.0 * t) % (t + 2.0) + rem_euclid(-3.0, t + 2.0))",
    "total(max(t, x) * min(t, y) + prod(t, x) * mean(t, y) + cumsum(t, x))",
    "let z = complex(t, cos(t)); total(abs(z * t / (z + 3.0)) + imag(exp(z) * conj(sin(z))))",
    "let z = complex(t + 2.0, t); total(real(sqrt(z) * log(z) + tanh(z) + pow(z, z) + prod(z, y)))",
    "let z = complex(t, t * t); total(imag(dot(z, rename(z + t, x -> k), y)[k = 1] * complex(1, 2) * t))",
    "total(real(ifft(fft(t, x, y) * t, y, x)) + abs(fft(ifft(t, x) + 3.0, x)))",
    "let s = rfft(t, x, y); total(irfft(s * s, x, y)) + total(irfft(sin(rfft(t, y, x)), y, x))",
    "let a = fft(t, x); let b = fft(a, y); total(real(a * b))",
    "total(t * roll(t, x = 1, y = -1) * flip(t, x, y)) + total(pad(t[x = 1..; 2], x = (2, 1)))",
    "total(t[x = 2] * t[y = 0]) + total(concat(t, sin(t)[x = ..=1], t * t, x)) + total(roll(t, x = 5i32) * t)",
    "axis u = 2; total(merge(sin(split(t, x -> (u, x))), (x, u) -> x) * t)",
    "total(dot(stack(t, t[x = 0] * t, 1.0, k), sin(index(x) as f64 + stack(1.0, 2.0, 3.0, k)), k))",
    "total(t[x = wrap(3 * index(y) + index(x))] * t[x = clip(2 * index(x) - 1), y = 1])",
    "let mut u = t; u[x = index(x) / 2] += t * t; u[y = 1] = sin(t[y = 0]); u[x = 1..; 2] *= 3.0; total(u)",
    "let mut u = t; u[x = index(x) / 3] = t * t; u[x = index(x) % 2, y = 1..] -= t[y = ..2]; total(u)",
    "total(halo_reduce(sin(halo_exchange(t, x, a, 3)), x, a, 3) * shard(t, x @ a) * all_gather(t, x))",
    "total(softmax(t, x) * log_softmax(t, y) + logsumexp(t, x) * sigmoid(t) + gelu(t) * layer_norm(t, y) + relu(t) * var(t, x))",
    "let mut p = Pair { u: t, v: sum(t, x) }; p.v *= p.u[x = 1]; p = p * sin(p); total(p.u * p.v)",
    "if t[x = 0, y = 0] > 0.0 { total(t * t) } else if t[x = 1, y = 0] > 0.0 { total(exp(t)) } else { 1.0 }",
    "let c = t[x = 0, y = 1]; if c > 0.0 { total(sqrt(c) * t) } else { total(dot(log(-c) * t, t, y) * t) }",
    "let mut u = t; for i in 1..4 { u = sin(u * t[x = i] + sum(u, y)) + i as f64; } total(u)",
    "let mut u = t; let mut v = t; #[checkpoint] for i in 0..3 { (u, v) = (sin(v) * mean(u, x), u * t); } total(u)",
    "let mut u = t; for i in 0..2 { #[checkpoint] for j in 0..3 { for k in 0..2 { u = tanh(u + t[y = j] * sum(u, x)); } } } total(u)",
    "let mut u = t; for i in 1..4 { u[x = i] = sin(u[x = i - 1]) * u[x = i]; } for i in 3..3 { u *= u; } total(u)",
    "let mut s = 0.0; for i in 0..4 { let c = t[x = i, y = 0]; if c > 0.0 { s += sqrt(c) * cos(s); } else if i > 1 { s *= c; } } s",
    "let mut u = t; if t[x = 0, y = 0] > 0.0 { for i in 0..2 { u = sqrt(t[x = 0, y = 0]) * sin(u); } } total(u)",
    "let mut w = t; for i in 0..3 { w -= 0.1 * grad(total(w * w), w); } total(w * t)",
    "let mut n = 0; while n as f64 * abs(t[x = 0, y = 0]) < 1.0 && n < 9 { n += 1; } total(t * n as f64)",
    "total(sort(t * t, x) * sort(t, y) + t[x = argsort(t, x)])",
    "total(jvp(sin(t) * roll(t, x = 1), t, t * t))",
    "total(ripple(t) * vjp(sin(t), t * t, t))",
];

/// `main` has the loss `f`, its gradient, and the product of its Hessian and `v`.
pub fn program(body: &str, batch: &str) -> String {
    format!(
        "mesh a;
        struct Pair {{ u: f64[x, y], v: f64[y] }}
        fn total(t: f64[x, y]) -> f64[] {{ sum(sin(t + index(x) as f64 + 0.3 * index(y) as f64), x, y) }}
        fn ripple(v: f64[]) -> f64[] {{ if v > 0.0 {{ grad(v * sqrt(v), v) }} else {{ v * v }} }}
        fn f(t: f64[x, y]) -> f64[] {{ {body} }}
        fn slopes(t: f64[x, y], v: f64[x, y]) -> (f64[], f64[x, y], f64[x, y]) {{
            let loss = f(t);
            let slope = grad(loss, t);
            (loss, slope, grad(dot(slope, v, x, y), t))
        }}
        #[axis_sizes(n = 4, x = 4, y = 3)]
        pub fn main(t: f64[{batch} x, y], v: f64[x, y]) -> (f64[{batch}], f64[{batch} x, y], f64[{batch} x, y]) {{
            slopes(t, v)
        }}"
    )
}

#[test]
fn gradients_match_finite_differences() {
    let mut random = Random(1);
    for body in LOSSES {
        let function = expand(&program(body, ""));
        let (t, v) = (random.numbers(ELEMENTS), random.numbers(ELEMENTS));
        let found = run(&function, &[&t, &v]);
        let difference = |direction: &[f64], result: usize| -> Vec<f64> {
            let [above, below] = [1e-6, -1e-6].map(|step| {
                let moved: Vec<f64> = t.iter().zip(direction).map(|(t, d)| t + step * d).collect();
                run(&function, &[&moved, &v]).swap_remove(result)
            });
            above.iter().zip(below).map(|(above, below)| (above - below) / 2e-6).collect()
        };
        for direction in [random.numbers(ELEMENTS), random.numbers(ELEMENTS)] {
            let along: f64 = found[1].iter().zip(&direction).map(|(slope, d)| slope * d).sum();
            assert_close(&[along], &difference(&direction, 0), 1e-5, body);
        }
        assert_close(&found[2], &difference(&v, 1), 1e-4, body);
    }
}

/// The test above holds the gradients to finite differences.
#[test]
fn forward_mode_agrees_with_reverse_mode() {
    let mut random = Random(3);
    for (body, batch) in LOSSES.iter().flat_map(|body| [(body, ""), (body, "n,")]) {
        let reverse = program(body, batch);
        let forward = reverse.replace(
            "(loss, slope, grad(dot(slope, v, x, y), t))",
            "(jvp(loss, t, v), slope, jvp(slope, t, v))",
        );
        let t = random.numbers(if batch.is_empty() { ELEMENTS } else { 4 * ELEMENTS });
        let v = random.numbers(ELEMENTS);
        let [expected, found] = [reverse, forward].map(|source| run(&expand(&source), &[&t, &v]));
        let along = |slopes: &[f64]| slopes.iter().zip(&v).map(|(slope, d)| slope * d).sum();
        assert_close(
            &found[0],
            &Vec::from_iter(expected[1].chunks(ELEMENTS).map(along)),
            1e-9,
            body,
        );
        assert_close(&found[2], &expected[2], 1e-9, body);
    }
}

#[test]
fn a_mapped_call_is_one_call_for_each_index() {
    let mut random = Random(2);
    for body in LOSSES {
        let (single, mapped) = (expand(&program(body, "")), expand(&program(body, "n,")));
        let (mut t, v) = (random.numbers(4 * ELEMENTS), random.numbers(ELEMENTS));
        // Opposite signs send two of the indices down different sides of each branch.
        (0..ELEMENTS).for_each(|at| t[at] = -t[ELEMENTS + at]);
        let each: Vec<_> = t.chunks(ELEMENTS).map(|t| run(&single, &[t, &v])).collect();
        for (position, found) in run(&mapped, &[&t, &v]).iter().enumerate() {
            let expected: Vec<f64> =
                each.iter().flat_map(|results| results[position].clone()).collect();
            assert_close(found, &expected, 1e-9, body);
        }
    }
}

#[test]
fn kinks_and_zeros_have_the_stated_slopes() {
    let cases: [(&str, [f64; 3], [f64; 3]); 8] = [
        ("max(t, x)", [2.0, 1.0, 2.0], [0.5, 0.0, 0.5]),
        ("sum(maximum(t, 1.0), x)", [2.0, 1.0, 0.0], [1.0, 0.5, 0.0]),
        ("sum(abs(t) + floor(t), x)", [-1.0, 0.0, 1.0], [-1.0, 1.0, 1.0]),
        ("prod(t, x)", [2.0, 0.0, 3.0], [0.0, 6.0, 0.0]),
        ("prod(t, x)", [0.0, 0.0, 3.0], [0.0, 0.0, 0.0]),
        ("sum(pow(t, index(x) as f64), x)", [0.0, 0.0, 0.0], [0.0, 1.0, 0.0]),
        ("sum(t * stop_gradient(t), x)", [1.0, 2.0, 3.0], [1.0, 2.0, 3.0]),
        ("sum(sigmoid(t) + relu(t), x)", [-1e4, 0.0, 1e4], [0.0, 0.25, 1.0]),
    ];
    for (loss, t, expected) in cases {
        let source =
            format!("#[axis_sizes(x = 3)] pub fn main(t: f64[x]) -> f64[x] {{ grad({loss}, t) }}");
        assert_close(&run(&expand(&source), &[&t])[0], &expected, 0.0, loss);
    }
}

#[test]
fn each_variable_is_a_source_of_its_own() {
    let source = "pub fn main(t: f64[]) -> (f64[], f64[], f64[]) {
        let (a, b, unused) = (t, t, t);
        grad(a * b * b, a, t, unused)
    }";
    let instance = instantiate(source).unwrap();
    assert_eq!(run(&instance.function, &[&[3.0]]), [[9.0], [27.0], [0.0]]);
    assert!(
        instance.warnings.to_string().starts_with("warning: the gradient for `unused` is zero")
    );
}

#[test]
fn a_loop_stores_only_what_its_gradient_reads() {
    let stacked = |attribute: &str| {
        let function = expand(&format!(
            "#[axis_sizes(step = 50, x = 4, y = 3)]
            pub fn main(w: f64[step, x, y], t: f64[x]) -> f64[step, x, y] {{
                let (mut u, mut linear) = (t, t);
                {attribute} for i in 0..50 {{
                    u += sum(sin(dot(u, w[step = i], x)) * i as f64, y);
                    linear += u;
                }}
                grad(sum(linear, x), w)
            }}"
        ));
        let forward =
            function.body.nodes.iter().find(|node| matches!(node.op, Op::Loop(_))).unwrap();
        forward.outputs.iter().map(|&output| function.ty(output).shape.elements() / 50).sum::<u64>()
    };
    assert_eq!((stacked("#[checkpoint]"), stacked("")), (4, 4 + 3));
}
