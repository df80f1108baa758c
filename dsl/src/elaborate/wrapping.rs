//! Finds integer arithmetic on positions that is certain to wrap.
//!
//! Intervals would accuse `i * (n - i)`, whose factors are never large together. So the arithmetic is
//! done at the ends and the middle of each axis, and only an element that does wrap counts.

use crate::statics::{self, Static};
use axloom_core::Elementwise::{self, *};
use axloom_core::{DType, ReduceOp, Scalar};
use axloom_ir::library::{Library, Product};
use axloom_ir::{Axis, Function, Node, Op, Value};
use std::collections::{BTreeMap, HashMap};

/// These bound the work on any program. What lies beyond them counts as unknown.
const DEEPEST: usize = 200;
const MOST_ELEMENTS: usize = 200_000;
const MOST_POINTS: usize = 256;
/// A sum of up to this many terms, such as a vector's squared length, is added up.
const SHORT_SUM: u64 = 8;

type Point = BTreeMap<Axis, u64>;

/// What is known of one element.
#[derive(Clone, Copy, Default)]
struct Element {
    /// Its value with unbounded integers, and the value that the program gets.
    values: Option<[i128; 2]>,
    has_wrapped: bool,
}

impl Element {
    fn of(dtype: DType, exact: i128) -> Element {
        let found = Scalar::int(dtype, exact).as_int().unwrap_or(exact);
        Element { values: Some([exact, found]), has_wrapped: exact != found }
    }

    /// Takes the value that the program gets for the one that it wants.
    fn accepted(self) -> Element {
        Element { values: self.values.map(|[_, found]| [found; 2]), has_wrapped: false }
    }
}

pub struct WrapSearch<'f> {
    function: &'f Function,
    definitions: HashMap<Value, &'f Node>,
    known: HashMap<(Value, Point), Element>,
}

impl<'f> WrapSearch<'f> {
    pub fn new(function: &'f Function) -> WrapSearch<'f> {
        let (mut definitions, mut blocks) = (HashMap::new(), vec![&function.body]);
        while let Some(block) = blocks.pop() {
            definitions
                .extend(block.nodes.iter().filter_map(|node| Some((*node.outputs.first()?, node))));
            blocks.extend(block.nodes.iter().flat_map(|node| &node.blocks));
        }
        WrapSearch { function, definitions, known: HashMap::new() }
    }

    /// Whether an element of an integer tensor is found to have wrapped.
    pub fn wraps(&mut self, value: Value) -> bool {
        let points = extremes(self.function.ty(value).shape.axes(), Point::new());
        points.iter().any(|point| self.element(value, point, 0).has_wrapped)
    }

    fn element(&mut self, value: Value, point: &Point, depth: usize) -> Element {
        let ty = self.function.ty(value);
        let node = self.definitions.get(&value).filter(|_| !ty.dtype.is_inexact());
        let Some(&node) = node.filter(|_| depth < DEEPEST && self.known.len() < MOST_ELEMENTS)
        else {
            return Element::default();
        };
        let key = (value, ty.shape.names().map(|axis| (axis.clone(), point[axis])).collect());
        if let Some(&element) = self.known.get(&key) {
            return element;
        }
        let element = self.evaluate(node, ty.dtype, key.1.clone(), depth + 1);
        self.known.insert(key, element);
        element
    }

    fn evaluate(&mut self, node: &Node, dtype: DType, mut point: Point, depth: usize) -> Element {
        let shape = || &self.function.ty(node.inputs[0]).shape;
        match &node.op {
            Op::Const(value) => return Element::of(dtype, value.as_int().unwrap_or(0)),
            Op::Iota { axis, .. } => return Element::of(dtype, point[axis].into()),
            Op::Map(op) => {
                let operands = node.inputs.iter().map(|&input| self.element(input, &point, depth));
                return apply(*op, dtype, &Vec::from_iter(operands));
            }
            Op::Reduce { reduce_op: ReduceOp::Sum, axes }
            | Op::Library(Library::Product(Product { summed: axes, .. })) => {
                return self.sum(node, axes, dtype, point, depth);
            }
            Op::Broadcast(_) | Op::Check(_) | Op::Shard(_) => {}
            Op::Rename(pairs) => {
                point.extend(Vec::from_iter(
                    pairs.iter().map(|(from, to)| (from.clone(), point[to])),
                ));
            }
            Op::Split { axis, outer, inner } => {
                point.insert(axis.clone(), point[&outer.0] * inner.1 + point[&inner.0]);
            }
            Op::Merge { outer, inner, axis } => {
                let (at, size) = (point[axis], shape().size(inner).unwrap_or(1));
                point.extend([(outer.clone(), at / size), (inner.clone(), at % size)]);
            }
            Op::Window(reads) => {
                for read in reads {
                    let size = i128::from(shape().size(&read.axis).unwrap_or(0));
                    let own = read.size.map_or(0, |_| point[&read.axis]);
                    let at = i128::from(read.start) + i128::from(read.step) * i128::from(own);
                    let at = if read.wrap { at.rem_euclid(size.max(1)) } else { at };
                    if !(0..size).contains(&at) {
                        return Element::of(dtype, 0);
                    }
                    point.insert(read.axis.clone(), at as u64);
                }
            }
            _ => return Element::default(),
        }
        self.element(node.inputs[0], &point, depth)
    }

    fn sum(
        &mut self,
        node: &Node,
        axes: &[Axis],
        dtype: DType,
        point: Point,
        depth: usize,
    ) -> Element {
        let size = |axis| node.inputs.iter().find_map(|&it| self.function.ty(it).shape.size(axis));
        let axes = Vec::from_iter(axes.iter().map(|axis| (axis.clone(), size(axis).unwrap_or(0))));
        let (points, start) = match axes[..] {
            [(ref axis, size @ ..=SHORT_SUM)] => {
                let at = |position| {
                    point.clone().into_iter().chain([(axis.clone(), position)]).collect()
                };
                ((0..size).map(at).collect(), Element::of(dtype, 0))
            }
            _ => (extremes(&axes, point), Element::default()),
        };
        points.iter().fold(start, |total, point| {
            let factors = node.inputs.iter().map(|&input| self.element(input, point, depth));
            let term = factors.reduce(|a, b| apply(Mul, dtype, &[a, b])).unwrap_or_default();
            apply(Add, dtype, &[total, term])
        })
    }
}

/// `point`, extended along each axis by its ends and by its middle, where `freq` turns.
fn extremes(axes: &[(Axis, u64)], point: Point) -> Vec<Point> {
    axes.iter().fold(vec![point], |points, (axis, size)| {
        let Some(last) = size.checked_sub(1) else { return Vec::new() };
        let mut positions = vec![last, size.div_ceil(2).min(last), last / 2, 0];
        positions.dedup();
        let extended = points.iter().flat_map(|point| {
            positions
                .iter()
                .map(|&at| point.clone().into_iter().chain([(axis.clone(), at)]).collect())
        });
        extended.take(MOST_POINTS).collect()
    })
}

fn apply(op: Elementwise, dtype: DType, operands: &[Element]) -> Element {
    let has_wrapped = operands.iter().any(|operand| operand.has_wrapped);
    let on = |which: usize| {
        let value = |operand: &Element| Some(Static::Int(operand.values?[which], None));
        match statics::apply(op, &operands.iter().map(value).collect::<Option<Vec<_>>>()?) {
            Ok(Some(Static::Int(value, _))) => Some(value),
            Ok(Some(Static::Bool(holds))) => Some(holds.into()),
            _ => None,
        }
    };
    let found = || on(1).map_or(Element::default(), |value| Element::of(dtype, value).accepted());
    match (op, operands) {
        (Select, [condition, yes, no]) => condition
            .values
            .map_or(Element::default(), |[_, holds]| if holds != 0 { *yes } else { *no }),
        // A conversion that changes the value is a mask.
        (Cast(_), [operand]) => match operand.values.map(|[_, found]| Element::of(dtype, found)) {
            Some(converted) if converted.has_wrapped => converted.accepted(),
            _ => *operand,
        },
        (Not, [operand]) if dtype == DType::Bool => {
            apply(Xor, dtype, &[*operand, Element::of(dtype, 1)])
        }
        (Add | Sub | Mul | Div | Neg | Abs | Pow | Maximum | Minimum, _) => {
            match (on(0), found().values) {
                (Some(exact), Some([_, found])) => {
                    Element { values: Some([exact, found]), has_wrapped: exact != found }
                }
                // Only a value past 128 bits is unknown although its operands are known.
                _ if op != Div
                    && operands
                        .iter()
                        .all(|it| it.values.is_some_and(|[exact, _]| op != Pow || exact >= 0)) =>
                {
                    Element { values: None, has_wrapped: true }
                }
                _ => Element { values: None, has_wrapped },
            }
        }
        _ => found(),
    }
}
