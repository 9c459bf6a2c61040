"""Searches and sums refuse to estimate V or VI from non-finite rows, and `pdist` does not."""

import functools
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from scipy.spatial import distance as sd

import mathops
from mathops import NeighborIndex

SEARCHES = {
    "kneighbors": lambda X, metric: mathops.kneighbors(X, k=2, metric=metric),
    "two sets": lambda X, metric: mathops.kneighbors(X[:1], X, k=2, metric=metric),
    "radius_neighbors": lambda X, metric: mathops.radius_neighbors(X, radius=1, metric=metric),
    "index": NeighborIndex,
    "dbscan": lambda X, metric: mathops.dbscan(X, 1, metric=metric),
    "farthest_points": lambda X, metric: mathops.farthest_points(X, 3, metric=metric),
    "histogram": lambda X, metric: mathops.distance_histogram(X, bins=[0, 1], metric=metric),
    "kernel_sums": lambda X, metric: mathops.kernel_sums(X, metric=metric),
}
NAMES = {"seuclidean": "V", "mahalanobis": "VI"}

pytestmark = pytest.mark.parametrize("metric", NAMES)


@pytest.fixture
def X(rng):
    rows = rng.random((40, 3))
    rows[17, 1] = np.nan
    return rows


@pytest.mark.parametrize("search", SEARCHES)
def test_the_error_names_the_row(X, metric, search):
    for value, what in (np.nan, "a missing"), (-np.inf, "an infinite"):
        X[17, 1] = value
        message = f"which {NAMES[metric]} is estimated .* row 17 has {what} value.* in column 1;"
        for rows in X, np.asfortranarray(X, np.float32), sp.csr_array(X):
            with pytest.raises(ValueError, match=message):
                SEARCHES[search](rows, metric)


def test_a_sum_over_two_sets_names_the_set(X, metric):
    for call in mathops.kernel_sums, functools.partial(mathops.distance_histogram, bins=[0, 1]):
        for name, sets in ("XA", (X, X[:9])), ("XB", (X[:9], X)):
            with pytest.raises(ValueError, match=f"row 17 of {name} has a missing value"):
                call(*sets, metric=metric)


def test_clustering_names_the_row(X, metric):
    silhouettes = functools.partial(mathops.silhouette_samples, labels=np.arange(40) % 2)
    for call in mathops.linkage, mathops.hdbscan, silhouettes:
        with pytest.raises(ValueError, match=r"row 17 has a missing value \(NaN\) in column 1;"):
            call(X, metric=metric)


def test_both_cures_work(X, metric):
    """Only the row with the NaN is left without a neighbour."""
    finite = np.delete(X, 17, axis=0)
    estimates = {"V": finite.var(axis=0, ddof=1), "VI": np.linalg.inv(np.cov(finite.T))}
    params = {NAMES[metric]: estimates[NAMES[metric]]}
    nearest = np.nan_to_num(sd.cdist(X, finite, metric, **params), nan=np.inf).argmin(axis=1)
    nearest[17] = len(finite)
    assert_array_equal(mathops.kneighbors(X, finite, k=1, metric=metric)[1][:, 0], nearest)
    found = mathops.kneighbors(X, k=1, metric=metric, **params)[0][:, 0]
    assert np.flatnonzero(np.isnan(found)).tolist() == [17]


def test_distance_matrices_are_nan_as_in_scipy(X, metric):
    assert_array_equal(mathops.pdist(X, metric, workers=1), sd.pdist(X, metric))
    assert_array_equal(mathops.cdist(X[:2], X[2:], metric), sd.cdist(X[:2], X[2:], metric))


def test_an_index_that_was_stored_with_such_rows_opens(X, metric):
    state = NeighborIndex(np.nan_to_num(X), metric).__getstate__() | {"rows": X}
    index = NeighborIndex.__new__(NeighborIndex)
    index.__setstate__(state)
    index = pickle.loads(pickle.dumps(index))
    assert index.shape == X.shape
    with pytest.raises(ValueError, match=r"row 17 has a missing value.*build it again"):
        index.kneighbors(X[:1], k=1)


def test_dask_names_the_row_of_the_whole_array(X, metric):
    dask, da = pytest.importorskip("dask"), pytest.importorskip("dask.array")
    lazy = pytest.importorskip("mathops.dask")
    with dask.config.set({"array.chunk-size": "200B"}):
        rows = da.from_array(X, chunks=(5, -1))
        assert np.isnan(lazy.pdist(rows, metric).compute()).all()
        with pytest.raises(ValueError, match="row 17 has a missing value"):
            lazy.kneighbors(rows, k=1, metric=metric)[0].compute()
