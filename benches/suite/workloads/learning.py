"""Layers of neural networks, their gradients, and optimisers.

Of a layer's flops, only those of its matrix products count.
"""

from functools import partial

import numpy as np

from suite.peers import (
    CORES,
    Array,
    Call,
    Case,
    Peer,
    Random,
    Twin,
    in_jax,
    in_jax_donating,
    in_numba,
    in_numpy,
    in_torch,
    jax,
    jitted,
    jnp,
    normal,
    numba,
    torch,
    workload,
)


@workload
def attention(rng: Random) -> Case:
    def with_jax(q: Array, k: Array, v: Array) -> Array:
        return jax.nn.softmax(q @ k.mT / q.shape[-1] ** 0.5) @ v

    def with_torch(q: Array, k: Array, v: Array) -> Array:
        return torch.nn.functional.scaled_dot_product_attention(q[None], k[None], v[None])[0]

    inputs = {name: normal(rng, 8, 2048, 64) for name in "qkv"}
    heads, length, width = inputs["q"].shape
    flops = 2 * 2 * heads * length**2 * width
    return Case(inputs, [in_jax(with_jax), in_torch(with_torch)], flops=flops)


@workload
def rnn(rng: Random) -> Case:
    def with_jax(xs: Array, wx: Array, wh: Array) -> Array:
        def step(h: Array, x: Array) -> tuple[Array, Array]:
            h = jnp.tanh(x @ wx + h @ wh)
            return h, h

        return jax.lax.scan(step, jnp.zeros((xs.shape[1], len(wh))), xs)[1]

    def with_torch(xs: Array, wx: Array, wh: Array) -> Array:
        states, h = torch.empty(*xs.shape[:2], len(wh)), torch.zeros(xs.shape[1], len(wh))
        for x, state in zip(xs, states, strict=True):
            h = torch.tanh(torch.addmm(x @ wx, h, wh), out=state)
        return states

    wx, wh = normal(rng, 128, 256) / 16, normal(rng, 256, 256) / 20
    inputs = {"xs": normal(rng, 512, 32, 128), "wx": wx, "wh": wh}
    steps, batch, _ = inputs["xs"].shape
    flops = 2 * steps * batch * (wx.size + wh.size)
    return Case(inputs, [in_jax(with_jax), in_torch(with_torch)], flops=flops)


@workload
def causal_attention_grad(rng: Random) -> Case:
    def with_jax(q: Array, k: Array, v: Array, dy: Array) -> Array:
        def attend(q: Array, k: Array, v: Array) -> Array:
            scores, seen = q @ k.mT / q.shape[-1] ** 0.5, jnp.tri(q.shape[1], dtype=bool)
            return jax.nn.softmax(jnp.where(seen, scores, -jnp.inf)) @ v

        return jax.vjp(attend, q, k, v)[1](dy)

    def with_torch(q: Array, k: Array, v: Array, dy: Array) -> Array:
        sources = [source.requires_grad_() for source in (q, k, v)]
        attend = torch.nn.functional.scaled_dot_product_attention
        y = attend(*(source[None] for source in sources), is_causal=True)
        return torch.autograd.grad(y, sources, dy[None])

    inputs = {name: normal(rng, 8, 2048, 64) for name in ("q", "k", "v", "dy")}
    heads, length, width = inputs["q"].shape
    # The scores and four gradients are five products, each over the half that the mask leaves.
    flops = 5 * heads * length * (length + 1) * width
    return Case(inputs, [in_jax(with_jax), in_torch(with_torch)], flops=flops)


def eight_rows_times(x: Array, w: Array) -> Array:
    """`x @ w.T`, in one pass over `w`."""
    out = np.empty((8, len(w)), np.float32)
    for o in numba.prange(len(w)):
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = np.float32(0)
        for i in range(w.shape[1]):
            c = w[o, i]
            s0, s1, s2, s3 = s0 + c * x[0, i], s1 + c * x[1, i], s2 + c * x[2, i], s3 + c * x[3, i]
            s4, s5, s6, s7 = s4 + c * x[4, i], s5 + c * x[5, i], s6 + c * x[6, i], s7 + c * x[7, i]
        out[0, o], out[1, o], out[2, o], out[3, o] = s0, s1, s2, s3
        out[4, o], out[5, o], out[6, o], out[7, o] = s4, s5, s6, s7
    return out


@workload
def decode(rng: Random) -> Case:
    def layers(xp: Array, times: Twin, h: Array, *weights: Array) -> Array:
        for gate, up, down in zip(*weights, strict=True):
            x = h / xp.sqrt((h * h).mean(1)[:, None] + 1e-5)
            g = times(x, gate)
            h = h + times(g / (1 + xp.exp(-g)) * times(x, up), down)
        return h

    def times(x: Array, w: Array) -> Array:
        return x @ w.T

    def with_jax(h0: Array, *weights: Array) -> Call:
        """Each layer's weights are arrays of their own, or XLA would copy them out."""
        placed = jax.device_put((h0, *map(list, weights)))
        compiled = jax.jit(partial(layers, jnp, times))
        return lambda: compiled(*placed).block_until_ready()

    def with_numba(*inputs: Array) -> Call:
        return partial(layers, np, jitted(eight_rows_times), *inputs)

    inputs = {
        "h0": normal(rng, 8, 576),
        "gate": normal(rng, 30, 1536, 576) / 24,
        "up": normal(rng, 30, 1536, 576) / 24,
        "down": normal(rng, 30, 576, 1536) / 80,
    }
    peers = [
        in_numpy(partial(layers, np, times)),
        Peer("JAX", with_jax),
        in_torch(partial(layers, torch, times)),
        Peer("Numba", with_numba),
    ]
    weights = sum(inputs[name].size for name in ("gate", "up", "down"))
    return Case(inputs, peers, flops=2 * len(inputs["h0"]) * weights)


@workload
def conv_grad(rng: Random) -> Case:
    def with_jax(image: Array, w: Array, dy: Array) -> Array:
        convolve = partial(jax.lax.conv, window_strides=(1, 1), padding="SAME")
        return jax.vjp(convolve, image, w)[1](dy)

    def with_torch(image: Array, w: Array, dy: Array) -> Array:
        """What autograd calls, so that no forward pass is timed."""
        shape = {"stride": [1, 1], "padding": [1, 1], "dilation": [1, 1], "output_padding": [0, 0]}
        plain = {"bias_sizes": None, "transposed": False, "groups": 1}
        backward = torch.ops.aten.convolution_backward
        return backward(dy, image, w, **shape, **plain, output_mask=[True, True, False])[:2]

    inputs = {
        "image": normal(rng, 32, 96, 28, 28),
        "w": normal(rng, 128, 96, 3, 3),
        "dy": normal(rng, 32, 128, 28, 28),
    }
    flops = 2 * 2 * inputs["dy"].size * inputs["w"][0].size
    return Case(inputs, [in_jax(with_jax), in_torch(with_torch)], flops=flops)


@workload
def experts(rng: Random) -> Case:
    def with_jax(x: Array, router: Array, up: Array, down: Array) -> Array:
        best, chosen = jax.lax.top_k(x @ router, 2)
        order, counts = jnp.argsort(chosen.ravel()), jnp.bincount(chosen.ravel(), length=len(up))
        hidden = jax.nn.gelu(jax.lax.ragged_dot(x[order // 2], up, counts))
        answers = jax.lax.ragged_dot(hidden, down, counts)[jnp.argsort(order)]
        return jnp.einsum("tpd,tp->td", answers.reshape(len(x), 2, -1), jax.nn.softmax(best))

    def with_torch(x: Array, router: Array, up: Array, down: Array) -> Array:
        best, chosen = (x @ router).topk(2)
        order, counts = chosen.ravel().argsort(), chosen.ravel().bincount(minlength=len(up))
        queues = x.index_select(0, order // 2).split(counts.tolist())
        gelu = partial(torch.nn.functional.gelu, approximate="tanh")
        answers = torch.cat([gelu(queue @ up[i]) @ down[i] for i, queue in enumerate(queues)])
        answers *= best.softmax(1).ravel()[order, None]
        return torch.zeros_like(x).index_add_(0, order // 2, answers)

    inputs = {
        "x": normal(rng, 1024, 256),
        "router": normal(rng, 256, 8) / 16,
        "up": normal(rng, 8, 256, 512) / 16,
        "down": normal(rng, 8, 512, 256) / 16,
    }
    expert = inputs["up"][0].size + inputs["down"][0].size
    flops = 2 * len(inputs["x"]) * (inputs["router"].size + 2 * expert)
    return Case(inputs, [in_jax(with_jax), in_torch(with_torch)], flops=flops)


@workload
def embedding_step(rng: Random) -> Case:
    """The peers update only the rows that were read, as a sparse gradient would."""
    owners = CORES

    def with_jax(table: Array, ids: Array, target: Array) -> Array:
        miss = table[ids] - target
        return table.at[ids].add(-0.1 * miss), (miss * miss).sum()

    def with_torch(table: Array, ids: Array, target: Array) -> Array:
        miss = table.index_select(0, ids).sub_(target)
        return table.index_add_(0, ids, miss, alpha=-0.1), miss.square().sum()

    def loops(table: Array, ids: Array, target: Array) -> Array:
        miss, losses = np.empty_like(target), np.empty(len(ids))
        for i in numba.prange(len(ids)):
            row, total = table[ids[i]], np.float32(0)
            for d in range(len(row)):
                miss[i, d] = row[d] - target[i, d]
                total += miss[i, d] * miss[i, d]
            losses[i] = total
        for owner in numba.prange(owners):
            for i in range(len(ids)):
                if ids[i] % owners == owner:
                    row = table[ids[i]]
                    for d in range(len(row)):
                        row[d] -= np.float32(0.1) * miss[i, d]
        return table, losses.sum()

    inputs = {
        "table": normal(rng, 1_000_000, 64),
        "ids": rng.integers(1_000_000, size=65_536, dtype=np.int32),
        "target": normal(rng, 65_536, 64),
    }
    peers = [in_jax_donating(with_jax, 1), in_torch(with_torch), in_numba(loops, changes=1)]
    # The table is donated, so only the rows that the batch names are read and written.
    rows = len(np.unique(inputs["ids"])) * inputs["table"][0].nbytes
    return Case(inputs, peers, moved=2 * rows + inputs["ids"].nbytes + inputs["target"].nbytes)


@workload
def adam(rng: Random) -> Case:
    def with_jax(w: Array, m: Array, v: Array, g: Array, step: Array) -> Array:
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        drift, spread = m / (1 - 0.9**step), jnp.sqrt(v / (1 - 0.999**step))
        return w - 1e-3 * drift / (spread + 1e-8), m, v

    def with_torch(w: Array, m: Array, v: Array, g: Array, step: Array) -> Array:
        """What `torch.optim.Adam(fused=True)` calls."""
        rates = {"lr": 1e-3, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0}
        torch._fused_adam_([w], [g], [m], [v], [], [step], **rates, amsgrad=False, maximize=False)
        return w, m, v

    def loops(w: Array, m: Array, v: Array, g: Array, step: Array) -> Array:
        f32, t = np.float32, step.item()
        rate, unbias = f32(1e-3 / (1 - 0.9**t)), f32(1 / (1 - 0.999**t))
        for i in numba.prange(len(w)):
            for j in range(w.shape[1]):
                first = f32(0.9) * m[i, j] + f32(0.1) * g[i, j]
                second = f32(0.999) * v[i, j] + f32(0.001) * g[i, j] * g[i, j]
                m[i, j], v[i, j] = first, second
                w[i, j] -= rate * first / (np.sqrt(unbias * second) + f32(1e-8))
        return w, m, v

    shape = 4000, 5000
    inputs = {
        "w": normal(rng, *shape) / 64,
        "m": normal(rng, *shape),
        "v": 0.01 + rng.random(shape, np.float32) / 10,
        "g": normal(rng, *shape),
        "step": np.array(100, np.float32),
    }
    peers = [in_jax_donating(with_jax, 3), in_torch(with_torch), in_numba(loops, changes=3)]
    return Case(inputs, peers)
