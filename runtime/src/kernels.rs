//! Loads an executable's machine code.

use crate::{Error, Result};
use axloom_core::MachineCode;
use axloom_core::abi::{KernelFn, kernel_symbol};
use std::ffi::{CStr, CString, c_void};
use std::fs::File;
use std::io::Write;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::MetadataExt;
use std::ptr::NonNull;
use std::sync::Arc;

/// The kernels of one executable.
#[derive(Clone, Default)]
pub(crate) struct Kernels {
    pub functions: Vec<KernelFn>,
    _library: Option<Arc<Library>>,
    /// Takes the place of the functions on a mesh of GPUs. Only their back end knows its type.
    #[cfg(feature = "cuda")]
    pub gpu: Option<Arc<dyn std::any::Any + Send + Sync>>,
}

impl Kernels {
    pub fn load(code: &MachineCode) -> Result<Kernels> {
        if code.kernels == 0 {
            return Ok(Kernels::default());
        }
        check_cpu(code)?;
        let failed = |why| Error::executable(format!("the kernels can't be loaded: {why}"));
        let library = Library::open(&code.shared_object).map_err(failed)?;
        let functions = (0..code.kernels).map(|index| library.kernel(index).map_err(failed));
        Ok(Kernels {
            functions: functions.collect::<Result<_>>()?,
            _library: Some(Arc::new(library)),
            #[cfg(feature = "cuda")]
            gpu: None,
        })
    }

    #[cfg(feature = "cuda")]
    pub fn on_gpus(code: impl std::any::Any + Send + Sync) -> Kernels {
        Kernels { gpu: Some(Arc::new(code)), ..Kernels::default() }
    }

    #[cfg(test)]
    pub fn of(functions: &[KernelFn]) -> Kernels {
        Kernels { functions: functions.to_vec(), ..Kernels::default() }
    }
}

fn check_cpu(code: &MachineCode) -> Result<()> {
    let (built, here) = (&code.arch, std::env::consts::ARCH);
    if built != here {
        let why = format!("the executable was built for {built}, and this machine is {here}");
        return Err(Error::executable(why));
    }
    let lacking: Vec<&str> = code.features.iter().map(String::as_str).filter(|f| !has(f)).collect();
    if lacking.is_empty() {
        return Ok(());
    }
    Err(Error::executable(format!(
        "the executable was built for the CPU `{}`, and this one lacks {}: build it again for an \
         older CPU",
        code.cpu,
        lacking.join(", "),
    )))
}

/// A feature that it doesn't know counts as lacking.
#[cfg(target_arch = "x86_64")]
fn has(feature: &str) -> bool {
    macro_rules! among {
        ($($name:tt)*) => { $((feature == $name && is_x86_feature_detected!($name)))||* };
    }
    among!("sse2" "sse3" "ssse3" "sse4.1" "sse4.2" "popcnt" "avx" "avx2" "bmi1" "bmi2" "f16c" "fma"
        "lzcnt" "movbe" "avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl")
}

#[cfg(not(target_arch = "x86_64"))]
fn has(_feature: &str) -> bool {
    false
}

/// A shared object that exists only in memory.
struct Library {
    handle: *mut c_void,
}

// SAFETY: the loader's functions may be called from any thread.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    fn open(bytes: &[u8]) -> Result<Library, String> {
        // SAFETY: the name is a C string.
        let descriptor = unsafe { libc::memfd_create(c"axloom".as_ptr(), libc::MFD_CLOEXEC) };
        if descriptor < 0 {
            return Err(std::io::Error::last_os_error().to_string());
        }
        // SAFETY: the descriptor is new, and nothing else owns it.
        let mut file = unsafe { File::from_raw_fd(descriptor) };
        file.write_all(bytes).map_err(|why| why.to_string())?;
        // The loader knows a library by its path, and the descriptor will be used again. So the path also
        // spells the file's inode, in steps that lead nowhere.
        let inode = file.metadata().map_err(|why| why.to_string())?.ino();
        let detour = format!("{inode:b}").replace('0', "//").replace('1', "/.");
        let path = c_string(format!("/proc/self/fd{detour}/{}", file.as_raw_fd()));
        // SAFETY: the code is the compiler's, which runs nothing as it is loaded.
        let handle = found(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) })?;
        Ok(Library { handle })
    }

    fn kernel(&self, index: usize) -> Result<KernelFn, String> {
        let name = c_string(kernel_symbol(index));
        // SAFETY: the library is open, and what it exports under this name is a kernel.
        unsafe {
            let address = found(libc::dlsym(self.handle, name.as_ptr()))?;
            Ok(std::mem::transmute::<*mut c_void, KernelFn>(address))
        }
    }
}

fn c_string(text: String) -> CString {
    CString::new(text).expect("it has no NUL")
}

/// What the loader gave, or else its complaint.
fn found(address: *mut c_void) -> Result<*mut c_void, String> {
    if !address.is_null() {
        return Ok(address);
    }
    // SAFETY: it gives null, or a C string that lasts until this thread's next call to the loader.
    let complaint =
        unsafe { NonNull::new(libc::dlerror()).map(|text| CStr::from_ptr(text.as_ptr())) };
    Err(complaint.map_or("no reason given".into(), |text| text.to_string_lossy().into_owned()))
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: no call is running, as each borrows the executable that owns this.
        unsafe { libc::dlclose(self.handle) };
    }
}
