//! An executable that is ready to be called.

use crate::array::Blocks;
use crate::budget::{Budget, check_peak};
use crate::error::catching;
use crate::executor::{Executor, Progress, ticks};
use crate::kernels::Kernels;
use crate::outlet::{Hooks, Outlet, refuse_from_receiver};
use crate::place::Place;
use crate::ranks::fingerprint;
use crate::trace::Trace;
use crate::transport::Clock;
use crate::{Array, ArrayType, Error, Mesh, Result, lock};
use axloom_core::plan::{Plan, Port, Step};
use axloom_core::{Code, Collective, Executable};
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Instant;

/// What a call measured. Resharding its arguments doesn't count.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    /// Tensor data from other devices, on the device that gets most.
    pub bytes_received: u64,
    /// Live tensor storage, arguments included, on the fullest device.
    pub peak_bytes: u64,
    /// The same with staged messages, and the largest work area of a step.
    pub total_bytes: u64,
    /// One for each of the plan's exchanges.
    pub collectives: Vec<Collective>,
}

/// What a call gives.
#[derive(Debug)]
pub struct Outcome {
    /// In the order of the plan's results.
    pub results: Vec<Array>,
    pub stats: Stats,
}

/// An executable, prepared for one mesh. It is `Send` and `Sync`.
pub struct Loaded {
    mesh: Mesh,
    plan: Plan,
    /// What ranks compare, to know that they run the same plan.
    identity: String,
    has_outputs: bool,
    budget: Budget,
    params: Vec<Arc<ArrayType>>,
    results: Vec<Arc<ArrayType>>,
    /// One for each local device.
    executors: Vec<Mutex<Executor>>,
    /// Keeps the code that the executors call in memory.
    kernels: Kernels,
}

impl Loaded {
    /// Refuses an executable for another CPU or mesh, or one that needs more memory than there is.
    pub fn new(mesh: &Mesh, executable: &Executable) -> Result<Loaded> {
        let Executable { plan, code, .. } = executable;
        let kernels = mesh.ranks().agree("loading kernels", mesh.load(code))?;
        Loaded::identified(mesh, plan.clone(), kernels, Some(code))
    }

    pub(crate) fn with_kernels(mesh: &Mesh, plan: Plan, kernels: Kernels) -> Result<Loaded> {
        Loaded::identified(mesh, plan, kernels, None)
    }

    fn identified(
        mesh: &Mesh,
        plan: Plan,
        kernels: Kernels,
        code: Option<&Code>,
    ) -> Result<Loaded> {
        let ranks = mesh.ranks();
        ranks.agree("checking a plan", check(mesh, &plan))?;
        let identity = if ranks.count() > 1 { identity(&plan, code) } else { String::new() };
        let doing = format!("loading {identity}");
        ranks.agree(&doing, Ok(()))?;
        let executors = catching(|| {
            let transport = mesh.transport();
            let ends = mesh.devices().zip(transport.connect(&plan, &kernels)?);
            let executor = |(device, channels)| {
                Executor::new(
                    &plan,
                    &kernels,
                    device,
                    (Arc::clone(transport), channels),
                    ranks.count() > 1,
                )
            };
            ends.map(executor).collect::<Result<Vec<_>>>()
        });
        let prepared = executors.flatten().and_then(|all| Ok((budget(mesh, &plan, &all)?, all)));
        let (budget, executors) = ranks.agree(&doing, prepared)?;
        let executors = executors.into_iter().map(Mutex::new).collect();
        let types = |ports: &[Port]| {
            let ty = |port: &Port| ArrayType::of(&plan.buffers[port.buffer]).checked(mesh.shape());
            ports.iter().map(|port| ty(port).map(Arc::new)).collect::<Result<_>>()
        };
        let (params, results) = (types(&plan.params)?, types(&plan.results)?);
        let has_outputs = plan.steps.iter().any(Step::has_output);
        Ok(Loaded {
            mesh: mesh.clone(),
            plan,
            identity,
            has_outputs,
            budget,
            params,
            results,
            executors,
            kernels,
        })
    }

    pub fn mesh(&self) -> &Mesh {
        &self.mesh
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The type in which a parameter needs no resharding, by its position in the plan.
    pub fn param_type(&self, index: usize) -> &ArrayType {
        &self.params[index]
    }

    /// Takes an argument for each of the plan's parameters, in any axis order and placement.
    ///
    /// A donated one's storage is reused if no clone of it is left. Any other is never written.
    pub fn call(&self, arguments: Vec<Array>) -> Result<Outcome> {
        self.call_with(arguments, &Hooks::default())
    }

    /// As [`Loaded::call`], for a caller that takes emitted values, or may cancel it.
    pub fn call_with(&self, arguments: Vec<Array>, hooks: &Hooks) -> Result<Outcome> {
        self.run(arguments, hooks, None)
    }

    /// As [`Loaded::call_with`], and notes when each step runs.
    pub fn call_traced(&self, arguments: Vec<Array>, hooks: &Hooks) -> Result<(Outcome, Trace)> {
        let mut trace = Trace::new(self.mesh.ranks(), &self.plan);
        Ok((self.run(arguments, hooks, Some(&mut trace))?, trace))
    }

    /// Follows the first local device through the calls to come.
    pub fn progress(&self) -> Progress {
        let clock = lock(&self.executors[0]).state.shown_clock.get_or_insert_default().clone();
        Progress { clock, end: ticks(&self.plan.steps) }
    }

    fn run(
        &self,
        mut arguments: Vec<Array>,
        hooks: &Hooks,
        trace: Option<&mut Trace>,
    ) -> Result<Outcome> {
        refuse_from_receiver(&self.mesh)?;
        let conformed = self.conform(&mut arguments);
        let mut drivers = self.mesh.take_turn();
        self.set_out(conformed.and_then(|()| self.budget.check_call(&self.mesh)), &arguments)?;
        let has_outlet = self.has_outputs || hooks.cancel.is_some() || hooks.host.is_some();
        let outlet =
            has_outlet.then(|| Outlet::new(&self.mesh, hooks).map(Arc::new)).transpose()?;
        self.executors.iter().for_each(|executor| lock(executor).state.begin(outlet.clone()));
        for (port, argument) in self.plan.params.iter().zip(&mut arguments) {
            // The reference that stays in `arguments` keeps the plan from reusing the storage.
            let blocks = &mut argument.blocks;
            let blocks = if port.donated { std::mem::take(blocks) } else { blocks.clone() };
            for (executor, storage) in self.executors.iter().zip(blocks) {
                lock(executor).state.admit(port.buffer, storage);
            }
        }
        if trace.is_some() {
            // Ranks have just met, so their times start at about the same moment.
            let (origin, room) = (Instant::now(), Trace::room(&self.plan, self.mesh.is_on_gpus()));
            self.executors.iter().for_each(|executor| lock(executor).record(origin, room));
        }
        let ran = drivers.each(&|member| lock(&self.executors[member]).run());
        let failures = self.executors.iter().filter_map(|one| lock(one).state.failure.take());
        let earliest = failures.min_by_key(|(clock, _)| *clock);
        // A value whose delivery has failed was emitted before any step that failed.
        let undelivered = outlet.and_then(|outlet| {
            self.executors.iter().for_each(|executor| lock(executor).state.outlet = None);
            outlet.finish_delivery().err()
        });
        let at_start = |error| (0, error);
        let stats =
            self.settle(undelivered.map(at_start).or(earliest).or(ran.err().map(at_start)))?;
        let result = |(port, ty): (&Port, &Arc<ArrayType>)| {
            let blocks = self.executors.iter().map(|one| lock(one).state.take(port.buffer));
            Array::of(&self.mesh, Arc::clone(ty), Blocks::from_iter(blocks))
        };
        let results = self.plan.results.iter().zip(&self.results).map(result).collect();
        if let Some(trace) = trace {
            for (device, executor) in self.mesh.local_devices().zip(&self.executors) {
                let (spans, dropped) = lock(executor).take_spans(&self.plan)?;
                trace.add(&self.plan, device, &spans, dropped);
            }
        }
        Ok(Outcome { results, stats })
    }

    /// Ranks that ran different plans, or on different scalars, might wait for each other for ever.
    fn set_out(&self, conformed: Result<()>, arguments: &[Array]) -> Result<()> {
        let ranks = self.mesh.ranks();
        if ranks.count() == 1 {
            return conformed;
        }
        let mut doing = format!("calling {}", self.identity);
        for (port, argument) in self.plan.params.iter().zip(arguments) {
            // On GPUs, atomic sums may round replicas differently, and one device steers all.
            let is_compared = argument.axes().is_empty() && !argument.mesh.is_on_gpus();
            if let Some(bytes) = is_compared.then(|| argument.blocks[0].bytes()) {
                let digits: String = bytes.iter().rev().map(|byte| format!("{byte:02x}")).collect();
                doing += &format!(", with the bits 0x{digits} for `{}`", port.name);
            }
        }
        ranks.conclude(&doing, conformed)
    }

    /// What all devices measured, or the earliest failure of any, from which it clears up.
    fn settle(&self, mut failure: Option<(Clock, Error)>) -> Result<Stats> {
        let (ranks, mut stats) = (self.mesh.ranks(), self.stats());
        let earliness = failure.as_ref().map_or(0, |(clock, _)| !clock);
        let mut most = vec![earliness, stats.bytes_received, stats.peak_bytes, stats.total_bytes];
        most.extend(stats.collectives.iter().map(|one| one.bytes_received));
        let _here = Place::new(ranks.count() > 1, || {
            format!("at the end of a call of `{}`", self.plan.name)
        })
        .enter();
        ranks.all_reduce_max(&mut most);
        if most[0] > 0 {
            self.mesh.transport().recover();
            self.executors.iter().for_each(|executor| lock(executor).state.recover());
            let earliest = failure.take_if(|_| earliness == most[0]);
            ranks.agree("failing", earliest.map_or(Ok(()), |(_, error)| Err(error)))?;
        }
        (stats.bytes_received, stats.peak_bytes, stats.total_bytes) = (most[1], most[2], most[3]);
        for (collective, &bytes) in stats.collectives.iter_mut().zip(&most[4..]) {
            collective.bytes_received = bytes;
        }
        Ok(stats)
    }

    /// Gives each argument its parameter's order and placement.
    fn conform(&self, arguments: &mut [Array]) -> Result<()> {
        let (name, wanted, given) = (&self.plan.name, self.params.len(), arguments.len());
        if wanted != given {
            let why = format!("`{name}` takes {wanted} arrays, but was given {given}");
            return Err(Error::argument(why));
        }
        for ((port, ty), argument) in self.plan.params.iter().zip(&self.params).zip(arguments) {
            let refuse =
                |why| Err(Error::argument(format!("argument `{}` of `{name}` {why}", port.name)));
            if !argument.mesh.is_like(&self.mesh) {
                return refuse(format!(
                    "is on the mesh {}, not {}",
                    argument.mesh.shape(),
                    self.mesh.shape()
                ));
            }
            if argument.mesh.is_on_gpus() != self.mesh.is_on_gpus() {
                let (given, wanted) = (argument.mesh.place(), self.mesh.place());
                return refuse(format!("is on {given}, and the mesh is on {wanted}"));
            }
            if argument.ty == *ty {
                if port.donated {
                    argument.separate_replicas()?;
                }
                continue;
            }
            if let Some(why) = argument.ty.mismatch(ty) {
                let (given, built) = (argument.ty.spell(), ty.spell());
                return refuse(format!("is {given}, but `{name}` was built for {built}: {why}"));
            }
            *argument = argument.copied(ty, self.kernels.clone())?;
        }
        Ok(())
    }

    /// Of the local devices.
    fn stats(&self) -> Stats {
        let collectives = vec![Collective::default(); self.plan.exchanges.len()];
        let mut stats = Stats { collectives, ..Stats::default() };
        for executor in &self.executors {
            let Executor { state, work_bytes, .. } = &*lock(executor);
            let received = state.collectives.iter().map(|one| one.bytes_received).sum();
            stats.bytes_received = stats.bytes_received.max(received);
            stats.peak_bytes = stats.peak_bytes.max(state.peaks.tensors);
            stats.total_bytes = stats.total_bytes.max(state.peaks.with_staging + work_bytes);
            for (most, own) in stats.collectives.iter_mut().zip(&state.collectives) {
                let bytes_received = most.bytes_received.max(own.bytes_received);
                *most = Collective { runs: own.runs, bytes_received };
            }
        }
        stats
    }
}

fn check(mesh: &Mesh, plan: &Plan) -> Result<()> {
    let name = &plan.name;
    if plan.mesh != *mesh.shape() {
        let (built, given) = (&plan.mesh, mesh.shape());
        let why = format!("`{name}` was built for the mesh {built}, not for {given}");
        return Err(Error::executable(why));
    }
    let malformed = |why| Error::internal(format!("the plan of `{name}` is malformed: {why}"));
    plan.verify().map_err(malformed)?;
    check_peak(mesh, plan)
}

fn budget(mesh: &Mesh, plan: &Plan, executors: &[Executor]) -> Result<Budget> {
    let totals = mesh.local_devices().zip(executors).map(|(device, executor)| {
        // A CPU has taken its work areas by now.
        let taken = if mesh.is_on_gpus() { 0 } else { executor.work_bytes };
        executor.total_bytes(plan, device) - taken
    });
    Budget::new(mesh, plan, &Vec::from_iter(totals))
}

/// Its name and its sizes, and a number for all else.
fn identity(plan: &Plan, code: Option<&Code>) -> String {
    let buffers = plan.params.iter().chain(&plan.results).map(|port| &plan.buffers[port.buffer]);
    let sizes = buffers.flat_map(|buffer| buffer.axes.iter().zip(&buffer.layout.shardings));
    let sizes: BTreeSet<String> =
        sizes.map(|(axis, sharding)| format!("{axis} = {}, ", sharding.size)).collect();
    let program = fingerprint((plan.to_string(), code));
    format!("`{}` ({}program {program:016x})", plan.name, String::from_iter(sizes))
}
