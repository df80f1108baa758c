//! The axloom language: its syntax, its checks, and its elaboration to the global IR.
//!
//! This crate is internal to axloom. Its interface may change in any release.

#![forbid(unsafe_code)]

mod diagnostic;
mod elaborate;
mod interface;
pub mod limits;
mod load;
mod program;
mod recompute;
mod source;
mod statics;
mod syntax;
mod token_map;

pub use diagnostic::{Diagnostic, Diagnostics, Severity};
pub use interface::{
    AotAttribute, Bindings, Const, ConstKind, ConstValue, Entry, Field, Instance, Item, ItemType,
    Struct, Tensor,
};
pub use program::Program;
pub use recompute::{Origin, Recomputation};
pub use source::{SourceFile, Sources, Span};
pub use token_map::TokenMap;
