"""Sparse input to the distance functions, in every format and shape."""

import numpy as np
import pytest
import reference
import scipy.sparse as sp
import scipy.spatial.distance as scipy_distance
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_accurate, params_for

from mathops import cdist, kneighbors, pdist, radius_neighbors, rowdist, silhouette_samples


@pytest.mark.parametrize("format", ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "jaccard", "seuclidean"])
def test_any_format_on_either_side(rng, format, metric):
    A, B = rng.integers(0, 3, (9, 6)), rng.integers(0, 3, (12, 6))
    expected = scipy_distance.cdist(A, B, metric)
    SA, SB = sp.coo_array(A).asformat(format), sp.coo_matrix(B).asformat(format)
    for first, second in [(SA, SB), (SA, B), (A, SB)]:
        assert_allclose(cdist(first, second, metric), expected, rtol=1e-13, atol=1e-15)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "chebyshev", "jaccard", "js"])
def test_memory_ignores_the_width(rng, metric):
    X = rng.random((20, 30)) * (rng.random((20, 30)) < 0.4)
    i, j = np.nonzero(X)
    wide = sp.csr_array((X[i, j], (i, j * 2**35)), shape=(20, 2**40))
    assert_allclose(pdist(wide, metric), pdist(X, metric), rtol=1e-13)


@pytest.mark.parametrize("metric", ["cityblock", "correlation", "chebyshev"])
@pytest.mark.parametrize("m, n", [(1, 9000), (9000, 2), (100, 300), (270, 8300)])
def test_unequal_sides(eager_threads, rng, metric, m, n):
    A, B = (sp.random_array((rows, 40), density=0.1, rng=rng) for rows in (m, n))
    expected = scipy_distance.cdist(A.toarray(), B.toarray(), metric)
    assert_allclose(cdist(A, B, metric, workers=3), expected, rtol=1e-12, atol=1e-14)


def test_mahalanobis_without_densifying(monkeypatch, rng):
    monkeypatch.setattr("mathops._distance.cpu.tuning.SMALL_DENSE_VALUES", 0)
    S, params = (
        sp.random_array((60, 20), density=0.08, rng=rng),
        params_for("mahalanobis", rng, 20),
    )
    exact = reference.pdist(S.toarray(), "mahalanobis", **params)
    assert_accurate(pdist(S, "mahalanobis", **params), exact, "mahalanobis", **params)


def test_one_period_for_very_many_columns():
    S = sp.csr_array(([7.0, 4], ([0, 1], [0, 10**11])), shape=(2, 10**12))
    assert pdist(S, boxsize=10)[0] == 5


def test_a_nan_variance_reaches_every_pair():
    S = sp.csr_array([[1, np.nan, 0], [2, 0, 0], [4, 0, 1], [0, 0, 0]])
    assert np.isnan(pdist(S, "seuclidean")).all()


def test_duplicates_add_up_on_a_copy():
    S = sp.csr_array(([4.0, 1, 2, 0], [1, 0, 0, 1], [0, 3, 4]), shape=(2, 2))
    assert pdist(S)[0] == 5
    assert (S.data.tolist(), S.indices.tolist()) == ([4, 1, 2, 0], [1, 0, 0, 1])


def test_vectors_and_batches(rng):
    X = rng.integers(0, 2, (2, 5, 7))
    assert_array_equal(pdist(sp.coo_array(X)), pdist(X))
    assert_array_equal(rowdist(sp.coo_array(X[0, 0]), sp.csr_array(X[1])), rowdist(X[0, 0], X[1]))
    assert rowdist(sp.coo_array(X[0, 0]), sp.coo_array(X[0, 1])) == rowdist(X[0, 0], X[0, 1])


@pytest.mark.parametrize(
    "call",
    [
        lambda X: kneighbors(X, k=3)[1],
        lambda X: radius_neighbors(X, radius=0.3).indices,
        lambda X: silhouette_samples(X, np.arange(200) % 3, dtype="f4"),
    ],
    ids=["kneighbors", "radius_neighbors", "silhouette_samples"],
)
def test_float16_rows_can_be_sampled_and_sorted(rng, monkeypatch, call):
    monkeypatch.setattr("mathops._pairs.costs.SAMPLE", 0)  # so that even these few are sampled
    X = sp.random_array((200, 50), density=0.1, format="csr", dtype=np.float32, rng=rng)
    X.data = np.round(X.data * 8) / 8
    halves = X.copy()
    halves.data = X.data.astype(np.float16)
    assert_array_equal(call(halves), call(X))
