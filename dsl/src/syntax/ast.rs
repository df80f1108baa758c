//! The syntax tree.

use crate::statics::Static;
use crate::{AotAttribute, Span};
use axloom_core::plan::Piece;
use axloom_core::{DType, Elementwise};
use axloom_ir::Axis;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::OnceLock;

/// The file number of the prelude, which is not among a program's sources.
pub const PRELUDE_FILE: u32 = u32::MAX;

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
        let Some((def, types)) = self.fields(ty) else { return vec![(name.to_owned(), ty)] };
        let fields = def.fields.iter().zip(types);
        fields.flat_map(|(field, ty)| self.ports(&format!("{name}.{}", field.name), ty)).collect()
    }

    /// The struct that a type names, and its fields' types, with the axes that the type adds and renames.
    /// The structs must have been checked for cycles.
    pub fn fields<'m>(&'m self, ty: &'m NamedType) -> Option<(&'m StructDef, &'m [NamedType])> {
        let def = self.structs.get(&ty.name.text).filter(|_| ty.span.file != PRELUDE_FILE)?;
        let adapted = || def.fields.iter().map(|field| self.adapted(&field.ty, ty)).collect();
        Some((def, ty.fields.get_or_init(adapted)))
    }

    fn adapted(&self, field: &NamedType, outer: &NamedType) -> NamedType {
        let renamed = |(name, placement): &(Name, Option<Placement>)| {
            let pair = outer.renames.iter().find(|(from, _)| from.text == name.text);
            (pair.map_or(name, |(_, to)| to).clone(), placement.clone())
        };
        let inner =
            self.fields(field).map(|(_, types)| types.iter().map(|it| self.adapted(it, outer)));
        NamedType {
            axes: outer.axes.iter().cloned().chain(field.axes.iter().map(renamed)).collect(),
            fields: inner.map_or_else(OnceLock::new, |types| OnceLock::from(Vec::from_iter(types))),
            name: field.name.clone(),
            renames: Vec::new(),
            span: field.span,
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
    /// Likewise. They replace the function's.
    pub result_resources: Vec<Option<Resources>>,
    pub body: Block,
    /// The variables that its gradients are taken with respect to.
    pub sources: BTreeSet<String>,
}

#[derive(Default)]
pub struct FnAttributes {
    pub resources: Resources,
    pub sizes: Vec<(Name, Expr)>,
    pub aot: Vec<AotAttribute>,
    /// The helper that gives its gradient.
    pub rule: Option<Name>,
    pub checkpoint: bool,
}

/// What `#[axis_resources]` lists.
pub type Resources = Vec<(Name, Placement)>;

pub struct Param {
    pub name: Name,
    pub mutable: bool,
    pub donated: bool,
    pub resources: Option<Resources>,
    pub kind: ParamKind,
}

pub enum ParamKind {
    Value(Type),
    Axis,
    Const,
    /// `_`
    Any,
    Function,
}

pub enum Type {
    Named(NamedType),
    Tuple(Vec<Type>, Span),
    /// `_`
    Any(Span),
}

impl Type {
    pub fn span(&self) -> Span {
        match self {
            Type::Named(ty) => ty.span,
            Type::Tuple(_, span) | Type::Any(span) => *span,
        }
    }

    /// Where it has a `_`.
    pub fn gap(&self) -> Option<Span> {
        match self {
            Type::Named(_) => None,
            Type::Tuple(parts, _) => parts.iter().find_map(Type::gap),
            Type::Any(span) => Some(*span),
        }
    }
}

/// A dtype and its axes, or a struct and the leading axes of its fields.
pub struct NamedType {
    pub name: Name,
    pub axes: Vec<(Name, Option<Placement>)>,
    pub renames: Vec<(Name, Name)>,
    /// What [`Module::fields`] has worked out.
    pub fields: OnceLock<Vec<NamedType>>,
    pub span: Span,
}

/// Mesh axes, or `None` for `auto`.
#[derive(Clone)]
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
    pub slots: Option<Expr>,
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
    Closure(Box<Closure>),
    Output(Box<Output>),
}

pub struct Closure {
    pub params: Vec<(Pattern, Option<Type>)>,
    pub body: Expr,
}

/// `println!`, `assert!` or `emit!`.
pub enum Output {
    Print(Message),
    Assert(Expr, Message),
    Emit(Vec<(Name, Option<Type>, Expr)>),
}

/// A format string, and the values that its pieces number.
pub struct Message {
    pub pieces: Vec<Piece>,
    pub values: Vec<Expr>,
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
