//! `println!`, `assert!` and `emit!` as ops, and the pass that keeps them in order.
//!
//! Each takes a `bool` from the one before it, and the last one's is a result. So no pass can drop,
//! merge, hoist or swap them, though none knows that they have effects.

use crate::diagnostic::Result;
use crate::interpret::Tensor;
use crate::library::{AxisRole, Member};
use crate::{Axis, Block, Builder, Function, Library, Node, Op, Port, TensorType, Types, Value};
use axloom_core::DType;
use axloom_core::plan::{Output, Routine, Work};

impl Member for Output {
    fn name(&self) -> &'static str {
        Output::name(self)
    }

    fn axes(&self) -> &[Axis] {
        &[]
    }

    fn results(&self, _: &[&TensorType]) -> std::result::Result<Option<Types>, String> {
        Ok(Some([TensorType::scalar(DType::Bool)].into()))
    }

    fn axis_role(&self) -> AxisRole {
        AxisRole::Whole
    }

    fn work(&self, _: &[&TensorType]) -> Work {
        Work::Operations(1)
    }

    fn routine(&self, _: &dyn Fn(&Axis) -> usize) -> Routine {
        Routine::Output(self.clone())
    }

    fn evaluate(&self, _: &[&Tensor], _: &mut [Tensor]) -> std::result::Result<(), String> {
        Err("internal error: an output is not a function of its values".to_owned())
    }
}

impl Builder {
    /// Appends an output, which [`order_outputs`] will chain to the others.
    pub fn output(&mut self, output: Output, values: &[Value]) -> Result<()> {
        self.emit(Op::Library(Library::Output(Box::new(output))), values).map(drop)
    }
}

impl Node {
    /// Whether it is an output, or has one inside.
    pub fn has_output(&self) -> bool {
        self.op.as_output().is_some()
            || self.blocks.iter().flat_map(|block| &block.nodes).any(Node::has_output)
    }
}

/// Takes a function that has no calls or derivatives left.
pub fn order_outputs(mut function: Function) -> Result<Function> {
    let Some(first) = function.body.nodes.iter().find(|node| node.has_output()) else {
        return Ok(function);
    };
    let site = first.site.clone();
    function.results.push(Port {
        name: String::new(),
        axes: Vec::new(),
        donated: false,
        site: site.clone(),
    });
    let (mut body, stand_ins) = (std::mem::take(&mut function.body), function.values.len());
    let mut build = Builder { function, stand_ins, site, ..Builder::new(false) };
    let start = build.int(DType::Bool, 1)?;
    chain(&mut build.function, &mut body, start);
    body.nodes.splice(..0, build.close(Vec::new()).nodes);
    Ok(Function { body, ..build.function })
}

fn chain(function: &mut Function, block: &mut Block, mut order: Value) {
    for node in block.nodes.iter_mut().filter(|node| node.has_output()) {
        let mut new = || function.new_value(TensorType::scalar(DType::Bool));
        match &mut node.blocks[..] {
            [] => node.inputs.insert(0, order),
            [body] => {
                let param = new();
                node.outputs.push(new());
                node.inputs.push(order);
                body.params.push(param);
                chain(function, body, param);
            }
            sides => {
                node.outputs.push(new());
                sides.iter_mut().for_each(|side| chain(function, side, order));
            }
        }
        order = node.outputs[node.outputs.len() - 1];
    }
    block.results.push(order);
}
