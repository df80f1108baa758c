use super::*;
use crate::forecast::{forecast_on, sampled_devices};
use crate::{AxisSharding, Executable, MachineCode, forecast};

/// A 2-D transform of `size × size` elements, with an all-to-all between its stages.
fn transform(devices: usize, size: u64) -> Plan {
    let buffer = |label: &str, split: usize| {
        let mut shardings = [AxisSharding::whole(size), AxisSharding::whole(size)];
        shardings[split].mesh.push(0);
        let layout = Layout { shardings: shardings[..].into(), partial: None };
        Buffer {
            label: label.into(),
            dtype: DType::Cf32,
            axes: vec!["x".into(), "y".into()],
            layout,
        }
    };
    let site = Site { file: "fft.axl".into(), line: 4 };
    let buffers = vec![buffer("t", 0), buffer("half", 0), buffer("out0", 1)];
    let declared = Plan { buffers: buffers.clone(), ..Plan::default() };
    let stage = |buffer, axis, exchange| {
        let source = Access { exchange, ..Access::whole(buffer, 2) };
        let stages = [(axis, FftKind::Forward)][..].into();
        Step::Library(Transform { source, target: buffer + 1, stages }.into_call(
            &declared,
            Work::Operations(1),
            site.clone(),
        ))
    };
    let (pattern, mesh, reason) = (Pattern::AllToAll, [0][..].into(), String::new());
    Plan {
        tallies: Vec::new(),
        name: "fft".into(),
        mesh: MeshShape::new(vec![("a".into(), devices)]).unwrap(),
        params: vec![Port { name: "t".into(), buffer: 0, donated: true }],
        results: vec![Port { name: "out0".into(), buffer: 2, donated: false }],
        buffers,
        tilings: Vec::new(),
        rules: Vec::new(),
        exchanges: vec![Exchange {
            buffer: 1,
            pattern,
            mesh,
            site: site.clone(),
            reason,
            seconds: 0.0,
            overlap: Overlap::default(),
        }],
        steps: vec![
            Step::Allocate { buffer: 1, reuse: Some(0) },
            stage(0, 1, None),
            Step::Free(0),
            Step::Allocate { buffer: 2, reuse: None },
            Step::Fetch(0),
            stage(1, 0, Some(0)),
            Step::Release(0),
            Step::Free(1),
        ],
    }
}

#[test]
fn a_plan_prints_as_a_program() {
    let expected = r#"plan fft on (a = 2) {
    donated param t = b0 "t": cf32[x = 8 @ a, y = 8]
    allocate b1 "half": cf32[x = 8 @ a, y = 8] reusing b0
    library (fft y) over (i0 < 8 @ a, i1 < 8)  // fft.axl:4
        read b0[x = i0, y = i1]
        write b1[x = i0, y = i1]
    free b0
    allocate b2 "out0": cf32[x = 8, y = 8 @ a]
    fetch e0: all_to_all of b1 over a  // fft.axl:4
    library (fft x) over (i0 < 8, i1 < 8 @ a)  // fft.axl:4
        read b1[x = i0, y = i1] via e0
        write b2[x = i0, y = i1]
    release e0
    free b1
    result out0 = b2
}
"#;
    assert_eq!(transform(2, 8).to_string(), expected);
}

#[test]
fn the_verifier_names_each_fault() {
    assert_eq!(transform(2, 8).verify(), Ok(()));
    let check = |damage: fn(&mut Plan), message: &str| {
        let mut plan = transform(2, 8);
        damage(&mut plan);
        assert_eq!(plan.verify(), Err(message.to_owned()), "{plan}");
    };
    check(|plan| plan.steps.truncate(7), "b1 is never freed");
    check(|plan| plan.steps.truncate(6), "e0 is never released");
    check(|plan| plan.steps.swap(1, 2), "step 2: b0 is empty");
    check(|plan| plan.steps.swap(4, 5), "step 4: e0 isn't fetched");
    check(|plan| plan.steps.swap(6, 7), "step 6: b1 changes between a fetch and its release");
    check(|plan| plan.steps[2] = plan.steps[0].clone(), "step 2: b1 is already filled");
    check(|plan| plan.steps[2] = Step::Free(9), "step 2: there is no b9");
    check(|plan| plan.buffers[0].dtype = DType::F32, "step 1: fft of `y` is given f32");
    check(
        |plan| plan.buffers[2].layout.shardings.swap(0, 1),
        "step 5: `x` is transformed while split",
    );
    check(
        |plan| plan.buffers[0].layout.shardings[1].mesh.push(0),
        "b0: it is split twice over mesh axis `a`",
    );
    check(|plan| plan.results[0].buffer = 0, "`out0` shares its buffer with another port");
    check(
        |plan| {
            plan.steps[2] =
                Step::Loop { trip_count: TripCount::Fixed(2), body: vec![Step::Free(0)] }
        },
        "step 2: b0 is filled on only one path",
    );
    check(
        |plan| {
            plan.steps[6] =
                Step::Loop { trip_count: TripCount::Fixed(1), body: vec![Step::Release(0)] }
        },
        "step 6: step 0: e0 isn't fetched here",
    );
}

#[test]
fn no_step_may_write_storage_that_is_shared_or_lent() {
    let verdict = |position: usize, inserted: &[Step]| {
        let mut plan = transform(2, 8);
        plan.buffers.push(plan.buffers[0].clone());
        plan.steps.splice(position..position, inserted.iter().cloned());
        plan.verify().err().unwrap_or_default()
    };
    let (share, free) = (Step::Share { from: 1, to: 3 }, Step::Free(3));
    assert_eq!(
        verdict(0, &[Step::Clear(0)]),
        "step 0: b0 is written while its storage may be shared"
    );
    assert_eq!(verdict(0, &[Step::Own(0), Step::Clear(0)]), "");
    assert_eq!(
        verdict(3, &[share, Step::Clear(1), free.clone()]),
        "step 4: b1 is written while its storage may be shared"
    );
    assert_eq!(verdict(5, &[Step::Clear(1)]), "step 5: b1 changes between a fetch and its release");
    assert_eq!(
        verdict(2, &[Step::Share { from: 0, to: 3 }, free]),
        "step 2: b0 is read after its storage was reused"
    );
    let copy = Step::Copy { source: Access::whole(0, 2), target: 1 };
    assert_eq!(verdict(1, &[copy]), "step 1: b1 is written over b0, which is still being read");
}

#[test]
fn the_forecast_of_an_all_to_all_has_its_closed_form() {
    for (devices, size) in [(1, 5), (3, 10), (64, 1 << 20)] {
        let (plan, longest) = (transform(devices, size), size.div_ceil(devices as u64));
        for forecast in [forecast(&plan), forecast_on(&plan, sampled_devices(&plan.mesh))] {
            assert_eq!(forecast.bytes_received, 8 * longest * (size - longest));
            assert_eq!(forecast.live_at_peak, [(1, 8 * longest * size), (2, 8 * longest * size)]);
            assert_eq!(forecast.peak_bytes, 16 * longest * size);
        }
    }
}

#[test]
fn an_executable_is_read_back_only_if_it_is_intact() {
    let (arch, cpu, features) = ("x86_64".into(), "znver3".into(), vec!["avx2".into()]);
    let code = MachineCode { arch, cpu, features, kernels: 1, shared_object: vec![1, 2, 3] };
    let executable = Executable { plan: transform(2, 8), code: crate::Code::Cpu(code) };
    let bytes = executable.to_bytes();
    assert_eq!(Executable::from_bytes(&bytes), Ok(executable));
    for at in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 4;
        let cause = match at {
            0..8 => "not an axloom executable",
            8..12 => "build it again",
            _ => "damaged",
        };
        assert!(Executable::from_bytes(&damaged).unwrap_err().contains(cause));
        assert!(Executable::from_bytes(&bytes[..at]).is_err());
    }
}
