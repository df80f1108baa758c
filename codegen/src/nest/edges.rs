//! Loads whose computed index runs along the lanes. They take whole vectors, and mask only at a row's ends.

use super::elements::Spread;
use super::loops::{flatten, unflatten};
use super::{Nest, Point};
use crate::ir::{Elem, Value};
use crate::ops::{self, Number};
use axloom_core::Elementwise::{Add, Maximum, Minimum, RemEuclid, Sub};
use axloom_core::kernel::{Instr, Kernel, Reg, Stride};

/// Up to this, the positions of an axis and the distances between them fit an `i32`.
const LONGEST: i64 = 1 << 29;
/// The widest spacing of a row's elements, in reals.
const WIDEST: i64 = 4;

/// An integer that grows by one from each lane to the next.
#[derive(Clone, Copy)]
pub struct Ramp {
    /// Its distance from the position along the vectorised dimension, if that is a constant.
    pub offset: Option<i64>,
    /// The size at which it goes round, with the instruction that has its value before that.
    pub turn: Option<(i64, Reg)>,
    /// The least and the greatest value, if it stops at them.
    pub limits: Option<[i64; 2]>,
}

/// For each instruction, how it follows the position along a dimension, if it is a ramp.
pub fn ramps(kernel: &Kernel, dim: usize) -> Vec<Option<Ramp>> {
    let (varies, mut ramps) = (kernel.varies_along(dim), Vec::<Option<Ramp>>::new());
    let constant = |reg: Reg| match kernel.body[reg as usize] {
        Instr::Const(value) => {
            i64::try_from(value.as_int()?).ok().filter(|it| (-LONGEST..LONGEST).contains(it))
        }
        _ => None,
    };
    let is_signed = |reg: Reg| matches!(kernel.body[reg as usize], Instr::Const(value) if Elem::of(value.dtype()).is_signed());
    for instr in &kernel.body {
        let straight =
            |reg: Reg| ramps[reg as usize].filter(|it| it.turn.is_none() && it.limits.is_none());
        let moved = |ramp: Reg, by: Reg, sign: i64| {
            let ramp = straight(ramp).filter(|_| !varies[by as usize])?;
            let offset = ramp.offset.zip(constant(by)).map(|(offset, by)| offset + sign * by);
            Some(Ramp { offset: offset.filter(|it| it.abs() < LONGEST), turn: None, limits: None })
        };
        ramps.push(match instr {
            Instr::Position { dim: own, dtype } if *own == dim && dtype.bytes() >= 4 => {
                Some(Ramp { offset: Some(0), turn: None, limits: None })
            }
            Instr::Apply { op: Add, args } => {
                moved(args[0], args[1], 1).or(moved(args[1], args[0], 1))
            }
            Instr::Apply { op: Sub, args } => moved(args[0], args[1], -1),
            // An unsigned sum would overflow below zero, and then turn elsewhere.
            Instr::Apply { op: RemEuclid, args } => straight(args[0])
                .zip(constant(args[1]).filter(|&size| size > 0 && is_signed(args[1])))
                .map(|(ramp, size)| Ramp { turn: Some((size, args[0])), ..ramp }),
            Instr::Apply { op: op @ (Maximum | Minimum), args } => {
                [0, 1].into_iter().find_map(|side| {
                    let ramp = ramps[args[side] as usize]
                        .filter(|it| it.offset.is_some() && it.turn.is_none())?;
                    let (limit, [least, most]) =
                        (constant(args[1 - side])?, ramp.limits.unwrap_or([-LONGEST, LONGEST]));
                    let limits = if *op == Maximum {
                        [least.max(limit), most]
                    } else {
                        [least, most.min(limit)]
                    };
                    is_signed(args[1 - side]).then_some(Ramp { limits: Some(limits), ..ramp })
                })
            }
            _ => None,
        });
    }
    ramps
}

/// A load along a whole axis, at a ramp.
#[derive(Clone, Copy)]
pub struct Edged {
    /// Which of its indices that is.
    axis: usize,
    size: i64,
    /// In reals.
    stride: i64,
    ramp: Ramp,
}

/// For each instruction, whether it is such a load, for vectors of so many lanes along `dim`.
pub fn edged_loads(kernel: &Kernel, dim: usize, lanes: usize) -> Vec<Option<Edged>> {
    let (varies, ramps) = (kernel.varies_along(dim), ramps(kernel, dim));
    let edged = |instr: &Instr| {
        let Instr::Load { operand, indices } = instr else { return None };
        let operand = &kernel.operands[*operand];
        let mut varying = (0..indices.len()).filter(|&axis| varies[indices[axis] as usize]);
        let axis = varying.next().filter(|_| varying.next().is_none())?;
        let (ramp, along) = (ramps[indices[axis] as usize]?, operand.indexed[axis]);
        let (Stride::Fixed(stride), size) = (along.stride, along.size as i64) else { return None };
        let stride = stride * if operand.dtype.is_complex() { 2 } else { 1 };
        let turns_once = ramp.turn.is_none_or(|turn| turn.0 == size && size >= lanes as i64);
        let fits = along.whole && size < LONGEST && (1..=WIDEST).contains(&stride);
        (fits && turns_once && operand.strides[dim] == Stride::Fixed(0)).then_some(Edged {
            axis,
            size,
            stride,
            ramp,
        })
    };
    kernel.body.iter().map(edged).collect()
}

impl<'b> Nest<'b> {
    /// The positions along the vectorised dimension at which no load with a known offset leaves its row.
    pub(super) fn interior(&self) -> Option<(i64, i64)> {
        let loads = self.schedule.edged.iter().flatten();
        let spans = loads.filter_map(|Edged { size, ramp, .. }| {
            let ([least, most], offset) = (ramp.limits.unwrap_or([0, *size]), ramp.offset?);
            Some((least.max(0) - offset, (most + 1).min(*size) - offset))
        });
        spans.reduce(|all, own| (all.0.max(own.0), all.1.min(own.1)))
    }

    pub(super) fn read_edged(
        &self,
        Edged { axis, size, stride, ramp }: Edged,
        operand: usize,
        indices: &[Number<'b>],
        at: &Point<'b>,
        get: impl Fn(Reg) -> Number<'b>,
    ) -> Number<'b> {
        let (b, dim) = (self.b, self.schedule.vector.expect("a ramp runs along the lanes"));
        let mut others =
            Vec::from_iter(indices.iter().map(|index| index.map(|it| it.lane(b.index(0)))));
        others[axis] = b.int(Elem::I32, 0).into();
        let row = self.locate(operand, &others, at).or_zeros(size * stride);
        let index = ramp.turn.map_or(indices[axis], |turn| get(turn.1)).re;
        let first = match ramp.offset.filter(|_| self.kernel.dims[dim].fixed.is_some()) {
            Some(offset) => at.index[dim] + offset,
            None => {
                index.lane(b.index(0)).reinterpret(Elem::Signed(index.elem().bits())).to(Elem::I64)
            }
        };
        let from = |first: Value<'b>, is_masked: bool| {
            let lane = |position: i64| {
                (b.index(position) - first).at_least(0).at_most(at.lanes as i64).to(Elem::I32)
            };
            let mut elements = row.moved_by(first * stride);
            elements.spread = Spread::Strided(stride);
            elements.lanes = is_masked.then(|| [lane(0), lane(size)]);
            elements
        };
        match ramp.turn {
            _ if at.is_interior && ramp.offset.is_some() => from(first, false).read(),
            None if ramp.limits.is_some() => self.locate(operand, indices, at).read(),
            None => from(first, true).read(),
            Some(_) => {
                let turned = match first.as_int() {
                    Some(known) => b.index(known.rem_euclid(size)),
                    None => ops::apply(
                        RemEuclid,
                        &[first.to(index.elem()).into(), index.lit(size).into()],
                    )
                    .re
                    .to(Elem::I64),
                };
                let is_before_turn =
                    b.iota(Elem::I32, at.lanes).lt((b.index(size) - turned).to(Elem::I32));
                let found = from(turned, true)
                    .read()
                    .only_if(is_before_turn, from(turned - size, true).read());
                if ramp.offset.is_some() {
                    return found;
                }
                // A sum with an unknown term may overflow between two lanes.
                let overflows =
                    first.gt((i64::MAX >> (64 - index.elem().bits())) - at.lanes as i64);
                let gathered = || flatten(&[self.locate(operand, indices, at).read()]);
                unflatten(
                    &[found],
                    b.update_if(overflows.rarely_any(), &flatten(&[found]), gathered),
                )[0]
            }
        }
    }
}
