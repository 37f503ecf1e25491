"""Checks packed weights of every format against other people's decoders, on random codes and a real model.

scripts/check-weights runs it.
"""

from __future__ import annotations

import argparse
import itertools
import json
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from formats import Ggml, Layer, other_layers, quantised_gguf_layers, random_gguf_layers
from huggingface_hub import hf_hub_download
from library import FULL, INT8, INT16, Array, Library

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Only down_proj's k of 1536 suits the K-quants. The others' is 576, which leaves groups of 128 short.
LAYERS = (
    "0.self_attn.q_proj",
    "2.mlp.down_proj",
    "11.self_attn.v_proj",
    "17.mlp.gate_proj",
    "29.mlp.down_proj",
)
MOST_ROWS = 200
# A's terms are rounded to within their block's largest magnitude over this.
STEPS = {FULL: np.inf, INT16: 65534, INT8: 254}
ROUNDING_BLOCK = 256


def read_bf16(path: Path, name: str) -> Array:
    """One tensor of a safetensors file, as f32."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        entry = json.loads(file.read(length))[name]
    if entry["dtype"] != "BF16":
        raise RuntimeError(f"{name} is {entry['dtype']}, not BF16")
    begin, end = entry["data_offsets"]
    halves = np.fromfile(path, "<u2", (end - begin) // 2, offset=8 + length + begin)
    return (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def activations(random: np.random.Generator, m: int, k: int) -> Array:
    """With a few channels far larger than the rest, as a language model's have."""
    x = random.standard_normal((m, k), np.float32)
    x[:, random.integers(0, k, 3)] *= 100
    return x


def allowed_error(x: Array, magnitudes: Array, steps: float) -> Array:
    """The conformance suite's bound."""
    k = x.shape[1]
    largest = np.maximum.reduceat(np.abs(x), np.arange(0, k, ROUNDING_BLOCK), 1).repeat(ROUNDING_BLOCK, 1)[
        :, :k
    ]
    return np.asarray(((k + 8) * 2.0**-23 * np.abs(x) + largest / steps) @ magnitudes.T)


def faults_of(library: Library, layer: Layer, random: np.random.Generator) -> list[str]:
    faults = []
    with library.pack(layer.stored) as packed:
        wrong = np.argwhere(library.decode(packed) != layer.weights)
        if len(wrong) > 0:
            faults.append(f"{len(wrong)} weights decode wrongly, first {wrong[0].tolist()}")
        weights = layer.weights.astype(np.float64)
        magnitudes = np.abs(weights)
        for m in (1, 19):
            x = activations(random, m, weights.shape[1])
            wanted = x @ weights.T
            for precision, steps in STEPS.items():
                error = np.abs(library.multiply(x, packed, precision) - wanted)
                if not (error <= allowed_error(x, magnitudes, steps if layer.may_round_a else np.inf)).all():
                    faults.append(
                        f"{m} rows at precision {precision} miss the bound on {library.last_kernel()}"
                    )
    return faults


def check(library: Library, source: str, layers: Iterable[Layer], random: np.random.Generator) -> bool:
    passed = failed = 0
    for layer in layers:
        faults = faults_of(library, layer, random)
        for fault in faults:
            print(f"FAILED: {source} as {layer.format}: {fault}")
        passed, failed = passed + (not faults), failed + bool(faults)
    print(f"{source}: {passed} formats passed, {failed} failed")
    return passed > 0 and failed == 0


def notices_planted_fault(library: Library, random: np.random.Generator) -> bool:
    """Two neighbours trade places, as they would if nibbles were read in the wrong order."""
    layer = next(random_gguf_layers(random, 4, 256))
    swapped = layer.weights.reshape(4, -1, 2)[:, :, ::-1].reshape(4, -1)
    if len(faults_of(library, layer._replace(weights=swapped), random)) == 1 + 2 * len(STEPS):
        return True
    print("FAILED: a planted fault went unnoticed")
    return False


def download_model() -> Path | None:
    try:
        return Path(hf_hub_download(MODEL, "model.safetensors"))
    except OSError as error:
        print(f"SKIPPED: real weights: cannot download {MODEL}: {str(error).splitlines()[0]}")
        return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="the path of libbmm.so.1")
    parser.add_argument("--ggml", help="the path of libggml-base.so")
    arguments = parser.parse_args()
    library, random = Library(arguments.library), np.random.default_rng(1)
    ggml = Ggml(arguments.ggml) if arguments.ggml else None
    if ggml is None:
        print("SKIPPED: real weights as K-quants: llama.cpp is not installed")

    sources = {}
    if model := download_model():
        sources = {name: read_bf16(model, f"model.layers.{name}.weight")[:MOST_ROWS] for name in LAYERS}
    # Uniform weights use every code of a format about equally.
    uniform = random.uniform(-1, 1, (37, 768)).astype(np.float32)
    sources["uniform weights"] = (uniform.view(np.uint32) & 0xFFFF0000).view(np.float32)

    results = [notices_planted_fault(library, random)]
    results.append(check(library, "random codes", random_gguf_layers(random, 70, 1280), random))
    for name, weights in sources.items():
        layers = itertools.chain(quantised_gguf_layers(weights, ggml), other_layers(weights))
        results.append(check(library, name, layers, random))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
