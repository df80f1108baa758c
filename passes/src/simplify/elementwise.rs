//! Rules for maps and checks.

use super::Simplifier;
use crate::fold::{fold, passed_operand};
use crate::walk;
use axloom_core::plan::CheckKind;
use axloom_core::{DType, Elementwise, Scalar};
use axloom_ir::{Op, Value};

impl Simplifier<'_> {
    pub(super) fn map(
        &mut self,
        op: Elementwise,
        inputs: &[Value],
    ) -> Result<Option<Value>, String> {
        if let Some(value) = self.sink_broadcasts(Op::Map(op), inputs, 0)? {
            return Ok(Some(value));
        }
        let constants: Vec<_> = inputs.iter().map(|&input| self.constant(input)).collect();
        let all: Option<Vec<Scalar>> = constants.iter().copied().collect();
        if let Some(value) = all.and_then(|args| fold(op, &args)) {
            return self.emit(Op::Const(value), &[]).map(Some);
        }
        if let Some(passed) = passed_operand(op, &constants) {
            return Ok(Some(inputs[passed]));
        }
        let (first, dtype) = (inputs[0], self.out.ty(inputs[0]).dtype);
        match (op, &constants[..]) {
            (Elementwise::Cast(to), _) if to == dtype => Ok(Some(first)),
            (Elementwise::Cast(to), _) if let Some(narrow) = self.narrow_source(first) => {
                // An `f32` holds any narrow number exactly.
                let is_exact = dtype == DType::F32 && self.out.ty(narrow).dtype == to;
                Ok(is_exact.then_some(narrow))
            }
            (Elementwise::Select, _) if inputs[1] == inputs[2] => Ok(Some(inputs[1])),
            (Elementwise::Select, _) => self.select_of_scatters(inputs),
            (Elementwise::Pow, [_, Some(exponent)]) if *exponent == Scalar::int(dtype, 2) => {
                self.emit(Op::Map(Elementwise::Mul), &[first, first]).map(Some)
            }
            (Elementwise::RemEuclid, [_, Some(size)]) => {
                let fits = size.as_int().is_some_and(|size| self.is_within(first, 0, size - 1));
                Ok(fits.then_some(first))
            }
            _ => Ok(None),
        }
    }

    /// The narrow value that this one is a wider copy of.
    fn narrow_source(&self, value: Value) -> Option<Value> {
        let (op, inputs) = self.facts[value.0 as usize].definition.as_ref()?;
        inputs.first().copied().filter(|&it| walk::widens(op, self.out.ty(it).dtype))
    }

    /// Narrow elements are moved as they are, so that whatever computes with them does the cast.
    pub(super) fn widen_later(
        &mut self,
        op: &Op,
        inputs: &[Value],
    ) -> Result<Option<Value>, String> {
        let moves = matches!(
            op,
            Op::Rename(_) | Op::Window(_) | Op::Split { .. } | Op::Merge { .. } | Op::Gather(_)
        );
        let Some(narrow) = moves.then(|| self.narrow_source(inputs[0])).flatten() else {
            return Ok(None);
        };
        let moved = self.emit(op.clone(), &[&[narrow], &inputs[1..]].concat())?;
        self.emit(Op::Map(Elementwise::Cast(self.out.ty(inputs[0]).dtype)), &[moved]).map(Some)
    }

    pub(super) fn check(
        &mut self,
        kind: &CheckKind,
        inputs: &[Value],
    ) -> Result<Option<Value>, String> {
        let value = inputs[0];
        let passes = match kind.range() {
            Some((lo, hi)) => self.is_within(value, lo, hi),
            None => self.is_within(value, 1, i128::MAX) || self.is_within(value, i128::MIN, -1),
        };
        if passes {
            Ok(Some(value))
        } else {
            self.sink_broadcasts(Op::Check(kind.clone()), inputs, 0)
        }
    }

    pub(super) fn is_within(&self, value: Value, least: i128, most: i128) -> bool {
        let bounds = self.range(value).map(|range| range.bounds());
        let bounds = bounds.or(self.out.ty(value).dtype.integer_range());
        bounds.is_some_and(|(lo, hi)| least <= lo && hi <= most)
    }
}
