//! How many launches a program takes, and what the libraries are given.

use crate::{Folder, finish};
use std::fs;

const SPLIT: &str = "--latency 0 --bandwidth 1e13";
const PROGRAM: &str = "\
mesh a, b;
const STEPS = 2;

#[axis_resources(x = a, y = b)]
pub fn heat() -> (values: f64[x, y, z]) {
    let mut u = sin((index(x) + 3 * index(y) * index(z)) as f64);
    for step in 0..STEPS {
        u = roll(u, x = 1) + roll(u, x = -1) + roll(u, y = 1) - roll(u, y = -1) + roll(u, z = 1);
    }
    u
}

/// Its modes have no symmetry, which cuFFT can't be given.
pub fn reals() -> (values: f64[x @ a, y @ b, z]) {
    let field = shard(sin((index(x) + 3 * index(y) * index(z)) as f64), x @ a, y @ b, z @ ());
    let twist = complex(cos(freq(x) as f64 + 1.0), (freq(y) * freq(y) + rfreq(z)) as f64);
    irfft(rfft(field, x, y, z) * twist, x, y, z)
}

/// No order of `projected` has evenly spaced matrices for its batch and heads.
pub fn scores(h: f64[batch, seq, d], w: f64[d, part, head, e]) -> (values: f64[batch, head, seq, past]) {
    axis past = size(seq);
    let projected = dot(h, w, d);
    dot(projected[part = 0], rename(projected[part = 1], seq -> past), e)
}

pub fn operands() -> (h: f64[batch, seq, d], w: f64[d, part, head, e]) {
    (
        sin((index(batch) + index(seq) * index(d)) as f64),
        cos((index(part) + 2 * index(head) + index(e) * index(d)) as f64),
    )
}
";

impl Folder {
    fn with_program() -> Folder {
        let folder = Folder::with_gpus(&[]);
        fs::write(folder.path("more.axl"), PROGRAM).unwrap();
        folder
    }

    fn calls(&self, start: &str) -> usize {
        self.journals()[0].lines().filter(|line| line.starts_with(start)).count()
    }
}

#[test]
fn a_solve_takes_as_many_launches_on_64_gpus_as_on_8() {
    let folder = Folder::with_gpus(&[]);
    let launches = [(8, "a=2,b=4"), (64, "a=8,b=8")].map(|(gpus, mesh)| {
        let words = format!("spectral.axl --fn poisson --size x=2048,y=2048,z=2048 --mesh {mesh}");
        finish(folder.dry_run(gpus, 1 << 40, &words).env("AXLOOM_SLICE_BYTES", "1e15"), 0);
        folder.calls(&format!("- gpu {} runs", gpus - 1))
    });
    assert_eq!(launches[0], launches[1]);
}

#[test]
fn a_stencil_step_takes_four_launches_at_most() {
    let folder = Folder::with_program();
    let [two, three] = [2, 3].map(|steps| {
        let words =
            format!("more.axl --fn heat --size x=16,y=40,z=6 --const STEPS={steps} {SPLIT}");
        finish(&mut folder.run_on(8, &format!("{words} --mesh a=2,b=4")), 0);
        folder.assert_right(&words, &["values"]);
        folder.calls("- gpu 5 runs")
    });
    assert!((3..=4).contains(&(three - two)), "{two} and {three}");
}

#[test]
fn a_slice_travels_while_the_one_before_it_is_transformed() {
    let folder = Folder::with_program();
    let words = format!("more.axl --fn reals --size x=12,y=10,z=50 {SPLIT}");
    finish(folder.run_on(3, &format!("{words} --mesh a=3")).env("AXLOOM_SLICE_BYTES", "4000"), 0);
    folder.assert_right(&words, &["values"]);
    let journal = &folder.journals()[0];
    let groups =
        Vec::from_iter(journal.split("ncclGroupStart").filter(|it| it.contains("ncclSend")));
    let is_hidden =
        |group: &&&str| group.split("cuStreamWaitEvent").next().unwrap().contains("cufftExec");
    assert!(groups.len() == 4 && groups.iter().filter(is_hidden).count() >= 2, "{journal}");
}

#[test]
fn cufft_gets_no_plan_of_several_axes_with_its_batch_inside() {
    let folder = Folder::with_program();
    for (sizes, lengths) in [("x=4,y=5,z=6", "[4, 5, 6]"), ("x=3,y=2,z=7", "[3, 2, 7]")] {
        let words = format!("more.axl --fn reals --size {sizes}");
        finish(&mut folder.run_on(1, &words), 0);
        folder.assert_right(&words, &["values"]);
        assert_eq!(folder.calls(&format!("- 1 of {lengths} with strides 1 and 1")), 2);
        assert_eq!(folder.calls("cufftExec"), 2);
    }
}

#[test]
fn matrices_that_are_not_evenly_spaced_are_listed_and_not_copied() {
    let folder = Folder::with_program();
    folder.succeeds(
        "run more.axl --fn operands --size batch=3,seq=16,d=8,part=2,head=2,e=8 --out in",
    );
    let words = "more.axl --fn scores --in h=in/h.npy --in w=in/w.npy";
    finish(&mut folder.run_on(1, words), 0);
    folder.assert_right(words, &["values"]);
    assert_eq!([folder.calls("cublasGemmBatchedEx"), folder.calls("cuLaunchKernel")], [1, 0]);
}
