//! The driver: memory, kernels, and a GPU's two streams.
//!
//! The runtime assumes this of it, from the reference in `cuda.h` of CUDA 12.9 and 13.5:
//! - A launch copies its parameters, and an upload from pageable memory its bytes.
//! - No allocation is of 0 bytes, and each is aligned to 256.
//! - A grid has fewer than 2³¹ blocks, or is refused.
//! - A wait for an event keeps to the record that came before it.

use super::library::{Library, Status, call, status, text};
use super::{Handle, TURN};
use crate::memory::Heap;
use crate::{Error, Result, lock};
use axloom_core::gpu::BLOCK_THREADS;
use cudarc::driver::sys;
use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::null_mut;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

/// CUDA 12.1 brought the version of PTX that the compiler writes.
const OLDEST_DRIVER: i32 = 12_010;

static LIBRARY: Library = Library {
    name: "NVIDIA's driver",
    files: || &["libcuda.so.1"],
    newest: "cuDeviceGetUuid_v2",
    describe,
    opened: OnceLock::new(),
};

fn describe(status: Status) -> Option<String> {
    let ask: unsafe extern "C" fn(Status, &mut *const c_char) -> Status =
        LIBRARY.symbol("cuGetErrorName").ok()?;
    let mut name = std::ptr::null();
    // SAFETY: it sets a constant C string, or null for a status that it doesn't know.
    unsafe {
        ask(status, &mut name);
        text(name)
    }
}

fn version() -> Result<i32> {
    let mut version = 0;
    // SAFETY: it only sets the number, and needs no `cuInit`.
    unsafe { call!(cuDriverGetVersion(&mut version)) }.map(|()| version)
}

/// Of a library's files for CUDA 13 and for CUDA 12, those that the driver can run.
pub(super) fn runnable(files: &'static [&'static str; 2]) -> &'static [&'static str] {
    if version().is_ok_and(|version| version < 13_000) { &files[1..] } else { files }
}

pub(in crate::cuda) type Function = Handle<sys::CUfunction>;

/// It lasts as long as the process. Memory may be reused as soon as its last use is queued on the
/// main stream, or [joined](Gpu::join) to that.
pub(in crate::cuda) struct Gpu {
    context: Handle<sys::CUcontext>,
    /// All work but NCCL's.
    main: Lane,
    transfers: Lane,
    pub(super) blas: Mutex<Option<super::blas::Blas>>,
}

/// A stream, and the event by which the other waits for it.
struct Lane {
    stream: Handle<sys::CUstream>,
    event: Handle<sys::CUevent>,
}

impl Lane {
    /// In this thread's context. A lower number goes first.
    fn new(priority: i32) -> Result<Lane> {
        let (mut stream, mut event) = (null_mut(), null_mut());
        let apart = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the calls only set the handles.
        unsafe {
            call!(cuStreamCreateWithPriority(&mut stream, apart, priority))?;
            call!(cuEventCreate(&mut event, sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32))?;
        }
        Ok(Lane { stream: Handle(stream), event: Handle(event) })
    }

    /// Puts its later work after all that `other` has now. The host doesn't wait.
    fn follow(&self, other: &Lane) -> Result<()> {
        // SAFETY: no handle is ever destroyed. A wait keeps to the record before it, and one that
        // another thread slips in between covers only more.
        unsafe {
            call!(cuEventRecord(other.event.0, other.stream.0))?;
            call!(cuStreamWaitEvent(self.stream.0, other.event.0, 0))
        }
    }
}

/// A place for each GPU that the process sees.
fn places() -> Result<&'static [OnceLock<Result<Gpu>>]> {
    static PLACES: OnceLock<Result<Vec<OnceLock<Result<Gpu>>>>> = OnceLock::new();
    let find = || {
        let (version, mut count) = (version()?, 0);
        if version < OLDEST_DRIVER {
            let (major, minor) = (version / 1000, version % 1000 / 10);
            let why = format!("NVIDIA's driver is for CUDA {major}.{minor}, and axloom needs 12.1");
            return Err(Error::resources(why));
        }
        // SAFETY: the calls only set the number.
        unsafe {
            let started = status!(cuInit(0))?;
            if started != sys::CUresult::CUDA_ERROR_NO_DEVICE as Status {
                LIBRARY.check("cuInit", started)?;
                call!(cuDeviceGetCount(&mut count))?;
            }
        }
        match count {
            0 => Err(Error::resources("NVIDIA's driver finds no GPU")),
            _ => Ok((0..count).map(|_| OnceLock::new()).collect()),
        }
    };
    PLACES.get_or_init(find).as_deref().map_err(Error::clone)
}

impl Gpu {
    /// The UUID of each GPU that the process sees. There is at least one.
    pub fn identities() -> Result<Vec<[u8; 16]>> {
        let identity = |ordinal| {
            let (mut device, mut uuid) = (0, sys::CUuuid { bytes: [0; 16] });
            // SAFETY: the calls only set the handle and the bytes. This one tells apart the
            // instances of one card too.
            unsafe {
                call!(cuDeviceGet(&mut device, ordinal))?;
                call!(cuDeviceGetUuid_v2(&mut uuid, device))?;
            }
            Ok(uuid.bytes.map(|byte| byte.to_ne_bytes()[0]))
        };
        (0..places()?.len() as i32).map(identity).collect()
    }

    pub fn get(ordinal: usize) -> Result<&'static Gpu> {
        let open = || {
            let (mut device, mut context) = (0, null_mut());
            // SAFETY: each call sets the handle that the next takes. The libraries work in the
            // primary context too.
            unsafe {
                call!(cuDeviceGet(&mut device, ordinal as i32))?;
                call!(cuDevicePrimaryCtxRetain(&mut context, device))?;
                call!(cuCtxSetCurrent(context))?;
            }
            // NCCL's kernels should not queue behind the blocks of the one that is to hide them.
            let (main, transfers) = (Lane::new(0)?, Lane::new(-1)?);
            Ok(Gpu { context: Handle(context), main, transfers, blas: Mutex::new(None) })
        };
        places()?[ordinal].get_or_init(open).as_ref().map_err(Error::clone)
    }

    /// Makes it this thread's GPU, and gives its main stream.
    pub(super) fn enter(&self) -> Result<sys::CUstream> {
        // SAFETY: the context is never released.
        unsafe { call!(cuCtxSetCurrent(self.context.0)) }.map(|()| self.main.stream.0)
    }

    /// As [`Gpu::enter`], for the stream of transfers.
    pub(super) fn enter_transfers(&self) -> Result<sys::CUstream> {
        self.enter().map(|_| self.transfers.stream.0)
    }

    /// Puts later transfers after all that the main stream has now.
    pub(super) fn fork(&self) -> Result<()> {
        self.enter().and_then(|_| self.transfers.follow(&self.main))
    }

    /// Puts the main stream's later work after all the transfers so far.
    pub fn join(&self) -> Result<()> {
        self.enter().and_then(|_| self.main.follow(&self.transfers))
    }

    /// Waits for all that the main stream has.
    pub fn finish(&self) -> Result<()> {
        let stream = self.enter()?;
        // SAFETY: the stream is never destroyed.
        unsafe { call!(cuStreamSynchronize(stream)) }
    }

    /// Whether it has failed. It doesn't wait.
    pub(super) fn health(&self) -> Result<()> {
        let stream = self.enter()?;
        // SAFETY: the stream is never destroyed.
        match unsafe { status!(cuStreamQuery(stream)) }? {
            busy if busy == sys::CUresult::CUDA_ERROR_NOT_READY as Status => Ok(()),
            status => LIBRARY.check("cuStreamQuery", status),
        }
    }

    /// The bytes that could still be allocated.
    pub fn free_bytes(&self) -> Result<usize> {
        let (mut free, mut total) = (0, 0);
        self.enter()?;
        // SAFETY: it only sets the numbers.
        unsafe { call!(cuMemGetInfo_v2(&mut free, &mut total)) }.map(|()| free)
    }

    /// Gives something up once the queued work is done. A GPU that has failed keeps it.
    pub(super) fn dispose(&self, free: impl FnOnce() -> Result<()>) {
        if self.finish().is_ok() {
            let _turn = lock(&TURN);
            _ = free();
        }
    }

    /// # Safety
    /// Here and below, the addresses must be of so many bytes of this GPU's memory.
    pub unsafe fn clear(&self, to: *mut u8, bytes: usize) -> Result<()> {
        let stream = self.enter()?;
        // SAFETY: as the caller says.
        unsafe { call!(cuMemsetD8Async(to as u64, 0, bytes, stream)) }
    }

    pub unsafe fn copy(&self, from: *mut u8, to: *mut u8, bytes: usize) -> Result<()> {
        let stream = self.enter()?;
        // SAFETY: as the caller says.
        unsafe { call!(cuMemcpyDtoDAsync_v2(to as u64, from as u64, bytes, stream)) }
    }

    /// Up to 64 KiB, the host doesn't wait for what has been queued.
    pub unsafe fn upload(&self, from: &[u8], to: *mut u8) -> Result<()> {
        let (bytes, from) = (from.len(), from.as_ptr().cast());
        let stream = self.enter()?;
        // SAFETY: as the caller says. The slice is pageable, so the driver has its own copy when it returns.
        unsafe { call!(cuMemcpyHtoDAsync_v2(to as u64, from, bytes, stream)) }
    }

    /// After all that has been queued.
    pub unsafe fn download(&self, from: *mut u8, to: &mut [u8]) -> Result<()> {
        let (bytes, to) = (to.len(), to.as_mut_ptr().cast());
        let stream = self.enter()?;
        // SAFETY: as the caller says, and the slice outlives the wait.
        unsafe { call!(cuMemcpyDtoHAsync_v2(to, from as u64, bytes, stream)) }?;
        self.finish()
    }

    /// # Safety
    /// The function must be loaded here, and the words be all of its first parameter.
    pub(in crate::cuda) unsafe fn launch(
        &self,
        (function, blocks): (Function, u32),
        words: &[i64],
        fault: *mut u8,
    ) -> Result<()> {
        let mut parameters = [words.as_ptr() as *mut c_void, &raw const fault as *mut c_void];
        let (stream, given, x) = (self.enter()?, parameters.as_mut_ptr(), BLOCK_THREADS);
        // SAFETY: as the caller says. The driver copies the parameters before it returns.
        unsafe {
            call!(cuLaunchKernel(function.0, blocks, 1, 1, x, 1, 1, 0, stream, given, null_mut()))
        }
    }
}

impl Heap for Gpu {
    /// The address is aligned to 256.
    fn allocate(&self, bytes: usize) -> Result<*mut u8> {
        let mut address = 0;
        self.enter()?;
        // SAFETY: it only sets the address.
        let outcome = unsafe { call!(cuMemAlloc_v2(&mut address, bytes)) };
        let refused = |why| format!("out of memory: the GPU refused {bytes} bytes: {why}");
        outcome.map(|()| address as *mut u8).map_err(|why| Error::resources(refused(why)))
    }

    unsafe fn free(&self, address: *mut u8) {
        // SAFETY: as the caller says, and the queued work is done.
        self.dispose(|| unsafe { call!(cuMemFree_v2(address as u64)) });
    }
}

/// The moment at which a GPU's main stream gets to some point.
pub(in crate::cuda) struct TimedEvent(Handle<sys::CUevent>);

impl TimedEvent {
    /// After all that has been queued.
    pub fn record(gpu: &Gpu) -> Result<TimedEvent> {
        let (stream, mut raw) = (gpu.enter()?, null_mut());
        // SAFETY: the first call sets the handle that the second takes.
        unsafe {
            call!(cuEventCreate(&mut raw, sys::CUevent_flags::CU_EVENT_DEFAULT as u32))?;
            let event = TimedEvent(Handle(raw));
            call!(cuEventRecord(raw, stream)).map(|()| event)
        }
    }

    /// The GPU must have got to both.
    pub fn since(&self, start: &TimedEvent, gpu: &Gpu) -> Result<Duration> {
        // Drivers have the second version from CUDA 12.8 on.
        let ask: unsafe extern "C" fn(&mut f32, sys::CUevent, sys::CUevent) -> Status = LIBRARY
            .symbol("cuEventElapsedTime_v2")
            .or_else(|_| LIBRARY.symbol("cuEventElapsedTime"))?;
        let mut milliseconds = 0.0;
        gpu.enter()?;
        // SAFETY: both events are live, and it only sets the number.
        let status = unsafe { ask(&mut milliseconds, start.0.0, self.0.0) };
        LIBRARY.check("cuEventElapsedTime", status)?;
        Ok(Duration::from_secs_f64(f64::from(milliseconds.max(0.0)) / 1e3))
    }
}

impl Drop for TimedEvent {
    fn drop(&mut self) {
        // SAFETY: the handle is ours. The driver keeps an event until its stream has got to it.
        _ = unsafe { call!(cuEventDestroy_v2(self.0.0)) };
    }
}

/// PTX that the driver has compiled for one GPU.
pub(in crate::cuda) struct Module {
    gpu: &'static Gpu,
    raw: Handle<sys::CUmodule>,
}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::executable("the executable's PTX is malformed"))
}

impl Module {
    pub fn load(gpu: &'static Gpu, ptx: &str) -> Result<Module> {
        use sys::CUjit_option::{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
        let (mut raw, text, mut log) = (null_mut(), c_string(ptx)?, [0u8; 2048]);
        let mut names = [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values = [log.as_mut_ptr().cast(), (log.len() - 1) as *mut c_void];
        let (text, names, values) = (text.as_ptr().cast(), names.as_mut_ptr(), values.as_mut_ptr());
        gpu.enter()?;
        // SAFETY: the driver takes PTX as a C string, and a size in the place of its pointer.
        unsafe { call!(cuModuleLoadDataEx(&mut raw, text, 2, names, values)) }.map_err(|why| {
            let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
            Error::executable(format!("the GPU can't load the kernels: {why}\n{log}").trim_end())
        })?;
        Ok(Module { gpu, raw: Handle(raw) })
    }

    /// It lasts as long as the module.
    pub fn function(&self, name: &str) -> Result<Function> {
        let (mut function, name) = (null_mut(), c_string(name)?);
        self.gpu.enter()?;
        // SAFETY: the module is loaded.
        unsafe { call!(cuModuleGetFunction(&mut function, self.raw.0, name.as_ptr())) }?;
        Ok(Handle(function))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: none of its kernels is queued any more.
        self.gpu.dispose(|| unsafe { call!(cuModuleUnload(self.raw.0)) });
    }
}
