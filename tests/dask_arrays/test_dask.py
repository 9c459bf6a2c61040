"""The lazy functions against the in-memory ones, on threads and on a two-process cluster."""

import os
import time
from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import mathops

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
lazy = pytest.importorskip("mathops.dask")

CHUNKINGS = [(-1, -1), (7, -1), (16, 2), ((1, 0, 30, 19), 3)]


@pytest.fixture(params=["128MiB", "600B"])
def chunk_size(request):
    with dask.config.set({"array.chunk-size": request.param}):
        yield


def assert_same_graph(actual, expected):
    assert (type(actual), actual.shape) == (sp.csr_array, expected.shape)
    for part in ("indptr", "indices", "data"):
        assert_array_equal(getattr(actual, part), getattr(expected, part))


def fields(counts):
    return counts.positive, counts.negative, counts.neutral


@pytest.mark.parametrize("chunks", CHUNKINGS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "seuclidean", "mahalanobis"])
def test_distances(chunk_size, rng, metric, chunks):
    X = rng.standard_normal((50, 5)) + 1e6 * (metric != "cosine")
    D = da.from_array(X, chunks)
    assert_allclose(lazy.pdist(D, metric).compute(), mathops.pdist(X, metric), rtol=1e-12)
    expected = mathops.cdist(X, X[:9] + 1, metric)
    assert_allclose(lazy.cdist(D, X[:9] + 1, metric).compute(), expected, rtol=1e-12)


@pytest.mark.parametrize("chunks", CHUNKINGS)
@pytest.mark.parametrize("alone", [True, False])
def test_neighbors_with_ties(chunk_size, rng, alone, chunks):
    X = rng.integers(0, 2, (50, 5)).astype(np.float32)
    X[3, 1] = np.nan
    D = da.from_array(X, chunks)
    sets, lazy_sets = ([X], [D]) if alone else ([X[:11], X], [D[:11], D])
    for k in (3, 49):
        actual = dask.compute(*lazy.kneighbors(*lazy_sets, k=k))
        assert_array_equal(actual, mathops.kneighbors(*sets, k=k))
        assert [x.dtype for x in actual] == [np.float32, np.intp]
    graph = lazy.radius_neighbors(*lazy_sets, radius=1).compute()
    assert (graph.data == 0).any()
    assert_same_graph(graph, mathops.radius_neighbors(*sets, radius=1))


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize("sets, include_self", [(1, False), (1, True), (2, False)])
def test_filtered_neighbors(short_tasks, rng, sets, include_self, is_lazy):
    X = rng.integers(4, size=(40, 2)).astype(float)
    X[:3, 0], where, radii = (np.nan, np.inf, np.inf), rng.random(40) < 0.6, 3 * rng.random(40)
    labels = rng.choice(np.array(["a", "b", "ab", None]), 40)

    def search(module, wrap):
        arrays = [wrap(X), wrap(X[::-1])][:sets]
        same = wrap(labels) if sets == 1 else (wrap(labels), wrap(np.roll(labels, 1)))
        filters = {"where": wrap(where), "exclude_same": same, "include_self": include_self}
        return [
            *module.kneighbors(*arrays, k=30, **filters),
            *module.kneighbors(*arrays, k=5, max_distance=wrap(radii), **filters),
            *module.kneighbors(*arrays, k=5, max_distance=1, include_self=include_self),
            module.radius_neighbors(*arrays, radius=2, **filters),
        ]

    def wrap(x):
        return da.from_array(x, 13) if is_lazy or x.ndim == 2 else x

    with dask.config.set({"array.chunk-size": "300B"}):
        *found, graph = dask.compute(*search(lazy, wrap))
    *expected, expected_graph = search(mathops, np.asarray)
    assert_equal(found, expected)
    assert_same_graph(graph, expected_graph)


def test_sparse_blocks_parameters_and_callables(chunk_size, rng):
    X = rng.integers(0, 3, (20, 6))
    D = da.from_array(X, (6, -1)).map_blocks(sp.csr_array)
    for metric, params in [(3, {"w": np.arange(6)}), (lambda u, v: abs(u - v).max(), {})]:
        expected = mathops.pdist(X, metric, **params)
        assert_allclose(lazy.pdist(D, metric, **params).compute(), expected, rtol=1e-13)
    assert_array_equal(lazy.kneighbors(D, k=2)[1].compute(), mathops.kneighbors(X, k=2)[1])


@pytest.mark.parametrize("kind", [sp.coo_matrix, sp.dia_array, sp.bsr_array])
def test_sparse_formats_that_cannot_be_sliced(chunk_size, kind):
    X = np.tri(14, 3)
    for rows in (kind(X), da.from_array(X, (9, -1)).map_blocks(kind, meta=kind((0, 0)))):
        assert_array_equal(lazy.pdist(rows).compute(), mathops.pdist(X))


def test_a_function_gets_only_the_pairs_asked_for(chunk_size):
    def metric(u, v):
        assert u[0] < v[0]
        return v[0] - u[0]

    X = np.arange(40.0)[:, None]
    assert_array_equal(lazy.pdist(da.from_array(X, 3), metric).compute(), mathops.pdist(X))


def test_masks_objects_and_empty_chunks():
    x = np.ma.array([1, 2, 3, 1], mask=[0, 1, 0, 0])
    assert lazy.unique(da.from_array(x, 2)).compute().tolist() == [1, 3, None]
    assert lazy.allclose(x, [1, 9, 3, 1]).compute()
    assert lazy.unique(np.array(list("aba"), object)).compute().tolist() == ["a", "b"]
    assert lazy.allclose(da.ones((1, 3), chunks=((0, 1), 3)), np.ones((6, 3))).compute()
    nothing = da.zeros((0, 0), chunks=((0, 0), (0, 0)))
    assert lazy.cdist(nothing, nothing).compute().shape == (0, 0)


def test_no_pairs():
    assert lazy.pdist(da.ones((1, 3)), "seuclidean").compute().shape == (0,)
    assert lazy.cdist(da.ones((0, 3)), da.ones((2, 3)), "seuclidean").compute().shape == (0, 2)


def test_allclose(rng):
    a = rng.standard_normal((20, 6)).astype(np.float32)
    A = da.from_array(a, (7, 4))
    off = a.copy()
    off[19, 5] += 1e-3
    for b, options in [(a, {}), (off, {}), (off, {"atol": np.arange(6) * 1e-3}), (a[0], {})]:
        actual = lazy.allclose(A, da.from_array(b, 5), **options).compute()
        assert actual == np.allclose(a, b, **options)
    assert lazy.allclose(da.full(4, 0.1, dtype="f4"), 0.1, 0, 0).compute()
    assert lazy.allclose(np.nan, np.nan, equal_nan=True).compute()


@pytest.mark.parametrize("dtype", ["f8", "i2", "U3"])
@pytest.mark.parametrize("equal_nan", [True, False])
def test_unique(chunk_size, rng, dtype, equal_nan):
    x = rng.integers(0, 400, (40, 30)).astype(dtype)
    if dtype == "f8":
        x[::7, 3] = np.nan
    D = da.from_array(x, (6, 11))
    expected = np.unique(x, return_counts=True, equal_nan=equal_nan)
    actual = dask.compute(*lazy.unique(D, return_counts=True, equal_nan=equal_nan))
    for found, wanted in zip(actual, expected, strict=True):
        assert_array_equal(found, wanted, strict=True)
    assert_array_equal(lazy.unique(D[x[1, 0] == D]).compute(), [x[1, 0]])


@pytest.mark.parametrize("ids", [None, "i8", "U2", "O"])
def test_pairs_of_queries_that_span_chunks(chunk_size, rng, ids):
    score, label, weight = rng.integers(0, 9, (300, 2)), rng.integers(0, 3, 300), rng.random(300)
    query = None if ids is None else rng.integers(0, 40, 300).astype("U2").astype(ids)
    lazy_query = None if ids is None else da.from_array(query, 70)
    inputs = da.from_array(score, (32, 1)), da.from_array(label[:, None], 50), lazy_query
    for options in [
        {"column": -1, "accumulate": (1, 2, 3)},
        {"column": 0, "per_query": True},
        {"column": 1, "weight": weight},
    ]:
        expected = mathops.positive_negative_pair(score, label, query, **options)
        actual = lazy.positive_negative_pair(*inputs, **options).compute()
        assert_allclose(fields(actual), fields(expected), rtol=1e-13)


def test_errors():
    X = da.arange(12.0, chunks=4).reshape(6, 2)
    with pytest.raises(ValueError, match=r"X.compute_chunk_sizes\(\)"):
        lazy.pdist(X[X[:, 0] > 2])
    with pytest.raises(ValueError, match="2-dimensional"):
        lazy.pdist(X[0])
    with pytest.raises(ValueError, match="unknown metric"):
        lazy.cdist(X, X, "nope")
    with pytest.raises(ValueError, match="5 candidates"):
        lazy.kneighbors(X, k=6)
    with pytest.raises(ValueError, match="do not broadcast"):
        lazy.allclose(X, X.T)
    with pytest.raises(ValueError, match="one row for each"):
        lazy.positive_negative_pair(X, X[:3, 0])
    with pytest.raises(ValueError, match="score is NaN in row 5"):
        lazy.positive_negative_pair(da.where(X == 10, np.nan, X), X[:, 0], column=0).compute()


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        mock.patch.dict(os.environ),  # the cluster sets OMP_NUM_THREADS here
        dask.config.set(temporary_directory=str(tmp_path_factory.mktemp("cluster"))),
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore:Port 8787:UserWarning")
class TestCluster:
    def test_every_function(self, client, rng):
        X = rng.integers(0, 5, (90, 4))
        D = da.from_array(X, (25, 3))
        assert_allclose(lazy.cdist(D, D, "mahal").compute(), mathops.cdist(X, X, "mahal"), 1e-12)
        assert_array_equal(dask.compute(*lazy.kneighbors(D, k=4)), mathops.kneighbors(X, k=4))
        graph = lazy.radius_neighbors(D, radius=2).compute()
        assert_same_graph(graph, mathops.radius_neighbors(X, radius=2))
        assert lazy.allclose(D, X).compute()
        assert_array_equal(lazy.unique(D).compute(), np.unique(X))
        counts = lazy.positive_negative_pair(D, D[:, 1], D[:, 2].astype("U1"), column=0).compute()
        assert fields(counts) == fields(
            mathops.positive_negative_pair(X, X[:, 1], X[:, 2], column=0)
        )

    def test_condensed_result_goes_to_zarr(self, client, rng, tmp_path, short_tasks):
        zarr = pytest.importorskip("zarr")
        X = rng.standard_normal((300, 8))
        condensed = lazy.pdist(da.from_array(X, (70, -1)))
        assert condensed.npartitions > 4
        condensed.to_zarr(tmp_path / "distances.zarr")
        assert_array_equal(zarr.open(tmp_path / "distances.zarr")[:], mathops.pdist(X))

    def test_one_chunk_keeps_both_workers_busy(self, client, rng, short_tasks):
        import distributed

        def meet(u, v):
            """Wait, the first time in a process, until the other has started too."""
            if not arrived:
                distributed.Event(f"{distributed.get_worker().name} started").set()
                arrived.append(all(distributed.Event(f"{n} started").wait(60) for n in (0, 1)))
            assert arrived == [True]
            return abs(u[0] - v[0])

        X, arrived = rng.random((30, 1)), []
        found = lazy.kneighbors(da.from_array(X, -1), k=2, metric=meet)[1].compute()
        assert_array_equal(found, mathops.kneighbors(X, k=2)[1])

    def test_survives_a_killed_worker(self, client, rng, short_tasks):
        import distributed
        import psutil

        def hold_last_block(block, block_id):
            if block_id[0] == 3:
                distributed.secede()
                distributed.Event("held").set()
                distributed.Event("killed").wait(timeout=60)
            return block

        def results(module, X):
            return [
                *module.kneighbors(X, k=5),
                *module.kneighbors(X[::3], X, k=5),
                module.pdist(X),
                module.unique(X),
                module.positive_negative_pair(X, X[:, 1], X[:, 2], column=0).positive,
                module.radius_neighbors(X, radius=12),
            ]

        X = rng.integers(0, 9, (200, 16))
        held = da.from_array(X, (50, -1)).map_blocks(hold_last_block, meta=X[:0])
        with dask.config.set({"array.chunk-size": "8KiB"}):
            futures = [client.compute(result) for result in results(lazy, held)]
        assert distributed.Event("held").wait(timeout=60)
        deadline, holders = time.monotonic() + 60, []
        while not holders and time.monotonic() < deadline:
            time.sleep(0.05)
            holders = [worker for worker, keys in client.has_what().items() if keys]
        assert not any(future.done() for future in futures)
        psutil.Process(client.run(os.getpid)[holders[0]]).kill()
        distributed.Event("killed").set()
        *arrays, graph = (future.result(timeout=60) for future in futures)
        *expected, expected_graph = results(mathops, X)
        assert_equal(arrays, expected)
        assert_same_graph(graph, expected_graph)
        assert holders[0] not in client.nthreads()
