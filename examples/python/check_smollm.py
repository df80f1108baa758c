"""Holds smollm.py's greedy tokens to those of `transformers`, and times both.

It needs torch and transformers, so it is no part of `./x test`. It exits with 1 if the tokens
differ in `f32`, or if the best mesh decodes less than 1.5 times as fast as PyTorch in `bf16`.
"""

import statistics
import sys
import time
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import torch
from smollm import MODEL, Llama, as_chat
from transformers import AutoModelForCausalLM, AutoTokenizer

import axloom

TOKENS, TURNS, TARGET = 64, 3, 1.5


@torch.inference_mode()
def theirs(model: Any, prompt: list[int]) -> Iterator[int]:
    tokens, memory = prompt, None
    for _ in range(TOKENS):
        out = model(torch.tensor([tokens]), cache=memory, use_cache=True)
        tokens, memory = [int(out.logits[0, -1].argmax())], out.past_key_values
        yield tokens[0]


def seconds_between(tokens: Iterator[int]) -> float:
    return statistics.median(b - a for a, b in pairwise(time.perf_counter() for _ in tokens))


def main() -> bool:
    prompt = AutoTokenizer.from_pretrained(MODEL).encode(
        as_chat("Tell the story of Zürich's lake.")
    )
    exact = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    expected, passed = list(theirs(exact, prompt)), True
    for devices in (1, 2, 3):
        same = list(Llama(axloom.Mesh(m=devices), dtype="f32").generate(prompt, TOKENS)) == expected
        print(f"f32 on m={devices}: the same {TOKENS} tokens: {same}")
        passed &= same

    narrow = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.bfloat16)
    one, two = (Llama(axloom.Mesh(m=devices)) for devices in (1, 2))
    runs = {
        "PyTorch, f32": lambda: theirs(exact, prompt),
        "PyTorch, bf16": lambda: theirs(narrow, prompt),
        "axloom, bf16, m=1": lambda: one.generate(prompt, TOKENS),
        "axloom, bf16, m=2": lambda: two.generate(prompt, TOKENS),
    }
    turns = [[seconds_between(run()) for run in runs.values()] for _ in range(TURNS)]
    best = [min(times) for times in zip(*turns, strict=True)]
    for name, seconds in zip(runs, best, strict=True):
        print(f"{name}: {1e3 * seconds:.1f} ms a token, {best[1] / seconds:.2f}× PyTorch's bf16")
    return passed and best[1] / min(best[2:]) >= TARGET


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
