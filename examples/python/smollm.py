"""Chats with SmolLM2, tensor-parallel, and streams its answer.

It needs `pip install huggingface_hub safetensors tokenizers`, and fetches 270 MB once.
"""

import argparse
import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (It teaches NumPy, and so safetensors, bfloat16.)
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import axloom

PROGRAM = Path(__file__).parent.parent / "programs" / "llama.axl"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# What the program takes for granted.
ASSUMED = {
    "model_type": "llama",
    "hidden_act": "silu",
    "tie_word_embeddings": True,
    "attention_bias": False,
    "mlp_bias": False,
    "rope_scaling": None,
}


def fetch(model: str, name: str) -> Path:
    return Path(model, name) if Path(model).is_dir() else Path(hf_hub_download(model, name))


class Llama:
    def __init__(self, mesh: axloom.Mesh, model: str = MODEL, dtype: str = "bf16") -> None:
        config = json.loads(fetch(model, "config.json").read_text())
        for key, value in ASSUMED.items():
            if config.get(key, value) != value:
                raise ValueError(f"{model} can't be used: its {key} is not {value}")
        file = load_file(fetch(model, "model.safetensors"))
        layers, d = config["num_hidden_layers"], config["hidden_size"]
        kv, heads = config["num_key_value_heads"], config["num_attention_heads"]
        g, e = heads // kv, d // heads

        def stacked(name: str, axes: str, *shape: int) -> axloom.Array:
            parts = np.stack([file[f"model.layers.{i}.{name}.weight"] for i in range(layers)])
            return mesh.array(parts.reshape(layers, *shape), f"layer, {axes}", dtype)

        self.weights = {
            "words": mesh.array(file["model.embed_tokens.weight"], "vocab @ m, d", dtype),
            "norm": mesh.array(file["model.norm.weight"], "d", dtype),
            "layers": {
                "attention_norm": stacked("input_layernorm", "d", d),
                "query": stacked("self_attn.q_proj", "kv @ m, g, e, d", kv, g, e, d),
                "key": stacked("self_attn.k_proj", "kv @ m, e, d", kv, e, d),
                "value": stacked("self_attn.v_proj", "kv @ m, e, d", kv, e, d),
                "out": stacked("self_attn.o_proj", "d, kv @ m, g, e", d, kv, g, e),
                "mlp_norm": stacked("post_attention_layernorm", "d", d),
                "gate": stacked("mlp.gate_proj", "f @ m, d", -1, d),
                "up": stacked("mlp.up_proj", "f @ m, d", -1, d),
                "down": stacked("mlp.down_proj", "d, f @ m", d, -1),
            },
        }
        program = axloom.Program(PROGRAM.read_text().replace("bf16", dtype), PROGRAM)
        consts = {"ROPE_THETA": config["rope_theta"], "EPSILON": config["rms_norm_eps"]}
        self.mesh, self.step = mesh, program.step.options(consts=consts)
        self.config, self.head_size = config, e

    def generate(
        self, prompt: list[int], most: int, temperature: float = 0.0, seed: int = 0
    ) -> Iterator[int]:
        """Gives so many tokens that follow a prompt."""
        length, config = len(prompt) + most, self.config
        if length > config["max_position_embeddings"]:
            raise ValueError(f"the model takes {config['max_position_embeddings']} tokens at most")
        # Texts of about one length then share their compiled code.
        room = 128 * math.ceil(length / 128)
        shape = config["num_hidden_layers"], config["num_key_value_heads"], room, self.head_size
        memory = dict.fromkeys(["keys", "values"], np.zeros(shape, np.float32))
        token: Any = None
        for position in range(length - 1):
            token = prompt[position] if position < len(prompt) else token
            token, memory = self.step(
                self.mesh, self.weights, memory, token, position, temperature, seed
            )
            if position + 1 >= len(prompt):
                yield int(token)


def as_chat(question: str) -> str:
    return f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default="Why is the sky blue?")
    parser.add_argument("--model", default=MODEL, help="a folder, or a model on the hub")
    parser.add_argument("--devices", type=int, default=2)
    parser.add_argument("--tokens", type=int, default=100, help="the most tokens to add")
    parser.add_argument("--temperature", type=float, default=0.2, help="0 picks the likeliest")
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    if flags.tokens < 1 or not 0 <= flags.temperature < math.inf:
        parser.error("it needs at least one token, and a finite temperature that is not negative")

    mesh = axloom.Mesh(m=flags.devices)
    llama = Llama(mesh, flags.model)
    tokenizer = Tokenizer.from_file(str(fetch(flags.model, "tokenizer.json")))
    prompt, text = (
        tokenizer.encode(as_chat(flags.question)).ids,
        DecodeStream(skip_special_tokens=True),
    )
    for token in llama.generate(prompt, flags.tokens, flags.temperature, flags.seed):
        if token == llama.config["eos_token_id"]:
            break
        if mesh.rank == 0:
            print(text.step(tokenizer, token) or "", end="", flush=True)
    if mesh.rank == 0:
        print()


if __name__ == "__main__":
    try:
        main()
    except (axloom.Error, OSError, ValueError) as why:
        sys.exit(f"error: {why}")
