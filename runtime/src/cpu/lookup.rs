//! Reads a table of constants.

use super::{Clear, Job, SharedPointer};
use crate::Result;
use crate::device::{Bases, Map, StridedView};
use crate::partition::{Point, strided_operands};
use crate::strided::Move;
use crate::threads::ThreadPool;
use axloom_core::plan::LibraryCall;
use std::sync::Arc;

struct Lookup {
    table: Arc<[u8]>,
    width: usize,
    extents: Point,
    /// The positions, and the elements.
    operands: [StridedView; 2],
}

pub(super) fn prepare(map: &Map, call: &LibraryCall, table: &Arc<[u8]>) -> Result<Box<dyn Job>> {
    let target = call.accesses[1].buffer;
    let Some((extents, operands)) = strided_operands(map, call)? else {
        return Ok(Box::new(Clear::new(map, target)));
    };
    Ok(Box::new(Lookup {
        table: Arc::clone(table),
        width: map.plan.buffers[target].dtype.bytes(),
        extents,
        operands,
    }))
}

impl Job for Lookup {
    unsafe fn run(&self, bases: &Bases, _: &mut ThreadPool, _: SharedPointer) -> Result<()> {
        let [from, to] =
            self.operands.each_ref().map(|view| (view.address(bases, &[]), &view.strides[..]));
        Move::new((from.0, from.1), to, &self.extents).rows(|from, to, row| {
            for nth in 0..row.len as isize {
                // SAFETY: the caller vouches for the bases, and the geometry keeps the rows in their blocks.
                unsafe {
                    let (position, to) =
                        (from.offset(nth * row.from).cast::<u32>().read(), to.offset(nth * row.to));
                    match self.table.chunks_exact(self.width).nth(position as usize) {
                        Some(element) => to.copy_from(element.as_ptr(), self.width),
                        None => to.write_bytes(0, self.width),
                    }
                }
            }
        });
        Ok(())
    }
}
