"""Searches by insertion: among few candidates, and as brute force's way out where many tie."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference import BOOLEAN, params_for, rows_for
from search_checks import check_sample, check_search, paired_matrix, read_search
from ways import DOES_NOT_APPLY, WAYS

from mathops import kneighbors
from mathops._distance.metrics import METRICS
from mathops._neighbors.cpu.insertion import MOST_NEIGHBORS
from mathops._neighbors.cpu.nearest import find_nearest
from mathops._pairs.brute import producer


@pytest.fixture
def inserted(only):
    only("insertion")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", METRICS)
def test_every_metric(inserted, eager_threads, rng, metric, dtype):
    X = rows_for(metric, rng, 70, 17, dtype)
    X[40:60] = X[rng.integers(0, 3, 20)]
    X[2, 0], X[9] = 1 if METRICS[metric].is_boolean else np.nan, 0
    options = {"metric": metric, "workers": 3, **params_for(metric, rng, X.shape[1])}
    takes_float64 = METRICS[metric].needs_float64 or metric in [*BOOLEAN, "hamming"]
    if dtype is np.float32 and takes_float64:
        with pytest.raises(ValueError, match=DOES_NOT_APPLY):
            kneighbors(X, k=6, **options)
    else:
        check_search(X, None, 6, **options)


@pytest.mark.parametrize("width", [1, 8, 9, 33, 300])
@pytest.mark.parametrize(("queries", "count"), [(16, 1), (17, 3), (47, 9), (530, 33)])
def test_sizes(target, inserted, eager_threads, rng, width, queries, count):
    A, B = rng.random((queries, width), np.float32), rng.random((count, width), np.float32)
    A[3, 0], A[4, 0], B[0, 0], B[-1, -1] = np.nan, np.inf, np.nan, np.inf
    matrix, ks = paired_matrix(A, B), sorted({1, min(count, 32)})
    for k in ks:
        check_search(A, B, k, matrix, workers=2)


@pytest.mark.parametrize("own_offset", [0, 11, 20])
def test_own_rows_at_any_offset(rng, own_offset):
    B = rng.integers(0, 3, (40, 2))
    matrix = paired_matrix(B[own_offset:][:20], B)
    matrix[np.eye(20, 40, own_offset, bool)] = np.inf
    found = np.empty((20, 5)), np.empty((20, 5), np.intp)
    find_nearest(read_search(B).section(own_offset, 20), *found, [WAYS["insertion"]["nearest"]])
    assert_array_equal(found[1], np.argsort(matrix, axis=1, kind="stable")[:, :5])


def test_what_is_left_to_others(chosen, rng):
    X = rng.standard_normal((3000, 40))
    kneighbors(X, X[:1000], k=1)
    kneighbors(X, X[:100], k=10, metric="mahalanobis")
    kneighbors(X + 100, X[:100] + 100, k=10, metric="cosine")  # every pair would be redone
    kneighbors(X, X[0] * np.arange(100, 0, -1)[:, np.newaxis], k=10)  # each would come first
    kneighbors(X, X[:100], k=10, metric="cosine")
    assert [name == "Insertion" for name in chosen] == [False] * 4 + [True]


@pytest.mark.parametrize("k", [5, MOST_NEIGHBORS + 1])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_ties_need_no_margin(monkeypatch, only, chosen, rng, metric, k):
    margins, offer_blocks = [], producer.offer_blocks
    monkeypatch.setattr(
        producer, "offer_blocks", lambda *x: margins.append(x[1]) or offer_blocks(*x)
    )
    X = 0.3 * np.eye(500)[rng.integers(500, size=(2, 900))].sum(axis=0)
    check_sample(None, X, k, rng, metric=metric)
    assert chosen[0] == "Insertion" if k <= MOST_NEIGHBORS else margins[0] is None

    only("brute force")
    margins.clear()
    kneighbors(rng.random(X.shape), k=k, metric=metric)
    assert margins[-1] is not None


def test_progress_counts_every_pair(inserted, progress_bars, rng):
    kneighbors(rng.random((500, 20)), rng.random((7, 20)), k=2, progress=True)
    assert progress_bars == [(3500, 3500)]


def test_ctrl_c(inserted, interrupt, rng):
    X = rng.random((10**6, 2), np.float32)
    interrupt(lambda: kneighbors(X, k=1))
