//! The machine that a plan is made for.
//!
//! A target comes from the back end and the caller's flags, and never from the machine that
//! compiles. So every process of a job reaches the same plan, and so does a build ahead of time.

use axloom_core::plan::Work;
use axloom_core::{MeshShape, Platform};

/// The connection between neighbours along one mesh axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    /// In bytes a second.
    pub bandwidth: f64,
    /// In seconds.
    pub latency: f64,
}

/// What one device can do, how fast it does it, and how the devices are joined.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// A CPU's is that of threads, whose plans ranks take too.
    pub platform: Platform,
    /// The seconds for each byte that a pass over memory reads or writes.
    pub byte_seconds: f64,
    /// The seconds for one simple operation on one element, in vectorised code.
    pub operation_seconds: f64,
    /// The seconds for one multiply-add in a matrix product.
    pub multiply_add_seconds: f64,
    /// The seconds that a pick from a table waits, for each doubling of the table past the cache.
    pub miss_seconds: f64,
    /// The seconds for starting any step.
    pub launch_seconds: f64,
    /// The single-precision elements in a vector.
    pub lanes: u64,
    /// The size of a core's first-level cache, within which strides hardly matter.
    pub l1_bytes: u64,
    /// The size of the cache that a core has to itself, for which tiles are cut.
    pub cache_bytes: u64,
    /// The link of each mesh axis, as far as they are given.
    pub links: Vec<Link>,
    /// The link of any other mesh axis.
    pub default_link: Link,
    /// Whether a library takes an FFT's axes all at once, far past the size of a cache.
    pub whole_transforms: bool,
    /// Whether a kernel works on vectors along its rows. If not, each point has a thread, and any index
    /// that it computes costs the same.
    pub vector_rows: bool,
    /// Whether a product reads overlapping windows, and matrices that an index picks, where they lie.
    pub product_views: bool,
    /// Whether the device has a routine that sorts. If not, kernels sort, a bit at a time.
    pub sorts: bool,
    /// Whether it has routines for linear systems, cosine and sine transforms, and tables. If not, other ops do their work.
    pub routines: bool,
    /// Whether a product's routine widens any narrow factor. If not, it takes two 16-bit floats of one dtype.
    pub mixed_products: bool,
    /// From this size on, a kernel writes its result past the caches.
    pub streamed_bytes: Option<u64>,
    /// Whether the device runs tiled steps.
    pub tiled_steps: bool,
    /// Whether a kernel can sweep a row again after reducing it.
    pub row_kernels: bool,
}

impl Target {
    /// Each device is a core of a recent x86-64 CPU, and they share memory.
    pub fn cpu() -> Target {
        Target {
            platform: Platform::Threads,
            byte_seconds: 1e-10,
            operation_seconds: 4e-11,
            multiply_add_seconds: 3e-11,
            miss_seconds: 1e-9,
            launch_seconds: 1e-7,
            lanes: 8,
            l1_bytes: 32 << 10,
            cache_bytes: 1 << 20,
            links: Vec::new(),
            default_link: Link { bandwidth: 1e10, latency: 2e-6 },
            whole_transforms: false,
            vector_rows: true,
            product_views: true,
            sorts: true,
            routines: true,
            mixed_products: true,
            streamed_bytes: Some(15 << 20),
            tiled_steps: true,
            row_kernels: true,
        }
    }

    /// Each device is a GPU with 2 TB/s of memory, and NCCL joins them on one host.
    ///
    /// The other rates stand to that of memory as a CPU's do, and are not measured. A real launch
    /// takes microseconds.
    pub fn gpu() -> Target {
        Target {
            platform: Platform::Gpus,
            byte_seconds: 5e-13,
            operation_seconds: 2e-13,
            multiply_add_seconds: 1.5e-13,
            miss_seconds: 5e-12,
            launch_seconds: 5e-10,
            default_link: Link { bandwidth: 1e11, latency: 1e-5 },
            whole_transforms: true,
            vector_rows: false,
            product_views: false,
            sorts: false,
            routines: false,
            mixed_products: false,
            streamed_bytes: None,
            tiled_steps: false,
            row_kernels: false,
            ..Target::cpu()
        }
    }

    /// The time that some work takes for one point.
    pub(crate) fn seconds(&self, work: Work) -> f64 {
        match work {
            Work::Operations(count) => f64::from(count) * self.operation_seconds,
            Work::MultiplyAdd => self.multiply_add_seconds,
        }
    }

    /// The time to receive `bytes` over some mesh axes.
    pub(crate) fn transfer(&self, mesh: &MeshShape, axes: &[u8], bytes: f64) -> f64 {
        if axes.is_empty() {
            return 0.0;
        }
        let links = axes.iter().map(|&axis| self.link(axis));
        let bandwidth = links.clone().map(|link| link.bandwidth).fold(f64::INFINITY, f64::min);
        let latency = links.map(|link| link.latency).fold(0.0, f64::max);
        self.launch_seconds + bytes / bandwidth + latency * (mesh.extent(axes) as f64).log2()
    }

    pub(crate) fn link(&self, axis: u8) -> Link {
        self.links.get(usize::from(axis)).copied().unwrap_or(self.default_link)
    }
}

impl Default for Target {
    fn default() -> Target {
        Target::cpu()
    }
}
