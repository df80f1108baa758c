//! Expands an entry point, with its sizes bound, to a function of the global IR.

use super::Elaborator;
use super::checkpoints::Checkpoints;
use super::frame::Frame;
use super::items::Declared;
use crate::diagnostic::{Diagnostic, Result, bail, fault};
use crate::source::SourceMap;
use crate::syntax::ast::{FnDef, Module, Name, NamedType, Resources, Type};
use crate::{Bindings, Recomputation};
use axloom_core::MeshShape;
use axloom_core::limits::AXIS_SIZE;
use axloom_ir::{self as ir, Axis, Port, TensorType, Value, list};
use std::collections::BTreeMap;

/// A tensor of the signature.
struct Slot<'p> {
    name: Name,
    ty: &'p NamedType,
    donated: bool,
    resources: &'p Resources,
}

/// Elaborates an entry point, with its calls and derivatives as ops.
fn elaborate<'p>(
    module: &'p Module,
    map: &'p SourceMap,
    function: &'p FnDef,
    bindings: &'p Bindings,
    checkpoints: Checkpoints,
) -> Result<(ir::Function, Elaborator<'p>)> {
    let mut this = Elaborator::new(module, map, bindings, complete_mesh(module, bindings)?, false);
    this.checkpoints = checkpoints;
    check_names(module, bindings)?;
    module.consts.items.iter().try_for_each(|def| this.constant(def).map(drop))?;
    this.entry = Some(function);
    this.frame = Frame { function: Some(function), ..Frame::default() };
    let (params, results, values) =
        this.expand(function).map_err(|error| error.at(function.name.span))?;
    this.warn_of_unused_axes(function);
    let (name, mesh, body) =
        (function.name.text.clone(), this.mesh.clone(), this.build.close(values));
    let values = std::mem::take(&mut this.build.function.values);
    Ok((ir::Function { name, mesh, params, results, body, values }, this))
}

pub fn elaborated(
    module: &Module,
    map: &SourceMap,
    function: &FnDef,
    bindings: &Bindings,
) -> Result<ir::Function> {
    elaborate(module, map, function, bindings, Checkpoints::default()).map(|(function, _)| function)
}

/// Gives the expanded function, its warnings, and whether it has a derivative.
pub fn instantiate(
    module: &Module,
    map: &SourceMap,
    function: &FnDef,
    bindings: &Bindings,
    recomputation: Recomputation,
) -> Result<(ir::Function, Vec<Diagnostic>, bool)> {
    let mut checkpoints = Checkpoints::of_loops(recomputation.loops);
    if recomputation.helpers {
        let (_, survey) = elaborate(module, map, function, bindings, Checkpoints::default())?;
        checkpoints.add_repeated(&survey.checkpoints);
    }
    let (elaborated, mut this) = elaborate(module, map, function, bindings, checkpoints)?;
    let has_derivative = !this.derivatives.is_empty();
    let expanded = ir::expand(elaborated, this.build.stand_ins, &mut this)?;
    this.warn_of_zeros(&expanded);
    this.warn_of_wrapping(&expanded);
    Ok((
        ir::widen_halves(ir::tidy(ir::order_outputs(expanded.function)?))?,
        this.warnings,
        has_derivative,
    ))
}

/// The caller's mesh, and after it the program's other mesh axes, with size 1.
pub fn complete_mesh(module: &Module, bindings: &Bindings) -> Result<MeshShape> {
    let declared = || module.mesh.iter().map(|name| name.text.as_str());
    let mut axes = bindings.mesh.axes().to_vec();
    if let Some((name, _)) = axes.iter().find(|(name, _)| !declared().any(|known| known == name)) {
        let fault = fault!("the mesh has an axis `{name}` that the program does not declare");
        return Err(match list(declared()) {
            all if all.is_empty() => fault.help(format!("declare it with `mesh {name};`")),
            all => {
                fault.suggest(name, declared()).note(format!("the program declares `mesh {all};`"))
            }
        }
        .into());
    }
    axes.extend(
        declared()
            .filter(|name| bindings.mesh.position(name).is_none())
            .map(|name| (name.to_owned(), 1)),
    );
    Ok(MeshShape::new(axes)?)
}

fn check_names(module: &Module, bindings: &Bindings) -> Result<()> {
    if let Some(name) = bindings.consts.keys().find(|name| module.tables.get(name).is_some()) {
        bail!(
            "a value is given for `{name}`, but that const is a table, which no caller can override"
        );
    }
    if let Some(name) = bindings.consts.keys().find(|name| module.consts.get(name).is_none()) {
        let fault = fault!("a value is given for `{name}`, but there is no such const");
        let known = axloom_ir::list(module.consts.names());
        let note = format!("the consts are [{known}]; an axis takes a size instead");
        return Err(fault.suggest(name, module.consts.names()).note(note).into());
    }
    if let Some(name) = bindings.sizes.keys().find(|name| !module.words.contains(*name)) {
        let fault = fault!("a size is given for `{name}`, but the program has no such axis");
        return Err(fault.suggest(name, module.words.iter().map(String::as_str)).into());
    }
    Ok(())
}

impl<'p> Elaborator<'p> {
    /// Gives the ports of the parameters and of the results, and the results.
    fn expand(&mut self, function: &'p FnDef) -> Result<(Vec<Port>, Vec<Port>, Vec<Value>)> {
        self.cite(function.name.span);
        let [params, results] = function
            .signature()
            .map(|all| Vec::from_iter(all.iter().flat_map(|it| self.slots(it))));
        self.bind_sizes(&params)?;
        self.default_sizes(function)?;
        let mut vals = Vec::new();
        for (param, ty) in function.value_params() {
            let val = self.assemble(ty, &mut |this, ty| {
                this.build.value(TensorType {
                    dtype: this.dtype(&ty.name)?,
                    shape: this.shape(ty.names())?,
                })
            });
            vals.push(val.map_err(|error| error.at(param.name.span))?);
        }
        self.build.open[0].params = vals.iter().flat_map(|val| val.tensors()).collect();
        for (slot, value) in params.iter().zip(&self.build.open[0].params) {
            self.build.function.values[value.0 as usize].name = Some(slot.name.text.clone());
            self.frame.given.extend(slot.ty.names().map(Name::axis));
        }
        let values = self.run(function, &vals)?.tensors();
        results
            .iter()
            .zip(&values)
            .try_for_each(|(slot, &value)| self.check_result(slot, value))?;
        let ports =
            |slots: &[Slot]| slots.iter().map(|slot| self.port(slot)).collect::<Result<Vec<_>>>();
        Ok((ports(&params)?, ports(&results)?, values))
    }

    fn slots(&self, declared: &Declared<'p>) -> Vec<Slot<'p>> {
        let &Declared { ref name, ty: Type::Named(ty), donated, resources } = declared else {
            return Vec::new();
        };
        let slot =
            |(text, ty)| Slot { name: Name { text, span: name.span }, ty, donated, resources };
        self.module.ports(&name.text, ty).into_iter().map(slot).collect()
    }

    fn port(&self, slot: &Slot) -> Result<Port> {
        let (name, site) = (slot.name.text.clone(), self.map.site(slot.name.span));
        Ok(Port {
            name,
            axes: self.port_axes(slot.resources, slot.ty)?,
            donated: slot.donated,
            site,
        })
    }

    /// Takes the sizes of the mesh, the caller and the arguments, which must agree.
    fn bind_sizes(&mut self, params: &[Slot<'p>]) -> Result<()> {
        if let Some(name) = self
            .bindings
            .shapes
            .keys()
            .find(|name| params.iter().all(|slot| slot.name.text != **name))
        {
            let fault = fault!("an argument is given for `{name}`, but there is no such parameter");
            return Err(fault
                .suggest(name, params.iter().map(|slot| slot.name.text.as_str()))
                .into());
        }
        let mut known: BTreeMap<String, (u64, String)> = BTreeMap::new();
        let mut learn = |axis: &str, size: u64, origin: String| -> Result<()> {
            if size > AXIS_SIZE {
                bail!("axis `{axis}` has size {size} {origin}, and the limit is {AXIS_SIZE}");
            }
            let (first, first_origin) =
                known.entry(axis.to_owned()).or_insert((size, origin.clone()));
            if *first != size {
                bail!("axis `{axis}` has size {first} {first_origin}, but {size} {origin}");
            }
            Ok(())
        };
        self.mesh
            .axes()
            .iter()
            .try_for_each(|(axis, size)| learn(axis, *size as u64, "in the mesh".into()))?;
        self.bindings
            .sizes
            .iter()
            .try_for_each(|(axis, size)| learn(axis, *size, "as the caller gives it".into()))?;
        for Slot { name, ty, .. } in params {
            let Some(shape) = self.bindings.shapes.get(&name.text) else { continue };
            if shape.len() != ty.axes.len() {
                bail!(name.span => "`{name}` is {ty}, of rank {}, but its argument has the shape {shape:?}", ty.axes.len());
            }
            for (axis, &size) in ty.names().zip(shape) {
                learn(&axis.text, size, format!("in `{name}`"))
                    .map_err(|error| error.at(axis.span))?;
                self.frame.given.insert(axis.axis());
            }
        }
        known
            .iter()
            .for_each(|(axis, (size, _))| self.frame.set_size(Axis::new(axis), Some(*size)));
        Ok(())
    }

    fn check_result(&self, slot: &Slot, value: Value) -> Result<()> {
        for name in slot.ty.names() {
            let found = self.build.size(value, &name.axis());
            if let Some(size) = self.known_size(&name.axis()).filter(|&size| size != found) {
                let fault = fault!(name.span =>
                    "axis `{name}` has size {size} in this function, but {found} in the result `{}`", slot.name);
                return Err(fault
                    .help(format!(
                        "a result that changed size needs a new name: `rename(t, {name} -> …)`"
                    ))
                    .into());
            }
        }
        Ok(())
    }
}
