//! A kernel as a GPU's entry points. A thread computes on scalars, as the CPU's loops would.
//!
//! A thread that falls outside the box repeats a point inside it, and has no effect. So its loads
//! need no branch, and it still takes part in shuffles and barriers.

mod boxes;
mod maps;
mod reductions;
mod schedule;

pub use schedule::describe;

use super::elements::Elements;
use super::schedule::Schedule as Loops;
use super::{Nest, Point};
use crate::ir::{Builder, Elem, Symbol, Value};
use crate::ops::Number;
use axloom_core::DType;
use axloom_core::ScatterOp;
use axloom_core::abi::Fault;
use axloom_core::gpu::{Entry, GpuKernel, Round, Schedule, Table, Word};
use axloom_core::kernel::{Effect, Kernel, Reg};
use std::cell::Cell;
use std::mem::offset_of;

const NARROW: Elem = Elem::Unsigned(32);
const WIDE: Elem = Elem::Unsigned(64);

/// The entry points of the kernel at this position, and their shared memory.
pub fn build(b: &Builder, kernel: &Kernel, described: &GpuKernel, index: usize) -> Vec<Symbol> {
    let mut symbols = Vec::new();
    for entry in
        described.entries().into_iter().chain(described.takes_boxes.then_some(Entry::Boxes))
    {
        let name = entry.symbol(index);
        let (shared_name, shared_bytes) = (&format!("{name}_shared"), &Cell::new(0));
        // A tile's few loads keep the memory busy only if many blocks run at once.
        let roomy = entry != Entry::Tiles;
        let words = match entry {
            Entry::Boxes => Table::of(described).arguments(),
            _ => described.words().count(),
        };
        symbols.push(b.entry_point(&name, words, roomy, |arguments, fault| {
            let thread = |arguments, block| {
                let nest = Nest::new(b, kernel, Loops::scalar(kernel), arguments, fault);
                Thread { nest, block, described, shared_name, shared_bytes }
            };
            match entry {
                Entry::Boxes => boxes::dispatch(described, arguments, |entry, words, block| {
                    thread(words, block).run(entry)
                }),
                _ => thread(arguments, b.block()).run(entry),
            }
        }));
        if shared_bytes.get() > 0 {
            symbols.push(Symbol::shared(shared_name, shared_bytes.get()));
        }
    }
    symbols
}

struct Thread<'b> {
    nest: Nest<'b>,
    /// Its block's number, among those of its box.
    block: Value<'b>,
    described: &'b GpuKernel,
    shared_name: &'b str,
    shared_bytes: &'b Cell<usize>,
}

/// Consecutive elements of one dtype, each aligned to its size.
#[derive(Clone, Copy)]
struct Array<'b> {
    dtype: DType,
    first: Value<'b>,
}

impl<'b> Array<'b> {
    fn moved(self, count: Value<'b>) -> Array<'b> {
        Array { first: self.first.offset(Elem::U8, count * self.dtype.bytes() as i64), ..self }
    }

    /// The first `count` elements, which are aligned to all their bytes.
    fn load(self, count: usize, constant: bool) -> Vec<Number<'b>> {
        let parts = if self.dtype.is_complex() { 2 } else { 1 };
        let reals = self.first.load_aligned(Elem::of(self.dtype), count * parts, constant);
        reals.chunks(parts).map(|reals| Number::build(self.dtype, |part| reals[part])).collect()
    }

    fn get(self) -> Number<'b> {
        self.load(1, false)[0]
    }

    /// As many elements, which are aligned to all their bytes.
    fn store(self, values: &[Number<'b>]) {
        self.first.store_aligned(&Vec::from_iter(values.iter().flat_map(|value| value.parts())));
    }
}

impl<'b> Elements<'b> {
    /// Zeros, if the element is absent.
    fn readable(&self) -> Array<'b> {
        let first = self.present.select(self.first, self.first.builder.zeros());
        Array { dtype: self.dtype, first }
    }

    fn write(&self, values: &[Number<'b>]) {
        let array = Array { dtype: self.dtype, first: self.first };
        self.first.builder.when(self.present, || array.store(values));
    }
}

/// The quotient and the remainder of numbers that aren't negative, given `u64::MAX / divisor`. If the
/// number is a `u32`, both must be below `u32::MAX`.
fn divide<'b>(number: Value<'b>, divisor: Value<'b>, reciprocal: Value<'b>) -> [Value<'b>; 2] {
    if number.elem() == NARROW {
        // The top word of `(number + 1) · reciprocal` is exact while `(number + 1)(divisor + 1)` fits.
        let (next, reciprocal) = ((number + 1).to(WIDE), reciprocal.to(WIDE));
        let low = (next * (reciprocal & i64::from(u32::MAX))) >> 32;
        let quotient = ((next * (reciprocal >> 32) + low) >> 32).to(NARROW);
        return [quotient, number - quotient * divisor.to(NARROW)];
    }
    let estimate = number.wide_product(reciprocal)[1];
    let rest = number - estimate * divisor;
    let is_short = rest.ge(divisor);
    [estimate + is_short.to(Elem::I64), rest.unless(is_short, rest - divisor)]
}

/// The bits below `shift`.
fn low_bits(shift: Value<'_>) -> Value<'_> {
    (shift.lit(1) << shift) - 1
}

impl<'b> Thread<'b> {
    fn run(&self, entry: Entry) {
        match (&self.described.schedule, entry) {
            (Schedule::Map { staged, .. }, Entry::Tiles) => self.tiles(staged),
            (Schedule::Map { points, lanes, wide, .. }, Entry::Wide) => {
                self.map(*points, *lanes, wide)
            }
            (Schedule::Map { points, .. }, _) => self.map(*points, 1, &[]),
            (Schedule::Reduce { .. }, _) => self.reduce(),
            (Schedule::Scan { points, .. }, _) => self.scan(*points),
        }
    }

    fn word(&self, word: Word) -> Value<'b> {
        self.nest.argument(self.described.words().of(word))
    }

    fn origin(&self) -> Point<'b> {
        let index = vec![self.nest.b.index(0); self.nest.kernel.dims.len()];
        Point { index, lanes: 1, active: None, is_interior: false, is_widened: false }
    }

    /// Splits off a flat index's last digit, which counts along `dim`.
    fn digit(&self, flat: Value<'b>, dim: usize) -> [Value<'b>; 2] {
        let words = self.described.words();
        let [radix, reciprocal] = [words.radix(dim), words.reciprocal(dim)];
        divide(flat, self.nest.argument(radix), self.nest.argument(reciprocal))
    }

    /// `at`, moved to where a row-major index over some dimensions stands.
    fn decoded(&self, at: &Point<'b>, dims: &[usize], mut flat: Value<'b>) -> Point<'b> {
        let mut at = at.clone();
        if let Some((&first, rest)) = dims.split_first() {
            for &dim in rest.iter().rev() {
                let [outer, digit] = self.digit(flat, dim);
                (flat, at.index[dim]) = (outer, digit.to(Elem::I64));
            }
            at.index[first] = flat.to(Elem::I64);
        }
        at
    }

    /// New room for `count` elements in the block's shared memory.
    fn shared(&self, dtype: DType, count: usize) -> Array<'b> {
        let (b, used) = (self.nest.b, self.shared_bytes.get());
        self.shared_bytes.set(used + (count * dtype.bytes()).next_multiple_of(16));
        let first = b.shared_memory(self.shared_name).offset(Elem::U8, b.index(used as i64));
        Array { dtype, first }
    }

    /// The body's values. `special` may give a load some other way than on its own.
    fn evaluate(
        &self,
        at: &Point<'b>,
        special: impl Fn(usize) -> Option<Number<'b>>,
    ) -> Vec<Number<'b>> {
        self.nest.evaluate(at, |operand, indices| {
            let plain = || self.nest.locate(operand, indices, at).readable().load(1, true)[0];
            special(operand).unwrap_or_else(plain)
        })
    }

    fn contested(&self) -> &[usize] {
        match &self.described.schedule {
            Schedule::Map { contested, .. } => contested,
            _ => &[],
        }
    }

    /// Carries out an effect, unless it is a reduction.
    fn act(&self, effect: &Effect, at: &Point<'b>, values: &[Number<'b>]) {
        let (b, contested) = (self.nest.b, self.contested());
        let is_round = |round: Round| self.word(Word::Round).eq(round as i64);
        match *effect {
            _ if contested.is_empty() => self.act_at_once(effect, at, values),
            Effect::Scatter { operand, ref indices, value, scatter_op: ScatterOp::Store } => {
                let indices: Vec<_> = indices.iter().map(|&index| values[index as usize]).collect();
                let elements = self.nest.locate(operand, &indices, at);
                let first = self.nest.argument(self.nest.slots.pointer(operand)).to_pointer();
                let shift = i64::from(elements.dtype.bytes().ilog2());
                let element = ((elements.first.address() - first.address()) >> shift)
                    + self.word(Word::Ticket);
                let nth = contested.iter().take_while(|&&other| other != operand).count() as i64;
                let ticket = element * contested.len() as i64 + nth;
                let ticket = self.word(Word::Scratch).to_pointer().offset(Elem::I64, ticket);
                let held = Array { dtype: DType::I64, first: ticket };
                let digits = at.index.iter().enumerate();
                let own =
                    digits.fold(b.index(0), |own, (dim, &at)| own * self.nest.extent(dim) + at);
                b.when(elements.present, || {
                    b.when(is_round(Round::Clear), || held.store(&[b.index(0).into()]));
                    b.when(is_round(Round::Bid), || ticket.scatter_atomically(ScatterOp::Max, own));
                    b.when(is_round(Round::Act), || {
                        b.when(held.get().re.eq(own), || elements.write(&[values[value as usize]]));
                    });
                });
            }
            _ => b.when(is_round(Round::Act), || self.act_at_once(effect, at, values)),
        }
    }

    fn act_at_once(&self, effect: &Effect, at: &Point<'b>, values: &[Number<'b>]) {
        let (b, get) = (self.nest.b, |reg: Reg| values[reg as usize]);
        match *effect {
            Effect::Store { operand, value } => {
                self.nest.locate(operand, &[], at).write(&[get(value)]);
            }
            Effect::Scatter { operand, ref indices, value, scatter_op } => {
                let indices: Vec<_> = indices.iter().map(|&index| get(index)).collect();
                let elements = self.nest.locate(operand, &indices, at);
                if scatter_op == ScatterOp::Store {
                    return elements.write(&[get(value)]);
                }
                b.when(elements.present, || {
                    for (part, term) in (0..).zip(get(value).parts()) {
                        elements
                            .first
                            .offset(term.elem(), b.index(part))
                            .scatter_atomically(scatter_op, term);
                    }
                });
            }
            Effect::Check { check, ok, value } => b.when((!get(ok).re).rarely_any(), || {
                let field =
                    |offset: usize| self.nest.fault.offset(Elem::U8, b.index(offset as i64));
                let number = self.word(Word::Tag) + (i64::from(check) + 1);
                b.when(field(offset_of!(Fault, check)).claim(number), || {
                    field(offset_of!(Fault, value)).store(get(value).re.to(Elem::I64), None);
                });
            }),
            Effect::Reduce { .. } | Effect::Scan { .. } => {}
        }
    }

    fn act_all(&self, at: &Point<'b>, values: &[Number<'b>]) {
        self.nest.kernel.effects.iter().for_each(|effect| self.act(effect, at, values));
    }
}
