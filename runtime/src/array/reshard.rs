//! Moves an array to another order or placement, by a plan of one copy.

use crate::kernels::Kernels;
use crate::{Array, ArrayType, Error, Loaded, Result};
use axloom_core::Platform;
use axloom_core::geometry::Slicing;
use axloom_core::plan::{
    Access, Buffer, Coord, Exchange, Overlap, Pattern, Plan, Port, Site, Step,
};

/// So many slices keep the staging memory of a large array small.
const SLICES: u64 = 64;

impl Array {
    /// The same values in another order or placement. Axes are matched by name.
    pub fn reshard(&self, to: ArrayType) -> Result<Array> {
        let to = to.checked(self.mesh().shape())?;
        if *self.ty() == to {
            return Ok(self.clone());
        }
        if let Some(why) = self.ty().mismatch(&to) {
            let (from, to) = (self.ty().spell(), to.spell());
            return Err(Error::argument(format!("{from} can't be resharded to {to}: {why}")));
        }
        if self.mesh().is_on_gpus() {
            // A GPU copies by kernels, and there may be no compiler.
            let ranks = self.mesh().ranks();
            let moved = ranks.agree("resharding", self.on_host())?.reshard(to)?;
            return ranks.agree("resharding", moved.moved_to(self.mesh()));
        }
        self.copied(&to, Kernels::default())
    }

    /// On GPUs, the kernels must have copies for its dtype.
    pub(crate) fn copied(&self, to: &ArrayType, kernels: Kernels) -> Result<Array> {
        let loaded = Loaded::with_kernels(self.mesh(), self.copy_plan(to), kernels)?;
        Ok(loaded.call(vec![self.clone()])?.results.remove(0))
    }

    fn copy_plan(&self, to: &ArrayType) -> Plan {
        let mesh = self.mesh().shape();
        let buffer = |ty: &ArrayType| {
            let ArrayType { dtype, axes, layout } = ty.clone();
            Buffer { label: "array".to_owned(), dtype, axes, layout }
        };
        let port = |buffer| vec![Port { name: "array".to_owned(), buffer, donated: false }];
        let dims = self.axes().iter().filter_map(|axis| to.position(axis));
        let source = Access { exchange: Some(0), ..Access::read(0, dims.map(Coord::along)) };
        let mut plan = Plan {
            tallies: Vec::new(),
            name: "reshard".to_owned(),
            mesh: mesh.clone(),
            params: port(0),
            results: port(1),
            buffers: vec![buffer(self.ty()), buffer(to)],
            exchanges: vec![Exchange {
                buffer: 0,
                pattern: Pattern::AllToAll,
                mesh: (0..mesh.axes().len() as u8).collect(),
                site: Site::default(),
                reason: String::new(),
                seconds: 0.0,
                overlap: Overlap::default(),
            }],
            steps: vec![
                Step::Allocate { buffer: 1, reuse: None },
                Step::Fetch(0),
                Step::Copy { source, target: 1 },
                Step::Release(0),
                Step::Free(0),
            ],
            tilings: Vec::new(),
            rules: Vec::new(),
        };
        let options =
            Slicing::options(&plan, &plan.steps[2], &plan.steps[2].accesses()[0], Platform::Ranks);
        plan.exchanges[0].overlap.slices = Slicing::best(&options, SLICES);
        plan
    }
}

impl ArrayType {
    /// How it differs from `wanted` in more than order and placement.
    pub(crate) fn mismatch(&self, wanted: &ArrayType) -> Option<String> {
        if self.dtype != wanted.dtype {
            return Some(format!("its dtype is {}, not {}", self.dtype, wanted.dtype));
        }
        for (axis, sharding) in wanted.axes.iter().zip(&wanted.layout.shardings) {
            let Some(position) = self.position(axis) else {
                return Some(format!("it has no axis `{axis}`"));
            };
            let size = self.layout.shardings[position].size;
            if size != sharding.size {
                return Some(format!("its axis `{axis}` has size {size}, not {}", sharding.size));
            }
        }
        let extra = self.axes.iter().find(|axis| wanted.position(axis).is_none())?;
        Some(format!("it has the extra axis `{extra}`"))
    }
}
