"""Masks, labels and first limits, which every producer must honour, against a masked matrix."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from search_checks import (
    allowed_pairs,
    assert_graph,
    nearest_allowed,
    neighbors_at,
    paired_matrix,
    probe,
    read_search,
)
from ways import PRODUCERS

from mathops import NeighborIndex, kneighbors, radius_neighbors
from mathops._distance.rows import Rows
from mathops._neighbors.cpu.nearest import find_nearest
from mathops._pairs.listed.producer import ListedRows
from mathops._pairs.search import Labels
from mathops._pairs.tree.producer import KdTree


def clusters_for(way, rng, count):
    """Return rows that suit a producer, their options, and each row's cluster."""
    clusters = rng.integers(6, size=count)
    if way == "bit slices":
        X = (rng.random((6, 90)) < 0.2)[clusters] ^ (rng.random((count, 90)) < 0.05)
        return X, {"metric": "jaccard"}, clusters
    X = 5 * rng.standard_normal((6, 12))[clusters] + rng.standard_normal((count, 12))
    X[:40], X[40], X[41, 0] = X[rng.integers(2, size=40)], np.nan, np.inf
    if way == "inverted index":
        X = sp.csr_array(np.where(rng.random(X.shape) < 0.2, X, 0))
    return X, {}, clusters


@pytest.mark.parametrize("k", [1, 7, 60])
@pytest.mark.parametrize("has_radii", [False, True])
@pytest.mark.parametrize("way", PRODUCERS)
def test_nearest_with_another_label(target, eager_threads, rng, way, has_radii, k):
    X, options, labels = clusters_for(way, rng, 330)
    labels[::50] = 6
    matrix = paired_matrix(X, X, **options)
    matrix[labels[:, np.newaxis] == labels] = np.nan
    radii = None
    if has_radii:  # each falls on a distance
        radii = np.nan_to_num(
            np.sort(matrix)[np.arange(330), rng.integers(2 * k, size=330)], nan=1, posinf=np.inf
        )
        matrix[matrix > radii[:, np.newaxis]] = np.nan
    expected = neighbors_at(matrix, np.argsort(matrix, axis=1, kind="stable")[:, :k])

    search = read_search(X, workers=3, **options)._replace(
        labels=Labels(labels, labels), radii=radii
    )
    for queries in np.arange(330), np.arange(3, 330, 7):
        found = np.empty((len(queries), k)), np.empty((len(queries), k), np.intp)
        find_nearest(
            search if len(queries) == 330 else search.take(queries), *found, [PRODUCERS[way]]
        )
        assert_array_equal(found, [part[queries] for part in expected])


@pytest.mark.parametrize("way", ["tree", "screen"])
def test_nodes_and_cells_of_a_querys_own_label_are_skipped(rng, way):
    X = rng.standard_normal((3000, 8))
    X[2900:] += 100
    labels = (np.arange(3000) >= 2900).astype(np.int64)
    tested = probe(PRODUCERS[way], X, labels=Labels(labels, labels))[:, 1]
    assert np.median(tested) < 500


@pytest.fixture(params=[False, True], ids=["masked", "restricted"])
def masked_tree(request, monkeypatch):
    """Say how a tree meets a mask, and see that it does."""
    made, walked = [], KdTree.walked.fget
    monkeypatch.setattr("mathops._pairs.costs.GATHER_SETUP", np.inf)
    monkeypatch.setattr(KdTree, "mask_costs", lambda _: (int(request.param), 0))
    monkeypatch.setattr(KdTree, "walked", property(lambda x: made.append(walked(x)) or made[-1]))
    yield
    assert (made[-1].row_count < made[-1].candidate_count) == request.param


def test_nodes_outside_the_mask_are_skipped(masked_tree, rng):
    X = rng.standard_normal((3000, 8))
    X[2900:] += 100
    tested = probe(PRODUCERS["tree"], X, where=np.arange(3000) >= 2900)[:, 1]
    assert np.median(tested) < 500


def check_filters(X, k, own, options, **filters):
    """Search a set against itself, and compare the rows `own`."""
    matrix = paired_matrix(X[own], X, **options)
    is_allowed = allowed_pairs((X.shape[0],) * 2, True, **filters)[own]
    expected = nearest_allowed(matrix, is_allowed, k)
    found = kneighbors(X, k=k, workers=3, **filters, **options)
    assert_array_equal([part[own] for part in found], expected)
    radius = np.sort(expected[0][:, -1])[len(own) // 3]
    graph = radius_neighbors(X, radius=radius, workers=3, **filters, **options)
    assert_graph(graph[own], matrix, is_allowed & (matrix <= radius))
    found = kneighbors(X, k=k, max_distance=radius, workers=3, **filters, **options)
    expected = nearest_allowed(matrix, is_allowed & (matrix <= radius), k)
    assert_array_equal([part[own] for part in found], expected)


@pytest.mark.parametrize("way, k", [("tree", 3), ("fused tree", 3), ("fused tree", 330)])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_tree_among_copies_and_parallel_rows(only, masked_tree, rng, metric, way, k):
    X = rng.standard_normal((900, 3))
    X[::3], X[1:400:3], X[2, 0], X[5, 0] = (
        X[0],
        X[1] * 2.0 ** rng.integers(9, size=(133, 1)),
        0,
        np.inf,
    )
    only(way)
    where, labels = (np.arange(900) > 200) & (X[:, 0] < 1), np.arange(900) // 400
    check_filters(X, k, np.arange(0, 900, 5), {"metric": metric}, where=where, exclude_same=labels)


@pytest.mark.parametrize("way", ["brute force", "screen"])
def test_rows_that_are_set_aside(only, chosen, monkeypatch, eager_threads, rng, way):
    X, numbers = rng.standard_normal((2600, 24), "f4"), np.arange(2600)
    X[:600], X[600:700, 0], X[700:900, 1] = X[numbers[:600] % 3], 1e30, np.inf
    labels = np.where(numbers < 600, numbers % 3 * (numbers % 2), rng.integers(9, size=2600))
    where = np.where(numbers < 600, (numbers % 3 < 2) & (numbers > 100), rng.random(2600) < 0.8)
    monkeypatch.setattr("mathops._pairs.costs.GATHER_SETUP", np.inf)
    only(way)
    for filters in {"where": where}, {"exclude_same": labels}:
        chosen.clear()
        check_filters(X, 5, numbers[::23], {}, **filters)
        assert len(chosen) > 6  # in several parts


@pytest.mark.parametrize("share", [0.001, 0.1, 0.97])
@pytest.mark.parametrize("way", ["tree", "inverted index", "bit slices"])
def test_listed_rows(monkeypatch, eager_threads, progress_bars, rng, way, share):
    X, options, labels = clusters_for(way, rng, 64 * 9 + 1)
    where = rng.random(len(labels)) < share
    where[-1] = True
    monkeypatch.setattr("mathops._pairs.costs.GATHER_SETUP", np.inf)
    for job in "nearest", "within":
        monkeypatch.setattr(f"mathops._neighbors.cpu.{job}.FUSED", [ListedRows])
    own = np.arange(0, len(labels), 9)
    check_filters(X, 4, own, options, where=where, exclude_same=labels)
    kneighbors(X, k=1, where=where, progress=True, **options)
    assert progress_bars == [(len(labels) ** 2,) * 2]


@pytest.mark.parametrize(
    "shares, is_mixed, parts",
    [
        ([1], True, 0),
        ([0.5, 0.5], False, 2),
        ([0.5, 0.5], True, 1),
        ([0.9, 0.05, 0.05], True, 2),
        ([0.2] * 5, False, 1),
    ],
)
def test_a_common_label_becomes_a_mask(chosen, progress_bars, rng, shares, is_mixed, parts):
    X, labels = rng.random((2100, 3)), rng.choice(len(shares), 2100, p=shares)
    X[:, 1] += 0 if is_mixed else labels
    kneighbors(X, k=3, exclude_same=labels, progress=True)
    assert (len(chosen), progress_bars) == (parts, [(2100**2, 2100**2)])
    check_filters(X, 3, np.arange(0, 2100, 30), {}, exclude_same=labels, where=X[:, 0] < 0.9)


def test_one_query_reads_a_narrow_mask_in_place(chosen, rng):
    B = rng.random((8000, 64), "f4")
    index = NeighborIndex(B)
    index.kneighbors(B[:1], k=3, where=rng.random(8000) < 0.01)
    assert chosen[-1] == "ListedRows"


@pytest.mark.parametrize("share, is_gathered", [(0.02, True), (0.99, False)])
def test_only_a_narrow_mask_is_gathered(monkeypatch, rng, share, is_gathered):
    B, A, where = rng.random((6000, 40)), rng.random((200, 40)), rng.random(6000) < share
    sizes, take, index = [], Rows.take, NeighborIndex(B)
    monkeypatch.setattr(Rows, "take", lambda *x: sizes.append(len(x[1])) or take(*x))
    expected = nearest_allowed(paired_matrix(A[:9], B), where & np.ones((9, 1), bool), 3)
    for found in kneighbors(A, B, k=3, where=where), index.kneighbors(A, k=3, where=where):
        assert_array_equal([part[:9] for part in found], expected)
    assert sizes.count(where.sum()) == 2 * is_gathered


@pytest.mark.parametrize("share", [0, 0.01, 0.9])
def test_progress_counts_the_pairs_outside_the_mask(progress_bars, rng, share):
    X, where = rng.random((1500, 30)), rng.random(1500) < share
    kneighbors(X, k=3, where=where, progress=True)
    radius_neighbors(X, radius=1, where=where, progress=True)
    assert progress_bars == [(1500**2, 1500**2)] * 2
