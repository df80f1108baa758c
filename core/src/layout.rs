//! Which elements of a tensor each device holds.

use crate::{MeshAxes, MeshShape, ReduceOp, limits};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::ops::Range;

/// Block edges borrowed from another axis, so that a slice or a merge stays where it lies.
///
/// Of `m` blocks, inner edge `i` is `⌈(⌊i·of/m⌋·mul + add) / div⌉`, clamped to the axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BlockBounds {
    pub of: u64,
    pub mul: u64,
    pub add: i64,
    pub div: u64,
}

/// Widens a block `start..end` that isn't empty to `start + lo..end + hi`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Halo {
    pub lo: i64,
    pub hi: i64,
    /// Whether elements past an end come round from the other end; if not, they are clipped to it.
    pub wrap: bool,
}

/// The `len` elements from `origin` on, going round at the end of the axis. No element is in it twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Held {
    pub origin: u64,
    pub len: u64,
}

/// How one axis is cut into blocks.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AxisSharding {
    pub size: u64,
    /// Empty if the axis is whole.
    pub mesh: MeshAxes,
    /// `None` for the block rule itself, in which edge `i` of `m` is `⌊i·size/m⌋`.
    pub bounds: Option<BlockBounds>,
    pub halo: Option<Halo>,
}

impl AxisSharding {
    pub fn whole(size: u64) -> AxisSharding {
        AxisSharding::over(size, MeshAxes::new())
    }

    /// Split by the block rule.
    pub fn over(size: u64, mesh: MeshAxes) -> AxisSharding {
        AxisSharding { size, mesh, bounds: None, halo: None }
    }

    pub fn is_whole(&self) -> bool {
        self.mesh.is_empty()
    }

    /// The blocks of an axis that has `scale` elements for each of this one's, if edges can say that.
    pub fn scaled(&self, scale: u64) -> Option<AxisSharding> {
        let bounds = match self.bounds {
            bounds if scale == 1 => bounds,
            None => Some(BlockBounds { of: self.size, mul: scale, add: 0, div: 1 }),
            Some(BlockBounds { of, mul, add, div: 1 }) => {
                let (mul, add) =
                    (mul.checked_mul(scale)?, add.checked_mul(scale.try_into().ok()?)?);
                Some(BlockBounds { of, mul, add, div: 1 })
            }
            Some(_) => return None,
        };
        Some(AxisSharding { bounds, ..AxisSharding::over(self.size * scale, self.mesh.clone()) })
    }

    /// Where block `index` of `blocks` starts; `blocks` itself gives the end of the axis.
    pub fn edge(&self, index: usize, blocks: usize) -> u64 {
        if index == 0 || index >= blocks {
            return if index == 0 { 0 } else { self.size };
        }
        let rule = |size: u64| match size.checked_mul(index as u64) {
            Some(product) => product / blocks as u64,
            None => (u128::from(size) * index as u128 / blocks as u128) as u64,
        };
        let Some(BlockBounds { of, mul, add, div }) = self.bounds else { return rule(self.size) };
        let scaled = i128::from(rule(of)) * i128::from(mul) + i128::from(add);
        (scaled.max(0) as u128).div_ceil(div.into()).min(self.size.into()) as u64
    }

    /// Refuses, with the reason, a cut that makes no sense on `mesh`.
    pub fn verify(&self, mesh: &MeshShape) -> Result<(), String> {
        if self.size > limits::AXIS_SIZE {
            let (size, most) = (self.size, limits::AXIS_SIZE);
            return Err(format!("an axis has size {size}, and the limit is {most}"));
        }
        if self.bounds.is_some_and(|bounds| bounds.div == 0) {
            return Err("an axis's block edges are divided by zero".to_owned());
        }
        verify_mesh_axes(self.mesh.iter().copied(), mesh)
    }

    /// As dumps show it after an axis's name: `8`, or `8 @ a` with any edges and halo.
    pub fn spell(&self, mesh: &MeshShape) -> String {
        let mut text = self.size.to_string();
        if !self.is_whole() {
            text += &format!(" @ {}", mesh.spell(&self.mesh));
        }
        if let Some(BlockBounds { of, mul, add, div }) = self.bounds {
            text += &format!(" edges({of}*{mul}{add:+})/{div}");
        }
        if let Some(Halo { lo, hi, wrap }) = self.halo {
            text += &format!(" halo({lo}, {hi}{})", if wrap { ", wrap" } else { "" });
        }
        text
    }

    /// The elements that `device` owns.
    pub fn block(&self, mesh: &MeshShape, device: usize) -> Range<u64> {
        let (index, blocks) = (mesh.rank_along(device, &self.mesh), mesh.extent(&self.mesh));
        self.edge(index, blocks)..self.edge(index + 1, blocks)
    }

    /// The elements that `device` stores: its block, widened by the halo.
    pub fn held(&self, mesh: &MeshShape, device: usize) -> Held {
        let block = self.block(mesh, device);
        let Some(halo) = self.halo.filter(|_| !block.is_empty()) else {
            return Held { origin: block.start, len: block.end - block.start };
        };
        let size = self.size as i64;
        let (first, last) = (block.start as i64 + halo.lo, block.end as i64 - 1 + halo.hi);
        let (first, last) = match halo.wrap {
            true if last - first + 1 >= size => (0, size - 1),
            true => (first, last),
            false => (first.clamp(0, size - 1), last.clamp(0, size - 1)),
        };
        Held { origin: first.rem_euclid(size) as u64, len: (last - first + 1).max(0) as u64 }
    }
}

/// Marks a value that is still in parts. An element's value is the reduction of every copy of it: those on
/// the devices along `mesh`, and those in the halos of other blocks.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Partial {
    pub reduce_op: ReduceOp,
    /// In ascending order. It may be empty if an axis has a halo.
    pub mesh: MeshAxes,
}

/// A tensor's place on the mesh. It is replicated along the mesh axes that it doesn't mention.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Layout {
    pub shardings: SmallVec<[AxisSharding; 4]>,
    pub partial: Option<Partial>,
}

impl Layout {
    /// The number of elements that `device` stores.
    pub fn elements(&self, mesh: &MeshShape, device: usize) -> u64 {
        self.shardings.iter().map(|sharding| sharding.held(mesh, device).len).product()
    }

    /// Whether it has the block rule itself, no halo and no parts.
    pub fn is_plain(&self) -> bool {
        self.partial.is_none()
            && self
                .shardings
                .iter()
                .all(|sharding| sharding.bounds.is_none() && sharding.halo.is_none())
    }

    /// Refuses, with the reason, a layout that makes no sense on `mesh` or is past the limits.
    pub fn verify(&self, mesh: &MeshShape) -> Result<(), String> {
        if self.shardings.len() > limits::RANK {
            return Err(format!(
                "it has {} axes, and the limit is {}",
                self.shardings.len(),
                limits::RANK
            ));
        }
        self.shardings.iter().try_for_each(|sharding| sharding.verify(mesh))?;
        let sizes = self.shardings.iter().map(|sharding| sharding.size.max(1));
        if sizes.fold(1, u64::saturating_mul) > limits::ELEMENTS {
            return Err(format!("it is over the limit of {} elements", limits::ELEMENTS));
        }
        let parts = self.partial.iter().flat_map(|partial| &partial.mesh);
        verify_mesh_axes(
            self.shardings.iter().flat_map(|sharding| &sharding.mesh).chain(parts).copied(),
            mesh,
        )
    }

    /// As dumps show it: `[x = 8 @ a, y = 3]`.
    pub fn spell(&self, axes: &[String], mesh: &MeshShape) -> String {
        let shardings = axes.iter().zip(&self.shardings);
        let shardings: Vec<_> = shardings
            .map(|(name, sharding)| format!("{name} = {}", sharding.spell(mesh)))
            .collect();
        let parts = self.partial.as_ref().map(|Partial { reduce_op, mesh: along }| {
            format!(" partial({reduce_op} over {})", mesh.spell(along))
        });
        format!("[{}]{}", shardings.join(", "), parts.unwrap_or_default())
    }
}

fn verify_mesh_axes(axes: impl Iterator<Item = u8>, mesh: &MeshShape) -> Result<(), String> {
    let mut seen = MeshAxes::new();
    for axis in axes {
        if usize::from(axis) >= mesh.axes().len() {
            return Err(format!("the mesh {mesh} has no axis number {axis}"));
        }
        if seen.contains(&axis) {
            return Err(format!("it is split twice over mesh axis `{}`", mesh.name(axis)));
        }
        seen.push(axis);
    }
    Ok(())
}
