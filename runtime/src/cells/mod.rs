//! Cuts a step's box into cells in which every operand is strided, alike for CPUs and GPUs.

mod boxes;
mod copy;
mod launch;
mod library;

pub(crate) use boxes::{Grid, Patch, Point, Tiling, each_point, extents_of};
pub(crate) use copy::{Copied, own_access};
pub(crate) use launch::{Cells, Output, failed_check, outputs};
pub(crate) use library::strided_operands;
