//! Steps that hand their work to a routine of the runtime, or of a vendor, instead of to a kernel.
//!
//! Each routine has an arm in each `match` of this file. That is all that the schedule, the verifier,
//! the geometry and the reports know of it.

use super::{
    Access, Buffer, BufferId, Coord, Domain, Mode, Output, Plan, Ragged, Site, System, Trig,
};
use crate::{AxisSharding, DType};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::fmt;
use std::sync::Arc;

/// A kind of 1-D Fourier transform, with NumPy's sign and scaling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum FftKind {
    Forward,
    Inverse,
    /// From `n` reals to `n / 2 + 1` modes.
    RealForward,
    /// From `n / 2 + 1` modes to `n` reals. It ignores the imaginary part of the first mode, and
    /// that of the last if `n` is even.
    RealInverse,
    /// From `n` reals to `n` reals.
    Trig(Trig),
}

impl FftKind {
    pub fn name(self) -> &'static str {
        match self {
            FftKind::Forward => "fft",
            FftKind::Inverse => "ifft",
            FftKind::RealForward => "rfft",
            FftKind::RealInverse => "irfft",
            FftKind::Trig(trig) => trig.name(),
        }
    }

    pub fn is_trig(self) -> bool {
        matches!(self, FftKind::Trig(_))
    }
}

impl fmt::Display for FftKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// What a routine spends on each point of its domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Work {
    /// So many simple operations.
    Operations(u32),
    /// One multiply-add of a matrix product, which has a rate of its own.
    MultiplyAdd,
}

/// Dimensions in the order in which to transform them, each at most once. Only the first may be
/// `RealForward`, and only the last `RealInverse`. If one is a `Trig`, all are.
pub type Stages = SmallVec<[(usize, FftKind); 3]>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Routine {
    /// Fourier transforms from a source to a target, whose axes are the dimensions. A transformed
    /// dimension is whole, and runs over the source's size. The source may have any memory order, and
    /// with an exchange any layout without parts.
    Fft(Stages),
    /// `target = Σ left · right`, over the dimensions that the target lacks, in one float or complex
    /// dtype. A complex one's coordinates have positive factors. At least two of the operands use each
    /// dimension. The factors of an `f32` target may be [narrow](DType::is_narrow).
    Product,
    /// A real product of rows, a table, indices and a target. The table has one indexed axis, with no
    /// halo. The indices pick along that for each row, and one that is outside the device's block gives zeros.
    GroupedProduct,
    /// Its gradient for the table. It takes two factors, indices and such a table, and adds to the matrix that each index picks
    /// the outer product of the factors' rows.
    GroupedSum,
    Sort(Sorting),
    /// The largest elements of a source along `dim`, in descending order along `ranks`, and then the `i32`
    /// position of each. Both dimensions are whole.
    TopK {
        dim: usize,
        ranks: usize,
    },
    System(System),
    /// Takes `i32` positions, and gives the elements of a table that has these bytes. Any other position gives zero.
    Lookup(Arc<[u8]>),
    /// The transport runs it, and not the device. Its domain has no dimensions.
    Ragged(Ragged),
    /// The executor runs it. Its domain has no dimensions either.
    Output(Output),
}

/// A stable sort of a source along a dimension, which is whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sorting {
    pub dim: usize,
    pub descending: bool,
    /// If the elements are known to be small whole numbers, how many bits they have.
    pub bits: Option<u32>,
    /// Whether it writes the sorted elements, and whether it then writes the `i32` position that each came from.
    pub outputs: [bool; 2],
}

/// What the schedule may rely on in a routine.
pub struct Traits {
    /// Whether the bits of its result are the same however its domain is cut.
    pub is_exact_in_parts: bool,
    /// Whether a result may take the storage of an operand that has its dtype, order and layout.
    pub works_in_place: bool,
}

/// A routine, applied to buffers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LibraryCall {
    pub routine: Routine,
    pub domain: Domain,
    /// What it reads, and then what it writes. It fills the whole block of each of those.
    pub accesses: Vec<Access>,
    pub work: Work,
    pub site: Site,
}

impl LibraryCall {
    /// What reports call it, such as `fft z`.
    pub fn describe(&self, plan: &Plan) -> String {
        let target = self.accesses.last().and_then(|target| plan.buffers.get(target.buffer));
        let axes = target.map(Buffer::written_axes).unwrap_or_default();
        let name = |dim: usize| axes.get(dim).map_or("_", String::as_str);
        match &self.routine {
            Routine::Fft(stages) => {
                Vec::from_iter(stages.iter().map(|&(dim, kind)| format!("{kind} {}", name(dim))))
                    .join(", ")
            }
            Routine::Product => "matrix product".to_owned(),
            Routine::GroupedProduct => "indexed matrix product".to_owned(),
            Routine::GroupedSum => "indexed sum of outer products".to_owned(),
            Routine::Sort(_) => "sort".to_owned(),
            Routine::TopK { .. } => "top_k".to_owned(),
            Routine::System(system) => system.name().to_owned(),
            Routine::Lookup(_) => "table".to_owned(),
            Routine::Ragged(_) => "routed exchange".to_owned(),
            Routine::Output(output) => output.name().to_owned(),
        }
    }

    /// Whether it does the same if it is run on parts of a dimension in turn.
    pub fn may_cut(&self, dim: usize) -> bool {
        match &self.routine {
            Routine::Fft(stages) => stages.iter().all(|stage| stage.0 != dim),
            Routine::Product => self.accesses[2].coords.contains(&Coord::along(dim)),
            Routine::GroupedProduct => self.accesses[3].coords.contains(&Coord::along(dim)),
            Routine::Sort(sorting) => sorting.dim != dim,
            Routine::TopK { dim: own, ranks } => ![*own, *ranks].contains(&dim),
            Routine::System(system) => !system.dims().contains(&dim),
            Routine::Lookup(_) => true,
            Routine::GroupedSum | Routine::Ragged(_) | Routine::Output(_) => false,
        }
    }

    pub fn traits(&self) -> Traits {
        match self.routine {
            Routine::Fft(_) => Traits { is_exact_in_parts: true, works_in_place: true },
            Routine::Product
            | Routine::GroupedSum
            | Routine::System(_)
            | Routine::Ragged(_)
            | Routine::Output(_) => Traits { is_exact_in_parts: false, works_in_place: false },
            Routine::GroupedProduct
            | Routine::Sort(_)
            | Routine::TopK { .. }
            | Routine::Lookup(_) => Traits { is_exact_in_parts: true, works_in_place: false },
        }
    }

    /// Checks what the routine relies on. The accesses are known to name buffers and dimensions.
    pub(super) fn verify(&self, plan: &Plan) -> Result<(), String> {
        let modes = Vec::from_iter(self.accesses.iter().map(|access| access.mode));
        match (&self.routine, &modes[..]) {
            (Routine::Fft(_), [Mode::Read, Mode::Write]) => self.verify_fft(plan),
            (Routine::Product, [Mode::Read, Mode::Read, Mode::Write]) => self.verify_product(plan),
            (
                Routine::Sort(sorting),
                [Mode::Read, Mode::Write] | [Mode::Read, Mode::Write, Mode::Write],
            ) => self.verify_sort(plan, sorting),
            (&Routine::TopK { dim, ranks }, [Mode::Read, Mode::Write, Mode::Write]) => {
                let along = |dim| Sorting { dim, descending: true, bits: None, outputs: [true; 2] };
                [dim, ranks].into_iter().try_for_each(|dim| self.verify_sort(plan, &along(dim)))?;
                require!(self.domain[ranks].size <= self.domain[dim].size, "a line is too short");
                Ok(())
            }
            (Routine::System(system), _) => system.verify(plan, self),
            (Routine::Lookup(_), [Mode::Read, Mode::Write]) => {
                let dtype = plan.buffers[self.accesses[0].buffer].dtype;
                require!(dtype == DType::I32, "a table's positions are {dtype}");
                Ok(())
            }
            (Routine::Output(output), _) => output.verify(plan, self),
            (Routine::Ragged(ragged), _) => ragged.verify(plan, self),
            (Routine::GroupedProduct, [Mode::Read, Mode::Read, Mode::Read, Mode::Write])
            | (Routine::GroupedSum, [Mode::Read, Mode::Read, Mode::Read, Mode::Update]) => {
                self.verify_product(plan)
            }
            (routine, _) => {
                Err(format!("{routine:?} doesn't take operands in the modes {modes:?}"))
            }
        }
    }

    fn verify_fft(&self, plan: &Plan) -> Result<(), String> {
        let transform = self.transform().expect("the routine is an FFT");
        let Transform { source, target, stages } = &transform;
        let (from, to) = (&plan.buffers[source.buffer], &plan.buffers[*target]);
        let (mut sizes, mut dtype) = (super::verify::source_sizes(source, from, to)?, from.dtype);
        require!(!stages.is_empty(), "a transform has no stage");
        for (index, &(axis, kind)) in stages.iter().enumerate() {
            let sharding =
                to.layout.shardings.get(axis).ok_or(format!("b{target} has no axis {axis}"))?;
            let name = &to.axes[axis];
            require!(plan.mesh.extent(&sharding.mesh) == 1, "`{name}` is transformed while split");
            require!(stages[..index].iter().all(|stage| stage.0 != axis), "`{name}` is done twice");
            let fits = match kind {
                FftKind::RealForward => dtype.is_float() && index == 0,
                FftKind::Trig(trig) => {
                    let is_known =
                        (1..=4).contains(&trig.kind) && sharding.size >= trig.least_len();
                    dtype.is_float() && stages[0].1.is_trig() && is_known
                }
                _ => dtype.is_complex(),
            };
            require!(fits && !dtype.is_half(), "{kind} of `{name}` is given {dtype}");
            let gives_reals = kind == FftKind::RealInverse || kind.is_trig();
            dtype = if gives_reals { dtype.real() } else { dtype.complex() };
            match kind {
                FftKind::RealForward => sizes[axis] = sizes[axis] / 2 + 1,
                FftKind::RealInverse if sizes[axis] == sharding.size / 2 + 1 => {
                    sizes[axis] = sharding.size
                }
                FftKind::RealInverse => {
                    return Err(format!("`{name}` has the wrong number of modes"));
                }
                FftKind::Forward | FftKind::Inverse | FftKind::Trig(_) => {}
            }
        }
        require!(dtype == to.dtype, "the transform gives {dtype}, but b{target} is {}", to.dtype);
        let fits = to.layout.shardings.iter().map(|sharding| sharding.size).eq(sizes);
        require!(fits, "the transform gives other sizes than b{target} has");
        require!(
            transform.into_call(plan, self.work, self.site.clone()) == *self,
            "the domain isn't the source's"
        );
        Ok(())
    }

    fn verify_product(&self, plan: &Plan) -> Result<(), String> {
        require!(
            self.domain.iter().all(|sharding| sharding.halo.is_none()),
            "the domain has a halo"
        );
        let dtype = plan.buffers[self.accesses[self.accesses.len() - 1].buffer].dtype;
        let is_grouped = self.routine != Routine::Product;
        let table = if self.routine == Routine::GroupedSum { 3 } else { 1 };
        require!(
            !dtype.is_half() && if is_grouped { dtype.is_float() } else { dtype.is_inexact() },
            "a product is in {dtype}"
        );
        for (position, Access { buffer, coords, .. }) in self.accesses.iter().enumerate() {
            let Buffer { dtype: own, layout, .. } = &plan.buffers[*buffer];
            let is_widened = dtype == DType::F32 && own.is_narrow();
            let is_typed = if is_grouped && position == 2 {
                own.is_integer()
            } else {
                *own == dtype || is_widened
            };
            require!(is_typed, "b{buffer} is {own}, in a product of {dtype}");
            let mut indexed = 0;
            for (coord, sharding) in coords.iter().zip(&layout.shardings) {
                let fits = match coord {
                    Coord::Affine { terms, .. } => {
                        dtype.is_float() || terms.iter().all(|term| term.1 > 0)
                    }
                    Coord::Indexed => sharding.halo.is_none(),
                    Coord::Near { .. } => false,
                };
                require!(fits, "b{buffer} has a coordinate unfit for a product");
                indexed += usize::from(*coord == Coord::Indexed);
            }
            require!(
                indexed == usize::from(is_grouped && position == table),
                "b{buffer} has {indexed} indexed axes"
            );
        }
        Ok(())
    }

    fn verify_sort(
        &self,
        plan: &Plan,
        &Sorting { dim, outputs, .. }: &Sorting,
    ) -> Result<(), String> {
        let dtypes = Vec::from_iter(self.accesses.iter().map(|it| plan.buffers[it.buffer].dtype));
        let wanted = [dtypes[0], DType::I32].into_iter().zip(outputs).filter(|it| it.1);
        let is_typed =
            !dtypes[0].is_complex() && wanted.map(|it| it.0).eq(dtypes[1..].iter().copied());
        require!(is_typed, "a sort has the dtypes {dtypes:?}");
        require!(
            self.domain.get(dim).is_some_and(AxisSharding::is_whole),
            "a sorted axis is split"
        );
        Ok(())
    }

    /// Its operands by name, if it is an FFT.
    pub fn transform(&self) -> Option<Transform> {
        let (Routine::Fft(stages), [source, target]) = (&self.routine, &self.accesses[..]) else {
            return None;
        };
        Some(Transform { source: source.clone(), target: target.buffer, stages: stages.clone() })
    }
}

/// The operands of [`Routine::Fft`].
#[derive(Clone, Debug, PartialEq)]
pub struct Transform {
    pub source: Access,
    pub target: BufferId,
    pub stages: Stages,
}

impl Transform {
    /// The box of the source that it reads, along the target's axes.
    pub fn domain(&self, plan: &Plan) -> Domain {
        let mut domain = Domain::from(&plan.buffers[self.target].layout.shardings[..]);
        for (coord, sharding) in
            self.source.coords.iter().zip(&plan.buffers[self.source.buffer].layout.shardings)
        {
            let is_transformed = |dim: &usize| self.stages.iter().any(|stage| stage.0 == *dim);
            // A transform to no points reads nothing.
            if let Some(dim) =
                coord.dimension().filter(is_transformed).filter(|&dim| domain[dim].size > 0)
            {
                domain[dim] = AxisSharding::whole(sharding.size);
            }
        }
        domain
    }

    pub fn into_call(self, plan: &Plan, work: Work, site: Site) -> LibraryCall {
        let domain = self.domain(plan);
        let target = Access { mode: Mode::Write, ..Access::whole(self.target, domain.len()) };
        LibraryCall {
            routine: Routine::Fft(self.stages),
            domain,
            accesses: vec![self.source, target],
            work,
            site,
        }
    }
}
