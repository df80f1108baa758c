//! Warnings of programs that are valid, and probably not what their authors meant.

use super::value::Val;
use super::{Elaborator, PRELUDE_FILE, wrapping};
use crate::diagnostic::Diagnostic;
use crate::statics::Static;
use crate::syntax::ast::{FnDef, NamedType};
use crate::{Span, limits};
use axloom_ir::{Expanded, Value};

impl<'p> Elaborator<'p> {
    /// A helper that is inlined many times warns once.
    fn warn(&mut self, warning: Diagnostic) {
        let is_own = warning.span.is_some_and(|span| span.file != PRELUDE_FILE);
        if is_own && self.warnings.len() < limits::ERRORS && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Called as a static becomes a float with no `as`.
    pub fn warn_of_truncation(&mut self, value: Static) {
        if let Static::Int(_, Some(division)) = value {
            let warning =
                "this integer division drops a remainder, and the result then meets a float";
            let help = "make one side a float, as in `1.0 / 6`, or convert the result with `as`";
            self.warn(Diagnostic::warning(warning).at(division).help(help));
        }
    }

    pub fn warn_of_zeros(&mut self, expanded: &Expanded) {
        for (outputs, warning) in std::mem::take(&mut self.derivatives) {
            if outputs.iter().all(|output| expanded.zeros.contains(output)) {
                self.warn(warning);
            }
        }
    }

    /// Checks each integer tensor that the program has cast to a float.
    pub fn warn_of_wrapping(&mut self, expanded: &Expanded) {
        let mut search = wrapping::WrapSearch::new(&expanded.function);
        let casts = std::mem::take(&mut self.integer_casts).into_iter();
        for (value, span) in casts.filter(|&(value, _)| search.wraps(expanded.replacement(value))) {
            let dtype = expanded.function.ty(value).dtype;
            let warning = format!(
                "at these sizes, this `{dtype}` arithmetic wraps before it is cast to a float"
            );
            let help = "cast first, as in `pow(freq(x) as f32, 2)`, or use `index::<i64>(x)`";
            self.warn(Diagnostic::warning(warning).at(span).help(help));
        }
    }

    /// Notes that `filled` is `leaf`, spread along axes of `ty` that an entry point's parameter has.
    pub fn note_spreading(&mut self, leaf: &Val, ty: &NamedType, filled: Value, span: Span) {
        let Some(entry) = self.frame.function.filter(|it| it.public && self.frame.call.is_none())
        else {
            return;
        };
        let params = entry.value_params().flat_map(|(_, ty)| self.tensor_types(ty));
        let given = Vec::from_iter(params.flat_map(NamedType::names).map(|name| &name.text));
        let mut lacking = ty
            .names()
            .filter(|name| !leaf.tensor().is_some_and(|it| self.build.has(it, &name.axis())));
        if let Some(axis) = lacking.find(|name| given.contains(&&name.text)) {
            self.spread.insert(filled, (axis.text.clone(), span));
        }
    }

    /// `written` is the value of a function's body, and `result` that value held to its type.
    pub fn warn_of_spreading(
        &mut self,
        function: &'p FnDef,
        written: &Val<'p>,
        result: &Val<'p>,
        span: Span,
    ) {
        if self.frame.call.is_some() || !function.public {
            return;
        }
        let leaves = written.leaves().into_iter().zip(self.tensor_types(&function.result));
        for ((leaf, ty), value) in leaves.zip(result.tensors()) {
            self.note_spreading(&leaf, ty, value, span);
            if let Some((axis, span)) = self.spread.get(&value).cloned() {
                let warning = format!(
                    "this result lacks the axis `{axis}` of its type, and is repeated along it"
                );
                let help = format!("look for a missing `rename`, or write `broadcast(t, {axis})`");
                self.warn(Diagnostic::warning(warning).at(span).help(help));
            }
        }
    }

    pub fn warn_of_unused_axes(&mut self, function: &FnDef) {
        let (attributes, words) = (&function.attributes, &self.module.words);
        let placed = function.all_resources().flatten().map(|(name, _)| name);
        let sized = attributes.sizes.iter().map(|(name, _)| name);
        for name in placed.chain(sized).filter(|name| !words.contains(&name.text)) {
            let warning = Diagnostic::warning(format!("the program has no axis `{name}`"));
            self.warn(warning.at(name.span).suggest(&name.text, words.iter().map(String::as_str)));
        }
    }
}
