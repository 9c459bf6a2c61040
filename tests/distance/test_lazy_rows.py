"""Rows of 8 or 16 bits are converted and prepared as they are read, with the bits of a copy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference import BOOLEAN, params_for

from mathops import cdist, kneighbors, pdist, radius_neighbors, rowdist
from mathops._distance.cpu import plan, tuning
from mathops._distance.cpu.prepare import LazyRows
from mathops._distance.metrics import METRICS

NAMES = [name for name in METRICS if name not in ("haversine", "gower")]


def compact_rows(rng, n, d, dtype, metric=None):
    """They have near copies, which are redone, and a row of zeros."""
    X = rng.uniform(0, 2 if metric in BOOLEAN else 99, (n, d))
    X[1::7] = X[0] + (rng.random((len(X[1::7]), d)) < 0.1) * (metric not in BOOLEAN)
    X[3] = 0
    if dtype == "f2" and metric not in BOOLEAN:
        X[5, 1] = np.nan
    return (X // 1 if metric in BOOLEAN else X).astype(dtype)


@pytest.fixture
def lazy_sources(monkeypatch):
    """Keep even a few rows lazy. Return the names of the sources that then read some."""
    names, matrix, source = set(), plan.Plan._matrix, plan.Plan.source

    def record(self):
        made = source(self)
        if isinstance(matrix(self, self.b.data, 0, False), LazyRows):
            names.add(type(made).__name__)
        return made

    monkeypatch.setattr(tuning, "LARGE_COPY", 0)
    monkeypatch.setattr(plan.Plan, "source", record)
    return names


def check(X, metric, params):
    wide = X.astype(np.float32 if X.dtype.kind == "f" else np.float64)
    options = {"metric": metric, "dtype": wide.dtype, "workers": 3, **params}
    for call in [
        lambda rows: pdist(rows, **options),
        lambda rows: cdist(rows[:3], rows, **options),
        lambda rows: rowdist(rows, rows[::-1], **options),
        lambda rows: kneighbors(rows[:20], rows, k=4, **options),
        lambda rows: radius_neighbors(rows[:5], rows, radius=np.inf, **options).data,
    ]:
        assert_array_equal(call(X), call(wide))


@pytest.mark.parametrize("dtype", ["f2", "i1"])
@pytest.mark.parametrize("metric", NAMES)
def test_every_metric(lazy_sources, only, fast_forms, eager_threads, rng, metric, dtype):
    only("brute force")
    X = compact_rows(rng, 53, 67, dtype, metric)
    for weighted in False, True:
        check(X, metric, params_for(metric, rng, 67, weighted))
    assert lazy_sources == {"RowSource", "TileSource"} or metric == "mahalanobis"


@pytest.mark.parametrize("n, d, dtype", [(520, 64, "u1"), (50, 1025, "f2"), (13, 9001, "i2")])
def test_sizes_and_layouts(lazy_sources, eager_threads, rng, n, d, dtype):
    X = compact_rows(rng, n, d, dtype)
    check(X, "correlation", {})
    check(np.asfortranarray(X), "cosine", {})
    check(X[::-1], "euclidean", {"boxsize": 64} if n == 50 else {})


def test_rows_that_are_scaled_into_range(rng):
    X = compact_rows(rng, 60, 64, "f2")
    check(X, "minkowski", {"p": 40})
    X[6, -1] = np.inf
    check(X, "canberra", {})
