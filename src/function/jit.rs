//! Compiles at the first call.

use super::variant::{Request, spell};
use crate::{Constant, Error, ErrorKind, Result};
use axloom_core::Executable;
use axloom_core::report::Report;
use axloom_dsl::{Bindings, ConstValue, Instance, Program, SourceFile, Sources};
use axloom_runtime as runtime;
use std::io::{self, Write};

pub(super) fn compile(request: &Request, ranks: &runtime::Ranks) -> Result<Executable> {
    let Request { function, sizes, consts, .. } = request;
    let describe = || {
        let rest = format!("{:?}{consts:?}{:?}", function.sources, request.options);
        (format!("`{}` for {}", function.name, spell("sizes", sizes)), rest)
    };
    let compile = || {
        let (program, instance) = instance(request)?;
        // Rust's compiler has shown the others already.
        let sized = instance
            .warnings
            .iter()
            .filter(|it| program.warnings().iter().all(|known| known.span != it.span));
        sized.for_each(|warning| drop(writeln!(io::stderr(), "{warning}")));
        let compiled = axloom_compiler::compile_for_host(&instance, &options(request));
        Ok(compiled.map_err(refusal)?.executable)
    };
    let shared = |error: Error| runtime::Error::new(runtime::ErrorKind::Compile, error.to_string());
    ranks.compile(describe, || compile().map_err(shared)).map_err(Error::of)
}

pub(super) fn explain(request: &Request) -> Result<Report> {
    axloom_compiler::explain(&instance(request)?.1, &options(request)).map_err(refusal)
}

fn instance(request: &Request) -> Result<(Program, Instance)> {
    let files = request.function.sources.iter();
    let files = files.map(|&(name, text)| SourceFile { name: name.into(), text: text.into() });
    let program = Program::from_sources(&Sources { files: files.collect() }).map_err(refusal)?;
    let consts = request.consts.iter().map(|(&name, &value)| {
        let value = match value {
            Constant::Bool(value) => ConstValue::Bool(value),
            Constant::Int(value) => ConstValue::Int(value),
            Constant::Float(value) => ConstValue::Float(value),
        };
        (name.to_owned(), value)
    });
    let bindings = Bindings {
        mesh: request.mesh.clone(),
        sizes: request.sizes.iter().map(|(&axis, &size)| (axis.to_owned(), size)).collect(),
        consts: consts.collect(),
        ..Bindings::default()
    };
    let instance = program.instantiate(request.function.name, &bindings).map_err(refusal)?;
    Ok((program, instance))
}

fn options(request: &Request) -> axloom_compiler::Options {
    let options = request.options.clone();
    axloom_compiler::Options {
        bandwidth: options.bandwidth.into_iter().collect(),
        latency: options.latency.into_iter().collect(),
        memory_limit: options.memory_limit,
        gpu: request.gpu,
    }
}

fn refusal(why: impl ToString) -> Error {
    let text = why.to_string();
    Error::new(ErrorKind::Compile, text.strip_prefix("error: ").unwrap_or(&text))
}
