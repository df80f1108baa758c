use super::*;
use FftKind::*;
use num_complex::Complex64;
use std::f64::consts::TAU;

/// One stage by the definition. `n` is the length of the signal.
pub(crate) fn naive_dft(kind: FftKind, n: usize, line: &[Complex64]) -> Vec<Complex64> {
    let is_inverse = matches!(kind, Inverse | RealInverse);
    let (sign, scale) = if is_inverse { (1.0, 1.0 / n as f64) } else { (-1.0, 1.0) };
    let roots: Vec<_> =
        (0..n).map(|k| Complex64::from_polar(scale, sign * TAU * k as f64 / n as f64)).collect();
    let input: Vec<_> =
        (0..n).map(|j| line.get(j).copied().unwrap_or_else(|| line[n - j].conj())).collect();
    let mode = |k: usize| (0..n).map(|j| input[j] * roots[j * k % n]).sum::<Complex64>();
    let modes = (0..if kind == RealForward { n / 2 + 1 } else { n }).map(mode);
    modes.map(|z| if kind == RealInverse { z.re.into() } else { z }).collect()
}

/// The lengths of an axis before and after a stage.
fn lens(kind: FftKind, n: u64) -> [u64; 2] {
    [RealInverse, RealForward].map(|halved| if kind == halved { n / 2 + 1 } else { n })
}

/// `signal` has the sizes of the target's axes as signals, and `dims` the source's order.
fn check(
    random: &mut Random,
    mesh: &Mesh,
    real: DType,
    signal: &[u64],
    stages: &[(usize, FftKind)],
    dims: &[usize],
) {
    let [mut sizes, mut final_sizes] = [signal.to_vec(), signal.to_vec()];
    for &(axis, kind) in stages {
        [sizes[axis], final_sizes[axis]] = lens(kind, signal[axis]);
    }
    let dtype_unless =
        |kind| if stages.iter().any(|stage| stage.1 == kind) { real } else { real.complex() };
    let (from, to) = (dtype_unless(RealForward), dtype_unless(RealInverse));
    let values = random_numbers(random, from, &sizes);
    let mut builder = Builder::new(mesh);
    let param = builder.param(from, &random.shardings(&sizes, |_| true), &values);
    let mut shardings = random.shardings(&permuted(&sizes, dims), |_| true);
    random.disturb(&mut shardings, true);
    let back: Vec<usize> =
        (0..dims.len()).map(|dim| dims.iter().position(|&d| d == dim).unwrap()).collect();
    let source = builder.moved(param, &back, &shardings);
    let target = builder.allocate(
        to,
        &random.shardings(&final_sizes, |axis| stages.iter().all(|stage| stage.0 != axis)),
    );
    let declared = builder.plan.clone();
    builder.consume(source, |exchange| {
        let source = Access { exchange, ..along(source, dims) };
        Step::Library(Transform { source, target, stages: stages.into() }.into_call(
            &declared,
            Work::Operations(1),
            Site::default(),
        ))
    });
    builder.result(target);

    let as_complex = |dtype: DType, numbers: &[f64]| -> Vec<Complex64> {
        let element =
            |parts: &[f64]| Complex64::new(parts[0], parts.get(1).copied().unwrap_or(0.0));
        numbers.chunks(if dtype.is_complex() { 2 } else { 1 }).map(element).collect()
    };
    let mut expected = as_complex(from, &values);
    for &(axis, kind) in stages {
        let inner = sizes[axis + 1..].iter().product::<u64>() as usize;
        let mut next = Vec::new();
        for slab in expected.chunks((inner * sizes[axis] as usize).max(1)) {
            let line = |i| slab[i..].iter().step_by(inner).copied().collect::<Vec<_>>();
            let lines: Vec<_> =
                (0..inner).map(|i| naive_dft(kind, signal[axis] as usize, &line(i))).collect();
            next.extend((0..lines[0].len()).flat_map(|k| lines.iter().map(move |line| line[k])));
        }
        (expected, sizes[axis]) = (next, final_sizes[axis]);
    }
    let plan = builder.plan.to_string();
    let actual = as_complex(to, &numbers(&builder.run(&[]).results[0]));
    let largest = expected.iter().map(|z| z.norm()).fold(1.0, f64::max);
    let tolerance = largest * if real == DType::F32 { 2e-6 } else { 1e-13 };
    assert_eq!(actual.len(), expected.len());
    assert!(actual.iter().zip(&expected).all(|(a, e)| (a - e).norm() <= tolerance), "{plan}");
}

#[test]
fn any_stages_between_any_layouts_match_the_definition() {
    for seed in seeds(250) {
        let random = &mut Random(seed);
        let rank = 1 + random.below(4) as usize;
        let lengths: &[u64] =
            if rank < 3 { &[1, 2, 11, 14, 16, 24, 35, 40, 64] } else { &[1, 2, 3, 4, 6, 9, 12] };
        let mut signal: Vec<u64> = (0..rank).map(|_| random.pick(lengths)).collect();
        let (axes, count) = (random.order(rank), 1 + random.below(rank.min(3) as u64) as usize);
        let mut stages: Vec<_> =
            axes[..count].iter().map(|&axis| (axis, random.pick(&[Forward, Inverse]))).collect();
        if random.chance(3) {
            stages[0].1 = RealForward;
        }
        if random.chance(3) {
            stages[count - 1].1 = RealInverse;
        }
        if count < rank && random.chance(20) {
            signal[axes[count]] = 0;
        }
        let (mesh, real, dims) =
            (random.mesh(), random.pick(&[DType::F32, DType::F64]), random.order(rank));
        check(random, &mesh, real, &signal, &stages, &dims);
    }
}

#[test]
fn a_transform_too_large_for_one_tile_goes_in_passes() {
    let stages = [(3, Forward), (2, Inverse), (0, Forward), (1, Forward)];
    check(&mut Random(3), &mesh([1, 1], 2), DType::F64, &[20, 18, 21, 20], &stages, &[0, 1, 2, 3]);
}

#[test]
fn a_donated_array_is_transformed_in_place() {
    let mut builder = Builder::new(&mesh([2, 1], 1));
    let shardings = [over(2, &[0]), over(8, &[]), over(8, &[])];
    let source = builder.param(DType::Cf32, &shardings, &[1.0, 0.0].repeat(128));
    builder.plan.params[0].donated = true;
    let target = builder.buffer(DType::Cf32, &shardings);
    let stages = vec![(2, Forward), (1, Forward)].into();
    let transform = Transform { source: along(source, &[0, 1, 2]), target, stages }.into_call(
        &builder.plan,
        Work::Operations(1),
        Site::default(),
    );
    builder.plan.steps = vec![
        Step::Allocate { buffer: target, reuse: Some(source) },
        Step::Library(transform),
        Step::Free(source),
    ];
    builder.result(target);
    assert_eq!(forecast(&builder.plan).reuses, [Some(0)]);
    let outcome = builder.run(&[]);
    let spike = (0..256).map(|number| if number % 128 == 0 { 64.0 } else { 0.0 });
    assert!(numbers(&outcome.results[0]).into_iter().eq(spike));
    assert_eq!(outcome.stats.peak_bytes, 64 * 8);
}
