"""Neighbours against a stable sort of the full matrix."""

import numpy as np
import pytest
import reference
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_array_equal
from reference import HARD_KINDS, assert_accurate, hard_rows, params_for, rows_for
from search_checks import check_search
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs

from mathops import kneighbors, radius_neighbors
from mathops._distance.metrics import METRICS


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("metric", METRICS)
def test_every_metric(target, rng, metric, storage, dtype):
    X = rows_for(metric, rng, 90, 11, dtype)
    X[40:50] = X[:10]
    X[3, 0] = np.nan if not METRICS[metric].is_boolean else 0
    params = params_for(metric, rng, X.shape[1], weighted=dtype is np.float32)
    check_search(storage(X), None, 5, metric=metric, **params)
    check_search(storage(X[:2]), storage(X), 90, metric=metric, **params)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.longdouble, np.int8])
@pytest.mark.parametrize(
    "m, n, d", [(1, 30_000, 3), (9, 20_000, 30), (700, 1600, 30), (1100, 7, 2)]
)
def test_ties_across_threads_and_blocks(eager_threads, rng, m, n, d, dtype):
    A, B = rng.integers(0, 3, (m, d)), rng.integers(0, 3, (n, d))
    squares = (A * A).sum(1)[:, None] + (B * B).sum(1) - 2 * A @ B.T
    matrix = squares.astype(float if dtype is np.int8 else np.promote_types(dtype, np.float32))
    check_search(A.astype(dtype), B.astype(dtype), 7, matrix, metric="sqeuclidean", workers=3)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_equal_angles_of_whole_numbers_tie(rng, storage, dtype):
    X = rng.integers(0, 4, (120, 3))
    X = X[X.any(axis=1)]
    squared_cosines = (X @ X.T) ** 2 / (X * X).sum(axis=1)  # times a constant for each row
    expected = np.argsort(-squared_cosines, axis=1, kind="stable")
    for queries in (X, X[:1]):
        found = kneighbors(
            *(storage(x.astype(dtype)) for x in (queries, X)), k=len(X), metric="cos"
        )
        assert_array_equal(found[1], expected[: len(queries)])


def test_candidates_that_come_ever_nearer():
    B = np.repeat(np.arange(1000.0, 0, -1), 3)[:, np.newaxis] * np.ones(9)
    check_search(np.zeros((5, 9)), B, 7)


def test_a_function_never_gets_a_row_and_itself():
    indices = kneighbors([[0], [1], [5]], k=1, metric=lambda u, v: 1 / abs(int(u[0] - v[0])))[1]
    assert_array_equal(indices, [[2], [2], [0]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", HARD_KINDS)
def test_hard_data(rng, kind, dtype):
    X = hard_rows(kind, rng, 1000, 32, dtype)
    check_search(X, None, 3)
    distances, indices = kneighbors(X, k=3)
    assert_accurate(distances, reference.rowdist(X[:, None], X[indices]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", HARD_KINDS)
def test_fast_forms_lose_no_neighbour(target, fast_forms, rng, kind, dtype):
    X = hard_rows(kind, rng, 150, 26, dtype)
    X[5] *= np.finfo(dtype).max ** 0.05
    for metric in ["euclidean", "cityblock", "cosine"]:
        check_search(X, None, 4, metric=metric)
        check_search(X[:20], X, 149, metric=metric)


@given(
    hnp.arrays(
        np.float64,
        st.tuples(st.integers(2, 30), st.integers(1, 4)),
        elements=st.sampled_from([0, 1, 2, -1, np.nan, np.inf, 1e-300, 1e300]),
    ),
    st.sampled_from(["euclidean", "chebyshev", "cosine", "minkowski"]),
    st.integers(1, 29),
)
def test_any_values(X, metric, k):
    check_search(X, None, min(k, len(X) - 1), metric=metric)


def test_callable(rng):
    X = rng.integers(0, 4, (12, 2))
    check_search(X, None, 3, metric=lambda u, v: abs(u - v).sum())
    check_search(X[:3], sp.csr_array(X), 12, metric=lambda u, v: abs(u - v).sum())
    check_search(X, None, 2, metric=lambda u, v: u[0] - v[0] + 3)


def test_radius_compares_as_numpy_does():
    X = np.float32([[0], [0.1]])
    for radius in (0.1, np.float64(0.1), np.float32(0.1), 1e300):
        with np.errstate(over="ignore"):
            assert radius_neighbors(X, radius=radius).nnz == 2 * (X[1, 0] <= radius)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.EfficiencyWarning")
@pytest.mark.parametrize("d, radius", [(2, 0.3), (12, 3.2)])
def test_dbscan_takes_the_graph(d, radius):
    X = make_blobs(3000, d, centers=5, random_state=0)[0]
    X[:50] = X[50:100]
    expected = DBSCAN(radius).fit_predict(X)
    assert {-1, 0, 1} <= set(expected)
    graph = radius_neighbors(X, radius=radius)
    assert_array_equal(DBSCAN(radius, metric="precomputed").fit_predict(graph), expected)


def test_nothing_to_find():
    X = np.ones((3, 2))
    assert kneighbors(X, k=0)[1].shape == (3, 0)
    assert kneighbors(X[:0], X, k=2)[0].shape == (0, 2)
    assert radius_neighbors(X, X[:0], radius=1).shape == (3, 0)
    assert radius_neighbors(X[:0], X, radius=1).shape == (0, 3)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda X: kneighbors(X, k=3), ValueError, "2 candidates.*k=3"),
        (lambda X: kneighbors(X, X, k=4), ValueError, "3 candidates"),
        (lambda X: kneighbors(X, k=-1), ValueError, "k must be between"),
        (lambda X: kneighbors(X, k=1.0), TypeError, "k must be an integer"),
        (lambda X: kneighbors(X[None], k=1), ValueError, r"shape \(n, d\)"),
        (lambda X: kneighbors(X, k=0, workers=0), ValueError, "workers"),
        (lambda X: radius_neighbors(X, radius=-1), ValueError, "radius must not be negative"),
        (lambda X: radius_neighbors(X, radius=np.nan), ValueError, "radius.*NaN"),
        (lambda X: radius_neighbors(X, radius=[1, 2]), ValueError, "radius"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(np.eye(3))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
@pytest.mark.parametrize("d", [2, 19])
def test_small_calls_skip_the_planning_and_keep_the_bits(monkeypatch, rng, d, dtype):
    X = (3 * rng.standard_normal((40, d))).astype(dtype)
    X[20:30], X[5] = X[:10], np.nan if dtype is not np.int16 else 0
    calls = [(X, None, {}), (X[:1], X, {"p": 3}), (X[:7], X, {"w": rng.random(d)})]
    expected = [kneighbors(A, B, k=32, workers=1, **params) for A, B, params in calls]
    monkeypatch.setattr("mathops._neighbors.api.search_nearest", None)
    for (A, B, params), (distances, indices) in zip(calls, expected, strict=True):
        found = kneighbors(A, B, k=32, **params)
        assert_array_equal(found[0], distances, strict=True)
        assert_array_equal(found[1], indices, strict=True)
