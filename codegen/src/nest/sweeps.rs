//! A kernel that reduces rows: it sweeps each row once for each level of its reductions.

use super::reduction::Reduction;
use super::{Nest, Point};
use crate::ir::{Elem, Value};
use crate::ops::Number;
use axloom_core::Elementwise;
use axloom_core::kernel::{Effect, Instr, Kernel, Reg, Stride};

/// From this many operations on, a value is kept for later sweeps and not worked out again.
const WORTH_KEEPING: u32 = 12;
/// The room on the stack for the rows of such values.
const KEPT_BYTES: usize = 256 << 10;

/// For each instruction, its value if that is at hand.
type Known<'b> = Vec<Option<Number<'b>>>;

/// For each instruction, how many sweeps must come before the first that can compute it.
fn levels(kernel: &Kernel) -> Vec<usize> {
    let mut levels = Vec::<usize>::new();
    for instr in &kernel.body {
        let inputs = instr.inputs().iter().map(|&input| levels[input as usize]).max().unwrap_or(0);
        levels.push(inputs + usize::from(matches!(instr, Instr::RowReduce { .. })));
    }
    levels
}

/// The instructions that some values are computed from, short of those that `is_known`.
fn cone(kernel: &Kernel, roots: &[Reg], is_known: impl Fn(usize) -> bool) -> Vec<bool> {
    let mut needed = vec![false; kernel.body.len()];
    roots.iter().for_each(|&root| needed[root as usize] = true);
    for (reg, instr) in kernel.body.iter().enumerate().rev() {
        if needed[reg] && !is_known(reg) && !matches!(instr, Instr::RowReduce { .. }) {
            instr.inputs().iter().for_each(|&input| needed[input as usize] = true);
        }
    }
    needed
}

impl<'b> Nest<'b> {
    /// Does all of the row at `at`.
    pub(super) fn sweeps(&self, at: &Point<'b>) {
        let (kernel, last) = (self.kernel, self.kernel.dims.len() - 1);
        let (levels, varies) = (levels(kernel), kernel.varies_along(last));
        let stores = kernel.effects.iter().filter_map(|effect| match *effect {
            Effect::Store { operand, value } => Some((operand, value)),
            _ => None,
        });
        let (along, once): (Vec<_>, Vec<_>) = stores
            .partition(|&(operand, _)| kernel.operands[operand].strides[last] != Stride::Fixed(0));

        // What each sweep computes. The last one stores, after all loads, since it may do so in place.
        let of_reductions = levels.iter().copied().max().unwrap_or(1);
        let count =
            along.iter().map(|store| levels[store.1 as usize] + 1).fold(of_reductions, usize::max);
        let mut reductions = vec![Vec::new(); count];
        for (reg, instr) in kernel.body.iter().enumerate() {
            if let Instr::RowReduce { value, reduce_op } = *instr {
                reductions[levels[reg] - 1].push((
                    reg,
                    Reduction::of(kernel, value, reduce_op, self.dtypes[reg], &self.schedule),
                ));
            }
        }
        let mut roots = Vec::from_iter(
            reductions.iter().map(|own| Vec::from_iter(own.iter().map(|it| it.1.value))),
        );
        roots
            .last_mut()
            .into_iter()
            .for_each(|last| last.extend(along.iter().map(|store| store.1)));

        let (mut known, mut kept): (Known<'b>, Vec<(usize, Vec<Value<'b>>)>) =
            (vec![None; kernel.body.len()], Vec::new());
        for (sweep, own) in
            reductions.into_iter().enumerate().filter(|(sweep, _)| !roots[*sweep].is_empty())
        {
            let earlier = kept.len();
            self.choose_kept(&roots[sweep], &roots[sweep + 1..].concat(), &varies, &mut kept);
            let (regs, reductions): (Vec<usize>, Vec<Reduction>) = own.into_iter().unzip();
            let nest = Nest {
                reductions,
                schedule: self.schedule.clone(),
                slots: self.slots.clone(),
                dtypes: self.dtypes.clone(),
                ..*self
            };
            let totals = nest.along_row(at, nest.identities(), &|at, totals| {
                let mut values = known.clone();
                let elements = |array: &Value<'b>, elem| array.offset(elem, at.index[last]);
                for (reg, arrays) in &kept[..earlier] {
                    let elem = Elem::of(self.dtypes[*reg]);
                    let load = |part: usize| {
                        elements(&arrays[part], elem).load(elem.times(at.lanes), None)
                    };
                    values[*reg] = Some(Number::build(self.dtypes[*reg], load));
                }
                self.compute(&roots[sweep], at, &mut values);
                let get = |reg: Reg| values[reg as usize].expect("the sweep has computed it");
                for (reg, arrays) in &kept[earlier..] {
                    for (array, part) in arrays.iter().zip(get(*reg as Reg).parts()) {
                        elements(array, part.elem()).store(part.splat(at.lanes), None);
                    }
                }
                if sweep + 1 == roots.len() {
                    along.iter().for_each(|&(operand, value)| {
                        self.locate(operand, &[], at).store(get(value))
                    });
                }
                nest.reductions
                    .iter()
                    .zip(totals)
                    .map(|(reduction, total)| reduction.step(&nest, at, get, total))
                    .collect()
            });
            for ((reg, reduction), total) in regs.into_iter().zip(&nest.reductions).zip(totals) {
                known[reg] = Some(reduction.narrowed(total, 1).cast(reduction.dtype));
            }
        }
        self.compute(&Vec::from_iter(once.iter().map(|store| store.1)), at, &mut known);
        for (operand, value) in once {
            self.locate(operand, &[], at)
                .store(known[value as usize].expect("it was just computed"));
        }
    }

    fn compute(&self, roots: &[Reg], at: &Point<'b>, values: &mut Known<'b>) {
        let needed = cone(self.kernel, roots, |reg| values[reg].is_some());
        for reg in 0..self.kernel.body.len() {
            if needed[reg] && values[reg].is_none() {
                let get = |input: Reg| values[input as usize].expect("inputs come first");
                let load =
                    |operand, indices: &[Number<'b>]| self.locate(operand, indices, at).read();
                values[reg] = Some(self.instruction(reg, at, get, &load));
            }
        }
    }

    /// Gives a row on the stack to each costly value that this sweep computes and `later` ones use.
    fn choose_kept(
        &self,
        roots: &[Reg],
        later: &[Reg],
        varies: &[bool],
        kept: &mut Vec<(usize, Vec<Value<'b>>)>,
    ) {
        let (kernel, lanes) = (self.kernel, self.schedule.lanes);
        let row = (kernel.longest_row as usize).next_multiple_of(lanes);
        let earlier = Vec::from_iter(kept.iter().map(|it| it.0));
        let now = cone(kernel, roots, |reg| earlier.contains(&reg));
        let handed_on = cone(kernel, later, |reg| now[reg] || earlier.contains(&reg));
        for reg in (0..now.len())
            .rev()
            .filter(|&reg| now[reg] && handed_on[reg] && varies[reg] && !earlier.contains(&reg))
        {
            let inputs = cone(kernel, &[reg as Reg], |reg| earlier.contains(&reg));
            let work = (0..=reg)
                .filter(|it| inputs[*it] && varies[*it] && !earlier.contains(it))
                .map(|it| {
                    match kernel.body[it] {
                        // A division takes few operations, but waits for a unit that is slow.
                        Instr::Apply { op: Elementwise::Div, .. } => WORTH_KEEPING,
                        Instr::Apply { op, .. } => op.work(),
                        _ => 0,
                    }
                });
            let bytes: usize = kept
                .iter()
                .map(|it| it.0)
                .chain([reg])
                .map(|it| self.dtypes[it].bytes() * row)
                .sum();
            if work.sum::<u32>() >= WORTH_KEEPING && bytes <= KEPT_BYTES {
                let (dtype, elem) = (self.dtypes[reg], Elem::of(self.dtypes[reg]));
                kept.push((
                    reg,
                    (0..=usize::from(dtype.is_complex()))
                        .map(|_| self.b.stack_array(elem, row))
                        .collect(),
                ));
            }
        }
    }
}
