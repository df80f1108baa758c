//! Checks what items declare, before any body relies on it.

use super::Elaborator;
use super::frame::Frame;
use super::types::distinct;
use crate::diagnostic::{Result, bail, fault};
use crate::syntax::ast::{FnDef, Name, Param, ParamKind, Resources, Type};
use axloom_core::DType;

/// A parameter or a result.
pub struct Declared<'p> {
    pub name: Name,
    pub ty: &'p Type,
    pub donated: bool,
    pub resources: &'p Resources,
}

impl FnDef {
    /// Its results, each with its name, which is `out0` and so on if it has none.
    pub fn results(&self) -> Vec<(Name, &Type)> {
        let types = if let Type::Tuple(parts, _) = &self.result {
            &parts[..]
        } else {
            std::slice::from_ref(&self.result)
        };
        let named = types.iter().enumerate().map(|(position, ty)| {
            let name = self.result_names.get(position).cloned().flatten();
            (name.unwrap_or_else(|| Name { text: format!("out{position}"), span: ty.span() }), ty)
        });
        named.collect()
    }

    /// Its parameters and then its results, as an entry point's caller sees them.
    pub fn signature(&self) -> [Vec<Declared<'_>>; 2] {
        let own = &self.attributes.resources;
        let params = self.value_params().map(|(param, ty)| Declared {
            name: param.name.clone(),
            ty,
            donated: param.donated,
            resources: param.resources.as_ref().unwrap_or(own),
        });
        let results = self.results().into_iter().zip(&self.result_resources);
        let results = results.map(|((name, ty), resources)| Declared {
            name,
            ty,
            donated: false,
            resources: resources.as_ref().unwrap_or(own),
        });
        [params.collect(), results.collect()]
    }

    /// Every `#[axis_resources]` that it has.
    pub fn all_resources(&self) -> impl Iterator<Item = &Resources> {
        let params = self.params.iter().map(|param| &param.resources);
        params.chain(&self.result_resources).flatten().chain([&self.attributes.resources])
    }

    /// Whether it takes values as they are, and so is never mapped.
    pub fn is_generic(&self) -> bool {
        self.params.iter().any(|param| matches!(param.kind, ParamKind::Any | ParamKind::Function))
    }

    /// The parameters that take tensors, with their types.
    pub fn value_params(&self) -> impl Iterator<Item = (&Param, &Type)> {
        self.params.iter().filter_map(|param| {
            if let ParamKind::Value(ty) = &param.kind { Some((param, ty)) } else { None }
        })
    }
}

impl<'p> Elaborator<'p> {
    pub fn check_signatures(&mut self) {
        for function in &self.module.functions.items {
            self.frame.dtypes =
                function.generics.iter().map(|name| (name.text.as_str(), DType::F32)).collect();
            let mut results = vec![self.check_signature(function)];
            let types = function.value_params().map(|(_, ty)| ty).chain([&function.result]);
            results.extend(types.map(|ty| self.check_type(ty, !function.public)));
            self.unsound.extend(results.iter().any(Result::is_err).then_some(function.name.span));
            results.into_iter().filter_map(Result::err).for_each(|error| self.report(error));
        }
        self.frame = Frame::default();
    }

    fn check_signature(&self, function: &'p FnDef) -> Result<()> {
        let is_axis = |param: &&Param| matches!(param.kind, ParamKind::Axis);
        let (axes, values): (Vec<&Param>, Vec<&Param>) = function.params.iter().partition(is_axis);
        [axes, values]
            .iter()
            .try_for_each(|params| distinct(params.iter().map(|param| &param.name), "parameter"))?;
        distinct(&function.generics, "dtype")?;
        distinct(function.results().iter().map(|(name, _)| name), "result")?;
        distinct(function.attributes.sizes.iter().map(|(name, _)| name), "axis")?;
        for resources in function.all_resources() {
            distinct(resources.iter().map(|(name, _)| name), "axis")?;
        }
        self.check_rule_name(function)?;
        let taken =
            |name: &&Name| is_reserved(name) || self.module.structs.get(&name.text).is_some();
        if let Some(name) = function.generics.iter().find(taken) {
            bail!(name.span => "`{name}` is a type already");
        }
        if function.public { check_entry_point(function) } else { check_helper(function) }
    }
}

/// The narrow dtypes aren't, since programs had those names for themselves before there were any.
pub fn is_reserved(name: &Name) -> bool {
    DType::from_name(&name.text).is_some_and(|dtype| !dtype.is_narrow())
}

fn check_entry_point(function: &FnDef) -> Result<()> {
    let special = function.params.iter().filter(|param| !matches!(param.kind, ParamKind::Value(_)));
    if let Some(name) = function.generics.iter().chain(special.map(|param| &param.name)).next() {
        let fault = fault!(name.span => "a `pub fn` takes only tensors and structs, so `{name}` belongs in a helper");
        return Err(fault.note("its caller can override a `const` item, and give sizes").into());
    }
    if let Some(span) = function.result.gap() {
        bail!(span => "a `pub fn` says what it gives, so `_` belongs in a helper");
    }
    let results = function.results();
    if results.is_empty() {
        bail!(function.result.span() => "a `pub fn` needs a result");
    }
    let mut types =
        function.value_params().map(|(_, ty)| ty).chain(results.iter().map(|(_, ty)| *ty));
    match types.find(|ty| matches!(ty, Type::Tuple(..))) {
        Some(tuple) => {
            bail!(tuple.span() => "a parameter or result of a `pub fn` is a tensor or a struct, not a tuple")
        }
        None => Ok(()),
    }
}

fn check_helper(function: &FnDef) -> Result<()> {
    let attributes = &function.attributes;
    let donated =
        function.params.iter().find(|param| param.donated).map(|param| ("donate", param.name.span));
    let placed =
        function.all_resources().flatten().next().map(|(name, _)| ("axis_resources", name.span));
    match donated.or(placed).or(attributes.aot.first().map(|aot| ("aot", aot.span))) {
        Some((attribute, span)) => bail!(span => "only a `pub fn` takes `#[{attribute}]`"),
        None => Ok(()),
    }
}
