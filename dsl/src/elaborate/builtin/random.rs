//! Random numbers: the streams of JAX's partitionable Threefry keys.

use super::{Args, Elaborator, Val};
use crate::diagnostic::{Result, bail, fault};
use crate::statics::Static;
use crate::syntax::ast::Name;
use axloom_core::DType::{self, *};
use axloom_core::Elementwise::*;
use axloom_core::Precision;
use axloom_core::Scalar;
use axloom_ir::Builder;
use axloom_ir::{Axis, Op, Shape, TensorType, Value};

/// The high and the low word of a key, a counter or a hash.
type Words = [Value; 2];

/// What `uniform` and `normal` are given.
struct Draw {
    dtype: DType,
    key: Words,
    counter: Words,
}

impl<'p> Elaborator<'p> {
    fn key(&mut self, args: &mut Args<'p>) -> Result<Words> {
        let expr = args.value()?;
        let key = self.tensor_or(expr, Some(U64))?;
        if self.build.dtype(key) != U64 {
            bail!(expr.span => "a key must be `u64`, but is {}", self.spell(key));
        }
        words(&mut self.build, key)
    }

    fn draw(&mut self, args: &mut Args<'p>, takes: fn(DType) -> bool) -> Result<Draw> {
        let (key, names, name) = (self.key(args)?, args.axes_or_none()?, args.required_dtype()?);
        let dtype = self.dtype(name)?;
        if !takes(dtype) || dtype.is_half() {
            let fault = fault!(name.span => "`{}` cannot give `{dtype}`", args.name());
            return Err(fault
                .help(format!("draw `f32` numbers, and convert them with `as {dtype}`"))
                .into());
        }
        Ok(Draw { dtype, key, counter: self.counter(&names)? })
    }

    fn counter(&mut self, names: &[&Name]) -> Result<Words> {
        let axes = names
            .iter()
            .map(|name| Ok((name.axis(), self.size(name)?)))
            .collect::<Result<Vec<_>>>()?;
        counter(&mut self.build, &axes)
    }

    pub(super) fn bernoulli(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let (key, expr) = (self.key(args)?, args.value()?);
        let chance = self.tensor_or(expr, Some(F32))?;
        if self.build.dtype(chance) != F32 {
            bail!(expr.span => "the chance of `bernoulli` must be a static or `f32`, but is {}", self.spell(chance));
        }
        let counter = self.counter(&args.axes_or_none()?)?;
        let drawn = fraction(&mut self.build, F32, key, counter, 1.0)?;
        self.build.binary(Lt, drawn, chance).map(Val::Tensor)
    }

    pub(super) fn uniform(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let Draw { dtype, key, counter } = self.draw(args, DType::is_float)?;
        fraction(&mut self.build, dtype, key, counter, 1.0).map(Val::Tensor)
    }

    pub(super) fn normal(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let Draw { dtype, key, counter } = self.draw(args, DType::is_inexact)?;
        let build = &mut self.build;
        if dtype.is_float() {
            let narrow = gaussian(build, dtype, key, counter)?;
            return build.with_float(Mul, narrow, std::f64::consts::SQRT_2).map(Val::Tensor);
        }
        let mut part = |number: u32| {
            let subkey = [build.int(U32, 0)?, build.int(U32, number)?];
            let subkey = hash(build, key, subkey)?;
            gaussian(build, dtype.real(), subkey, counter)
        };
        let (re, im) = (part(0)?, part(1)?);
        build.binary(Complex, re, im).map(Val::Tensor)
    }

    pub(super) fn fold_in(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let (key, expr) = (self.key(args)?, args.value()?);
        let data = match self.expr(expr)? {
            Val::Static(Static::Int(data, _)) => self.build.int(U32, data)?,
            other => self.tensor_of(&other, None)?,
        };
        let data = self
            .integers(&Val::Tensor(data), false, "what `fold_in` takes")
            .map_err(|error| error.at(expr.span))?;
        let counter = [self.build.int(U32, 0)?, self.build.cast(data, U32)?];
        let folded = hash(&mut self.build, key, counter)?;
        joined(&mut self.build, folded).map(Val::Tensor)
    }
}

fn words(build: &mut Builder, wide: Value) -> Result<Words> {
    let high = build.with_int(Shr, wide, 32)?;
    Ok([build.cast(high, U32)?, build.cast(wide, U32)?])
}

fn joined(build: &mut Builder, [high, low]: Words) -> Result<Value> {
    let (high, low) = (build.cast(high, U64)?, build.cast(low, U64)?);
    let high = build.with_int(Shl, high, 32)?;
    build.binary(Or, high, low)
}

fn hash(build: &mut Builder, key: Words, counter: Words) -> Result<Words> {
    let inputs = [key, counter].concat();
    Ok([build.emit(Op::Map(Threefry(0)), &inputs)?, build.emit(Op::Map(Threefry(1)), &inputs)?])
}

/// Each element's row-major position.
fn counter(build: &mut Builder, axes: &[(Axis, u64)]) -> Result<Words> {
    let shape: Shape = axes.iter().cloned().collect();
    let dtype = if shape.elements() < 1 << 32 { U32 } else { U64 };
    if shape.elements() == 0 {
        return Ok([build.zeros(&TensorType { dtype, shape })?; 2]);
    }
    let position = build.row_major(axes, dtype)?;
    if dtype == U32 { Ok([build.int(U32, 0)?, position]) } else { words(build, position) }
}

/// Uniform numbers in `0..span`, with the top random bits as the mantissa.
fn fraction(
    build: &mut Builder,
    dtype: DType,
    key: Words,
    counter: Words,
    span: f64,
) -> Result<Value> {
    let hashed = hash(build, key, counter)?;
    let (bits, signed) = match precision(dtype)? {
        Precision::Half | Precision::Brain => bail!("`{dtype}` is too narrow for random numbers"),
        Precision::Single => (build.binary(Xor, hashed[0], hashed[1])?, I32),
        Precision::Double => (joined(build, hashed)?, I64),
    };
    let mantissa = precision(dtype)?.fraction_bits() as i32;
    let top = build.with_int(Shr, bits, 8 * dtype.bytes() as i32 - mantissa)?;
    // Processors convert signed integers faster.
    let top = build.cast(top, signed)?;
    let top = build.cast(top, dtype)?;
    build.with_float(Mul, top, span / (1u64 << mantissa) as f64)
}

fn precision(dtype: DType) -> Result<Precision> {
    Ok(dtype.precision().ok_or_else(|| format!("`{dtype}` is no float"))?)
}

/// Normal numbers with variance 1/2.
fn gaussian(build: &mut Builder, dtype: DType, key: Words, counter: Words) -> Result<Value> {
    let least = 0.5f64.powi(precision(dtype)?.fraction_bits() as i32 + 1) - 1.0;
    let (spread, least) =
        (fraction(build, dtype, key, counter, 2.0)?, build.constant(Scalar::float(dtype, least))?);
    let centred = build.binary(Add, spread, least)?;
    build.unary(RoughErfInv, centred)
}
