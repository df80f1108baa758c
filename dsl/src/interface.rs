//! What a program offers to its callers, and what they give it.

use crate::{Diagnostics, Origin, Span};
use axloom_core::{DType, MeshShape};
use axloom_ir as ir;
use std::collections::BTreeMap;

/// What turns an entry point into one function of the global IR.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bindings {
    /// The program's mesh axes that it lacks are added after its own, with size 1.
    pub mesh: MeshShape,
    pub sizes: BTreeMap<String, u64>,
    pub consts: BTreeMap<String, ConstValue>,
    /// The shapes of the arguments that are at hand, by port name, in the port's axis order.
    pub shapes: BTreeMap<String, Vec<u64>>,
}

/// A caller's value for a `const`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConstValue {
    Bool(bool),
    Int(i128),
    Float(f64),
}

/// The kind of a static value. Each kind of number converts to the later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ConstKind {
    Bool,
    Int,
    Float,
    Complex,
}

/// An entry point, with its sizes bound.
#[derive(Clone, Debug)]
pub struct Instance {
    pub function: ir::Function,
    pub warnings: Diagnostics,
    /// Only if it has a gradient.
    pub origin: Option<Origin>,
}

/// A `const` item.
#[derive(Clone, Debug, PartialEq)]
pub struct Const {
    pub name: String,
    /// The lines of its doc comment, without their `///`.
    pub docs: Vec<String>,
    pub span: Span,
    pub kind: ConstKind,
}

/// A `struct` item.
#[derive(Clone, Debug, PartialEq)]
pub struct Struct {
    pub name: String,
    pub docs: Vec<String>,
    pub span: Span,
    pub fields: Vec<Field>,
    /// Its tensors at any depth, by their paths.
    pub ports: Vec<(String, Tensor)>,
}

/// A tensor of a struct, or a struct in it.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: String,
    pub docs: Vec<String>,
    pub span: Span,
    pub ty: ItemType,
}

/// A tensor's type in a signature.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tensor {
    pub dtype: DType,
    /// In the caller's memory order.
    pub axes: Vec<String>,
}

/// The type of a parameter or a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ItemType {
    Tensor(Tensor),
    /// The name of one of the program's structs, and the axes that the type adds and renames.
    Struct(String, Vec<String>),
}

/// A parameter or a result of an entry point.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub name: String,
    pub span: Span,
    pub ty: ItemType,
    pub donated: bool,
    /// Its tensors by port name: `NAME`, or `NAME.FIELD` for each field.
    pub ports: Vec<(String, Tensor)>,
}

/// What stands between the parentheses of `#[aot(…)]`. [`crate::TokenMap::tokens`] gives its tokens.
#[derive(Clone, Debug, PartialEq)]
pub struct AotAttribute {
    pub text: String,
    /// That of the parentheses.
    pub span: Span,
}

/// A `pub fn`.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub name: String,
    pub docs: Vec<String>,
    /// That of its name.
    pub span: Span,
    pub params: Vec<Item>,
    pub results: Vec<Item>,
    pub aot: Vec<AotAttribute>,
}
