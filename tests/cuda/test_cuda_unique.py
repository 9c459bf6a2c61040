"""`unique` on the GPU path, against NumPy."""

import itertools

import numpy as np
import pytest
from grouping.test_unique import draw, reference
from numpy.testing import assert_array_equal

from mathops import unique

TYPES = ["?", "i1", "u2", "i4", "u8", "i8", "f2", "f4", "f8", "c8", "c16", ">f4"]
OPTIONS = list(itertools.product([True, False], repeat=2))


def check(x, axis=None, equal_nan=True, is_sorted=True):
    options = {"axis": axis, "equal_nan": equal_nan, "sorted": is_sorted, "device": "cuda"}
    values, *found = unique(x, True, True, True, **options)
    expected = reference(x, axis, equal_nan, is_sorted)
    for actual, wanted in zip(found, expected, strict=True):
        assert_array_equal(actual, wanted, strict=True)
    assert_array_equal(values, np.take(x, expected[0], axis), strict=True)
    alone, counts = unique(x, return_counts=True, **options)
    assert_array_equal(alone, values, strict=True)
    assert_array_equal(counts, expected[2], strict=True)


@pytest.mark.parametrize("dtype", TYPES)
def test_items(rng, simulated, dtype):
    for equal_nan, is_sorted in OPTIONS:
        check(draw(rng, dtype, (3, 9 if simulated else 999), 7), None, equal_nan, is_sorted)


@pytest.mark.parametrize("dtype", ["?", "i4", "f4", "c16"])
@pytest.mark.parametrize("axis", [0, -1])
def test_slices(rng, dtype, axis):
    for equal_nan, is_sorted in OPTIONS:
        x = draw(rng, dtype, (6, 2, 2), 2)[rng.integers(0, 6, 11)]
        check(np.moveaxis(x, 0, axis), axis, equal_nan, is_sorted)


def test_wide_rows(rng):
    x = np.zeros((7, 21), np.float32)
    x[np.arange(7), [20, 3, 20, 0, 19, 3, 20]] = 1, -1, 2, np.nan, 1, -1, 1
    check(x, 0)


def test_signed_zeros_subnormals_and_nans():
    x = np.float32([np.nan, -0.0, 1e-45, -np.nan, 0, -1e-45])
    values, counts = unique(x, return_counts=True, device="cuda")
    assert values.tobytes() == x[[5, 1, 2, 0]].tobytes()
    assert counts.tolist() == [1, 2, 1, 2]


@pytest.mark.parametrize(("shape", "axis"), [((), None), (0, None), ((0, 3), 0), ((3, 0), 0)])
def test_empty_and_scalar(shape, axis):
    found = unique(np.ones(shape), True, True, True, axis, device="cuda")
    for actual, wanted in zip(found, unique(np.ones(shape), True, True, True, axis), strict=True):
        assert_array_equal(actual, wanted, strict=True)


def test_resident(cupy):
    x = cupy.asarray([30, 10, 30, 20])
    found = unique(x, True, True, True, sorted=False, index_dtype=np.int32)
    assert all(isinstance(array, cupy.ndarray) for array in found)
    assert [array.dtype for array in found[1:]] == [np.int32] * 3
    lists = [cupy.asnumpy(array).tolist() for array in found]
    assert lists == [[30, 10, 20], [0, 1, 3], [0, 1, 0, 2], [2, 1, 1]]
    assert cupy.asnumpy(unique(x)).tolist() == [10, 20, 30]
    assert cupy.asnumpy(x).tolist() == [30, 10, 30, 20]


@pytest.mark.parametrize("x", [["a"], np.zeros(1, "M8[s]"), np.ma.array([1], mask=[1])])
def test_what_the_gpu_path_lacks(x):
    with pytest.raises(TypeError, match="not supported on a GPU"):
        unique(x, device="cuda")


@pytest.mark.parametrize("dtype", ["i8", "f4"])
def test_large(real_gpu, rng, dtype):
    check(draw(rng, dtype, 5_000_003, 1_000_000), is_sorted=dtype == "i8")
