//! The elements of one message, and where they lie in a block or a window.

use crate::transport::Spot;
use axloom_core::geometry::Region;
use smallvec::{SmallVec, smallvec};
use std::ops::Range;

/// Dense memory that has some stretches of each axis of a block. Neighbours within a stretch stay
/// neighbours, so whatever is strided in the block is strided here.
pub(crate) struct Frame {
    /// For each axis, disjoint stretches in order.
    axes: Vec<SmallVec<[Range<u64>; 2]>>,
}

impl Frame {
    pub fn of_block(extents: impl Iterator<Item = u64>) -> Frame {
        Frame { axes: extents.map(|extent| smallvec![0..extent]).collect() }
    }

    /// The least that has all these regions of one block.
    pub fn around<'a>(rank: usize, regions: impl Iterator<Item = &'a Region> + Clone) -> Frame {
        let stretches = |axis: usize| {
            let spans = regions.clone().map(|region| region.spans[axis]);
            let mut stretches: SmallVec<[Range<u64>; 2]> =
                spans.map(|span| span.first..span.last() + 1).collect();
            stretches.sort_unstable_by_key(|stretch| stretch.start);
            stretches.dedup_by(|next, earlier| {
                let joins = next.start <= earlier.end;
                if joins {
                    earlier.end = earlier.end.max(next.end);
                }
                joins
            });
            stretches
        };
        Frame { axes: (0..rank).map(stretches).collect() }
    }

    fn extent(stretches: &[Range<u64>]) -> u64 {
        stretches.iter().map(|stretch| stretch.end - stretch.start).sum()
    }

    pub fn elements(&self) -> usize {
        self.axes.iter().map(|stretches| Frame::extent(stretches) as usize).product()
    }

    /// Where the element with these indices in the block is, if it is here.
    pub fn spot(&self, element: &[u64]) -> Option<Spot> {
        let mut spot = Spot { offset: 0, strides: smallvec![0; element.len()] };
        let mut stride = 1;
        for (axis, stretches) in self.axes.iter().enumerate().rev() {
            let nth = stretches.iter().position(|stretch| stretch.contains(&element[axis]))?;
            let position = Frame::extent(&stretches[..nth]) + element[axis] - stretches[nth].start;
            spot.offset += position as i64 * stride;
            spot.strides[axis] = stride;
            stride *= Frame::extent(stretches) as i64;
        }
        Some(spot)
    }
}

/// A region in a frame. Distances are in bytes.
#[derive(PartialEq)]
pub(crate) struct Item {
    pub offset: i64,
    pub strides: SmallVec<[i64; 4]>,
    /// Where it is in the message, in which it is dense.
    pub packed_offset: i64,
    pub packed_strides: SmallVec<[i64; 4]>,
    pub extents: SmallVec<[u64; 4]>,
}

/// Regions of a frame, which travel one after another.
#[derive(PartialEq)]
pub(crate) struct PackedMessage {
    pub items: Vec<Item>,
    pub width: usize,
    pub bytes: usize,
}

impl PackedMessage {
    /// The regions must lie in the frame. `width` is an element's bytes.
    pub fn new(frame: &Frame, regions: &[Region], width: usize) -> PackedMessage {
        let mut packed = PackedMessage { items: Vec::new(), width, bytes: 0 };
        for Region { spans, .. } in regions {
            let first: SmallVec<[u64; 4]> = spans.iter().map(|span| span.first).collect();
            let spot = frame.spot(&first).expect("the region is in the frame");
            let strides = spot.strides.iter().zip(spans);
            let (mut packed_strides, mut bytes) = (smallvec![0; spans.len()], width as i64);
            for (axis, span) in spans.iter().enumerate().rev() {
                packed_strides[axis] = bytes;
                bytes *= span.count as i64;
            }
            packed.items.push(Item {
                offset: spot.offset * width as i64,
                strides: strides.map(|(by, span)| by * (span.step * width as u64) as i64).collect(),
                packed_offset: packed.bytes as i64,
                packed_strides,
                extents: spans.iter().map(|span| span.count).collect(),
            });
            packed.bytes += bytes as usize;
        }
        packed
    }

    /// Where it starts in the frame, if it lies there just as it travels.
    pub fn in_place(&self) -> Option<usize> {
        let start = self.items.first()?.offset;
        let is_dense = |item: &Item| {
            let mut axes = (0..item.extents.len()).filter(|&axis| item.extents[axis] > 1);
            item.offset == start + item.packed_offset
                && axes.all(|axis| item.strides[axis] == item.packed_strides[axis])
        };
        self.items.iter().all(is_dense).then_some(start as usize)
    }
}
