//! Placements, as signatures and pins write them.

use super::Elaborator;
use super::types::distinct;
use super::value::Val;
use crate::diagnostic::{Result, bail, fault};
use crate::syntax::ast::{Name, NamedType, Placement, Resources};
use axloom_core::MeshAxes;
use axloom_ir::{Axis, Op, Value, list};

/// The mesh axes of each tensor axis, or `None` where the planner chooses.
pub type Placed = Vec<(Axis, Option<MeshAxes>)>;

impl<'p> Elaborator<'p> {
    /// `None` for an `axis` parameter while a helper is checked apart from its calls.
    pub fn declared_mesh_axis(&self, name: &Name) -> Result<Option<u8>> {
        if !self.sized() && self.frame.aliases.contains_key(&name.axis()) {
            return Ok(None);
        }
        self.mesh_axis(&name.axis()).map(Some).ok_or_else(|| {
            let declared = self.mesh.axes().iter().map(|(axis, _)| axis.as_str());
            let fault = fault!(name.span => "there is no mesh axis `{}`", self.frame.original(&name.axis()));
            match list(declared.clone()) {
                all if all.is_empty() => fault.help(format!("declare it with `mesh {name};`")),
                all => fault.suggest(&name.text, declared).note(format!("the program declares `mesh {all};`")),
            }
            .into()
        })
    }

    /// The mesh axes that `axis @ placement` names.
    pub fn resolve(&self, axis: &Name, placement: &Placement) -> Result<Option<MeshAxes>> {
        let own = self.mesh_axis(&axis.axis()).map(|own| MeshAxes::from_iter([own]));
        let Some(names) = &placement.0 else { return Ok(own) };
        distinct(names, "mesh axis")?;
        let found: Option<MeshAxes> =
            names.iter().map(|name| self.declared_mesh_axis(name)).collect::<Result<_>>()?;
        if own.is_some() && found.is_some() && own != found {
            return Err(self.stays_put(axis));
        }
        Ok(found)
    }

    pub fn stays_put(&self, axis: &Name) -> crate::diagnostic::Error {
        let fault = fault!(axis.span => "axis `{axis}` is named like a mesh axis, so it cannot be placed elsewhere");
        fault.help(format!("give it another name, as `all_gather(t, {axis} -> j)` does")).into()
    }

    /// Where an entry point puts an axis that has no placement of its own.
    pub fn resource(&self, resources: &Resources, axis: &Axis) -> Option<MeshAxes> {
        if let Some(own) = self.mesh_axis(axis) {
            return Some(MeshAxes::from_iter([own]));
        }
        let original = self.frame.original(axis).as_str();
        let listed = resources.iter().find(|(name, _)| name.text == original);
        let positions = |names: &Vec<Name>| {
            names.iter().filter_map(|name| self.mesh.position(&name.text)).collect()
        };
        listed.map_or(Some(MeshAxes::new()), |(_, placement)| placement.0.as_ref().map(positions))
    }

    /// The placement of a tensor of an entry point's signature.
    pub fn port_axes(&self, resources: &Resources, ty: &NamedType) -> Result<Placed> {
        let placed = ty.axes.iter().map(|(name, placement)| match placement {
            Some(placement) => Ok((name.axis(), self.resolve(name, placement)?)),
            None => Ok((name.axis(), self.resource(resources, &name.axis()))),
        });
        let placed: Placed = placed.collect::<Result<_>>()?;
        self.check_apart(&placed).map_err(|error| error.at(ty.span))?;
        Ok(placed)
    }

    fn check_apart(&self, placed: &Placed) -> Result<()> {
        let mut users: Vec<Option<&Axis>> = vec![None; self.mesh.axes().len()];
        for (axis, on) in placed {
            for &position in on.iter().flatten() {
                if let Some(other) = users[usize::from(position)].replace(axis) {
                    let mesh_axis = self.mesh.name(position);
                    let fault = fault!(
                        "axes `{other}` and `{axis}` of one tensor are both on mesh axis `{mesh_axis}`"
                    );
                    return Err(fault
                        .help(format!("keep one of them whole, as in `{axis} @ ()`"))
                        .into());
                }
            }
        }
        Ok(())
    }

    /// A value with some of its axes pinned.
    pub fn pin(&mut self, value: Value, pins: Placed) -> Result<Value> {
        let mut all = pins.clone();
        for axis in self
            .visible(value)
            .names()
            .filter(|axis| pins.iter().all(|(pinned, _)| pinned != *axis))
        {
            all.extend(
                self.mesh_axis(axis).map(|own| (axis.clone(), Some(MeshAxes::from_iter([own])))),
            );
        }
        self.check_apart(&all)?;
        let pins: Vec<_> = pins.into_iter().filter_map(|(axis, on)| Some((axis, on?))).collect();
        if pins.is_empty() { Ok(value) } else { self.build.emit(Op::Shard(pins), &[value]) }
    }

    /// Refuses a value in which an axis that is named like a mesh axis has another size.
    pub fn keeping_mesh_sizes(&self, val: Val<'p>) -> Result<Val<'p>> {
        for value in val.tensors().into_iter().filter(|_| self.sized()) {
            for (axis, size) in self.build.function.ty(value).shape.axes() {
                let devices = self.mesh_axis(axis).map(|position| self.mesh.size(position) as u64);
                if let Some(devices) = devices.filter(|devices| devices != size) {
                    let axis = self.frame.original(axis);
                    bail!(
                        "axis `{axis}` has size {size} here, but it is named like a mesh axis, which has size {devices}"
                    );
                }
            }
        }
        Ok(val)
    }
}
