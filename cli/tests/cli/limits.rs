//! Runs under the limits that a machine sets on a process.

use super::*;

#[test]
fn an_fft_whose_tables_pass_a_memory_cap_is_refused() {
    let folder = Folder::new();
    let source = "pub fn f(k: u64[]) -> f32[] { sum(abs(fft(normal::<f32>(k, x), x)), x) }";
    fs::write(folder.path("f.axl"), source).unwrap();
    folder.succeeds("build f.axl --size x=4194301 -o f");
    // The tensors take 34 MB, and the tables of this prime length ten times as much.
    let mut capped = folder.command("sh", "-c");
    capped.arg("ulimit -v 250000; exec ./f --in k=1 --out result");
    assert_fails(&mut capped, 1, "out of memory: the tables of an FFT of 4194301 points");
}

/// The size of a slice follows the number of cores that a rank has.
#[cfg(feature = "mpi")]
#[test]
fn the_slices_of_an_exchange_change_no_bit_of_a_sum() {
    let folder = Folder::new();
    let source = "mesh a;
        pub fn f(k: u64[]) -> f64[y] {
            let t = shard(cumsum(uniform::<f64>(k, y, x), y), x @ a);
            sum(exp(sin(flip(t, x) * t)), x)
        }";
    fs::write(folder.path("f.axl"), source).unwrap();
    let [sliced, whole] = ["1000", "1000000000"].map(|bytes| {
        let run = "exec $0 run f.axl --mesh a=2 --size y=64,x=40000 --in k=1 --out sums";
        finish(folder.job(2, run).env("AXLOOM_SLICE_BYTES", bytes), 0);
        folder.values("sums/out0.npy")
    });
    assert_eq!(sliced, whole);
}
