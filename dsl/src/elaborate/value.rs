//! What an expression stands for at compile time.

use super::Elaborator;
use super::closure::Function;
use crate::diagnostic::{Result, bail, fault};
use crate::statics::Static;
use crate::syntax::ast::{Expr, Name, StructDef};
use axloom_core::DType;
use axloom_core::limits::AXIS_SIZE;
use axloom_ir::{Axis, Shape, Value, list};
use std::rc::Rc;

#[derive(Clone)]
pub enum Val<'p> {
    Static(Static),
    Tensor(Value),
    /// Its fields are tensors and structs, though their types may have come to differ from the declared ones.
    Struct(&'p StructDef, Vec<Val<'p>>),
    Tuple(Vec<Val<'p>>),
    Function(Rc<Function<'p>>),
}

impl<'p> Val<'p> {
    pub fn parts(&self) -> Option<&[Val<'p>]> {
        match self {
            Val::Struct(_, parts) | Val::Tuple(parts) => Some(parts),
            Val::Static(_) | Val::Tensor(_) | Val::Function(_) => None,
        }
    }

    /// Its statics, tensors and functions, in order.
    pub fn leaves(&self) -> Vec<Val<'p>> {
        self.parts().map_or_else(
            || vec![self.clone()],
            |parts| parts.iter().flat_map(Val::leaves).collect(),
        )
    }

    pub fn tensor(&self) -> Option<Value> {
        if let Val::Tensor(value) = self { Some(*value) } else { None }
    }

    pub fn tensors(&self) -> Vec<Value> {
        self.leaves().iter().filter_map(Val::tensor).collect()
    }

    /// The number of its leaves, tuples and structs.
    pub fn weight(&self) -> usize {
        1 + self.parts().into_iter().flatten().map(Val::weight).sum::<usize>()
    }

    /// The same tuples and structs, around other leaves.
    pub fn try_map(&self, change: &mut impl FnMut(&Val<'p>) -> Result<Val<'p>>) -> Result<Val<'p>> {
        let mut each = |parts: &[Val<'p>]| {
            parts.iter().map(|part| part.try_map(change)).collect::<Result<_>>()
        };
        match self {
            Val::Struct(def, fields) => Ok(Val::Struct(def, each(fields)?)),
            Val::Tuple(parts) => Ok(Val::Tuple(each(parts)?)),
            leaf => change(leaf),
        }
    }

    pub fn with_leaves(&self, leaves: impl IntoIterator<Item = Val<'p>>) -> Result<Val<'p>> {
        let mut leaves = leaves.into_iter();
        self.try_map(&mut |old| Ok(leaves.next().unwrap_or_else(|| old.clone())))
    }

    pub fn with_tensors(&self, values: &[Value]) -> Result<Val<'p>> {
        let mut values = values.iter();
        self.try_map(&mut |old| {
            Ok(old
                .tensor()
                .and_then(|_| values.next())
                .map_or_else(|| old.clone(), |&it| Val::Tensor(it)))
        })
    }

    pub fn has_function(&self) -> bool {
        matches!(self, Val::Function(_))
            || self.parts().into_iter().flatten().any(Val::has_function)
    }

    /// Whether its leaves pair up with those of `other`.
    pub fn is_built_like(&self, other: &Val<'p>) -> bool {
        let is_alike = match (self, other) {
            (Val::Struct(a, _), Val::Struct(b, _)) => same_fields(a, b),
            (Val::Tuple(a), Val::Tuple(b)) => a.len() == b.len(),
            _ if self.parts().is_some() || other.parts().is_some() => false,
            _ => self.has_function() == other.has_function(),
        };
        let [own, others] = [self, other].map(|val| val.parts().into_iter().flatten());
        is_alike && own.zip(others).all(|(a, b)| a.is_built_like(b))
    }
}

/// Structs with the same fields stand for one another, so `layers[layer = i]` may be a `Layer`.
pub fn same_fields(a: &StructDef, b: &StructDef) -> bool {
    a.fields.iter().map(|field| &field.name.text).eq(b.fields.iter().map(|field| &field.name.text))
}

/// Whether the current function is mapped over the axis, and so cannot see it.
pub fn is_mapped(axis: &Axis) -> bool {
    axis.as_str() != axis.written()
}

impl<'p> Elaborator<'p> {
    /// The axes of a value that the current function sees.
    pub fn visible(&self, value: Value) -> Shape {
        self.build
            .shape(value)
            .axes()
            .iter()
            .filter(|(axis, _)| !is_mapped(axis))
            .cloned()
            .collect()
    }

    /// The axes of a value that the current function is mapped over.
    pub fn mapped(&self, value: Value) -> Shape {
        self.build.shape(value).axes().iter().filter(|(axis, _)| is_mapped(axis)).cloned().collect()
    }

    pub fn spell(&self, value: Value) -> String {
        let shape = self.visible(value);
        let axis = |(axis, size): &(Axis, u64)| {
            if self.sized() { format!("{axis}: {size}") } else { axis.to_string() }
        };
        format!("`{}[{}]`", self.build.dtype(value), list(shape.axes().iter().map(axis)))
    }

    pub fn describe(&self, val: &Val) -> String {
        match val {
            Val::Static(value) => value.to_string(),
            Val::Tensor(value) => self.spell(*value),
            Val::Struct(def, _) => format!("the struct `{}`", def.name),
            Val::Function(function) => function.to_string(),
            Val::Tuple(parts) if parts.is_empty() => "no value".to_owned(),
            Val::Tuple(parts) => format!("a tuple of {}", parts.len()),
        }
    }

    /// A tensor as it is, or a static as a scalar of `dtype`, or else of its own default type.
    pub fn tensor_of(&mut self, val: &Val, dtype: Option<DType>) -> Result<Value> {
        match val {
            Val::Tensor(value) => Ok(*value),
            Val::Static(value) => {
                if dtype.is_some_and(DType::is_inexact) {
                    self.warn_of_truncation(*value);
                }
                self.build.constant(value.fitted(dtype.unwrap_or(value.kind().dtype()))?)
            }
            other => bail!("expected a tensor, found {}", self.describe(other)),
        }
    }

    pub fn tensor_or(&mut self, expr: &'p Expr, dtype: Option<DType>) -> Result<Value> {
        let val = self.expr(expr)?;
        self.tensor_of(&val, dtype).map_err(|error| error.at(expr.span))
    }

    pub fn tensor(&mut self, expr: &'p Expr) -> Result<Value> {
        self.tensor_or(expr, None)
    }

    pub fn tensor_or_struct(&mut self, expr: &'p Expr) -> Result<Val<'p>> {
        match self.expr(expr)? {
            val @ Val::Struct(..) => Ok(val),
            val => self.tensor_of(&val, None).map(Val::Tensor).map_err(|error| error.at(expr.span)),
        }
    }

    /// With each static as a tensor.
    pub fn materialised(&mut self, val: &Val<'p>) -> Result<Val<'p>> {
        val.try_map(&mut |leaf| match leaf {
            Val::Function(_) => Ok(leaf.clone()),
            _ => self.tensor_of(leaf, None).map(Val::Tensor),
        })
    }

    /// A static integer; `None` if it is not known yet.
    pub fn static_int(&mut self, expr: &'p Expr, what: &str) -> Result<Option<i128>> {
        match self.expr(expr)? {
            Val::Static(Static::Int(value, _)) => Ok(Some(value)),
            Val::Static(Static::Unknown(crate::ConstKind::Int)) => Ok(None),
            other => {
                let fault = fault!(expr.span => "{what} must be a static integer, but is {}", self.describe(&other));
                Err(fault.note("static values are made of literals, consts and `size(…)`").into())
            }
        }
    }

    /// A static number of elements; 1 if it is not known yet.
    pub fn count(&mut self, expr: &'p Expr, what: &str) -> Result<u64> {
        match self.static_int(expr, what)?.unwrap_or(1) {
            count if count < 0 => bail!(expr.span => "{what} cannot be negative, but is {count}"),
            count if count > AXIS_SIZE.into() => {
                bail!(expr.span => "{what} is {count}, and the limit is {AXIS_SIZE}")
            }
            count => Ok(count as u64),
        }
    }

    /// Requires a tensor of integers, with no axis in sight if `scalar`.
    pub fn integers(&self, val: &Val, scalar: bool, what: &str) -> Result<Value> {
        let wanted = if scalar { "an integer scalar" } else { "of an integer type" };
        let fits = |value: &Value| {
            self.build.dtype(*value).is_integer() && (!scalar || self.visible(*value).rank() == 0)
        };
        val.tensor()
            .filter(fits)
            .ok_or_else(|| fault!("{what} must be {wanted}, but is {}", self.describe(val)).into())
    }

    /// An axis that the value must have.
    pub fn axis_of(&self, value: Value, name: &Name) -> Result<Axis> {
        if self.build.has(value, &name.axis()) {
            return Ok(name.axis());
        }
        let mut fault = fault!(name.span => "{} has no axis `{name}`", self.spell(value));
        if self.mapped(value).names().any(|axis| axis.written() == name.text) {
            fault = fault.help(format!(
                "this helper is mapped over `{name}`: list it in a parameter's type to see it"
            ));
        }
        Err(fault.suggest(&name.text, self.visible(value).names().map(Axis::as_str)).into())
    }

    /// An axis that the value must not have yet.
    pub fn new_axis(&self, value: Value, name: &Name) -> Result<Axis> {
        if self.build.has(value, &name.axis()) {
            bail!(name.span => "{} already has an axis `{name}`", self.spell(value));
        }
        Ok(name.axis())
    }
}
