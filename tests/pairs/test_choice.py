"""Which producer is chosen, and what the tree then takes in work and in memory."""

import numpy as np
import pytest
import scipy.sparse as sp
from memory import peak_bytes
from numpy.testing import assert_array_equal
from search_checks import probe
from ways import DOES_NOT_APPLY

from mathops import NeighborIndex, distance_histogram, kneighbors, linkage, radius_neighbors
from mathops._pairs import costs, survey
from mathops._pairs.screen.producer import Screen
from mathops._pairs.tree.producer import KdTree

TREES = ["NearestByTree", "WithinByTree"]
WIDE = 72  # too many columns for the tree, which rivals the screen where vectors are narrow


def blobs(rng, n, d):
    return (
        4 * rng.standard_normal((30, d))[rng.integers(30, size=n)] + rng.standard_normal((n, d))
    ).astype("f4")


@pytest.fixture
def built(monkeypatch):
    """Collect the producers that build an index."""
    names = []
    for kind in KdTree, Screen:

        def build(self, name=kind.__name__, build=kind.build):
            names.append(name)
            return build(self)

        monkeypatch.setattr(kind, "build", build)
    return names


@pytest.mark.parametrize("freedom, width", [(1, 1), (3, 3), (2, 8), (2, 20)])
def test_few_degrees_of_freedom_take_the_tree(freedom, width, chosen, rng):
    X = rng.random((20_000, freedom)) @ rng.standard_normal((freedom, width))
    distances, _ = kneighbors(X, k=3)
    radius_neighbors(X, radius=np.median(distances))
    assert chosen == TREES


def test_the_survey_spares_building_a_useless_index(built, rng):
    kneighbors(rng.random((6000, 2)) @ rng.standard_normal((2, 20)), k=3)
    assert built == ["KdTree"]
    kneighbors(rng.standard_normal((1500, 20), "f4"), k=3)
    assert built.count("KdTree") == 1
    if costs.lanes() > 4:  # with fewer, dot products make the screen worth a try
        assert built == ["KdTree"]


def test_wide_clusters_take_the_screen_and_build_no_tree(chosen, built, rng):
    kneighbors(blobs(rng, 20_000, 64), k=10)
    assert chosen == ["Screen"]
    if costs.lanes() > 4:  # with fewer, the tree is near enough to be worth a try
        assert built == ["Screen"]


def test_a_search_takes_one_sample(monkeypatch, rng):
    shapes, distances_of = [], survey.distances_of

    def record(pairs, a, b, workers):
        shapes.append((len(a), len(b)))
        return distances_of(pairs, a, b, workers)

    monkeypatch.setattr(survey, "distances_of", record)
    kneighbors(rng.standard_normal((8000, 20)), k=5)
    assert shapes == [(survey.QUERIES, survey.CANDIDATES)]
    kneighbors(rng.random((20_000, 3)), k=5)
    kneighbors(rng.random((300, 40)), k=5)
    assert len(shapes) == 1


@pytest.mark.parametrize("metric", ["seuclidean", "cosine", "mahalanobis", "haversine", 1, 2.5])
def test_other_metrics_take_the_tree(metric, chosen, rng):
    kneighbors(rng.random((3000, 2)), k=3, metric=metric)
    assert chosen == TREES[:1]


@pytest.mark.parametrize("count", [3000, 9000])
def test_many_degrees_of_freedom_do_not(count, chosen, rng):
    kneighbors(rng.random((count, 20), "f4"), k=3)
    assert chosen[0] in ("BruteForce", "Screen")


def test_queries_that_are_equally_far_from_all_do_not(chosen, rng):
    B = rng.standard_normal((5000, 3))
    B /= np.linalg.norm(B, axis=1, keepdims=True)
    kneighbors(B[:3000] * 1e-9, B, k=1)
    kneighbors(B[:3000] * 1.01, B, k=1)
    assert chosen == ["BruteForce", "NearestByTree"]


def test_few_queries_do_not_repay_a_build(built, rng):
    kneighbors(rng.random((5, 3)), rng.random((20_000, 3)), k=1)
    kneighbors(blobs(rng, 50, 64), blobs(rng, 20_000, 64), k=1)
    assert built == []


@pytest.mark.parametrize("value", [0, np.nan, np.inf, 1e30])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_one_odd_row_decides_nothing(chosen, rng, metric, value):
    """It stands where the survey and the probe both look."""
    X = blobs(rng, 12_000, WIDE)
    X[[0, *survey.sample_numbers(len(X), 48)[:1], *survey.sample_numbers(len(X), 512)[:1]]] = value
    kneighbors(X, k=5, metric=metric)
    assert chosen[0] == "Screen"


@pytest.mark.parametrize("job", ["histogram", "single"])
def test_other_jobs_skip_pairs_on_every_storage(chosen, rng, job):
    bits = np.packbits(rng.random((24_000, 1024), "f4") < 0.01, axis=1)
    cases = {
        "KdTree": (rng.random((9000, 3)), {}, 0.02),
        "Screen": (blobs(rng, 16_000, WIDE), {}, 8),
        "InvertedIndex": (
            sp.random_array((9000, 9000), density=0.001, format="csr", rng=rng)
            + sp.eye_array(9000),
            {"metric": "cosine"},
            0.5,
        ),
        "BitSlices": (bits, {"metric": "jaccard", "packed_bits": 1024}, 0.5),
    }
    for name, (X, options, radius) in cases.items():
        chosen.clear()
        if job == "single":
            linkage(X, **options)
        else:
            distance_histogram(X, bins=[0, radius], **options)
        assert chosen[0] == name


def test_the_choice_does_not_depend_on_the_threads(rng):
    X = blobs(rng, 5000, 20)
    for producer in KdTree, Screen:
        one, many = (probe(producer, X, workers=workers) for workers in (1, 7))
        assert (one == many).all()


@pytest.mark.parametrize(
    "options",
    [
        {"p": 0.5},
        {"metric": "canberra"},
        {"metric": "mahalanobis", "VI": [[1, 1], [1, 1]]},
        {"metric": "mahalanobis", "VI": [[1, 2], [2, 1]]},
    ],
)
def test_metrics_that_no_box_bounds(options, only, chosen, rng):
    X = rng.random((1500, 2))
    kneighbors(X, k=1, **options)
    assert chosen[0] in ("BruteForce", "Insertion")
    only("tree")
    with pytest.raises(ValueError, match=DOES_NOT_APPLY):
        kneighbors(X, k=1, **options)


def test_the_tree_takes_sparse_rows_only_beside_dense_ones(only, rng):
    only("tree")
    X = rng.random((1500, 2))
    S = sp.csr_array(X)
    for sets in (X, S), (S, X):
        assert_array_equal(kneighbors(*sets, k=3), kneighbors(X, X, k=3))
    with pytest.raises(ValueError, match=DOES_NOT_APPLY):
        kneighbors(S, S, k=1)


def test_an_index_keeps_a_tree_only_if_it_prunes(chosen, built, rng):
    for width in 3, 30:
        index = NeighborIndex(rng.random((3000, width)))
        built.clear()
        index.kneighbors(rng.random((200, width)), k=2)
        assert (chosen[-1] == "NearestByTree") == (width == 3)
        assert built == []


def test_an_index_leaves_its_screen_for_queries_that_it_cannot_tell_apart(chosen, rng):
    X = blobs(rng, 20_000, WIDE)
    index = NeighborIndex(X)
    for factor, producer in (1.01, "Screen"), (255, "BruteForce"):
        index.kneighbors(factor * X[:400], k=5)
        assert chosen[-1] == producer


def rows_seen(X, **options):
    """Count the nodes and rows that a query's walk looks at, on average."""
    return probe(KdTree, X, **options)[:, :2].sum(axis=1).mean()


@pytest.mark.parametrize("value", [0, 1e-32, -9999, 1e300, np.nan])
@pytest.mark.parametrize("columns", [slice(1), slice(None)])
def test_odd_rows_cost_only_their_share(value, columns, rng):
    X = rng.random((20_000, 3))
    usual = rows_seen(X)
    X[:4000, columns] = value
    assert rows_seen(X) < 1.5 * usual


@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_rows_of_another_scale_keep_the_tree(factor, chosen, rng):
    X = rng.random((40_000, 3))
    assert rows_seen(X * factor) < 2 * rows_seen(X)
    X[:12_000] *= factor
    kneighbors(X, k=5)
    assert chosen == TREES[:1]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(
    "make",
    [
        lambda rng, shape: rng.random(shape),
        lambda rng, shape: rng.standard_t(2, shape) + 1e3 * rng.integers(3, size=(shape[0], 1)),
        lambda rng, shape: rng.integers(1, 6, shape),
        lambda rng, shape: rng.random(shape) * np.eye(3)[rng.integers(3, size=shape[0])],
    ],
)
def test_work_hardly_grows_with_the_rows(make, metric, rng):
    few, many = (rows_seen(make(rng, (n, 3)), metric=metric) for n in (5000, 50_000))
    assert many < 1.4 * few


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_graph_peaks_near_its_own_size(dtype, chosen, rng):
    X = rng.random((20_000, 3), dtype)
    graph = radius_neighbors(X, radius=0.08)
    assert chosen == TREES[1:]
    assert peak_bytes(lambda: radius_neighbors(X, radius=0.08)) < 1.25 * (
        graph.data.nbytes + graph.indices.nbytes
    )


def test_progress_counts_every_pair(progress_bars, chosen, rng):
    X = rng.random((3000, 2))
    X[:10] = np.nan
    kneighbors(X, k=1, progress=True)
    radius_neighbors(X[:2000], X, radius=0.01, progress=True)
    assert chosen == TREES
    assert progress_bars == [(9_000_000, 9_000_000), (6_000_000, 6_000_000)]
