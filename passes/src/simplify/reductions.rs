//! Rules for reductions and contractions.

use super::{LOOKBACK, Simpler, Simplifier};
use crate::walk;
use axloom_core::{Elementwise, ReduceOp, Scalar};
use axloom_ir::{Axes, Axis, Library, Op, Value};

impl Simplifier<'_> {
    pub(super) fn reduce(
        &mut self,
        reduce_op: ReduceOp,
        axes: &Axes,
        input: Value,
    ) -> Result<Option<Value>, String> {
        if axes.is_empty() {
            return Ok(Some(input));
        }
        if reduce_op == ReduceOp::Sum
            && let Some(sum) = self.sum_of_taps(axes, input, None)?
        {
            return Ok(Some(sum));
        }
        let bare = self.unbroadcast(input);
        if bare != input && axes.iter().all(|axis| self.shape(bare).has(axis)) {
            return self.emit(Op::Reduce { reduce_op, axes: axes.clone() }, &[bare]).map(Some);
        }
        match self.definition(input) {
            Some((Op::Map(Elementwise::Mul), factors))
                if reduce_op == ReduceOp::Sum
                    && self.out.ty(factors[0]).dtype == self.out.ty(factors[1]).dtype =>
            {
                self.emit(Op::product(axes.clone()), &factors).map(Some)
            }
            // As for a factor, so that a scaled matrix product is still one.
            Some((Op::Map(Elementwise::Div), parts))
                if reduce_op == ReduceOp::Sum
                    && self.out.ty(input).dtype.is_inexact()
                    && self.gains_by_summing_first(parts[0], axes)
                    && axes.iter().all(|axis| !self.shape(parts[1]).has(axis))
                    && self.shape(input).elements() > 0 =>
            {
                let sum = self.emit(Op::Reduce { reduce_op, axes: axes.clone() }, &parts[..1])?;
                self.emit(Op::Map(Elementwise::Div), &[sum, parts[1]]).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Whether a value's sum over `axes` is a matrix product, or the value may be partial on several
    /// devices, of which that sum leaves less to send.
    fn gains_by_summing_first(&self, mut value: Value, axes: &Axes) -> bool {
        for _ in 0..LOOKBACK {
            value = match self.definition(value) {
                Some((Op::Library(Library::Product(_)) | Op::Gather(_), _)) => return true,
                Some((Op::Reduce { reduce_op, .. }, _)) => return reduce_op == ReduceOp::Sum,
                Some((Op::Rename(_), inputs)) => inputs[0],
                Some((Op::Map(op @ (Elementwise::Mul | Elementwise::Div)), factors)) => {
                    match factors.iter().find(|&&it| self.shape(it) == self.shape(value)) {
                        Some(&whole) => whole,
                        None => {
                            let shared = self.shared_axes(axes, factors[0], factors[1]);
                            return op == Elementwise::Mul && !shared.is_empty();
                        }
                    }
                }
                _ => break,
            };
        }
        false
    }

    /// Those of `axes` that both values have.
    fn shared_axes(&self, axes: &Axes, left: Value, right: Value) -> Axes {
        let is_shared = |axis: &&Axis| self.shape(left).has(axis) && self.shape(right).has(axis);
        axes.iter().filter(is_shared).cloned().collect()
    }

    /// A matrix product's rows are divided afterwards, where they are much shorter, as those of attention are.
    fn divide_later(&mut self, axes: &Axes, divided: Value, other: Value) -> Simpler {
        let (pairs, quotient) = match self.definition(divided) {
            Some((Op::Rename(pairs), inputs)) => (pairs, inputs[0]),
            _ => (Vec::new(), divided),
        };
        let Some((Op::Map(Elementwise::Div), parts)) = self.definition(quotient) else {
            return Ok(None);
        };
        let (product, types) =
            (Op::product(axes.clone()), [self.out.ty(divided), self.out.ty(other)]);
        let after = |axis: &Axis| {
            pairs.iter().find(|pair| pair.0 == *axis).map_or(axis, |pair| &pair.1).clone()
        };
        let gains = walk::is_matrix_product(&product, &types)
            && self.is_at_most_one(parts[0])
            && self.uses(divided).max(self.uses(quotient)) <= 1
            && self.shape(parts[0]) == self.shape(quotient)
            && self.shape(parts[1]).names().all(|axis| !axes.contains(&after(axis)))
            && product.result(&types)?.shape.elements().saturating_mul(4)
                <= self.shape(divided).elements();
        if !gains {
            return Ok(None);
        }
        let [dividend, divisor] =
            [self.renamed(&pairs, parts[0])?, self.renamed(&pairs, parts[1])?];
        let sums = self.emit(product, &[dividend, other])?;
        self.emit(Op::Map(Elementwise::Div), &[sums, divisor]).map(Some)
    }

    /// Whether it is `exp(t - max(t, …))`. Anything else may need its divisor to keep a sum in range.
    fn is_at_most_one(&self, value: Value) -> bool {
        let Some((Op::Map(Elementwise::Exp), exponent)) = self.definition(value) else {
            return false;
        };
        let Some((Op::Map(Elementwise::Sub), parts)) = self.definition(exponent[0]) else {
            return false;
        };
        matches!(self.definition(parts[1]), Some((Op::Reduce { reduce_op: ReduceOp::Max, .. }, terms)) if terms[0] == parts[0])
    }

    pub(super) fn contract(
        &mut self,
        axes: &Axes,
        left: Value,
        right: Value,
    ) -> Result<Option<Value>, String> {
        for (this, other) in [(left, right), (right, left)] {
            if let Some(value) = self.divide_later(axes, this, other)? {
                return Ok(Some(value));
            } else if let Some(value) = self.sum_of_taps(axes, this, Some(other))? {
                return Ok(Some(value));
            } else if let Some(value) = self.sum_picks_later(axes, this, other)? {
                return Ok(Some(value));
            }
        }
        let mut operands = [self.unbroadcast(left), self.unbroadcast(right)];
        let (mut shared, mut own, mut copies) = (Axes::new(), [Axes::new(), Axes::new()], 1i128);
        let product = Op::product(self.shared_axes(axes, left, right));
        let is_matrix = walk::is_matrix_product(&product, &[self.out.ty(left), self.out.ty(right)]);
        // A factor may be there to keep the sum from overflowing. It leaves only beside a matrix
        // product, another sum or a gather, as `docs/numerics.md` promises.
        let stays_in = [[0, 1], [1, 0]].map(|pair| {
            let [this, other] = pair.map(|k| operands[k]);
            let adds_axes = self.shape(other).names().any(|axis| !self.shape(this).has(axis));
            let gains = (is_matrix && adds_axes) || self.gains_by_summing_first(this, axes);
            self.out.ty(this).dtype.is_inexact() && !gains
        });
        for axis in axes {
            let size = self.shape(left).size(axis).or(self.shape(right).size(axis)).unwrap_or(0);
            match operands.map(|operand| self.shape(operand).has(axis)) {
                // An empty sum is 0, even of infinities.
                _ if size == 0 => return Ok(None),
                [true, true] => shared.push(axis.clone()),
                [true, false] if stays_in[0] => shared.push(axis.clone()),
                [false, true] if stays_in[1] => shared.push(axis.clone()),
                [true, false] => own[0].push(axis.clone()),
                [false, true] => own[1].push(axis.clone()),
                [false, false] => copies = copies.wrapping_mul(size.into()),
            }
        }
        if !axes.is_empty() && shared == *axes && operands == [left, right] {
            return Ok(None);
        }
        for (operand, axes) in operands.iter_mut().zip(own) {
            *operand = self.emit(Op::Reduce { reduce_op: ReduceOp::Sum, axes }, &[*operand])?;
        }
        let op = if shared.is_empty() { Op::Map(Elementwise::Mul) } else { Op::product(shared) };
        let sum = self.emit(op, &operands)?;
        let copies =
            self.emit(Op::Const(Scalar::int(self.out.ty(sum).dtype.real(), copies)), &[])?;
        self.emit(Op::Map(Elementwise::Mul), &[sum, copies]).map(Some)
    }
}
