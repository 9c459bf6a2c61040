"""What Gower's distance makes of ordered categories, stray text, empty and constant columns."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import reference
from entry_points import ALL, TRANSFORMER, TWO_SETS, each
from numpy.testing import assert_allclose, assert_array_equal

from mathops import NeighborIndex, cdist, kneighbors, pdist, rowdist

LEVELS = ["low", "mid", "unused", "high"]
SIZES, RANKS = ["high", "low", None, "mid"], np.array([3, 0, np.nan, 1])
X = [0.5, 2, 3, 7]


def ordered(values, levels=LEVELS):
    return pd.Categorical(values, levels, ordered=True)


def arrow_ordered():
    return pa.DictionaryArray.from_arrays(pa.array([3, 0, None, 1]), LEVELS, ordered=True)


ORDERED = {
    "pandas": lambda: pd.DataFrame({"x": X, "size": ordered(SIZES)}),
    "numbers": lambda: pd.DataFrame({"x": X, "size": ordered([5, 30, None, 1], [30, 1, 2, 5])}),
    "polars": lambda: pl.DataFrame(
        {"x": pl.Series(X, strict=False), "size": pl.Series(SIZES, dtype=pl.Enum(LEVELS))}
    ),
    "arrow": lambda: pa.table({"x": X, "size": arrow_ordered()}),
    "pandas arrow": lambda: pd.DataFrame(
        {"x": X, "size": pd.arrays.ArrowExtensionArray(arrow_ordered())}
    ),
}


@each(ALL | TRANSFORMER)
def test_ordered_categories_are_ranks(call):
    numbers = np.c_[X, RANKS]
    for make in ORDERED.values():
        assert_allclose(
            call(make(), make(), metric="gower"), call(numbers, numbers, metric="gower")
        )
    table = ORDERED["pandas"]()
    named = call(table, table, metric="gower", categorical=["size"])
    assert_allclose(named, call(numbers, numbers, metric="gower", categorical=[False, True]))


@each(TWO_SETS)
def test_other_rows_get_their_ranks_by_value(call):
    table, right = (
        ORDERED["polars"](),
        call(np.c_[X, [2, 0, 3, 0]], np.c_[X, RANKS], metric="gower"),
    )
    sizes = ["unused", "low", "high", "low"]
    for column in sizes, ordered(sizes, ["low", "unused", "high"]), pd.Categorical(sizes):
        assert_allclose(call(pd.DataFrame({"x": X, "size": column}), table, metric="gower"), right)
    for column, message in [
        (["low", "huge"] * 2, "column 'size' of XA has 'huge', which has no rank"),
        (ordered(sizes, LEVELS[::-1]), "column 'size' of XA has its categories in another order"),
    ]:
        with pytest.raises(ValueError, match=message):
            call(pd.DataFrame({"x": X, "size": column}), table, metric="gower")


def test_a_stored_index_keeps_its_levels():
    index = pickle.loads(pickle.dumps(NeighborIndex(ORDERED["arrow"](), "gower")))
    distances, indices = index.kneighbors([[0.5, "unused"]], k=1)
    assert (distances, indices) == (pytest.approx(1 / 6), 0)


@each(ALL | TRANSFORMER)
def test_numbers_read_as_text(call):
    table = pd.DataFrame({"x": X, "kg": ["60.5", "#DIV/0!", None, "61"]})
    with pytest.raises(ValueError, match=r"column 'kg' of .*'#DIV/0!'.*name it in categorical"):
        call(table, table, metric="gower")
    codes = table.assign(kg=["a", "b", None, "c"])
    right = call(codes, codes, metric="gower")
    assert_array_equal(call(table, table, metric="gower", categorical=["kg"]), right)
    table = table.astype({"kg": "category"})
    assert_array_equal(call(table, table, metric="gower"), right)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "cells, fault",
    [
        (["300", "1,450", "12,345,678.5"], "1,450"),
        (["60,5", "1.061,5", "1 100"], "60,5"),
        (["-1e-3", " .5", "?"], "?"),
        (["7", "7", "7", "n/a", "-"], "n/a"),
        (["01067", "8001"], "01067"),
        (["1", "2", "a", "b", None], None),
        (["1.2.3", "2020-01-02", "10.0.0.1", "nan"], None),
    ],
)
def test_which_text_is_numbers(kind, cells, fault):
    table = kind({"kg": cells, "x": [1] * len(cells)})
    assert pdist(table, "gower", w=[0, 1]).max() == 0
    if fault is None:
        assert pdist(table, "gower")[0] == 0.5
    else:
        with pytest.raises(ValueError, match="column 'kg'") as caught:
            pdist(table, "gower")
        assert repr(fault) in str(caught.value)


def test_one_query_may_have_a_code_that_is_a_number():
    table, query = pd.DataFrame({"seat": ["A1", "B2", "12"]}), pd.DataFrame({"seat": ["12"] * 9})
    assert (kneighbors(query, table, k=1, metric="gower")[1] == 2).all()
    assert (NeighborIndex(table, "gower").kneighbors(query, k=1)[1] == 2).all()


@each(TWO_SETS)
@pytest.mark.parametrize("other", [[1067, 8001], pd.to_datetime(["2020-01-01"] * 2), [True, False]])
def test_a_column_of_two_types(call, other):
    text, other = pd.DataFrame({"code": ["a", "b"]}), pd.DataFrame({"code": other})
    for sets in (text, other), (other, text):
        for options in {}, {"categorical": ["code"]}:
            with pytest.raises((TypeError, ValueError), match="column 'code'"):
                call(*sets, metric="gower", **options)


@each(TWO_SETS)
@pytest.mark.parametrize("empty_type", [pl.Null, pl.String, pl.Float64, pl.Datetime])
def test_a_column_without_values_matches_any_type(call, empty_type):
    empty = pl.DataFrame({"x": [1.0, 4], "y": pl.Series([None, None], dtype=empty_type)})
    for values in ["a", "b"], [2.5, 9], ordered(["low", "mid"]):
        full = pd.DataFrame({"x": [0.0, 3], "y": values})
        found = call(empty, full, metric="gower"), call(full, empty, metric="gower")
        a, b = [[1], [4]], [[0], [3]]
        assert_allclose(found, (call(a, b, metric="gower"), call(b, a, metric="gower")))


@pytest.mark.parametrize("has_subnormal", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_change_in_a_column_of_range_0_adds_1(target, fast_forms, rng, dtype, has_subnormal):
    info = np.finfo(dtype)
    values = [0, 1, 1 + info.eps, 1e-20, info.max, -info.max] + [
        info.smallest_subnormal
    ] * has_subnormal
    rows, ranges = rng.choice(np.array(values, dtype), (40, 19)), np.zeros(19)
    right = (rows[:, np.newaxis] != rows).mean(axis=-1)
    reference.assert_accurate(cdist(rows, rows, "gower", ranges=ranges), right)
    reference.assert_accurate(rowdist(rows[:, np.newaxis], rows, "gower", ranges=ranges), right)
    rows = rows.clip(0, 2)
    right = (rows[:, np.newaxis] != rows).mean(axis=-1)
    reference.assert_accurate(cdist(rows, rows, "gower", ranges=ranges), right)
    assert ("direct of finite_gower" in fast_forms) != has_subnormal


def test_a_query_that_differs_in_a_constant_column():
    rows, query = [[5.0, 0], [5, 1]], [[5.001, 0]]
    assert NeighborIndex(rows, "gower").kneighbors(query, k=1)[0] == 0.5
    assert kneighbors(query, rows, k=1, metric="gower")[0] == 0.5


@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_no_step_overflows_before_the_mean(target, fast_forms, rng, dtype, has_gaps):
    largest = float(np.finfo(dtype).max)
    small = rng.uniform(-1, 1, (30, 21)).astype(dtype)
    small[rng.random(small.shape) < 0.1 * has_gaps] = np.nan
    scale = 2.0 ** (np.finfo(dtype).maxexp - 1)
    for rows, ranges in (small * 1.99, 4), (small.clip(0), 1), (small * 1.99, largest / 4):
        rows, options = rows.astype(dtype), {"ranges": np.full(21, ranges), "w": 1 + np.arange(21)}
        right = reference.pdist(rows, "gower", **options | {"ranges": np.ones(21)}) * (
            scale / ranges
        )
        reference.assert_accurate(pdist(rows * scale, "gower", **options), right)
