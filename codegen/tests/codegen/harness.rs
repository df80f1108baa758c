//! Builds, loads and calls kernels.

use axloom_codegen::{Target, compile};
use axloom_core::abi::{Fault, KernelFn, Slots, kernel_symbol};
use axloom_core::kernel::{Dim, Effect, Instr, Kernel, Operand, Reg, Role, Stride};
use axloom_core::{DType, Elementwise, Scalar};
use std::cell::RefCell;
use std::ops::Range;

#[derive(Clone, Copy, Debug)]
pub enum Machine {
    Cpu(Target),
    /// The emulator.
    #[cfg(feature = "cuda")]
    Gpu,
}

/// The host, each lesser instruction set that it runs, and with `cuda` a GPU.
pub fn targets() -> Vec<Machine> {
    let host = Target::host();
    let lesser = ["x86-64-v3", "x86-64"].into_iter().filter_map(|cpu| Target::named(cpu).ok());
    let cpus =
        lesser.filter(|target| target.features().len() < host.features().len()).chain([host]);
    cpus.map(Machine::Cpu)
        .chain([
            #[cfg(feature = "cuda")]
            Machine::Gpu,
        ])
        .collect()
}

/// A number of random cases, times `AXLOOM_TEST_SCALE` for a longer run.
pub fn scaled(count: usize) -> usize {
    count * std::env::var("AXLOOM_TEST_SCALE").map_or(1, |scale| scale.parse().unwrap())
}

pub enum Loaded {
    Cpu(libloading::Library),
    #[cfg(feature = "cuda")]
    Gpu(axloom_core::gpu::GpuCode, Vec<axloom_emulator::ptx::Module>),
}

impl Loaded {
    pub fn new(kernels: &[Kernel], machine: &Machine) -> Loaded {
        match machine {
            Machine::Cpu(target) => Loaded::on_cpu(kernels, target),
            #[cfg(feature = "cuda")]
            Machine::Gpu => {
                let code = axloom_codegen::gpu::compile(kernels, &Default::default()).unwrap();
                let parse = |text: &String| axloom_emulator::ptx::Module::parse(text).unwrap();
                let modules = code.modules.iter().map(parse).collect();
                Loaded::Gpu(code, modules)
            }
        }
    }

    fn on_cpu(kernels: &[Kernel], target: &Target) -> Loaded {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, compile(kernels, target).unwrap().shared_object).unwrap();
        // SAFETY: the object has no initialisers.
        Loaded::Cpu(unsafe { libloading::Library::new(file.path()) }.unwrap())
    }

    pub fn call(&self, kernel: usize, words: &[i64]) -> Fault {
        match self {
            Loaded::Cpu(library) => Loaded::call_on_cpu(library, kernel, words),
            #[cfg(feature = "cuda")]
            Loaded::Gpu(code, modules) => crate::gpu::call(code, modules, kernel, words),
        }
    }

    fn call_on_cpu(library: &libloading::Library, kernel: usize, words: &[i64]) -> Fault {
        let mut fault = Fault::default();
        // SAFETY: the symbol has this type, and the tests' words describe live memory.
        unsafe {
            let function = library.get::<KernelFn>(kernel_symbol(kernel).as_bytes()).unwrap();
            function(words.as_ptr(), &mut fault);
        }
        fault
    }

    /// Runs a kernel of [`pointwise`] on one column of values for each input.
    pub fn map(&self, kernel: usize, columns: &[Vec<Scalar>], result: DType) -> Vec<Scalar> {
        let count = columns[0].len();
        let mut memories: Vec<_> = columns.iter().map(|column| Memory::of(column, true)).collect();
        memories.push(Memory::of(&vec![Scalar::zero(result); count], true));
        self.call(kernel, &line_words(count, memories.iter().map(|memory| memory.address(0))));
        memories[columns.len()].values()
    }
}

/// The arguments of a first call of a kernel with one dimension and fixed strides.
pub fn line_words(extent: usize, addresses: impl IntoIterator<Item = i64>) -> Vec<i64> {
    let addresses = Vec::from_iter(addresses);
    let slots = Slots::new(1, addresses.iter().map(|_| 0));
    let mut words = vec![0; slots.words()];
    (words[Slots::FIRST], words[slots.extent(0)]) = (1, extent as i64);
    (0..).zip(addresses).for_each(|(operand, address)| words[slots.pointer(operand)] = address);
    words
}

pub fn operand(dtype: DType, strides: &[i64]) -> Operand {
    let strides = strides.iter().copied().map(Stride::Fixed).collect();
    Operand {
        dtype,
        strides,
        indexed: Default::default(),
        optional: false,
        small: true,
        streams: false,
        component: None,
    }
}

/// A kernel with one dimension of any extent, and nothing in it.
pub fn line(role: Role) -> Kernel {
    let dims = [Dim { role, fixed: None }].into_iter().collect();
    Kernel { dims, ..Kernel::default() }
}

pub fn push(kernel: &mut Kernel, instr: Instr) -> Reg {
    kernel.body.push(instr);
    kernel.body.len() as Reg - 1
}

/// Adds an operand with a stride of 1, and loads it.
pub fn input(kernel: &mut Kernel, dtype: DType) -> Reg {
    kernel.operands.push(operand(dtype, &[1]));
    push(kernel, Instr::Load { operand: kernel.operands.len() - 1, indices: Default::default() })
}

/// Applies `op` to inputs of these dtypes, followed by a constant if there is one.
pub fn pointwise(op: Elementwise, inputs: &[DType], constant: Option<Scalar>) -> Kernel {
    let mut kernel = line(Role::Parallel);
    let mut args: Vec<_> = inputs.iter().map(|&dtype| input(&mut kernel, dtype)).collect();
    args.extend(constant.map(|value| push(&mut kernel, Instr::Const(value))));
    let value = push(&mut kernel, Instr::Apply { op, args: args.into() });
    kernel.operands.push(operand(kernel.dtypes().unwrap()[value as usize], &[1]));
    kernel.effects.push(Effect::Store { operand: inputs.len(), value });
    kernel
}

/// Elements that touch an unreadable page at one end, so that a stray access faults.
pub struct Memory {
    mapping: (*mut libc::c_void, usize),
    first: *mut u8,
    dtype: DType,
    count: usize,
}

thread_local! {
    static LIVE: RefCell<Vec<Range<u64>>> = RefCell::default();
}

impl Memory {
    /// The addresses of all that this thread has.
    #[cfg(feature = "cuda")]
    pub fn live() -> Vec<Range<u64>> {
        LIVE.with_borrow(Vec::clone)
    }

    pub fn of(values: &[Scalar], guard_after: bool) -> Memory {
        const GUARD: usize = 1 << 16;
        let (dtype, count) = (values[0].dtype(), values.len());
        let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_bytes()).collect();
        let room = bytes.len().next_multiple_of(GUARD);
        let (length, flags) = (room + 2 * GUARD, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the bytes go into the accessible middle of a fresh mapping.
        unsafe {
            let start = libc::mmap(std::ptr::null_mut(), length, libc::PROT_NONE, flags, -1, 0);
            assert_eq!(
                libc::mprotect(start.add(GUARD), room, libc::PROT_READ | libc::PROT_WRITE),
                0
            );
            let first =
                start.cast::<u8>().add(GUARD + if guard_after { room - bytes.len() } else { 0 });
            first.copy_from(bytes.as_ptr(), bytes.len());
            LIVE.with_borrow_mut(|live| live.push(first as u64..first as u64 + bytes.len() as u64));
            Memory { mapping: (start, length), first, dtype, count }
        }
    }

    pub fn address(&self, element: i64) -> i64 {
        self.first as i64 + element * self.dtype.bytes() as i64
    }

    pub fn values(&self) -> Vec<Scalar> {
        // SAFETY: `of` wrote this many bytes there.
        let bytes =
            unsafe { std::slice::from_raw_parts(self.first, self.count * self.dtype.bytes()) };
        bytes.chunks(self.dtype.bytes()).map(|bytes| decode(self.dtype, bytes)).collect()
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        LIVE.with_borrow_mut(|live| live.retain(|range| range.start != self.first as u64));
        // SAFETY: this is the mapping's only owner.
        unsafe { libc::munmap(self.mapping.0, self.mapping.1) };
    }
}

fn decode(dtype: DType, bytes: &[u8]) -> Scalar {
    assert!(dtype != DType::Bool || bytes[0] <= 1, "a bool holds {}", bytes[0]);
    Scalar::from_bytes(dtype, bytes)
}
