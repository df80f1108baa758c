use super::*;
use axloom_core::abi::{Fault, Slots};
use axloom_core::kernel::Role;
use axloom_core::{Partial, ReduceOp};
use std::collections::HashSet;

/// A kernel's view of its arguments, all of whose operands are `i64`.
pub(super) struct Call<'a> {
    pub slots: Slots,
    pub words: &'a [i64],
    dims: usize,
}

impl Call<'_> {
    pub unsafe fn new(words: *const i64, dims: usize, indexed: &[usize]) -> Self {
        let slots = Slots::new(dims, indexed.iter().copied());
        // SAFETY: the runtime passes this many words.
        Call { words: unsafe { std::slice::from_raw_parts(words, slots.words()) }, slots, dims }
    }

    pub fn points(&self) -> Vec<Vec<u64>> {
        points(
            &(0..self.dims)
                .map(|dim| self.words[self.slots.extent(dim)] as u64)
                .collect::<Vec<_>>(),
        )
    }

    /// Null if the element is absent.
    pub fn element(&self, operand: usize, point: &[u64]) -> *mut i64 {
        let first = self.words[self.slots.pointer(operand)] as *mut i64;
        let steps = (0..self.dims)
            .map(|dim| self.words[self.slots.stride(operand, dim)] * point[dim] as i64);
        if first.is_null() { first } else { first.wrapping_offset(steps.sum::<i64>() as isize) }
    }
}

/// `out = a + 100·b + 10⁴·(i0 + 50·i1)`, summed over the dimensions whose bits are in `REDUCED`.
unsafe extern "C" fn mix<const REDUCED: usize>(words: *const i64, _: *mut Fault) {
    // SAFETY: the runtime vouches for the words and for the elements that they describe.
    unsafe {
        let call = Call::new(words, 2, &[0; 3]);
        assert!(!call.points().is_empty());
        for point in call.points() {
            let [a, b] =
                [1, 2].map(|operand| call.element(operand, &point).as_ref().map_or(0, |v| *v));
            let [i, j] = [0, 1].map(|dim| call.words[call.slots.start(dim)] + point[dim] as i64);
            let is_first = (0..2).all(|dim| REDUCED >> dim & 1 == 0 || point[dim] == 0);
            let out = call.element(0, &point);
            let before = if is_first && call.words[Slots::FIRST] != 0 { 0 } else { *out };
            *out = before + a + 100 * b + 10_000 * (i + 50 * j);
        }
    }
}

pub(super) fn launch(kernel: usize, domain: &[AxisSharding], mut accesses: Vec<Access>) -> Launch {
    accesses[0].mode = Mode::Write;
    Launch {
        tile: None,
        only_adds: false,
        conflicts: None,
        kernel,
        domain: domain.into(),
        roles: vec![Role::Parallel; domain.len()].into(),
        uncut: vec![false; domain.len()].into(),
        accesses,
        checks: vec![],
        work: 1,
        site: Site::default(),
    }
}

/// The element that some coordinates name, unless it is absent.
fn cell_at(coords: &[Coord], sizes: &[u64], point: &[u64]) -> Option<Vec<u64>> {
    let position = |(coord, &size): (&Coord, &u64)| {
        let Coord::Affine { terms, offset, wrap } = coord else { unreachable!() };
        let position = offset + terms.iter().map(|&(dim, by)| by * point[dim] as i64).sum::<i64>();
        let position = if *wrap { position.checked_rem_euclid(size as i64)? } else { position };
        u64::try_from(position).ok().filter(|&position| position < size)
    };
    coords.iter().zip(sizes).map(position).collect()
}

fn random_coords(random: &mut Random) -> Vec<Coord> {
    let dims = random.order(2);
    let coord = |dim: usize| {
        let factor = random.pick(&[1, 1, 1, -1, 2, -2, 3, 11]);
        let terms = if random.chance(8) { vec![] } else { vec![(dim, factor)] };
        Coord::Affine { terms: terms.into(), offset: random.between(-3, 9), wrap: random.chance(2) }
    };
    dims.into_iter().map(coord).collect()
}

#[test]
fn a_kernel_sees_the_cells_that_its_coordinates_name_and_each_arrives_once() {
    for seed in seeds(300) {
        let random = &mut Random(seed);
        let mesh = random.mesh();
        let [sizes, extents] =
            [(); 2].map(|()| [(); 2].map(|()| random.pick(&[0, 1, 2, 5, 8, 9, 13, 16])));
        let reduced = random.pick(&[0, 0, 1, 2, 3]);
        let (mut shardings, mut domain) =
            (random.shardings(&sizes, |_| true), random.shardings(&extents, |_| true));
        random.disturb(&mut shardings, true);
        random.disturb(&mut domain, false);
        let coords = [random_coords(random), random_coords(random)];
        let values = random_numbers(random, DType::I64, &sizes);

        let mut builder = Builder::new(&mesh);
        let param = builder.param(DType::I64, &sizes.map(AxisSharding::whole), &values);
        let source = builder.placed(param, &shardings);
        let (kept, summed): (Vec<usize>, Vec<usize>) =
            (0..2).partition(|dim| reduced >> dim & 1 == 0);
        let out = builder.allocate(DType::I64, &permuted(&domain, &kept));
        let mut parts: MeshAxes = summed.iter().flat_map(|&dim| domain[dim].mesh.clone()).collect();
        parts.sort_unstable();
        builder.plan.buffers[out].layout.partial =
            Some(Partial { reduce_op: ReduceOp::Sum, mesh: parts });
        builder.consume(source, |exchange| {
            let [a, b] = coords.clone().map(|coords| Access {
                buffer: source,
                coords: coords.into(),
                mode: Mode::Read,
                exchange,
            });
            let mut launch = launch(reduced, &domain, vec![along(out, &kept), a, b]);
            summed.iter().for_each(|&dim| launch.roles[dim] = Role::Reduced);
            summed.iter().for_each(|_| launch.accesses[0].mode = Mode::Reduce(ReduceOp::Sum));
            Step::Kernel(Launch { work: random.pick(&[1, 1 << 14, 1 << 20]), ..launch })
        });
        builder.gathered(out);
        let outcome = builder.run(&[mix::<0>, mix::<1>, mix::<2>, mix::<3>]);

        let mut expected = vec![0.0; permuted(&extents, &kept).iter().product::<u64>() as usize];
        let mut received = vec![HashSet::new(); mesh.shape().devices()];
        for point in points(&extents) {
            let elements = coords.each_ref().map(|coords| cell_at(coords, &sizes, &point));
            let [a, b] = elements.each_ref().map(|element| {
                element.as_ref().map_or(0.0, |element| values[flat(element, &sizes)])
            });
            expected[flat(&permuted(&point, &kept), &permuted(&extents, &kept))] +=
                a + 100.0 * b + 1e4 * (point[0] + 50 * point[1]) as f64;
            for device in devices(&mesh).filter(|&device| holds(&domain, &mesh, device, &point)) {
                let needed = elements
                    .iter()
                    .flatten()
                    .filter(|element| !holds(&shardings, &mesh, device, element));
                received[device].extend(needed.cloned());
            }
        }
        assert_eq!(numbers(&outcome.results[0]), expected, "seed {seed}");
        let most = received.iter().map(HashSet::len).max().unwrap() as u64;
        assert_eq!(outcome.stats.collectives[1].bytes_received, 8 * most, "seed {seed}");
    }
}

#[test]
fn a_long_sum_goes_in_chunks_on_several_threads() {
    for (reduced, kept) in [(1, &[1][..]), (2, &[0]), (3, &[])] {
        let extents = if reduced == 2 { [3, 2000] } else { [2000, 3] };
        let (domain, values) = (
            extents.map(AxisSharding::whole),
            random_numbers(&mut Random(1), DType::I64, &extents),
        );
        let mut builder = Builder::new(&mesh([1, 1], 3));
        let source = builder.param(DType::I64, &domain, &values);
        let out = builder.allocate(DType::I64, &permuted(&domain, kept));
        let shifted = |dim| Coord::Affine { terms: vec![(dim, 1)].into(), offset: 1, wrap: true };
        let rolled = Access { coords: vec![shifted(0), shifted(1)].into(), ..along(source, &[]) };
        let mut launch = launch(
            reduced - 1,
            &domain,
            vec![along(out, kept), along(source, &[0, 1]), rolled.clone()],
        );
        (0..2).filter(|dim| !kept.contains(dim)).for_each(|dim| launch.roles[dim] = Role::Reduced);
        (launch.accesses[0].mode, launch.work) = (Mode::Reduce(ReduceOp::Sum), 1 << 12);
        builder.plan.steps.extend([Step::Kernel(launch), Step::Free(source)]);
        builder.result(out);
        let mut expected = vec![0.0; if kept.is_empty() { 1 } else { 3 }];
        for point in points(&extents) {
            let next = cell_at(&rolled.coords, &extents, &point).unwrap();
            expected[flat(&permuted(&point, kept), &[3])] += values[flat(&point, &extents)]
                + 100.0 * values[flat(&next, &extents)]
                + 1e4 * (point[0] + 50 * point[1]) as f64;
        }
        assert_eq!(numbers(&builder.run(&[mix::<1>, mix::<2>, mix::<3>]).results[0]), expected);
    }
}

/// `out[i] = table[(i + 1) mod 10]`, with the position computed here.
unsafe extern "C" fn gather_next(words: *const i64, _: *mut Fault) {
    // SAFETY: the runtime vouches for the words and for the elements that they describe.
    unsafe {
        let call = Call::new(words, 1, &[0, 1]);
        let Call { slots, words, .. } = &call;
        for point in call.points() {
            let local = (words[slots.start(0)] + point[0] as i64 + 1
                - words[slots.indexed_origin(1, 0)])
            .rem_euclid(10);
            assert!(local < words[slots.indexed_len(1, 0)]);
            *call.element(0, &point) = *call
                .element(1, &point)
                .offset((local * words[slots.indexed_stride(1, 0)]) as isize);
        }
    }
}

#[test]
fn a_table_is_indexed_within_its_halo() {
    let mut builder = Builder::new(&mesh([3, 1], 1));
    let (sharding, values) = (over(10, &[0]), (0..20).map(f64::from).collect::<Vec<_>>());
    let param = builder.param(DType::I64, &[sharding.clone(), over(2, &[])], &values);
    let widened =
        AxisSharding { halo: Some(Halo { lo: -1, hi: 1, wrap: true }), ..sharding.clone() };
    let table = builder.placed(param, &[widened, over(2, &[])]);
    let domain = [sharding];
    let out = builder.allocate(DType::I64, &domain);
    let second = Coord::Affine { terms: Default::default(), offset: 1, wrap: false };
    let read = Access::read(table, [Coord::Indexed, second]);
    builder.plan.steps.extend([
        Step::Kernel(launch(0, &domain, vec![along(out, &[0]), read])),
        Step::Free(table),
    ]);
    builder.result(out);
    let outcome = builder.run(&[gather_next]);
    assert_eq!(numbers(&outcome.results[0]), [3, 5, 7, 9, 11, 13, 15, 17, 19, 1].map(f64::from));
    assert_eq!(outcome.stats.bytes_received, 2 * 2 * 8);
}

#[test]
fn a_coordinate_with_two_terms_merges_axes() {
    let mut builder = Builder::new(&mesh([2, 1], 1));
    let values: Vec<f64> = (0..12).map(f64::from).collect();
    let source = builder.param(DType::I64, &[over(12, &[0])], &values);
    let domain = [over(4, &[0]), over(3, &[])];
    let out = builder.allocate(DType::I64, &domain);
    let merged = |factor, offset| {
        let coord = Coord::Affine { terms: vec![(0, 3), (1, factor)].into(), offset, wrap: false };
        Access::read(source, [coord])
    };
    let launch = launch(0, &domain, vec![along(out, &[0, 1]), merged(1, 0), merged(-1, 2)]);
    builder.plan.steps.extend([Step::Kernel(launch), Step::Free(source)]);
    builder.result(out);
    let value = |p: &Vec<u64>| {
        (3 * p[0] + p[1] + 100 * (3 * p[0] + 2 - p[1]) + 10_000 * (p[0] + 50 * p[1])) as f64
    };
    assert_eq!(
        numbers(&builder.run(&[mix::<0>]).results[0]),
        points(&[4, 3]).iter().map(value).collect::<Vec<_>>()
    );
}

/// Reduces the extents of its calls, in order, into a number that tells any two cuttings apart.
unsafe extern "C" fn record_cuts(words: *const i64, _: *mut Fault) {
    // SAFETY: the runtime vouches for the words and for the elements that they describe.
    unsafe {
        let call = Call::new(words, 1, &[0, 0]);
        let out = call.element(0, &[0]);
        *out =
            call.points().len() as i64 + if call.words[Slots::FIRST] == 0 { 10 * *out } else { 0 };
    }
}

#[test]
fn replicas_cut_a_reduction_alike_whatever_their_halos_hold() {
    let mut builder = Builder::new(&mesh([2, 1], 1));
    let param = builder.param(DType::I64, &[over(9, &[])], &[0.0; 9]);
    let halo = Some(Halo { lo: -1, hi: 2, wrap: false });
    let source = builder.placed(param, &[AxisSharding { halo, ..over(9, &[0]) }]);
    let out = builder.allocate(DType::I64, &[]);
    builder.consume(source, |exchange| {
        let read = Access { exchange, ..along(source, &[0]) };
        let launch = launch(0, &[over(9, &[])], vec![along(out, &[]), read]);
        Step::Kernel(Launch {
            roles: vec![Role::Reduced].into(),
            accesses: vec![
                Access { mode: Mode::Reduce(ReduceOp::Sum), ..launch.accesses[0].clone() },
                launch.accesses[1].clone(),
            ],
            ..launch
        })
    });
    builder.result(out);
    assert_eq!(numbers(&builder.run(&[record_cuts]).results[0]), [333.0]);
}
