"""Roots and quotients that are refined from estimates, against those of the divider."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_array_max_ulp

import mathops

pytestmark = pytest.mark.usefixtures("target")


def from_origin(rows, metric):
    return mathops.rowdist(rows, np.zeros_like(rows), metric)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_roots_are_correctly_rounded_at_every_scale(dtype, rng):
    exponents = np.arange(np.finfo(dtype).minexp // 2 + 30, np.finfo(dtype).maxexp // 2 - 2)
    rows = np.ldexp(1 + rng.random((len(exponents) * 67, 2)), np.repeat(exponents, 67)[:, None])
    rows = rows.astype(dtype)
    assert_array_equal(from_origin(rows, "euclidean"), np.sqrt(from_origin(rows, "sqeuclidean")))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_roots_next_to_a_midpoint_are_correctly_rounded(dtype):
    # The root of 1 + n eps, for a small odd n, is just below the middle between two numbers.
    gaps = np.sqrt(np.arange(2001) * np.finfo(dtype).eps)
    rows = np.column_stack([np.ones(len(gaps)), gaps]).astype(dtype)
    assert_array_equal(from_origin(rows, "euclidean"), np.sqrt(from_origin(rows, "sqeuclidean")))


def test_canberra_shares_are_exact_where_they_can_be(rng):
    gaps, sizes = rng.integers(0, 2**20, 2000) / 2**20, rng.integers(1, 2**20, 2000)
    sizes = np.ldexp(sizes, rng.integers(-1050, 900, 2000))
    first, second = sizes * (1 + gaps), sizes * (1 - gaps)
    assert_array_equal(mathops.rowdist(first[:, None], second[:, None], "canberra"), gaps)


def test_a_canberra_share_does_not_depend_on_tiny_rows_beside_it(rng):
    first, second = rng.random((2, 2000, 1))
    alone = mathops.rowdist(first, second, "canberra")
    assert_array_max_ulp(alone, (abs(first - second) / (first + second))[:, 0], 1)
    first[::4], second[::4] = 5e-324, 0
    alone[::4] = 1
    assert_array_equal(mathops.rowdist(first, second, "canberra"), alone)
