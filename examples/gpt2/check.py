"""Holds the gpt2 example's tokens and logits to those of the `transformers` package.

usage: check.py GPT2_BINARY [MODEL]
It needs torch and transformers, so it is no part of `./x test`.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

PROMPT = "It's 2049,  and we'll sail  \n\n\tfrom Zürich to 東京 (for £3.50!) 🚀 ที่นี่ हिन्दी because"
TOLERANCE = 1e-3


def main(binary: str, name: str = "distilbert/distilgpt2") -> bool:
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float64).eval()
    prompt = AutoTokenizer.from_pretrained(name).encode(PROMPT)
    passed = True
    for devices in (1, 2, 5):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "logits.safetensors"
            flags = [f"--model={name}", f"--devices={devices}", f"--logits={path}"]
            subprocess.run([binary, PROMPT, *flags, "--tokens=10", "--temperature=0"], check=True)
            ours = load_file(path)
        tokens = ours["tokens"].long()
        with torch.no_grad():
            expected = model(tokens[None, :-1]).logits[0]
        logits = torch.stack([ours[f"logits.{position}"] for position in range(len(expected))])
        error = (logits - expected).abs().max().item()
        same = tokens.tolist() == prompt + expected[len(prompt) - 1 :].argmax(1).tolist()
        print(
            f"{devices} devices, {len(expected)} positions: off by {error:.1e}; same tokens: {same}"
        )
        passed &= same and error <= TOLERANCE
    return passed


if __name__ == "__main__":
    sys.exit(0 if main(*sys.argv[1:]) else 1)
