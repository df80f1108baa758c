//! Runs one case both ways, and says what is wrong.

use crate::case::Case;
use crate::reached::{Reached, list_kernel, list_steps};
use crate::{rounding, tensors};
use axloom_compiler::{Options, Target};
use axloom_core::plan::{Plan, Step};
use axloom_core::{Code, Executable, HostTensor, forecast};
use axloom_dsl::{Bindings, Instance, Program};
use axloom_ir::Function;
use axloom_ir::interpret::{self, Event};
use axloom_passes::Planned;
use axloom_runtime::{Array, Emitted, ErrorKind, Hooks, Loaded, Mesh, Receiver, Stats};
use fastrand::Rng;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

/// Why a case did not pass.
#[derive(Clone, Debug)]
pub enum Stop {
    /// Rounding decides its results, so it shows nothing.
    IllConditioned,
    Fault {
        kind: &'static str,
        detail: String,
    },
}

fn fault<T: ToString>(kind: &'static str) -> impl Fn(T) -> Stop {
    move |detail| Stop::Fault { kind, detail: detail.to_string() }
}

fn require(holds: bool, kind: &'static str, detail: impl FnOnce() -> String) -> Result<(), Stop> {
    if holds { Ok(()) } else { Err(fault(kind)(detail())) }
}

pub fn check(case: &Case) -> Result<Reached, Stop> {
    check_source(&case.source(), case)
}

/// Takes all but the program from `case`.
pub fn check_source(source: &str, case: &Case) -> Result<Reached, Stop> {
    catch_unwind(AssertUnwindSafe(|| compare(source, case))).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        Err(fault("a panic")(text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default()))
    })
}

pub fn instantiate(source: &str, case: &Case) -> Result<Instance, Stop> {
    let bindings = Bindings { mesh: case.mesh_shape(), ..Bindings::default() };
    Program::from_source("random.axl", source)
        .and_then(|program| program.instantiate("main", &bindings))
        .map_err(fault("the front end refuses it"))
}

/// With the memory limit worked out.
pub fn options(case: &Case, instance: &Instance) -> Result<Options, Stop> {
    let Some(share) = case.squeeze else { return Ok(case.options.clone()) };
    let free = axloom_compiler::explain(instance, &case.options).map_err(fault(UNCOMPILED))?;
    let memory_limit = Some((free.usage.peak_bytes as f64 * share) as u64);
    Ok(Options { memory_limit, ..case.options.clone() })
}

const UNCOMPILED: &str = "it doesn't compile";

fn compile(
    instance: &Instance,
    options: &Options,
    random_plan: Option<u64>,
    reached: &mut Reached,
) -> Result<Executable, String> {
    if random_plan.is_none() {
        return Ok(axloom_compiler::compile(instance, options, &Target::host())?.executable);
    }
    // With tiny caches, dear memory and free launches, small tensors are tiled as large ones would be.
    let cache_bytes = 64 << (random_plan.unwrap_or(0) % 7);
    let (l1_bytes, usual) = (cache_bytes / 4, axloom_passes::Target::cpu());
    let target = axloom_passes::Target {
        cache_bytes,
        l1_bytes,
        streamed_bytes: Some(16 * cache_bytes),
        launch_seconds: 0.0,
        operation_seconds: 1e-12,
        ..usual
    };
    let options = axloom_passes::Options { random_plan, target, ..Default::default() };
    let Planned { plan, kernels, .. } = axloom_passes::plan(&instance.function, &options)?;
    kernels.iter().for_each(|kernel| list_kernel(kernel, reached));
    // Narrower vectors, and those without masks, take other paths.
    let lesser =
        ["x86-64-v3", "x86-64", "native", "native"][(random_plan.unwrap_or(0) / 7 % 4) as usize];
    let can_run =
        |cpu: &Target| cpu.features().iter().all(|it| Target::host().features().contains(it));
    let cpu = Target::named(lesser).ok().filter(can_run).unwrap_or_else(Target::host);
    Ok(Executable { plan, code: Code::Cpu(axloom_codegen::compile(&kernels, &cpu)?) })
}

fn compare(source: &str, case: &Case) -> Result<Reached, Stop> {
    let instance = instantiate(source, case)?;
    axloom_compiler::verify(&instance).map_err(fault(UNCOMPILED))?;
    let function = &instance.function;
    let arguments = tensors::arguments(case, function);
    let mut events = Vec::new();
    let expected = interpret::run_with(function, &arguments, &mut |event| {
        events.push(event);
        Ok(())
    });
    let tolerances = match &expected {
        Ok(results) => rounding::tolerances(function, &arguments, results),
        Err(_) => Some(Vec::new()),
    };
    let tolerances = tolerances.ok_or(Stop::IllConditioned)?;
    if let Some(why) = rounding::needs_equal_bits(function, &arguments, &tolerances) {
        return Err(fault("a result needs a recomputed sum to keep its bits")(why));
    }

    let options = options(case, &instance)?;
    let mut reached = Reached::new();
    let executable = match compile(&instance, &options, case.random_plan, &mut reached) {
        Ok(executable) => executable,
        Err(why) if case.squeeze.is_some() && why.contains("does not fit the memory limit") => {
            return Ok(Reached::from(["refusal".into()]));
        }
        Err(why) => return Err(fault(UNCOMPILED)(why)),
    };
    list_steps(&executable.plan.steps, &mut reached);
    reached.extend(executable.plan.rules.iter().map(|rule| rule.name.clone()));
    reached.extend(executable.plan.exchanges.iter().map(|exchange| exchange.pattern.to_string()));

    let (outcome, emitted) = call_twice(case, &executable, &arguments)?;
    match (expected, outcome) {
        (Ok(expected), Ok((found, stats))) => {
            check_emitted(&events, &emitted)?;
            for (position, tolerance) in tolerances.into_iter().enumerate() {
                if let Some(why) =
                    rounding::mismatch(&expected[position], &found[position], tolerance)
                {
                    return Err(fault("a wrong value")(format!("result {position}: {why}")));
                }
            }
            let is_steered = ["while", "branch", "routed"].iter().any(|it| reached.contains(*it));
            check_costs(&executable.plan, &stats, is_steered, options.memory_limit)?;
            check_gradients(case, function, &arguments, &found)?;
            let rounds = executable.plan.steps.iter().filter_map(Step::as_loop).flat_map(|it| it.1);
            if rounds
                .filter_map(Step::as_ragged)
                .any(|it| it.expected_rounds.is_some() && stats.collectives[it.exchange].runs > 3)
            {
                reached.insert("skewed rounds".into());
            }
        }
        (Err(_), Err(_)) => drop(reached.insert("run-time error".into())),
        (Ok(_), Err(why)) => return Err(fault("only the compiled program fails")(why)),
        (Err(why), Ok(_)) => return Err(fault("only the interpreter fails")(why)),
    }
    Ok(reached)
}

/// The results and their costs, or the message of a failed run-time check.
type Outcome = Result<(Vec<HostTensor>, Stats), String>;

/// The second call keeps its own references to the donated arguments, so it may change none.
fn call_twice(
    case: &Case,
    executable: &Executable,
    hosts: &[HostTensor],
) -> Result<(Outcome, Vec<Event>), Stop> {
    let refused = fault::<axloom_runtime::Error>("the runtime refuses it");
    let mesh = match case.options.gpu {
        #[cfg(feature = "cuda")]
        true => Mesh::on_gpus(&Default::default(), case.mesh_shape()),
        _ => Mesh::with_threads(case.mesh_shape(), case.threads.max(1)),
    };
    let mesh = mesh.map_err(&refused)?;
    let loaded = Loaded::new(&mesh, executable).map_err(&refused)?;
    let (sender, emitted) = std::sync::mpsc::channel();
    let receiver: Receiver = Arc::new(move |Emitted { name, array, is_last, .. }| {
        sender
            .send(Event::Emitted { name, tensor: array.to_host()?, is_last })
            .expect("the test is waiting");
        Ok(())
    });
    let call = |keeps_donated: bool| -> Result<Outcome, Stop> {
        let (mut arguments, mut kept) = (Vec::new(), Vec::new());
        for (index, (host, port)) in hosts.iter().zip(&executable.plan.params).enumerate() {
            let ty = loaded.param_type(index).clone();
            let array = Array::from_bytes(&mesh, ty, &host.bytes).map_err(&refused)?;
            if keeps_donated || !port.donated {
                kept.push((array.clone(), host, &port.name));
            }
            arguments.push(array);
        }
        let receiver = (!keeps_donated).then(|| receiver.clone());
        let outcome = loaded.call_with(arguments, &Hooks { receiver, ..Hooks::default() });
        for (array, host, name) in kept {
            require(holds(&array, host), "an argument has changed", || name.clone())?;
        }
        let outcome = match outcome {
            Err(error) if error.kind == ErrorKind::Check => return Ok(Err(error.message)),
            other => other.map_err(&refused)?,
        };
        let mut results = Vec::new();
        for (position, array) in outcome.results.iter().enumerate() {
            let host = array.to_host().map_err(&refused)?;
            require(holds(array, &host), "replicas differ", || format!("result {position}"))?;
            results.push(host);
        }
        Ok(Ok((results, outcome.stats)))
    };
    let (first, second) = (call(false)?, call(true)?);
    let values = |outcome: &Outcome| outcome.clone().map(|(results, _)| results);
    require(values(&first) == values(&second), "a second call differs", String::new)?;
    Ok((first, emitted.try_iter().collect()))
}

/// No tolerance is known for these, so floats are only held to be in the right places.
fn check_emitted(expected: &[Event], found: &[Event]) -> Result<(), Stop> {
    let counts = || format!("{} values, not {}", found.len(), expected.len());
    require(expected.len() == found.len(), "a wrong output", counts)?;
    for pair in expected.iter().zip(found) {
        let (
            Event::Emitted { name, tensor: expected, .. },
            Event::Emitted { name: own, tensor: found, .. },
        ) = pair
        else {
            continue;
        };
        let why = rounding::mismatch(expected, found, 0.01)
            .or((name != own).then(|| format!("is {own}")));
        why.map_or(Ok(()), |why| Err(fault("a wrong output")(format!("{name} {why}"))))?;
    }
    Ok(())
}

/// Whether every device's block has the bits that `host` has there.
fn holds(array: &Array, host: &HostTensor) -> bool {
    let copy = Array::from_bytes(array.mesh(), array.ty().clone(), &host.bytes);
    copy.is_ok_and(|copy| array.blocks().zip(copy.blocks()).all(|(a, b)| a.1 == b.1))
}

fn check_costs(
    plan: &Plan,
    stats: &Stats,
    is_steered: bool,
    limit: Option<u64>,
) -> Result<(), Stop> {
    let versus = |foreseen, measured| move || format!("{foreseen} bytes, but {measured} measured");
    let peak = stats.peak_bytes;
    if let Some(limit) = limit {
        require(peak <= limit, "the memory limit is passed", versus(limit, peak))?;
    }
    if is_steered {
        return Ok(());
    }
    let forecast = forecast(plan);
    let (foreseen, received) = (forecast.bytes_received, stats.bytes_received);
    require(foreseen == received, "a wrong forecast of traffic", versus(foreseen, received))?;
    let is_close = forecast.peak_bytes.abs_diff(peak) <= peak / 10;
    require(is_close, "a wrong forecast of memory", versus(forecast.peak_bytes, peak))
}

/// Holds each result `d_NAME` to central differences of the first result, along a random direction.
/// The one after a `slope` is taken along the parameter `along`, and must give that slope too.
fn check_gradients(
    case: &Case,
    function: &Function,
    arguments: &[HostTensor],
    results: &[HostTensor],
) -> Result<(), Stop> {
    const STEP: f64 = 1e-6;
    let mut rng = Rng::with_seed(case.seed);
    for (position, (item, gradient)) in case.results.iter().zip(results).enumerate().skip(1) {
        let Some(source) = item.gradient_for() else { continue };
        let Some(index) = function.params.iter().position(|port| port.name == source) else {
            continue;
        };
        let gradient = tensors::floats(gradient);
        let along = function.params.iter().position(|port| port.name == "along");
        let along = along.filter(|_| case.results[position - 1].name == "slope");
        let direction: Vec<f64> = match along {
            Some(along) => tensors::floats(&arguments[along]),
            None => gradient.iter().map(|_| 2.0 * rng.f64() - 1.0).collect(),
        };
        let loss = |step| {
            let mut moved = arguments.to_vec();
            moved[index] = tensors::displaced(&arguments[index], &direction, step);
            let results = interpret::run(function, &moved).map_err(|_| Stop::IllConditioned)?;
            Ok(tensors::floats(&results[0])[0])
        };
        let (below, at, above) = (loss(-STEP)?, tensors::floats(&results[0])[0], loss(STEP)?);
        let measured = (above - below) / (2.0 * STEP);
        let derived: f64 =
            gradient.iter().zip(&direction).map(|(slope, along)| slope * along).sum();
        // A kink within a step moves the central difference by less than it parts the one-sided ones.
        let (kink, scale) =
            ((above - 2.0 * at + below).abs() / STEP, 1.0 + measured.abs() + at.abs());
        if kink > 1e-3 * scale {
            return Err(Stop::IllConditioned);
        }
        if along.is_some() {
            let slope = tensors::floats(&results[position - 1])[0];
            let terms: f64 = gradient.iter().zip(&direction).map(|(a, b)| (a * b).abs()).sum();
            require((slope - derived).abs() <= 1e-9 * (scale + terms), "a wrong tangent", || {
                format!("for `{source}`, `jvp` gives {slope} and `grad` gives {derived}")
            })?;
        }
        require((derived - measured).abs() <= kink + 1e-7 * scale, "a wrong gradient", || {
            format!(
                "along one direction of `{source}` it is {derived}, but differences give {measured}"
            )
        })?;
    }
    Ok(())
}
