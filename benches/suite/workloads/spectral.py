"""Fourier transforms."""

import numpy as np

from suite.peers import Case, Random, in_jax, jnp, normal, workload
from suite.transforms import fft_flops, planned_ffts


@workload
def fft_batch(rng: Random) -> Case:
    peers = [*planned_ffts(1), in_jax(lambda u: jnp.fft.fft(u))]
    u = normal(rng, 16384, 1024, dtype=np.complex64)
    return Case({"u": u}, peers, flops=len(u) * fft_flops(u.shape[1]))


@workload
def fft2d(rng: Random) -> Case:
    peers = [*planned_ffts(2), in_jax(lambda u: jnp.fft.fft2(u))]
    u = normal(rng, 4096, 4096, dtype=np.complex64)
    return Case({"u": u}, peers, flops=fft_flops(u.size))


@workload
def fft_long(rng: Random) -> Case:
    peers = [*planned_ffts(1), in_jax(lambda u: jnp.fft.fft(u))]
    u = normal(rng, 2**22, dtype=np.complex64)
    return Case({"u": u}, peers, flops=fft_flops(u.size))
