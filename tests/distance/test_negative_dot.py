"""Inner products whose terms cancel or leave the range. Other tests draw terms of one sign."""

import pickle

import numpy as np
import pytest
import reference
import scipy.sparse as sp
from entry_points import CLUSTERING, each, lazy, transformer
from numpy.testing import assert_array_equal
from reference import assert_accurate

import mathops
from mathops import NeighborIndex, cdist, kneighbors, pdist, rowdist

METRIC = "negative_dot"
FLOATS = [np.float32, np.float64]
STORAGES = [np.asarray, sp.csr_array]


def check(X, storage, w=None, exponent=0, weight_exponent=0):
    """The rows and the weights are scaled by powers of two, and the reference only afterwards."""
    exact, sizes = (
        np.ldexp(reference.cdist(x, x, METRIC, w=w), 2 * exponent + weight_exponent)
        for x in (X, abs(X))
    )
    rows, w = np.ldexp(X, exponent), None if w is None else np.ldexp(w, weight_exponent)
    square = cdist(storage(rows), storage(rows.copy()), METRIC, w=w)
    assert_accurate(square, exact, sizes=sizes)
    assert_array_equal(square, square.T)
    assert_array_equal(pdist(storage(rows), METRIC, w=w), square[np.triu_indices(len(X), 1)])
    paired = rowdist(storage(rows), storage(rows[:1]), METRIC, w=w)
    assert_accurate(paired, exact[0], sizes=sizes[0])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("storage", STORAGES)
def test_terms_of_both_signs(target, rng, storage, dtype):
    for n, d in (3, 1), (13, 8), (25, 65), (13, 1025):
        X = rng.standard_normal((n, d)) * (rng.random((n, d)) < 0.45) * rng.lognormal(0, 3, (n, 1))
        X[1] = X[0]
        for w in None, rng.random(d) * (rng.random(d) < 0.9):
            check(X.astype(dtype), storage, w)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(
    "dtype, exponent, weight_exponent",
    [("f8", 600, -900), ("f8", -600, 900), ("f8", -520, 30), ("f4", 70, -35), ("f4", -78, 38)],
)
def test_weights_bring_products_into_range(target, rng, dtype, exponent, weight_exponent, storage):
    X = (rng.standard_normal((14, 20)) * (rng.random((14, 20)) < 0.4)).astype(dtype)
    check(X, storage, rng.integers(1, 4, 20) * 1.0, exponent, weight_exponent)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("storage", STORAGES)
def test_terms_that_overflow_and_cancel(target, storage, dtype):
    X = np.array([[3, 2, 0, 0, 0], [2, -2.75, 0, 0, 0], [-3, -3, 0, 0, 0]], dtype)
    with np.errstate(over="ignore"):
        check(X, storage, exponent=np.finfo(dtype).maxexp // 2)


@pytest.mark.parametrize("dtype", FLOATS)
def test_many_terms_that_underflow(target, dtype):
    check(np.full((13, 4000), 1.3, dtype), np.asarray, exponent=np.finfo(dtype).minexp // 2 - 6)


@pytest.mark.parametrize("storage", STORAGES)
def test_an_infinity_outweighs_a_sum_that_overflows(storage):
    A = np.array([[np.inf, 1e200, 0, 0, 0, 0, 0]])
    B = np.array([[1, -1e200], [-1, 1e200], [0, 1]]) @ np.eye(2, 7)
    assert_array_equal(cdist(storage(A), storage(B), METRIC), [[-np.inf, np.inf, np.nan]])


@pytest.mark.parametrize("storage", STORAGES)
def test_integers_are_exact_and_zero_has_no_sign(target, rng, storage):
    X, w = rng.integers(-9, 10, (40, 70)) * (rng.random((40, 70)) < 0.1), rng.integers(0, 4, 70)
    found = cdist(storage(X), storage(X), METRIC, w=w, dtype=np.float32)
    assert_array_equal(found, -(X * w) @ X.T)
    assert_array_equal(np.signbit(found), found < 0)


@each(CLUSTERING)
def test_what_needs_lengths_refuses_it(rng, call):
    X = rng.random((9, 3))
    with pytest.raises(ValueError, match=r"cannot take the metric 'negative_dot'.*'cosine'"):
        call(X, X, metric=METRIC)
    assert np.isfinite(call(X, X, metric="cosine")).all()


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("last", [-2, 0, 5])
def test_histogram_with_negative_edges(rng, storage, last):
    X = rng.integers(-3, 4, (300, 30)) * (rng.random((300, 30)) < 0.15)
    edges = np.arange(-11.0, last + 1)
    expected = np.histogram(-(X @ X.T)[np.triu_indices(300, 1)], edges)[0]
    assert expected.all()
    assert_array_equal(mathops.distance_histogram(storage(X), bins=edges, metric=METRIC), expected)


@pytest.mark.parametrize("storage", STORAGES)
def test_every_front(rng, storage):
    dense = rng.integers(-4, 5, (60, 30)) * (rng.random((60, 30)) < 0.2) * 1.0
    X, matrix = storage(dense), -dense @ dense.T
    order = np.argsort(matrix, kind="stable")[:, :4]
    assert (order[:, 0] != np.arange(60)).any()
    index = pickle.loads(pickle.dumps(NeighborIndex(X, METRIC)))
    assert_array_equal([index.kneighbors(X[i : i + 1], k=4)[1][0] for i in range(60)], order)
    assert_array_equal(index.radius_neighbors(X, radius=-3).toarray(), matrix * (matrix <= -3))
    distances, indices = index.kneighbors(k=4, include_self=True)
    assert_array_equal(distances[:, 0], matrix.diagonal())
    assert_array_equal(indices, np.c_[np.arange(60), index.kneighbors(k=3)[1]])

    nearest = transformer("KNeighborsTransformer", METRIC, {"n_neighbors": 3})
    assert_array_equal(nearest.fit_transform(X).indices, order.ravel())
    within = transformer("RadiusNeighborsTransformer", METRIC, {"radius": -3})
    assert_array_equal(within.fit_transform(X).toarray(), matrix * (matrix <= -3))


def test_dask(rng):
    X = rng.standard_normal((60, 12))
    chunked, radii = pytest.importorskip("dask.array").from_array(X, (17, 12)), -rng.random(60)
    assert_array_equal(
        lazy("kneighbors", chunked, k=5, metric=METRIC), kneighbors(X, k=5, metric=METRIC)
    )
    for radius in -2, radii:
        graph = lazy("radius_neighbors", chunked, X, radius=radius, metric=METRIC)
        assert_array_equal(
            graph.toarray() < 0, cdist(X, X, metric=METRIC) <= np.reshape(radius, (-1, 1))
        )
