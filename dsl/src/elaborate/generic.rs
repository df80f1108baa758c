//! Helpers with `_` and `fn` parameters, which take values as they are.

use super::Elaborator;
use super::call::Matching;
use super::frame::Frame;
use super::value::Val;
use crate::Span;
use crate::diagnostic::{Error, Result, bail};
use crate::syntax::ast::{FnDef, Name};
use axloom_ir::Axis;
use std::collections::BTreeMap;

/// With no sizes known, nothing else ends a recursion whose types keep changing.
const MOST_RECURSIONS: usize = 6;

/// A helper, and what a check can know of its arguments.
pub type Signature = (Span, Vec<String>);

/// From and to, all at once.
pub type Renaming = Vec<(Axis, Axis)>;

impl<'p> Elaborator<'p> {
    /// Gives a generic helper's names for the caller's axes. An `axis` parameter may take the name of
    /// another axis, which then gets one that no program can write.
    pub fn enter_generic(&self, matching: &mut Matching<'p>, helper: &Name) -> Result<Renaming> {
        if !matching.function.is_generic() {
            return Ok(Renaming::new());
        }
        let Matching { frame, arguments, .. } = matching;
        frame.mapped = self.frame.mapped.clone();
        let mut inwards = Renaming::new();
        for (inner, outer) in arguments.clone() {
            if inwards.iter().any(|(from, _)| *from == outer) {
                bail!(helper.span => "`{helper}` takes values as they are, so axis `{outer}` cannot have two names in it");
            }
            if !arguments.values().any(|other| *other == inner) {
                let displaced = Axis::new(&format!("{inner}#{}", frame.level));
                frame.aliases.insert(displaced.clone(), self.frame.original(&inner).clone());
                arguments.insert(displaced.clone(), inner.clone());
                inwards.push((inner.clone(), displaced));
            }
            inwards.push((outer, inner));
        }
        for (axis, original) in &self.frame.aliases {
            frame.aliases.entry(axis.clone()).or_insert_with(|| original.clone());
        }
        inwards.retain(|(from, to)| from != to);
        Ok(inwards)
    }

    /// A value as code with other names for the axes sees it.
    pub fn with_axes_renamed(&mut self, val: &Val<'p>, renaming: &Renaming) -> Result<Val<'p>> {
        val.try_map(&mut |leaf| match leaf {
            &Val::Tensor(value) => {
                let own = renaming.iter().filter(|(from, _)| self.build.has(value, from));
                self.build.rename(value, own.cloned().collect()).map(Val::Tensor)
            }
            Val::Function(function) if !renaming.is_empty() => Ok(function.across(renaming)),
            other => Ok(other.clone()),
        })
    }

    /// Gives a frame the size of each axis on which its arguments agree.
    pub fn take_sizes(&self, frame: &mut Frame<'p>, arguments: &[Val<'p>]) {
        let mut sizes = BTreeMap::new();
        for value in arguments.iter().flat_map(Val::tensors) {
            for (axis, size) in self.visible(value).axes() {
                let known = sizes.entry(axis.clone()).or_insert(Some(*size));
                *known = known.filter(|known| known == size);
            }
        }
        for (axis, size) in sizes.into_iter().filter(|(_, size)| size.is_some()) {
            if frame.given.insert(axis.clone()) {
                frame.set_size(axis, size);
            }
        }
    }

    /// Gives the number of calls that were open before, or `None` if a check would go round in circles.
    pub fn open_generic_call(&mut self, function: &FnDef, params: &[Val<'p>]) -> Option<usize> {
        let open = self.generic_calls.len();
        if self.sized() {
            return Some(open);
        }
        let types = params.iter().flat_map(Val::leaves).map(|leaf| match leaf {
            Val::Static(value) => value.kind().to_string(),
            Val::Function(function) => format!("{:?}", function.span()),
            other => self.describe(&other),
        });
        let signature = (function.name.span, types.collect());
        let recursions = self.generic_calls.iter().filter(|(span, _)| *span == signature.0);
        if recursions.count() >= MOST_RECURSIONS || self.generic_calls.contains(&signature) {
            return None;
        }
        self.generic_calls.push(signature);
        Some(open)
    }

    /// Gives up on checking what depends on a recursive call, which has no type until the sizes are known.
    pub fn cut_short(&mut self) -> Error {
        self.has_recursed = true;
        Error::default()
    }

    /// `None` if what `run` checks is cut short.
    pub fn unless_recursive<T>(
        &mut self,
        run: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        let (open, earlier) = (self.build.open.len(), std::mem::take(&mut self.has_recursed));
        let outcome = run(self);
        let has_recursed = self.has_recursed;
        self.has_recursed |= earlier;
        match outcome {
            Err(error) if has_recursed && error.is_empty() => {
                self.build.open.truncate(open);
                Ok(None)
            }
            other => other.map(Some),
        }
    }
}
