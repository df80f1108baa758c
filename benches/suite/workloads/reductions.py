"""Reductions and running sums, and the normalisations that are made of them."""

import numpy as np

from suite.peers import (
    Array,
    Case,
    Random,
    in_inductor,
    in_jax,
    in_numba,
    in_numpy,
    in_torch,
    jax,
    normal,
    numba,
    torch,
    workload,
)


@workload
def row_sum(rng: Random) -> Case:
    def loops(t: Array) -> Array:
        out = np.empty(len(t), t.dtype)
        for i in numba.prange(len(t)):
            total = np.float32(0)
            for j in range(t.shape[1]):
                total += t[i, j]
            out[i] = total
        return out

    peers = [in_numpy(lambda t: t.sum(1)), in_jax(lambda t: t.sum(1)), in_torch(lambda t: t.sum(1))]
    return Case({"t": normal(rng, 8192, 8192)}, [*peers, in_numba(loops)])


@workload
def column_sum(rng: Random) -> Case:
    def twin(t: Array) -> Array:
        return t.sum(0)

    return Case({"t": normal(rng, 8192, 8192)}, [in_numpy(twin), in_jax(twin), in_torch(twin)])


@workload
def argmax(rng: Random) -> Case:
    def twin(t: Array) -> Array:
        return t.argmax(1)

    peers = [in_numpy(twin), in_jax(twin), in_torch(twin)]
    return Case({"t": normal(rng, 8192, 8192)}, peers, tolerance=0)


@workload
def softmax(rng: Random) -> Case:
    def twin(t: Array) -> Array:
        return torch.softmax(t, 1)

    peers = [in_jax(lambda t: jax.nn.softmax(t, 1)), in_torch(twin), in_inductor(twin)]
    return Case({"t": normal(rng, 8192, 4096)}, peers)


@workload
def cumsum_rows(rng: Random) -> Case:
    def twin(t: Array) -> Array:
        return t.cumsum(1)

    def loops(t: Array) -> Array:
        out = np.empty_like(t)
        for i in numba.prange(len(t)):
            total = np.float32(0)
            for j in range(t.shape[1]):
                total += t[i, j]
                out[i, j] = total
        return out

    peers = [in_numpy(twin), in_jax(twin), in_torch(twin), in_numba(loops)]
    return Case({"t": normal(rng, 8192, 4096)}, peers)
