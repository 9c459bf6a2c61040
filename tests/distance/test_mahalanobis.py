"""Mahalanobis distances stay fast, and right, on clustered rows and with a singular matrix."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose

from mathops import cdist, kneighbors, pdist, rowdist
from mathops._distance.cpu.store import make_source
from mathops._distance.reading import read_pairs


def spec_for(X, VI):
    return make_source(
        read_pairs("condensed", {"X": X}, "mahal", {"VI": VI}, None, 1), 1
    ).kernel.spec


@pytest.mark.parametrize("spread", [0.1, 1e-5])
def test_clustered_float32_rows_are_whitened_in_float64(spread, target, fast_forms, rng):
    X = np.float32(
        rng.standard_normal((3, 40))[np.arange(150) % 3] + spread * rng.random((150, 40))
    )
    X[7] = X[8]
    params = reference.params_for("mahalanobis", rng, 40)
    spec = spec_for(X, **params)
    assert (spec.dtype, spec.form.core) == (np.float64, "dot")
    exact = reference.pdist(X, "mahalanobis", **params)
    reference.assert_accurate(pdist(X, "mahalanobis", **params), exact, "mahalanobis", **params)
    assert spec_for(rng.random((150, 40), np.float32), **params).dtype == np.float32


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_singular_float32_matrix_is_factored(dtype, fast_forms, rng):
    factor = rng.standard_normal((30, 12), np.float32)
    X, VI = rng.standard_normal((60, 30)).astype(dtype), factor @ factor.T
    assert np.linalg.eigvalsh(VI.astype(float))[0] < -1e-9
    assert spec_for(X, VI).form.name != "deferred"
    exact = reference.pdist(X, "mahalanobis", VI=VI)
    assert_allclose(pdist(X, "mahalanobis", VI=VI), exact, rtol=reference.TOLERANCE[X.dtype])


def test_float32_rows_that_differ_only_where_the_matrix_is_blind(fast_forms, rng):
    basis = np.linalg.qr(rng.standard_normal((30, 30)))[0]
    VI = np.float32(basis[:, :12] @ basis[:, :12].T)
    X = rng.standard_normal((3, 30))[np.arange(90) % 3] + rng.random((90, 18)) @ basis[:, 12:].T
    right = pdist(X @ basis[:, :12])
    assert_allclose(pdist(np.float32(X), "mahalanobis", VI=VI), right, atol=3e-3)


@pytest.mark.parametrize("rank", [11, 12])
@pytest.mark.parametrize("count", [5, 300])
def test_float32_rows_keep_their_digits_under_an_ill_conditioned_matrix(rng, count, rank):
    factor = np.linalg.qr(rng.standard_normal((12, 12)))[0] * np.geomspace(1, 1e3, 12)
    X = np.float32(rng.standard_normal((count, 12)) @ np.linalg.inv(factor))
    VI = factor[:, :rank] @ factor[:, :rank].T
    exact = reference.cdist(X, X, "mahalanobis", VI=VI)
    options = {"metric": "mahalanobis", "VI": VI}
    for found in cdist(X, X, **options), rowdist(X[:, np.newaxis], X, **options):
        assert found.dtype == np.float32
        reference.assert_accurate(found, exact)
    reference.assert_accurate(kneighbors(X, X, k=3, **options)[0], np.sort(exact)[:, :3])
