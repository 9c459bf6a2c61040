"""DBSCAN against the graph of a radius search, and HDBSCAN's tree against long double."""

import functools

import draw
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference import UNSIGNED
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.cluster import DBSCAN
from suited import case_for
from ways import PRODUCERS, unless_inapplicable

from mathops import dbscan, hdbscan, kneighbors, radius_neighbors
from mathops._cluster import single_by_searches
from mathops._cluster.density import api, choose

CASES = 3
MOST_DRAWS = 200


def cases(way, rng, **options):
    for _ in range(MOST_DRAWS):
        case = case_for(way, rng, draw.size(rng, 3, 250), **options)
        X = case.held(rng, case.X)
        if case.metric in UNSIGNED and X.shape[0] != X.shape[1]:
            yield case, X
    pytest.fail("too few cases took the way")


@pytest.mark.parametrize("way", [*PRODUCERS, "fused tree", "sorting"])
def test_dbscan(way, fast_forms, monkeypatch, rng):
    producers = [PRODUCERS.get(way, choose.LinksByTree)]
    monkeypatch.setattr(
        api, "cluster_rows", functools.partial(choose.cluster_rows, producers=producers)
    )
    served = 0
    for case, X in cases(way, rng):
        count = X.shape[0]
        nearest = kneighbors(X, k=min(draw.size(rng, 1, 30), count - 1), **case.options)[0]
        eps = draw.pick(rng, [0, *nearest[nearest >= 0][:500]])
        graph = radius_neighbors(X, radius=eps, **case.options)
        graph.data[:] = 1
        options = {"min_samples": draw.size(rng, 1, 30)}
        weights = draw.pick(rng, [None, np.append(1, rng.integers(9, size=count - 1) / 4)])
        with unless_inapplicable():
            found = dbscan(X, eps, sample_weight=weights, workers=3, **options, **case.options)
            right = DBSCAN(1.5, metric="precomputed", **options)
            right.fit(
                squareform(squareform(2 - graph.toarray(), checks=False)), sample_weight=weights
            )
            assert_array_equal(found.labels, right.labels_)
            assert_array_equal(np.flatnonzero(found.is_core), right.core_sample_indices_)
            served += 1
        if served == CASES:
            return


@pytest.mark.parametrize("way", [*PRODUCERS, "all pairs"])
def test_hdbscan(way, only, fast_forms, monkeypatch, rng):
    only(way)
    monkeypatch.setattr(single_by_searches, "LATER_SHARE", draw.pick(rng, [-1e9, 0]))
    served = 0
    for case, X in cases("brute force" if way == "all pairs" else way, rng, is_tame=True):
        exact = case.exact(case.X, case.X)
        np.fill_diagonal(exact, 0)
        if not (exact < min(np.finfo(case.dtype).max, np.finfo(float).max) / 4).all():
            continue
        min_samples = draw.size(rng, 1, min(len(exact), 50))
        least = np.sort(exact, axis=1)[:, min_samples - 1]
        reach = squareform(np.maximum(exact, np.maximum.outer(least, least)), checks=False)
        right = hierarchy.cophenet(hierarchy.single(reach.astype(float)))
        with unless_inapplicable():
            tree = hdbscan(X, min_samples=min_samples, workers=1, **case.options).linkage
            slack = 10 * case.error_bound(right) + 1e-15 * right
            assert (abs(hierarchy.cophenet(tree) - right) <= slack).all()
            again = hdbscan(X, min_samples=min_samples, workers=3, **case.options).linkage
            assert_array_equal(again, tree)
            served += 1
        if served == CASES:
            return
