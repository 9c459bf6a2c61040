import math

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from mathops import cdist, distance_histogram


def check(A, B, weights, edges, **params):
    """Compare with exact sums of the products, and with the bits on more threads."""
    sets = (A,) if B is None else (A, B)
    found = distance_histogram(*sets, bins=edges, weights=weights, workers=1, **params)
    again = distance_histogram(*sets, bins=edges, weights=weights, workers=3, **params)
    assert_array_equal(found, again)
    assert found.dtype == np.float64

    distances = cdist(A, sets[-1], **params)
    products = np.outer(*((weights, weights) if B is None else weights))
    if B is None:
        distances[np.tril_indices(len(distances))] = np.nan
    bins = np.where(distances == edges[-1], len(found), np.digitize(distances, edges)) - 1
    for number, total in enumerate(found):
        terms = products[bins == number]
        assert abs(total - math.fsum(terms)) <= 1e-15 * abs(terms).sum()


WEIGHTS = {
    "even": lambda rng, count: rng.uniform(0.5, 1.5, count),
    "signed": lambda rng, count: rng.standard_normal(count),
    "negative": lambda rng, count: -rng.random(count),
    "mostly 0": lambda rng, count: rng.random(count) * (rng.random(count) < 0.1),
    "all 0": lambda rng, count: np.zeros(count),
    "any size": lambda rng, count: rng.standard_normal(count) * 10 ** rng.uniform(-140, 140, count),
}


@pytest.mark.parametrize("kind", WEIGHTS)
@pytest.mark.parametrize("edges", [np.geomspace(0.01, 0.4, 9), [0, 0.7, 2]], ids=["fine", "wide"])
@pytest.mark.parametrize("way", ["brute force", "tree"])
def test_is_the_sum_of_the_products(rng, only, eager_threads, way, edges, kind):
    only(way)
    A, B = rng.random((531, 2)), rng.random((77, 2))
    A[:150], A[200], A[201, 0] = A[0], np.nan, np.inf
    of_a, of_b = WEIGHTS[kind](rng, len(A)), WEIGHTS[kind](rng, len(B))
    check(A, None, of_a, edges)
    check(B, A, (of_b, of_a), edges)


@pytest.mark.parametrize("way", ["screen", "inverted index", "bit slices"])
def test_the_other_producers(rng, only, eager_threads, way):
    only(way)
    X, weights = (rng.random((300, 80)) < 0.05).astype("f4"), rng.standard_normal(300)
    metric, edges = ("hamming", [0, 0.03, 0.07]) if way == "bit slices" else (None, [0, 1, 2, 2.5])
    rows = sp.csr_array(X) if way == "inverted index" else X
    check(rows, None, weights, edges, metric=metric)
    check(rows[:99], rows, (weights[::-1][:99], weights), edges, metric=metric)


def test_rows_that_are_set_aside(rng, only, monkeypatch):
    monkeypatch.setattr("mathops._statistics.duplicates.FEWEST_PAIRS", np.inf)
    only("brute force")
    X, weights = rng.random((2100, 3)), rng.integers(-5, 9, 2100)
    X[::2], X[1::50] = X[0], 1e9
    is_near = np.triu(cdist(X, X) <= 0.1, 1)
    assert distance_histogram(X, bins=[0, 0.1], weights=weights) == weights @ is_near @ weights


@pytest.mark.parametrize("options", [{"dtype": "g"}, {"metric": "negative_dot"}], ids=str)
def test_whole_weights_count_as_copies(rng, options):
    A, B, edges = rng.random((40, 3)), rng.random((30, 3)), np.linspace(-2, 1, 7)
    counts = rng.integers(0, 5, 40)
    assert_array_equal(
        distance_histogram(A, B, bins=edges, weights=(counts, None), **options),
        distance_histogram(A.repeat(counts, axis=0), B, bins=edges, **options),
    )


def test_a_bin_of_small_weights_keeps_its_digits_beside_one_that_overflows():
    X, weights = [[0], [1], [100], [103]], [1e308, -1e308, 5e-324, 1e300]
    found = distance_histogram(X, bins=[0, 2, 4], weights=weights)
    assert_allclose(found, [-np.inf, 5e-324 * 1e300], 1e-15)


def test_no_pairs():
    assert_array_equal(distance_histogram([[1]], bins=[0, 1], weights=[2]), [0.0], strict=True)


@pytest.mark.parametrize(
    "XB, weights, message",
    [
        (None, [1, 2], r"shape \(3,\), for the rows of XA"),
        (None, np.ones((3, 1)), r"got \(3, 1\)"),
        (None, [1, np.nan, 1], "weight of row 1 is nan"),
        (np.eye(3), [1, 2, 3], "must be a pair"),
        (np.eye(3), np.ones(2), "must be a pair"),
        (np.eye(3), 2, "must be a pair"),
        (np.eye(3), (None, [1, 2]), r"weights\[1\] must have shape \(3,\), for the rows of XB"),
    ],
)
def test_bad_weights(XB, weights, message):
    with pytest.raises(ValueError, match=message):
        distance_histogram(np.eye(3), XB, bins=[0, 1], weights=weights)
