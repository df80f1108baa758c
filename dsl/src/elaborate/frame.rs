//! What one call of a function knows: its variables, dtypes and sizes.

use super::closure::Code;
use super::value::Val;
use super::{Elaborator, PRELUDE_FILE};
use crate::diagnostic::{Error, Result, bail, fault};
use crate::statics::Static;
use crate::syntax::ast::{ConstDef, Expr, FnDef, Name};
use crate::syntax::name_hint;
use crate::{ConstKind, Span};
use axloom_core::DType;
use axloom_ir::{Axis, Shape};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

#[derive(Clone)]
pub struct Variable<'p> {
    /// `None` if its definition has an error, which has been reported.
    pub val: Option<Val<'p>>,
    pub mutable: bool,
    /// Whether it belongs to the code around a closure.
    pub is_captured: bool,
}

#[derive(Clone, Default)]
pub struct Frame<'p> {
    pub function: Option<&'p FnDef>,
    /// Where the user's program calls it.
    pub call: Option<Span>,
    /// How many calls are around it.
    pub level: usize,
    pub dtypes: BTreeMap<&'p str, DType>,
    /// For each name, the variables that it has had in the open scopes, the latest last.
    pub variables: BTreeMap<&'p str, Vec<Variable<'p>>>,
    pub declared: Vec<&'p str>,
    pub sizes: Rc<BTreeMap<Axis, u64>>,
    /// The axes whose sizes come from arguments.
    pub given: BTreeSet<Axis>,
    /// For each `axis` parameter, the name that it has in the outermost function that names it.
    pub aliases: BTreeMap<Axis, Axis>,
    /// The axes that it is mapped over, under their hidden names.
    pub mapped: Shape,
    /// Those, and all that its callers are mapped over.
    pub around: Shape,
    /// Whether there are any, which is all that is known while a helper is checked apart from its calls.
    pub is_mapped: bool,
    pub is_closure: bool,
}

impl<'p> Frame<'p> {
    pub fn in_prelude(&self) -> bool {
        self.function.is_some_and(|function| function.name.span.file == PRELUDE_FILE)
    }

    pub fn variable(&mut self, name: &str) -> Option<&mut Variable<'p>> {
        self.variables.get_mut(name)?.last_mut()
    }

    pub fn declare(&mut self, name: &'p Name, val: Option<Val<'p>>, mutable: bool) {
        self.variables.entry(&name.text).or_default().push(Variable {
            val,
            mutable,
            is_captured: false,
        });
        self.declared.push(&name.text);
    }

    /// What a closure that is written here sees.
    pub fn captured(&self) -> Frame<'p> {
        let mut frame = self.clone();
        for variables in frame.variables.values_mut() {
            variables.drain(..variables.len().saturating_sub(1));
            variables.iter_mut().for_each(|it| (it.mutable, it.is_captured) = (false, true));
        }
        frame
    }

    /// Ends all variables but the first `count`.
    pub fn forget(&mut self, count: usize) {
        for name in self.declared.split_off(count) {
            self.variables.get_mut(name).and_then(Vec::pop);
        }
    }

    pub fn set_size(&mut self, axis: Axis, size: Option<u64>) {
        if self.sizes.get(&axis).copied() != size {
            let sizes = Rc::make_mut(&mut self.sizes);
            sizes.remove(&axis);
            sizes.extend(size.map(|size| (axis, size)));
        }
    }

    pub fn knows_axis(&self, axis: &Axis) -> bool {
        self.given.contains(axis)
            || self.sizes.contains_key(axis)
            || self.aliases.contains_key(axis)
    }

    pub fn original<'a>(&'a self, axis: &'a Axis) -> &'a Axis {
        self.aliases.get(axis).unwrap_or(axis)
    }
}

impl<'p> Elaborator<'p> {
    /// Runs something in another function's frame.
    pub fn in_frame<T>(
        &mut self,
        frame: Frame<'p>,
        run: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = std::mem::replace(&mut self.frame, frame);
        let result = run(self).map_err(|error| self.in_context(error));
        self.frame = outer;
        result
    }

    /// A value as a variable holds it. A gradient's source must be a value of its own, and have
    /// the mapped axes, so that each index gets its own gradient.
    pub fn owned_by(&mut self, name: &Name, val: &Val<'p>) -> Result<Val<'p>> {
        let is_source =
            self.frame.function.is_some_and(|function| function.sources.contains(&name.text));
        val.try_map(&mut |leaf| {
            let Some(mut value) = leaf.tensor() else { return Ok(leaf.clone()) };
            if is_source {
                value = self.build.broadcast(value, &self.frame.mapped)?;
                value = self.build.copy(value)?;
            }
            if !self.frame.in_prelude() && name.text != "_" {
                self.build.function.values[value.0 as usize]
                    .name
                    .get_or_insert_with(|| name.text.clone());
            }
            Ok(Val::Tensor(value))
        })
    }

    pub fn bind(&mut self, name: &'p Name, val: &Val<'p>, mutable: bool) -> Result<()> {
        let val = if mutable { &self.materialised(val)? } else { val };
        let val = self.owned_by(name, val)?;
        self.frame.declare(name, Some(val), mutable);
        Ok(())
    }

    pub fn lookup(&mut self, name: &Name) -> Result<Val<'p>> {
        let own_table = self.module.tables.get(&name.text).filter(|_| !self.frame.in_prelude());
        let own_const = self.module.consts.get(&name.text).filter(|_| !self.frame.in_prelude());
        let variable = self.frame.variable(&name.text).map(|variable| variable.val.clone());
        let val = match (variable, own_const, name.text.as_str()) {
            (Some(val), ..) => val.ok_or_else(Error::default)?,
            (_, Some(def), _) => Val::Static(self.constant(def)?),
            _ if let Some(def) = own_table => self.const_table(def)?,
            (.., "NAN") => Val::Static(Static::Float(f64::NAN)),
            (.., "PI") => Val::Static(Static::Float(std::f64::consts::PI)),
            (.., "INF") => Val::Static(Static::Float(f64::INFINITY)),
            _ if let Some(helper) = self.helper(name) => self.function_value(Code::Helper(helper)),
            _ => return Err(self.unknown_value(name)),
        };
        if self.sized() {
            return Ok(val);
        }
        // A side that is not taken must not fail for a value that it never sees.
        val.try_map(&mut |leaf| match leaf {
            Val::Static(value) => Ok(Val::Static(Static::Unknown(value.kind()))),
            tensor => Ok(tensor.clone()),
        })
    }

    fn unknown_value(&self, name: &Name) -> Error {
        let fault = fault!(name.span => "there is no variable or const `{name}`");
        let (frame, axis) = (&self.frame, name.axis());
        if let Some(hint) = name_hint(&name.text) {
            fault.help(hint)
        } else if frame.knows_axis(&axis) {
            fault.help(format!(
                "`{name}` is an axis: `size({name})` is its size, and `index({name})` its positions"
            ))
        } else if super::builtin::names().any(|known| known == name.text) {
            fault.help(format!("a built-in function is passed in a closure, as in `|u| {name}(u)`"))
        } else {
            fault.suggest(
                &name.text,
                frame
                    .declared
                    .iter()
                    .copied()
                    .chain(self.module.consts.names())
                    .chain(self.module.tables.names()),
            )
        }
        .into()
    }

    pub fn constant(&mut self, def: &'p ConstDef) -> Result<Static> {
        let name = &def.name;
        match self.consts.insert(&name.text, None) {
            Some(None) if self.errors.is_empty() => bail!("the const `{name}` depends on itself"),
            known => {
                let value = match known {
                    Some(value) => value.ok_or_else(Error::default)?,
                    None => self.in_frame(Frame::default(), |this| this.const_value(def))?,
                };
                self.consts.insert(&name.text, Some(value));
                Ok(value)
            }
        }
    }

    fn const_value(&mut self, def: &'p ConstDef) -> Result<Static> {
        let (name, span) = (&def.name, def.value.span);
        let mut value = match self.expr(&def.value)? {
            Val::Static(value) => value,
            other => {
                let fault = fault!(span => "the const `{name}` must be static, but is {}", self.describe(&other));
                return Err(fault.note("a suffix, `as` or a helper's call makes a tensor").into());
            }
        };
        if let Some(dtype) = &def.dtype {
            let dtype = self.dtype(dtype)?;
            value.fitted(dtype).map_err(|error| error.at(span))?;
            if dtype.is_inexact() && !self.bindings.consts.contains_key(&name.text) {
                self.warn_of_truncation(value);
            }
            value = value.widened(ConstKind::of(dtype)).unwrap_or(value);
        }
        let Some(given) = self.bindings.consts.get(&name.text).map(|&given| Static::from(given))
        else {
            return Ok(value);
        };
        let kind = value.kind();
        given.widened(kind).ok_or_else(|| {
            fault!(name.span => "the const `{name}` is a static {kind}, but is given {given}")
                .into()
        })
    }

    /// The mesh axis that a tensor axis is named like.
    pub fn mesh_axis(&self, axis: &Axis) -> Option<u8> {
        self.mesh.position(self.frame.original(axis).as_str())
    }

    pub fn known_size(&self, axis: &Axis) -> Option<u64> {
        if !self.sized() {
            return Some(1);
        }
        let devices = self.mesh_axis(axis).map(|position| self.mesh.size(position) as u64);
        let tabled = || *self.table_sizes.get(self.frame.original(axis))?;
        devices.or_else(|| self.frame.sizes.get(axis).copied()).or_else(tabled)
    }

    pub fn size(&self, name: &Name) -> Result<u64> {
        self.known_size(&name.axis())
            .ok_or_else(|| {
                let name = self.frame.original(&name.axis()).clone();
                let fault = fault!("axis `{name}` has no size here");
                let fault = fault.suggest(name.as_str(), self.frame.sizes.keys().map(Axis::as_str));
                let written = format!("`axis {name} = 8;` or `#[axis_sizes({name} = 8)]`");
                fault.help(format!(
                    "write {written}, or give it at the call: `--size {name}=8`, or `Options::size`"
                ))
            })
            .map_err(|fault| fault.at(name.span).into())
    }

    /// The axes with these names, each with the size that the function gives it.
    pub fn shape(&self, names: impl IntoIterator<Item = &'p Name>) -> Result<Shape> {
        names.into_iter().map(|name| Ok((name.axis(), self.size(name)?))).collect()
    }

    /// `axis name = size;`
    pub fn declare_axis(&mut self, name: &Name, size: &'p Expr) -> Result<()> {
        let (axis, size) = (name.axis(), self.count(size, "the size of an axis")?);
        if let Some(old) = self.known_size(&axis).filter(|&old| self.sized() && old != size) {
            if self.mesh_axis(&axis).is_some() {
                bail!(name.span => "axis `{name}` cannot have size {size}: it is named like a mesh axis of {old}");
            } else if self.frame.given.contains(&axis) {
                bail!(name.span => "axis `{name}` cannot have size {size}: an argument gives it size {old}");
            }
        }
        self.frame.set_size(axis, Some(size));
        Ok(())
    }

    /// Applies a function's `#[axis_sizes]`, where neither an argument nor the caller has a say.
    pub fn default_sizes(&mut self, function: &'p FnDef) -> Result<()> {
        for (name, size) in &function.attributes.sizes {
            match self.bindings.sizes.get(&name.text) {
                _ if self.sized() && self.frame.given.contains(&name.axis()) => {}
                Some(&size) => self.frame.set_size(name.axis(), Some(size)),
                None => self.declare_axis(name, size)?,
            }
        }
        Ok(())
    }
}
