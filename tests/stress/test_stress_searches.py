"""Every way of searching, against a stable sort of the distances of paired rows."""

import pickle

import draw
import numpy as np
import pytest
import reference
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from mathops import NeighborIndex, kneighbors, radius_neighbors, rowdist
from mathops._distance.cpu import tuning
from mathops._distance.metrics import METRICS
from mathops._neighbors.cpu import by_tree as tree
from mathops._neighbors.cpu import insertion
from mathops._neighbors.cpu import sorting as whole_rows
from mathops._pairs import choose
from mathops._pairs.bits import producer as bits
from mathops._pairs.brute import producer as blocks
from mathops._pairs.inverted import producer as postings
from mathops._pairs.screen import producer as screen
from mathops._pairs.tree import producer as choice

PATHS = {
    "blocks": blocks,
    "whole rows": whole_rows,
    "insertion": insertion,
    "tree": tree,
    "screen": screen,
    "postings": postings,
    "bits": bits,
}
# What makes each path take small searches.
EAGER = {
    "blocks": [(blocks, "SAMPLED_FROM", 0), (tuning, "FEWEST_HEAVY_ENTRIES", 0)],
    "whole rows": [],
    "insertion": [(insertion, "PER_QUERY", 1e12), (insertion, "FEWEST_QUERIES", 1)],
    "tree": [(choice, "BLOCKS_PER_QUERY", 1e12), (choice, "FEWEST_SORTED", 40)],
    "screen": [
        (screen, "FEWEST_CANDIDATES", 0),
        (screen, "FEWEST_QUERIES", 0),
        (screen, "AMPLE_QUERIES", 0),
        (screen, "CANDIDATES_PER_NEIGHBOR", 0),
        (screen, "ROWS_PER_CELL", 30),
        (screen, "QUERIES_PER_CELL", 1),
        (screen, "_repays", lambda *_: True),
    ],
    "postings": [(postings, "BLOCKS_PER_PAIR", 1e9), (postings, "MOST_PARALLEL", 1)],
    "bits": [(bits, "FEWEST_CANDIDATES", 1), (bits, "BLOCKS_PER_PAIR", 1e9)],
}
EUCLIDEAN = ["euclidean", "sqeuclidean", "seuclidean", "cosine"]
CASES = 3  # that the path must have taken, in each of the four calls
MOST_DRAWS = 100


@pytest.fixture
def taken(monkeypatch):
    """Collect the paths that take a search."""
    paths = []

    def spy(path, name):
        def call(*arguments):
            found = original(*arguments)
            if path == "blocks" or not (found is None or found is False):
                paths.append(path)
            return found

        original = getattr(PATHS[path], name)
        monkeypatch.setattr(PATHS[path], name, call)

    for path in PATHS:
        spy(path, "nearest")
        spy(path, "within")
    return paths


def draw_case(rng, path, n):
    options = {"dtype": draw.pick(rng, [*draw.FLOATS * 6, np.float16])}
    metrics, d = list(METRICS), draw.size(rng, 1, 70)
    if path == "blocks":
        options["is_sparse"] = rng.random() < 0.4
    elif path == "whole rows":
        options["dtype"], d = np.longdouble, draw.size(rng, 1, 5)
    elif path == "tree":
        metrics = [*draw.P_NORMS, "euclidean", "cosine", "correlation", "mahalanobis", "haversine"]
        d = draw.pick(rng, [1, 2, 2, 3, 3, 4, 5, 9, 17])
    elif path == "screen":
        metrics, d = [*EUCLIDEAN, "correlation", "mahalanobis"], draw.size(rng, 8, 70)
        options["may_vary"] = False
    elif path == "postings":
        metrics, d = [*EUCLIDEAN, "cosine", "jaccard"], draw.size(rng, 2, 300)
        options |= {"is_sparse": True, "may_vary": False}
    elif path == "bits":
        metrics, d = ["jaccard", "dice", "hamming"], draw.size(rng, 1, 300)
    if options.get("is_sparse"):  # SciPy has no sparse float16
        options["dtype"] = draw.pick(rng, draw.FLOATS)
    return draw.case(rng, n, d, draw.pick(rng, metrics), **options)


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
    radii = np.where(radii >= 0, radii, draw.pick(rng, [0, np.inf]))
    return np.where(rng.random(len(radii)) < 0.3, np.nextafter(radii, 0), radii)


def search_four_ways(rng, case, m, taken):
    """Search the first `m` rows among the rest, or else all among themselves. Return the paths."""
    A, B = (case.X[:m], case.X[m:]) if m else (case.X, case.X)
    XA, XB = case.held(rng, A), case.held(rng, B)
    matrix, own = paired_matrix(case, A, B), np.full(m, -1) if m else np.arange(len(B))
    index = NeighborIndex(XB, **case.options)
    if rng.random() < 0.2:
        index = pickle.loads(pickle.dumps(index))
    sets, queries = ((XA, XB), XA) if m else ((XA,), None)
    paths = []
    for uses_index in False, True:
        include_self = not m and rng.random() < 0.3
        most = min(draw.pick(rng, [1, 4, 16, 40, 1000]), len(B) - (not m))
        options = {"include_self": include_self, "workers": draw.workers(rng)}
        k, radii = draw.size(rng, 1, most), draw_radii(rng, matrix, most)
        radius = radii if rng.random() < 0.4 else draw.pick(rng, radii)
        taken.clear()
        if uses_index:
            found = index.kneighbors(queries, k=k, **options)
            graph = index.radius_neighbors(queries, radius=radius, **options)
        else:
            found = kneighbors(*sets, k=k, **options, **case.options)
            graph = radius_neighbors(*sets, radius=radius, **options, **case.options)
        assert found[1].shape == (len(A), k)
        check_nearest(found, matrix, own, include_self)
        check_within(graph, case, matrix, radius, own, include_self)
        paths += taken
    return paths


@pytest.mark.parametrize("path", PATHS)
def test_searches(path, target, taken, fast_forms, monkeypatch, rng):
    if path == "whole rows" and np.dtype(np.longdouble).itemsize == 8:
        pytest.skip("only a longdouble wider than float64 takes this path")
    for setting in EAGER[path]:
        monkeypatch.setattr(*setting)
    monkeypatch.setattr(choose, "NOMINATORS", [] if path == "blocks" else [PATHS[path]])
    served = 0
    for _ in range(MOST_DRAWS):
        monkeypatch.setattr(blocks, "SMALL_SCRATCH", draw.pick(rng, [0, 2**25]))
        if rng.random() < 0.5:
            m, n = 0, draw.size(rng, 2, 40 if path == "whole rows" else 200)
        else:
            m, n = draw.size(rng, 1, 65), draw.size(rng, 1, 80 if path == "whole rows" else 1100)
        calls = search_four_ways(rng, draw_case(rng, path, m + n), m, taken).count(path)
        served += calls >= (2 if path == "insertion" else 4)  # that one takes no radius
        if served == CASES:
            return
    pytest.fail(f"only {served} cases took the path")


@pytest.mark.parametrize(
    "path", [path for path in PATHS if path not in ("whole rows", "insertion")]
)
def test_searches_large_enough_to_choose(path, rng):
    """Rows of the kind that a path takes, with nothing forced. A sample of queries is checked."""
    case = draw_case(rng, path, (1000 if path == "blocks" else 5000) + int(rng.integers(500)))
    own = np.sort(rng.choice(len(case.X), 12, replace=False))
    X, matrix = case.held(rng, case.X), paired_matrix(case, case.X[own], case.X)
    found = kneighbors(X, k=draw.size(rng, 1, 20), **case.options)
    check_nearest([part[own] for part in found], matrix, own, False)
    radius = draw_radii(rng, matrix, 20).min()
    if (matrix <= radius).mean() < 0.02:
        graph = radius_neighbors(X, radius=radius, **case.options)
        check_within(graph[own], case, matrix, radius, own, False)
