//! Compiles an `#[aot(…)]` into a `Variant`.

use crate::attribute::Attribute;
use crate::{Expansion, errors};
use axloom_dsl::{AotAttribute, ConstValue, Entry, Instance};
use axloom_ir as ir;
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use std::collections::BTreeMap;
use syn::{Error, Result};

impl Expansion<'_> {
    pub fn variant(&self, entry: &Entry, written: &AotAttribute) -> Result<TokenStream> {
        let at = self.map.span(written.span).unwrap_or_else(Span::call_site);
        let tokens = self.map.tokens(written).map_err(|why| Error::new(at, why))?;
        let attribute = Attribute::parse(tokens, self.program)?;
        let bindings = &attribute.bindings;
        let instance = (self.program.instantiate(&entry.name, bindings))
            .map_err(|diagnostics| errors(&diagnostics, self.map, at))?;
        self.warn(&instance.warnings, at);

        let mesh = named(instance.function.mesh.axes().iter().map(|(axis, size)| (axis, size)));
        let sizes = named(&bindings.sizes);
        let signature_sizes = named(signature_sizes(&instance.function));
        let consts = named(bindings.consts.iter().map(|(name, value)| (name, constant(*value))));
        let gpu = attribute.gpu;
        let code = code(&instance, attribute, at)?;
        Ok(quote! {
            ::axloom::__private::Variant {
                mesh: #mesh,
                sizes: #sizes,
                signature_sizes: #signature_sizes,
                consts: #consts,
                gpu: #gpu,
                code: #code,
            }
        })
    }
}

#[cfg(feature = "aot")]
fn code(instance: &Instance, attribute: Attribute, at: Span) -> Result<TokenStream> {
    use axloom_compiler::{Compiled, Options, Target};

    let Attribute { gpu, cpu, memory_limit, bandwidth, latency, .. } = attribute;
    if gpu && !cfg!(feature = "cuda") {
        return Ok(quote!(::core::option::Option::None));
    }
    let cpu = match cpu {
        Some(name) => Target::named(&name.value()).map_err(|why| Error::new(name.span(), why))?,
        None => Target::portable(),
    };
    let options = Options { bandwidth, latency, memory_limit, gpu };
    let Compiled { executable, seconds, warnings } =
        axloom_compiler::compile(instance, &options, &cpu).map_err(|why| Error::new(at, why))?;
    let (executable, seconds) = (syn::LitByteStr::new(&executable.to_bytes(), at), float(seconds));
    Ok(quote! {
        ::core::option::Option::Some(::axloom::__private::Code {
            executable: #executable,
            seconds: #seconds,
            warnings: &[#(#warnings),*],
        })
    })
}

#[cfg(not(feature = "aot"))]
fn code(_: &Instance, _: Attribute, _: Span) -> Result<TokenStream> {
    Ok(quote!(::core::option::Option::None))
}

fn signature_sizes(function: &ir::Function) -> BTreeMap<&str, u64> {
    let ports = function.body.results.iter().chain(&function.body.params);
    let axes = ports.flat_map(|&value| function.ty(value).shape.axes());
    axes.map(|(axis, size)| (axis.as_str(), *size)).collect()
}

fn named(pairs: impl IntoIterator<Item = (impl ToTokens, impl ToTokens)>) -> TokenStream {
    let pairs = pairs.into_iter().map(|(name, value)| quote!((#name, #value)));
    quote!(&[#(#pairs),*])
}

fn constant(value: ConstValue) -> TokenStream {
    match value {
        ConstValue::Bool(value) => quote!(::axloom::Constant::Bool(#value)),
        ConstValue::Int(value) => quote!(::axloom::Constant::Int(#value)),
        ConstValue::Float(value) => {
            let value = float(value);
            quote!(::axloom::Constant::Float(#value))
        }
    }
}

/// By its bits, since a literal can't be infinite.
fn float(value: f64) -> TokenStream {
    let bits = value.to_bits();
    quote!(::core::primitive::f64::from_bits(#bits))
}
