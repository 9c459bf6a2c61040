"""A distance that is not finite names the row at fault, the cause and a cure that works."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from reference import BOOLEAN, UNSIGNED

from mathops import hdbscan, linkage, pdist, silhouette_samples
from mathops._cluster.faults import FEWEST_CHECKED_ROWS

CALLS = {
    "single": lambda X, **options: linkage(X, "single", **options),
    "average": lambda X, **options: linkage(X, "average", **options),
    "silhouette": lambda X, **options: silhouette_samples(X, np.arange(X.shape[0]) % 3, **options),
}


def assert_refused(X, message, **options):
    for call in CALLS.values():
        for rows in [X, sp.csr_array(X)] if isinstance(X, np.ndarray) else [X]:
            with pytest.raises(ValueError, match=f"must be finite, but {message}"):
                call(rows, **options)


def assert_taken(X, **options):
    for call in CALLS.values():
        assert np.isfinite(call(X, **options)).all()


@pytest.fixture
def X(rng):
    return 0.1 + 0.8 * rng.random((30, 4))


@pytest.mark.parametrize("metric", [name for name in UNSIGNED if name not in BOOLEAN])
@pytest.mark.parametrize("value, cause", [(np.nan, "a missing"), (np.inf, "an infinite")])
def test_bad_value_under_every_metric(X, metric, value, cause):
    X = X[:, :2] if metric == "haversine" else X
    X[17, 1] = value
    is_skipped = metric == "gower" or metric.startswith("nan_")
    if metric == "hamming" or (is_skipped and np.isnan(value)):
        assert_taken(X, metric=metric)
    elif metric in ("gower", "haversine") and np.isinf(value):  # their readers may refuse it first
        with pytest.raises(ValueError, match=r"infinite|radian"):
            linkage(X, metric=metric)
    else:
        assert_refused(X, f"row 17 has {cause} value.* in column 1; drop", metric=metric)
        assert_taken(np.delete(X, 17, axis=0), metric=metric)


def test_the_metric_that_is_offered_for_missing_values(X):
    X[17, 1] = np.nan
    assert_refused(X, "row 17 .* pass metric='nan_euclidean'")
    assert_taken(X, metric="nan_euclidean")
    with pytest.raises(ValueError, match=r"row 17 .* pass pdist\(rows, 'nan_euclidean'\)"):
        linkage(X, "ward")
    assert np.isfinite(linkage(pdist(X, "nan_euclidean"), "ward")).all()


def test_columns_keep_their_numbers(X):
    X[:, 0] = X[17, 2] = np.nan
    assert_refused(X, "row 17 .* in column 2; drop .* impute the missing values$", w=[0, 1, 1, 1])
    assert_refused(pd.DataFrame(X, columns=[*"abcd"]), "row 17 .* in column 2", w=[0, 1, 1, 1])


def test_very_wide_sparse_rows():
    S = sp.csr_array(([1, 2, np.inf, 4], [5, 6, 2**40 - 1, 5], range(5)), shape=(4, 2**40))
    assert_refused(S, f"row 2 has an infinite value in column {2**40 - 1}")


@pytest.mark.parametrize(
    "metric, row, cause",
    [
        ("cosine", 0, "row 17 is all zeros"),
        ("jensenshannon", 0, "row 17 is all zeros"),
        ("jensenshannon", [1, 1, -1, 1], "row 17 has a negative value in column 2"),
        ("correlation", 0, "row 17 is constant"),
        ("correlation", 0.1, "row 17 is constant"),
        ("nan_euclidean", np.nan, "every value of row 17 is missing"),
        ("gower", np.nan, "every value of row 17 is missing"),
    ],
)
def test_row_without_distances(X, metric, row, cause):
    X[17] = row
    assert_refused(X, cause, metric=metric)
    assert_taken(np.delete(X, 17, axis=0), metric=metric)


def test_row_that_is_zero_where_it_counts(X):
    X[17, 1:] = 0
    assert_refused(X, "row 17 is all zeros in the columns whose", metric="cos", w=[0, 1, 2, 3])


@pytest.mark.parametrize(
    "metric, rows, cause",
    [
        ("nan_euclidean", [[1, np.nan], [np.nan, 1]], "rows 4 and 17 have no column in which"),
        ("gower", [[1, np.nan], [np.nan, 1]], "rows 4 and 17 have no column in which"),
        ("braycurtis", 0, "rows 4 and 17 are both all zeros"),
        ("braycurtis", [[1, 2], [-1, -2]], "the values of rows 4 and 17 cancel"),
        ("dice", 0, "rows 4 and 17 are both all zeros"),
        ("sokalsneath", 0, "rows 4 and 17 are both all zeros"),
        ("cityblock", [[1e308], [-1e308]], "the distance between rows 4 and 17 overflows float64"),
    ],
)
def test_pair_without_a_distance(metric, rows, cause):
    X = np.ones((30, 1 if metric == "cityblock" else 2))
    X[[4, 17]] = rows
    assert_refused(X, cause, metric=metric)
    assert_taken(np.delete(X, 17, axis=0)[: 5 if metric == "cityblock" else None], metric=metric)


@pytest.mark.parametrize(
    "metric, row, cause",
    [
        ("euclidean", [1, 1, 1e50, 1], "row 17 has a value too large .*32 in column 2.*float64"),
        ("sqeuclidean", 1e30, r"the distance .* \d+ and \d+ overflows float32.*float64"),
        ("cosine", 1e-60, "row 17 is all zeros once it is rounded to float32.*wider dtype"),
    ],
)
def test_float32_is_too_narrow(X, metric, row, cause):
    X[17] = row
    assert_refused(X, cause, metric=metric, dtype="f4")
    assert_taken(X, metric=metric, dtype="f8")


def test_parameters_at_fault(X):
    assert_refused(X, "V holds NaN", metric="seuclidean", V=[1, np.nan, 1, 1])
    assert_refused(X, "VI is not finite", metric="mahalanobis", VI=np.full((4, 4), np.nan))
    assert_refused(X, ".* VI is not positive", metric="mahalanobis", VI=-np.eye(4))
    assert_refused(X, "cosine is undefined without columns", metric="cosine", w=np.zeros(4))


def test_function(X):
    X[17, 1] = np.nan
    cause = (
        "the distance between .* according to the metric function, and row 17 has a missing value"
    )
    assert_refused(X, cause, metric=lambda u, v: abs(u - v).sum())


@pytest.mark.parametrize(
    "metric, value, fault",
    [
        ("haversine", np.nan, "has a missing value"),
        ("euclidean", np.inf, "has an infinite value"),
        ("cosine", 0, "is all zeros"),
        ("mahalanobis", np.nan, "has a missing value"),
    ],
)
@pytest.mark.parametrize("row", [0, 1000])
def test_a_bad_row_is_refused_before_the_work(rng, monkeypatch, row, metric, value, fault):
    for name in "hierarchy.span_rows", "hierarchy.merge_rows_by_matrix", "silhouette.Feed":
        monkeypatch.setattr(f"mathops._cluster.{name}", None)
    X = rng.random((FEWEST_CHECKED_ROWS, 2))
    X[row] = value
    for call in (
        lambda: hdbscan(X, metric=metric),
        lambda: linkage(X, "average", metric),
        lambda: silhouette_samples(X, np.arange(len(X)) % 2, metric=metric),
    ):
        with pytest.raises(ValueError, match=f"row {row} {fault}"):
            call()


def test_a_row_whose_only_nan_distance_is_from_itself_is_taken(rng):
    X = rng.random((FEWEST_CHECKED_ROWS, 40)) < 0.5
    X[0] = False
    assert linkage(X, metric="dice")[-1, 2] == 1
