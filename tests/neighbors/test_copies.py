"""Searches that leave out surplus copies, against every pair's distance."""

import numpy as np
import pytest
from reference import params_for
from search_checks import check_search

from mathops import kneighbors
from mathops._pairs import choose, copies
from mathops._pairs.brute import producer as blocks
from mathops._pairs.screen import producer as screen


@pytest.fixture
def searched(monkeypatch):
    """Look for copies in any search, and collect the sizes that the blocks then get."""
    seen, nearest = [], blocks.nearest

    def record(search, *results):
        seen.append((search.pairs.count_a, search.pairs.count_b))
        nearest(search, *results)

    monkeypatch.setattr(blocks, "nearest", record)
    monkeypatch.setattr(choose, "NOMINATORS", [screen])
    monkeypatch.setattr(copies, "FEWEST_QUERIES", 0)
    monkeypatch.setattr(copies, "FEWEST_PAIRS", 0)
    return seen


@pytest.mark.parametrize("k", [1, 4])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock", "mahalanobis"])
def test_only_the_first_copies_are_searched(searched, eager_threads, rng, metric, k):
    X = rng.standard_normal((150, 11)).astype(np.float32)
    X[10:40], X[50:70], X[80:100], X[0] = X[10], 0, np.nan, 2 * X[10]
    X, needed = rng.permutation(X), 80 + 3 * (k + 1)
    params = params_for(metric, rng, 11)
    check_search(X, None, k, metric=metric, workers=3, **params)
    check_search(X[:60] * 1.01, X, k, metric=metric, **params)
    assert searched == [(needed, needed), (3, needed), (60, needed)]


def test_a_few_copies_are_left_in(searched, rng):
    X = rng.standard_normal((50, 11))
    X[:4] = 0
    check_search(X, None, 3)
    assert searched == [(50, 50)]


def test_progress_counts_the_pairs_left_out(searched, progress_bars, rng):
    X = rng.standard_normal((5, 11))[rng.integers(0, 5, 90)]
    kneighbors(X, k=2, progress=True)
    kneighbors(X[:7], X, k=2, progress=True)
    assert searched == [(15, 15), (5, 15), (7, 15)]
    assert progress_bars == [(90 * 90, 90 * 90), (7 * 90, 7 * 90)]
