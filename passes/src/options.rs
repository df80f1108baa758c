//! What the planner is told about the machine.

/// The connection between neighbours along one mesh axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    /// In bytes a second.
    pub bandwidth: f64,
    /// In seconds.
    pub latency: f64,
}

impl Link {
    /// Threads that share memory.
    pub const THREADS: Link = Link { bandwidth: 1e10, latency: 2e-6 };
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    /// One for each mesh axis. An axis without one is taken to join threads.
    pub links: Vec<Link>,
    /// The most bytes of tensor storage that a device may hold.
    pub memory_limit: Option<u64>,
    /// Whether a library takes an FFT's axes all at once, whatever their sizes.
    pub whole_transforms: bool,
    /// Whether a kernel wraps and pads along whole axes by itself, rather than being called once for
    /// each piece of its box.
    pub edges_in_kernels: bool,
    /// Rewrites to leave out, by name, to measure what they are worth.
    pub without: Vec<String>,
    /// A seed by which most ops take a random strategy, whatever it costs. Tests reach with it, on
    /// small tensors, the plans that only large ones would get.
    pub random_plan: Option<u64>,
}

impl Options {
    pub(crate) fn link(&self, axis: u8) -> Link {
        self.links.get(usize::from(axis)).copied().unwrap_or(Link::THREADS)
    }
}
