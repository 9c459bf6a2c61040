"""Sparse rows that would otherwise be merged or walked, and the index's transposition."""

import numpy as np
import pytest
import reference
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from reference import assert_accurate

from mathops import cdist, kneighbors, pdist, rowdist, squareform
from mathops._distance.cpu import sparse_plan, tuning
from mathops._distance.metrics import METRICS
from mathops._sparse_input.read import from_canonical
from mathops._sparse_input.transposition import Transposer

FLOATS = [np.float32, np.float64]


@pytest.fixture
def splits(monkeypatch):
    """Look for heavy columns in small calls too, and collect those that are split off."""
    seen, split_off = [], sparse_plan.split_off

    def record(rows, columns):
        seen.append(columns.tolist())
        return split_off(rows, columns)

    monkeypatch.setattr(sparse_plan, "split_off", record)
    monkeypatch.setattr(tuning, "FEWEST_HEAVY_ENTRIES", 0)
    return seen


def with_years(rng, count, dtype):
    X = rng.standard_normal((count, 300)) * (rng.random((count, 300)) < 0.03)
    X[:, 7] = rng.integers(1990, 1994, count) * (rng.random(count) < 0.8)
    X[:, 200] = -1e5 - rng.random(count)
    X[1], X[2], X[3], X[4, 7], X[5, 9], X[6, 200] = X[0], 3 * X[0], 0, np.nan, np.nan, np.inf
    X[8] *= np.finfo(dtype).max / 1e6
    X[9] *= np.finfo(dtype).tiny
    return X.astype(dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("metric", "params"),
    [
        *[(name, {}) for name in ["euclidean", "sqeuclidean", "cityblock", "cosine"]],
        *[(name, {"w": np.arange(300) % 5 + 0.5}) for name in ["euclidean", "cosine"]],
        ("minkowski", {"p": 2.5}),
        ("nan_euclidean", {}),
    ],
)
def test_heavy_columns(splits, rng, metric, params, dtype):
    X = with_years(rng, 40, dtype)
    S = sp.csr_array(X)
    with np.errstate(all="ignore"):
        exact = reference.cdist(X, X, metric, **params)
    matrix = cdist(S, S, metric, **params)
    assert_accurate(matrix, exact, metric)
    assert_array_equal(matrix, matrix.T)
    assert_array_equal(pdist(S, metric, **params), squareform(matrix, checks=False))
    assert_accurate(cdist(S[10:30], S, metric, **params), exact[10:30], metric)
    assert len(splits) == 6
    assert all(200 in columns for columns in splits)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
def test_a_search_with_heavy_columns_returns_paired_values(splits, rng, metric):
    S = sp.csr_array(with_years(rng, 80, np.float64))
    i, j = np.indices((80, 80)).reshape(2, -1)
    matrix = rowdist(S[i], S[j], metric).reshape(80, 80)
    assert splits == []
    distances, indices = kneighbors(S, S, k=5, metric=metric)
    assert splits
    order = np.argsort(matrix, kind="stable")[:, :5]
    assert_array_equal(indices, np.where(np.isnan(distances), 80, order))
    assert_array_equal(distances, np.sort(matrix)[:, :5])


def test_word_counts_stay_exact(splits, rng):
    counts = rng.poisson(300 / np.arange(1, 2001), (30, 2000))
    gaps = counts[:, None] - counts
    S = sp.csr_array(counts)
    assert_array_equal(cdist(S, S, "sqeuclidean"), (gaps**2).sum(axis=2))
    assert splits
    assert_array_equal(cdist(S, S, "cityblock"), np.abs(gaps).sum(axis=2))


def test_ordinary_rows_have_no_heavy_columns(splits, rng):
    pdist(sp.random_array((200, 500), density=0.02, rng=rng))
    assert splits == []


def test_copies_are_no_reason_for_heavy_columns(splits, rng):
    S = sp.random_array((200, 500), density=0.02, format="csr", rng=rng)
    copies = S[np.arange(200) * (rng.random(200) < 0.6)]
    for metric in "euclidean", "cosine":
        assert_accurate(pdist(copies, metric), reference.pdist(copies.toarray(), metric), metric)
    assert splits == []


@pytest.mark.parametrize("metric", sorted(set(METRICS) - {"haversine", "dice"}))
def test_copies_of_odd_rows(rng, metric):
    values = [0, 1, -1, 0.3, 1e200, 1e-200, np.inf] + [np.nan] * (metric not in reference.BOOLEAN)
    X = np.array([[a, b, c] for a in values for b in values for c in (0, 1)])
    S = sp.csr_array((X.ravel(), np.tile([0, 1, 2], len(X)), np.arange(len(X) + 1) * 3))
    params = reference.params_for(metric, rng, 3)
    exact = reference.rowdist(X, X, metric, **params)
    assert_accurate(cdist(S, S, metric, **params).diagonal(), exact, metric, **params)


@pytest.mark.parametrize("metric", ["cosine", "correlation", "jensenshannon"])
def test_empty_rows_give_what_paired_rows_do(rng, metric):
    X = rng.random((60, 50)) * (rng.random((60, 50)) < 0.2) * (rng.random((60, 1)) < 0.6)
    X[0, 0], X[1, 1] = -1, np.nan
    S, (i, j) = sp.csr_array(X), np.indices((60, 60)).reshape(2, -1)
    paired = rowdist(S[i], S[j], metric).reshape(60, 60)
    np.testing.assert_allclose(cdist(S, S, metric), paired, atol=1e-14)
    np.testing.assert_allclose(cdist(S[:9], S, metric), paired[:9], atol=1e-14)
    assert_array_equal(kneighbors(S, S, k=14, metric=metric)[0], np.sort(paired)[:, :14])


@pytest.mark.parametrize("density", [1, 0.97, 0.3])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "canberra", "chebyshev", "hamming"])
def test_a_long_row_against_short_ones(rng, metric, density):
    X = rng.standard_normal((50, 900)) * (rng.random((50, 900)) < 0.01)
    X[0, 0] = X[1, -1] = 1
    centre = rng.standard_normal(900) * (rng.random(900) < density)
    with np.errstate(all="ignore"):
        exact = reference.rowdist(X, centre, metric)
    found = rowdist(sp.csr_array(X), centre, metric)
    assert_accurate(found, exact, metric)
    assert_array_equal(rowdist(centre, sp.csr_array(X), metric), found)


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize(
    ("shape", "entries"), [((0, 5), 0), ((4, 0), 0), ((300, 9), 2000), ((50, 140_000), 3000)]
)
def test_transposition(rng, threads, shape, entries):
    coords = [rng.integers(max(length, 1), size=entries) for length in shape]
    for dtype in FLOATS:
        S = sp.csr_array((rng.random(entries, dtype), tuple(coords)), shape)
        found, expected = Transposer(from_canonical(S), threads).transpose(S.data), S.T.tocsr()
        for part in "data", "indices", "indptr", "shape":
            assert_array_equal(getattr(found, part), getattr(expected, part))
