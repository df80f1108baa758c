"""Transposes, gathers and scatters."""

import numpy as np

from suite.peers import (
    CORES,
    Array,
    Case,
    Random,
    in_inductor,
    in_jax,
    in_numba,
    in_numpy,
    in_torch,
    jnp,
    library,
    normal,
    numba,
    torch,
    workload,
)


@workload
def transpose(rng: Random) -> Case:
    def with_torch(t: Array) -> Array:
        return t.T.contiguous()

    def with_ducc(t: Array) -> Array:
        return library("ducc0").misc.transpose(t.T, np.empty(t.T.shape, t.dtype), CORES)

    peers = [in_jax(lambda t: t.T), in_torch(with_torch), in_inductor(with_torch)]
    return Case({"t": normal(rng, 8192, 4096)}, [*peers, in_numpy(with_ducc, "ducc0")], tolerance=0)


@workload
def gather(rng: Random) -> Case:
    def loops(table: Array, at: Array) -> Array:
        out = np.empty(len(at), table.dtype)
        for i in numba.prange(len(at)):
            out[i] = table[at[i]]
        return out

    slots = 4_000_000
    inputs = {"table": normal(rng, slots), "at": rng.integers(0, slots, 16_000_000, np.int32)}
    peers = [
        in_numpy(np.take),
        in_jax(lambda table, at: table[at]),
        in_torch(lambda table, at: table.index_select(0, at)),
        in_numba(loops),
    ]
    return Case(inputs, peers, tolerance=0)


@workload
def histogram(rng: Random) -> Case:
    def with_jax(values: Array) -> Array:
        return jnp.zeros(1024, jnp.int32).at[(values * 1024).astype(jnp.int32)].add(1)

    def loops(values: Array) -> Array:
        counts = np.zeros((CORES, 1024), np.int32)
        for part in numba.prange(CORES):
            for value in values[len(values) * part // CORES : len(values) * (part + 1) // CORES]:
                counts[part, np.int32(value * np.float32(1024))] += 1
        return counts.sum(0)

    with_torch = in_torch(lambda values: torch.histc(values, 1024, 0, 1))
    inputs = {"values": rng.random(32_000_000, np.float32)}
    return Case(inputs, [in_jax(with_jax), with_torch, in_numba(loops)], tolerance=0)
