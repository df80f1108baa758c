//! How the runtime calls a kernel.

use smallvec::SmallVec;

/// A compiled kernel. It is never called on an empty box.
pub type KernelFn = unsafe extern "C" fn(arguments: *const i64, fault: *mut Fault);

/// The symbol of the kernel at this position in an executable.
pub fn kernel_symbol(index: usize) -> String {
    format!("axloom_kernel_{index}")
}

/// Where a kernel reports a failed check. It leaves an earlier report as it is.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fault {
    /// 0, or one more than the kernel's number for the check.
    pub check: i64,
    /// The value at fault, extended by the signedness of its dtype.
    pub value: i64,
}

/// The position of each argument in a kernel's array of words. Fixed ones have a slot too.
#[derive(Clone, Debug)]
pub struct Slots {
    dims: usize,
    /// Where each operand's words begin, and then where the last one's end.
    operands: SmallVec<[usize; 8]>,
}

impl Slots {
    /// Nonzero if no earlier call has reduced into this call's reduction elements.
    pub const FIRST: usize = 0;

    /// For a kernel with `dims` dimensions, given each operand's number of indexed axes.
    pub fn new(dims: usize, indexed_axes: impl IntoIterator<Item = usize>) -> Slots {
        let mut operands = SmallVec::from_elem(1 + 2 * dims, 1);
        for indexed in indexed_axes {
            operands.push(operands[operands.len() - 1] + 1 + dims + 3 * indexed);
        }
        Slots { dims, operands }
    }

    #[inline]
    pub fn words(&self) -> usize {
        self.operands[self.operands.len() - 1]
    }

    /// The global position of the box's first element.
    #[inline]
    pub fn start(&self, dim: usize) -> usize {
        1 + 2 * dim
    }

    #[inline]
    pub fn extent(&self, dim: usize) -> usize {
        2 + 2 * dim
    }

    /// The address of the box's first element, at local index 0 along indexed axes.
    #[inline]
    pub fn pointer(&self, operand: usize) -> usize {
        self.operands[operand]
    }

    /// In elements.
    pub fn stride(&self, operand: usize, dim: usize) -> usize {
        self.operands[operand] + 1 + dim
    }

    /// The global index of the first element held along an indexed axis.
    pub fn indexed_origin(&self, operand: usize, axis: usize) -> usize {
        self.operands[operand] + 1 + self.dims + 3 * axis
    }

    pub fn indexed_len(&self, operand: usize, axis: usize) -> usize {
        self.indexed_origin(operand, axis) + 1
    }

    /// In elements.
    pub fn indexed_stride(&self, operand: usize, axis: usize) -> usize {
        self.indexed_origin(operand, axis) + 2
    }
}
