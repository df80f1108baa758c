//! The `program!` macro.
//!
//! This crate is internal to axloom, which re-exports and documents the macro.

#![forbid(unsafe_code)]

mod attribute;
mod items;
mod variant;

use axloom_dsl::{Diagnostic, Diagnostics, Program, TokenMap};
use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use std::cell::RefCell;
use std::path::PathBuf;

#[proc_macro]
pub fn program(tokens: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let tokens = TokenStream::from(tokens);
    let root = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
    let map = TokenMap::new(tokens.clone());
    match Program::from_tokens(tokens, &root) {
        Ok(program) => {
            Expansion { program: &program, map: &map, warned: RefCell::default() }.items()
        }
        Err(diagnostics) => errors(&diagnostics, &map, Span::call_site()).into_compile_error(),
    }
    .into()
}

/// A checked program, and the way back to the user's tokens.
struct Expansion<'a> {
    program: &'a Program,
    map: &'a TokenMap,
    /// The warnings so far, so that several variants give each just once.
    warned: RefCell<Vec<(Diagnostic, Span)>>,
}

impl Expansion<'_> {
    fn items(&self) -> TokenStream {
        let structs = self.program.structs().iter().map(|item| self.rust_struct(item));
        self.warn(self.program.warnings(), Span::call_site());
        let entries = Vec::from_iter(self.program.entries().iter().map(|entry| self.entry(entry)));
        let warnings =
            self.warned.take().into_iter().map(|(it, elsewhere)| warning(&it, self.map, elsewhere));
        // Cargo builds again when a file that `include_bytes!` names has changed.
        let included =
            self.program.included_files().iter().filter_map(|path| {
                std::path::absolute(path).ok()?.into_os_string().into_string().ok()
            });
        quote! {
            #(const _: &[::core::primitive::u8] = ::core::include_bytes!(#included);)*
            #(#structs)*
            #(#entries)*
            #(#warnings)*
        }
    }

    fn warn(&self, warnings: &Diagnostics, elsewhere: Span) {
        let mut warned = self.warned.borrow_mut();
        for warning in warnings.iter() {
            if warned.iter().all(|(earlier, _)| earlier != warning) {
                warned.push((warning.clone(), elsewhere));
            }
        }
    }
}

/// On stable Rust, a macro can warn only by using something that is deprecated.
fn warning(diagnostic: &Diagnostic, map: &TokenMap, elsewhere: Span) -> TokenStream {
    let own = diagnostic.span.and_then(|span| map.span(span));
    let place = diagnostic.location().filter(|_| own.is_none()).map(|it| format!(", at {it}"));
    let notes = String::from_iter(diagnostic.notes.iter().map(|note| format!("; {note}")));
    let text = format!("{}{}{notes}", diagnostic.message, place.unwrap_or_default());
    let used = quote_spanned!(own.unwrap_or(elsewhere)=> AxloomWarning);
    quote! {
        const _: () = {
            #[deprecated(note = #text)]
            struct AxloomWarning;
            let _ = #used;
        };
    }
}

/// Puts each diagnostic on the user's own tokens, or else, with its excerpt, at `elsewhere`.
fn errors(diagnostics: &Diagnostics, map: &TokenMap, elsewhere: Span) -> syn::Error {
    let all = diagnostics.iter().map(|diagnostic| {
        let ends = diagnostic.span.and_then(|span| map.span(span).zip(map.last_span(span)));
        let Some((first, last)) = ends else {
            let text = diagnostic.to_string();
            return syn::Error::new(elsewhere, text.strip_prefix("error: ").unwrap_or(&text));
        };
        let mut ends = quote_spanned!(first=> first);
        ends.extend(quote_spanned!(last=> last));
        let notes = diagnostic.notes.iter().map(|note| format!("\n{note}"));
        syn::Error::new_spanned(ends, diagnostic.message.clone() + &notes.collect::<String>())
    });
    let combined = all.reduce(|mut all, next| {
        all.combine(next);
        all
    });
    combined.unwrap_or_else(|| syn::Error::new(elsewhere, "the program is not valid"))
}
