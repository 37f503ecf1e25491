"""Checks libbmm's DLPack import and export against NumPy's own capsules.

Usage: dlpack_numpy.py LIBRARY. Exits with 77, for "skipped", without NumPy 2.1 or later.
"""

import ctypes
import gc
import sys
import unittest
import weakref
from ctypes import POINTER, byref, c_char_p, c_double, c_int32, c_int64, c_void_p, py_object

try:
    import numpy as np
except ImportError:
    np = None
if np is None or np.lib.NumpyVersion(np.__version__) < "2.1.0":
    print(f"SKIPPED: {sys.executable} has no NumPy 2.1 or later")
    sys.exit(77)

INVALID_ARGUMENT, UNSUPPORTED = 1, 2
DTYPES = {
    np.uint8: 12,
    np.float32: 1,
    np.float64: 2,
    np.float16: 3,
    np.int8: 5,
    np.int32: 6,
    np.complex64: 7,
    np.complex128: 8,
    np.int64: 11,
}
# A capsule keeps the address of its name, so these must live as long as the process.
FRESH, USED = b"dltensor_versioned", b"used_dltensor_versioned"


def declare(library, name, result, *parameters):
    function = getattr(library, name)
    function.restype, function.argtypes = result, parameters
    return function


class Failure(Exception):
    def __init__(self, status):
        super().__init__(last_error().decode())
        self.status = status


def must(status):
    if status != 0:
        raise Failure(status)


def created(function, *arguments):
    handle = c_void_p()
    must(function(*arguments, byref(handle)))
    return handle


bmm = ctypes.CDLL(sys.argv.pop(1))
Out, Sizes = POINTER(c_void_p), POINTER(c_int64)
last_error = declare(bmm, "bmm_last_error", c_char_p)
context_create = declare(bmm, "bmm_context_create", c_int32, c_char_p, c_void_p, Out)
default_stream = declare(bmm, "bmm_context_default_stream", c_void_p, c_void_p)
tensor_create = declare(bmm, "bmm_tensor_create", c_int32, c_void_p, c_int32, c_int32, Sizes, Out)
from_dlpack = declare(bmm, "bmm_tensor_from_dlpack", c_int32, c_void_p, c_void_p, Out)
to_dlpack = declare(bmm, "bmm_tensor_to_dlpack", c_int32, c_void_p, Out)
tensor_dtype = declare(bmm, "bmm_tensor_dtype", c_int32, c_void_p)
tensor_data = declare(bmm, "bmm_tensor_data", c_void_p, c_void_p)
tensor_fill = declare(bmm, "bmm_tensor_fill", c_int32, c_void_p, c_void_p, c_double)
tensor_release = declare(bmm, "bmm_tensor_release", None, c_void_p)
matmul = declare(
    bmm, "bmm_matmul", c_int32, c_void_p, c_double, c_void_p, c_void_p, c_double, c_void_p, c_void_p
)
capsule_new = declare(ctypes.pythonapi, "PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
capsule_pointer = declare(ctypes.pythonapi, "PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
capsule_rename = declare(ctypes.pythonapi, "PyCapsule_SetName", ctypes.c_int, py_object, c_char_p)

context = created(context_create, b"cpu", None)
stream = default_stream(context)


class Tensor:
    """Owns a bmm_tensor, and speaks Python's side of DLPack."""

    def __init__(self, handle):
        self._as_parameter_ = handle
        weakref.finalize(self, tensor_release, handle)

    @classmethod
    def of(cls, array):
        capsule = array.__dlpack__(max_version=(1, 0))
        tensor = cls(created(from_dlpack, context, capsule_pointer(capsule, FRESH)))
        capsule_rename(capsule, USED)
        return tensor

    def __dlpack__(self, **_):
        return capsule_new(created(to_dlpack, self), FRESH, None)

    def __dlpack_device__(self):
        return 1, 0


class DLPackTest(unittest.TestCase):
    def test_every_type_and_view_goes_there_and_back_without_a_copy(self):
        for dtype, code in DTYPES.items():
            base = np.arange(24).astype(dtype).reshape(2, 3, 4)
            for array in (base, base.T, base[1:, ::-1, ::2], base[1, 2, 3, ...]):
                with self.subTest(dtype=dtype, shape=array.shape):
                    tensor = Tensor.of(array)
                    self.assertEqual(tensor_dtype(tensor), code)
                    self.assertEqual(tensor_data(tensor), array.ctypes.data)
                    back = np.from_dlpack(tensor)
                    np.testing.assert_array_equal(back, array, strict=True)
                    self.assertEqual(back.ctypes.data, array.ctypes.data)

    def test_an_empty_array_keeps_its_shape(self):
        self.assertEqual(np.from_dlpack(Tensor.of(np.zeros((2, 0, 3)))).shape, (2, 0, 3))

    def test_products_agree_with_numpy(self):
        random = np.random.default_rng(1)
        shapes = [((4,), (4,)), ((2, 3, 4), (4,)), ((4,), (2, 4, 5)), ((2, 1, 3, 4), (6, 4, 5))]
        for dtype in (np.float16, np.float32, np.float64, np.complex64):
            for shape_a, shape_b in shapes:
                with self.subTest(dtype=dtype, a=shape_a, b=shape_b):
                    a = np.flip(random.integers(-4, 5, shape_a).astype(dtype))
                    b = random.integers(-4, 5, shape_b).astype(dtype, order="F")
                    c = np.full(np.shape(a @ b), np.nan, dtype)
                    must(matmul(stream, 1, Tensor.of(a), Tensor.of(b), 0, Tensor.of(c), None))
                    np.testing.assert_array_equal(c, a @ b)

    def test_an_import_keeps_the_array_alive_until_its_last_user_is_gone(self):
        array = np.ones(3)
        alive = weakref.ref(array)
        back = np.from_dlpack(Tensor.of(array))
        del array
        gc.collect()
        self.assertIsNotNone(alive())
        del back
        self.assertIsNone(alive())

    def test_an_export_outlives_the_tensor(self):
        tensor = Tensor(created(tensor_create, stream, DTYPES[np.float32], 1, (c_int64 * 1)(1 << 20)))
        must(tensor_fill(stream, tensor, 2))
        array = np.from_dlpack(tensor)
        del tensor
        self.assertEqual(array.sum(), 2 << 20)

    def test_read_only_survives_both_ways(self):
        tensor = Tensor.of(np.broadcast_to(np.float32(1), (1,)))
        self.assertEqual(tensor_fill(stream, tensor, 0), INVALID_ARGUMENT)
        self.assertIn(b"read-only", last_error())
        self.assertFalse(np.from_dlpack(tensor).flags.writeable)

    def test_a_refused_import_is_left_to_numpy(self):
        for dtype in (np.uint16, np.int16, np.bool_):
            array = np.ones(3, dtype)
            references = sys.getrefcount(array)
            with self.assertRaises(Failure) as caught:
                Tensor.of(array)
            self.assertEqual(caught.exception.status, UNSUPPORTED)
            self.assertEqual(sys.getrefcount(array), references)


if __name__ == "__main__":
    unittest.main()
