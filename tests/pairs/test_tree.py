"""Searches by tree give the bits of a stable sort of all paired distances, as brute force does."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from search_checks import check_search, paired_matrix

from mathops import distance_histogram, kneighbors, radius_neighbors
from mathops._pairs.tree import producer


@pytest.fixture(params=["tree", "fused tree"])
def by_tree(request, only):
    only(request.param)


def check(A, B=None, *, ks=(1, 6), **options):
    matrix = paired_matrix(A, A if B is None else B, **options)
    for k in ks:
        check_search(A, B, k, matrix, **options)


def with_odd_rows(X, rng):
    info = np.finfo(X.dtype)
    for value in [np.nan, np.inf, -np.inf, info.max, -info.max, info.tiny, 1e-32, -9999, 0]:
        X[rng.integers(len(X), size=3), rng.integers(X.shape[1], size=3)] = value
        X[rng.integers(len(X), size=2)] = value
    return X


def make_rows(kind, rng, shape, dtype):
    X = rng.standard_normal(shape).astype(dtype)
    if kind == "lattice":
        return rng.integers(-3, 4, shape).astype(dtype)
    if kind == "tenths":  # whose distances tie or not by their last bits
        return (rng.integers(-5, 6, shape) / 10).astype(dtype)
    if kind == "copies":
        return X[rng.zipf(1.5, len(X)) % len(X)]
    if kind == "clumps":  # of rows a few roundings apart
        return X[rng.integers(8, size=len(X))] * (1 + 4 * np.finfo(dtype).eps * X)
    if kind == "odd":
        return with_odd_rows(X, rng)
    return X


KINDS = ["normal", "lattice", "tenths", "copies", "clumps", "odd"]


def mixed_rows(rng, shape, dtype):
    return rng.permutation(np.vstack([make_rows(kind, rng, shape, dtype) for kind in KINDS]))


WEIGHTS = [0.3, 1, 40]
INVERSE_COVARIANCE = [[2, 1, 0], [1, 3, -1], [0, -1, 1]]
METRICS = {
    "euclidean": {},
    "sqeuclidean": {"metric": "sqeuclidean"},
    "cityblock": {"metric": "cityblock"},
    "chebyshev": {"metric": "chebyshev", "w": WEIGHTS},
    "p=1.2": {"p": 1.2},
    "p=3": {"p": 3, "w": WEIGHTS},
    "p=50": {"p": 50},
    "weighted": {"w": WEIGHTS},
    "weighted cityblock": {"p": 1, "w": [0, 0.1, 3]},
    "seuclidean": {"metric": "seuclidean", "V": WEIGHTS},
    "periodic": {"boxsize": 6},
    "partly periodic": {"boxsize": [1, 0, 0.7], "w": WEIGHTS},
    "periodic cityblock": {"p": 1, "boxsize": 1},
    "periodic chebyshev": {"p": np.inf, "boxsize": 6},
    "periodic p=2.5": {"p": 2.5, "boxsize": 3},
    "cosine": {"metric": "cosine"},
    "weighted cosine": {"metric": "cosine", "w": WEIGHTS},
    "correlation": {"metric": "correlation"},
    "mahalanobis": {"metric": "mahalanobis", "VI": INVERSE_COVARIANCE},
}


@pytest.mark.usefixtures("by_tree")
class TestExact:
    @pytest.mark.parametrize("dtype", ["f4", "f8"])
    @pytest.mark.parametrize("name", METRICS)
    def test_metrics(self, name, dtype, target, rng):
        check(mixed_rows(rng, (40, 3), dtype), ks=[4], **METRICS[name])

    @pytest.mark.parametrize("dtype", ["f4", "f8"])
    @pytest.mark.parametrize("name", METRICS)
    def test_two_sets(self, name, dtype, rng):
        for kind, count in zip(KINDS, [1, 260, 17, 40, 30, 260], strict=True):
            A, B = np.split(make_rows(kind, rng, (count + 100, 3), dtype), [count])
            check(A, B, ks=[count % 7 + 1], **METRICS[name])

    @pytest.mark.parametrize("width", [1, 2, 5, 8, 9, 20, 64])
    @pytest.mark.parametrize("dtype", ["f4", "f8"])
    def test_widths(self, width, dtype, target, rng):
        check(mixed_rows(rng, (20, width), dtype), ks=[3])

    def test_every_size_of_k(self, target, rng):
        check(mixed_rows(rng, (90, 2), "f8"), ks=[1, 2, 3, 15, 16, 17, 100, 320, 321, 539])

    @pytest.mark.parametrize("count", [2, 16, 17, 33])
    def test_few_rows(self, count, rng):
        check(rng.random((count, 2)), ks=[1, count - 1])

    @pytest.mark.parametrize("kind", KINDS)
    def test_deep_trees_on_many_threads(self, kind, eager_threads, rng):
        X = make_rows(kind, rng, (1100, 3), "f8")
        check(X, ks=[9], workers=5)
        check(X[:260] + 0.5, X, ks=[9], boxsize=7, workers=3)

    @pytest.mark.parametrize("dtype", ["f4", "f8"])
    def test_points_on_the_faces_of_a_box(self, dtype, target, rng):
        X = rng.integers(-4, 9, (300, 3)).astype(dtype)
        check(X, boxsize=4, ks=[3, 40])
        X = np.nextafter(X / 10, rng.choice([-9, 9], X.shape).astype(dtype))
        check(X, boxsize=[0.4, 0.8, 0.2], ks=[3, 40])

    @pytest.mark.parametrize("dtype", ["f4", "f8"])
    def test_poles_and_the_date_line(self, dtype, target, rng):
        grid = np.meshgrid(np.linspace(-90, 90, 11), np.linspace(-180, 180, 21))
        degrees = np.stack(grid, axis=-1).reshape(-1, 2)
        near = degrees[rng.integers(len(degrees), size=6)].repeat(20, axis=0)
        near -= np.sign(near) * 10.0 ** rng.uniform(-14, -4, near.shape)
        X = np.radians(np.vstack([degrees, near, [[np.nan, 0], [0, np.inf]]])).astype(dtype)
        check(X, metric="haversine", ks=[1, 8, 30, 300])
        check(-X[-40:], X[-122:-82], metric="haversine")

    @pytest.mark.parametrize(
        "dtype, factor",
        [("f4", 1e-42), ("f4", 1e-25), ("f4", 1e30), ("f8", 1e-320), ("f8", 1e-170), ("f8", 1e300)],
    )
    @pytest.mark.parametrize("name", ["euclidean", "sqeuclidean", "p=3", "weighted", "mahalanobis"])
    def test_scales(self, name, dtype, factor, rng):
        check((rng.standard_normal((150, 3)) * factor).astype(dtype), **METRICS[name])

    @pytest.mark.parametrize("name", ["euclidean", "weighted", "cosine", "mahalanobis"])
    def test_clusters_far_from_the_origin(self, name, rng):
        X = rng.standard_normal((200, 3)) + rng.choice([-1e12, 1e9], (200, 1))
        check(X, **METRICS[name])

    @pytest.mark.parametrize("weights", [[1e-300, 1, 1e300], [1e-30, 1e-31, 1e-29]])
    @pytest.mark.parametrize("dtype", ["f4", "f8"])
    def test_extreme_weights(self, weights, dtype, rng):
        check(make_rows("tenths", rng, (150, 3), dtype), w=weights)

    @pytest.mark.parametrize("factor", [1e-310, 1e-200, 1e200])
    def test_cluster_at_another_scale(self, factor, rng):
        X = rng.standard_normal((400, 2))
        X[:170] *= factor
        check(X)
        check(X, w=[1, 3], boxsize=[1, 0])

    @pytest.mark.parametrize("dtype", ["f4", "f8"])
    def test_queries_in_order_get_no_tree(self, dtype, target, monkeypatch, rng):
        B = rng.random((70, 2)).astype(dtype)
        A = np.linspace([0, 0], [1, 1], 700).astype(dtype)
        A[[0, 333, 334, 699], 1] = np.nan, np.inf, -np.inf, np.nan
        sizes, build = [], producer.build_tree
        monkeypatch.setattr(
            producer, "build_tree", lambda x, *a, **k: sizes.append(len(x)) or build(x, *a, **k)
        )
        check(A, B)
        assert len(A) not in sizes
        check(rng.permutation(A), B, ks=[1])
        assert len(A) in sizes

    def test_only_odd_rows(self):
        X = np.tile([[np.nan, 0], [np.inf, 1], [2, -np.inf]], (20, 1))
        check(X, ks=[1, 45])
        check(np.zeros((3, 2)), X, ks=[1, 45])

    def test_sums_that_differ_but_have_one_root(self):
        B = np.column_stack([np.ones(60), 2.0**-26 * np.sqrt(np.arange(60)[::-1])])
        assert len(np.unique(paired_matrix(np.zeros((1, 2)), B))) < 40
        check(np.zeros((1, 2)), B, ks=[1, 2, 3, 4])

    @pytest.mark.parametrize("name", ["euclidean", "periodic", "mahalanobis"])
    def test_a_radius_for_each_query(self, name, rng):
        X = mixed_rows(rng, (60, 3), "f8")
        radii = rng.choice([0, 1e-200, 0.3, 1, 1e200, np.inf], len(X))
        matrix = paired_matrix(X, X, **METRICS[name])
        is_within = (matrix <= radii[:, np.newaxis]) & ~np.eye(len(X), dtype=bool)
        graph = radius_neighbors(X, radius=radii, **METRICS[name])
        assert_array_equal(graph.tocoo().coords, np.nonzero(is_within))
        assert_array_equal(graph.data, matrix[is_within])

    @pytest.mark.parametrize("value", [0.5, 1e-200, 1e300, np.inf, np.nan])
    def test_one_query_that_turns_out_to_need_the_scorer(self, value, rng):
        B = np.vstack([rng.random((50, 2)), np.full((2, 2), value), [[0, 0], [np.nan, 0]]])
        check(np.array([[value, 0]]), B, ks=[1, 54])


def on_the_globe(rng, count):
    return np.radians(rng.integers([-18, -36], [19, 37], (count, 2)) * 5)


@pytest.mark.parametrize(
    "make, radius, options",
    [
        (lambda rng: rng.integers(0, 14, (2500, 3)) / 10, 0.2, {}),
        (lambda rng: np.float32(rng.integers(-9, 19, (2500, 3)) / 10), 0.1, {"boxsize": 0.9}),
        (lambda rng: on_the_globe(rng, 2500), np.radians(5), {"metric": "haversine"}),
        (lambda rng: rng.integers(0, 9, (2500, 3)), 1e-3, {"metric": "cosine"}),
    ],
)
def test_same_bits_as_brute_force(by_tree, make, radius, options, target, only, rng):
    X = make(rng)

    def results():
        graph = radius_neighbors(X, radius=radius, **options)
        return *kneighbors(X, k=7, **options), graph.indptr, graph.indices, graph.data

    of_tree = results()
    only("brute force")
    for ours, theirs in zip(of_tree, results(), strict=True):
        assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", [*METRICS, "haversine"])
def test_bounds_hold(by_tree, name, dtype, rng):
    """Each pair is a radius. A bound on the wrong side loses it, or lets it into a smaller one."""
    options = METRICS.get(name, {"metric": name})
    X = mixed_rows(rng, (8, 2 if name == "haversine" else 3), dtype)
    X = np.clip(X, -1.5, 1.5) if name == "haversine" else X
    matrix = paired_matrix(X, X, **options)
    distances = np.nan_to_num(matrix.ravel(), posinf=np.inf)
    for radii in distances, np.nextafter(distances, distances.dtype.type(0)):
        graph = radius_neighbors(X.repeat(len(X), axis=0), X, radius=radii, **options)
        is_within = matrix.repeat(len(X), axis=0) <= radii[:, np.newaxis]
        assert_array_equal(graph.tocoo().coords, np.nonzero(is_within))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", [*METRICS, "haversine"])
def test_nodes_that_are_taken_whole(only, name, dtype, rng):
    """The edges are distances themselves, and the values next to them."""
    only("tree")
    options = METRICS.get(name, {"metric": name})
    X = mixed_rows(rng, (70, 2 if name == "haversine" else 3), dtype)
    X[:200] = X[rng.integers(200, 204, 200)] + rng.normal(0, 1e-3, X[:200].shape) * (
        abs(X[200:400]) < 1
    )
    X = np.clip(X, -1.5, 1.5) if name == "haversine" else X
    distances = paired_matrix(X, X, **options)[np.triu_indices(len(X), 1)]
    distances = distances[~np.isnan(distances)]
    for _ in range(5):
        edges = np.sort(rng.choice(distances[np.isfinite(distances)], 3))
        edges = np.r_[
            0, np.nextafter(edges, edges + rng.integers(2, size=3).astype(dtype)), np.inf
        ].astype(float)
        edges = np.sort(edges)[: rng.integers(3, 6)]
        expected = ((edges[:-1, None] <= distances) & (distances < edges[1:, None])).sum(axis=1)
        expected[-1] += (distances == edges[-1]).sum()
        assert_array_equal(distance_histogram(X, bins=edges, **options), expected)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_parallel_rows(by_tree, metric, dtype, rng):
    X = rng.lognormal(size=(500, 1)) * np.eye(3)[rng.integers(3, size=500)]
    X[:100], X[100:200], X[200:230] = X[0], np.ceil(X[100:200]), rng.random((30, 3))
    X = rng.permutation(X).astype(dtype)
    check(X, ks=[1, 5, 330], metric=metric)
    check(rng.random((20, 3)).astype(dtype), X, ks=[40], metric=metric)
