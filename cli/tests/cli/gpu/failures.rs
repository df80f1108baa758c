//! Libraries that are missing or fail, and programs that do.

use super::{AXLOOM, MIX, RAMP, SMOOTH, WALK};
use crate::{Folder, assert_fails, finish};

#[test]
fn what_is_missing_is_named() {
    let mix = format!("{MIX} --size x=7,y=5 --mesh a=2");
    for (library, words) in [
        ("cuda", "needs NVIDIA's driver, and cannot load libcuda.so.1"),
        ("cufft", "needs cuFFT, and cannot load libcufft.so.12 or"),
        ("cublas", "needs cuBLAS, and cannot load libcublas.so.13 or"),
        ("nccl", "needs NCCL, and cannot load libnccl.so.2"),
    ] {
        let folder = Folder::with_gpus(&[&format!("lib{library}")]);
        assert_fails(&mut folder.run_on(2, &mix), 1, words);
        assert!(folder.files_in("gpu").is_empty());
        let (report, _) = finish(&mut folder.on_gpus(1, AXLOOM, "doctor"), 0);
        assert!(report.contains("NO  cuda") && report.contains(words), "{report}");
        // A program needs only the libraries that it uses, and a dump none.
        finish(&mut folder.run_on(1, &format!("{RAMP} --in start=0")), (library == "cuda").into());
        let (ptx, _) =
            finish(&mut folder.on_gpus(0, AXLOOM, &format!("dump {RAMP} --stage ptx")), 0);
        assert!(ptx.contains(".visible .entry axloom_kernel_0_"), "{ptx}");
    }
    let folder = Folder::with_gpus(&[]);
    assert!(finish(&mut folder.on_gpus(1, AXLOOM, "doctor"), 0).0.contains("ok  cuda"));
    assert_fails(&mut folder.run_on(0, &mix), 1, "finds no GPU");
    assert_fails(folder.run_on(1, &mix).env("AXLOOM_NCCL", "yes"), 1, "AXLOOM_NCCL is `yes`");
    let huge = "p.axl --fn ramp --size x=2e9 --in start=0";
    assert_fails(&mut folder.run_on(1, huge), 1, "and the GPU has 1.0 GiB for them");
}

#[test]
fn a_failed_check_ends_an_endless_loop_as_on_the_cpu() {
    let folder = Folder::with_gpus(&[]);
    let (_, on_cpu) = finish(&mut folder.axloom(&format!("run {WALK} --out cpu")), 1);
    assert!(on_cpu.contains("gpu.axl:"), "{on_cpu}");
    assert_eq!(finish(&mut folder.run_on(2, WALK), 1).1, on_cpu);
    assert!(folder.files_in("gpu").is_empty());
}

#[test]
fn a_wait_after_each_launch_names_the_kernel_with_a_bad_access() {
    let folder = Folder::with_gpus(&[]);
    for (setting, words) in [
        ("", "help: with AXLOOM_CUDA_SYNC=1"),
        ("1", "in axloom_kernel_1_points, for the kernel at gpu.axl:31"),
    ] {
        let mut run = folder.run_on(1, SMOOTH);
        run.env("AXLOOM_EMULATOR_FAILS", "axloom_kernel_1_points").env("AXLOOM_CUDA_SYNC", setting);
        assert_fails(&mut run, 1, words);
    }
}

#[test]
fn only_libraries_that_the_driver_can_run_are_taken() {
    let (new, old) = (["libcufft.so.12", "libcublas.so.13"], ["libcufft.so.11", "libcublas.so.12"]);
    for (driver, missing, refusal) in [
        ("13000", old, None),
        ("13000", new, None),
        ("12010", new, None),
        ("12090", old, Some("cannot load libcufft.so.11;")),
        ("12000", new, Some("is for CUDA 12.0, and axloom needs 12.1")),
    ] {
        let folder = Folder::with_gpus(&missing);
        let mut run = folder.run_on(1, &format!("{MIX} --size x=7,y=5"));
        let (_, message) =
            finish(run.env("AXLOOM_EMULATOR_CUDA", driver), refusal.is_some().into());
        assert!(message.contains(refusal.unwrap_or_default()), "{message}");
    }
}

#[test]
fn any_status_of_any_library_is_an_error_and_leaves_no_gpu_waiting() {
    let folder = Folder::with_gpus(&[]);
    let run = |part| {
        let mut run = folder.run_on(6, &format!("{MIX} --size x=9,y=7 --mesh a=3,b=2"));
        let (_, message) = finish(run.env("AXLOOM_EMULATOR_FAILS", part), 1);
        assert!(folder.files_in("gpu").is_empty());
        message
    };
    #[rustfmt::skip]
    let functions = [
        "cuInit", "cuEventRecord", "cuLaunchKernel", "cuStreamQuery", "cuStreamWaitEvent",
        "cufftMakePlanMany64", "cufftExecD2Z", "cublasGemmStridedBatchedEx_64",
        "ncclCommInitRank", "ncclCommSplit", "ncclRecv", "ncclAllGather",
    ];
    for function in functions {
        let message = run(function);
        assert!(message.contains(&format!("{function} failed with status 1234")), "{message}");
    }
    assert!(run("network").contains("a transfer of NCCL's failed with status 6"));
}

#[cfg(feature = "mpi")]
#[test]
fn a_failure_on_one_rank_ends_the_job_with_its_error() {
    let folder = Folder::with_gpus(&[]);
    let walk = format!("$0 run {WALK} --backend cuda --out gpu");
    for (setting, words) in [
        ("", "index 7 is out of range for axis `pair`"),
        (
            "AXLOOM_EMULATED_GPUS=$((1 - OMPI_COMM_WORLD_RANK))",
            "on rank 1: NVIDIA's driver finds no GPU",
        ),
        ("AXLOOM_EMULATED_GPUS=1", "2 ranks have 1 between them"),
    ] {
        assert_fails(&mut folder.on_ranks(2, &format!("exec env {setting} {walk}")), 1, words);
    }
}

#[cfg(feature = "mpi")]
#[test]
fn a_rank_whose_peers_would_wait_for_ever_aborts_the_job() {
    let folder = Folder::with_gpus(&[]);
    let mix = format!("$0 run {MIX} --size x=9,y=7 --mesh a=3,b=2 --backend cuda --out gpu");
    for part in ["ncclCommSplit", "ncclSend", "cuStreamQuery", "network"] {
        let setting =
            format!("$(test $OMPI_COMM_WORLD_RANK = 1 && echo AXLOOM_EMULATOR_FAILS={part})");
        let cause = if part == "network" { "a transfer of NCCL's" } else { part };
        let job = &mut folder.on_ranks(6, &format!("exec env {setting} {mix}"));
        assert_fails(job, 1, &format!("on rank 1: {cause} failed"));
        assert!(folder.files_in("gpu").is_empty());
    }
}
