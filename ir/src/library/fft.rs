//! Fourier transforms along one axis.

use super::{AxisRole, Member, trig};
use crate::diagnostic::Result;
use crate::interpret::{Tensor, dft};
use crate::{Axis, Builder, Node, Op, Shape, TensorType, Types, Value, index_dtype};
use axloom_core::Elementwise::*;
use axloom_core::Scalar;
use axloom_core::plan::FftKind::{self, *};
use axloom_core::plan::{Routine, Stages, Work};

const LONG_LINE: u64 = 1 << 18;
const FEW_LINES: u64 = 4;
/// How much longer each point of such a line takes than one of many short lines.
const SERIAL_SLOWDOWN: u32 = 4;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fft {
    pub axis: Axis,
    pub kind: FftKind,
    /// The size of the axis on the real side, or on both.
    pub len: u64,
}

impl Member for Fft {
    fn name(&self) -> &'static str {
        self.kind.name()
    }

    fn axes(&self) -> &[Axis] {
        std::slice::from_ref(&self.axis)
    }

    fn results(&self, inputs: &[&TensorType]) -> std::result::Result<Option<Types>, String> {
        let (&[input], len) = (inputs, self.len) else { return Ok(None) };
        let (from, to, dtype) = match self.kind {
            Forward | Inverse | Trig(_) => (len, len, input.dtype),
            RealForward => (len, len / 2 + 1, input.dtype.complex()),
            RealInverse => (len / 2 + 1, len, input.dtype.real()),
        };
        let is_typed = if self.kind == RealForward || self.kind.is_trig() {
            input.dtype.is_float() && !input.dtype.is_half()
        } else {
            input.dtype.is_complex()
        };
        let mut shape = input.shape.clone();
        shape.set(self.axis.clone(), to);
        let fits = is_typed && input.shape.size(&self.axis) == Some(from);
        Ok(fits.then(|| [TensorType { dtype, shape }].into()))
    }

    fn axis_role(&self) -> AxisRole {
        AxisRole::Whole
    }

    fn work(&self, inputs: &[&TensorType]) -> Work {
        Fft::joint_work(std::slice::from_ref(self), &inputs[0].shape)
    }

    fn routine(&self, dimension: &dyn Fn(&Axis) -> usize) -> Routine {
        Routine::Fft(Fft::stages(std::slice::from_ref(self), dimension))
    }

    fn evaluate(
        &self,
        inputs: &[&Tensor],
        outputs: &mut [Tensor],
    ) -> std::result::Result<(), String> {
        dft::transform(self.kind, &self.axis, self.len, inputs[0], &mut outputs[0])
    }

    fn is_linear_in(&self, _: usize) -> bool {
        true
    }

    fn transpose(&self, build: &mut Builder, _: &Node, _: usize, g: Value) -> Result<Value> {
        match self.kind {
            Trig(kind) => trig::transpose(build, kind, &self.axis, g),
            _ => Fft::joint_transpose(&[self], build, g),
        }
    }

    fn decomposed(&self, build: &mut Builder, inputs: &[Value]) -> Result<Option<Value>> {
        let Trig(kind) = self.kind else { return Ok(None) };
        trig::by_fft(build, kind, &self.axis, inputs[0]).map(Some)
    }
}

/// Several transforms along distinct axes can be done as one.
impl Fft {
    pub fn is_forward(&self) -> bool {
        matches!(self.kind, Forward | RealForward)
    }

    /// Whether its lines outgrow the cache, and are too few for threads to share.
    pub fn is_serial(&self, lines: u64) -> bool {
        self.len >= LONG_LINE && lines < FEW_LINES
    }

    pub fn joint_work(stages: &[Fft], input: &Shape) -> Work {
        let work = |stage: &Fft| {
            let lines = input.elements() / input.size(&stage.axis).unwrap_or(1).max(1);
            4 * (stage.len.max(1).ilog2() + 1)
                * if stage.is_serial(lines) { SERIAL_SLOWDOWN } else { 1 }
        };
        Work::Operations(stages.iter().map(work).sum())
    }

    pub fn stages(chain: &[Fft], dimension: &dyn Fn(&Axis) -> usize) -> Stages {
        chain.iter().map(|link| (dimension(&link.axis), link.kind)).collect()
    }

    /// The transpose of a chain in one direction, which is given from its last transform back. All of
    /// its scaling is done at once, so that the transposes form an unbroken chain too.
    pub(crate) fn joint_transpose(
        chain: &[&Fft],
        build: &mut Builder,
        mut g: Value,
    ) -> Result<Value> {
        let forward = chain[0].is_forward();
        let points: f64 = chain.iter().map(|link| link.len as f64).product();
        let scale = if forward { points } else { points.recip() };
        let mut weight = build.constant(Scalar::float(build.dtype(g).real(), scale))?;
        if let Some(Fft { axis, len, .. }) =
            chain.iter().find(|it| matches!(it.kind, RealForward | RealInverse))
        {
            // All modes of a half spectrum stand for two, but the first, and the last of an even length.
            let modes = build.iota(axis, len / 2 + 1, index_dtype(*len))?;
            let doubled = build.with_int(Mul, modes, 2)?;
            let (first, last) = (build.with_int(Eq, modes, 0)?, build.with_int(Eq, doubled, *len)?);
            let single = build.binary(Or, first, last)?;
            let paired = build.with_float(Mul, weight, if forward { 0.5 } else { 2.0 })?;
            weight = build.select(single, weight, paired)?;
        }
        if forward {
            g = build.binary(Mul, g, weight)?;
        }
        for &link in chain {
            let kind = match link.kind {
                Forward => Inverse,
                Inverse => Forward,
                RealForward => RealInverse,
                RealInverse => RealForward,
                Trig(_) => unreachable!("a cosine or sine transform is in no chain"),
            };
            g = build.emit(Op::fft(Fft { kind, ..link.clone() }), &[g])?;
        }
        if forward { Ok(g) } else { build.binary(Mul, g, weight) }
    }
}
