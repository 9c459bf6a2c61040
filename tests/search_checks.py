"""Both searches against a stable sort of every pair's distance."""

import numpy as np
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from mathops import kneighbors, radius_neighbors, rowdist
from mathops._distance.reading import read_sets
from mathops._distance.run import complete
from mathops._neighbors.cpu.nearest import need_of
from mathops._pairs.search import Search
from mathops._pairs.survey import Survey


def paired_matrix(A, B, **options):
    """The distance that `rowdist` gives each pair."""
    i, j = np.indices((A.shape[0], B.shape[0])).reshape(2, -1)
    if options.get("dtype") is None and np.result_type(A.dtype, B.dtype) == np.float16:
        options["dtype"] = np.float32
    return rowdist(A[i], B[j], **options).reshape(A.shape[0], B.shape[0])


def neighbors_at(matrix, order):
    """What a search returns for these columns of each row. NaN is no neighbour."""
    distances = np.take_along_axis(matrix, order, axis=1)
    return distances, np.where(np.isnan(distances), matrix.shape[1], order)


def allowed_pairs(shape, is_alone, where=None, exclude_same=None):
    """Which pairs the filters leave, for labels that are numbers or NaN."""
    is_allowed = ~np.eye(*shape, dtype=bool) if is_alone else np.ones(shape, bool)
    if exclude_same is not None:
        is_allowed &= np.not_equal.outer(*([exclude_same] * 2 if is_alone else exclude_same))
    return is_allowed if where is None else is_allowed & where


def nearest_allowed(matrix, is_allowed, k, own=None):
    """What a search returns among the allowed pairs. Each query's `own` row comes first."""
    rank = np.where(is_allowed, 1, 2)
    if own is not None:
        rank[np.arange(len(own)), own] = 0
    order = np.lexsort((matrix, rank))[:, :k]
    distances, indices = neighbors_at(matrix, order)
    is_padding = np.take_along_axis(rank, order, axis=1) == 2
    distances[is_padding], indices[is_padding] = np.inf, matrix.shape[1]
    return distances, indices


def assert_graph(graph, matrix, is_within):
    assert (type(graph), graph.shape) == (sp.csr_array, matrix.shape)
    assert_array_equal(np.diff(graph.indptr), is_within.sum(axis=1))
    assert_array_equal(graph.indices, np.nonzero(is_within)[1])
    assert_array_equal(graph.data, matrix[is_within])


def check_search(A, B, k, matrix=None, **options):
    """Compare both searches with the matrix. The radius is one of its own values."""
    options.setdefault("workers", -1)  # which keeps a small call from its short cut
    if matrix is None:
        matrix = paired_matrix(A, A if B is None else B, **options)
    order = np.argsort(matrix, axis=1, kind="stable")
    if B is None:
        order = order[order != np.arange(len(order))[:, None]].reshape(len(order), -1)
    distances, indices = kneighbors(A, B, k=k, **options)
    assert (distances.dtype, indices.dtype) == (matrix.dtype, np.intp)
    expected = neighbors_at(matrix, order[:, :k])
    assert_array_equal(indices, expected[1])
    assert_array_equal(distances, expected[0])

    radius = np.nan_to_num(distances[len(order) // 2, -1], posinf=np.inf)
    is_within = matrix <= radius
    if B is None:
        np.fill_diagonal(is_within, False)
    assert_graph(radius_neighbors(A, B, radius=radius, **options), matrix, is_within)


def check_each_pair_as_a_radius(X, **options):
    """A lower bound above a pair's distance loses the pair, and an upper bound below it lets the
    pair into the next smaller radius."""
    matrix, count = paired_matrix(X, X, **options), X.shape[0]
    below = np.nextafter(matrix, -np.inf if matrix.min() < 0 else 0, dtype=matrix.dtype)
    for radii in matrix.ravel(), below.ravel():
        graph = radius_neighbors(X[np.arange(count).repeat(count)], X, radius=radii, **options)
        is_within = matrix.repeat(count, axis=0) <= radii[:, np.newaxis]
        assert_array_equal(np.diff(graph.indptr), is_within.sum(axis=1))
        assert_array_equal(graph.indices, np.nonzero(is_within)[1])


def check_sample(A, B, k, rng, **options):
    """Search all queries, which are the candidates if None, and compare a sample of them."""
    queries = B if A is None else A
    own = np.sort(rng.choice(queries.shape[0], 150, replace=False))
    matrix = paired_matrix(queries[own], B, **options)
    if A is None:
        matrix[np.arange(len(own)), own] = np.nan
    sets = [B] if A is None else [A, B]
    expected = neighbors_at(matrix, np.argsort(matrix, axis=1, kind="stable")[:, :k])
    assert_array_equal([part[own] for part in kneighbors(*sets, k=k, **options)], expected)

    radius = np.sort(expected[0][:, -1])[len(own) // 3]
    graph = radius_neighbors(*sets, radius=radius, **options)[own]
    assert_array_equal(graph.tocoo().coords, np.nonzero(matrix <= radius))
    assert_array_equal(graph.data, matrix[matrix <= radius])


def read_search(A, B=None, metric=None, workers=None, **params):
    """Return what the engine gets from ``kneighbors(A, B, ...)``."""
    inputs = {"XA": A} if B is None else {"XA": A, "XB": B}
    pairs = read_sets("matrix", inputs, metric, params, None, workers, is_search=True)
    return Search(complete(pairs, workers), 0 if B is None else None, workers)


def probe(producer, X, k=5, labels=None, where=None, **options):
    """Count the visits, the pairs and the hits of each of 200 rows' search for its nearest."""
    search = read_search(X, **options)._replace(labels=labels, where=where)
    running = producer(search, need_of(k), Survey(search, k))
    running.cost = running.brute_cost
    assert running.index is not None
    return running.probe(200).counts
