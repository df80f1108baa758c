//! Programs of kinds that are never drawn at random, held to the interpreter in the same way.

use crate::case::Case;
use crate::check::check_source;

/// A stencil loop on fields so large that its iterations run in batches.
fn stencil(sizes: &str, body: &str, meshes: &[([usize; 2], usize)]) {
    let axes: Vec<&str> = sizes.split(", ").map(|size| &size[..1]).collect();
    let field = format!("i64[{}]", axes.join(", "));
    let source = format!(
        "mesh a, b;
        #[axis_sizes({sizes})]
        #[axis_resources(x = a, y = b)]
        pub fn main(#[donate] start: {field}, rate: {field}) -> {field} {{
            let (mut u, mut v) = (start, rate);
            {body}
            u + v
        }}"
    );
    on_meshes(&source, meshes);
}

/// Each mesh comes with its devices' number of threads.
fn on_meshes(source: &str, meshes: &[([usize; 2], usize)]) {
    for &([a, b], threads) in meshes {
        let mesh = vec![("a".into(), a), ("b".into(), b)];
        let outcome = check_source(source, &Case { mesh, threads, ..Case::default() });
        assert!(outcome.is_ok(), "on {a} x {b} with {threads} threads each: {outcome:?}");
    }
}

#[test]
fn a_periodic_cube_with_corners() {
    let body = "for i in 0..5 { u = roll(u, x = 1, y = -1) - roll(u, x = -1, y = 1, z = 1) + u; }";
    stencil("x = 81, y = 83, z = 21", body, &[([1, 1], 2), ([1, 2], 1)]);
}

#[test]
fn two_fields_that_change_places_and_a_factor_that_changes_with_time() {
    let body = "for i in 0..7 {
        let next = roll(u, x = 2) * (i as i64) - v + roll(u, x = -1, y = 3);
        v = u;
        u = next;
    }";
    stencil("x = 301, y = 299", body, &[([1, 1], 3), ([2, 1], 1)]);
}

#[test]
fn two_kernels_with_open_ends_and_a_fixed_coefficient() {
    let body = "for i in 0..6 {
        v += rate * (pad(u, x = (0, 1))[x = 1..] - u);
        u += v - pad(v, x = (1, 0))[x = 0..size(x)];
    }";
    stencil("x = 100003", body, &[([1, 1], 2), ([2, 1], 1)]);
}

#[test]
fn sums_from_the_far_end_and_complex_functions_with_their_gradients() {
    let source = "mesh a, b;
        #[axis_sizes(x = 7, y = 5)]
        #[axis_resources(x = a, y = b)]
        pub fn main(u: f64[x, y]) -> (sums: f64[x, y], slope: f64[x, y]) {
            let sums = flip(cumsum(flip(u, y), y), y);
            let z = complex(0.1 * sin(sums), cos(u));
            (sums, grad(sum(real(expm1(z) * log1p(z) * rsqrt(z + 2.0)), x, y), u))
        }";
    on_meshes(source, &[([1, 1], 1), ([2, 3], 1)]);
}

// The next three have blocks so large that their transforms and kernels run slab by slab.

#[test]
fn a_filter_between_two_transforms() {
    let source = "mesh a, b;
        #[axis_sizes(x = 121, y = 120, z = 20)]
        #[axis_resources(x = a, y = b)]
        pub fn main(rho: f64[x, y, z]) -> f64[x, y, z] {
            irfft(rfft(rho, x, y, z) * (freq(x) - freq(y) + 3 * rfreq(z)) as f64, x, y, z)
        }";
    on_meshes(source, &[([1, 1], 1), ([2, 1], 1)]);
}

#[test]
fn a_donated_field_that_is_reworked_before_and_after_a_transform() {
    let source = "mesh a, b;
        #[axis_sizes(c = 2, x = 1103, y = 10, z = 11)]
        #[axis_resources(x = a)]
        pub fn main(#[donate] u: cf64[c, x, y, z], w: f64[z, x]) -> cf64[c, x, y, z] {
            let mut t = u;
            for i in 0..2 {
                t = conj(fft(t * w + index(c) as f64, y, z)) * (index(x) % 7 + i) as f64;
            }
            t
        }";
    on_meshes(source, &[([1, 1], 3), ([2, 2], 1)]);
}

#[test]
fn a_convolution_along_the_outer_axis_of_a_matrix() {
    let source = "mesh a, b;
        #[axis_sizes(x = 20, y = 17001)]
        #[axis_resources(y = a)]
        pub fn main(u: cf32[x, y], filter: cf32[x]) -> cf32[x, y] {
            ifft(fft(u, x) * filter, x)
        }";
    on_meshes(source, &[([1, 1], 2), ([2, 1], 1)]);
}

#[test]
fn the_gradient_of_a_store_with_repeats_follows_the_value_that_was_kept() {
    store_with_repeats(Case::default());
}

#[cfg(feature = "cuda")]
#[test]
fn the_gradient_of_a_store_with_repeats_follows_it_on_a_gpu_too() {
    let options = axloom_compiler::Options { gpu: true, ..Default::default() };
    axloom_emulator::in_child(&[], || store_with_repeats(Case { options, ..Case::default() }));
}

/// Which of the repeated writes wins is open, but the gradient must go to that one.
fn store_with_repeats(case: Case) {
    let source = "mesh a;
        #[axis_sizes(p = 40, q = 3, r = 50, cell = 7)]
        #[axis_resources(cell = a)]
        pub fn main(at: i32[p, q, r]) -> f64[] {
            let v = shard(index(p) + 100 * index(q) + 1000 * index(r), p @ ()) as f64;
            let mut t = zeros::<f64>(cell);
            t[cell = wrap(roll(at, r = 1))] = v;
            sum(grad(sum(t, cell), v) * v, p, q, r) - sum(t, cell)
        }";
    let outcome = check_source(source, &Case { mesh: vec![("a".into(), 2)], ..case });
    assert!(outcome.is_ok(), "{outcome:?}");
}

#[test]
fn a_matrix_product_takes_a_pinned_factor_that_is_made_of_positions() {
    let source = "#[axis_sizes(x = 7, y = 5, k = 40)]
        pub fn main(u: f64[x, y]) -> f64[x, k] {
            dot(u, shard(cos((index(y) * index(k)) as f64), y @ ()), y)
        }";
    let outcome = check_source(source, &Case::default());
    assert!(outcome.is_ok(), "{outcome:?}");
}

#[test]
fn stores_under_mapped_conditions_and_bounds() {
    let source = "mesh a, b;
        fn sweep(v: i32[t], n: i32[]) -> i32[t] {
            let mut o = v;
            for i in 1..rem_euclid(n, size(t)) {
                if o[t = i - 1] % 2 == 0 { o[t = i] += o[t = i - 1]; } else { o[t = i] = n; o[t = i - 1] -= 3; }
            }
            o
        }
        #[axis_sizes(t = 9, y = 40)]
        #[axis_resources(t = a, y = b)]
        pub fn main(u: i32[t, y], n: i32[y]) -> i32[t, y] { sweep(u, n) }";
    on_meshes(source, &[([1, 1], 1), ([2, 3], 1)]);
}

#[test]
fn an_update_that_is_summed_along_its_own_index_is_no_convolution() {
    let source = "mesh a, b;
        #[axis_sizes(x = 8, k = 3, y = 10)]
        pub fn main(g: f64[x], w: f64[k]) -> f64[y] {
            let mut t = pad(g, x = (0, 2));
            t[x = index(x) + index(k)] += sum(g * w, x);
            rename(t, x -> y)
        }";
    on_meshes(source, &[([1, 1], 1)]);
}

#[test]
fn taps_that_do_not_move_are_summed_too() {
    let source = "mesh a, b;
        #[axis_sizes(x = 300, k = 70, j = 3)]
        pub fn main(p: f64[x], w: f64[k]) -> f64[x] {
            dot(p[x = wrap(index(x) + index(k) + 0 * index(j))], w, k, j)
        }";
    on_meshes(source, &[([1, 1], 1)]);
}

#[test]
fn a_scatter_of_two_lanes() {
    let source = "mesh a, b;
        #[axis_sizes(n = 2, x = 4, y = 3)]
        pub fn main(t: f32[n, x], by: i32[n]) -> f32[n, x] {
            let mut t = t + 1.0;
            t[x = wrap(index(y) + clamp(by, 0, 3))] += by as f32;
            t
        }";
    on_meshes(source, &[([1, 1], 1)]);
}

#[test]
fn dense_systems_on_both_sides_of_each_change_of_method() {
    for (size, systems, sides, dtype) in [
        (2, 301, 1, "f32"),
        (3, 150, 2, "cf64"),
        (4, 301, 1, "f64"),
        (7, 19, 1, "cf32"),
        (7, 2, 9, "f64"),
        (16, 11, 1, "f64"),
        (17, 3, 2, "cf64"),
        (140, 1, 3, "f32"),
    ] {
        let source = format!(
            "mesh a, b;
            #[axis_sizes(i = {size}, j = {size}, n = {systems}, s = {sides})]
            #[axis_resources(n = a, s = b)]
            pub fn main(m: {dtype}[n, i, j], v: {dtype}[n, s, i]) -> ({dtype}[n, s, j], {dtype}[n, i, j]) {{
                let near = m / (4 * size(i));
                let below = rem_euclid(index(i) - index(j), size(i));
                let (shifted, unit) = ((below == 1) as i32 as {dtype}, (below == 0) as i32 as {dtype});
                (solve(near + shifted, v, i, j), cholesky(near + unit, i, j))
            }}"
        );
        on_meshes(&source, &[([1, 1], 2), ([2, 2], 1)]);
    }
}

#[test]
fn cosine_and_sine_transforms_of_many_lines() {
    for (kind, [x, y], dtype) in
        [(1, [63, 65], "f64"), (2, [64, 45], "f32"), (3, [37, 96], "f64"), (4, [50, 33], "f32")]
    {
        let source = format!(
            "mesh a, b;
            #[axis_sizes(x = {x}, y = {y})]
            #[axis_resources(x = a, y = b)]
            pub fn main(t: {dtype}[x, y]) -> ({dtype}[x, y], {dtype}[x, y]) {{
                (idct::<{kind}>(dst::<{kind}>(t, x), y), idst::<{kind}>(dct::<{kind}>(t, x), y))
            }}"
        );
        on_meshes(&source, &[([1, 1], 2), ([3, 1], 1)]);
    }
}

#[test]
fn long_products_with_narrow_weights() {
    for (dtype, rows) in [("bf16", 1), ("i8", 1), ("f16", 3), ("u8", 20), ("bf16", 40)] {
        let source = format!(
            "mesh a, b;
            #[axis_sizes(o = 43, k = 2100, n = {rows})]
            #[axis_resources(o = a, k = b)]
            pub fn main(w: {dtype}[o, k], v: f32[n, k]) -> f32[n, o] {{ dot(w as f32, v, k) }}"
        );
        on_meshes(&source, &[([1, 1], 1), ([2, 2], 1)]);
    }
}

#[test]
fn a_table_too_long_for_a_kernel() {
    let squares = crate::case::list((0..300).map(|it| it * it));
    let source = format!(
        "mesh a, b;
        const SQUARES: i64[x] = [{squares}];
        #[axis_sizes(n = 50)]
        #[axis_resources(x = a, n = b)]
        pub fn main(t: i64[x], at: i32[n]) -> (i64[x], i64[n]) {{ (t + SQUARES, SQUARES[x = wrap(at)]) }}"
    );
    on_meshes(&source, &[([1, 1], 1), ([3, 2], 1)]);
}
