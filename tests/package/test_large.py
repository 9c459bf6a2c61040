"""Results of more than 2^31 entries. They need about 10 GB, so `make test-large` asks for them."""

import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mathops

pytestmark = pytest.mark.skipif("MATHOPS_TEST_LARGE" not in os.environ, reason="not asked for")


def test_condensed(rng):
    x = rng.integers(0, 2000, 66_000).astype(np.float32)
    distances = mathops.pdist(x[:, None])
    assert len(distances) > 2**31
    positions = np.r_[
        rng.integers(0, len(distances), 10**6), 2**31 - 9 : 2**31 + 9, len(distances) - 1
    ]
    i, j = mathops.condensed_pair(len(x), positions)
    assert_array_equal(distances[positions], abs(x[i] - x[j]))


def test_matrix(rng):
    x = rng.integers(0, 2000, 47_000).astype(np.float32)
    distances = mathops.cdist(x[:, None], x[:, None])
    assert distances.size > 2**31
    assert_array_equal(distances[::-997], abs(x[::-997, None] - x))


def test_isclose():
    x = np.arange(47_000, dtype=np.float32)
    is_close = mathops.isclose(x[:, None], x, rtol=0)
    assert is_close.size > 2**31
    assert is_close.diagonal().all()
    assert np.count_nonzero(is_close) == len(x)
