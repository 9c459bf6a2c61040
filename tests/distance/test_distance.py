"""The metrics and their parameters, against SciPy and scikit-learn."""

import numpy as np
import pytest
import reference
import scipy
import scipy.sparse as sp
import scipy.spatial.distance as scipy_distance
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_accurate, params_for, rows_for
from sklearn.metrics import pairwise

from mathops import cdist, pdist

# SciPy's own table, less the metrics that its newest release has dropped.
SCIPY_ALIASES = {
    name: sorted(info.aka)
    for name, info in scipy_distance._METRICS.items()
    if name not in ("kulczynski1", "sokalmichener")
}
SCIPY_METRICS = list(SCIPY_ALIASES)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("metric", SCIPY_METRICS)
def test_agrees_with_scipy_under_every_name(rng, metric, weighted):
    if metric == "yule" and weighted and scipy.__version__.startswith("1.15."):
        pytest.skip("this SciPy gets weighted yule wrong (its gh-23109)")
    X = rows_for(metric, rng, 30, 16)
    params = params_for(metric, rng, 16, weighted) if weighted else {}
    expected = scipy_distance.pdist(X, metric, **params)
    names = [metric.upper(), f"test_{metric}", getattr(scipy_distance, metric)]
    for name in [*names, *SCIPY_ALIASES[metric]]:
        assert_allclose(pdist(X, name, **params), expected, rtol=1e-11)
    expected = scipy_distance.cdist(X[:7], X[7:], metric, **params)
    assert_allclose(cdist(X[:7], X[7:], metric, **params), expected, rtol=1e-11)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_a_set_given_twice_counts_twice(rng, metric):
    X = rng.standard_normal((9, 3))
    assert_allclose(cdist(X, X, metric), scipy_distance.cdist(X, X, metric), rtol=1e-12)


@pytest.mark.parametrize("metric", [*reference.BOOLEAN, "hamming"])
def test_boolean_metrics_on_other_values(metric):
    X = np.array([[0, 0, 0], [0, 0, 0], [2, -1, 0], [2, 3, 0.5], [1, 1, 1], [9, 0, 1]])
    expected = scipy_distance.pdist(X, metric)
    assert_allclose(pdist(X, metric), expected, rtol=1e-15)
    assert_allclose(pdist(sp.csr_array(X), metric), expected, rtol=1e-15)


@pytest.mark.parametrize("metric", ["nan_euclidean", "haversine"])
def test_agrees_with_scikit_learn(rng, metric):
    X = rows_for(metric, rng, 20, 3)
    expected = getattr(pairwise, f"{metric}_distances")(X[:8], X[8:])
    assert_allclose(cdist(X[:8], X[8:], metric), expected, rtol=1e-9, atol=1e-12)


def test_indefinite_and_asymmetric_vi(rng):
    X, VI = rng.standard_normal((15, 4)), rng.standard_normal((4, 4)) + np.eye(4)
    expected = scipy_distance.pdist(X, "mahalanobis", VI=VI)
    assert np.isnan(expected).any()
    assert_allclose(pdist(X, "mahalanobis", VI=VI), expected, rtol=1e-10)


def test_parameters_outside_float32():
    X = np.float32([[0, 0], [3, 4]])
    assert pdist(X, w=[1e-320, 1])[0] == 4
    assert pdist(X, boxsize=1e300)[0] == 5
    assert pdist(X, boxsize=1e-300)[0] == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("p", [1e-5, 1e-12, 1e-50, 5e-324])
def test_powers_near_zero(p, dtype):
    X = np.array([[0, 0], [0, 2], [2, 8]], dtype)
    assert_allclose(cdist(X[:1], X, p=p), [[0, 2, np.inf]], rtol=1e-6)
    assert_array_equal(cdist(X[:1], X, p=-p), [[0, 0, 0]])
    geometric_mean = cdist(X[:1], X[2:], p=p, w=[0.5, 0.5])
    assert_allclose(geometric_mean, [[4]], rtol=max(p, 1e-6))


def test_spellings_of_p(rng):
    X = rng.standard_normal((6, 4))
    for actual in [pdist(X, 3), pdist(X, p=3), pdist(X, np.float32(3)), pdist(X, "m", p=3.0)]:
        assert_allclose(actual, scipy_distance.pdist(X, "minkowski", p=3), rtol=1e-14)


def test_weights_changed_between_calls():
    X, w = np.array([[0.0, 0.0], [3.0, 4.0]]), np.ones(2)
    assert pdist(X, "cityblock", w=w) == 7
    w[0] = 2
    assert pdist(X, "cityblock", w=w) == 10


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_one_row_needs_no_estimate(metric):
    assert pdist(np.ones((1, 3)), metric).shape == (0,)


@given(
    hnp.arrays(
        hnp.floating_dtypes(sizes=(32, 64)),
        st.tuples(st.integers(0, 15), st.integers(1, 19)),
        elements={"allow_subnormal": False},
    ),
    st.sampled_from(["euclidean", "cityblock", "chebyshev", "minkowski", "cosine", "hamming"]),
    st.booleans(),
)
def test_any_values(X, metric, is_sparse):
    params = {"p": 3.5} if metric == "minkowski" else {}
    rows = sp.csr_array(X.astype(X.dtype.newbyteorder("="))) if is_sparse else X
    assert_accurate(pdist(rows, metric, **params), reference.pdist(X, metric, **params), metric)
