"""`kneighbors` on the GPU path, against a stable sort of all distances.

On the simulator a turn reads 8 distances, and k up to 4, 8 and 16 takes buffers of twice that.
On a GPU they are 2,048, and 256, 512 and 1,024. A larger k is sorted.
"""

import numpy as np
import pytest
import reference
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from reference import assert_accurate, params_for, rows_for

import mathops
from mathops._distance import metrics

METRICS = [name for name, metric in metrics.METRICS.items() if metric.has_gpu_path]
CUDA = {"device": "cuda"}


def first_columns(matrix, k, skips_own=False):
    order = np.argsort(matrix, axis=1, kind="stable")
    if skips_own:
        order = order[order != np.arange(len(order))[:, np.newaxis]].reshape(len(order), -1)
    return np.take_along_axis(matrix, order[:, :k], axis=1), order[:, :k]


def assert_same(found, expected):
    for actual, wanted in zip(found, expected, strict=True):
        assert_array_equal(actual, wanted, strict=True)


def select(matrix, k, width, skips_own=False):
    """Offer a matrix to the consumer for `k`, `width` columns at a time."""
    from mathops._cuda import arrays, callers
    from mathops._neighbors.cuda import selection

    with callers.working_for() as give_back:
        own_row = 0 if skips_own else selection.NO_OWN_ROW
        consumer = selection.consumer_for(k)(len(matrix), width, k, matrix.dtype, own_row)
        for first in range(0, matrix.shape[1], width):
            consumer.offer(arrays.to_gpu(matrix[:, first : first + width]), first)
        return tuple(map(give_back, consumer.finish()))


def hard_distances(rng, count, dtype):
    odd = [np.nan, -np.nan, np.inf, -np.inf, -1, -0.0, 0, np.finfo(dtype).smallest_subnormal]
    mostly_nan = np.where(rng.random(count) < 0.1, np.inf, np.nan)
    rows = [rng.random(count), np.arange(count, 0, -1), np.ones(count), rng.choice(odd, count)]
    return np.array([*rows, mostly_nan], dtype)


@pytest.fixture
def threads():
    from mathops._cuda import compiler

    return compiler.THREADS


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("blocks", "extra"), [(0, 1), (1, 0), (1, 1), (4, 0), (4, 1)])
def test_selection_at_the_edges_of_k(rng, threads, blocks, extra, dtype):
    k, skips_own = blocks * threads + extra, dtype is np.float32
    matrix = hard_distances(rng, 10 * threads + 3, dtype)
    found = select(matrix, k, 6 * threads + 1, skips_own)
    assert_same(found, first_columns(matrix, k, skips_own))


def test_few_queries_have_several_lists(rng, simulated):
    from mathops._neighbors.cuda import selection

    width = 35 if simulated else 100_003
    assert selection.ByThreshold(1, width, 2, np.float32, 0).kept.rows.shape[1] > 2
    for row in hard_distances(rng, 2 * width + 1, np.float32)[:, np.newaxis]:
        assert_same(select(row, 2, width, True), first_columns(row, 2, True))


def test_a_buffer_of_full_size_on_the_simulator(simulated, monkeypatch, rng):
    if not simulated:
        pytest.skip("every buffer has its full size on a GPU")
    from mathops._cuda import compiler
    from mathops._neighbors.cuda import selection

    monkeypatch.setattr(compiler, "THREADS", 64)  # more would be slow, and no different
    monkeypatch.setattr(selection, "LOADS", 8)
    monkeypatch.setattr(selection, "_keep_nearest", selection._keep_nearest.__wrapped__)
    matrix = np.float32(rng.integers(0, 99, (1, 600)))
    assert_same(select(matrix, 10, 600), first_columns(matrix, 10))


@pytest.mark.parametrize("metric", METRICS)
def test_every_metric(rng, simulated, metric):
    X = rows_for(metric, rng, *((4, 3) if simulated else (300, 77)), np.float32)
    X[2] = X[0]
    params = params_for(metric, rng, X.shape[1], weighted=True)
    distances, indices = mathops.kneighbors(X, k=2, metric=metric, **params, **CUDA)
    exact = reference.cdist(X, X, metric, **params)
    assert_accurate(distances, np.take_along_axis(exact, indices, axis=1), metric, **params)
    if metric != "mahalanobis":  # for which cdist centres the rows
        matrix = mathops.cdist(X, X, metric, **params, **CUDA)
        assert_same((distances, indices), first_columns(matrix, 2, skips_own=True))


@pytest.mark.parametrize("metric", ["euclidean", "correlation", "mahalanobis", "russellrao"])
def test_one_pair_has_one_value(rng, metric):
    X = rows_for(metric, rng, 5, 9, np.float32)
    options = {"metric": metric, **params_for(metric, rng, 9, weighted=True), **CUDA}
    distances, indices = mathops.kneighbors(X, k=len(X), include_self=True, **options)
    for query in 0, 4:
        alone = [mathops.kneighbors(X[[query]], X[[i]], k=1, **options)[0] for i in indices[query]]
        assert_array_equal(np.ravel(alone), distances[query])


@pytest.mark.parametrize("include_self", [False, True])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_blocks_of_any_size(monkeypatch, rng, progress_bars, is_sorted, include_self):
    from mathops._distance.cuda.plan import Launcher
    from mathops._neighbors.cuda import run, selection

    consumer = selection.BySorting if is_sorted else selection.ByThreshold
    monkeypatch.setattr(run, "consumer_for", lambda k: consumer)
    monkeypatch.setattr(run.store, "PIECE_BYTES", 26 * (8 + consumer.SCRATCH_PER_PAIR))
    sizes, launch = [], Launcher.launch
    monkeypatch.setattr(
        Launcher, "launch", lambda *args: (sizes.append(args[-1].size), launch(*args))
    )
    X = rng.integers(0, 2, (15, 2)).astype(float)
    X[3, 0] = np.nan
    options = {"k": 3, "include_self": include_self, "metric": "cityblock"}
    found = mathops.kneighbors(X, progress=True, **options, **CUDA)
    assert_same(found, mathops.kneighbors(X, **options))
    assert max(sizes) <= 26
    assert progress_bars == [(15 * 15, 15 * 15)]


@pytest.mark.parametrize("queries", [1, 1000, 10**7])
@pytest.mark.parametrize(("candidates", "k"), [(3, 3), (10**9, 10), (10**6, 10**4), (10**9, 10**8)])
def test_a_block_is_bounded_and_not_small(queries, candidates, k):
    from mathops._neighbors.cuda.run import block_shape

    height, width = block_shape(queries, candidates, k, 2**26)
    assert 1 <= height <= queries
    assert k <= width <= candidates
    assert min(2**25, queries * candidates) <= height * width <= max(2**26, k)


def test_rows_are_ranked_as_on_the_cpu():
    halves = np.float16([[2048, 2], [2048, 1], [6e4, 6e4], [6e4, 5e4]])  # ties once rounded
    options = {"XA": np.float16([[0, 0]]), "XB": halves, "k": 4}
    assert_same(mathops.kneighbors(**options, **CUDA), mathops.kneighbors(**options))
    places = np.float32([[1, 1e-5], [1, 0]])  # a tie only in float32, the result's type
    options = {"XA": np.float32([[0, 0]]), "XB": places, "k": 2, "metric": "haversine"}
    assert_same(mathops.kneighbors(**options, **CUDA), mathops.kneighbors(**options))


def test_an_estimate_is_made_once_for_all_blocks(monkeypatch, rng):
    monkeypatch.setattr("mathops._distance.cuda.store.PIECE_BYTES", 32)
    A, B = rng.standard_normal((3, 2)), rng.standard_normal((5, 2)) * [1, 50]
    distances, indices = mathops.kneighbors(A, B, k=2, metric="seuclidean", **CUDA)
    V = B.var(axis=0, ddof=1)
    expected = first_columns(reference.cdist(A, B, "seuclidean", V=V), 2)
    assert_accurate(distances, expected[0])
    assert_array_equal(indices, expected[1])


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((3, 2), {"k": 0}),
        ((3, 2), {"k": 0, "include_self": True}),
        ((3, 2), {"k": 1, "include_self": True, "metric": "russellrao"}),
        ((3, 0), {"k": 2}),
        ((0, 2), {"k": 0}),
        ((0, 2), {"XB": np.eye(2), "k": 2}),
    ],
)
def test_nothing_to_search(progress_bars, shape, options):
    X = np.eye(*shape)
    found = mathops.kneighbors(X, progress=True, **options, **CUDA)
    assert_same(found, mathops.kneighbors(X, **options))
    assert progress_bars == [(len(X) ** 2,) * 2]


def test_resident(cupy, rng):
    A, B, w = rng.integers(0, 9, (3, 4)), rng.integers(0, 9, (4, 5)).T, np.arange(4)
    on_gpu = cupy.asarray(A), cupy.asarray(B.T).T
    found = mathops.kneighbors(*on_gpu, k=2, p=1, w=cupy.asarray(w))
    assert all(isinstance(array, cupy.ndarray) for array in found)
    assert_same(map(cupy.asnumpy, found), mathops.kneighbors(A, B, k=2, p=1, w=w))
    assert_same(map(cupy.asnumpy, on_gpu), (A, B))


def test_errors(cupy):
    X = cupy.asarray(np.eye(3))
    for inputs, options, error, message in [
        ([X], {"k": 3}, ValueError, "k must be between 0 and the 2 candidates"),
        ([X, X], {"k": 1, "include_self": True}, ValueError, "include_self=True is for one set"),
        ([X[np.newaxis]], {"k": 1}, ValueError, r"must have shape \(n, d\)"),
        ([X, np.eye(3)], {"k": 1}, ValueError, "one device"),
        ([X], {"k": 1, "workers": 0}, ValueError, "workers"),
        ([sp.eye_array(3)], {"k": 1, **CUDA}, TypeError, "dense"),
        ([cupy.asarray(np.zeros((10**7, 0)))], {"k": 10**7 - 1}, MemoryError, "GPU; ask for fewer"),
    ]:
        with pytest.raises(error, match=message):
            mathops.kneighbors(*inputs, **options)


@pytest.mark.parametrize(("queries", "k"), [(1, 10), (3000, 1), (3000, 1024), (300, 5000)])
def test_large(real_gpu, rng, queries, k):
    X = np.float32(rng.integers(0, 30, (300_007, 9)))
    options = {"XA": X[:queries], "XB": X, "k": k, "metric": "sqeuclidean"}
    assert_same(mathops.kneighbors(**options, **CUDA), mathops.kneighbors(**options))


def test_nan_is_no_neighbor_and_dice_takes_no_counts(cupy):
    X = cupy.asarray([[0.0, 0], [1, 0], [3, 1]])
    found = mathops.kneighbors(X, k=3, include_self=True, metric="cosine")[1]
    assert cupy.asnumpy(found).tolist() == [[3, 3, 3], [1, 2, 3], [2, 1, 3]]
    with pytest.raises(ValueError, match=r"row 2 .*outside \[0, 1\]"):
        mathops.kneighbors(X, k=1, metric="dice")
