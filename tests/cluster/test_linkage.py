"""Every way of linking, against SciPy where there are no ties, and else against the definition."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.spatial.distance as sd
from naive_linkage import CENTRE_METHODS, METHODS, assert_greedy
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from ways import PRODUCERS

from mathops import linkage, pdist
from mathops._cluster import centres, matrices, single, single_by_searches

WAYS = {
    "single": ["all pairs", "searches", "tree", "stored", "function"],
    **dict.fromkeys(["complete", "average", "weighted"], ("rows", "square", "condensed")),
    **dict.fromkeys(CENTRE_METHODS, ("brute force", "tree", "sparse", "square", "condensed")),
}
KINDS = {
    "rows": "SquareClusters",
    "square": "SquareClusters",
    "condensed": "CondensedClusters",
    "brute force": "BruteForceCentroids",
    "tree": "TreeCentroids",
    "sparse": "SparseCentroids",
}
STEPS = {"tree": "tree", "searches": "join_listed", "function": "grow_from_one_row"}
every_way = pytest.mark.parametrize(
    "method, way", [(method, way) for method in METHODS for way in WAYS[method]]
)


@pytest.fixture
def used(monkeypatch):
    """Collect the clusters that are merged, and the names of the steps of single linkage."""
    found = []

    def spy(module, name, note):
        def call(*args):
            result = original(*args)
            found.append(note(args, result))
            return result

        original = getattr(module, name)
        monkeypatch.setattr(module, name, call)

    for module in (centres, matrices):
        spy(module, "agglomerate", lambda args, _: args[0])
    for name in ("RowEdges", "ComponentEdges", "grow_from_one_row"):
        spy(single, name, lambda *_, name=name: name)
    spy(single_by_searches, "join_listed", lambda *_: "join_listed")
    spy(single, "span_by_tree", lambda _, merges: "no tree" if merges is None else "tree")
    return found


@pytest.fixture
def link(monkeypatch, only, used):
    """Link rows in one particular way, and check that it was taken."""

    def link(X, method, way, **options):
        if method == "single":
            only({"tree": "tree", "searches": "brute force"}.get(way, "all pairs"))
        monkeypatch.setattr(centres, "FEWEST_TREE_ROWS", 0 if way == "tree" else np.inf)
        monkeypatch.setattr(centres, "BRUTE_FORCE_NANOSECONDS", (1e9, 1e9))
        for name in ("CENTRE_BYTES", "SMALL_MATRIX", "DENSE_SPEEDUP"):
            monkeypatch.setattr(centres, name, 0)
        if way in ("stored", "square", "condensed"):
            X, options["overwrite_y"] = pdist(X), way == "condensed"
        elif way == "sparse":
            X = sp.csr_array(X)
        elif way == "function":
            between = sd.squareform(pdist(X))
            X, options["metric"] = np.arange(len(X))[:, None], lambda u, v: between[u[0], v[0]]
        used.clear()
        tree = linkage(X, method, **options)
        if method == "single":
            assert STEPS.get(way, "RowEdges") in used
        else:
            assert type(used[0]).__name__ == KINDS[way]
        return tree

    return link


def assert_same_tree(tree, right, tolerance=1e-10):
    assert_array_equal(tree[:, [0, 1, 3]], right[:, [0, 1, 3]])
    assert_allclose(tree[:, 2], right[:, 2], rtol=tolerance)


@every_way
def test_is_scipys(rng, target, link, method, way):
    for shape in [(2, 1), (3, 2), (17, 1), (33, 9), (131, 3), (300, 7)]:
        X = 1e6 + rng.standard_normal(shape)
        if way != "function" or len(X) < 200:
            assert_same_tree(link(X, method, way), hierarchy.linkage(X, method))


TIED = {
    "few values": lambda rng: rng.integers(0, 4, (90, 2)),
    "lattice": lambda rng: rng.permutation(np.argwhere(np.ones((4, 4, 5)))),
    "line": lambda rng: np.arange(1, 70)[:, None],
    "equidistant": lambda rng: np.eye(12).repeat(2, axis=0),
    "all equal": lambda rng: np.ones((40, 3)),
}


@every_way
@pytest.mark.parametrize("data", TIED)
def test_ties_merge_a_closest_pair(rng, link, eager_threads, method, way, data):
    X = TIED[data](rng)
    tree = link(X, method, way, workers=1)
    assert_greedy(tree, method, X)
    assert_array_equal(link(X, method, way, workers=3), tree)


def test_the_check_of_ties_can_fail():
    X = [[0], [1], [3]]
    assert_greedy(np.array([[0, 1, 1, 2], [2, 3, 2, 3.0]]), "single", X)
    with pytest.raises(AssertionError, match="not closest"):
        assert_greedy(np.array([[1, 2, 2, 2], [0, 3, 1, 3.0]]), "single", X)


@every_way
def test_threads_change_no_bit(rng, link, eager_threads, method, way):
    X = rng.integers(0, 12, (60 if way == "function" else 900, 3))
    assert_array_equal(link(X, method, way, workers=4), link(X, method, way, workers=1))


@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_both_matrices_give_one_tree(rng, link, method, dtype):
    X = rng.integers(0, 9, (500, 3)).astype(dtype)
    assert_array_equal(link(X, method, "square"), link(X, method, "condensed"))


@every_way
@pytest.mark.parametrize("exponent", [-900, 900])
def test_extreme_scales(rng, link, method, way, exponent):
    X = rng.standard_normal((50, 2))
    tree = link(np.ldexp(X, exponent), method, way)
    tree[:, 2] = np.ldexp(tree[:, 2], -exponent)
    assert_same_tree(tree, hierarchy.linkage(X, method))


@every_way
def test_tight_clusters_far_apart_and_a_stray_row(rng, link, method, way):
    X = 1e9 * rng.standard_normal((3, 4)).repeat(50, axis=0) + rng.standard_normal((150, 4))
    X[70] = -1e30
    assert_same_tree(link(X, method, way), hierarchy.linkage(X, method))


@every_way
@pytest.mark.parametrize("dtype", ["f2", "f4", "g"])
def test_other_types(rng, link, method, way, dtype):
    X = rng.standard_normal((60, 3)).astype(dtype)
    if dtype == "g" and (
        way == "condensed" or (method == "single" and way in ("tree", "searches"))
    ):
        pytest.skip("this way has no longdouble")
    if dtype == "f2" and way in ("stored", "function", "square", "condensed", "sparse"):
        pytest.skip("pdist would round the distances to float16, and SciPy has no sparse float16")
    assert_greedy(link(X, method, way), method, X, tolerance=1e-12 if X.dtype == "g" else 1e-5)


@pytest.mark.parametrize("method", CENTRE_METHODS)
@pytest.mark.parametrize("way", ["brute force", "tree", "sparse"])
def test_weights(rng, link, method, way):
    X, w = rng.standard_normal((80, 4)), np.array([1e6, 0, 2e6, 0.5e6])
    assert_same_tree(link(X, method, way, w=w), hierarchy.linkage(X * np.sqrt(w), method))


HARD = {
    "chain": lambda n: np.cumsum(1 + np.arange(n) / n)[:, None],
    "reversed chain": lambda n: np.cumsum(2 - np.arange(n) / n)[:, None],
    "hub": lambda n: np.diag(np.linspace(0, 1, n) ** 0.01),
    "receding hub": lambda n: np.eye(n, k=-1),
    "copies": lambda n: np.arange(n)[:, None] % 3,
    "equidistant": np.eye,
}


@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize("data", HARD)
def test_searches_are_linear_in_the_rows(used, method, data):
    X = HARD[data](600)
    tree = linkage(pdist(X, "cityblock" if data == "receding hub" else None), method)
    assert used[0].search_count < 8 * len(X)
    if "chain" in data:
        assert_allclose(tree[:, 2], hierarchy.linkage(X, method)[:, 2], rtol=1e-9)


@pytest.mark.parametrize("way", ["brute force", "tree", "sparse", "square", "condensed"])
def test_chain_that_defeats_the_rounds(link, way):
    X = np.cumsum(1 + np.arange(3000) / 3000)[:, None] ** 1.01
    assert_same_tree(link(X, "ward", way), hierarchy.linkage(X, "ward"), 1e-9)


@pytest.mark.parametrize("method", CENTRE_METHODS)
@pytest.mark.parametrize("growth", [0, 1])
def test_the_tree_passes_by_what_has_merged(link, used, method, growth):
    X = np.cumsum(1 + growth * np.arange(20_000) / 20_000)[:, None]
    link(X, method, "tree")
    assert used[0].step_count < 300 * len(X)


@pytest.mark.parametrize("method", CENTRE_METHODS)
@pytest.mark.parametrize("way", WAYS["ward"])
def test_a_row_too_far_out_for_squares_is_named(rng, link, method, way):
    X = rng.random((40, 2))
    X[7] = 1e300
    with pytest.raises(ValueError, match=r"squares the distances.*rows \d+ and \d+; drop or clip"):
        link(X, method, way)
    tree = link(np.vstack([X[:7], X[:7]]) * 1e300, method, way)
    assert_allclose(tree[7:, 2] / 1e300, hierarchy.linkage(np.vstack([X[:7]] * 2), method)[7:, 2])


@pytest.mark.parametrize("method", CENTRE_METHODS)
@pytest.mark.parametrize("year", [0, 2024])
def test_a_wide_sparse_centre_meets_short_rows(rng, link, method, year):
    X = np.zeros((300, 700))
    X[np.arange(300)[:, None], rng.integers(700, size=(300, 2))] = 1 + rng.random((300, 2))
    X[:, 0] = year
    assert_same_tree(link(X, method, "sparse"), hierarchy.linkage(X, method))


class TestChoices:
    def test_brute_force_widens_only_when_float32_is_too_coarse(self, rng, link, used):
        X = rng.standard_normal((1500, 20))
        link(X, "ward", "brute force")
        assert not used[0].is_wide
        X[::2] += 1e5
        assert_same_tree(link(X, "ward", "brute force"), hierarchy.linkage(X, "ward"))
        assert used[0].is_wide

    def test_brute_force_widens_before_it_has_searched_for_every_row(self, rng, link, monkeypatch):
        X, were_wide, merge = rng.standard_normal((1500, 20)), [], centres.agglomerate

        def note_and_merge(clusters, report):
            were_wide.append(clusters.is_wide)
            return merge(clusters, report)

        monkeypatch.setattr(centres, "agglomerate", note_and_merge)
        X[7, 0] = 1e30
        assert_same_tree(link(X, "ward", "brute force"), hierarchy.linkage(X, "ward"))
        assert were_wide == [True]

    @pytest.mark.parametrize("width, kind", [(2, "TreeCentroids"), (12, "BruteForceCentroids")])
    def test_ward_takes_the_tree_where_it_prunes(self, rng, used, width, kind):
        X = rng.random((6000, width))
        heights = linkage(X, "ward")[:, 2]
        assert type(used[0]).__name__ == kind
        assert_allclose((heights**2).sum() / 2, X.var(axis=0).sum() * len(X))

    @pytest.mark.parametrize("width, prunes", [(3, True), (12, False)])
    def test_single_takes_the_tree_where_it_prunes(self, rng, used, width, prunes):
        """Which of the other ways is cheapest depends on the CPU."""
        X = rng.random((3000, width))
        assert_same_tree(linkage(X), hierarchy.linkage(X))
        assert (used[0] == "tree") == prunes

    def test_single_passes_until_few_components_are_left(self, rng, link, used, monkeypatch):
        X = 30 * rng.standard_normal((60, 5)).repeat(20, axis=0) + rng.standard_normal((1200, 5))
        X = rng.permutation(X)
        assert_same_tree(link(X, "single", "all pairs"), hierarchy.linkage(X))
        assert used == ["RowEdges", "ComponentEdges"]
        monkeypatch.setattr(single, "ENTRIES_PER_ROW", 0)
        assert_same_tree(link(X, "single", "all pairs"), hierarchy.linkage(X))
        assert used.count("RowEdges") > 2

    @pytest.mark.parametrize("way", PRODUCERS)
    def test_single_by_each_producer(self, rng, only, used, chosen, way):
        """Many clusters take several rounds. The copies are set aside, and merge first."""
        only(way)
        X = rng.random((150, 300)).repeat(20, axis=0) < 0.03
        X = rng.permutation(X ^ (rng.random(X.shape) < 0.004))[:, : 64 if way == "tree" else None]
        X[:400] = X[0]
        rows = {"inverted index": sp.csr_array(X * 1.0), "bit slices": X}.get(way, X * 1.0)
        metric = "hamming" if way == "bit slices" else "minkowski"
        params = {"p": 3} if way == "tree" else {}
        tree, right = (
            linkage(rows, metric=metric, **params),
            hierarchy.single(sd.pdist(X * 1.0, metric, **params)),
        )
        assert_allclose(hierarchy.cophenet(tree), hierarchy.cophenet(right), 1e-12)
        assert "join_listed" in used
        assert len(chosen) > 1

    def test_single_by_searches_goes_on_outside_each_component(self, rng, used, chosen):
        """The clusters lie on a line, so that a search outside one skips most of the others."""
        X = np.cumsum(rng.uniform(20, 60, 16)).repeat(1000)[:, None] * np.eye(72)[0]
        X += rng.standard_normal(X.shape)
        tree = linkage(X)
        assert chosen[0] == "Screen"
        assert used.count("join_listed") > 2
        assert set(used) == {"join_listed"}
        assert_same_tree(tree, linkage(pdist(X)))

    @pytest.mark.parametrize("odd", [1e-200, 1e200])
    def test_single_leaves_the_tree_when_its_squares_leave_the_range(self, rng, used, odd):
        X = rng.random((2000, 2))
        X[:3] = [[0, odd], [0, 4 * odd], [0, 2 * odd]]
        assert_same_tree(linkage(X), hierarchy.linkage(pdist(X)))
        assert used[0] == "no tree"

    def test_condensed_matrix_when_only_that_fits(self, rng, used, monkeypatch):
        X = rng.random((200, 3))
        monkeypatch.setattr(matrices, "ALWAYS_FITS", 0)
        monkeypatch.setattr(matrices, "total_memory", lambda: 200 * 200 * 8)
        for y in (X, sd.pdist(X)):
            assert_same_tree(linkage(y, "average"), hierarchy.linkage(X, "average"))
            assert type(used[-1]).__name__ == "CondensedClusters"


@pytest.mark.parametrize(
    "metric, params",
    [
        ("cityblock", {}),
        ("chebyshev", {}),
        ("sqeuclidean", {"w": [1, 50]}),
        ("seuclidean", {}),
        ("euclidean", {"boxsize": [1, 0]}),
        ("cosine", {}),
        ("haversine", {}),
    ],
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_single_by_tree_under_other_metrics(rng, link, metric, params, dtype):
    X = (rng.random((700, 2)) ** 2).astype(dtype)
    X[600:] = X[:100] if metric != "seuclidean" else X[600:]
    right = hierarchy.linkage(pdist(X, metric, dtype=float, **params))
    tree = link(X, "single", "tree", metric=metric, **params)
    tolerance = 1e-4 if dtype == "f4" else 1e-10
    bound = {"rtol": tolerance, "atol": tolerance**2}
    if metric == "cosine":  # its error is relative to the root
        tree[:, 2], right[:, 2], bound["atol"] = tree[:, 2] ** 0.5, right[:, 2] ** 0.5, tolerance
    assert_allclose(hierarchy.cophenet(tree), hierarchy.cophenet(right), **bound)
