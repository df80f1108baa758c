"""A pseudo-spectral flow."""

from functools import partial

import numpy as np

from suite.peers import (
    Array,
    Call,
    Case,
    Peer,
    Random,
    aligned,
    in_jax,
    jitted,
    jnp,
    normal,
    numba,
    workload,
)
from suite.transforms import PLANNERS, fft_flops

NU, DT = 0.01, 0.005
# For each stage of RK4: its slope's share of the step, and how far ahead the next stage looks.
STAGES = np.array([(1 / 6, 0.5), (1 / 3, 0.5), (1 / 3, 1), (1 / 6, 0)], np.float32) * DT


def wave_vectors(n: int) -> np.ndarray:
    whole, half = np.fft.fftfreq(n, 1 / n), np.fft.rfftfreq(n, 1 / n)
    return np.array(np.meshgrid(whole, whole, half, indexing="ij"), np.float32).round()


def step_in_jax(u: Array) -> Array:
    n = u.shape[1]
    k = wave_vectors(n)
    k2, keep = (k * k).sum(0), (3 * abs(k) < n).all(0)

    def slope(u: Array) -> Array:
        flow, curl = (jnp.fft.irfftn(t, (n, n, n)) for t in (u, 1j * jnp.cross(k, u, axis=0)))
        force = keep * jnp.fft.rfftn(jnp.cross(flow, curl, axis=0), (n, n, n))
        return force - k * (k * force).sum(0) / np.maximum(k2, 1) - NU * k2 * u

    total, stage = u, u
    for share, ahead in STAGES:
        change = slope(stage)
        total, stage = total + share * change, u + ahead * change
    return total


# The loops take complex arrays as pairs of floats, and one row at a time, so that they vectorise.


def flow_and_curl(stage: Array, spectra: Array) -> None:
    n = stage.shape[1]
    for x in numba.prange(n):
        for y in range(n):
            kx, ky = np.float32(np.int64(x) - n * (2 * x >= n)), np.float32(y - n * (2 * y >= n))
            for c in range(3):
                row, copy = stage[c, x, y], spectra[c, x, y]
                for i in range(len(row)):
                    copy[i] = row[i]
                p, q, out = stage[(c + 1) % 3, x, y], stage[(c + 2) % 3, x, y], spectra[3 + c, x, y]
                for z in range(len(row) // 2):
                    kz = np.float32(np.int32(z))
                    kp, kq = (ky, kz) if c == 0 else (kz, kx) if c == 1 else (kx, ky)
                    out[2 * z] = kq * p[2 * z + 1] - kp * q[2 * z + 1]
                    out[2 * z + 1] = kp * q[2 * z] - kq * p[2 * z]


def cross_in_place(fields: Array) -> None:
    """Also scales what the inverse transforms left unscaled."""
    n = fields.shape[1]
    scale = np.float32(float(n) ** -6)
    for x in numba.prange(n):
        for y in range(n):
            u, v, w = fields[0, x, y], fields[1, x, y], fields[2, x, y]
            p, q, r = fields[3, x, y], fields[4, x, y], fields[5, x, y]
            for z in range(n):
                a, b, c = scale * u[z], scale * v[z], scale * w[z]
                u[z], v[z], w[z] = b * r[z] - c * q[z], c * p[z] - a * r[z], a * q[z] - b * p[z]


def advance(
    u: Array, stage: Array, total: Array, force: Array, state: Array, share: float, ahead: float
) -> None:
    """Writes the next total to `state[0]`, and the next stage to `state[1]`."""
    f32, n, length = np.float32, u.shape[1], u.shape[3]
    for x in numba.prange(n):
        kz, along, change = np.empty(length, f32), np.empty(length, f32), np.empty(length, f32)
        for i in range(length):
            kz[i] = i // 2
        for y in range(n):
            kx, ky = f32(np.int64(x) - n * (2 * x >= n)), f32(y - n * (2 * y >= n))
            across, p, q, r = kx * kx + ky * ky, force[0, x, y], force[1, x, y], force[2, x, y]
            kept = 2 * ((n + 2) // 3) if 3 * max(abs(kx), abs(ky)) < n else 0
            for i in range(kept):
                k2 = max(across + kz[i] * kz[i], f32(1))
                along[i] = (kx * p[i] + ky * q[i] + kz[i] * r[i]) / k2
            for c in range(3):
                start, now, pushed = u[c, x, y], stage[c, x, y], force[c, x, y]
                for i in range(length):
                    change[i] = f32(-NU) * (across + kz[i] * kz[i]) * now[i]
                for i in range(kept):
                    change[i] += pushed[i] - (kx if c == 0 else ky if c == 1 else kz[i]) * along[i]
                so_far, new_total, new_stage = total[c, x, y], state[0, c, x, y], state[1, c, x, y]
                for i in range(length):
                    change[i], new_stage[i] = share * change[i], start[i] + ahead * change[i]
                for i in range(length):
                    change[i] += so_far[i]
                for i in range(length):
                    new_total[i] = change[i]


def step_with_numba(name: str, modes: Array) -> Call:
    n, u = modes.shape[1], modes.view(np.float32)
    spectra, fields = aligned((6, *modes.shape[1:]), np.complex64), aligned((6, n, n, n), u.dtype)
    to_grid = PLANNERS[name](spectra, fields, 3)
    to_modes = PLANNERS[name](fields[:3], spectra[:3], 3)
    state, pairs = aligned((2, *u.shape), u.dtype), spectra.view(np.float32)
    spread, cross, finish = jitted(flow_and_curl), jitted(cross_in_place), jitted(advance)

    def call() -> Array:
        total, stage = u, u
        for share, ahead in STAGES:
            spread(stage, pairs)
            to_grid()
            cross(fields)
            to_modes()
            finish(u, stage, total, pairs, state, share, ahead)
            total, stage = state
        return total.view(np.complex64)

    return call


@workload
def navier_stokes(rng: Random) -> Case:
    n = 96
    k = wave_vectors(n)
    noise = np.fft.rfftn(normal(rng, 3, n, n, n), axes=(1, 2, 3))
    u = 1j * np.cross(k, noise, axis=0) * (3 * abs(k) < n).all(0) * 20 / (1 + (k * k).sum(0))
    peers = [Peer(f"Numba+{name}", partial(step_with_numba, name)) for name in PLANNERS]
    # A stage has 9 transforms and a cross product on the grid. The work on the modes is left out.
    flops = len(STAGES) * (9 * fft_flops(n**3, real=True) + 9 * n**3)
    inputs = {"u": np.ascontiguousarray(u, np.complex64)}
    return Case(inputs, [in_jax(step_in_jax), *peers], flops=flops)
