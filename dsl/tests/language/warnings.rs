//! What is said of programs that are valid, and of names that are not.

use crate::support::instantiate;

/// The messages for a function with this body, on 100,000 points.
fn warnings(body: &str) -> String {
    let source = format!(
        "const SIXTH = 1 / 6;
         #[axis_sizes(x = 100000, y = 3)] pub fn main(u: f32[x], i: i32[]) -> f32[x] {{ let unused = index(y); {body} }}"
    );
    instantiate(&source).unwrap_or_else(|error| panic!("{error}")).warnings.to_string()
}

#[test]
fn each_warning_follows_its_value() {
    let cases = [
        ("u * (1 - SIXTH)", "drops a remainder"),
        ("u * sqrt(1 / 2)", "drops a remainder"),
        ("select(u > 0.0, -1 / 2, u)", "drops a remainder"),
        ("u + (pow(freq(x), 2) + i) as f32", "wraps before"),
        ("u + (pow(index(x), 40) / 7) as f32", "wraps before"),
        (
            "let k = stack(freq(x), freq(x), 0, y) / 2 * 3 / 2; u + dot(k, k, y) as f32",
            "wraps before",
        ),
        ("let k = flip(index(x), x); u + ((k * k) as i64) as f32", "wraps before"),
        ("sum(u, x)", "lacks the axis `x`"),
    ];
    for (body, words) in cases {
        let found = warnings(body);
        assert!(found.contains(words) && found.matches("warning").count() == 1, "{body}\n{found}");
    }
}

#[test]
fn what_is_asked_for_is_quiet() {
    let bodies = [
        "u * (1 / 6) as f32",
        "u * (index(x) + SIXTH) as f32",
        "u + (index(x) * 1103515245 % 1000) as f32",
        "u + ((index(x) * 1103515245) >> 8) as f32",
        "let k = index(x); u + ((k + 1) * (k + 1) - k * k) as f32",
        "u + select(index(x) < 100, index(x) * index(x), 0) as f32",
    ];
    bodies.into_iter().for_each(|body| assert_eq!(warnings(body), "", "{body}"));
}

#[test]
fn a_missing_function_is_not_taken_for_a_slip() {
    let error =
        |name| instantiate(&format!("pub fn main(t: f32[]) -> f32[] {{ {name}(t) }}")).unwrap_err();
    let missing = "acot asec sinc cot erfi erfcx exp10 expi log1m selu elu relu6 softmin \
                   nanmax fmod hfft dct jvp vdot signbit lognormal sqr";
    for name in missing.split(' ') {
        assert!(!error(name).contains("did you mean"), "{}", error(name));
    }
    for (slip, meant) in
        [("sqtr", "sqrt"), ("Sum", "sum"), ("layernorm", "layer_norm"), ("sigmod", "sigmoid")]
    {
        assert!(error(slip).contains(&format!("did you mean `{meant}`?")), "{}", error(slip));
    }
}
