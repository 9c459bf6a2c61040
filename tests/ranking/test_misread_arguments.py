"""Arguments that are easily meant in another way, in memory and through Dask."""

import dask
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from ranking.test_ranking import counts, double_loop

import mathops
import mathops.dask

ORDER = ["poor", "fair", "good", "best"]
PAIRS = {
    "memory": mathops.positive_negative_pair,
    "dask": lambda *args, **options: dask.compute(
        mathops.dask.positive_negative_pair(*args, **options), scheduler="sync"
    )[0],
}


@pytest.fixture(params=PAIRS.values(), ids=PAIRS)
def pairs(request):
    return request.param


def ordered_chunk(grades, order):
    codes = pa.array([None if grade is None else order.index(grade) for grade in grades], pa.int8())
    return pa.DictionaryArray.from_arrays(codes, order, ordered=True)


def in_chunks(grades):
    """Each chunk lists only the grades that it uses, but one has them all, and a null."""
    used = [grade for grade in ORDER if grade in grades[:2]]
    return pa.chunked_array(
        [ordered_chunk(grades[:2], used), ordered_chunk(grades[2:], [None, *ORDER])]
    )


GRADES = {
    "pandas": lambda grades: pd.Categorical(grades, ORDER, ordered=True),
    "pandas, frame": lambda grades: pd.DataFrame({"grade": GRADES["pandas"](grades)}),
    "pandas, numbers": lambda grades: pd.Series(
        GRADES["pandas"](grades).rename_categories([4, 1, 3, 2])
    ),
    "pandas, arrow": lambda grades: pd.Series(pd.arrays.ArrowExtensionArray(in_chunks(grades))),
    "polars": lambda grades: pl.Series(grades, dtype=pl.Enum(ORDER)),
    "arrow": lambda grades: ordered_chunk(grades, ORDER),
    "arrow, chunks": in_chunks,
}


@pytest.mark.parametrize("form", GRADES.values(), ids=GRADES)
def test_grades_have_their_declared_order(pairs, form, rng):
    numbers, ranks = rng.integers(0, 9, 30), rng.integers(0, 4, 30)
    grades = [ORDER[rank] for rank in ranks]
    assert counts(pairs(numbers, form(grades))) == double_loop(numbers, ranks)
    assert counts(pairs(form(grades), numbers)) == double_loop(ranks, numbers)
    with pytest.raises(ValueError, match="label is NaN in row 29"):
        pairs(numbers, form([*grades[:-1], None]))


def test_grades_without_one_order(pairs):
    with pytest.raises(TypeError, match=r"text 'poor'.*ordered categorical"):
        pairs([1, 2, 3, 4], pd.Categorical(ORDER))
    for other in ORDER[::-1], ["poor", "bad"]:
        chunks = [ordered_chunk(["poor"], order) for order in (ORDER, other)]
        with pytest.raises(ValueError, match="different orders"):
            pairs([1, 2], pa.chunked_array(chunks))


def test_grades_in_a_dask_column():
    dd = pytest.importorskip("dask.dataframe")
    label = dd.from_pandas(pd.Series(GRADES["pandas"](ORDER)), npartitions=2)
    with pytest.raises(TypeError, match=r"label\.cat\.codes\.to_dask_array\(lengths=True\)"):
        PAIRS["dask"]([1, 2, 3, 4], label)
    assert PAIRS["dask"]([1, 2, 3, 4], label.cat.codes.to_dask_array(lengths=True)).positive == 6


@pytest.mark.parametrize("form", [list, np.array, pd.DataFrame, pl.Series])
def test_several_scores_need_a_column(pairs, form):
    chances, label = form([[0.9, 0.1], [0.8, 0.2], [0.3, 0.7]]), [0, 0, 1]
    with pytest.raises(ValueError, match="2 columns, so pass column="):
        pairs(chances, label)
    assert pairs(chances, label, column=1).concordance == 1
    assert pairs(form([[0.1], [0.2], [0.7]]), label).concordance == 1


@pytest.mark.parametrize(
    "form",
    [
        list,
        lambda flags: np.array(flags)[:, None],
        lambda flags: np.array(flags, object),
        lambda flags: pd.Series(flags, dtype="boolean"),
        pd.Categorical,
        pl.Series,
        pa.array,
    ],
)
def test_events_in_the_place_of_the_queries(pairs, form):
    score, days, flags = [2, 1, 3, 4], [10, 20, 30, 40], form([True, False, True, False])
    with pytest.raises(ValueError, match="event="):
        pairs(score, days, flags)
    assert counts(pairs(score, days, event=flags)) == (3, 1, 0)
    assert counts(pairs(score, days, flags, event=[1] * 4)) == (2, 0, 0)


def test_far_dates_as_ids_of_two_batches():
    far, fine = np.array(["9999-12-31"], "M8[s]"), np.array([1], "M8[ns]")
    first, second = (PAIRS["memory"]([1], [1], ids, per_query=True) for ids in (far, fine))
    with pytest.raises(ValueError, match=r"query_id holds times in the units.*astype"):
        first + second
