//! Kernels for NVIDIA GPUs: how they are scheduled, and how they are launched.
//!
//! A kernel has a few entry points, of which the runtime picks one for each box. Each takes its
//! words by value: those of [`Slots`], and then those of [`Words`]. Its second parameter is the
//! address of a [`crate::abi::Fault`].

mod grid;
mod helper;
mod matrices;
mod table;

pub use grid::Call;
pub use helper::{HELPER_DIMS, HELPER_REACH, Helper};
pub use matrices::{Factor, Matrices, Matrix};
pub use table::Table;

use crate::abi::Slots;
use crate::kernel::Role;
use serde::{Deserialize, Serialize};

/// The base-2 logarithm of the threads in every block.
pub const BLOCK_SHIFT: u32 = 8;
pub const BLOCK_THREADS: u32 = 1 << BLOCK_SHIFT;
/// The base-2 logarithm of the threads in a warp, which is also the side of a tile.
pub const WARP_SHIFT: u32 = 5;
/// The room for one accumulator of one chunk in a launch's scratch.
pub const PARTIAL_BYTES: u64 = 16;
/// cuFFT is given about this much at once at most, as its work area is as large.
pub const TRANSFORM_BYTES: u64 = 128 << 20;

/// Whether cuFFT is fast on some axes of dense memory as it lies. They must be the innermost, with a
/// real one last. Only a single complex axis may instead have its batch inside it.
pub fn suits_cufft<T: PartialEq>(order: &[T], transformed: &[T], real: Option<&T>) -> bool {
    let count = order.iter().filter(|axis| transformed.contains(axis)).count();
    let are_last = order.iter().rev().take(count).all(|axis| transformed.contains(axis));
    match real.filter(|axis| order.contains(axis)) {
        Some(_) => are_last && order.last() == real,
        None => are_last || (count == 1 && transformed.contains(&order[0])),
    }
}

/// The kernels of an executable.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct GpuCode {
    /// PTX modules, each with the entry points of a few kernels.
    pub modules: Vec<String>,
    /// The plan's kernels, and then the helpers.
    pub kernels: Vec<GpuKernel>,
    pub helpers: Vec<Helper>,
}

/// One way to spread a kernel's box over threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Entry {
    /// Neighbouring threads take neighbouring points of the last dimension.
    Points,
    /// As `Points`, but each thread takes a few neighbours with one aligned access.
    Wide,
    /// A block takes a square, and reads transposed operands through shared memory.
    Tiles,
    /// A group of threads reduces each element, by shuffles and then through shared memory.
    Reduce,
    /// A group of threads within a warp scans each chunk of a line.
    Scan,
    /// Each block does what `Points`, `Wide` or `Tiles` would, on the box that a [`Table`] gives it.
    Boxes,
}

impl Entry {
    /// Its name in the PTX, for the kernel at this position.
    pub fn symbol(self, kernel: usize) -> String {
        format!("{}_{}", crate::abi::kernel_symbol(kernel), format!("{self:?}").to_lowercase())
    }
}

/// Which entry points a kernel has, and what they ask of a box.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Schedule {
    Map {
        /// The points that a thread takes.
        points: u32,
        /// How many of them one access of `Wide` covers; 1 if there is no such entry point.
        lanes: u32,
        /// The operands that `Wide` moves that way, and the bytes of their elements.
        wide: Vec<(usize, u32)>,
        /// The operands that `Tiles` stages. If there are none, there is no such entry point.
        staged: Vec<usize>,
        /// The operands to which several points may store, in the order of their tickets.
        contested: Vec<usize>,
    },
    Reduce {
        reductions: u32,
    },
    Scan {
        reductions: u32,
        /// The steps whose loads a thread starts at once.
        points: u32,
    },
}

/// What the runtime must know to launch a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct GpuKernel {
    /// A position in [`GpuCode::modules`].
    pub module: usize,
    pub roles: Vec<Role>,
    /// Each operand's number of indexed axes.
    pub indexed: Vec<usize>,
    pub schedule: Schedule,
    /// Whether it also has [`Entry::Boxes`].
    pub takes_boxes: bool,
}

impl GpuKernel {
    /// Those that take one box.
    pub fn entries(&self) -> Vec<Entry> {
        match &self.schedule {
            Schedule::Map { lanes, staged, .. } => {
                let wide = (*lanes > 1).then_some(Entry::Wide);
                let tiles = (!staged.is_empty()).then_some(Entry::Tiles);
                [Entry::Points].into_iter().chain(wide).chain(tiles).collect()
            }
            Schedule::Reduce { .. } => vec![Entry::Reduce],
            Schedule::Scan { .. } => vec![Entry::Scan],
        }
    }

    pub fn slots(&self) -> Slots {
        Slots::new(self.roles.len(), self.indexed.iter().copied())
    }

    pub fn words(&self) -> Words {
        Words { first: self.slots().words(), dims: self.roles.len() }
    }

    /// The dimensions that are reduced, and the others.
    pub fn reduced_and_kept(&self) -> (Vec<usize>, Vec<usize>) {
        (0..self.roles.len()).partition(|&dim| self.roles[dim] == Role::Reduced)
    }
}

/// An argument that only a GPU needs. A shift is the base-2 logarithm of a count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    /// Is added to the number that a failed check reports.
    Tag,
    /// The address of the chunks' accumulators, or of the tickets.
    Scratch,
    /// The rows of a map, or the elements or lines of a reduction.
    Items,
    ItemsReciprocal,
    /// Of the threads that share an item.
    GroupShift,
    /// The dimension that a tile has beside the last.
    Across,
    /// Of the groups that share an item.
    ChunkShift,
    /// Of an element's threads, in all chunks, that share a row of the innermost reduced dimension.
    /// In a scan, of the chunks in a section.
    RowShift,
    /// The number of such rows, or the steps that a scan's group takes through its chunk.
    Steps,
    /// Nonzero if the call leaves only its chunks' accumulators.
    Spills,
    /// Nonzero if a scan's call only adds up the chunks of each section, and spills that after them.
    Sections,
    /// The position of a [`Round`].
    Round,
    /// The ticket, in the scratch, of the element at each contested operand's address.
    Ticket,
    /// How many chunks an earlier call has left accumulators for.
    Spilled,
}

/// Of several points that store to one element the last must win, as on a CPU: a gradient finds the
/// winner by a second store. So such a kernel is launched three times, with a ticket for each element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Round {
    /// A point that has its element's ticket stores, and all other effects take place.
    Act,
    /// Each point sets its element's ticket to 0.
    Clear,
    /// Each point raises its element's ticket to its own number.
    Bid,
}

/// The positions of a GPU's own arguments.
#[derive(Clone, Copy, Debug)]
pub struct Words {
    first: usize,
    dims: usize,
}

impl Words {
    /// How many steps a flat index counts along a dimension.
    pub fn radix(self, dim: usize) -> usize {
        self.first + 2 * dim
    }

    /// `u64::MAX / radix`, as GPUs have no division.
    pub fn reciprocal(self, dim: usize) -> usize {
        self.radix(dim) + 1
    }

    pub fn of(self, word: Word) -> usize {
        self.radix(self.dims) + word as usize
    }

    /// Of all the kernel's arguments.
    pub fn count(self) -> usize {
        self.of(Word::Spilled) + 1
    }
}
