"""Searches by insertion: among few candidates, and as the blocks' way out where many tie."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference import params_for, rows_for
from search_checks import check_search, paired_matrix

from mathops import kneighbors
from mathops._distance.metrics import METRICS
from mathops._distance.pairs import read_sets
from mathops._neighbors.cpu import insertion
from mathops._neighbors.run import find_nearest
from mathops._pairs import choose
from mathops._pairs import survey as sampling
from mathops._pairs.brute import producer as blocks


@pytest.fixture
def inserted(monkeypatch):
    """Record the shape of each result that insertion fills."""
    seen, insert = [], insertion.insert_nearest

    def record(source, own_offset, distances, *others):
        seen.append(distances.shape)
        insert(source, own_offset, distances, *others)

    monkeypatch.setattr(insertion, "insert_nearest", record)
    monkeypatch.setattr(choose, "NOMINATORS", [insertion])
    return seen


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", METRICS)
def test_every_metric(monkeypatch, inserted, eager_threads, rng, metric, dtype):
    monkeypatch.setattr(insertion, "PER_QUERY", np.inf)
    X = rows_for(metric, rng, 70, 17, dtype)
    X[40:60] = X[rng.integers(0, 3, 20)]
    X[2, 0], X[9] = np.nan if not METRICS[metric].is_boolean else 0.5, 0
    check_search(X, None, 6, metric=metric, workers=3, **params_for(metric, rng, X.shape[1]))
    assert inserted or dtype == np.float32  # some metrics compute in float64, and then round


@pytest.mark.parametrize("width", [1, 8, 9, 33, 300])
@pytest.mark.parametrize(("queries", "count"), [(16, 1), (17, 3), (47, 9), (530, 33)])
def test_sizes(target, inserted, eager_threads, rng, width, queries, count):
    A, B = rng.random((queries, width), np.float32), rng.random((count, width), np.float32)
    A[3, 0], A[4, 0], B[0, 0], B[-1, -1] = np.nan, np.inf, np.nan, np.inf
    matrix, ks = paired_matrix(A, B), sorted({1, min(count, 32)})
    for k in ks:
        check_search(A, B, k, matrix, workers=2)
    assert inserted == [(queries, k) for k in ks]


@pytest.mark.parametrize("own_offset", [-25, -3, 0, 11, 40])
def test_own_rows_at_any_offset(inserted, rng, own_offset):
    A, B = rng.integers(0, 3, (20, 2)), rng.integers(0, 3, (18, 2))
    pairs = read_sets("matrix", {"XA": A, "XB": B}, None, {}, None, None)
    matrix = paired_matrix(A, B)
    matrix[np.eye(20, 18, own_offset, bool)] = np.inf
    _, indices = find_nearest(pairs, 5, own_offset, None, None)
    assert_array_equal(indices, np.argsort(matrix, axis=1, kind="stable")[:, :5])
    assert inserted


def test_what_is_left_to_others(inserted, rng):
    X = rng.standard_normal((3000, 40))
    kneighbors(X, X[:1000], k=1)
    kneighbors(X, X[:100], k=10, metric="mahalanobis")
    kneighbors(X + 100, X[:100] + 100, k=10, metric="cosine")  # every pair would be redone
    kneighbors(X, X[0] * np.arange(100, 0, -1)[:, np.newaxis], k=10)  # each would come first
    assert not inserted
    kneighbors(X, X[:100], k=10, metric="cosine")
    assert inserted


@pytest.mark.parametrize("k", [5, insertion.MOST_NEIGHBORS + 1])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_ties_need_no_margin(monkeypatch, inserted, rng, metric, k):
    margins, nominate = [], blocks.nominate_blocks
    monkeypatch.setattr(blocks, "nominate_blocks", lambda *x: margins.append(x[1]) or nominate(*x))
    monkeypatch.setattr(choose, "NOMINATORS", [])
    monkeypatch.setattr(blocks, "SAMPLED_FROM", 0)
    monkeypatch.setattr(sampling, "SAMPLE", (16, 40))
    X = 0.3 * np.eye(200)[rng.integers(200, size=(2, 300))].sum(axis=0)
    check_search(X, None, k, metric=metric)
    assert inserted == [(300, k)] if k <= insertion.MOST_NEIGHBORS else margins[0] is None

    del inserted[:], margins[:]
    kneighbors(rng.random(X.shape), k=k, metric=metric)
    assert not inserted
    assert margins[0] is not None


def test_progress_counts_every_pair(inserted, progress_bars, rng):
    kneighbors(rng.random((500, 20)), rng.random((7, 20)), k=2, progress=True)
    assert inserted
    assert progress_bars == [(3500, 3500)]


def test_ctrl_c(monkeypatch, inserted, interrupt, rng):
    monkeypatch.setattr(insertion, "PER_QUERY", np.inf)
    X = rng.random((10**6, 2), np.float32)
    interrupt(lambda: kneighbors(X, k=1))
