//! The entry point that covers many boxes in one launch.

use crate::ir::{Elem, Value};
use axloom_core::gpu::{Entry, GpuKernel, Table, Word};

/// Finds the row of this block's box. `run` is given an entry point, its words, and the block's number in the box.
pub fn dispatch<'b>(
    kernel: &GpuKernel,
    arguments: Value<'b>,
    run: impl Fn(Entry, Value<'b>, Value<'b>),
) {
    let (b, table, slots) = (arguments.builder, Table::of(kernel), kernel.slots());
    let argument = |position| arguments.member(position, Elem::I64);
    let cell = |row: Value<'b>, column: usize| {
        let position = row * table.row_words() as i64 + column as i64;
        let first = argument(Table::ADDRESS).to_pointer();
        first.offset(Elem::I64, position).load_aligned(Elem::I64, 1, false)[0]
    };
    // A binary search carries the first row that may be the block's, and how many may.
    let row = b.fold_while(
        &[b.index(0), argument(Table::ROWS)],
        |rows| rows[1].gt(1),
        |rows| {
            let middle = rows[0] + (rows[1] >> 1);
            let has_begun = cell(middle, Table::FIRST_BLOCK).le(b.block());
            vec![rows[0].unless(has_begun, middle), rows[1] - (rows[1] >> 1)]
        },
    )[0];
    let (wanted, block) = (cell(row, Table::ENTRY), b.block() - cell(row, Table::FIRST_BLOCK));
    for entry in kernel.entries() {
        b.when(wanted.eq(entry as i64), || {
            let mut words =
                Vec::from_iter((0..kernel.words().count()).map(|it| cell(row, table.word(it))));
            words[kernel.words().of(Word::Tag)] = argument(Table::TAG);
            for operand in 0..kernel.indexed.len() {
                let (choice, base) =
                    (cell(row, table.choice(operand)), |nth| argument(table.base(operand, nth)));
                let base = (1..Table::BASES)
                    .fold(base(0), |it, nth| it.unless(choice.eq(nth as i64), base(nth)));
                words[slots.pointer(operand)] = words[slots.pointer(operand)] + base;
            }
            run(entry, b.words(&words), block);
        });
    }
}
