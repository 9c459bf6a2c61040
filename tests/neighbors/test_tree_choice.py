"""When the tree is chosen, and what it then costs in work and in memory."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

from mathops import NeighborIndex, kneighbors, radius_neighbors
from mathops._neighbors.cpu import by_tree as tree
from mathops._pairs import choose
from mathops._pairs.tree import producer as choice


@pytest.fixture
def taken(monkeypatch):
    """Collect whether the tree takes each search that it is offered."""
    answers, get_ready = [], choice.get_ready

    def record(*args, **kwargs):
        ready = get_ready(*args, **kwargs)
        answers.append(ready is not None)
        return ready

    monkeypatch.setattr(choice, "get_ready", record)
    return answers


@pytest.fixture
def work_per_query(monkeypatch):
    """Return a function that counts the steps of 500 queries' walks, weighted by their cost."""
    costs, probe = [], choice._probe

    def record(*args):
        costs.append(probe(*args))
        return costs[-1]

    def work(X, **options):
        kneighbors(X, k=5, **options)
        return costs[-1]

    monkeypatch.setattr(choice, "_probe", record)
    monkeypatch.setattr(choice, "PROBED_QUERIES", 500)
    return work


@pytest.mark.parametrize("freedom, width", [(1, 1), (3, 3), (2, 8), (2, 20), (2, 60)])
def test_few_degrees_of_freedom_take_the_tree(freedom, width, taken, rng):
    X = rng.random((9000, freedom)) @ rng.standard_normal((freedom, width))
    distances, _ = kneighbors(X, k=3)
    radius_neighbors(X, radius=np.median(distances))
    assert taken == [True, True]


def test_a_sample_spares_building_a_useless_tree(monkeypatch, taken, rng):
    kneighbors(rng.random((6000, 2)) @ rng.standard_normal((2, 20)), k=3)
    monkeypatch.setattr(choice, "_make_index", None)
    kneighbors(rng.standard_normal((6000, 20)), k=3)
    assert taken == [True, False]


@pytest.mark.parametrize("metric", ["seuclidean", "cosine", "mahalanobis", "haversine", 1, 2.5])
def test_other_metrics_take_the_tree(metric, taken, rng):
    kneighbors(rng.random((3000, 2)), k=3, metric=metric)
    assert taken == [True]


@pytest.mark.parametrize("count", [3000, 9000])
def test_many_degrees_of_freedom_do_not(count, taken, rng):
    kneighbors(rng.random((count, 20), "f4"), k=3)
    assert taken == [False]


def test_queries_that_are_equally_far_from_all_do_not(taken, rng):
    B = rng.standard_normal((5000, 3))
    B /= np.linalg.norm(B, axis=1, keepdims=True)
    kneighbors(B[:3000] * 1e-9, B, k=1)
    kneighbors(B[:3000] * 1.01, B, k=1)
    assert taken == [False, True]


def test_few_queries_do_not_repay_a_build(taken, rng):
    kneighbors(rng.random((5, 3)), rng.random((20_000, 3)), k=1)
    assert taken == [False]


@pytest.mark.parametrize(
    "options",
    [
        {"p": 0.5},
        {"metric": "canberra"},
        {"metric": "mahalanobis", "VI": [[1, 1], [1, 1]]},
        {"metric": "mahalanobis", "VI": [[1, 2], [2, 1]]},
    ],
)
def test_metrics_that_no_box_bounds(options, taken, rng):
    kneighbors(rng.random((1500, 2)), k=1, **options)
    assert taken == [False]


def test_sparse_rows_are_declined(taken, rng):
    X = rng.random((1500, 2))
    kneighbors(sp.csr_array(X), X, k=1)
    kneighbors(X, sp.csr_array(X), k=1)
    assert not any(taken)


def test_an_index_keeps_a_tree_only_if_it_prunes(taken, rng):
    for width in 3, 30:
        NeighborIndex(rng.random((3000, width))).kneighbors(rng.random((200, width)), k=2)
    assert taken == [True, False]


@pytest.mark.parametrize("value", [0, 1e-32, -9999, 1e300, np.nan])
@pytest.mark.parametrize("columns", [slice(1), slice(None)])
def test_odd_rows_cost_only_their_share(value, columns, work_per_query, rng):
    X = rng.random((20_000, 3))
    usual = work_per_query(X)
    X[:4000, columns] = value
    assert work_per_query(X) < 1.5 * usual


@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_rows_of_another_scale_cost_only_their_share(factor, work_per_query, rng):
    X = rng.random((40_000, 3))
    usual = work_per_query(X)
    assert work_per_query(X * factor) < 2 * usual
    X[:12_000] *= factor
    assert work_per_query(X) < 6 * usual


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(
    "make",
    [
        lambda rng, shape: rng.random(shape),
        lambda rng, shape: rng.standard_t(2, shape) + 1e3 * rng.integers(3, size=(shape[0], 1)),
        lambda rng, shape: rng.integers(1, 6, shape),
    ],
)
def test_work_hardly_grows_with_the_rows(make, metric, work_per_query, rng):
    few, many = (work_per_query(make(rng, (n, 3)), metric=metric) for n in (5000, 50_000))
    assert many < 1.4 * few


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_graph_peaks_near_its_own_size(dtype, taken, rng):
    X = rng.random((20_000, 3), dtype)
    tracemalloc.start()
    graph = radius_neighbors(X, radius=0.08)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert taken == [True]
    assert peak < 1.25 * (graph.data.nbytes + graph.indices.nbytes)


def test_counting_ends_once_the_graph_cannot_fit(monkeypatch, rng):
    monkeypatch.setattr(choose, "FEWEST_SIZED_PAIRS", np.inf)
    monkeypatch.setattr(tree, "total_memory", lambda: 10**6)
    with pytest.raises(MemoryError, match=r"about \d\d,\d+,\d+ entries and need 0.\d GB.*smaller"):
        radius_neighbors(rng.random((100_000, 3)), radius=0.1)


def test_progress_counts_every_pair(progress_bars, taken, rng):
    X = rng.random((3000, 2))
    X[:10] = np.nan
    kneighbors(X, k=1, progress=True)
    radius_neighbors(X[:2000], X, radius=0.01, progress=True)
    assert taken == [True, True]
    assert progress_bars == [(9_000_000, 9_000_000), (6_000_000, 6_000_000)]
