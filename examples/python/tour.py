# %% [markdown]
# # A tour of axloom
#
# Run it as a script, which leaves `tour.png`, or cell by cell in an editor. It needs matplotlib.

# %%
import matplotlib.pyplot as plt
import numpy as np

import axloom

program = axloom.Program("""
mesh a, b;

const FEED = 0.037;
const KILL = 0.06;

struct Mix { u: f32[x, y], v: f32[x, y] }

fn laplacian(t: f32[x, y]) -> f32[x, y] {
    roll(t, x = 1) + roll(t, x = -1) + roll(t, y = 1) + roll(t, y = -1) - 4.0 * t
}

/// Two chemicals that react and diffuse, as Gray and Scott modelled them.
#[axis_resources(x = a, y = b)]
pub fn react(#[donate] mix: Mix, frames: i32[]) -> Mix {
    let (mut u, mut v) = (mix.u, mix.v);
    for frame in 0..frames {
        for step in 0..1500 {
            let rate = u * v * v;
            u += 0.2 * laplacian(u) - rate + FEED * (1.0 - u);
            v += 0.1 * laplacian(v) + rate - (FEED + KILL) * v;
        }
        println!("frame {frame}: v is {:.3} on average", mean(v, x, y));
        emit!(v);
    }
    Mix { u, v }
}

#[axis_resources(x = a, y = b, kx = b, ky = a)]
pub fn power(v: f32[x, y]) -> (spectrum: f32[kx, ky], variance: f32[]) {
    let ripples = v - mean(v, x, y);
    (pow(abs(fft(ripples, x -> kx, y -> ky)), 2), mean(ripples * ripples, x, y))
}
""")

# %% [markdown]
# A mesh is a grid of devices. Here they are six threads, and 200 need not be a multiple of 3.

# %%
mesh = axloom.Mesh(a=2, b=3)
seeds = np.kron(np.random.default_rng(1).random((20, 20)) < 0.04, np.ones((10, 10)))
v = mesh.array(0.3 * seeds, "x @ a, y @ b", "f32")
for block in v.blocks():
    print(f"device {block.device} holds {block.data.shape} at {block.slices}")

# %% [markdown]
# A struct is a dict, and NumPy's arrays mix with ours. Frames arrive while the call goes on.

# %%
frames: list[np.ndarray] = []
react = program.react.options(on_emit=lambda frame: frames.append(np.asarray(frame.array)))
mix = react(mesh, {"u": 1 - 0.5 * seeds, "v": v}, frames=3)

# %% [markdown]
# Results stay on the devices, so the next call copies nothing.

# %%
spectrum, variance = program.power(mesh, mix["v"])
print(f"{spectrum}, with a variance of {variance:.4f}")

figure, panels = plt.subplots(1, 4, figsize=(12, 3.2), layout="constrained")
for nth, frame in enumerate(frames):
    panels[nth].imshow(frame, cmap="magma")
    panels[nth].set_title(f"after {1500 * (nth + 1)} steps")
panels[3].imshow(np.log1p(np.fft.fftshift(np.asarray(spectrum))[60:140, 60:140]))
panels[3].set_title("its spectrum")
figure.savefig("tour.png")

# %% [markdown]
# Nobody wrote the transposes of that FFT. As the value of a cell, the plan is a picture.

# %%
program.power.explain(mesh, mix["v"])
