"""Short cuts, blocks and threads change no distance, and progress counts each pair."""

import functools

import numpy as np
import pytest
import reference
import scipy.sparse as sp
import scipy.spatial.distance as scipy_distance
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_accurate, params_for, rows_for

from mathops import cdist, pdist, rowdist, squareform
from mathops._distance.metrics import METRICS


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("n, d", [(3, 2), (20, 3), (13, 70)])
def test_small_calls_equal_the_general_path(rng, metric, n, d, weighted):
    X = rows_for(metric, rng, n, d, np.float32)
    params = params_for(metric, rng, d, weighted)
    if metric in ("seuclidean", "mahalanobis") and n > d and not weighted:
        params = {}
    assert_array_equal(pdist(X, metric, **params), pdist(X, metric, workers=1, **params))
    paired = functools.partial(rowdist, X, X[::-1], metric, **params)
    assert_array_equal(paired(), paired(workers=1))
    assert_array_equal(
        cdist(X, X[:2], metric, **params), cdist(X, X[:2], metric, workers=1, **params)
    )


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("metric", METRICS)
def test_threads_do_not_change_the_bits(eager_threads, rng, metric, storage):
    n = 1100 if storage is np.asarray else 300
    X = rows_for(metric, rng, n, 26, np.float32)
    params = params_for(metric, rng, X.shape[1])
    condensed = pdist(storage(X), metric, workers=1, **params)
    assert_array_equal(pdist(storage(X), metric, workers=5, **params), condensed)
    square = cdist(storage(X), storage(X.copy()), metric, workers=3, **params)
    assert_array_equal(squareform(square, checks=False), condensed)
    assert_array_equal(square, square.T)
    assert_accurate(square[::97], reference.cdist(X[::97], X, metric, **params), metric, **params)


@pytest.mark.parametrize("m, n, d", [(5000, 3, 2), (3, 40_000, 3), (4200, 130, 1), (70, 500, 1100)])
def test_many_groups_and_sections(eager_threads, rng, m, n, d):
    A, B = rng.standard_normal((m, d)), rng.standard_normal((n, d))
    assert_allclose(cdist(A, B, workers=3), scipy_distance.cdist(A, B), rtol=1e-13)


@pytest.mark.parametrize("n, d", [(4300, 2), (500, 300), (230, 1030)])
def test_condensed_across_groups(eager_threads, rng, n, d):
    X = rng.standard_normal((n, d))
    assert_allclose(pdist(X, workers=3), scipy_distance.pdist(X), rtol=1e-13)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev"])
def test_sparse_rows_across_blocks(rng, metric):
    A, B = (rng.random((n, 40)) * (rng.random((n, 40)) < 0.1) for n in (257, 8200))
    actual = cdist(sp.csr_array(A), sp.csr_array(B), metric)
    assert_allclose(actual, scipy_distance.cdist(A, B, metric), rtol=1e-13)


@pytest.mark.parametrize("metric", ["euclidean", lambda u, v: abs(u - v).sum()])
@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
def test_progress_counts_every_pair(progress_bars, storage, metric):
    X = storage(np.arange(80.0).reshape(40, 2))
    assert_array_equal(pdist(X, metric, progress=True), pdist(X, metric))
    cdist(X, X[:7], metric, progress=True)
    rowdist(X, X, metric, progress=True)
    assert progress_bars == [(780, 780), (280, 280), (40, 40)]
