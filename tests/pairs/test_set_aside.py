"""Copies and odd rows, which are set aside in front of the producers."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from search_checks import check_sample, read_search
from ways import PRODUCERS

from mathops import (
    NeighborIndex,
    cdist,
    distance_histogram,
    hdbscan,
    kneighbors,
    linkage,
    radius_neighbors,
    rowdist,
)
from mathops._cluster import single
from mathops._distance.rows import Rows
from mathops._neighbors.cpu.nearest import need_of
from mathops._pairs.brute.producer import BruteForce
from mathops._pairs.copies import find_copies
from mathops._pairs.plan import plan_pairs
from mathops._pairs.producer import Kind
from mathops._sparse_input.read import read_rows

COUNT = 2600  # just enough pairs to be looked at
FILL = 9.96921e36


def spoil(X, rng, kind):
    rows, columns = rng.permutation(len(X)), rng.integers(X.shape[1], size=len(X))
    if kind in ("copies", "all"):
        X[rows[:300]], X[rows[300:340]], X[rows[340:350]] = X[rows[0]], 0, X[rows[340]]
    if kind in ("fill", "all"):
        X[rows[400:600], 0], X[rows[600:640]], X[rows[640:643], 1] = FILL, -FILL, FILL
    if kind in ("sentinels", "all"):
        X[rows[700:900], columns[:200]] = -9999
    if kind in ("infinite", "all"):
        X[rows[900:1100], columns[:200] % 3] = rng.choice([-np.inf, np.inf], 200)
    if kind in ("void", "all"):
        X[rows[1100:1300], columns[:200]] = np.nan
    return X


def dirty_case(way, rng, kind):
    """Return rows that suit a producer, and their options."""
    if way == "bit slices":
        return spoil(rng.random((COUNT, 70)) < 0.1, rng, "copies"), {"metric": "jaccard"}
    X = rng.standard_normal((COUNT, 24), "f4")
    if way == "inverted index":
        return sp.csr_array(spoil(X * (rng.random(X.shape) < 0.2), rng, kind)), {}
    return spoil(X, rng, kind), {}


def groups_of(X, B=None, producers=(PRODUCERS["brute force"],), **options):
    groups = plan_pairs(read_search(X, B, **options), need_of(5), producers).groups
    return groups and [
        {kind: len(group.numbers) for kind, group in side.items()} for side in groups
    ]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock"])
def test_each_kind_is_told(rng, metric, dtype):
    X = spoil(rng.standard_normal((COUNT, 24)).astype(dtype), rng, "all")
    counts = {Kind.COPIED: 380, Kind.FAR: 403, Kind.INFINITE: 200, Kind.NAN: 200}
    counts[Kind.ORDINARY] = COUNT - sum(counts.values())
    assert groups_of(X, metric=metric) == [counts, counts]


def test_zeros_and_constants_are_void_under_an_angle(rng):
    X = rng.standard_normal((COUNT, 24))
    X[:200], X[200:300] = 0, np.arange(1, 101)[:, np.newaxis]
    assert groups_of(X, metric="cosine")[0][Kind.NAN] == 200
    assert groups_of(X, metric="correlation")[0][Kind.NAN] == 300


def test_clean_rows_and_a_few_odd_ones_stay_together(rng):
    X = rng.standard_normal((COUNT, 24))
    assert groups_of(X) is None
    X[0], X[1], X[10:20] = np.nan, FILL, X[10]
    assert groups_of(X) is None


def test_odd_queries_leave_clean_candidates_whole(rng):
    A, B = rng.standard_normal((2, COUNT, 24))
    A[:500] *= 255
    assert groups_of(A, B) == [{Kind.ORDINARY: COUNT - 500, Kind.FAR: 500}, {Kind.ORDINARY: COUNT}]


@pytest.mark.parametrize(
    "way, kind",
    [
        *(
            ("brute force", kind)
            for kind in ["copies", "fill", "sentinels", "infinite", "void", "all"]
        ),
        *(("screen", kind) for kind in ["copies", "fill", "infinite", "all"]),
        *(("inverted index", kind) for kind in ["copies", "all"]),
        ("bit slices", "copies"),
    ],
)
def test_searches_are_exact(only, chosen, eager_threads, rng, way, kind):
    X, options = dirty_case(way, rng, kind)
    only(way)
    for queries, k in (None, 4), (X[:1800], 45):
        chosen.clear()
        check_sample(queries, X, k, rng, workers=3, **options)
        assert len(chosen) > 2 or kind in ("infinite", "void")  # in several parts
    assert groups_of(X, producers=[PRODUCERS[way]], **options)


@pytest.mark.parametrize("metric", ["sqeuclidean", "chebyshev", "cosine", "canberra"])
def test_other_metrics(rng, metric):
    X = spoil(rng.standard_normal((COUNT, 24), "f4"), rng, "all")
    check_sample(None, X, 6, rng, metric=metric)
    assert groups_of(X, metric=metric)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_few_queries_meet_small_groups_without_a_plan(only, chosen, rng, metric):
    X = spoil(rng.standard_normal((COUNT, 24), "f4"), rng, "all")
    only("brute force")
    index, where = NeighborIndex(X, metric), rng.random(COUNT) < 0.9
    distances, indices = kneighbors(X[:90], X, k=40, metric=metric, where=where)
    graph = radius_neighbors(X[:90], X, radius=0.6, metric=metric)
    chosen.clear()
    for row in range(90):
        found = index.kneighbors(X[row : row + 1], k=40, where=where)
        assert_array_equal(found, [distances[row : row + 1], indices[row : row + 1]])
        within = index.radius_neighbors(X[row : row + 1], radius=0.6)
        assert_array_equal(within.indices, graph[[row]].indices)
        assert_array_equal(within.data, graph[[row]].data)
    assert not chosen


def test_a_query_with_too_few_finite_neighbours_gets_the_infinite_ones(rng):
    X = rng.standard_normal((COUNT, 24))
    X[:1100, 0], X[1100:1200] = np.inf, np.nan
    only_these = rng.permutation(X)
    check_sample(only_these, only_these[:, :], 4, rng)
    B = np.vstack([X[:30], X[1200:1300], X[1100:1110]])
    check_sample(np.tile(X[1200:], (25, 1)), B, 33, rng)


@pytest.mark.parametrize("way", ["brute force", "screen", "inverted index", "bit slices"])
def test_histograms_are_exact(only, eager_threads, rng, way):
    X, options = dirty_case(way, rng, "all")
    matrix = cdist(X, X, **options).astype(float)
    pairs = matrix[np.triu_indices(COUNT, 1)]
    values = np.unique(np.quantile(pairs[np.isfinite(pairs) & (pairs > 0)], [0.01, 0.05]))
    apart = np.unique(pairs[pairs < 2 * values[-1]])
    gaps = np.flatnonzero(np.diff(apart) > 1e-5 * apart[1:])  # no rounding crosses such a one
    edges = [0, *((apart[at] + apart[at + 1]) / 2 for at in gaps[[0, len(gaps) // 20]])]
    only(way)
    assert_array_equal(
        distance_histogram(X, bins=edges, workers=3, **options),
        np.histogram(pairs[pairs <= edges[-1]], edges)[0],
    )
    assert_array_equal(
        distance_histogram(X, X, bins=edges, **options),
        np.histogram(matrix[matrix <= edges[-1]], edges)[0],
    )


def test_an_index_keeps_its_groups(monkeypatch, rng):
    X = spoil(rng.standard_normal((COUNT, 24), "f4"), rng, "all")
    index, expected = NeighborIndex(X), kneighbors(X, X, k=5)
    size = index.nbytes
    monkeypatch.setattr("mathops._pairs.set_aside.find_copies", None)
    for count in 1, 40, COUNT:
        assert_array_equal(index.kneighbors(X[:count], k=5), [x[:count] for x in expected])
    assert X.nbytes * 1.5 < size == index.nbytes < 3 * X.nbytes
    monkeypatch.undo()
    assert_array_equal(pickle.loads(pickle.dumps(index)).kneighbors(k=5), kneighbors(X, k=5))


def test_far_queries_are_set_aside_whenever_far_candidates_are(rng):
    """They would not slow a tree, but each group is searched by a producer of its own."""
    search = read_search(spoil(rng.standard_normal((COUNT, 8)), rng, "sentinels"), None)
    queries, tree = np.arange(2000), [PRODUCERS["tree"]]
    assert plan_pairs(search.take(queries), need_of(5), tree).groups is None
    far = plan_pairs(search, need_of(5), [PRODUCERS["brute force"]]).groups[1][Kind.FAR].numbers
    groups = plan_pairs(search.take(queries), need_of(5), tree).groups
    assert_array_equal(groups[0][Kind.FAR].numbers, far[far < 2000])


def test_progress_counts_the_pairs_left_out(progress_bars, rng):
    X = spoil(rng.standard_normal((COUNT, 24)), rng, "all")
    kneighbors(X, k=2, progress=True)
    radius_neighbors(X[:2000], X, radius=1, progress=True)
    assert progress_bars == [(COUNT**2, COUNT**2), (2000 * COUNT, 2000 * COUNT)]


def test_sparse_copies_are_equal_rows(rng):
    X = rng.integers(-1, 2, (500, 5)) * 1.0
    X[:100, 0] = 1e300  # which drowns the other columns in any sum
    found = find_copies(Rows(read_rows(sp.csr_array(X), "X", 1)), 1)
    assert_array_equal(X[found.first][found.inverse], X)
    assert_array_equal(np.bincount(found.inverse), found.counts)
    assert (np.diff(found.first) > 0).all()
    assert len(np.unique(found.inverse[100:])) == len(np.unique(X[100:], axis=0))


def test_far_queries_among_their_like_never_meet_the_ordinary_rows(monkeypatch, rng):
    A, B = rng.standard_normal((2, COUNT, 72), "f4")  # too wide for the tree, which needs no parts
    A[:300], B[:300] = FILL, FILL
    check_sample(A, B, 4, rng)
    shapes, run = [], BruteForce.run
    monkeypatch.setattr(BruteForce, "run", lambda *x: shapes.append(x[0].pairs.shape) or run(*x))
    kneighbors(A, B, k=4)
    assert [shape for shape in shapes if shape[0] == 300] == [(300, 1)]


def test_an_index_looks_only_once_at_rows_with_few_copies(monkeypatch, rng):
    X = rng.standard_normal((COUNT // 10, 24)).repeat(10, axis=0)
    index, expected = NeighborIndex(X), kneighbors(X, X, k=12)
    monkeypatch.setattr("mathops._pairs.set_aside.find_copies", None)
    assert_array_equal(index.kneighbors(X, k=12), expected)


def test_a_histogram_by_brute_force_takes_copies_whole(only, chosen, rng):
    X = rng.standard_normal((COUNT, 24))
    X[:2000] = 0
    only("brute force")
    assert distance_histogram(X, bins=[0, 1e-3]) == [2000 * 1999 // 2]
    assert len(chosen) > 1


@pytest.mark.parametrize("sparse_side", [0, 1])
def test_parts_of_sparse_against_dense_rows_keep_the_bits_of_the_whole(chosen, rng, sparse_side):
    X = rng.random((5000, 500)) * (rng.random((5000, 500)) < 0.01)
    X[1::4] = 0
    sets = [X[:900], X]
    sets[sparse_side] = sp.csr_array(sets[sparse_side])
    distances, indices = kneighbors(*sets, k=2)
    assert len(chosen) == 2  # parts
    store = sp.csr_array if sparse_side else np.asarray  # a few sparse rows are expanded
    assert_array_equal(distances[:, 1], rowdist(store(X[:900]), store(X[indices[:, 1]])))
    graph = radius_neighbors(*sets, radius=distances[:, 1]).tocoo()
    assert (graph.data <= distances[graph.row, 1]).all()


def test_single_linkage_of_rows_that_are_copies_only_when_dense(only, rng):
    X = sp.csr_array(rng.random((COUNT, 12)) * (rng.random((COUNT, 12)) < 0.7))
    X.data[: X.indptr[1000]] = 0
    only("screen")
    assert_allclose(linkage(X)[:, 2], hierarchy.linkage(X.toarray())[:, 2], rtol=1e-10)


def test_a_mask_may_put_copies_out_of_order(only, monkeypatch):
    """All distances tie. Without the first copies of row 1, those of row 2 come earlier."""
    columns = np.arange(COUNT) % 10
    X = sp.csr_array((np.ones(COUNT), columns, np.arange(COUNT + 1)), (COUNT, 10**4))
    queries = sp.eye_array(COUNT, 10**4, k=20, format="csr")
    where = (columns != 1) | (np.arange(COUNT) > 50)
    only("inverted index")
    monkeypatch.setattr("mathops._pairs.plan.PRODUCERS", [PRODUCERS["inverted index"]])
    monkeypatch.setattr("mathops._pairs.plan.gathering_pays", lambda _: False)
    indices = kneighbors(queries, X, k=3, metric="cosine", where=where)[1]
    assert_array_equal(indices, np.broadcast_to([0, 2, 3], indices.shape))


def with_clumps(rng, dtype, noise=1e-5):
    """Return rows of which 900 are near-duplicates of three, and which those are."""
    X, rows = rng.standard_normal((COUNT, 24)), rng.permutation(COUNT)[:900]
    X[rows] = X[rows[np.arange(900) % 3]] + noise * rng.standard_normal((900, 24))
    return X.astype(dtype), np.sort(rows)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
def test_clumps_are_told_for_the_nearest_only(rng, metric):
    X, rows = with_clumps(rng, "f4")
    search, producers = read_search(X, metric=metric), [PRODUCERS["brute force"]]
    within = search._replace(radii=np.full(COUNT, 0.1))
    assert plan_pairs(within, need_of(5)._replace(neighbors=0), producers).groups is None
    groups = plan_pairs(search, need_of(5), producers).groups[1]
    assert set(groups) == {Kind.ORDINARY, Kind.CLUMPED}
    assert_array_equal(groups[Kind.CLUMPED].numbers, rows)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("way", ["brute force", "screen", "inverted index"])
def test_searches_of_clumps_are_exact(only, eager_threads, rng, way, metric, dtype):
    X = with_clumps(rng, dtype, 4 * np.finfo(dtype).eps)[0]
    X[:200], X[200:220, 0] = X[200], 1e9
    if way == "inverted index":
        X = sp.csr_array(np.pad(X * (abs(X) > 1), [(0, 0), (0, 500)]))
    only(way)
    assert Kind.CLUMPED in groups_of(X, producers=[PRODUCERS[way]], metric=metric)[1]
    check_sample(None, X, 4, rng, metric=metric, workers=3)
    check_sample(X[:1800], X, 320, rng, metric=metric, workers=3)


@pytest.mark.parametrize("fill", [1e12, 1e20, 1e23, FILL])
def test_fill_values_make_a_clump_under_an_angle(rng, fill):
    """Their distances are tiny, subnormal, or all 0."""
    X = rng.standard_normal((COUNT, 24), "f4")
    X[::3, 0] = fill
    assert groups_of(X, metric="cosine")[1][Kind.CLUMPED] == len(X[::3])
    check_sample(None, X, 4, rng, metric="cosine")
    check_sample(X[:1800], X, 4, rng, metric="cosine")


def test_clean_queries_skip_far_candidates(only, monkeypatch, rng):
    A, B = rng.standard_normal((2, COUNT, 24), "f4")
    B[:500, 0], sizes, run = FILL, [], BruteForce.run
    monkeypatch.setattr(
        BruteForce, "run", lambda self, *x: sizes.append(self.pairs.count_b) or run(self, *x)
    )
    only("brute force")
    check_sample(A, B, 4, rng)
    assert COUNT - 500 in sizes
    assert 500 not in sizes


def test_passes_over_all_pairs_leave_copies_out(only, monkeypatch, rng):
    X, counts, make = (
        rng.standard_normal((100, 24))[rng.integers(100, size=4000)],
        [],
        single.Forest,
    )
    monkeypatch.setattr(single, "Forest", lambda count: counts.append(count) or make(count))
    only("all pairs")
    assert_allclose(linkage(X)[:, 2], hierarchy.linkage(X)[:, 2], rtol=1e-13)
    assert counts == [100]


@pytest.mark.parametrize("function", [linkage, hdbscan])
def test_an_error_among_copies_names_the_callers_rows(rng, function):
    X = rng.random((4000, 20))
    X[:2000], X[3500, :10], X[3700, 10:] = X[0], np.nan, np.nan
    with pytest.raises(ValueError, match="rows 3500 and 3700 have no column"):
        function(X, metric="nan_euclidean")


def test_rows_along_a_curve_are_no_clumps(rng):
    assert groups_of(np.sin(rng.random((COUNT, 1)) * np.arange(24) / 9)) is None


@pytest.mark.parametrize("method", ["ward", "centroid", "median"])
def test_long_doubles_are_copies_only_if_all_their_bytes_are(rng, method):
    """The rows differ in their exponents alone, or in their leading digits alone."""
    X = np.vstack([2.0 ** rng.integers(-9, 9, (50, 4)), rng.integers(16, 32, (50, 4))])
    X = X[rng.integers(100, size=150)] * np.sqrt([2, 3, 5, 7]).astype("f4")
    copies = find_copies(Rows(X.astype(np.longdouble)), 1)
    assert_array_equal(copies.values[copies.inverse], X)
    assert len(copies.first) == len(np.unique(X, axis=0))
    assert_array_equal(linkage(X.astype(np.longdouble), method), linkage(X, method))
