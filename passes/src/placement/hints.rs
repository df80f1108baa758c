//! What the program says of where each axis should lie.

use super::rule::{Factor, Kind};
use crate::rewrite::{Form, Pin, Pins, Stages};
use crate::walk;
use axloom_ir::{Axis, Op};
use rustc_hash::FxHashMap;

pub struct Hints {
    /// For each name, a bit for each mesh axis on which the program puts it, or one renamed to it.
    mesh_axes: FxHashMap<String, u8>,
    stages: Stages,
    pins: Pins,
}

impl Hints {
    pub fn new(Form { function, stages, pins, .. }: &Form) -> Hints {
        let mut hints = FxHashMap::<String, u8>::default();
        let mut hint = |axis: &Axis, mesh: &[u8]| {
            *hints.entry(axis.written().to_owned()).or_default() |=
                mesh.iter().fold(0, |bits, axis| bits | 1 << axis);
        };
        let ports = function.params.iter().chain(&function.results);
        for (axis, mesh) in ports.flat_map(|port| &port.axes) {
            hint(axis, mesh.as_deref().unwrap_or_default());
        }
        for (position, (name, _)) in function.mesh.axes().iter().enumerate() {
            hint(&Axis::new(name), &[position as u8]);
        }
        let nodes = walk::nodes(function);
        for (node, _) in &nodes {
            if let Op::Shard(pins) = &node.op {
                pins.iter().for_each(|(axis, mesh)| hint(axis, mesh));
            }
        }
        for (node, _) in &nodes {
            let Op::Rename(pairs) = &node.op else { continue };
            for (from, to) in pairs {
                let bits = hints.get(from.written()).copied().unwrap_or(0);
                *hints.entry(to.written().to_owned()).or_default() |= bits;
            }
        }
        Hints { mesh_axes: hints, stages: stages.clone(), pins: pins.clone() }
    }

    pub fn pin(&self, axis: &Axis) -> Option<&Pin> {
        self.pins.get(axis)
    }

    /// The factor for an axis, before an op has said more of it.
    pub fn factor(&self, axis: &Axis, size: u64) -> Factor {
        let hints = self.mesh_axes.get(axis.written()).copied().unwrap_or(0);
        let free = Factor { hints, ..Factor::new(size, Kind::Free) };
        match self.stages.get(axis).filter(|_| size == 1) {
            Some((mesh, bounds)) => {
                Factor { kind: Kind::Pinned(mesh.clone()), stage: Some(*bounds), ..free }
            }
            None if let Some(pin) = self.pin(axis) => {
                Factor { kind: Kind::Pinned(pin.mesh.clone()), ..free }
            }
            None => free,
        }
    }
}
