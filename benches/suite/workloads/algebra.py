"""Matrix products, and sweeps over matrices."""

import numpy as np

from suite.peers import (
    Array,
    Case,
    Random,
    in_jax,
    in_numba,
    in_numpy,
    in_torch,
    jax,
    jnp,
    normal,
    numba,
    workload,
)


def product(p: Array, q: Array) -> Array:
    return p @ q


PRODUCTS = [in_numpy(product), in_jax(product), in_torch(product)]


@workload
def sgemm(rng: Random) -> Case:
    n = 2048
    return Case({name: normal(rng, n, n) for name in "pq"}, PRODUCTS, flops=2 * n**3)


@workload
def matvec(rng: Random) -> Case:
    n = 8192
    return Case({"matrix": normal(rng, n, n), "v": normal(rng, n)}, PRODUCTS, flops=2 * n**2)


@workload
def small_matmuls(rng: Random) -> Case:
    def loops(p: Array, q: Array) -> Array:
        out = np.empty_like(p)
        for batch in numba.prange(len(p)):
            for m in range(8):
                for n in range(8):
                    total = np.float32(0)
                    for k in range(8):
                        total += p[batch, m, k] * q[batch, k, n]
                    out[batch, m, n] = total
        return out

    inputs = {name: normal(rng, 300_000, 8, 8) for name in "pq"}
    return Case(inputs, [*PRODUCTS, in_numba(loops)], flops=2 * 8 * inputs["p"].size)


@workload
def conjugate_gradient(rng: Random) -> Case:
    def with_jax(rhs: Array) -> Array:
        def step(_: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
            u, r, p, rr = state
            wide = jnp.pad(p, 1)
            q = 4 * p - wide[:-2, 1:-1] - wide[2:, 1:-1] - wide[1:-1, :-2] - wide[1:-1, 2:]
            alpha = rr / jnp.vdot(p, q)
            r = r - alpha * q
            return u + alpha * p, r, r + jnp.vdot(r, r) / rr * p, jnp.vdot(r, r)

        start = jnp.zeros_like(rhs), rhs, rhs, jnp.vdot(rhs, rhs)
        return jax.lax.fori_loop(0, 20, step, start)[0]

    def loops(rhs: Array) -> Array:
        n, m = rhs.shape
        u, r, q, p = np.zeros((n, m)), rhs.copy(), np.empty((n, m)), np.zeros((n + 2, m + 2))
        rr, beta = (rhs * rhs).sum(), 0.0
        for _ in range(20):
            for i in numba.prange(n):
                for j in range(m):
                    p[i + 1, j + 1] = r[i, j] + beta * p[i + 1, j + 1]
            pq = 0.0
            for i in numba.prange(n):
                up, row, down = p[i], p[i + 1], p[i + 2]
                for j in range(m):
                    q[i, j] = 4 * row[j + 1] - up[j + 1] - down[j + 1] - row[j] - row[j + 2]
                    pq += row[j + 1] * q[i, j]
            alpha, following = rr / pq, 0.0
            for i in numba.prange(n):
                for j in range(m):
                    u[i, j] += alpha * p[i + 1, j + 1]
                    r[i, j] -= alpha * q[i, j]
                    following += r[i, j] ** 2
            rr, beta = following, following / rr
        return u

    inputs = {"rhs": normal(rng, 1000, 1000, dtype=np.float64)}
    # In an iteration a cell takes 5 flops for the stencil, and 2 for each of 2 dots and 3 updates.
    flops = 20 * 15 * inputs["rhs"].size
    return Case(inputs, [in_jax(with_jax), in_numba(loops)], tolerance=1e-10, flops=flops)


@workload
def shortest_paths(rng: Random) -> Case:
    def with_jax(lengths: Array) -> Array:
        def step(k: Array, d: Array) -> Array:
            return jnp.minimum(d, d[:, k, None] + d[k])

        return jax.lax.fori_loop(0, len(lengths), step, lengths)

    def loops(lengths: Array) -> Array:
        d, new = lengths.copy(), np.empty_like(lengths)
        for k in range(len(d)):
            for i in numba.prange(len(d)):
                row, onward, out, first = d[i], d[k], new[i], d[i, k]
                for j in range(len(row)):
                    out[j] = min(row[j], first + onward[j])
            d, new = new, d
        return d

    n = 800
    inputs = {"lengths": rng.random((n, n), np.float32)}
    return Case(inputs, [in_jax(with_jax), in_numba(loops)], flops=2 * n**3)
