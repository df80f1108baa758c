//! Records the launches of a kernel on some boxes, in as few as it can.

use super::api::Function;
use super::commands::{Command, Commands, SCRATCH};
use super::strided::Strided;
use crate::device::StridedView;
use crate::memory::Storage;
use crate::partition::Point;
use crate::{Error, Result};
use axloom_core::DType;
use axloom_core::gpu::{Entry, GpuKernel, HELPER_DIMS, HELPER_REACH, Helper, Table, Word};
use smallvec::SmallVec;

/// A kernel's arguments for one box. The words have an offset from each operand's base.
pub(super) struct Arguments {
    pub words: Vec<i64>,
    pub bases: Vec<usize>,
}

/// A box of a helper's operands.
pub(super) type Operands = (Point, Vec<StridedView>);

pub(super) struct Launch {
    pub symbol: String,
    pub grid: (Function, u32),
    pub words: Vec<i64>,
    /// The words that are offsets, and their bases.
    pub addresses: Vec<(usize, usize)>,
    pub tag: usize,
    /// Where the boxes are, if it has several.
    pub table: Option<Storage>,
}

/// How many of the first boxes can share a launch, and the bases that each operand then has.
fn sharing(boxes: &[Arguments]) -> (usize, Vec<SmallVec<[usize; Table::BASES]>>) {
    let mut bases = vec![SmallVec::new(); boxes[0].bases.len()];
    for (count, next) in boxes.iter().enumerate() {
        let mut operands = bases.iter().zip(&next.bases);
        if operands.any(|(known, base)| known.len() == Table::BASES && !known.contains(base)) {
            return (count, bases);
        }
        for (known, &base) in bases.iter_mut().zip(&next.bases) {
            if !known.contains(&base) {
                known.push(base);
            }
        }
    }
    (boxes.len(), bases)
}

impl Commands {
    /// Calls a kernel on some boxes. Only those of a reduction or a contested store keep their order.
    pub fn launch(&mut self, index: usize, mut boxes: &[Arguments]) -> Result<()> {
        let code = self.code.clone();
        while let [first, ..] = boxes {
            let kernel = code.kernel(index, first.words.len())?;
            let (count, bases) = sharing(if kernel.takes_boxes { boxes } else { &boxes[..1] });
            match count {
                1 => self.launch_alone((index, kernel), first),
                _ => self.launch_together((index, kernel), &boxes[..count], &bases),
            }?;
            boxes = &boxes[count..];
        }
        Ok(())
    }

    /// The name and the grid of an entry point.
    fn grid(&self, index: usize, entry: Entry, blocks: u64) -> Result<(String, (Function, u32))> {
        let blocks = i32::try_from(blocks).map_err(|_| {
            Error::resources(format!("a kernel needs {blocks} blocks, past a GPU's limit"))
        })?;
        let symbol = entry.symbol(index);
        let function = self.code.function(self.context.position, index, &symbol)?;
        Ok((symbol, (function, blocks as u32)))
    }

    fn launch_alone(
        &mut self,
        (index, kernel): (usize, &GpuKernel),
        only: &Arguments,
    ) -> Result<()> {
        let (slots, calls) = (kernel.slots(), kernel.calls(&only.words));
        let bases = only.bases.iter().enumerate();
        let mut addresses = Vec::from_iter(bases.map(|(nth, &base)| (slots.pointer(nth), base)));
        let (scratch, spills) = (kernel.words().of(Word::Scratch), calls[0].scratch_bytes as usize);
        addresses.push((scratch, SCRATCH));
        self.borrowing_scratch(|commands| {
            let offset = if spills > 0 { commands.reserve(spills) } else { 0 };
            for mut call in calls {
                call.words[scratch] = offset;
                let (symbol, grid) = commands.grid(index, call.entry, call.blocks)?;
                let (words, addresses, tag) =
                    (call.words, addresses.clone(), kernel.words().of(Word::Tag));
                commands.list.push(Command::Launch(Launch {
                    symbol,
                    grid,
                    words,
                    addresses,
                    tag,
                    table: None,
                }));
            }
            Ok(())
        })
    }

    fn launch_together(
        &mut self,
        (index, kernel): (usize, &GpuKernel),
        boxes: &[Arguments],
        bases: &[SmallVec<[usize; Table::BASES]>],
    ) -> Result<()> {
        let (layout, mut rows, mut blocks) = (Table::of(kernel), Vec::new(), 0);
        for Arguments { words, bases: own } in boxes {
            let call = kernel.calls(words).remove(0);
            let choices =
                bases.iter().zip(own).flat_map(|(all, own)| all.iter().position(|it| it == own));
            rows.extend(
                Table::row(blocks, &Vec::from_iter(choices), &call).flat_map(i64::to_ne_bytes),
            );
            blocks += call.blocks;
        }
        let table = self.context.upload(&rows)?;
        let mut words = vec![0; layout.arguments()];
        (words[Table::ADDRESS], words[Table::ROWS]) = (table.pointer() as i64, boxes.len() as i64);
        let addresses = bases.iter().enumerate().flat_map(|(operand, all)| {
            all.iter().enumerate().map(move |(nth, &base)| (layout.base(operand, nth), base))
        });
        let ((symbol, grid), table) = (self.grid(index, Entry::Boxes, blocks)?, Some(table));
        let addresses = addresses.collect();
        self.list.push(Command::Launch(Launch {
            symbol,
            grid,
            words,
            addresses,
            tag: Table::TAG,
            table,
        }));
        Ok(())
    }

    /// Runs a helper over some boxes of any rank, whose first operands are apart.
    pub fn help(&mut self, helper: Helper, boxes: &[Operands]) -> Result<()> {
        let (width, mut all, mut index) = (helper.dtype().bytes() as i64, Vec::new(), 0);
        for (extents, operands) in boxes.iter().filter(|it| !it.0.contains(&0)) {
            let (position, kernel) = self.code.helper(helper)?;
            let (slots, whole) = (kernel.slots(), Strided::new(extents, operands));
            // A dense helper takes any other box as rows of one element.
            let dims = HELPER_DIMS - usize::from(helper.is_dense() && !whole.is_dense(width));
            whole.split(dims, HELPER_REACH, &mut |part| {
                let mut words = vec![0; slots.words()];
                (0..HELPER_DIMS).for_each(|dim| words[slots.extent(dim)] = 1);
                for (dim, (extent, strides)) in (dims - part.axes.len()..).zip(&part.axes) {
                    words[slots.extent(dim)] = *extent as i64;
                    (0..)
                        .zip(strides)
                        .for_each(|(it, by)| words[slots.stride(it, dim)] = by / width);
                }
                (0..).zip(&part.offsets).for_each(|(it, &at)| words[slots.pointer(it)] = at);
                all.push(Arguments { words, bases: operands.iter().map(|it| it.base).collect() });
                Ok(())
            })?;
            index = position;
        }
        self.launch(index, &all)
    }

    /// Each box has its target, and then its source.
    pub fn copy_all(&mut self, dtype: DType, boxes: &[Operands]) -> Result<()> {
        let is_dense = |(extents, operands): &Operands| {
            Strided::new(extents, operands).is_dense(dtype.bytes() as i64)
        };
        self.help(Helper::copy(dtype, boxes.iter().all(is_dense)), boxes)
    }

    pub fn copy(
        &mut self,
        dtype: DType,
        extents: &[u64],
        from: &StridedView,
        to: &StridedView,
    ) -> Result<()> {
        self.copy_all(dtype, &[(extents.into(), vec![to.clone(), from.clone()])])
    }
}
