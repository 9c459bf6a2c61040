import functools

import numpy as np
import pytest
import reference
import scipy.sparse as sp
from memory import peak_bytes
from numpy.testing import assert_array_equal

from mathops import farthest_points, rowdist
from mathops._distance.metrics import METRICS
from mathops._statistics import farthest

WAYS = {"plain": farthest.pick_plainly, "lazy": farthest.pick_lazily, "tree": farthest.pick_by_tree}
LINE = [[0], [1], [3], [7], [15]]


@pytest.fixture(params=WAYS)
def way(request, monkeypatch):
    picking = functools.partial(farthest.pick_farthest, way=WAYS[request.param])
    monkeypatch.setattr("mathops._statistics.api.pick_farthest", picking)


@pytest.fixture
def pickers(monkeypatch):
    """Collect the names of the loops that run. The plain one has none."""
    names = []
    for name in "LazyPicker", "TreePicker":
        kind = getattr(farthest, name)
        monkeypatch.setattr(farthest, name, lambda *x, k=kind: names.append(k.__name__) or k(*x))
    return names


def plain_loop(X, count, starts, distances_to):
    least, picks, distances = np.full(X.shape[0], np.inf), [], []
    for at in range(count):
        picks.append(starts[at] if at < len(starts) else least.argmax())
        distances.append(least[picks[-1]])
        least = np.minimum(least, distances_to(X[[picks[-1]]]))
        least[picks] = -1
    return distances, picks


def check(X, count, start=(0,), workers=3, **params):
    distances, picks = farthest_points(X, count, start=start, workers=workers, **params)
    expected = plain_loop(X, count, start, lambda pick: rowdist(X, pick, workers=1, **params))
    assert_array_equal(picks, expected[1])
    assert_array_equal(distances, expected[0])


def test_line(way):
    distances, picks = farthest_points(LINE, 5)
    assert (distances.tolist(), picks.tolist()) == ([np.inf, 15, 7, 3, 1], [0, 4, 3, 2, 1])
    assert (distances.dtype, picks.dtype) == (np.float64, np.intp)
    distances, picks = farthest_points(LINE, 4, start=[-1, 1, 0])
    assert (distances.tolist(), picks.tolist()) == ([np.inf, 14, 1, 6], [4, 1, 0, 3])


def test_is_the_loop_in_long_double(rng, way):
    X = rng.standard_normal((300, 4))
    distances, picks = farthest_points(X, 60)
    exact = plain_loop(X, 60, [0], lambda pick: reference.rowdist(X, pick))
    assert_array_equal(picks, exact[1])
    reference.assert_accurate(distances, np.array(exact[0]))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("count, width", [(1, 1), (17, 2), (129, 9), (1111, 3), (700, 70)])
def test_sizes(rng, way, target, count, width, dtype):
    check(rng.standard_normal((count, width)).astype(dtype), min(count, 60))


@pytest.mark.parametrize("metric", [name for name in METRICS if not METRICS[name].is_signed])
def test_every_metric_dense_and_sparse(rng, way, metric):
    X = reference.rows_for(metric, rng, 200, 24)
    params = reference.params_for(metric, rng, X.shape[1], weighted=True)
    for rows in [X] if metric == "gower" else [X, sp.csr_array(X)]:
        check(rows, 25, metric=metric, **params)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "params",
    [
        {"boxsize": 1},
        {"p": 3, "w": [1, 40]},
        {"p": 0.5},
        {"metric": "sqeuclidean"},
        {"metric": "chebyshev"},
        {"metric": "cosine"},
        {"metric": "haversine"},
        {"metric": "mahalanobis", "VI": [[1, 0.9], [0.9, 1]]},
    ],
    ids=str,
)
def test_few_columns(rng, way, params, dtype):
    check(rng.random((2000, 2)).astype(dtype), 200, **params)


@pytest.mark.parametrize("kind", reference.HARD_KINDS)
def test_hard_rows(rng, way, kind):
    check(reference.hard_rows(kind, rng, 600, 3, np.float32), 100)


def test_ties_go_to_the_lowest_row_and_copies_come_last(rng, way):
    X = rng.integers(0, 9, (900, 2)).astype(float)
    X[300:600] = X[7]
    check(X, 900, metric="cityblock")
    check(X, 120, start=[450, 7, 899, 301])
    check(np.zeros((50, 2)), 50, start=[9])


@pytest.mark.parametrize("way", ["lazy", "tree"], indirect=True)
@pytest.mark.parametrize("given", [1, 333])
def test_threads_change_nothing(rng, way, eager_threads, given):
    X = rng.integers(0, 12, (1500, 3))
    check(X, 400, start=rng.permutation(1500)[:given])


def test_packed_bits(rng, way, target):
    X = np.packbits(rng.random((500, 200)) < 0.03, axis=1)
    check(X, 150, metric="tanimoto", packed_bits=200)


def test_a_row_at_infinity_or_a_fill_value_is_the_farthest(rng, way):
    X = rng.random((400, 2))
    X[[5, 200]], X[77, 0] = 1e300, np.inf
    check(X, 60)


@pytest.mark.parametrize("dtype, result", [("f2", "f4"), ("f4", "f4"), ("i2", "f8"), ("g", "g")])
def test_types(rng, dtype, result):
    X = rng.integers(0, 1000, (200, 3)).astype(dtype)
    distances, picks = farthest_points(X, 70)
    assert distances.dtype == result
    assert_array_equal(picks, farthest_points(X.astype(float), 70)[1])


def test_a_function_gets_the_row_and_then_the_pick():
    distances, picks = farthest_points(LINE, 3, metric=lambda u, v: u[0] - v[0] / 2)
    assert (distances.tolist(), picks.tolist()) == ([np.inf, 15, -0.5], [0, 4, 3])


def test_early_picks_in_a_tree_use_all_threads(rng, pickers):
    X = rng.integers(0, 300, (100_000, 2)).astype("f4")
    check(X, 70, start=[5, 99_999], workers=4)
    assert pickers == ["TreePicker"]


@pytest.mark.parametrize("way", ["tree"], indirect=True)
@pytest.mark.parametrize("given", [1, 66])
@pytest.mark.parametrize(
    "params", [{}, {"p": 3, "metric": "minkowski"}, {"metric": "haversine"}, {"boxsize": 1.0}]
)
@pytest.mark.parametrize("steps", [12, 150, 2**40], ids=["copies", "ties", "distinct"])
def test_a_tree_makes_many_picks_in_a_round(
    rng, monkeypatch, way, eager_threads, given, params, steps
):
    made, kind = [], farthest.TreePicker
    monkeypatch.setattr(farthest, "TreePicker", lambda *x: made.append(kind(*x)) or made[0])
    X = rng.integers(0, steps, (20_000, 2)) / steps
    check(X, 400, start=rng.permutation(len(X))[:given], **params)
    assert 2 <= made[0].round_count <= (144 if steps == 12 else 100)


def test_the_choice(rng, pickers):
    farthest_points(rng.random((3000, 3)), 3)
    farthest_points(rng.random((3000, 3)), 500)
    farthest_points(rng.random((3000, 30)), 500)
    farthest_points(rng.random((9000, 2)) @ rng.random((2, 30)), 2000, workers=1)
    assert pickers == ["TreePicker", "LazyPicker", "TreePicker"]


def test_memory_is_linear(rng):
    X = rng.random((20_000, 16), "f4")
    assert peak_bytes(lambda: farthest_points(X, 1000)) < 2 * X.nbytes


@pytest.mark.parametrize("count", [1, 3, 200])
@pytest.mark.parametrize("row", [0, 299])
def test_a_row_at_nan_is_named(rng, row, count):
    X = rng.random((300, 2))
    X[row, 1] = np.nan
    with pytest.raises(ValueError, match=f"row {row} has a missing value"):
        farthest_points(X, count)
    X[row] = 0
    with pytest.raises(ValueError, match=f"row {row} is all zeros"):
        farthest_points(X, count, metric="cosine")


@pytest.mark.parametrize(
    "metric, pick, other, message",
    [
        ("nan_euclidean", [9, 9, np.nan, np.nan], [np.nan, np.nan, 0.5, 0.5], "no column in wh"),
        ("gower", [9, 9, np.nan, np.nan], [np.nan, np.nan, 0.5, 0.5], "no column in which"),
        ("nan_correlation", [9, 8, 7, np.nan], [1, 1, 1, 2], "is constant in the columns"),
        ("euclidean", [np.inf, 0, 0, 0], [np.inf, 1, 1, 1], "infinite value"),
        ("braycurtis", [0, 0, 0, 0], [0, 0, 0, 0], "both all zeros"),
    ],
)
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_a_single_pair_at_nan_is_not_passed_over(rng, storage, metric, pick, other, message):
    X = rng.random((400, 4))
    X[50], X[300] = pick, other
    rows = X if metric == "gower" else storage(X)
    with pytest.raises(ValueError, match=message):
        farthest_points(rows, 60, start=[*range(51)], metric=metric)


@pytest.mark.parametrize(
    "metric, odd",
    [
        ("euclidean", [np.inf, 0, 0, 0]),
        ("braycurtis", [0, 0, 0, 0]),
        ("nan_euclidean", [9, np.nan, np.nan, np.nan]),
        ("nan_correlation", [9, 8, 1, np.nan]),
    ],
)
def test_one_odd_row_does_not_cost_the_plain_loop(rng, pickers, metric, odd):
    X = rng.random((400, 4))
    X[50] = odd
    check(X, 60, metric=metric)
    assert pickers == ["LazyPicker"]


@pytest.mark.parametrize("metric", ["cosine", "cityblock", "chebyshev", "jaccard"])
def test_sparse_rows_whose_columns_share_slots(rng, way, metric):
    """The scorer hashes a row's columns, unless it is long or the other is far longer."""
    lengths = rng.choice([1, 9, 70, 300, 512, 513, 2048, 2049], 90)
    X = np.zeros((len(lengths), 9000))
    for row, length in zip(X, lengths, strict=True):
        row[rng.choice(len(row), length, replace=False)] = rng.standard_normal(length)
    check(sp.csr_array(X), 60, start=range(20), metric=metric, w=rng.random(9000))


def test_no_picks():
    for X in LINE, np.empty((0, 2)):
        assert [part.shape for part in farthest_points(X, 0)] == [(0,), (0,)]


@pytest.mark.parametrize(
    "count, options, error, message",
    [
        (6, {}, ValueError, "number of rows, 5; got 6"),
        (-1, {}, ValueError, "count must be from 0"),
        (2.0, {}, TypeError, "count must be an integer"),
        (2, {"start": 5}, ValueError, "row 5, but there are only 5"),
        (2, {"start": [0, -6]}, ValueError, "row -6"),
        (2, {"start": [4, -1]}, ValueError, "row 4 more than once"),
        (2, {"start": [0, 1, 2]}, ValueError, "raise count"),
        (2, {"start": []}, ValueError, "non-empty list"),
        (2, {"start": 1.0}, TypeError, "row indices"),
        (5, {"start": [True] + 4 * [False]}, TypeError, "flatnonzero"),
        (2, {"metric": "negative_dot"}, ValueError, "farthest_points cannot take"),
        (0, {"workers": 0}, ValueError, "workers"),
    ],
)
def test_bad_arguments(count, options, error, message):
    with pytest.raises(error, match=message):
        farthest_points(LINE, count, **options)


def test_progress(rng, way, progress_bars):
    farthest_points(rng.random((500, 2)), 90, progress=True)
    assert progress_bars == [(45000, 45000)]


def test_ctrl_c(rng, way, interrupt):
    X = rng.random((200_000, 16), "f4")
    interrupt(lambda: farthest_points(X, len(X)))


@pytest.mark.parametrize("dtype, scale", [("f4", 1), ("f4", 1e-22), ("f4", 1e15), ("f8", 1e-160)])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"metric": "sqeuclidean"},
        {"p": 1},
        {"p": np.inf},
        {"w": np.arange(12)},
        {"boxsize": 900},
    ],
)
def test_a_pivot_rules_out_only_picks_that_are_farther(rng, monkeypatch, params, dtype, scale):
    """Rows on a line, with ties, are as far apart as their lengths from the pivot are."""
    made, make = [], farthest.LazyPicker
    monkeypatch.setattr(farthest, "LazyPicker", lambda *x: made.append(make(*x)) or made[-1])
    monkeypatch.setattr(farthest, "_choose", lambda job: farthest.pick_lazily)
    X = np.outer(rng.integers(3000, size=1500), np.ones(12)) * 0.3
    X[::3] += rng.standard_normal((500, 12))
    params = {name: x * scale if name == "boxsize" else x for name, x in params.items()}
    check((X * scale).astype(dtype), 300, start=(5, 9, 2), **params)
    is_out_of_range = scale != 1 and "metric" in params
    assert made[0].has_pivot or is_out_of_range
    check(rng.standard_normal((300, 200)), 150)
    assert not made[1].has_pivot
