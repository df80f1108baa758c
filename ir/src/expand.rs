//! The pass that inlines a function's calls, and replaces each derivative by the ops that compute it.

use crate::autodiff::Derivatives;
use crate::diagnostic::Result;
use crate::{Block, Builder, Derivative, Function, Node, Op, Value};
use std::collections::{HashMap, HashSet};

/// A function without calls or derivatives. Its values have the numbers that they had.
pub struct Expanded {
    pub function: Function,
    /// The outputs of derivatives that are zero because nothing leads from a source to a result.
    pub zeros: HashSet<Value>,
    replacements: HashMap<Value, Value>,
}

impl Expanded {
    /// What stands for a value of the old function.
    pub fn replacement(&self, value: Value) -> Value {
        self.replacements.get(&value).copied().unwrap_or(value)
    }
}

/// `stand_ins` is that of the builder that made the function.
pub fn expand(mut function: Function, stand_ins: usize) -> Result<Expanded> {
    let body = std::mem::take(&mut function.body);
    let build = Builder { function, stand_ins, ..Builder::default() };
    let mut pass = Expander { build, ..Expander::default() };
    let body = pass.block(body)?;
    let Expander { build, zeros, replacements, .. } = pass;
    Ok(Expanded { function: Function { body, ..build.function }, zeros, replacements })
}

#[derive(Default)]
struct Expander {
    /// It holds the new function so far, which is all that a derivative can depend on.
    build: Builder,
    derivatives: Derivatives,
    zeros: HashSet<Value>,
    replacements: HashMap<Value, Value>,
}

impl Expander {
    fn block(&mut self, Block { params, nodes, mut results }: Block) -> Result<Block> {
        self.update_masks(&params);
        self.build.enter(Block { params, ..Block::default() });
        nodes.into_iter().try_for_each(|node| self.node(node))?;
        self.update(&mut results);
        Ok(self.build.close(results))
    }

    fn update(&self, values: &mut [Value]) {
        values.iter_mut().for_each(|value| *value = *self.replacements.get(value).unwrap_or(value));
    }

    fn update_masks(&mut self, values: &[Value]) {
        for &value in values {
            let mask = &mut self.build.attributes_mut(value).mask;
            *mask = mask.map(|mask| *self.replacements.get(&mask).unwrap_or(&mask));
        }
    }

    fn replace(&mut self, old: &[Value], new: &[Value]) {
        for (&old, &new) in old.iter().zip(new) {
            self.replacements.insert(old, new);
            let values = &mut self.build.function.values;
            if values[new.0 as usize].name.is_none() {
                values[new.0 as usize].name = values[old.0 as usize].name.take();
            }
        }
    }

    fn node(&mut self, mut node: Node) -> Result<()> {
        self.update(&mut node.inputs);
        self.update_masks(&node.outputs);
        let mut blocks = std::mem::take(&mut node.blocks).into_iter();
        match &node.op {
            Op::Call(name) => {
                blocks.try_for_each(|body| self.inline(&node, body)).map_err(|error| {
                    error
                        .map(|fault| fault.in_call(format!("in `{name}`, called at {}", node.site)))
                })
            }
            Op::Derivative(derivative) => {
                self.differentiate(&node, derivative).map_err(|error| error.at(derivative.span))
            }
            op => {
                let is_loop = matches!(op, Op::Loop(_));
                node.blocks = blocks.map(|block| self.block(block)).collect::<Result<_>>()?;
                self.build.nodes().push(node);
                if is_loop { self.derivatives.check_closed_loop(&self.build) } else { Ok(()) }
            }
        }
    }

    fn inline(&mut self, call: &Node, Block { params, nodes, mut results }: Block) -> Result<()> {
        self.replace(&params, &call.inputs);
        nodes.into_iter().try_for_each(|node| self.node(node))?;
        self.update(&mut results);
        self.replace(&call.outputs, &results);
        Ok(())
    }

    fn differentiate(&mut self, node: &Node, derivative: &Derivative) -> Result<()> {
        let Some(&first) = node.outputs.first() else { return Ok(()) };
        (self.build.site, self.build.mask) = (node.site.clone(), self.build.attributes(first).mask);
        let found = self.derivatives.expand(&mut self.build, derivative, &node.inputs)?;
        for (&output, found) in node.outputs.iter().zip(found) {
            self.zeros.extend(found.is_none().then_some(output));
            let found = found.map_or_else(|| self.build.zeros(&self.build.ty(output)), Ok)?;
            self.replace(&[output], &[found]);
        }
        Ok(())
    }
}
