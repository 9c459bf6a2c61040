"""Sparse rows against dense ones, which are expanded or centred where merging would be slow."""

import numpy as np
import pytest
import reference
import scipy.sparse as sp
from memory import peak_bytes
from numpy.testing import assert_array_equal
from reference import assert_accurate

from mathops import cdist, kneighbors, pdist, rowdist
from mathops._distance.cpu import sparse_plan, store, tuning

MERGED = {
    "periodic": ("euclidean", {"boxsize": 0.7}),
    "negative p": ("minkowski", {"p": -1}),
    "dice": ("dice", {}),
    "weighted bits": ("jaccard", {"w": np.arange(70) % 3}),
    "mahalanobis": ("mahalanobis", {"VI": np.eye(70) + 0.01}),
    "braycurtis": ("braycurtis", {}),
}


@pytest.mark.parametrize("case", MERGED)
def test_rows_that_would_be_merged_are_expanded(monkeypatch, progress_bars, rng, case):
    monkeypatch.setattr(tuning, "EXPANDED_AT_ONCE", 70 * 9)
    monkeypatch.delattr(store, "sparse_source")
    metric, params = MERGED[case]
    X = rng.random((40, 70)) * (rng.random((40, 70)) < 0.1)
    S, C = sp.csr_array(X), rng.random((3, 70)) - 0.1 * (metric == "braycurtis")
    exact = reference.cdist(X, C, metric, **params)
    assert_accurate(cdist(S, C, metric, progress=True, **params), exact, metric, **params)
    assert progress_bars == [(120, 120)]
    assert_accurate(cdist(C, S, metric, **params), exact.T, metric, **params)
    for sides in (S, C[0]), (C[0], S):
        assert_accurate(rowdist(*sides, metric, **params), exact[:, 0], metric, **params)
    found = kneighbors(S, C, k=3, metric=metric, **params)[0]
    assert_accurate(found, np.sort(exact), metric, **params)


def test_they_are_expanded_a_band_at_a_time(monkeypatch, rng):
    monkeypatch.setattr(tuning, "EXPANDED_AT_ONCE", 2**14)
    S, C = sp.random_array((2000, 1000), density=0.002, rng=rng).tocsr(), rng.random((2, 1000))
    assert peak_bytes(lambda: cdist(S, C, boxsize=1)) < 2000 * 1000


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_full_rows_keep_their_overlaps_under_correlation(monkeypatch, rng, dtype, weighted):
    statistics, find = [], sparse_plan._row_statistics
    monkeypatch.setattr(
        sparse_plan, "_row_statistics", lambda *x: statistics.append(find(*x)) or statistics[-1]
    )
    X = rng.random((30, 300)) * (rng.random((30, 300)) < 0.03)
    X[:6] = rng.random((6, 300)) + np.array([[0], [1], [1e5], [-9], [3], [3]])
    X[4, ::4], X[5], X[6] = 0, 0.7, X[2] * (1 + 1e-6 * X[0])
    X, params = X.astype(dtype), reference.params_for("correlation", rng, 300, weighted)
    S, exact = sp.csr_array(X), reference.cdist(X, X, "correlation", **params)
    assert_accurate(cdist(S, S, "correlation", **params), exact, "correlation")
    assert np.flatnonzero(np.isnan(statistics[0][0])).tolist() == [5]  # which is constant
    assert_accurate(cdist(S[7:], X[:2], "correlation", **params), exact[7:, :2], "correlation")
    assert np.isnan(pdist(S[4:6], "correlation", **params))
    distances, indices = kneighbors(S[:5], S, k=3, metric="correlation", **params)
    assert_array_equal(distances[:, 2], rowdist(S[:5], S[indices[:, 2]], "correlation", **params))
