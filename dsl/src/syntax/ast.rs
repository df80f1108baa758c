//! The syntax tree.

use crate::statics::Static;
use crate::{AotAttribute, Span};
use axloom_core::{DType, Elementwise};
use axloom_ir::Axis;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// The items of all of a program's files.
#[derive(Default)]
pub struct Module {
    pub mesh: Vec<Name>,
    pub includes: Vec<Name>,
    pub consts: Table<ConstDef>,
    pub tables: Table<TableDef>,
    pub structs: Table<StructDef>,
    pub functions: Table<FnDef>,
    /// Every name that occurs outside attributes, to tell a mistyped axis from a real one.
    pub words: BTreeSet<String>,
}

impl Module {
    /// The tensors of a parameter or a result, as `NAME`, or as `NAME.FIELD` for a struct.
    pub fn ports<'m>(&'m self, name: &str, ty: &'m NamedType) -> Vec<(String, &'m NamedType)> {
        match self.structs.get(&ty.name.text) {
            Some(def) => def
                .fields
                .iter()
                .map(|field| (format!("{name}.{}", field.name), &field.ty))
                .collect(),
            None => vec![(name.to_owned(), ty)],
        }
    }
}

/// Items of one kind, in the order of the source and by name.
pub struct Table<T> {
    pub items: Vec<T>,
    pub positions: BTreeMap<String, usize>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Table { items: Vec::new(), positions: BTreeMap::new() }
    }
}

impl<T> Table<T> {
    pub fn get(&self, name: &str) -> Option<&T> {
        self.positions.get(name).map(|&position| &self.items[position])
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.positions.keys().map(String::as_str)
    }
}

#[derive(Clone)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

impl Name {
    pub fn axis(&self) -> Axis {
        Axis::new(&self.text)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

pub struct ConstDef {
    pub name: Name,
    pub docs: Vec<String>,
    pub dtype: Option<Name>,
    pub value: Expr,
}

/// A const whose type has axes.
pub struct TableDef {
    pub name: Name,
    pub ty: NamedType,
    pub value: Expr,
}

pub struct StructDef {
    pub name: Name,
    pub docs: Vec<String>,
    pub fields: Vec<FieldDef>,
}

pub struct FieldDef {
    pub name: Name,
    pub docs: Vec<String>,
    pub ty: NamedType,
}

pub struct FnDef {
    pub name: Name,
    pub docs: Vec<String>,
    pub public: bool,
    pub attributes: FnAttributes,
    pub generics: Vec<Name>,
    pub params: Vec<Param>,
    pub result: Type,
    /// One for each part of a tuple, or else one.
    pub result_names: Vec<Option<Name>>,
    pub body: Block,
    /// The variables that its gradients are taken with respect to.
    pub sources: BTreeSet<String>,
}

#[derive(Default)]
pub struct FnAttributes {
    pub resources: Vec<(Name, Placement)>,
    pub sizes: Vec<(Name, Expr)>,
    pub aot: Vec<AotAttribute>,
}

pub struct Param {
    pub name: Name,
    pub mutable: bool,
    pub donated: bool,
    pub kind: ParamKind,
}

pub enum ParamKind {
    Value(Type),
    Axis,
    Const,
}

pub enum Type {
    Named(NamedType),
    Tuple(Vec<Type>, Span),
}

impl Type {
    pub fn span(&self) -> Span {
        match self {
            Type::Named(ty) => ty.span,
            Type::Tuple(_, span) => *span,
        }
    }
}

/// A dtype and its axes, or a struct.
pub struct NamedType {
    pub name: Name,
    pub axes: Vec<(Name, Option<Placement>)>,
    pub span: Span,
}

/// Mesh axes, or `None` for `auto`.
pub struct Placement(pub Option<Vec<Name>>);

pub struct Block {
    pub statements: Vec<Statement>,
    pub tail: Option<Box<Expr>>,
    pub span: Span,
}

pub enum Statement {
    Let { pattern: Pattern, ty: Option<Type>, value: Expr },
    Assign { place: Expr, operator: Option<Operator>, span: Span, value: Expr },
    Axis { name: Name, size: Expr },
    For(Box<For>),
    While { condition: Expr, body: Body },
    Expr(Expr),
}

pub struct For {
    pub counter: Name,
    pub from: Expr,
    pub to: Expr,
    pub inclusive: bool,
    pub checkpoint: bool,
    pub body: Body,
}

/// What a loop repeats.
pub struct Body {
    pub block: Block,
    /// The variables that it assigns.
    pub assigned: BTreeSet<String>,
    /// That of the loop's keyword.
    pub span: Span,
}

pub enum Pattern {
    Variable { name: Name, mutable: bool },
    Tuple(Vec<Pattern>, Span),
}

pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

pub enum ExprKind {
    Literal(Static, Option<DType>),
    Variable(Name),
    Unary(Operator, Box<Expr>),
    /// Operators that apply from left to right. It is flat, so that a long sum is not a deep tree.
    Chain(Box<Expr>, Vec<(Operator, Span, Expr)>),
    Cast(Box<Expr>, Name),
    Call(Box<Call>),
    Index(Box<Expr>, Vec<Subscript>),
    Field(Box<Expr>, Name),
    Tuple(Vec<Expr>),
    /// A table, or a row of one.
    List(Vec<Expr>),
    Struct(Box<StructLiteral>),
    If(Box<If>),
    Block(Block),
}

impl Expr {
    /// The variables that it names as a place: `p` for `p.w[x = 0]`, and both for `(a, b)`.
    pub fn roots(&self) -> Vec<&Name> {
        match &self.kind {
            ExprKind::Variable(name) => vec![name],
            ExprKind::Index(base, _) | ExprKind::Field(base, _) => base.roots(),
            ExprKind::Tuple(parts) => parts.iter().flat_map(Expr::roots).collect(),
            _ => Vec::new(),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Operator {
    pub symbol: &'static str,
    pub op: Elementwise,
}

pub struct Call {
    pub name: Name,
    pub generics: Vec<Name>,
    pub args: Vec<Arg>,
}

pub enum Arg {
    Plain(Expr),
    /// `from -> to`
    Arrow(Expr, Expr),
    /// `axis = value`
    Named(Name, Expr),
    /// `axis @ placement`
    Placed(Name, Placement),
}

impl Arg {
    pub fn span(&self) -> Span {
        match self {
            Arg::Plain(value) => value.span,
            Arg::Arrow(from, to) => from.span.to(to.span),
            Arg::Named(name, value) => name.span.to(value.span),
            Arg::Placed(name, _) => name.span,
        }
    }
}

pub struct Subscript {
    pub axis: Name,
    pub selection: Selection,
    pub span: Span,
}

pub enum Selection {
    Point(Expr),
    Slice(Box<Slice>),
}

pub struct Slice {
    pub from: Option<Expr>,
    pub to: Option<Expr>,
    pub inclusive: bool,
    pub step: Option<Expr>,
}

pub struct StructLiteral {
    pub name: Name,
    pub fields: Vec<(Name, Expr)>,
    pub rest: Option<Expr>,
}

pub struct If {
    pub condition: Expr,
    /// The side for `true` first. A missing `else` is an empty block.
    pub sides: [Block; 2],
    /// The variables that either side assigns.
    pub assigned: BTreeSet<String>,
}
