"""The threaded passes over memory, against NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mathops._base.byte_passes import are_equal_integers, copy_numbers, count_masked, join_masks

LAYOUTS = [np.asarray, np.asfortranarray, lambda x: x.repeat(2, axis=1)[:, ::2]]
SHAPES = [(0, 3), (5, 3), (257, 1001)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("first", LAYOUTS)
@pytest.mark.parametrize("second", LAYOUTS)
def test_passes(eager_threads, rng, shape, first, second):
    numbers = rng.integers(0, 9, shape)
    copy = copy_numbers(first(numbers), 3)
    assert_array_equal(copy, numbers, strict=True)
    assert not np.shares_memory(copy, numbers)
    assert are_equal_integers(copy, second(numbers), 3)
    assert are_equal_integers(copy, second(numbers.astype(np.int32)), 3)
    assert not are_equal_integers(copy, numbers[:, 1:].copy(), 3)
    copy[-1:, -1] += 1
    assert are_equal_integers(copy, second(numbers), 3) == (copy.size == 0)

    joint = join_masks(first(numbers < 2), second(numbers % 3 == 0), 3)
    assert_array_equal(joint, (numbers < 2) | (numbers % 3 == 0), strict=True)
    assert count_masked(second(joint), 3) == joint.sum()
