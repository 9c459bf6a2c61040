"""`NeighborIndex` against the functions, and `include_self` and radii in all three."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import params_for, rows_for
from search_checks import neighbors_at, paired_matrix

import mathops
from mathops import NeighborIndex, kneighbors, radius_neighbors
from mathops._distance.metrics import METRICS
from mathops._neighbors.run import search_nearest


def assert_same(actual, expected):
    if sp.issparse(expected):
        actual, expected = ((g.data, g.indices, g.indptr) for g in (actual, expected))
    for part, expected_part in zip(actual, expected, strict=True):
        assert_array_equal(part, expected_part, strict=True)


def check_index(A, B, k=4, function_options=None, **options):
    index = NeighborIndex(B, **options)
    options |= function_options or {}
    for one in index, pickle.loads(pickle.dumps(index)):
        for queries, sets in (A, (A, B)), (A[:1], (A[:1], B)), (None, (B,)):
            expected = kneighbors(*sets, k=k, **options)
            assert_same(one.kneighbors(queries, k=k), expected)
            radius = np.nan_to_num(expected[0][:, -1])
            expected = radius_neighbors(*sets, radius=radius, **options)
            assert_same(one.radius_neighbors(queries, radius=radius), expected)
    return index


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("metric", METRICS)
def test_every_metric(rng, metric, storage):
    X = rows_for(metric, rng, 150, 7, np.float32)
    params = params_for(metric, rng, X.shape[1], weighted=storage is np.asarray)
    if "ranges" in METRICS[metric].parameters:
        params["ranges"], storage = np.full(7, 9), np.asarray
    check_index(storage(X[:30]), storage(X[30:]), metric=metric, **params)


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "g", "u1", "i8"])
@pytest.mark.parametrize("shape", [(3000, 3), (700, 70)])
def test_types_and_sizes(rng, shape, dtype):
    X = np.asfortranarray(rng.uniform(0, 100, shape), dtype)
    X = X[:200] if dtype == "g" else X
    index = check_index(X[:50], X[50:])
    assert (index.shape, index.dtype) == (X[50:].shape, kneighbors(X[:2], k=1)[0].dtype)


def test_a_python_function_and_large_integers(rng):
    X = rng.integers(0, 4, (40, 5))
    check_index(X[:5], X[5:], metric=largest_gap, scale=np.arange(5))
    X[0] = 9  # which the index has never seen
    check_index(X[:5] + 2**62, X[5:] + 2**62, metric="hamming")
    check_index(X[:5] + 2**62, X[5:], metric="hamming")


@pytest.mark.parametrize("metric", ["hamming", "tanimoto"])
def test_packed_bits(rng, metric):
    X = np.packbits(rng.random((300, 77)) < 0.3, axis=1)
    index = check_index(X[:40], X[40:], metric=metric, packed_bits=77)
    with pytest.raises(TypeError, match=r"got int64; the index holds dense uint8"):
        index.kneighbors(X[:1].astype(np.int64), k=1)
    with pytest.raises(ValueError, match="padding"):
        index.kneighbors(X[:1] | 1, k=1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"p": 3, "w": [1, 5]},
        {"boxsize": 2.0},
        {"metric": "cosine"},
        {"metric": "haversine"},
        {"metric": "mahalanobis", "VI": [[2, 1], [1, 3]]},
    ],
)
def test_one_query_goes_straight_to_the_tree(monkeypatch, rng, options, dtype):
    B, A = rng.uniform(-1, 1, (20_000, 2)).astype(dtype), rng.uniform(-1, 1, (12, 2))
    A[:4, 1] = np.nan, np.inf, 1e30, 1e-30
    A[2, 1] = 6 if options.get("metric") == "haversine" else A[2, 1]
    A[4] = B[:3] = 0
    index, expected = NeighborIndex(B, **options), kneighbors(A, B, k=5, dtype=dtype, **options)
    monkeypatch.delattr("mathops._neighbors.index.search_nearest")
    for queries, k in (A, 5), (np.asfortranarray(A, dtype), 2):
        found = [index.kneighbors(query[None], k=k) for query in queries]
        assert_same(map(np.concatenate, zip(*found, strict=True)), [x[:, :k] for x in expected])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("metric", ["cosine", "euclidean", "sqeuclidean", "jaccard"])
def test_one_sparse_query_goes_straight_to_the_lists(monkeypatch, rng, metric, is_weighted, dtype):
    B = sp.random_array((3000, 700), density=0.01, dtype=dtype, rng=rng, format="lil")
    B[:5, :400], B[5] = rng.random((5, 400)), 0
    B = B.tocsr()
    params = {"w": 1 + rng.random(700)} if is_weighted and metric != "jaccard" else {}
    index = NeighborIndex(B, metric, **params)
    # More queries than the sums last for without being cleared, both long and short.
    A = B[:70].toarray().astype(float) * (1 + 1e-4 * rng.standard_normal((70, 700)))
    A[6:20] *= rng.choice([-1, 1], 700)
    A[66:, :] = np.array([[0], [1], [0], [0]])
    A[5, 0], A[68, 0], A[69, 0] = 1, np.nan if metric != "jaccard" else 1, 1e300
    expected = index.kneighbors(sp.csr_array(A), k=7)

    general = []
    monkeypatch.setattr(
        "mathops._neighbors.index.search_nearest",
        lambda *arguments: general.append(1) or search_nearest(*arguments),
    )
    for storage, k in (sp.csr_array, 7), (sp.coo_matrix, 1):
        found = [index.kneighbors(storage(query[None]), k=k) for query in A]
        assert_same(map(np.concatenate, zip(*found, strict=True)), [x[:, :k] for x in expected])
    assert len(general) == 2 * (2 if metric == "jaccard" else 4)


def largest_gap(u, v, scale):
    return np.max(scale * np.abs(u - v))


@pytest.mark.parametrize("scale", [1, 1e200])
@pytest.mark.parametrize("metric, name", [("seuclidean", "V"), ("mahalanobis", "VI")])
def test_estimates_come_from_the_indexed_rows(rng, metric, name, scale):
    B, A = rng.random((60, 3)), 50 * rng.random((9, 3))
    value = B.var(axis=0, ddof=1) if name == "V" else np.linalg.inv(np.cov(B.T))
    found = NeighborIndex(B * scale, metric).kneighbors(A * scale, k=3)
    assert_allclose(found, kneighbors(A, B, k=3, metric=metric, **{name: value}), rtol=1e-12)


def test_queries_are_converted_to_its_type(rng):
    B, A = rng.random((2, 50, 3))
    expected = kneighbors(A, B, k=3, dtype=np.float32)
    assert_same(NeighborIndex(B.astype(np.float32)).kneighbors(A.tolist(), k=3), expected)
    index = NeighborIndex(B, dtype=np.float32)
    assert_same(index.kneighbors(A, k=3), expected)
    assert index.nbytes == NeighborIndex(B.astype(np.float32)).nbytes


@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
def test_it_owns_its_rows_and_parameters(rng, storage):
    B, w = storage(rng.random((50, 3))), np.ones(3)
    index, expected = NeighborIndex(B, w=w), kneighbors(B, k=2, w=w)
    w[0] = 0
    for part in (B.data, B.indices) if sp.issparse(B) else [B]:
        part[...] = 0
    assert_same(index.kneighbors(k=2), expected)
    assert_same(pickle.loads(pickle.dumps(index)).kneighbors(k=2), expected)


CORPORA = {
    "points": lambda rng: (rng.random((60_000, 3)), "euclidean"),
    "embeddings": lambda rng: (rng.standard_normal((20_000, 96), np.float32), "cosine"),
    "cityblock": lambda rng: (rng.random((20_000, 40)), "cityblock"),
    "correlation": lambda rng: (rng.random((20_000, 40)), "correlation"),
    "booleans": lambda rng: (rng.random((20_000, 256)) < 0.1, "jaccard"),
    "sparse": lambda rng: (
        sp.random_array((20_000, 5000), density=0.01, rng=rng).tocsr(),
        "cosine",
    ),
}


@pytest.mark.parametrize("corpus", CORPORA.values(), ids=CORPORA)
def test_memory(rng, corpus):
    B, metric = corpus(rng)
    size = B.data.nbytes + B.indices.nbytes + B.indptr.nbytes if sp.issparse(B) else B.nbytes
    tracemalloc.start()
    try:
        index = NeighborIndex(B, metric)
        held = tracemalloc.get_traced_memory()[0]
        assert size <= index.nbytes <= 3 * size
        assert abs(held - index.nbytes) < 0.1 * size
        index.kneighbors(B[:200], k=5)
        tracemalloc.reset_peak()
        index.kneighbors(B[:1], k=5, workers=2)
        now, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert now - held < 0.02 * size
    assert peak - held < 0.25 * size


@pytest.mark.parametrize("width", [3, 50])
def test_queries_from_many_threads(rng, width):
    B, A = rng.random((5000, width)), rng.random((60, width))
    index, expected = NeighborIndex(B), kneighbors(A, B, k=5)
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda query: index.kneighbors(query[None], k=5), A))
    assert_same([np.concatenate(parts) for parts in zip(*found, strict=True)], expected)


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean"])
def test_no_rows(metric):
    index = NeighborIndex(np.empty((0, 2)), metric)
    assert index.kneighbors([[1, 2]], k=0)[1].shape == (1, 0)
    assert index.radius_neighbors([[1, 2]], radius=1).shape == (1, 0)
    assert NeighborIndex(np.eye(2), metric).kneighbors(np.empty((0, 2)), k=1)[1].shape == (0, 1)


def test_errors_say_what_came_and_what_is_held():
    dense, sparse = NeighborIndex(np.ones((9, 3), "f4")), NeighborIndex(sp.eye_array(3))
    holds = r"the index holds dense float32 rows of shape \(9, 3\)"
    for index, query, error, message in [
        (dense, np.ones((1, 4)), ValueError, rf"float64 rows of shape \(1, 4\).*{holds}"),
        (dense, np.ones((2, 1, 3)), ValueError, rf"\(2, 1, 3\).*{holds}"),
        (dense, np.ones((1, 3), "c8"), TypeError, f"complex64.*{holds}"),
        (dense, sp.eye_array(3), TypeError, f"XA has sparse.*{holds}.*toarray"),
        (sparse, np.eye(3), TypeError, "XA has dense.*holds sparse.*csr_array"),
        (dense, np.ones(3), ValueError, r"reshape\(1, -1\)"),
    ]:
        with pytest.raises(error, match=message):
            index.kneighbors(query, k=1)
    for k, error in (-1, ValueError), (10, ValueError), (1.0, TypeError):
        with pytest.raises(error, match="k must"):
            dense.kneighbors(np.ones((1, 3), "f4"), k=k)
    with pytest.raises(ValueError, match=r"X must have shape \(n, d\)"):
        NeighborIndex(np.ones((2, 2, 2)))
    with pytest.raises(AttributeError):
        dense.shape = 1, 1


def test_repr():
    assert repr(NeighborIndex(sp.eye_array(1000, 2), w=[1, 2], p=3)) == (
        "<NeighborIndex of 1,000 sparse rows and 2 columns, metric='minkowski', w=..., p=3, "
        "dtype=float64>"
    )


class ByIndex:
    @staticmethod
    def kneighbors(X, *, metric, **options):
        return NeighborIndex(X, metric).kneighbors(**options)

    @staticmethod
    def radius_neighbors(X, *, metric, **options):
        return NeighborIndex(X, metric).radius_neighbors(**options)


class ByDask:
    @staticmethod
    def kneighbors(X, **options):
        lazy, da = pytest.importorskip("mathops.dask"), pytest.importorskip("dask.array")
        return da.compute(*lazy.kneighbors(da.from_array(X, (17, -1)), **options))

    @staticmethod
    def radius_neighbors(X, **options):
        lazy, da = pytest.importorskip("mathops.dask"), pytest.importorskip("dask.array")
        return lazy.radius_neighbors(da.from_array(X, (17, -1)), **options).compute()


@pytest.mark.parametrize("way", [mathops, ByIndex, ByDask], ids=["function", "index", "dask"])
class TestOptions:
    @pytest.mark.parametrize("metric", ["euclidean", "cosine", "russellrao"])
    def test_each_row_is_its_own_first_neighbor(self, rng, way, metric):
        X = rng.integers(0, 3, (60, 2)).astype(np.float32)
        matrix = paired_matrix(X, X, metric=metric)
        order = np.argsort(np.where(np.eye(60), -1, matrix), axis=1, kind="stable")
        for k in 0, 1, 7, 60:
            expected = neighbors_at(matrix, order[:, :k])
            assert_same(way.kneighbors(X, k=k, include_self=True, metric=metric), expected)
        graph = way.radius_neighbors(X, radius=1, include_self=True, metric=metric)
        assert_same(graph, radius_neighbors(X, X, radius=1, metric=metric))

    @pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
    def test_a_radius_for_each_query(self, rng, way, dtype):
        X = rng.random((60, 3)).astype(dtype)
        matrix = paired_matrix(X, X)
        radii = matrix[:, 5].astype(float)
        radii[::2] = np.nextafter(radii[::2], 0)  # which the result's type would round up
        radii[:2] = 0, np.inf
        graph = way.radius_neighbors(X, radius=radii, metric=None)
        is_within = (matrix <= radii[:, None]) & ~np.eye(60, dtype=bool)
        assert_array_equal(np.diff(graph.indptr), is_within.sum(axis=1))
        assert_array_equal(graph.indices, np.nonzero(is_within)[1])

    def test_bad_options(self, way):
        X = np.eye(3)
        for radius, message in [
            ([1, 2], r"shape \(3,\), one for each query; got shape \(2,\)"),
            ([1, -1, 1], "negative.*-1"),
            ([1, 1, np.nan], "NaN.*query 2"),
        ]:
            with pytest.raises(ValueError, match=message):
                way.radius_neighbors(X, radius=radius, metric=None)
        with pytest.raises(ValueError, match="3 candidates"):
            way.kneighbors(X, k=4, include_self=True, metric=None)
        with pytest.raises(ValueError, match="include_self=True is for one set"):
            way.kneighbors(
                X, k=1, include_self=True, metric=None, **{"XA" if way is ByIndex else "XB": X}
            )


@pytest.mark.parametrize("dtype", ["f2", "i1", "u1"])
@pytest.mark.parametrize(
    "metric", ["euclidean", "cosine", "correlation", "negative_dot", "cityblock", "jensenshannon"]
)
def test_an_index_keeps_no_wide_copy(rng, metric, dtype):
    """A tree would suit these rows, which lie along a curve."""
    X = (50 + 40 * np.sin(rng.random((6000, 1)) * np.arange(64) / 9)).astype(dtype)
    expected = kneighbors(X[:40], X, k=3, metric=metric)
    tracemalloc.start()
    index = NeighborIndex(X, metric)
    for count in 1, 40, 600:
        found = index.kneighbors(X[:count], k=3)[1][:40].copy()
        assert_array_equal(found, expected[1][:count])
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert X.nbytes <= index.nbytes <= 3 * X.nbytes
    assert held <= 3 * X.nbytes


def test_an_index_of_bytes_keeps_no_second_copy_for_its_copies(rng):
    X = rng.integers(-90, 90, (20_000, 64), np.int8)
    X[::4] = 0
    index = NeighborIndex(X)
    assert_array_equal(index.kneighbors(X[:300], k=3), kneighbors(X[:300], X, k=3))
    assert index.nbytes <= 3 * X.nbytes


@pytest.mark.parametrize("dtype", ["f2", "i1", "f8"])
def test_zero_weights_hold_no_column_twice(rng, dtype):
    X, w = (30 * rng.standard_normal((500, 80))).astype(dtype), np.arange(80) % 10
    index = NeighborIndex(X, "canberra", w=w)
    assert X.nbytes <= index.nbytes < 1.5 * X.nbytes
    opened = pickle.loads(pickle.dumps(index))
    assert_array_equal(opened._kept.matrix, X, strict=True)
    assert_array_equal(opened.kneighbors(X, k=3), kneighbors(X, X, k=3, metric="canberra", w=w))
