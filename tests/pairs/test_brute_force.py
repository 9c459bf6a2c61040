"""Brute force and the searches' consumers: the triangle, the margins, sections and memory."""

import itertools
from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp
from memory import peak_bytes
from numpy.testing import assert_array_equal
from reference import HARD_KINDS, hard_rows, params_for, rows_for
from search_checks import check_sample, check_search, paired_matrix, read_search

from mathops import cdist, kneighbors, radius_neighbors
from mathops._distance.cpu import tuning
from mathops._distance.cpu.store import make_source
from mathops._distance.metrics import METRICS
from mathops._distance.reading import read_pairs
from mathops._neighbors.cpu import nearest, sorting
from mathops._pairs.brute import producer
from mathops._pairs.brute.margins import margin_of, margin_of_blocks
from mathops._pairs.brute.ties import are_tied
from mathops._pairs.survey import Survey


@pytest.fixture
def runs(only, monkeypatch):
    """Use brute force, and record each run as (is_triangle, is_shuffled)."""
    seen, offer_blocks = [], producer.offer_blocks

    def record(source, margin, consumer, is_triangle, numbers, report):
        seen.append((is_triangle, numbers is not None))
        offer_blocks(source, margin, consumer, is_triangle, numbers, report)

    only("brute force")
    monkeypatch.setattr(producer, "offer_blocks", record)
    return seen


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", METRICS)
def test_one_triangle_serves_every_metric(target, runs, fast_forms, eager_threads, metric, dtype):
    rng = np.random.default_rng(1)
    X = rows_for(metric, rng, 700, 17, dtype)
    X[100:130] = X[rng.integers(0, 3, 30)]
    X[7, 0], X[9] = np.nan if not METRICS[metric].is_boolean else 0.5, 0
    check_sample(None, X, 1, rng, metric=metric, workers=3, **params_for(metric, rng, X.shape[1]))
    # Under these metrics all rows tie for the row of zeros, which is then searched again alone.
    again = [(False, False)] * (metric in ("braycurtis", "negative_dot"))
    assert runs == [(True, False), *again, (True, False)]


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("workers", [1, 5])
def test_a_triangle_of_many_tasks(runs, eager_threads, rng, storage, workers):
    X = rng.integers(0, 3, (2300, 30)) * (rng.random((2300, 30)) < 0.3)
    squares = (X * X).sum(1)[:, None] + (X * X).sum(1) - 2.0 * X @ X.T
    check_search(storage(X), None, 2, squares, metric="sqeuclidean", workers=workers)
    assert runs == [(True, False)] * 2


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", HARD_KINDS)
def test_the_margin_covers_the_scorer(fast_forms, rng, kind, dtype):
    X = hard_rows(kind, rng, 40, 33, dtype)
    singular = rng.standard_normal((33, 20))
    cases = [(name, params_for(name, rng, 33)) for name in METRICS if METRICS[name].columns is None]
    cases += [("minkowski", {"p": p}) for p in (0.1, -2, 40)]
    cases += [("mahalanobis", {"VI": singular @ singular.T})]
    for metric, params in cases:
        rows = np.abs(X) if metric == "jensenshannon" else X
        margin = margin_of(read_pairs("matrix", {"X": rows}, metric, params, None, None))
        if margin is None:
            assert metric in ("dice", "negative_dot")
            continue
        rough = cdist(rows, rows, metric, **params).astype(float)
        scores = paired_matrix(rows, rows, metric=metric, **params)
        assert_array_equal(np.isfinite(rough), np.isfinite(scores))
        rough, scores = rough[np.isfinite(rough)], scores[np.isfinite(rough)]
        allowed = margin.relative * rough + margin.of_root * np.sqrt(rough) + margin.absolute
        assert (np.abs(rough - scores) <= allowed).all(), (metric, params)


def nearly_parallel(kind, rng, width, dtype):
    X = rng.standard_normal((48, width))
    if kind == "one huge column":
        X[:, 1] *= 10.0 ** rng.uniform(3, 12, len(X))
    elif kind == "small whole":
        X = rng.integers(1, 4, width) * rng.integers(1, 200, (len(X), 1)) + (X > 2)
        X = np.vstack([X, rng.random(width)])
    else:
        X = X[rng.integers(3, size=len(X))] + X * 10.0 ** rng.uniform(-17, 0, (len(X), 1))
    if kind == "any length":
        X *= 10.0 ** rng.uniform(-30, 30, (len(X), 1))
        X[0] = 0
    return X.astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("most_redone", [-1, 1])  # the direct form, and the dot form
@pytest.mark.parametrize("kind", ["copies", "any length", "one huge column", "small whole"])
def test_angles_have_a_relative_margin(
    target, monkeypatch, fast_forms, rng, kind, most_redone, dtype
):
    monkeypatch.setattr(tuning, "MOST_REDONE", most_redone)
    for width, metric, is_weighted in itertools.product(
        [5, 17, 300], ["cosine", "correlation"], [False, True]
    ):
        X = nearly_parallel(kind, rng, width, dtype)
        params = {"w": rng.random(width)} if is_weighted else {}
        pairs = read_pairs("matrix", {"XA": X, "XB": X}, metric, params, None, None)
        margin = margin_of_blocks(pairs, make_source(pairs, None))
        assert not margin.of_root or kind == "small whole"
        rough = cdist(X, X, metric, **params).astype(float)
        gaps = np.abs(rough - paired_matrix(X, X, metric=metric, **params))
        assert ((gaps <= margin.at(rough)) == np.isfinite(rough)).all(), (width, metric, params)


@pytest.mark.parametrize("is_one_set", [False, True])
@pytest.mark.parametrize("way", ["brute force", "screen"])
def test_outliers_are_given_up_and_searched_by_scores(
    only, monkeypatch, eager_threads, rng, way, is_one_set
):
    """To float32, all other rows are equally far from one."""
    only(way)
    again, search_again = [], nearest._search_again
    monkeypatch.setattr(nearest, "_search_again", lambda *x: again.extend(x[1]) or search_again(*x))
    X = rng.standard_normal((600, 20), np.float32)
    X[[0, 177, 599]] *= 1e9
    X[1] = X[0] if not is_one_set else X[1]
    check_search(X, None if is_one_set else X[2:-1], 5, workers=3)
    assert {0, 599} <= set(again) <= {0, 1, 177, 599}


@pytest.mark.parametrize("outlier_count", [1, 7, 9])
def test_only_a_majority_of_outliers_makes_a_search_look_tied(rng, outlier_count):
    queries = rng.standard_normal((16, 40), np.float32)  # the survey takes them all
    queries[:outlier_count] *= 1e9
    search = read_search(queries, rng.standard_normal((2000, 40), np.float32))
    assert are_tied(Survey(search, 5), margin_of(search.pairs)) == (outlier_count > 8)


@pytest.mark.parametrize("workers", [1, 5])
@pytest.mark.parametrize("is_one_set", [False, True])
def test_a_dense_graph_of_wide_rows(runs, eager_threads, rng, is_one_set, workers):
    """It is scored in several windows, and mirrored in several parts."""
    X = rng.random((200, 700))
    X[[0, 50, 199]] = np.nan
    check_search(X, None if is_one_set else X[::-1], 45, workers=workers)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock"])
def test_near_ties_are_settled_by_the_scorer(runs, fast_forms, rng, metric):
    """Shuffled copies of one row are all equally far from a constant one, but for rounding."""
    B = rng.permuted(np.tile(rng.random(40), (300, 1)), axis=1)
    A = np.ones(40) * rng.random((20, 1))
    scores = paired_matrix(A, B, metric=metric)
    assert (scores != cdist(A, B, metric)).any()
    check_search(A, B, 11, scores, metric=metric)


@pytest.mark.parametrize("is_one_set", [False, True])
def test_candidates_that_come_ever_nearer_are_shuffled(runs, rng, is_one_set):
    B = np.repeat(np.arange(1500.0, 0, -1), 3)[:, np.newaxis] * np.ones(9)
    queries = None if is_one_set else rng.random((2000, 9))
    check_sample(queries, B, 7, rng)
    assert runs[0] == (is_one_set, True)
    kneighbors(B if is_one_set else queries, rng.permutation(B), k=7)
    assert runs[-1] == (False, False)


def test_sections_of_the_queries(runs, small_sections, rng):
    check_search(rng.integers(0, 4, (300, 2)), None, 3)
    assert len(small_sections) > 2


def test_sections_of_a_sort(monkeypatch, chosen, rng):
    monkeypatch.setattr(sorting, "PAIRS_PER_SECTION", 1000)
    X = rng.integers(0, 4, (300, 2))
    check_search(X[:60], None, 3, metric=lambda u, v: 1 / abs(u - v + 0.25).sum())
    assert_array_equal(kneighbors(X, k=299)[0], np.sort(cdist(X, X))[:, 1:])
    assert chosen == []
    check_search(X.astype(np.longdouble), None, 3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("extra", [0, 1])
def test_a_large_k_sorts_short_rows_on_one_thread_each(monkeypatch, rng, extra, dtype):
    spy = mock.Mock(wraps=sorting.sort_rows)
    monkeypatch.setattr(sorting, "sort_rows", spy)
    count = sorting.LONGEST_SORTED_ROW + extra
    A, B = dtype([[1], [-2], [np.nan]]), rng.integers(-999, 999, (count, 1)).astype(dtype)
    B[::3] = np.nan
    matrix = -A * B.T
    for k in count // 2, count:
        order = np.argsort(matrix, axis=1, kind="stable")[:, :k]
        expected = np.take_along_axis(matrix, order, axis=1)
        distances, indices = kneighbors(A, B, k=k, metric="negative_dot", workers=2)
        assert_array_equal(distances, expected)
        assert_array_equal(indices, np.where(np.isnan(expected), count, order))
    assert spy.called == (not extra)


@pytest.mark.parametrize("k", [0, 3, 299])
def test_progress_counts_every_pair(runs, progress_bars, rng, k):
    X = rng.random((300, 20))
    kneighbors(X, k=k, progress=True)
    radius_neighbors(X, radius=1, progress=True)
    radius_neighbors(X[:7], X, radius=1, progress=True)
    assert progress_bars == [(90_000, 90_000)] * 2 + [(2100, 2100)]


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "canberra"])
def test_few_queries_do_not_convert_all_candidates(monkeypatch, rng, metric):
    monkeypatch.setattr(sorting, "CONVERTED_VALUES", 2**14)
    B = rng.integers(0, 256, (4000, 256), np.uint8)
    assert peak_bytes(lambda: kneighbors(B[:2], B, k=5, metric=metric, workers=2)) < B.nbytes
    found = kneighbors(B[:2], B, k=5, metric=metric)
    assert_array_equal(found, kneighbors(B[:2], B.astype(float), k=5, metric=metric))
    graph = radius_neighbors(B[:1], B, radius=found[0][0, -1], metric=metric)
    assert_array_equal(graph.indices, np.sort(found[1][0]))
