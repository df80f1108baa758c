//! Internal to axloom: `.npy`, `.npz` and safetensors files, into and out of arrays.
//!
//! Files are written into a [`Staging`], and appear when the caller commits it. All the ranks of a
//! mesh read, save and commit together. The interface may change in any release.

#![forbid(unsafe_code)]

mod draft;
mod element;
mod foreign;
#[cfg(test)]
mod fuzz;
mod header;
mod npz;
mod open;
mod reader;
mod region;
mod safetensors;
mod staging;
#[cfg(test)]
mod tests;
mod transfer;
mod windows;
mod writer;

pub use draft::{commit, prepare_folder, save_trace};
pub use element::Stored;
pub use open::{Purpose, has_extension};
pub use reader::NpyReader;
pub use safetensors::{Safetensors, check_safetensors, save_host_safetensors, save_safetensors};
pub use staging::{Staging, abandon_all, cannot_write, is_same_file};
pub use writer::{save_array, save_host};

use axloom_runtime::{Error, ErrorKind};

fn file_error(message: String) -> Error {
    Error::new(ErrorKind::File, message)
}
