//! Temporal blocking: tiles a loop of stencils, so that its fields cross memory once for several iterations.

use super::{declined, each_list, price};
use crate::Target;
use axloom_core::kernel::{Kernel, Role};
use axloom_core::plan::{
    BufferId, Domain, Extents, Launch, Mode, Phase, Plan, Skew, Step, Tiled, TilingDecision,
    TilingGain, TripCount,
};
use std::collections::{BTreeMap, BTreeSet};

/// The share of the cache that the passes of a tile may have in flight.
const CACHE_SHARE: f64 = 0.625;

type Buffers = BTreeSet<BufferId>;

pub fn tile_loops(plan: &mut Plan, target: &Target, kernels: &[Kernel]) {
    let (mut steps, mut decisions) = (std::mem::take(&mut plan.steps), Vec::new());
    each_list(&mut steps, &mut |list| {
        for step in list {
            let Step::Loop { trip_count, body } = step else { continue };
            // The rounds of a routed exchange are no loop of the program's.
            let is_written = Step::expected_rounds(body).is_none();
            let Some(largest) = largest_kernel(plan, target, body).filter(|_| is_written) else {
                continue;
            };
            let steps = match trip_count {
                TripCount::Fixed(count) => format!("loop of {count} iterations"),
                TripCount::While(_) => "loop with a run-time bound".to_owned(),
            };
            if kernels[largest.kernel].recurrence.is_some() {
                let reason = "its points are independent, so it runs inside a kernel, in registers";
                decisions.push(declined("loop".to_owned(), &largest.site, reason));
                continue;
            }
            match skewed(plan, target, *trip_count, body, largest) {
                Ok((tiled, gain)) => {
                    decisions.push(TilingDecision {
                        steps,
                        site: tiled.site.clone(),
                        outcome: Ok(gain),
                    });
                    *step = Step::Tiled(tiled);
                }
                Err(reason) => decisions.push(declined(steps, &largest.site, reason)),
            }
        }
    });
    plan.steps = steps;
    plan.tilings.extend(decisions);
}

/// The kernel of a loop's body that has most points, unless the body fits the cache as it is.
fn largest_kernel<'s>(plan: &Plan, target: &Target, body: &'s [Step]) -> Option<&'s Launch> {
    let steps = || body.iter().flat_map(Step::parts);
    let moved = BTreeMap::from_iter(steps().flat_map(|step| price::traffic(plan, step)));
    let launches = steps()
        .filter_map(|step| if let Step::Kernel(launch) = step { Some(launch) } else { None });
    let largest = launches.max_by_key(|launch| price::points(plan, &launch.domain) as u64)?;
    (moved.values().sum::<f64>() > target.cache_bytes as f64).then_some(largest)
}

fn skewed(
    plan: &Plan,
    target: &Target,
    trip_count: TripCount,
    body: &[Step],
    largest: &Launch,
) -> Result<(Tiled, TilingGain), String> {
    if !target.tiled_steps {
        return Err("this back end runs no tiles".to_owned());
    }
    if body.iter().any(|step| step.bodies().next().is_some()) {
        return Err("its body has a loop, a branch or a tiled chain".to_owned());
    }
    let domain = &largest.domain;
    let is_pass = |step: &Step| matches!(step, Step::Kernel(launch) if launch.domain == *domain);
    let fields =
        with_sharers(body, body.iter().filter(|it| is_pass(it)).flat_map(Step::written).collect());
    let late = late_buffers(plan, target, body, &fields, is_pass);
    if matches!(trip_count, TripCount::While(condition) if late.contains(&condition)) {
        return Err("its condition depends on the fields, or on other devices".to_owned());
    }
    let mut tiled = Tiled {
        domain: domain.clone(),
        body: body.to_vec(),
        phases: Vec::new(),
        scratch: Vec::new(),
        skew: None,
        band: None,
        point_bytes: 0,
        tile_bytes: (target.cache_bytes as f64 * CACHE_SHARE).ceil() as u64,
        grain: 1,
        site: largest.site.clone(),
    };
    let fields = classes(plan, &fields);
    let mut skew =
        Skew { trip_count, lag: Extents::from_elem(0, domain.len()), seams: Vec::new(), fields };
    let mut axes = BTreeMap::new();
    for step in body.iter().filter(|step| is_pass(step)) {
        add_pass(plan, &tiled, &mut skew, &mut axes, step, &late)?;
    }
    for step in &mut tiled.body {
        tiled.phases.push(match step {
            _ if is_pass(step) => Phase::Tile((0..domain.len()).collect()),
            Step::Fetch(_) | Step::Release(_) => Phase::After,
            Step::Allocate { buffer, reuse } if late.contains(buffer) => {
                // By then an early buffer's slot has moved on.
                *reuse = reuse.filter(|old| late.contains(old));
                Phase::After
            }
            Step::Allocate { buffer, .. }
            | Step::Free(buffer)
            | Step::Share { to: buffer, .. }
            | Step::Own(buffer) => {
                if late.contains(buffer) {
                    Phase::After
                } else {
                    Phase::Before
                }
            }
            _ if step.written().iter().any(|buffer| late.contains(buffer)) => Phase::After,
            _ => Phase::Before,
        });
        if !is_pass(step) {
            add_seams(plan, &mut skew, &axes, step)?;
        }
    }
    let moved =
        BTreeMap::from_iter(tiled.members().flat_map(|(_, step, _)| price::traffic(plan, step)));
    tiled.point_bytes = (moved.values().sum::<f64>() / price::points(plan, domain)).ceil() as u64;
    tiled.skew = Some(skew);
    let shape = tiled.shape(&tiled.extents(plan, plan.mesh.devices() - 1), 1);
    let gain = TilingGain {
        tile: shape.extents.to_vec(),
        depth: shape.depth,
        scratch_bytes: 0,
        seconds: price::tiled_seconds(plan, target, &tiled),
        untiled_seconds: price::iterations(trip_count) * price::seconds(plan, target, body),
    };
    match shape.depth {
        1 => Err("its stencils reach so far, for the size of a block, that the boundaries would be all of it".to_owned()),
        _ if gain.seconds >= gain.untiled_seconds => Err("tiles would save no time".to_owned()),
        _ => Ok((tiled, gain)),
    }
}

/// Some buffers, and all that a loop's body lets share storage with them.
fn with_sharers(body: &[Step], mut buffers: Buffers) -> Buffers {
    loop {
        let count = buffers.len();
        for step in body {
            if let &Step::Share { from, to } = step
                && (buffers.contains(&from) || buffers.contains(&to))
            {
                buffers.extend([from, to]);
            }
        }
        if buffers.len() == count {
            return buffers;
        }
    }
}

/// The buffers, other than fields, that can't be worked out ahead for a whole batch of iterations.
fn late_buffers(
    plan: &Plan,
    target: &Target,
    body: &[Step],
    fields: &Buffers,
    is_pass: impl Fn(&Step) -> bool,
) -> Buffers {
    let mut late = Buffers::new();
    loop {
        let count = late.len();
        for step in body.iter().filter(|step| !is_pass(step)) {
            let waits = step.accesses().iter().any(|it| {
                it.exchange.is_some()
                    || it.mode == Mode::Update
                    || fields.contains(&it.buffer)
                    || late.contains(&it.buffer)
            });
            // A batch holds an early buffer once for each of its iterations.
            let is_large = |&buffer: &BufferId| price::bytes(plan, buffer) > target.l1_bytes as f64;
            if waits || step.written().iter().any(is_large) {
                late.extend(step.written());
            }
        }
        late = with_sharers(body, late);
        if late.len() == count {
            return late;
        }
    }
}

/// Numbers the fields, equally where one could take another's storage.
fn classes(plan: &Plan, fields: &Buffers) -> Vec<(BufferId, usize)> {
    let form = |buffer: BufferId| {
        (plan.buffers[buffer].dtype.bytes(), &plan.buffers[buffer].layout.shardings)
    };
    let class = |buffer| fields.iter().take_while(|&&other| form(other) != form(buffer)).count();
    fields.iter().map(|&buffer| (buffer, class(buffer))).collect()
}

/// Widens the lag to what a kernel over the domain reads. `axes` has, for each class of fields, which
/// of its axes run along the domain.
fn add_pass(
    plan: &Plan,
    tiled: &Tiled,
    skew: &mut Skew,
    axes: &mut BTreeMap<usize, Vec<bool>>,
    step: &Step,
    late: &Buffers,
) -> Result<(), String> {
    let Step::Kernel(launch) = step else { return Ok(()) };
    let domain: &Domain = &tiled.domain;
    let refusal = |why: &str| Err(format!("the kernel at {} {why}", launch.site));
    if launch.roles.iter().any(|role| *role != Role::Parallel)
        || step.accesses().iter().any(|it| it.mode == Mode::Update)
    {
        return refusal("reduces, scans or scatters over the whole field");
    } else if !launch.checks.is_empty() {
        return refusal("has a run-time check");
    } else if domain.is_empty()
        || (0..domain.len()).any(|dim| launch.uncut[dim] && tiled.is_cut(dim))
    {
        return refusal("is compiled for whole rows");
    }
    for access in &launch.accesses {
        let class = skew.fields.iter().find(|field| field.0 == access.buffer).map(|field| field.1);
        if late.contains(&access.buffer) {
            return refusal(
                "needs a value that an earlier iteration's fields, or other devices, give",
            );
        } else if class.is_none() && access.exchange.is_none() {
            continue;
        }
        let moving = Vec::from_iter(
            access.coords.iter().map(|it| (0..domain.len()).any(|dim| it.depends_on(dim))),
        );
        let is_alike =
            class.is_none_or(|class| *axes.entry(class).or_insert(moving.clone()) == moving);
        let Some(reach) = access.reach(plan, domain).filter(|_| is_alike) else {
            return refusal("reads a field elsewhere than near its own point");
        };
        for dim in (0..domain.len()).filter(|&dim| tiled.is_cut(dim)) {
            skew.lag[dim] = skew.lag[dim].max(reach[dim]);
        }
    }
    Ok(())
}

/// Lets a step that is no pass read a few planes of the fields, by cutting the slabs there.
fn add_seams(
    plan: &Plan,
    skew: &mut Skew,
    axes: &BTreeMap<usize, Vec<bool>>,
    step: &Step,
) -> Result<(), String> {
    let class = |skew: &Skew, buffer| {
        skew.fields.iter().find(|field| field.0 == buffer).map(|field| field.1)
    };
    let refusal = |why: &str| {
        let summary = plan.summary(step);
        let place = summary
            .as_ref()
            .and_then(|it| it.site)
            .map(|site| format!(" at {site}"))
            .unwrap_or_default();
        Err(format!("the {}{place} {why}", summary.map_or("step".to_owned(), |it| it.what)))
    };
    if let Step::Share { from, to } = *step
        && class(skew, from) != class(skew, to)
    {
        return refusal("reshapes a field");
    }
    if step.written().iter().any(|&buffer| class(skew, buffer).is_some()) {
        return refusal("writes a field, and is no stencil");
    }
    for access in step.accesses() {
        let Some(class) = class(skew, access.buffer) else { continue };
        let first = axes.get(&class).and_then(|moving| moving.iter().position(|&moves| moves));
        let Some(plane) = first.and_then(|axis| access.coords[axis].constant()) else {
            return refusal("reads a field at more than fixed positions along its first axis");
        };
        skew.lag[0] = skew.lag[0].max(1);
        if let Err(place) = skew.seams.binary_search(&plane) {
            skew.seams.insert(place, plane);
        }
    }
    Ok(())
}
