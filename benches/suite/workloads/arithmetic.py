"""Programs that do much arithmetic on little data."""

import numpy as np

from suite.peers import (
    RANDOM_FLOPS,
    Array,
    Case,
    Random,
    Twin,
    in_inductor,
    in_jax,
    in_numba,
    in_torch,
    jax,
    jnp,
    normal,
    numba,
    torch,
    workload,
)


@workload
def nbody(rng: Random) -> Case:
    def twin(position: Array, mass: Array) -> Array:
        apart = position - position[:, None]
        inverse = ((apart * apart).sum(-1) + 0.01) ** -0.5
        return ((mass * inverse * inverse * inverse)[..., None] * apart).sum(1)

    def loops(position: Array, mass: Array) -> Array:
        out = np.empty_like(position)
        x, y, z = position[:, 0].copy(), position[:, 1].copy(), position[:, 2].copy()
        for i in numba.prange(len(mass)):
            ax = ay = az = np.float32(0)
            for j in range(len(mass)):
                dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
                square = dx * dx + dy * dy + dz * dz + np.float32(0.01)
                pull = mass[j] / (square * np.sqrt(square))
                ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
            out[i, 0], out[i, 1], out[i, 2] = ax, ay, az
        return out

    inputs = {"position": normal(rng, 8192, 3), "mass": rng.random(8192, np.float32)}
    # A pair takes 3 flops for the offset, 6 for its square, 4 for the pull and 6 for the sums.
    return Case(inputs, [in_numba(loops), in_jax(twin)], flops=19 * len(inputs["mass"]) ** 2)


@workload
def mandelbrot(_: Random) -> Case:
    def escape_time(re: Array, im: Array) -> Array:
        def is_near(state: tuple[Array, ...]) -> Array:
            p, q, count = state
            return (count < 200) & (p * p + q * q <= 4)

        def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
            p, q, count = state
            return p * p - q * q + re, 2 * p * q + im, count + 1

        return jax.lax.while_loop(is_near, step, (0.0, 0.0, 0))[2]

    def with_jax(re: Array, im: Array) -> Array:
        return jax.vmap(jax.vmap(escape_time, (0, None)), (None, 0))(re, im)

    def loops(re: Array, im: Array) -> Array:
        out = np.empty((len(im), len(re)), np.int32)
        for y in numba.prange(len(im)):
            for x in range(len(re)):
                p, q, count = np.float32(0), np.float32(0), 0
                while count < 200 and p * p + q * q <= 4:
                    p, q, count = p * p - q * q + re[x], (p + p) * q + im[y], count + 1
                out[y, x] = count
        return out

    def flops(counts: Array) -> float:
        return 8 * float(counts.sum())

    re, im = (np.linspace(low, low + 2.5, 1000, dtype=np.float32) for low in (-2, -1.25))
    peers = [in_numba(loops), in_jax(with_jax)]
    # Rounding decides when a few points on the set's edge escape.
    return Case({"re": re, "im": im}, peers, tolerance=2e-2, flops=flops)


@workload
def monte_carlo(_: Random) -> Case:
    paths, days = 2**18, 64

    def with_jax(seed: Array) -> Array:
        def step(day: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            key = jax.random.fold_in(jax.random.key(seed), day)
            price = state[0] * jnp.exp(0.0005 + 0.025 * jax.random.normal(key, (paths,)))
            return price, state[1] + price

        total = jax.lax.fori_loop(0, days, step, (jnp.full(paths, 100.0), jnp.zeros(paths)))[1]
        return jnp.maximum(total / days - 100, 0).mean()

    def with_torch(_: Array) -> Array:
        price, total = torch.full((paths,), 100.0), torch.zeros(paths)
        for _ in range(days):
            total += price.mul_(torch.empty(paths).normal_(0.0005, 0.025).exp_())
        return (total / days - 100).relu().mean()

    # PyTorch has other random numbers, so it agrees only to six standard errors.
    peers = [in_jax(with_jax), in_torch(with_torch)]
    flops = (RANDOM_FLOPS + 5) * paths * days
    return Case({"key": np.array(7, np.uint64)}, peers, tolerance=2e-2, flops=flops)


@workload
def black_scholes(rng: Random) -> Case:
    def prices(xp: Array, erf: Twin, spot: Array, strike: Array, years: Array) -> Array:
        spread = 0.25 * xp.sqrt(years)
        d = (xp.log(spot / strike) + 0.03 * years) / spread + 0.5 * spread
        gain, cost = (0.5 * (1 + erf(t / 2**0.5)) for t in (d, d - spread))
        return spot * gain - strike * xp.exp(-0.03 * years) * cost

    spot, strike, years = 0.5 + rng.random((3, 8_000_000), np.float32)
    peers = [
        in_jax(lambda *inputs: prices(jnp, jax.lax.erf, *inputs)),
        in_inductor(lambda *inputs: prices(torch, torch.erf, *inputs)),
    ]
    return Case({"spot": spot, "strike": strike, "years": years}, peers, flops=24 * len(spot))


@workload
def orbit(_: Random) -> Case:
    def with_jax(start: Array) -> Array:
        def step(_: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
            x, y, vx, vy = state
            r2 = x * x + y * y
            pull = 1e-4 / (r2 * jnp.sqrt(r2))
            vx, vy = vx - pull * x, vy - pull * y
            return x + 1e-4 * vx, y + 1e-4 * vy, vx, vy

        return jnp.stack(jax.lax.fori_loop(0, 1_000_000, step, tuple(start)))

    def loops(start: Array) -> Array:
        x, y, vx, vy = start
        for _ in range(1_000_000):
            r2 = x * x + y * y
            pull = 1e-4 / (r2 * np.sqrt(r2))
            vx, vy = vx - pull * x, vy - pull * y
            x, y = x + 1e-4 * vx, y + 1e-4 * vy
        return np.array([x, y, vx, vy])

    peers = [in_jax(with_jax), in_numba(loops, parallel=False)]
    return Case({"start": np.array([1, 0, 0, 1.1])}, peers, tolerance=1e-8, serial=True)
