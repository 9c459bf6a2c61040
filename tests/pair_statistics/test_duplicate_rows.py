"""Sums over rows that have many copies, of which only one is searched."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from mathops import cdist, distance_histogram, kernel_sums
from mathops._statistics import duplicates

KERNELS = {"gaussian": lambda t: np.exp(-t * t / 2), "linear": lambda t: t}


@pytest.fixture
def merged(monkeypatch):
    """Collect the number of rows that are left of each set that is merged."""
    counts, merge = [], duplicates._merge

    def spy(rows, workers):
        side = merge(rows, workers)
        counts.append(len(side.rows))
        return side

    monkeypatch.setattr(duplicates, "_merge", spy)
    return counts


@pytest.fixture
def always(monkeypatch, merged):
    monkeypatch.setattr(duplicates, "FEWEST_PAIRS", 0)
    monkeypatch.setattr(duplicates, "PAIRS_PER_ROW", 0)
    yield
    assert merged


def copied_rows(rng, metric):
    """Row 0 has no copy. Under russellrao and negative_dot, copies are not at 0."""
    X = rng.random((12, 9))
    X = X > 0.5 if metric == "russellrao" else X
    return X[np.append(0, rng.integers(1, 12, 79))]


def uneven_weights(rng, shape):
    return rng.standard_normal(shape) * 10 ** rng.uniform(-40, 40, shape)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "seuclidean", "russellrao"])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("is_one_set", [True, False])
def test_kernel_sums(rng, always, is_one_set, kernel, metric, storage):
    X, weights = copied_rows(rng, metric), uneven_weights(rng, (80, 3))
    queries = X if is_one_set else X[:30]
    params = {"V": np.var(X if is_one_set else np.r_[queries, X], 0, ddof=1)}
    terms = KERNELS[kernel](cdist(queries, X, metric, **params if metric[0] == "s" else {}) / 2)
    if is_one_set:
        np.fill_diagonal(terms, 0)
    sets = map(storage, [X] if is_one_set else [queries, X])
    found = kernel_sums(*sets, kernel=kernel, bandwidth=2, weights=weights, metric=metric)
    assert (abs(found - terms @ weights) <= 1e-13 * terms @ abs(weights)).all()


@pytest.mark.parametrize("metric", ["euclidean", "russellrao", "negative_dot"])
@pytest.mark.parametrize("edges", [[-9, -3, 0, 0.5, 2], [-1, 0], [0.6, 2]], ids=str)
@pytest.mark.parametrize("is_one_set", [True, False])
def test_histogram(rng, always, is_one_set, edges, metric):
    X, weights = copied_rows(rng, metric), uneven_weights(rng, 80)
    distances, products = cdist(X, X, metric), np.outer(weights, weights)
    if is_one_set:
        found = distance_histogram(X, bins=edges, weights=weights, metric=metric)
        distances[np.tril_indices(80)] = np.nan
    else:
        sides = weights[:30], weights
        found = distance_histogram(X[:30], X, bins=edges, weights=sides, metric=metric)
        distances[30:] = np.nan
    bins = np.where(distances == edges[-1], len(found), np.digitize(distances, edges)) - 1
    for number, total in enumerate(found):
        terms = products[bins == number]
        assert abs(total - terms.sum()) <= 1e-13 * abs(terms).sum()


def test_an_infinite_row_is_at_nan_only_from_a_copy(always):
    X = [[np.inf, 0], [0, np.inf], [0, np.inf], [0, 0], [0, 0]]
    assert_array_equal(kernel_sums(X), [0, np.nan, np.nan, 1, 1])
    assert distance_histogram(X, bins=[0, 1], weights=[1, 2, 3, 4, 5]) == 20


def test_one_row_many_times_keeps_its_digits(merged):
    X, weights = np.ones((200_000, 2)), np.full((200_000, 2), 0.1)
    assert_allclose(kernel_sums(X, weights=weights), 19_999.9, 1e-14)
    found = distance_histogram(X, bins=[0, 1], weights=weights[:, 0])
    assert_allclose(found, 199_999_000, 1e-14)
    assert merged == [1, 1]


def test_only_many_copies_are_merged(rng, merged):
    X = rng.random((3000, 2))
    kernel_sums(X[rng.integers(0, 3000, 3000)], bandwidth=0.001)
    assert not merged
    kernel_sums(X[:30].repeat(100, axis=0), bandwidth=0.001)
    assert merged == [30]


def test_weights_whose_total_overflows_are_not_merged():
    X, weights = np.zeros((2100, 1)), np.full(2100, 1e308)
    found = kernel_sums(X + 10, X, weights=weights)
    assert_allclose(found, np.exp(-50) * 1e308 * 2100, 1e-13)
