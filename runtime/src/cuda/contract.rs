//! A contraction as one batched product of cuBLAS's. An operand that isn't a batch of matrices as
//! it lies goes through the scratch.

use super::DeviceContext;
use super::api::Gemm;
use super::commands::{Command, Commands, Place};
use super::steps::clear;
use crate::device::{Map, StridedView};
use crate::memory::Storage;
use crate::partition::{Point, each_point, strided_operands};
use crate::{Error, Result};
use axloom_core::gpu::{Matrices, Matrix};
use axloom_core::plan::LibraryCall;
use std::cell::Cell;

/// The address of each matrix of a batch that isn't evenly spaced.
pub(super) struct Lists {
    /// For each operand in turn, from its first matrix.
    offsets: Vec<i64>,
    storage: Storage,
    /// The first matrices for which the storage has the lists. A repeated call mostly finds the same.
    firsts: Cell<[usize; 3]>,
}

impl Lists {
    /// Brings the lists up to date, and gives their addresses.
    pub fn of(&self, context: &DeviceContext, firsts: [*mut u8; 3]) -> Result<[*mut u8; 3]> {
        let (firsts, batch) = (firsts.map(|it| it as usize), self.offsets.len() / 3);
        if self.firsts.replace([0; 3]) != firsts {
            let address = |(nth, &offset): (usize, &i64)| firsts[nth / batch] as i64 + offset;
            let bytes = self.offsets.iter().enumerate().map(address).flat_map(i64::to_ne_bytes);
            // SAFETY: the storage is on this GPU, and has a word for each offset.
            unsafe { context.gpu.upload(&Vec::from_iter(bytes), self.storage.pointer()) }?;
        }
        self.firsts.set(firsts);
        Ok([0, 1, 2].map(|nth| self.storage.pointer().wrapping_add(8 * batch * nth)))
    }

    pub fn bytes(&self) -> usize {
        self.storage.len()
    }
}

pub(super) fn record(commands: &mut Commands, map: &Map, call: &LibraryCall) -> Result<()> {
    let accesses = &call.accesses;
    let Some((extents, given)) = strided_operands::<3>(map, call)? else {
        clear(commands, map, accesses[2].buffer);
        return Ok(());
    };
    commands.context.gpu.prepare_blas()?;
    let dtypes = [0, 1, 2].map(|nth| map.plan.buffers[accesses[nth].buffer].dtype);
    if dtypes[0] != dtypes[1] || !dtypes[0].is_inexact() {
        return Err(Error::internal("a GPU was given a product of mixed dtypes"));
    }
    let matrix = |nth: usize| {
        let StridedView { offset, ref strides, .. } = given[nth];
        Matrix { width: dtypes[nth].bytes() as i64, offset, strides }
    };
    let matrices = Matrices::new(&extents, [0, 1, 2].map(matrix));
    let only = |dims: &[usize]| -> Point {
        (0..extents.len()).map(|dim| if dims.contains(&dim) { extents[dim] } else { 1 }).collect()
    };
    let (factors, mut views) = (matrices.factors(), matrices.order.map(|nth| given[nth].clone()));
    let own = [0, 1, 2].map(|nth| matrices.roles(nth).concat());
    for nth in (0..3).filter(|&nth| factors[nth].is_none()) {
        let packed = commands.reserve_box(dtypes[nth], &only(&own[nth]), &own[nth]);
        if nth < 2 {
            commands.copy(dtypes[nth], &only(&own[nth]), &views[nth], &packed)?;
        }
        views[nth] = packed;
    }
    let laid = [0, 1, 2].map(|nth| factors[nth].unwrap_or_else(|| matrices.dense(nth)));
    let (gemm, mut lists) =
        (Gemm { dtype: dtypes[0], sizes: matrices.sizes(), factors: laid }, None);
    if gemm.is_listed() {
        let (mut offsets, batch) = (Vec::new(), only(matrices.roles(0)[0]));
        for view in &views {
            each_point(&batch, |point| offsets.push(view.offset_at(point) - view.offset));
        }
        let storage = commands.context.pool.allocate(8 * offsets.len())?;
        lists = Some(Lists { offsets, storage, firsts: Cell::default() });
    }
    let places: [Place; 3] = views.each_ref().map(|view| (view.base, view.offset));
    commands.list.push(Command::Gemm(gemm, places, lists));
    match factors[2] {
        Some(_) => Ok(()),
        None => commands.copy(dtypes[2], &only(&own[2]), &views[2], &given[2]),
    }
}
