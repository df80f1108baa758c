//! The solver, against trying everything.

use super::*;
use crate::placement::{MemoryPolicy, Search};
use crate::{generated, rewrite};

/// A seeded program of a few ops on `[x, y]` and `[y, z]`, in which values are used again.
fn program(seed: u64) -> (String, [(&'static str, u64); 3]) {
    let mut state = seed.wrapping_mul(0x9E37_79B9_7F4A_7C15) | 1;
    let mut below = |bound: usize| {
        state =
            state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % bound
    };
    let places = [("a", "b"), ("b", "a"), ("a", "()"), ("()", "b"), ("(a, b)", "()"), ("()", "()")];
    let mut matrix = |rows: &str, columns: &str| {
        let (first, second) = places[below(places.len())];
        format!("f32[{rows} @ {first}, {columns} @ {second}]")
    };
    let (t0, w, out, other) =
        (matrix("x", "y"), matrix("y", "z"), matrix("x", "y"), matrix("x", "y"));
    let mut body = String::new();
    for k in 1..=3 {
        let (last, any) = (format!("t{}", k - 1), format!("t{}", below(k)));
        let value = match below(6) {
            0 => format!("rename(dot({last}, w, y), z -> y)"),
            1 => format!("{last} * {any}"),
            2 => format!("{any} - max({last}, x)"),
            3 => format!("cumsum({last}, y)"),
            4 => format!("roll({last}, x = 1) + {any}"),
            _ => format!("real(fft({last}, x, y))"),
        };
        body += &format!("let t{k} = {value};");
    }
    let source =
        format!("pub fn f(t0: {t0}, w: {w}) -> ({out}, {other}) {{ {body} (t3, t{}) }}", below(3));
    let (rows, columns) = ([24, 100, 1000][below(3)], [16, 70, 256][below(3)]);
    (source, [("x", rows), ("y", columns), ("z", columns)])
}

#[test]
fn the_search_comes_within_three_percent_of_an_exhaustive_one() {
    for seed in 0..60 {
        let (source, sizes) = program(seed);
        let options = if seed % 2 == 0 { slow_links() } else { Options::default() };
        let form = rewrite::Form::written(&function(&source, [2, 4], &sizes)).unwrap();
        let orders = rewrite::transform_orders(&form.function, &options);
        let generated = generated::generated_work(&form.function);
        let problem =
            Search::new(&form, &orders, &generated, &options, MemoryPolicy::default()).problem;
        let (found, least) = (problem.cost(&problem.solve()), problem.exhaustive_cost());
        assert!(least * 0.999 <= found && found <= 1.03 * least, "{found} for {least}: {source}");
    }
}

#[test]
fn a_rule_that_feeds_on_its_own_terms_is_stopped() {
    let source = "pub fn f(u: cf64[x, y, z, w]) -> cf64[x, y, z, w] {
        ifft(fft(u, w, y, z, x) * complex(0.3, 1.0), y, w, x, z)
    }";
    let plan = planned(source, [1, 1], &[("x", 8), ("y", 8), ("z", 8), ("w", 8)]).plan;
    assert_eq!(count(&plan.steps, |step| matches!(step, Step::Library(_))), 0, "{plan}");
}
