use super::*;
use axloom_core::{Partial, ReduceOp};

fn random_sizes(random: &mut Random) -> Vec<u64> {
    let rank = random.below(4);
    (0..rank)
        .map(|_| random.pick(if rank < 3 { &[0, 1, 7, 40, 67] } else { &[1, 2, 3, 5, 12] }))
        .collect()
}

#[test]
fn values_survive_any_orders_and_layouts() {
    for seed in seeds(150) {
        let random = &mut Random(seed);
        let (mesh, dtype, sizes) = (random.mesh(), random.pick(&DType::ALL), random_sizes(random));
        let values = random_numbers(random, dtype, &sizes);
        let mut builder = Builder::new(&mesh);
        let mut buffer = builder.param(dtype, &random.shardings(&sizes, |_| true), &values);
        // The parameter's axis that lies at each position.
        let mut order: Vec<usize> = (0..sizes.len()).collect();
        for _ in 0..3 {
            let next = random.order(sizes.len());
            let mut shardings = random.shardings(&permuted(&sizes, &next), |_| true);
            random.disturb(&mut shardings, true);
            let dims =
                order.iter().map(|axis| next.iter().position(|other| other == axis).unwrap());
            (buffer, order) = (builder.moved(buffer, &dims.collect::<Vec<_>>(), &shardings), next);
        }
        builder.gathered(buffer);
        let mut expected = Vec::<f64>::new();
        let parts = if dtype.is_complex() { 2 } else { 1 };
        for point in points(&permuted(&sizes, &order)) {
            let mut original = point.clone();
            order.iter().zip(point).for_each(|(&axis, position)| original[axis] = position);
            expected.extend(&values[flat(&original, &sizes) * parts..][..parts]);
        }
        assert_eq!(numbers(&builder.run(&[]).results[0]), expected, "seed {seed}");
    }
}

/// Gives the storage of a buffer to one with other cuts, and with parts.
fn as_parts(
    builder: &mut Builder,
    from: BufferId,
    shardings: &[AxisSharding],
    parts: Partial,
) -> BufferId {
    let to = builder.buffer(builder.plan.buffers[from].dtype, shardings);
    builder.plan.buffers[to].layout.partial = Some(parts);
    builder.plan.steps.extend([Step::Share { from, to }, Step::Free(from)]);
    to
}

#[test]
fn a_sum_takes_every_copy_in_halos_and_along_mesh_axes() {
    for seed in seeds(120) {
        let random = &mut Random(seed);
        let (mesh, sizes) = (random.mesh(), random_sizes(random));
        let values = random_numbers(random, DType::I64, &sizes);
        let mut shardings = random.shardings(&sizes, |_| true);
        random.disturb(&mut shardings, true);
        let is_split = |axis: &u8| shardings.iter().any(|sharding| sharding.mesh.contains(axis));
        let summed: MeshAxes = (0..2).filter(|axis| !is_split(axis) && random.chance(2)).collect();
        let is_counted = |device: usize| {
            (0..2).all(|axis| {
                is_split(&axis)
                    || summed.contains(&axis)
                    || mesh.shape().coordinate(device, axis) == 0
            })
        };
        let parts = Partial { reduce_op: ReduceOp::Sum, mesh: summed.clone() };
        let mut builder = Builder::new(&mesh);
        let param = builder.param(DType::I64, &random.shardings(&sizes, |_| true), &values);
        let widened = builder.placed(param, &shardings);
        // Straight into parts a value counts once; as it lies, each copy counts.
        let is_direct = random.chance(3);
        let in_parts = if is_direct {
            widened
        } else {
            as_parts(&mut builder, widened, &shardings, parts.clone())
        };
        builder.plan.buffers[in_parts].layout.partial = Some(parts);
        let mut reduced_shardings = random.shardings(&sizes, |_| true);
        random.disturb(&mut reduced_shardings, true);
        let reduced = builder.placed(in_parts, &reduced_shardings);
        builder.gathered(reduced);
        let copies = |point: &Vec<u64>| {
            let holders =
                devices(&mesh).filter(|&d| is_counted(d) && holds(&shardings, &mesh, d, point));
            if is_direct { 1.0 } else { holders.count() as f64 }
        };
        let expected: Vec<f64> =
            points(&sizes).iter().zip(&values).map(|(p, v)| v * copies(p)).collect();
        assert_eq!(numbers(&builder.run(&[]).results[0]), expected, "seed {seed}");
    }
}

/// The reduction of one value from each of three devices.
fn fold(dtype: DType, reduce_op: ReduceOp, values: &[f64]) -> Vec<f64> {
    let mut builder = Builder::new(&mesh([3, 2], 1));
    let param = builder.param(dtype, &[over(3, &[0])], values);
    let parts = as_parts(&mut builder, param, &[], Partial { reduce_op, mesh: [0][..].into() });
    builder.gathered(parts);
    numbers(&builder.run(&[]).results[0])
}

#[test]
fn each_operator_folds_in_the_order_of_the_devices() {
    use {DType::*, ReduceOp::*};
    for dtype in [I32, I64, U32, U64, F32, F64] {
        for (reduce_op, expected) in [(Sum, 16.0), (Product, 126.0), (Max, 7.0), (Min, 3.0)] {
            assert_eq!(
                fold(dtype, reduce_op, &[6.0, 3.0, 7.0]),
                [expected],
                "{reduce_op} of {dtype}"
            );
        }
        assert_eq!(fold(dtype, Or, &[0.0, 5.0, 0.0]), [5.0]);
    }
    assert_eq!(fold(F32, Sum, &[1e10, -1e10, 1.0]), [1.0]);
    assert_eq!(fold(F32, Sum, &[1.0, 1e10, -1e10]), [0.0]);
    assert_eq!(fold(I32, Max, &[-1.0, 2.0, -3.0]), [2.0]);
    assert_eq!(fold(U32, Max, &[-1.0, 2.0, -3.0]), [-1.0]);
    assert!(fold(F64, Max, &[1.0, f64::NAN, 2.0])[0].is_nan());
    assert!(fold(F32, Min, &[f64::NAN, 1.0, 2.0])[0].is_nan());
    assert_eq!([And, Or].map(|reduce_op| fold(Bool, reduce_op, &[1.0, 0.0, 1.0])), [[0.0], [1.0]]);
    assert_eq!(fold(Cf32, Product, &[0.0, 1.0, 0.0, 1.0, 2.0, 3.0]), [-2.0, -3.0]);
    assert_eq!(fold(Cf64, Or, &[0.0, 0.0, -1.5, 2.0, 0.0, 0.0]), [-1.5, 2.0]);
}

#[test]
fn a_large_array_is_resharded_by_axis_name() {
    let (mesh, sizes) = (mesh([2, 1], 2), [301, 270]);
    let values: Vec<f64> = (0..301 * 270).map(f64::from).collect();
    let mut builder = Builder::new(&mesh);
    builder.param(DType::F32, &[over(301, &[0]), over(270, &[])], &values);
    let mut ty = ArrayType::replicated(DType::F32, [("y".to_owned(), 270), ("x".to_owned(), 301)]);
    ty.layout.shardings[0].mesh.push(0);
    let expected = points(&[270, 301]).into_iter().map(|p| values[flat(&[p[1], p[0]], &sizes)]);
    assert!(numbers(&builder.arguments[0].reshard(ty).unwrap()).into_iter().eq(expected));
}

#[test]
fn a_streamed_transposition_moves_every_element_whether_or_not_its_rows_are_whole_lines() {
    for (width, rows, columns) in [(4, 64, 96), (8, 40, 72), (4, 48, 37), (8, 13, 16)] {
        let source = Vec::from_iter((0..rows * columns * width).map(|byte| (byte % 251) as u8));
        let mut room = vec![0u8; source.len() + 64];
        let start = room.as_ptr().align_offset(64);
        let target = &mut room[start..start + source.len()];
        let strides =
            [[columns * width, width], [width, rows * width]].map(|it| it.map(|it| it as i64));
        let from = (source.as_ptr(), &strides[0][..]);
        let plane = crate::strided::Move::new(
            from,
            (target.as_mut_ptr(), &strides[1]),
            &[rows as u64, columns as u64],
        );
        // SAFETY: both planes lie in their vectors.
        unsafe { plane.streaming(true).copy(width) };
        crate::strided::simd::fence();
        for (element, expected) in source.chunks(width).enumerate() {
            let moved = element % columns * rows + element / columns;
            assert_eq!(&target[moved * width..][..width], expected);
        }
    }
}
