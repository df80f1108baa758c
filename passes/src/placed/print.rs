//! The placed program as text.

use super::{Block, Kind, Node, Placed, Placement};
use axloom_core::{Layout, MeshShape};
use axloom_ir::{Shape, Value, list};
use std::fmt::{self, Display, Formatter};

impl Placement {
    /// The layout of a tensor of `shape`, with its cuts in memory order.
    pub fn in_memory(&self, shape: &Shape) -> Layout {
        let positions = self.order.iter().filter_map(|axis| shape.position(axis));
        let shardings = positions.map(|position| self.layout.shardings[position].clone()).collect();
        Layout { shardings, partial: self.layout.partial.clone() }
    }

    pub fn spell(&self, shape: &Shape, mesh: &MeshShape) -> String {
        let names: Vec<String> = self.order.iter().map(ToString::to_string).collect();
        self.in_memory(shape).spell(&names, mesh)
    }
}

impl Display for Placed {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "fn {} on {} {{", self.name, self.mesh)?;
        self.print_block(f, &self.body, 4)?;
        writeln!(f, "}}")
    }
}

impl Placed {
    fn declaration(&self, value: Value) -> String {
        let tensor = self.tensor(value);
        match &tensor.placement {
            Some(placement) => {
                format!(
                    "{value}: {}{}",
                    tensor.ty.dtype,
                    placement.spell(&tensor.ty.shape, &self.mesh)
                )
            }
            None => format!("{value}: {} anywhere", tensor.ty),
        }
    }

    fn print_block(&self, f: &mut Formatter<'_>, block: &Block, indent: usize) -> fmt::Result {
        for &param in &block.params {
            writeln!(f, "{:indent$}take {}", "", self.declaration(param))?;
        }
        for node in &block.nodes {
            let outputs: Vec<String> = node.outputs.iter().map(|&v| self.declaration(v)).collect();
            let (head, inputs) = (self.head(node), listed(&node.inputs));
            write!(f, "{:indent$}{} = {head}({inputs})", "", outputs.join(", "))?;
            for inner in &node.blocks {
                writeln!(f, " {{")?;
                self.print_block(f, inner, indent + 4)?;
                write!(f, "{:indent$}}}", "")?;
            }
            writeln!(f)?;
        }
        writeln!(f, "{:indent$}give {}", "", listed(&block.results))
    }

    fn head(&self, node: &Node) -> String {
        match &node.kind {
            Kind::Op(op) => op.spell(&self.mesh),
            Kind::Grouped { axis, adds: true, .. } => format!("grouped_add[{axis}]"),
            Kind::Grouped { axis, .. } => format!("grouped_dot[{axis}]"),
            Kind::Generate => "generate".to_owned(),
            Kind::Move(Some(moved)) => {
                format!("{} {}", moved.pattern, self.mesh.spell(&moved.mesh))
            }
            Kind::Move(None) => {
                let (from, to) = (self.placement(node.inputs[0]), self.placement(node.outputs[0]));
                local_move(&from.layout, &to.layout).to_owned()
            }
            Kind::Transform(stages) => format!(
                "transform[{}]",
                list(stages.iter().map(|it| format!("{} {}", it.kind, it.axis)))
            ),
        }
    }
}

/// The name of a move that takes nothing from other devices.
pub fn local_move(from: &Layout, to: &Layout) -> &'static str {
    match to.partial {
        _ if from == to => "transpose",
        Some(_) => "as_parts",
        None => "keep_block",
    }
}

fn listed(values: &[Value]) -> String {
    values.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}
