//! Untyped sharded arrays.

mod reshard;
mod types;

pub use types::{ArrayType, Block};

use crate::memory::{Storage, check_fits};
use crate::{Error, Mesh, Result, in_chunks};
use axloom_core::{AxisSharding, DType, HostTensor, Layout};
use smallvec::SmallVec;
use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

/// One for each local device.
pub(crate) type Blocks = SmallVec<[Storage; 2]>;

/// A tensor on a mesh. Its elements never change, and clones share them.
#[derive(Clone)]
pub struct Array {
    pub(crate) mesh: Mesh,
    pub(crate) ty: Arc<ArrayType>,
    pub(crate) blocks: Blocks,
    /// A copy of blocks that are on GPUs, once they have been borrowed.
    mirror: OnceLock<Arc<Array>>,
}

impl Array {
    pub(crate) fn of(mesh: &Mesh, ty: Arc<ArrayType>, blocks: Blocks) -> Array {
        Array { mesh: mesh.clone(), ty, blocks, mirror: OnceLock::new() }
    }

    /// Itself, or a copy on the CPU's mesh if it is on GPUs.
    pub fn on_host(&self) -> Result<Cow<'_, Array>> {
        let Some(gpus) = self.mesh.gpus() else { return Ok(Cow::Borrowed(self)) };
        let devices = self.mesh.local_devices().zip(&self.blocks);
        let blocks = devices.map(|(device, storage)| gpus.download(device, storage));
        Ok(Cow::Owned(Array::of(gpus.host(), Arc::clone(&self.ty), blocks.collect::<Result<_>>()?)))
    }

    /// Undoes [`Array::on_host`].
    fn moved_to(self, mesh: &Mesh) -> Result<Array> {
        let Some(gpus) = mesh.gpus() else { return Ok(self) };
        let devices = mesh.local_devices().zip(&self.blocks);
        let blocks = devices.map(|(device, storage)| gpus.upload(device, storage));
        Ok(Array::of(mesh, Arc::clone(&self.ty), blocks.collect::<Result<_>>()?))
    }

    /// Has `fill` write all of each local device's block, in the order of the devices.
    ///
    /// The bytes are aligned to 64, and arbitrary at first. Replicas must get the same values. A
    /// `bool` is true unless its byte is 0.
    pub fn from_blocks<E: From<Error>>(
        mesh: &Mesh,
        ty: ArrayType,
        mut fill: impl FnMut(&Block, &mut [u8]) -> Result<(), E>,
    ) -> Result<Array, E> {
        Array::filled(mesh, ty, 1, |blocks| blocks.iter_mut().try_for_each(|(it, to)| fill(it, to)))
    }

    /// As [`Array::from_blocks`], but `fill` gets all the local blocks at once.
    pub fn from_all_blocks<E: From<Error>>(
        mesh: &Mesh,
        ty: ArrayType,
        fill: impl FnMut(&mut [(Block, &mut [u8])]) -> Result<(), E>,
    ) -> Result<Array, E> {
        Array::filled(mesh, ty, usize::MAX, fill)
    }

    /// As [`Array::from_blocks`], but `fill` gets only the first of the local blocks that are replicas.
    pub fn from_distinct_blocks<E: From<Error>>(
        mesh: &Mesh,
        ty: ArrayType,
        mut fill: impl FnMut(&Block, &mut [u8]) -> Result<(), E>,
    ) -> Result<Array, E> {
        let mut seen = SmallVec::<[_; 2]>::new();
        // On the host, replicas take the storage of the first.
        let array =
            Array::from_blocks(mesh.gpus().map_or(mesh, |it| it.host()), ty, |block, bytes| {
                if seen.contains(&block.ranges) {
                    return Ok(());
                }
                seen.push(block.ranges.clone());
                fill(block, bytes)
            })?;
        Ok(array.moved_to(mesh)?)
    }

    fn filled<E: From<Error>>(
        mesh: &Mesh,
        ty: ArrayType,
        at_once: usize,
        mut fill: impl FnMut(&mut [(Block, &mut [u8])]) -> Result<(), E>,
    ) -> Result<Array, E> {
        let ty = ty.checked(mesh.shape())?;
        let bytes = |device| ty.layout.elements(mesh.shape(), device) as usize * ty.dtype.bytes();
        let total = mesh.local_devices().map(|device| bytes(device) as u128).sum();
        check_fits(total, || format!("the blocks of {}", ty.spell()))?;
        let (mut blocks, mut originals) = (Blocks::new(), HashMap::new());
        for devices in Vec::from_iter(mesh.local_devices()).chunks(at_once) {
            let storage = devices.iter().map(|&device| mesh.pool().allocate(bytes(device)));
            let mut storage = storage.collect::<Result<Blocks>>()?;
            let open = devices.iter().zip(&mut storage).map(|(&device, storage)| {
                (ty.block(mesh.shape(), device), storage.bytes_mut().expect("it is new"))
            });
            let mut open = Vec::from_iter(open);
            fill(&mut open)?;
            if ty.dtype == DType::Bool {
                let all = open.into_iter().flat_map(|(_, bytes)| bytes);
                all.for_each(|byte| *byte = u8::from(*byte != 0));
            }
            for (&device, storage) in devices.iter().zip(storage) {
                let original = originals.entry(ty.block(mesh.shape(), device).ranges);
                blocks.push(match mesh.gpus() {
                    Some(gpus) => gpus.upload(device, &storage)?,
                    // Replicas share their storage, and so take the room of one in a shared cache.
                    None => original.or_insert(storage).clone(),
                });
            }
        }
        Ok(Array::of(mesh, Arc::new(ty), blocks))
    }

    /// From the whole array's row-major elements, of which each device copies its own.
    pub fn from_bytes(mesh: &Mesh, ty: ArrayType, whole: &[u8]) -> Result<Array> {
        check_length(&ty, whole.len())?;
        let width = ty.dtype.bytes();
        Array::from_blocks(mesh, ty, |block, mut bytes| {
            for run in block.runs() {
                let run = &whole[run.start as usize * width..run.end as usize * width];
                let (head, rest) = bytes.split_at_mut(run.len());
                head.copy_from_slice(run);
                bytes = rest;
            }
            Ok(())
        })
    }

    pub fn zeros(mesh: &Mesh, ty: ArrayType) -> Result<Array> {
        Array::from_blocks(mesh, ty, |_, bytes| {
            bytes.fill(0);
            Ok(())
        })
    }

    pub fn mesh(&self) -> &Mesh {
        &self.mesh
    }

    pub fn ty(&self) -> &ArrayType {
        &self.ty
    }

    pub fn dtype(&self) -> DType {
        self.ty.dtype
    }

    /// Gives each replica storage of its own, so that each device can write over its block.
    pub(crate) fn separate_replicas(&mut self) -> Result<()> {
        for nth in 1..self.blocks.len() {
            let own = &self.blocks[nth];
            if own.len() > 0 && self.blocks[..nth].iter().any(|it| it.pointer() == own.pointer()) {
                let mut copy = self.mesh.pool().allocate(own.len())?;
                copy.bytes_mut().expect("new storage is unique").copy_from_slice(own.bytes());
                self.blocks[nth] = copy;
            }
        }
        Ok(())
    }

    pub fn axes(&self) -> &[String] {
        &self.ty.axes
    }

    pub fn layout(&self) -> &Layout {
        &self.ty.layout
    }

    pub fn shape(&self) -> Vec<u64> {
        self.ty.shape()
    }

    /// Each local device's block and its bytes, which are aligned to 64.
    ///
    /// On GPUs it keeps a copy, and panics if it can't make one. [`Array::on_host`] does neither.
    pub fn blocks(&self) -> impl Iterator<Item = (Block, &[u8])> {
        let copy = || Arc::new(self.on_host().unwrap_or_else(|why| panic!("{why}")).into_owned());
        let readable = if self.mesh.is_on_gpus() { self.mirror.get_or_init(copy) } else { self };
        let devices = self.mesh.local_devices().zip(&readable.blocks);
        devices.map(|(device, storage)| (self.ty.block(self.mesh.shape(), device), storage.bytes()))
    }

    /// Writes the whole array's row-major elements.
    pub fn read_into(&self, whole: &mut [u8]) -> Result<()> {
        check_length(&self.ty, whole.len())?;
        let shape = self.ty.shape();
        // By the layout, as all ranks must agree on whether to gather.
        let is_whole = self.layout().shardings.iter().all(AxisSharding::is_whole);
        if self.mesh.is_on_gpus() {
            let copy = self.on_host();
            let copy = if is_whole { copy } else { self.mesh.ranks().agree("gathering", copy) };
            return copy?.read_into(whole);
        }
        if let Some((_, bytes)) = self.blocks().next().filter(|_| is_whole) {
            return in_chunks(whole, |start, chunk| {
                chunk.copy_from_slice(&bytes[start..][..chunk.len()]);
                Ok(())
            });
        }
        if self.mesh.local_devices().len() < self.mesh.shape().devices() {
            let axes = self.axes().iter().cloned().zip(shape);
            return self.reshard(ArrayType::replicated(self.dtype(), axes))?.read_into(whole);
        }
        let width = self.dtype().bytes();
        in_chunks(whole, |start, chunk| {
            for (block, mut bytes) in self.blocks().filter(|(block, _)| block.is_first_copy) {
                for run in block.runs() {
                    let (from, to) = (run.start as usize * width, run.end as usize * width);
                    let (first, last) = (from.max(start), to.min(start + chunk.len()));
                    if first < last {
                        chunk[first - start..last - start]
                            .copy_from_slice(&bytes[first - from..last - from]);
                    }
                    bytes = &bytes[to - from..];
                }
            }
            Ok(())
        })
    }

    pub fn to_host(&self) -> Result<HostTensor> {
        let length = self.ty.elements() as usize * self.dtype().bytes();
        check_fits(2 * length as u128, || format!("{} and its copy", self.ty.spell()))?;
        let mut bytes = vec![0; length];
        self.read_into(&mut bytes)?;
        Ok(HostTensor { dtype: self.dtype(), shape: self.shape(), bytes })
    }

    /// The same storage, with a new name for each axis in order.
    pub fn rename(self, axes: Vec<String>) -> Result<Array> {
        let ty = ArrayType { axes, ..ArrayType::clone(&self.ty) }.checked(self.mesh.shape())?;
        Ok(Array { ty: Arc::new(ty), ..self })
    }
}

fn check_length(ty: &ArrayType, given: usize) -> Result<()> {
    let (elements, width) = (ty.elements(), ty.dtype.bytes());
    if u128::from(elements) * width as u128 == given as u128 {
        return Ok(());
    }
    let (ty, given) = (ty.spell(), given as f64 / width as f64);
    Err(Error::argument(format!("{ty} has {elements} elements, but the data has {given}")))
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layout = self.layout().spell(self.axes(), self.mesh.shape());
        write!(f, "{}{layout} on {}", self.dtype(), self.mesh.shape())
    }
}
