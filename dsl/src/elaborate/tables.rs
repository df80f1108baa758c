//! Tables: tensors whose elements are written out.

use super::Elaborator;
use super::frame::Frame;
use super::value::Val;
use crate::diagnostic::{Error, Result, bail, fault};
use crate::limits::TABLE_ELEMENTS;
use crate::syntax::ast::{Expr, ExprKind, Module, NamedType, TableDef};
use axloom_core::{DType, Scalar};
use axloom_ir::library::Lookup;
use axloom_ir::{Axis, Library, Op, Shape, TensorType, Value};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Up to this many elements, a table is a formula of its positions, which fuses and folds.
const FORMULA_ELEMENTS: usize = 128;

/// The written axes of a table, each with the length of its first list.
fn lengths(ty: &NamedType, value: &Expr) -> Vec<(Axis, u64)> {
    let mut first = Some(value);
    let length = |name: &crate::syntax::ast::Name| {
        let items = if let Some(ExprKind::List(items)) = first.map(|it| &it.kind) {
            &items[..]
        } else {
            &[]
        };
        first = items.first();
        (name.axis(), items.len() as u64)
    };
    ty.names().map(length).collect()
}

/// The size that a program's const tables give each of their axes, or `None` if they disagree.
pub fn sizes(module: &Module) -> BTreeMap<Axis, Option<u64>> {
    let mut sizes = BTreeMap::new();
    for (axis, size) in module.tables.items.iter().flat_map(|def| lengths(&def.ty, &def.value)) {
        sizes.entry(axis).or_insert(Some(size)).take_if(|known| *known != size);
    }
    sizes
}

impl<'p> Elaborator<'p> {
    /// `let name: ty = […];`
    pub fn local_table(&mut self, ty: &'p NamedType, value: &'p Expr) -> Result<Val<'p>> {
        let elements = self.elements(ty, value)?;
        for (axis, size) in lengths(ty, value) {
            if self.known_size(&axis).is_none() {
                self.frame.set_size(axis, Some(size));
            }
        }
        self.table(ty, value, &elements)
            .and_then(|table| self.keeping_mesh_sizes(Val::Tensor(table)))
    }

    pub fn const_table(&mut self, def: &'p TableDef) -> Result<Val<'p>> {
        let elements = self.const_elements(def)?;
        // A helper's dtype parameters don't reach into a const.
        let table =
            self.in_frame(Frame::default(), |this| this.table(&def.ty, &def.value, &elements))?;
        self.keeping_mesh_sizes(Val::Tensor(table))
    }

    pub fn const_elements(&mut self, def: &'p TableDef) -> Result<Arc<[Scalar]>> {
        let elements = match self.tables.insert(&def.name.text, None) {
            Some(None) if self.errors.is_empty() => {
                bail!("the const `{}` depends on itself", def.name)
            }
            Some(known) => known.ok_or_else(Error::default)?,
            None => self.in_frame(Frame::default(), |this| this.elements(&def.ty, &def.value))?,
        };
        self.tables.insert(&def.name.text, Some(elements.clone()));
        Ok(elements)
    }

    /// In the row-major order of the written axes.
    fn elements(&mut self, ty: &'p NamedType, value: &'p Expr) -> Result<Arc<[Scalar]>> {
        self.check_named_type(ty, true)?;
        let (dtype, mut level) = (self.dtype(&ty.name)?, vec![value]);
        for (axis, length) in lengths(ty, value) {
            let rows = level.into_iter().map(|row| match &row.kind {
                ExprKind::List(items) if items.len() as u64 == length => Ok(items),
                ExprKind::List(items) => bail!(row.span =>
                    "the table is ragged: this list has {} items along `{axis}`, and the first has {length}", items.len()),
                _ => bail!(row.span => "expected a list along `{axis}`, as the table's type is {ty}"),
            });
            level = rows.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        }
        if level.len() > TABLE_ELEMENTS {
            let fault =
                fault!(value.span => "this table is over the limit of {TABLE_ELEMENTS} elements");
            return Err(fault.help("pass it as an argument").into());
        }
        level
            .into_iter()
            .map(|element| self.element(element, ty, dtype).map_err(|error| error.at(element.span)))
            .collect()
    }

    fn element(&mut self, expr: &'p Expr, ty: &NamedType, dtype: DType) -> Result<Scalar> {
        if let ExprKind::List(_) = expr.kind {
            bail!("this list is nested deeper than the table's type, {ty}, has axes");
        }
        match self.expr(expr)? {
            Val::Static(value) => {
                if dtype.is_inexact() {
                    self.warn_of_truncation(value);
                }
                value.fitted(dtype)
            }
            other => {
                let fault = fault!(
                    "an element of a table must be static, but this is {}",
                    self.describe(&other)
                );
                Err(fault.help("`stack(a, b, …, x)` lays tensors along a new axis").into())
            }
        }
    }

    fn table(&mut self, ty: &NamedType, value: &Expr, elements: &Arc<[Scalar]>) -> Result<Value> {
        let (axes, dtype) = (lengths(ty, value), self.dtype(&ty.name)?);
        let shape = Shape::from_iter(axes.iter().cloned());
        if elements.is_empty() || !self.sized() {
            return self.build.zeros(&TensorType { dtype, shape });
        }
        let position = self.build.row_major(&axes, DType::I32)?;
        let table = match elements.len() {
            ..=FORMULA_ELEMENTS => self.build.one_of(elements, 0, position)?,
            _ => self.build.emit(
                Op::Library(Library::Lookup(Lookup { values: elements.clone() })),
                &[position],
            )?,
        };
        self.build.broadcast(table, &shape)
    }
}
