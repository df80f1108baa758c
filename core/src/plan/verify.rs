//! Checks what the runtime relies on.

use super::{
    Access, Buffer, BufferId, Coord, ExchangeId, Extents, Launch, Mode, Plan, Step, Tiled,
    TripCount,
};
use crate::kernel::Role;
use crate::{AxisSharding, DType, MeshShape, ReduceOp};

type Verdict<T = ()> = Result<T, String>;

impl Plan {
    /// Says what is wrong with a malformed plan.
    pub fn verify(&self) -> Result<(), String> {
        MeshShape::new(self.mesh.axes().to_vec())?;
        for (id, buffer) in self.buffers.iter().enumerate() {
            require!(
                buffer.axes.len() == buffer.layout.shardings.len(),
                "b{id} lacks a name for an axis"
            );
            buffer.layout.verify(&self.mesh).map_err(|why| format!("b{id}: {why}"))?;
            buffer
                .layout
                .partial
                .iter()
                .try_for_each(|parts| reducible(buffer, parts.reduce_op))?;
        }
        let slots = vec![Slot::Empty; self.buffers.len()];
        let mut verifier = Verifier { plan: self, slots, fetched: Vec::new() };
        for (id, exchange) in self.exchanges.iter().enumerate() {
            verifier.buffer(exchange.buffer)?;
            let known = |&axis: &u8| usize::from(axis) < self.mesh.axes().len();
            require!(exchange.mesh.iter().all(known), "e{id} names an unknown mesh axis");
        }
        let mut taken = vec![false; self.buffers.len()];
        for port in self.params.iter().chain(&self.results) {
            let name = &port.name;
            require!(
                verifier.buffer(port.buffer)?.layout.is_plain(),
                "`{name}` has no plain layout"
            );
            require!(!taken[port.buffer], "`{name}` shares its buffer with another port");
            taken[port.buffer] = true;
        }
        // Even a donated array may have clones.
        self.params.iter().try_for_each(|port| verifier.fill(port.buffer, Slot::Shared))?;
        verifier.steps(&self.steps)?;
        for port in &self.results {
            let freed = verifier.read(port.buffer).and_then(|_| verifier.free(port.buffer));
            freed.map_err(|why| format!("result `{}`: {why}", port.name))?;
        }
        let left = verifier.slots.iter().position(|&slot| slot != Slot::Empty);
        left.map_or(Ok(()), |id| Err(format!("b{id} is never freed")))
    }
}

/// What is certain of a buffer's slot at some step.
#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Empty,
    /// Something else may refer to its storage.
    Shared,
    /// Nothing else does.
    Exclusive,
    /// Nothing else does but perhaps this slot, which its first write spoils.
    Reusing(BufferId),
    /// Another buffer may have been written over it.
    Spoilt,
}

struct Verifier<'a> {
    plan: &'a Plan,
    slots: Vec<Slot>,
    fetched: Vec<ExchangeId>,
}

impl<'a> Verifier<'a> {
    fn buffer(&self, id: BufferId) -> Verdict<&'a Buffer> {
        self.plan.buffers.get(id).ok_or_else(|| format!("there is no b{id}"))
    }

    fn read(&self, id: BufferId) -> Verdict<&'a Buffer> {
        let buffer = self.buffer(id)?;
        require!(self.slots[id] != Slot::Empty, "b{id} is empty");
        require!(self.slots[id] != Slot::Spoilt, "b{id} is read after its storage was reused");
        Ok(buffer)
    }

    fn unlent(&self, id: BufferId) -> Verdict {
        self.buffer(id)?;
        let is_lent = self.fetched.iter().any(|&open| self.plan.exchanges[open].buffer == id);
        require!(!is_lent, "b{id} changes between a fetch and its release");
        require!(self.slots[id] != Slot::Empty, "b{id} is empty");
        Ok(())
    }

    /// Lets a step, whose reads have been checked, change a buffer.
    fn write(&mut self, step: &Step, id: BufferId) -> Verdict {
        self.unlent(id)?;
        match self.slots[id] {
            Slot::Exclusive => {}
            Slot::Reusing(source) if self.slots[source] != Slot::Empty => {
                self.unlent(source)?;
                require!(self.slots[source] != Slot::Spoilt, "b{source} is reused twice");
                let is_read =
                    step.parts().iter().flat_map(Step::accesses).any(|it| it.buffer == source);
                let is_safe = !is_read || self.plan.may_overwrite(step, id, source);
                require!(is_safe, "b{id} is written over b{source}, which is still being read");
                self.slots[source] = Slot::Spoilt;
            }
            Slot::Reusing(_) => {}
            _ => return Err(format!("b{id} is written while its storage may be shared")),
        }
        self.slots[id] = Slot::Exclusive;
        Ok(())
    }

    fn fill(&mut self, id: BufferId, slot: Slot) -> Verdict {
        self.buffer(id)?;
        require!(self.slots[id] == Slot::Empty, "b{id} is already filled");
        self.slots[id] = slot;
        Ok(())
    }

    fn free(&mut self, id: BufferId) -> Verdict {
        self.unlent(id)?;
        self.slots[id] = Slot::Empty;
        Ok(())
    }

    /// Forgets that any storage is exclusive, where paths part or meet.
    fn forget_owners(&mut self) {
        let owned =
            self.slots.iter_mut().filter(|slot| matches!(slot, Slot::Exclusive | Slot::Reusing(_)));
        owned.for_each(|slot| *slot = Slot::Shared);
    }

    fn condition(&self, id: BufferId) -> Verdict {
        let Buffer { dtype, layout, .. } = self.read(id)?;
        let is_flag =
            *dtype == DType::Bool && layout.shardings.is_empty() && layout.partial.is_none();
        require!(is_flag, "the condition b{id} is no replicated bool scalar");
        Ok(())
    }

    /// Checks a list that starts and ends with no storage known to be exclusive.
    fn path(&mut self, steps: &[Step], start: &[Slot]) -> Verdict<Vec<Slot>> {
        self.slots = start.to_vec();
        self.steps(steps)?;
        self.forget_owners();
        Ok(self.slots.clone())
    }

    fn steps(&mut self, steps: &[Step]) -> Verdict {
        let outer = self.fetched.len();
        for (index, step) in steps.iter().enumerate() {
            self.step(step, outer).map_err(|why| format!("step {index}: {why}"))?;
        }
        self.fetched.get(outer).map_or(Ok(()), |id| Err(format!("e{id} is never released")))
    }

    /// The first `outer` open exchanges were fetched in enclosing lists.
    fn step(&mut self, step: &Step, outer: usize) -> Verdict {
        match *step {
            Step::Allocate { buffer, reuse } => {
                reuse.map(|reuse| self.unlent(reuse)).transpose()?;
                self.fill(buffer, reuse.map_or(Slot::Exclusive, Slot::Reusing))
            }
            Step::Free(buffer) => self.free(buffer),
            Step::Share { from, to } => {
                let (a, b, mesh) = (self.read(from)?, self.buffer(to)?, &self.plan.mesh);
                let agree = |device| [0, a.bytes(mesh, device)].contains(&b.bytes(mesh, device));
                require!(agree(0) && agree(mesh.devices() - 1), "b{from} and b{to} differ in size");
                require!(
                    !self.slots.contains(&Slot::Reusing(from)),
                    "b{from} is shared while it is reused"
                );
                self.slots[from] = Slot::Shared;
                self.fill(to, Slot::Shared)
            }
            Step::Own(buffer) => {
                self.read(buffer).and_then(|_| self.unlent(buffer))?;
                self.slots[buffer] = Slot::Exclusive;
                Ok(())
            }
            Step::Fetch(id) => {
                let exchange = self.plan.exchanges.get(id).ok_or(format!("there is no e{id}"))?;
                require!(!self.fetched.contains(&id), "e{id} is already fetched");
                self.fetched.push(id);
                self.read(exchange.buffer).map(drop)
            }
            Step::Release(id) => {
                let position = self.fetched[outer..].iter().position(|&open| open == id);
                self.fetched.remove(outer + position.ok_or(format!("e{id} isn't fetched here"))?);
                Ok(())
            }
            Step::Clear(_) | Step::Copy { .. } | Step::Kernel(_) | Step::Library(_) => {
                self.computation(step)?;
                step.written().into_iter().try_for_each(|buffer| self.write(step, buffer))
            }
            Step::Tiled(ref tiled) => self.tiled(step, tiled),
            Step::Loop { trip_count, ref body } => self.repeat(trip_count, body),
            Step::Branch { condition, ref then, ref otherwise } => {
                self.condition(condition)?;
                self.forget_owners();
                let before = self.slots.clone();
                same_slots(&self.path(then, &before)?, &self.path(otherwise, &before)?)
            }
        }
    }

    fn repeat(&mut self, trip_count: TripCount, body: &[Step]) -> Verdict {
        if let TripCount::While(condition) = trip_count {
            self.condition(condition)?;
        }
        self.forget_owners();
        let before = self.slots.clone();
        same_slots(&before, &self.path(body, &before)?)
    }

    fn tiled(&mut self, step: &Step, tiled: &Tiled) -> Verdict {
        tiled.domain.iter().try_for_each(|sharding| sharding.verify(&self.plan.mesh))?;
        require!(tiled.phases.len() == tiled.body.len(), "a tiled step lacks a phase");
        require!(tiled.tile_bytes > 0 && tiled.grain > 0, "a tile has no size");
        if let Some(skew) = &tiled.skew {
            self.repeat(skew.trip_count, &tiled.body)?;
            return tiled.verify_skew(self.plan, skew);
        }
        tiled.scratch.iter().try_for_each(|scratch| self.fill(scratch.buffer, Slot::Exclusive))?;
        tiled.body.iter().try_for_each(|part| self.computation(part))?;
        tiled.verify_slabs(self.plan)?;
        tiled
            .body
            .iter()
            .flat_map(Step::written)
            .try_for_each(|buffer| self.write(step, buffer))?;
        tiled.scratch.iter().try_for_each(|scratch| self.free(scratch.buffer))
    }

    /// All of a step that computes, but for its right to write.
    fn computation(&self, step: &Step) -> Verdict {
        if let Some(domain) = step.domain() {
            domain.iter().try_for_each(|sharding| sharding.verify(&self.plan.mesh))?;
            for access in step.accesses() {
                let buffer = self.access(access, domain.len())?;
                let reduces = access.exchange.is_some() && buffer.layout.partial.is_some();
                require!(!reduces, "only a copy may fetch b{}, which has parts", access.buffer);
            }
        }
        match step {
            Step::Copy { source, target } => self.copy(source, *target),
            Step::Kernel(launch) => self.launch(launch),
            Step::Library(call) => call.verify(self.plan),
            _ => Ok(()),
        }
    }

    fn access(&self, access: &Access, dims: usize) -> Verdict<&'a Buffer> {
        let (id, buffer) = (access.buffer, self.read(access.buffer)?);
        let (given, rank) = (access.coords.len(), buffer.axes.len());
        require!(given == rank, "b{id} has {rank} axes, but {given} coordinates");
        for coord in &access.coords {
            if let Coord::Affine { terms, .. } = coord {
                require!(terms.iter().all(|term| term.0 < dims), "b{id} uses an unknown dimension");
            }
        }
        if let Some(exchange) = access.exchange {
            require!(access.mode == Mode::Read, "b{id} is written on other devices");
            require!(self.fetched.contains(&exchange), "e{exchange} isn't fetched");
            require!(self.plan.exchanges[exchange].buffer == id, "e{exchange} doesn't bring b{id}");
        }
        Ok(buffer)
    }

    fn copy(&self, source: &Access, target: BufferId) -> Verdict {
        let to = self.buffer(target)?;
        let from = self.access(source, to.axes.len())?;
        require!(from.dtype == to.dtype, "a copy turns {} into {}", from.dtype, to.dtype);
        if from.layout.partial.is_some() {
            let kept = from.layout.partial.as_ref().filter(|_| source.exchange.is_none());
            require!(to.layout.partial.as_ref() == kept, "b{target} has the wrong parts");
        }
        source_sizes(source, from, to).map(drop)
    }

    fn launch(&self, launch: &Launch) -> Verdict {
        let dims = launch.domain.len();
        require!(
            launch.roles.len() == dims && launch.uncut.len() == dims,
            "a dimension lacks a role"
        );
        let mut changed =
            launch.accesses.iter().filter(|access| access.mode != Mode::Read).peekable();
        let table = changed.peek().map(|access| access.buffer);
        let is_table =
            |access: &Access| access.mode == Mode::Update && Some(access.buffer) == table;
        require!(
            !launch.only_adds || (table.is_some() && changed.all(is_table)),
            "it does more than add to a table"
        );
        let may_cut = |(dim, _): (usize, u64)| launch.uncut.get(dim) == Some(&false);
        require!(
            launch.conflicts.is_none_or(|it| launch.only_adds && may_cut(it)),
            "its additions can't go in stripes"
        );
        let cuts_freely = |(dim, (&extent, sharding)): (usize, (&u64, &AxisSharding))| {
            extent >= sharding.size
                || (extent > 0 && launch.roles[dim] == Role::Parallel && !launch.uncut[dim])
        };
        let fits = |tile: &Extents| {
            tile.len() == dims && tile.iter().zip(&launch.domain).enumerate().all(cuts_freely)
        };
        require!(launch.tile.as_ref().is_none_or(fits), "its tiles cut what must stay whole");
        for (operand, reduce_op) in launch.reductions() {
            let access = &launch.accesses[operand];
            reducible(self.buffer(access.buffer)?, reduce_op)?;
            let mut reduced = (0..dims).filter(|&dim| launch.roles[dim] == Role::Reduced);
            let moves = reduced.any(|dim| access.coords.iter().any(|coord| coord.depends_on(dim)));
            require!(!moves, "operand {operand} moves while it is reduced");
        }
        Ok(())
    }
}

fn same_slots(one: &[Slot], other: &[Slot]) -> Verdict {
    let differs = one.iter().zip(other).position(|(a, b)| a != b);
    differs.map_or(Ok(()), |id| Err(format!("b{id} is filled on only one path")))
}

fn reducible(buffer: &Buffer, reduce_op: ReduceOp) -> Verdict {
    let is_defined = match reduce_op {
        ReduceOp::Max | ReduceOp::Min => !buffer.dtype.is_complex(),
        ReduceOp::And => !buffer.dtype.is_inexact(),
        ReduceOp::Sum | ReduceOp::Product | ReduceOp::Or => true,
    };
    require!(is_defined, "there is no {reduce_op} of {}", buffer.dtype);
    Ok(())
}

/// The source's size along each axis of the target, whose axes its coordinates must permute.
pub(super) fn source_sizes(source: &Access, from: &Buffer, to: &Buffer) -> Verdict<Vec<u64>> {
    require!(
        from.axes.len() == to.axes.len(),
        "b{} has another rank than its target",
        source.buffer
    );
    let size = |dim| {
        let axis = source.coords.iter().position(|coord| coord.dimension() == Some(dim));
        let size = axis.map(|axis| from.layout.shardings[axis].size);
        size.ok_or_else(|| format!("no axis of b{} runs along `{}`", source.buffer, to.axes[dim]))
    };
    (0..to.axes.len()).map(size).collect()
}
