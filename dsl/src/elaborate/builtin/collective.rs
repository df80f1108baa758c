//! Pins, explicit collectives and halos.

use super::arguments::{axis_name, axis_names};
use super::{Args, Elaborator, Val};
use crate::diagnostic::{Result, bail};
use crate::elaborate::placement::Placed;
use crate::elaborate::types::distinct;
use crate::syntax::ast::Arg;
use axloom_core::Elementwise::*;
use axloom_core::{DType, MeshAxes, ScatterOp};
use axloom_ir::index_dtype;
use axloom_ir::{Axes, Axis, Value};

impl<'p> Elaborator<'p> {
    /// In a struct, each field takes the pins of the axes that it has.
    pub(super) fn shard(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let val = self.expr(args.value()?)?;
        let pin = |arg: &'p Arg| {
            if let Arg::Placed(axis, placement) = arg { Some(Ok((axis, placement))) } else { None }
        };
        let pins = args.all(|args| args.next("an axis name, `@` and its mesh axes", pin))?;
        distinct(pins.iter().map(|(axis, _)| *axis), "axis")?;
        let val = self.materialised(&val)?;
        let mut placed = Placed::new();
        for (name, placement) in pins {
            let holder =
                val.tensors().into_iter().max_by_key(|&value| self.build.has(value, &name.axis()));
            let holder = holder.map_or_else(|| self.tensor_of(&val, None), Ok)?;
            placed.push((self.axis_of(holder, name)?, self.resolve(name, placement)?));
        }
        val.try_map(&mut |leaf| {
            let value = self.tensor_of(leaf, None)?;
            let own =
                placed.iter().filter(|(axis, _)| self.build.has(value, axis)).cloned().collect();
            self.pin(value, own).map(Val::Tensor)
        })
    }

    pub(super) fn all_gather(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let mut value = self.tensor(args.value()?)?;
        let form = |arg: &'p Arg| match arg {
            Arg::Plain(both) => Some(Ok((both, both))),
            Arg::Arrow(from, to) => Some(Ok((from, to))),
            _ => None,
        };
        let mut whole = Placed::new();
        for (from, to) in args.all(|args| args.next("`x`, `r -> j` or `(r, c) -> c`", form))? {
            let to = axis_name(to)?;
            value = self.merged(value, &axis_names(from)?, to)?;
            if self.mesh_axis(&to.axis()).is_some() {
                return Err(self.stays_put(to));
            }
            whole.retain(|(axis, _)| self.build.has(value, axis) && *axis != to.axis());
            whole.push((to.axis(), Some(MeshAxes::new())));
        }
        self.pin(value, whole).map(Val::Tensor)
    }

    pub(super) fn all_to_all(&mut self, args: &mut Args<'p>) -> Result<Val<'p>> {
        let (value, first, second) = (self.tensor(args.value()?)?, args.axis()?, args.axis()?);
        let value = self.renamed(value, &[(first, second), (second, first)])?;
        let Some(entry) = self.entry else { return Ok(Val::Tensor(value)) };
        let pins = self
            .visible(value)
            .names()
            .map(|axis| (axis.clone(), self.resource(&entry.attributes.resources, axis)))
            .collect();
        self.pin(value, pins).map(Val::Tensor)
    }

    /// `halo_exchange`, or its adjoint if `reduce`.
    pub(super) fn halo(&mut self, args: &mut Args<'p>, reduce: bool) -> Result<Val<'p>> {
        let (value, name, mesh_name) = (self.tensor(args.value()?)?, args.axis()?, args.axis()?);
        let width = self.count(args.value()?, "the width of a halo")?;
        distinct([name, mesh_name], "axis")?;
        self.declared_mesh_axis(mesh_name)?;
        let axis = self.axis_of(value, name)?;
        let device =
            if reduce { self.axis_of(value, mesh_name)? } else { self.new_axis(value, mesh_name)? };
        let (size, devices) = (self.build.size(value, &axis), self.size(mesh_name)?);
        let width = if self.sized() { width } else { 0 };
        let block = match size.checked_sub(2 * width) {
            Some(block) if reduce => block,
            None if reduce => bail!(
                "axis `{name}` has size {size}, which is less than two halos of width {width}"
            ),
            _ if size.is_multiple_of(devices) => size / devices,
            _ => bail!(
                "axis `{name}` of size {size} does not divide evenly over mesh axis `{mesh_name}` of size {devices}"
            ),
        };
        if block == 0 && width > 0 {
            bail!("axis `{name}` is empty, so it has no halo of width {width}");
        }
        let index = [self.halo_positions((&device, devices), (&axis, block), width)?];
        let axes = Axes::from_iter([axis.clone()]);
        if !reduce {
            return self.build.gather(value, &axes, &index).map(Val::Tensor);
        }
        let mut whole = self.build.ty(value);
        if whole.dtype == DType::Bool {
            return Err(self.wrong_dtype(args, value, "convert it first, as in `t as i32`"));
        }
        whole.shape.remove(&device);
        whole.shape.set(axis, block.saturating_mul(devices));
        let zeros = self.build.zeros(&whole)?;
        self.build.scatter(zeros, &axes, &index, value, ScatterOp::Add).map(Val::Tensor)
    }

    /// The element that each element of each device's padded block stands for.
    fn halo_positions(
        &mut self,
        (device, devices): (&Axis, u64),
        (axis, block): (&Axis, u64),
        width: u64,
    ) -> Result<Value> {
        let whole = block.saturating_mul(devices);
        let dtype = index_dtype(whole.saturating_add(2 * width));
        let (owner, local) = (
            self.build.iota(device, devices, dtype)?,
            self.build.iota(axis, block + 2 * width, dtype)?,
        );
        let start = self.build.with_int(Mul, owner, block)?;
        let padded = self.build.binary(Add, start, local)?;
        let element = self.build.with_int(Sub, padded, width)?;
        self.build.with_int(RemEuclid, element, whole.max(1))
    }
}
