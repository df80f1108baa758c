//! A kernel as text: its loops, its operands, its body, then its effects.

use super::{Dim, Effect, Instr, Kernel, Operand, Reg, Role, Stride};
use crate::ScatterOp;
use std::fmt::{self, Display, Formatter};

fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn regs(regs: &[Reg]) -> String {
    list(regs.iter().map(|reg| format!("%{reg}")))
}

fn element(operand: usize, indices: &[Reg]) -> String {
    match indices {
        [] => format!("m{operand}"),
        _ => format!("m{operand}[{}]", regs(indices)),
    }
}

impl Display for Dim {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self.role {
            Role::Parallel => "parallel",
            Role::Reduced => "reduced",
            Role::Serial => "serial",
        })?;
        self.fixed.map_or(Ok(()), |extent| write!(f, " {extent}"))
    }
}

impl Display for Stride {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Stride::Fixed(stride) => write!(f, "{stride}"),
            Stride::Given => f.write_str("?"),
        }
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} strides({})", self.dtype, list(&self.strides))?;
        for axis in &self.indexed {
            let part = if axis.whole { "" } else { "part of " };
            write!(f, " indexed({part}{}, stride {})", axis.size, axis.stride)?;
        }
        self.component
            .iter()
            .try_for_each(|it| write!(f, " component({} after m{})", it.position, it.first))?;
        f.write_str(if self.optional { " optional" } else { "" })?;
        f.write_str(if self.streams { " streamed" } else { "" })?;
        f.write_str(if self.small { "" } else { " large" })
    }
}

impl Display for Instr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Instr::Const(value) => write!(f, "{value}: {}", value.dtype()),
            Instr::Position { dim, dtype } => write!(f, "position d{dim}: {dtype}"),
            Instr::Load { operand, indices } => write!(f, "load {}", element(*operand, indices)),
            Instr::RowReduce { value, reduce_op } => {
                write!(f, "{reduce_op} of the row of %{value}")
            }
            Instr::Apply { op, args } => write!(f, "{op} {}", regs(args)),
        }
    }
}

impl Display for Effect {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Effect::Store { operand, value } => write!(f, "m{operand} = %{value}"),
            Effect::Reduce { operand, value, reduce_op } => {
                write!(f, "m{operand} = {reduce_op} %{value}")
            }
            Effect::Scan { operand, value, start, reduce_op, reverse } => {
                let direction = if *reverse { "reverse " } else { "" };
                write!(f, "m{operand} = {direction}{} %{value}", reduce_op.running_name())?;
                start.map_or(Ok(()), |start| write!(f, " from %{start}"))
            }
            Effect::Scatter { operand, indices, value, scatter_op } => {
                let sign = match scatter_op {
                    ScatterOp::Store => "=",
                    ScatterOp::Add => "+=",
                    ScatterOp::Max => "max=",
                    ScatterOp::Min => "min=",
                };
                write!(f, "scatter {} {sign} %{value}", element(*operand, indices))
            }
            Effect::Check { check, ok, value } => {
                write!(f, "check {check}: %{ok}, else report %{value}")
            }
        }
    }
}

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let dims = self.dims.iter().enumerate().map(|(index, dim)| format!("d{index}: {dim}"));
        writeln!(f, "kernel({}) {{", list(dims))?;
        for (index, operand) in self.operands.iter().enumerate() {
            writeln!(f, "  m{index}: {operand}")?;
        }
        for (reg, instr) in self.body.iter().enumerate() {
            writeln!(f, "  %{reg} = {instr}")?;
        }
        if let Some(recurrence) = &self.recurrence {
            let carried =
                recurrence.carried.iter().map(|(load, next)| format!("%{load} = %{next}"));
            let condition =
                recurrence.condition.map(|reg| format!(" while %{reg}")).unwrap_or_default();
            writeln!(f, "  repeat {}{condition} with {}", recurrence.iterations, list(carried))?;
        }
        for effect in &self.effects {
            writeln!(f, "  {effect}")?;
        }
        f.write_str("}")
    }
}
