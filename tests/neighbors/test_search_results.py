"""What the functions, the index and Dask all return for NaN, float16, fractions and estimates."""

from fractions import Fraction

import numpy as np
import pytest
import reference
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import mathops
from mathops import NeighborIndex


class ByIndex:
    @staticmethod
    def kneighbors(A, B=None, *, k, include_self=False, **options):
        index = NeighborIndex(A if B is None else B, **options)
        return index.kneighbors(None if B is None else A, k=k, include_self=include_self)

    @staticmethod
    def radius_neighbors(A, B, *, radius, **options):
        return NeighborIndex(B, **options).radius_neighbors(A, radius=radius)


class ByDask:
    @staticmethod
    def kneighbors(*sets, **options):
        lazy, da = pytest.importorskip("mathops.dask"), pytest.importorskip("dask.array")
        return da.compute(*lazy.kneighbors(*(da.from_array(x, (7, -1)) for x in sets), **options))

    @staticmethod
    def radius_neighbors(*sets, **options):
        lazy, da = pytest.importorskip("mathops.dask"), pytest.importorskip("dask.array")
        sets = [da.from_array(x, (7, -1)) for x in sets]
        return lazy.radius_neighbors(*sets, **options).compute()


@pytest.fixture(params=[mathops, ByIndex, ByDask], ids=["function", "index", "dask"])
def way(request):
    return request.param


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.longdouble])
def test_nan_is_no_neighbor(way, dtype):
    X = np.arange(20, dtype=dtype)[:, np.newaxis] ** 2
    X[[0, 8, 19]] = np.nan
    present = [i for i in range(20) if i not in (0, 8, 19)]
    distances, indices = way.kneighbors(X[:2], X, k=19)
    assert indices.tolist() == [[20] * 19, [*present, 20, 20]]
    assert_array_equal(np.isnan(distances), indices == 20)
    distances, indices = way.kneighbors(X, k=18, include_self=True)
    assert indices[:2].tolist() == [[20] * 18, [*present, 20]]
    assert_array_equal(np.isnan(distances), indices == 20)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_one_query_of_an_index_without_an_angle(rng, storage):
    index = NeighborIndex(storage(rng.random((20_000, 3))), "cosine")
    assert index.kneighbors(storage(np.zeros((1, 3))), k=2)[1].tolist() == [[20_000] * 2]


def test_nan_among_many_queries(eager_threads, rng):
    A, is_missing = rng.random((10_001, 2)), rng.random(10_001) < 0.5
    A[is_missing] = np.nan
    indices = mathops.kneighbors(A, [[np.nan, 0], [0, 0]], k=2, workers=3)[1]
    assert_array_equal(indices, np.where(is_missing[:, np.newaxis], 2, [1, 2]))


def test_float16_is_searched_in_float32(way, rng):
    B = rng.uniform(0, 250, (60, 12)).astype(np.float16)
    A, options = np.vstack([B[:9], np.full((1, 12), 7e4, "f4")]), {"metric": "sqeuclidean"}
    for queries in A, B[:9]:
        expected = mathops.kneighbors(queries.astype("f4"), B.astype("f4"), k=50, **options)
        found = way.kneighbors(queries, B, k=50, **options)
        assert 65_504 < expected[0][0, -1] < np.inf
        assert_array_equal(found[0], expected[0], strict=True)
        assert_array_equal(found[1], expected[1])
        graph = way.radius_neighbors(queries, B, radius=expected[0][:, -1], **options)
        assert (graph.dtype, graph.nnz) == (np.float32, 50 * len(queries))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["hamming", "jaccard", "russellrao"])
def test_one_less_a_similarity_reaches_its_fraction(way, metric, dtype):
    B = np.tri(20, dtype=dtype)
    similarities = [float(Fraction(count, 20)) for count in range(1, 20)]
    radii, A = 1 - np.array(similarities), np.ones((19, 20), dtype)
    counts = np.diff(way.radius_neighbors(A, B, radius=radii, metric=metric).indptr)
    assert counts.tolist() == list(range(20, 1, -1))
    for radius in 1 - 0.8, np.float64(1 - 0.8):
        assert way.radius_neighbors(A[:1], B, radius=radius, metric=metric).nnz == 5


def test_only_fractions_are_reached_and_only_from_near(way):
    A, B = np.ones((1, 5)), np.tri(5)[3:4]
    assert way.radius_neighbors(A, B, radius=0.2 - 9e-16, metric="jaccard").nnz == 1
    for radius in 0.2 - 11e-16, [0.2 - 11e-16]:
        assert way.radius_neighbors(A, B, radius=radius, metric="jaccard").nnz == 0
    assert way.radius_neighbors(A, B, radius=1 - 0.8, metric="jaccard", w=np.ones(5)).nnz == 0
    assert way.radius_neighbors(A, B, radius=1 - 2e-16, metric="cityblock").nnz == 0


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis", "gower"])
def test_estimates_come_from_the_candidates(way, rng, metric):
    A, B = rng.standard_normal((9, 3)) * [100, 10, 1], rng.standard_normal((30, 3))
    given = {
        "seuclidean": {"V": B.var(axis=0, ddof=1)},
        "mahalanobis": {"VI": np.linalg.inv(np.cov(B.T))},
        "gower": {"ranges": np.ptp(B, axis=0)},
    }
    matrix = reference.cdist(A, B, metric, **given[metric])
    distances, indices = way.kneighbors(A, B, k=4, metric=metric)
    assert_array_equal(indices, np.argsort(matrix, axis=1)[:, :4])
    assert_allclose(distances, np.sort(matrix, axis=1)[:, :4].astype(float), rtol=1e-12)
    radius = float(np.median(matrix))
    graph = way.radius_neighbors(A, B, radius=radius, metric=metric)
    assert_array_equal(graph.indices, np.nonzero(matrix <= radius)[1])
