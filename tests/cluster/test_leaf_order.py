"""The optimal leaf ordering, against all flips of small trees and a plain recurrence."""

import numpy as np
import pytest
import scipy.sparse as sp
from naive_linkage import METHODS
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy

from mathops import linkage, pdist, squareform
from mathops._base import runtime
from mathops._cluster import leaf_order


def path_length(order, square):
    return square[order[:-1], order[1:]].sum()


def assert_flipped(tree, original):
    assert_array_equal(np.sort(tree[:, :2]), np.sort(original[:, :2]))
    assert_array_equal(tree[:, 2:], original[:, 2:])
    assert_array_equal(tree[-1], original[-1])


def all_orders(tree):
    orders = [[[leaf]] for leaf in range(len(tree) + 1)]
    for a, b in tree[:, :2].astype(int):
        halves = [(x, y) for x in orders[a] for y in orders[b]]
        orders.append([x + y for x, y in halves] + [y + x for x, y in halves])
    return orders[-1]


def least_length(tree, square):
    """Keep each cluster's leaves, and the shortest path between every two of them."""

    def min_plus(A, B):
        return np.array([(row[:, None] + B).min(axis=0) for row in A])

    clusters = {leaf: ([leaf], np.zeros((1, 1))) for leaf in range(len(square))}
    for new, (a, b) in enumerate(tree[:, :2].astype(int), len(square)):
        (left, A), (right, B) = clusters.pop(a), clusters.pop(b)
        across = min_plus(min_plus(A, square[np.ix_(left, right)]), B)
        clusters[new] = left + right, np.block([[A + np.inf, across], [across.T, B + np.inf]])
    return across.min()


def tree_of(shape):
    """Build a linkage matrix from nested pairs. A number stands for a chain of so many leaves."""

    def size(part):
        return part if isinstance(part, int) else sum(map(size, part))

    def build(part):
        if part == 1:
            return next(leaves)
        if isinstance(part, int):
            top = next(leaves)
            for count in range(2, part + 1):
                merges.append([next(leaves), top, len(merges), count])
                top = size(shape) + len(merges) - 1
            return top
        merges.append([build(part[0]), build(part[1]), len(merges), size(part)])
        return size(shape) + len(merges) - 1

    merges, leaves = [], iter(np.random.default_rng(1).permutation(size(shape)))
    build(shape)
    return np.array(merges, float)


def ordered(tree, distances, workers=1, report=None):
    tree, costs = tree.copy(), leaf_order.allocate_costs(len(tree) + 1, distances.dtype)
    costs[:] = -1  # nothing may be read before it is written
    leaf_order.order_leaves(tree, distances, costs, 0, workers, report)
    return tree


@pytest.mark.parametrize("method", METHODS)
def test_is_the_best_of_all_flips(rng, method):
    for count in [*range(2, 11)] * 3:
        y = pdist(rng.integers(0, rng.choice([3, 1000]), (count, 11)))
        tree, square = linkage(y, method, optimal_ordering=True), squareform(y)
        assert_flipped(tree, linkage(y, method))
        best = min(path_length(order, square) for order in all_orders(tree))
        assert_allclose(path_length(hierarchy.leaves_list(tree), square), best, rtol=1e-14)


@pytest.mark.parametrize(
    "shape",
    [
        ((33, 31), (5, 4)),
        ((7, 9), (65, 8)),
        (((67, 66), (64, 69)), 3),
        (((515, 6), (3, 2)), (1, 1)),
        (1, (130, 1)),
    ],
    ids=str,
)
def test_across_tile_edges_on_every_target_and_thread(rng, eager_threads, shape):
    tree = tree_of(shape)
    count = len(tree) + 1
    y = rng.integers(1, 1000, count * (count - 1) // 2).astype(float)  # ties, and exact sums
    square, found = squareform(y), ordered(tree, y)
    assert_flipped(found, tree)
    assert path_length(hierarchy.leaves_list(found), square) == least_length(tree, square)
    assert_array_equal(ordered(tree, square.astype("f4")), found)

    y /= 7
    found, default = ordered(tree, y), runtime.target_name()
    try:
        for workers, name in enumerate(runtime.supported_targets(), 2):
            runtime.use_target(name)
            assert_array_equal(ordered(tree, y, workers), found)
    finally:
        runtime.use_target(default)


@pytest.mark.parametrize("method", ["single", "average", "ward"])
def test_from_rows_and_from_distances(rng, method):
    X = rng.random((150, 4))
    square = squareform(pdist(X))
    least = least_length(linkage(X, method), square)
    givens = [(X, None), (sp.csr_array(X), None), (X.astype("g"), None), (pdist(X), None)]
    for y, metric in [*givens, (square.copy(), "precomputed")]:
        tree = linkage(y, method, metric, True, overwrite_y=True)
        assert_allclose(path_length(hierarchy.leaves_list(tree), square), least, rtol=1e-12)


def test_lengths_beyond_float64(rng):
    y = 1 + rng.random(40 * 39 // 2)
    tree = linkage(y * 2.0**1022, "complete", optimal_ordering=True)
    assert_array_equal(tree[:, :2], linkage(y, "complete", optimal_ordering=True)[:, :2])


def test_progress_counts_every_pair(rng, progress_bars):
    X = rng.random((99, 2))
    for y in X, pdist(X):
        linkage(y, "average", optimal_ordering=True, progress=True)
    assert progress_bars == [(4851, 4851)] * 2


def test_ctrl_c(rng, interrupt):
    tree, y = tree_of(((300, 300), (300, 300))), rng.random(1200 * 1199 // 2)

    def forever():
        while True:
            ordered(tree, y, 2)

    interrupt(forever)


def test_what_cannot_fit_is_refused_before_any_distance():
    def metric(u, v):
        pytest.fail("a distance was computed")

    with pytest.raises(MemoryError, match=r"3,000,000 leaves needs 108,00\d.* optimal_ordering"):
        linkage(np.broadcast_to(1.0, (3_000_000, 2)), "single", metric, True)
