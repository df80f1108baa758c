//! Calls of helpers. Each gets a body of its own, from which the axes that it is mapped over are hidden.

use super::check::Variant;
use super::frame::Frame;
use super::value::{Val, is_mapped};
use super::{Elaborator, PRELUDE, builtin};
use crate::diagnostic::{Error, Result, bail, fault};
use crate::syntax::ast::{Arg, Call, FnDef, Name, NamedType, ParamKind, Type};
use crate::syntax::{is_misspelling, name_hint};
use crate::{Span, limits};
use axloom_core::{DType, Elementwise};
use axloom_ir::{Axis, Checkpoint, Op, Shape, TensorType, Value};
use std::collections::{BTreeMap, BTreeSet};

/// An argument, once it has been evaluated.
#[derive(Clone)]
pub enum Given<'p> {
    Axis(Axis),
    Value(Val<'p>),
}

/// A call of a helper, with its arguments evaluated.
pub struct Invocation<'p> {
    pub function: &'p FnDef,
    /// The helper's name, where the call stands.
    pub name: Name,
    /// For each of its generic dtypes, unless the arguments are to give it.
    pub dtypes: Vec<Option<DType>>,
    pub args: Vec<(Given<'p>, Span)>,
}

/// A call while its arguments are being matched to the signature.
pub struct Matching<'p> {
    pub function: &'p FnDef,
    pub frame: Frame<'p>,
    /// The caller's name for each `axis` parameter, and for each axis that one displaces.
    pub arguments: BTreeMap<Axis, Axis>,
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
        let variable = self.frame.variable(&name.text).map(|variable| variable.val.clone());
        if let Some(Some(Val::Function(function))) = &variable {
            return self.call_value(function, call);
        }
        if let Some(function) = self.helper(name) {
            let invocation = self.invocation(function, call)?;
            return self.invoke(&invocation);
        }
        builtin::call(self, call).unwrap_or_else(|| {
            if let Some(val) = variable {
                let val = val.ok_or_else(Error::default)?;
                bail!(name.span => "`{name}` is {}, and not a function", self.describe(&val));
            }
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

    /// The program's helper of this name, or else the prelude's.
    pub fn helper(&self, name: &Name) -> Option<&'p FnDef> {
        let own = self.module.functions.get(&name.text).filter(|_| !self.frame.in_prelude());
        own.or_else(|| PRELUDE.functions.get(&name.text))
    }

    pub fn check_call_depth(&self, name: &Name) -> Result<()> {
        if self.frame.level < limits::CALL_DEPTH {
            return Ok(());
        }
        let fault =
            fault!("calls of `{name}` are nested deeper than the limit of {}", limits::CALL_DEPTH);
        Err(fault.note("helpers are inlined, so only a static `if` can end a recursion").into())
    }

    /// Evaluates the arguments of a call.
    pub fn invocation(&mut self, function: &'p FnDef, call: &'p Call) -> Result<Invocation<'p>> {
        let (name, wanted) = (&function.name, function.params.len());
        if self.unsound.contains(&name.span) {
            return Err(Error::default());
        } else if call.args.len() != wanted {
            let params = axloom_ir::list(function.params.iter().map(|param| &param.name));
            bail!(call.name.span => "`{name}({params})` takes {wanted} arguments, but is given {}", call.args.len());
        } else if let Some(extra) = call.generics.get(function.generics.len()) {
            bail!(extra.span => "`{name}` takes {} dtypes, but is given {}", function.generics.len(), call.generics.len());
        }
        let mut args = Vec::new();
        for (param, arg) in function.params.iter().zip(&call.args) {
            let Arg::Plain(expr) = arg else {
                return Err(builtin::misplaced(
                    arg,
                    &format!("a plain argument for `{}`", param.name),
                ));
            };
            let given = match param.kind {
                ParamKind::Axis => Given::Axis(builtin::axis_name(expr)?.axis()),
                _ => Given::Value(self.expr(expr)?),
            };
            args.push((given, expr.span));
        }
        let dtypes = call.generics.iter().map(|dtype| self.dtype(dtype).map(Some));
        let name = Name { text: name.text.clone(), span: call.name.span };
        Ok(Invocation { function, name, dtypes: dtypes.collect::<Result<_>>()?, args })
    }

    pub fn invoke(&mut self, invocation: &Invocation<'p>) -> Result<Val<'p>> {
        let (function, call) = (invocation.function, &invocation.name);
        self.check_call_depth(call)?;
        let (mut matching, mut params) = self.match_call(invocation)?;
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
        call: &Name,
        mut matching: Matching<'p>,
        params: &[Val<'p>],
    ) -> Result<Val<'p>> {
        let (function, frame) = (matching.function, std::mem::take(&mut matching.frame));
        matching.frame.level = frame.level;
        let is_declared = !function.is_generic() && function.result.gap().is_none();
        if !self.sized() && is_declared {
            self.check_later(&frame, function, params);
            return self.declared_result(&matching, &frame);
        }
        let Some(open) = self.open_generic_call(function, params) else {
            return self.declared_result(&matching, &frame).map_err(|_| self.cut_short());
        };
        let result = self.emit_call(function, call, params, |this, params| {
            this.in_frame(frame, |this| this.run(function, params))
        });
        self.generic_calls.truncate(open);
        let hidden = matching.hidden.axes().iter().map(|(axis, size)| (matching.hide(axis), *size));
        let hidden = Shape::from_iter(hidden);
        result?.try_map(&mut |leaf| {
            let Some(value) = leaf.tensor() else { return Ok(leaf.clone()) };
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
        function: &FnDef,
        call: &Name,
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
        // A checkpoint's body stays a block of its own, as a loop's does.
        let checkpoint = self.checkpoints.enter(function) && self.sized();
        self.open_calls += usize::from(!checkpoint);
        let result = self.check_control_depth().and_then(|()| run(self, &params));
        self.open_calls -= usize::from(!checkpoint);
        self.checkpoints.leave();
        let result = result?;
        let body = self.build.close(result.tensors());
        self.cite(call.span);
        let outputs = self.build.control(Op::Call(call.text.clone()), &inputs, vec![body])?;
        if let Some(&first) = outputs.first().filter(|_| checkpoint) {
            self.build.attributes_mut(first).checkpoint = Checkpoint::Steps;
        }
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
        if conformed.has_function() {
            bail!(span => "a helper cannot give a function; a closure can");
        }
        self.warn_of_spreading(function, &result, &conformed, span);
        self.apply_rule(function, params, conformed)
    }

    /// Has a body checked once for all like calls.
    fn check_later(&mut self, frame: &Frame<'p>, function: &'p FnDef, params: &[Val<'p>]) {
        let kinds = params
            .iter()
            .filter_map(|val| if let Val::Static(value) = val { Some(value.kind()) } else { None });
        self.unchecked.push(Variant {
            function,
            dtypes: frame.dtypes.clone(),
            kinds: kinds.collect(),
            call: frame.call,
            is_mapped: frame.is_mapped && !frame.in_prelude(),
        });
    }

    /// The result that the signature promises.
    fn declared_result(&mut self, matching: &Matching<'p>, frame: &Frame<'p>) -> Result<Val<'p>> {
        let function = matching.function;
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

    /// Gives the arguments as the helper sees them.
    fn match_call(&mut self, call: &Invocation<'p>) -> Result<(Matching<'p>, Vec<Val<'p>>)> {
        let (function, name) = (call.function, &call.name);
        let frame = Frame {
            function: Some(function),
            call: if self.frame.in_prelude() { self.frame.call } else { Some(name.span) },
            level: self.frame.level + 1,
            sizes: self.frame.sizes.clone(),
            around: self.frame.around.clone(),
            is_mapped: self.frame.is_mapped,
            ..Frame::default()
        };
        let (arguments, listed, hidden) = Default::default();
        let mut matching = Matching { function, frame, arguments, listed, hidden };
        let (mut leaves, mut types) = (Vec::new(), self.tensor_types(&function.result));
        for (param, &(ref given, span)) in function.params.iter().zip(&call.args) {
            let wanted = match (&param.kind, given) {
                (ParamKind::Axis, Given::Axis(outer)) => {
                    let inner = param.name.axis();
                    matching
                        .frame
                        .aliases
                        .insert(inner.clone(), self.frame.original(outer).clone());
                    matching.frame.set_size(inner.clone(), self.known_size(outer));
                    matching.arguments.insert(inner, outer.clone());
                    continue;
                }
                (ParamKind::Value(ty), Given::Value(val)) => {
                    let vals = self.leaves_as(val, ty).map_err(|error| error.at(span))?;
                    let typed = vals.into_iter().zip(self.tensor_types(ty));
                    leaves.extend(typed.map(|(val, ty)| Leaf { val, ty, span }));
                    continue;
                }
                (ParamKind::Const, Given::Value(Val::Static(_)))
                | (ParamKind::Function, Given::Value(Val::Function(_))) => continue,
                (ParamKind::Any, Given::Value(val)) if !val.has_function() => continue,
                (ParamKind::Axis, _) => "an axis",
                (ParamKind::Const, _) => "a static value",
                (ParamKind::Function, _) => "a helper's name or a closure",
                (ParamKind::Any | ParamKind::Value(_), _) => {
                    "a tensor, a struct, a tuple or a static"
                }
            };
            let found = match given {
                Given::Axis(axis) => format!("the axis `{axis}`"),
                Given::Value(val) => self.describe(val),
            };
            bail!(span => "`{}` of `{name}` takes {wanted}, but is given {found}", param.name);
        }
        types.extend(leaves.iter().map(|leaf| leaf.ty));
        matching.listed = types
            .iter()
            .flat_map(|ty| ty.names())
            .map(|name| matching.outer(name.axis()))
            .collect();
        self.infer_dtypes(&mut matching, call, &leaves)?;
        let (mut leaves, mut params) = (leaves.iter(), Vec::new());
        let inwards = self.enter_generic(&mut matching, name)?;
        for (param, (given, span)) in function.params.iter().zip(&call.args) {
            match (&param.kind, given) {
                (ParamKind::Value(ty), _) => params.push(self.assemble(ty, &mut |this, _| {
                    let leaf = leaves.next().ok_or_else(Error::default)?;
                    this.pass(&mut matching, leaf).map_err(|error| error.at(leaf.span))
                })?),
                (_, Given::Value(val)) => {
                    params.push(self.with_axes_renamed(val, &inwards).map_err(|it| it.at(*span))?);
                }
                (_, Given::Axis(_)) => {}
            }
        }
        if function.is_generic() {
            self.take_sizes(&mut matching.frame, &params);
        }
        let frame = &mut matching.frame;
        frame.around = frame.around.union(&frame.mapped)?;
        frame.is_mapped |= frame.around.rank() > 0;
        Ok((matching, params))
    }

    /// Those written in the call come first, then those of tensors, then the defaults of statics.
    fn infer_dtypes(
        &self,
        matching: &mut Matching<'p>,
        call: &Invocation,
        leaves: &[Leaf<'p>],
    ) -> Result<()> {
        let (name, generics) = (&call.name, &matching.function.generics);
        for (position, generic) in generics.iter().enumerate() {
            let vals = || {
                leaves.iter().filter(|leaf| leaf.ty.name.text == generic.text).map(|leaf| &leaf.val)
            };
            let written = call.dtypes.get(position).copied().flatten();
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
            if matching.listed.contains(axis) || matching.function.is_generic() {
                let fault = fault!(
                    "{} has an axis `{axis}` that its parameter's type {ty} does not list",
                    self.spell(value)
                );
                let why = match matching.function.is_generic() {
                    true => "it has a `_` or `fn` parameter",
                    false => "its signature uses that axis",
                };
                return Err(fault
                    .note(format!("`{helper}` cannot be mapped over `{axis}`, since {why}"))
                    .into());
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
