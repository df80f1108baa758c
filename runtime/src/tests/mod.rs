//! Runs hand-built plans, and holds them to naive loops and to the forecast.

mod calls;
mod contract;
mod copy;
pub(crate) mod fft;
mod launch;
mod layers;
#[cfg(feature = "mpi")]
mod mpi;

use crate::kernels::Kernels;
use crate::{Array, ArrayType, Loaded, Mesh, Outcome};
use axloom_core::abi::KernelFn;
use axloom_core::geometry::Slicing;
use axloom_core::plan::*;
use axloom_core::{
    AxisSharding, BlockBounds, DType, Halo, Layout, MeshAxes, MeshShape, Scalar, forecast,
};

/// SplitMix64.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (z ^ (z >> 31)) % bound
    }

    fn between(&mut self, least: i64, most: i64) -> i64 {
        least + self.below((most - least + 1) as u64) as i64
    }

    fn chance(&mut self, one_in: u64) -> bool {
        self.below(one_in) == 0
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len() as u64) as usize]
    }

    fn order(&mut self, rank: usize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..rank).collect();
        (1..rank).for_each(|i| order.swap(i, self.below(i as u64 + 1) as usize));
        order
    }

    fn mesh(&mut self) -> Mesh {
        #[cfg(feature = "mpi")]
        if crate::is_launched() {
            let shape = shape(self.pick(&[[2, 2], [2, 2], [4, 1]]));
            return Mesh::on_ranks(&crate::Ranks::world().unwrap(), shape).unwrap();
        }
        let sizes = self.pick(&[[1, 1], [2, 1], [2, 2], [3, 2], [2, 4], [5, 1]]);
        mesh(sizes, 1 + self.below(2) as usize)
    }

    /// Puts each mesh axis on one of the axes that `may_split`, or on none.
    fn shardings(&mut self, sizes: &[u64], may_split: impl Fn(usize) -> bool) -> Vec<AxisSharding> {
        let mut shardings: Vec<AxisSharding> =
            sizes.iter().map(|&size| AxisSharding::whole(size)).collect();
        for mesh_axis in self.order(2) {
            let axis = self.below(sizes.len() as u64 + 1) as usize;
            if axis < sizes.len() && may_split(axis) {
                shardings[axis].mesh.push(mesh_axis as u8);
            }
        }
        shardings
    }

    /// Gives some split axes borrowed edges, and some a halo.
    fn disturb(&mut self, shardings: &mut [AxisSharding], halos: bool) {
        for sharding in shardings.iter_mut().filter(|sharding| !sharding.is_whole()) {
            let (of, add) = (self.below(2 * sharding.size + 2), self.between(-2, 2));
            sharding.bounds = self.chance(3).then(|| BlockBounds {
                of,
                mul: 1 + self.below(2),
                add,
                div: 1 + self.below(3),
            });
            let halo =
                Halo { lo: self.between(-4, 0), hi: self.between(0, 4), wrap: self.chance(2) };
            sharding.halo = (halos && self.chance(2)).then_some(halo);
        }
    }
}

/// Fewer on ranks, which share the cores and meet at every turn.
fn seeds(count: u64) -> std::ops::Range<u64> {
    0..if crate::is_launched() { count / 5 } else { count }
}

fn shape([a, b]: [usize; 2]) -> MeshShape {
    MeshShape::new(vec![("a".to_owned(), a), ("b".to_owned(), b)]).unwrap()
}

fn mesh(sizes: [usize; 2], threads: usize) -> Mesh {
    Mesh::with_threads(shape(sizes), threads).unwrap()
}

fn over(size: u64, mesh: &[u8]) -> AxisSharding {
    AxisSharding::over(size, mesh.into())
}

/// Every point below `sizes`, in row-major order.
fn points(sizes: &[u64]) -> Vec<Vec<u64>> {
    sizes.iter().fold(vec![vec![]], |points, &size| {
        points.iter().flat_map(|point| (0..size).map(move |i| [point, &[i][..]].concat())).collect()
    })
}

fn flat(point: &[u64], sizes: &[u64]) -> usize {
    point.iter().zip(sizes).fold(0, |index, (i, size)| index * size + i) as usize
}

fn permuted<T: Clone>(items: &[T], order: &[usize]) -> Vec<T> {
    order.iter().map(|&index| items[index].clone()).collect()
}

fn devices(mesh: &Mesh) -> std::ops::Range<usize> {
    0..mesh.shape().devices()
}

fn holds(shardings: &[AxisSharding], mesh: &Mesh, device: usize, point: &[u64]) -> bool {
    shardings.iter().zip(point).all(|(sharding, position)| {
        let held = sharding.held(mesh.shape(), device);
        (0..held.len).any(|i| (held.origin + i) % sharding.size == *position)
    })
}

/// The bytes of some numbers in a dtype, of which a complex one takes two for an element.
fn encode(dtype: DType, numbers: &[f64]) -> Vec<u8> {
    let bytes = |&number: &f64| match dtype.real() {
        real if real.is_float() => Scalar::float(real, number).to_bytes(),
        real => Scalar::int(real, number as i128).to_bytes(),
    };
    numbers.iter().flat_map(bytes).collect()
}

/// An array's numbers. Its replicas must agree bit for bit.
fn numbers(array: &Array) -> Vec<f64> {
    let whole = array.to_host().unwrap().bytes;
    let again = Array::from_bytes(array.mesh(), array.ty().clone(), &whole).unwrap();
    assert!(array.blocks().eq(again.blocks()), "replicas differ");
    let real = array.dtype().real();
    let number = |bytes: &[u8]| match Scalar::from_bytes(real, bytes).as_int() {
        // The tests' unsigned numbers stand for signed ones.
        Some(whole) => (whole << (128 - 8 * bytes.len()) >> (128 - 8 * bytes.len())) as f64,
        None => Scalar::from_bytes(real, bytes).parts().0,
    };
    whole.chunks(real.bytes()).map(number).collect()
}

fn along(buffer: BufferId, dims: &[usize]) -> Access {
    Access::read(buffer, dims.iter().copied().map(Coord::along))
}

fn written(buffer: BufferId, dims: &[usize], mode: Mode) -> Access {
    Access { mode, ..along(buffer, dims) }
}

/// A plan in the making, with its arguments.
struct Builder {
    mesh: Mesh,
    plan: Plan,
    arguments: Vec<Array>,
}

impl Builder {
    fn new(mesh: &Mesh) -> Builder {
        let plan = Plan { name: "f".into(), mesh: mesh.shape().clone(), ..Plan::default() };
        Builder { mesh: mesh.clone(), plan, arguments: vec![] }
    }

    fn buffer(&mut self, dtype: DType, shardings: &[AxisSharding]) -> BufferId {
        let axes =
            ["x", "y", "z", "w"][..shardings.len()].iter().map(|&name| name.to_owned()).collect();
        let layout = Layout { shardings: shardings.into(), partial: None };
        self.plan.buffers.push(Buffer { label: "t".to_owned(), dtype, axes, layout });
        self.plan.buffers.len() - 1
    }

    fn param(&mut self, dtype: DType, shardings: &[AxisSharding], numbers: &[f64]) -> BufferId {
        let buffer = self.buffer(dtype, shardings);
        self.plan.params.push(Port { name: format!("p{buffer}"), buffer, donated: false });
        let ty = ArrayType::of(&self.plan.buffers[buffer]);
        self.arguments.push(Array::from_bytes(&self.mesh, ty, &encode(dtype, numbers)).unwrap());
        buffer
    }

    fn allocate(&mut self, dtype: DType, shardings: &[AxisSharding]) -> BufferId {
        let buffer = self.buffer(dtype, shardings);
        self.plan.steps.push(Step::Allocate { buffer, reuse: None });
        buffer
    }

    /// Adds the step that `reader` makes, between the fetch of a buffer and its release and end.
    fn consume(&mut self, buffer: BufferId, reader: impl FnOnce(Option<ExchangeId>) -> Step) {
        let (id, site, reason) = (self.plan.exchanges.len(), Site::default(), String::new());
        let (pattern, mesh) = (Pattern::AllToAll, MeshAxes::from_slice(&[0, 1]));
        let step = reader(Some(id));
        let mut readers = step.accesses().iter().filter(|access| access.exchange.is_some());
        let only = readers.next().filter(|_| readers.next().is_none());
        let slices = only.and_then(|access| {
            Slicing::best(
                &Slicing::options(&self.plan, &step, access, axloom_core::Platform::Ranks),
                8,
            )
        });
        let overlap = Overlap { slices, interior_first: true };
        self.plan.exchanges.push(Exchange {
            buffer,
            pattern,
            mesh,
            site,
            reason,
            seconds: 0.0,
            overlap,
        });
        self.plan.steps.extend([Step::Fetch(id), step, Step::Release(id), Step::Free(buffer)]);
    }

    /// Copies a buffer, whose axes become the new one's `dims`, and frees it.
    fn moved(&mut self, from: BufferId, dims: &[usize], shardings: &[AxisSharding]) -> BufferId {
        let target = self.allocate(self.plan.buffers[from].dtype, shardings);
        self.consume(from, |exchange| Step::Copy {
            source: Access { exchange, ..along(from, dims) },
            target,
        });
        target
    }

    fn placed(&mut self, from: BufferId, shardings: &[AxisSharding]) -> BufferId {
        self.moved(from, &(0..shardings.len()).collect::<Vec<_>>(), shardings)
    }

    fn result(&mut self, buffer: BufferId) {
        self.plan.results.push(Port { name: format!("r{buffer}"), buffer, donated: false });
    }

    /// Makes a replicated copy of a buffer a result.
    fn gathered(&mut self, from: BufferId) {
        let shardings = self.plan.buffers[from]
            .layout
            .shardings
            .iter()
            .map(|sharding| AxisSharding::whole(sharding.size));
        let whole = self.placed(from, &shardings.collect::<Vec<_>>());
        self.result(whole);
    }

    fn load(&self, kernels: &[KernelFn]) -> crate::Result<Loaded> {
        Loaded::with_kernels(&self.mesh, self.plan.clone(), Kernels::of(kernels))
    }

    /// Calls it, and checks that it measures what was forecast.
    fn run(self, kernels: &[KernelFn]) -> Outcome {
        let loaded = self.load(kernels).unwrap_or_else(|error| panic!("{error}\n{}", self.plan));
        let outcome = loaded.call(self.arguments).unwrap();
        let (stats, predicted) = (&outcome.stats, forecast(&self.plan));
        assert_eq!(
            (stats.bytes_received, stats.peak_bytes, &stats.collectives),
            (predicted.bytes_received, predicted.peak_bytes, &predicted.collectives),
            "{}",
            self.plan,
        );
        outcome
    }
}

/// Small whole numbers, whose sums and products are exact in every dtype.
fn random_numbers(random: &mut Random, dtype: DType, sizes: &[u64]) -> Vec<f64> {
    let count = sizes.iter().product::<u64>() * if dtype.is_complex() { 2 } else { 1 };
    let (least, most) = match dtype {
        DType::Bool => (0, 1),
        DType::U32 | DType::U64 => (0, 9),
        _ => (-9, 9),
    };
    (0..count).map(|_| random.between(least, most) as f64).collect()
}
