//! Narrow dtypes stay narrow in memory and on links.

use super::*;

const WEIGHTS: u64 = 4096 * 4096;

#[test]
fn no_product_stores_a_wide_copy_of_its_weights() {
    for (dtype, bytes) in [("bf16", 2), ("f16", 2), ("i8", 1), ("u16", 2)] {
        for rows in [1, 4, 256] {
            for body in [
                "dot(w as f32, v, k)",
                "dot(roll(w as f32, o = 1), v, k)",
                "let mut y = zeros::<f32>(n, o); for i in 0..3 { y += dot(w as f32, v * y[o = i], k); } y",
            ] {
                let source =
                    format!("pub fn f(w: {dtype}[o, k], v: f32[n, k]) -> f32[n, o] {{ {body} }}");
                let planned = planned(&source, [1, 1], &[("o", 4096), ("k", 4096), ("n", rows)]);
                assert!(peak(&planned) < (bytes + 4) * WEIGHTS, "{source}\n{}", planned.plan);
            }
        }
    }
}

#[test]
fn a_cast_waits_until_after_an_exchange() {
    let moved = |from: &str| {
        let source = format!("pub fn f(t: {from}[x @ a, y]) -> f32[x, y @ a] {{ t as f32 }}");
        received(&planned(&source, [4, 1], &[("x", 256), ("y", 256)]))
    };
    assert_eq!([2 * moved("bf16"), 4 * moved("i8")], [moved("f32"); 2]);
}
