//! What becomes one kernel, and what goes to a library.

use super::*;

fn launches(planned: &Planned) -> usize {
    count(&planned.plan.steps, |step| matches!(step, Step::Kernel(_)))
}

#[test]
fn a_chain_that_ends_in_a_sum_is_one_kernel() {
    let source = "pub fn f(t: f32[x], u: f32[x]) -> f32[] {
        let v = tanh(t * u + 1.0);
        sum(exp(v) * v - sqrt(abs(u)), x)
    }";
    let planned = planned(source, [1, 1], &[("x", 1 << 20)]);
    assert_eq!(launches(&planned), 1);
    assert_eq!(peak(&planned), (8 << 20) + 4);
}

#[test]
fn a_stencil_is_one_kernel_with_one_exchange_and_no_padded_copy() {
    let source = "#[axis_resources(x = a, y = b)]
        pub fn f(t: f32[x, y]) -> f32[x, y] {
            roll(t, x = 1, y = 1) + roll(t, x = -1) + roll(t, y = -1) - 3.0 * t
        }";
    let planned = planned(source, [2, 2], &[("x", 64), ("y", 64)]);
    assert_eq!((launches(&planned), patterns(&planned)), (1, vec![Pattern::Halo]));
    assert_eq!(peak(&planned), 2 * 4 * 32 * 32);
}

#[test]
fn a_particles_corner_weights_never_reach_memory() {
    let source = "pub fn f(d: f32[c, x, y]) -> f32[x, y] {
        let (cell, frac) = (floor(d) as i32, d - floor(d));
        let wx = stack(1.0 - frac[c = 0], frac[c = 0], i);
        let wy = stack(1.0 - frac[c = 1], frac[c = 1], j);
        axis i = 2;
        axis j = 2;
        let (to_x, to_y) = (index(x) + cell[c = 0] + index(i), index(y) + cell[c = 1] + index(j));
        let mut rho = zeros::<f32>(x, y);
        rho[x = wrap(to_x), y = wrap(to_y)] += wx * wy;
        sum(rho[x = wrap(to_x), y = wrap(to_y)] * (wx * wy), i, j)
    }";
    let planned = planned(source, [1, 1], &[("c", 2), ("x", 128), ("y", 128)]);
    assert_eq!(launches(&planned), 2);
    assert_eq!(peak(&planned), 4 * 4 * 128 * 128);
}

#[test]
fn a_table_accumulates_in_double_precision_only_where_updates_far_outnumber_its_elements() {
    let source = "#[axis_resources(n = a)]
        pub fn f(t: f32[bin], at: i32[n], v: f32[n]) -> f32[bin] {
            let mut t = t;
            t[bin = at] += v;
            t
        }";
    for (n, is_widened) in [(800, false), (801, true)] {
        for mesh in [[1, 1], [16, 1]] {
            let plan = planned(source, mesh, &[("bin", 100), ("n", n)]).plan;
            let is_double = |buffer: usize| plan.buffers[buffer].dtype == axloom_core::DType::F64;
            assert_eq!((0..plan.buffers.len()).any(is_double), is_widened, "{plan}");
            assert!(!plan.exchanges.iter().any(|exchange| is_double(exchange.buffer)), "{plan}");
        }
    }
}

#[test]
fn a_sum_of_products_goes_to_the_gemm_however_it_is_written() {
    for product in ["dot(p, q, k)", "sum(p * q, k)", "sum(q * broadcast(p, j), k)"] {
        let source = format!("pub fn f(p: f32[i, k], q: f32[k, j]) -> f32[i, j] {{ {product} }}");
        let planned = planned(&source, [1, 1], &[("i", 50), ("j", 60), ("k", 70)]);
        assert_eq!(
            count(
                &planned.plan.steps,
                |step| matches!(step, Step::Library(call) if call.routine == Routine::Product)
            ),
            1
        );
        assert_eq!(launches(&planned), 0);
    }
}

#[test]
fn a_chain_of_products_is_regrouped_to_save_arithmetic() {
    let source =
        "pub fn f(p: f32[i, j], q: f32[j, k], v: f32[k]) -> f32[i] { sum(p * q * v, j, k) }";
    let function = function(source, [1, 1], &[("i", 200), ("j", 200), ("k", 200)]);
    let with = crate::plan(&function, &Options::default()).unwrap();
    let options = Options { without: vec!["contraction-order".into()], ..Options::default() };
    assert!(crate::plan(&function, &options).unwrap().seconds > 5.0 * with.seconds);
    assert!(peak(&with) <= 4 * (2 * 200 * 200 + 3 * 200));
}

#[test]
fn an_fft_on_two_devices_makes_two_passes_and_no_copy() {
    let source = "pub fn f(u: cf32[x @ a, y, z]) -> cf32[x, y @ a, z] { fft(u, x, y, z) }";
    let steps = planned(source, [2, 1], &cube(256)).plan.steps;
    assert_eq!(
        count(&steps, |step| matches!(step, Step::Library(call) if call.transform().is_some())),
        2
    );
    assert_eq!(count(&steps, |step| matches!(step, Step::Copy { .. } | Step::Kernel(_))), 0);
}

#[test]
fn a_very_long_chain_neither_overflows_the_stack_nor_makes_one_huge_kernel() {
    let source =
        format!("pub fn f(t: f32[x]) -> f32[x] {{ {} t }}", "let t = t * t + 0.5;".repeat(2000));
    let planned = planned(&source, [1, 1], &[("x", 100)]);
    assert!(planned.kernels.iter().all(|kernel| kernel.body.len() <= 1500));
}

#[test]
fn pooling_is_one_kernel() {
    let source = "pub fn f(u: f32[x, y]) -> f32[p, q] {
        axis i = 2;
        axis j = 2;
        max(split(split(u, x -> (p, i)), y -> (q, j)), i, j)
    }";
    assert_eq!(launches(&planned(source, [1, 1], &[("x", 512), ("y", 512)])), 1);
}

#[test]
fn a_scaled_matrix_product_is_still_one() {
    for scaled in ["p * q / 3.0", "p * q * 3.0", "3.0 * p * q / 2.0"] {
        let source =
            format!("pub fn f(p: f32[x, y], q: f32[y, z]) -> f32[x, z] {{ sum({scaled}, y) }}");
        let steps = planned(&source, [1, 1], &cube(64)).plan.steps;
        assert_eq!(
            count(
                &steps,
                |step| matches!(step, Step::Library(call) if call.routine == Routine::Product)
            ),
            1,
            "{scaled}"
        );
    }
}

#[test]
fn a_store_under_a_mapped_condition_writes_in_place() {
    let source = "
        fn sweep(v: f32[t]) -> f32[t] {
            let mut o = v;
            for i in 1..size(t) {
                if o[t = i - 1] > 0.0 { o[t = i] += 0.5 * o[t = i - 1]; } else { o[t = i] = 1.0; }
            }
            o
        }
        pub fn f(#[donate] u: f32[t, y]) -> f32[t, y] { sweep(u) }";
    let planned = planned(source, [1, 1], &[("t", 256), ("y", 256)]);
    assert!(peak(&planned) < 4 * 256 * (256 + 8), "{}", peak(&planned));
}

#[test]
fn an_all_to_all_by_hand_is_only_the_way_in_which_a_transform_loads() {
    let source = "#[axis_resources(x = a, y = b)]
        pub fn f(t: cf32[x, y, z]) -> cf32[x, y, z] { fft(all_to_all(fft(t, z), x, z), z) }";
    let planned = planned(source, [2, 4], &cube(64));
    let copies = count(&planned.plan.steps, |step| matches!(step, Step::Copy { .. }));
    assert_eq!((launches(&planned), copies, patterns(&planned)), (0, 0, vec![Pattern::AllToAll]));
}
