//! Runs a syntax tree at compile time, and leaves the global IR behind.
//!
//! The same code checks a program with no sizes known. Then every axis has size 1, statics are
//! unknown, both sides of each `if` are visited, and a call takes its type from the signature,
//! unless that is generic.

mod assign;
mod branch;
mod builtin;
mod call;
mod check;
mod checkpoints;
mod closure;
mod elementwise;
mod entry;
mod expression;
mod frame;
mod generic;
mod index;
mod items;
mod loops;
mod output;
mod placement;
mod rule;
mod structs;
mod tables;
mod types;
mod value;
mod warnings;
mod wrapping;

pub(crate) use check::check;
pub(crate) use entry::{elaborated, instantiate};

use crate::diagnostic::{Diagnostic, Error};
use crate::source::{SourceMap, Span};
use crate::statics::Static;
use crate::syntax::ast::{FnDef, Module, PRELUDE_FILE};
use crate::{Bindings, limits};
use axloom_core::{MeshShape, Scalar};
use axloom_ir::{Axis, Builder, Value};
use frame::Frame;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

static PRELUDE: LazyLock<Module> = LazyLock::new(|| {
    let mut module = Module::default();
    let errors = crate::syntax::parse(PRELUDE_FILE, include_str!("../prelude.axl"), &mut module);
    debug_assert_eq!(errors, []);
    module
});

struct Elaborator<'p> {
    module: &'p Module,
    map: &'p SourceMap,
    bindings: &'p Bindings,
    mesh: MeshShape,
    /// The entry point that is being expanded.
    entry: Option<&'p FnDef>,
    build: Builder,
    /// How many of the open blocks are the bodies of calls.
    open_calls: usize,
    checkpoints: checkpoints::Checkpoints,
    /// For each source of a derivative, the outputs that stem from it and the warning if all are zero.
    derivatives: Vec<(Vec<Value>, Diagnostic)>,
    /// That of the function whose body is being run.
    frame: Frame<'p>,
    /// `None` while a const is being worked out, and if that failed.
    consts: BTreeMap<&'p str, Option<Static>>,
    /// The elements of each const table, likewise.
    tables: BTreeMap<&'p str, Option<Arc<[Scalar]>>>,
    /// The lengths of those tables along each axis, or `None` where two disagree.
    table_sizes: BTreeMap<Axis, Option<u64>>,
    /// The calls whose bodies are still to be checked.
    unchecked: Vec<check::Variant<'p>>,
    /// While checking: the generic calls that are open, and whether one has been cut short.
    generic_calls: Vec<generic::Signature>,
    has_recursed: bool,
    /// The calls whose gradients come from rules, and how many rules are being expanded.
    ruled_calls: Vec<rule::RuledCall<'p>>,
    open_rules: usize,
    /// The functions whose signatures have errors, so that their bodies and calls go unchecked.
    unsound: BTreeSet<Span>,
    /// Whether it goes on after an error, to find more.
    recovers: bool,
    errors: Vec<Diagnostic>,
    warnings: Vec<Diagnostic>,
    /// The integer tensors that the program casts to floats, and where.
    integer_casts: Vec<(Value, Span)>,
    /// The values that were repeated along a parameter's axis to fit a type: the axis, and where.
    spread: BTreeMap<Value, (String, Span)>,
    /// How deep the current expression is, and how many came before it.
    depth: usize,
    steps: usize,
}

impl<'p> Elaborator<'p> {
    fn new(
        module: &'p Module,
        map: &'p SourceMap,
        bindings: &'p Bindings,
        mesh: MeshShape,
        sizeless: bool,
    ) -> Self {
        Elaborator {
            module,
            map,
            bindings,
            mesh,
            entry: None,
            build: Builder::new(sizeless),
            open_calls: 0,
            checkpoints: Default::default(),
            derivatives: Vec::new(),
            frame: Frame::default(),
            consts: BTreeMap::new(),
            tables: BTreeMap::new(),
            table_sizes: tables::sizes(module),
            unchecked: Vec::new(),
            generic_calls: Vec::new(),
            has_recursed: false,
            ruled_calls: Vec::new(),
            open_rules: 0,
            unsound: BTreeSet::new(),
            recovers: sizeless,
            errors: Vec::new(),
            warnings: Vec::new(),
            integer_casts: Vec::new(),
            spread: BTreeMap::new(),
            depth: 0,
            steps: 0,
        }
    }

    fn sized(&self) -> bool {
        !self.build.sizeless
    }

    fn report(&mut self, error: Error) {
        let error = self.in_context(error);
        self.errors.extend(error);
    }

    /// Whether there is no point in looking for more errors.
    fn exhausted(&self) -> bool {
        self.errors.len() >= limits::ERRORS || self.steps > limits::EXPRESSIONS
    }

    /// Says which call led to an error in the current function.
    fn in_context(&self, error: Error) -> Error {
        let (Some(function), Some(call)) = (self.frame.function, self.frame.call) else {
            return error;
        };
        error.map(|mut fault| {
            let dtypes = self.frame.dtypes.iter().map(|(name, dtype)| format!("{name} = {dtype}"));
            let name = match axloom_ir::list(dtypes) {
                _ if self.frame.is_closure => "a closure".to_owned(),
                dtypes if dtypes.is_empty() => format!("`{}`", function.name),
                dtypes => format!("`{}` (with {dtypes})", function.name),
            };
            if self.frame.in_prelude() {
                fault.span = Some(call);
                return fault.note(format!("in the built-in function {name}"));
            }
            fault.in_call(format!("in {name}, called at {}", self.map.site(call)))
        })
    }

    /// Makes new nodes cite this line. Those of the prelude cite the user's call.
    fn cite(&mut self, span: Span) {
        if span.file != PRELUDE_FILE {
            self.build.site = self.map.site(span);
        }
    }
}
