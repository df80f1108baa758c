//! What a thread is doing, for the message if it has to wait long for other ranks.

use std::cell::RefCell;
use std::sync::Arc;

thread_local! {
    static CURRENT: RefCell<Place> = RefCell::default();
}

/// Words that go on a sentence, such as "while loading kernels". A process on its own needs none.
#[derive(Clone, Default)]
pub(crate) struct Place(pub Option<Arc<str>>);

/// Goes back to the place before when it is dropped.
pub(crate) struct Visit(Option<Place>);

impl Place {
    pub fn new(is_needed: bool, words: impl FnOnce() -> String) -> Place {
        Place(is_needed.then(|| words().into()))
    }

    #[cfg(any(feature = "cuda", feature = "mpi"))]
    pub fn current() -> Place {
        CURRENT.try_with(|it| it.borrow().clone()).unwrap_or_default()
    }

    /// Ranks also meet at exit, when the thread's variables are gone.
    #[inline]
    pub fn enter(&self) -> Visit {
        Visit(self.0.as_ref().and_then(|_| CURRENT.try_with(|it| it.replace(self.clone())).ok()))
    }
}

impl Drop for Visit {
    #[inline]
    fn drop(&mut self) {
        if let Some(before) = self.0.take() {
            CURRENT.set(before);
        }
    }
}
