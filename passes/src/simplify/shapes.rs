//! Rules for the ops that move elements about.

use super::{Inputs, Simpler, Simplifier};
use crate::window;
use axloom_core::Scalar;
use axloom_core::ScatterOp;
use axloom_ir::library::Fft;
use axloom_ir::{Axis, Library, Op, Reindex, Shape, Value};

impl Simplifier<'_> {
    pub(super) fn broadcast(&mut self, axes: &Shape, input: Value) -> Simpler {
        match self.definition(input) {
            _ if axes.rank() == 0 => Ok(Some(input)),
            Some((Op::Broadcast(earlier), inputs)) => {
                self.emit(Op::Broadcast(earlier.union(axes)?), &inputs).map(Some)
            }
            _ => Ok(None),
        }
    }

    pub(super) fn rename(&mut self, pairs: &[(Axis, Axis)], input: Value) -> Simpler {
        let renamed = |pairs: &[(Axis, Axis)], axis: &Axis| {
            pairs.iter().find(|(from, _)| from == axis).map_or(axis, |(_, to)| to).clone()
        };
        let (source, earlier) = match self.definition(input) {
            Some((Op::Iota { axis, size, dtype }, _)) => {
                let axis = renamed(pairs, &axis);
                return self.emit(Op::Iota { axis, size, dtype }, &[]).map(Some);
            }
            Some((Op::Rename(earlier), inputs)) => (inputs[0], earlier),
            _ => (self.unbroadcast(input), Vec::new()),
        };
        let names = self.shape(source).names();
        let changes: Vec<(Axis, Axis)> = names
            .map(|axis| (axis.clone(), renamed(pairs, &renamed(&earlier, axis))))
            .filter(|(from, to)| from != to)
            .collect();
        if changes.is_empty() {
            return Ok(Some(source));
        }
        let simpler = source != input || changes != pairs;
        simpler.then(|| self.emit(Op::Rename(changes), &[source])).transpose()
    }

    /// Renames after a transform rather than before, so that a chain of transforms is unbroken.
    pub(super) fn fft(&mut self, fft: &Fft, input: Value) -> Simpler {
        let Some((Op::Rename(pairs), inputs)) = self.definition(input) else { return Ok(None) };
        let axis = pairs
            .iter()
            .find(|(_, to)| *to == fft.axis)
            .map_or(&fft.axis, |(from, _)| from)
            .clone();
        let transformed = self.emit(Op::fft(Fft { axis, ..fft.clone() }), &inputs)?;
        self.emit(Op::Rename(pairs), &[transformed]).map(Some)
    }

    pub(super) fn window(&mut self, reads: &[Reindex], input: Value) -> Simpler {
        let size = |read: &Reindex| self.shape(input).size(&read.axis).unwrap_or(0);
        let mut tidy: Vec<Reindex> =
            reads.iter().filter_map(|read| window::normalised(read.clone(), size(read))).collect();
        tidy.sort();
        if tidy.is_empty() {
            return Ok(Some(input));
        }
        if tidy != reads {
            return self.emit(Op::Window(tidy), &[input]).map(Some);
        }
        let picks = reads.iter().all(|read| read.size.is_none());
        if let Some(value) = self.padded_slices(reads, input)? {
            return Ok(Some(value));
        }
        let size = |read: &Reindex| self.shape(input).size(&read.axis).unwrap_or(0);
        let is_exact = |value: &Value| !self.out.ty(*value).dtype.is_inexact();
        match self.definition(input) {
            // The shifts of one value then read one buffer, whatever its helpers call its axes.
            Some((Op::Rename(pairs), inputs))
                if !window::all_inside(reads, self.shape(input))
                    || matches!(self.definition(inputs[0]), Some((Op::Window(_), _))) =>
            {
                let before = |read: &Reindex| {
                    let axis = pairs
                        .iter()
                        .find(|pair| pair.1 == read.axis)
                        .map_or(&read.axis, |pair| &pair.0);
                    Reindex { axis: axis.clone(), ..read.clone() }
                };
                let window = self.emit(Op::Window(reads.iter().map(before).collect()), &inputs)?;
                self.renamed(&pairs, window).map(Some)
            }
            Some((Op::Scatter { axes, scatter_op: ScatterOp::Add }, inputs))
                if self.uses(input) <= 1 =>
            {
                self.scatter_as_product(&axes, &inputs, reads)
            }
            Some((op @ Op::Library(Library::Lookup(_)), inputs)) if picks => {
                let positions = self.emit(Op::Window(reads.into()), &inputs)?;
                self.emit(op, &[positions]).map(Some)
            }
            Some((Op::Window(earlier), inputs)) => self.compose(earlier, reads, inputs[0]),
            // A scan between two flips runs the other way, and moves only its blocks' totals.
            Some((Op::Scan { axis, reduce_op, reverse }, inputs))
                if let [read] = reads
                    && read.axis == axis
                    && window::is_flip(read, size(read))
                    && let Some((Op::Window(earlier), inputs)) = self.definition(inputs[0])
                    && earlier == reads
                    && self.shape(inputs[0]) == self.shape(input) =>
            {
                self.emit_at_site_of(
                    input,
                    Op::Scan { axis, reduce_op, reverse: !reverse },
                    &inputs,
                )
                .map(Some)
            }
            Some((Op::Broadcast(axes), inputs)) => {
                let pads = |read: &Reindex| !read.wrap && !window::is_inside(read, size(read));
                if axes.elements() == 0 || reads.iter().any(|r| axes.has(&r.axis) && pads(r)) {
                    return Ok(None);
                }
                self.window_what_it_has(reads, inputs[0]).map(Some)
            }
            Some((Op::Iota { dtype, .. }, _)) if picks => {
                self.emit(Op::Const(Scalar::int(dtype, reads[0].start.into())), &[]).map(Some)
            }
            // One component of a stacked index has a range that the whole stack lacks.
            Some((op @ (Op::Map(_) | Op::Check(_)), inputs))
                if picks && is_exact(&input) && inputs.iter().all(is_exact) =>
            {
                let picked = inputs.iter().map(|&input| self.window_what_it_has(reads, input));
                let picked = picked.collect::<Result<Inputs, _>>()?;
                self.emit_at_site_of(input, op, &picked).map(Some)
            }
            _ => Ok(None),
        }
    }

    pub(super) fn window_what_it_has(
        &mut self,
        reads: &[Reindex],
        input: Value,
    ) -> Result<Value, String> {
        let had = reads.iter().filter(|read| self.shape(input).has(&read.axis)).cloned().collect();
        self.emit(Op::Window(had), &[input])
    }

    /// So that a check that is moved still reports its own line.
    fn emit_at_site_of(&mut self, like: Value, op: Op, inputs: &[Value]) -> Result<Value, String> {
        let site = std::mem::replace(&mut self.site, self.facts[like.0 as usize].site.clone());
        let value = self.emit(op, inputs);
        self.site = site;
        value
    }

    fn compose(&mut self, mut all: Vec<Reindex>, later: &[Reindex], input: Value) -> Simpler {
        for read in later {
            let size = self.shape(input).size(&read.axis).unwrap_or(0);
            match all.iter_mut().find(|earlier| earlier.axis == read.axis) {
                None => all.push(read.clone()),
                Some(earlier) => match window::composed(earlier, read, size) {
                    Some(both) => *earlier = both,
                    None => return Ok(None),
                },
            }
        }
        self.emit(Op::Window(all), &[input]).map(Some)
    }
}
