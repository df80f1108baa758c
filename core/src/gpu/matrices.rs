//! Sees the operands of a contraction as batches of column-major matrices, which is what cuBLAS takes.

use std::cmp::Reverse;

/// The driver copies a list of so many matrices' addresses without making the host wait.
const MOST_LISTED: u64 = 2048;
/// cuBLAS can't see the addresses in a list, and takes them to be aligned to this.
const LISTED_ALIGNMENT: i64 = 16;

/// An operand in memory. Distances are in bytes.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    /// Of an element.
    pub width: i64,
    pub offset: i64,
    /// One for each dimension of the contraction.
    pub strides: &'a [i64],
}

/// A batch of matrices. Distances are in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Factor {
    /// Whether rows are contiguous, and not columns. A product's never are.
    pub transposed: bool,
    pub leading: i64,
    /// `None` if they aren't evenly spaced, so that their addresses must be listed.
    pub batch_stride: Option<i64>,
}

/// `c = a · b`, where `a` is `m` by `k` and `b` is `k` by `n`.
pub struct Matrices<'a> {
    extents: &'a [u64],
    /// `a`, `b` and `c`.
    operands: [Matrix<'a>; 3],
    /// The position of each of those among the operands that were given.
    pub order: [usize; 3],
    /// The dimensions of `m`, `n`, `k` and the batch, each from the outermost.
    pub dims: [Vec<usize>; 4],
}

impl<'a> Matrices<'a> {
    /// Takes two factors and their product. No extent may be 0.
    pub fn new(extents: &'a [u64], given: [Matrix<'a>; 3]) -> Matrices<'a> {
        let mut dims = Vec::from_iter((0..extents.len()).filter(|&dim| extents[dim] > 1));
        dims.sort_by_key(|&dim| Reverse((given[2].strides[dim], given[0].strides[dim])));
        // cuBLAS writes contiguous columns, so the first factor must have the target's last axis.
        let last = dims.iter().rfind(|&&dim| given[2].strides[dim] != 0);
        let swaps = last.is_some_and(|&last| given[0].strides[last] == 0);
        let order = if swaps { [1, 0, 2] } else { [0, 1, 2] };
        let operands = order.map(|nth| given[nth]);
        let still = |dim: usize| operands.iter().position(|it| it.strides[dim] == 0);
        let dims = [Some(1), Some(0), Some(2), None]
            .map(|operand| dims.iter().copied().filter(|&dim| still(dim) == operand).collect());
        Matrices { extents, operands, order, dims }
    }

    /// `m`, `n`, `k` and the batch.
    pub fn sizes(&self) -> [i64; 4] {
        self.dims.each_ref().map(|dims| self.length(dims))
    }

    /// The dimensions of an operand's batch, of its columns and of its rows.
    pub fn roles(&self, nth: usize) -> [&[usize]; 3] {
        let [m, n, k, batch] = &self.dims;
        [[batch, k, m], [batch, n, k], [batch, n, m]][nth].map(Vec::as_slice)
    }

    /// How each operand lies, or `None` if it must be copied to become [`Matrices::dense`].
    pub fn factors(&self) -> [Option<Factor>; 3] {
        let found = [0, 1, 2].map(|nth| self.factor(nth));
        let is_aligned = |nth: usize| {
            let (Matrix { width, offset, strides }, [batch, columns, rows]) =
                (self.operands[nth], self.roles(nth));
            let steps = match found[nth] {
                Some(_) => batch.iter().map(|&dim| strides[dim]).chain([offset]).collect(),
                None => vec![self.length(columns) * self.length(rows) * width],
            };
            steps.iter().all(|bytes| bytes % LISTED_ALIGNMENT == 0)
        };
        let may_list = self.sizes()[3] as u64 <= MOST_LISTED && (0..3).all(is_aligned);
        found.map(|factor| factor.filter(|it| may_list || it.batch_stride.is_some()))
    }

    /// How a copy of an operand lies, whose dimensions are in the order of its [roles](Matrices::roles).
    pub fn dense(&self, nth: usize) -> Factor {
        let [_, columns, rows] = self.roles(nth).map(|dims| self.length(dims));
        Factor { transposed: false, leading: rows, batch_stride: Some(rows * columns) }
    }

    pub(crate) fn copied_bytes(&self) -> u64 {
        let copied = (0..3).zip(self.factors()).filter(|it| it.1.is_none());
        let bytes = |nth: usize| self.length(&self.roles(nth).concat()) * self.operands[nth].width;
        copied.map(|(nth, _)| bytes(nth) as u64).fold(0, u64::saturating_add)
    }

    fn length(&self, dims: &[usize]) -> i64 {
        dims.iter().fold(1, |length, &dim| length.saturating_mul(self.extents[dim] as i64))
    }

    /// The extent and the stride of some dimensions as one, if they are that regular.
    fn joined(&self, nth: usize, dims: &[usize]) -> Option<(i64, i64)> {
        let Matrix { width, strides, .. } = self.operands[nth];
        let nests = |it: &[usize]| strides[it[0]] == strides[it[1]] * self.extents[it[1]] as i64;
        let stride = dims.last().map_or(0, |&dim| strides[dim] / width);
        dims.windows(2).all(nests).then(|| (self.length(dims), stride))
    }

    fn factor(&self, nth: usize) -> Option<Factor> {
        let [batch, columns, rows] = self.roles(nth).map(|dims| self.joined(nth, dims));
        let (rows, columns) = (rows?, columns?);
        // cuBLAS forbids a stride of 0, even in a batch of one.
        let batch_stride = batch.map(|it| if it.0 == 1 { rows.0 * columns.0 } else { it.1 });
        let laid = |transposed, inner: (i64, i64), outer: (i64, i64)| {
            let leading = if outer.0 == 1 { inner.0 } else { outer.1 };
            let fits = (inner.0 == 1 || inner.1 == 1) && leading >= inner.0;
            fits.then_some(Factor { transposed, leading, batch_stride })
        };
        laid(false, rows, columns).or(laid(true, columns, rows).filter(|_| nth < 2))
    }
}
