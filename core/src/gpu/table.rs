//! How one launch covers many boxes, such as the pieces of an exchange from every peer.
//!
//! [`Entry::Boxes`](super::Entry::Boxes) finds its arguments in a table in the GPU's memory, which has
//! a row for each box. The table never changes, so it has offsets in the place of addresses. The
//! launch gives a few bases for each operand, and a row says which of them is meant.

use super::{Call, GpuKernel};

/// The positions of a launch's arguments, and of the words in a row.
#[derive(Clone, Copy, Debug)]
pub struct Table {
    operands: usize,
    words: usize,
}

impl Table {
    /// An operand may lie in its block, in staged messages, or nowhere.
    pub const BASES: usize = 3;

    /// Takes the place of every row's [`Word::Tag`](super::Word::Tag).
    pub const TAG: usize = 0;
    /// The table's address, and its number of rows.
    pub const ADDRESS: usize = 1;
    pub const ROWS: usize = 2;

    /// In a row: the blocks of all rows before it, and the entry point that would take its box alone.
    pub const FIRST_BLOCK: usize = 0;
    pub const ENTRY: usize = 1;

    pub fn of(kernel: &GpuKernel) -> Table {
        Table { operands: kernel.indexed.len(), words: kernel.words().count() }
    }

    /// Among the arguments.
    pub fn base(self, operand: usize, nth: usize) -> usize {
        Table::ROWS + 1 + operand * Table::BASES + nth
    }

    pub fn arguments(self) -> usize {
        self.base(self.operands, 0)
    }

    /// Where a row says which of an operand's bases is its own.
    pub fn choice(self, operand: usize) -> usize {
        Table::ENTRY + 1 + operand
    }

    /// Where a row has one of the kernel's words.
    pub fn word(self, slot: usize) -> usize {
        self.choice(self.operands) + slot
    }

    pub fn row_words(self) -> usize {
        self.word(self.words)
    }

    pub fn row(first_block: u64, choices: &[usize], call: &Call) -> impl Iterator<Item = i64> {
        let choices = choices.iter().map(|&nth| nth as i64);
        let head = [first_block as i64, call.entry as i64];
        head.into_iter().chain(choices).chain(call.words.iter().copied())
    }
}
