//! The strategies and the prices of ops that are not in the program yet.

use super::hints::Hints;
use super::rule::{Frame, Input, Rule};
use super::strategy_sets::{StrategySet, StrategySets};
use super::{LayoutId, Layouts};
use crate::rewrite::Form;
use axloom_ir::{Axis, Op, TensorType};
use std::rc::Rc;

pub struct Pricer {
    hints: Hints,
    sets: StrategySets,
}

impl Pricer {
    pub fn new(form: &Form, layouts: Layouts) -> Pricer {
        Pricer { hints: Hints::new(form), sets: StrategySets::new(layouts) }
    }

    pub fn into_layouts(self) -> Layouts {
        self.sets.layouts
    }

    /// It takes each input's type, and whether that input is generated.
    pub fn of_op(
        &mut self,
        op: &Op,
        inputs: &[(&TensorType, bool)],
        output: &TensorType,
    ) -> Rc<StrategySet> {
        let frames =
            Vec::from_iter(inputs.iter().map(|(ty, _)| Frame::from_elem(None, ty.shape.rank())));
        let inputs = inputs.iter().zip(&frames).map(|(&(ty, is_generated), frame)| Input {
            ty,
            frame,
            range: None,
            is_generated,
            may_be_partial: false,
        });
        self.sets.of(&Rule::of(op, &Vec::from_iter(inputs), output, &self.hints))
    }

    /// For a light map of whole lines along an axis.
    pub fn of_lines(
        &mut self,
        axis: &Axis,
        input: &TensorType,
        output: &TensorType,
    ) -> Rc<StrategySet> {
        self.sets.of(&Rule::of_lines(axis, input, output, &self.hints))
    }

    /// The layouts that spread a value over as many devices as it can fill.
    pub fn spread(&mut self, ty: &TensorType) -> Vec<LayoutId> {
        let all = self.sets.of(&Rule::identity(ty, &self.hints));
        let elements = |layout: LayoutId| self.sets.layouts.elements(layout);
        let layouts = all.strategies.iter().map(|strategy| strategy.output);
        let least = layouts.clone().map(elements).fold(f64::INFINITY, f64::min);
        layouts.filter(|&layout| elements(layout) < 1.5 * least).collect()
    }

    pub fn distance(&mut self, from: LayoutId, to: LayoutId, bytes: usize) -> f64 {
        self.sets.layouts.distance(from, to, bytes)
    }
}
