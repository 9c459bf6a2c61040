import numpy as np
import pytest
import scipy.sparse as sp
import scipy.spatial.distance as sd
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from mathops import cdist, distance_histogram, pdist, rowdist
from mathops._distance.metrics import METRICS


def counted(distances, edges):
    return np.histogram(distances[~np.isnan(distances)].astype(float), np.asarray(edges, float))[0]


@pytest.fixture(params=["brute force", "tree"])
def way(request, only):
    only(request.param)
    return request.param


EDGES = {
    "equal": np.linspace(0, 1.8, 101),
    "logarithmic": np.logspace(-3, 0, 40),
    "near only": [0, 0.01, 0.05],
    "narrow": np.linspace(0.5, 0.5001, 7),
    "many": np.linspace(0, 1, 200_000),
    "repeated": [0.1, 0.3, 0.3, 0.5, 0.5],
    "huge span": [-5, 0, 1e-300, 0.2, 1e150],
    "up to 0": [-2, 0],
}


@pytest.mark.parametrize("edges", EDGES)
def test_is_numpys(rng, target, way, edges):
    A, B, bins = rng.random((531, 3)), rng.random((77, 3)), EDGES[edges]
    counts = distance_histogram(A, bins=bins)
    assert counts.dtype == np.int64
    assert_array_equal(counts, counted(sd.pdist(A), bins))
    assert_array_equal(distance_histogram(A, B, bins=bins), counted(sd.cdist(A, B), bins))
    assert_array_equal(distance_histogram(B, A, bins=bins), counted(sd.cdist(A, B), bins))
    assert_array_equal(distance_histogram(B, B, bins=bins), counted(sd.cdist(B, B), bins))


@given(st.lists(st.floats(allow_nan=False), min_size=2, max_size=9), st.lists(st.floats()))
def test_any_value_between_any_edges(edges, values):
    edges = np.sort(edges)
    with np.errstate(all="ignore"):
        values = np.concatenate([values, edges, *np.nextafter(edges, [[-np.inf], [np.inf]])])
    counts = distance_histogram([[0]], values[:, None], bins=edges, metric=lambda u, v: v[0])
    is_within = (edges[:-1, None] <= values) & (values < edges[1:, None])
    is_within[-1] |= values == edges[-1]
    assert_array_equal(counts, is_within.sum(axis=1))


@pytest.mark.parametrize("dtype", ["i8", "f2", "f4"])
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock", "chebyshev"])
def test_whole_distances_on_the_edges(rng, way, eager_threads, metric, dtype):
    X, edges = rng.integers(0, 14, (900, 2)).astype(dtype), [0, 1, 2, 5, 13]
    X[:200] = X[0]
    for workers in (1, 3):
        counts = distance_histogram(X, bins=edges, metric=metric, workers=workers)
        assert_array_equal(counts, counted(sd.pdist(X, metric), edges))


@pytest.mark.parametrize("last", [0.3, 1e308])
def test_odd_rows(rng, way, last):
    X, edges = rng.random((400, 2)), [0, 0.1, last]
    X[[3, 50]], X[[7, 9], 0], X[11], X[13] = np.nan, np.inf, 1e300, 1e-300
    assert_array_equal(distance_histogram(X, bins=edges), counted(pdist(X), edges))
    assert_array_equal(distance_histogram(X[:20], X, bins=edges), counted(cdist(X[:20], X), edges))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [1, 2.0**-70, 2.0**62])  # float32 squares then leave the range
@pytest.mark.parametrize("params", [{}, {"metric": "chebyshev"}, {"w": [1, 2, 0.5]}])
def test_edges_that_are_distances(rng, target, way, params, scale, dtype):
    X = (rng.random((333, 3)) * scale).astype(dtype)
    X[-1] = X[0]
    i, j = np.triu_indices(len(X), 1)
    paired = rowdist(X[i], X[j], **params)
    edges = np.sort(paired)[:9000:450]
    found = distance_histogram(X, bins=edges, **params)
    # pdist rescales rows that are far from 1, and so may differ in the last bit.
    assert_array_equal(found, counted(paired if way == "tree" else pdist(X, **params), edges))


def test_infinite_distance_is_in_a_bin_that_ends_there():
    X = [[0], [1], [np.inf], [np.nan]]
    assert distance_histogram(X, bins=[-np.inf, 2, np.inf]).tolist() == [1, 2]


@pytest.mark.parametrize(
    "metric, params",
    [
        ("euclidean", {"boxsize": 1}),
        ("minkowski", {"p": 3, "w": [1, 4]}),
        ("haversine", {}),
        ("cosine", {}),
        ("mahalanobis", {}),
    ],
)
def test_metrics_that_have_a_tree(rng, way, metric, params):
    X, edges = rng.random((600, 2)), np.linspace(0, 0.2, 11)
    counts = distance_histogram(X, bins=edges, metric=metric, **params)
    assert_array_equal(counts, counted(pdist(X, metric, **params), edges))


@pytest.mark.parametrize("metric", METRICS)
def test_every_metric_dense_and_sparse(rng, metric):
    X = rng.random((70, 2 if metric == "haversine" else 9))
    X[:, 1:] *= rng.random(X[:, 1:].shape) < 0.6
    distances = pdist(X, metric)
    edges = np.sort(np.linspace(0, 1, 9) * np.median(distances) * np.pi / 3)
    for rows in [X] if metric == "gower" else [X, sp.csr_array(X)]:
        counts = distance_histogram(rows, bins=edges, metric=metric)
        assert_array_equal(counts, counted(distances, edges))


@pytest.mark.parametrize("last", [1, 5])
def test_longdouble(rng, last):
    X, edges = rng.random((99, 7)).astype("g"), np.linspace(0, last, 9)
    assert_array_equal(distance_histogram(X, bins=edges), counted(pdist(X), edges))


def test_the_tree_is_taken_where_it_skips_pairs_or_takes_them_whole(rng, chosen):
    X = rng.random((8000, 3))
    assert distance_histogram(X, bins=np.linspace(0, 2, 101)).sum() == 8000 * 7999 // 2
    assert distance_histogram(X, bins=[0, 0.02]) > 0
    assert distance_histogram(X, bins=[0, 2]) == 8000 * 7999 // 2
    assert chosen == ["BruteForce", "KdTree", "KdTree"]


@pytest.mark.parametrize("is_copied", [False, True])
def test_a_clump_is_counted_whole(rng, only, is_copied):
    """Its pairs could not be visited within any test's time."""
    only("tree")
    count = 2 * 10**6
    X = np.zeros((count, 2), "f4") if is_copied else rng.random((count, 2), "f4")
    assert distance_histogram(X, bins=[0, 2, 3]).tolist() == [count * (count - 1) // 2, 0]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("way", ["screen", "inverted index", "bit slices"])
def test_the_other_producers(rng, target, only, eager_threads, progress_bars, way, dtype):
    only(way)
    X = (rng.random((500, 80)) < 0.05).astype(dtype)
    X[:9] = X[9:18]
    metric, edges = ("hamming", [0, 0.03, 0.07]) if way == "bit slices" else (None, [0, 1, 2, 2.5])
    rows = sp.csr_array(X) if way == "inverted index" else X
    counts = distance_histogram(rows, bins=edges, metric=metric, workers=3, progress=True)
    assert_array_equal(counts, counted(pdist(X, metric), edges))
    counts = distance_histogram(rows[:99], rows, bins=edges, metric=metric)
    assert_array_equal(counts, counted(cdist(X[:99], X, metric), edges))
    assert progress_bars == [(124750, 124750)]


def test_no_pairs():
    assert distance_histogram([[1, 2]], bins=[0, 1, 2]).tolist() == [0, 0]
    assert distance_histogram(np.ones((3, 2)), np.ones((0, 2)), bins=[0, 1]).tolist() == [0]


@pytest.mark.parametrize(
    "bins, error, message",
    [
        (10, TypeError, "np.linspace"),
        ("auto", TypeError, "np.linspace"),
        ([1], ValueError, "two edges or more"),
        ([[0, 1], [2, 3]], ValueError, "two edges or more"),
        ([0, 2, 1], ValueError, "increase monotonically, got 2.0 and 1.0"),
        ([0, np.nan], ValueError, "increase monotonically"),
    ],
)
def test_bad_bins(bins, error, message):
    with pytest.raises(error, match=message):
        distance_histogram(np.eye(3), bins=bins)


def test_progress_counts_every_pair(rng, way, progress_bars):
    X = rng.random((500, 2))
    distance_histogram(X, bins=[0, 0.1], progress=True)
    distance_histogram(X, X[:7], bins=[0, 0.1], progress=True)
    assert progress_bars == [(124750, 124750), (3500, 3500)]
