//! The global IR: a program over whole tensors, with its sizes bound and no devices yet.
//!
//! The front end builds a [`Function`] with a [`Builder`]. [`expand`] inlines its calls and expands
//! its derivatives, and [`tidy`] readies it for the planner or for the [`interpret`]er.
//!
//! This crate is internal to axloom. Its interface may change in any release.

#![forbid(unsafe_code)]

pub mod complex;
pub mod diagnostic;
pub mod interpret;
pub mod library;
pub mod real;

mod autodiff;
mod build;
mod decompose;
mod expand;
mod function;
mod halves;
mod liveness;
mod op;
mod outputs;
mod print;
mod tidy;
mod types;
mod verify;

pub use build::{Builder, MOST_OPERATIONS, index_dtype};
pub use decompose::decompose;
pub use expand::{Expanded, Rules, expand, expand_block};
pub use function::{Attributes, Block, Checkpoint, Function, Node, Port, Value, ValueInfo};
pub use halves::widen_halves;
pub use library::Library;
pub use op::{Derivative, Direction, Op, Reindex, Rule, TripCount};
pub use outputs::order_outputs;
pub use print::list;
pub use tidy::tidy;
pub use types::{Axes, Axis, Shape, TensorType, Types};
