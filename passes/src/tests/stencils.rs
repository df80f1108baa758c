//! A stencil gets one plan however it is spelled, and its kernels take what they can on themselves.

use super::schedule::{launches, scheduled, tiled};
use super::*;
use axloom_core::kernel::Effect;
use axloom_core::plan::Coord;

fn looped(statement: &str, mesh: [usize; 2]) -> Planned {
    let source = format!(
        "#[axis_resources(x = a)]
        pub fn f(start: f32[x, y], w: f32[k]) -> f32[x, y] {{
            let (mut u, n) = (start, size(x));
            for i in 0..20 {{ {statement} }}
            u
        }}
        fn shifted(u: f32[d], d: axis, by: const) -> f32[d] {{ pad(u, d = (1, 1))[d = by..size(d) + by] }}"
    );
    scheduled(&source, mesh, &[("x", 2048), ("y", 2048), ("k", 5)])
}

#[test]
fn each_spelling_is_one_tiled_kernel_that_gathers_nothing() {
    let spellings = [
        "u = roll(u, x = 1) + roll(u, y = -1);",
        "u = pad(u, x = (1, 1))[x = 2..] + pad(u[y = 1..], y = (0, 1));",
        "u = shifted(u, x, 0) + shifted(u, y, 2);",
        "u[x = 1..n - 1, y = 1..n - 1] = u[x = 2.., y = 1..n - 1] + u[x = 1..n - 1, y = 0..n - 2];",
        "u = u[x = wrap(index(x) + 1)] + u[y = wrap(index(y) - 1)];",
        "u = dot(u[x = wrap(index(x) + index(k) - 2)], w, k) + dot(pad(u, y = (2, 2))[y = index(y) + index(k)], w, k);",
        "u = sum(u[x = wrap(index(x) + stack(-1, 1, 0, 0, 0, k)), y = wrap(index(y) + stack(0, 0, -1, 1, 0, k))] * w, k);",
    ];
    for (statement, mesh) in spellings.iter().flat_map(|it| [(it, [1, 1]), (it, [2, 1])]) {
        let planned = looped(statement, mesh);
        let [tiled] = tiled(&planned)[..] else { panic!("{statement}\n{}", planned.plan) };
        let [(_, pass, _)] = Vec::from_iter(tiled.members())[..] else {
            panic!("{statement}\n{}", planned.plan)
        };
        assert!(
            pass.accesses().iter().all(|access| !access.coords.contains(&Coord::Indexed)),
            "{statement}"
        );
    }
}

fn star(radius: i32) -> Planned {
    let terms = ["x", "y", "z"].map(|axis| {
        Vec::from_iter((-radius..=radius).map(|by| format!("roll(u, {axis} = {by})"))).join(" + ")
    });
    scheduled(
        &format!("pub fn f(u: f32[x, y, z]) -> f32[x, y, z] {{ {} }}", terms.join(" + ")),
        [1, 1],
        &cube(256),
    )
}

#[test]
fn a_wider_stencil_has_no_more_operands_and_goes_through_its_planes_in_blocks() {
    let [narrow, wide] = [1, 12].map(star);
    let ([narrow], [launch]) = (&launches(&narrow)[..], &launches(&wide)[..]) else {
        panic!("{}", wide.plan)
    };
    assert_eq!(launch.accesses.len(), narrow.accesses.len());
    assert!(launch.tile.as_ref().is_some_and(|tile| tile[1] < 256), "{:?}", launch.tile);
}

#[test]
fn only_a_large_result_in_storage_of_its_own_is_streamed() {
    let streams = |attribute: &str, size| {
        let planned = scheduled(
            &format!("pub fn f({attribute} u: f32[x]) -> f32[x] {{ 2.0 * u }}"),
            [1, 1],
            &[("x", size)],
        );
        planned.kernels[0].operands.iter().any(|operand| operand.streams)
    };
    assert_eq!(
        [streams("", 1 << 24), streams("", 1 << 18), streams("#[donate]", 1 << 24)],
        [true, false, false]
    );
}

#[test]
fn colours_stay_side_by_side() {
    let source =
        "pub fn f(u: f32[y, x, c]) -> f32[y, x, c] { roll(u, x = 1) + roll(u, y = 1) + u }";
    let planned = scheduled(source, [1, 1], &[("y", 500), ("x", 900), ("c", 3)]);
    assert_eq!(
        count(&planned.plan.steps, |step| matches!(step, Step::Copy { .. } | Step::Kernel(_))),
        1
    );
    assert_eq!(planned.kernels[0].dims.last().and_then(|dim| dim.fixed), Some(3));
}

#[test]
fn a_stack_of_nine_is_nine_stores() {
    let parts = Vec::from_iter((0..9).map(|q| format!("roll(u[q = {q}], x = {q})"))).join(", ");
    let source = format!("pub fn f(u: f32[q, x]) -> f32[q, x] {{ stack({parts}, q) }}");
    let planned = scheduled(&source, [1, 1], &[("q", 9), ("x", 1000)]);
    let [kernel] = &planned.kernels[..] else { panic!("{}", planned.plan) };
    assert_eq!((kernel.dims.len(), kernel.effects.len()), (1, 9));
}

#[test]
fn a_mapped_while_runs_inside_its_kernel() {
    let source = "fn steps(start: f32[]) -> f32[] { let mut v = start; while v < 1e6 { v = v * v + 2.0; } v }
        #[axis_resources(x = a)]
        pub fn f(u: f32[x]) -> f32[x] { steps(u) }";
    let planned = scheduled(source, [2, 1], &[("x", 100_000)]);
    let looped = planned
        .kernels
        .iter()
        .find(|kernel| kernel.recurrence.is_some())
        .expect("a kernel with a loop");
    assert!(looped.effects.iter().any(|effect| matches!(effect, Effect::Reduce { .. })));
}

#[test]
fn one_column_is_read_without_transposing_its_matrix() {
    let source = "pub fn f(start: f32[i, j]) -> f32[i, j] {
        let mut d = start;
        for k in 0..size(i) { d = minimum(d, d[j = k] + d[i = k]); }
        d
    }";
    let planned = scheduled(source, [1, 1], &[("i", 800), ("j", 800)]);
    assert_eq!(count(&planned.plan.steps, |step| matches!(step, Step::Copy { .. })), 0);
}

#[test]
fn a_scatter_knows_how_far_apart_its_updates_of_one_cell_can_be() {
    let conflicts = |index: &str, cells| {
        let source = format!(
            "pub fn f(by: i32[p, y], t: f32[x, y]) -> f32[x, y] {{
                let (mut rho, near) = (t, bounded(by, -2, 3));
                rho[x = {index}, y = wrap(by)] += 1.0;
                rho
            }}"
        );
        let planned = scheduled(&source, [1, 1], &[("p", 96), ("x", cells), ("y", 64)]);
        launches(&planned).iter().find(|launch| launch.only_adds).unwrap().conflicts
    };
    assert_eq!(conflicts("wrap(index(p) + near)", 96), Some((0, 5)));
    assert_eq!(conflicts("wrap(2 * index(p) + near)", 192), Some((0, 2)));
    // The first 41 positions can all be cliped to the first cell.
    assert_eq!(conflicts("clip(index(p) + near - 38)", 96), Some((0, 40)));
    // Positions 0 and 80 share a cell.
    assert_eq!(conflicts("wrap(index(p) + near)", 80), None);
    assert_eq!(conflicts("wrap(by)", 96), None);
}
