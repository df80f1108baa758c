#!/usr/bin/env python3
"""Assembles the PTX of every example with NVIDIA's ptxas, which needs no GPU. See docs/gpu.md."""

import argparse
import importlib.metadata
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
CHIPS = ["sm_80", "sm_90"]
CUBE = "--mesh a=2,b=2 --size x=64,y=64,z=64"
# For the programs whose sizes come at run time. The others have theirs in `#[aot]`.
FLAGS = {
    "gpt2": "--mesh m=2 --size vocab=50257,d=768,f=3072,head=12,e=64,part=3,s=1024",
    "llama": "--mesh m=2 --size vocab=49152,d=576,f=1536,kv=3,g=3,e=64,layer=30,s=128",
    "nas_ft": f"{CUBE},step=6",
    "nas_mg": "--mesh a=2,b=2 --size x=32,y=32,z=32",
    "particle_mesh": f"{CUBE},c=3,p=262144",
    "reconstruct": CUBE,
    "train_gpt": "--mesh a=2,b=2 --size layer=2,d=64,head=4,e=16,f=256,t=32,part=3,vocab=256,"
    "batch=16,byte=4096",
    "turbulence": f"{CUBE},kx=64,ky=64,kz=33",
}
ENTRY = re.compile(r"^\.visible \.entry .*?^}$", re.MULTILINE | re.DOTALL)
# What tells apart two copies of an entry point: comments, its name and its labels.
NUMBERING = re.compile(r"//.*|axloom_kernel_\d+|\$L__BB\d+")


def output_of(*command: object) -> str:
    words = [str(word) for word in command]
    outcome = subprocess.run(words, check=False, capture_output=True, text=True)
    if outcome.returncode != 0:
        raise SystemExit(f"{' '.join(words)}\n{outcome.stderr}")
    return outcome.stdout


def entry_points(scratch: Path) -> Iterator[tuple[Path, str, list[str]]]:
    """The program, the name and the flags of each."""
    for stem, flags in FLAGS.items():
        program = EXAMPLES / "programs" / f"{stem}.axl"
        own = program.read_text()
        others = [program.with_name(name) for name in re.findall(r'include "(.*)"', own)]
        for name in re.findall(r"pub fn (\w+)", own + "".join(map(Path.read_text, others))):
            yield program, name, flags.split()
    for example in sorted(EXAMPLES.glob("*.rs")):
        if example.stem in FLAGS:
            continue
        text = example.read_text().split("axloom::program! {\n")[1].split("\n}\n")[0]
        program = scratch / f"{example.stem}.axl"
        program.write_text(text)
        found = re.findall(r"#\[aot\(mesh\((.*)\), sizes\((.*)\)\)\]\s+pub fn (\w+)", text)
        if len(found) != text.count("pub fn "):
            raise SystemExit(f"{example} has an entry point whose sizes aren't known")
        for mesh, sizes, name in found:
            yield program, name, ["--mesh", mesh, "--size", sizes]


def without_repeats(text: str, seen: set[str]) -> str:
    def keep(entry: re.Match[str]) -> str:
        key = NUMBERING.sub("", entry[0])
        is_new = key not in seen
        seen.add(key)
        return entry[0] if is_new else ""

    return ENTRY.sub(keep, text)


def assemble(ptxas: Path, path: Path, may_spill: bool) -> None:
    """ptxas itself refuses a function that isn't resolved."""
    strict = [] if may_spill else ["--warn-on-spills", "--warning-as-error"]
    for chip in CHIPS:
        output_of(ptxas, "--gpu-name", chip, *strict, path, "-o", path.with_suffix(".cubin"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("axloom", type=Path, help="built with the `cuda` feature")
    parser.add_argument("modules", type=Path, help="a folder of more PTX, which may spill")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take one of those in N")
    options = parser.parse_args()
    wheel = importlib.metadata.distribution("nvidia-cuda-nvcc-cu12")
    ptxas = Path(str(wheel.locate_file("nvidia/cuda_nvcc/bin/ptxas")))
    others = sorted(options.modules.glob("*.ptx"))[:: options.every]
    if not others:
        raise SystemExit(f"{options.modules} has no PTX")

    def dump(entry: tuple[Path, str, list[str]]) -> tuple[str, str]:
        program, name, flags = entry
        text = output_of(options.axloom, "dump", program, "--fn", name, *flags, "--stage", "ptx")
        return f"{program.stem}.{name}.ptx", text

    seen: set[str] = set()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        examples = list(pool.map(dump, entry_points(Path(folder))))
        modules = [(path.name, path.read_text()) for path in others]
        for title, texts in (("examples' entry points", examples), ("other modules", modules)):
            before, paths = len(seen), [Path(folder) / name for name, _ in texts]
            for path, (_, text) in zip(paths, texts):
                path.write_text(without_repeats(text, seen))
            list(pool.map(partial(assemble, ptxas, may_spill=texts is modules), paths))
            chips = " and ".join(CHIPS)
            print(f"{len(texts)} {title}: {len(seen) - before} new kernels assemble for {chips}")


if __name__ == "__main__":
    main()
