//! Mistakes, and what is said about them.

use crate::support::*;
use axloom_core::MeshShape;
use axloom_dsl::{Bindings, ConstValue, Program};

pub fn program(body: &str) -> String {
    format!(
        "mesh a; struct Pair {{ u: f32[row], v: f32[] }}
        fn norm(v: f32[row]) -> f32[] {{ sum(v * v, row) }}
        fn spread(v: f32[]) -> f32[row] {{ v }}
        fn root<T>(t: T[]) -> T[] {{ sqrt(t) }}
        #[axis_sizes(row = 4, col = 3)]
        pub fn main(t: f32[row, col], n: i32[]) -> f32[row, col] {{ {body} }}"
    )
}

/// A body, the text that is underlined, and words of the report. No size is needed to find these.
pub const MISTAKES: &[(&str, &str, &str)] = &[
    ("sum(t, rwo)", "rwo", "did you mean `row`?"),
    ("t + n", "+", "does not take `f32[col, row]` and `i32[]`"),
    ("t * (n * 0.5) as f32", "*", "the float 0.5 cannot become `i32`"),
    ("t * (n + 3000000000) as f32", "+", "does not fit in `i32`"),
    ("t * 1e60", "*", "does not fit in `f32`"),
    ("nrom(t)", "nrom", "did you mean `norm`?"),
    ("t * row", "row", "`size(row)` is its size"),
    ("norm(sum(t, row))", "sum(t, row)", "has no axis `row`"),
    ("spread(t)", "t", "cannot be mapped over `row`"),
    ("root(n) as f32", "sqrt(t)", "in `root` (with T = i32), called at test.axl:6"),
    ("sigmoid(n)", "sigmoid", "in the built-in function `sigmoid`"),
    ("t = t * t; t", "t", "not `mut`"),
    ("let mut s = 0.0; for i in 0..n { s = norm(t[col = 0]); } t", "for", "start with `as f32`"),
    ("t * t;", "t * t", "thrown away"),
    ("let mut s = 0.0f32; for i in 0..n { s += t; } s", "for", "`s` is `f32[]` before"),
    ("if n > 0 { t } else { sum(t, row) }", "sum(t, row)", "must agree"),
    ("if size(row) > 0 { t } else { t as f64 }", "t as f64", "must agree"),
    ("if t > 0.0 { t } else { -t }", "t > 0.0", "`select(c, a, b)`"),
    ("let u: f32[row] = t; t", "t", "an axis `col`"),
    ("Pair { u: t }.u", "Pair", "lacks its field `v`"),
    ("t[row = 0..n]", "n", "must be a static integer"),
    ("rename(t, row -> col)", "col", "already has an axis `col`"),
    ("shard(t, row @ a, col @ a)", "shard(t, row @ a, col @ a)", "both on mesh axis `a`"),
    ("all_gather(t * index(a) as f32, a)", "a", "cannot be placed elsewhere"),
    ("halo_exchange(t, row, b, 1)", "b", "no mesh axis `b`"),
    ("grad(t, t)", "t", "real float scalar"),
    ("grad(sum(t, row, col), 2.0 * t)", "2.0 * t", "a variable or a field"),
    ("t < t < t", "<", "cannot be chained"),
    ("let u = t\n u", "t", "expected `;`"),
    ("let type = t; t", "type", "the keyword `type`"),
    ("sum(t, axis=0)", "axis=0", "axes have names, not positions"),
    ("t ** 2", "**", "`pow(t, 2)`"),
    ("t[-1]", "-", "`t[x = size(x) - 1]`"),
    ("t[row = -1]", "row = -1", "`size(row) - 1`"),
    ("t[row = :3]", ":", "`t[x = 1..n]`"),
    ("t.shape[0]", "0", "`size(t, x)`"),
    ("t.at[0].set(1.0)", "0", "`t[x = i] = v`"),
    ("t[t > 0.0]", "t", "`select(mask, t, 0.0)`"),
    ("sum(t, \"row\")", "\"row\"", "take no quotes"),
    ("u = t; t", "u", "starts with `let`"),
    ("let u, v = (t, t); u", ",", "`let (a, b)"),
    ("t * .5", ".", "`0.5`"),
    ("stack([t, t], z)", "[t, t]", "`stack(a, b, …, x)`"),
    ("t if n > 0 else -t", "t", "`select(condition, a, b)`"),
    ("grad(norm)(t)", "(", "`grad(loss, w)`"),
    ("arctan(t)", "arctan", "`asin`, `acos` or `atan`"),
    ("t[row = 1:3]", ":", "`t[x = 1..n]`"),
    ("t as float32", "float32", "write `f32`"),
    ("t as complex64", "complex64", "write `cf32`"),
    ("jnp.sum(t)", "sum", "need no prefix"),
    ("t @ t", "@", "`dot(a, b, k)`"),
    ("t * 1j", "1j", "`complex(0.0, 1.0)`"),
    ("return t;", "return", "its last expression"),
];

#[test]
fn mistakes_are_found_without_sizes_on_the_users_token() {
    for (body, underlined, words) in MISTAKES {
        let errors = Program::from_source("test.axl", &program(body)).expect_err(body);
        let report = errors[0].to_string();
        let lines: Vec<&str> = report.lines().collect();
        let marked = lines[3].chars().zip(lines[4].chars()).filter(|(_, mark)| *mark == '^');
        assert_eq!(marked.map(|(c, _)| c).collect::<String>(), *underlined, "{report}");
        assert!(report.contains(words), "{report}");
    }
}

#[test]
fn mistakes_in_sizes_and_gradients_are_found_on_expansion() {
    let cases = [
        ("t[row = 1..] * t", "axis `row` has size 3 in one operand and 4 in another"),
        ("t[row = 1..]", "has size 4 in this function, but 3 in the result `out0`"),
        ("t[row = 2..5]", "the slice 2..5 is out of range for axis `row` of size 4"),
        ("axis row = 5; t", "an argument gives it size 4"),
        ("t * size(depth)", "axis `depth` has no size"),
        ("axis u = 3; sum(split(t, row -> (u, row)), u)", "does not split evenly"),
        ("sum(halo_exchange(t, col, a, 1), a)", "does not divide evenly"),
        ("t * sum(ones::<f32>(a)[a = 1..], a)", "named like a mesh axis"),
        ("irfft(fft(t, row), row)", "needs 3 modes"),
        ("t * argmax(t[row = 0..0], row) as f32", "of size 0"),
        ("let h = sin(t); grad(sum(grad(sum(h * h, row, col), t), row, col), h)", "lies between"),
        (
            "let mut u = t; for i in 0..2 { u += grad(sum(u * u, row, col), t); } u",
            "what the loop carries",
        ),
    ];
    for (body, words) in cases {
        Program::from_source("test.axl", &program(body)).expect(body);
        let report = instantiate(&program(body)).expect_err(body);
        assert!(report.contains(words) && report.contains("--> test.axl:6:"), "{report}");
    }
}

#[test]
fn items_are_checked_even_if_nobody_uses_them() {
    let cases = [
        ("fn f(t: f32[x]) -> f32[] { sum(t, y) }", "no axis `y`"),
        ("fn f<T>(t: T[d], d: axis, n: const) -> T[] { t * n }", "an axis `d`"),
        ("fn f(t: f32[x, x]) -> f32[] { 0.0 }", "axis `x` is listed twice"),
        ("fn f() -> f32[] { 0.0 } fn f() -> f32[] { 0.0 }", "`f` is defined twice"),
        ("const A = B; const B = A + 1;", "depends on itself"),
        ("pub fn f(n: const) -> f32[] { n }", "belongs in a helper"),
        ("mesh a; pub fn f(t: f32[a @ ()]) -> f32[a] { t }", "cannot be placed elsewhere"),
        ("mesh a; pub fn f(t: f32[a, x @ a]) -> f32[] { 0.0 }", "both on mesh axis `a`"),
        ("#[axis_size(x = 1)] pub fn f() -> f32[] { 0.0 }", "did you mean `axis_sizes`?"),
    ];
    for (source, words) in cases {
        let report = Program::from_source("test.axl", source).expect_err(source).to_string();
        assert!(report.contains(words), "{report}");
    }
    let needs_two_dtypes =
        "fn f<T, I>(t: T[d], i: I[], on: const) -> T[] { if on { sin(t[d = i]) } else { 0.0 } }";
    Program::from_source("test.axl", needs_two_dtypes).unwrap();
}

#[test]
fn several_errors_come_at_once_and_none_follows_from_another() {
    let source = "pub fn main(t: f32[größe]) -> f32[] {
\tlet u = sum(t, grösse); // ∑
    let v = u + 1;
    v + t as f16
}
fn other(t: f32[]) -> f32[] { t & t }";
    let expected = "\
error: `f32[größe]` has no axis `grösse`
 --> test.axl:2:17
  |
2 |     let u = sum(t, grösse); // ∑
  |                    ^^^^^^
  = help: did you mean `größe`?

error: `&` does not take `f32[]` and `f32[]`
 --> test.axl:6:33
  |
6 | fn other(t: f32[]) -> f32[] { t & t }
  |                                 ^";
    assert_eq!(instantiate(source).unwrap_err(), expected);
    let signature =
        "fn g(t: float[]) -> f32[] { t } pub fn f(t: f32[]) -> f32[] { let u = g(t); t + v }";
    let errors = Program::from_source("test.axl", signature).unwrap_err();
    let messages: Vec<_> = errors.iter().map(|error| &error.message).collect();
    assert_eq!(messages, ["there is no dtype `float`", "there is no variable or const `v`"]);
    let syntax =
        "fn f() -> f32[] { let a = ; let b = 1 +; 0 } fn g( -) -> f32[] { 0 } struct S { 1 }";
    assert_eq!(Program::from_source("test.axl", syntax).unwrap_err().len(), 4);
}

#[test]
fn bindings_override_defaults_and_must_fit() {
    let source = "mesh a; const RATE = 0.5; const N = 2; const M = N + 1;
        #[axis_sizes(y = M)] pub fn main(t: f64[x]) -> f64[y] { RATE * sum(t, x) }";
    let program = Program::from_source("test.axl", source).unwrap();
    let bound = |change: fn(&mut Bindings)| {
        let mut bindings =
            Bindings { shapes: [("t".into(), vec![2])].into(), ..Bindings::default() };
        change(&mut bindings);
        let instance = program.instantiate("main", &bindings).map_err(|errors| errors.to_string());
        instance.map(|instance| run(&instance.function, &[&[1.0, 2.0]]).concat())
    };
    assert_eq!(bound(|_| ()).unwrap(), [1.5; 3]);
    assert_eq!(
        bound(|b| b.consts =
            [("RATE".into(), ConstValue::Int(2)), ("N".into(), ConstValue::Int(0))].into())
        .unwrap(),
        [6.0]
    );
    assert_eq!(bound(|b| b.sizes = [("y".into(), 2)].into()).unwrap(), [1.5; 2]);
    let refused = |change, words| assert!(bound(change).unwrap_err().contains(words), "{words}");
    refused(|b| b.sizes = [("x".into(), 3)].into(), "size 3 as the caller gives it, but 2 in `t`");
    refused(|b| b.sizes = [("q".into(), 3)].into(), "no such axis");
    refused(|b| b.consts = [("N".into(), ConstValue::Float(0.5))].into(), "is given the float 0.5");
    refused(|b| b.consts = [("rate".into(), ConstValue::Int(1))].into(), "did you mean `RATE`?");
    refused(|b| b.shapes = [("t".into(), vec![2, 1])].into(), "of rank 1");
    refused(|b| b.shapes.clear(), "axis `x` has no size");
    refused(|b| b.mesh = MeshShape::new(vec![("b".into(), 2)]).unwrap(), "does not declare");
}
