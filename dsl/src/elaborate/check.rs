//! Checks the axis names and dtypes of a whole program, with no sizes known.

use super::Elaborator;
use super::frame::Frame;
use super::items::Declared;
use super::value::Val;
use crate::diagnostic::{Diagnostic, Result};
use crate::source::SourceMap;
use crate::statics::Static;
use crate::syntax::ast::{FnDef, Module, ParamKind};
use crate::{Bindings, ConstKind, Span};
use axloom_core::DType::{self, *};
use axloom_ir::Builder;
use axloom_ir::TensorType;
use std::collections::{BTreeMap, BTreeSet};

/// The most ways to fill in a helper that nobody calls which are tried, to find one that works.
const GUESSES: usize = 256;
const LIKELY_DTYPES: [DType; 9] = [F32, I32, Cf32, F64, Bool, U64, Cf64, I64, U32];
const LIKELY_KINDS: [ConstKind; 4] =
    [ConstKind::Int, ConstKind::Float, ConstKind::Bool, ConstKind::Complex];

/// A function, with all that a check of its body depends on.
pub struct Variant<'p> {
    pub function: &'p FnDef,
    pub dtypes: BTreeMap<&'p str, DType>,
    /// Those of its `const` parameters.
    pub kinds: Vec<ConstKind>,
    pub call: Option<Span>,
    pub is_mapped: bool,
}

/// Gives the kind of each const and the warnings, or the program's errors.
pub fn check(
    module: &Module,
    map: &SourceMap,
) -> std::result::Result<(Vec<ConstKind>, Vec<Diagnostic>), Vec<Diagnostic>> {
    let bindings = Bindings::default();
    let mesh = super::entry::complete_mesh(module, &bindings).map_err(Vec::from_iter)?;
    let mut this = Elaborator::new(module, map, &bindings, mesh, true);
    if !this.check_nesting() {
        return Err(this.errors);
    }
    this.check_structs();
    let (structs_are_sound, mut kinds) = (this.errors.is_empty(), Vec::new());
    this.check_signatures();
    if structs_are_sound {
        for def in &module.consts.items {
            match this.constant(def) {
                Ok(value) => kinds.push(value.kind()),
                Err(error) => this.report(error.at(def.name.span)),
            }
        }
        for def in &module.tables.items {
            if let Err(error) = this.const_elements(def) {
                this.report(error.at(def.name.span));
            }
        }
        this.check_functions();
    }
    if this.errors.is_empty() { Ok((kinds, this.warnings)) } else { Err(this.errors) }
}

impl<'p> Variant<'p> {
    /// The way with this number to choose a function's dtypes and kinds; `None` past the last.
    fn guess(function: &'p FnDef, mut number: usize) -> Option<Variant<'p>> {
        let mut digit = |base: usize| {
            let digit = number % base;
            number /= base;
            digit
        };
        let consts = function.params.iter().filter(|param| matches!(param.kind, ParamKind::Const));
        let dtypes = function
            .generics
            .iter()
            .map(|name| (name.text.as_str(), LIKELY_DTYPES[digit(9)]))
            .collect();
        let kinds = consts.map(|_| LIKELY_KINDS[digit(4)]).collect();
        (number == 0).then_some(Variant { function, dtypes, kinds, call: None, is_mapped: false })
    }
}

impl<'p> Elaborator<'p> {
    /// Checks what the entry points reach, and then the rest.
    fn check_functions(&mut self) {
        let mut seen = BTreeSet::new();
        let mut reached = BTreeSet::new();
        let (entries, helpers): (Vec<&FnDef>, Vec<&FnDef>) =
            self.module.functions.items.iter().partition(|def| def.public);
        for function in entries.into_iter().chain(helpers.into_iter().rev()) {
            if self.unsound.contains(&function.name.span) {
                continue;
            }
            if function.public {
                self.check_placements(function);
            }
            // A generic helper is checked at each of its calls.
            if reached.contains(&function.name.span) || function.is_generic() {
                continue;
            }
            if Variant::guess(function, 1).is_some() {
                self.check_uncalled(function);
                continue;
            }
            self.unchecked.extend(Variant::guess(function, 0));
            while let Some(variant) = self.unchecked.pop().filter(|_| !self.exhausted()) {
                reached.insert(variant.function.name.span);
                // An error in the prelude is reported at each call.
                let call =
                    variant.call.filter(|_| variant.function.name.span.file == super::PRELUDE_FILE);
                if seen.insert((
                    variant.function.name.span,
                    variant.dtypes.clone(),
                    variant.kinds.clone(),
                    call,
                    variant.is_mapped,
                )) {
                    self.check_body(variant);
                }
            }
        }
    }

    /// A generic helper that nobody calls is wrong only if no choice of dtypes makes it right.
    fn check_uncalled(&mut self, function: &'p FnDef) {
        let (earlier, mut fewest) = (self.errors.len(), None::<Vec<Diagnostic>>);
        for number in 0..GUESSES {
            let Some(variant) = Variant::guess(function, number) else {
                return self.errors.extend(fewest.into_iter().flatten());
            };
            if self.exhausted() {
                return;
            }
            self.check_body(variant);
            self.unchecked.clear();
            if self.steps > crate::limits::EXPRESSIONS {
                return;
            }
            let errors = self.errors.split_off(earlier);
            if errors.is_empty() {
                return;
            }
            fewest = fewest.filter(|fewest| fewest.len() <= errors.len()).or(Some(errors));
        }
    }

    fn check_placements(&mut self, function: &'p FnDef) {
        let resources = function.all_resources().flatten();
        let mut errors: Vec<_> =
            resources.filter_map(|(axis, placement)| self.resolve(axis, placement).err()).collect();
        if errors.is_empty() {
            for Declared { ty, resources, .. } in function.signature().into_iter().flatten() {
                let tensors = self.tensor_types(ty).into_iter();
                errors.extend(tensors.filter_map(|ty| self.port_axes(resources, ty).err()));
            }
        }
        errors.into_iter().for_each(|error| self.report(error));
    }

    fn check_body(&mut self, variant: Variant<'p>) {
        let Variant { function, dtypes, kinds, call, is_mapped } = variant;
        self.build = Builder::new(true);
        // Only the choice of dtypes and kinds makes the call worth a mention.
        let call = call.filter(|_| !dtypes.is_empty() || !kinds.is_empty());
        let frame = Frame { function: Some(function), call, dtypes, is_mapped, ..Frame::default() };
        let outcome = self.in_frame(frame, |this| {
            let params = this
                .placeholders(function, &kinds)
                .map_err(|error| error.at(function.name.span))?;
            this.run(function, &params)
        });
        if let Err(error) = outcome {
            self.report(error);
        }
    }

    fn placeholders(&mut self, function: &'p FnDef, kinds: &[ConstKind]) -> Result<Vec<Val<'p>>> {
        let (mut kinds, mut params) = (kinds.iter(), Vec::new());
        for param in &function.params {
            match &param.kind {
                // It stands for a name that no program can write.
                ParamKind::Axis => {
                    drop(self.frame.aliases.insert(param.name.axis(), axloom_ir::Axis::new("")))
                }
                ParamKind::Any | ParamKind::Function => {}
                ParamKind::Const => {
                    params.extend(kinds.next().map(|&kind| Val::Static(Static::Unknown(kind))))
                }
                ParamKind::Value(ty) => params.push(self.assemble(ty, &mut |this, ty| {
                    this.frame.given.extend(ty.names().map(|name| name.axis()));
                    this.build.value(TensorType {
                        dtype: this.dtype(&ty.name)?,
                        shape: this.shape(ty.names())?,
                    })
                })?),
            }
        }
        Ok(params)
    }
}
