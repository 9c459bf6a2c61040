"""A Python function as the metric."""

import functools
import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from mathops import cdist, pdist, rowdist


def test_gets_rows_and_parameters(rng):
    def gap(u, v, column):
        return u[column] - v[column]

    X = rng.integers(0, 9, (5, 3))
    expected = X[:, 1, None] - X[:, 1]
    assert_array_equal(cdist(X, sp.csr_array(X), gap, column=1), expected)
    assert_array_equal(pdist(X, gap, column=1), expected[np.triu_indices(5, 1)])
    assert_array_equal(rowdist(X, X[2], functools.partial(gap, column=1)), expected[:, 2])


def test_takes_any_type():
    words = [["kitten"], ["sitting"], ["it"]]
    assert_array_equal(pdist(words, lambda u, v: abs(len(u[0]) - len(v[0]))), [1, 4, 5])


def test_cannot_change_the_input():
    X = np.ones((3, 2))
    pdist(X, lambda u, v: u.fill(0) or 0)
    assert X.all()


def test_is_called_in_order_and_stops_at_an_error():
    seen = []

    def record(u, v):
        seen.append((u[0], v[0]))
        return 1 / int(u[0] + v[0] != 99)

    X = np.arange(70)[:, np.newaxis]
    with pytest.raises(ZeroDivisionError):
        pdist(X, record, workers=4)
    in_order = list(itertools.combinations(range(70), 2))
    assert seen == in_order[: in_order.index((30, 69)) + 1]


def test_may_be_asymmetric_and_give_any_number():
    X = np.arange(50)[:, np.newaxis]
    assert_array_equal(cdist(X, X[:2], lambda u, v: u[0] - v[0]), X - [0, 1])
    with pytest.raises(ValueError, match="sequence"):
        pdist(np.eye(2), lambda u, v: u - v)
