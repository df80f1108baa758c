//! The orders in which cuFFT takes a transform without a copy on each side.

use super::Order;
use crate::placement::Solution;
use crate::walk;
use axloom_core::Platform;
use axloom_core::gpu::suits_cufft;
use axloom_core::plan::FftKind;
use axloom_ir::{Axis, Function, Value};
use rustc_hash::FxHashMap;

/// 1-D transforms with no move between them, which will be one step.
#[derive(Default)]
pub struct Run {
    axes: Order,
    real: Option<Axis>,
}

impl Run {
    pub fn suits(&self, order: &[&Axis]) -> bool {
        suits_cufft(order, &Vec::from_iter(&self.axes), self.real.as_ref().as_ref())
    }

    /// The same order, but with the transformed axes innermost.
    pub fn innermost(&self, mut order: Order) -> Order {
        order.sort_by_key(|axis| (self.axes.contains(axis), Some(axis) == self.real.as_ref()));
        order
    }
}

/// The runs of a program for GPUs. A CPU takes its lines in any order.
#[derive(Default)]
pub struct Runs {
    all: Vec<Run>,
    of_values: FxHashMap<Value, usize>,
}

impl Runs {
    pub fn new(function: &Function, solution: &Solution) -> Runs {
        let mut runs = Runs::default();
        if solution.layouts.target.platform != Platform::Gpus {
            return runs;
        }
        for (node, _) in walk::nodes(function) {
            let (Some(fft), Some((_, strategy))) =
                (node.op.as_fft(), &solution.choice[node.outputs[0]])
            else {
                continue;
            };
            let stays = solution.layout[node.inputs[0]] == Some(strategy.inputs[0]);
            let goes_on = |&run: &usize| stays && !runs.all[run].axes.contains(&fft.axis);
            let run =
                runs.of_values.get(&node.inputs[0]).copied().filter(goes_on).unwrap_or_else(|| {
                    runs.all.push(Run::default());
                    runs.all.len() - 1
                });
            runs.all[run].axes.push(fft.axis.clone());
            if matches!(fft.kind, FftKind::RealForward | FftKind::RealInverse) {
                runs.all[run].real = Some(fft.axis.clone());
            }
            runs.of_values.insert(node.outputs[0], run);
        }
        runs
    }

    /// The run that defines a value.
    pub fn of(&self, value: Value) -> Option<&Run> {
        self.of_values.get(&value).map(|&run| &self.all[run])
    }
}
