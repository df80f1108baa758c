//! What a back end holds beside the tensors: staged messages, and the work areas of steps.
//!
//! The runtime cuts its exchanges and transforms by these rules, and the forecast counts by them.

use crate::geometry::{Readers, Slicing, Subdomain, held_sides};
use crate::gpu::{Matrices, Matrix, TRANSFORM_BYTES};
use crate::kernel::Role;
use crate::plan::{
    Access, Coord, ExchangeId, FftKind, Launch, LibraryCall, Mode, Pattern, Plan, Routine, Stages,
    Step,
};
use crate::sampled_devices;

/// What a rank receives in one slice of a large exchange, for each of its threads.
pub const RANK_SLICE_BYTES: u64 = 1 << 20;
/// Past this many slices, preparing them would cost more than they save.
const MOST_SLICES: u64 = 256;
/// A rank's slice is made larger where it is shared out among more peers than this.
const PEERS: usize = 4;
/// A halo stays whole up to this many slices, as a stencil hides it better behind its inside.
const HALO_SLICES: u64 = 16;
/// A GPU takes so many slices, which keeps all that it stages under a quarter of a block.
const GPU_SLICES: u64 = 32;
/// A smaller slice wouldn't hide the microseconds that NCCL takes to start.
const LEAST_GPU_SLICE_BYTES: u64 = 16 << 20;
/// About what a thread keeps for the panels of a product, or the lines of a transform.
const THREAD_BYTES: u64 = 1 << 20;

/// What a mesh's devices are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Platform {
    /// They read each other's blocks in place.
    Threads,
    Ranks,
    Gpus,
}

impl Platform {
    /// The slices that are under way at once. A long message takes three messages between its two
    /// ranks, and each rank answers only between slices. A GPU moves them on by itself.
    pub const fn staged_slices(self) -> usize {
        match self {
            Platform::Threads => 0,
            Platform::Ranks => 4,
            Platform::Gpus => 2,
        }
    }

    /// A slice keeps this many neighbours in memory together, and this many lines of a transform.
    pub fn slice_grain(self) -> u64 {
        match self {
            Platform::Threads | Platform::Ranks => 16,
            Platform::Gpus => 4,
        }
    }

    /// How to cut an exchange that brings a device at most `bytes`, into slices of a given or the usual size.
    pub fn slicing(
        self,
        readers: &Readers,
        id: ExchangeId,
        bytes: u64,
        slice_bytes: Option<u64>,
    ) -> Option<Slicing> {
        let (plan, exchange) = (readers.plan(), &readers.plan().exchanges[id]);
        // All GPUs must count as many launches with checks.
        let checks = |step: &Step| matches!(step, Step::Kernel(it) if !it.checks.is_empty());
        let (usual, shares) = match self {
            Platform::Threads => return None,
            Platform::Ranks => (RANK_SLICE_BYTES, plan.mesh.extent(&exchange.mesh).div_ceil(PEERS)),
            Platform::Gpus if readers.of(id).iter().any(|it| checks(it.0)) => return None,
            Platform::Gpus => {
                (bytes.div_ceil(GPU_SLICES).clamp(LEAST_GPU_SLICE_BYTES, TRANSFORM_BYTES), 1)
            }
        };
        let shares = if exchange.pattern == Pattern::Halo { HALO_SLICES } else { shares as u64 };
        let wanted = bytes.div_ceil(slice_bytes.unwrap_or(usual).saturating_mul(shares));
        let allowed = exchange.overlap.slices.filter(|_| wanted > 1)?;
        Some(Slicing { count: allowed.count.min(wanted.min(MOST_SLICES) as usize), ..allowed })
    }

    /// An estimate of the memory in which a device packs and receives the messages of an exchange.
    pub(crate) fn staging_bytes(self, readers: &Readers, id: ExchangeId) -> u64 {
        let (plan, exchange) = (readers.plan(), &readers.plan().exchanges[id]);
        if self == Platform::Threads {
            return 0;
        }
        let most = |subdomain: Subdomain| {
            let devices = sampled_devices(&plan.mesh).into_iter();
            devices.map(|device| readers.bytes_within(id, device, &subdomain)).max().unwrap_or(0)
        };
        let whole = most(Subdomain::All);
        // The last slice is the longest.
        let received = self.slicing(readers, id, whole, None).map_or(whole, |slicing| {
            let staged = self.staged_slices().min(slicing.count) as u64;
            most(Subdomain::Slice(slicing, slicing.count - 1)).saturating_mul(staged)
        });
        let peers = plan.mesh.extent(&exchange.mesh).max(2) as u64 - 1;
        let is_alike = matches!(exchange.pattern, Pattern::AllGather | Pattern::AllReduce);
        received.saturating_add(if is_alike { received / peers } else { received })
    }

    /// An estimate of a step's work area. On a CPU it is for one thread.
    pub(crate) fn work_bytes(self, readers: &Readers, step: &Step, device: usize) -> u64 {
        let plan = readers.plan();
        match (self, step) {
            (Platform::Gpus, Step::Kernel(launch)) => tickets(plan, launch, device),
            (Platform::Gpus, Step::Library(call)) => match &call.routine {
                Routine::Fft(stages) => gpu_transform(readers, call, stages, device),
                Routine::Product => gpu_product(plan, call, device),
                _ => 0,
            },
            (_, Step::Library(call)) => cpu_routine(plan, call, device),
            _ => 0,
        }
    }
}

fn extents(plan: &Plan, call: &LibraryCall, device: usize) -> Vec<u64> {
    held_sides(&call.domain, &plan.mesh, device).iter().map(|side| side.len).collect()
}

fn width(plan: &Plan, access: &Access) -> u64 {
    plan.buffers[access.buffer].dtype.bytes() as u64
}

/// The bytes of a routine's first operand, in its whole box and in the least part that it can take.
fn box_and_part(plan: &Plan, call: &LibraryCall, device: usize) -> [u64; 2] {
    let extents = extents(plan, call, device);
    [true, false].map(|is_all| {
        let dims = (0..extents.len()).filter(|&dim| is_all || !call.may_cut(dim));
        dims.map(|dim| extents[dim]).fold(width(plan, &call.accesses[0]), u64::saturating_mul)
    })
}

fn cpu_routine(plan: &Plan, call: &LibraryCall, device: usize) -> u64 {
    let [all, part] = box_and_part(plan, call, device);
    match call.routine {
        Routine::Product | Routine::GroupedProduct | Routine::GroupedSum => THREAD_BYTES,
        Routine::Fft(_) | Routine::System(_) => part.max(all.min(THREAD_BYTES)),
        // It sorts pairs of a key and a position, from one array into another.
        Routine::Sort(_) => part.saturating_mul(4),
        _ => 0,
    }
}

/// Points that store to the same elements draw a ticket of 8 bytes for each.
fn tickets(plan: &Plan, launch: &Launch, device: usize) -> u64 {
    let is_contested = launch.roles.contains(&Role::Serial) && !launch.only_adds;
    let tables = launch.accesses.iter().filter(|it| is_contested && it.mode == Mode::Update);
    let elements = tables.map(|it| plan.buffers[it.buffer].layout.elements(&plan.mesh, device));
    elements.fold(0, u64::saturating_add).saturating_mul(8)
}

/// cuFFT mostly asks for as much as it transforms at once. What doesn't lie as it needs is copied.
fn gpu_transform(readers: &Readers, call: &LibraryCall, stages: &Stages, device: usize) -> u64 {
    let plan = readers.plan();
    let ([all, part], source) = (box_and_part(plan, call, device), &call.accesses[0]);
    let dims = Vec::from_iter(0..call.domain.len());
    let is_real = |kind| matches!(kind, FftKind::RealForward | FftKind::RealInverse);
    let real = stages.iter().find(|stage| is_real(stage.1));
    let suits = crate::gpu::suits_cufft(
        &dims,
        &Vec::from_iter(stages.iter().map(|stage| stage.0)),
        real.map(|stage| &stage.0),
    );
    let is_plain = source.exchange.is_none() && *source == Access::whole(source.buffer, dims.len());
    let copies = match real {
        None => u64::from(!suits),
        Some((_, FftKind::RealForward)) => u64::from(!is_plain || !suits) + u64::from(!suits),
        Some(_) => 1 + u64::from(!suits),
    };
    let slicing = source
        .exchange
        .and_then(|id| Platform::Gpus.slicing(readers, id, readers.bytes(id, device), None));
    let slice = slicing.map_or(all, |Slicing { dim, count }| {
        let len = extents(plan, call, device)[dim].max(1);
        all / len * len.div_ceil(count as u64)
    });
    slice.min(part.max(TRANSFORM_BYTES)).saturating_mul(1 + copies)
}

/// The operands that aren't matrices as they lie are copied.
fn gpu_product(plan: &Plan, call: &LibraryCall, device: usize) -> u64 {
    let extents = extents(plan, call, device);
    let strides = [0, 1, 2].map(|nth| {
        let (access, mut strides) = (&call.accesses[nth], vec![0i64; extents.len()]);
        let mut stride = width(plan, access) as i64;
        let shardings = &plan.buffers[access.buffer].layout.shardings;
        for (coord, sharding) in access.coords.iter().zip(shardings).rev() {
            if let Coord::Affine { terms, .. } = coord {
                for &(dim, factor) in terms {
                    strides[dim] = strides[dim].wrapping_add(factor.wrapping_mul(stride));
                }
            }
            stride = stride.wrapping_mul(sharding.held(&plan.mesh, device).len as i64);
        }
        strides
    });
    let operands = [0, 1, 2].map(|nth| {
        let width = width(plan, &call.accesses[nth]) as i64;
        Matrix { width, offset: 0, strides: &strides[nth] }
    });
    if extents.contains(&0) { 0 } else { Matrices::new(&extents, operands).copied_bytes() }
}
