//! Code for GPUs: a plan's kernels, and the helpers that its other steps need.

use crate::Stage;
use axloom_codegen::gpu;
use axloom_core::gpu::GpuCode;
use axloom_core::kernel::Kernel;
use axloom_core::plan::Plan;
use axloom_passes::Planned;

pub fn compile(plan: &Plan, kernels: &[Kernel]) -> Result<GpuCode, String> {
    gpu::compile(kernels, plan)
}

pub fn dump(Planned { plan, kernels, .. }: &Planned, stage: Stage) -> Result<String, String> {
    let text = match stage {
        Stage::Mlir => gpu::mlir,
        Stage::Llvm => gpu::llvm,
        _ => gpu::ptx,
    };
    text(kernels, plan)
}
