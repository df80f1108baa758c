//! Slices of one value, joined along one axis, as when a spectrum is resized. To the rules it is a
//! single map along that axis, so that moving it past a transform doesn't repeat the transform.

use super::editor::{Built, Editor, Source, after};
use super::region::{Names, names_before};
use axloom_core::Elementwise::{Add, Select};
use axloom_core::Scalar;
use axloom_ir::{Axis, Op, Reindex, TensorType, Value};
use std::sync::Arc;

/// How many joins may lie inside each other.
const MOST_JOINS: u32 = 4;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Splice {
    pub axis: Axis,
    /// The axis's size, before and after.
    sizes: [u64; 2],
    piece: Arc<Piece>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Piece {
    Input,
    Zero,
    Window(Reindex, Box<Piece>),
    /// By a mask of positions, which has its own name for the axis.
    Select(Value, Axis, Box<[Piece; 2]>),
    Add(Box<[Piece; 2]>),
}

/// What a splice takes: a value, its axes' names in the region, and then windows along the other axes.
#[derive(Clone, PartialEq)]
pub struct Input {
    pub value: Value,
    pub names: Names,
    pub reads: Vec<Reindex>,
}

/// Looks for a splice among the nodes that `is_inside` admits.
pub struct Finder<'a, 'f> {
    pub source: &'a Source<'f>,
    pub is_inside: &'a dyn Fn(Value) -> bool,
}

impl Finder<'_, '_> {
    pub fn splice(&self, value: Value, names: &Names) -> Option<(Splice, Input)> {
        let function = self.source.function;
        function.ty(value).shape.axes().iter().find_map(|(own, size)| {
            let axis = after(names, own);
            let (piece, input) = self.join(value, names, &axis, MOST_JOINS)?;
            let own = &input.names.iter().find(|pair| pair.1 == axis)?.0;
            let sizes = [function.ty(input.value).shape.size(own)?, *size];
            // A sum of shifts is a stencil, which a halo serves better than a whole axis does.
            let is_stencil = matches!(piece, Piece::Add(_)) && sizes[0] == sizes[1];
            let is_plain = |arm: &Piece| matches!(arm, Piece::Input | Piece::Zero);
            let is_mask = matches!(&piece, Piece::Select(.., arms) if arms.iter().all(is_plain));
            (!is_stencil && !is_mask).then(|| (Splice { axis, sizes, piece: piece.into() }, input))
        })
    }

    fn join(&self, value: Value, names: &Names, axis: &Axis, depth: u32) -> Option<(Piece, Input)> {
        let (node, depth) = (self.source.definitions[value]?, depth.checked_sub(1)?);
        let ty = |value| self.source.function.ty(value);
        let (mask, arms) = match (&node.op, &node.inputs[..]) {
            (Op::Map(Add), &[left, right]) => (None, [left, right]),
            (Op::Map(Select), &[mask, then, otherwise]) if self.source.is_generated(mask) => {
                let [(own, _)] = ty(mask).shape.axes() else { return None };
                (after(names, own) == *axis)
                    .then_some((Some((mask, own.clone())), [then, otherwise]))?
            }
            _ => return None,
        };
        let [left, right] = arms.map(|arm| match self.source.is_zero(arm) {
            true => Some((Piece::Zero, None)),
            false => (ty(arm) == ty(value)).then(|| {
                let (piece, input) = self.piece(arm, names, axis, depth);
                (piece, Some(input))
            }),
        });
        let ((left, one), (right, other)) = (left?, right?);
        let input = one
            .clone()
            .or(other.clone())
            .filter(|_| one.is_none() || other.is_none() || one == other)?;
        let arms = Box::new([left, right]);
        Some(match mask {
            Some((mask, own)) => (Piece::Select(mask, own, arms), input),
            None => (Piece::Add(arms), input),
        })
    }

    fn piece(&self, value: Value, names: &Names, axis: &Axis, depth: u32) -> (Piece, Input) {
        let node = self.source.definitions[value].filter(|_| (self.is_inside)(value));
        let found = node.and_then(|node| match &node.op {
            Op::Rename(pairs) => {
                Some(self.piece(node.inputs[0], &names_before(pairs, names), axis, depth))
            }
            Op::Window(reads) if reads.iter().all(|read| read.size.is_some()) => {
                let (mut piece, mut input) = self.piece(node.inputs[0], names, axis, depth);
                for read in reads {
                    let read = Reindex { axis: after(names, &read.axis), ..read.clone() };
                    if read.axis == *axis {
                        piece = Piece::Window(read, piece.into());
                    } else {
                        input.reads.push(read);
                    }
                }
                Some((piece, input))
            }
            _ => self.join(value, names, axis, depth),
        });
        found.unwrap_or_else(|| {
            (Piece::Input, Input { value, names: names.clone(), reads: Vec::new() })
        })
    }
}

impl Splice {
    pub fn result(&self, input: &TensorType) -> Option<TensorType> {
        let mut ty = input.clone();
        ty.shape.set(self.axis.clone(), self.sizes[1]);
        (input.shape.size(&self.axis) == Some(self.sizes[0])).then_some(ty)
    }

    pub fn instantiate(&self, editor: &mut Editor, input: Value) -> Built {
        self.build(editor, &self.piece, input)
    }

    fn build(&self, editor: &mut Editor, piece: &Piece, input: Value) -> Built {
        let mut both = |arms: &[Piece; 2]| -> Built<[Value; 2]> {
            Ok([self.build(editor, &arms[0], input)?, self.build(editor, &arms[1], input)?])
        };
        match piece {
            Piece::Input => Ok(input),
            Piece::Zero => editor.constant(Scalar::zero(editor.ty(input).dtype)),
            Piece::Window(read, inner) => {
                let inner = self.build(editor, inner, input)?;
                editor.read(inner, read.clone())
            }
            Piece::Select(mask, own, arms) => {
                let [then, otherwise] = both(arms)?;
                let mask = editor.rename(*mask, own, &self.axis)?;
                editor.map(Select, &[mask, then, otherwise])
            }
            Piece::Add(arms) => {
                let arms = both(arms)?;
                editor.map(Add, &arms)
            }
        }
    }
}
