//! Holds random programs, compiled for random meshes, to the reference interpreter, and their
//! gradients to finite differences.
//!
//! `AXLOOM_RANDOM_PROGRAMS=2000` draws more programs, and `AXLOOM_RANDOM_SEED=n` starts at another
//! seed, or by itself shows and runs that one. With `--nocapture`, failures appear as they are found.

mod case;
mod check;
mod chosen;
mod forms;
mod generate;
mod idioms;
mod reached;
mod replay;
mod rounding;
mod routes;
mod shrink;
mod tensors;

use case::Case;
use check::Stop;
use generate::{Mode, Theme};
use reached::Reached;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::thread;

const QUICK_PROGRAMS: u64 = 168;
/// The emulator is slow.
const QUICK_ON_GPUS: u64 = 84;
/// Each seed that is a multiple of this checks gradients.
const GRADIENTS_EVERY: u64 = 4;
/// The seeds take these in turn.
#[rustfmt::skip]
const THEMES: [Theme; 28] = {
    use Theme::{Any, Guards, Library, Narrow, Recurrences, Schedules};
    [
        Any, Guards, Any, Any, Recurrences, Any, Any, Any,
        Guards, Any, Any, Guards, Recurrences, Any, Guards, Any,
        Schedules, Schedules, Schedules, Schedules,
        Library, Library, Narrow, Narrow, Library, Narrow, Narrow, Narrow,
    ]
};
/// Failures with one signature that are shrunk; later ones are printed as they are.
const MOST_SHRUNK: usize = 3;

#[rustfmt::skip]
const MUST_REACH: [&str; 29] = [
    "allocate", "reuse", "free", "share", "own", "clear", "fetch", "release", "copy", "kernel",
    "transform", "contract", "for", "while", "branch",
    "Forward", "Inverse", "RealForward", "RealInverse",
    "all_to_all", "all_gather", "reduce_scatter", "all_reduce", "halo", "halo_reduce", "permute",
    "run-time error", "refusal", "emit!",
];

/// Few programs reach these routines, so they are looked for among those that have the word.
const MUST_CALL: [(&str, &str); 3] =
    [("sort", "sort"), ("top_k", "selection"), ("solve", "systems")];

/// Programs that hold their gradients to finite differences use each of these words.
const MUST_DIFFERENTIATE: &str = "tan asin acos atan atan2 sinh cosh asinh acosh atanh exp2 log2 log10 \
    cbrt hypot erfc erfinv lgamma cumprod cummax cummin top_k scatter_max scatter_min drop dct idct \
    dst idst solve cholesky tridiagonal silu softplus rms_norm while slots checkpoint jvp";
/// And some program uses each of these.
const MUST_USE: &str = "f16 bf16 i8 u8 i16 u16 bitcast trunc count_ones leading_zeros sort argsort \
    searchsorted isnan isinf isfinite bernoulli categorical";

#[derive(Default)]
struct Tally {
    reached: Reached,
    redrawn: u64,
    /// Seeds, by the signature of their failure.
    failures: BTreeMap<String, Vec<u64>>,
}

#[test]
fn compiled_programs_match_the_interpreter() {
    try_seeds(false);
}

/// Of more than three devices, some share a GPU and some are joined by NCCL.
#[cfg(feature = "cuda")]
#[test]
fn programs_on_emulated_gpus_match_the_interpreter() {
    axloom_emulator::in_child(&[("AXLOOM_EMULATED_GPUS", "3")], || try_seeds(true));
}

#[test]
fn every_dtype_and_function_is_drawn() {
    for (mode, words) in [(Mode::Gradients, MUST_DIFFERENTIATE), (Mode::Values, MUST_USE)] {
        let mut missed = Vec::from_iter(words.split(' '));
        for seed in 0..2000 {
            let is_narrow = mode == Mode::Values && seed % 2 == 0;
            let theme = if is_narrow { Theme::Narrow } else { Theme::Library };
            let case = generate::case(mode, theme, fastrand::Rng::with_seed(1000 + seed));
            let source = case.source();
            let is_used = |word: &&str| case::words(&source).any(|it| it == *word);
            match missed.iter().any(is_used).then(|| check::check(&case)) {
                Some(Ok(_)) => missed.retain(|word| !is_used(word)),
                Some(Err(Stop::Fault { kind, detail })) => panic!("{kind}: {detail}\n{source}"),
                Some(Err(Stop::IllConditioned)) | None => {}
            }
        }
        assert!(missed.is_empty(), "no program of {mode:?} used {missed:?}");
    }
}

#[test]
fn every_routine_is_reached() {
    for (word, routine) in MUST_CALL {
        let draw =
            |seed| generate::case(Mode::Values, Theme::Library, fastrand::Rng::with_seed(seed));
        let cases =
            (0..2000).map(draw).filter(|case| case::words(&case.source()).any(|it| it == word));
        let reaches = |case: Case| match check::check(&case) {
            Ok(reached) => reached.contains(routine),
            Err(Stop::Fault { kind, detail }) => panic!("{kind}: {detail}\n{}", case.source()),
            Err(Stop::IllConditioned) => false,
        };
        assert!(cases.take(60).any(reaches), "no program reached `{routine}`");
    }
}

#[test]
fn slow_links_never_make_a_plan_move_more() {
    let slow = axloom_passes::Link { bandwidth: 1e3, latency: 0.0 };
    let (mut fewer, mut faults) = (0, Vec::new());
    for seed in seeds(QUICK_PROGRAMS) {
        let theme = THEMES[seed as usize % THEMES.len()];
        let case = generate::case(Mode::Values, theme, fastrand::Rng::with_seed(seed));
        let function = check::instantiate(&case.source(), &case).unwrap().function;
        let [(usual, has_while), (careful, _)] =
            [Vec::new(), vec![slow; case.mesh.len()]].map(|links| {
                let target = axloom_passes::Target { links, ..axloom_passes::Target::cpu() };
                let options = axloom_passes::Options { target, ..Default::default() };
                let plan = axloom_passes::plan(&function, &options).unwrap().plan;
                // The forecast counts one iteration of a `while`, and the planner expects several.
                let mut steps = Reached::new();
                reached::list_steps(&plan.steps, &mut steps);
                (axloom_core::forecast(&plan).bytes_received, steps.contains("while"))
            });
        fewer += u32::from(careful < usual);
        if careful as f64 > 1.03 * usual as f64 && !has_while {
            faults.push(format!("seed {seed}: {careful} bytes against {usual}"));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
    assert!(fewer > 0 || seeds(QUICK_PROGRAMS).count() < 50, "the links made no difference");
}

fn try_seeds(gpu: bool) {
    let quick = if gpu { QUICK_ON_GPUS } else { QUICK_PROGRAMS };
    let seeds = seeds(quick);
    let (queue, tally) = (Mutex::new(seeds.clone()), Mutex::new(Tally::default()));
    let announce = |seed: &u64| {
        if seed.is_multiple_of(QUICK_PROGRAMS) {
            println!("at seed {seed}");
        }
    };
    let next = || queue.lock().unwrap().next().inspect(announce);
    let is_alone = seeds.end == seeds.start + 1;
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            let work =
                || std::iter::from_fn(next).for_each(|seed| try_seed(seed, gpu, is_alone, &tally));
            thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, work).unwrap();
        }
    });
    let Tally { reached, redrawn, failures } = tally.into_inner().unwrap();
    let count = seeds.end - seeds.start;
    println!("{count} programs, and {redrawn} more that were ill conditioned");
    let failures: Vec<_> =
        failures.iter().map(|(what, seeds)| format!("{what} {seeds:?}")).collect();
    assert!(failures.is_empty(), "these seeds fail:\n{}", failures.join("\n"));
    assert!(redrawn <= 3 + count / 20, "{redrawn} programs were ill conditioned");
    if seeds.start == 0 && count >= quick {
        let missed: Vec<_> = MUST_REACH.iter().filter(|name| !reached.contains(**name)).collect();
        assert!(missed.is_empty(), "no program reached {missed:?}");
    }
}

fn seeds(usual: u64) -> Range<u64> {
    let number = |name| {
        let text = std::env::var(name).ok()?;
        Some(text.parse::<u64>().unwrap_or_else(|_| panic!("{name} is `{text}`, not a number")))
    };
    let (first, count) = (number("AXLOOM_RANDOM_SEED"), number("AXLOOM_RANDOM_PROGRAMS"));
    let count = count.unwrap_or(if first.is_some() { 1 } else { usual });
    let first = first.unwrap_or(0);
    first..first + count
}

fn try_seed(seed: u64, gpu: bool, shows: bool, tally: &Mutex<Tally>) {
    let mode = if seed.is_multiple_of(GRADIENTS_EVERY) { Mode::Gradients } else { Mode::Values };
    let theme = THEMES[seed as usize % THEMES.len()];
    let mut rng = fastrand::Rng::with_seed(seed);
    // So many ill-conditioned programs in a row fail the test anyway.
    for _ in 0..10 {
        let mut case = generate::case(mode, theme, rng.fork());
        case.options.gpu = gpu;
        case.random_plan.take_if(|_| gpu);
        if shows {
            println!("{}", replay::describe(&case, seed));
        }
        match check::check(&case) {
            Ok(reached) => return tally.lock().unwrap().reached.extend(reached),
            Err(Stop::IllConditioned) => tally.lock().unwrap().redrawn += 1,
            Err(Stop::Fault { kind, detail }) => return report(seed, case, kind, detail, tally),
        }
    }
}

fn report(seed: u64, mut case: Case, kind: &str, mut detail: String, tally: &Mutex<Tally>) {
    let is_early = {
        let mut tally = tally.lock().unwrap();
        let alike = tally.failures.entry(shrink::signature(kind, &detail)).or_default();
        alike.push(seed);
        alike.len() <= MOST_SHRUNK
    };
    if is_early {
        (case, detail) = shrink::shrink(case, kind, detail);
    }
    println!("seed {seed}: {kind}: {detail}\n{}", replay::describe(&case, seed));
}
