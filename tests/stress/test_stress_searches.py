"""Every way of searching, against a stable sort of the distances of paired rows."""

import pickle

import draw
import numpy as np
import pytest
import reference
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from search_checks import allowed_pairs, assert_graph, nearest_allowed
from suited import case_for
from ways import PRODUCERS, unless_inapplicable

from mathops import NeighborIndex, kneighbors, radius_neighbors, rowdist

PATHS = [*PRODUCERS, "fused tree", "insertion", "sorting"]
CASES = 3  # that the path must have taken, in each of the four calls
MOST_DRAWS = 100
LARGE_COUNTS = dict.fromkeys(PRODUCERS, 5000) | {"brute force": 2200, "screen": 9000}


def paired_matrix(case, A, B):
    """float16 is searched in float32."""
    if case.is_packed:
        A, B = np.packbits(A, axis=1), np.packbits(B, axis=1)
    options = case.options | {"dtype": np.float32 if A.dtype == np.float16 else None}
    if not case.is_sparse:
        return rowdist(A[:, None], B[None], **options)
    i, j = np.indices((len(A), len(B))).reshape(2, -1)
    a, b = (sp.csr_array((X[draw.stored(X)], draw.stored(X).nonzero()), X.shape) for X in (A, B))
    return rowdist(a[i], b[j], **options).reshape(len(A), len(B))


def check_nearest(found, matrix, is_allowed, own=None, is_bounded=False):
    distances, indices = nearest_allowed(matrix, is_allowed, found[1].shape[1], own)
    assert_array_equal(found[1], indices, strict=True)
    assert_array_equal(
        found[0], np.fmin(distances, np.inf) if is_bounded else distances, strict=True
    )


def are_within(case, matrix, radius):
    radius = np.reshape(radius, (-1, 1))
    if case.metric in [*reference.BOOLEAN, "hamming"] and "w" not in case.params:
        return matrix - radius < 1e-15
    return matrix <= radius


def draw_filters(rng, matrix, is_alone):
    """A mask and labels, or not. Half of them follow the rows' distances, as a region would."""
    count, filters = matrix.shape[1], {}

    def places():
        order = np.argsort(draw.pick(rng, [matrix[0], rng.random(count), np.arange(count)]))
        return np.argsort(order) / count

    if rng.random() < 0.4:
        filters["where"] = 1 - places() <= draw.pick(rng, [0, 0.02, 0.2, 0.5, 0.95, 1])
    if rng.random() < 0.4:
        labels = np.floor(places() * draw.pick(rng, [1, 1.1, 2, 10, count]))
        labels[rng.random(count) < draw.pick(rng, [0, 0.2])] = np.nan
        filters["exclude_same"] = labels if is_alone else (rng.choice(labels, len(matrix)), labels)
    return filters


@np.errstate(all="ignore")
def draw_radii(rng, matrix, most):
    """A radius for each query, that falls on one of its distances or just short of it."""
    radii = np.sort(matrix)[np.arange(len(matrix)), rng.integers(most, size=len(matrix))]
    radii = np.where(np.isnan(radii), draw.pick(rng, [0, np.inf]), radii)
    return np.where(rng.random(len(radii)) < 0.3, np.nextafter(radii, 0), radii)


def search_four_ways(rng, case, m):
    """Search the first `m` rows among the rest, or else all among themselves."""
    A, B = (case.X[:m], case.X[m:]) if m else (case.X, case.X)
    XA, XB = case.held(rng, A), case.held(rng, B)
    matrix, index = paired_matrix(case, A, B), NeighborIndex(XB, **case.options)
    if rng.random() < 0.2:
        index = pickle.loads(pickle.dumps(index))
    sets, queries = ((XA, XB), XA) if m else ((XA,), None)
    for uses_index in False, True:
        include_self = not m and rng.random() < 0.3
        most = min(draw.pick(rng, [1, 4, 16, 40, 1000]), len(B) - (not m))
        filters = draw_filters(rng, matrix, not m)
        options = {"include_self": include_self, "workers": draw.workers(rng), **filters}
        k, radii = draw.size(rng, 1, most), draw_radii(rng, matrix, most)
        radius = radii if rng.random() < 0.4 else draw.pick(rng, radii)
        bound = radius if rng.random() < 0.3 else None
        if uses_index:
            found = index.kneighbors(queries, k=k, max_distance=bound, **options)
            graph = index.radius_neighbors(queries, radius=radius, **options)
        else:
            found = kneighbors(*sets, k=k, max_distance=bound, **options, **case.options)
            graph = radius_neighbors(*sets, radius=radius, **options, **case.options)
        assert found[1].shape == (len(A), k)
        is_allowed = allowed_pairs(matrix.shape, not m, **filters)
        is_within, own = (
            are_within(case, matrix, radius),
            np.arange(len(A)) if include_self else None,
        )
        is_near = is_allowed if bound is None else is_allowed & is_within
        check_nearest(found, matrix, is_near, own, bound is not None)
        is_allowed |= include_self & np.eye(*matrix.shape, dtype=bool)
        assert_graph(graph, matrix, is_allowed & is_within)


@pytest.mark.parametrize("path", PATHS)
def test_searches(path, target, only, fast_forms, monkeypatch, rng):
    if path != "sorting":
        only(path)
    elif np.dtype(np.longdouble).itemsize == 8:
        pytest.skip("only a longdouble wider than float64 takes this path")
    monkeypatch.setattr("mathops._distance.cpu.tuning.FEWEST_HEAVY_ENTRIES", 0)
    served = 0
    for _ in range(MOST_DRAWS):
        monkeypatch.setattr(
            "mathops._neighbors.cpu.nearest.SMALL_SCRATCH", draw.pick(rng, [0, 2**25])
        )
        gathers = rng.random() < 0.4
        monkeypatch.setattr("mathops._pairs.costs.GATHER_SETUP", -np.inf if gathers else np.inf)
        monkeypatch.setattr("mathops._pairs.costs.RESTRICTED_ROW", draw.pick(rng, [-1e9, 1e9]))
        if rng.random() < 0.5:
            m, n = 0, draw.size(rng, 2, 40 if path == "sorting" else 200)
        else:
            m, n = draw.size(rng, 1, 65), draw.size(rng, 1, 80 if path == "sorting" else 1100)
        with unless_inapplicable():
            search_four_ways(rng, case_for(path, rng, m + n, cancels=True), m)
            served += 1
        if served == CASES:
            return
    pytest.fail(f"only {served} cases took the path")


@pytest.mark.parametrize("path", PRODUCERS)
def test_searches_large_enough_to_choose(path, chosen, rng):
    """Draw rows of the kind that a path takes until it is chosen. Some queries are checked."""
    wanted = {"tree": "NearestByTree", "screen": "Screen"}.get(path, PRODUCERS[path].__name__)
    for _ in range(MOST_DRAWS):
        case = case_for(path, rng, LARGE_COUNTS[path] + int(rng.integers(500)))
        own = np.sort(rng.choice(len(case.X), 12, replace=False))
        X, matrix = case.held(rng, case.X), paired_matrix(case, case.X[own], case.X)
        found = kneighbors(X, k=draw.size(rng, 1, 20), **case.options)
        is_other = np.arange(len(case.X)) != own[:, None]
        check_nearest([part[own] for part in found], matrix, is_other)
        is_chosen = wanted in chosen
        radius = draw_radii(rng, matrix, 20).min()
        if (matrix <= radius).mean() < 0.02:
            graph = radius_neighbors(X, radius=radius, **case.options)
            assert_graph(graph[own], matrix, is_other & are_within(case, matrix, radius))
        if is_chosen:
            return
    pytest.fail(f"the choices were {set(chosen)}")
