use super::*;
use num_complex::Complex64;

/// Contracts two operands. Each of the three uses the given dimensions, in the given order.
fn product(
    mesh: &Mesh,
    dtype: DType,
    domain: &[AxisSharding],
    dims: &[Vec<usize>; 3],
    values: &[Vec<f64>; 2],
) -> Vec<f64> {
    let mut builder = Builder::new(mesh);
    let [left, right] =
        [0, 1].map(|side| builder.param(dtype, &permuted(domain, &dims[side]), &values[side]));
    let target = builder.allocate(dtype, &permuted(domain, &dims[2]));
    let accesses =
        vec![along(left, &dims[0]), along(right, &dims[1]), written(target, &dims[2], Mode::Write)];
    let step = Step::Library(LibraryCall {
        routine: Routine::Product,
        work: Work::MultiplyAdd,
        domain: domain.into(),
        accesses,
        site: Site::default(),
    });
    builder.plan.steps.extend([step, Step::Free(left), Step::Free(right)]);
    builder.result(target);
    numbers(&builder.run(&[]).results[0])
}

fn check(
    random: &mut Random,
    mesh: &Mesh,
    dtype: DType,
    domain: &[AxisSharding],
    dims: [Vec<usize>; 3],
) {
    let extents: Vec<u64> = domain.iter().map(|sharding| sharding.size).collect();
    let sizes = dims.each_ref().map(|dims| permuted(&extents, dims));
    let values = [0, 1].map(|side| random_numbers(random, dtype, &sizes[side]));
    let parts = if dtype.is_complex() { 2 } else { 1 };
    let mut expected = vec![0.0; sizes[2].iter().product::<u64>() as usize * parts];
    let mut point = vec![0; extents.len()];
    for mut index in 0..extents.iter().product() {
        extents
            .iter()
            .zip(&mut point)
            .for_each(|(size, i)| (*i, index) = (index % size, index / size));
        let at = |operand: usize| {
            dims[operand].iter().fold(0, |at, &dim| at * extents[dim] + point[dim]) as usize * parts
        };
        let factor = |side: usize| {
            Complex64::new(
                values[side][at(side)],
                if parts == 2 { values[side][at(side) + 1] } else { 0.0 },
            )
        };
        let product = factor(0) * factor(1);
        expected[at(2)..][..parts]
            .iter_mut()
            .zip([product.re, product.im])
            .for_each(|(sum, term)| *sum += term);
    }
    let found = product(mesh, dtype, domain, &dims, &values);
    assert_eq!(found, expected, "{dtype} over {domain:?}, in the orders {dims:?}");
}

#[test]
fn any_contraction_matches_naive_loops() {
    for seed in 0..200 {
        let random = &mut Random(seed);
        let extents: Vec<u64> =
            (0..random.below(5)).map(|_| random.pick(&[0, 1, 2, 3, 3, 5, 5, 6, 9, 17])).collect();
        // The operand that lacks each dimension, if any does.
        let lacking: Vec<u64> = extents.iter().map(|_| random.below(4)).collect();
        let domain = random.shardings(&extents, |dim| lacking[dim] != 2);
        let dims = [0, 1, 2].map(|operand| {
            random.order(extents.len()).into_iter().filter(|&dim| lacking[dim] != operand).collect()
        });
        let (mesh, dtype) =
            (random.mesh(), random.pick(&[DType::F32, DType::F64, DType::Cf32, DType::Cf64]));
        check(random, &mesh, dtype, &domain, dims);
    }
}

#[test]
fn a_large_product_is_shared_among_threads() {
    let domain = [150, 90, 100].map(AxisSharding::whole);
    check(
        &mut Random(0),
        &mesh([1, 1], 2),
        DType::F32,
        &domain,
        [vec![0, 2], vec![1, 2], vec![0, 1]],
    );
}

#[test]
fn the_number_of_threads_changes_no_bit_of_a_product() {
    let shapes = [
        [24, 24, 5000],
        [100, 100, 1000],
        [64, 130, 700],
        [5, 161, 3000],
        [65, 161, 700],
        [1, 3001, 1100],
        [3, 1027, 1100],
        [1300, 1100, 2],
    ];
    for (seed, extents) in (0..).zip(shapes.repeat(2)) {
        let random = &mut Random(seed);
        // The other dtypes' products aren't optimised in tests.
        let dtype = if seed % 8 == 3 { DType::F64 } else { DType::F32 };
        let dims = [[0, 2], [1, 2], [0, 1]].map(|dims| permuted(&dims, &random.order(2)));
        let values = [0, 1].map(|side| {
            let whole = random_numbers(random, dtype, &permuted(&extents, &dims[side]));
            Vec::from_iter(whole.iter().map(|number| number / 7.0))
        });
        let on = |threads| {
            product(
                &mesh([1, 1], threads),
                dtype,
                &extents.map(AxisSharding::whole),
                &dims,
                &values,
            )
        };
        let alone = on(1);
        for threads in [2, 7] {
            assert!(on(threads) == alone, "{extents:?} in {dims:?}, on {threads} threads");
        }
    }
}
