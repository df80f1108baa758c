//! The Taylor-Green vortex, against the balance of its energy.

use super::{assert_near, cube, mesh};
use axloom::{Emitted, Mesh, Safetensors};
use std::sync::mpsc;

axloom::program! {
    include "examples/programs/turbulence.axl";
}

const SIDE: usize = 18;
const VISCOSITY: f32 = 0.01;
const DT: f32 = 0.05;

/// The energy and the enstrophy after each step, and the snapshots.
fn run(mesh: &Mesh, flow: Modes, [first, last]: [i32; 2]) -> (Vec<[f32; 2]>, Vec<Modes>) {
    let (sender, receiver) = mpsc::channel();
    let options = cube(SIDE).on_emit(move |emitted| Ok(sender.send(emitted)?));
    evolve::with(mesh, &options, flow, VISCOSITY, DT, first, last, 20).unwrap();
    let (records, fields): (Vec<Emitted>, _) =
        receiver.try_iter().partition(|it| it.name == "record");
    let records =
        records.into_iter().map(|it| it.array.downcast::<f32>().unwrap().to_ndarray().unwrap());
    let snapshots = fields.chunks(3).map(|fields| {
        let [u, v, w] = [0, 1, 2].map(|it| fields[it].array.clone().downcast().unwrap());
        Modes { u, v, w }
    });
    (records.map(|it| [it[0], it[1]]).collect(), snapshots.collect())
}

#[test]
fn the_energy_falls_as_the_enstrophy_says_and_a_restart_changes_nothing() {
    let (one, other) = (mesh(2, 2), mesh(3, 1));
    let (records, snapshots) = run(&one, vortex::with(&one, &cube(SIDE)).unwrap(), [0, 60]);
    // At the start they are 1/8 and 3/8, and then the vortices are stretched.
    assert_near(records[0][0], 0.125, 0.005);
    assert_near(records[0][1], 0.375, 0.005);
    assert!(records.len() == 60 && records[59][1] > 0.5, "{records:?}");
    for three in records.windows(3) {
        assert_near((three[0][0] - three[2][0]) / (2.0 * DT), 2.0 * VISCOSITY * three[1][1], 0.01);
    }

    let path = tempfile::NamedTempFile::new().unwrap();
    Safetensors::save(&path, &[("", &snapshots[0])]).unwrap();
    let resumed = Safetensors::open(&path).unwrap().load(&other, "", "ky @ a").unwrap();
    let (again, ends) = run(&other, resumed, [20, 60]);
    assert_eq!((again.len(), ends.len()), (40, 2));
    let [unbroken, restarted] = [&snapshots[2], &ends[1]].map(|it| it.w.to_ndarray().unwrap());
    let largest = unbroken.iter().map(|it| it.norm()).fold(0.0, f32::max);
    assert!((&unbroken - &restarted).iter().all(|it| it.norm() < 1e-5 * largest));
}
