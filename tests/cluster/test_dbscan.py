"""`dbscan` in each of its ways, against the definition."""

import functools
import math

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import scipy.spatial.distance as sd
from memory import peak_bytes
from naive_density import assert_dbscan
from numpy.testing import assert_array_equal
from reference import UNSIGNED
from sklearn.cluster import DBSCAN
from ways import PRODUCERS

from mathops import dbscan, pdist, radius_neighbors
from mathops._cluster.density import api, choose

WAYS = PRODUCERS | {"fused tree": choose.LinksByTree}


@pytest.fixture
def by(monkeypatch, eager_threads):
    """Return a function that names the producer of later calls."""

    def use(way):
        function = functools.partial(choose.cluster_rows, producers=[WAYS[way]])
        monkeypatch.setattr(api, "cluster_rows", function)

    return use


def within(X, eps, **options):
    graph = radius_neighbors(X, radius=eps, **options)
    graph.data[:] = 1
    return graph.toarray() > 0


def tied_rows(rng, way):
    """Return rows with copies, their metric, and an `eps` that many pairs are at exactly."""
    X = rng.random((40, 48)).repeat(rng.geometric(0.06, 40), axis=0) < 0.1
    X = X ^ (rng.random(X.shape) < 0.04)
    X = rng.permutation(np.vstack([X, X[[0] * 40], X[-30:]]))
    if way == "bit slices":
        return X, "hamming", 2 / 48, sd.cdist(X, X, "hamming")
    rows = sp.csr_array(np.pad(X * 1.0, [(0, 0), (0, 900)])) if way == "inverted index" else X * 1.0
    return rows, "euclidean", math.sqrt(2), sd.cdist(X, X)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("min_samples", [1, 2, 6, 45])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_each_producer_on_ties_and_copies(rng, by, way, min_samples, is_weighted):
    by(way)
    X, metric, eps, distances = tied_rows(rng, way)
    weights = rng.choice([0, 0.1, 1 / 3, 1, 2.5, 7], len(distances)) if is_weighted else None
    assert (distances == eps).sum() > 100
    for radius, workers in (eps, 1), (eps, 3), (0.99 * eps, 3), (0, 2):
        options = {"metric": metric, "sample_weight": weights, "workers": workers}
        found = dbscan(X, radius, min_samples=min_samples, **options)
        assert_dbscan(found, distances <= radius, min_samples, weights)


@pytest.mark.parametrize("way", ["fused tree", "tree"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric": "cityblock"},
        {"metric": "chebyshev"},
        {"metric": "sqeuclidean", "w": [1, 4]},
        {"metric": 3},
        {"boxsize": [1.1, 0]},
        {"metric": "mahalanobis", "VI": [[2, 1], [1, 2]]},
        {"metric": "cosine"},
        {"metric": "haversine"},
    ],
    ids=str,
)
def test_tree_on_a_rounded_grid_with_blobs(rng, by, way, dtype, options):
    """Equal distances differ by rounding, blobs are taken whole, and some are not finite."""
    by(way)
    grid, blobs = rng.integers(1, 40, (700, 2)) * 0.025, rng.normal(0, 0.004, (450, 2))
    blobs += np.repeat([[0.3, 0.3], [0.33, 0.34], [0.9, 0.1]], 150, axis=0)
    parallel = np.outer(2.0 ** -rng.integers(1, 80, 120), [1, 0.5])
    X = np.vstack([grid, blobs, grid[[0] * 70], parallel, [[np.nan, 0], [0, 0]]])
    X = rng.permutation(X).astype(dtype)
    distances = np.sort(pdist(X[:200], **options))
    for eps in distances[[30, 300]]:
        is_near = within(X, eps, **options)
        for min_samples, weights in (4, None), (130, None), (9, rng.integers(0, 3, len(X))):
            found = dbscan(X, eps, min_samples=min_samples, sample_weight=weights, **options)
            assert_dbscan(found, is_near, min_samples, weights)


def test_screen_takes_tight_crowds_whole(rng, by):
    by("screen")
    X = rng.standard_normal((4, 40)).repeat([400, 300, 99, 100], axis=0)
    X = rng.permutation(X + 0.01 * rng.standard_normal(X.shape))
    for min_samples in 1, 100, 350:
        assert_dbscan(dbscan(X, 1, min_samples=min_samples), sd.cdist(X, X) <= 1, min_samples)


def test_tree_on_each_cpu_target(rng, by, target):
    by("fused tree")
    X = rng.integers(40, size=(900, 2))
    assert_dbscan(dbscan(X, 2, min_samples=9), sd.cdist(X, X) <= 2, 9)


@pytest.mark.parametrize("way", ["fused tree", "tree", "brute force"])
@pytest.mark.parametrize("eps", [0.05, 1e308, np.inf])
def test_odd_rows_count_only_themselves_unless_eps_reaches_them(rng, by, way, eps):
    by(way)
    X = rng.random((300, 2))
    X[:5, 0] = np.nan, np.inf, np.inf, -np.inf, 1.7e308
    for min_samples in 1, 3:
        assert_dbscan(dbscan(X, eps, min_samples=min_samples), within(X, eps), min_samples)


@pytest.mark.parametrize("metric", [*UNSIGNED, lambda u, v: abs(u - v).sum() ** 0.5])
def test_every_metric_dense_and_sparse(rng, metric):
    X = rng.random((70, 2 if metric == "haversine" else 9))
    X[:, 1:] *= rng.random(X[:, 1:].shape) < 0.6
    eps = np.sort(pdist(X, metric))[100]
    for rows in X, sp.csr_array(X):
        found = dbscan(rows, eps, min_samples=4, metric=metric)
        assert_dbscan(found, within(rows, eps, metric=metric), 4)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "g", "i2"])
def test_eps_is_judged_as_a_radius_is(rng, dtype):
    X, eps = rng.integers(7, size=(200, 3)).astype(dtype), math.sqrt(3)  # which rounds down
    assert_dbscan(dbscan(X, eps, min_samples=12), within(X, eps), 12)


def test_scikit_learns_labels(rng):
    X = rng.random((3000, 2)) ** 2
    found, right = dbscan(X, 0.02, min_samples=6), DBSCAN(0.02, min_samples=6).fit(X)
    assert found.labels.max() > 10
    assert_array_equal(found.labels, right.labels_, strict=True)
    assert_array_equal(np.flatnonzero(found.is_core), right.core_sample_indices_)


def test_mixed_table():
    table = pd.DataFrame({"age": [20, 21, 60, None, 22], "town": ["a", "a", "b", "b", "c"]})
    assert dbscan(table, 0.1, min_samples=2, metric="gower").labels.tolist() == [0, 0, 1, 1, -1]


class TestWeights:
    @pytest.mark.parametrize(
        "weights, is_core",
        [
            ([0.1] * 10, True),
            ([1 / 3] * 3, True),
            ([0.001] * 1000, True),
            ([0.5, 0.5 - 2e-16], False),
        ],
    )
    @pytest.mark.parametrize("way", ["fused tree", "brute force"])
    def test_sums_round_once(self, by, way, weights, is_core):
        by(way)
        X = np.linspace(0, 1, len(weights))[:, np.newaxis]
        assert (dbscan(X, 1, min_samples=1, sample_weight=weights).is_core == is_core).all()

    @pytest.mark.parametrize("way", ["fused tree", "brute force"])
    def test_huge_ones_do_not_overflow(self, rng, by, way):
        by(way)
        X, weights = rng.random((200, 1)), rng.choice([0, 2.0**52, 1e300], 200)
        found = dbscan(X, 0.004, min_samples=2**53, sample_weight=weights)
        assert_dbscan(found, sd.cdist(X, X) <= 0.004, 2**53, weights)


class TestWork:
    def test_pairs_come_again_only_if_too_many_are_deferred(
        self, rng, by, monkeypatch, progress_bars
    ):
        by("brute force")
        X, runs, run = rng.random((900, 2)), [], WAYS["brute force"].run
        monkeypatch.setattr(WAYS["brute force"], "run", lambda *x: runs.append(run(*x)))
        for room, passes in (2**22, 1), (0, 3):
            monkeypatch.setattr(choose, "FEWEST_DEFERRED", room)
            runs.clear()
            found = dbscan(X, 0.2, min_samples=118, workers=3, progress=True)
            assert_dbscan(found, sd.cdist(X, X) <= 0.2, 118)
            assert len(runs) == passes
        assert progress_bars == [(900 * 899 // 2,) * 2] * 2

    @pytest.mark.parametrize("weights", [None, np.full(3000, 0.25)], ids=["plain", "weighted"])
    def test_one_row_stands_for_its_copies(self, rng, by, monkeypatch, weights):
        """Rows of zeros are copies too, but under cosine are not near each other."""
        by("brute force")
        X, sizes, links = rng.standard_normal((3000, 5)), [], choose.Links
        X[::3], X[1:300:3] = X[2], 0
        monkeypatch.setattr(choose, "Links", lambda *x: sizes.append(len(x[0])) or links(*x))
        for min_samples in 2, 251, 1002:
            found = dbscan(X, 0.01, min_samples=min_samples, metric="cosine", sample_weight=weights)
            assert_dbscan(found, within(X, 0.01, metric="cosine"), min_samples, weights)
        assert sizes == [2000] * 3

    @pytest.mark.parametrize("width", [2, 12])
    def test_tree_passes_over_what_is_joined(self, rng, monkeypatch, width):
        """It would give up if it took a tenth of a nanosecond for each near pair."""
        labels, cluster = np.arange(60_000) % 3, choose.LinksByTree.cluster
        X = rng.standard_normal((60_000, width)) + 100 * labels[:, np.newaxis]
        monkeypatch.setattr(choose.LinksByTree, "cluster", lambda *x: cluster(*x[:2], 1.2e8))
        monkeypatch.setattr(choose, "Links", None)
        assert_array_equal(dbscan(X, 2 + math.sqrt(2 * width), workers=1).labels, labels)

    def test_tree_gives_up_where_joining_saves_nothing(self, rng, monkeypatch):
        X, results, cluster = rng.random((1500, 30)), [], choose.LinksByTree.cluster
        monkeypatch.setattr(choose.LinksByTree, "least_cost", lambda _: np.inf)
        monkeypatch.setattr(choose.LinksByTree, "step_costs", lambda _: (1e3, 1e3, 1e3))
        monkeypatch.setattr(
            choose.LinksByTree, "cluster", lambda *x: results.append(cluster(*x)) or results[0]
        )
        monkeypatch.setattr(choose, "FEWEST_BUILDS", 0)
        assert_dbscan(dbscan(X, 2.2, min_samples=700), within(X, 2.2), 700)
        assert results == [None]

    @pytest.mark.parametrize("way", ["fused tree", "brute force"])
    def test_memory_does_not_follow_the_pairs(self, rng, by, way):
        by(way)
        X = rng.random((4000, 2))
        assert peak_bytes(lambda: dbscan(X, 2, workers=2)) < 500 * len(X)

    @pytest.mark.parametrize("width", [5, 70])
    def test_ctrl_c(self, rng, interrupt, width):
        X = rng.random((1_500_000 // width, width), "f4").repeat(4, axis=0)
        interrupt(lambda: dbscan(X, 0.3, min_samples=10**6, metric=1.5))


class TestPrecomputed:
    @pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
    def test_condensed_and_square(self, rng, eager_threads, dtype):
        vector = sd.pdist(rng.integers(30, size=(300, 2)), "cityblock").astype(dtype)
        for given in vector, sd.squareform(vector), np.asfortranarray(sd.squareform(vector)):
            found = dbscan(given, 2, metric="precomputed", workers=3)
            assert_dbscan(found, sd.squareform(vector) <= 2, 5)

    @pytest.mark.parametrize("dtype", ["f2", "f4"])
    def test_eps_compares_as_in_numpy(self, dtype):
        vector = np.array([0.3], dtype)
        for eps in 0.3, np.float64(0.3):
            found = dbscan(vector, eps, min_samples=2, metric="precomputed")
            assert found.is_core[0] == (vector <= eps)[0]

    @pytest.mark.parametrize("eps", [0.1, np.inf])
    def test_nan_and_infinity(self, rng, eps):
        vector = sd.pdist(rng.random((80, 2)))
        vector[::3], vector[1::5] = np.nan, np.inf
        square = sd.squareform(vector, checks=False)
        for given in vector, square:
            before = given.copy()
            assert_dbscan(dbscan(given, eps, min_samples=3, metric="precomputed"), square <= eps, 3)
            assert_array_equal(given, before)

    @pytest.mark.parametrize(
        "given, message",
        [
            ([1, -1, np.nan], "must not be negative"),
            ([1, -np.inf, 1], "must be finite"),
            ([[0, 1, np.inf], [2, 0, 1], [np.inf, 1, 0]], "must be symmetric"),
            ([[1, 0.5], [0.5, 1]], "diagonal"),
            ([[0, 1, 2], [1, 0, np.nan]], "square matrix"),
        ],
    )
    def test_refused(self, given, message):
        with pytest.raises(ValueError, match=message):
            dbscan(given, 1, metric="precomputed")


@pytest.mark.parametrize("metric", [None, "precomputed"])
def test_no_rows_and_one(metric):
    assert [x.shape for x in dbscan(np.zeros((0, 0)), 1, metric=metric)] == [(0,), (0,)]
    assert dbscan([[0]], 1, metric=metric).labels.tolist() == [-1]
    assert dbscan([[0]], 1, metric=metric, sample_weight=[5]).labels.tolist() == [0]


@pytest.mark.parametrize(
    "options, error, message",
    [
        ({"eps": -1}, ValueError, "eps must be a distance of 0 or more"),
        ({"eps": np.nan}, ValueError, "eps must be a real number"),
        ({"eps": [1, 1, 1]}, TypeError, "eps must be a real number"),
        ({"eps": "1"}, TypeError, "eps must be a real number"),
        ({"min_samples": 0}, ValueError, "min_samples must be an integer from 1"),
        ({"min_samples": 2.5}, TypeError, "min_samples must be an integer"),
        ({"sample_weight": [1, 1]}, ValueError, r"shape \(3,\)"),
        ({"sample_weight": [1, -1, 1]}, ValueError, "not negative, got -1 for row 1"),
        ({"sample_weight": [1, 1, np.nan]}, ValueError, "nan for row 2"),
        ({"metric": "negative_dot", "eps": -1}, ValueError, "dbscan cannot take .*negative_dot"),
        ({"workers": 0}, ValueError, "workers"),
        ({"X": sd.squareform([1, 2, 3])}, ValueError, "may be a distance matrix"),
        ({"X": sp.eye_array(3), "metric": "precomputed"}, TypeError, "must be dense"),
        ({"X": np.ones((2, 3, 4))}, ValueError, r"shape \(n, d\)"),
        ({"X": [[0, 2]], "metric": "dice"}, ValueError, "packed_bits"),
    ],
)
def test_refused(options, error, message):
    with pytest.raises(error, match=message):
        dbscan(**{"X": [[0], [1], [2]], "eps": 1} | options)
