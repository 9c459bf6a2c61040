"""How calls are cut into tasks, and that no cut changes a result."""

import collections
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import mathops
from mathops._pairs import set_aside
from mathops._pairs.copies import find_copies

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
lazy = pytest.importorskip("mathops.dask")
tasks = pytest.importorskip("mathops.dask._search_tasks")
candidates = pytest.importorskip("mathops.dask._candidates")


def unread(shape, rows, meta=None):
    meta = np.empty((0, 0)) if meta is None else meta
    return da.empty(shape, chunks=(rows, -1)).map_blocks(pytest.fail, meta=meta)


def count_tasks(result, step):
    return sum(f"-{step}" in key[0] for key in result.dask)


def test_one_chunk_is_split_by_its_work():
    X = unread((500_000, 32), -1)
    assert count_tasks(lazy.kneighbors(X, k=5)[0], "search") > 256
    assert count_tasks(lazy.kneighbors(X, k=5, metric="cityblock")[0], "search") > 256
    assert count_tasks(lazy.kneighbors(X, X[:250_000], k=5)[0], "search") > 256
    assert count_tasks(lazy.radius_neighbors(X, radius=1), "search") > 256
    assert count_tasks(lazy.kneighbors(X[:100], X, k=5, metric=np.dot)[0], "search") > 256
    wide = unread((4000, 100_000), -1)
    assert min(lazy.pdist(wide).npartitions, lazy.cdist(wide, wide).npartitions) > 64


@pytest.mark.parametrize(("rows", "columns"), [(100, 32), (10_000, 3), (3000, 128)])
def test_a_thousand_chunks_give_few_tasks(rows, columns):
    X = unread((1000 * rows, columns), rows)
    results = [lazy.kneighbors(X, k=5)[0], lazy.radius_neighbors(X, radius=1)]
    if rows == 100:
        results += [lazy.pdist(X), lazy.cdist(X, X)]
    assert max(len(result.dask) for result in results) < 40_000


def test_results_keep_the_chunks_of_their_queries():
    X = unread((200_000, 32), 1000)
    assert lazy.kneighbors(X, k=5)[0].chunks == (X.chunks[0], (5,))
    assert lazy.radius_neighbors(X, radius=1).chunks == (X.chunks[0], (200_000,))
    assert lazy.cdist(X[:5000], X[:3000]).chunks == ((1000,) * 5, (1000,) * 3)


def test_all_distances_come_in_bounded_equal_chunks():
    X = unread((200_000, 32), 50_000)
    for result in [lazy.pdist(X, "seuclidean"), lazy.cdist(X, X)]:
        assert np.prod(result.chunksize) * 8 <= 2**27
        assert len(result.dask) < 6 * result.npartitions
        assert all(len(set(axis[:-1])) == 1 for axis in result.chunks)


def test_wide_sparse_rows_need_few_tasks():
    S = da.from_array(sp.eye_array(2000, 10**6, format="csr"), (1000, 500_000), asarray=False)
    assert len(lazy.kneighbors(S, k=1)[0].dask) < 50


@pytest.mark.parametrize("rows", [-1, 37])
@pytest.mark.parametrize("chunk_size", ["2KiB", "40KiB"])
def test_pdist_computes_thin_chunks_in_thicker_bands(rng, monkeypatch, chunk_size, rows):
    distances, heights = lazy._distance_tasks.distances, []

    def record(call, a, *others):
        heights.append(len(a))
        return distances(call, a, *others)

    monkeypatch.setattr(lazy._distance_tasks, "distances", record)
    X = rng.integers(0, 9, (120 if chunk_size == "2KiB" else 400, 3))
    with dask.config.set({"array.chunk-size": chunk_size}):
        result = lazy.pdist(da.from_array(X, (rows, -1)))
    assert_array_equal(result.compute(), mathops.pdist(X))
    assert np.median(heights) > 4 * result.chunksize[0] / len(X)


@pytest.fixture
def ways(monkeypatch):
    """Count the searches that had an index, and the indexes that are made."""
    counts = collections.Counter()

    def spy(owner, name, describe):
        function = getattr(owner, name)

        def counted(*args):
            counts[describe(*args)] += 1
            return function(*args)

        monkeypatch.setattr(owner, name, counted)

    spy(tasks, "search", lambda *args: "indexed" if args[-1].is_indexed else "plain")
    spy(candidates, "prepare_candidates", lambda *_: "prepared")
    with dask.config.set(scheduler="synchronous"):
        yield counts


def check_searches(X, rows, queries=None, **options):
    """Compare each kind of search, to the bit, with the one in memory."""
    sets = [X] if queries is None else [queries, X]
    lazy_sets = [da.from_array(x, (rows, -1), asarray=False) for x in sets]
    for include_self in [False, True] if queries is None else [False]:
        options["include_self"] = include_self
        expected = mathops.kneighbors(*sets, k=4, **options)
        found = dask.compute(*lazy.kneighbors(*lazy_sets, k=4, **options))
        assert_array_equal(found[0], expected[0], strict=True)
        assert_array_equal(found[1], expected[1], strict=True)
        radii = np.nan_to_num(expected[0][:, -1])
        radius = radii if include_self or queries is not None else np.median(radii)
        graph = lazy.radius_neighbors(*lazy_sets, radius=radius, **options).compute()
        expected = mathops.radius_neighbors(*sets, radius=radius, **options)
        assert (type(graph), graph.shape) == (sp.csr_array, expected.shape)
        for part in "indptr", "indices", "data":
            assert_array_equal(getattr(graph, part), getattr(expected, part), strict=True)


def with_odd_rows(X):
    X[5], X[77, 2], X[150], X[200:210] = np.nan, np.inf, 0, X[3]
    return X


ROWS = {
    "float32": lambda rng: (with_odd_rows(rng.random((403, 40), "f4")), {}),
    "float16": lambda rng: (rng.random((403, 20)).astype("f2"), {}),
    "far away": lambda rng: (rng.random((403, 40)) + 1e6, {"w": np.arange(40)}),
    "cosine": lambda rng: (with_odd_rows(rng.random((403, 40))), {"metric": "cosine"}),
    "ties": lambda rng: (rng.integers(0, 2, (403, 14)), {"metric": "cityblock", "workers": 3}),
    "sorted": lambda rng: (np.sort(rng.random((1100, 14)), axis=0), {"metric": "canberra"}),
    "large integers": lambda rng: (rng.integers(0, 3, (403, 9)) + 2**60, {"metric": "hamming"}),
    "gower": lambda rng: (with_odd_rows(rng.random((403, 5)))[78:], {"metric": "gower"}),
    "bits": lambda rng: (
        np.packbits(rng.random((403, 77)) < 0.3, axis=1),
        {"metric": "jaccard", "packed_bits": 77},
    ),
    "sparse": lambda rng: (
        sp.random_array((403, 900), density=0.02, format="csr", rng=rng),
        {"metric": "cityblock"},
    ),
}


@pytest.mark.parametrize("make", ROWS.values(), ids=ROWS)
def test_bands_of_one_set(short_tasks, eager_threads, ways, rng, make):
    X, options = make(rng)
    check_searches(X, -1, **options)
    assert ways["indexed"] > ways["prepared"]


@pytest.mark.parametrize("chunk_size", ["128MiB", "16KiB"])
def test_two_sets_and_a_function(short_tasks, rng, chunk_size):
    X = rng.integers(0, 4, (150, 20))
    with dask.config.set({"array.chunk-size": chunk_size}):
        check_searches(X, 40, X[:3])
        check_searches(X, 40, X[::-1] + 0.5)
        check_searches(X[:40], 7, metric=lambda u, v: abs(u[0] - v[1]))


def test_small_chunks_of_points_share_one_tree(short_tasks, ways, rng):
    X = rng.random((6000, 2))
    found = lazy.kneighbors(da.from_array(X, (100, -1)), k=3)
    assert_array_equal(dask.compute(*found), mathops.kneighbors(X, k=3))
    assert ways == {"prepared": 1, "indexed": 12}


def test_each_block_has_its_own_producer(short_tasks, ways, chosen, rng):
    flat = rng.random((2500, 2)) @ rng.random((2, 16))
    X = np.vstack([flat, rng.random((2500, 16))])
    with dask.config.set({"array.chunk-size": flat.nbytes}):
        check_searches(X, 500)
    assert {"NearestByTree", "BruteForce"} <= set(chosen)


def test_a_block_sets_its_dirty_rows_aside_once(short_tasks, ways, monkeypatch, rng):
    X, sizes = rng.standard_normal((3000, 72)), []  # too wide for the tree, which needs no parts
    X[::10], X[1::10, 0], X[2::10, 0] = 0, 1e30, np.nan
    monkeypatch.setattr(
        set_aside,
        "find_copies",
        lambda rows, workers: sizes.append(len(rows)) or find_copies(rows, workers),
    )
    found = dask.compute(*lazy.kneighbors(da.from_array(X, (1000, -1)), k=4))
    assert sizes.count(len(X)) == 1 < ways["indexed"]
    assert_array_equal(found, mathops.kneighbors(X, k=4))


def test_posting_lists_serve_sparse_and_dense_queries(short_tasks, ways, rng):
    X = sp.random_array((2000, 3000), density=0.003, format="csr", rng=rng)
    for queries in None, X[:50], X[:50].toarray():
        ways.clear()
        check_searches(X, 700, queries, metric="cosine")
        assert ways["indexed"] > 0


def test_an_index_is_made_again_instead_of_being_sent(rng):
    X = rng.random((6000, 2))
    call = lazy._distance_tasks.Arguments(None, {}, X.dtype, 1)
    block = candidates.Candidates(call, X, 0, is_indexed=True)
    block.pairs_with(X[:9])
    sent = pickle.dumps(block)
    assert len(sent) < 1.1 * X.nbytes
    assert pickle.loads(sent).pairs_with(X[:9]).b.made
