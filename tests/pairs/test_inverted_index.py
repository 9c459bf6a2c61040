"""The inverted index, against a sort of every pair's distance."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from search_checks import check_each_pair_as_a_radius, check_search, paired_matrix, read_search
from ways import DOES_NOT_APPLY

from mathops import NeighborIndex, kneighbors, radius_neighbors
from mathops._neighbors.cpu.nearest import need_of
from mathops._pairs.inverted.producer import InvertedIndex
from mathops._pairs.survey import Survey

METRICS = ["cosine", "euclidean", "sqeuclidean", "jaccard", "negative_dot"]
FLOATS = [np.float32, np.float64]
VALUES = {
    "positive": lambda rng, size: rng.random(size),
    "signed": lambda rng, size: rng.standard_normal(size),
    "whole": lambda rng, size: rng.integers(-1, 3, size),  # with ties and stored zeros
    "spread": lambda rng, size: rng.standard_normal(size) * 10.0 ** rng.integers(-9, 9, size),
}


@pytest.fixture
def forced(only):
    only("inverted index")


def words(rng, count, width, length, values="positive", dtype=np.float64):
    """Rows of 0 to `length` entries, a few columns far commoner than the rest, and some copies."""
    rows = np.arange(count).repeat(rng.integers(length + 1, size=count))
    columns = (width ** rng.random(len(rows))).astype(np.int64) - 1
    data = VALUES[values](rng, len(rows)).astype(dtype)
    return sp.csr_array((data, (rows, columns)), (count, width))[rng.integers(count, size=count)]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("values", VALUES)
@pytest.mark.parametrize("metric", METRICS)
def test_against_all_pairs(forced, rng, metric, values, dtype):
    for width, length, k in [(30, 8, 4), (10**12, 3, 9), (3000, 60, 1)]:
        X = words(rng, 150, width, length, values, dtype)
        check_search(X, None, k, metric=metric)
        check_search(X[:40], X[30:], k, metric=metric)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("values", VALUES)
@pytest.mark.parametrize("metric", METRICS)
def test_radii_that_fall_on_a_distance(forced, rng, metric, values, dtype):
    """Near copies among many rows with common columns: small radii then take the prefix filter."""
    X = words(rng, 1500, 200, 14, values, dtype)
    X.data *= rng.choice(np.array([1, 1, 1, 1.25], dtype), X.nnz)
    Q = X[:30]
    matrix = paired_matrix(Q, X, metric=metric)
    short = 1 - 1e-13 if metric == "jaccard" else 1  # a radius reaches a fraction just above it
    least = -np.inf if metric == "negative_dot" else 0
    for rank in 1, 3, 100:
        radii = np.nan_to_num(np.sort(matrix)[:, rank])
        for limits in radii, np.nextafter(radii * dtype(short), dtype(least)):
            graph = radius_neighbors(Q, X, radius=limits, metric=metric)
            assert_array_equal(graph.indices, np.nonzero(matrix <= limits[:, None])[1])


@pytest.mark.parametrize("radius", [0, 0.05, 0.3])
@pytest.mark.parametrize("metric", METRICS)
def test_a_join_is_that_of_brute_force(forced, only, rng, metric, radius):
    X = words(rng, 2000, 300, 12)
    X = X[np.diff(X.indptr) > 2]
    X.data *= rng.choice([1, 1, 1, 1.25], X.nnz)
    radius = 10 * radius - 4 if metric == "negative_dot" else radius
    graph = radius_neighbors(X, radius=radius, metric=metric)
    only("brute force")
    expected = radius_neighbors(X, radius=radius, metric=metric)
    assert expected.nnz > 0
    for part in "indptr", "indices", "data":
        assert_array_equal(getattr(graph, part), getattr(expected, part))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("metric", METRICS)
def test_odd_rows(forced, rng, metric, dtype):
    X, info = words(rng, 120, 50, 6, "signed", dtype), np.finfo(dtype)
    odd = [np.nan, np.inf, -np.inf, info.max, info.tiny, info.smallest_subnormal, 0, info.max**0.3]
    odd = odd[metric == "jaccard" :]  # which refuses NaN
    for row, value in zip(rng.permutation(120), odd * 3, strict=False):
        X.data[X.indptr[row] : X.indptr[row + 1]][: rng.integers(1, 7)] = value
    check_search(X, None, 5, metric=metric)
    check_search(X, X[::2], 20, metric=metric)
    check_search(X, None, 119, metric=metric)  # too few may be regular
    matrix = paired_matrix(X, X, metric=metric)
    graph = radius_neighbors(X, X, radius=np.inf, metric=metric)
    assert_array_equal(graph.data, matrix[~np.isnan(matrix)])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_disjoint_rows_whose_norms_differ_in_the_last_bits(forced, rng, metric, dtype):
    data = rng.random((300, 2))
    data /= np.linalg.norm(data, axis=1, keepdims=True)
    X = sp.csr_array((data.ravel().astype(dtype), np.arange(600), np.arange(0, 601, 2)))
    for k in 1, 6, 70:
        check_search(X, None, k, metric=metric)


def test_weights_and_dense_queries(forced, rng):
    X, w = words(rng, 150, 400, 9, "signed"), rng.random(400) * (rng.random(400) < 0.9)
    check_search(X, None, 4, metric="cosine", w=w)
    check_search(X, None, 4, metric="negative_dot", w=w)
    check_search(X, None, 4, metric="seuclidean", V=w + 0.1)
    queries = rng.standard_normal((2, 400))
    check_search(queries, X, 4, paired_matrix(sp.csr_array(queries), X))
    for options in {"metric": "jaccard", "w": w}, {"w": w * 1e-200}:
        with pytest.raises(ValueError, match=DOES_NOT_APPLY):
            kneighbors(X, k=4, **options)


def test_threads_sections_and_progress(forced, eager_threads, progress_bars, small_sections, rng):
    X = words(rng, 400, 900, 5)
    matrix = paired_matrix(X, X, metric="cosine")
    check_search(X, None, 7, matrix, metric="cosine", workers=3, progress=True)
    assert len(small_sections) > 1
    assert progress_bars == [(400**2, 400**2)] * 2


def test_the_choice(chosen, rng):
    X = words(rng, 4000, 10**5, 30)
    expected = kneighbors(X[:1], X, k=3, metric="cosine")
    years = sp.hstack([X, rng.integers(1990, 2025, (4000, 1))], format="csr")
    kneighbors(years[:500], years, k=3)
    assert chosen == ["BruteForce"] * 2
    index = NeighborIndex(X, "cosine")
    chosen.clear()
    assert_array_equal(index.kneighbors(X[:1], k=3, workers=2), expected)
    kneighbors(X, k=2, metric="cosine")
    assert chosen == ["InvertedIndex"] * 2


def test_many_rows_that_share_little(chosen, rng):
    """There are 4e10 pairs, and 1e12 columns."""
    count = 200_000
    columns = rng.choice(10**12, count // 2, replace=False).repeat(2)
    X = sp.csr_array((np.ones(count), columns, np.arange(count + 1)), (count, 10**12))
    tracemalloc.start()
    graph = radius_neighbors(X, radius=0.5, metric="cosine")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(graph.indices, np.arange(count) ^ 1)
    assert peak < 1000 * count
    assert_array_equal(kneighbors(X, k=3)[1][[0, 5, -1]], [[1, 2, 3], [4, 0, 1], [count - 2, 0, 1]])
    assert set(chosen) == {"InvertedIndex"}


def test_long_lists_on_every_target(target, forced, rng):
    check_search(words(rng, 300, 40, 10, "signed"), None, 6, metric="cosine")


@pytest.mark.parametrize("metric, count", [("cosine", 0), ("euclidean", 30)])
def test_an_infinite_row_has_no_angle_to_score(metric, count):
    X = sp.eye_array(100, format="csr")
    X.data[:30] = np.inf
    search = read_search(X, metric=metric)
    assert len(InvertedIndex(search, need_of(1), Survey(search, 1)).index.extremes) == count


def test_a_graph_of_rows_that_share_many_columns_takes_one_triangle(chosen, rng):
    X = words(rng, 4000, 10**4, 200)
    kneighbors(X, k=2, metric="cosine")
    assert chosen == ["BruteForce"]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
@pytest.mark.parametrize("width", [12, 400], ids=["long lists", "short lists"])
def test_each_size_has_its_own_least_cosine(forced, rng, metric, width, dtype):
    X = words(rng, 40, width, 12, "signed", dtype)
    X = sp.csr_array(X * rng.lognormal(0, 2, (40, 1)).astype(dtype))
    check_each_pair_as_a_radius(X, metric=metric)


@pytest.mark.parametrize("width", [30, 3000], ids=["long lists", "short lists"])
def test_long_rows_are_not_offered_to_short_ones(rng, width):
    """The short rows are every query's nearest, so its least cosine is negative."""
    X = words(rng, 3000, width, 20)
    X = sp.csr_array(X * rng.lognormal(0, 1, (3000, 1)))
    search, need = read_search(X), need_of(3)
    producer = InvertedIndex(search, need, Survey(search, 3))
    offers = producer.make_scan(need.make_consumer(producer.setup())).feed(None)
    assert 0 < offers < 0.1 * (X @ X.T).nnz
