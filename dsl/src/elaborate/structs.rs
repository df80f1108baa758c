//! Structs: their definitions, their types and their literals.

use super::Elaborator;
use super::items::is_reserved;
use super::types::distinct;
use super::value::{Val, same_fields};
use crate::diagnostic::{Error, Result, bail, fault};
use crate::limits::{STRUCT_DEPTH, TUPLE_PARTS};
use crate::syntax::ast::{Name, NamedType, StructDef, StructLiteral};
use axloom_ir::Value;
use std::collections::BTreeMap;

impl<'p> Elaborator<'p> {
    /// Says whether they are all finite. No type may be looked into otherwise.
    pub fn check_nesting(&mut self) -> bool {
        let mut known = BTreeMap::new();
        let mut structs = self.module.structs.items.iter();
        let outcome =
            structs.try_for_each(|def| self.extent(def, &mut Vec::new(), &mut known).map(drop));
        outcome.map_err(|error| self.report(error)).is_ok()
    }

    /// The depth of a struct, and how many tensors it holds.
    fn extent(
        &self,
        def: &'p StructDef,
        around: &mut Vec<&'p str>,
        known: &mut BTreeMap<&'p str, [usize; 2]>,
    ) -> Result<[usize; 2]> {
        let (name, mut extent) = (&def.name, [1, 0]);
        if let Some(&extent) = known.get(name.text.as_str()) {
            return Ok(extent);
        }
        around.push(&name.text);
        for field in &def.fields {
            let [depth, tensors] = match self.module.structs.get(&field.ty.name.text) {
                Some(inner) if around.contains(&inner.name.text.as_str()) => {
                    let fault = fault!(field.ty.span => "the struct `{}` holds itself", inner.name);
                    return Err(fault
                        .help("repeat a part with a leading axis, as in `Layer[layer]`")
                        .into());
                }
                Some(_) if around.len() > STRUCT_DEPTH => [STRUCT_DEPTH, 1],
                Some(inner) => self.extent(inner, around, known)?,
                None => [0, 1],
            };
            extent = [extent[0].max(depth + 1), extent[1] + tensors];
        }
        around.pop();
        if extent[0] > STRUCT_DEPTH {
            bail!(name.span => "structs are nested deeper than the limit of {STRUCT_DEPTH}");
        } else if extent[1] > TUPLE_PARTS {
            bail!(name.span => "the struct `{name}` is over the limit of {TUPLE_PARTS} tensors");
        }
        known.insert(&name.text, extent);
        Ok(extent)
    }

    pub fn check_structs(&mut self) {
        for def in &self.module.structs.items {
            let mut results = vec![check_struct(def)];
            results.extend(def.fields.iter().map(|field| self.check_named_type(&field.ty, false)));
            results.into_iter().filter_map(Result::err).for_each(|error| self.report(error));
        }
    }

    /// Checks the axes that a type adds to a struct's fields, and those that it renames.
    pub fn check_struct_type(&self, def: &StructDef, ty: &NamedType) -> Result<()> {
        distinct(ty.renames.iter().map(|(from, _)| from), "axis")?;
        let fields =
            def.fields.iter().flat_map(|field| self.module.ports(&field.name.text, &field.ty));
        let fields = Vec::from_iter(fields);
        let axes = || fields.iter().flat_map(|(_, ty)| ty.names()).map(|name| name.text.as_str());
        if let Some((from, _)) =
            ty.renames.iter().find(|(from, _)| axes().all(|it| it != from.text))
        {
            let fault = fault!(from.span => "no field of `{}` has an axis `{from}`", def.name);
            return Err(fault.suggest(&from.text, axes()).into());
        }
        let written = || ty.names().chain(ty.renames.iter().map(|(_, to)| to));
        for (path, tensor) in self.module.ports(&def.name.text, ty) {
            let is_twice =
                |name: &&Name| tensor.names().filter(|it| it.text == name.text).count() > 1;
            if let Some(name) = written().find(is_twice) {
                bail!(name.span => "`{path}` would have the axis `{name}` twice");
            }
        }
        Ok(())
    }

    pub fn struct_literal(&mut self, literal: &'p StructLiteral) -> Result<Val<'p>> {
        let name = &literal.name;
        let Some(def) = self.module.structs.get(&name.text) else {
            let fault = fault!(name.span => "there is no struct `{name}`");
            return Err(fault.suggest(&name.text, self.module.structs.names()).into());
        };
        distinct(literal.fields.iter().map(|(name, _)| name), "field")?;
        let mut fields = vec![None; def.fields.len()];
        if let Some(rest) = &literal.rest {
            fields = match self.expr(rest)? {
                Val::Struct(other, fields) if same_fields(def, other) => {
                    fields.into_iter().map(Some).collect()
                }
                other => {
                    bail!(rest.span => "expected the struct `{name}`, found {}", self.describe(&other))
                }
            };
        }
        for (field, value) in &literal.fields {
            let (position, val) = (field_position(def, field)?, self.expr(value)?);
            let ty = &def.fields[position].ty;
            let mut leaves = val.leaves().into_iter();
            let filled = self.check_built_as(&val, ty).and_then(|()| {
                self.assemble_named(ty, &mut |this, ty| {
                    let leaf = leaves.next().ok_or_else(Error::default)?;
                    let tensor = this.filled_to(&leaf, ty)?;
                    this.note_spreading(&leaf, ty, tensor, value.span);
                    Ok(tensor)
                })
            });
            fields[position] = Some(filled.map_err(|error| error.at(value.span))?);
        }
        if let Some(position) = fields.iter().position(Option::is_none) {
            bail!(name.span => "this `{name}` lacks its field `{}`", def.fields[position].name);
        }
        Ok(Val::Struct(def, fields.into_iter().flatten().collect()))
    }

    /// Applies an operation on some axes to a tensor, or to each field of a struct that has any of them.
    /// `apply` is told which axes to take.
    pub fn on_axes(
        &mut self,
        val: &Val<'p>,
        axes: &[&Name],
        mut apply: impl FnMut(&mut Self, Value, &dyn Fn(&Name) -> bool) -> Result<Value>,
    ) -> Result<Val<'p>> {
        let Val::Struct(def, _) = val else {
            let value = self.tensor_of(val, None)?;
            return apply(self, value, &|_| true).map(Val::Tensor);
        };
        let shapes = Vec::from_iter(val.tensors().into_iter().map(|field| self.visible(field)));
        if let Some(name) = axes.iter().find(|name| !shapes.iter().any(|it| it.has(&name.axis()))) {
            let fault = fault!(name.span => "no field of this `{}` has an axis `{name}`", def.name);
            let known = shapes.iter().flat_map(|shape| shape.names()).map(|axis| axis.as_str());
            return Err(fault.suggest(&name.text, known).into());
        }
        self.by_field(std::slice::from_ref(val), |this, field| {
            let value = this.tensor_of(&field[0], None)?;
            let shape = this.visible(value);
            let has = |name: &Name| shape.has(&name.axis());
            if axes.iter().any(|name| has(name)) { apply(this, value, &has) } else { Ok(value) }
                .map(Val::Tensor)
        })
    }
}

fn check_struct(def: &StructDef) -> Result<()> {
    if is_reserved(&def.name) {
        bail!(def.name.span => "`{}` is a dtype, and cannot name a struct", def.name);
    }
    if def.fields.is_empty() {
        bail!(def.name.span => "the struct `{}` has no fields", def.name);
    }
    distinct(def.fields.iter().map(|field| &field.name), "field")
}

pub fn field_position(def: &StructDef, name: &Name) -> Result<usize> {
    let names = || def.fields.iter().map(|field| field.name.text.as_str());
    names().position(|field| field == name.text).ok_or_else(|| {
        fault!(name.span => "the struct `{}` has no field `{name}`", def.name)
            .suggest(&name.text, names())
            .into()
    })
}
