//! Chooses how every op is laid on the mesh.
//!
//! Each op has a variable for its strategy. A value with several consumers also has a hub layout,
//! and costs the way from its producer to the hub plus the ways from there to each consumer, so
//! that a move which consumers share is paid once.

mod assignments;
mod layouts;
mod problem;
mod rule;
mod strategies;
mod strategy_sets;

pub use layouts::{LayoutId, Layouts};
pub use problem::Search;
pub use strategies::Strategy;

use crate::walk::PerValue;
use axloom_ir::Op;

/// How far to go for the sake of memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemoryPolicy {
    /// The price of holding a byte, in seconds.
    pub weight: f64,
    /// Whether each consumer fetches its own copy of a value, which then lives only briefly.
    pub refetch: bool,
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
}
