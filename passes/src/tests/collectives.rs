//! The data that plans move, against counts made by hand.

use super::*;
use crate::Stage;

#[test]
fn a_pencil_fft_takes_two_all_to_alls_on_any_mesh() {
    for [a, b] in [[2, 4], [32, 32]] {
        let planned = planned(PENCIL_FFT, [a, b], &cube(2048));
        assert_eq!(patterns(&planned), [Pattern::AllToAll; 2]);
        let block = 8 * 2048u64.pow(3) / (a * b) as u64;
        assert_eq!(received(&planned), 2 * block - block / a as u64 - block / b as u64);
    }
}

#[test]
fn without_the_fft_order_rewrite_the_plan_is_worse() {
    let function = function(PENCIL_FFT, [2, 4], &cube(64));
    let with = crate::plan(&function, &slow_links()).unwrap();
    let options = Options { without: vec!["fft-order".into()], ..slow_links() };
    let without = crate::plan(&function, &options).unwrap();
    assert!(received(&without) > received(&with) * 5 / 4);
    assert!(without.seconds > 1.25 * with.seconds);
}

#[test]
fn the_dump_marks_the_collectives_and_transposes_that_the_plan_takes() {
    let source = "
        pub fn f(t: f32[x @ a, y], u: f32[x, y]) -> (f32[x, y @ a], f32[y, x]) { (t, u) }";
    let function = function(source, [2, 1], &[("x", 256), ("y", 256)]);
    let text = crate::dump(&function, &slow_links(), Stage::Egraph).unwrap();
    for head in ["(all_to_all a ", "(transpose "] {
        assert!(text.lines().any(|line| line.contains(head) && line.ends_with('*')), "{text}");
    }
}

#[test]
fn consumers_share_one_gather() {
    let source = "
        pub fn f(t: f32[x @ a]) -> (f32[x], f32[x], f32[x]) { (t + 1.0, sin(t), t * t) }";
    assert_eq!(received(&planned(source, [4, 1], &[("x", 1000)])), 4 * 750);
}

#[test]
fn partial_sums_are_added_before_they_travel() {
    let source = "
        #[axis_resources(k = a)]
        pub fn f(p: f32[i, k], q: f32[k, i]) -> f32[i] { sum(p, k) - sum(sin(q), k) }";
    let planned = planned(source, [4, 1], &[("i", 100), ("k", 4000)]);
    assert_eq!(patterns(&planned), [Pattern::ReduceScatter, Pattern::AllGather]);
    assert_eq!(received(&planned), 2 * 4 * 75);
}

#[test]
fn a_sum_over_a_loop_travels_once() {
    let source = "
        pub fn f(t: f32[n, k @ a, i]) -> f32[i] {
            let mut total = zeros::<f32>(i);
            for step in 0..size(n) { total += sum(t[n = step], k); }
            total
        }";
    let planned = planned(source, [4, 1], &[("n", 10), ("k", 400), ("i", 100)]);
    assert_eq!(received(&planned), 2 * 4 * 75);
}

#[test]
fn a_slow_mesh_axis_changes_the_plan() {
    // One of the two has to come to where the other lies.
    let source =
        "pub fn f(p: f32[i @ a, j], q: f32[i @ b, j]) -> f32[i @ auto, j @ auto] { p * q }";
    let function = function(source, [2, 2], &[("i", 256), ("j", 256)]);
    let bytes_over = |slow: usize| {
        let mut links = vec![Link { bandwidth: 1e11, latency: 0.0 }; 2];
        links[slow].bandwidth = 1e6;
        let plan = crate::plan(&function, &with_links(links)).unwrap().plan;
        let moved = plan.exchanges.iter().zip(axloom_core::forecast(&plan).collectives);
        [0, 1].map(|axis| {
            let crossing = moved.clone().filter(|(exchange, _)| exchange.mesh.contains(&axis));
            crossing.map(|(_, collective)| collective.bytes_received).sum::<u64>()
        })
    };
    let (slow_a, slow_b) = (bytes_over(0), bytes_over(1));
    assert!(slow_a[0] < slow_b[0] && slow_b[1] < slow_a[1], "{slow_a:?} {slow_b:?}");
}

#[test]
fn a_stacked_position_still_gives_a_halo() {
    let source = "
        #[axis_resources(x = a, y = b)]
        pub fn f(grid: f32[x, y], hop: i32[x, y, c]) -> f32[x, y] {
            let at = stack(index(x), index(y), c) + bounded(hop, -1, 1);
            grid[x = wrap(at[c = 0]), y = wrap(at[c = 1])]
        }";
    let planned = planned(source, [2, 2], &[("x", 40), ("y", 40), ("c", 2)]);
    assert_eq!(patterns(&planned), [Pattern::Halo]);
    assert_eq!(received(&planned), 4 * (22 * 22 - 20 * 20));
}

#[test]
fn a_finer_grid_follows_its_particles() {
    let source = "
        #[axis_resources(p = a, x = a)]
        pub fn f(hop: i32[p]) -> f32[x] {
            let mut grid = zeros::<f32>(x);
            grid[x = wrap(2 * index(p) + bounded(hop, -3, 4))] += 1.0;
            grid
        }";
    let planned = planned(source, [4, 1], &[("p", 100), ("x", 200)]);
    assert_eq!(patterns(&planned), [Pattern::HaloReduce]);
    assert_eq!(received(&planned), 4 * 6);
}

#[test]
fn an_unbounded_index_is_told_of_bounded() {
    let source = "#[axis_resources(x = a)]
        pub fn f(t: f32[x], hop: i32[x]) -> f32[x] { t[x = wrap(index(x) + hop)] }";
    let planned = planned(source, [4, 1], &[("x", 100)]);
    assert!(planned.plan.exchanges.iter().any(|exchange| exchange.reason.contains("`bounded`")));
}

#[test]
fn slices_and_padding_move_only_what_crosses_an_edge() {
    let moved = |body: &str| {
        let source = format!("pub fn f(t: f32[x @ a]) -> f32[w @ a] {{ rename({body}, x -> w) }}");
        received(&planned(&source, [4, 1], &[("x", 400)])) / 4
    };
    assert_eq!(moved("t[x = 4..]"), 3);
    assert_eq!(moved("t[x = 1..; 2]"), 0);
    assert_eq!(moved("pad(t, x = (4, 0))"), 3);
    assert_eq!(moved("roll(t, x = 2) + roll(t, x = 5) + roll(t, x = -1)"), 6);
    assert_eq!(moved("concat(t, t[x = 392..], x)"), 6);
}

#[test]
fn a_shift_by_a_loops_counter_or_a_bounded_scalar_takes_a_halo() {
    let source = "#[axis_resources(x = a)]
        pub fn f(t: f32[x], u: f32[x], by: i32[]) -> f32[x] {
            let mut total = roll(u, x = bounded(by, -1, 1));
            for i in 0..4 { total += roll(t, x = i); }
            total
        }";
    assert_eq!(received(&planned(source, [4, 1], &[("x", 400)])), 4 * (2 + 3));
}
