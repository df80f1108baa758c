//! Cuts a step's box into sub-boxes in which every operand is strided, alike for CPUs and GPUs.

mod boxes;
mod copy;
mod launch;
mod library;

pub(crate) use boxes::{Grid, Point, SubBox, Tiling, each_point, extents_of};
pub(crate) use copy::{Copied, own_access};
pub(crate) use launch::{LaunchBoxes, Output, failed_check, outputs, table};
pub(crate) use library::{nth_point, strided_operands};
