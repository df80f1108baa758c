//! Each of this CPU's engines against plain loops. The tests of whole steps reach only the fastest.

use super::*;
use crate::memory::Pages;
use axloom_core::DType::*;
use axloom_core::Scalar;

#[test]
fn every_engine_takes_every_order_and_remainder() {
    let scratch = Pages::scratch(SCRATCH_BYTES).unwrap();
    let shapes = [
        [1, 1, 1],
        [8, 8, 8],
        [3, 13, 16],
        [16, 5, 2],
        [7, 70, 33],
        [50, 17, 300],
        [100, 530, 20],
        [9, 33, 2100],
        [32, 70, 40],
        [7, 103, 131],
        [10, 2, 4500],
    ];
    let cases = shapes.into_iter().flat_map(|it| (0..8).map(move |orders| (it, orders)));
    // Seven pairs go through every order of eight.
    let narrow =
        [[F32, Bf16], [Bf16, Bf16], [F16, F32], [F32, I8], [U8, F16], [I16, U16], [F32, F16]];
    let cases = cases
        .zip(narrow.into_iter().cycle())
        .flat_map(|(it, narrow)| [(it, [F32; 2]), (it, narrow)]);
    for (([m, n, k], orders), dtypes) in cases {
        let strides = |operand: usize, rows: usize, columns: usize| match orders >> operand & 1 {
            0 => [columns, 1],
            _ => [1, rows],
        };
        let (a, b, c) = (strides(0, m, k), strides(1, k, n), strides(2, m, n));
        let numbers = |count: usize, seed: usize| {
            Vec::from_iter((0..count).map(|it| ((it * it + seed) % 11) as f32 - 5.0))
        };
        let factors = [(0, m * k), (1, k * n)].map(|(factor, count)| {
            let stored = |it: f32| Scalar::float(dtypes[factor], it.into());
            Vec::from_iter(numbers(count, factor + 1).into_iter().map(stored))
        });
        let [left, right] =
            factors.each_ref().map(|all| Vec::from_iter(all.iter().map(|it| it.parts().0 as f32)));
        let [mut left_bytes, mut right_bytes] =
            factors.map(|all| Vec::from_iter(all.into_iter().flat_map(Scalar::to_bytes)));
        let start = numbers(m * n, 3);
        let mut expected = start.clone();
        for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
            let terms = (0..k).map(|p| left[i * a[0] + p * a[1]] * right[p * b[0] + j * b[1]]);
            expected[i * c[0] + j * c[1]] += terms.sum::<f32>();
        }
        let side = |len: usize, strides: [usize; 3]| {
            let widths = [dtypes[0].bytes(), dtypes[1].bytes(), 4];
            let strides = std::array::from_fn(|nth| (widths[nth] * strides[nth]) as i64);
            merged([Loop { len: len as u64, strides }])
        };
        let (rows, columns, depth) =
            (side(m, [a[0], 0, c[0]]), side(n, [0, b[1], c[1]]), side(k, [a[1], b[0], 0]));
        let has_dots = k as u64 >= skinny::LEAST_TERMS && [a[1], b[0]] == [1, 1];
        let narrow = dtypes.map(Narrow::of);
        let few =
            (0..2).find(|&it| has_dots && [m, n][it] as u64 <= skinny::most_rows(narrow[1 - it]));
        let sides = Sides { batch: Loops::new(), rows, columns, depth, few, narrow };
        for (rank, engine) in engines(Single).enumerate() {
            let mut found = start.clone();
            let operands =
                [left_bytes.as_mut_ptr(), right_bytes.as_mut_ptr(), found.as_mut_ptr().cast()];
            // SAFETY: the strides are those of the three vectors, and the scratch is long enough.
            unsafe { engine(&sides.matrices(operands, true), scratch.pointer()) };
            assert!(
                found == expected,
                "engine {rank}, {m} × {n} × {k} of {dtypes:?}, in the orders {orders:03b}"
            );
        }
    }
}
