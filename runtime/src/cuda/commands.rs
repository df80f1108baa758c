//! Records what a step queues on a GPU, with offsets in the place of addresses.

use super::DeviceContext;
use super::api::{Fft, Function, Gemm, Gpu, Module};
use super::contract::Lists;
use super::launch::Launch;
use crate::device::{Bases, StridedView, Task};
use crate::kernels::Kernels;
use crate::memory::Storage;
use crate::{Error, Result, lock};
use axloom_core::DType;
use axloom_core::gpu::{GpuCode, GpuKernel, Helper};
use axloom_core::plan::Check;
use smallvec::{SmallVec, smallvec};
use std::sync::{Arc, Mutex};

/// The base of the memory that a list of commands has while it is queued.
pub(super) const SCRATCH: usize = usize::MAX;
/// As the driver aligns an allocation, which is what the libraries ask of their work areas.
const ALIGNMENT: usize = 256;

/// Held from a command to the wait for it, so that another device's isn't blamed.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

/// A base, and an offset in bytes.
pub(super) type Place = (usize, i64);

/// The kernels of an executable, loaded on each of a mesh's GPUs.
pub(crate) struct Code {
    kernels: Vec<GpuKernel>,
    helpers: Vec<Helper>,
    modules: Vec<Vec<Module>>,
}

fn lacking(index: usize) -> Error {
    Error::executable(format!("the executable has no kernel {index}"))
}

impl Code {
    pub(super) fn load(gpus: &[&'static Gpu], code: &GpuCode) -> Result<Code> {
        let on = |&gpu| code.modules.iter().map(|ptx| Module::load(gpu, ptx)).collect();
        let modules = gpus.iter().map(on).collect::<Result<_>>()?;
        Ok(Code { kernels: code.kernels.clone(), helpers: code.helpers.clone(), modules })
    }

    /// It must take so many words.
    pub(super) fn kernel(&self, index: usize, words: usize) -> Result<&GpuKernel> {
        self.kernels
            .get(index)
            .filter(|it| it.slots().words() == words)
            .ok_or_else(|| lacking(index))
    }

    /// With its position among the kernels.
    pub(super) fn helper(&self, helper: Helper) -> Result<(usize, &GpuKernel)> {
        let found = self.helpers.iter().position(|known| *known == helper);
        let lacking = || Error::executable(format!("the executable has no kernel for {helper:?}"));
        let index = self.kernels.len() - self.helpers.len() + found.ok_or_else(lacking)?;
        Ok((index, &self.kernels[index]))
    }

    /// An entry point of a kernel, on the GPU at this position.
    pub(super) fn function(&self, gpu: usize, index: usize, symbol: &str) -> Result<Function> {
        self.modules[gpu]
            .get(self.kernels[index].module)
            .ok_or_else(|| lacking(index))?
            .function(symbol)
    }
}

pub(super) enum Command {
    Clear(Place, usize),
    Launch(Launch),
    /// From, to, and the work area.
    Fft(Arc<Fft>, [Place; 3]),
    Gemm(Gemm, [Place; 3], Option<Lists>),
}

impl Command {
    fn name(&self) -> &str {
        match self {
            Command::Clear(..) => "a memset",
            Command::Launch(launch) => &launch.symbol,
            Command::Fft(..) => "cuFFT",
            Command::Gemm(..) => "cuBLAS",
        }
    }
}

pub(super) struct Commands {
    pub context: Arc<DeviceContext>,
    pub code: Arc<Code>,
    pub list: Vec<Command>,
    pub checks: Option<Arc<[Check]>>,
    /// What they are for, in the program's terms.
    purpose: String,
    /// The scratch that is reserved now, and the most that ever was.
    reserved: usize,
    pub scratch_bytes: usize,
}

impl Commands {
    pub fn new(context: &Arc<DeviceContext>, kernels: &Kernels, purpose: String) -> Commands {
        Commands {
            context: Arc::clone(context),
            code: kernels
                .gpu
                .clone()
                .and_then(|code| code.downcast().ok())
                .expect("a mesh of GPUs loads only code for them"),
            list: Vec::new(),
            checks: None,
            purpose,
            reserved: 0,
            scratch_bytes: 0,
        }
    }

    /// The offset of new room in the scratch.
    pub fn reserve(&mut self, bytes: usize) -> i64 {
        let offset = self.reserved;
        self.reserved += bytes.max(1).next_multiple_of(ALIGNMENT);
        self.scratch_bytes = self.scratch_bytes.max(self.reserved);
        offset as i64
    }

    /// New room in the scratch for a box whose dimensions lie in this order.
    pub fn reserve_box(&mut self, dtype: DType, extents: &[u64], order: &[usize]) -> StridedView {
        let offset = self.reserve(extents.iter().product::<u64>() as usize * dtype.bytes());
        StridedView { base: SCRATCH, offset, strides: dense_strides(dtype, extents, order) }
    }

    /// The room that `record` reserves serves later commands too.
    pub fn borrowing_scratch(
        &mut self,
        record: impl FnOnce(&mut Commands) -> Result<()>,
    ) -> Result<()> {
        let before = self.reserved;
        record(self).map(|()| self.reserved = before)
    }

    /// # Safety
    /// `base` must give the addresses for which the commands were recorded.
    pub unsafe fn queue(&self, base: &dyn Fn(usize) -> *mut u8) -> Result<()> {
        let number = self.checks.as_ref().map_or(0, |checks| self.context.tag(checks));
        self.list.iter().try_for_each(|command| {
            if !self.context.settings.waits {
                // SAFETY: as the caller says.
                return unsafe { self.queue_one(command, number, base) };
            }
            let _turn = lock(&ONE_AT_A_TIME);
            // SAFETY: as above.
            let outcome = unsafe { self.queue_one(command, number, base) };
            outcome.and_then(|()| self.context.gpu.finish()).map_err(|why| {
                Error::new(
                    why.kind,
                    format!("{why}\n  in {}, for {}", command.name(), self.purpose),
                )
            })
        })
    }

    unsafe fn queue_one(
        &self,
        command: &Command,
        number: i64,
        base: &dyn Fn(usize) -> *mut u8,
    ) -> Result<()> {
        let DeviceContext { gpu, fault, .. } = &*self.context;
        let at = |(from, offset): Place| base(from).wrapping_offset(offset as isize);
        // SAFETY: as for `queue`.
        unsafe {
            match command {
                Command::Clear(place, bytes) => gpu.clear(at(*place), *bytes),
                Command::Launch(Launch { grid, words, addresses, tag, .. }) => {
                    let mut words = SmallVec::<[i64; 256]>::from_slice(words);
                    addresses.iter().for_each(|&(word, from)| words[word] += base(from) as i64);
                    words[*tag] = number;
                    gpu.launch(*grid, &words, fault.pointer())
                }
                Command::Fft(fft, [from, to, work]) => fft.run(at(*from), at(*to), at(*work)),
                Command::Gemm(gemm, places, None) => gpu.multiply(gemm, places.map(at)),
                Command::Gemm(gemm, places, Some(lists)) => {
                    gpu.multiply(gemm, lists.of(&self.context, places.map(at))?)
                }
            }
        }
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
    fn work_bytes(&self) -> usize {
        self.scratch_bytes
    }

    fn kept_bytes(&self) -> usize {
        let of = |command: &Command| match command {
            Command::Launch(launch) => launch.table.as_ref().map_or(0, Storage::len),
            Command::Gemm(.., Some(lists)) => lists.bytes(),
            _ => 0,
        };
        self.list.iter().map(of).sum()
    }

    unsafe fn run(&self, bases: &Bases) -> Result<()> {
        let storage = self.context.allocate_any(self.scratch_bytes)?;
        let scratch = storage.as_ref().map_or(std::ptr::null_mut(), Storage::pointer);
        // SAFETY: the caller vouches for the bases, and the scratch's next user queues later.
        unsafe { self.queue(&|base| if base == SCRATCH { scratch } else { bases.at(base, 0) }) }
    }
}
