//! The driver. A GPU's context is its number plus 1.

use crate::order::{Order, Task, Use, Uses};
use crate::ptx::Module;
use crate::{computes, require};
use num_complex::Complex64;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::sync::{LazyLock, Mutex};

/// No address of the host's is this high.
const FIRST_ADDRESS: u64 = 1 << 60;
const OUT_OF_MEMORY: i32 = 2;

pub static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);

thread_local! {
    static CONTEXT: Cell<usize> = const { Cell::new(0) };
}

/// A handle is a position in one of the lists, which also have the context that it belongs to.
#[derive(Default)]
pub struct State {
    allocations: BTreeMap<u64, Allocation>,
    used: u64,
    /// The bytes that each context has.
    taken: BTreeMap<usize, usize>,
    /// Whether a kernel has made a bad access, which the host learns only when it waits.
    pub is_broken: bool,
    modules: Vec<(usize, Option<Module>)>,
    functions: Vec<(usize, String)>,
    pub order: Order,
    pub plans: Vec<crate::fft::Plan>,
    pub blas_streams: Vec<usize>,
    pub nccl: crate::nccl::Nccl,
}

struct Allocation {
    context: usize,
    len: usize,
    /// Empty if nothing is computed.
    bytes: Vec<u8>,
    uses: Uses,
}

pub fn context() -> usize {
    CONTEXT.get()
}

pub fn is_current(handle: usize) -> Result<(), String> {
    require(handle != 0 && handle == context(), "it is not of this thread's context")
}

/// How numbers lie in memory.
#[derive(Clone, Copy)]
pub struct Format {
    pub double: bool,
    pub complex: bool,
}

impl Format {
    pub fn bytes(self) -> usize {
        4 << (u32::from(self.double) + u32::from(self.complex))
    }
}

impl State {
    /// It checks the use, but gives no bytes if nothing is computed.
    pub fn bytes(
        &mut self,
        task: &Task,
        kind: Use,
        address: u64,
        len: usize,
    ) -> Result<&mut [u8], String> {
        let foreign = || format!("{len} bytes at {address:#x} are not this GPU's");
        let found = self.allocations.range_mut(..=address).next_back();
        let (first, found) = found.filter(|it| it.1.context == task.context).ok_or_else(foreign)?;
        task.add_to(&mut found.uses, kind)?;
        let start = (address - first) as usize;
        if start.saturating_add(len) > found.len {
            return Err(foreign());
        }
        Ok(if computes() { &mut found.bytes[start..][..len] } else { &mut [] })
    }

    pub fn write(
        &mut self,
        task: &Task,
        address: u64,
        len: usize,
        from: &[u8],
    ) -> Result<(), String> {
        let to = self.bytes(task, Use::Write, address, len)?;
        to.copy_from_slice(&from[..to.len()]);
        Ok(())
    }

    fn free_bytes(&self) -> usize {
        memory() - self.taken.get(&context()).unwrap_or(&0)
    }

    fn element(
        &mut self,
        (task, kind): (&Task, Use),
        first: u64,
        index: i64,
        format: Format,
    ) -> Result<&mut [u8], String> {
        let width = format.bytes();
        require(first.is_multiple_of(width as u64), "an address is misaligned")?;
        self.bytes(task, kind, first.wrapping_add_signed(index * width as i64), width)
    }

    pub fn get(
        &mut self,
        task: &Task,
        first: u64,
        index: i64,
        format: Format,
    ) -> Result<Complex64, String> {
        Ok(decode(self.element((task, Use::Read), first, index, format)?, format))
    }

    pub fn set(
        &mut self,
        task: &Task,
        first: u64,
        index: i64,
        format: Format,
        to: Complex64,
    ) -> Result<(), String> {
        let bytes = match format.double {
            true => [to.re, to.im].map(f64::to_ne_bytes).concat(),
            false => [to.re as f32, to.im as f32].map(f32::to_ne_bytes).concat(),
        };
        let element = self.element((task, Use::Write), first, index, format)?;
        element.copy_from_slice(&bytes[..element.len()]);
        Ok(())
    }
}

pub fn decode(bytes: &[u8], format: Format) -> Complex64 {
    let part = |nth: usize| match format.double {
        true => bytes.as_chunks().0.get(nth).map(|&part| f64::from_ne_bytes(part)),
        false => bytes.as_chunks().0.get(nth).map(|&part| f32::from_ne_bytes(part).into()),
    };
    Complex64::new(part(0).unwrap_or(0.0), part(1).unwrap_or(0.0))
}

/// The caller's array.
pub fn given<'a, T>(first: *const T, len: usize) -> &'a [T] {
    // SAFETY: each function asks for as much as its documentation says that the caller gives.
    unsafe { std::slice::from_raw_parts(first, len) }
}

fn text<'a>(first: *const c_char) -> &'a str {
    // SAFETY: as above.
    unsafe { CStr::from_ptr(first) }.to_str().unwrap()
}

pub fn setting(name: &str, usual: usize) -> usize {
    std::env::var(name).map_or(usual, |number| number.parse().unwrap())
}

fn gpus() -> i32 {
    setting("AXLOOM_EMULATED_GPUS", 1) as i32
}

fn memory() -> usize {
    setting("AXLOOM_EMULATOR_MEMORY", 1 << 30)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAlloc_v2(address: &mut u64, len: usize) -> i32 {
    let mut fits = true;
    let status = crate::status("cuMemAlloc_v2", |state| {
        is_current(context()).and(require(len > 0, "it can't give 0 bytes"))?;
        fits = len <= state.free_bytes();
        if fits {
            *address = FIRST_ADDRESS + state.used;
            state.used += len.next_multiple_of(256) as u64 + 256;
            *state.taken.entry(context()).or_default() += len;
            let bytes = vec![0xff; if computes() { len } else { 0 }];
            state.allocations.insert(
                *address,
                Allocation { context: context(), len, bytes, uses: Uses::default() },
            );
        }
        Ok(())
    });
    if fits { status } else { OUT_OF_MEMORY }
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(flags: u32) -> i32 {
    const NO_DEVICE: i32 = 100;
    let start = |_: &mut State| require(flags == 0, "it takes no flags");
    if gpus() == 0 { NO_DEVICE } else { crate::status("cuInit", start) }
}

exports! {
    fn cuDriverGetVersion(_, version: &mut i32) { *version = setting("AXLOOM_EMULATOR_CUDA", 13_000) as i32 }
    fn cuDeviceGetCount(_, count: &mut i32) { *count = gpus() }
    fn cuDeviceGet(_, device: &mut i32, ordinal: i32) {
        require((0..gpus()).contains(&ordinal), "there is no such GPU")?;
        *device = ordinal;
    }
    fn cuDeviceGetName(_, name: &mut [u8; 32], len: i32, _: i32) {
        require(len >= 32, "the name needs more room")?;
        name[..24].copy_from_slice(b"an emulator, and no GPU\0");
    }
    fn cuDeviceGetUuid_v2(_, uuid: &mut [u8; 16], device: i32) { *uuid = [device as u8; 16] }
    fn cuDevicePrimaryCtxRetain(_, context: &mut usize, device: i32) { *context = device as usize + 1 }
    fn cuCtxSetCurrent(_, context: usize) { CONTEXT.set(context) }

    fn cuMemGetInfo_v2(state, free: &mut usize, total: &mut usize) {
        is_current(context())?;
        (*free, *total) = (state.free_bytes(), memory());
    }
    fn cuMemFree_v2(state, address: u64) {
        let freed = state.allocations.remove(&address).ok_or("it isn't allocated")?;
        *state.taken.entry(freed.context).or_default() -= freed.len;
        is_current(freed.context).and(require(state.order.has_ended(&freed.uses), "it is in use"))?;
    }
    fn cuMemsetD8Async(state, to: u64, byte: u8, len: usize, stream: usize) {
        let task = state.order.queue(stream)?;
        state.bytes(&task, Use::Write, to, len)?.fill(byte);
    }
    fn cuMemcpyHtoDAsync_v2(state, to: u64, from: *const u8, len: usize, stream: usize) {
        let task = state.order.queue(stream)?;
        state.write(&task, to, len, given(from, len))?;
    }
    fn cuMemcpyDtoHAsync_v2(state, to: *mut u8, from: u64, len: usize, stream: usize) {
        let task = state.order.queue(stream)?;
        let from = state.bytes(&task, Use::Read, from, len)?;
        // SAFETY: the caller gives room for so many bytes.
        unsafe { if computes() { to.copy_from(from.as_ptr(), len) } else { to.write_bytes(0, len) } };
    }
    fn cuMemcpyDtoDAsync_v2(state, to: u64, from: u64, len: usize, stream: usize) {
        let task = state.order.queue(stream)?;
        let bytes = state.bytes(&task, Use::Read, from, len)?.to_vec();
        state.write(&task, to, len, &bytes)?;
    }

    fn cuModuleLoadDataEx(state, module: &mut usize, ptx: *const c_char, _: u32, _: usize, _: usize) {
        crate::keep_ptx(text(ptx))?;
        *module = state.modules.len();
        state.modules.push((context(), Some(Module::parse(text(ptx))?)));
    }
    fn cuModuleUnload(state, module: usize) { state.modules[module].1.take().ok_or("it isn't loaded")? }
    fn cuModuleGetFunction(state, function: &mut usize, module: usize, name: *const c_char) {
        let loaded = state.modules[module].1.as_ref().ok_or("it isn't loaded")?;
        loaded.parameters(text(name)).ok_or("there is no such function")?;
        *function = state.functions.len();
        state.functions.push((module, text(name).to_owned()));
    }
    fn cuLaunchKernel(
        state, function: usize, blocks: u32, grid_y: u32, grid_z: u32, threads: u32, block_y: u32,
        block_z: u32, _: u32, stream: usize, parameters: *const *const u8, _: usize,
    ) {
        let (module, name) = &state.functions[function];
        let (owner, module) = &state.modules[*module];
        let task = is_current(*owner).and(state.order.queue(stream))?;
        require([grid_y, grid_z, block_y, block_z] == [1; 4], "grids have one dimension")?;
        crate::note(format_args!("- gpu {} runs {name}", owner - 1));
        state.is_broken |= crate::fails(name);
        if !computes() {
            return Ok(());
        }
        let module = module.as_ref().ok_or("its module isn't loaded")?;
        let sizes = module.parameters(name).unwrap_or_default();
        let parameters = given(parameters, sizes.len()).iter().zip(sizes);
        let parameters: Vec<u8> = parameters.flat_map(|(&at, &len)| given(at, len)).copied().collect();
        let mut own: Vec<_> = state.allocations.iter_mut().filter(|it| it.1.context == *owner).collect();
        let open = own.iter_mut().map(|(at, it)| (**at, it.bytes.len() as u64, it.bytes.as_mut_ptr(), Cell::new(None)));
        let open: Vec<_> = open.collect();
        let find = |address: u64, len: u64, writes: bool| {
            let (first, most, bytes, used) = &open[open.partition_point(|it| it.0 <= address).checked_sub(1)?];
            used.set(used.get().max(Some(if writes { Use::Write } else { Use::Read })));
            (address - first + len <= *most).then(|| bytes.wrapping_add((address - first) as usize))
        };
        // SAFETY: it finds only allocations, and the state is locked.
        unsafe { module.launch(name, (blocks.into(), threads as usize), &parameters, &find) }?;
        for ((_, allocation), (.., used)) in own.into_iter().zip(open) {
            used.get().map_or(Ok(()), |kind| task.add_to(&mut allocation.uses, kind))?;
        }
    }
}
