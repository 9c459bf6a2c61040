"""Every way of searching, against a stable sort of the distances of paired rows."""

import pickle

import draw
import numpy as np
import pytest
import reference
import scipy.sparse as sp
from numpy.testing import assert_array_equal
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


def check_nearest(found, matrix, own, include_self):
    """`own` has each query's own row, or -1."""
    order = np.argsort(matrix, axis=1, kind="stable")
    if own[0] >= 0:
        order = order[order != own[:, None]].reshape(len(own), -1)
        order = np.column_stack([own, order]) if include_self else order
    order = order[:, : found[1].shape[1]]
    right = np.take_along_axis(matrix, order, axis=1)
    assert_array_equal(found[1], np.where(np.isnan(right), matrix.shape[1], order), strict=True)
    assert_array_equal(found[0], right, strict=True)


def check_within(graph, case, matrix, radius, own, include_self):
    radius = np.reshape(radius, (-1, 1))
    is_within = matrix <= radius
    if case.metric in [*reference.BOOLEAN, "hamming"] and "w" not in case.params:
        is_within = matrix - radius < 1e-15
    is_within &= include_self | (np.arange(matrix.shape[1]) != own[:, None])
    assert graph.shape == matrix.shape
    assert_array_equal(np.diff(graph.indptr), is_within.sum(axis=1))
    assert_array_equal(graph.indices, np.nonzero(is_within)[1])
    assert_array_equal(graph.data, matrix[is_within])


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
    matrix, own = paired_matrix(case, A, B), np.full(m, -1) if m else np.arange(len(B))
    index = NeighborIndex(XB, **case.options)
    if rng.random() < 0.2:
        index = pickle.loads(pickle.dumps(index))
    sets, queries = ((XA, XB), XA) if m else ((XA,), None)
    for uses_index in False, True:
        include_self = not m and rng.random() < 0.3
        most = min(draw.pick(rng, [1, 4, 16, 40, 1000]), len(B) - (not m))
        options = {"include_self": include_self, "workers": draw.workers(rng)}
        k, radii = draw.size(rng, 1, most), draw_radii(rng, matrix, most)
        radius = radii if rng.random() < 0.4 else draw.pick(rng, radii)
        if uses_index:
            found = index.kneighbors(queries, k=k, **options)
            graph = index.radius_neighbors(queries, radius=radius, **options)
        else:
            found = kneighbors(*sets, k=k, **options, **case.options)
            graph = radius_neighbors(*sets, radius=radius, **options, **case.options)
        assert found[1].shape == (len(A), k)
        check_nearest(found, matrix, own, include_self)
        check_within(graph, case, matrix, radius, own, include_self)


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
        check_nearest([part[own] for part in found], matrix, own, False)
        is_chosen = wanted in chosen
        radius = draw_radii(rng, matrix, 20).min()
        if (matrix <= radius).mean() < 0.02:
            graph = radius_neighbors(X, radius=radius, **case.options)
            check_within(graph[own], case, matrix, radius, own, False)
        if is_chosen:
            return
    pytest.fail(f"the choices were {set(chosen)}")
