//! Exchanges that data steer.

use super::*;
use axloom_core::plan::CheckKind;

const PARTICLES: &str = "
    fn cloud(at: f32[], side: axis) -> (i32[side], f32[side]) {
        axis side = 2;
        (floor(at) as i32 + index(side), abs(at - floor(at) - 1.0 + index(side) as f32))
    }
    #[axis_resources(p = (a, b))]
    pub fn f(pos: f32[p, c]) -> RESULT {
        let ((i, u), (j, v), (k, w)) = (cloud(pos[c = 0], si), cloud(pos[c = 1], sj), cloud(pos[c = 2], sk));
        let mut rho = zeros::<f32>(x, y, z);
        rho[x = wrap(i), y = wrap(j), z = wrap(k)] += u * v * w;
        BODY
    }";

fn particles(result: &str, body: &str, mesh: [usize; 2], side: u64) -> Planned {
    let sizes = [&cube(side)[..], &[("p", side.pow(3)), ("c", 3)]].concat();
    let source = PARTICLES.replace("RESULT", result).replace("BODY", body);
    crate::plan(&function(&source, mesh, &sizes), &Options::default()).unwrap()
}

fn routines(planned: &Planned, is_counted: fn(&Routine) -> bool) -> usize {
    let steps = planned.plan.steps.iter().flat_map(Step::all);
    steps.filter(|step| matches!(step, Step::Library(call) if is_counted(&call.routine))).count()
}

fn sorts(planned: &Planned) -> usize {
    routines(planned, |routine| matches!(routine, Routine::Sort(_)))
}

#[test]
fn a_billion_free_particles_send_their_positions_and_no_device_holds_the_grid() {
    let planned = particles("f32[x @ a, y @ b, z]", "rho", [16, 16], 1024);
    let (share, rim) = (12 << 22, 129 * 1024 * 4);
    assert!(peak(&planned) < 256 << 20, "{}", peak(&planned));
    assert!(
        (share * 255 / 256..share + rim).contains(&received(&planned)),
        "{}",
        received(&planned)
    );
}

#[test]
fn painting_and_sampling_share_one_routing_on_a_grid_that_the_signature_lacks() {
    let body = "sum(sin(rho)[x = wrap(i), y = wrap(j), z = wrap(k)] * u * v * w, si, sj, sk)";
    let planned = particles("f32[p]", body, [8, 8], 512);
    assert_eq!(sorts(&planned), 1);
    let (share, rim) = (512u64.pow(3) / 64, 129 * 512 * 4);
    assert!(received(&planned) < (12 + 12 + 4) * share + 2 * rim, "{}", received(&planned));
    assert!(peak(&planned) < 4 * 512u64.pow(3) / 4, "{}", peak(&planned));
}

#[test]
fn tokens_go_to_their_experts_whose_rows_are_multiplied_as_groups() {
    let source = "#[axis_resources(token = (a, b), expert = (a, b))]
        pub fn f(x: f32[token, d], chosen: i32[token, pick], up: f32[expert, d, e], down: f32[expert, e, d]) -> f32[token, d] {
            sum(dot(relu(dot(x, up[expert = chosen], d)), down[expert = chosen], e), pick)
        }";
    let sizes = [("token", 1 << 15), ("pick", 2), ("expert", 64), ("d", 1024), ("e", 4096)];
    let planned = crate::plan(&function(source, [4, 4], &sizes), &Options::default()).unwrap();
    assert_eq!(routines(&planned, |routine| *routine == Routine::GroupedProduct), 2);
    let there_and_back = 2 * (2 << 15) / 16 * 1024 * 4;
    assert!(received(&planned) < there_and_back, "{}", received(&planned));
}

#[test]
fn the_gradient_of_experts_that_a_router_picks_is_made_of_grouped_products() {
    let source = "#[axis_resources(token = (a, b), expert = (a, b))]
        pub fn f(x: f32[token, d], router: f32[d, expert], up: f32[expert, d, e], down: f32[expert, e, d]) -> (f32[expert, d, e], f32[expert, e, d]) {
            let (score, chosen) = top_k(dot(x, router, d), expert -> pick);
            let y = dot(softmax(score, pick), dot(relu(dot(x, up[expert = chosen], d)), down[expert = chosen], e), pick);
            let loss = sum(y * y, token, d);
            (grad(loss, up), grad(loss, down))
        }";
    let planned = planned(
        source,
        [4, 4],
        &[("token", 1 << 15), ("pick", 2), ("expert", 64), ("d", 1024), ("e", 4096)],
    );
    assert_eq!(routines(&planned, |routine| *routine == Routine::GroupedSum), 2);
    assert!(received(&planned) < 5 * (2 << 15) / 16 * 1024 * 4, "{}", received(&planned));
    assert!(peak(&planned) < 512 << 20, "{}", peak(&planned));
}

/// A hash may well be near the end of its dtype, so its neighbours are routed one by one.
#[test]
fn only_a_coordinate_is_refused_where_its_corners_would_overflow() {
    let refuses = |base: &str, size: u64| {
        let source = format!(
            "#[axis_resources(x = a, p = a)] pub fn f(t: f32[x], at: f32[p], hash: i32[p]) -> f32[p] {{
                sum(t[x = wrap({base} + index(side))], side)
            }}"
        );
        let planned = planned(&source, [4, 1], &[("x", size), ("p", 1000), ("side", 2)]);
        assert!(patterns(&planned).contains(&Pattern::Routed));
        let has_check = |step: &Step| matches!(step, Step::Kernel(launch) if launch.checks.iter().any(|it| matches!(it.kind, CheckKind::Neighbours { .. })));
        count(&planned.plan.steps, has_check) > 0
    };
    assert!(refuses("at as i32", 100_000));
    assert!(!refuses("at as i32", 1 << 17) && !refuses("hash", 100_000));
}

/// Each would hold a whole table, or a whole axis, if any of its ops were left as it is.
#[test]
fn ops_that_share_a_table_or_a_product_are_all_routed() {
    let rows = "#[axis_resources(row = (a, b), n = (a, b))] pub fn f(t: f32[row, d], s: i32[n], r: i32[n], m2: i32[n, m], at: i32[])";
    let experts = "#[axis_resources(token = (a, b), expert = (a, b))]
        pub fn f(h: f32[token, e], chosen: i32[token, m], w: f32[layer, expert, e, f], at: i32[])";
    let grid = "#[axis_resources(x = a, y = b)] pub fn f(t: f32[x, y], at: i32[])";
    let programs = [
        (rows, "f32[n] { dot(t[row = s], t[row = r], d) }"),
        (rows, "f32[n, d] { t[row = s] \n - t[row = r] }"),
        (rows, "f32[row, d] { let mut u = t; u[row = m2] = s as f32; u }"),
        (rows, "f32[row, d] { let mut u = t; u[row = wrap(index(n) + at)] += s as f32; u }"),
        (
            experts,
            "f32[token, e] { grad(sum(pow(dot(h, w[layer = at, expert = chosen], e), 2), token, m, f), h) }",
        ),
        (
            experts,
            "f32[layer, expert, e, f] { grad(sum(pow(dot(h, w[layer = at, expert = chosen], e), 2), token, m, f), w) }",
        ),
        (grid, "f32[x, y] { grad(sum(roll(t, x = at, y = at) * t, x, y), t) }"),
        (grid, "(f32[m], i32[m]) { top_k(merge(t, (x, y) -> q), q -> m) }"),
    ];
    #[rustfmt::skip]
    let sizes = [
        ("row", 3 << 22), ("n", 3 << 22), ("d", 16), ("m", 2), ("token", 1 << 14), ("e", 1024), ("f", 1024),
        ("layer", 2), ("expert", 192), ("x", 12 << 10), ("y", 16 << 10),
    ];
    for (head, rest) in programs {
        let source = format!("{head} -> {rest}");
        let has = |size: &(&str, u64)| {
            source.split(|it: char| !it.is_alphanumeric()).any(|word| word == size.0)
                && (size.0 != "f" || head == experts)
        };
        let function = function(&source, [8, 8], &Vec::from_iter(sizes.into_iter().filter(has)));
        let planned = crate::plan(&function, &Options::default()).unwrap();
        assert!(
            received(&planned) <= 60 << 20 && peak(&planned) < 128 << 20,
            "{rest}: {} and {}",
            received(&planned),
            peak(&planned)
        );
    }
}

#[test]
fn a_small_table_is_still_gathered() {
    let source = "#[axis_resources(row = a, n = a)] pub fn f(t: f32[row], ids: i32[n]) -> f32[n] { t[row = ids] }";
    assert_eq!(
        patterns(&planned(source, [4, 1], &[("row", 64), ("n", 1 << 20)])),
        [Pattern::AllGather]
    );
}

#[test]
fn a_split_axis_is_sorted_in_blocks() {
    let source = "#[axis_resources(x = (a, b))] pub fn f(t: f32[x]) -> (f32[x], i32[x]) { (sort(t, x), argsort(t, x)) }";
    let planned =
        crate::plan(&function(source, [8, 8], &[("x", (1 << 26) + 5)]), &Options::default())
            .unwrap();
    assert!(peak(&planned) < 8 * (4 << 20), "{}", peak(&planned));
}

#[test]
fn only_each_blocks_best_go_into_a_top_k() {
    let source = "#[axis_resources(x = (a, b))] pub fn f(t: f32[n, x]) -> (f32[n, r], i32[n, r]) { top_k(t, x -> r) }";
    let planned = planned(source, [2, 2], &[("n", 300), ("x", 50_000), ("r", 10)]);
    assert!(received(&planned) <= 3 * 300 * 10 * 8, "{}", received(&planned));
}

#[test]
fn a_slice_at_a_run_time_position_moves_only_itself() {
    let source = "#[axis_resources(x = a, w = a)] pub fn f(t: f32[x, y], at: i32[]) -> f32[w, y] { t[x = at + index(w)] }";
    let planned = planned(source, [8, 1], &[("x", 1 << 16), ("y", 100), ("w", 64)]);
    assert!(received(&planned) <= 8 * 100 * 4 + 64, "{}", received(&planned));
}
