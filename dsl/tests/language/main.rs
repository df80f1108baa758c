//! The language from its text to its values, through the reference interpreter.

mod errors;
mod fuzz;
mod generic;
mod gradients;
mod limits;
mod sources;
mod support;
mod values;
mod warnings;
