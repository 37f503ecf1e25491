"""The few calls of libbmm that the check of weights needs, on NumPy arrays and the CPU."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ctypes import POINTER, byref, c_char_p, c_double, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

DENSE, U4, E2M1, GGUF = 0, 1, 2, 256
FULL, INT16, INT8 = 1, 4, 5
BF16, E4M3, E8M0 = 4, 9, 13
TYPES = {"float32": 1, "float64": 2, "float16": 3, "int8": 5, "uint8": 12}


@dataclass(frozen=True)
class Coded:
    """Elements of a type that NumPy lacks, as unsigned integers."""

    codes: Array
    dtype: int


@dataclass(frozen=True)
class Stored:
    """The arguments of bmm_tensor_pack."""

    format: int
    data: Array | Coded
    block: tuple[int, int] = (0, 0)
    scale: Array | Coded | None = None
    zero: Array | None = None


class PackOptions(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("format", c_int32),
        ("flags", c_uint32),
        ("k", c_int64),
        ("block", c_int64 * 2),
        ("scale", c_void_p),
        ("zero", c_void_p),
    ]


class MatmulOptions(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("kernel", c_char_p),
        ("split_k", c_int64),
        ("precision", c_int32),
        ("defaults", c_int32 * 25),
    ]


class Library:
    def __init__(self, path: str) -> None:
        self._calls = ctypes.CDLL(path)
        self._calls.bmm_last_error.restype = self._calls.bmm_last_kernel.restype = c_char_p
        self._calls.bmm_context_default_stream.restype = c_void_p
        self._calls.bmm_tensor_shape.restype = POINTER(c_int64)
        self._context = c_void_p()
        self._must(self._calls.bmm_context_create(b"cpu", None, byref(self._context)))
        self._stream = c_void_p(self._calls.bmm_context_default_stream(self._context))

    def _must(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self._calls.bmm_last_error().decode())

    def _wrap(self, stack: ExitStack, source: Array | Coded | None) -> c_void_p:
        tensor = c_void_p()
        if source is None:
            return tensor
        if isinstance(source, Coded):
            array, dtype = source.codes, source.dtype
        else:
            array, dtype = source, TYPES[source.dtype.name]
        extents = c_int64 * array.ndim
        shape, strides = extents(*array.shape), extents(*(step // array.itemsize for step in array.strides))
        data = c_void_p(array.ctypes.data)
        self._must(
            self._calls.bmm_tensor_wrap(self._context, data, dtype, array.ndim, shape, strides, byref(tensor))
        )
        stack.callback(self._calls.bmm_tensor_release, tensor)
        return tensor

    @contextmanager
    def pack(self, stored: Stored) -> Iterator[c_void_p]:
        packed = c_void_p()
        with ExitStack() as stack:
            options = PackOptions(ctypes.sizeof(PackOptions), stored.format, block=stored.block)
            options.scale, options.zero = self._wrap(stack, stored.scale), self._wrap(stack, stored.zero)
            data = self._wrap(stack, stored.data)
            self._must(self._calls.bmm_tensor_pack(self._stream, data, byref(options), byref(packed)))
        try:
            yield packed
        finally:
            self._calls.bmm_tensor_release(packed)

    def decode(self, packed: c_void_p) -> Array:
        """In f32, and in the checkpoint's order: [n, k]."""
        k, n = self._calls.bmm_tensor_shape(packed)[:2]
        weights = np.full((n, k), np.nan, np.float32)
        with ExitStack() as stack:
            self._must(self._calls.bmm_tensor_copy(self._stream, self._wrap(stack, weights.T), packed))
        return weights

    def multiply(self, x: Array, packed: c_void_p, precision: int) -> Array:
        y = np.full((len(x), self._calls.bmm_tensor_shape(packed)[1]), np.nan, np.float32)
        options = MatmulOptions(ctypes.sizeof(MatmulOptions), precision=precision)
        with ExitStack() as stack:
            a, c = self._wrap(stack, x), self._wrap(stack, y)
            self._must(
                self._calls.bmm_matmul(self._stream, c_double(1), a, packed, c_double(0), c, byref(options))
            )
        return y

    def last_kernel(self) -> str:
        return str(self._calls.bmm_last_kernel().decode())
