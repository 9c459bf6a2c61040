"""`where`, `exclude_same` and `max_distance`, as a caller gives them."""

import datetime

import numpy as np
import pytest
import scipy.sparse as sp
from numpy import inf, nan
from numpy.testing import assert_array_equal
from search_checks import allowed_pairs, assert_graph, nearest_allowed, paired_matrix

from mathops import NeighborIndex, kneighbors, radius_neighbors

LINE = np.array([[0.0], [1], [3], [7], [15]])


def rows_left(own_label, labels):
    graph = radius_neighbors([[0]], LINE, radius=inf, exclude_same=(own_label, labels))
    return graph.indices.tolist()


def test_nan_comes_between_the_distances_and_the_padding():
    B, where = [[nan], [2], [inf], [1], [0]], [True, True, True, False, False]
    distances, indices = kneighbors([[0]], B, k=5, where=where)
    assert_array_equal(distances, [[2, inf, nan, inf, inf]])
    assert_array_equal(indices, [[1, 2, 5, 5, 5]])
    distances, indices = kneighbors([[0]], B, k=5, where=where, max_distance=inf)
    assert_array_equal(distances, [[2, inf, inf, inf, inf]])
    assert_array_equal(indices, [[1, 2, 5, 5, 5]])


def test_max_distance_is_judged_as_a_radius_is():
    B = np.float32([[0.1], [0.05]])
    assert kneighbors(B[:1] * 0, B, k=2, max_distance=np.float64(0.1))[1].tolist() == [[1, 2]]
    assert kneighbors(B[:1] * 0, B, k=2, max_distance=B[0])[1].tolist() == [[1, 0]]
    found = kneighbors(np.ones((1, 5)), np.tri(5), k=3, metric="hamming", max_distance=1 - 0.8)
    assert found[1].tolist() == [[4, 3, 5]]
    found = kneighbors([[1]], LINE, k=3, metric="negative_dot", max_distance=-7)
    assert found[0].tolist() == [[-15, -7, inf]]


def test_include_self_overrides_the_filters():
    filters = {"where": [False, True, True, True, False], "exclude_same": [0, 0, 1, 1, 1]}
    indices = kneighbors(LINE, k=3, include_self=True, **filters)[1]
    assert indices.tolist() == [[0, 2, 3], [1, 2, 3], [2, 1, 5], [3, 1, 5], [4, 1, 5]]
    graph = radius_neighbors(LINE, radius=3, include_self=True, **filters)
    assert graph.indices.tolist() == [0, 2, 1, 2, 1, 2, 3, 4]


DAY = np.datetime64("2020-01-01")


@pytest.mark.parametrize(
    "own, labels, left",
    [
        (["b"], ["b", "bb", "a", "b", "c"], [1, 2, 4]),
        (np.array(["b"], object), np.array(["b", "bb", "a", "b", "c"]), [1, 2, 4]),
        (["1"], np.array([1, "1", 2, 3, 4], object), [0, 2, 3, 4]),
        ([nan], list("aabcd"), [0, 1, 2, 3, 4]),
        ([1.0], np.int8([1, -1, 2, 1, 0]), [1, 2, 4]),
        ([-1], np.uint8([255, 1, 2, 1, 0]), [0, 1, 2, 3, 4]),
        ([2.0**53], 2**53 + np.arange(5), [1, 2, 3, 4]),
        (np.uint64([2**63 - 1]), 2**63 - 1 - np.arange(5), [1, 2, 3, 4]),
        ([True], [True, False, False, True, True], [1, 2]),
        ([DAY], DAY + np.arange(5).astype("m8[ns]"), [1, 2, 3, 4]),
        (
            [datetime.date(2020, 1, 2)],
            [datetime.date(2020, 1, n) for n in range(1, 6)],
            [0, 2, 3, 4],
        ),
        ([(1, "x")], [(1, "x"), (1, "y"), (2, "x"), (1, "x"), (2, "y")], [1, 2, 4]),
        (
            [DAY.astype("M8[ns]")],
            [None, *(DAY + np.arange(4).astype("m8[D]")).tolist()],
            [0, 2, 3, 4],
        ),
        (
            [datetime.datetime.fromisoformat("2020-01-02T01:00+01:00")],
            DAY + np.arange(5).astype("m8[D]"),
            [0, 2, 3, 4],
        ),
        (np.ones(1, "i4,f8"), np.array([(1, n) for n in range(5)], "i8,f4"), [0, 2, 3, 4]),
        ([(1, None)], [(1, None)] * 5, [0, 1, 2, 3, 4]),
        ([[3]], np.arange(5)[:, None], [0, 1, 2, 4]),
        ([nan], [nan, 1, 2, nan, 3], [0, 1, 2, 3, 4]),
        ([None], [None, "a", "b", nan, "c"], [0, 1, 2, 3, 4]),
        (np.array(["NaT"], "M8[s]"), np.array(["NaT"] * 5, "M8[s]"), [0, 1, 2, 3, 4]),
        ([1], np.ma.array([1, 1, 2, 1, 3], mask=[1, 0, 0, 1, 0]), [0, 2, 3, 4]),
    ],
)
def test_labels_are_matched_by_value(own, labels, left):
    assert rows_left(own, labels) == left


@pytest.mark.parametrize(
    "own, labels, kinds",
    [
        (["1"], [1, 1, 2, 3, 4], "text .* numbers"),
        ([1.0], np.array(["1", None, "2", nan, "4"], object), "numbers .* text"),
        ([True], np.array(list("aabcd"), "T"), "numbers .* text"),
        ([b"a"], list("aabcd"), "bytes .* text"),
        (["2020-01-01"], DAY + np.arange(5).astype("m8[D]"), "text .* dates"),
        ([("x", "1")], [("x", n) for n in range(5)], "text .* numbers"),
    ],
)
def test_labels_that_can_never_match_are_refused(own, labels, kinds):
    with pytest.raises(TypeError, match=f"exclude_same has {kinds} for the candidates"):
        rows_left(own, labels)


def test_dask_refuses_such_labels_by_the_whole_sets():
    da, lazy = pytest.importorskip("dask.array"), pytest.importorskip("mathops.dask")
    X, labels = da.from_array(LINE, 2), np.array(["a", "a", 1, 1, 2], object)
    with pytest.importorskip("dask").config.set({"array.chunk-size": "16B"}):
        assert lazy.kneighbors(X, k=1, exclude_same=labels)[1].compute().T.tolist() == [
            [2, 2, 1, 1, 3]
        ]
        found = lazy.kneighbors(X, X, k=1, exclude_same=(labels, labels))[1]
        assert found.compute().T.tolist() == [[2, 2, 1, 1, 3]]
        pairs = np.c_[labels, labels]
        with pytest.raises(TypeError, match="numbers and text for the queries but bytes"):
            lazy.radius_neighbors(X, X, radius=1, exclude_same=(pairs, pairs.astype("S"))).compute()
        with pytest.raises(TypeError, match="text for the queries but numbers"):
            lazy.kneighbors(X, X, k=1, exclude_same=(list("abcde"), np.arange(5)))[1].compute()


def test_frames_of_labels_are_matched_by_name():
    labels = pytest.importorskip("pandas").DataFrame({"a": [0, 0, 1, 1, 0], "b": [5, 6, 5, 6, 5]})
    assert rows_left(labels[["b", "a"]][:1], labels) == [1, 2, 3]


@pytest.mark.parametrize("kind", ["category", "string", "polars", "arrow"])
def test_columns_as_labels(kind):
    def column(values):
        if kind == "polars":
            return pytest.importorskip("polars").Series(values, dtype=str)
        if kind == "arrow":
            return pytest.importorskip("pyarrow").array(values, "string").dictionary_encode()
        return pytest.importorskip("pandas").Series(values, dtype=kind)

    labels = column(["a", None, "b", None, "b"])
    assert rows_left(column(["b"]), labels) == rows_left(["b"], labels) == [0, 1, 3]
    assert rows_left(column([None]), labels) == [0, 1, 2, 3, 4]
    with pytest.raises(TypeError, match="numbers for the queries but text"):
        rows_left([1], labels)
    assert radius_neighbors(LINE, radius=inf, exclude_same=labels).count_nonzero() == 20 - 2


@pytest.mark.parametrize(
    "options, error, message",
    [
        ({"where": [0, 2, 1, 3, 4]}, TypeError, "where must be boolean.*row numbers"),
        ({"where": [True, None, True, True, True]}, TypeError, "where must"),
        ({"where": [True] * 2}, ValueError, r"where must have shape \(5,\)"),
        ({"where": True}, ValueError, r"where must have shape \(5,\)"),
        ({"exclude_same": np.arange(5)}, TypeError, "must be a pair"),
        ({"exclude_same": (range(5), range(2))}, ValueError, r"same\[0\] .* each of 2 rows"),
        ({"exclude_same": ([1, 2], "abcde")}, ValueError, r"same\[1\] .* each of 5 rows"),
        ({"exclude_same": (np.eye(2), range(5))}, ValueError, "2 columns for the queries and 1"),
        ({"max_distance": -1}, ValueError, "max_distance must not be negative"),
        ({"max_distance": nan}, ValueError, "max_distance"),
        ({"max_distance": [1, 2, 3]}, ValueError, r"max_distance .* shape \(2,\)"),
        ({"k": 6, "max_distance": 1}, ValueError, "k must be between 0 and the 5"),
    ],
)
def test_mistakes(options, error, message):
    options = {"k": 1} | options
    with pytest.raises(error, match=message):
        kneighbors(LINE[:2], LINE, **options)
    with pytest.raises(error, match=message):
        NeighborIndex(LINE).kneighbors(LINE[:2], **options)


@pytest.mark.parametrize("name", ["where", "exclude_same", "max_distance"])
def test_a_gpu_refuses_each_by_name(name):
    with pytest.raises(ValueError, match=f"a search with {name} has no GPU path"):
        kneighbors(LINE, k=1, device="cuda", **{name: np.ones(5, bool)})


def test_empty_sets_and_masks():
    nothing = np.empty((0, 1))
    assert kneighbors(nothing, LINE, k=2, exclude_same=([], list("abcde")))[0].shape == (0, 2)
    assert radius_neighbors(LINE, nothing, radius=1, where=[]).shape == (5, 0)
    assert kneighbors(LINE, k=0, where=[True] * 5, max_distance=1)[0].shape == (5, 0)
    assert (kneighbors(LINE, k=2, where=[False] * 5)[0] == inf).all()
    assert radius_neighbors(LINE, radius=inf, where=[False] * 5).nnz == 0


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("is_alone", [False, True])
def test_small_calls_skip_the_planning(monkeypatch, rng, is_alone, dtype):
    X, labels = (rng.integers(9, size=(30, 2)) / 10).astype(dtype), rng.integers(-1, 2, 30)
    X[:2, 0], sets = (nan, inf), [X] if is_alone else [X[:9], X]
    filters = {
        "where": rng.random(30) < 0.7,
        "exclude_same": labels if is_alone else (labels[:9], labels),
    }
    choices = filters, {"max_distance": 0.3}, {"max_distance": 0.1, **filters}
    expected = [kneighbors(*sets, k=25, workers=1, **options) for options in choices]
    monkeypatch.delattr("mathops._neighbors.api.search_nearest")
    assert_array_equal([kneighbors(*sets, k=25, **options) for options in choices], expected)


def test_a_mask_that_views_other_bytes():
    where = np.uint8([0, 9, 2, 9, 0, 9, 254, 9, 1, 9]).view(bool)[::2]
    assert kneighbors([[0]], LINE, k=4, where=where)[1].tolist() == [[1, 3, 4, 5]]


def test_a_function_never_meets_a_candidate_outside_the_mask():
    def gap(u, v):
        assert v[0] != 3
        assert u[0] != v[0]
        return abs(u[0] - v[0])

    where = LINE[:, 0] != 3
    assert kneighbors(LINE, k=1, metric=gap, where=where)[1].ravel().tolist() == [1, 0, 1, 1, 3]
    assert radius_neighbors(LINE, radius=2, metric=gap, where=where).indices.tolist() == [1, 0, 1]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_one_query_goes_straight_to_the_tree(monkeypatch, rng, metric, dtype):
    B, A = rng.standard_normal((8000, 3)).astype(dtype), rng.standard_normal((12, 3)).astype(dtype)
    A[:2, 0], B[:50], B[50, 1] = (nan, inf), A[2], inf
    index, matrix = NeighborIndex(B, metric), paired_matrix(A, B, metric=metric)
    labels = rng.integers(3, size=len(B))
    for name in "search_nearest", "search_within":
        monkeypatch.delattr(f"mathops._neighbors.index.{name}")
    choices = {}, {"where": B[:, 0] > 1}, {"exclude_same": ([1], labels)}, {"where": B[:, 0] > 9}
    for query, row in zip(A[:, None], matrix[:, None], strict=True):
        for filters in choices:
            is_allowed = allowed_pairs(row.shape, False, **filters)
            found = index.kneighbors(query, k=4, **filters)
            assert_array_equal(found, nearest_allowed(row, is_allowed, 4))
            for radius in 0.0, [0.125], inf:
                is_within = is_allowed & (row <= radius)
                found = index.kneighbors(query, k=4, max_distance=radius, **filters)
                assert_array_equal(found, nearest_allowed(row, is_within, 4))
                assert_graph(
                    index.radius_neighbors(query, radius=radius, **filters), row, is_within
                )


def test_graphs_of_single_queries_share_nothing(rng):
    B = rng.random((8000, 3), "f4")
    index = NeighborIndex(B)
    first = index.radius_neighbors(B[:1], radius=0.1)
    first.eliminate_zeros()
    first.resize(2, 50)
    graph = index.radius_neighbors(B[1:2], radius=0.2)
    graph.check_format()
    for name, part in vars(radius_neighbors(B[1:2], B, radius=0.2)).items():
        assert_array_equal(getattr(graph, name), part, strict=True)


def test_one_sparse_query(rng):
    B = sp.random_array((3000, 700), density=0.01, rng=rng, format="csr")
    index, where = NeighborIndex(B, "cosine"), rng.random(3000) < 0.5
    row = paired_matrix(B[[7]], B, metric="cosine")
    is_within = where & (row <= 0.75)
    found = index.kneighbors(B[[7]], k=50, where=where, max_distance=0.75)
    assert_array_equal(found, nearest_allowed(row, is_within, 50))
    assert_graph(index.radius_neighbors(B[[7]], radius=0.75, where=where), row, is_within)
