//! Kernels: loop nests over strided memory, which the passes write and the code generator reads.
//!
//! A kernel knows nothing of meshes. The runtime cuts its domain into boxes within which every
//! access is one strided piece of memory, and calls it once for each, as [`crate::abi`] says.

mod display;
mod verify;

use crate::{DType, Elementwise, ReduceOp, Scalar, ScatterOp};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// What iterations along a dimension may assume of each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Role {
    /// They write different elements.
    Parallel,
    /// They reduce into one element, or scan.
    Reduced,
    /// They may scatter to the same element, so they run in a fixed order.
    Serial,
}

/// One loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dim {
    pub role: Role,
    /// Set if every call runs from 0 to this extent.
    pub fixed: Option<u64>,
}

/// A distance in elements of the accessed dtype.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stride {
    /// The same in every call; 0 if the access doesn't depend on the dimension.
    Fixed(i64),
    /// Read from the arguments.
    Given,
}

/// An axis of a table along which the kernel computes the position.
///
/// For a global index `i`, the local one is `i - origin`, plus `size` if that is negative. The
/// element is absent unless `0 <= i < size` and the local index is below the held length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IndexedAxis {
    pub size: u64,
    /// Whether the origin is always 0 and the held length `size`.
    pub whole: bool,
    pub stride: Stride,
}

/// A strided piece of memory that the kernel reads or writes. Pieces may alias: one that is
/// written is read, if at all, only in the iteration that writes the same element.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    pub dtype: DType,
    /// One for each dimension.
    pub strides: SmallVec<[Stride; 4]>,
    pub indexed: SmallVec<[IndexedAxis; 2]>,
    /// Whether its pointer may be null, which makes every element absent.
    pub optional: bool,
    /// Whether every offset from its pointer, in bytes, fits an `i32`.
    pub small: bool,
    /// Whether its stores should go past the caches, which could not keep them anyway.
    pub streams: bool,
    pub component: Option<Component>,
}

/// Says that a gathered operand is one of up to four whose elements lie side by side, so that one load
/// can take them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Component {
    /// The operand whose elements come first.
    pub first: usize,
    pub position: usize,
    pub count: usize,
}

/// The position of an instruction in [`Kernel::body`], which stands for its value.
pub type Reg = u32;

/// Computes one element, with no side effect.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Instr {
    Const(Scalar),
    /// The global position along a dimension, wrapped into an integer type.
    Position {
        dim: usize,
        dtype: DType,
    },
    /// Takes an integer of any type for each indexed axis. An absent element reads as zero bits.
    Load {
        operand: usize,
        indices: SmallVec<[Reg; 2]>,
    },
    Apply {
        op: Elementwise,
        args: SmallVec<[Reg; 4]>,
    },
    /// The reduction of `value` along the whole of the last dimension, which is `Reduced` and uncut.
    /// A kernel with one sweeps each row once for each level of them, and has only stores for effects.
    RowReduce {
        value: Reg,
        reduce_op: ReduceOp,
    },
}

impl Instr {
    /// The values that it uses.
    pub fn inputs(&self) -> &[Reg] {
        match self {
            Instr::Const(_) | Instr::Position { .. } => &[],
            Instr::Load { indices, .. } => indices,
            Instr::Apply { args, .. } => args,
            Instr::RowReduce { value, .. } => std::slice::from_ref(value),
        }
    }
}

/// What an iteration does once its whole body is computed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    Store {
        operand: usize,
        value: Reg,
    },
    /// Reduces over the `Reduced` dimensions, on which the operand doesn't depend. A call that isn't
    /// the first for its elements reduces into what they hold.
    Reduce {
        operand: usize,
        value: Reg,
        reduce_op: ReduceOp,
    },
    /// Stores the inclusive running reduction along the one `Reduced` dimension, which a call always
    /// covers whole. `start` doesn't depend on that dimension, and is taken into every result.
    /// All the scans of a kernel run in one direction.
    Scan {
        operand: usize,
        value: Reg,
        start: Option<Reg>,
        reduce_op: ReduceOp,
        reverse: bool,
    },
    /// Stores or reduces, repeats included, and skips absent elements. Strides may be 0 along `Serial`
    /// dimensions.
    Scatter {
        operand: usize,
        indices: SmallVec<[Reg; 2]>,
        value: Reg,
        scatter_op: ScatterOp,
    },
    /// Unless `ok`, reports the integer `value` as a fault of this check, and carries on.
    Check {
        check: u32,
        ok: Reg,
        value: Reg,
    },
}

impl Effect {
    /// The operand that it writes.
    pub fn operand(&self) -> Option<usize> {
        match *self {
            Effect::Store { operand, .. }
            | Effect::Reduce { operand, .. }
            | Effect::Scan { operand, .. }
            | Effect::Scatter { operand, .. } => Some(operand),
            Effect::Check { .. } => None,
        }
    }

    /// The values that it uses.
    pub fn inputs(&self) -> SmallVec<[Reg; 4]> {
        match *self {
            Effect::Store { value, .. } | Effect::Reduce { value, .. } => {
                SmallVec::from_slice(&[value])
            }
            Effect::Scan { value, start, .. } => start.into_iter().chain([value]).collect(),
            Effect::Scatter { ref indices, value, .. } => {
                indices.iter().copied().chain([value]).collect()
            }
            Effect::Check { ok, value, .. } => SmallVec::from_slice(&[ok, value]),
        }
    }
}

/// A loop inside each point of a kernel, which keeps what it carries in registers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Recurrence {
    /// The most times that the body is computed.
    pub iterations: u64,
    /// A carried `bool` that ends the loop once it is false. If it differs between points, the body must
    /// change nothing where it is false, since a point goes on as long as its neighbours do.
    pub condition: Option<Reg>,
    /// Loads that give only the first values, each with the instruction that gives its next one. In
    /// an effect, such a load stands for its last value, and no other instruction may be used.
    pub carried: Vec<(Reg, Reg)>,
}

/// One loop nest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// The outermost first. The last is the one to vectorise. `Reduced` ones are adjacent, with at
    /// most one dimension after them. There may be none at all.
    pub dims: SmallVec<[Dim; 4]>,
    pub operands: Vec<Operand>,
    /// Each instruction uses only earlier ones.
    pub body: Vec<Instr>,
    pub effects: Vec<Effect>,
    pub recurrence: Option<Recurrence>,
    /// If it reduces rows, the most points that one has.
    pub longest_row: u64,
}

impl Kernel {
    pub fn reduces_rows(&self) -> bool {
        self.body.iter().any(|instr| matches!(instr, Instr::RowReduce { .. }))
    }

    /// For each instruction, whether it may change along a dimension.
    pub fn varies_along(&self, dim: usize) -> Vec<bool> {
        let mut varies = Vec::<bool>::with_capacity(self.body.len());
        for instr in &self.body {
            let follows = instr.inputs().iter().any(|&input| varies[input as usize]);
            varies.push(match *instr {
                Instr::Position { dim: own, .. } => own == dim,
                Instr::Load { operand, .. } => {
                    follows || self.operands[operand].strides[dim] != Stride::Fixed(0)
                }
                Instr::RowReduce { .. } => follows && dim + 1 < self.dims.len(),
                Instr::Const(_) | Instr::Apply { .. } => follows,
            });
        }
        varies
    }
}
