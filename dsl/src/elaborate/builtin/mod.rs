//! The built-in functions.

mod arguments;
mod bits;
mod collective;
mod create;
mod fft;
mod gradient;
mod order;
mod random;
mod reduce;
mod shape;
mod systems;

pub(super) use arguments::{axis_name, misplaced};

use super::Elaborator;
use super::value::Val;
use crate::diagnostic::{Result, bail};
use crate::syntax::ast::Call;
use arguments::Args;
use axloom_core::Elementwise::{self, *};
use axloom_core::plan::{CheckKind, FftKind};
use axloom_core::{ReduceOp, ScatterOp};
use bits::Class;

type Rule = for<'p> fn(&mut Elaborator<'p>, &mut Args<'p>) -> Result<Val<'p>>;

/// Each function as an example of a call, which errors quote, and the rule that expands it.
const BUILTINS: &[(&str, Rule)] = &[
    ("abs(t)", |e, args| e.function(args, Abs, 1)),
    ("sign(t)", |e, args| e.function(args, Sign, 1)),
    ("floor(t)", |e, args| e.function(args, Floor, 1)),
    ("ceil(t)", |e, args| e.function(args, Ceil, 1)),
    ("round(t)", |e, args| e.function(args, Round, 1)),
    ("sqrt(t)", |e, args| e.function(args, Sqrt, 1)),
    ("rsqrt(t)", |e, args| e.function(args, Rsqrt, 1)),
    ("exp(t)", |e, args| e.function(args, Exp, 1)),
    ("expm1(t)", |e, args| e.function(args, Expm1, 1)),
    ("log(t)", |e, args| e.function(args, Log, 1)),
    ("log1p(t)", |e, args| e.function(args, Log1p, 1)),
    ("sin(t)", |e, args| e.function(args, Sin, 1)),
    ("cos(t)", |e, args| e.function(args, Cos, 1)),
    ("tanh(t)", |e, args| e.function(args, Tanh, 1)),
    ("erf(t)", |e, args| e.function(args, Erf, 1)),
    ("erfc(t)", |e, args| e.function(args, Erfc, 1)),
    ("lgamma(t)", |e, args| e.function(args, Lgamma, 1)),
    ("trunc(t)", |e, args| e.function(args, Trunc, 1)),
    ("cbrt(t)", |e, args| e.function(args, Cbrt, 1)),
    ("exp2(t)", |e, args| e.function(args, Exp2, 1)),
    ("log2(t)", |e, args| e.function(args, Log2, 1)),
    ("log10(t)", |e, args| e.function(args, Log10, 1)),
    ("tan(t)", |e, args| e.function(args, Tan, 1)),
    ("asin(t)", |e, args| e.function(args, Asin, 1)),
    ("acos(t)", |e, args| e.function(args, Acos, 1)),
    ("atan(t)", |e, args| e.function(args, Atan, 1)),
    ("sinh(t)", |e, args| e.function(args, Sinh, 1)),
    ("cosh(t)", |e, args| e.function(args, Cosh, 1)),
    ("asinh(t)", |e, args| e.function(args, Asinh, 1)),
    ("acosh(t)", |e, args| e.function(args, Acosh, 1)),
    ("atanh(t)", |e, args| e.function(args, Atanh, 1)),
    ("erfinv(t)", |e, args| e.function(args, ErfInv, 1)),
    ("atan2(y, x)", |e, args| e.function(args, Atan2, 2)),
    ("hypot(a, b)", |e, args| e.function(args, Hypot, 2)),
    ("count_ones(t)", |e, args| e.function(args, CountOnes, 1)),
    ("leading_zeros(t)", |e, args| e.function(args, LeadingZeros, 1)),
    ("isnan(t)", |e, args| e.classify(args, Class::Nan)),
    ("isinf(t)", |e, args| e.classify(args, Class::Infinite)),
    ("isfinite(t)", |e, args| e.classify(args, Class::Finite)),
    ("bitcast::<u32>(t)", |e, args| e.bitcast(args)),
    ("real(t)", |e, args| e.function(args, Real, 1)),
    ("imag(t)", |e, args| e.function(args, Imag, 1)),
    ("conj(t)", |e, args| e.function(args, Conj, 1)),
    ("pow(base, exponent)", |e, args| e.function(args, Pow, 2)),
    ("maximum(a, b)", |e, args| e.function(args, Maximum, 2)),
    ("minimum(a, b)", |e, args| e.function(args, Minimum, 2)),
    ("rem_euclid(a, b)", |e, args| e.function(args, RemEuclid, 2)),
    ("complex(re, im)", |e, args| e.function(args, Complex, 2)),
    ("select(condition, a, b)", |e, args| e.function(args, Select, 3)),
    ("clamp(t, lo, hi)", |e, args| e.clamp(args)),
    ("bounded(i, lo, hi)", |e, args| e.bounded(args)),
    ("size(x)", |e, args| e.size_of(args)),
    ("zeros::<f32>(x, y)", |e, args| e.filled(args, 0)),
    ("ones::<f32>(x, y)", |e, args| e.filled(args, 1)),
    ("zeros_like(t)", |e, args| e.zeros_like(args)),
    ("index(x)", |e, args| e.sequence(args, create::Sequence::Positions)),
    ("freq(x)", |e, args| e.sequence(args, create::Sequence::Frequencies)),
    ("rfreq(x)", |e, args| e.sequence(args, create::Sequence::HalfFrequencies)),
    ("sum(t, x, y)", |e, args| e.reduction(args, ReduceOp::Sum)),
    ("prod(t, x, y)", |e, args| e.reduction(args, ReduceOp::Product)),
    ("max(t, x, y)", |e, args| e.reduction(args, ReduceOp::Max)),
    ("min(t, x, y)", |e, args| e.reduction(args, ReduceOp::Min)),
    ("any(t, x, y)", |e, args| e.reduction(args, ReduceOp::Or)),
    ("all(t, x, y)", |e, args| e.reduction(args, ReduceOp::And)),
    ("mean(t, x, y)", |e, args| e.mean(args)),
    ("sum_all(t)", |e, args| e.sum_all(args)),
    ("argmax(t, x)", |e, args| e.extreme_position(args, ReduceOp::Max)),
    ("argmin(t, x)", |e, args| e.extreme_position(args, ReduceOp::Min)),
    ("cumsum(t, x)", |e, args| e.running(args, ReduceOp::Sum)),
    ("cumprod(t, x)", |e, args| e.running(args, ReduceOp::Product)),
    ("cummax(t, x)", |e, args| e.running(args, ReduceOp::Max)),
    ("cummin(t, x)", |e, args| e.running(args, ReduceOp::Min)),
    ("scatter_max(t, v, x = i)", |e, args| e.extremes(args, ScatterOp::Max)),
    ("scatter_min(t, v, x = i)", |e, args| e.extremes(args, ScatterOp::Min)),
    ("searchsorted(table, v, x)", |e, args| e.searchsorted(args)),
    ("sort(t, x)", |e, args| e.sort(args, 0)),
    ("argsort(t, x)", |e, args| e.sort(args, 1)),
    ("top_k(t, x -> r)", |e, args| e.top_k(args)),
    ("dot(a, b, k)", |e, args| e.dot(args)),
    ("rename(t, x -> y)", |e, args| e.rename(args)),
    ("broadcast(t, x)", |e, args| e.broadcast(args)),
    ("split(t, x -> (u, v))", |e, args| e.split(args)),
    ("merge(t, (u, v) -> x)", |e, args| e.merge(args)),
    ("concat(a, b, x)", |e, args| e.concat(args)),
    ("stack(a, b, new)", |e, args| e.stack(args)),
    ("pad(t, x = (lo, hi))", |e, args| e.pad(args)),
    ("flip(t, x)", |e, args| e.flip(args)),
    ("roll(t, x = 1)", |e, args| e.roll(args)),
    ("fft(t, x, y -> ky)", |e, args| e.fft(args, FftKind::Forward)),
    ("ifft(t, x, ky -> y)", |e, args| e.fft(args, FftKind::Inverse)),
    ("rfft(t, x, y -> ky)", |e, args| e.fft(args, FftKind::RealForward)),
    ("irfft(t, x, ky -> y)", |e, args| e.fft(args, FftKind::RealInverse)),
    ("dct::<2>(t, x, y -> ky)", |e, args| e.trig(args)),
    ("idct::<2>(t, x, ky -> y)", |e, args| e.trig(args)),
    ("dst::<2>(t, x, y -> ky)", |e, args| e.trig(args)),
    ("idst::<2>(t, x, ky -> y)", |e, args| e.trig(args)),
    ("solve(a, b, i, j)", |e, args| e.solve(args)),
    ("cholesky(a, i, j)", |e, args| e.cholesky(args)),
    ("tridiagonal(lower, diagonal, upper, b, x)", |e, args| e.tridiagonal(args)),
    ("bernoulli(key, p, x, y)", |e, args| e.bernoulli(args)),
    ("uniform::<f32>(key, x, y)", |e, args| e.uniform(args)),
    ("normal::<f32>(key, x, y)", |e, args| e.normal(args)),
    ("fold_in(key, i)", |e, args| e.fold_in(args)),
    ("shard(t, x @ a, y @ ())", |e, args| e.shard(args)),
    ("all_gather(t, x)", |e, args| e.all_gather(args)),
    ("all_to_all(t, x, z)", |e, args| e.all_to_all(args)),
    ("halo_exchange(t, x, mesh_axis, width)", |e, args| e.halo(args, false)),
    ("halo_reduce(t, x, mesh_axis, width)", |e, args| e.halo(args, true)),
    ("grad(loss, w)", |e, args| e.grad(args)),
    ("vjp(y, dy, w)", |e, args| e.vjp(args)),
    ("jvp(y, w, dw)", |e, args| e.jvp(args)),
    ("stop_gradient(t)", |e, args| e.stop_gradient(args)),
];

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    BUILTINS.iter().filter_map(|(example, _)| example.split(['(', ':']).next())
}

/// `None` if there is no built-in function of that name.
pub(super) fn call<'p>(elaborator: &mut Elaborator<'p>, call: &'p Call) -> Option<Result<Val<'p>>> {
    let named = |example: &str| {
        example
            .strip_prefix(call.name.text.as_str())
            .is_some_and(|rest| rest.starts_with(['(', ':']))
    };
    let (example, rule) = BUILTINS.iter().find(|(example, _)| named(example))?;
    let mut args = Args::new(call, example);
    Some(rule(elaborator, &mut args).and_then(|val| args.finish().map(|()| val)))
}

impl<'p> Elaborator<'p> {
    fn operands(&mut self, args: &mut Args<'p>, count: usize) -> Result<Vec<Val<'p>>> {
        (0..count).map(|_| self.expr(args.value()?)).collect()
    }

    fn function(&mut self, args: &mut Args<'p>, op: Elementwise, count: usize) -> Result<Val<'p>> {
        let operands = self.operands(args, count)?;
        self.elementwise(op, args.name(), &operands)
    }

    fn clamp(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let operands = self.operands(args, 3)?;
        let raised = self.elementwise(Maximum, args.name(), &operands[..2])?;
        self.elementwise(Minimum, args.name(), &[raised, operands[2].clone()])
    }

    fn bounded(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let value = self.tensor(args.value()?)?;
        let value = self.integers(&Val::Tensor(value), false, "the first argument of `bounded`")?;
        let (lo, hi) = (
            self.static_int(args.value()?, "a bound")?,
            self.static_int(args.value()?, "a bound")?,
        );
        let (Some(lo), Some(hi)) = (lo, hi) else { return Ok(Val::Tensor(value)) };
        let (least, most) = self.build.dtype(value).integer_range().unwrap_or_default();
        if lo.max(least) > hi.min(most) {
            bail!("no `{}` lies in the range {lo}..={hi}", self.build.dtype(value));
        }
        self.build
            .check(CheckKind::Bounded { lo: lo.max(least), hi: hi.min(most) }, value)
            .map(Val::Tensor)
    }
}
