//! Interprets the part of PTX that LLVM emits for axloom's kernels, and refuses the rest.
//!
//! Each thread has registers of its own, and runs until it meets a shuffle or a barrier. Blocks,
//! warps and lanes run backwards, and a warp gets as far ahead as it may, so that code which
//! counts on an order fails. So does an access that is misaligned or outside its allocation.

mod arithmetic;
mod parse;
mod run;

use std::collections::HashMap;

/// Finds some bytes at an address of the GPU's, if they are all in one allocation. It is told
/// whether they are to be written.
pub type Memory<'a> = &'a dyn Fn(u64, u64, bool) -> Option<*mut u8>;

/// Where the module's own arrays appear to be.
const GLOBALS: u64 = 7 << 60;

#[derive(Default)]
pub struct Module {
    entries: HashMap<String, Entry>,
    /// Its arrays, none of which may be written.
    globals: Vec<u8>,
}

#[derive(Default)]
struct Entry {
    code: Vec<Instruction>,
    registers: usize,
    parameters: Vec<usize>,
    shared_bytes: usize,
    most_threads: usize,
}

/// A register plus a constant. Register 0 holds zero.
#[derive(Clone, Copy, Default)]
struct Operand {
    register: usize,
    constant: u64,
}

/// The registers that are set before a thread starts, and one whose value is dropped.
const SPECIAL: [&str; 4] = ["", "%tid.x", "%ctaid.x", "_"];

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Unsigned(u32),
    Signed(u32),
    Float(u32),
}

#[derive(Clone, Copy, PartialEq)]
enum Space {
    Parameter,
    Shared,
    Global,
}

#[derive(Clone, Copy, PartialEq)]
enum Shuffle {
    Up,
    Butterfly,
    Index,
}

enum Action {
    Compute(arithmetic::Function),
    /// On each of the two `f16`s in its operands. The results share a register, or have one each.
    ComputePair(arithmetic::Function),
    Pack,
    Unpack,
    Load(Space),
    Store(Space),
    AtomicAdd,
    /// It stores a value that compares so with the old one.
    AtomicExtreme(std::cmp::Ordering),
    CompareAndSwap,
    Shuffle(Shuffle),
    Barrier,
    Branch,
    Return,
}

struct Instruction {
    /// A predicate, and the value with which the instruction runs.
    guard: Option<(usize, bool)>,
    action: Action,
    ty: Type,
    /// The registers that it sets.
    results: Vec<usize>,
    operands: Vec<Operand>,
    text: String,
}

impl Type {
    fn bits(self) -> u32 {
        let (Type::Unsigned(bits) | Type::Signed(bits) | Type::Float(bits)) = self;
        bits
    }

    /// A register's low bits, extended by the type's signedness.
    fn extend(self, value: u64) -> u64 {
        let spare = 64 - self.bits();
        match self {
            Type::Signed(_) => ((value << spare) as i64 >> spare) as u64,
            _ => value << spare >> spare,
        }
    }
}

impl Module {
    /// The bytes of each parameter of an entry point.
    pub fn parameters(&self, entry: &str) -> Option<&[usize]> {
        self.entries.get(entry).map(|entry| &entry.parameters[..])
    }
}
