//! The Rust interface, as a user's crate sees it. It is one binary, as under `jit` it links LLVM.

mod arrays;
mod calls;
#[cfg(feature = "jit")]
mod examples;
#[cfg(feature = "cuda")]
mod gpu;
#[cfg(feature = "jit")]
mod jit;
#[cfg(feature = "jit")]
mod loaded;
#[cfg(feature = "mpi")]
mod mpi;
mod narrow;
mod output;
mod safetensors;

use axloom::{Error, ErrorKind, Mesh};
use std::fmt::Debug;

fn mesh() -> Mesh {
    Mesh::new([("a", 2), ("b", 3)]).unwrap()
}

#[track_caller]
fn assert_refused<T: Debug>(outcome: Result<T, Error>, kind: ErrorKind, words: &[&str]) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{error}");
}
