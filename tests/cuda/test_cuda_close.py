"""Closeness on the GPU path, against NumPy and the CPU's report."""

import dataclasses

import numpy as np
import pytest
import scipy.sparse as sp
from close.test_close import near_bound
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from mathops import Mismatch, allclose, isclose, mismatch

SPECIAL = np.array([0.0, -0.0, 1.0, inf, -inf, nan])


def check(a, b, expected=None, **options):
    if expected is None:
        expected = np.isclose(a, b, **options)
    assert_array_equal(isclose(a, b, device="cuda", **options), expected, strict=True)
    assert allclose(a, b, device="cuda", **options) is bool(np.all(expected))
    report, on_cpu = mismatch(a, b, device="cuda", **options), mismatch(a, b, **options)
    assert_equal(dataclasses.astuple(report)[:-1], dataclasses.astuple(on_cpu)[:-1])
    # The CPU may round a Python number b to float32 before dividing by it.
    assert_allclose(report.max_rel, on_cpu.max_rel, rtol=2.0**-24 if type(b) is float else 0)


@pytest.mark.parametrize("dtype", ["f4", "c16", "u1"])
def test_one_mismatch_at_any_place(simulated, dtype):
    for size in 1, 17, 71 if simulated else 40_000_003:
        b = np.full(size, 3, dtype)
        assert allclose(b, b, device="cuda")
        for at in {0, size // 2, size - 1}:
            a = b.copy()
            a[at] = 6
            assert not allclose(a, b, device="cuda")
            assert np.flatnonzero(~isclose(a, b, device="cuda")).tolist() == [at]
            assert mismatch(a, b, device="cuda") == Mismatch(1, size, (at,), 3, 1)


@pytest.mark.parametrize(
    ("a_type", "b_type", "tolerance_type"),
    [
        ("f4", "f4", float),
        ("f8", "f8", float),
        ("f2", "f2", float),
        ("f8", "f4", float),
        ("f4", "f4", np.float64),
        ("f4", float, float),
    ],
)
def test_the_boundary_is_numpys(rng, a_type, b_type, tolerance_type):
    b = 1.2345 if b_type is float else rng.standard_normal(600).astype(b_type)
    a = near_bound(rng, b, a_type, 0.7, 0.1)[:150]
    b = b if b_type is float else b[:150]
    check(a, b, rtol=tolerance_type(0.7), atol=tolerance_type(0.1))


@pytest.mark.parametrize("equal_nan", [False, True])
@pytest.mark.parametrize("dtype", ["f2", "f4", "c8"])
def test_special_values(dtype, equal_nan):
    values = SPECIAL.astype(dtype)
    if dtype == "c8":
        values = np.append(values, np.array([complex(0, nan), complex(1, inf), 1 + 1e-7j], dtype))
    check(values[:, np.newaxis], values, equal_nan=equal_nan)


def test_nothing_overflows_or_wraps():
    check(np.array([1.7e308]), np.array([-1.7e308]), np.array([False]), rtol=1.5)
    check(np.float32([3e38]), np.float32([-3e38]), np.array([True]), rtol=2.5)
    check(np.float32([3e38]), 1e39, np.array([True]), rtol=0.8)
    exact = {"rtol": 0, "atol": 2}
    check(np.array([2**60 + 3, 2**60 + 2]), 2**60, np.array([False, True]), **exact)
    check(np.uint64([2**64 - 1, 1]), np.int64([-1, -1]), np.array([False, True]), **exact)
    check(np.float32([1e-45, 0]), np.float32([0, 0]), np.array([False, True]), rtol=0, atol=0)


def test_broadcasting_and_layouts(rng):
    a, b = rng.integers(0, 3, (3, 1, 5)).astype(">f4"), rng.integers(0, 3, (5, 4)).T[::-1]
    check(a, b, atol=rng.random((4, 1)) * 2)
    check(a > 0, True)
    check(np.empty((0, 3)), np.ones(3))
    check(1.0, 1.0)


def test_masks_are_honoured():
    a = np.ma.array([1.0, 5, 3], mask=[0, 1, 0])
    assert allclose(a, [1, 2, 3], device="cuda")
    assert isclose(a, [1, 2, 4], device="cuda").tolist() == [True, None, False]
    assert mismatch(a, [1, 2, 4], device="cuda").worst_index == (2,)


def test_resident(cupy):
    a, b = cupy.asarray([[1.0, 2], [3, 4]]), cupy.asarray([1.0, 4])
    found = isclose(a, b, atol=cupy.asarray([0.0, 2]))
    assert isinstance(found, cupy.ndarray)
    assert cupy.asnumpy(found).tolist() == [[True, True], [False, True]]
    assert allclose(a, a) is True
    assert allclose(a, np.float64(1)) is False
    assert mismatch(a.T, b).worst_index == (1, 0)
    with pytest.raises(ValueError, match="one device"):
        allclose(a, b, atol=np.zeros(2))


def test_what_the_gpu_path_lacks():
    for function in allclose, mismatch:
        with pytest.raises(TypeError, match="dense"):
            function(sp.eye_array(2), 0, device="cuda")
    with pytest.raises(TypeError, match="not supported on a GPU"):
        allclose(np.ones(2, np.longdouble), 1, device="cuda")
