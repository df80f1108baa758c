//! The pass that inlines a function's calls, and replaces each derivative by the ops that compute it.

use crate::autodiff::Derivatives;
use crate::diagnostic::Result;
use crate::{Block, Builder, Checkpoint, Derivative, Function, Node, Op, Rule, TripCount, Value};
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

/// The front end, which holds the rules of helpers' gradients as source.
pub trait Rules {
    /// Appends a rule, for its node's arguments, results and their cotangents. It gives each argument's cotangent.
    fn pull_back(
        &mut self,
        build: &mut Builder,
        rule: &Rule,
        values: [&[Value]; 3],
    ) -> Result<Vec<Value>>;
}

/// `stand_ins` is that of the builder that made the function.
pub fn expand(mut function: Function, stand_ins: usize, rules: &mut dyn Rules) -> Result<Expanded> {
    let body = std::mem::take(&mut function.body);
    let mut build = Builder { function, stand_ins, ..Builder::default() };
    let mut pass = Expander::new(&mut build, rules);
    let body = pass.block(body)?;
    let Expander { zeros, replacements, .. } = pass;
    Ok(Expanded { function: Function { body, ..build.function }, zeros, replacements })
}

/// Expands a block whose derivatives have their sources in it. No other block may be open.
pub fn expand_block(build: &mut Builder, block: Block, rules: &mut dyn Rules) -> Result<Block> {
    let context = (build.site.clone(), build.mask);
    let block = Expander::new(build, rules).block(block);
    (build.site, build.mask) = context;
    block
}

struct Expander<'e> {
    /// It holds the new function so far, which is all that a derivative can depend on.
    build: &'e mut Builder,
    rules: &'e mut dyn Rules,
    derivatives: Derivatives,
    zeros: HashSet<Value>,
    replacements: HashMap<Value, Value>,
}

impl<'e> Expander<'e> {
    fn new(build: &'e mut Builder, rules: &'e mut dyn Rules) -> Self {
        let (derivatives, zeros, replacements) = Default::default();
        Expander { build, rules, derivatives, zeros, replacements }
    }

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
                if is_loop { self.derivatives.check_closed_loop(self.build) } else { Ok(()) }
            }
        }
    }

    fn inline(&mut self, call: &Node, Block { params, nodes, mut results }: Block) -> Result<()> {
        self.replace(&params, &call.inputs);
        if call
            .outputs
            .first()
            .is_some_and(|&it| self.build.attributes(it).checkpoint != Checkpoint::None)
        {
            return self.enclose(call, Block { params: Vec::new(), nodes, results });
        }
        nodes.into_iter().try_for_each(|node| self.node(node))?;
        self.update(&mut results);
        self.replace(&call.outputs, &results);
        Ok(())
    }

    /// A checkpointed call becomes a loop of one step. Its gradient then works the body out again, and
    /// no later pass can merge the two copies.
    fn enclose(&mut self, call: &Node, body: Block) -> Result<()> {
        let body = self.block(body)?;
        (self.build.site, self.build.mask) =
            (call.site.clone(), self.build.attributes(call.outputs[0]).mask);
        let starts = call.outputs.iter().map(|&it| self.build.zeros(&self.build.ty(it)));
        let starts = starts.collect::<Result<Vec<_>>>()?;
        let params = self.build.values_like(&starts)?;
        self.build.push(
            Op::Loop(TripCount::Fixed(1)),
            &starts,
            &call.outputs,
            vec![Block { params, ..body }],
        );
        Ok(())
    }

    fn differentiate(&mut self, node: &Node, derivative: &Derivative) -> Result<()> {
        let Some(&first) = node.outputs.first() else { return Ok(()) };
        (self.build.site, self.build.mask) = (node.site.clone(), self.build.attributes(first).mask);
        let found = self.derivatives.expand(self.build, self.rules, derivative, &node.inputs)?;
        for (&output, found) in node.outputs.iter().zip(found) {
            self.zeros.extend(found.is_none().then_some(output));
            let found = found.map_or_else(|| self.build.zeros(&self.build.ty(output)), Ok)?;
            self.replace(&[output], &[found]);
        }
        Ok(())
    }
}
