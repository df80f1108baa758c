//! Memory from the system.

use crate::{Error, Result};
use axloom_core::memory::available;
use std::alloc::Layout;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const HUGE_PAGE: usize = 2 << 20;
/// From this size on a block is mapped on its own, so that freeing it gives the memory back.
const MAPPED: usize = 256 << 10;
/// Mapped blocks start at different multiples of this, lest equal positions share a cache set.
const COLOUR: usize = 9 * 64;
const COLOURS: usize = 7;
/// Asking the system what is free takes time, so it is done once in this many bytes.
const UNCHECKED: usize = 32 << 20;

/// Memory that no pool provides is checked from this size on, where filling it takes far longer.
const UNCHECKED_EXTRA: u64 = 1 << 20;

/// The bytes that all pools of the process have asked for.
static REQUESTED: AtomicUsize = AtomicUsize::new(0);
static MAPPINGS: AtomicUsize = AtomicUsize::new(0);

/// Refuses more bytes than are free or already ours. `what` names, in the plural, who needs them.
pub fn check_fits(bytes: u128, what: impl FnOnce() -> String) -> Result<()> {
    let free = if bytes < UNCHECKED as u128 { None } else { available() };
    check(bytes, free.map(|free| free + REQUESTED.load(Relaxed) as u64), what)
}

/// As [`check_fits`], for memory that can't come from a pool, and so must be free.
pub(crate) fn check_is_free(bytes: u64, what: impl FnOnce() -> String) -> Result<()> {
    check(bytes.into(), if bytes < UNCHECKED_EXTRA { None } else { available() }, what)
}

fn check(bytes: u128, most: Option<u64>, what: impl FnOnce() -> String) -> Result<()> {
    check_on("this machine", bytes, most.unwrap_or(isize::MAX as u64), what)
}

/// Refuses more bytes than the `most` that a place has.
pub(crate) fn check_on(
    place: &str,
    bytes: u128,
    most: u64,
    what: impl FnOnce() -> String,
) -> Result<()> {
    if bytes <= most.into() {
        return Ok(());
    }
    let gib = |bytes: f64| bytes / f64::from(1 << 30);
    Err(Error::resources(format!(
        "out of memory: {} need {bytes} bytes ({:.1} GiB), and {place} has {:.1} GiB for them ({most} bytes)",
        what(),
        gib(bytes as f64),
        gib(most as f64),
    )))
}

/// Memory that isn't the host's. The host must not follow its addresses.
pub(crate) trait Heap: Sync {
    fn allocate(&self, bytes: usize) -> Result<*mut u8>;

    /// # Safety
    /// It must have been allocated here, and no more work may be started on it.
    unsafe fn free(&self, address: *mut u8);
}

/// Bytes aligned to 64. The host's are initialised.
pub(crate) struct Pages {
    start: *mut u8,
    capacity: usize,
    requested: usize,
    mapping: Option<(*mut libc::c_void, usize)>,
    heap: Option<&'static dyn Heap>,
}

// SAFETY: it owns its memory, and hands out only raw pointers.
unsafe impl Send for Pages {}
// SAFETY: as above.
unsafe impl Sync for Pages {}

impl Pages {
    /// `requested` is how much of `capacity` is going to be touched.
    pub fn new(capacity: usize, requested: usize) -> Result<Pages> {
        let before = REQUESTED.load(Relaxed);
        if (before + requested) / UNCHECKED > before / UNCHECKED {
            let total = (before + requested) as u128;
            check_fits(total, || format!("with a new block of {requested} bytes, the arrays"))?;
        }
        let mut pages = Pages::unchecked(capacity, requested)?;
        REQUESTED.fetch_add(requested, Relaxed);
        pages.requested = requested;
        Ok(pages)
    }

    /// Scratch memory, which no array can use. It is filled now, so that later checks see it as taken.
    pub fn scratch(bytes: usize) -> Result<Pages> {
        check_is_free(bytes as u64, || "the work areas of a device's threads".to_owned())?;
        let pages = Pages::unchecked(bytes, bytes)?;
        // SAFETY: the pages are new, and as long.
        unsafe { pages.start.write_bytes(0, bytes) };
        Ok(pages)
    }

    fn unchecked(capacity: usize, requested: usize) -> Result<Pages> {
        let (start, mapping) = match capacity < MAPPED {
            // SAFETY: the layout's size isn't zero.
            true => (unsafe { std::alloc::alloc_zeroed(small(capacity)) }, None),
            false => map(capacity, requested),
        };
        if start.is_null() {
            let message = format!("out of memory: the system refused {requested} bytes");
            return Err(Error::resources(message));
        }
        Ok(Pages { start, capacity, requested: 0, mapping, heap: None })
    }

    pub fn on(heap: &'static dyn Heap, capacity: usize) -> Result<Pages> {
        let start = heap.allocate(capacity)?;
        Ok(Pages { start, capacity, requested: 0, mapping: None, heap: Some(heap) })
    }

    pub fn are_the_hosts(&self) -> bool {
        self.heap.is_none()
    }

    pub fn pointer(&self) -> *mut u8 {
        self.start
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }
}

fn small(capacity: usize) -> Layout {
    Layout::from_size_align(capacity.max(1), 64).expect("the size is small")
}

fn map(capacity: usize, requested: usize) -> (*mut u8, Option<(*mut libc::c_void, usize)>) {
    let length = capacity + HUGE_PAGE + COLOURS * COLOUR;
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
    // SAFETY: a new anonymous mapping disturbs nothing.
    let base = unsafe { libc::mmap(std::ptr::null_mut(), length, access, flags, -1, 0) };
    if base == libc::MAP_FAILED {
        return (std::ptr::null_mut(), None);
    }
    let aligned = base.map_addr(|address| address.next_multiple_of(HUGE_PAGE));
    // Whole huge pages only, so that no more is resident than was asked for.
    // SAFETY: the range lies in the mapping, and the advice changes no contents.
    unsafe { libc::madvise(aligned, requested / HUGE_PAGE * HUGE_PAGE, libc::MADV_HUGEPAGE) };
    let colour = MAPPINGS.fetch_add(1, Relaxed) % COLOURS * COLOUR;
    (aligned.cast::<u8>().wrapping_add(colour), Some((base, length)))
}

impl Drop for Pages {
    fn drop(&mut self) {
        REQUESTED.fetch_sub(self.requested, Relaxed);
        // SAFETY: the memory goes back the way it came, and nothing refers to it any more.
        unsafe {
            match (self.heap, self.mapping) {
                (Some(heap), _) => heap.free(self.start),
                (_, Some((base, length))) => _ = libc::munmap(base, length),
                _ => std::alloc::dealloc(self.start, small(self.capacity)),
            }
        }
    }
}
