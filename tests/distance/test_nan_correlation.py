"""Correlation over the columns that two rows have in common."""

import numpy as np
import pandas as pd
import pytest
import reference
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import HARD_KINDS, assert_accurate, hard_rows

from mathops import cdist, kneighbors, linkage, pdist, rowdist
from mathops._distance.cpu.dense_source import TileSource
from mathops._distance.cpu.store import make_source
from mathops._distance.cpu.store_sink import store_all_pairs
from mathops._distance.reading import read_pairs

METRIC = "nan_correlation"
STORAGES = [np.asarray, sp.csr_array]


def with_gaps(rng, X, share=0.15):
    return np.where(rng.random(X.shape) < share, np.nan, X)


def check(X, storage=np.asarray, **params):
    exact, rows = reference.cdist(X, X, METRIC, **params), storage(X)
    square = cdist(rows, rows, METRIC, **params)
    assert_accurate(square, exact, METRIC)
    assert_array_equal(square, square.T)
    assert (np.nan_to_num(square.diagonal()) == 0).all()
    assert_accurate(rowdist(rows, storage(X[:1]), METRIC, **params), exact[0], METRIC)


@pytest.mark.parametrize("share", [0, 0.1, 0.7])
def test_pandas(rng, share):
    X = with_gaps(rng, rng.standard_normal((50, 12)), share)
    expected = 1 - pd.DataFrame(X.T).corr().to_numpy()
    assert_allclose(cdist(X, X, METRIC), expected, atol=1e-12)
    assert np.isnan(expected).any() == (share == 0.7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", HARD_KINDS)
def test_hard_rows_with_gaps(target, rng, kind, dtype):
    for n, d in (14, 5), (13, 130):
        X = with_gaps(rng, hard_rows(kind, rng, n, d, dtype))
        check(X)
        check(X, w=rng.lognormal(0, 5, d))
        check(X * (rng.random(d) < 0.3), sp.csr_array)


@pytest.mark.parametrize("d", [64, 1024, 2100])
def test_few_levels_whose_roundings_all_point_one_way(target, rng, d):
    X = (rng.random((13, d)) < 0.5) * rng.uniform(1, 2, (13, 1))
    X[1::2] = X[0] * rng.uniform(-2, 2, (6, 1)) + (rng.random((6, d)) < 0.02)
    check(np.where(X > 0, with_gaps(rng, X, 0.4), X))


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("outlier", [30, 1e12, -1e200, 1.7e308, np.inf])
def test_what_the_other_row_lacks_does_not_matter(target, rng, storage, outlier):
    X = rng.standard_normal((16, 30)) * (np.arange(30) % 3 == 0)
    expected = reference.cdist(X[:8, 2:], X[8:, 2:], "correlation")
    X[:8, :2], X[8:, :2] = outlier, np.nan
    X[:4, 1] *= -1  # which leaves the mean as it was
    assert_accurate(cdist(storage(X[:8]), storage(X), METRIC)[:, 8:], expected, METRIC)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("w", [None, [0.3, 0.7, 1.1, 0.9, 1.3]])
def test_too_little_in_common(storage, w):
    nan = np.nan
    others = [[nan] * 5, [nan, nan, nan, 2, 7], [5, 1, 3, nan, 2], [0.1] * 5, [1, 2, 3, np.inf, 4]]
    X = np.array([[0.1, 0.1, 0.1, 9, nan], *others * 3, [1, 1, 1, 0, 5]])
    found = cdist(storage(X), storage(X), METRIC, w=w)[0]
    assert np.isnan(found[1:-1]).all()
    assert_allclose(found[[0, -1]], [0, 2])


@pytest.mark.parametrize("noise", [3, 0.3, 0.1])
def test_the_tile_settles_correlated_rows(rng, noise):
    """Pairs that are redone come from other rows here, and are NaN."""
    X = with_gaps(
        rng, 100 + rng.standard_normal(200) + noise * rng.standard_normal((40, 200)), 0.02
    )
    pairs = read_pairs("matrix", {"X": X}, METRIC, {}, None, None)
    kernel, prepared = make_source(pairs, 1).kernel, pairs.a.made["standard"].data
    source = TileSource(kernel, prepared, prepared, 40, 40, originals=(X * np.nan,) * 2)
    found = np.empty((40, 40))
    store_all_pairs(source, found, "matrix", (), 1)
    assert np.isnan(found).mean() < 0.1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_without_gaps_take_the_dot_form(fast_forms, rng, dtype):
    check(rng.standard_normal((30, 40)).astype(dtype))
    assert "scaled_dot of dot" in fast_forms


def test_threads_change_no_bit(eager_threads, rng):
    X = with_gaps(rng, rng.standard_cauchy((300, 20)))
    assert_array_equal(pdist(X, METRIC, workers=1), pdist(X, METRIC, workers=3))
    assert_array_equal(*(kneighbors(X, k=3, metric=METRIC, workers=n) for n in (1, 3)))


@pytest.mark.parametrize(
    "rows, cause",
    [
        ([[1, 2, 3, 4], [5, 5, np.nan, 5]], "row 7 is constant"),
        ([[1, 2, np.nan, np.nan], [np.nan, 1, 2, 3]], "one of rows 4 and 7 is constant"),
        ([[1, 1, 2, np.nan], [1, 2, np.nan, 3]], "one of rows 4 and 7 is constant"),
    ],
)
def test_linkage_names_the_cause(rng, rows, cause):
    X = rng.random((9, 4))
    X[[4, 7]] = rows
    with pytest.raises(ValueError, match=cause):
        linkage(X, "average", metric=METRIC)
    X = np.delete(X, 7, axis=0)
    X[4, 3] = np.nan
    with pytest.raises(ValueError, match="pass metric='nan_correlation'"):
        linkage(X, "average", metric="correlation")
    assert np.isfinite(linkage(X, "average", metric=METRIC)).all()
