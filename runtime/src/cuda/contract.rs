//! A contraction as one batched product of cuBLAS's. An operand that isn't a batch of matrices as
//! it lies goes through the scratch.

use super::api::{Factor, Gemm};
use super::commands::{Command, Commands};
use super::steps::clear;
use crate::device::{Map, StridedView};
use crate::partition::{Point, strided_operands};
use crate::{Error, Result};
use axloom_core::DType;
use axloom_core::plan::LibraryCall;
use std::cmp::Reverse;

/// The dimensions of the rows, of the columns and of the batch.
type Roles<'a> = [&'a [usize]; 3];

/// The extent and the stride, in elements, of some dimensions as one, if they are that regular.
fn joined(view: &StridedView, dtype: DType, extents: &[u64], dims: &[usize]) -> Option<(i64, i64)> {
    let nests =
        |pair: &[usize]| view.strides[pair[0]] == view.strides[pair[1]] * extents[pair[1]] as i64;
    let stride = dims.last().map_or(0, |&dim| view.strides[dim] / dtype.bytes() as i64);
    dims.windows(2).all(nests).then(|| (length(extents, dims), stride))
}

fn length(extents: &[u64], dims: &[usize]) -> i64 {
    dims.iter().map(|&dim| extents[dim] as i64).product()
}

fn factor(view: &StridedView, dtype: DType, extents: &[u64], roles: Roles) -> Option<Factor> {
    let [rows, columns, batch] = roles.map(|dims| joined(view, dtype, extents, dims));
    let (rows, columns, batch) = (rows?, columns?, batch?);
    // cuBLAS forbids a stride of 0, even in a batch of one.
    let batch_stride = if batch.0 == 1 { rows.0 * columns.0 } else { batch.1 };
    let laid = |transposed, inner: (i64, i64), outer: (i64, i64)| {
        let leading = if outer.0 == 1 { inner.0 } else { outer.1 };
        let fits = (inner.0 == 1 || inner.1 == 1) && leading >= inner.0;
        fits.then_some(Factor { transposed, leading, batch_stride })
    };
    laid(false, rows, columns).or(laid(true, columns, rows))
}

pub(super) fn record(commands: &mut Commands, map: &Map, call: &LibraryCall) -> Result<()> {
    let accesses = &call.accesses;
    let Some((extents, mut pieces)) = strided_operands::<3>(map, call)? else {
        clear(commands, map, accesses[2].buffer);
        return Ok(());
    };
    commands.context.gpu.prepare_blas()?;
    let dtypes = [0, 1, 2].map(|nth| map.plan.buffers[accesses[nth].buffer].dtype);
    if dtypes[0] != dtypes[1] || !dtypes[0].is_inexact() {
        return Err(Error::internal("a GPU was given a product of mixed dtypes"));
    }
    let mut dims: Vec<usize> = (0..extents.len()).filter(|&dim| extents[dim] > 1).collect();
    dims.sort_by_key(|&dim| Reverse((pieces[2].strides[dim], pieces[0].strides[dim])));
    // cuBLAS writes contiguous columns, so the first factor must have the target's last axis.
    let mut kept = dims.iter().filter(|&&dim| pieces[2].strides[dim] != 0);
    if kept.next_back().is_some_and(|&last| pieces[0].strides[last] == 0) {
        pieces.swap(0, 1);
    }
    let still = |dim: usize| pieces.iter().position(|view| view.strides[dim] == 0);
    let [n, m, k, batch] = [Some(0), Some(1), Some(2), None]
        .map(|operand| Vec::from_iter(dims.iter().copied().filter(|&dim| still(dim) == operand)));

    let roles: [Roles; 3] = [[&m, &k, &batch], [&k, &n, &batch], [&m, &n, &batch]];
    let (mut laid, mut copy_back) = (Vec::new(), None);
    for (nth, (view, roles)) in pieces.iter().zip(roles).enumerate() {
        let dtype = dtypes[nth];
        let usable = factor(view, dtype, &extents, roles).filter(|it| nth < 2 || !it.transposed);
        if let Some(factor) = usable {
            laid.push((factor, (view.base, view.offset)));
            continue;
        }
        let order = [roles[2], roles[1], roles[0]].concat();
        let own = |dim| if order.contains(&dim) { extents[dim] } else { 1 };
        let own: Point = (0..extents.len()).map(own).collect();
        let packed = commands.reserve_box(dtype, &own, &order);
        let factor = factor(&packed, dtype, &extents, roles).expect("dense matrices suit cuBLAS");
        laid.push((factor, (packed.base, packed.offset)));
        match nth {
            2 => copy_back = Some((own, packed)),
            _ => commands.copy(dtype, &own, view, &packed)?,
        }
    }
    let sizes = [&m, &n, &k, &batch].map(|dims| length(&extents, dims));
    let gemm = Gemm { dtype: dtypes[0], sizes, factors: [0, 1, 2].map(|nth| laid[nth].0) };
    commands.list.push(Command::Gemm(gemm, [0, 1, 2].map(|nth| laid[nth].1)));
    copy_back.map_or(Ok(()), |(own, packed)| commands.copy(dtypes[2], &own, &packed, &pieces[2]))
}
