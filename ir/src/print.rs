//! The global IR as text.

use crate::{
    Axis, Block, Derivative, Direction, Function, Node, Op, Port, Reindex, TripCount, Value,
};
use axloom_core::plan::CheckKind;
use axloom_core::{MeshAxes, MeshShape, ScatterOp};
use std::fmt::{self, Display, Formatter};

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "%{}", self.0)
    }
}

impl Display for Reindex {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Reindex { axis, start, step, size, wrap } = self;
        let Some(size) = size else { return write!(f, "{axis} = {start}") };
        write!(f, "{axis} = {size} from {start}")?;
        if *step != 1 {
            write!(f, " by {step}")?;
        }
        f.write_str(if *wrap { " wrapping" } else { "" })
    }
}

impl Op {
    /// Its name, with its settings in brackets.
    pub fn spell(&self, mesh: &MeshShape) -> String {
        match self {
            Op::Const(value) => format!("const {value}"),
            Op::Iota { axis, .. } => format!("iota[{axis}]"),
            Op::Map(op) => op.to_string(),
            Op::Check(CheckKind::Index { axis, size }) => format!("check[{axis} in 0..{size}]"),
            Op::Check(CheckKind::Bounded { lo, hi } | CheckKind::Neighbours { lo, hi }) => {
                format!("check[{lo}..={hi}]")
            }
            Op::Check(CheckKind::Divisor) => "check[divisor]".to_owned(),
            Op::Check(CheckKind::Exponent) => "check[exponent]".to_owned(),
            Op::Broadcast(shape) => format!("broadcast[{}]", list(shape.names())),
            Op::Rename(pairs) => {
                format!(
                    "rename[{}]",
                    list(pairs.iter().map(|(from, to)| format!("{from} -> {to}")))
                )
            }
            Op::Window(reads) => format!("window[{}]", list(reads)),
            Op::Split { axis, outer, inner } => {
                format!("split[{axis} -> ({}, {})]", outer.0, inner.0)
            }
            Op::Merge { outer, inner, axis } => format!("merge[({outer}, {inner}) -> {axis}]"),
            Op::Reduce { reduce_op, axes } => format!("{reduce_op}[{}]", list(axes)),
            Op::Library(member) => format!("{}[{}]", member.name(), list(member.axes())),
            Op::Scan { axis, reduce_op, reverse } => {
                format!(
                    "{}{}[{axis}]",
                    if *reverse { "reverse_" } else { "" },
                    reduce_op.running_name()
                )
            }
            Op::Gather(axes) => format!("gather[{}]", list(axes)),
            Op::Scatter { axes, scatter_op } => {
                let name = match scatter_op {
                    ScatterOp::Store => "scatter",
                    ScatterOp::Add => "scatter_add",
                    ScatterOp::Max => "scatter_max",
                    ScatterOp::Min => "scatter_min",
                };
                format!("{name}[{}]", list(axes))
            }
            Op::Shard(pins) => {
                let pins = pins.iter().map(|(axis, on)| format!("{axis} @ {}", mesh.spell(on)));
                format!("shard[{}]", list(pins))
            }
            Op::Loop(TripCount::Fixed(trip_count)) => format!("loop[{trip_count}]"),
            Op::Rule(rule) => format!("rule of {}", rule.helper),
            Op::Loop(TripCount::While | TripCount::Counted(_)) => "while".to_owned(),
            Op::Branch => "if".to_owned(),
            Op::Call(name) => format!("call {name}"),
            Op::Derivative(Derivative { direction: Direction::Forward, .. }) => "jvp".to_owned(),
            Op::Derivative(Derivative { direction: Direction::Reverse, .. }) => "vjp".to_owned(),
        }
    }
}

impl Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "fn {} on mesh {} {{", self.name, self.mesh)?;
        for (port, &value) in self.params.iter().zip(&self.body.params) {
            writeln!(f, "    param {value} = {}", self.port(port, value))?;
        }
        self.write_nodes(f, &self.body.nodes, 4)?;
        for (port, &value) in self.results.iter().zip(&self.body.results) {
            writeln!(f, "    result {} = {value}", self.port(port, value))?;
        }
        writeln!(f, "}}")
    }
}

impl Function {
    fn port(&self, port: &Port, value: Value) -> String {
        let ty = self.ty(value);
        let axis = |(axis, on): &(Axis, Option<MeshAxes>)| {
            let size = ty.shape.size(axis).unwrap_or_default();
            match on {
                None => format!("{axis}: {size} @ auto"),
                Some(on) if on.is_empty() => format!("{axis}: {size}"),
                Some(on) => format!("{axis}: {size} @ {}", self.mesh.spell(on)),
            }
        };
        let donated = if port.donated { "#[donate] " } else { "" };
        format!("{donated}{}: {}[{}]", port.name, ty.dtype, list(port.axes.iter().map(axis)))
    }

    fn typed(&self, values: &[Value]) -> String {
        list(values.iter().map(|&value| format!("{value}: {}", self.ty(value))))
    }

    fn write_nodes(&self, f: &mut Formatter<'_>, nodes: &[Node], indent: usize) -> fmt::Result {
        for node in nodes {
            write!(
                f,
                "{:indent$}{} = {}",
                "",
                self.typed(&node.outputs),
                node.op.spell(&self.mesh)
            )?;
            if !node.inputs.is_empty() {
                write!(f, " {}", list(&node.inputs))?;
            }
            for (position, block) in node.blocks.iter().enumerate() {
                f.write_str(if position == 0 { " {" } else { " else {" })?;
                self.write_block(f, block, indent)?;
            }
            let names = node.outputs.iter().filter_map(|v| self.values[v.0 as usize].name.as_ref());
            match list(names) {
                names if names.is_empty() => writeln!(f)?,
                names => writeln!(f, "  // {names}")?,
            }
        }
        Ok(())
    }

    fn write_block(&self, f: &mut Formatter<'_>, block: &Block, indent: usize) -> fmt::Result {
        if !block.params.is_empty() {
            write!(f, " |{}|", self.typed(&block.params))?;
        }
        writeln!(f)?;
        self.write_nodes(f, &block.nodes, indent + 4)?;
        write!(f, "{0:indent$}    yield {1}\n{0:indent$}}}", "", list(&block.results))
    }
}

/// Items with commas between them.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
