//! Reference-counted storage, from a pool that all of a process's devices on a mesh share.

mod pages;

pub use pages::check_fits;
#[cfg(feature = "cuda")]
pub(crate) use pages::check_on;
pub(crate) use pages::{Heap, Pages, check_is_free};

use crate::{Result, lock};
use std::sync::{Arc, Mutex};

/// Idle bytes that a pool may keep at first, beyond the most that was ever in use.
const FIRST_ALLOWANCE: usize = 32 << 20;
/// Size classes between one power of two and the next. The host pays only for the pages that are
/// touched, and a GPU for all of a block.
const HOST_STEPS: usize = 8;
const HEAP_STEPS: usize = 256;

/// The class that serves a request, and the capacity of its blocks.
fn class_of(bytes: usize, classes: usize) -> (usize, usize) {
    let lines = bytes.div_ceil(64).max(1);
    let shift = lines.ilog2().saturating_sub(classes.ilog2());
    let steps = lines.div_ceil(1 << shift);
    (shift as usize * classes + steps, (steps << shift).saturating_mul(64))
}

#[derive(Default)]
struct Class {
    idle: Vec<Arc<Pages>>,
    /// Blocks that went back to the system, and haven't been asked for since.
    evicted: usize,
    last_used: u64,
}

#[derive(Default)]
struct Shelves {
    /// `None` for the host's memory.
    heap: Option<&'static dyn Heap>,
    classes: Vec<Class>,
    used: usize,
    idle: usize,
    most_used: usize,
    /// Grows whenever an eviction proves a mistake, so that a repeated call stops faulting pages.
    allowance: usize,
    clock: u64,
}

impl Shelves {
    fn class_of(&self, bytes: usize) -> (usize, usize) {
        class_of(bytes, if self.heap.is_some() { HEAP_STEPS } else { HOST_STEPS })
    }

    fn take(&mut self, class: usize) -> Option<Arc<Pages>> {
        if self.classes.len() < class + 2 {
            self.classes.resize_with(class + 2, Class::default);
        }
        let pages = self.classes[class..class + 2].iter_mut().find_map(|class| class.idle.pop())?;
        self.idle -= pages.capacity();
        Some(pages)
    }

    /// Gives back the blocks that have been idle longest, until a new one may be made.
    fn make_room(&mut self, class: usize, capacity: usize) {
        if self.classes[class].evicted > 0 {
            self.classes[class].evicted -= 1;
            self.allowance += capacity;
        }
        let needed = self.used + capacity;
        let budget = self.most_used.max(needed) + FIRST_ALLOWANCE + self.allowance;
        self.shrink(budget - needed);
    }

    fn shrink(&mut self, most_idle: usize) {
        while self.idle > most_idle {
            let stocked = self.classes.iter_mut().filter(|class| !class.idle.is_empty());
            let Some(oldest) = stocked.min_by_key(|class| class.last_used) else { break };
            oldest.evicted += 1;
            self.idle -= oldest.idle.pop().map_or(0, |pages| pages.capacity());
        }
    }
}

/// Keeps freed blocks for the next request of about their size.
#[derive(Clone, Default)]
pub(crate) struct Pool(Arc<Mutex<Shelves>>);

impl Pool {
    #[cfg(feature = "cuda")]
    pub fn on(heap: &'static dyn Heap) -> Pool {
        Pool(Arc::new(Mutex::new(Shelves { heap: Some(heap), ..Shelves::default() })))
    }

    /// The bytes that it has taken from its heap.
    #[cfg(feature = "cuda")]
    pub fn used_and_idle(&self) -> [usize; 2] {
        let shelves = lock(&self.0);
        [shelves.used, shelves.idle]
    }

    /// Storage whose contents are arbitrary.
    pub fn allocate(&self, bytes: usize) -> Result<Storage> {
        let mut shelves = lock(&self.0);
        let (class, capacity) = shelves.class_of(bytes);
        let pages = match shelves.take(class) {
            Some(pages) => pages,
            None => {
                shelves.make_room(class, capacity);
                let heap = shelves.heap;
                let new = || match heap {
                    Some(heap) => Pages::on(heap, capacity),
                    None => Pages::new(capacity, bytes),
                };
                Arc::new(new().or_else(|_| {
                    shelves.shrink(0);
                    new()
                })?)
            }
        };
        shelves.used += pages.capacity();
        shelves.most_used = shelves.most_used.max(shelves.used);
        Ok(Storage { pages: Some(pages), bytes, pool: self.clone() })
    }
}

/// One device's block of a tensor, aligned to 64 bytes. Clones share it.
#[derive(Clone)]
pub(crate) struct Storage {
    /// `None` only while it is dropped.
    pages: Option<Arc<Pages>>,
    bytes: usize,
    pool: Pool,
}

impl Storage {
    pub fn len(&self) -> usize {
        self.bytes
    }

    pub fn pointer(&self) -> *mut u8 {
        self.pages.as_ref().map_or(std::ptr::null_mut(), |pages| pages.pointer())
    }

    pub fn is_unique(&mut self) -> bool {
        self.pages.as_mut().and_then(Arc::get_mut).is_some()
    }

    fn host_pointer(&self) -> *mut u8 {
        assert!(self.pages.iter().all(|pages| pages.are_the_hosts()), "the block is on a GPU");
        self.pointer()
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: pages are initialised, and a plan writes only storage that no array refers to.
        unsafe { std::slice::from_raw_parts(self.host_pointer(), self.bytes) }
    }

    /// `None` if it is shared.
    pub fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        // SAFETY: pages are initialised, and this is the only reference to them.
        self.is_unique()
            .then(|| unsafe { std::slice::from_raw_parts_mut(self.host_pointer(), self.bytes) })
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        // Under the lock, exactly one of several clones that are dropped at once is the last.
        let mut shelves = lock(&self.pool.0);
        let Some(mut pages) = self.pages.take() else { return };
        if Arc::get_mut(&mut pages).is_none() {
            return;
        }
        shelves.used -= pages.capacity();
        shelves.idle += pages.capacity();
        shelves.clock += 1;
        let (now, (class, _)) = (shelves.clock, shelves.class_of(pages.capacity()));
        shelves.classes[class].last_used = now;
        shelves.classes[class].idle.push(pages);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_holds_its_requests_and_wastes_one_step_at_most() {
        for bytes in (0..50_000).chain([1 << 20, (1 << 20) + 1, (1 << 33) - 1, (1 << 33) + 1]) {
            for steps in [HOST_STEPS, HEAP_STEPS] {
                let (class, capacity) = class_of(bytes, steps);
                assert!(capacity >= bytes && capacity <= bytes + bytes / steps + 72, "{bytes}");
                assert_eq!(class_of(capacity, steps), (class, capacity));
            }
        }
    }

    #[test]
    fn a_block_comes_back_when_its_last_clone_is_dropped() {
        let pool = Pool::default();
        let first = pool.allocate(1000).unwrap();
        let (address, clone) = (first.pointer(), first.clone());
        drop(first);
        let second = pool.allocate(1000).unwrap();
        assert_ne!(second.pointer(), address);
        drop(clone);
        assert_eq!(pool.allocate(990).unwrap().pointer(), address);
    }

    #[test]
    fn idle_blocks_are_kept_only_once_they_have_been_missed() {
        let pool = Pool::default();
        let held_after_a_round = || {
            [64, 100, 160].into_iter().for_each(|size| drop(pool.allocate(size << 20).unwrap()));
            lock(&pool.0).idle >> 20
        };
        assert_eq!(held_after_a_round(), 160);
        held_after_a_round();
        assert_eq!(held_after_a_round(), 64 + 104 + 160);
    }
}
