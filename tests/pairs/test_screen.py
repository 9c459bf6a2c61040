"""The screen against every pair's distance, and each of its bounds against the truth."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference import HARD_KINDS, hard_rows, params_for
from search_checks import (
    check_each_pair_as_a_radius,
    check_sample,
    check_search,
    paired_matrix,
    probe,
    read_search,
)

from mathops import NeighborIndex, distance_histogram, kneighbors, pdist, radius_neighbors
from mathops._base import runtime
from mathops._pairs.embedding import embed
from mathops._pairs.screen import producer
from mathops._pairs.screen.points import Frame, choose_frame
from mathops._pairs.screen.producer import Screen
from mathops._pairs.screen.products import ProductScreen
from mathops._pairs.screen.screen_cells import find_means, product_instructions

FLOATS = [np.float32, np.float64]
METRICS = ["euclidean", "sqeuclidean", "seuclidean", "cosine", "correlation", "mahalanobis"]
SCREEN_TARGETS = [name for name in runtime.supported_targets() if name != "avx512_popcnt"]


@pytest.fixture(params=SCREEN_TARGETS)
def target(request):
    """Run the test with each of the screen's ways to multiply codes."""
    default = runtime.target_name()
    runtime.use_target(request.param)
    yield request.param
    runtime.use_target(default)


@pytest.fixture
def forced(only):
    only("screen")


def blobs(rng, n, d, dtype=np.float64, spread=0.3):
    centres = 3 * rng.standard_normal((12, d))
    return (centres[rng.integers(0, 12, n)] + spread * rng.standard_normal((n, d))).astype(dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("metric", METRICS)
def test_every_metric(target, forced, eager_threads, rng, metric, dtype):
    X = blobs(rng, 190, 19, dtype)
    X[100:140] = X[rng.integers(0, 2, 40)]
    params = params_for(metric, rng, 19, weighted=dtype is np.float32)
    check_search(X, None, 5, metric=metric, workers=3, **params)
    check_search(X[:11] * 1.01, X, 60, metric=metric, workers=4, **params)


@pytest.mark.parametrize("d", [8, 9, 15, 16, 17, 33, 64, 131])
def test_widths(target, forced, rng, d):
    check_search(blobs(rng, 147, d, np.float32), None, 3)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", HARD_KINDS)
def test_hard_data(target, forced, rng, kind, dtype):
    X = hard_rows(kind, rng, 100, 12, dtype)
    check_search(X, None, 4, metric="cosine")
    if choose_frame(embed(pairs := read_search(X).pairs), pairs.b) is None:
        assert dtype is np.float64  # at the ends of its range
    else:
        check_search(X, None, 4)
        check_search(X, None, 4, metric="sqeuclidean")


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "mahalanobis"])
@pytest.mark.parametrize("k", [3, 99])
def test_odd_rows(forced, eager_threads, rng, metric, k):
    X = blobs(rng, 100, 10)
    X[3, 1], X[20:26], X[40], X[41, 0], X[50:53] = np.nan, 0, 1e300, np.inf, -9999
    X[60:65] *= np.array([[1e11], [1e12], [3e12], [1e13], [1e-300]])
    check_search(X, None, k, metric=metric, workers=3, **params_for(metric, rng, 10))


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, bool])
def test_any_type_and_a_radius_for_each_query(forced, progress_bars, rng, dtype):
    X = np.asfortranarray(rng.integers(0, 4, (150, 30)).astype(dtype))
    squares = np.square(X[:, np.newaxis].astype(float) - X).sum(axis=2)
    radii = np.sort(squares, axis=1)[np.arange(150), rng.integers(0, 20, 150)]
    graph = radius_neighbors(X, X, radius=radii, metric="sqeuclidean", progress=True)
    assert_array_equal(graph.indices, np.nonzero(squares <= radii[:, np.newaxis])[1])
    assert progress_bars == [(150**2, 150**2)]


KINDS = [*HARD_KINDS, "one huge column", "outliers", "whole", "far clumps"]


def rows_of(kind, rng, d, dtype):
    X = hard_rows(kind, rng, 36, d, dtype)
    if kind == "one huge column":
        X[:, 0] *= 1e6
    elif kind == "outliers":
        X[::9] *= 1e5
    elif kind == "whole":
        X = np.sign(X)
    elif kind in ("huge", "tiny", "mixed scales") and dtype is np.float64:
        X = hard_rows(kind, rng, 36, d, np.float32).astype(dtype) ** 3
    elif kind == "far clumps":  # the terms of a join then cancel to their last digits
        X += 1e4 * rng.standard_normal((3, d)).astype(dtype).repeat(12, axis=0)
    return X


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("d", [8, 50, 700])
def test_bounds_hold(target, only, rng, kind, d, dtype):
    X = rows_of(kind, rng, d, dtype)
    pairs = read_search(X).pairs
    frame = choose_frame(embed(pairs), pairs.b)
    points = frame.points(pairs.a, None)
    is_regular = np.isfinite(points.errors)
    exact = (X.astype(np.longdouble) - frame.centre) * frame.factors
    moved = np.linalg.norm(points.coordinates - exact, axis=1)
    assert (moved[is_regular] <= points.errors[is_regular]).all()
    for way in "scanning screen", "finest screen":
        only(way)
        check_each_pair_as_a_radius(X)
    for k in 1, 7, 20:  # each product then serves both of its rows
        check_search(X, None, k)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("d", [8, 300])
def test_bounds_of_inner_products_hold(target, only, rng, kind, d, dtype):
    only("product screen")
    X = rows_of(kind, rng, d, np.float32 if kind == "offset" else dtype).astype(dtype)
    if kind in ("huge", "mixed scales") and dtype is np.float32:
        X = np.cbrt(X)  # so that the products stay finite
    check_each_pair_as_a_radius(X, metric="negative_dot")


@pytest.mark.parametrize("way", ["one cell", "screen", "scanning screen"])
@pytest.mark.parametrize("count", [1152, 1153, 2400])
def test_cells_of_several_blocks(target, only, eager_threads, rng, way, count):
    only(way)
    X = blobs(rng, count, 9, np.float32)
    X[: count * 3 // 5] = 1e-3 * rng.standard_normal((count * 3 // 5, 9))
    check_sample(None, X, 7, rng, workers=3)
    check_sample(X[::2] * np.float32(1.01), X, 30, rng, workers=2)


@pytest.mark.parametrize("filtered", [None, "where", "exclude_same"])
def test_stairs(target, only, eager_threads, rng, filtered):
    """Large cells along a line need only each other's near ends, and some rows reach far."""
    X = 0.02 * rng.standard_normal((3000, 12), np.float32)
    X[:, 0], X[::97, 1] = 2 * rng.random(3000), rng.random(31)
    filters = {"where": rng.random(3000) < 0.7, "exclude_same": rng.integers(3, size=3000)}
    options = {filtered: filters[filtered]} if filtered else {}
    two_sets = options if filtered == "where" else {}

    def results():
        graph = radius_neighbors(X, radius=0.1, workers=3, **options)
        alone, apart = kneighbors(X, k=90, **options), kneighbors(X * 1.01, X, k=90, **two_sets)
        return *alone, *apart, graph.indices, graph.indptr

    only("coarse screen")
    found = results()
    only("brute force")
    for one, right in zip(found, results(), strict=True):
        assert_array_equal(one, right)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "seuclidean"])
@pytest.mark.parametrize("kind", ["plain", "offset", "whole", "far clumps", "odd"])
def test_some_columns_bound_the_whole_rows(target, only, rng, kind, metric):
    only("column screen")
    X = rows_of(kind, rng, 50, np.float32)
    options = {"metric": metric, **params_for(metric, rng, 50)}
    X[:12, 16:] = X[12:24, 16:]
    if kind == "odd":
        X[np.arange(20), np.arange(0, 40, 2)] = [np.nan, np.inf, 1e30, -1e15] * 5
    matrix = paired_matrix(X, X, **options)
    radii = np.nan_to_num(matrix, posinf=1).ravel()
    graph = radius_neighbors(X.repeat(len(X), axis=0), X, radius=radii, **options)
    assert_array_equal(graph.tocoo().coords, np.nonzero(matrix.repeat(len(X), 0) <= radii[:, None]))


def test_a_tight_radius_takes_a_few_columns(chosen, rng):
    X = rng.standard_normal((9000, 256), np.float32)
    X[:500] = X[500:1000] + 0.01 * X[1000:1500]
    graph = radius_neighbors(X, radius=1)
    assert chosen == ["ColumnScreen"]
    assert_array_equal(graph.indices, np.r_[500:1000, :500])


def test_a_target_with_dot_products_takes_one_instruction_for_four_columns(target):
    expected = {"avx2": [32], "avx512": [32], "baseline": [64, 16]}.get(target, [16])
    assert product_instructions(64) in expected  # Apple's baseline has dot products


def test_a_set_is_joined_with_itself(monkeypatch, chosen, rng):
    """So is an index. Two sets are joined only if the queries are many for each cell."""
    joins, join = [], producer.join_cells
    monkeypatch.setattr(producer, "join_cells", lambda *x: joins.append(x[0] is x[1]) or join(*x))
    X = blobs(rng, 12_000, 72, np.float32)
    index = NeighborIndex(X)
    assert_array_equal(index.kneighbors(k=4), kneighbors(X, k=4))
    assert_array_equal(index.kneighbors(X + 1, k=4)[1][:500], index.kneighbors(X[:500] + 1, k=4)[1])
    assert chosen[-4:] == ["Screen"] * 4
    assert joins == [True, True, False]


@pytest.fixture
def multiplied(monkeypatch):
    """Collect how many pairs each join multiplies."""
    counts, join = [], producer.join_cells
    monkeypatch.setattr(producer, "join_cells", lambda *x: counts.append(join(*x)))
    return counts


def test_a_pair_is_multiplied_once(only, multiplied, rng):
    only("coarse screen")
    kneighbors(rng.standard_normal((6000, 40), np.float32), k=3, workers=1)
    assert 0.5 < multiplied[0] / 6000**2 < 0.6


def test_stairs_leave_out_the_far_corner(only, multiplied, rng):
    """Two cells lie end to end, and a row reaches a quarter of its cell. Without stairs, a quarter
    of one cell would meet all of the other."""
    only("coarse screen")
    X = np.zeros((1199, 8), np.float32)
    X[:, 0] = np.linspace(0, 2, len(X))
    for radius in 1e-3, 0.25:
        radius_neighbors(X, radius=radius)
    assert 1 / 32 < (multiplied[1] - multiplied[0]) / 600**2 < 1 / 8


def test_blocks_within_one_bin_are_taken_whole(only, multiplied, rng):
    only("coarse screen")
    X = blobs(rng, 5000, 20, np.float32, spread=0.01)
    edges = [0, 1, 100]
    assert_array_equal(distance_histogram(X, bins=edges), np.histogram(pdist(X), edges)[0])
    assert multiplied[0] < 0.2 * 5000**2


def test_inner_products_stop_at_short_rows(only, chosen, rng):
    X = (rng.standard_normal((12_000, 72)) * rng.lognormal(0, 1, (12_000, 1))).astype(np.float32)
    found = kneighbors(X, k=5, metric="negative_dot")
    assert chosen == ["ProductScreen"]
    assert probe(ProductScreen, X, metric="negative_dot")[:, 1].mean() < 0.2 * len(X)
    only("brute force")
    assert_array_equal(found, kneighbors(X, k=5, metric="negative_dot"))


@pytest.mark.parametrize("d", [63, 64, 65, 200])
@pytest.mark.parametrize("columns", [slice(None), slice(2), slice(0, 13, 4), slice(3, None, 16)])
def test_rows_on_a_line_give_the_largest_sums_of_bytes(target, forced, rng, d, columns):
    X = np.zeros((70, d), np.float32)
    X[:, columns] = rng.standard_normal((70, 1))
    check_search(X, None, 30)


def test_it_skips_most_pairs_of_clustered_rows(only, chosen, rng):
    X = blobs(rng, 12_000, 48, np.float32)
    found = kneighbors(X, k=5)
    assert chosen == ["Screen"]
    assert probe(Screen, X)[:, 1].mean() < 0.2 * len(X)
    only("brute force")
    assert_array_equal(found, kneighbors(X, k=5))


def test_a_probe_drops_it_where_its_bounds_are_useless(target, chosen, monkeypatch, rng):
    meters, run = [], Screen.run
    monkeypatch.setattr(Screen, "run", lambda self, *x: meters.append(x[1]) or run(self, *x))
    clumps = np.eye(72)[rng.integers(3, size=12_000)]  # none at the median, where floats are fine
    kneighbors(clumps + 1e-12 * rng.standard_normal(clumps.shape), k=5)
    (meter,) = meters
    assert (meter.counts @ meter.costs > meter.budget).all()
    assert chosen == ["BruteForce"]


def test_a_set_is_made_points_and_codes_once(monkeypatch, chosen, rng):
    counts, points = [], Frame.points
    monkeypatch.setattr(Frame, "points", lambda *x: counts.append(len(x[1])) or points(*x))
    kneighbors(blobs(rng, 12_000, 72, np.float32), k=15)
    assert chosen == ["Screen"]
    assert counts[0] == 12_000 > 100 > sum(counts[1:])  # the rest are the probe's


def test_an_index_keeps_its_cells(chosen, eager_threads, monkeypatch, rng):
    X = blobs(rng, 9000, 70, np.float32)
    expected = kneighbors(X[:3] + 1, X, k=4, metric="cosine")
    assert chosen == ["BruteForce"]
    index = NeighborIndex(X, "cosine")
    monkeypatch.setattr(Screen, "build", None)
    chosen.clear()
    assert_array_equal(index.kneighbors(X[:3] + 1, k=4, workers=3), expected)
    assert chosen[0] == "Screen"


def test_centres_are_the_means_of_their_points(rng):
    X, order = rng.random((50, 19), np.float32), rng.permutation(50)
    expected = [X[group].mean(axis=0) for group in np.split(order, [1, 20])]
    np.testing.assert_allclose(find_means(X, order, np.array([0, 1, 20, 50]), 2), expected, 1e-5)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_rows_are_rounded_in_chunks_or_where_they_lie(monkeypatch, forced, rng, metric):
    monkeypatch.setattr("mathops._pairs.screen.points.CHUNK_VALUES", 500)
    check_search(blobs(rng, 147, 12), None, 3, metric=metric)
