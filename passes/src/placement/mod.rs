//! Chooses how every op is laid on the mesh.
//!
//! Each op has a variable for its strategy. A value with several consumers also has a hub layout,
//! and costs the way from its producer to the hub plus the ways from there to each consumer, so
//! that a move which consumers share is paid once.

mod assignments;
mod hints;
mod layouts;
mod pricer;
mod problem;
mod rule;
mod strategies;
mod strategy_sets;
mod survey;

pub use layouts::{LayoutId, Layouts};
pub use pricer::Pricer;
pub use problem::Search;
pub use strategies::Strategy;
pub use strategy_sets::StrategySet;

use crate::Target;
use crate::walk::PerValue;
use axloom_core::plan::AppliedRule;
use axloom_ir::Op;

/// Among plans that are about as fast, this makes the smaller one win. It is a share of the time
/// that a pass takes over a byte.
const LEAST_MEMORY_WEIGHT: f64 = 0.05;

/// How far to go for the sake of memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemoryPolicy {
    /// The price of holding a byte, in seconds.
    pub weight: f64,
    /// Whether each consumer fetches its own copy of a value, which then lives only briefly.
    pub refetch: bool,
}

impl MemoryPolicy {
    /// The seconds that each byte which is held counts for.
    pub fn holding(self, target: &Target) -> f64 {
        self.weight + LEAST_MEMORY_WEIGHT * target.byte_seconds
    }
}

/// What was chosen. Generated values have none of it.
pub struct Solution {
    pub layouts: Layouts,
    /// Where each value is when it is defined.
    pub layout: PerValue<Option<LayoutId>>,
    pub hub: PerValue<Option<LayoutId>>,
    /// For the node that defines each value, the form that it takes and how it runs.
    pub choice: PerValue<Option<(Op, Strategy)>>,
    /// Those of the function's results.
    pub results: Vec<LayoutId>,
    /// The rules whose choices it took.
    pub applied: Vec<AppliedRule>,
}
