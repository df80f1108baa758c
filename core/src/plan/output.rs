//! What leaves a call while it runs: lines, failed assertions and emitted tensors.

use super::{Coord, LibraryCall, Mode, Plan, Routine, Site, Step};
use crate::{DType, Scalar};
use serde::{Deserialize, Serialize};
use std::fmt::{Display, LowerExp};

/// Its call reads a `bool` that orders it after the one before, then its values, and writes such a `bool`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Output {
    Print(Vec<Piece>),
    /// Ends the call with this message.
    Fail(Vec<Piece>),
    /// Hands its one value to the caller, with the axes in this order.
    Emit {
        name: String,
        axes: Vec<String>,
        /// Whether its statement has no more values.
        is_last: bool,
    },
}

/// A part of a message.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Piece {
    Text(String),
    /// The scalar with this number.
    Value(usize, Style),
}

/// What follows the colon in a format such as `{:08.3e}`.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Style {
    pub width: usize,
    pub zeros: bool,
    pub digits: Option<usize>,
    pub exponent: bool,
}

impl Style {
    pub fn integer(self, value: i128) -> String {
        self.number(value)
    }

    pub fn scalar(self, value: Scalar) -> String {
        let ((re, im), dtype) = (value.parts(), value.dtype());
        match value.as_int() {
            Some(truth) if dtype == DType::Bool => format!("{:1$}", truth != 0, self.width),
            Some(whole) => self.integer(whole),
            None if dtype.is_complex() => {
                let part =
                    |part| Style { width: 0, ..self }.scalar(Scalar::float(dtype.real(), part));
                let sign = if im.is_sign_negative() { '-' } else { '+' };
                format!("{:>1$}", format!("{}{sign}{}i", part(re), part(im.abs())), self.width)
            }
            None if dtype == DType::F32 => self.number(re as f32),
            None if dtype.is_half() && self.digits.is_none() => {
                // The fewest digits that tell it from its neighbours.
                let rounded = (0..5).filter_map(|digits| format!("{re:.digits$e}").parse().ok());
                let mut alike = rounded.filter(|&short| Scalar::float(dtype, short) == value);
                self.number(alike.next().unwrap_or(re))
            }
            None => self.number(re),
        }
    }

    fn number(self, value: impl Display + LowerExp) -> String {
        let width = self.width;
        match (self.zeros, self.digits, self.exponent) {
            (false, None, false) => format!("{value:width$}"),
            (false, None, true) => format!("{value:width$e}"),
            (false, Some(digits), false) => format!("{value:width$.digits$}"),
            (false, Some(digits), true) => format!("{value:width$.digits$e}"),
            (true, None, false) => format!("{value:0width$}"),
            (true, None, true) => format!("{value:0width$e}"),
            (true, Some(digits), false) => format!("{value:0width$.digits$}"),
            (true, Some(digits), true) => format!("{value:0width$.digits$e}"),
        }
    }
}

impl Output {
    /// What programs call it.
    pub fn name(&self) -> &'static str {
        match self {
            Output::Print(_) => "println!",
            Output::Fail(_) => "assert!",
            Output::Emit { .. } => "emit!",
        }
    }

    /// The line that it prints, or the error that it gives.
    pub fn text(&self, values: &[Scalar], site: &Site) -> String {
        let piece = |piece: &Piece| match *piece {
            Piece::Text(ref text) => text.clone(),
            Piece::Value(position, style) => style.scalar(values[position]),
        };
        match self {
            Output::Print(pieces) => pieces.iter().map(piece).collect(),
            Output::Fail(pieces) if pieces.is_empty() => format!("an assertion failed, at {site}"),
            Output::Fail(pieces) => {
                format!("{}, at {site}", String::from_iter(pieces.iter().map(piece)))
            }
            Output::Emit { name, .. } => name.clone(),
        }
    }

    /// Whether it takes values with these ranks.
    pub fn takes(&self, ranks: &[usize]) -> bool {
        match self {
            Output::Print(pieces) | Output::Fail(pieces) => {
                let is_known =
                    |piece: &Piece| !matches!(*piece, Piece::Value(it, _) if it >= ranks.len());
                ranks.iter().all(|&rank| rank == 0) && pieces.iter().all(is_known)
            }
            Output::Emit { axes, .. } => ranks == [axes.len()],
        }
    }

    pub(super) fn verify(&self, plan: &Plan, call: &LibraryCall) -> Result<(), String> {
        let [_, values @ .., _] = &call.accesses[..] else {
            return Err("an output has no order".to_owned());
        };
        let layouts = || values.iter().map(|access| &plan.buffers[access.buffer].layout);
        let is_read_whole = values.iter().all(|access| {
            (access.mode, access.exchange) == (Mode::Read, None)
                && access.coords.iter().all(|coord| *coord == Coord::Indexed)
        });
        let is_plain = layouts().all(|layout| {
            layout.partial.is_none()
                && layout.shardings.iter().all(|it| it.halo.is_none() && it.bounds.is_none())
        });
        let ranks = Vec::from_iter(layouts().map(|layout| layout.shardings.len()));
        if is_read_whole && is_plain && self.takes(&ranks) {
            Ok(())
        } else {
            Err(format!("`{}` cannot take its values as they lie", self.name()))
        }
    }
}

impl Step {
    pub fn as_output(&self) -> Option<(&Output, &LibraryCall)> {
        match self {
            Step::Library(call @ LibraryCall { routine: Routine::Output(output), .. }) => {
                Some((output, call))
            }
            _ => None,
        }
    }

    /// Whether it is an output, or has one inside.
    pub fn has_output(&self) -> bool {
        self.as_output().is_some() || self.bodies().flatten().any(Step::has_output)
    }
}
