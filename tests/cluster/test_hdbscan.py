"""`hdbscan`: its tree against the definition, and its labels against scikit-learn's rules."""

import functools
import itertools

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.spatial.distance as sd
from memory import peak_bytes
from naive_density import assert_hdbscan_tree
from numpy.testing import assert_allclose, assert_array_equal
from reference import UNSIGNED
from sklearn.cluster._hdbscan import _tree
from ways import PRODUCERS

from mathops import hdbscan, linkage, pdist
from mathops._cluster import (
    core_distances,
    far_components,
    single,
    single_by_searches,
    single_by_tree,
)
from mathops._cluster.cpu.tree_spanning import TreeSpanning

# The lists grow at 8, and hold no core distance from 32 in the tree and from 34 elsewhere.
SAMPLES = [2, 7, 8, 31, 32, 33, 34, 90]


@pytest.fixture
def steps(monkeypatch, eager_threads):
    """Collect the names of the steps that are taken."""
    taken = []

    def spy(module, name):
        original = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *x: taken.append(name) or original(*x))

    for name in "Feed", "feed_stored", "grow_from_one_row", "with_copies":
        spy(single, name)
    spy(single_by_searches, "join_listed")
    spy(single_by_tree, "TreeSpanning")
    spy(single_by_tree, "nearest_at_rank")
    return taken


def clumps(rng, count=260, width=2):
    return rng.standard_normal((count, width)) ** 3 + 9 * rng.integers(3, size=(count, width))


def grid_with_copies(rng):
    X = rng.integers(14, size=(200, 2)) * 0.1
    return rng.permutation(np.vstack([X, X[[0] * 40], X[[1] * 20]]))


@pytest.mark.parametrize("min_samples", SAMPLES)
@pytest.mark.parametrize("make", [clumps, grid_with_copies])
@pytest.mark.parametrize(
    "way, step",
    [
        ("tree", "TreeSpanning"),
        ("brute force", "join_listed"),
        ("all pairs", "Feed"),
        ("long double", "Feed"),
        ("condensed", "feed_stored"),
        ("square", "feed_stored"),
    ],
)
def test_tree_in_each_way(rng, only, steps, monkeypatch, way, step, make, min_samples):
    monkeypatch.setattr(core_distances, "SECTION_BYTES", 100 * 16 * min_samples)
    X = make(rng)
    distances, options = sd.cdist(X, X), {"min_samples": min_samples}
    if step == "feed_stored":
        X, options["metric"] = distances if way == "square" else sd.pdist(X), "precomputed"
    elif way == "long double":
        X = X.astype(np.longdouble)
    else:
        only(way)
    found = hdbscan(X, workers=1, **options)
    assert step in steps
    assert_hdbscan_tree(found.linkage, distances, min_samples)
    for part, again in zip(found, hdbscan(X, workers=3, **options), strict=True):
        assert_array_equal(part, again)


@pytest.mark.parametrize("way", PRODUCERS)
@pytest.mark.parametrize("min_samples", [4, 40])
@pytest.mark.parametrize("copies", [1, 1000])
def test_searches_by_each_producer(rng, only, steps, monkeypatch, way, min_samples, copies):
    """Many clusters take several rounds, with ties. Many copies are set aside."""
    only(way)
    monkeypatch.setattr(single_by_searches, "pass_cost", lambda producer: np.inf)
    X = rng.random((20 if copies == 1 else 70, 300)).repeat(30, axis=0) < 0.03
    X = rng.permutation(X ^ (rng.random(X.shape) < 0.01))[:, : 64 if way == "tree" else None]
    X[:copies] = X[0]
    rows = {"inverted index": sp.csr_array(X * 1.0), "bit slices": X}.get(way, X * 1.0)
    metric = {"bit slices": "hamming", "tree": 3}.get(way, "euclidean")
    tree = hdbscan(rows, min_samples=min_samples, metric=metric, workers=3).linkage
    assert_hdbscan_tree(tree, sd.squareform(pdist(X * 1.0, metric)), min_samples)
    assert steps.count("join_listed") > (min_samples < 30)
    assert "Feed" not in steps
    if way in ("brute force", "inverted index", "bit slices"):
        assert ("with_copies" in steps) == (copies > 1)


def test_tree_looks_again_where_its_keys_cannot_tell_the_core_distance(rng, only, steps):
    """Each point has many neighbours whose distances differ by less than a key's precision."""
    only("tree")
    X = np.indices((12, 12, 12)).reshape(3, -1).T + rng.random((12**3, 3)) * 1e-13
    tree = hdbscan(X, min_samples=10, metric="sqeuclidean").linkage
    assert "nearest_at_rank" in steps
    assert_hdbscan_tree(tree, sd.cdist(X, X, "sqeuclidean"), 10, rtol=2e-15)


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "cityblock"},
        {"metric": "chebyshev"},
        {"metric": "seuclidean"},
        {"boxsize": [1, 0]},
        {"metric": "cosine"},
        {"metric": "haversine"},
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype, tolerance", [("f4", 1e-4), ("f8", 1e-10)])
def test_tree_under_other_metrics(rng, only, steps, options, dtype, tolerance):
    only("tree")
    X = (rng.random((500, 2)) ** 2).astype(dtype)
    X[400:] = X[[0] * 50 + [1] * 50] * 2.0 ** -rng.integers(3, size=(100, 1))
    distances = sd.squareform(pdist(X, dtype=float, **options))
    tree = hdbscan(X, min_samples=9, **options).linkage
    assert "TreeSpanning" in steps
    assert_hdbscan_tree(tree, distances, 9, tolerance, tolerance**2)


@pytest.mark.parametrize("metric", [*UNSIGNED, lambda u, v: abs(u - v).sum() ** 0.5])
def test_every_metric_dense_and_sparse(rng, metric):
    X = rng.random((60, 2 if metric == "haversine" else 14))
    X[:, 1:] *= rng.random(X[:, 1:].shape) < 0.6
    for rows in X, sp.csr_array(X):
        tree = hdbscan(rows, metric=metric).linkage
        assert_hdbscan_tree(tree, sd.squareform(pdist(X, metric)), 5, 1e-10, 1e-14)


@pytest.mark.parametrize("way", ["tree", "brute force", "all pairs"])
@pytest.mark.parametrize("count", [2, 3, 8, 9, 17, 40])
def test_as_many_samples_as_rows(rng, only, way, count):
    only(way)
    X = rng.random((count, 4))
    assert_hdbscan_tree(hdbscan(X, min_samples=count).linkage, sd.cdist(X, X), count)


@pytest.mark.parametrize("min_samples", [1, 5])
@pytest.mark.parametrize("fill", [1e15, -9.97e36])
@pytest.mark.parametrize("options", [{}, {"metric": "chebyshev"}, {"boxsize": [0, 1, 1]}], ids=str)
def test_tree_ranks_tied_edges_to_fill_values(rng, only, steps, options, fill, min_samples):
    only("tree")
    X = rng.random((1000, 3))
    X[::2, 0] = fill
    found = hdbscan(X, min_samples=min_samples, workers=3, **options).linkage
    assert "TreeSpanning" in steps
    assert_hdbscan_tree(found, sd.squareform(pdist(X, **options)), min_samples)
    assert_array_equal(found, hdbscan(X, min_samples=min_samples, workers=1, **options).linkage)


def test_tree_passes_over_tied_edges_to_fill_values(rng, only):
    """There are billions of them, which would take minutes."""
    only("tree")
    X = rng.random((100_000, 2))
    X[::2, 0] = 1e20
    assert hdbscan(X).linkage[-1, 2] == 1e20


@pytest.mark.parametrize("min_samples", [1, 5])
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock", 3])
@pytest.mark.parametrize("fill, are_tied", [(1e9, False), (1e20, True), (-9.97e36, True)])
def test_one_row_searches_for_all_whose_edges_tie(
    rng, only, monkeypatch, fill, are_tied, metric, min_samples
):
    """The fill values make eight groups, of which some have fewer rows than `min_samples`."""
    only("brute force")
    monkeypatch.setattr(single_by_searches, "pass_cost", lambda producer: np.inf)
    far_queries, plan_pairs = [], single_by_searches.plan_pairs

    def plan(search, need):
        far_queries.append(np.count_nonzero(search.radii > 1e8))
        return plan_pairs(search, need)

    monkeypatch.setattr(single_by_searches, "plan_pairs", plan)
    X = rng.random((900, 4))
    X[:, :3][rng.random((900, 3)) < [0.5, 0.3, 0.01]] = fill
    found = hdbscan(X, min_samples=min_samples, metric=metric, workers=3).linkage
    assert (sum(far_queries) < 100) == are_tied
    assert_hdbscan_tree(found, sd.squareform(pdist(X, metric)), min_samples, rtol=2e-15)
    again = hdbscan(X, min_samples=min_samples, metric=metric, workers=1).linkage
    assert_array_equal(found, again)


@pytest.mark.parametrize("min_samples", [1, 5])
@pytest.mark.parametrize("share", [0.1, 0.7])
@pytest.mark.parametrize(
    "fill, dtype, metric, params",
    [
        (-9999, np.float64, "euclidean", {}),
        (-9999, np.float32, "sqeuclidean", {}),
        (32767, np.int16, "euclidean", {}),
        (1e9, np.float64, "cityblock", {"w": [0.3, 7, 0, 1]}),
        (1e9, np.float64, "chebyshev", {}),
        (1e15, np.float64, 3, {}),
    ],
)
def test_a_far_component_searches_only_rows_near_its_box(
    rng, only, monkeypatch, eager_threads, fill, dtype, metric, params, share, min_samples
):
    """The rows with the fill value are the fewer, or the more."""
    only("brute force")
    monkeypatch.setattr(single_by_searches, "pass_cost", lambda producer: np.inf)
    for name in "COMPONENT", "COLUMN_TEST", "BOX_VALUE":
        monkeypatch.setattr(far_components, name, 0)
    monkeypatch.setattr(far_components, "CHUNK_VALUES", 200)
    fewest_left = []

    def record(*arguments):
        for label, own, others in far_components.far_components(*arguments):
            fewest_left.append(min(len(own), len(others)))
            yield label, own, others

    monkeypatch.setattr(single_by_searches, "far_components", record)
    X = (100 * rng.random((900, 4))).astype(dtype)
    X[rng.random(900) < share, 1] = fill
    call = functools.partial(hdbscan, X, min_samples=min_samples, metric=metric, **params)
    found = call(workers=7).linkage
    assert fewest_left
    assert max(fewest_left) < 3 * single_by_searches.SCOUTS_ONE_IN  # that beat all the scouts
    distances = sd.squareform(pdist(X, metric, **params))
    assert_hdbscan_tree(found, distances, min_samples, rtol=4 * np.finfo(distances.dtype).eps)
    assert_array_equal(found, call(workers=1).linkage)


def test_queries_that_reach_very_far_are_planned_apart(rng, only, monkeypatch):
    only("brute force")
    monkeypatch.setattr(single_by_searches, "pass_cost", lambda producer: np.inf)
    reaches, plan_pairs = [], single_by_searches.plan_pairs

    def plan(search, need):
        reaches.append(set(search.radii[search.radii < np.inf] > 1e8))
        return plan_pairs(search, need)

    monkeypatch.setattr(single_by_searches, "plan_pairs", plan)
    X = rng.random((1200, 2)) + 3 * rng.integers(4, size=(1200, 2))
    X[:300] = rng.random((300, 2)) + np.array([1e9, 0])
    assert_hdbscan_tree(hdbscan(X).linkage, sd.squareform(pdist(X)), 5)
    assert {True} in reaches
    assert {True, False} not in reaches


def test_roots_never_hook_in_a_cycle(only, monkeypatch):
    """The last column changes the tree's lengths, but no distance in float32."""
    only("tree")
    work_done = []

    class Counted:
        def __init__(self, *arguments):
            self.job = TreeSpanning(*arguments)
            self.list_all = self.job.list_all

        def span(self, report):
            return self.job.span(work_done.append)

    monkeypatch.setattr(single_by_tree, "TreeSpanning", Counted)
    rng, grid = np.random.default_rng(0), np.indices((7,) * 4).reshape(4, -1).T
    for _ in range(40):
        X = np.c_[rng.permutation(grid), 5e-5 * rng.integers(4, size=len(grid))].astype(np.float32)
        work_done.clear()
        hdbscan(X, min_samples=7, workers=1)
        assert sum(work_done) == (len(X) - 1) * ((len(X) - 1) // 2)  # so much for each hook


def test_a_function_that_gives_negative_distances_is_refused(rng):
    with pytest.raises(ValueError, match="must not be negative, but the metric gave -"):
        hdbscan(rng.random((9, 2)), metric=lambda u, v: -(u @ v))


def test_one_sample_gives_single_linkage(rng):
    X = clumps(rng)
    assert_array_equal(hdbscan(X, min_samples=1).linkage, linkage(X))


def by_first_row(labels):
    numbers = {-1: -1}
    return [numbers.setdefault(label, len(numbers) - 1) for label in labels]


def climbed(rows, size, options):
    """Apply the rule for `cluster_selection_epsilon` to scikit-learn's clusters without it."""
    epsilon, allows_root = options["cluster_selection_epsilon"], options["allow_single_cluster"]
    labels = _tree.tree_to_labels(rows, size, **options | {"cluster_selection_epsilon": 0})[0]
    condensed, root, chosen = _tree._condense_tree(rows, size), len(labels), set()
    parents = dict(condensed[["child", "parent"]].tolist())
    heights = dict(zip(condensed["child"], 1 / condensed["value"], strict=True))
    for label in range(labels.max() + 1):
        size = np.sum(labels == label)
        cluster = parents[np.argmax(labels == label)]
        while condensed["cluster_size"][condensed["child"] == cluster][0] < size:
            cluster = parents[cluster]
        is_low = heights[cluster] < epsilon
        while is_low and (parents[cluster] != root or allows_root):
            cluster = parents[cluster]
            is_low = cluster != root and heights[cluster] <= epsilon
        chosen.add(cluster)
    numbers = {cluster: number for number, cluster in enumerate(chosen)}
    return _tree._do_labelling(condensed, chosen, numbers, allows_root, epsilon)


@pytest.mark.parametrize(
    "make", [clumps, grid_with_copies, lambda rng: rng.random((80, 2)), lambda _: np.ones((30, 2))]
)
@pytest.mark.parametrize("size", [2, 6, 25, 300])
@pytest.mark.filterwarnings("ignore:Conversion of an array with ndim")  # in scikit-learn's code
def test_labels_are_scikit_learns_of_the_same_tree(rng, make, size):
    X = make(rng)
    rows = np.array(list(map(tuple, hdbscan(X, min_samples=3).linkage)), _tree.HIERARCHY_dtype)
    choices = {
        "cluster_selection_method": ["eom", "leaf"],
        "allow_single_cluster": [False, True],
        "max_cluster_size": [None, 20],
        "cluster_selection_epsilon": [0.0, *rows["value"][[-len(rows) // 3, -4]], 99.0],
    }
    for values in itertools.product(*choices.values()):
        options = dict(zip(choices, values, strict=True))
        found = hdbscan(X, min_cluster_size=size, min_samples=3, **options)
        try:
            labels, probabilities = _tree.tree_to_labels(rows, size, **options)
        except TypeError:  # some versions cannot climb the tree under a recent NumPy
            assert found.labels.tolist() == by_first_row(climbed(rows, size, options)), options
            continue
        assert found.labels.tolist() == by_first_row(labels), options
        assert_allclose(found.probabilities, probabilities, rtol=1e-15)


@pytest.mark.parametrize("way", ["tree", "brute force", "all pairs"])
def test_a_row_joins_the_largest_cluster_that_it_reaches_first(rng, only, way):
    """The row at 0 reaches both groups at once, and must not make a cluster of the small one."""
    only(way)
    X = np.concatenate([-1.0 - 0.01 * np.arange(9) ** 1.1, [0], 1 + 0.01 * np.arange(4) ** 1.2])
    X[-4:] += 0.005
    for _ in range(10):
        tree = hdbscan(rng.permutation(X)[:, np.newaxis], min_samples=3).linkage
        assert tree[-2, 2] == tree[-1, 2]
        assert tree[-2:, 3].tolist() == [10, 14]


def test_epsilon_keeps_close_clusters_together():
    X = np.add.outer([0, 3, 20, 24, 100], [0, 0.1, 0.2]).reshape(-1, 1)
    for epsilon, right in [
        (0, [0, 1, 2, 3, 4]),
        (3, [0, 0, 1, 2, 3]),
        (5, [0, 0, 1, 1, 2]),
        (50, [0, 0, 0, 0, 1]),
        (99, [0, 0, 0, 0, 1]),
    ]:
        found = hdbscan(X, min_cluster_size=3, cluster_selection_epsilon=epsilon)
        assert_array_equal(found.labels, np.repeat(right, 3))
    options = {"cluster_selection_epsilon": 99, "allow_single_cluster": True}
    assert not hdbscan(X, min_cluster_size=3, **options).labels.any()


def test_a_chain_as_deep_as_the_rows_are_many():
    found = hdbscan(np.arange(200_000)[:, np.newaxis] ** 1.5, allow_single_cluster=True)
    assert found.labels[1:3].tolist() == [0, 0]
    assert (found.labels[9:] == -1).all()


@pytest.mark.parametrize("way", ["tree", "brute force"])
def test_memory_does_not_follow_the_samples(rng, only, monkeypatch, way):
    only(way)
    monkeypatch.setattr(core_distances, "SECTION_BYTES", 2**17)
    X = rng.random((3000, 2))
    assert peak_bytes(lambda: hdbscan(X, min_samples=300, workers=1)) < 300 * 4 * len(X)


@pytest.mark.parametrize("way", ["tree", "brute force", "all pairs", "function"])
@pytest.mark.parametrize("min_samples", [5, 50])
@pytest.mark.parametrize("value, cause", [(np.nan, "a missing"), (np.inf, "an infinite")])
def test_bad_row_is_named(rng, only, way, min_samples, value, cause):
    X, metric = rng.random((60, 3)), "cityblock"
    X[41, 2] = value
    if way == "function":
        metric = lambda u, v: abs(u - v).sum()  # noqa: E731
    else:
        only(way)
    with pytest.raises(ValueError, match=f"row 41 has {cause} value"):
        hdbscan(X, min_samples=min_samples, metric=metric)


@pytest.mark.parametrize("min_samples", [5, 50])
@pytest.mark.parametrize("value, message", [(np.nan, "rows 0 and 8 is nan"), (-1, "negative")])
def test_bad_entry_is_named(rng, min_samples, value, message):
    vector = sd.pdist(rng.random((60, 3)))
    vector[7] = value
    with pytest.raises(ValueError, match=message):
        hdbscan(vector, min_samples=min_samples, metric="precomputed")


@pytest.mark.parametrize("width", [3, 30])
def test_progress(rng, progress_bars, width):
    hdbscan(rng.random((3000, width)), progress=True)
    assert progress_bars == [(3000 * 2999 // 2,) * 2]


@pytest.mark.parametrize("width, min_samples", [(5, 5), (5, 2000), (70, 5)])
def test_ctrl_c(rng, interrupt, width, min_samples):
    X = rng.random((5_000_000 // width, width), "f4")
    interrupt(lambda: hdbscan(X, min_samples=min_samples))


@pytest.mark.parametrize(
    "options, error, message",
    [
        ({"min_cluster_size": 1}, ValueError, "min_cluster_size must be an integer from 2"),
        ({"min_cluster_size": 2.0}, TypeError, "min_cluster_size must be an integer"),
        ({"min_cluster_size": 7}, ValueError, r"min_samples \(7\) must be at most the 6 rows"),
        ({"min_samples": 0}, ValueError, "min_samples must be an integer from 1"),
        ({"max_cluster_size": 0}, ValueError, "max_cluster_size must be an integer from 1"),
        ({"cluster_selection_method": "best"}, ValueError, "'eom' or 'leaf'"),
        ({"cluster_selection_epsilon": -1}, ValueError, "distance of 0 or more"),
        ({"allow_single_cluster": "no"}, TypeError, "True or False"),
        ({"X": [[0]], "min_samples": 1}, ValueError, "two rows or more"),
        ({"X": sd.squareform(np.ones(15))}, ValueError, "may be a distance matrix"),
        ({"metric": "negative_dot"}, ValueError, "hdbscan cannot take .*negative_dot"),
        ({"metric": "cosine"}, ValueError, "row 0 is all zeros"),
    ],
)
def test_refused(options, error, message):
    with pytest.raises(error, match=message):
        hdbscan(**{"X": np.arange(6)[:, np.newaxis]} | options)
