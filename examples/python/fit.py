"""Finds how well a plate conducts heat at each place, from its temperatures after a while.

SciPy's L-BFGS drives the gradient of a whole simulation, which runs on four devices.
"""

import numpy as np
from scipy.optimize import minimize

import axloom

program = axloom.Program("""
mesh a, b;

fn diffuse(start: f64[x, y], kappa: f64[x, y]) -> f64[x, y] {
    let mut u = start;
    for step in 0..20 {
        u += kappa * (roll(u, x = 1) + roll(u, x = -1) + roll(u, y = 1) + roll(u, y = -1) - 4.0 * u);
    }
    u
}

#[axis_resources(x = a, y = b)]
pub fn observe(kappa: f64[x, y], start: f64[trial, x, y]) -> f64[trial, x, y] {
    diffuse(start, kappa)
}

#[axis_resources(x = a, y = b)]
pub fn misfit(kappa: f64[x, y], start: f64[trial, x, y], seen: f64[trial, x, y])
    -> (cost: f64[], slope: f64[x, y])
{
    let cost = sum(pow(diffuse(start, kappa) - seen, 2), trial, x, y);
    (cost, grad(cost, kappa))
}
""")

mesh, side = axloom.Mesh(a=2, b=2), 48
x, y = np.meshgrid(*2 * [np.linspace(-1, 1, side)], indexing="ij")
truth = 0.02 + 0.03 * np.exp(-8 * ((x - 0.3) ** 2 + y**2))
# These two stay on the devices, and only the guess and the slope travel in each iteration.
start = mesh.array(np.random.default_rng(0).normal(size=(4, side, side)), "trial, x @ a, y @ b")
seen = program.observe(mesh, truth, start)


def objective(guess: np.ndarray) -> tuple[float, np.ndarray]:
    cost, slope = program.misfit(mesh, guess.reshape(side, side), start, seen)
    return float(cost), np.ravel(slope)


first = np.full(side * side, 0.02)
found = minimize(objective, first, jac=True, method="L-BFGS-B", bounds=[(0, 0.2)] * first.size)
error = np.abs(found.x.reshape(side, side) / truth - 1).max()
print(f"after {found.nit} iterations, the conductivity is off by {error:.1e} at most")
if not error < 1e-2:
    raise SystemExit("error: the fit has not found the conductivity")
