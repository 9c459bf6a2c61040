"""Dendrograms, silhouettes and histograms, against distances in long double.

Where distances tie or nearly do, more than one result is right. So each check allows what the
distances' error bounds allow, and no more.
"""

import draw
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference import UNSIGNED
from suited import case_for
from ways import PRODUCERS, unless_inapplicable

from mathops import distance_histogram, linkage, silhouette_samples
from mathops._cluster import centres, matrices, silhouette, single, single_by_searches

CENTRE_METHODS = ["centroid", "median", "ward"]
MATRIX_METHODS = ["complete", "average", "weighted"]
# Each way's methods, and a call that gives something only if the way is taken.
WAYS = {
    "all pairs": (["single"], single, "Feed"),
    "fused tree": (["single"], single, "span_by_tree"),
    "stored": (["single"], single, "RowEdges"),
    "rows": (MATRIX_METHODS, matrices, "MatrixTally"),
    "square": (MATRIX_METHODS + CENTRE_METHODS, matrices, "SquareClusters"),
    "condensed": (MATRIX_METHODS + CENTRE_METHODS, matrices, "CondensedClusters"),
    "brute force": (CENTRE_METHODS, centres, "BruteForceCentroids"),
    "tree": (CENTRE_METHODS, centres, "TreeCentroids"),
    "sparse": (CENTRE_METHODS, centres, "SparseCentroids"),
}
CASES = 3
MOST_DRAWS = 200


def spy_on(monkeypatch, module, name):
    """Collect whether each call gives something."""
    given, original = [], getattr(module, name)

    def call(*arguments):
        result = original(*arguments)
        given.append(result is not None)
        return result

    monkeypatch.setattr(module, name, call)
    return given


def merged_distances(method, to_a, to_b, between, a, b, sizes):
    """Lance and Williams's formulas. `a` and `b` are the sizes of the two parts."""
    if method in ("single", "complete"):
        return (np.minimum if method == "single" else np.maximum)(to_a, to_b)
    if method == "ward":
        square = (a + sizes) * to_a**2 + (b + sizes) * to_b**2 - sizes * between**2
        return np.sqrt(np.maximum(square, 0) / (a + b + sizes))
    share = 0.5 if method in ("weighted", "median") else a / (a + b)
    if method in ("average", "weighted"):
        return share * to_a + (1 - share) * to_b
    square = share * to_a**2 + (1 - share) * to_b**2 - share * (1 - share) * between**2
    return np.sqrt(np.maximum(square, 0))


def check_dendrogram(tree, method, exact, slack):
    """Replay the merges. No two clusters may be closer than any merge made while both existed."""
    n, between = len(exact), exact.copy()
    place, sizes = dict(enumerate(range(n))), np.ones(n, np.longdouble)
    highest_seen = np.zeros(n)  # by each cluster, since it was made
    assert tree.shape == (n - 1, 4)
    for new, (first, second, height, size) in enumerate(tree, n):
        assert first < second
        a, b = place.pop(first), place.pop(second)
        others = np.array(list(place.values()), np.intp)
        assert size == sizes[a] + sizes[b]
        assert abs(height - between[a, b]) <= slack(between[a, b]), f"merge {new - n}"
        highest_seen = np.maximum(highest_seen, height)
        for part, rest in (a, np.append(others, b)), (b, others):
            least = np.minimum(highest_seen[part], highest_seen[rest]).astype(np.longdouble)
            assert (between[part, rest] >= least - 2 * slack(least)).all(), f"merge {new - n}"
        between[a] = between[:, a] = merged_distances(
            method, between[a], between[b], between[a, b], sizes[a], sizes[b], sizes
        )
        place[new], sizes[a], highest_seen[a] = a, size, 0


def draw_for_linkage(rng, way, method):
    n, d = draw.size(rng, 2, 150), draw.size(rng, 1, 35)
    metrics, options = UNSIGNED, {"is_sparse": way == "sparse" or rng.random() < 0.2}
    if way in ("tree", "fused tree"):
        n, d = draw.size(rng, 2, 300), draw.size(rng, 1, 5)
        metrics = [*draw.P_NORMS, "cosine", "haversine"]
    if method in CENTRE_METHODS:
        metrics, options["may_vary"] = ["euclidean", "minkowski"], False
    d += d == n  # square rows might be taken for distances
    return draw.case(rng, n, d, draw.pick(rng, metrics), is_tame=rng.random() < 0.7, **options)


def is_in_range(case, exact):
    """Tell whether all distances, and Ward's multiples of them, are finite in the rows' type."""
    return bool((exact < np.finfo(case.dtype).max / len(exact)).all())


def all_distances(case):
    exact = case.exact(case.X, case.X)
    np.fill_diagonal(exact, 0)
    return exact


@pytest.mark.parametrize("way", WAYS)
def test_linkage(way, target, only, fast_forms, monkeypatch, rng):
    methods, *step = WAYS[way]
    used = spy_on(monkeypatch, *step)
    if way in ("all pairs", "fused tree"):
        only(way)
    monkeypatch.setattr(centres, "FEWEST_TREE_ROWS", 0 if way == "tree" else np.inf)
    monkeypatch.setattr(centres, "BRUTE_FORCE_NANOSECONDS", (1e9, 1e9))
    for name in ("CENTRE_BYTES", "SMALL_MATRIX", "DENSE_SPEEDUP"):
        monkeypatch.setattr(centres, name, 0)
    served = 0
    for _ in range(MOST_DRAWS):
        method = draw.pick(rng, methods)
        case = draw_for_linkage(rng, way, method)
        exact, y, options = all_distances(case), case.held(rng, case.X), case.options
        if not np.isfinite(exact).all():
            with pytest.raises(ValueError, match=r"finite, but .*rows? \d+"):
                linkage(y, method, **options)
        if not is_in_range(case, exact):
            continue
        if method in CENTRE_METHODS and exact[exact > 0].min(initial=1) < exact.max() * 2.0**-850:
            continue  # their squares cannot share one scale
        if way in ("stored", "square", "condensed"):
            y = exact[np.triu_indices(len(exact), 1)].astype(case.dtype)
            y = y if way == "condensed" else draw.dense(rng, y)
            options = {"overwrite_y": way == "condensed"}
        used.clear()
        tree = linkage(y.copy() if way == "condensed" else y, method, workers=1, **options)
        served += any(used)
        check_dendrogram(tree, method, exact, lambda d, case=case: 10 * case.error_bound(d))
        assert_array_equal(linkage(y, method, workers=3, **options), tree)
        if served == CASES:
            return
    pytest.fail(f"only {served} cases took the way")


@np.errstate(all="ignore")
def scores_of(within, between, labels):
    """Silhouettes, from one matrix for a row's own cluster and another for the rest."""
    is_member = labels[:, None] == np.unique(labels)
    sizes = is_member.sum(axis=0)
    own = (within @ is_member)[is_member] / (is_member @ sizes - 1)
    nearest = np.where(is_member, np.inf, between @ is_member / sizes).min(axis=1)
    return np.nan_to_num((nearest - own) / np.maximum(nearest, own))


def test_silhouettes(target, fast_forms, monkeypatch, rng):
    served = 0
    while served < 2 * CASES:
        monkeypatch.setattr(silhouette, "WAVE_BYTES", draw.pick(rng, [0, 2**25]))
        n, d, metric = draw.size(rng, 3, 200), draw.size(rng, 1, 30), draw.pick(rng, UNSIGNED)
        case = draw.case(
            rng, n, d, metric, is_sparse=rng.random() < 0.3, is_tame=rng.random() < 0.7
        )
        labels = rng.geometric(draw.pick(rng, [0.01, 0.1, 0.7]), n)
        labels[:3] = 0, 0, 1
        labels = rng.permutation(labels)
        exact, X = all_distances(case), case.held(rng, case.X)
        named = draw.dense(rng, labels.astype(draw.pick(rng, [int, float, str])))
        if not np.isfinite(exact).all():
            with pytest.raises(ValueError, match=r"finite, but .*rows? \d+"):
                silhouette_samples(X, named, **case.options)
        if not is_in_range(case, exact):
            continue
        found = silhouette_samples(X, named, workers=1, **case.options)
        bound = 2 * case.error_bound(exact) * ~np.eye(n, dtype=bool)
        low, high = np.maximum(exact - bound, 0), exact + bound
        rounding = 2 * np.finfo(found.dtype).eps
        assert (found >= scores_of(high, low, labels) - rounding).all()
        assert (found <= scores_of(low, high, labels) + rounding).all()
        assert_array_equal(silhouette_samples(X, named, workers=3, **case.options), found)
        served += 1


@np.errstate(all="ignore")
def draw_edges(rng, distances):
    values = np.sort(np.append(distances[np.isfinite(distances)], [0, 1]).astype(float))
    values = values[np.isfinite(values)]
    reach = values[int(len(values) * draw.pick(rng, [0.01, 0.2, 0.999]))]
    count = draw.size(rng, 2, 300)
    return np.sort(
        draw.pick(
            rng,
            [
                np.linspace(0, 1, count) * reach,
                np.geomspace(1e-12, 1, count) * reach,
                rng.choice(values[values <= reach], count),
                np.arange(-1.0, count % 9 + 1),
                np.append(rng.choice(values, count), [-np.inf, np.inf]),
            ],
        )
    )


@np.errstate(all="ignore")
def check_counts(counts, edges, case, exact):
    """Each run of bins from an end has the pairs that are surely in it, and none surely not."""
    exact = exact[~np.isnan(exact)]
    bound = np.where(np.isfinite(exact), case.error_bound(exact), 0)
    is_whole = (case.X % 1 == 0).all() and (abs(case.X * 1.0) < 100).all() and not case.params
    if is_whole and case.metric in draw.P_NORMS:
        bound[exact % 1 == 0] = 0
    low, high = exact - bound, exact + bound
    high[high > np.finfo(case.dtype).max] = np.inf
    low[low < np.finfo(case.dtype).min] = -np.inf
    for first, last, is_sure in (low, high, True), (high, low, False):
        ends = np.sort(last[(first >= edges[0]) & (last <= edges[-1])])
        limits = np.append(ends.searchsorted(edges[1:-1]), len(ends))
        assert (counts.cumsum() >= limits if is_sure else counts.cumsum() <= limits).all()


@pytest.mark.parametrize("way", PRODUCERS)
def test_histograms(way, target, only, fast_forms, rng):
    only(way)
    served = 0
    for _ in range(MOST_DRAWS):
        m, n = draw.pick(rng, [0, draw.size(rng, 1, 40)]), draw.size(rng, 2, 200)
        case = case_for(way, rng, m + n)
        sets = [case.X[:m], case.X[m:]] if m else [case.X]
        exact = case.exact(sets[0], sets[-1])
        exact = exact.ravel() if m else exact[np.triu_indices(n, 1)]
        edges, held = draw_edges(rng, exact), [case.held(rng, X) for X in sets]
        with unless_inapplicable():
            counts = distance_histogram(
                *held, bins=edges, workers=draw.workers(rng), **case.options
            )
            check_counts(counts, edges, case, exact)
            served += 1
        if served == 2 * CASES:
            return
    pytest.fail(f"only {served} cases took the way")


@pytest.mark.parametrize("way", PRODUCERS)
def test_single_linkage_by_searches(way, only, fast_forms, monkeypatch, rng):
    only(way)
    monkeypatch.setattr(single, "span_by_tree", lambda *_: None)
    used = spy_on(monkeypatch, single_by_searches, "join_listed")
    served = 0
    for _ in range(MOST_DRAWS):
        case = case_for(way, rng, draw.size(rng, 2, 200), is_tame=True)
        exact, y = all_distances(case), case.held(rng, case.X)
        if not is_in_range(case, exact) or y.shape[0] == y.shape[1] or case.metric not in UNSIGNED:
            continue
        used.clear()
        with unless_inapplicable():
            tree = linkage(y, workers=1, **case.options)
            check_dendrogram(tree, "single", exact, lambda d, case=case: 10 * case.error_bound(d))
            assert_array_equal(linkage(y, workers=3, **case.options), tree)
            served += any(used)
        if served == CASES:
            return
    pytest.fail(f"only {served} cases took the way")
