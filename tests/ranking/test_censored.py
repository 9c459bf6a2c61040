"""Censored pairs, and times as labels and query ids, against a comparison of all pairs."""

import datetime
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from ranking.test_ranking import counts

from mathops import positive_negative_pair


def harrell(score, time, event, weight=None):
    ends_first = (time[:, None] < time) | ((time[:, None] == time) & ~event)
    i, j = np.nonzero(event[:, None] & ends_first)
    amounts = np.ones(len(i), int) if weight is None else (weight[i] + weight[j]) / 2
    kinds = score[i] < score[j], score[i] > score[j], score[i] == score[j]
    return tuple(amounts[kind].sum() for kind in kinds)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("scores", "times"), [(3, 2), (10**9, 9), (5, 10**9)])
def test_queries_of_every_size(scores, times, is_weighted, target, rng):
    sizes = [*range(1, 19), 160, 161, 320, 321, 512, 513, 700]
    query = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    score, time = rng.integers(0, scores, len(query)), rng.integers(0, times, len(query)) / 4
    event = rng.random(len(query)) < np.array([0.6, 0, 1, 0.2])[query % 4]
    weight = rng.integers(-3, 9, len(query)) / 8 if is_weighted else None
    right = [
        harrell(score[rows], time[rows], event[rows], None if weight is None else weight[rows])
        for rows in (query == number for number in range(len(sizes)))
    ]
    options = {"weight": weight, "event": event}
    found = positive_negative_pair(score, time, query, per_query=True, **options)
    assert_array_equal(counts(found), np.transpose(right), strict=True)
    assert counts(positive_negative_pair(score, time, query, **options)) == tuple(np.sum(right, 0))


@pytest.mark.parametrize("workers", [1, 5])
@pytest.mark.parametrize(("scores", "times"), [(1, 3), (3, 1), (100, 7), (7, 100)])
def test_ties_that_span_blocks(scores, times, workers, eager_threads, rng):
    score, time, event = rng.integers(0, [[scores], [times], [2]], (3, 50_000))
    (cell_score, cell_time, is_event), members = np.unique(
        [score, time, event], axis=1, return_counts=True
    )
    ends_first = (cell_time[:, None] < cell_time) | ((cell_time[:, None] == cell_time) > is_event)
    i, j = np.nonzero(is_event[:, None] & ends_first)
    signs = np.sign(cell_score[j] - cell_score[i])
    right = tuple((members[i] * members[j])[signs == sign].sum() for sign in (1, -1, 0))
    assert counts(positive_negative_pair(score, time, event=event, workers=workers)) == right


def test_dask(rng):
    da, lazy = pytest.importorskip("dask.array"), pytest.importorskip("mathops.dask")
    score, time, query, event = rng.integers(0, [[9], [9], [7], [2]], (4, 300))
    *columns, flags = (da.from_array(x, 70) for x in (score, time, query, event == 1))
    found = lazy.positive_negative_pair(*columns, event=flags).compute()
    assert found == positive_negative_pair(score, time, query, event=event)


def test_without_censoring_nothing_changes(rng):
    score, time = rng.integers(0, 500, (2, 9000))
    plain = positive_negative_pair(score, time)
    assert positive_negative_pair(score, time, event=np.ones(9000)) == plain
    assert counts(positive_negative_pair([], [], event=[])) == (0, 0, 0)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"event": [1, 0]}, ValueError, "event must have shape"),
        ({"event": [1, 2, 1]}, ValueError, "event must hold booleans.*2 in row 1"),
        ({"event": pd.array([True, None, False])}, ValueError, "event is NaN in row 1"),
        ({"event": ["dead", "alive", "dead"]}, TypeError, "event must hold real numbers"),
        ({"event": [1, 1, 1], "device": "cuda"}, ValueError, "event has no GPU path"),
        ({"label": pd.to_timedelta([1, None, 2], "D")}, ValueError, "label is NaN in row 1"),
        ({"label": [datetime.date.min, 1, 2]}, TypeError, "label must hold values with an order"),
        ({"query_id": pl.Series(["a", "b", None])}, ValueError, "query_id is NaN in row 2"),
        ({"query_id": pl.Series(["a", "b"])}, ValueError, "query_id must have shape"),
        ({"query_id": pd.Categorical([1, 2.5, 1])}, TypeError, "got 2.5 in row 1"),
        ({"query_id": np.array([1, "NaT", 1], "M8[D]")}, ValueError, "query_id is NaN in row 1"),
        ({"query_id": np.array([1, 1, 0.5], object)}, TypeError, "got 0.5 in row 2"),
    ],
)
def test_errors_name_the_cause(options, error, message):
    with pytest.raises(error, match=message):
        positive_negative_pair(**{"score": [1, 2, 3], "label": [1, 2, 3]} | options)


ORDERED = {
    "dates": lambda x: x.astype(">M8[D]"),
    "nanoseconds": lambda x: (2**60 + x).astype("m8[ns]"),
    "date objects": lambda x: x.astype("M8[D]").tolist(),
    "zoned": lambda x: pd.Series(pd.to_datetime(x, utc=True)).dt.tz_convert("Asia/Tokyo"),
    "pandas array": lambda x: pd.array(x.astype("M8[s]")),
    "polars durations": lambda x: pl.Series(x.astype("m8[ms]")),
    "uuids": lambda x: [uuid.UUID(int=i) for i in x.tolist()],
    "whole floats": lambda x: x.astype(float).astype(object),
    "large integers": lambda x: [2**64 + i for i in x.tolist()],
}
TEXT = {
    "arrow": lambda x: pa.array(x.astype(str)),
    "polars": lambda x: pl.Series(x.astype(str)),
    "categories": lambda x: pd.Categorical(x.astype(str), [*"43210"]),
}


@pytest.mark.parametrize("form", ORDERED)
def test_kinds_of_label(form, rng):
    score, label, event = rng.integers(0, [[9], [9], [2]], (3, 60))
    found = positive_negative_pair(score, ORDERED[form](label), event=event)
    assert counts(found) == harrell(score, label, event == 1)


@pytest.mark.parametrize("form", ORDERED | TEXT)
def test_kinds_of_query_id(form, rng):
    score, label, query = rng.integers(0, 5, (3, 60))
    make = (ORDERED | TEXT)[form]
    found = positive_negative_pair(score, label, make(query), per_query=True)
    right = positive_negative_pair(score, label, query, per_query=True)
    assert_array_equal(counts(found), counts(right))
    assert_array_equal(found.query_id, np.asarray(make(np.arange(5))))
    assert_array_equal(counts(found + found), counts(right + right))
