//! Moves a loop whose points never read each other into its kernels, where it carries registers.

use super::{each_list, price};
use crate::Target;
use crate::lower::{Draft, Lowered};
use axloom_core::kernel::Role;
use axloom_core::plan::{BufferId, Domain, Launch, Mode, Plan, Step, TripCount};

/// A launch should end within about this time, so that a call can still be stopped between steps.
const LAUNCH_SECONDS: f64 = 0.05;
/// With fewer iterations in a launch, it would mostly wait for memory.
const LEAST_ITERATIONS: u64 = 64;
/// How far below its limit a divisor of the number of iterations is looked for.
const DIVISORS_TRIED: u64 = 1 << 16;
/// A scalar operation takes as long as so many in vectors.
const SCALAR_POINTS: f64 = 32.0;

pub fn move_loops_into_kernels(Lowered { plan, drafts }: &mut Lowered, target: &Target) {
    let mut steps = std::mem::take(&mut plan.steps);
    each_list(&mut steps, &mut |list| {
        for mut step in std::mem::take(list) {
            if let Step::Loop { trip_count, body } = &step
                && let Some(loops) = moved(plan, target, drafts, *trip_count, body)
            {
                list.extend(loops);
                continue;
            }
            if let Step::Loop { trip_count: TripCount::While(condition), body } = &mut step
                && let Some(draft) = mapped_while(plan, target, drafts, *condition, body)
            {
                body[0] = Step::Kernel(draft.finish(plan, drafts.len()).1);
                drafts.push(draft);
            }
            list.push(step);
        }
    });
    plan.steps = steps;
}

fn most_iterations(plan: &Plan, target: &Target, launches: &[&Launch]) -> u64 {
    let cost = |launch: &&Launch| {
        price::points(plan, &launch.domain).max(SCALAR_POINTS) * f64::from(launch.work)
    };
    let seconds = launches.iter().map(cost).sum::<f64>() * target.operation_seconds;
    ((LAUNCH_SECONDS / seconds) as u64).clamp(LEAST_ITERATIONS, u32::MAX.into())
}

/// The kernel of a loop that goes on while any of its points does, with several iterations in each launch.
fn mapped_while(
    plan: &Plan,
    target: &Target,
    drafts: &[Draft],
    condition: BufferId,
    body: &[Step],
) -> Option<Draft> {
    let [Step::Kernel(launch), rest @ ..] = body else { return None };
    let (mut any, mut carried) =
        (launch.accesses[launch.reductions().next()?.0].buffer, Vec::new());
    for step in rest {
        match *step {
            Step::Copy { ref source, target } if source.buffer == any => any = target,
            Step::Share { from, to } if (from, to) == (any, condition) => {}
            Step::Share { from, to } if writes(launch, from) => carried.push((to, from)),
            _ => return None,
        }
    }
    let is_local = launch.accesses.iter().all(|it| it.exchange.is_none() && it.buffer != condition);
    let decides = rest.contains(&Step::Share { from: any, to: condition });
    (is_local && decides && launch.checks.is_empty()).then_some(())?;
    drafts[launch.kernel]
        .clone()
        .repeated_while_active(&carried, most_iterations(plan, target, &[launch]))
}

/// The same loop, with several iterations in each run of its body. A second loop takes any that are left over.
fn moved(
    plan: &Plan,
    target: &Target,
    drafts: &mut Vec<Draft>,
    trip_count: TripCount,
    body: &[Step],
) -> Option<Vec<Step>> {
    let (mut launches, mut carried) = (Vec::<&Launch>::new(), Vec::<(BufferId, BufferId)>::new());
    for step in body {
        match step {
            Step::Kernel(launch) if carried.is_empty() && is_pointwise(launch) => {
                launches.push(launch)
            }
            &Step::Share { from, to } if launches.iter().any(|it| writes(it, from)) => {
                carried.push((to, from))
            }
            _ => return None,
        }
    }
    let most = most_iterations(plan, target, &launches);
    let (parts, condition) = match trip_count {
        TripCount::Fixed(..2) => return None,
        TripCount::Fixed(count) => {
            let mut tried =
                (LEAST_ITERATIONS / 4..=most.min(count)).rev().take(DIVISORS_TRIED as usize);
            let inner = tried.find(|&inner| count.is_multiple_of(inner)).unwrap_or(most.min(count));
            let rest = Some((TripCount::Fixed(1), count % inner)).filter(|rest| rest.1 > 0);
            (
                Vec::from_iter([(TripCount::Fixed(count / inner), inner)].into_iter().chain(rest)),
                None,
            )
        }
        TripCount::While(condition) => (vec![(trip_count, most)], Some(condition)),
    };

    // Each domain gets one kernel, which also works out the scalars that it needs.
    let mut domains = Vec::<&Domain>::new();
    for launch in launches.iter().filter(|it| carried.iter().any(|&(_, from)| writes(it, from))) {
        if !domains.contains(&&launch.domain) {
            domains.push(&launch.domain);
        }
    }
    let changed = |buffer| {
        launches.iter().any(|it| writes(it, buffer)) || carried.iter().any(|it| it.0 == buffer)
    };
    let looped = |domain: &Domain, iterations| {
        let own = launches.iter().filter(|it| it.domain == *domain || it.domain.is_empty());
        let loops = domain.iter().map(|sharding| (sharding.clone(), Role::Parallel)).collect();
        let joined =
            Draft::joined(&Vec::from_iter(own.map(|it| &drafts[it.kernel])), loops, false)?;
        let is_output =
            |buffer| launches.iter().any(|it| it.domain == *domain && writes(it, buffer));
        joined.repeated(&carried, iterations, condition, is_output, changed)
    };
    let parts = parts.into_iter().map(|(trip_count, iterations)| {
        let looped = domains.iter().map(|domain| looped(domain, iterations));
        Some((trip_count, looped.collect::<Option<Vec<_>>>().filter(|looped| !looped.is_empty())?))
    });
    let loops = parts.collect::<Option<Vec<_>>>()?.into_iter().map(|(trip_count, looped)| {
        let kernels = looped.into_iter().map(|draft| {
            let launch = draft.finish(plan, drafts.len()).1;
            drafts.push(draft);
            Step::Kernel(launch)
        });
        let shares = carried.iter().map(|&(to, from)| Step::Share { from, to });
        Step::Loop { trip_count, body: kernels.chain(shares).collect() }
    });
    Some(loops.collect())
}

fn is_pointwise(launch: &Launch) -> bool {
    launch.checks.is_empty()
        && launch.roles.iter().all(|role| *role == Role::Parallel)
        && launch
            .accesses
            .iter()
            .all(|it| it.exchange.is_none() && matches!(it.mode, Mode::Read | Mode::Write))
}

fn writes(launch: &Launch, buffer: BufferId) -> bool {
    launch.accesses.iter().any(|access| access.buffer == buffer && access.mode == Mode::Write)
}
