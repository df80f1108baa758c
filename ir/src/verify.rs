//! Checks that a function is well formed.

use crate::{Block, Function, Node, Op, Port, TensorType, Value};
use axloom_core::{DType, MeshAxes};

#[derive(Clone, Copy, PartialEq)]
enum Visibility {
    Undefined,
    Visible,
    OutOfScope,
}

struct Verifier<'a> {
    function: &'a Function,
    visibilities: Vec<Visibility>,
}

impl Function {
    /// Checks that each value is defined once and before its uses, and that all types agree.
    pub fn verify(&self) -> Result<(), String> {
        let visibilities = vec![Visibility::Undefined; self.values.len()];
        let mut verifier = Verifier { function: self, visibilities };
        verifier.block(&self.body)?;
        verifier.ports(&self.params, &self.body.params)?;
        verifier.ports(&self.results, &self.body.results)
    }
}

fn require(holds: bool, fault: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault()) }
}

impl<'a> Verifier<'a> {
    fn expect(&self, values: &[Value], scope: Visibility, fault: &str) -> Result<(), String> {
        values.iter().try_for_each(|value| {
            let found = self.visibilities.get(value.0 as usize);
            require(found == Some(&scope), || format!("{value} {fault}"))
        })
    }

    fn define(&mut self, values: &[Value]) -> Result<(), String> {
        for &value in values {
            self.expect(&[value], Visibility::Undefined, "is defined twice, or has no type")?;
            self.visibilities[value.0 as usize] = Visibility::Visible;
        }
        Ok(())
    }

    fn types(&self, values: &[Value]) -> Vec<&'a TensorType> {
        values.iter().map(|&value| self.function.ty(value)).collect()
    }

    fn block(&mut self, block: &Block) -> Result<(), String> {
        self.define(&block.params)?;
        for node in &block.nodes {
            self.node(node).map_err(|fault| format!("{fault}, in the node from {}", node.site))?;
        }
        self.expect(&block.results, Visibility::Visible, "is a result, but is not in scope")?;
        for value in block.params.iter().chain(block.nodes.iter().flat_map(|node| &node.outputs)) {
            self.visibilities[value.0 as usize] = Visibility::OutOfScope;
        }
        Ok(())
    }

    fn node(&mut self, node: &Node) -> Result<(), String> {
        self.expect(&node.inputs, Visibility::Visible, "is used, but is not in scope")?;
        node.blocks.iter().try_for_each(|block| self.block(block))?;
        self.define(&node.outputs)?;
        let (inputs, outputs) = (self.types(&node.inputs), self.types(&node.outputs));
        let condition = TensorType::scalar(DType::Bool);
        match (&node.op, &node.blocks[..]) {
            (Op::Loop(trip_count), [body]) => {
                let carried = [self.types(&body.params), self.types(&body.results), outputs];
                require(carried.iter().all(|types| *types == inputs), || {
                    "a loop changes the type of what it carries".into()
                })?;
                require(!trip_count.has_condition() || inputs.first() == Some(&&condition), || {
                    "a `while` loop has no condition".into()
                })
            }
            (Op::Branch, sides @ [_, _]) => {
                require(inputs == [&condition], || "a branch has no condition".into())?;
                let fits =
                    |side: &Block| side.params.is_empty() && self.types(&side.results) == outputs;
                require(sides.iter().all(fits), || "a side does not fit its branch".into())
            }
            (Op::Call(_), [body]) => {
                let fits =
                    self.types(&body.params) == inputs && self.types(&body.results) == outputs;
                require(fits, || "a call does not fit its body".into())
            }
            (op, []) => {
                if let Op::Shard(pins) = op {
                    self.placement(pins.iter().map(|(_, on)| on))?;
                }
                let types = op.results(&inputs)?;
                let is_library = matches!(op, Op::Library(_));
                require(!is_library || types.iter().all(|ty| ty.shape == types[0].shape), || {
                    format!("the outputs of {op:?} have different axes")
                })?;
                require(types.iter().eq(outputs), || {
                    format!("{op:?} gives {}", crate::list(&types))
                })
            }
            (op, blocks) => Err(format!("{op:?} has {} blocks", blocks.len())),
        }
    }

    fn placement<'p>(&self, axes: impl Iterator<Item = &'p MeshAxes>) -> Result<(), String> {
        let mut free = vec![true; self.function.mesh.axes().len()];
        axes.flatten().try_for_each(|&axis| {
            let was_free = free.get_mut(usize::from(axis)).is_some_and(std::mem::take);
            require(was_free, || format!("mesh axis {axis} is unknown, or is used twice"))
        })
    }

    fn ports(&self, ports: &[Port], values: &[Value]) -> Result<(), String> {
        require(ports.len() == values.len(), || "the ports do not match the body".into())?;
        for (port, ty) in ports.iter().zip(self.types(values)) {
            let mut names: Vec<_> = port.axes.iter().map(|(axis, _)| axis).collect();
            names.sort();
            require(names.into_iter().eq(ty.shape.names()), || {
                format!("port `{}` does not list the axes of {ty}", port.name)
            })?;
            self.placement(port.axes.iter().filter_map(|(_, on)| on.as_ref()))?;
        }
        Ok(())
    }
}
