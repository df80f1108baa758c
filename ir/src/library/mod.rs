//! The ops that a routine of their own can run. Each member has one file, which says all that the
//! compiler knows of it. `docs/architecture.md` shows how to add one.

mod cholesky;
mod fft;
mod lookup;
mod product;
mod ragged;
mod solve;
mod sort;
mod top_k;
mod tridiagonal;
mod trig;

pub use cholesky::Cholesky;
pub use fft::Fft;
pub use lookup::Lookup;
pub use product::Product;
pub use ragged::Ragged;
pub use solve::Solve;
pub use sort::Sort;
pub use top_k::TopK;
pub use tridiagonal::Tridiagonal;

use crate::diagnostic::{Result, bail};
use crate::interpret::Tensor;
use crate::{Axis, Builder, Node, TensorType, Types, Value};
use axloom_core::DType;
use axloom_core::plan::{Output, Routine, Work};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Library {
    Fft(Fft),
    Product(Product),
    Ragged(Box<Ragged>),
    Sort(Sort),
    TopK(TopK),
    Solve(Solve),
    Cholesky(Cholesky),
    Tridiagonal(Tridiagonal),
    Lookup(Lookup),
    Output(Box<Output>),
}

impl std::ops::Deref for Library {
    type Target = dyn Member;

    fn deref(&self) -> &Self::Target {
        match self {
            Library::Fft(member) => member,
            Library::Product(member) => member,
            Library::Ragged(member) => &**member,
            Library::Sort(member) => member,
            Library::TopK(member) => member,
            Library::Solve(member) => member,
            Library::Cholesky(member) => member,
            Library::Tridiagonal(member) => member,
            Library::Lookup(member) => member,
            Library::Output(member) => &**member,
        }
    }
}

/// What it means to split one of the axes that a member works along. Any other axis may be split
/// freely, and lies alike in all operands that have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AxisRole {
    /// Each device needs the whole axis, whose size may differ between inputs and outputs.
    Whole,
    /// Each device works on its own block, and gets a partial sum.
    Summed,
}

pub trait Member {
    /// What programs, dumps and reports call it.
    fn name(&self) -> &'static str;

    /// The axes that it works along.
    fn axes(&self) -> &[Axis];

    /// The types of its outputs, which all have one shape. `None` if it doesn't take such inputs.
    fn results(&self, inputs: &[&TensorType]) -> std::result::Result<Option<Types>, String>;

    fn axis_role(&self) -> AxisRole;

    /// What its routine spends on each point of its domain, which has all axes of its operands.
    fn work(&self, inputs: &[&TensorType]) -> Work;

    /// Whether to call its routine for such inputs. If not, the planner must have a kernel for it.
    fn is_worth_a_call(&self, _inputs: &[&TensorType]) -> bool {
        true
    }

    /// What runs it, given the dimension of its domain for each axis.
    fn routine(&self, dimension: &dyn Fn(&Axis) -> usize) -> Routine;

    /// The reference interpreter's way to fill `outputs`, which hold zeros.
    fn evaluate(
        &self,
        inputs: &[&Tensor],
        outputs: &mut [Tensor],
    ) -> std::result::Result<(), String>;

    /// Its one output as other ops, if a GPU has no routine for it.
    fn decomposed(&self, _build: &mut Builder, _inputs: &[Value]) -> Result<Option<Value>> {
        Ok(None)
    }

    /// Whether its one output is linear in input `k`. For that it then has [`Member::transpose`], and is its
    /// own forward rule. If not, it has [`Member::tangents`].
    fn is_linear_in(&self, _k: usize) -> bool {
        false
    }

    /// What the cotangent `g` of the output adds to that of input `k`.
    fn transpose(&self, _build: &mut Builder, _node: &Node, _k: usize, _g: Value) -> Result<Value> {
        bail!("`{}` has no gradient", self.name())
    }

    /// What the tangent `t` of input `k` adds to that of each output. It may use only ops that are
    /// linear in `t`, as the reverse gradient is their transpose.
    fn tangents(
        &self,
        _build: &mut Builder,
        _node: &Node,
        _k: usize,
        _t: Value,
    ) -> Result<Vec<Option<Value>>> {
        bail!("`{}` has no derivative", self.name())
    }
}

/// The dtype that some operands share, if systems can be solved in it.
fn system_dtype(inputs: &[&TensorType]) -> Option<DType> {
    let dtype = inputs.first()?.dtype;
    (dtype.is_inexact() && !dtype.is_half() && inputs.iter().all(|it| it.dtype == dtype))
        .then_some(dtype)
}

/// The size of both of these axes of a matrix, if it has them.
fn square_size(
    matrix: &TensorType,
    [i, j]: &[Axis; 2],
) -> std::result::Result<Option<u64>, String> {
    match (matrix.shape.size(i), matrix.shape.size(j)) {
        (Some(rows), Some(columns)) if rows != columns => Err(format!(
            "the matrix is not square: axis `{}` has size {rows}, and `{}` has size {columns}",
            i.written(),
            j.written()
        )),
        (rows, columns) => Ok(rows.and(columns).filter(|_| i != j)),
    }
}

/// The elements of a value at a position that is known only at run time, if it has the axis.
fn pick(build: &mut Builder, a: Value, axis: &Axis, position: Value) -> Result<Value> {
    if build.has(a, axis) {
        build.gather(a, &[axis.clone()][..].into(), &[position])
    } else {
        Ok(a)
    }
}
