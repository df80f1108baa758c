//! What must hold of a placed program.

use super::{Block, Kind, Node, Placed, Placement};
use crate::order::port_order;
use crate::walk::{self, PerValue};
use axloom_core::{Elementwise, ReduceOp};
use axloom_ir::library::AxisRole;
use axloom_ir::{Op, Port, Value};

impl Placed {
    pub fn verify(&self) -> Result<(), String> {
        let mut defined = PerValue::new(self.tensors.len(), false);
        self.verify_block(&self.body, &mut defined)?;
        let params = self.params.iter().zip(&self.body.params);
        let mut ports = params.chain(self.results.iter().zip(&self.body.results));
        ports.try_for_each(|(port, &value)| self.verify_port(port, value))
    }

    fn placed(&self, value: Value) -> Result<&Placement, String> {
        self.tensor(value).placement.as_ref().ok_or_else(|| format!("{value} must be in memory"))
    }

    fn verify_port(&self, port: &Port, value: Value) -> Result<(), String> {
        let placement = self.placed(value)?;
        let is_as_declared = port.axes.iter().all(|(axis, mesh)| {
            let sharding = self.sharding(value, axis);
            let real = |axis: &&u8| self.mesh.size(**axis) > 1;
            let is_on_mesh =
                mesh.as_ref().is_none_or(|mesh| mesh.iter().filter(real).eq(&sharding.mesh));
            is_on_mesh && sharding.bounds.is_none() && sharding.halo.is_none()
        });
        let holds = is_as_declared
            && placement.order == port_order(port)
            && placement.layout.partial.is_none();
        require(holds, || format!("`{}` is not where its signature puts it", port.name))
    }

    fn verify_block(&self, block: &Block, defined: &mut PerValue<bool>) -> Result<(), String> {
        let used = |value: &Value, defined: &PerValue<bool>| {
            require(defined[*value], || format!("{value} is used where it isn't defined"))
        };
        block.params.iter().try_for_each(|&param| self.define(param, defined))?;
        for node in &block.nodes {
            node.inputs.iter().try_for_each(|input| used(input, defined))?;
            node.blocks.iter().try_for_each(|inner| self.verify_block(inner, defined))?;
            node.outputs.iter().try_for_each(|&output| self.define(output, defined))?;
            self.verify_node(node).map_err(|fault| format!("at {}: {fault}", node.outputs[0]))?;
        }
        block.results.iter().try_for_each(|result| used(result, defined))?;
        let own = block.nodes.iter().flat_map(|node| &node.outputs).chain(&block.params);
        own.for_each(|&value| defined[value] = false);
        Ok(())
    }

    fn define(&self, value: Value, defined: &mut PerValue<bool>) -> Result<(), String> {
        defined[value] = true;
        let tensor = self.tensor(value);
        let Some(Placement { layout, order }) = &tensor.placement else { return Ok(()) };
        let mut names = order.to_vec();
        names.sort();
        let sizes = tensor.ty.shape.axes().iter().map(|(_, size)| *size);
        let fits = names.iter().eq(tensor.ty.shape.names())
            && sizes.eq(layout.shardings.iter().map(|c| c.size));
        let parts = layout.partial.iter().flat_map(|parts| &parts.mesh);
        let mut mesh: Vec<&u8> =
            layout.shardings.iter().flat_map(|sharding| &sharding.mesh).chain(parts).collect();
        mesh.sort();
        let is_distinct = mesh.windows(2).all(|pair| pair[0] != pair[1]);
        require(fits && is_distinct, || format!("the home of {value} doesn't fit its type"))
    }

    fn verify_node(&self, node: &Node) -> Result<(), String> {
        let output = node.outputs[0];
        match &node.kind {
            Kind::Generate => self.placed(output).map(drop),
            Kind::Move(_) => {
                self.placed(node.inputs[0]).and(self.placed(output))?;
                require(self.ty(node.inputs[0]) == self.ty(output), || "the type changes".into())
            }
            Kind::Transform(stages) => {
                let is_whole =
                    stages.iter().all(|stage| self.sharding(output, &stage.axis).is_whole());
                require(is_whole, || "a transformed axis is split".into())
            }
            Kind::Grouped { axis, .. } => {
                node.inputs.iter().try_for_each(|&input| self.placed(input).map(drop))?;
                require(self.sharding(node.inputs[1], axis).halo.is_none(), || {
                    "the groups have a halo".into()
                })
            }
            Kind::Op(Op::Loop(_) | Op::Branch) => {
                let ends = node.blocks.iter().flat_map(|block| [&block.params[..], &block.results]);
                let starts = matches!(node.kind, Kind::Op(Op::Loop(_))).then_some(&node.inputs[..]);
                let mut pairs = ends.chain(starts).flat_map(|list| list.iter().zip(&node.outputs));
                pairs.try_for_each(|(&inner, &outer)| {
                    let agree = self.placed(inner)? == self.placed(outer)?;
                    require(agree, || format!("{inner} and {outer} have different homes"))
                })
            }
            Kind::Op(op) => {
                let types = op.results(&self.input_types(node))?;
                let fits = types.iter().eq(node.outputs.iter().map(|&output| self.ty(output)));
                require(fits, || format!("the op gives {}", axloom_ir::list(&types)))?;
                (0..node.inputs.len()).try_for_each(|k| self.verify_input(node, op, k))
            }
        }
    }

    /// An input must lie where the node's domain does, along the axes that it shares with it.
    fn verify_input(&self, node: &Node, op: &Op, k: usize) -> Result<(), String> {
        let (input, types) = (node.inputs[k], self.input_types(node));
        if self.tensor(input).placement.is_none() && !walk::reads_memory(op, &types, k) {
            return Ok(());
        }
        let takes_partials = match op {
            Op::Map(Elementwise::Mul) => types[1 - k].shape.rank() == 0,
            Op::Map(Elementwise::Div) => k == 0,
            Op::Map(op) => matches!(op, Elementwise::Add | Elementwise::Sub | Elementwise::Neg),
            Op::Scatter { .. } => k == 0 || k + 1 == types.len(),
            _ => matches!(op, Op::Rename(_) | Op::Reduce { reduce_op: ReduceOp::Sum, .. }),
        };
        let is_finished = self.placed(input)?.layout.partial.is_none();
        require(is_finished || takes_partials, || format!("{input} is still in parts"))?;
        let domain = self.domain_shape(node);
        for (axis, sharding) in domain.names().zip(&node.domain) {
            let is_changed = match op {
                Op::Rename(pairs) => pairs.iter().any(|(from, _)| from == axis),
                Op::Window(reads) => reads.iter().any(|read| read.axis == *axis),
                Op::Gather(axes) | Op::Scatter { axes, .. } => k == 0 && axes.contains(axis),
                Op::Split { axis: changed, .. } => changed == axis,
                Op::Library(member) => {
                    member.axis_role() == AxisRole::Whole && member.axes().contains(axis)
                }
                _ => false,
            };
            let agrees =
                is_changed || !types[k].shape.has(axis) || self.sharding(input, axis) == *sharding;
            require(agrees, || format!("axis `{axis}` of {input} lies elsewhere"))?;
        }
        Ok(())
    }
}

fn require(holds: bool, fault: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault()) }
}
