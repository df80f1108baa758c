//! Written types, and how values are held to them.

use super::Elaborator;
use super::value::{Val, same_fields};
use crate::diagnostic::{Error, Result, bail, fault};
use crate::syntax::ast::{Name, NamedType, Type};
use crate::syntax::dtype_hint;
use axloom_core::DType;
use axloom_ir::{Value, list};
use std::collections::BTreeSet;
use std::fmt;

impl NamedType {
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.axes.iter().map(|(name, _)| name)
    }
}

impl fmt::Display for NamedType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}[{}]`", self.name, list(self.names()))
    }
}

/// Refuses a name that occurs twice.
pub fn distinct<'a>(names: impl IntoIterator<Item = &'a Name>, what: &str) -> Result<()> {
    let mut seen = BTreeSet::new();
    match names.into_iter().find(|name| !seen.insert(&name.text)) {
        Some(name) => bail!(name.span => "{what} `{name}` is listed twice"),
        None => Ok(()),
    }
}

impl<'p> Elaborator<'p> {
    pub fn dtype(&self, name: &Name) -> Result<DType> {
        let known =
            self.frame.dtypes.get(name.text.as_str()).copied().or(DType::from_name(&name.text));
        known.ok_or_else(|| {
            let fault = fault!(name.span => "there is no dtype `{name}`");
            match dtype_hint(&name.text) {
                Some(dtype) => fault.help(format!("write `{dtype}`")),
                None => fault
                    .suggest(
                        &name.text,
                        self.module.structs.names().chain(self.frame.dtypes.keys().copied()),
                    )
                    .note(format!("the dtypes are {}", list(DType::ALL))),
            }
            .into()
        })
    }

    pub fn check_tensor_type(&self, ty: &NamedType) -> Result<()> {
        self.dtype(&ty.name)?;
        if let Some((from, _)) = ty.renames.first() {
            bail!(from.span => "only a struct's type renames an axis; a tensor's lists its own");
        }
        distinct(ty.names(), "axis")
    }

    /// Checks the names in a type that is not in an entry point's signature if `inner`.
    pub fn check_type(&self, ty: &Type, inner: bool) -> Result<()> {
        match ty {
            Type::Tuple(parts, _) => parts.iter().try_for_each(|part| self.check_type(part, inner)),
            Type::Named(ty) => self.check_named_type(ty, inner),
            Type::Any(_) => Ok(()),
        }
    }

    pub fn check_named_type(&self, ty: &NamedType, inner: bool) -> Result<()> {
        if let Some((axis, _)) = ty.axes.iter().find(|(_, placement)| inner && placement.is_some())
        {
            let fault = fault!(axis.span => "only the signature of a `pub fn` takes a placement");
            return Err(fault.help(format!("pin a value with `shard(t, {axis} @ …)`")).into());
        }
        match self.module.fields(ty) {
            Some((def, _)) => self.check_struct_type(def, ty),
            None => self.check_tensor_type(ty),
        }
    }

    /// The types of the tensors that a type holds, in order.
    pub fn tensor_types(&self, ty: &'p Type) -> Vec<&'p NamedType> {
        match ty {
            Type::Tuple(parts, _) => {
                parts.iter().flat_map(|part| self.tensor_types(part)).collect()
            }
            Type::Named(ty) => self.module.ports("", ty).into_iter().map(|(_, ty)| ty).collect(),
            Type::Any(_) => Vec::new(),
        }
    }

    /// A value of a type with no `_`, whose tensors `make` gives in order.
    pub fn assemble(
        &mut self,
        ty: &'p Type,
        make: &mut impl FnMut(&mut Self, &'p NamedType) -> Result<Value>,
    ) -> Result<Val<'p>> {
        match ty {
            Type::Tuple(parts, _) => parts
                .iter()
                .map(|part| self.assemble(part, make))
                .collect::<Result<_>>()
                .map(Val::Tuple),
            Type::Named(ty) => self.assemble_named(ty, make),
            Type::Any(_) => Err(Error::default()),
        }
    }

    pub fn assemble_named(
        &mut self,
        ty: &'p NamedType,
        make: &mut impl FnMut(&mut Self, &'p NamedType) -> Result<Value>,
    ) -> Result<Val<'p>> {
        let Some((def, types)) = self.module.fields(ty) else {
            return make(self, ty).map(Val::Tensor);
        };
        let fields = types.iter().map(|ty| self.assemble_named(ty, make));
        Ok(Val::Struct(def, fields.collect::<Result<_>>()?))
    }

    /// The leaves of a value, which must have the tuples and structs of the type.
    pub fn leaves_as(&self, val: &Val<'p>, ty: &'p Type) -> Result<Vec<Val<'p>>> {
        match ty {
            Type::Tuple(types, _) => {
                let parts = self.parts_as(val, types)?.iter().zip(types);
                Ok(parts
                    .map(|(part, ty)| self.leaves_as(part, ty))
                    .collect::<Result<Vec<_>>>()?
                    .concat())
            }
            Type::Named(ty) => self.check_built_as(val, ty).map(|()| val.leaves()),
            Type::Any(_) => Ok(val.leaves()),
        }
    }

    fn parts_as<'v>(&self, val: &'v Val<'p>, types: &[Type]) -> Result<&'v [Val<'p>]> {
        match val {
            Val::Tuple(parts) if parts.len() == types.len() => Ok(parts),
            _ if types.is_empty() => {
                let fault = fault!("expected no value, found {}", self.describe(val));
                Err(fault.help("write the result's type after `->`; `_` stands for any").into())
            }
            _ => bail!("expected a tuple of {}, found {}", types.len(), self.describe(val)),
        }
    }

    pub fn check_built_as(&self, val: &Val<'p>, ty: &'p NamedType) -> Result<()> {
        let wanted = match (self.module.fields(ty), val) {
            (Some((def, types)), Val::Struct(found, fields)) if same_fields(def, found) => {
                return fields
                    .iter()
                    .zip(types)
                    .try_for_each(|(it, ty)| self.check_built_as(it, ty));
            }
            (None, Val::Static(_) | Val::Tensor(_)) => return Ok(()),
            (Some((def, _)), _) => format!("the struct `{}`", def.name),
            (None, _) => ty.to_string(),
        };
        bail!("expected {wanted}, found {}", self.describe(val))
    }

    /// A leaf as a tensor with the dtype of `ty`, which is `dtype`.
    pub fn with_dtype(&mut self, leaf: &Val, ty: &NamedType, dtype: DType) -> Result<Value> {
        let value = self.tensor_of(leaf, Some(dtype))?;
        if self.build.dtype(value) != dtype {
            let fault = fault!("expected {ty}, found {}", self.spell(value));
            return Err(fault
                .help(format!("nothing is promoted: convert it with `as {dtype}`"))
                .into());
        }
        Ok(value)
    }

    /// A leaf with the dtype of `ty`, broadcast along the axes of `ty` that it lacks.
    pub fn filled_to(&mut self, leaf: &Val, ty: &'p NamedType) -> Result<Value> {
        let value = self.with_dtype(leaf, ty, self.dtype(&ty.name)?)?;
        let lacking = self.shape(ty.names().filter(|name| !self.build.has(value, &name.axis())))?;
        self.build.broadcast(value, &lacking)
    }

    /// Holds a value to a type. A tensor that lacks an axis is broadcast only if `fill`.
    pub fn conform(&mut self, val: &Val<'p>, ty: &'p Type, fill: bool) -> Result<Val<'p>> {
        match ty {
            Type::Any(_) => return Ok(val.clone()),
            Type::Tuple(types, _) => {
                let parts = self.parts_as(val, types)?.iter().zip(types);
                return parts
                    .map(|(it, ty)| self.conform(it, ty, fill))
                    .collect::<Result<_>>()
                    .map(Val::Tuple);
            }
            Type::Named(_) => {}
        }
        let mut leaves = self.leaves_as(val, ty)?.into_iter();
        self.assemble(ty, &mut |this, ty| {
            let leaf = leaves.next().unwrap_or(Val::Tuple(Vec::new()));
            if let Some(value) = leaf.tensor() {
                let listed = |axis: &str| ty.names().any(|name| name.text == axis);
                if let Some(axis) = this.visible(value).names().find(|axis| !listed(axis.as_str()))
                {
                    let fault = fault!(
                        "{} has an axis `{axis}` that its type {ty} does not list",
                        this.spell(value)
                    );
                    let help = format!(
                        "list `{axis}` in the type, rename it, or reduce it as in `sum(t, {axis})`"
                    );
                    return Err(fault.help(help).into());
                }
                if !fill {
                    ty.names().try_for_each(|name| this.axis_of(value, name).map(drop))?;
                }
            }
            this.filled_to(&leaf, ty)
        })
    }
}
