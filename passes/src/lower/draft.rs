//! A kernel that the schedule may still merge with others, or put a loop into.

use super::body::{Body, Reach};
use super::operand::{component, operand};
use crate::cost;
use axloom_core::kernel::{Dim, Effect, Instr, Kernel, Operand, Recurrence, Reg, Role};
use axloom_core::plan::{Access, BufferId, Coord, Launch, Mode, Plan, Site};
use axloom_core::{AxisSharding, Elementwise, ReduceOp, ScatterOp};
use smallvec::SmallVec;

/// A longer innermost loop is left for threads to share.
const LONGEST_FIXED: u64 = 4096;
/// A longer row is not worth sweeping twice, as no cache of a core would hold it.
const LONGEST_ROW: u64 = 1 << 17;
/// A loop with a condition is taken to run this often, to judge whether threads would pay.
const LIKELY_ITERATIONS: u64 = 16;

#[derive(Clone)]
pub struct Draft {
    /// The outermost first.
    pub loops: Vec<(AxisSharding, Role)>,
    pub body: Body,
    pub site: Site,
    pub recurrence: Option<Recurrence>,
}

impl Draft {
    pub fn reduces_rows(&self) -> bool {
        self.body.instrs.iter().any(|instr| matches!(instr, Instr::RowReduce { .. }))
    }

    /// One kernel that does what some do in turn, whose loops are `loops` or the first few of them. A
    /// load takes what an earlier one stores there. It is `None` if one loads that anywhere else, or
    /// does more than store and reduce.
    pub fn joined(
        drafts: &[&Draft],
        loops: Vec<(AxisSharding, Role)>,
        by_rows: bool,
    ) -> Option<Draft> {
        let (mut body, mut stored) = (Body::default(), Vec::<(&Access, Reg)>::new());
        for Draft { body: own, .. } in drafts {
            let mut regs = Vec::<Reg>::new();
            for (instr, &dtype) in own.instrs.iter().zip(&own.dtypes) {
                let inputs = SmallVec::<[Reg; 4]>::from_iter(
                    instr.inputs().iter().map(|&it| regs[it as usize]),
                );
                regs.push(match *instr {
                    Instr::Load { operand, .. } => {
                        let (access, reach) = &own.accesses[operand];
                        match stored.iter().any(|it| it.0.buffer == access.buffer) {
                            true => stored.iter().find(|it| it.0 == access)?.1,
                            false => {
                                let operand = body.operand(access.clone(), *reach);
                                body.load(operand, &inputs, dtype)
                            }
                        }
                    }
                    // Nothing is reduced anew, so that each value keeps the bits that it had.
                    _ => body.push(with_inputs(instr, &inputs), dtype),
                });
            }
            for effect in &own.effects {
                let (Effect::Store { operand, value } | Effect::Reduce { operand, value, .. }) =
                    *effect
                else {
                    return None;
                };
                let (access, reach) = &own.accesses[operand];
                let (operand, mut value) =
                    (body.operand(access.clone(), *reach), regs[value as usize]);
                if let Effect::Reduce { reduce_op, .. } = *effect {
                    if !by_rows {
                        body.effects.push(Effect::Reduce { operand, value, reduce_op });
                        continue;
                    }
                    value = body
                        .push(Instr::RowReduce { value, reduce_op }, body.dtypes[value as usize]);
                }
                body.effects.push(Effect::Store { operand, value });
                stored.push((access, value));
            }
        }
        let is_plain = drafts.iter().all(|draft| draft.recurrence.is_none());
        is_plain.then_some(Draft {
            loops,
            body,
            site: drafts.last()?.site.clone(),
            recurrence: None,
        })
    }

    /// Drops the stores to buffers that aren't `needed`, and what only they used.
    pub fn keep_stores(&mut self, needed: impl Fn(BufferId) -> bool) {
        let Body { effects, accesses, .. } = &mut self.body;
        effects.retain(|it| !matches!(*it, Effect::Store { operand, .. } if !needed(accesses[operand].0.buffer)));
        self.prune();
    }

    /// The body of a loop as a kernel that runs it up to so many times. `carried` pairs each buffer
    /// with the one that has its next value. It is `None` if the kernel reads a buffer that the loop
    /// `changes` anywhere but at what it carries itself.
    pub fn repeated(
        mut self,
        carried: &[(BufferId, BufferId)],
        iterations: u64,
        condition: Option<BufferId>,
        is_output: impl Fn(BufferId) -> bool,
        changes: impl Fn(BufferId) -> bool,
    ) -> Option<Draft> {
        let (mut recurrence, body) =
            (Recurrence { iterations, condition: None, carried: Vec::new() }, &mut self.body);
        for effect in std::mem::take(&mut body.effects) {
            let Effect::Store { operand, value: next } = effect else { return None };
            let stored = body.accesses[operand].0.clone();
            for (nth, &(buffer, _)) in carried.iter().filter(|it| it.1 == stored.buffer).enumerate()
            {
                let start = body.operand(Access { buffer, ..stored.clone() }, Reach::default());
                let value = body.load(start, &[], body.dtypes[next as usize]);
                recurrence.carried.push((value, next));
                recurrence.condition =
                    recurrence.condition.or((condition == Some(buffer)).then_some(value));
                body.effects.extend(
                    (nth == 0 && is_output(stored.buffer))
                        .then_some(Effect::Store { operand, value }),
                );
            }
        }
        (recurrence.condition.is_some() == condition.is_some()).then_some(())?;
        self.recurrence = Some(recurrence);
        self.prune();
        let carried = &self.recurrence.as_ref()?.carried;
        let is_stale = |(reg, instr): (Reg, &Instr)| {
            matches!(*instr, Instr::Load { operand, .. } if changes(self.body.accesses[operand].0.buffer))
                && carried.iter().all(|it| it.0 != reg)
        };
        let is_sound = !(0..).zip(&self.body.instrs).any(is_stale);
        is_sound.then_some(self)
    }

    /// The body of a mapped `while` as a kernel in which each vector goes on, up to so many times, only while
    /// one of its points does. The kernel's reduction is whether any point does, and elsewhere it changes nothing.
    pub fn repeated_while_active(
        mut self,
        carried: &[(BufferId, BufferId)],
        iterations: u64,
    ) -> Option<Draft> {
        let position =
            self.body.effects.iter().position(|effect| matches!(effect, Effect::Reduce { .. }))?;
        let Effect::Reduce { operand, value: goes_on, reduce_op: ReduceOp::Or } =
            self.body.effects.remove(position)
        else {
            return None;
        };
        let any = self.body.accesses[operand].clone();
        let mask = self.body.effects.iter().find_map(|effect| match *effect {
            Effect::Store { operand, value } if value == goes_on => {
                Some(self.body.accesses[operand].0.buffer)
            }
            _ => None,
        })?;
        let condition = carried.iter().find(|it| it.1 == mask)?.0;
        let changes = |buffer| carried.iter().any(|it| it.0 == buffer);
        let mut draft = self.repeated(carried, iterations, Some(condition), |_| true, changes)?;
        let recurrence = draft.recurrence.as_ref()?;
        let active = recurrence.condition?;
        let is_kept = |&(load, next): &(Reg, Reg)| match &draft.body.instrs[next as usize] {
            Instr::Apply { op: Elementwise::And, args } => load == active && args.contains(&active),
            Instr::Apply { op: Elementwise::Select, args } => {
                load != active && args[0] == active && args[2] == load
            }
            _ => false,
        };
        recurrence.carried.iter().all(is_kept).then_some(())?;
        let operand = draft.body.operand(any.0, any.1);
        draft.body.effects.push(Effect::Reduce { operand, value: active, reduce_op: ReduceOp::Or });
        Some(draft)
    }

    /// Removes the instructions and the operands that no effect needs. Its effects store or reduce.
    fn prune(&mut self) {
        let old = std::mem::take(&mut self.body);
        let carried = self.recurrence.as_ref().map_or(&[][..], |it| &it.carried);
        let mut waiting = Vec::from_iter(old.effects.iter().flat_map(Effect::inputs));
        waiting.extend(self.recurrence.as_ref().and_then(|it| it.condition));
        let mut is_live = vec![false; old.instrs.len()];
        while let Some(reg) = waiting.pop() {
            if !std::mem::replace(&mut is_live[reg as usize], true) {
                waiting.extend(old.instrs[reg as usize].inputs());
                waiting.extend(carried.iter().filter(|it| it.0 == reg).map(|it| it.1));
            }
        }
        let (body, mut regs) = (&mut self.body, vec![0; old.instrs.len()]);
        let moved = |body: &mut Body, operand: usize| {
            body.operand(old.accesses[operand].0.clone(), old.accesses[operand].1)
        };
        for (reg, instr) in old.instrs.iter().enumerate().filter(|(reg, _)| is_live[*reg]) {
            let mut instr = with_inputs(
                instr,
                &Vec::from_iter(instr.inputs().iter().map(|&it| regs[it as usize])),
            );
            if let Instr::Load { operand, .. } = &mut instr {
                *operand = moved(body, *operand);
            }
            regs[reg] = body.push(instr, old.dtypes[reg]);
        }
        for mut effect in old.effects.iter().cloned() {
            if let Effect::Store { operand, value } | Effect::Reduce { operand, value, .. } =
                &mut effect
            {
                (*operand, *value) = (moved(body, *operand), regs[*value as usize]);
            }
            body.effects.push(effect);
        }
        if let Some(Recurrence { condition, carried, .. }) = &mut self.recurrence {
            carried.retain(|it| is_live[it.0 as usize]);
            let all = carried.iter_mut().flat_map(|(load, next)| [load, next]).chain(condition);
            all.for_each(|reg| *reg = regs[*reg as usize]);
        }
    }

    /// The kernel, and a launch that gives it this number.
    pub fn finish(&self, plan: &Plan, number: usize) -> (Kernel, Launch) {
        let Draft { loops, body, site, recurrence } = self;
        let is_cut = body.accesses.iter().any(|(_, reach)| reach.cuts_rows);
        let scans = body.effects.iter().any(|effect| matches!(effect, Effect::Scan { .. }));
        let dims = loops.iter().enumerate().map(|(dim, (sharding, role))| {
            let is_fixed = dim + 1 == loops.len() && sharding.is_whole() && !is_cut;
            Dim {
                role: *role,
                fixed: (is_fixed && (1..=LONGEST_FIXED).contains(&sharding.size))
                    .then_some(sharding.size),
            }
        });
        let dims: SmallVec<[Dim; 4]> = dims.collect();
        let mut accesses = Vec::from_iter(body.accesses.iter().map(|(access, _)| access.clone()));
        for effect in &body.effects {
            match *effect {
                Effect::Store { operand, .. } | Effect::Scan { operand, .. } => {
                    accesses[operand].mode = Mode::Write
                }
                Effect::Reduce { operand, reduce_op, .. } => {
                    accesses[operand].mode = Mode::Reduce(reduce_op)
                }
                Effect::Scatter { operand, .. } => accesses[operand].mode = Mode::Update,
                Effect::Check { .. } => {}
            }
        }
        let mut adds = body.effects.iter().filter(|effect| effect.operand().is_some()).peekable();
        let is_row = |row: &&AxisSharding| {
            self.reduces_rows() && row.is_whole() && !is_cut && row.size <= LONGEST_ROW
        };
        let longest_row = loops.last().map(|it| &it.0).filter(is_row).map_or(0, |row| row.size);
        let launch = Launch {
            kernel: number,
            domain: loops.iter().map(|(sharding, _)| sharding.clone()).collect(),
            roles: dims.iter().map(|dim| dim.role).collect(),
            uncut: dims
                .iter()
                .map(|dim| {
                    dim.fixed.is_some()
                        || ((scans || self.reduces_rows()) && dim.role == Role::Reduced)
                })
                .collect(),
            work: self.work(),
            tile: None,
            only_adds: adds.peek().is_some()
                && adds.all(|effect| {
                    matches!(effect, Effect::Scatter { scatter_op: ScatterOp::Add, .. })
                }),
            conflicts: None,
            accesses,
            checks: body.checks.clone(),
            site: site.clone(),
        };
        let operands = body.accesses.iter().enumerate().map(|(nth, (access, reach))| Operand {
            component: component(&launch.accesses, nth, &plan.buffers)
                .filter(|_| !reach.may_be_absent),
            ..operand(access, *reach, &plan.buffers[access.buffer], loops.len(), &plan.mesh)
        });
        let (operands, effects, recurrence) =
            (operands.collect(), body.effects.clone(), recurrence.clone());
        (
            Kernel { dims, operands, body: body.instrs.clone(), effects, recurrence, longest_row },
            launch,
        )
    }

    fn work(&self) -> u32 {
        let of = |(instr, &dtype)| match instr {
            &Instr::Const(_) => 0,
            Instr::Apply { op, .. } => cost::elementwise_work(*op, dtype),
            Instr::Position { .. } => 1,
            Instr::RowReduce { .. } => 2,
            &Instr::Load { operand, .. } => {
                2 + 4 * self.body.accesses[operand]
                    .0
                    .coords
                    .iter()
                    .filter(|it| **it == Coord::Indexed)
                    .count() as u32
            }
        };
        let once = self.body.instrs.iter().zip(&self.body.dtypes).map(of).sum::<u32>()
            + 2 * self.body.effects.len() as u32;
        let iterations = self
            .recurrence
            .as_ref()
            .map_or(1, |it| it.condition.map_or(it.iterations, |_| LIKELY_ITERATIONS));
        u64::from(once).saturating_mul(iterations).try_into().unwrap_or(u32::MAX)
    }
}

fn with_inputs(instr: &Instr, inputs: &[Reg]) -> Instr {
    match *instr {
        Instr::Const(_) | Instr::Position { .. } => instr.clone(),
        Instr::Load { operand, .. } => Instr::Load { operand, indices: inputs.into() },
        Instr::Apply { op, .. } => Instr::Apply { op, args: inputs.into() },
        Instr::RowReduce { reduce_op, .. } => Instr::RowReduce { value: inputs[0], reduce_op },
    }
}
