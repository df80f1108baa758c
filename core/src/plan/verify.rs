//! Checks what the runtime relies on.

use super::{Access, Buffer, BufferId, Coord, Domain, ExchangeId, FftKind};
use super::{Launch, Plan, Step, Transform, Trips};
use crate::kernel::Role;
use crate::{Combine, DType, MeshShape};

type Verdict<T = ()> = Result<T, String>;

macro_rules! require {
    ($condition:expr, $($why:tt)*) => {
        if !$condition {
            return Err(format!($($why)*));
        }
    };
}

impl Plan {
    /// Says what is wrong with a malformed plan.
    pub fn verify(&self) -> Result<(), String> {
        MeshShape::new(self.mesh.axes().to_vec())?;
        for (id, buffer) in self.buffers.iter().enumerate() {
            require!(
                buffer.axes.len() == buffer.layout.cuts.len(),
                "b{id} lacks a name for an axis"
            );
            buffer.layout.verify(&self.mesh).map_err(|why| format!("b{id}: {why}"))?;
            buffer.layout.partial.iter().try_for_each(|parts| foldable(buffer, parts.combine))?;
        }
        let filled = vec![false; self.buffers.len()];
        let mut state = State { plan: self, filled, fetched: Vec::new() };
        for (id, exchange) in self.exchanges.iter().enumerate() {
            state.buffer(exchange.buffer)?;
            let known = |&axis: &u8| usize::from(axis) < self.mesh.axes().len();
            require!(exchange.mesh.iter().all(known), "e{id} names an unknown mesh axis");
        }
        let mut taken = state.filled.clone();
        for port in self.params.iter().chain(&self.results) {
            let name = &port.name;
            require!(state.buffer(port.buffer)?.layout.is_plain(), "`{name}` has no plain layout");
            require!(!taken[port.buffer], "`{name}` shares its buffer with another port");
            taken[port.buffer] = true;
        }
        self.params.iter().try_for_each(|port| state.fill(port.buffer))?;
        state.steps(&self.steps)?;
        for port in &self.results {
            state.free(port.buffer).map_err(|why| format!("result `{}`: {why}", port.name))?;
        }
        let left = state.filled.iter().position(|&filled| filled);
        left.map_or(Ok(()), |id| Err(format!("b{id} is never freed")))
    }
}

struct State<'a> {
    plan: &'a Plan,
    filled: Vec<bool>,
    fetched: Vec<ExchangeId>,
}

impl<'a> State<'a> {
    fn buffer(&self, id: BufferId) -> Verdict<&'a Buffer> {
        self.plan.buffers.get(id).ok_or_else(|| format!("there is no b{id}"))
    }

    fn read(&self, id: BufferId) -> Verdict<&'a Buffer> {
        let buffer = self.buffer(id)?;
        require!(self.filled[id], "b{id} is empty");
        Ok(buffer)
    }

    fn write(&self, id: BufferId) -> Verdict<&'a Buffer> {
        let is_lent = self.fetched.iter().any(|&open| self.plan.exchanges[open].buffer == id);
        require!(!is_lent, "b{id} changes between a fetch and its release");
        self.read(id)
    }

    fn fill(&mut self, id: BufferId) -> Verdict {
        self.buffer(id)?;
        require!(!self.filled[id], "b{id} is already filled");
        self.filled[id] = true;
        Ok(())
    }

    fn free(&mut self, id: BufferId) -> Verdict {
        self.write(id)?;
        self.filled[id] = false;
        Ok(())
    }

    fn condition(&self, id: BufferId) -> Verdict {
        let Buffer { dtype, layout, .. } = self.read(id)?;
        let is_flag = *dtype == DType::Bool && layout.cuts.is_empty() && layout.partial.is_none();
        require!(is_flag, "the condition b{id} is no replicated bool scalar");
        Ok(())
    }

    fn same_slots(&self, other: &[bool]) -> Verdict {
        let differs = self.filled.iter().zip(other).position(|(a, b)| a != b);
        differs.map_or(Ok(()), |id| Err(format!("b{id} is filled on only one path")))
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
                reuse.map(|reuse| self.write(reuse)).transpose()?;
                self.fill(buffer)
            }
            Step::Free(buffer) => self.free(buffer),
            Step::Share { from, to } => {
                let (a, b, mesh) = (self.read(from)?, self.buffer(to)?, &self.plan.mesh);
                let agree = |device| a.bytes(mesh, device) == b.bytes(mesh, device);
                require!(agree(0) && agree(mesh.devices() - 1), "b{from} and b{to} differ in size");
                self.fill(to)
            }
            Step::Own(buffer) | Step::Clear(buffer) => self.write(buffer).map(drop),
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
            Step::Copy { ref source, target } => self.copy(source, target),
            Step::Kernel(ref launch) => self.launch(launch),
            Step::Transform(ref transform) => self.transform(transform),
            Step::Contract { ref domain, ref left, ref right, ref target, .. } => {
                self.contract(domain, [left, right, target])
            }
            Step::Loop { trips, ref body } => {
                if let Trips::While(condition) = trips {
                    self.condition(condition)?;
                }
                let before = self.filled.clone();
                self.steps(body)?;
                self.same_slots(&before)
            }
            Step::Branch { condition, ref then, ref otherwise } => {
                self.condition(condition)?;
                let before = self.filled.clone();
                self.steps(then)?;
                let after = std::mem::replace(&mut self.filled, before);
                self.steps(otherwise)?;
                self.same_slots(&after)
            }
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
            require!(self.fetched.contains(&exchange), "e{exchange} isn't fetched");
            require!(self.plan.exchanges[exchange].buffer == id, "e{exchange} doesn't bring b{id}");
        }
        Ok(buffer)
    }

    /// An access by any step but a copy, which alone folds parts.
    fn plain_access(&self, access: &Access, dims: usize) -> Verdict<&'a Buffer> {
        let buffer = self.access(access, dims)?;
        let folds = access.exchange.is_some() && buffer.layout.partial.is_some();
        require!(!folds, "only a copy may fetch b{}, which has parts", access.buffer);
        Ok(buffer)
    }

    fn copy(&self, source: &Access, target: BufferId) -> Verdict {
        let to = self.write(target)?;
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
        launch.domain.iter().try_for_each(|cut| cut.verify(&self.plan.mesh))?;
        require!(
            launch.roles.len() == dims && launch.uncut.len() == dims,
            "a dimension lacks a role"
        );
        launch.accesses.iter().try_for_each(|access| self.plain_access(access, dims).map(drop))?;
        for &(operand, combine) in &launch.reductions {
            let access =
                launch.accesses.get(operand).ok_or(format!("there is no operand {operand}"))?;
            foldable(self.write(access.buffer)?, combine)?;
            let is_kept = |&(dim, _): &(usize, i64)| launch.roles[dim] != Role::Reduced;
            let stays = |coord: &Coord| match coord {
                Coord::Affine { terms, .. } => terms.iter().all(is_kept),
                Coord::Indexed => false,
            };
            require!(
                access.coords.iter().all(stays),
                "operand {operand} moves while it is reduced"
            );
        }
        Ok(())
    }

    fn transform(&self, transform: &Transform) -> Verdict {
        let Transform { source, target, stages, .. } = transform;
        let to = self.write(*target)?;
        let from = self.plain_access(source, to.axes.len())?;
        let (mut sizes, mut dtype) = (source_sizes(source, from, to)?, from.dtype);
        require!(!stages.is_empty(), "a transform has no stage");
        for (index, &(axis, kind)) in stages.iter().enumerate() {
            let cut = to.layout.cuts.get(axis).ok_or(format!("b{target} has no axis {axis}"))?;
            let name = &to.axes[axis];
            require!(self.plan.mesh.extent(&cut.mesh) == 1, "`{name}` is transformed while split");
            require!(stages[..index].iter().all(|stage| stage.0 != axis), "`{name}` is done twice");
            let takes_reals = kind == FftKind::RealForward;
            let fits =
                if takes_reals { dtype.is_float() && index == 0 } else { dtype.is_complex() };
            require!(fits, "{kind} of `{name}` is given {dtype}");
            dtype = if kind == FftKind::RealInverse { dtype.real() } else { dtype.complex() };
            match kind {
                FftKind::RealForward => sizes[axis] = sizes[axis] / 2 + 1,
                FftKind::RealInverse if sizes[axis] == cut.size / 2 + 1 => sizes[axis] = cut.size,
                FftKind::RealInverse => {
                    return Err(format!("`{name}` has the wrong number of modes"));
                }
                FftKind::Forward | FftKind::Inverse => {}
            }
        }
        require!(dtype == to.dtype, "the transform gives {dtype}, but b{target} is {}", to.dtype);
        let fits = to.layout.cuts.iter().map(|cut| cut.size).eq(sizes);
        require!(fits, "the transform gives other sizes than b{target} has");
        Ok(())
    }

    fn contract(&self, domain: &Domain, accesses: [&Access; 3]) -> Verdict {
        require!(domain.iter().all(|cut| cut.halo.is_none()), "the domain has a halo");
        domain.iter().try_for_each(|cut| cut.verify(&self.plan.mesh))?;
        let dtype = self.write(accesses[2].buffer)?.dtype;
        require!(dtype.is_inexact(), "a contraction is in {dtype}");
        for access in accesses {
            let (id, buffer) = (access.buffer, self.plain_access(access, domain.len())?);
            require!(
                buffer.dtype == dtype,
                "b{id} is {}, in a contraction of {dtype}",
                buffer.dtype
            );
            let is_simple = |coord: &Coord| match coord {
                Coord::Affine { terms, .. } => matches!(terms[..], [] | [(_, 1..)]),
                Coord::Indexed => false,
            };
            require!(
                access.coords.iter().all(is_simple),
                "b{id} has a coordinate unfit to contract"
            );
        }
        Ok(())
    }
}

fn foldable(buffer: &Buffer, combine: Combine) -> Verdict {
    let is_defined = match combine {
        Combine::Max | Combine::Min => !buffer.dtype.is_complex(),
        Combine::And => !buffer.dtype.is_inexact(),
        Combine::Sum | Combine::Product | Combine::Or => true,
    };
    require!(is_defined, "there is no {combine} of {}", buffer.dtype);
    Ok(())
}

/// The source's size along each axis of the target, whose axes its coordinates must permute.
fn source_sizes(source: &Access, from: &Buffer, to: &Buffer) -> Verdict<Vec<u64>> {
    require!(
        from.axes.len() == to.axes.len(),
        "b{} has another rank than its target",
        source.buffer
    );
    let size = |dim| {
        let axis = source.coords.iter().position(|coord| coord.dimension() == Some(dim));
        let size = axis.map(|axis| from.layout.cuts[axis].size);
        size.ok_or_else(|| format!("no axis of b{} runs along `{}`", source.buffer, to.axes[dim]))
    };
    (0..to.axes.len()).map(size).collect()
}
