//! The ops of the global IR, and the type that each gives.

use crate::diagnostic::Span;
use crate::library::{Fft, Library, Product, Ragged};
use crate::{Axes, Axis, Shape, TensorType, Types};
use axloom_core::plan::{CheckKind, Output, Tally};
use axloom_core::{DType, Elementwise, MeshAxes, ReduceOp, Scalar, ScatterOp};

/// A static reading of one axis: `out[i] = in[start + step · i]`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reindex {
    pub axis: Axis,
    pub start: i64,
    /// Not 0.
    pub step: i64,
    /// The new size, or `None` to read at `start` alone, which is in range, and drop the axis.
    pub size: Option<u64>,
    /// Whether a position past an end goes round; if not, it reads as zero.
    pub wrap: bool,
}

/// How often a loop runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TripCount {
    Fixed(u64),
    /// For as long as the first carried value, a `bool` scalar, holds.
    While,
    /// As `While`, where the total is known.
    Counted(Tally),
}

impl TripCount {
    pub fn has_condition(self) -> bool {
        !matches!(self, TripCount::Fixed(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Direction {
    /// From the sources' tangents to those of the results, as `jvp` goes.
    Forward,
    /// From the results' cotangents to those of the sources, as `grad` and `vjp` go.
    Reverse,
}

/// A derivative of some earlier values with respect to others, its sources.
///
/// Its node takes `seeds` values, then a tangent or cotangent that broadcasts with each, and then
/// the values at the other end. It has an output of the same type for each of those.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Derivative {
    pub direction: Direction,
    pub seeds: usize,
    pub span: Span,
}

/// Where a gradient comes from a helper's `#[vjp]`.
///
/// Its node takes the helper's arguments, and then its results, which it gives back.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rule {
    pub helper: String,
    /// The front end's number for the call.
    pub call: usize,
    pub arguments: usize,
}

/// What a node does. Inputs match by axis name, and broadcast. Only `Check` and outputs can fail.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Op {
    Const(Scalar),
    /// 0, 1, 2, … along one axis, in an integer type.
    Iota {
        axis: Axis,
        size: u64,
        dtype: DType,
    },
    Map(Elementwise),
    /// Its first input, an integer tensor; an error if an element fails. A second input, of `bool`,
    /// limits the check to where that holds, and broadcasts with the first. Elsewhere the elements
    /// may have any value.
    Check(CheckKind),
    /// Adds axes that the input lacks.
    Broadcast(Shape),
    /// From and to, all at once. With no pairs it is a copy that gradients can tell apart.
    Rename(Vec<(Axis, Axis)>),
    /// Slices, static indices, rolls, flips and zero padding, on distinct axes.
    Window(Vec<Reindex>),
    /// Row-major: `axis = outer · size(inner) + inner`.
    Split {
        axis: Axis,
        outer: (Axis, u64),
        inner: (Axis, u64),
    },
    /// The inverse of `Split`.
    Merge {
        outer: Axis,
        inner: Axis,
        axis: Axis,
    },
    Reduce {
        reduce_op: ReduceOp,
        axes: Axes,
    },
    /// The inclusive running reduction, from the end if `reverse`.
    Scan {
        axis: Axis,
        reduce_op: ReduceOp,
        reverse: bool,
    },
    /// An op that a routine of its own can run, such as an FFT.
    Library(Library),
    /// Takes a table, then integer indices for each of these axes. The result has the table's
    /// other axes and those of the indices. An index out of range reads zero.
    Gather(Axes),
    /// Takes a table, indices as `Gather` does, and last an update that broadcasts to what that
    /// would give. The result has the table's type. An index out of range writes nothing.
    Scatter {
        axes: Axes,
        scatter_op: ScatterOp,
    },
    /// Its input, with these axes on these mesh axes.
    Shard(Vec<(Axis, MeshAxes)>),
    /// Its inputs, its body's parameters and results, and its outputs are the carried values.
    Loop(TripCount),
    /// Takes a `bool` scalar. Its outputs are the results of the block that runs.
    Branch,
    /// A call of the helper with this name. Its block is the helper's body, for these arguments.
    Call(String),
    Derivative(Derivative),
    Rule(Rule),
}

impl Op {
    pub fn product(summed: Axes) -> Op {
        Op::Library(Library::Product(Product { summed, widens: false }))
    }

    pub fn cumsum(axis: &Axis) -> Op {
        Op::Scan { axis: axis.clone(), reduce_op: ReduceOp::Sum, reverse: false }
    }

    pub fn fft(fft: Fft) -> Op {
        Op::Library(Library::Fft(fft))
    }

    /// The axes that it sums over, if it is a product.
    pub fn as_product(&self) -> Option<&Axes> {
        if let Op::Library(Library::Product(product)) = self { Some(&product.summed) } else { None }
    }

    pub fn as_fft(&self) -> Option<&Fft> {
        if let Op::Library(Library::Fft(fft)) = self { Some(fft) } else { None }
    }

    pub fn as_ragged(&self) -> Option<&Ragged> {
        if let Op::Library(Library::Ragged(ragged)) = self { Some(ragged) } else { None }
    }

    pub fn as_output(&self) -> Option<&Output> {
        if let Op::Library(Library::Output(output)) = self { Some(output) } else { None }
    }

    /// The axes that it takes away, if it is a reduction or a product.
    pub fn reduced_axes(&self) -> Option<&Axes> {
        if let Op::Reduce { axes, .. } = self { Some(axes) } else { self.as_product() }
    }

    /// The types of its outputs, or what is wrong with the inputs. Not for ops that have blocks.
    pub fn results(&self, inputs: &[&TensorType]) -> Result<Types, String> {
        match self {
            Op::Library(member) => member.results(inputs)?.ok_or_else(|| self.refusal(inputs)),
            Op::Derivative(Derivative { seeds, .. }) => {
                let wanted = inputs.get(2 * seeds..).ok_or_else(|| self.refusal(inputs))?;
                Ok(wanted.iter().copied().cloned().collect())
            }
            Op::Rule(Rule { arguments, .. }) => {
                Ok(inputs.iter().skip(*arguments).copied().cloned().collect())
            }
            _ => Ok([self.result(inputs)?].into()),
        }
    }

    fn refusal(&self, inputs: &[&TensorType]) -> String {
        format!("{self:?} does not take ({})", crate::list(inputs))
    }

    /// The type of its first output, which is most ops' only one.
    pub fn result(&self, inputs: &[&TensorType]) -> Result<TensorType, String> {
        let refuse = || self.refusal(inputs);
        let require = |holds: bool| if holds { Ok(()) } else { Err(refuse()) };
        let (dtype, shape) = match (self, inputs) {
            (Op::Const(value), []) => (value.dtype(), Shape::default()),
            (Op::Iota { axis, size, dtype }, []) => {
                require(dtype.is_integer())?;
                (*dtype, Shape::from_iter([(axis.clone(), *size)]))
            }
            (Op::Map(op), _) => {
                let dtypes: Vec<DType> = inputs.iter().map(|input| input.dtype).collect();
                (op.result(&dtypes).ok_or_else(refuse)?, joint_shape(inputs)?)
            }
            (Op::Check(_), [value] | [value, TensorType { dtype: DType::Bool, .. }]) => {
                require(value.dtype.is_integer())?;
                (value.dtype, joint_shape(inputs)?)
            }
            (Op::Library(_) | Op::Derivative(_) | Op::Rule(_), _) => {
                return self.results(inputs)?.into_iter().next().ok_or_else(refuse);
            }
            (Op::Gather(axes), [table, indices @ ..]) if indices.len() == axes.len() => {
                require(indices.iter().all(|index| index.dtype.is_integer()))?;
                (table.dtype, without(table.shape.clone(), axes)?.union(&joint_shape(indices)?)?)
            }
            (Op::Scatter { axes, scatter_op }, [read @ .., update]) => {
                let target = Op::Gather(axes.clone()).result(read)?;
                require(target.dtype == update.dtype && scatter_op.takes(target.dtype))?;
                require(target.shape.union(&update.shape)? == target.shape)?;
                (target.dtype, read[0].shape.clone())
            }
            (Op::Reduce { reduce_op, axes }, [input]) => {
                require(reduce_op.takes(input.dtype))?;
                (input.dtype, without(input.shape.clone(), axes)?)
            }
            (Op::Scan { axis, reduce_op, .. }, [input]) => {
                require(input.shape.has(axis) && reduce_op.takes(input.dtype))?;
                (input.dtype, input.shape.clone())
            }
            (_, [input]) => (input.dtype, self.reshaped(&input.shape)?.ok_or_else(refuse)?),
            _ => return Err(refuse()),
        };
        Ok(TensorType { dtype, shape })
    }

    /// The shape after an op that only moves elements; `None` if it is no such op, or malformed.
    fn reshaped(&self, input: &Shape) -> Result<Option<Shape>, String> {
        let mut shape = input.clone();
        let mut added: Vec<(Axis, u64)> = Vec::new();
        match self {
            Op::Broadcast(axes) => added.extend_from_slice(axes.axes()),
            Op::Rename(pairs) => {
                for (from, to) in pairs {
                    added.push((to.clone(), take(&mut shape, from)?));
                }
            }
            Op::Window(reads) => {
                for read in reads {
                    let old = take(&mut shape, &read.axis)?;
                    let inside = u64::try_from(read.start).is_ok_and(|start| start < old);
                    if read.step == 0 || (read.size.is_none() && !inside) {
                        return Ok(None);
                    }
                    added.extend(read.size.map(|size| (read.axis.clone(), size)));
                }
            }
            Op::Split { axis, outer, inner } => {
                if outer.1.checked_mul(inner.1) != Some(take(&mut shape, axis)?) {
                    return Ok(None);
                }
                added.extend([outer.clone(), inner.clone()]);
            }
            Op::Merge { outer, inner, axis } => {
                let size = take(&mut shape, outer)?.saturating_mul(take(&mut shape, inner)?);
                added.push((axis.clone(), size));
            }
            Op::Shard(pins) if pins.iter().all(|(axis, _)| input.has(axis)) => {}
            _ => return Ok(None),
        }
        for (axis, size) in added {
            if shape.has(&axis) {
                return Err(format!("the value already has an axis `{}`", axis.written()));
            }
            shape.set(axis, size);
        }
        Ok(Some(shape))
    }
}

pub(crate) fn joint_shape(inputs: &[&TensorType]) -> Result<Shape, String> {
    inputs.iter().try_fold(Shape::default(), |shape, input| shape.union(&input.shape))
}

fn take(shape: &mut Shape, axis: &Axis) -> Result<u64, String> {
    shape.remove(axis).ok_or_else(|| format!("the value has no axis `{}`", axis.written()))
}

pub(crate) fn without(mut shape: Shape, axes: &[Axis]) -> Result<Shape, String> {
    axes.iter().try_for_each(|axis| take(&mut shape, axis).map(drop))?;
    Ok(shape)
}
