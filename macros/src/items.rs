//! The Rust items for a program's structs and entry points.

use crate::Expansion;
use axloom_core::{DType, Encoding, Precision};
use axloom_dsl::{ConstKind, Entry, Field, Item, ItemType, Struct, Tensor};
use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;

impl Expansion<'_> {
    pub fn rust_struct(&self, item: &Struct) -> TokenStream {
        let (name, docs) = (self.ident(&item.name, item.span), &item.docs);
        let fields = item.fields.iter().map(|field| {
            let (name, ty) = (self.ident(&field.name, field.span), self.owned_type(&field.ty));
            let (docs, spelled) = (&field.docs, format!(" `{}`", spell(&field.ty)));
            quote!(#(#[doc = #docs])* #[doc = ""] #[doc = #spelled] pub #name: #ty)
        });
        let tensors = self.tensors(item);
        quote! {
            #(#[doc = #docs])*
            #[derive(::core::clone::Clone, ::core::fmt::Debug)]
            #[allow(dead_code, non_camel_case_types, non_snake_case)]
            pub struct #name { #(#fields),* }

            #tensors
        }
    }

    /// How a struct goes into and out of a safetensors file.
    fn tensors(&self, item: &Struct) -> TokenStream {
        let name = self.ident(&item.name, item.span);
        let ty = ItemType::Struct(item.name.clone(), Vec::new());
        let places = self.places(&ty, quote!(self));
        let described =
            item.ports.iter().map(|(path, Tensor { axes, .. })| quote!(#path, &[#(#axes),*]));
        let described: Vec<TokenStream> = described.collect();
        let declared = item.ports.iter().flat_map(|(_, tensor)| &tensor.axes);
        let [file, mesh, of, axes, all] =
            ["file", "mesh", "of", "axes", "all"].map(|name| Ident::new(name, Span::mixed_site()));
        let text = quote!(&::core::primitive::str);
        let read = self.built(&ty, &mut described.iter().map(|it| quote!(#all.read(#it)?)));
        quote! {
            impl ::axloom::Tensors for #name {
                fn list(&self, #of: #text, #all: &mut ::axloom::__private::Named) -> ::axloom::Result<()> {
                    #(#all.field(#of, #described, &#places)?;)*
                    ::core::result::Result::Ok(())
                }

                fn read(
                    #file: &::axloom::Safetensors,
                    #mesh: &::axloom::Mesh,
                    #of: #text,
                    #axes: #text,
                ) -> ::axloom::Result<Self> {
                    let #all = ::axloom::__private::Fields::new(#file, #mesh, #of, #axes, &[#(#declared),*])?;
                    ::core::result::Result::Ok(#read)
                }
            }
        }
    }

    /// A function, and a type of the same name that holds its other forms.
    pub fn entry(&self, entry: &Entry) -> TokenStream {
        let (name, docs) = (self.ident(&entry.name, entry.span), &entry.docs);
        // These can't clash with a parameter of the same name.
        let [mesh, options, results] =
            ["mesh", "options", "results"].map(|name| Ident::new(name, Span::mixed_site()));
        let names: Vec<Ident> =
            entry.params.iter().map(|it| self.ident(&it.name, it.span)).collect();
        let types: Vec<TokenStream> =
            entry.params.iter().map(|it| self.parameter_type(it)).collect();
        let arguments = entry.params.iter().flat_map(|item| self.arguments(item, &mesh));
        let returned = tuple(entry.results.iter().map(|item| self.owned_type(&item.ty)));
        let mut taken = std::iter::repeat(quote!(#results.take()));
        let values = tuple(entry.results.iter().map(|item| self.built(&item.ty, &mut taken)));
        let (description, errors) = self.description(entry);
        let signature = signature(entry);
        let forms = format!(" The other forms of the function `{}`.", entry.name);
        let allow = quote! {
            #[allow(dead_code, non_camel_case_types, non_snake_case, unused_mut)]
            #[allow(clippy::too_many_arguments, clippy::type_complexity)]
        };
        quote! {
            #errors

            #(#[doc = #docs])*
            #[doc = ""]
            #[doc = #signature]
            #allow
            pub fn #name(#mesh: &::axloom::Mesh, #(#names: #types),*) -> ::axloom::Result<#returned> {
                #name::with(#mesh, &::axloom::Options::new(), #(#names),*)
            }

            #[doc = #forms]
            #allow
            pub enum #name {}

            #allow
            impl #name {
                /// Calls it with sizes, consts or limits.
                pub fn with(
                    #mesh: &::axloom::Mesh,
                    #options: &::axloom::Options,
                    #(#names: #types),*
                ) -> ::axloom::Result<#returned> {
                    let mut #results = Self::function().call(#mesh, #options, [#(#arguments),*])?;
                    ::core::result::Result::Ok(#values)
                }

                /// Gives its plan for a mesh and for the sizes in the options, and runs nothing.
                pub fn explain(
                    #mesh: &::axloom::Mesh,
                    #options: &::axloom::Options,
                ) -> ::axloom::Result<::axloom::Report> {
                    Self::function().explain(#mesh, #options)
                }

                /// Ranks the meshes of so many devices that `Mesh::new` could make, and
                /// gives the fastest one's plan.
                pub fn explain_devices(
                    devices: ::core::primitive::usize,
                    #options: &::axloom::Options,
                ) -> ::axloom::Result<::axloom::Report> {
                    Self::function().explain_devices(devices, #options)
                }

                fn function() -> &'static ::axloom::__private::Function {
                    static FUNCTION: ::axloom::__private::Function = #description;
                    &FUNCTION
                }
            }
        }
    }

    /// The `Function`, and the errors of the variants that are left out of it. The items are still
    /// defined then, so their callers add no errors of their own.
    fn description(&self, entry: &Entry) -> (TokenStream, TokenStream) {
        let (mut variants, mut errors) = (Vec::new(), TokenStream::new());
        for attribute in &entry.aot {
            match self.variant(entry, attribute) {
                Ok(variant) => variants.push(variant),
                Err(error) => errors.extend(error.into_compile_error()),
            }
        }
        let (name, mesh_axes) = (&entry.name, self.program.mesh_axes());
        let floats = self.program.consts().iter().filter(|item| item.kind >= ConstKind::Float);
        let floats = floats.map(|item| &item.name);
        let parameters = entry.params.iter().flat_map(|item| &item.ports).map(|(name, tensor)| {
            let axes = &tensor.axes;
            quote!(::axloom::__private::Parameter { name: #name, axes: &[#(#axes),*] })
        });
        let sources = self.program.sources();
        let (files, texts): (Vec<_>, Vec<_>) =
            sources.files.iter().map(|file| (&file.name, &file.text)).unzip();
        let description = quote! {
            ::axloom::__private::Function {
                name: #name,
                mesh_axes: &[#(#mesh_axes),*],
                float_consts: &[#(#floats),*],
                parameters: &[#(#parameters),*],
                variants: &[#(#variants),*],
                sources: &[#((#files, #texts)),*],
            }
        };
        (description, errors)
    }

    fn parameter_type(&self, item: &Item) -> TokenStream {
        let owned = self.owned_type(&item.ty);
        match plain_scalar(item) {
            Some(element) => quote!(impl ::axloom::Scalar<#element>),
            None if item.donated => owned,
            None => quote!(&#owned),
        }
    }

    fn owned_type(&self, ty: &ItemType) -> TokenStream {
        match ty {
            ItemType::Tensor(tensor) => array(tensor),
            ItemType::Struct(name, _) => {
                let name = self.ident(name, self.find_struct(name).span);
                quote!(#name)
            }
        }
    }

    /// An `Argument` for each of a parameter's tensors.
    fn arguments(&self, item: &Item, mesh: &Ident) -> Vec<TokenStream> {
        let name = self.ident(&item.name, item.span);
        if let Some(element) = plain_scalar(item) {
            return vec![quote!(::axloom::__private::Argument::scalar::<#element>(#mesh, #name)?)];
        }
        let places = self.places(&item.ty, quote!(#name));
        let clone = (!item.donated).then(|| quote!(.clone()));
        places.iter().map(|it| quote!(::axloom::__private::Argument::array(#it #clone))).collect()
    }

    /// The place of each tensor in a value.
    fn places(&self, ty: &ItemType, value: TokenStream) -> Vec<TokenStream> {
        let ItemType::Struct(name, _) = ty else { return vec![value] };
        self.fields(name).flat_map(|(field, ty)| self.places(ty, quote!(#value.#field))).collect()
    }

    /// A value that is made of the next tensors.
    fn built(&self, ty: &ItemType, tensors: &mut dyn Iterator<Item = TokenStream>) -> TokenStream {
        let ItemType::Struct(name, _) = ty else { return tensors.next().unwrap_or_default() };
        let (fields, values): (Vec<_>, Vec<_>) =
            self.fields(name).map(|(field, ty)| (field, self.built(ty, tensors))).unzip();
        let ty = self.owned_type(ty);
        quote!(#ty { #(#fields: #values),* })
    }

    fn fields(&self, of: &str) -> impl Iterator<Item = (Ident, &ItemType)> {
        let fields = self.find_struct(of).fields.iter();
        fields.map(|Field { name, span, ty, .. }| (self.ident(name, *span), ty))
    }

    fn find_struct(&self, name: &str) -> &Struct {
        let found = self.program.structs().iter().find(|item| item.name == name);
        found.expect("a checked signature names only the program's structs")
    }

    /// It points at the user's token, so an editor finds the definition.
    fn ident(&self, name: &str, span: axloom_dsl::Span) -> Ident {
        let span = self.map.span(span).unwrap_or_else(Span::call_site);
        name.strip_prefix("r#")
            .map_or_else(|| Ident::new(name, span), |it| Ident::new_raw(it, span))
    }
}

/// The element type of a parameter that also takes a plain number.
fn plain_scalar(item: &Item) -> Option<TokenStream> {
    match &item.ty {
        ItemType::Tensor(Tensor { dtype, axes }) if axes.is_empty() && !item.donated => {
            Some(element(*dtype))
        }
        _ => None,
    }
}

fn element(dtype: DType) -> TokenStream {
    match dtype.encoding() {
        Encoding::Float(Precision::Half) => quote!(::axloom::half::f16),
        Encoding::Float(Precision::Brain) => quote!(::axloom::half::bf16),
        Encoding::Complex(Precision::Half | Precision::Brain) => {
            unreachable!("no complex dtype is that narrow")
        }
        Encoding::Complex(Precision::Single) => quote!(::axloom::num_complex::Complex32),
        Encoding::Complex(Precision::Double) => quote!(::axloom::num_complex::Complex64),
        Encoding::Truth
        | Encoding::Signed(_)
        | Encoding::Unsigned(_)
        | Encoding::Float(Precision::Single | Precision::Double) => {
            let name = Ident::new(dtype.name(), Span::call_site());
            quote!(::core::primitive::#name)
        }
    }
}

fn array(tensor: &Tensor) -> TokenStream {
    let element = element(tensor.dtype);
    quote!(::axloom::Array<#element>)
}

/// One item as it is, and any other number in parentheses.
fn tuple(items: impl Iterator<Item = TokenStream>) -> TokenStream {
    match &items.collect::<Vec<_>>()[..] {
        [only] => only.clone(),
        all => quote!((#(#all),*)),
    }
}

fn spell(ty: &ItemType) -> String {
    match ty {
        ItemType::Tensor(tensor) => format!("{}[{}]", tensor.dtype, tensor.axes.join(", ")),
        ItemType::Struct(name, axes) if axes.is_empty() => name.clone(),
        ItemType::Struct(name, axes) => format!("{name}[{}]", axes.join(", ")),
    }
}

/// A line of documentation with the axes, which the Rust types don't show.
fn signature(entry: &Entry) -> String {
    let [params, results] = [&entry.params, &entry.results].map(|items| {
        let items = items.iter().map(|item| format!("{}: {}", item.name, spell(&item.ty)));
        items.collect::<Vec<_>>().join(", ")
    });
    format!(" `{}({params}) -> ({results})`", entry.name)
}
