//! `println!`, `assert!` and `emit!`.

use super::Elaborator;
use super::types::distinct;
use super::value::Val;
use crate::diagnostic::{Result, bail, fault};
use crate::statics::Static;
use crate::syntax::ast::{self, Expr, Message, Name, Type};
use axloom_core::plan::{Output, Piece};
use axloom_core::{DType, Elementwise, ReduceOp};
use axloom_ir::{Axes, Block, Op, Shape, Value};

impl<'p> Elaborator<'p> {
    pub fn output(&mut self, output: &'p ast::Output) -> Result<()> {
        match output {
            ast::Output::Print(message) => {
                self.refuse_if_mapped("println")?;
                let (pieces, values) = self.message(message)?;
                self.build.output(Output::Print(pieces), &values)
            }
            ast::Output::Assert(condition, message) => self.assert(condition, message),
            ast::Output::Emit(items) => {
                self.refuse_if_mapped("emit")?;
                distinct(items.iter().map(|(name, ..)| name), "name")?;
                let mut tensors = Vec::new();
                for (name, ty, value) in items {
                    tensors.extend(
                        self.emitted(name, ty.as_ref(), value).map_err(|it| it.at(value.span))?,
                    );
                }
                if let Some((Output::Emit { is_last, .. }, _)) = tensors.last_mut() {
                    *is_last = true;
                }
                tensors
                    .into_iter()
                    .try_for_each(|(output, value)| self.build.output(output, &[value]))
            }
        }
    }

    fn refuse_if_mapped(&self, statement: &str) -> Result<()> {
        if !self.frame.is_mapped {
            return Ok(());
        }
        let fault = fault!("`{statement}!` cannot stand in a helper that is being mapped");
        Err(fault
            .help("list all the axes in the parameters' types, or give the value to the caller")
            .into())
    }

    /// Statics become text at once, so it gives only the tensors, numbered anew.
    fn message(&mut self, message: &'p Message) -> Result<(Vec<Piece>, Vec<Value>)> {
        let vals = message.values.iter().map(|it| self.expr(it)).collect::<Result<Vec<_>>>()?;
        let (mut pieces, mut values) = (message.pieces.clone(), Vec::new());
        for piece in &mut pieces {
            let Piece::Value(position, style) = *piece else { continue };
            *piece = match &vals[position] {
                &Val::Tensor(value) if self.visible(value).rank() == 0 => {
                    values.push(value);
                    Piece::Value(values.len() - 1, style)
                }
                &Val::Static(Static::Int(value, _)) => Piece::Text(style.integer(value)),
                Val::Static(value) => {
                    Piece::Text(style.scalar(value.fitted(value.kind().dtype())?))
                }
                other => {
                    let span = message.values[position].span;
                    let fault = fault!(span => "a message takes scalars and statics, but this is {}", self.describe(other));
                    return Err(fault
                        .help("reduce it or index it, or hand it over with `emit!`")
                        .into());
                }
            };
        }
        Ok((pieces, values))
    }

    /// The message is worked out only if the condition fails.
    fn assert(&mut self, condition: &'p Expr, message: &'p Message) -> Result<()> {
        let holds = self.tensor(condition)?;
        if self.build.dtype(holds) != DType::Bool {
            bail!(condition.span => "`assert!` needs a `bool`, but this is {}", self.spell(holds));
        }
        let fails = self.build.unary(Elementwise::Not, holds)?;
        let mut fails = self.build.reduce_to(ReduceOp::Or, fails, &self.mapped(fails))?;
        if let Some(mask) = self.build.mask {
            fails = self.build.binary(Elementwise::And, mask, fails)?;
        }
        let any = self.build.reduce_to(ReduceOp::Or, fails, &Shape::default())?;
        self.build.enter(Block::default());
        let (pieces, mut values) = self.masked(fails, |this| this.message(message))?;
        self.at_first(fails, &mut values)?;
        self.build.output(Output::Fail(pieces), &values)?;
        let sides = vec![self.build.close(Vec::new()), Block::default()];
        self.build.control(Op::Branch, &[any], sides).map(drop)
    }

    /// Takes each value at the first mapped index where `holds`.
    fn at_first(&mut self, mut holds: Value, values: &mut [Value]) -> Result<()> {
        for &value in &*values {
            holds = self.build.broadcast(holds, &self.build.shape(value))?;
        }
        let (shape, build) = (self.build.shape(holds), &mut self.build);
        for (axis, size) in shape.axes() {
            let (positions, end) =
                (build.iota(axis, *size, DType::I64)?, build.int(DType::I64, *size)?);
            let candidates = build.select(holds, positions, end)?;
            let first = build.reduce_to(ReduceOp::Min, candidates, &Shape::default())?;
            for value in values.iter_mut().chain([&mut holds]) {
                if build.has(*value, axis) {
                    *value = build.gather(*value, &Axes::from_iter([axis.clone()]), &[first])?;
                }
            }
        }
        Ok(())
    }

    /// One output for each tensor.
    fn emitted(
        &mut self,
        name: &Name,
        ty: Option<&'p Type>,
        value: &'p Expr,
    ) -> Result<Vec<(Output, Value)>> {
        let mut val = self.expr(value)?;
        if let Some(ty) = ty {
            self.check_type(ty, true)?;
            val = self.conform(&val, ty, false)?;
        }
        if matches!(val, Val::Tuple(_) | Val::Function(_)) {
            bail!("`emit!` takes tensors and structs, but this is {}", self.describe(&val));
        }
        let val = self.materialised(&val)?;
        let mut written = ty.into_iter().flat_map(|ty| self.tensor_types(ty));
        let outputs =
            paths(&name.text, &val).into_iter().zip(val.tensors()).map(|(name, value)| {
                let axes = match written.next() {
                    Some(ty) => ty.names().map(Name::to_string).collect(),
                    None => self.visible(value).names().map(ToString::to_string).collect(),
                };
                (Output::Emit { name, axes, is_last: false }, value)
            });
        Ok(outputs.collect())
    }
}

fn paths(name: &str, val: &Val) -> Vec<String> {
    let Val::Struct(def, fields) = val else { return vec![name.to_owned()] };
    def.fields
        .iter()
        .zip(fields)
        .flat_map(|(field, val)| paths(&format!("{name}.{}", field.name), val))
        .collect()
}
