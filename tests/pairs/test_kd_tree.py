"""The structure of the k-d tree."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mathops._pairs.tree.tree_build import build_tree

COPIES = -1


def with_odd_rows(X):
    X[::7, 0], X[::11, -1], X[::13] = np.nan, np.inf, np.finfo(np.float32).max
    return X


SHAPES = {
    "uniform": lambda rng, shape: rng.random(shape),
    "lattice": lambda rng, shape: rng.integers(-2, 3, shape),
    "half copies": lambda rng, shape: rng.random(shape) * (rng.random((shape[0], 1)) < 0.5),
    "all magnitudes": lambda rng, shape: 2.0 ** rng.uniform(-149, 127, shape),
    "adjacent floats": lambda rng, shape: 1 + rng.integers(0, 2, shape) * 2.0**-23,
    "sorted": lambda rng, shape: np.sort(rng.standard_cauchy(shape), axis=0),
    "odd rows": lambda rng, shape: with_odd_rows(rng.random(shape)),
    "only odd rows": lambda rng, shape: np.full(shape, np.nan),
}


def check(tree, X):
    """Check the invariants, and return the depth."""
    rows, nodes, boxes = tree.parts()
    regular = tree.regular_count
    assert_array_equal(np.sort(rows), np.arange(len(X)))
    assert_array_equal(rows[regular:], np.flatnonzero(~np.isfinite(X).all(axis=1)))
    points = X[rows]
    assert_array_equal(tree.points[:, : len(X)].T, points)
    if not regular:
        assert not len(nodes)
        return 0

    start, stop, children = nodes["start"], nodes["stop"], nodes["children"]
    assert (start < stop).all()
    leaves = np.flatnonzero(children <= 0)
    leaves = leaves[np.argsort(start[leaves])]
    assert_array_equal(np.r_[start[leaves], regular], np.r_[0, stop[leaves]])
    assert_array_equal(boxes[leaves, :, 0], np.minimum.reduceat(points[:regular], start[leaves]))
    assert_array_equal(boxes[leaves, :, 1], np.maximum.reduceat(points[:regular], start[leaves]))
    assert np.isin(np.flatnonzero(np.diff(rows[:regular]) < 0) + 1, start[leaves]).all()
    assert ((stop - start)[children == 0] <= 32).all()
    assert_array_equal(boxes[children == COPIES, :, 0], boxes[children == COPIES, :, 1])

    inner = np.flatnonzero(children > 0)
    first, second = children[inner], children[inner] + 1
    assert (first > inner).all()
    assert_array_equal(np.sort(np.r_[first, second]), np.arange(1, len(nodes)))
    assert_array_equal(
        [start[first], stop[first], stop[second]], [start[inner], start[second], stop[inner]]
    )
    assert_array_equal(boxes[inner, :, 0], np.minimum(boxes[first, :, 0], boxes[second, :, 0]))
    assert_array_equal(boxes[inner, :, 1], np.maximum(boxes[first, :, 1], boxes[second, :, 1]))
    depths = np.zeros(len(nodes), int)
    for node in inner:
        depths[children[node] : children[node] + 2] = depths[node] + 1
    return depths.max()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("kind", SHAPES)
def test_invariants(kind, dtype, target, rng):
    for shape in [(1, 1), (16, 3), (17, 3), (33, 1), (1500, 2), (6000, 5)]:
        X = SHAPES[kind](rng, shape).astype(dtype)
        assert check(build_tree(X), X) <= 96


@pytest.mark.parametrize("kind", SHAPES)
def test_same_tree_on_any_number_of_threads(kind, eager_threads, rng):
    X = SHAPES[kind](rng, (20_000, 3)).astype(float)
    one, many = build_tree(X, workers=1), build_tree(np.asfortranarray(X), workers=5)
    for ours, theirs in zip(one.parts(), many.parts(), strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("width", [1, 2, 3, 8])
@pytest.mark.parametrize("kind", SHAPES)
def test_at_most_three_times_the_input(kind, width, dtype, rng):
    X = SHAPES[kind](rng, (20_000, width)).astype(dtype)
    assert build_tree(X).nbytes <= 3 * X.nbytes


def test_copies_share_one_leaf(rng):
    X = rng.random((5000, 3))
    X[::2] = 0.5
    rows, nodes, _ = build_tree(X).parts()
    (leaf,) = nodes[nodes["children"] == COPIES]
    assert_array_equal(rows[leaf["start"] : leaf["stop"]], np.arange(0, 5000, 2))


def test_equal_points_of_unequal_rows_are_not_copies(rng):
    originals = rng.integers(0, 6, (3000, 2)).astype(float)
    X = np.ones((3000, 2))
    tree = build_tree(X, originals=originals)
    check(tree, X)
    rows, nodes, _ = tree.parts()
    leaves = nodes[nodes["children"] <= 0]
    assert len(leaves) == 36
    for start, stop, _ in leaves:
        assert (originals[rows[start:stop]] == originals[rows[start]]).all()


def test_scale_decides_which_side_is_widest(rng):
    _, nodes, boxes = build_tree(rng.random((4000, 2)), scale=[1e6, 1]).parts()
    sides = np.diff(boxes[nodes["children"] == 0])[..., 0]
    assert np.median(sides[:, 1]) > 0.5
