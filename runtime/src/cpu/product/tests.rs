//! Each of this CPU's engines against plain loops. The tests of whole steps reach only the fastest.

use super::*;
use crate::memory::Pages;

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
    for ([m, n, k], orders) in
        shapes.into_iter().flat_map(|it| (0..8).map(move |orders| (it, orders)))
    {
        let strides = |operand: usize, rows: usize, columns: usize| match orders >> operand & 1 {
            0 => [columns, 1],
            _ => [1, rows],
        };
        let (a, b, c) = (strides(0, m, k), strides(1, k, n), strides(2, m, n));
        let numbers = |count: usize, seed: usize| {
            Vec::from_iter((0..count).map(|it| ((it * it + seed) % 11) as f32 - 5.0))
        };
        let (mut left, mut right, start) =
            (numbers(m * k, 1), numbers(k * n, 2), numbers(m * n, 3));
        let mut expected = start.clone();
        for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
            let terms = (0..k).map(|p| left[i * a[0] + p * a[1]] * right[p * b[0] + j * b[1]]);
            expected[i * c[0] + j * c[1]] += terms.sum::<f32>();
        }
        let side = |len: usize, strides: [usize; 3]| {
            merged([Loop { len: len as u64, strides: strides.map(|it| 4 * it as i64) }])
        };
        let (rows, columns, depth) =
            (side(m, [a[0], 0, c[0]]), side(n, [0, b[1], c[1]]), side(k, [a[1], b[0], 0]));
        let has_dots = k as u64 >= skinny::LEAST_TERMS && [a[1], b[0]] == [1, 1];
        let few = [m, n].iter().position(|&rows| has_dots && rows as u64 <= skinny::MOST_ROWS);
        let sides = Sides { batch: Loops::new(), rows, columns, depth, few };
        for (rank, engine) in engines(Single).enumerate() {
            let mut found = start.clone();
            let operands = [&mut left, &mut right, &mut found].map(|it| it.as_mut_ptr().cast());
            // SAFETY: the strides are those of the three vectors, and the scratch is long enough.
            unsafe { engine(&sides.matrices(operands, true), scratch.pointer()) };
            assert!(
                found == expected,
                "engine {rank}, {m} × {n} × {k}, in the orders {orders:03b}"
            );
        }
    }
}
