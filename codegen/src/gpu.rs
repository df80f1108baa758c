//! Compiles kernels to PTX, which NVIDIA's driver turns into machine code. It needs no part of CUDA.

use crate::ir::{Builder, Symbol};
use crate::{BATCH, Target, backend, math, nest, on_workers};
use axloom_core::gpu::{GpuCode, GpuKernel, Helper};
use axloom_core::kernel::Kernel;
use axloom_core::plan::{Access, Coord, Plan, Step};

/// The PTX of a plan's kernels, followed by that of the helpers that its other steps need.
pub fn compile(kernels: &[Kernel], plan: &Plan) -> Result<GpuCode, String> {
    let all = Described::new(kernels, plan)?;
    let modules = on_workers(all.kernels.len().div_ceil(BATCH), |module| {
        backend::lower_for_gpu(all.build(|kernel| kernel.module == module))?.assembly()
    })?;
    Ok(GpuCode { modules, kernels: all.described, helpers: all.helpers })
}

/// The same as one MLIR module, before any lowering.
pub fn mlir(kernels: &[Kernel], plan: &Plan) -> Result<String, String> {
    whole(kernels, plan, backend::mlir_text)
}

/// The same as one module of LLVM IR.
pub fn llvm(kernels: &[Kernel], plan: &Plan) -> Result<String, String> {
    whole(kernels, plan, |builder| Ok(backend::lower_for_gpu(builder)?.text()))
}

/// The same as one PTX module.
pub fn ptx(kernels: &[Kernel], plan: &Plan) -> Result<String, String> {
    whole(kernels, plan, |builder| backend::lower_for_gpu(builder)?.assembly())
}

fn whole(
    kernels: &[Kernel],
    plan: &Plan,
    text: fn(Builder) -> Result<String, String>,
) -> Result<String, String> {
    let all = Described::new(kernels, plan)?;
    Ok(on_workers(1, |_| text(all.build(|_| true)))?.concat())
}

/// For each kernel, whether a launch reads memory that breaks, at the end of a block or of an axis.
fn are_cut(plan: &Plan, kernels: usize) -> Vec<bool> {
    let wraps = |coord: &Coord| matches!(coord, Coord::Affine { wrap: true, .. });
    let breaks = |access: &Access| access.exchange.is_some() || access.coords.iter().any(wraps);
    let mut are_cut = vec![false; kernels];
    for step in plan.steps.iter().flat_map(Step::all) {
        if let Step::Kernel(launch) = step {
            are_cut[launch.kernel] |= launch.accesses.iter().any(breaks);
        }
    }
    are_cut
}

struct Described {
    kernels: Vec<Kernel>,
    described: Vec<GpuKernel>,
    helpers: Vec<Helper>,
}

impl Described {
    fn new(kernels: &[Kernel], plan: &Plan) -> Result<Described, String> {
        let helpers = Helper::all_for(plan);
        let mut meets_boxes = are_cut(plan, kernels.len());
        meets_boxes.extend(helpers.iter().map(|helper| helper.meets_boxes(plan)));
        let kernels: Vec<_> =
            kernels.iter().cloned().chain(helpers.iter().map(|helper| helper.kernel())).collect();
        let describe = |(index, kernel): (usize, _)| {
            nest::gpu::describe(kernel, index / BATCH, meets_boxes[index])
                .map_err(|why| format!("kernel {index} {why}"))
        };
        let described = kernels.iter().enumerate().map(describe).collect::<Result<_, _>>()?;
        Ok(Described { kernels, described, helpers })
    }

    fn build(&self, keep: impl Fn(&GpuKernel) -> bool) -> Builder {
        let builder = Builder::new(backend::gpu_context(), Target::GPU);
        let mut symbols = vec![Symbol::table(math::TURNS.0, math::TURNS.1)];
        for (index, (kernel, described)) in self.kernels.iter().zip(&self.described).enumerate() {
            if keep(described) {
                symbols.extend(nest::gpu::build(&builder, kernel, described, index));
            }
        }
        builder.gpu_module(symbols);
        builder
    }
}
