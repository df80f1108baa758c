//! Products in which an index picks the right factor for each row. Rows with one index go together.
//!
//! In the gradient for the table, those rows are the terms of a product that is added to the picked matrix.

use super::blocks::{Matrices, SCRATCH_BYTES};
use super::offsets::{Loop, Loops, Offsets};
use super::{Engine, Sides, fastest};
use crate::Result;
use crate::cpu::{Clear, Job, SharedPointer};
use crate::device::{Bases, Map, StridedView};
use crate::partition::strided_operands;
use crate::threads::ThreadPool;
use axloom_core::plan::{Coord, LibraryCall, Routine};
use axloom_core::{DType, Scalar};
use std::ops::Range;

struct Grouped {
    /// Two factors, the indices and the target. The table is the second factor, or the target if it `adds`.
    operands: [StridedView; 4],
    adds: bool,
    sides: Sides,
    /// The loops of the rows, with the indices' strides in the place of the table's.
    rows: Loops,
    index_dtype: DType,
    /// The device's block of the table's indexed axis, and its stride in bytes.
    groups: Range<u64>,
    group_stride: i64,
    width: usize,
    engine: Engine,
    threads: usize,
}

pub(in crate::cpu) fn prepare(
    map: &Map,
    call: &LibraryCall,
    threads: usize,
) -> Result<Box<dyn Job>> {
    let ([left, right, index, target], plan) =
        ([0, 1, 2, 3].map(|it| &call.accesses[it]), map.plan);
    let adds = call.routine == Routine::GroupedSum;
    let Some((extents, operands)) = strided_operands::<4>(map, call)? else {
        let clear = Clear::new(map, target.buffer);
        return Ok(Box::new(if adds { Clear { bytes: 0, ..clear } } else { clear }));
    };
    let (table, other) = if adds { (target, 1) } else { (right, 3) };
    let (dtype, shardings) =
        (plan.buffers[table.buffer].dtype, &plan.buffers[table.buffer].layout.shardings);
    let sums = plan.buffers[target.buffer].dtype;
    let axis = table.coords.iter().position(|it| *it == Coord::Indexed).unwrap_or_default();
    let inner = shardings[axis + 1..].iter().map(|it| it.held(&plan.mesh, map.device).len);
    let is_row = |dim: &usize| {
        (adds || target.coords.contains(&Coord::along(*dim)))
            && !table.coords.iter().any(|it| *it != Coord::Indexed && it.depends_on(*dim))
    };
    let row = |dim: usize| Loop {
        len: extents[dim],
        strides: [0, 2, other].map(|it| operands[it].strides[dim]),
    };
    Ok(Box::new(Grouped {
        sides: Sides::new(
            map,
            call,
            &extents,
            [0, 1, 3].map(|it| &operands[it]),
            [left, right, target],
        ),
        rows: (0..extents.len()).filter(is_row).map(row).collect(),
        operands,
        adds,
        index_dtype: plan.buffers[index.buffer].dtype,
        groups: shardings[axis].block(&plan.mesh, map.device),
        group_stride: (inner.product::<u64>() * dtype.bytes() as u64) as i64,
        width: sums.bytes(),
        engine: fastest(sums.precision()),
        threads,
    }))
}

impl Grouped {
    /// The rows' offsets by group, each with its group in the place of the table's offset.
    unsafe fn sorted_rows(&self, indices: *const u8) -> Vec<[i64; 3]> {
        let (all, mut rows) = (Offsets::Loops(&self.rows), Vec::new());
        // With one index for all, the first row stands for them.
        let is_shared = self.rows.iter().all(|it| it.len == 1 || it.strides[1] == 0);
        all.each(0..if is_shared { 1 } else { all.len() }, |[left, index, target]| {
            // SAFETY: the geometry keeps each index in its block.
            let bytes = unsafe {
                std::slice::from_raw_parts(indices.offset(index as isize), self.index_dtype.bytes())
            };
            let group = Scalar::from_bytes(self.index_dtype, bytes).as_int();
            let group =
                group.and_then(|it| u64::try_from(it).ok()).filter(|it| self.groups.contains(it));
            rows.push([left, group.map_or(-1, |it| (it - self.groups.start) as i64), target]);
        });
        rows.sort_by_key(|row| row[1]);
        rows
    }

    /// Adds to each picked matrix the product of its terms. One out of range adds nothing.
    unsafe fn add(
        &self,
        rows: &[[i64; 3]],
        bases: &Bases,
        workers: &mut ThreadPool,
        scratch: SharedPointer,
    ) -> Result<()> {
        let terms = Vec::from_iter(rows.iter().map(|&[left, _, right]| [left, right, 0]));
        let matrices = |group: &Range<usize>| {
            let mut operands = [0, 1, 3].map(|it| self.operands[it].address(bases, &[]));
            operands[2] =
                operands[2].wrapping_offset((rows[group.start][1] * self.group_stride) as isize);
            let whole = self.sides.matrices(operands, true);
            // One group is all the terms, whose loops say more of them than a list does.
            match group.len() == rows.len() {
                true => whole,
                false => {
                    Matrices { depth: Offsets::Listed(&terms[group.clone()]), few: None, ..whole }
                }
            }
        };
        let (mut tasks, mut end) = (Vec::new(), 0);
        for group in rows.chunk_by(|one, other| one[1] == other[1]) {
            let range = end..end + group.len();
            end = range.end;
            if group[0][1] >= 0 {
                let cuts = matrices(&range).cuts(self.threads);
                tasks.extend((0..cuts[0] * cuts[1]).map(|task| (range.clone(), task, cuts)));
            }
        }
        workers.share(tasks.len(), &|thread, nth| {
            let (group, task, cuts) = &tasks[nth];
            // SAFETY: each group is in the table, the parts are disjoint, and each thread has scratch.
            unsafe {
                matrices(group).run_part(
                    *task,
                    *cuts,
                    self.engine,
                    scratch.at(thread * SCRATCH_BYTES),
                )
            }
        })
    }

    /// An index out of range reads zeros.
    unsafe fn clear(&self, matrices: &Matrices) {
        Offsets::Loops(matrices.batch.0).each(matrices.batch.1.clone(), |matrix| {
            matrices.rows.0.each(matrices.rows.1.clone(), |row| {
                matrices.columns.0.each(matrices.columns.1.clone(), |column| {
                    // SAFETY: this is an element of the target.
                    unsafe {
                        matrices.operands[2]
                            .offset((matrix[2] + row[2] + column[2]) as isize)
                            .write_bytes(0, self.width)
                    }
                })
            })
        })
    }
}

impl Job for Grouped {
    fn scratch_bytes(&self) -> usize {
        self.threads * SCRATCH_BYTES
    }

    unsafe fn run(
        &self,
        bases: &Bases,
        workers: &mut ThreadPool,
        scratch: SharedPointer,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the bases.
        let rows = unsafe { self.sorted_rows(self.operands[2].address(bases, &[])) };
        if self.adds {
            // SAFETY: the caller vouches for the bases and the scratch.
            return unsafe { self.add(&rows, bases, workers, scratch) };
        }
        let matrices = |group| {
            let (group, mut operands): (&[[i64; 3]], _) =
                (group, [0, 1, 3].map(|it| self.operands[it].address(bases, &[])));
            operands[1] = operands[1].wrapping_offset((group[0][1] * self.group_stride) as isize);
            let whole = self.sides.matrices(operands, false);
            // One group is all the rows, whose loops say more of them than a list does.
            if group.len() == rows.len() {
                whole
            } else {
                Matrices { rows: (Offsets::Listed(group), 0..group.len()), ..whole }
            }
        };
        let groups = Vec::from_iter(rows.chunk_by(|one, other| one[1] == other[1]));
        let threads = if groups.len() >= 4 * self.threads { 1 } else { self.threads };
        let mut tasks = Vec::new();
        for group in groups {
            if group[0][1] < 0 {
                // SAFETY: the caller vouches for the bases.
                unsafe { self.clear(&matrices(group)) };
                continue;
            }
            let cuts = matrices(group).cuts(threads);
            tasks.extend((0..cuts[0] * cuts[1]).map(|task| (group, task, cuts)));
        }
        workers.share(tasks.len(), &|thread, nth| {
            let (group, task, cuts) = tasks[nth];
            // SAFETY: each group is in the table, the parts are disjoint, and each thread has scratch.
            unsafe {
                matrices(group).run_part(
                    task,
                    cuts,
                    self.engine,
                    scratch.at(thread * SCRATCH_BYTES),
                )
            }
        })
    }
}
