//! The kernels that do on a GPU what the runtime's own loops do on a CPU.

use crate::kernel::{Dim, Effect, Instr, Kernel, Operand, Role, Stride};
use crate::plan::{FftKind, Plan, Step, Transform};
use crate::{DType, Elementwise, Encoding, ReduceOp, Scalar};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// Every helper has this many dimensions, and [small](Operand::small) operands.
pub const HELPER_DIMS: usize = 4;
/// A helper takes a box in parts whose elements are less than so many bytes apart.
pub const HELPER_REACH: i64 = i32::MAX as i64;
/// The most parts that one kernel reduces.
const MOST_PARTS: usize = 8;

/// A kernel that writes its first operand, from that or from the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Helper {
    /// Copies, transposes, packs and unpacks. If `dense`, both sides are contiguous along the last
    /// dimension.
    Copy { dtype: DType, dense: bool },
    /// Reduces so many parts, in their order. The first may be the target.
    Reduction { dtype: DType, reduce_op: ReduceOp, parts: usize },
    /// Stores what reducing nothing gives.
    Fill { dtype: DType, reduce_op: ReduceOp },
    /// Divides contiguous reals in place, as cuFFT leaves inverse transforms unscaled.
    Scale { dtype: DType, divisor: u64 },
    /// The mean of a mode and the conjugate of its opposite, as cuFFT needs symmetric modes to give reals.
    Symmetrize { dtype: DType },
}

impl Helper {
    /// Dtypes of one width share a copy.
    pub fn copy(dtype: DType, dense: bool) -> Helper {
        let dtype = DType::from_encoding(Encoding::Unsigned(dtype.bytes())).unwrap_or(dtype);
        Helper::Copy { dtype, dense }
    }

    /// Its dtype may be narrower than the given one, whose bits it then joins piece by piece.
    pub fn fold(dtype: DType, reduce_op: ReduceOp, parts: usize) -> Helper {
        let (dtype, reduce_op) = match (dtype, reduce_op) {
            (DType::Bool, ReduceOp::Sum | ReduceOp::Max | ReduceOp::Or) => (dtype, ReduceOp::Or),
            (DType::Bool, _) => (dtype, ReduceOp::And),
            (_, ReduceOp::Or) if dtype.is_narrow() => (dtype.unsigned(), reduce_op),
            (_, ReduceOp::Or) => (DType::U32, reduce_op),
            _ => (dtype, reduce_op),
        };
        Helper::Reduction { dtype, reduce_op, parts }
    }

    /// Beside a fold of two parts, a copy from this buffer has one of so many.
    pub fn parts_at_once(plan: &Plan, buffer: usize) -> usize {
        let partial = plan.buffers[buffer].layout.partial.as_ref();
        partial.map_or(0, |parts| plan.mesh.extent(&parts.mesh)).clamp(2, MOST_PARTS)
    }

    /// Whether its operands must be contiguous along the last dimension.
    pub fn is_dense(self) -> bool {
        matches!(self, Helper::Copy { dense: true, .. } | Helper::Scale { .. })
    }

    /// Whether a plan may run it on many boxes at once.
    pub fn meets_boxes(self, plan: &Plan) -> bool {
        let last = plan.mesh.devices() - 1;
        let is_large =
            || plan.buffers.iter().any(|it| it.bytes(&plan.mesh, last) >= HELPER_REACH as u64);
        match self {
            Helper::Copy { .. } | Helper::Reduction { parts: 2, .. } if last > 0 => true,
            Helper::Symmetrize { .. } => true,
            _ => is_large(),
        }
    }

    /// What must follow a transform, if it has inverse stages.
    pub fn scale(plan: &Plan, transform: &Transform) -> Option<Helper> {
        let target = &plan.buffers[transform.target];
        let is_inverse = |kind| matches!(kind, FftKind::Inverse | FftKind::RealInverse);
        let inverse = transform.stages.iter().filter(|stage| is_inverse(stage.1));
        let divisor = inverse.map(|stage| target.layout.shardings[stage.0].size).product();
        (divisor > 1).then_some(Helper::Scale { dtype: target.dtype.real(), divisor })
    }

    /// Of its operands.
    pub fn dtype(self) -> DType {
        let (Helper::Copy { dtype, .. }
        | Helper::Reduction { dtype, .. }
        | Helper::Fill { dtype, .. }
        | Helper::Scale { dtype, .. }
        | Helper::Symmetrize { dtype }) = self;
        dtype
    }

    /// All that any device may need to run a plan.
    pub fn all_for(plan: &Plan) -> Vec<Helper> {
        let mut needed = BTreeSet::new();
        // An argument may need resharding.
        needed.extend(plan.params.iter().flat_map(|port| copies(plan, port.buffer)));
        collect(plan, &plan.steps, &mut needed);
        needed.into_iter().collect()
    }

    pub fn kernel(self) -> Kernel {
        let load = |operand| Instr::Load { operand, indices: Default::default() };
        let apply = |op, args: &[u32]| Instr::Apply { op, args: args.iter().copied().collect() };
        let (operands, body) = match self {
            Helper::Copy { .. } => (2, vec![load(1)]),
            Helper::Reduction { reduce_op, parts, .. } => {
                let mut body = vec![load(1)];
                for part in 2..=parts {
                    let total = body.len() as u32 - 1;
                    body.extend([load(part), apply(reduce_op.elementwise(), &[total, total + 1])]);
                }
                (1 + parts, body)
            }
            Helper::Fill { dtype, reduce_op } => (1, vec![Instr::Const(reduce_op.identity(dtype))]),
            Helper::Scale { dtype, divisor } => {
                let factor = Instr::Const(Scalar::float(dtype, 1.0 / divisor as f64));
                (1, vec![load(0), factor, apply(Elementwise::Mul, &[0, 1])])
            }
            Helper::Symmetrize { dtype } => {
                let sum = [apply(Elementwise::Conj, &[1]), apply(Elementwise::Add, &[0, 2])];
                let half =
                    [Instr::Const(Scalar::float(dtype, 0.5)), apply(Elementwise::Mul, &[3, 4])];
                (3, [[load(1), load(2)], sum, half].concat())
            }
        };
        let stride = |dim| match self.is_dense() && dim + 1 == HELPER_DIMS {
            true => Stride::Fixed(1),
            false => Stride::Given,
        };
        let operand = Operand {
            dtype: self.dtype(),
            strides: (0..HELPER_DIMS).map(stride).collect(),
            indexed: Default::default(),
            optional: false,
            small: true,
            streams: false,
            component: None,
        };
        Kernel {
            dims: [Dim { role: Role::Parallel, fixed: None }; HELPER_DIMS].into(),
            operands: vec![operand; operands],
            effects: vec![Effect::Store { operand: 0, value: body.len() as u32 - 1 }],
            body,
            ..Kernel::default()
        }
    }
}

fn copies(plan: &Plan, buffer: usize) -> [Helper; 2] {
    [false, true].map(|dense| Helper::copy(plan.buffers[buffer].dtype, dense))
}

fn collect(plan: &Plan, steps: &[Step], needed: &mut BTreeSet<Helper>) {
    let dtype = |buffer: usize| plan.buffers[buffer].dtype;
    let copies = |buffer| copies(plan, buffer);
    for step in steps {
        match step {
            Step::Fetch(exchange) => needed.extend(copies(plan.exchanges[*exchange].buffer)),
            Step::Copy { source, target } => {
                needed.extend(copies(*target));
                let parts = plan.buffers[source.buffer].layout.partial.as_ref();
                if let Some(parts) = parts.filter(|_| source.exchange.is_some()) {
                    let (dtype, reduce_op) = (dtype(*target), parts.reduce_op);
                    needed.extend([
                        Helper::fold(dtype, reduce_op, 2),
                        Helper::fold(dtype, reduce_op, Helper::parts_at_once(plan, source.buffer)),
                        Helper::Fill { dtype, reduce_op },
                    ]);
                }
            }
            Step::Kernel(launch) => {
                needed.extend(launch.reductions().map(|(operand, reduce_op)| Helper::Fill {
                    dtype: dtype(launch.accesses[operand].buffer),
                    reduce_op,
                }));
            }
            Step::Library(call) if let Some(transform) = &call.transform() => {
                needed.extend([transform.source.buffer, transform.target].map(copies).concat());
                needed.extend(Helper::scale(plan, transform));
                if transform.stages.iter().any(|stage| stage.1 == FftKind::RealInverse) {
                    let (dtype, reduce_op) = (dtype(transform.target), ReduceOp::Sum);
                    needed.insert(Helper::Fill { dtype, reduce_op });
                    let symmetrize = Helper::Symmetrize { dtype: dtype.complex() };
                    needed.extend((transform.stages.len() > 1).then_some(symmetrize));
                }
            }
            Step::Library(call) => {
                needed.extend(call.accesses.iter().flat_map(|it| copies(it.buffer)))
            }
            _ => step.bodies().for_each(|body| collect(plan, body, needed)),
        }
    }
}
