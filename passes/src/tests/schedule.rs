//! What the schedule tiles and merges, and what it says where it doesn't.

use super::*;
use axloom_core::kernel::Instr;
use axloom_core::plan::{Launch, Mode, Tiled, TripCount};

pub fn scheduled(source: &str, mesh: [usize; 2], sizes: &[(&str, u64)]) -> Planned {
    crate::plan(&function(source, mesh, sizes), &Options::default()).unwrap()
}

pub fn tiled(planned: &Planned) -> Vec<&Tiled> {
    let steps = planned.plan.steps.iter().flat_map(Step::all);
    steps
        .filter_map(|step| if let Step::Tiled(tiled) = step { Some(tiled) } else { None })
        .collect()
}

pub fn launches(planned: &Planned) -> Vec<&Launch> {
    let steps = planned.plan.steps.iter().flat_map(Step::all);
    steps.filter_map(|step| if let Step::Kernel(it) = step { Some(it) } else { None }).collect()
}

fn reasons(planned: &Planned) -> String {
    let declined = planned.plan.tilings.iter().filter_map(|it| it.outcome.clone().err());
    Vec::from_iter(declined).join("\n")
}

const POISSON: &str = "
    #[axis_resources(x = a, y = b)]
    pub fn f(rho: f32[x, y, z]) -> f32[x, y, z] {
        let k2 = pow(freq(x) as f32, 2) + pow(freq(y) as f32, 2) + pow(rfreq(z) as f32, 2);
        irfft(rfft(rho, x, y, z) / (1.0 + k2), x, y, z)
    }";

/// A heat equation, with a bound and a last statement for its loop.
fn heat(bound: &str, statement: &str) -> String {
    format!(
        "#[axis_resources(x = a, y = b)]
        pub fn f(start: f32[x, y, z], n: i32[]) -> (f32[x, y, z], f32[]) {{
            let (mut u, mut probe) = (start, 0.0 as f32);
            for i in 0..{bound} {{
                u = 0.4 * u + 0.1 * (roll(u, x = 1) + roll(u, x = -1) + roll(u, y = 1)
                    + roll(u, y = -1) + roll(u, z = 1) + roll(u, z = -1));
                {statement}
            }}
            (u, probe)
        }}"
    )
}

#[test]
fn a_filter_between_transforms_stays_in_scratch() {
    for mesh in [[1, 1], [2, 1], [2, 2]] {
        let planned = scheduled(POISSON, mesh, &cube(256));
        let is_middle = |it: &&Tiled| it.body.iter().any(|step| matches!(step, Step::Kernel(_)));
        let middle = tiled(&planned).into_iter().find(is_middle).expect("the filter is tiled");
        let transforms = count(&middle.body, |step| matches!(step, Step::Library(_)));
        assert!(transforms == 2 || mesh == [2, 2]);
        assert!(!middle.scratch.is_empty());
        let is_allocated = |step: &Step| matches!(step, Step::Allocate { buffer, .. } if middle.is_scratch(*buffer));
        assert!(!planned.plan.steps.iter().any(is_allocated));
        let gain = planned.plan.tilings.iter().find_map(|it| it.outcome.as_ref().ok()).unwrap();
        assert!(gain.seconds < gain.untiled_seconds && (1..=1 << 20).contains(&gain.scratch_bytes));
    }
}

#[test]
fn a_loop_of_stencils_is_skewed_even_with_a_run_time_bound_or_a_probe() {
    let probe = "probe += u[x = 77, y = 5, z = 9];";
    for (bound, statement) in [("10", ""), ("n", ""), ("10", probe), ("n", probe)] {
        for mesh in [[1, 1], [2, 1]] {
            let planned = scheduled(&heat(bound, statement), mesh, &cube(256));
            let [only] = tiled(&planned)[..] else {
                panic!("{}\n{}", reasons(&planned), planned.plan)
            };
            assert_eq!(only.skew.as_ref().unwrap().lag[..2], [1, 1]);
            assert!(only.shape(&only.extents(&planned.plan, 0), 1).depth >= 4);
        }
    }
}

#[test]
fn what_is_not_tiled_has_its_reason() {
    let reducing = scheduled(&heat("10", "u /= max(u, x, y, z);"), [1, 1], &cube(256));
    assert!(tiled(&reducing).iter().all(|it| it.skew.is_none()));
    assert!(reasons(&reducing).contains("the kernel at test.axl:"), "{}", reasons(&reducing));

    let on_gpus = Options { target: Target::gpu(), ..Options::default() };
    let planned = crate::plan(&function(&heat("10", ""), [1, 1], &cube(256)), &on_gpus).unwrap();
    assert_eq!((tiled(&planned).len(), &*reasons(&planned)), (0, "this back end runs no tiles"));

    let small =
        [heat("10", "").as_str(), POISSON].map(|source| scheduled(source, [1, 1], &cube(16)));
    assert!(
        small.iter().all(|planned| planned.plan.tilings.is_empty() && tiled(planned).is_empty())
    );
}

#[test]
fn an_adam_update_is_one_kernel_that_works_in_place() {
    let source = "
        #[axis_resources(x = a)]
        pub fn f(#[donate] w: f32[x], #[donate] m: f32[x], #[donate] v: f32[x], g: f32[x])
            -> (f32[x], f32[x], f32[x]) {
            let (m, v) = (0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g);
            (w - 0.01 * m / (sqrt(v) + 1e-8), m, v)
        }";
    let planned = scheduled(source, [2, 1], &[("x", 1 << 22)]);
    let [only] = launches(&planned)[..] else { panic!("{}", planned.plan) };
    let of = |mode| only.accesses.iter().filter(|access| access.mode == mode).count();
    assert_eq!((of(Mode::Read), of(Mode::Write)), (4, 3));
    assert_eq!(peak(&planned), 4 * 4 * (1 << 21));
}

#[test]
fn a_row_is_read_from_memory_once() {
    for body in ["layer_norm(t, d)", "softmax(t, d)", "layer_norm(t, d) * gain + gain"] {
        let source =
            format!("pub fn f(t: f32[n @ a, d], gain: f32[d]) -> f32[n @ a, d] {{ {body} }}");
        let planned = scheduled(&source, [2, 1], &[("n", 8192), ("d", 1024)]);
        let [only] = launches(&planned)[..] else { panic!("{}", planned.plan) };
        let input = planned.plan.params[0].buffer;
        assert_eq!(only.accesses.iter().filter(|access| access.buffer == input).count(), 1);
        let reductions =
            planned.kernels[0].body.iter().filter(|it| matches!(it, Instr::RowReduce { .. }));
        assert_eq!(reductions.count(), 2, "{body}");
    }
}

#[test]
fn a_loop_whose_points_are_independent_runs_inside_a_kernel() {
    let source = "
        pub fn f(start: f64[x @ a]) -> f64[x @ a] {
            let (mut q, mut p) = (start, 0.0 * start);
            for i in 0..1000 { p -= 0.01 * sin(q); q += 0.01 * p; }
            q
        }";
    let planned = scheduled(source, [2, 1], &[("x", 1 << 20)]);
    let inside = planned.kernels.iter().find_map(|kernel| kernel.recurrence.as_ref()).unwrap();
    // Each launch is short enough for a call to be stopped between two of them.
    let around = planned.plan.steps.iter().find_map(Step::as_loop).map(|it| it.0);
    assert_eq!(around, Some(TripCount::Fixed(1000 / inside.iterations)));
    assert!(inside.iterations >= 20 && inside.carried.len() == 2);
}

#[test]
fn a_loop_of_prime_length_also_runs_in_short_launches() {
    let source = "pub fn f(t: f32[x @ a]) -> f32[x @ a] { let mut t = t; for i in 0..100003 { t = sin(t); } t }";
    let planned = scheduled(source, [2, 1], &[("x", 1 << 20)]);
    let inside =
        planned.kernels.iter().filter_map(|kernel| Some(kernel.recurrence.as_ref()?.iterations));
    let around = Vec::from_iter(planned.plan.steps.iter().filter_map(Step::as_loop).map(|it| it.0));
    let [most, rest] = Vec::from_iter(inside)[..] else { panic!("{}", planned.plan) };
    assert_eq!(around, [TripCount::Fixed(100003 / most), TripCount::Fixed(1)]);
    assert!(most < 1000 && rest == 100003 % most);
}

#[test]
fn a_sort_and_its_positions_are_one_call_that_moves_no_whole_line() {
    let source = "pub fn f(t: f32[n @ a, x]) -> (f32[n @ a, x], i32[n @ a, x]) { (sort(t, x), argsort(t, x)) }";
    let planned = scheduled(source, [2, 1], &[("n", 64), ("x", 100)]);
    assert_eq!(count(&planned.plan.steps, |step| matches!(step, Step::Library(_))), 1);
    assert_eq!(received(&planned), 0);
}
