//! Records what a step queues on a GPU, with offsets in the place of addresses.

use super::DeviceContext;
use super::api::{Fft, Function, Gemm, Gpu, Module};
use super::strided::{Axis, Strided};
use crate::device::{Bases, StridedView, Task};
use crate::kernels::Kernels;
use crate::memory::Storage;
use crate::{Error, Result};
use axloom_core::DType;
use axloom_core::gpu::{GpuCode, GpuKernel, HELPER_DIMS, Helper, Word};
use axloom_core::plan::Check;
use smallvec::{SmallVec, smallvec};
use std::sync::Arc;

/// The base of the memory that a list of commands has while it is queued.
pub(super) const SCRATCH: usize = usize::MAX;
/// As the driver aligns an allocation, which is what the libraries ask of their work areas.
const ALIGNMENT: usize = 256;

/// A base, and an offset in bytes.
pub(super) type Place = (usize, i64);

/// The kernels of an executable, loaded on each of a mesh's GPUs.
pub(crate) struct Code {
    kernels: Vec<GpuKernel>,
    helpers: Vec<Helper>,
    modules: Vec<Vec<Module>>,
}

impl Code {
    pub(super) fn load(gpus: &[&'static Gpu], code: &GpuCode) -> Result<Code> {
        let on = |&gpu| code.modules.iter().map(|ptx| Module::load(gpu, ptx)).collect();
        let modules = gpus.iter().map(on).collect::<Result<_>>()?;
        Ok(Code { kernels: code.kernels.clone(), helpers: code.helpers.clone(), modules })
    }
}

pub(super) enum Command {
    Clear(Place, usize),
    Launch {
        grid: (Function, u32),
        words: Vec<i64>,
        /// The words that are offsets, and their bases.
        addresses: Vec<(usize, usize)>,
        tag: usize,
    },
    /// From, to, and the work area.
    Fft(Fft, [Place; 3]),
    Gemm(Gemm, [Place; 3]),
}

pub(super) struct Commands {
    pub context: Arc<DeviceContext>,
    code: Arc<Code>,
    pub list: Vec<Command>,
    pub checks: Option<Arc<[Check]>>,
    scratch_bytes: usize,
}

impl Commands {
    pub fn new(context: &Arc<DeviceContext>, kernels: &Kernels) -> Commands {
        Commands {
            context: Arc::clone(context),
            code: kernels
                .gpu
                .clone()
                .and_then(|code| code.downcast().ok())
                .expect("a mesh of GPUs loads only code for them"),
            list: Vec::new(),
            checks: None,
            scratch_bytes: 0,
        }
    }

    /// The offset of new room in the scratch.
    pub fn reserve(&mut self, bytes: usize) -> i64 {
        let offset = self.scratch_bytes;
        self.scratch_bytes += bytes.max(1).next_multiple_of(ALIGNMENT);
        offset as i64
    }

    /// New room in the scratch for a box whose dimensions lie in this order.
    pub fn reserve_box(&mut self, dtype: DType, extents: &[u64], order: &[usize]) -> StridedView {
        let offset = self.reserve(extents.iter().product::<u64>() as usize * dtype.bytes());
        StridedView { base: SCRATCH, offset, strides: dense_strides(dtype, extents, order) }
    }

    /// Calls a kernel on a box. `words` have an offset from each operand's base.
    pub fn launch(&mut self, index: usize, words: &[i64], bases: &[usize]) -> Result<()> {
        let code = Arc::clone(&self.code);
        let kernel = code.kernels.get(index).filter(|it| it.slots().words() == words.len());
        let lacking = || Error::executable(format!("the executable has no kernel {index}"));
        let kernel = kernel.ok_or_else(lacking)?;
        let module = code.modules[self.context.position].get(kernel.module).ok_or_else(lacking)?;
        let (slots, calls) = (kernel.slots(), kernel.calls(words));
        let mut addresses: Vec<_> = (0..)
            .map(|it| slots.pointer(it))
            .take(bases.len())
            .zip(bases.iter().copied())
            .collect();
        let (scratch, spills) = (kernel.words().of(Word::Scratch), calls[0].scratch_bytes as usize);
        let offset = if spills > 0 { self.reserve(spills) } else { 0 };
        addresses.push((scratch, SCRATCH));
        for mut call in calls {
            let blocks = i32::try_from(call.blocks).map_err(|_| {
                Error::resources(format!(
                    "a kernel needs {} blocks, past a GPU's limit",
                    call.blocks
                ))
            })?;
            call.words[scratch] = offset;
            self.list.push(Command::Launch {
                grid: (module.function(&call.entry.symbol(index))?, blocks as u32),
                words: call.words,
                addresses: addresses.clone(),
                tag: kernel.words().of(Word::Tag),
            });
        }
        Ok(())
    }

    /// Runs a helper over a box of any rank.
    pub fn help(
        &mut self,
        helper: Helper,
        extents: &[u64],
        operands: &[&StridedView],
    ) -> Result<()> {
        if extents.contains(&0) {
            return Ok(());
        }
        let found = self.code.helpers.iter().position(|known| *known == helper);
        let lacking = || Error::executable(format!("the executable has no kernel for {helper:?}"));
        let index =
            self.code.kernels.len() - self.code.helpers.len() + found.ok_or_else(lacking)?;
        let (slots, width) = (self.code.kernels[index].slots(), helper.dtype().bytes() as i64);
        let bases = Vec::from_iter(operands.iter().map(|it| it.base));
        Strided::new(extents, operands).split(HELPER_DIMS, i32::MAX.into(), &mut |part| {
            let (mut words, unused) = (vec![0; slots.words()], HELPER_DIMS - part.axes.len());
            (0..unused).for_each(|dim| words[slots.extent(dim)] = 1);
            for (dim, (extent, strides)) in (unused..).zip(&part.axes) {
                words[slots.extent(dim)] = *extent as i64;
                (0..).zip(strides).for_each(|(it, by)| words[slots.stride(it, dim)] = by / width);
            }
            (0..).zip(&part.offsets).for_each(|(it, &at)| words[slots.pointer(it)] = at);
            self.launch(index, &words, &bases)
        })
    }

    pub fn copy(
        &mut self,
        dtype: DType,
        extents: &[u64],
        from: &StridedView,
        to: &StridedView,
    ) -> Result<()> {
        let is_dense = |axis: &Axis| axis.1.iter().all(|&stride| stride == dtype.bytes() as i64);
        let dense = Strided::new(extents, &[to, from]).axes.last().is_some_and(is_dense);
        self.help(Helper::copy(dtype, dense), extents, &[to, from])
    }

    pub fn allocate_scratch(&self) -> Result<Option<Storage>> {
        (self.scratch_bytes > 0).then(|| self.context.pool.allocate(self.scratch_bytes)).transpose()
    }

    /// # Safety
    /// `base` must give the addresses for which the commands were recorded.
    pub unsafe fn queue(&self, base: &dyn Fn(usize) -> *mut u8) -> Result<()> {
        let DeviceContext { gpu, fault, .. } = &*self.context;
        let number = self.checks.as_ref().map_or(0, |checks| self.context.tag(checks));
        let at = |(from, offset): Place| base(from).wrapping_offset(offset as isize);
        // SAFETY: as the caller says.
        self.list.iter().try_for_each(|command| unsafe {
            match command {
                Command::Clear(place, bytes) => gpu.clear(at(*place), *bytes),
                Command::Launch { grid, words, addresses, tag } => {
                    let mut words = SmallVec::<[i64; 256]>::from_slice(words);
                    addresses.iter().for_each(|&(word, from)| words[word] += base(from) as i64);
                    words[*tag] = number;
                    gpu.launch(*grid, &words, fault.pointer())
                }
                Command::Fft(fft, [from, to, work]) => fft.run(at(*from), at(*to), at(*work)),
                Command::Gemm(gemm, places) => gpu.multiply(gemm, places.map(at)),
            }
        })
    }
}

/// In bytes. Dimensions that aren't in `order` must have one element.
pub(super) fn dense_strides(dtype: DType, extents: &[u64], order: &[usize]) -> SmallVec<[i64; 4]> {
    let (mut strides, mut stride) = (smallvec![0; extents.len()], dtype.bytes() as i64);
    for &dim in order.iter().rev() {
        strides[dim] = stride;
        stride *= extents[dim] as i64;
    }
    strides
}

impl Task for Commands {
    unsafe fn run(&self, bases: &Bases) -> Result<()> {
        let storage = self.allocate_scratch()?;
        let scratch = storage.as_ref().map_or(std::ptr::null_mut(), Storage::pointer);
        // SAFETY: the caller vouches for the bases, and the scratch's next user queues later.
        unsafe { self.queue(&|base| if base == SCRATCH { scratch } else { bases.at(base, 0) }) }
    }
}
