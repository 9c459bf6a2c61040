import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import UNSIGNED
from sklearn import metrics

from mathops import pdist, silhouette_samples, squareform
from mathops._cluster import silhouette


def by_sklearn(X, labels, metric=None, **params):
    square = squareform(pdist(X, metric, dtype=float, **params))
    return metrics.silhouette_samples(square, labels, metric="precomputed")


SIZES = {
    "two": [400, 300],
    "lone rows": [1] * 200 + [2],
    "pairs": [2] * 150,
    "around a band": [31, 32, 33, 1, 64, 65, 7, 8, 9, 97, 1, 1, 200, 3],
    "one large": [1, 900, 1],
    "three rows": [1, 2],
}


@pytest.mark.parametrize("sizes", SIZES)
def test_is_scikit_learns(rng, target, sizes):
    labels = rng.permutation(np.arange(len(SIZES[sizes])).repeat(SIZES[sizes]))
    X = rng.standard_normal((len(labels), 5)) + labels[:, None] % 4
    right = by_sklearn(X, labels)
    assert_allclose(silhouette_samples(X, labels), right, atol=1e-12)
    assert_allclose(silhouette_samples(X, labels, dtype="f4"), right, atol=1e-5)


@pytest.mark.parametrize("shape", [(1500, 2), (700, 300), (150, 1100)])
def test_threads_and_waves_change_no_bit(rng, eager_threads, monkeypatch, shape):
    X, labels = rng.random(shape), rng.geometric(0.15, shape[0]).clip(3)
    scores = silhouette_samples(X, labels, workers=1)
    assert_allclose(scores, by_sklearn(X, labels), atol=1e-12)
    monkeypatch.setattr(silhouette, "WAVE_BYTES", 0)
    for workers in (1, 3):
        assert_array_equal(silhouette_samples(X, labels, workers=workers), scores)


@pytest.mark.parametrize("metric", [*UNSIGNED, lambda u, v: abs(u - v).sum() ** 0.5])
def test_every_metric_dense_and_sparse(rng, metric):
    X, labels = rng.random((70, 2 if metric == "haversine" else 9)), rng.integers(0, 4, 70)
    X[:, 1:] *= rng.random(X[:, 1:].shape) < 0.6
    for rows in [X] if metric == "gower" else [X, sp.csr_array(X)]:
        scores = silhouette_samples(rows, labels, metric=metric)
        assert_allclose(scores, by_sklearn(X, labels, metric), atol=1e-10)


def test_wide_sparse_rows(rng):
    S = sp.random_array((900, 5000), density=0.003, format="csc", rng=rng)
    labels = rng.integers(0, 9, 900)
    assert_allclose(silhouette_samples(S, labels), by_sklearn(S, labels), atol=1e-12)


@pytest.mark.parametrize("dtype, tolerance", [("f2", 1e-3), ("f4", 1e-5), ("g", 1e-12)])
def test_result_keeps_the_type(rng, dtype, tolerance):
    X, labels = (100 + rng.standard_normal((200, 30))).astype(dtype), rng.integers(0, 3, 200)
    scores = silhouette_samples(X, labels)
    assert scores.dtype == dtype
    assert_allclose(scores, by_sklearn(X, labels), atol=tolerance)


@pytest.mark.parametrize(
    "names",
    [
        ["a", "b", "c"],
        [-1, 2**63 - 1, 2**63 - 2],
        [0.5, np.inf, 2],
        ["a", "nan", ""],
        np.array(["2020", "1970", "2021"], "M8[D]"),
    ],
)
def test_labels_of_any_type(rng, names):
    X, codes = rng.random((30, 2)), rng.integers(0, 3, 30)
    labels = [names[code] for code in codes]
    assert_allclose(silhouette_samples(X, labels), by_sklearn(X, codes), atol=1e-12)


@pytest.mark.parametrize(
    "labels",
    [
        [0, 0, np.nan, 1, np.nan],
        ["a", "a", None, "b", "b"],
        ["a", "a", np.nan, "b", "b"],
        np.array([0, 0, "NaT", 1, 1], "m8[ns]"),
        np.ma.masked_equal([0, 0, 9, 1, 1], 9),
        np.array(["a", "a", None, "b", "b"], np.dtypes.StringDType(na_object=None)),
        pd.Series([0, 0, None, 1, 1], dtype="Int64"),
        pd.Series(["a", "a", None, "b", "b"], dtype="category"),
        pd.Series(["a", "a", pd.NA, "b", "b"], dtype="string"),
        pd.DataFrame({"label": [0, 0, None, 1, 1]}),
        pl.Series(["a", "a", None, "b", "b"]),
        pl.Series([True, True, None, False, False]),
    ],
)
def test_missing_label(rng, labels):
    X = rng.random((5, 2))
    for given, metric in (X, None), (pdist(X), "precomputed"):
        with pytest.raises(ValueError, match="label of row 2 is missing; drop"):
            silhouette_samples(given, labels, metric=metric)


def test_copies_score_zero():
    assert silhouette_samples(np.ones((4, 2)), [0, 0, 1, 1]).tolist() == [0] * 4


@pytest.mark.parametrize(
    "X, labels, options, message",
    [
        (np.eye(3), [0, 1], {}, "each of the 3 rows"),
        (np.eye(4), [[0, 1], [1, 0]], {}, "labels must"),
        (np.eye(3), [1, 1, 1], {}, "Number of labels is 1"),
        (np.eye(3), [1, 2, 3], {}, "Number of labels is 3"),
        (np.ones((2, 3, 3)), [0, 1, 1], {}, r"shape \(n, d\)"),
        ([[0], [np.inf], [2]], [1, 0, 1], {}, "finite.*row 1 has an infinite"),
        ([[0], [1], [np.nan]], [1, 0, 1], {"dtype": "f4"}, "finite.*row 2 has a missing"),
        ([[0], [1], [1e308], [1e308]], [0, 0, 1, 1], {}, "from row 0 are too large to add up"),
    ],
)
def test_refusals(X, labels, options, message):
    with pytest.raises(ValueError, match=message):
        silhouette_samples(X, labels, **options)


def test_memory_does_not_grow_with_the_clusters(rng, monkeypatch):
    n = 5000
    monkeypatch.setattr(silhouette, "WAVE_BYTES", 0)
    X = rng.random((n, 2))
    tracemalloc.start()
    try:
        silhouette_samples(X, np.arange(n) // 2, workers=2)
        assert tracemalloc.get_traced_memory()[1] < 500 * n
    finally:
        tracemalloc.stop()


def test_progress_counts_every_pair(rng, progress_bars):
    silhouette_samples(rng.random((500, 2)), np.arange(500) % 3, progress=True)
    assert progress_bars == [(124750, 124750)]
