"""The norm of a shifted difference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mathops import pairwise_distance


@pytest.mark.parametrize("p", [0, 1, 2, 3, 2.5, 7, np.inf, -np.inf, -1])
@pytest.mark.parametrize("d", [1, 5, 37])
def test_is_the_norm_of_the_shifted_difference(target, rng, p, d):
    x, y = rng.standard_normal((2, 19, d))
    y[0] = x[0]
    expected = np.linalg.norm(x - y + 1e-3, p, axis=-1)
    assert_allclose(pairwise_distance(x, y, p, 1e-3), expected, rtol=1e-13)


def test_shapes():
    assert pairwise_distance(np.ones((4, 1, 3)), np.ones((2, 3)), keepdim=True).shape == (
        4,
        2,
        1,
    )
    assert pairwise_distance([3, 4], [0, 0], keepdim=True).shape == (1,)
    assert pairwise_distance([3, 4], [0], epsilon=0) == 5
    assert isinstance(pairwise_distance([3, 4], 0), np.float64)


def test_extreme_scales():
    assert_allclose(pairwise_distance([3e200, 0], [0, 4e200]), 5e200, rtol=1e-15)
    assert_allclose(pairwise_distance([1.0] * 4, [1.0] * 4, epsilon=1e-200), 2e-200, rtol=1e-15)
