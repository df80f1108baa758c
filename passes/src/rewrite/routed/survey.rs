//! What the routing rules know of a program before it is placed.

use crate::Options;
use crate::names::{self, Aliases};
use crate::ranges::{self, Range};
use crate::rewrite::Form;
use crate::walk::{self, PerValue};
use axloom_core::MeshAxes;
use axloom_ir::{Axis, Op, Value};
use rustc_hash::FxHashMap;

pub struct Survey<'f> {
    pub form: &'f Form,
    pub options: &'f Options,
    pub ranges: PerValue<Option<Range>>,
    aliases: PerValue<Aliases>,
    /// The mesh axes with several devices on which the program puts each name. A split comes before a whole axis.
    places: FxHashMap<&'f str, MeshAxes>,
}

impl<'f> Survey<'f> {
    pub fn new(form: &'f Form, options: &'f Options) -> Survey<'f> {
        let (function, mut places) = (&form.function, FxHashMap::<_, MeshAxes>::default());
        let ports = function.params.iter().chain(&function.results).flat_map(|port| &port.axes);
        let nodes = walk::nodes(function).into_iter();
        let pins = nodes
            .filter_map(|(node, _)| if let Op::Shard(pins) = &node.op { Some(pins) } else { None });
        let named = ports.filter_map(|(axis, mesh)| Some((axis, mesh.as_ref()?)));
        for (axis, mesh) in named.chain(pins.flatten().map(|(axis, mesh)| (axis, mesh))) {
            let place = places.entry(axis.written()).or_default();
            if place.is_empty() {
                place.extend(mesh.iter().copied().filter(|&it| function.mesh.size(it) > 1));
            }
        }
        let (ranges, aliases) = (ranges::analyse(function), names::aliases(function));
        Survey { form, options, ranges, aliases, places }
    }

    /// What the user calls an axis of a value.
    pub fn name<'a>(&'a self, value: Value, axis: &'a Axis) -> &'a str {
        names::alias(&self.aliases[value], axis).written()
    }

    /// Where the program puts an axis of a value, if it says.
    pub fn place(&self, value: Value, axis: &Axis) -> Option<&MeshAxes> {
        self.named(self.name(value, axis))
    }

    pub fn named(&self, name: &str) -> Option<&MeshAxes> {
        self.places.get(name)
    }

    pub fn split(&self, value: Value, axis: &Axis) -> Option<&MeshAxes> {
        self.place(value, axis).filter(|mesh| !mesh.is_empty())
    }

    /// The mesh axes with several devices on which the program puts none of a value's axes.
    pub fn spare_mesh(&self, value: Value) -> MeshAxes {
        let function = &self.form.function;
        let taken = Vec::from_iter(
            function.ty(value).shape.names().filter_map(|it| self.place(value, it)).flatten(),
        );
        (0..function.mesh.axes().len() as u8)
            .filter(|axis| function.mesh.size(*axis) > 1 && !taken.contains(&axis))
            .collect()
    }

    /// Whether a value has elements, and no earlier rule has tied it to devices.
    pub fn is_free(&self, value: Value) -> bool {
        let (Form { function, pins, stages, .. }, shape) =
            (self.form, &self.form.function.ty(value).shape);
        let is_tied = |axis: &Axis| pins.contains_key(axis) || stages.contains_key(axis);
        function.ty(value).shape.elements() > 0 && !shape.names().any(is_tied)
    }
}
