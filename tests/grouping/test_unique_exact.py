"""`unique` merges no unequal values and changes none, in whatever layout they come."""

import collections
import datetime
import decimal
import enum
import tracemalloc
import uuid
import zoneinfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from astropy import units
from numpy import nan
from numpy.testing import assert_equal

import mathops.dask
from mathops import isclose, positive_negative_pair, unique
from mathops._grouping.ranks import label_codes

BIG = 2**60
# Each column holds two values that are easily merged, the smaller first, in this pattern.
PATTERN = [1, 0, None, 1, 0, None, 1]
INVERSE = [1, 0, 2, 1, 0, 2, 1]
TWICE_HALF_PAST_TWO = 1_635_640_200, 1_635_643_800  # in Oslo, on 2021-10-31

SCALARS = {
    "integers": (pa.int64(), BIG, BIG + 1),
    "text": (pa.string(), "a", "a\0"),
    "text views": (pa.string_view(), "a" * 20, "a" * 20 + "\0"),
    "bytes": (pa.binary(2), b"a\0", b"a\1"),
    "byte views": (pa.binary_view(), b"a", b"a\0"),
    "decimals": (pa.decimal128(30, 1), decimal.Decimal(BIG), decimal.Decimal(BIG + 1)),
    "nanoseconds": (pa.timestamp("ns"), 1, 2),
    "zoned nanoseconds": (pa.timestamp("ns", "Europe/Oslo"), 1, 2),
    "repeated hour": (pa.timestamp("ms", "Europe/Oslo"), *(1000 * s for s in TWICE_HALF_PAST_TWO)),
    "durations": (pa.duration("ns"), 1, 2),
    "dates": (pa.date32(), 2_932_895, 2_932_896),
    "times of day": (pa.time64("ns"), 1000, 2000),
}


def column_of(kind, *values):
    return pa.array([None if at is None else values[at] for at in PATTERN], kind)


def sliced(column):
    """Cut into chunks, of which one is empty and one has an offset."""
    return pa.chunked_array([column[:3], column[3:3], column[3:]])


def as_dictionaries(kind, *values):
    """The chunks have different dictionaries, and a null is in the one or in the other's index."""
    make = pa.DictionaryArray.from_arrays
    first = make(pa.array([0, 2, 1], pa.int8()), pa.array([values[1], None, values[0]], kind))
    return pa.chunked_array(
        [first, make(pa.array([1, 0, None, 1], pa.int8()), pa.array(values, kind))]
    )


def as_runs(*column):
    return sliced(pa.RunEndEncodedArray.from_arrays(range(1, 8), column_of(*column)))


LAYOUTS = {
    "arrow": lambda *column: sliced(column_of(*column)),
    "dictionaries": as_dictionaries,
    "runs": as_runs,
    "pandas": lambda *column: pd.Series(pd.arrays.ArrowExtensionArray(column_of(*column))),
    "polars": lambda *column: pl.from_arrow(column_of(*column)),
}


def beside_text(column):
    texts = ["x"] * len(column)
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return pa.table({"values": column, "text": texts})
    return (pd if isinstance(column, pd.Series) else pl).DataFrame(
        {"values": column, "text": texts}
    )


def check_groups(column):
    assert unique(column, return_inverse=True)[1].tolist() == INVERSE
    assert unique(beside_text(column), return_inverse=True, axis=0)[1].tolist() == INVERSE
    assert unique(column, return_counts=True, sorted=False)[1].tolist() == [3, 2, 2]
    assert label_codes(column, "labels", None)[0].tolist() == [0, 1, 2, 0, 1, 2, 0]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", SCALARS)
def test_scalars_in_every_layout(kind, layout):
    column = LAYOUTS[layout](*SCALARS[kind])
    check_groups(column)
    counts = mathops.dask.unique(column, return_counts=True)[1]
    assert counts.compute(scheduler="sync").tolist() == [2, 3, 2]
    assert positive_negative_pair([1, 2], [1, 2], column[:2]).positive == 0
    arrow_type, *values = SCALARS[kind]
    if not pa.types.is_temporal(arrow_type):
        assert unique(column).tolist()[:2] == values
        assert unique(beside_text(column), axis=0)[:2, 0].tolist() == values


NESTED = {
    "list": lambda kind, *values: (pa.list_(kind), *([values[0], x] for x in values)),
    "ragged list": lambda kind, *values: (pa.list_(kind), [], list(values)),
    "list with a null": lambda kind, *values: (
        pa.list_(kind),
        [values[1]] * 2,
        [values[1], None, None],
    ),
    "fixed list": lambda kind, *values: (pa.list_(kind, 1), *([x] for x in values)),
    "struct": lambda kind, *values: (
        pa.struct({"a": pa.float64(), "b": kind}),
        *({"a": 0.5, "b": x} for x in values),
    ),
    "struct in a list": lambda kind, *values: (
        pa.list_(pa.struct({"a": pa.list_(kind)})),
        *([{"a": [x]}] for x in values),
    ),
}


@pytest.mark.parametrize("layout", ["arrow", "pandas", "polars"])
@pytest.mark.parametrize("kind", ["integers", "text", "nanoseconds", "repeated hour"])
@pytest.mark.parametrize("nesting", NESTED)
def test_nested_cells_stay_whole(nesting, kind, layout):
    check_groups(LAYOUTS[layout](*NESTED[nesting](*SCALARS[kind])))


def test_the_form_of_nested_cells():
    for column in pl.Series, pa.array, pd.Series:
        assert unique(column([[2, 6], [1, 5], [2, 6]])).tolist() == [[1, 5], [2, 6]]
        assert unique(column([[2], [1, BIG + 1], [2]])).tolist() == [[1, BIG + 1], [2]]
    for vectors in [[2, 6], [1, 5], [2, 6]], [[2], [1, 5], [2]]:
        arrays = pd.Series(map(np.array, vectors))
        for x in arrays, pl.DataFrame({"vector": vectors}):
            assert unique(x, return_counts=True)[1].tolist() == [1, 2]
    structs = pl.Series([{"id": BIG + 1, "x": 0.5}, {"id": BIG, "x": 0.5}])
    assert unique(structs).tolist() == [[BIG, 0.5], [BIG + 1, 0.5]]
    assert unique(beside_text(structs), axis=0)[0].tolist() == [{"id": BIG, "x": 0.5}, "x"]
    with pytest.raises(TypeError, match=r"vectors or structs.*mathops\.unique"):
        mathops.dask.unique(structs)


def test_arrows_other_types():
    ids = [uuid.UUID(int=n) for n in (256, 257)]
    numbers = column_of(pa.int64(), BIG, BIG + 1)
    for column in [
        column_of(pa.list_view(pa.int64()), [BIG], [BIG + 1]),
        column_of(pa.large_list(pa.string_view()), [], ["a", None]),
        column_of(pa.map_(pa.string(), pa.int64()), [("a", BIG)], [("a", BIG + 1)]),
        column_of(pa.month_day_nano_interval(), (0, 0, 1), (0, 0, 2)),
        column_of(pa.uuid(), *(x.bytes for x in ids)),
        pa.ExtensionArray.from_storage(pa.opaque(pa.int64(), "id", "test"), numbers),
        pa.UnionArray.from_sparse(pa.array([0] * 7, pa.int8()), [numbers, pa.array([0.5] * 7)]),
    ]:
        check_groups(sliced(column))
    assert unique(pa.array([x.bytes for x in ids], pa.uuid())).tolist() == ids
    assert len(unique(pa.nulls(3))) == 1
    assert len(unique(pa.chunked_array([], pa.dictionary(pa.int8(), pa.string())))) == 0
    assert unique(pc.run_end_encode(pa.array([7, 7, 8, 8, 9]))[1:4]).tolist() == [7, 8]


def test_dictionaries_that_outgrow_their_index():
    kind = pa.dictionary(pa.int8(), pa.string())
    texts = [[f"{letter}{n:02}" for n in range(100)] for letter in "bab"]
    values, counts = unique(
        pa.chunked_array([pa.array(x, kind) for x in texts]), return_counts=True
    )
    assert (values.tolist(), counts.tolist()) == (texts[1] + texts[0], [1] * 100 + [2] * 100)


@pytest.mark.parametrize("dtype", [pl.Int128, pl.Object])
def test_polars_own_types(dtype):
    column = pl.Series([None if at is None else 2**100 + at for at in PATTERN], dtype=dtype)
    check_groups(column)
    assert unique(column[:2].to_frame()).tolist() == [2**100, 2**100 + 1]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_times_of_day_with_nanoseconds(layout):
    column = LAYOUTS[layout](pa.time64("ns"), 1, 2)
    for x in column, beside_text(column):
        with pytest.raises(ValueError, match=r"nanoseconds.*int64"):
            unique(x, axis=0)
    if layout in ("arrow", "pandas", "polars"):
        cure = column.astype if layout == "pandas" else column.cast
        check_groups(
            cure({"arrow": "int64", "pandas": "int64[pyarrow]", "polars": pl.Int64}[layout])
        )


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_times_in_rows_keep_their_values(frame):
    far, fine = np.array(["9999-12-31"], "M8[ms]"), np.array([1], "M8[ns]")
    until, seen = unique(frame({"until": far, "seen": fine}), axis=0)[0]
    assert (until, pd.Timestamp(seen).value) == (datetime.datetime(9999, 12, 31), 1)
    assert unique(frame({"until": far - far, "seen": fine - fine})).dtype == "m8[ns]"

    oslo = zoneinfo.ZoneInfo("Europe/Oslo")
    instants = [datetime.datetime.fromtimestamp(s, datetime.UTC) for s in TWICE_HALF_PAST_TWO]
    naive = [time.replace(tzinfo=None) for time in instants]
    table = pa.table({"zoned": pa.array(instants, pa.timestamp("us", oslo.key)), "naive": naive})
    table = table.to_pandas() if frame is pd.DataFrame else frame(table)
    zoned = unique(table, axis=0)[:, 0]
    assert [(time.hour, time.timestamp()) for time in zoned] == [
        (2, s) for s in TWICE_HALF_PAST_TWO
    ]
    assert len(unique(table, sorted=False)) == 4


def test_years_that_python_lacks():
    days = np.array(["12000-01-02", "12000-01-01"], "M8[ms]")
    for column in pl.Series(days), pa.array(days), pa.array(days).cast(pa.timestamp("ms", "UTC")):
        assert unique(beside_text(column), axis=0)[:, 0].tolist() == sorted(days)


class Colour(str, enum.Enum):  # noqa: UP042, since NumPy spells this kind by its name
    RED = "r"
    ROSE = "o"


@pytest.mark.parametrize("sequence", [list, tuple, collections.deque])
@pytest.mark.parametrize(
    "items",
    [
        ["a", "a\0"],
        [b"\7\0", b"\7"],
        [1, "1"],
        ["a", b"a"],
        [True, "True"],
        list(Colour),
        [BIG + 1, BIG, 1j],
        [np.timedelta64(1, "ns"), 2],
        [np.datetime64(1, "D"), "1970-01-02"],
    ],
    ids=repr,
)
def test_lists(items, sequence):
    for x in sequence(items * 2), [sequence(items)] * 2:
        values = unique(x, sorted=False)
        assert [(type(x), x) for x in values] == [(type(x), x) for x in items]


def test_lists_of_arrays_and_single_texts():
    assert len(unique([np.array([1]), np.array(["1"])], sorted=False)) == 2
    for other in np.array([1]), np.array(["a"]), [None]:
        found = unique([np.array([1], "M8[ns]"), other], sorted=False)
        assert (len(found), type(found[0])) == (2, np.datetime64)
    assert unique(["a\0", np.ma.masked, "a"]).tolist() == ["a", "a\0", None]
    with pytest.raises(TypeError, match="to_pylist"):
        unique(list(pa.array(["a", "b"])))
    assert unique("a\0").tolist() == ["a\0"]
    assert unique(range(2**63 - 1, 2**63 + 1)).tolist() == [2**63 - 1, 2**63]
    with pytest.raises(ValueError, match="inhomogeneous"):
        unique([["a"], ["b", "c"]])


def test_lists_of_quantities():
    metres, kilometres = [1.0] * units.m, [1.0] * units.km
    assert len(unique([metres, metres])) == 1
    for call in unique, mathops.dask.unique, lambda x: positive_negative_pair([1, 2], x):
        with pytest.raises(ValueError, match="convert them to one unit"):
            call([metres, kilometres])


def test_pythons_times_in_a_repeated_hour():
    oslo = zoneinfo.ZoneInfo("Europe/Oslo")
    first, second = TWICE_HALF_PAST_TWO
    seconds = [second, first + 60, first, second]
    times = [datetime.datetime.fromtimestamp(s, oslo) for s in seconds]
    for module in mathops, mathops.dask:
        assert [time.timestamp() for time in np.asarray(module.unique(times))] == sorted({*seconds})
    assert unique(times, return_inverse=True, sorted=False)[1].tolist() == [0, 1, 2, 0]
    assert positive_negative_pair(seconds, times).concordance == 1


def test_complex_numbers_beside_large_integers():
    frame = pd.DataFrame({"n": [BIG, BIG + 1], "z": [1j, 1j]})
    assert len(unique(frame, axis=0)) == 2
    assert isclose(frame, frame).all()


def test_lists_of_times_in_several_units():
    fine = np.datetime64(1, "ns")
    assert_equal(unique([np.datetime64("2020"), fine]), np.array([fine, "2020"], "M8[ns]"))
    for far in np.datetime64("9999-12-31"), np.array(["9999-12-31"], "M8[s]"):
        with pytest.raises(ValueError, match=r"^ar (holds times in the units|cannot be read)"):
            unique([far, np.full(far.shape, fine)[()]])
    with pytest.raises(ValueError, match="holds times in the units"):
        unique([np.datetime64("9999-12-31"), None, fine])
    with pytest.raises(ValueError, match="a holds times in the units"):
        isclose([datetime.timedelta(days=200_000), pd.Timedelta(1)], np.timedelta64(0, "s"))


@pytest.mark.parametrize("form", [list, pl.Series])
def test_one_long_text_pads_no_other(form):
    texts = [str(n) for n in range(20_000)]
    assert unique(form(texts)).dtype == "U5"
    assert unique(form([text.zfill(128) for text in texts[:9]])).dtype == "U128"
    x = form([*texts, "x" * 256])
    tracemalloc.start()
    found = unique(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.tolist() == sorted(x)
    assert peak < 400 * len(x)  # at a fixed width each would take 1,024 bytes


def test_a_mixed_frame_without_an_axis():
    columns = {"n": [1.0, 1.0, nan], "text": ["x"] * 3}
    for x in pd.DataFrame(columns), pl.DataFrame(columns), [(1, "x"), (1, "x"), (nan, "x")]:
        with pytest.raises(TypeError, match=r"axis=0.*sorted=False"):
            unique(x)
        with pytest.raises(TypeError, match=r"axis=0.*sorted=False"):
            mathops.dask.unique(x).compute(scheduler="sync")
        assert_equal(unique(x, axis=0).tolist(), [[1, "x"], [nan, "x"]])
        assert len(unique(x, sorted=False)) == 3
