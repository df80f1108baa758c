//! A kernel as a function: its arguments, and what it does at each point of its loops.

mod components;
mod edges;
mod elements;
mod folds;
#[cfg(feature = "cuda")]
pub mod gpu;
mod interleaved;
mod locate;
mod loops;
mod recurrence;
mod reduction;
mod schedule;
mod subnormals;
mod sweeps;

use crate::ir::{Builder, Elem, Value};
use crate::ops::{self, Number};
use axloom_core::DType;
use axloom_core::abi::{Fault, Slots};
use axloom_core::kernel::{Effect, Instr, Kernel, Reg};
use reduction::Reduction;
use schedule::Schedule;
use std::mem::offset_of;

/// Adds the kernel's function to the module, if the kernel is well formed.
pub fn build(b: &Builder, kernel: &Kernel, symbol: &str) -> Result<(), String> {
    kernel.verify()?;
    let joined = interleaved::joined(kernel);
    let (own, width) =
        joined.as_ref().map_or((kernel, 1), |(kernel, width)| (kernel, *width as i64));
    let schedule = Schedule::new(own, &own.dtypes()?, &b.target);
    b.function(symbol, |arguments, fault| {
        Nest { slots: slots(kernel), width, ..Nest::new(b, own, schedule, arguments, fault) }.run();
        if kernel.operands.iter().any(|operand| operand.streams) {
            b.fence();
        }
    });
    Ok(())
}

fn slots(kernel: &Kernel) -> Slots {
    Slots::new(kernel.dims.len(), kernel.operands.iter().map(|operand| operand.indexed.len()))
}

struct Nest<'b> {
    b: &'b Builder,
    kernel: &'b Kernel,
    schedule: Schedule,
    slots: Slots,
    /// How many points along the last dimension stand for one that the arguments count.
    width: i64,
    /// One for each instruction.
    dtypes: Vec<DType>,
    reductions: Vec<Reduction>,
    arguments: Value<'b>,
    fault: Value<'b>,
}

/// Where the loops stand: a vector of consecutive points, or a single one.
#[derive(Clone)]
struct Point<'b> {
    /// The first lane's distance from the box's first element, along each dimension.
    index: Vec<Value<'b>>,
    lanes: usize,
    /// How many lanes are inside the box, as an `i32` of at least 1; `None` if all are.
    active: Option<Value<'b>>,
    /// Whether it is within [`Nest::interior`].
    is_interior: bool,
    /// Whether its row expects subnormal numbers.
    is_widened: bool,
}

impl<'b> Point<'b> {
    fn mask(&self) -> Option<Value<'b>> {
        self.active.map(|active| active.builder.iota(Elem::I32, self.lanes).lt(active))
    }

    /// `condition`, in the lanes that are inside the box.
    fn inside(&self, condition: Value<'b>) -> Value<'b> {
        self.mask().map_or(condition, |mask| mask & condition)
    }
}

impl<'b> Nest<'b> {
    fn new(
        b: &'b Builder,
        kernel: &'b Kernel,
        schedule: Schedule,
        arguments: Value<'b>,
        fault: Value<'b>,
    ) -> Nest<'b> {
        let reductions =
            kernel.effects.iter().filter_map(|e| Reduction::new(e, kernel, &schedule)).collect();
        let dtypes = kernel.dtypes().expect("the kernel has been verified");
        Nest {
            b,
            kernel,
            schedule,
            slots: slots(kernel),
            width: 1,
            dtypes,
            reductions,
            arguments,
            fault,
        }
    }

    fn argument(&self, slot: usize) -> Value<'b> {
        #[cfg(feature = "cuda")]
        if let Elem::Words(_) = self.arguments.elem() {
            return self.arguments.member(slot, Elem::I64);
        }
        self.arguments.offset(Elem::I64, self.b.index(slot as i64)).read(Elem::I64.times(1), None)
    }

    fn extent(&self, dim: usize) -> Value<'b> {
        match self.kernel.dims[dim].fixed {
            Some(extent) => self.b.index(extent as i64),
            None => self.argument(self.slots.extent(dim)) * self.scale(dim),
        }
    }

    /// The global position of the box's first element.
    fn start(&self, dim: usize) -> Value<'b> {
        match self.kernel.dims[dim].fixed {
            Some(_) => self.b.index(0),
            None => self.argument(self.slots.start(dim)) * self.scale(dim),
        }
    }

    fn scale(&self, dim: usize) -> i64 {
        if dim + 1 == self.kernel.dims.len() { self.width } else { 1 }
    }

    /// How far apart two neighbouring lanes are along a dimension.
    fn lane_step(&self, dim: usize, at: &Point<'b>) -> i64 {
        match (self.schedule.vector == Some(dim) && at.lanes > 1, self.schedule.reversed) {
            (false, _) => 0,
            (true, reversed) if reversed == Some(dim) => -1,
            (true, _) => 1,
        }
    }

    fn position(&self, dim: usize, elem: Elem, at: &Point<'b>) -> Value<'b> {
        (self.start(dim) + at.index[dim]).to(elem)
            + self.b.iota(elem, at.lanes) * self.lane_step(dim, at)
    }

    /// The value of each instruction. `load` is given an operand and its indices.
    fn evaluate(
        &self,
        at: &Point<'b>,
        load: impl Fn(usize, &[Number<'b>]) -> Number<'b>,
    ) -> Vec<Number<'b>> {
        if let Some(recurrence) = &self.kernel.recurrence {
            return self.recur(recurrence, at, &load);
        }
        let mut values: Vec<Number<'b>> = Vec::with_capacity(self.kernel.body.len());
        for reg in 0..self.kernel.body.len() {
            values.push(self.instruction(reg, at, |reg| values[reg as usize], &load));
        }
        values
    }

    fn instruction(
        &self,
        reg: usize,
        at: &Point<'b>,
        get: impl Fn(Reg) -> Number<'b>,
        load: &impl Fn(usize, &[Number<'b>]) -> Number<'b>,
    ) -> Number<'b> {
        let instr = &self.kernel.body[reg];
        let inputs: Vec<_> = instr.inputs().iter().copied().map(&get).collect();
        match *instr {
            Instr::Const(value) => Number::constant(self.b, value),
            Instr::Position { dim, dtype } => self.position(dim, Elem::of(dtype), at).into(),
            Instr::Load { operand, .. }
                if let Some(&Some(edged)) = self.schedule.edged.get(reg) =>
            {
                self.read_edged(edged, operand, &inputs, at, get)
            }
            Instr::Load { operand, .. } => load(operand, &inputs),
            Instr::Apply { .. }
                if let (true, [x, y]) = (at.is_widened, &inputs[..])
                    && let Some(value) = self.widened(reg, [x.re, y.re]) =>
            {
                value.into()
            }
            Instr::Apply { op, .. } => ops::apply(op, &inputs),
            Instr::RowReduce { .. } => unreachable!("a row kernel's sweeps give its reductions"),
        }
    }

    /// Computes the body, and carries out the effects. It takes and gives each reduction's accumulator.
    fn step(&self, at: &Point<'b>, accumulators: &[Number<'b>]) -> Vec<Number<'b>> {
        let values = self.evaluate(at, |operand, indices| self.read(operand, indices, at));
        let get = |reg: Reg| values[reg as usize];
        for effect in &self.kernel.effects {
            match *effect {
                Effect::Store { operand, value } => self.locate(operand, &[], at).store(get(value)),
                Effect::Scatter { operand, ref indices, value, scatter_op } => {
                    let indices: Vec<_> = indices.iter().map(|&index| get(index)).collect();
                    let elements = self.locate(operand, &indices, at);
                    match scatter_op.reduction() {
                        Some(reduce_op) => elements.reduce(reduce_op, get(value)),
                        None => elements.store(get(value)),
                    }
                }
                Effect::Check { check, ok, value } => {
                    self.check(check, at.inside(!get(ok).re), get(value).re);
                }
                Effect::Reduce { .. } | Effect::Scan { .. } => {}
            }
        }
        let reductions = self.reductions.iter().zip(accumulators);
        reductions
            .map(|(reduction, &accumulator)| reduction.step(self, at, get, accumulator))
            .collect()
    }

    fn check(&self, check: u32, failed: Value<'b>, value: Value<'b>) {
        let field = |offset: usize| self.fault.offset(Elem::U8, self.b.index(offset as i64));
        self.b.when(failed.rarely_any(), || {
            let reported = field(offset_of!(Fault, check));
            self.b.when(reported.load(Elem::I64.times(1), None).eq(0), || {
                reported.store(self.b.index(i64::from(check) + 1), None);
                let value = value.lane(failed.first_set()).to(Elem::I64);
                field(offset_of!(Fault, value)).store(value, None);
            });
        });
    }
}
