"""Stores a layer in each format, and says what its weights then are, by gguf's decoders or by the formula."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from gguf import quants
from gguf.constants import GGML_QUANT_SIZES, GGMLQuantizationType
from library import BF16, DENSE, E2M1, E4M3, E8M0, GGUF, U4, Array, Coded, Stored

GGUF_TYPES = [
    GGMLQuantizationType[name]
    for name in ("Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K", "MXFP4")
]
# The values of each format's codes without a sign, in order.
E2M1_VALUES = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
E4M3_VALUES = np.array(
    [(code % 8 + 8 * (code >= 8)) * 2.0 ** (max(code // 8, 1) - 10) for code in range(127)]
)


class Layer(NamedTuple):
    format: str
    stored: Stored
    weights: Array  # [n, k], rounded once to f32
    may_round_a: bool = True


def gguf_layer(kind: GGMLQuantizationType, data: Array) -> Layer:
    return Layer(kind.name, Stored(GGUF + kind.value, data), quants.dequantize(data, kind))


def random_gguf_layers(random: np.random.Generator, n: int, k: int) -> Iterator[Layer]:
    """Any bytes at all, but for scales that are not finite or whose products would leave f32's range."""
    for kind in GGUF_TYPES:
        terms, size = GGML_QUANT_SIZES[kind]
        blocks = random.integers(0, 256, (n * k // terms, size), np.uint8)
        while True:
            with np.errstate(all="ignore"):
                largest = np.abs(quants.dequantize(blocks, kind)).max(axis=1)
            wild = ~((largest > 2.0**-60) & (largest < 2.0**60))
            if not wild.any():
                break
            blocks[wild] = random.integers(0, 256, (wild.sum(), size), np.uint8)
        yield gguf_layer(kind, blocks.reshape(n, -1))


class Ggml:
    """llama.cpp's own quantiser; the gguf package cannot encode the K-quants."""

    def __init__(self, path: str) -> None:
        self._quantise = ctypes.CDLL(path).ggml_quantize_chunk
        self._quantise.restype = ctypes.c_size_t
        self._quantise.argtypes = [
            ctypes.c_int,
            *[ctypes.c_void_p] * 2,
            *[ctypes.c_int64] * 3,
            ctypes.c_void_p,
        ]

    def quantise(self, weights: Array, kind: GGMLQuantizationType) -> Array:
        (n, k), (terms, size) = weights.shape, GGML_QUANT_SIZES[kind]
        source, data = np.ascontiguousarray(weights, np.float32), np.empty((n, k // terms * size), np.uint8)
        written = self._quantise(kind.value, source.ctypes.data, data.ctypes.data, 0, n, k, None)
        if written != data.nbytes:
            raise RuntimeError(f"ggml wrote {written} bytes of {kind.name}, not {data.nbytes}")
        return data


def quantised_gguf_layers(weights: Array, ggml: Ggml | None) -> Iterator[Layer]:
    for kind in GGUF_TYPES:
        if weights.shape[1] % GGML_QUANT_SIZES[kind][0] != 0:
            continue
        if not kind.name.endswith("_K"):
            yield gguf_layer(kind, quants.quantize(weights, kind))
        elif ggml is not None:
            yield gguf_layer(kind, ggml.quantise(weights, kind))


def per_block(reduce: np.ufunc, values: Array, block: tuple[int, int]) -> Array:
    for axis, size in enumerate(block):
        values = reduce.reduceat(values, np.arange(0, values.shape[axis], size), axis)
    return values


def spread(values: Array, block: tuple[int, int], like: Array) -> Array:
    rows, columns = (np.arange(extent) // size for extent, size in zip(like.shape, block))
    return np.asarray(values[rows][:, columns], np.float64)


def nearest(values: Array, table: Array) -> tuple[Array, Array]:
    """The codes, with the sign in the bit above the table's, and their values."""
    codes = np.searchsorted((table[1:] + table[:-1]) / 2, np.abs(values))
    sign_bit = 1 << (len(table) - 1).bit_length()
    return (codes + sign_bit * np.signbit(values)).astype(np.uint8), np.copysign(table[codes], values)


def in_nibbles(codes: Array) -> Array:
    return np.asarray(codes[:, 0::2] + 16 * codes[:, 1::2], np.uint8)


def integer_layer(
    name: str, weights: Array, bits: int, group: int, scale_type: type, zero_type: type | None
) -> Layer:
    """Symmetric without a type of zero point. One of a floating type is fractional."""
    block, top = (1, group), 2**bits - 1
    low, high = per_block(np.minimum, weights, block), per_block(np.maximum, weights, block)
    zero = None
    if zero_type is None:
        scale = (np.maximum(-low, high) / (top // 2)).astype(scale_type)
        centre = np.full_like(weights, 8 if bits == 4 else 0)
    else:
        scale = ((np.maximum(high, 0) - np.minimum(low, 0)) / top).astype(scale_type)
        exact = np.maximum(-low, 0) / scale
        zero = (exact if np.issubdtype(zero_type, np.floating) else exact.round().clip(0, top)).astype(
            zero_type
        )
        centre = spread(zero, block, weights)
    steps, is_signed = spread(scale, block, weights), bits == 8 and zero is None
    codes = (weights / steps + centre).round().clip(*((-127, 127) if is_signed else (0, top)))
    data = in_nibbles(codes) if bits == 4 else codes.astype(np.int8 if is_signed else np.uint8)
    stored = Stored(U4 if bits == 4 else DENSE, data, block, scale, zero)
    return Layer(name, stored, (steps * (codes - centre)).astype(np.float32))


def fp4_layer(name: str, weights: Array, group: int, scale: Coded, scales: Array) -> Layer:
    steps = spread(scales, (1, group), weights)
    codes, values = nearest(weights / steps, E2M1_VALUES)
    return Layer(
        name, Stored(E2M1, in_nibbles(codes), (1, group), scale), (steps * values).astype(np.float32)
    )


def other_layers(weights: Array) -> Iterator[Layer]:
    """`weights` are f32 that bf16 holds."""
    k = weights.shape[1]
    halves = Coded((weights.view(np.uint32) >> 16).astype(np.uint16), BF16)
    yield Layer("f32", Stored(DENSE, weights), weights, False)
    yield Layer("bf16", Stored(DENSE, halves), weights, False)
    yield Layer(
        "f16", Stored(DENSE, weights.astype(np.float16)), weights.astype(np.float16).astype(np.float32), False
    )

    yield integer_layer("i8 by channel", weights, 8, k, np.float32, None)
    yield integer_layer("u8 with zero points", weights, 8, 64, np.float16, np.uint8)
    yield integer_layer("u4", weights, 4, 32, np.float16, None)
    yield integer_layer("u4 with zero points", weights, 4, 128, np.float16, np.uint8)
    yield integer_layer("u4 with fractional zero points", weights, 4, 16, np.float32, np.float16)

    exponents = np.floor(np.log2(per_block(np.maximum, np.abs(weights), (1, 32)))) - 2
    yield fp4_layer(
        "MXFP4 in pairs", weights, 32, Coded((exponents + 127).astype(np.uint8), E8M0), 2.0**exponents
    )
    # NVFP4's factor for the whole tensor is the caller's alpha.
    normalised = weights * (6 * 448 / np.abs(weights).max())
    codes, scales = nearest(per_block(np.maximum, np.abs(normalised), (1, 16)) / 6, E4M3_VALUES)
    yield fp4_layer("NVFP4", normalised, 16, Coded(codes, E4M3), scales)

    tile = (128, 128)
    scale = per_block(np.maximum, np.abs(weights), tile) / 448
    steps = spread(scale, tile, weights)
    codes, values = nearest(weights / steps, E4M3_VALUES)
    yield Layer(
        "e4m3 in tiles", Stored(DENSE, Coded(codes, E4M3), tile, scale), (steps * values).astype(np.float32)
    )
