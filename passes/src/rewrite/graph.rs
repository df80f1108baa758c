//! The e-graph of a region, and how egg runs the table's identities on it.

use super::editor::{Built, Editor};
use super::long_fft::Formula;
use super::splice::Splice;
use super::{Action, REWRITES};
use axloom_core::Elementwise::{Add, Div, Mul, Neg, Sub};
use axloom_core::MeshShape;
use axloom_core::ScatterOp;
use axloom_ir::{Axes, Op, TensorType, Value};
use egg::{
    Analysis, Applier, DidMerge, Id, Language, PatternAst, RecExpr, SearchMatches, Subst, Symbol,
};
use smallvec::SmallVec;
use std::fmt::Write;
use std::time::Duration;

const MOST_ROUNDS: usize = 24;
const MOST_NODES: usize = 2500;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Head {
    /// A value from outside the region.
    Leaf(Value, TensorType, Contents),
    Op(Op),
    Splice(Splice),
    Formula(Formula),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Contents {
    /// They lie somewhere on the mesh.
    Data,
    /// Any device can work them out from positions.
    Generated,
    Zeros,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term {
    pub head: Head,
    pub children: SmallVec<[Id; 2]>,
}

impl Term {
    pub fn new(head: Head, children: &[Id]) -> Term {
        Term { head, children: children.into() }
    }

    pub fn op(&self) -> Option<&Op> {
        if let Head::Op(op) = &self.head { Some(op) } else { None }
    }
}

impl Language for Term {
    type Discriminant = std::mem::Discriminant<Head>;

    fn discriminant(&self) -> Self::Discriminant {
        std::mem::discriminant(&self.head)
    }

    fn matches(&self, other: &Self) -> bool {
        self.head == other.head && self.children.len() == other.children.len()
    }

    fn children(&self) -> &[Id] {
        &self.children
    }

    fn children_mut(&mut self) -> &mut [Id] {
        &mut self.children
    }
}

/// What the rules know of a class.
#[derive(Clone, Debug)]
pub struct Facts {
    pub ty: TensorType,
    pub contents: Contents,
    /// The axes along which its first term has a transform anywhere inside.
    pub transformed: Axes,
    /// Whether its first term is zeros, but for what scatters add to them, and perhaps scaled.
    pub is_sparse: bool,
}

/// What they know of the machine.
#[derive(Clone, Default)]
pub struct Machine {
    pub devices: u64,
    /// Whether its library shares one long line among a device's threads.
    pub shares_lines: bool,
}

pub type Graph = egg::EGraph<Term, Machine>;

/// Adds terms that equal an e-node, and gives their classes.
pub type Identity = fn(&mut Graph, &Term) -> Vec<Id>;

fn type_of(graph: &Graph, term: &Term) -> Option<TensorType> {
    let inputs = SmallVec::<[_; 3]>::from_iter(term.children.iter().map(|&it| &graph[it].data.ty));
    match &term.head {
        Head::Leaf(_, ty, _) => Some(ty.clone()),
        Head::Op(op) => op.result(&inputs).ok(),
        Head::Splice(splice) => splice.result(inputs[0]),
        Head::Formula(formula) => Some(formula.result()),
    }
}

impl Analysis<Term> for Machine {
    type Data = Facts;

    fn make(graph: &mut Graph, term: &Term, _: Id) -> Facts {
        let ty = type_of(graph, term).expect("`apply` adds only terms that have a type");
        let contents = match &term.head {
            Head::Leaf(.., contents) => *contents,
            Head::Op(Op::Rename(_)) => graph[term.children[0]].data.contents,
            Head::Formula(_) => Contents::Generated,
            _ => Contents::Data,
        };
        let below = term.children.iter().flat_map(|&child| &graph[child].data.transformed);
        let own = term.op().and_then(Op::as_fft).map(|fft| &fft.axis);
        let mut transformed = Axes::from_iter(below.chain(own).cloned());
        transformed.sort();
        transformed.dedup();
        let is_sparse = |&child: &Id| graph[child].data.is_sparse;
        let is_sparse = match term.op() {
            Some(Op::Scatter { scatter_op: ScatterOp::Add, .. }) => is_sparse(&term.children[0]),
            Some(Op::Map(Mul | Div | Neg)) => term.children.iter().any(is_sparse),
            Some(Op::Map(Add | Sub)) => term.children.iter().all(is_sparse),
            _ => contents == Contents::Zeros,
        };
        Facts { ty, contents, transformed, is_sparse }
    }

    /// A class that a formula gives may also be computed, and then counts as data.
    fn merge(&mut self, one: &mut Facts, other: Facts) -> DidMerge {
        one.contents = one.contents.min(other.contents);
        DidMerge(false, false)
    }
}

/// The class of a term, unless its operands have the wrong types.
pub fn apply(graph: &mut Graph, head: &Head, children: &[Id]) -> Option<Id> {
    let term = Term::new(head.clone(), children);
    type_of(graph, &term).map(|_| graph.add(term))
}

pub fn apply_op(graph: &mut Graph, op: Op, children: &[Id]) -> Option<Id> {
    apply(graph, &Head::Op(op), children)
}

/// Operators carry axes and sizes, which egg's patterns can't bind. So an identity looks at each class itself.
struct EachClass(Identity);

impl egg::Searcher<Term, Machine> for EachClass {
    fn search_eclass_with_limit(
        &self,
        _: &Graph,
        eclass: Id,
        _: usize,
    ) -> Option<SearchMatches<'_, Term>> {
        Some(SearchMatches { eclass, substs: vec![Subst::default()], ast: None })
    }

    fn vars(&self) -> Vec<egg::Var> {
        Vec::new()
    }
}

impl Applier<Term, Machine> for EachClass {
    fn apply_one(
        &self,
        graph: &mut Graph,
        class: Id,
        _: &Subst,
        _: Option<&PatternAst<Term>>,
        _: Symbol,
    ) -> Vec<Id> {
        let mut changed = Vec::new();
        for term in graph[class].nodes.clone() {
            // egg looks at its limit only between rules, and one rule can feed on its own terms.
            if graph.total_size() > 4 * MOST_NODES {
                break;
            }
            for equal in (self.0)(graph, &term) {
                // An operand may broadcast or change the dtype, so the two sides can differ in type.
                if graph[equal].data.ty == graph[class].data.ty && graph.union(class, equal) {
                    changed.push(class);
                }
            }
        }
        changed
    }
}

/// A graph after its identities have run.
pub struct Saturated {
    pub graph: Graph,
    /// The names of those that added anything, in the order of the table.
    pub fired: Vec<&'static str>,
    pub is_complete: bool,
}

/// Only counts bound the search, so every process finds the same terms.
pub fn saturate(graph: Graph, is_allowed: impl Fn(&str) -> bool) -> Saturated {
    let rewrites = REWRITES.iter().filter(|rule| is_allowed(rule.name)).filter_map(|rule| {
        let (Action::Terms(identity) | Action::Enable(identity)) = rule.action else { return None };
        egg::Rewrite::new(rule.name, EachClass(identity), EachClass(identity)).ok()
    });
    let runner = egg::Runner::<Term, Machine>::new(Machine::default())
        .with_egraph(graph)
        .with_scheduler(egg::SimpleScheduler)
        .with_iter_limit(MOST_ROUNDS)
        .with_node_limit(MOST_NODES)
        .with_time_limit(Duration::MAX)
        .run(&Vec::from_iter(rewrites));
    let has_fired = |name: &&str| {
        runner.iterations.iter().any(|round| round.applied.contains_key(&Symbol::from(*name)))
    };
    let fired = REWRITES.iter().map(|rule| rule.name).filter(has_fired).collect();
    let is_complete = matches!(runner.stop_reason, Some(egg::StopReason::Saturated));
    Saturated { graph: runner.egraph, fired, is_complete }
}

/// Adds the nodes of a term, and gives its value.
pub fn instantiate(editor: &mut Editor, form: &RecExpr<Term>) -> Built {
    let mut values = Vec::<Value>::new();
    for term in form.as_ref() {
        let inputs = Vec::from_iter(term.children.iter().map(|&child| values[usize::from(child)]));
        values.push(match &term.head {
            Head::Leaf(value, ..) => *value,
            Head::Op(op) => editor.emit(op.clone(), &inputs)?,
            Head::Splice(splice) => splice.instantiate(editor, inputs[0])?,
            Head::Formula(formula) => formula.instantiate(editor)?,
        });
    }
    Ok(values[values.len() - 1])
}

impl Saturated {
    /// Each class with its e-nodes, of which those of `taken` are marked.
    pub fn print(&self, mesh: &MeshShape, taken: Option<&RecExpr<Term>>) -> String {
        let graph = &self.graph;
        let ids = taken.and_then(|form| graph.lookup_expr_ids(form)).unwrap_or_default();
        let in_graph = |term: &Term| term.clone().map_children(|child| ids[usize::from(child)]);
        let taken = Vec::from_iter(taken.into_iter().flat_map(|form| form.as_ref()).map(in_graph));
        let stop = if self.is_complete { "saturated" } else { "stopped at a limit" };
        let mut text = format!("// Rules: {} ({stop})\n", self.fired.join(", "));
        let mut classes = Vec::from_iter(graph.classes());
        classes.sort_by_key(|class| class.id);
        for class in classes {
            let _ = writeln!(text, "e{}: {}", class.id, class.data.ty);
            for term in &class.nodes {
                let head = match &term.head {
                    Head::Leaf(value, ..) => value.to_string(),
                    Head::Op(op) => op.spell(mesh),
                    Head::Splice(splice) => format!("splice[{}]", splice.axis),
                    Head::Formula(_) => "weights".to_owned(),
                };
                let children: String = term.children.iter().map(|id| format!(" e{id}")).collect();
                let mark = if taken.contains(term) { " *" } else { "" };
                let _ = writeln!(text, "    ({head}{children}){mark}");
            }
        }
        text
    }
}
