"""The sort that groups queries, orders rankings and puts sparse entries in order."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mathops._grouping import choose, permute, radix

SIZE = 300_000
PATTERNS = {
    "any bits": lambda rng: rng.integers(-(2**63), 2**63, SIZE),
    "normal": lambda rng: rng.normal(size=SIZE),
    "few": lambda rng: rng.integers(0, 3, SIZE).astype(np.uint8),
    "equal": lambda rng: np.zeros(SIZE, np.float32),
    "rising": lambda rng: np.arange(SIZE),
    "falling": lambda rng: np.arange(SIZE)[::-1],
    "sorted halves": lambda rng: np.arange(SIZE) % 2**17,
    "powers": lambda rng: 2 ** rng.integers(0, 64, SIZE).astype(np.uint64),
    "outliers": lambda rng: np.concatenate([2 ** np.arange(63), rng.integers(0, 99, SIZE - 63)]),
    "signs": lambda rng: rng.choice([-np.inf, -1, -5e-324, -0.0, 0.0, 5e-324, np.inf], SIZE),
}


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_is_a_stable_sort(pattern, threads, rng):
    numbers = PATTERNS[pattern](rng)
    offsets = np.append(np.cumsum([0, *range(70), 0, 1500, 20_000]), SIZE)
    right = np.lexsort([numbers, np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))])
    order = radix.order_of(numbers, offsets, threads)
    assert_array_equal(order[:, 1], right)
    assert_array_equal(permute.take_rows(numbers, order[:, 1], threads), numbers[right])


@pytest.mark.parametrize("size", [1, 2, 1024, 1025, 8193, 8194, 50_000])
def test_finds_runs(size, rng):
    numbers = np.sort(rng.integers(0, size, size))
    right = np.append(np.unique(numbers, return_index=True)[1], size)
    assert_array_equal(choose.find_runs(numbers, 3), right)
    assert choose.find_runs(np.append(numbers, -1), 3) is None
