//! The reference interpreter: the global IR, run with plain loops on one thread.
//!
//! It is there to check the compiled path, and so shares no arithmetic with it. Every op computes
//! in `f64` or `i128`, sums included, and rounds to its dtype once.

pub(crate) mod arithmetic;
pub(crate) mod dft;
mod lifetimes;
pub(crate) mod ops;
mod tensor;
#[cfg(test)]
mod tests;

use crate::{Axis, Block, Function, Node, Op, Port, TripCount, Value};
use axloom_core::plan::{Output, Site};
use axloom_core::{HostTensor, Scalar};
use lifetimes::Lifetimes;
use std::rc::Rc;
pub use tensor::Tensor;
pub(crate) use tensor::walk;

/// What leaves a function while it runs.
#[derive(Debug, PartialEq)]
pub enum Event {
    Line(String),
    Emitted { name: String, tensor: HostTensor, is_last: bool },
}

/// Runs a verified function. Arguments and results have the axis order of their ports.
pub fn run(function: &Function, arguments: &[HostTensor]) -> Result<Vec<HostTensor>, String> {
    run_with(function, arguments, &mut |_| Ok(()))
}

/// As [`run`], for a caller that takes what is printed and emitted.
pub fn run_with(
    function: &Function,
    arguments: &[HostTensor],
    receive: &mut dyn FnMut(Event) -> Result<(), String>,
) -> Result<Vec<HostTensor>, String> {
    if arguments.len() != function.params.len() {
        let (name, wanted, given) = (&function.name, function.params.len(), arguments.len());
        return Err(format!("`{name}` takes {wanted} tensors, and was given {given}"));
    }
    let body = &function.body;
    let arguments = (function.params.iter().zip(&body.params).zip(arguments))
        .map(|((port, &value), host)| Tensor::import(host, port, function.ty(value)).map(Rc::new))
        .collect::<Result<_, _>>()?;
    let mut machine = Machine { function, slots: vec![None; function.values.len()], receive };
    let results = machine.block(body, &Lifetimes::of(body), arguments)?;
    let results = results.into_iter().zip(&function.results).filter(|(_, port)| !port.is_order());
    results.map(|(tensor, port)| tensor.export(port)).collect()
}

type Tensors = Vec<Rc<Tensor>>;

struct Machine<'a> {
    function: &'a Function,
    /// By value; filled from its definition to its last use.
    slots: Vec<Option<Rc<Tensor>>>,
    receive: &'a mut dyn FnMut(Event) -> Result<(), String>,
}

impl Machine<'_> {
    fn block(
        &mut self,
        block: &Block,
        lifetimes: &Lifetimes,
        arguments: Tensors,
    ) -> Result<Tensors, String> {
        self.define(&block.params, arguments);
        for (node, life) in block.nodes.iter().zip(&lifetimes.nodes) {
            let outputs = self.node(node, &life.blocks)?;
            self.define(&node.outputs, outputs);
            self.free(&life.ending);
        }
        let results = self.read(&block.results)?;
        self.free(&lifetimes.ending);
        Ok(results)
    }

    fn node(&mut self, node: &Node, lifetimes: &[Lifetimes]) -> Result<Tensors, String> {
        let mut inputs = self.read(&node.inputs)?;
        match &node.op {
            Op::Loop(trip_count) => {
                let mut done = 0;
                while match trip_count {
                    TripCount::Fixed(count) => done < *count,
                    TripCount::While | TripCount::Counted(_) => inputs[0].get(0).holds(),
                } {
                    inputs = self.block(&node.blocks[0], &lifetimes[0], inputs)?;
                    done += 1;
                }
                Ok(inputs)
            }
            Op::Branch => {
                let side = usize::from(!inputs[0].get(0).holds());
                self.block(&node.blocks[side], &lifetimes[side], Vec::new())
            }
            Op::Call(_) => self.block(&node.blocks[0], &lifetimes[0], inputs),
            Op::Shard(_) => Ok(inputs),
            op if let Some(output) = op.as_output() => {
                self.output(output, &inputs.split_off(1), &node.site).map(|()| inputs)
            }
            _ => {
                let inputs: Vec<&Tensor> = inputs.iter().map(Rc::as_ref).collect();
                let zeros =
                    node.outputs.iter().map(|&output| Tensor::zeros(self.function.ty(output)));
                let zeros: Result<Vec<Tensor>, String> = zeros.collect();
                let mut outputs = zeros.map_err(|why| format!("{why}, at {}", node.site))?;
                ops::evaluate(node, &inputs, &mut outputs)?;
                outputs.iter_mut().for_each(Tensor::round);
                Ok(outputs.into_iter().map(Rc::new).collect())
            }
        }
    }

    fn output(
        &mut self,
        output: &Output,
        values: &[Rc<Tensor>],
        site: &Site,
    ) -> Result<(), String> {
        let export = |tensor: &Rc<Tensor>, axes: &[String]| {
            let axes = axes.iter().map(|axis| (Axis::new(axis), None)).collect();
            tensor.export(&Port { name: String::new(), axes, donated: false, site: site.clone() })
        };
        if let Output::Emit { name, axes, is_last } = output {
            let (name, tensor) = (name.clone(), export(&values[0], axes)?);
            return (self.receive)(Event::Emitted { name, tensor, is_last: *is_last });
        }
        let scalars = values
            .iter()
            .map(|it| export(it, &[]).map(|it| Scalar::from_bytes(it.dtype, &it.bytes)));
        let text = output.text(&scalars.collect::<Result<Vec<_>, _>>()?, site);
        if let Output::Fail(_) = output { Err(text) } else { (self.receive)(Event::Line(text)) }
    }

    fn read(&self, values: &[Value]) -> Result<Tensors, String> {
        let one = |value: &Value| {
            let tensor = self.slots[value.0 as usize].clone();
            tensor.ok_or_else(|| format!("internal error: {value:?} is used before it is defined"))
        };
        values.iter().map(one).collect()
    }

    fn define(&mut self, values: &[Value], tensors: Tensors) {
        for (value, tensor) in values.iter().zip(tensors) {
            self.slots[value.0 as usize] = Some(tensor);
        }
    }

    fn free(&mut self, values: &[Value]) {
        values.iter().for_each(|value| self.slots[value.0 as usize] = None);
    }
}
