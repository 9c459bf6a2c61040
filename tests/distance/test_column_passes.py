"""The threaded passes that come before any pair: moments, extremes and truth."""

import functools

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from mathops._distance.cpu import dense_rows
from mathops._distance.cpu.moments import partial_extremes, partial_moments
from mathops._distance.estimate import merge_moments
from mathops._distance.ranges import extremes_of
from mathops._sparse_input.read import from_canonical

SHAPES = [(1025, 17), (4300, 67), (33_001, 1)]
FORMS = [np.asarray, np.asfortranarray, lambda x: x.astype(x.dtype.newbyteorder())[::-1]]


def covariance(matrix, is_full, workers):
    moments = functools.reduce(merge_moments, partial_moments([matrix], is_full, workers))
    exponent = moments.exponent + (moments.exponent[:, np.newaxis] if is_full else moments.exponent)
    return np.ldexp(moments.scatter, exponent) / (moments.row_count - 1)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", ["i4", "f4", "f8", "g"])
def test_moments_of_many_runs(eager_threads, rng, shape, dtype):
    growth = np.linspace(1, 50, shape[0])[:, np.newaxis]  # so that the runs differ in their units
    X = (growth * rng.integers(0, 3, shape) * rng.integers(1, 99, shape)).astype(dtype)
    X[:, 0] += 1000
    expected = np.atleast_2d(np.cov(X.T.astype(float)))
    for matrix in [*(form(X) for form in FORMS), from_canonical(sp.csr_array(X))]:
        variances, full = covariance(matrix, False, 3), covariance(matrix, True, 3)
        assert_allclose(variances, expected.diagonal(), rtol=1e-13)
        assert_allclose(full, expected, rtol=0, atol=1e-13 * expected.max())
        assert_array_equal(full, full.T)
        assert_array_equal(variances, covariance(matrix, False, 1))
        assert_array_equal(full, covariance(matrix, True, 1))


@pytest.mark.parametrize("is_full", [False, True])
def test_a_constant_column_has_no_spread_across_runs(is_full):
    assert not covariance(np.full((40_000, 2), 0.1), is_full, 1).any()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "g"])
def test_extremes_of_many_runs(eager_threads, rng, form, dtype):
    X = rng.standard_normal((3100, 67)).astype(dtype)
    X[:, 0], X[:2500, 1], X[7, 2:4], X[-1, 66] = np.nan, np.inf, [-np.inf, np.nan], 9
    (thinned,) = partial_extremes([form(X)], 3)
    assert len(thinned) < 10
    finite = np.ma.masked_invalid(X.astype(np.longdouble))
    expected = [end(axis=0).filled(np.nan) for end in (finite.min, finite.max)]
    assert_array_equal(extremes_of([thinned]), expected)


@pytest.mark.parametrize("shape", [(3, 0), (9, 1025), (3000, 1), (400, 67)])
@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f2", "f4", "f8", "g"])
def test_truth(eager_threads, rng, shape, dtype):
    X = rng.integers(0, 2, shape).astype(dtype)
    if X.dtype.kind == "f":
        X[:3, :1] = np.array([[np.nan], [-0.0], [np.finfo(dtype).smallest_subnormal]], dtype)
    for form in FORMS:
        assert_array_equal(dense_rows.nonzero(form(X), 3), form(X) != 0, strict=True)
