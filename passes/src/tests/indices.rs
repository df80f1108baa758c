//! Indices that follow their own position move only the elements across a block's edge.

use super::*;

const SIDE: u64 = 512;
/// One row of a block on the mesh (2, 4), and one column, in bytes.
const ROW: u64 = 4 * SIDE / 4;
const COLUMN: u64 = 4 * SIDE / 2;

fn bytes(params: &str, result: &str, body: &str) -> u64 {
    let source = format!(
        "#[axis_resources(x = a, y = b, p = a, q = b)]
        #[axis_sizes(x = {SIDE}, y = {SIDE}, p = {half}, q = {half}, i = 3, j = 3)]
        pub fn f({params}) -> f32[{result}] {{ {body} }}",
        half = SIDE / 2,
    );
    received(&planned(&source, [2, 4], &[]))
}

#[test]
fn a_convolution_of_a_padded_image_takes_a_halo() {
    let body = "let padded = pad(u, x = (1, 1), y = (1, 1));
        dot(padded[x = index(x) + index(i), y = index(y) + index(j)], w, i, j)";
    assert!(bytes("u: f32[x, y], w: f32[i, j]", "x, y", body) <= ROW + 2 * COLUMN + 16);
}

#[test]
fn aligned_grids_are_refined_and_coarsened_in_place() {
    assert_eq!(bytes("e: f32[p, q]", "x, y", "e[p = index(x) / 2, q = index(y) >> 1]"), 0);
    let body = "let mut e = zeros::<f32>(p, q); e[p = index(x) / 2, q = index(y) / 2] += u; e";
    assert_eq!(bytes("u: f32[x, y]", "p, q", body), 0);
}

#[test]
fn a_step_that_arithmetic_limits_needs_no_promise() {
    for (index, rows) in [
        ("wrap(index(x) + floor(clamp(u, -1.0, 1.0)) as i32)", 2),
        ("wrap(index(x) - sign(u) as i32)", 2),
        ("abs(index(x) - 1)", 1),
        ("index(x) ^ 1", 1),
    ] {
        let found = bytes("u: f32[x, y]", "x, y", &format!("u[x = {index}]"));
        assert!(found <= rows * ROW, "{index}: {found}");
    }
}

#[test]
fn a_mirror_image_by_indices_moves_one_block() {
    let body = "u[x = wrap(-index(x)), y = wrap(-index(y))]";
    assert_eq!(bytes("u: f32[x, y]", "x, y", body), ROW * SIDE / 2);
}

#[test]
fn a_sum_from_the_far_end_moves_no_more_than_one_from_the_near_end() {
    let [forward, backward] = ["cumsum(u, y)", "flip(cumsum(flip(u, y), y), y)"];
    assert_eq!(bytes("u: f32[x, y]", "x, y", backward), bytes("u: f32[x, y]", "x, y", forward));
}
