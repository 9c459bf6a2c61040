"""The bounds on angles, which must put nearly parallel rows in order to their last digits."""

import numpy as np
import pytest
from search_checks import check_each_pair_as_a_radius, check_search, probe

from mathops._pairs.tree.producer import KdTree

FLOATS = [np.float32, np.float64]
WAYS = [("fused tree", 3), ("tree", 9), ("fused tree", 20), ("finest screen", 8), ("screen", 70)]
WAYS += [("brute force", 5), ("brute force", 70)]


def nearly_parallel(rng, count, width, dtype):
    """Rows of any length in two directions, which differ by anything from one rounding up."""
    noise = np.finfo(dtype).eps ** rng.random((count, 1)) ** 0.3
    rows = rng.standard_normal((2, width))[np.arange(count) % 2]
    rows += noise * rng.standard_normal((count, width))
    return (rows * rng.lognormal(0, 3, (count, 1))).astype(dtype)


def with_fill_values(rng, count, width, dtype):
    """The squared norms overflow or not, and the squared chords underflow or not."""
    rows = rng.standard_normal((count, width))
    rows[::3, 0] = np.finfo(dtype).max ** rng.uniform(0.3, 0.6, count // 3)
    return rows.astype(dtype)


def whole_multiples(rng, count, width, dtype):
    """Parallel integers are at exactly 0, although their unit vectors differ."""
    rows = rng.integers(-2, 3, (2, width))[np.arange(count) % 2] * rng.integers(1, 99, (count, 1))
    rows[::3, 0] += 1
    return rows.astype(dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("make", [nearly_parallel, with_fill_values, whole_multiples])
@pytest.mark.parametrize("metric", ["cosine", "weighted cosine", "correlation"])
@pytest.mark.parametrize("way, width", WAYS)
def test_bounds_hold(target, fast_forms, only, rng, way, width, metric, make, dtype):
    only(way)
    X, options = make(rng, 30, width, dtype), {"metric": metric}
    if metric == "weighted cosine":
        options = {"metric": "cosine", "w": 0.5 + rng.random(width)}
    check_each_pair_as_a_radius(X, **options)
    check_search(make(rng, 120, width, dtype), None, 4, **options)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_a_tree_tells_nearly_parallel_rows_apart(rng, metric, dtype):
    X = rng.standard_normal((20_000, 4))
    usual = probe(KdTree, X.astype(dtype), metric=metric).sum()
    X[:10_000] = [1, 2, 3, 5] + 100 * np.finfo(dtype).eps * X[:10_000]
    assert probe(KdTree, X.astype(dtype), metric=metric).sum() < 2 * usual
