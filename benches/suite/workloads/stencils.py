"""Time steps on grids."""

import numpy as np

from suite.peers import (
    Array,
    Call,
    Case,
    Peer,
    Random,
    in_jax,
    in_numba,
    in_torch,
    jax,
    jnp,
    library,
    normal,
    numba,
    torch,
    workload,
)


@workload
def jacobi(rng: Random) -> Case:
    def with_jax(u0: Array) -> Array:
        def step(_: Array, u: Array) -> Array:
            around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
            return u.at[1:-1, 1:-1].set(0.25 * around)

        return jax.lax.fori_loop(0, 20, step, u0)

    def loops(u0: Array) -> Array:
        u, new = u0.copy(), u0.copy()
        for _ in range(20):
            for i in numba.prange(len(u) - 2):
                up, row, down, out = u[i], u[i + 1], u[i + 2], new[i + 1]
                for j in range(len(row) - 2):
                    out[j + 1] = 0.25 * (up[j + 1] + down[j + 1] + row[j] + row[j + 2])
            u, new = new, u
        return u

    def with_devito(u0: Array) -> Call:
        devito = library("devito")
        grid = devito.Grid(u0.shape, dtype=np.float64)
        u, (x, y) = devito.TimeFunction(name="u", grid=grid), grid.dimensions
        around = sum(u.subs(axis, axis + by * axis.spacing) for axis in (x, y) for by in (-1, 1))
        sweeps = devito.Operator(devito.Eq(u.forward, around / 4, subdomain=grid.interior))
        u.data[:] = u0

        def call() -> Array:
            sweeps.apply(time_M=19)
            return u.data[0]

        return call

    inputs = {"u0": normal(rng, 2000, 2000, dtype=np.float64)}
    peers = [in_jax(with_jax), in_numba(loops), Peer("Devito", with_devito)]
    return Case(inputs, peers, tolerance=1e-12, flops=20 * 4 * inputs["u0"][1:-1, 1:-1].size)


# Its 25 points take 24 additions, and a multiplication for each of 5 distances.
LAPLACIAN_FLOPS = 29


def laplacian_of_order_8(u: Array) -> Array:
    """In JAX, with zeros outside."""
    wide, laplacian = jnp.pad(u, 4), -205 / 24 * u
    for r, weight in enumerate([1.6, -0.2, 8 / 315, -1 / 560], 1):
        corners = 4 + r * np.concatenate([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
        laplacian += weight * sum(jax.lax.slice(wide, at, at + u.shape) for at in corners)
    return laplacian


@workload
def wave(rng: Random) -> Case:
    def with_jax(u0: Array, courant: Array) -> Array:
        def step(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            before, u = state
            return u, 2 * u - before + courant * laplacian_of_order_8(u)

        return jax.lax.fori_loop(0, 10, step, (u0, u0))[1]

    def with_devito(u0: Array, courant: Array) -> Call:
        devito = library("devito")
        grid = devito.Grid(u0.shape, extent=tuple(n - 1 for n in u0.shape))
        u = devito.TimeFunction(name="u", grid=grid, time_order=2, space_order=8)
        c = devito.Function(name="c", grid=grid)
        step = devito.Eq(u.forward, 2 * u - u.backward + c * u.laplace)
        steps = devito.Operator(step, subs=grid.spacing_map)
        u.data[:], c.data[:] = u0, courant

        def call() -> Array:
            steps.apply(time_m=1, time_M=10)
            return u.data[11 % 3]

        return call

    courant = 0.05 + 0.05 * rng.random((200, 200, 200), np.float32)
    inputs = {"u0": normal(rng, 200, 200, 200), "courant": courant}
    flops = 10 * (LAPLACIAN_FLOPS + 4) * courant.size
    return Case(inputs, [in_jax(with_jax), Peer("Devito", with_devito)], flops=flops)


@workload
def lattice_boltzmann(rng: Random) -> Case:
    def with_jax(f0: Array) -> Array:
        moves = [(q // 3 - 1, q % 3 - 1) for q in range(9)]
        cx, cy = np.array(moves, np.float32).T[..., None, None]
        weight = (4 - 3 * abs(cx)) * (4 - 3 * abs(cy)) / 36

        def step(_: Array, f: Array) -> Array:
            rho = f.sum(0)
            ux, uy = (f * cx).sum(0) / rho, (f * cy).sum(0) / rho
            cu = cx * ux + cy * uy
            calm = weight * rho * (1 + 3 * cu + 4.5 * cu * cu - 1.5 * (ux * ux + uy * uy))
            g = f + 1.2 * (calm - f)
            return jnp.stack([jnp.roll(g[q], by, (0, 1)) for q, by in enumerate(moves)])

        return jax.lax.fori_loop(0, 10, step, f0)

    def loops(f0: Array) -> Array:
        _, n, m = f0.shape
        f, new, f32 = f0.copy(), np.empty_like(f0), np.float32
        for _ in range(10):
            for x in numba.prange(n):
                rho, px, py = (
                    np.zeros(m, np.float32),
                    np.zeros(m, np.float32),
                    np.zeros(m, np.float32),
                )
                for q in range(9):
                    cx, cy, row = f32(q // 3 - 1), f32(q % 3 - 1), f[q, x]
                    for y in range(m):
                        rho[y] += row[y]
                        px[y] += cx * row[y]
                        py[y] += cy * row[y]
                for y in range(m):
                    px[y] /= rho[y]
                    py[y] /= rho[y]
                g = np.empty(m + 2, np.float32)
                for q in range(9):
                    cx, cy, row = f32(q // 3 - 1), f32(q % 3 - 1), f[q, x]
                    weight = f32((4 - 3 * abs(cx)) * (4 - 3 * abs(cy)) / 36)
                    for y in range(m):
                        cu, speed = cx * px[y] + cy * py[y], px[y] ** 2 + py[y] ** 2
                        shape = f32(1) + cu * (f32(3) + f32(4.5) * cu) - f32(1.5) * speed
                        g[y + 1] = row[y] + f32(1.2) * (weight * rho[y] * shape - row[y])
                    g[0], g[m + 1] = g[m], g[1]
                    moved, out = g[2 - q % 3 :], new[q, (np.int64(x) + q // 3 - 1) % n]
                    for y in range(m):
                        out[y] = moved[y]
            f, new = new, f
        return f

    inputs = {"f0": (1 + 0.01 * normal(rng, 9, 1000, 1000)) / 9}
    # In a step a cell takes 24 flops for its moments, and 9 to relax each population.
    flops = 10 * (24 + 9 * 9) * inputs["f0"][0].size
    return Case(inputs, [in_jax(with_jax), in_numba(loops)], flops=flops)


@workload
def blur(rng: Random) -> Case:
    def with_jax(pixels: Array) -> Array:
        for axis in (2, 1):
            wide = jnp.pad(pixels, [(2 * (d == axis),) * 2 for d in range(4)])
            n = pixels.shape[axis]
            p = [jax.lax.slice_in_dim(wide, i, i + n, axis=axis) for i in range(5)]
            pixels = (p[0] + p[4] + 4 * (p[1] + p[3]) + 6 * p[2]) / 16
        return pixels

    def loops(pixels: Array) -> Array:
        images, height, width, colours = pixels.shape
        length, four, six = width * colours, np.float32(4), np.float32(6)
        rows, out = (
            pixels.reshape(images, height, length),
            np.empty((images, height, length), np.float32),
        )
        for image in numba.prange(images):
            down = np.zeros(length + 4 * colours, np.float32)
            p0, p1, p2 = down, down[colours:], down[2 * colours :]
            p3, p4 = down[3 * colours :], down[4 * colours :]
            for y in range(height):
                for i in range(length):
                    p2[i] = 0
                for near in range(max(y - 2, 0), min(y + 3, height)):
                    row, weight = rows[image, near], np.float32((6, 4, 1)[abs(near - y)] / 256)
                    for i in range(length):
                        p2[i] += weight * row[i]
                for i in range(length):
                    out[image, y, i] = p0[i] + p4[i] + four * (p1[i] + p3[i]) + six * p2[i]
        return out.reshape(pixels.shape)

    inputs = {"pixels": rng.random((4, 1080, 1920, 3), np.float32)}
    # Each of the two passes takes 6 flops, and the scaling one.
    return Case(inputs, [in_jax(with_jax), in_numba(loops)], flops=13 * inputs["pixels"].size)


@workload
def fir_filter(rng: Random) -> Case:
    def with_jax(signal: Array, taps: Array) -> Array:
        long, n = jnp.pad(signal, ((0, 0), (0, len(taps) - 1))), signal.shape[1]
        return sum(tap * long[:, k : k + n] for k, tap in enumerate(taps))

    def with_torch(signal: Array, taps: Array) -> Array:
        long, channels = torch.nn.functional.pad(signal, (0, len(taps) - 1)), len(signal)
        return torch.conv1d(long, taps.expand(channels, 1, -1), groups=channels)

    def loops(signal: Array, taps: Array) -> Array:
        out = np.empty_like(signal)
        for channel in numba.prange(len(signal)):
            for t in range(signal.shape[1]):
                window, total = signal[channel, t : t + len(taps)], np.float32(0)
                for k in range(len(window)):
                    total += window[k] * taps[k]
                out[channel, t] = total
        return out

    inputs = {"signal": normal(rng, 64, 100_000), "taps": normal(rng, 32)}
    flops = 2 * inputs["signal"].size * inputs["taps"].size
    return Case(inputs, [in_jax(with_jax), in_torch(with_torch), in_numba(loops)], flops=flops)


@workload
def seismic(rng: Random) -> Case:
    def with_jax(
        courant: Array, sponge: Array, source: Array, wavelet: Array, receivers: Array, steps: Array
    ) -> Array:
        def step(i: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
            before, u, traces = state
            new = sponge * (2 * u - sponge * before + courant * laplacian_of_order_8(u))
            new = new.at[*source].add(wavelet[i])
            return u, new, traces.at[i].set(new[*receivers.T])

        rest, silence = jnp.zeros_like(courant), jnp.zeros((len(wavelet), len(receivers)))
        return jax.lax.fori_loop(0, steps, step, (rest, rest, silence))[1:]

    def with_devito(
        courant: Array, sponge: Array, source: Array, wavelet: Array, receivers: Array, steps: Array
    ) -> Call:
        devito = library("devito")
        grid = devito.Grid(courant.shape, extent=tuple(n - 1 for n in courant.shape))
        u = devito.TimeFunction(name="u", grid=grid, time_order=2, space_order=8)
        c, s = (devito.Function(name=name, grid=grid) for name in "cs")
        shot, heard = (
            devito.SparseTimeFunction(
                name=name, grid=grid, npoint=len(at), nt=len(wavelet), coordinates=at
            )
            for name, at in (("shot", source[None]), ("heard", receivers))
        )
        step = devito.Eq(u.forward, s * (2 * u - s * u.backward + c * u.laplace))
        equations = [step, shot.inject(u.forward, shot), heard.interpolate(u.forward)]
        run = devito.Operator(equations, subs=grid.spacing_map)
        c.data[:], s.data[:], shot.data[:, 0] = courant, sponge, wavelet
        fields = np.asarray(u.data)

        def call() -> Array:
            fields[0] = fields[-1] = 0
            run.apply(time_m=0, time_M=int(steps) - 1)
            return fields[steps % 3], heard.data

        return call

    n, phase = 128, (np.arange(32, dtype=np.float32) / 4 - 2) ** 2
    x, y, z = np.ogrid[:n, :n, :n]
    inside = np.minimum(np.minimum(x, y), n - 1 - np.maximum(np.maximum(x, y), z))
    spread = np.mgrid[48:80:2, 48:80:2, 2:3]
    inputs = {
        "courant": 0.1 + 0.05 * rng.random((n, n, n), np.float32),
        "sponge": np.exp(-((0.015 * np.maximum(20 - inside, 0)) ** 2), dtype=np.float32),
        "source": np.array([62, 65, 4], np.int32),
        "wavelet": (1 - 2 * phase) * np.exp(-phase),
        "receivers": np.ascontiguousarray(spread.reshape(3, -1).T, np.int32),
        "steps": np.array(24, np.int32),
    }
    flops = int(inputs["steps"]) * (LAPLACIAN_FLOPS + 6) * n**3
    return Case(inputs, [in_jax(with_jax), Peer("Devito", with_devito)], flops=flops)
