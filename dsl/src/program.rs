//! A checked program.

use crate::diagnostic::{Diagnostic, fault};
use crate::load::{self, Loader};
use crate::source::SourceMap;
use crate::syntax::ast::{FnDef, Module, Name, NamedType, StructDef, Type};
use crate::*;
use axloom_core::DType;
use axloom_ir::list;
use std::fmt;
use std::path::{Path, PathBuf};

/// Room for the deepest program within [`limits`], in an unoptimised build. Only the pages that
/// are used take memory.
const STACK_BYTES: usize = 256 << 20;

/// A program whose axis names and dtypes have been checked.
pub struct Program {
    pub(crate) map: SourceMap,
    pub(crate) module: Module,
    included: Vec<PathBuf>,
    mesh_axes: Vec<String>,
    consts: Vec<Const>,
    structs: Vec<Struct>,
    entries: Vec<Entry>,
    warnings: Diagnostics,
}

impl Program {
    /// Reads a `.axl` file, and those that it includes.
    pub fn load(path: &Path) -> Result<Program, Diagnostics> {
        let text = load::read(path).map_err(alone)?;
        Program::from_file(path, &text)
    }

    /// Takes the text of a file. Its includes are relative to the directory in `file_name`.
    pub fn from_source(file_name: &str, text: &str) -> Result<Program, Diagnostics> {
        Program::from_file(Path::new(file_name), text)
    }

    fn from_file(path: &Path, text: &str) -> Result<Program, Diagnostics> {
        Program::build(|loader| {
            loader.add(&path.to_string_lossy(), text);
            loader.follow_includes(
                Path::new(""),
                path.parent().unwrap_or(path),
                path.canonicalize().ok(),
            );
        })
    }

    /// Takes the input of the macro, whose includes are relative to `root`. A [`TokenMap`] of the
    /// same tokens finds the user's token for each [`Span`].
    pub fn from_tokens(
        tokens: proc_macro2::TokenStream,
        root: &Path,
    ) -> Result<Program, Diagnostics> {
        let TokenMap { file_name, text, .. } = TokenMap::new(tokens);
        Program::build(|loader| {
            loader.add(&file_name, &text);
            loader.follow_includes(root, Path::new(""), None);
        })
    }

    /// Takes what [`Program::sources`] gave. It reads no file.
    pub fn from_sources(sources: &Sources) -> Result<Program, Diagnostics> {
        Program::build(|loader| {
            sources.files.iter().for_each(|file| loader.add(&file.name, &file.text))
        })
    }

    fn build(load: impl FnOnce(&mut Loader) + Send) -> Result<Program, Diagnostics> {
        on_deep_stack(|| {
            let mut loader = Loader::default();
            load(&mut loader);
            let Loader { map, module, errors, included, .. } = loader;
            let kinds =
                if errors.is_empty() { elaborate::check(&module, &map) } else { Err(errors) };
            let (kinds, warnings) = kinds.map_err(|errors| Diagnostics::new(errors, &map))?;
            let consts = module.consts.items.iter().zip(kinds).map(|(def, kind)| Const {
                name: def.name.text.clone(),
                docs: def.docs.clone(),
                span: def.name.span,
                kind,
            });
            let entries = module.functions.items.iter().filter(|function| function.public);
            Ok(Program {
                mesh_axes: module.mesh.iter().map(Name::to_string).collect(),
                consts: consts.collect(),
                structs: module
                    .structs
                    .items
                    .iter()
                    .map(|def| describe_struct(&module, def))
                    .collect(),
                entries: entries.map(|function| describe_entry(&module, function)).collect(),
                warnings: Diagnostics::new(warnings, &map),
                map,
                module,
                included,
            })
        })
    }

    pub fn sources(&self) -> Sources {
        self.map.sources.clone()
    }

    /// The canonical paths of the files that were read for its includes.
    pub fn included_files(&self) -> &[PathBuf] {
        &self.included
    }

    /// The warnings that depend on no size or const. An instance repeats those of its entry point.
    pub fn warnings(&self) -> &Diagnostics {
        &self.warnings
    }

    pub fn mesh_axes(&self) -> &[String] {
        &self.mesh_axes
    }

    pub fn consts(&self) -> &[Const] {
        &self.consts
    }

    pub fn structs(&self) -> &[Struct] {
        &self.structs
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.name == name)
    }

    /// Binds the sizes of an entry point, inlines its helpers and expands its derivatives.
    pub fn instantiate(&self, name: &str, bindings: &Bindings) -> Result<Instance, Diagnostics> {
        let (function, warnings, has_gradient) = self.with_entry(name, |function| {
            elaborate::instantiate(&self.module, &self.map, function, bindings, Default::default())
        })?;
        let origin =
            has_gradient.then(|| Origin { sources: self.sources(), bindings: bindings.clone() });
        Ok(Instance { function, origin, warnings: Diagnostics::new(warnings, &self.map) })
    }

    /// The text of an entry point with its sizes bound, while its calls and derivatives are still ops.
    pub fn elaborated(&self, name: &str, bindings: &Bindings) -> Result<String, Diagnostics> {
        self.with_entry(name, |function| {
            let function = elaborate::elaborated(&self.module, &self.map, function, bindings)?;
            function.verify().map_err(|why| {
                format!("internal error: the elaborated program is malformed: {why}")
            })?;
            Ok(function.to_string())
        })
    }

    pub(crate) fn with_entry<T: Send>(
        &self,
        name: &str,
        work: impl FnOnce(&FnDef) -> diagnostic::Result<T> + Send,
    ) -> Result<T, Diagnostics> {
        let Some(function) = self.module.functions.get(name).filter(|function| function.public)
        else {
            let names = || self.entries.iter().map(|entry| entry.name.as_str());
            let fault = fault!("the program has no `pub fn {name}`").suggest(name, names());
            return Err(alone(fault.note(format!("its entry points are [{}]", list(names())))));
        };
        on_deep_stack(|| {
            work(function).map_err(|error| Diagnostics::new(error.into_iter().collect(), &self.map))
        })
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").field("entries", &self.entries).finish_non_exhaustive()
    }
}

/// An error that has no place in the source.
fn alone(fault: Diagnostic) -> Diagnostics {
    Diagnostics::new(vec![fault], &SourceMap::default())
}

/// Runs on a thread of its own, so that the limits hold whatever stack the caller has.
fn on_deep_stack<T: Send>(
    work: impl FnOnce() -> Result<T, Diagnostics> + Send,
) -> Result<T, Diagnostics> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let thread =
            thread.map_err(|cause| alone(fault!("cannot start the compiler's thread: {cause}")))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// The check has made sure of the dtype.
fn describe_tensor(ty: &NamedType) -> Tensor {
    let dtype = DType::from_name(&ty.name.text).unwrap_or(DType::F32);
    Tensor { dtype, axes: ty.names().map(Name::to_string).collect() }
}

fn describe_type(module: &Module, ty: &NamedType) -> ItemType {
    if module.fields(ty).is_none() {
        return ItemType::Tensor(describe_tensor(ty));
    }
    let renames = ty.renames.iter().map(|(from, to)| format!("{from} -> {to}"));
    ItemType::Struct(ty.name.text.clone(), ty.names().map(Name::to_string).chain(renames).collect())
}

fn describe_ports(module: &Module, name: &Name, ty: &NamedType) -> Vec<(String, Tensor)> {
    module.ports(&name.text, ty).into_iter().map(|(name, ty)| (name, describe_tensor(ty))).collect()
}

fn describe_struct(module: &Module, def: &StructDef) -> Struct {
    let fields = def.fields.iter().map(|field| Field {
        name: field.name.text.clone(),
        docs: field.docs.clone(),
        span: field.name.span,
        ty: describe_type(module, &field.ty),
    });
    Struct {
        name: def.name.text.clone(),
        docs: def.docs.clone(),
        span: def.name.span,
        fields: fields.collect(),
        ports: def.fields.iter().flat_map(|it| describe_ports(module, &it.name, &it.ty)).collect(),
    }
}

fn describe_entry(module: &Module, function: &FnDef) -> Entry {
    let item = |name: &Name, ty: &Type, donated: bool| {
        let Type::Named(ty) = ty else { return None };
        let (ports, ty) = (describe_ports(module, name, ty), describe_type(module, ty));
        Some(Item { name: name.text.clone(), span: name.span, ty, donated, ports })
    };
    Entry {
        name: function.name.text.clone(),
        docs: function.docs.clone(),
        span: function.name.span,
        params: function
            .value_params()
            .filter_map(|(param, ty)| item(&param.name, ty, param.donated))
            .collect(),
        results: function.results().iter().filter_map(|(name, ty)| item(name, ty, false)).collect(),
        aot: function.attributes.aot.clone(),
    }
}
