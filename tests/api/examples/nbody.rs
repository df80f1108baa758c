//! The N-body run, and its gradient.

mod forward {
    use crate::examples::{assert_near, cube, mesh};
    use axloom::{Array, Mesh};

    axloom::program! {
        include "examples/programs/particle_mesh.axl";
    }

    fn evolved(mesh: &Mesh, noise: &Array<f32>) -> Particles {
        let first = start(mesh, noise).unwrap();
        (0..10).fold(first, |particles, step| advance(mesh, particles, step, 10).unwrap())
    }

    #[test]
    fn a_split_run_keeps_its_mass_follows_linear_theory_and_matches_one_device() {
        let mesh = mesh(3, 2);
        let noise = white_noise::with(&mesh, &cube(32), 1).unwrap();
        let particles = evolved(&mesh, &noise);
        assert_near(moments(&mesh, &particles).unwrap().0.to_scalar().unwrap(), 1.0, 1e-6);
        let Spectra { simulated, linear, .. } = spectra(&mesh, &noise, &particles).unwrap();
        let amplitudes = [simulated, linear].map(|power| power.to_ndarray().unwrap()[0].sqrt());
        assert_near(amplitudes[0], amplitudes[1], 0.05);

        let alone = crate::examples::mesh(1, 1);
        let noise = Array::from_ndarray(&alone, "x, y, z", &noise.to_ndarray().unwrap()).unwrap();
        let shifts = [particles, evolved(&alone, &noise)].map(|it| it.shift.to_ndarray().unwrap());
        let apart = (&shifts[0] - &shifts[1]).mapv(f32::abs);
        assert!(apart.iter().all(|&cells| cells < 1e-4), "the meshes disagree: {apart}");
    }

    #[test]
    fn free_particles_that_are_blown_round_the_box_give_the_same_density() {
        let (mesh, grid) = (mesh(4, 3), cube(32).bandwidth(1e7));
        let noise = white_noise::with(&mesh, &cube(32), 1).unwrap();
        let first = set_free(&mesh, &start(&mesh, &noise).unwrap()).unwrap();
        let free = (0..10).fold(first, |free, step| {
            advance_free::with(&mesh, &grid, free, step, 10, 13).unwrap()
        });
        let apart = disagreement(&mesh, &evolved(&mesh, &noise), &free, 130).unwrap();
        assert!(apart.to_scalar().unwrap() < 1e-3);
        let report =
            advance_free::explain(&mesh, &grid.size("p", 32 * 32 * 32).size("c", 3)).unwrap();
        assert_eq!(report.to_string().matches("says how many elements").count(), 1, "{report}");
    }
}

mod backward {
    use crate::examples::{cube, mesh};
    use axloom::{Array, ndarray::Array3};

    axloom::program! {
        include "examples/programs/reconstruct.axl";
    }

    #[test]
    fn gradient_descent_fits_the_observed_density() {
        let mesh = mesh(2, 1);
        let observed = simulate(&mesh, &white_noise::with(&mesh, &cube(8), 1).unwrap()).unwrap();
        let zeros = Array::from_ndarray(&mesh, "x, y, z", &Array3::zeros([8; 3])).unwrap();
        let (mut search, mut misfits) = (Search { noise: zeros.clone(), momentum: zeros }, vec![]);
        for _ in 0..60 {
            let misfit;
            (misfit, search) = improve(&mesh, search, &observed).unwrap();
            misfits.push(misfit.to_scalar().unwrap());
        }
        assert!(misfits[59] < 0.7 * misfits[0], "{misfits:?}");
    }

    #[test]
    fn each_checkpointed_step_adds_only_the_particles_to_the_peak() {
        let mesh = mesh(2, 4);
        let [short, long] = [5, 10].map(|steps| {
            let report = improve::explain(&mesh, &cube(32).constant("STEPS", steps));
            report.unwrap().stats().peak_bytes()
        });
        let carried = 6 * 32u64.pow(3) * 4 / 8;
        assert!(10 * (long - short) <= 11 * 5 * carried, "{short} bytes grew to {long}");
    }
}
