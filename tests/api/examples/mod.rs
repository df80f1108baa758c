//! The programs of the examples that need the JIT, at small sizes.

mod gpt2;
mod nas;
mod nbody;
mod training;
mod turbulence;

use axloom::{Mesh, Options};

fn mesh(a: usize, b: usize) -> Mesh {
    Mesh::new([("a", a), ("b", b)]).unwrap()
}

fn sized(sizes: &[(&str, usize)]) -> Options {
    sizes.iter().fold(Options::new(), |options, &(axis, size)| options.size(axis, size))
}

fn cube(side: usize) -> Options {
    sized(&[("x", side), ("y", side), ("z", side)])
}

#[track_caller]
fn assert_near(got: impl Into<f64>, expected: impl Into<f64>, tolerance: f64) {
    let (got, expected) = (got.into(), expected.into());
    assert!((got / expected - 1.0).abs() <= tolerance, "{got}, where {expected} is expected");
}
