"""NumPy arrays through ctypes and DLPack, with no copies. Needs NumPy 2.1 or later, and libbmm.so.1."""

from __future__ import annotations

import ctypes
import weakref
from ctypes import POINTER, c_char_p, c_double, c_int, c_int32, c_int64, c_uint32, c_void_p, py_object
from typing import Any

import numpy as np
from numpy.typing import NDArray

BMM_F32 = 1
# A capsule keeps the address of its name, so these must stay alive.
FRESH, USED = b"dltensor_versioned", b"used_dltensor_versioned"


class BmmError(Exception):
    """A failed call, with libbmm's message."""


class ManagedTensor(ctypes.Structure):
    """The start of DLPack's DLManagedTensorVersioned."""

    _fields_ = (
        ("version", c_uint32 * 2),
        ("manager", c_void_p),
        ("deleter", ctypes.CFUNCTYPE(None, c_void_p)),
    )


def declare(library: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> Any:
    function = library[name]
    function.restype, function.argtypes = result, arguments
    return function


bmm, python, out = ctypes.CDLL("libbmm.so.1"), ctypes.pythonapi, POINTER(c_void_p)
last_error = declare(bmm, "bmm_last_error", c_char_p)
context_create = declare(bmm, "bmm_context_create", c_int32, c_char_p, c_void_p, out)
default_stream = declare(bmm, "bmm_context_default_stream", c_void_p, c_void_p)
tensor_create = declare(bmm, "bmm_tensor_create", c_int32, c_void_p, c_int32, c_int32, POINTER(c_int64), out)
from_dlpack = declare(bmm, "bmm_tensor_from_dlpack", c_int32, c_void_p, c_void_p, out)
to_dlpack = declare(bmm, "bmm_tensor_to_dlpack", c_int32, c_void_p, out)
tensor_release = declare(bmm, "bmm_tensor_release", None, c_void_p)
bmm_matmul = declare(
    bmm, "bmm_matmul", c_int32, c_void_p, c_double, c_void_p, c_void_p, c_double, c_void_p, c_void_p
)
capsule_new = declare(python, "PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
capsule_pointer = declare(python, "PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
capsule_rename = declare(python, "PyCapsule_SetName", c_int, py_object, c_char_p)
capsule_is_named = declare(python, "PyCapsule_IsValid", c_int, py_object, c_char_p)


def check(status: int) -> None:
    if status != 0:
        raise BmmError(last_error().decode(errors="replace"))


def create(function: Any, *arguments: Any) -> c_void_p:
    """Calls a function whose last argument receives a new handle."""
    handle = c_void_p()
    check(function(*arguments, ctypes.byref(handle)))
    return handle


context = create(context_create, b"cpu", None)
stream = default_stream(context)


class Export:
    """One capsule, in the form that np.from_dlpack takes."""

    def __init__(self, capsule: Any) -> None:
        self.capsule = capsule

    def __dlpack__(self, **_: Any) -> Any:
        return self.capsule


class Tensor:
    """Owns a bmm_tensor."""

    def __init__(self, handle: c_void_p) -> None:
        self.handle = handle
        weakref.finalize(self, tensor_release, handle)

    @staticmethod
    def zeros(*shape: int) -> Tensor:
        return Tensor(create(tensor_create, stream, BMM_F32, len(shape), (c_int64 * len(shape))(*shape)))

    @staticmethod
    def of(array: NDArray[Any]) -> Tensor:
        """Views the array, with its strides, and keeps it alive."""
        capsule = array.__dlpack__(max_version=(1, 0))
        tensor = Tensor(create(from_dlpack, context, capsule_pointer(capsule, FRESH)))
        capsule_rename(capsule, USED)  # libbmm calls the deleter now, so the capsule must not
        return tensor

    def numpy(self) -> NDArray[Any]:
        """Views the tensor, and keeps its storage alive."""
        managed = create(to_dlpack, self.handle)
        capsule = capsule_new(managed, FRESH, None)
        try:
            return np.from_dlpack(Export(capsule))
        finally:
            if capsule_is_named(capsule, FRESH):  # NumPy refused it
                ctypes.cast(managed, POINTER(ManagedTensor)).contents.deleter(managed)


def matmul(a: NDArray[Any], b: NDArray[Any], c: Tensor) -> None:
    left, right = Tensor.of(a), Tensor.of(b)
    check(bmm_matmul(stream, 1, left.handle, right.handle, 0, c.handle, None))


def main() -> None:
    random = np.random.default_rng(1)
    a = random.integers(-8, 8, (5, 1, 12, 16)).astype(np.float32)[..., ::-2, :]
    b = random.integers(-8, 8, (3, 7, 16)).astype(np.float16).swapaxes(1, 2)

    # Into libbmm's memory, which NumPy then views.
    c = Tensor.zeros(5, 3, 6, 7)
    matmul(a, b, c)
    result = c.numpy()
    del c
    np.testing.assert_array_equal(result, a @ b)

    # Into every other column of NumPy's memory.
    wide = np.zeros((5, 3, 6, 14), np.float32)
    matmul(a, b, Tensor.of(wide[..., ::2]))
    np.testing.assert_array_equal(wide[..., ::2], result)
    np.testing.assert_array_equal(wide[..., 1::2], 0)

    result.flags.writeable = False
    with np.testing.assert_raises_regex(BmmError, "read-only"):
        matmul(a, b, Tensor.of(result))
    print(f"{a.shape} f32 @ {b.shape} f16, strided and broadcast: the same as NumPy {np.__version__}")


if __name__ == "__main__":
    main()
