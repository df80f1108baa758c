//! What products read in place, and the tiles that go through them.

use super::schedule::{launches, scheduled, tiled};
use super::*;
use axloom_core::plan::{Coord, Tiled};

const MIB: u64 = 1 << 20;
const TOKENS: [(&str, u64); 4] = [("h", 8), ("t", 16384), ("s", 16384), ("e", 64)];

fn attention(weights: &str, has_gradient: bool) -> Planned {
    let output = format!("dot({weights}, v, s)");
    let rest = match has_gradient {
        true => format!(
            ", g: f32[h, t, e]) -> (f32[h, t, e], f32[h, s, e], f32[h, s, e]) {{ vjp({output}, g, q, k, v) }}"
        ),
        false => format!(") -> f32[h, t, e] {{ {output} }}"),
    };
    scheduled(
        &format!("pub fn f(q: f32[h, t, e], k: f32[h, s, e], v: f32[h, s, e]{rest}"),
        [1, 1],
        &TOKENS,
    )
}

fn masked(mask: &str, by: &str) -> String {
    format!("softmax(select({mask}, dot(q, k, e) / 8.0, {by}), s)")
}

fn scratch_bytes(planned: &Planned) -> u64 {
    planned.plan.tilings.iter().filter_map(|it| Some(it.outcome.as_ref().ok()?.scratch_bytes)).sum()
}

fn products(planned: &Planned, routine: &Routine) -> usize {
    let steps = planned.plan.steps.iter().flat_map(Step::all);
    steps.filter(|step| matches!(step, Step::Library(call) if call.routine == *routine)).count()
}

#[test]
fn attention_and_its_gradient_store_no_scores() {
    for (has_gradient, limit) in [(false, 256 * MIB), (true, 512 * MIB)] {
        let planned = attention(&masked("index(s) <= index(t)", "-INF"), has_gradient);
        // That leaves room for a thread on each head.
        assert!(peak(&planned) + 8 * scratch_bytes(&planned) < limit, "{}", planned.plan);
    }
}

#[test]
fn tiles_skip_what_a_mask_of_positions_rules_out() {
    let band = |weights: &str, has_gradient| {
        let planned = attention(weights, has_gradient);
        Some(tiled(&planned)[0].band.as_ref()?.columns_of(1024..1088))
    };
    for has_gradient in [false, true] {
        assert_eq!(band(&masked("index(s) <= index(t)", "-INF"), has_gradient), Some(0..1088));
        assert_eq!(
            band(&masked("abs(index(t) - index(s)) < 33", "-INF"), has_gradient),
            Some(992..1120)
        );
    }
    let part = band("select(index(s) < index(t), 0.0, tanh(dot(q, k, e)))", false);
    assert!(
        [Some(1024..16384), Some(0..1088)].contains(&part),
        "slabs go along either axis, but not {part:?}"
    );
    // Scores may be lower still, and then such weights count.
    assert_eq!(band(&masked("index(s) <= index(t)", "-1e9"), false), None);
}

#[test]
fn cross_entropy_stores_no_logits_and_sums_its_table_s_gradient_over_tiles() {
    let source =
        "pub fn f(h: f32[t, d], w: f32[v, d], next: i32[t]) -> (f32[], f32[t, d], f32[v, d]) {
        let loss = mean(-log_softmax(dot(h, w, d), v)[v = next], t);
        let (dh, dw) = grad(loss, h, w);
        (loss, dh, dw)
    }";
    let planned = scheduled(source, [1, 1], &[("t", 8192), ("d", 256), ("v", 50257)]);
    assert!(peak(&planned) + scratch_bytes(&planned) < 200 * MIB, "{}", planned.plan);
    assert!(tiled(&planned)[0].members().any(|(_, step, dims)| Tiled::sums_over_slabs(step, dims)));
}

#[test]
fn a_convolution_and_its_gradients_read_their_patches_in_place() {
    let along = "x = index(x) + index(i), y = index(y) + index(j), z = index(z) + index(k)";
    let padded = format!("pad(u, x = (2, 2), y = (2, 2), z = (2, 2))[{along}]");
    let wrapped = "u[x = wrap(index(x) + index(i)), y = wrap(index(y) + index(j)), z = wrap(index(z) + index(k))]";
    for patches in [&padded, wrapped] {
        let source = format!(
            "pub fn f(u: f32[c, x, y, z], w: f32[o, c, i, j, k], g: f32[o, x, y, z]) -> (f32[c, x, y, z], f32[o, c, i, j, k]) {{
                vjp(dot({patches}, w, c, i, j, k), g, u, w)
            }}"
        );
        let sizes =
            [[("c", 16), ("o", 16), ("i", 5), ("j", 5), ("k", 5)].as_slice(), &cube(128)].concat();
        let planned = scheduled(&source, [1, 1], &sizes);
        assert!(peak(&planned) < 6 * 128 * MIB, "{}", planned.plan);
        assert_eq!(products(&planned, &Routine::Product), 2);
        assert!(launches(&planned).iter().all(|launch| !launch.only_adds));
    }
}

#[test]
fn an_index_picks_a_product_s_matrices_where_they_lie() {
    let sizes = [("g", 8), ("t", 512), ("d", 256), ("f", 256)];
    for index in ["ids", "ids[t = 0]"] {
        let source = format!(
            "pub fn f(x: f32[t, d], w: f32[g, d, f], ids: i32[t]) -> f32[t, f] {{ dot(x, w[g = {index}], d) }}"
        );
        let planned = scheduled(&source, [1, 1], &sizes);
        assert_eq!(products(&planned, &Routine::GroupedProduct), 1);
        let mut coords =
            launches(&planned).into_iter().flat_map(|it| &it.accesses).flat_map(|it| &it.coords);
        assert!(!coords.any(|coord| *coord == Coord::Indexed), "{}", planned.plan);
    }
}
