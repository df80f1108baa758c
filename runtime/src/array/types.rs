//! What an array is, apart from its elements.

use crate::{Error, Result};
use axloom_core::plan::Buffer;
use axloom_core::{AxisSharding, DType, Layout, MeshShape};
use smallvec::SmallVec;
use std::ops::Range;

/// An array's dtype, and its axes in memory order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ArrayType {
    pub dtype: DType,
    pub axes: Vec<String>,
    /// The plain block rule, with no halo and no parts.
    pub layout: Layout,
}

impl ArrayType {
    /// Whole on every device.
    pub fn replicated(dtype: DType, axes: impl IntoIterator<Item = (String, u64)>) -> ArrayType {
        let (axes, shardings) =
            axes.into_iter().map(|(name, size)| (name, AxisSharding::whole(size))).unzip();
        ArrayType { dtype, axes, layout: Layout { shardings, partial: None } }
    }

    /// That of a port's buffer.
    pub fn of(buffer: &Buffer) -> ArrayType {
        ArrayType { dtype: buffer.dtype, axes: buffer.axes.clone(), layout: buffer.layout.clone() }
    }

    pub fn shape(&self) -> Vec<u64> {
        self.layout.shardings.iter().map(|sharding| sharding.size).collect()
    }

    /// Of the whole array.
    pub fn elements(&self) -> u64 {
        self.layout.shardings.iter().fold(1, |count, sharding| count.saturating_mul(sharding.size))
    }

    pub fn position(&self, axis: &str) -> Option<usize> {
        self.axes.iter().position(|name| name == axis)
    }

    /// As messages show it: `f32[x = 4, y = 8]`.
    pub fn spell(&self) -> String {
        let axes = self.axes.iter().zip(&self.layout.shardings);
        let axes: Vec<String> =
            axes.map(|(name, sharding)| format!("{name} = {}", sharding.size)).collect();
        format!("{}[{}]", self.dtype, axes.join(", "))
    }

    /// The elements that `device` holds.
    pub fn block(&self, mesh: &MeshShape, device: usize) -> Block {
        let shardings = &self.layout.shardings;
        let named = |axis: u8| shardings.iter().any(|sharding| sharding.mesh.contains(&axis));
        let mut mesh_axes = 0..mesh.axes().len() as u8;
        Block {
            device,
            ranges: shardings.iter().map(|sharding| sharding.block(mesh, device)).collect(),
            is_first_copy: mesh_axes.all(|axis| named(axis) || mesh.coordinate(device, axis) == 0),
            shape: shardings.iter().map(|sharding| sharding.size).collect(),
        }
    }

    /// Refuses what no array on `mesh` can be, and leaves out the mesh axes of size 1.
    pub(crate) fn checked(mut self, mesh: &MeshShape) -> Result<ArrayType> {
        let refuse = |why: String| Err(Error::argument(format!("{}: {why}", self.spell())));
        let (rank, shardings) = (self.axes.len(), &self.layout.shardings);
        if rank != shardings.len() {
            return refuse(format!("there are {rank} axis names for {} axes", shardings.len()));
        }
        if let Some(twice) = (0..rank).find(|&axis| self.axes[..axis].contains(&self.axes[axis])) {
            return refuse(format!("axis `{}` is named twice", self.axes[twice]));
        }
        if let Err(why) = self.layout.verify(mesh) {
            return refuse(why);
        }
        if !self.layout.is_plain() {
            return refuse("an array has plain blocks, with no halo and no parts".to_owned());
        }
        for sharding in &mut self.layout.shardings {
            sharding.mesh.retain(|axis| mesh.size(*axis) > 1);
        }
        Ok(self)
    }
}

/// The box of an array that one device holds, dense and row-major.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    pub device: usize,
    /// The global positions along each axis.
    pub ranges: SmallVec<[Range<u64>; 4]>,
    /// Set on one of the devices that hold the same elements.
    pub is_first_copy: bool,
    shape: SmallVec<[u64; 4]>,
}

impl Block {
    pub fn elements(&self) -> u64 {
        self.ranges.iter().map(|range| range.end - range.start).product()
    }

    /// The block's elements in order, as the longest ranges of the whole row-major array.
    pub fn runs(&self) -> impl Iterator<Item = Range<u64>> + '_ {
        self.runs_within(0..self.elements())
    }

    /// As [`Block::runs`], for a stretch of the block's own elements.
    pub fn runs_within(&self, own: Range<u64>) -> impl Iterator<Item = Range<u64>> + '_ {
        let len = |axis: usize| self.ranges[axis].end - self.ranges[axis].start;
        let rank = self.shape.len();
        let outer = (0..rank).rfind(|&axis| len(axis) != self.shape[axis]).unwrap_or(0);
        let run: u64 = (outer..rank).map(len).product::<u64>().max(1);
        (own.start / run..own.end.div_ceil(run)).map(move |mut index| {
            let (skipped, kept) =
                (own.start.saturating_sub(index * run), run.min(own.end - index * run));
            let (mut start, mut stride) = (0, 1);
            for axis in (0..rank).rev() {
                start += self.ranges[axis].start * stride;
                if axis < outer {
                    start += index % len(axis) * stride;
                    index /= len(axis);
                }
                stride *= self.shape[axis];
            }
            start + skipped..start + kept
        })
    }
}
