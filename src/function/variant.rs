//! Chooses among the variants that were compiled ahead of time.

use super::Function;
use crate::call::{Devices, Sizes};
use crate::{Constant, Error, ErrorKind, Options, Result};
use axloom_core::{Executable, MeshShape, Platform};
use axloom_report::Report;
use std::collections::BTreeMap;
use std::fmt::Display;

type Named<T> = &'static [(&'static str, T)];

/// One `#[aot(…)]`.
pub struct Variant {
    pub mesh: Named<usize>,
    /// As the attribute gives them.
    pub sizes: Named<u64>,
    /// Of every axis in the signature, wherever they come from.
    pub signature_sizes: Named<u64>,
    pub consts: Named<Constant>,
    pub gpu: bool,
    /// `None` without the `aot` feature, or for GPUs without `cuda`.
    pub code: Option<Code>,
}

pub struct Code {
    pub executable: &'static [u8],
    pub seconds: f64,
    pub warnings: &'static [&'static str],
}

impl Code {
    pub(super) fn executable(&self) -> Result<Executable> {
        Executable::from_bytes(self.executable).map_err(|why| Error::new(ErrorKind::Internal, why))
    }

    pub(super) fn report(&self) -> Result<Report> {
        let warnings = self.warnings.iter().map(ToString::to_string).collect();
        let Executable { plan, code } = self.executable()?;
        let is_for_gpus = matches!(code, axloom_core::Code::Gpu(_));
        let platform = if is_for_gpus { Platform::Gpus } else { Platform::Threads };
        Ok(Report::new(&plan, platform, self.seconds, warnings))
    }
}

impl Variant {
    fn is_for(&self, mesh: &MeshShape) -> bool {
        mesh.axes().iter().map(|(name, size)| (name.as_str(), *size)).eq(self.mesh.iter().copied())
    }

    fn size(&self, axis: &str) -> Option<u64> {
        let mut all = self.sizes.iter().chain(self.signature_sizes);
        all.find(|(name, _)| *name == axis).map(|(_, size)| *size)
    }
}

/// What a call, or an `explain`, asks for.
pub(super) struct Request<'a> {
    pub function: &'a Function,
    pub mesh: &'a MeshShape,
    pub gpu: bool,
    pub options: &'a Options,
    /// From the arguments, the options and then a variant.
    pub sizes: Sizes<'a>,
    pub consts: BTreeMap<&'a str, Constant>,
}

impl<'a> Request<'a> {
    pub fn new(
        function: &'a Function,
        devices: Devices<'a>,
        options: &'a Options,
        sizes: Sizes<'a>,
    ) -> Result<Request<'a>> {
        let Devices { shape: mesh, are_gpus: gpu, .. } = devices;
        let consts = options.consts.iter().map(|(name, &value)| match value {
            Constant::Int(int) if function.float_consts.contains(&name.as_str()) => {
                (name.as_str(), Constant::Float(int as f64))
            }
            _ => (name.as_str(), value),
        });
        let mut request = Request { function, mesh, gpu, options, sizes, consts: consts.collect() };
        request.adopt_open_sizes()?;
        Ok(request)
    }

    /// Takes the sizes that are still open from the variants that agree with the rest. It goes by
    /// the attributes and not by their code, so that no feature changes what a call means.
    fn adopt_open_sizes(&mut self) -> Result<()> {
        let agrees = |variant: &&Variant| {
            self.sizes.iter().all(|(axis, size)| variant.size(axis).is_none_or(|own| own == *size))
        };
        let mut variants: Vec<&Variant> = self.function.variants.iter().filter(agrees).collect();
        let preferences: [&dyn Fn(&Variant) -> bool; 2] =
            [&|variant| self.has_consts_of(variant), &|variant| variant.is_for(self.mesh)];
        for preferred in preferences {
            if variants.iter().any(|variant| preferred(variant)) {
                variants.retain(|variant| preferred(variant));
            }
        }
        let open = |variant: &&Variant| -> BTreeMap<&str, u64> {
            variant
                .sizes
                .iter()
                .copied()
                .filter(|(axis, _)| !self.sizes.contains_key(axis))
                .collect()
        };
        let mut choices: Vec<_> = variants.iter().map(open).collect();
        choices.sort();
        choices.dedup();
        if let [first, second, ..] = &choices[..]
            && !first.is_empty()
        {
            return Err(Error::argument(format!(
                "`{}` has variants with {} and with {}; choose one with `Options::size`",
                self.function.name,
                spell("sizes", first),
                spell("sizes", second)
            )));
        }
        self.sizes.extend(choices.into_iter().next().unwrap_or_default());
        Ok(())
    }

    fn has_consts_of(&self, variant: &Variant) -> bool {
        variant.consts.len() == self.consts.len()
            && variant.consts.iter().all(|(name, value)| self.consts.get(name) == Some(value))
    }

    pub fn compiled_ahead(&self) -> Result<Option<&'a Code>> {
        let fits = |variant: &&Variant| {
            !self.options.describes_links()
                && variant.is_for(self.mesh)
                && variant.gpu == self.gpu
                && self.has_consts_of(variant)
                && self.sizes.iter().all(|(axis, size)| variant.size(axis) == Some(*size))
                && variant.sizes.iter().all(|(axis, _)| self.sizes.contains_key(axis))
        };
        for code in self.function.variants.iter().filter(fits).flat_map(|variant| &variant.code) {
            match self.options.memory_limit {
                Some(limit) if code.report()?.usage.peak_bytes > limit => {}
                _ => return Ok(Some(code)),
            }
        }
        Ok(None)
    }

    #[cfg(not(feature = "jit"))]
    pub fn not_compiled(&self) -> Error {
        let attribute = |parts: &[String]| {
            let parts: Vec<&str> = parts.iter().map(String::as_str).collect();
            let given: Vec<&str> = parts.into_iter().filter(|part| !part.ends_with("()")).collect();
            format!("#[aot({})]", given.join(", "))
        };
        let mesh = format!("mesh{}", self.mesh);
        let mut wanted = vec![mesh, spell("sizes", &self.sizes), spell("consts", &self.consts)];
        let backend = |gpu: bool| gpu.then(|| "backend = cuda".to_owned());
        wanted.extend(backend(self.gpu));
        wanted.extend(self.options.memory_limit.map(|bytes| format!("memory_limit = {bytes}")));
        let mut message =
            format!("`{}` was not compiled for {}", self.function.name, attribute(&wanted));
        for Variant { mesh, sizes, consts, gpu, code, .. } in self.function.variants {
            let mut parts = vec![
                spell("mesh", mesh.iter().copied()),
                spell("sizes", sizes.iter().copied()),
                spell("consts", consts.iter().copied()),
            ];
            parts.extend(backend(*gpu));
            let state = match code {
                Some(_) => "",
                None if cfg!(feature = "aot") => ", but the `cuda` feature is off",
                None => ", but the `aot` feature is off",
            };
            message += &format!("\n  it has {}{state}", attribute(&parts));
        }
        message += match self.options.describes_links() {
            true => "\n  help: a bandwidth or a latency in `Options` takes axloom's `jit` feature",
            false => "\n  help: add that attribute, or turn on axloom's `jit` feature",
        };
        Error::new(ErrorKind::NotCompiled, message)
    }
}

/// A part of an `#[aot]` attribute, such as `sizes(x = 4, y = 8)`.
fn spell(part: &str, values: impl IntoIterator<Item = (impl Display, impl Display)>) -> String {
    let values: Vec<_> =
        values.into_iter().map(|(name, value)| format!("{name} = {value}")).collect();
    format!("{part}({})", values.join(", "))
}
