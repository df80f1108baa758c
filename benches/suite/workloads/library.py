"""Walls, linear systems, selection and special functions."""

import numpy as np

from suite.peers import (
    CORES,
    Array,
    Call,
    Case,
    Peer,
    Random,
    aligned,
    in_jax,
    in_numba,
    in_numpy,
    in_torch,
    jax,
    jitted,
    jnp,
    library,
    normal,
    numba,
    torch,
    workload,
)
from suite.transforms import FFTW_PLANNING_SECONDS, fft_flops


def divide_by_eigenvalues(modes: Array, own: Array) -> None:
    n = len(own)
    scale = np.float32(1 / (2 * n + 2) ** 3)
    for x in numba.prange(n):
        for y in range(n):
            for z in range(n):
                modes[x, y, z] *= scale / (own[x] + own[y] + own[z])


@workload
def dirichlet(rng: Random) -> Case:
    n = 255
    own = (-4 * np.sin(np.arange(1, n + 1) * np.pi / (2 * n + 2)) ** 2).astype(np.float32)

    def by_fftw(source: Array, target: Array) -> Call:
        kinds, limit = ["FFTW_RODFT00"] * 3, FFTW_PLANNING_SECONDS
        plan = library("pyfftw").FFTW(
            source, target, (0, 1, 2), kinds, threads=CORES, planning_timelimit=limit
        )
        return plan.execute

    def by_ducc(source: Array, target: Array) -> Call:
        return lambda: library("ducc0").fft.dst(source, type=1, out=target, nthreads=CORES)

    def peer(name: str) -> Peer:
        def prepare(density: Array) -> Call:
            rho, phi = (aligned(density.shape, density.dtype) for _ in range(2))
            plan = by_fftw if name == "FFTW" else by_ducc
            there, back, divide = plan(rho, phi), plan(phi, phi), jitted(divide_by_eigenvalues)
            rho[...] = density

            def solve() -> Array:
                there()
                divide(phi, own)
                back()
                return phi

            return solve

        return Peer(name, prepare)

    peers = [peer("ducc0"), peer("FFTW")]
    return Case({"rho": normal(rng, n, n, n)}, peers, flops=2 * fft_flops(n**3, real=True))


@workload
def small_solves(rng: Random) -> Case:
    def loops(m: Array, rhs: Array) -> Array:
        out, chunk = np.empty_like(rhs), 1000
        for first in numba.prange(len(m) // chunk):
            rows = np.empty((4, 5))
            for s in range(first * chunk, (first + 1) * chunk):
                for i in range(4):
                    rows[i, 4] = rhs[s, i]
                    for j in range(4):
                        rows[i, j] = m[s, i, j]
                for k in range(3):
                    best = k
                    for i in range(k + 1, 4):
                        best = i if abs(rows[i, k]) > abs(rows[best, k]) else best
                    for j in range(5):
                        rows[k, j], rows[best, j] = rows[best, j], rows[k, j]
                    for i in range(k + 1, 4):
                        factor = rows[i, k] / rows[k, k]
                        for j in range(k + 1, 5):
                            rows[i, j] -= factor * rows[k, j]
                for k in range(3, -1, -1):
                    rest = rows[k, 4]
                    for j in range(k + 1, 4):
                        rest -= rows[k, j] * out[s, j]
                    out[s, k] = rest / rows[k, k]
        return out

    count = 1_000_000
    inputs = {"m": rng.standard_normal((count, 4, 4)), "rhs": rng.standard_normal((count, 4))}
    by_numpy = in_numpy(lambda m, rhs: np.linalg.solve(m, rhs[..., None])[..., 0])
    peers = [by_numpy, in_numba(loops), in_torch(lambda m, rhs: torch.linalg.solve(m, rhs))]
    return Case(inputs, peers, tolerance=1e-7, flops=62 * count)


@workload
def thomas(rng: Random) -> Case:
    def loops(lower: Array, diagonal: Array, upper: Array, rhs: Array) -> Array:
        out, (count, n), chunk = np.empty_like(rhs), rhs.shape, 64
        for first in numba.prange(count // chunk):
            ratio = np.empty(n)
            for s in range(first * chunk, (first + 1) * chunk):
                last, known = 0.0, 0.0
                for x in range(n):
                    inverse = 1 / (diagonal[s, x] - lower[s, x] * last)
                    last, known = upper[s, x] * inverse, (rhs[s, x] - lower[s, x] * known) * inverse
                    ratio[x], out[s, x] = last, known
                for x in range(n - 2, -1, -1):
                    known = out[s, x] - ratio[x] * known
                    out[s, x] = known
        return out

    names = ["lower", "diagonal", "upper", "rhs"]
    inputs = {name: rng.uniform(-1, 1, (16384, 256)) for name in names}
    inputs["diagonal"] += 4
    return Case(inputs, [in_numba(loops)], tolerance=1e-12, flops=8 * inputs["rhs"].size)


@workload
def likeliest(rng: Random) -> Case:
    rows, vocab = 256, 50_000
    # No two logits of a row tie, as the peers order ties in different ways.
    logits = np.stack([rng.permutation(vocab) for _ in range(rows)]).astype(np.float32) / vocab
    peers = [in_torch(lambda t: tuple(torch.topk(t, 50))), in_jax(lambda t: jax.lax.top_k(t, 50))]
    return Case({"logits": logits}, peers, tolerance=0)


@workload
def functions(rng: Random) -> Case:
    def with_jax(u: Array, v: Array) -> Array:
        radius, angle = jnp.hypot(u, v), jnp.atan2(v, u)
        bent = jnp.asinh(jnp.tan(0.25 * angle)) + jnp.acos(u / (radius + 1)) * jnp.atan(v)
        damped = jnp.cbrt(jnp.sinh(u)) * jnp.exp2(-radius)
        rest = jnp.log2(jnp.cosh(v)) + jax.lax.lgamma(radius + 0.5)
        return bent * jax.lax.erfc(u) + damped + rest

    n = 2**22
    return Case({name: normal(rng, n) for name in "uv"}, [in_jax(with_jax)], flops=25 * n)
