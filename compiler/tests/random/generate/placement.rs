//! The mesh, what lies where on it, and the explicit collectives.

use super::axes::{self, Axes, Axis, replaced};
use super::operands::is_number;
use super::{Generator, Theme, Var};
use crate::case::{Fill, list};

const MOST_DEVICES: u64 = 12;

fn spelled(mesh: &[Axis]) -> String {
    match mesh {
        [only] => only.to_string(),
        _ => format!("({})", list(mesh)),
    }
}

impl Generator {
    /// Draws the mesh, its links, a limit on its memory, and whether the plan is a random one.
    pub(super) fn machine(&mut self) {
        let mut devices = 1;
        for number in 0..self.one_of(&[0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3]) {
            let size = self.one_of(&[1, 2, 2, 2, 3, 3, 4, 5]).min(MOST_DEVICES / devices);
            devices *= size;
            let axis = Axis { number, size };
            self.axes.push(axis);
            self.case.mesh.push((axis.to_string(), size as usize));
        }
        // Without latency, even small tensors are worth keeping split.
        let slow = self.pick(self.mesh_axes()).filter(|_| self.chance(0.35));
        if self.chance(0.7) {
            let bandwidth = self.one_of(&[1e5, 1e7, 1e11]);
            self.case.options.bandwidth.push((slow.map(|axis| axis.to_string()), bandwidth));
            self.case.options.latency.push((None, 0.0));
        }
        self.case.squeeze = self.chance(0.08).then(|| 0.7 + 0.3 * self.rng.f64());
        let share = if self.theme == Theme::Any { 0.3 } else { 0.8 };
        let is_random = self.case.squeeze.is_none() && self.chance(share);
        self.case.random_plan = is_random.then(|| self.rng.u64(..));
    }

    /// Takes a few of the `free` mesh axes.
    fn take_from(&mut self, free: &mut Axes) -> Vec<Axis> {
        let mut taken = self.shuffled(free);
        taken.truncate(self.one_of(&[0, 1, 1, 1, 1, 2, 2, 3]));
        free.retain(|axis| !taken.contains(axis));
        taken
    }

    fn unused_mesh(&self, var: &Var) -> Axes {
        &self.mesh_axes().into_iter().collect() - &var.axes
    }

    pub(super) fn give_resources(&mut self, axis: Axis) {
        let mesh = self.take_from(&mut self.mesh_axes().into_iter().collect());
        if !mesh.is_empty() {
            self.case.resources.push((axis.to_string(), spelled(&mesh)));
        }
        self.resources.insert(axis, mesh);
    }

    /// Takes the mesh axes that `axis_resources` gives an axis, if they are all free.
    fn take_resources(&self, axis: Axis, free: &mut Axes) -> bool {
        let Some(wanted) = self.resources.get(&axis) else { return true };
        let are_free = wanted.iter().all(|mesh| free.contains(mesh));
        if are_free {
            free.retain(|mesh| !wanted.contains(mesh));
        }
        are_free
    }

    /// Its type in a signature, in any memory order and any valid placement.
    pub(super) fn port_type(&mut self, var: &Var) -> String {
        let (mut free, mut axes) = (self.unused_mesh(var), Vec::new());
        for axis in self.shuffled(&var.axes) {
            axes.push(
                if axis.is_mesh() || self.chance(0.8) && self.take_resources(axis, &mut free) {
                    axis.to_string()
                } else if self.chance(0.2) {
                    format!("{axis} @ auto")
                } else {
                    format!("{axis} @ {}", spelled(&self.take_from(&mut free)))
                },
            );
        }
        self.rng.shuffle(&mut axes);
        format!("{}[{}]", var.dtype, list(axes))
    }

    /// Whether a helper is mapped over a mesh axis, which then is not free for its tensors.
    fn hides_mesh(&self) -> bool {
        self.mapped.iter().flatten().any(|axis| axis.is_mesh())
    }

    pub(super) fn shard(&mut self) -> Option<Var> {
        let var = self.any_operand();
        let pinned = self.several(&var.axes, axes::resizable).filter(|_| !self.hides_mesh())?;
        let mut free = self.unused_mesh(&var);
        let pin = |axis| format!("{axis} @ {}", spelled(&self.take_from(&mut free)));
        let value = format!("shard({var}, {})", list(pinned.iter().map(pin)));
        self.moved(value, &var, var.axes.clone())
    }

    pub(super) fn collective(&mut self) -> Option<Var> {
        let var = self.any_operand();
        let (mut free, mut axes) = (self.unused_mesh(&var), var.axes.clone());
        let by_name = var.axes.iter().all(|axis| self.take_resources(*axis, &mut free));
        let value = match self.shuffled(&var.axes)[..] {
            [x, z, ..] if by_name && !x.is_mesh() && !z.is_mesh() && self.mapped.is_none() => {
                format!("rename(all_to_all({var}, {x}, {z}), {x} -> {z}, {z} -> {x})")
            }
            [x, ..] if x.is_mesh() || self.chance(0.3) => {
                let whole = self.axis_of_size(x.size, &var.axes);
                axes = replaced(&var, &[x], &[whole]);
                format!("all_gather({var}, {x} -> {whole})")
            }
            [x, ..] => format!("all_gather({var}, {x})"),
            [] => return None,
        };
        self.moved(value, &var, axes)
    }

    pub(super) fn halo(&mut self) -> Option<Var> {
        let mut var = self.operand(is_number);
        let mesh = self.pick(self.mesh_axes()).filter(|_| !self.hides_mesh())?;
        let reach = self.one_of(&[0, 1, 1, 2, 2, 3, 7]);
        let mut axis = self.axis_of(&var, |axis| !axis.is_mesh() && axis.size > 0)?;
        if !var.axes.contains(&mesh) {
            if axis.size % mesh.size != 0 {
                let even = self.axis_of_size(axis.size.next_multiple_of(mesh.size), &var.axes);
                let axes = Some(replaced(&var, &[axis], &[even])).filter(|axes| self.fits(axes))?;
                (var, axis) = (self.param(var.dtype, axes, Fill::Plain), even);
            }
            let value = format!("halo_exchange({var}, {axis}, {mesh}, {reach})");
            let like = Var { axes: replaced(&var, &[], &[mesh]), ..var };
            var = self.resized(&value, &like, axis, axis.size / mesh.size + 2 * reach)?;
            if self.chance(0.5) {
                return Some(var);
            }
            axis = *var.axes.difference(&like.axes).next()?;
        }
        let block = axis.size.checked_sub(2 * reach).filter(|block| *block > 0)?;
        let value = format!("halo_reduce({var}, {axis}, {mesh}, {reach})");
        let like = Var { axes: replaced(&var, &[mesh], &[]), exact: false, ..var };
        self.resized(&value, &like, axis, block * mesh.size)
    }
}
