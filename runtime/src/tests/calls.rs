use super::launch::{Call, launch};
use super::*;
use crate::{ErrorKind, THREAD_DEVICES};
use axloom_core::abi::Fault;
use axloom_core::{Executable, MachineCode};

/// `out = in - 1`, which must not be negative.
unsafe extern "C" fn count_down(words: *const i64, fault: *mut Fault) {
    // SAFETY: the runtime vouches for the words and for the elements that they describe.
    unsafe {
        let call = Call::new(words, 1, &[0, 0]);
        for point in call.points() {
            let value = *call.element(1, &point) - 1;
            *call.element(0, &point) = value;
            if value < 0 && (*fault).check == 0 {
                *fault = Fault { check: 1, value };
            }
        }
    }
}

/// Counts eight numbers down in a loop. With `rolls`, each iteration also rolls them by one.
fn countdown(mesh: &Mesh, values: [i32; 8], trip_count: Option<u64>, rolls: bool) -> Builder {
    let (mut builder, shardings) = (Builder::new(mesh), [over(8, &[0, 1])]);
    let carried = builder.param(DType::I64, &shardings, &values.map(f64::from));
    let flag = builder.param(DType::Bool, &[], &[1.0]);
    let next = builder.buffer(DType::I64, &shardings);
    builder.plan.steps.push(Step::Allocate { buffer: next, reuse: (!rolls).then_some(carried) });
    let count = |exchange| {
        let coord =
            Coord::Affine { terms: vec![(0, 1)].into(), offset: -i64::from(rolls), wrap: rolls };
        let read = Access { exchange, ..Access::read(carried, [coord]) };
        let site = Site { file: "f.axl".into(), line: 3 };
        let checks = vec![Check { kind: CheckKind::Exponent, dtype: DType::I64, site }];
        Step::Kernel(Launch { checks, ..launch(0, &shardings, vec![along(next, &[0]), read]) })
    };
    // What is lent to an exchange may not be written over.
    match rolls {
        true => builder.consume(carried, count),
        false => builder.plan.steps.extend([count(None), Step::Free(carried)]),
    }
    let mut body = std::mem::take(&mut builder.plan.steps);
    body.extend([Step::Share { from: next, to: carried }, Step::Free(next)]);
    let out = builder.buffer(DType::I64, &shardings);
    let trip_count = trip_count.map_or(TripCount::While(flag), TripCount::Fixed);
    builder.plan.steps = vec![
        Step::Loop { trip_count, body },
        Step::Free(flag),
        Step::Share { from: carried, to: out },
        Step::Free(carried),
    ];
    builder.result(out);
    builder
}

const START: [i32; 8] = [10, 20, 30, 40, 50, 60, 70, 80];
const AFTER_THREE_ROLLS: [f64; 8] = [57.0, 67.0, 77.0, 7.0, 17.0, 27.0, 37.0, 47.0];

#[test]
fn a_loop_measures_what_was_forecast() {
    let outcome = countdown(&mesh([2, 2], 1), START, Some(3), true).run(&[count_down]);
    assert_eq!(numbers(&outcome.results[0]), AFTER_THREE_ROLLS);
    // The argument, the flag, and from the second iteration on two more blocks.
    assert_eq!((outcome.stats.bytes_received, outcome.stats.peak_bytes), (3 * 8, 3 * 16 + 1));
}

#[test]
fn progress_runs_from_0_to_1_unless_there_is_a_while() {
    let (mesh, trip_count) = (mesh([1, 1], 1), 20);
    let builder = countdown(&mesh, [trip_count; 8], Some(trip_count as u64), true);
    let loaded = builder.load(&[count_down]).unwrap();
    let progress = loaded.progress();
    assert_eq!(progress.fraction(), Some(0.0));
    loaded.call(builder.arguments).unwrap();
    assert_eq!(progress.fraction(), Some(1.0));
    let endless = countdown(&mesh, START, None, true).load(&[count_down]).unwrap();
    assert_eq!(endless.progress().fraction(), None);
}

#[test]
fn only_the_last_reference_to_a_donated_array_is_written() {
    for (donated, cloned) in [(true, false), (true, true), (false, false)] {
        let mut builder = countdown(&mesh([2, 1], 1), START, Some(2), false);
        builder.plan.params[0].donated = donated;
        let address = |array: &Array| array.blocks().next().unwrap().1.as_ptr();
        let (before, clone) =
            (address(&builder.arguments[0]), cloned.then(|| builder.arguments[0].clone()));
        let outcome = builder.load(&[count_down]).unwrap().call(builder.arguments).unwrap();
        assert_eq!(numbers(&outcome.results[0]), START.map(|value| f64::from(value - 2)));
        assert_eq!(address(&outcome.results[0]) == before, donated && !cloned);
        assert!(clone.is_none_or(|clone| numbers(&clone) == START.map(f64::from)));
    }
}

#[test]
fn owning_copies_shared_storage_in_the_branch_that_is_taken() {
    for taken in [false, true] {
        let (mut builder, shardings) = (Builder::new(&mesh([2, 1], 2)), [over(3, &[0])]);
        let (from, condition) = (
            builder.param(DType::F32, &shardings, &[1.0; 3]),
            builder.param(DType::Bool, &[], &[taken.into()]),
        );
        let (to, kept) = (builder.buffer(DType::F32, &shardings), builder.arguments[0].clone());
        let then = vec![Step::Free(condition), Step::Own(to), Step::Clear(to)];
        let branch = Step::Branch { condition, then, otherwise: vec![Step::Free(condition)] };
        builder.plan.steps = vec![Step::Share { from, to }, Step::Free(from), branch];
        builder.result(to);
        assert_eq!(forecast(&builder.plan).live_at_peak, [(from, 8), (to, 8), (condition, 1)]);
        let outcome = builder.load(&[]).unwrap().call(builder.arguments).unwrap();
        assert_eq!(numbers(&outcome.results[0]), [f64::from(!taken); 3]);
        assert_eq!(outcome.stats.peak_bytes, if taken { 17 } else { 9 });
        assert_eq!(numbers(&kept), [1.0; 3]);
    }
}

#[test]
fn the_earliest_failure_ends_an_endless_loop_everywhere_and_the_mesh_lives_on() {
    let mesh = mesh([2, 4], 1);
    for rolls in [false, true] {
        let endless = countdown(&mesh, [3, 1 << 30, 9, 9, 9, -6, -8, 9], None, rolls);
        let loaded = endless.load(&[count_down]).unwrap();
        for _ in 0..20 {
            let error = loaded.call(endless.arguments.clone()).unwrap_err();
            assert_eq!(error.kind, ErrorKind::Check);
            assert_eq!(error.message, "an integer is raised to the negative power -7, at f.axl:3");
        }
    }
    let sound = countdown(&mesh, START, Some(3), true);
    let loaded = sound.load(&[count_down]).unwrap();
    assert!(loaded.call(countdown(&mesh, [9, 9, 1, 9, 9, 9, 9, 9], None, true).arguments).is_err());
    assert_eq!(numbers(&loaded.call(sound.arguments).unwrap().results[0]), AFTER_THREE_ROLLS);
}

#[test]
fn several_threads_may_call_at_once() {
    let builder = countdown(&mesh([2, 2], 1), START, Some(3), true);
    let loaded = builder.load(&[count_down]).unwrap();
    let call = || numbers(&loaded.call(builder.arguments.clone()).unwrap().results[0]);
    std::thread::scope(|scope| {
        (0..4).for_each(|_| {
            _ = scope.spawn(|| (0..25).for_each(|_| assert_eq!(call(), AFTER_THREE_ROLLS)))
        });
    });
}

#[test]
fn an_argument_is_resharded_or_refused() {
    let builder = countdown(&mesh([2, 2], 1), START, Some(3), true);
    let loaded = builder.load(&[count_down]).unwrap();
    let call = |mesh: &Mesh, dtype, axis: &str, size: usize| {
        let ty = ArrayType::replicated(dtype, [(axis.to_owned(), size as u64)]);
        let first = Array::from_bytes(mesh, ty, &encode(dtype, &START.map(f64::from)[..size]))?;
        loaded.call(vec![first, builder.arguments[1].clone()])
    };
    assert_eq!(
        numbers(&call(&builder.mesh, DType::I64, "x", 8).unwrap().results[0]),
        AFTER_THREE_ROLLS
    );
    for (outcome, message) in [
        (
            call(&builder.mesh, DType::I64, "x", 7),
            "argument `p0` of `f` is i64[x = 7], but `f` was built for i64[x = 8]: its axis `x` has size 7, not 8",
        ),
        (call(&builder.mesh, DType::F32, "x", 8), "its dtype is f32, not i64"),
        (call(&builder.mesh, DType::I64, "y", 8), "it has no axis `x`"),
        (
            call(&mesh([4, 1], 1), DType::I64, "x", 8),
            "is on the mesh (a = 4, b = 1), not (a = 2, b = 2)",
        ),
        (loaded.call(vec![]), "`f` takes 2 arrays, but was given 0"),
    ] {
        let error = outcome.unwrap_err();
        assert!(error.kind == ErrorKind::Argument && error.message.ends_with(message), "{error}");
    }
}

#[test]
fn an_executable_for_another_machine_or_mesh_is_refused() {
    let builder = countdown(&mesh([2, 1], 1), START, Some(1), true);
    let (arch, cpu) = (std::env::consts::ARCH.to_owned(), "future".to_owned());
    let code = MachineCode { arch, cpu, features: vec![], kernels: 1, shared_object: vec![1; 99] };
    for (mesh, code, message) in [
        (
            &builder.mesh,
            MachineCode { arch: "vax".to_owned(), ..code.clone() },
            "was built for vax",
        ),
        (
            &builder.mesh,
            MachineCode { features: vec!["avx9".to_owned()], ..code.clone() },
            "`future`, and this one lacks avx9",
        ),
        (&builder.mesh, code.clone(), "the kernels can't be loaded"),
        (&builder.mesh, MachineCode { kernels: 0, ..code.clone() }, "has no kernel 0"),
        (
            &mesh([1, 2], 1),
            MachineCode { kernels: 0, ..code },
            "was built for the mesh (a = 2, b = 1)",
        ),
    ] {
        let (plan, code) = (builder.plan.clone(), axloom_core::Code::Cpu(code));
        let error = Loaded::new(mesh, &Executable { plan, code }).err().unwrap();
        assert!(error.kind == ErrorKind::Executable && error.message.contains(message), "{error}");
    }
}

#[test]
fn what_the_machine_cannot_hold_is_refused() {
    let mut builder = Builder::new(&mesh([2, 1], 1));
    let huge = builder.allocate(DType::F64, &[over(1 << 44, &[0])]);
    builder.result(huge);
    let crowd = MeshShape::new(vec![("a".to_owned(), THREAD_DEVICES + 1)]).unwrap();
    for (error, message) in [
        (builder.load(&[]).err(), "the tensors of `f` at their peak need 140737488355328 bytes"),
        (
            Array::zeros(&builder.mesh, ArrayType::of(&builder.plan.buffers[huge])).err(),
            "out of memory",
        ),
        (builder.mesh.pool().allocate(1 << 47).err(), "out of memory"),
        (Mesh::threads(crowd).err(), "1025 devices"),
    ] {
        let error = error.unwrap();
        assert!(error.kind == ErrorKind::Resources && error.message.contains(message), "{error}");
    }
}
