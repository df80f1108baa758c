//! What must hold of a kernel before code is generated for it.

use super::{Component, Effect, Instr, Kernel, Operand, Recurrence, Reg, Role, Stride};
use crate::DType;

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}

fn dtype_of(dtypes: &[DType], reg: Reg) -> Result<DType, String> {
    dtypes.get(reg as usize).copied().ok_or_else(|| format!("%{reg} is not defined before its use"))
}

impl Kernel {
    /// Checks the order of the loops, and the references and dtypes of instructions and effects.
    pub fn verify(&self) -> Result<(), String> {
        let reduced: Vec<_> = self.reduced_dims().collect();
        if let (Some(first), Some(last)) = (reduced.first(), reduced.last()) {
            require(last - first + 1 == reduced.len(), "the reduced dimensions are not adjacent")?;
            require(last + 2 >= self.dims.len(), "several dimensions follow the reduced ones")?;
        }
        for (index, operand) in self.operands.iter().enumerate() {
            let (strides, dims) = (operand.strides.len(), self.dims.len());
            if strides != dims {
                return Err(format!("m{index} has {strides} strides for {dims} dimensions"));
            }
            let fits = |it: Component| {
                it.first < self.operands.len() && it.position < it.count && it.count <= 4
            };
            require(operand.component.is_none_or(fits), "an operand is a component of nothing")?;
        }
        let dtypes = self.dtypes()?;
        self.verify_inner_loops(&dtypes)?;
        self.effects.iter().try_for_each(|effect| {
            self.verify_effect(effect, &dtypes).map_err(|why| format!("`{effect}`: {why}"))
        })
    }

    /// The dtype of each instruction, or what is wrong with one.
    pub fn dtypes(&self) -> Result<Vec<DType>, String> {
        let mut dtypes = Vec::with_capacity(self.body.len());
        for (reg, instr) in self.body.iter().enumerate() {
            let dtype = self.instr_dtype(instr, &dtypes);
            dtypes.push(dtype.map_err(|why| format!("`%{reg} = {instr}`: {why}"))?);
        }
        Ok(dtypes)
    }

    /// The positions of the `Reduced` dimensions.
    pub fn reduced_dims(&self) -> impl Iterator<Item = usize> {
        (0..self.dims.len()).filter(|&dim| self.dims[dim].role == Role::Reduced)
    }

    fn verify_inner_loops(&self, dtypes: &[DType]) -> Result<(), String> {
        let only_stores = self.effects.iter().all(|effect| matches!(effect, Effect::Store { .. }));
        if self.reduces_rows() {
            let row = self.dims.last().filter(|dim| {
                dim.role == Role::Reduced && self.longest_row >= dim.fixed.unwrap_or(1)
            });
            require(
                row.is_some() && self.reduced_dims().count() == 1,
                "there is no row to reduce",
            )?;
            require(only_stores && self.recurrence.is_none(), "a row kernel may only store")?;
        }
        let Some(Recurrence { condition, carried, .. }) = &self.recurrence else { return Ok(()) };
        for &(load, next) in carried {
            require(
                dtype_of(dtypes, load)? == dtype_of(dtypes, next)?,
                "a carried value changes its dtype",
            )?;
            let is_plain = matches!(&self.body[load as usize], Instr::Load { indices, .. } if indices.is_empty());
            require(is_plain, "a carried value doesn't start as a load")?;
        }
        let mut used = self.effects.iter().flat_map(Effect::inputs).chain(*condition);
        let is_plain =
            |effect: &Effect| matches!(effect, Effect::Store { .. } | Effect::Reduce { .. });
        require(
            self.effects.iter().all(is_plain)
                && used.all(|reg| carried.iter().any(|it| it.0 == reg)),
            "a loop gives what it doesn't carry",
        )
    }

    fn instr_dtype(&self, instr: &Instr, dtypes: &[DType]) -> Result<DType, String> {
        match instr {
            Instr::Const(value) => Ok(value.dtype()),
            Instr::Position { dim, dtype } => {
                require(*dim < self.dims.len(), "there is no such dimension")?;
                require(dtype.is_integer(), "a position must be an integer")?;
                Ok(*dtype)
            }
            Instr::Load { operand, indices } => Ok(self.accessed(*operand, indices, dtypes)?.dtype),
            Instr::RowReduce { value, reduce_op } => {
                let dtype = dtype_of(dtypes, *value)?;
                reduce_op
                    .elementwise()
                    .result(&[dtype; 2])
                    .ok_or_else(|| format!("{dtype} has no {reduce_op}"))
            }
            Instr::Apply { op, args } => {
                let args: Vec<_> =
                    args.iter().map(|&arg| dtype_of(dtypes, arg)).collect::<Result<_, _>>()?;
                op.result(&args).ok_or_else(|| format!("`{op}` does not take {args:?}"))
            }
        }
    }

    fn accessed(&self, at: usize, indices: &[Reg], dtypes: &[DType]) -> Result<&Operand, String> {
        let operand = self.operands.get(at).ok_or("there is no such operand")?;
        require(indices.len() == operand.indexed.len(), "each indexed axis takes one index")?;
        for &index in indices {
            require(dtype_of(dtypes, index)?.is_integer(), "an index must be an integer")?;
        }
        Ok(operand)
    }

    fn verify_effect(&self, effect: &Effect, dtypes: &[DType]) -> Result<(), String> {
        let written = |operand: usize, indices: &[Reg], value: Reg| {
            let operand = self.accessed(operand, indices, dtypes)?;
            match dtype_of(dtypes, value)? {
                dtype if dtype == operand.dtype => Ok(operand),
                dtype => Err(format!("%{value} is {dtype}, but the operand {}", operand.dtype)),
            }
        };
        let folds = |holds| require(holds, "the dtype does not fold that way");
        match *effect {
            Effect::Store { operand, value } => written(operand, &[], value).map(drop),
            Effect::Reduce { operand, value, reduce_op } => {
                let operand = written(operand, &[], value)?;
                folds(reduce_op.takes(operand.dtype))?;
                let mut strides = self.reduced_dims().map(|dim| operand.strides[dim]);
                let moves = strides.any(|stride| matches!(stride, Stride::Fixed(s) if s != 0));
                require(!moves, "the operand depends on a reduced dimension")
            }
            Effect::Scan { operand, value, start, reduce_op, reverse } => {
                folds(reduce_op.takes(written(operand, &[], value)?.dtype))?;
                written(operand, &[], start.unwrap_or(value))?;
                require(self.reduced_dims().count() == 1, "a scan needs one reduced dimension")?;
                let opposed = |other: &Effect| match *other {
                    Effect::Scan { reverse: backwards, .. } => backwards != reverse,
                    _ => false,
                };
                require(!self.effects.iter().any(opposed), "another scan runs the other way")
            }
            Effect::Scatter { operand, ref indices, value, scatter_op } => {
                folds(scatter_op.takes(written(operand, indices, value)?.dtype))
            }
            Effect::Check { ok, value, .. } => {
                require(dtype_of(dtypes, ok)? == DType::Bool, "the condition must be `bool`")?;
                require(dtype_of(dtypes, value)?.is_integer(), "the value must be an integer")
            }
        }
    }
}
