//! What the caller asks of the planner.

use crate::Target;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    pub target: Target,
    /// The most bytes of tensor storage that a device may hold.
    pub memory_limit: Option<u64>,
    /// Rewrites to leave out, by name, to measure what they are worth.
    pub without: Vec<String>,
    /// A seed by which most ops take a random strategy, whatever it costs, and every rule applies. Tests reach with it, on
    /// small tensors, the plans that only large ones would get.
    pub random_plan: Option<u64>,
}

impl Options {
    pub(crate) fn allows(&self, rewrite: &str) -> bool {
        !self.without.iter().any(|name| name == rewrite)
    }
}
