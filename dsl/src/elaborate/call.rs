//! Calls of helpers. Each gets a body of its own, from which the axes that it is mapped over are hidden.

use super::check::Variant;
use super::frame::Frame;
use super::value::{Val, is_mapped};
use super::{Elaborator, PRELUDE, builtin};
use crate::diagnostic::{Error, Result, bail, fault};
use crate::syntax::ast::{Arg, Call, Expr, FnDef, NamedType, ParamKind, Type};
use crate::syntax::{is_misspelling, name_hint};
use crate::{Span, limits};
use axloom_core::{DType, Elementwise};
use axloom_ir::{Axis, Op, Shape, TensorType, Value};
use std::collections::{BTreeMap, BTreeSet};

/// A call while its arguments are being matched to the signature.
struct Matching<'p> {
    function: &'p FnDef,
    frame: Frame<'p>,
    /// The caller's name for each `axis` parameter.
    arguments: BTreeMap<Axis, Axis>,
    /// The axes that the signature lists, by the caller's names.
    listed: BTreeSet<Axis>,
    /// The axes that this call hides, by the caller's names.
    hidden: Shape,
}

impl Matching<'_> {
    fn outer(&self, axis: Axis) -> Axis {
        self.arguments.get(&axis).cloned().unwrap_or(axis)
    }

    fn hide(&self, axis: &Axis) -> Axis {
        Axis::new(&format!("{axis}'{}", self.frame.level))
    }
}

/// One static or tensor of an argument.
struct Leaf<'p> {
    val: Val<'p>,
    ty: &'p NamedType,
    span: Span,
}

impl<'p> Elaborator<'p> {
    pub fn call(&mut self, call: &'p Call) -> Result<Val<'p>> {
        let name = &call.name;
        let own = self.module.functions.get(&name.text).filter(|_| !self.frame.in_prelude());
        if let Some(function) = own.or_else(|| PRELUDE.functions.get(&name.text)) {
            if self.unsound.contains(&function.name.span) {
                return Err(Error::default());
            }
            return self.inline(function, call);
        }
        builtin::call(self, call).unwrap_or_else(|| {
            let fault = fault!(name.span => "there is no function `{name}`");
            let mut built_in =
                PRELUDE.functions.names().chain(builtin::names().map(|it| -> &str { it }));
            Err(match (name_hint(&name.text), built_in.find(|it| is_misspelling(&name.text, it))) {
                (Some(hint), _) => fault.help(hint),
                (_, Some(meant)) => fault.help(format!("did you mean `{meant}`?")),
                _ => fault.suggest(&name.text, self.module.functions.names()),
            }
            .into())
        })
    }

    fn inline(&mut self, function: &'p FnDef, call: &'p Call) -> Result<Val<'p>> {
        if self.frame.level >= limits::CALL_DEPTH {
            let fault = fault!(
                "calls of `{}` are nested deeper than the limit of {}",
                call.name,
                limits::CALL_DEPTH
            );
            return Err(fault
                .note("helpers are inlined, so only a static `if` can end a recursion")
                .into());
        }
        let (mut matching, mut params) = self.match_call(function, call)?;
        let own = self.result_dtype(function, &matching.frame);
        let is_widened =
            matching.frame.in_prelude() && matching.frame.dtypes.values().any(|it| it.is_half());
        if !is_widened {
            return self.expand_call(call, matching, &params);
        }
        // The prelude's constants and sums would lose too much in 16 bits.
        matching
            .frame
            .dtypes
            .values_mut()
            .filter(|it| it.is_half())
            .for_each(|it| *it = DType::F32);
        for param in &mut params {
            if let Some(value) = param.tensor().filter(|&it| self.build.dtype(it).is_half()) {
                *param = Val::Tensor(self.build.cast(value, DType::F32)?);
            }
        }
        let result = self.expand_call(call, matching, &params)?;
        own.map_or(Ok(result.clone()), |dtype| {
            self.elementwise(Elementwise::Cast(dtype), "as", &[result])
        })
    }

    /// The dtype of a function's result, if that is one of its parameters.
    fn result_dtype(&self, function: &'p FnDef, frame: &Frame) -> Option<DType> {
        let Type::Named(ty) = &function.result else { return None };
        frame.dtypes.get(ty.name.text.as_str()).copied()
    }

    fn expand_call(
        &mut self,
        call: &'p Call,
        mut matching: Matching<'p>,
        params: &[Val<'p>],
    ) -> Result<Val<'p>> {
        let (function, frame) = (matching.function, std::mem::take(&mut matching.frame));
        matching.frame.level = frame.level;
        if !self.sized() {
            return self.declared_result(&matching, frame, params);
        }
        let result = self.emit_call(call, params, |this, params| {
            this.in_frame(frame, |this| this.run(function, params))
        })?;
        result.try_map(&mut |leaf| {
            let value = self.tensor_of(leaf, None)?;
            let hidden: Shape = matching
                .hidden
                .axes()
                .iter()
                .map(|(axis, size)| (matching.hide(axis), *size))
                .collect();
            let value = self.build.broadcast(value, &hidden)?;
            let shown = matching.hidden.names().map(|axis| (matching.hide(axis), axis.clone()));
            let named = matching
                .arguments
                .clone()
                .into_iter()
                .filter(|(inner, _)| self.build.has(value, inner));
            self.build.rename(value, shown.chain(named).collect()).map(Val::Tensor)
        })
    }

    /// Appends a call, whose body `run` builds from its own parameters, and gives its result.
    fn emit_call(
        &mut self,
        call: &Call,
        arguments: &[Val<'p>],
        run: impl FnOnce(&mut Self, &[Val<'p>]) -> Result<Val<'p>>,
    ) -> Result<Val<'p>> {
        let inputs = Vec::from_iter(arguments.iter().flat_map(Val::tensors));
        let mut own = &self.build.enter_with(&inputs)?[..];
        self.build.stand_ins += inputs.len();
        let params = arguments.iter().map(|argument| {
            argument.with_tensors(own.split_off(..argument.tensors().len()).unwrap_or_default())
        });
        let params = params.collect::<Result<Vec<_>>>()?;
        self.open_calls += 1;
        let result = run(self, &params);
        self.open_calls -= 1;
        let result = result?;
        let body = self.build.close(result.tensors());
        self.cite(call.name.span);
        let outputs = self.build.control(Op::Call(call.name.text.clone()), &inputs, vec![body])?;
        self.build.stand_ins += outputs.len();
        result.with_tensors(&outputs)
    }

    /// Runs a function's body in its frame, given a value for each parameter but the `axis` ones.
    pub fn run(&mut self, function: &'p FnDef, params: &[Val<'p>]) -> Result<Val<'p>> {
        let valued = function.params.iter().filter(|param| !matches!(param.kind, ParamKind::Axis));
        for (param, val) in valued.zip(params) {
            self.bind(&param.name, val, param.mutable)
                .map_err(|error| error.at(param.name.span))?;
        }
        self.default_sizes(function)?;
        let errors = self.errors.len();
        let result = self.scope(&function.body)?;
        let span = function.body.tail.as_ref().map_or(function.result.span(), |tail| tail.span);
        self.cite(span);
        let conformed = self.conform(&result, &function.result, true).map_err(|error| {
            match function.body.tail {
                // A stray `;` has been reported already.
                None if self.errors.len() > errors => Default::default(),
                _ => error.at(span),
            }
        })?;
        self.warn_of_spreading(function, &result, &conformed, span);
        Ok(conformed)
    }

    /// The result that the signature promises. The body is checked later, once for all like calls.
    fn declared_result(
        &mut self,
        matching: &Matching<'p>,
        frame: Frame<'p>,
        params: &[Val<'p>],
    ) -> Result<Val<'p>> {
        let function = matching.function;
        let kinds = params
            .iter()
            .filter_map(|val| if let Val::Static(value) = val { Some(value.kind()) } else { None });
        self.unchecked.push(Variant {
            function,
            dtypes: frame.dtypes.clone(),
            kinds: kinds.collect(),
            call: frame.call,
        });
        self.assemble(&function.result, &mut |this, ty| {
            let mut shape = matching.hidden.clone();
            for axis in ty.names().map(|name| matching.outer(name.axis())) {
                if shape.has(&axis) {
                    bail!("the result of `{}` would have the axis `{axis}` twice", function.name);
                }
                shape.set(axis, 1);
            }
            let dtype = frame
                .dtypes
                .get(ty.name.text.as_str())
                .map_or_else(|| this.dtype(&ty.name), |dtype| Ok(*dtype))?;
            this.build.value(TensorType { dtype, shape })
        })
    }

    /// Evaluates the arguments, and gives them as the helper sees them.
    fn match_call(
        &mut self,
        function: &'p FnDef,
        call: &'p Call,
    ) -> Result<(Matching<'p>, Vec<Val<'p>>)> {
        let (name, wanted) = (&call.name, function.params.len());
        if call.args.len() != wanted {
            let params = axloom_ir::list(function.params.iter().map(|param| &param.name));
            bail!(name.span => "`{name}({params})` takes {wanted} arguments, but is given {}", call.args.len());
        }
        let frame = Frame {
            function: Some(function),
            call: if self.frame.in_prelude() { self.frame.call } else { Some(name.span) },
            level: self.frame.level + 1,
            sizes: self.frame.sizes.clone(),
            ..Frame::default()
        };
        let (arguments, listed, hidden) = Default::default();
        let mut matching = Matching { function, frame, arguments, listed, hidden };
        let (mut leaves, mut statics, mut types) =
            (Vec::new(), Vec::new(), self.tensor_types(&function.result));
        for (param, arg) in function.params.iter().zip(&call.args) {
            let Arg::Plain(expr) = arg else {
                return Err(builtin::misplaced(
                    arg,
                    &format!("a plain argument for `{}`", param.name),
                ));
            };
            match &param.kind {
                ParamKind::Axis => {
                    let (inner, outer) = (param.name.axis(), builtin::axis_name(expr)?.axis());
                    matching
                        .frame
                        .aliases
                        .insert(inner.clone(), self.frame.original(&outer).clone());
                    matching.frame.set_size(inner.clone(), self.known_size(&outer));
                    matching.arguments.insert(inner, outer);
                }
                ParamKind::Const => statics.push(self.static_argument(expr, &param.name.text)?),
                ParamKind::Value(ty) => {
                    let val = self.expr(expr)?;
                    let vals = self.leaves_as(&val, ty).map_err(|error| error.at(expr.span))?;
                    leaves.extend(
                        vals.into_iter().zip(self.tensor_types(ty)).map(|(val, ty)| Leaf {
                            val,
                            ty,
                            span: expr.span,
                        }),
                    );
                }
            }
        }
        types.extend(leaves.iter().map(|leaf| leaf.ty));
        matching.listed = types
            .iter()
            .flat_map(|ty| ty.names())
            .map(|name| matching.outer(name.axis()))
            .collect();
        self.infer_dtypes(&mut matching, call, &leaves)?;
        let (mut leaves, mut statics, mut params) =
            (leaves.iter(), statics.into_iter(), Vec::new());
        for param in &function.params {
            match &param.kind {
                ParamKind::Axis => {}
                ParamKind::Const => params.extend(statics.next()),
                ParamKind::Value(ty) => params.push(self.assemble(ty, &mut |this, _| {
                    let leaf = leaves.next().ok_or_else(crate::diagnostic::Error::default)?;
                    this.pass(&mut matching, leaf).map_err(|error| error.at(leaf.span))
                })?),
            }
        }
        Ok((matching, params))
    }

    fn static_argument(&mut self, expr: &'p Expr, param: &str) -> Result<Val<'p>> {
        match self.expr(expr)? {
            val @ Val::Static(_) => Ok(val),
            other => {
                bail!(expr.span => "`{param}` takes a static value, but is given {}", self.describe(&other))
            }
        }
    }

    /// Those written in the call come first, then those of tensors, then the defaults of statics.
    fn infer_dtypes(
        &self,
        matching: &mut Matching<'p>,
        call: &Call,
        leaves: &[Leaf<'p>],
    ) -> Result<()> {
        let (name, generics) = (&call.name, &matching.function.generics);
        if let Some(extra) = call.generics.get(generics.len()) {
            bail!(extra.span => "`{name}` takes {} dtypes, but is given {}", generics.len(), call.generics.len());
        }
        for (position, generic) in generics.iter().enumerate() {
            let vals = || {
                leaves.iter().filter(|leaf| leaf.ty.name.text == generic.text).map(|leaf| &leaf.val)
            };
            let written = call.generics.get(position).map(|dtype| self.dtype(dtype)).transpose()?;
            let met = vals().find_map(Val::tensor).map(|value| self.build.dtype(value));
            let Some(dtype) =
                written.or(met).or_else(|| vals().filter_map(|val| self.leaf_dtype(val)).max())
            else {
                let fault =
                    fault!(name.span => "no argument gives the dtype `{generic}` of `{name}`");
                return Err(fault.help(format!("write it, as in `{name}::<f32>(…)`")).into());
            };
            matching.frame.dtypes.insert(&generic.text, dtype);
        }
        Ok(())
    }

    /// A tensor under the helper's names for its axes.
    fn pass(&mut self, matching: &mut Matching<'p>, leaf: &Leaf<'p>) -> Result<Value> {
        let (ty, helper) = (leaf.ty, &matching.function.name);
        let dtype = matching
            .frame
            .dtypes
            .get(ty.name.text.as_str())
            .map_or_else(|| self.dtype(&ty.name), |dtype| Ok(*dtype))?;
        let value = self.with_dtype(&leaf.val, ty, dtype)?;
        let clash = |axis: &Axis, a: u64, b: u64| {
            fault!("axis `{axis}` has size {a} in one argument of `{helper}`, and {b} in another")
        };
        let (mut extra, mut pairs) = (self.build.shape(value), Vec::new());
        for inner in ty.names().map(|name| name.axis()) {
            let outer = matching.outer(inner.clone());
            let Some(size) = extra.remove(&outer) else {
                let fault = fault!(
                    "`{helper}` takes {ty}, but {} has no axis `{outer}` for it",
                    self.spell(value)
                );
                return Err(fault.help(format!("use `rename`, or `broadcast(t, {outer})`")).into());
            };
            if !matching.frame.given.insert(inner.clone()) && matching.frame.sizes[&inner] != size {
                return Err(clash(&outer, matching.frame.sizes[&inner], size).into());
            }
            matching.frame.set_size(inner.clone(), Some(size));
            pairs.push((outer, inner));
        }
        for (axis, size) in extra.axes() {
            if is_mapped(axis) {
                matching.frame.mapped.set(axis.clone(), *size);
                continue;
            }
            if matching.listed.contains(axis) {
                let fault = fault!(
                    "{} has an axis `{axis}` that its parameter's type {ty} does not list",
                    self.spell(value)
                );
                return Err(fault.note(format!("`{helper}` cannot be mapped over `{axis}`, since its signature uses that axis")).into());
            }
            if let Some(other) = matching.hidden.size(axis).filter(|other| other != size) {
                return Err(clash(axis, other, *size).into());
            }
            matching.hidden.set(axis.clone(), *size);
            matching.frame.mapped.set(matching.hide(axis), *size);
            pairs.push((axis.clone(), matching.hide(axis)));
        }
        self.build.rename(value, pairs)
    }
}
