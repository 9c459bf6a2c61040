"""`unique` of text, objects, records and columns, against Python's own sets and sort."""

import datetime
import decimal
import itertools
import tracemalloc
import types
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from mathops import unique
from mathops._grouping import columns, labels, object_hashes, ranks, string_copies, string_sort

FLAGS = list(itertools.product([False, True], repeat=3))


def in_chunks(values, kind):
    """Cut into slices of one array, so that each has an offset, with an empty one among them."""
    whole = pa.array([None, *values], kind).slice(1)
    cuts = [0, 0, len(values) // 7, len(values) // 2, len(values)]
    return pa.chunked_array([whole[a:b] for a, b in itertools.pairwise(cuts)], kind)


def as_objects(values):
    array = np.empty(len(values), object)
    for row, value in enumerate(values):
        array[row] = value
    return array


# Each takes strings, with None for a missing value.
FORMS = {
    "object": as_objects,
    "object, backwards": lambda values: as_objects(values[::-1])[::-1],
    "StringDType": lambda values: np.array(
        [nan if text is None else text for text in values], np.dtypes.StringDType(na_object=nan)
    ),
    "arrow": lambda values: pa.array(values, pa.string()),
    "arrow, large": lambda values: in_chunks(values, pa.large_string()),
    "arrow, views": lambda values: in_chunks(values, pa.string_view()),
    "arrow, dictionaries": lambda values: pa.chunked_array(
        [chunk.dictionary_encode() for chunk in in_chunks(values, pa.string()).chunks]
    ),
    "pandas": lambda values: pd.Series(values, dtype="string[pyarrow]"),
    "pandas, objects": lambda values: pd.Series(values, dtype="string[python]"),
    "pandas, index": lambda values: pd.Index(values, dtype=pd.ArrowDtype(pa.string())),
    "pandas, categories": lambda values: pd.Categorical(
        values, sorted({"unused", *values} - {None}, reverse=True)
    ),
    "polars": lambda values: pl.Series(values, dtype=pl.String),
    "polars, categories": lambda values: pl.Series(values, dtype=pl.Categorical),
}


def draw_text(rng, size, distinct, letters="\0ab\x7f\x80\xff\u0100\uffff\U00010000"):
    """Draw strings that share prefixes of every length, around each width that the kernels use."""
    pool = [""]
    for _ in range(distinct):
        stem = pool[rng.integers(len(pool))]
        alphabet = letters[: rng.choice([3, len(letters)])]
        ending = [alphabet[i] for i in rng.integers(len(alphabet), size=rng.choice([1, 1, 3, 9]))]
        pool.append(stem[: rng.integers(len(stem) + 1) if rng.random() < 0.3 else None])
        pool[-1] += "".join(ending) * (40 if rng.random() < 0.02 else 1)
    return [pool[i] for i in rng.integers(len(pool), size=size)]


def reference(values, equal_nan=True, is_sorted=True):
    """Return first, inverse and counts. None is a missing value."""
    keys = [(1, 0 if equal_nan else i) if x is None else (0, x) for i, x in enumerate(values)]
    distinct = sorted(set(keys)) if is_sorted else dict.fromkeys(keys)
    places = {key: place for place, key in enumerate(distinct)}
    inverse = np.array([places[key] for key in keys], np.intp)
    return np.unique(inverse, return_index=True)[1], inverse, np.bincount(inverse)


def check(x, values, flags=FLAGS[-1], equal_nan=True, is_sorted=True, **options):
    found = unique(x, *flags, equal_nan=equal_nan, sorted=is_sorted, **options)
    distinct, *extras = found if any(flags) else [found]
    expected = reference(values, equal_nan, is_sorted)
    spelled = [
        None if missing else v
        for v, missing in zip(distinct, pd.isna(distinct.astype(object)), strict=True)
    ]
    assert spelled == [values[row] for row in expected[0]]
    for extra, right in zip(extras, itertools.compress(expected, flags), strict=True):
        assert_array_equal(extra, right.astype(options.get("index_dtype", np.intp)), strict=True)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_and_option(form, eager_threads, rng):
    for trial, size in enumerate([0, 1, 2, 127, 128, 129, 700, 3000] * 2):
        values = draw_text(rng, size, rng.choice([2, size + 1]))
        if trial % 3:
            values = [None if rng.random() < 0.2 else value for value in values]
        x = FORMS[form](values)
        options = {"index_dtype": rng.choice([np.int32, np.int64]), "workers": 1 + trial % 3}
        for equal_nan, is_sorted in itertools.product([True, False], repeat=2):
            check(x, values, FLAGS[rng.integers(8)], equal_nan, is_sorted, **options)


PATTERNS = {
    "distinct": lambda rng, n: [f"{i:x}" for i in rng.permutation(n)],
    "long shared prefix": lambda rng, n: [f"{'x' * 90}{i}" for i in rng.integers(0, n // 2, n)],
    "late repeats": lambda rng, n: [f"{i:020}" for i in [*range(n // 2), *[n] * (n // 2)]],
    "a staircase": lambda rng, n: ["a" * i for i in rng.integers(0, 3000, n // 20)],
    "huge strings": lambda rng, n: ["\xe9" * 700_000 + end for end in ["b", "", "\0", "b", "a"]],
}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_patterns(pattern, rng):
    values = PATTERNS[pattern](rng, 70_000)
    check(FORMS["StringDType"](values), values, workers=3)
    check(FORMS["arrow"](values), values, is_sorted=False, workers=1)


@pytest.mark.parametrize("dtype", [object, "T"])
def test_copies_of_strings_of_very_unequal_lengths(dtype, eager_threads, rng):
    """Chunks and their parts shrink for the long ones, and grow again."""
    values = draw_text(rng, 140_000, 300)
    values[40_000:40_600] = ["\xff" * 5000 + str(i % 7) for i in range(600)]
    values[0] = values[33_000] = "\U00010000" * 400_000
    check(np.array(values, dtype), values, workers=3)


@pytest.mark.parametrize("last", [pd.NaT, b"a", 1])
def test_another_type_in_a_later_chunk(eager_threads, last):
    x = as_objects([f"{i}" for i in range(70_000)] + [pd.NA, last])
    counts = unique(x, return_counts=True, sorted=False, workers=3)[1]
    assert counts[70_000:].tolist() == ([2] if last is pd.NaT else [1, 1])


def test_lone_surrogates_and_bytes(rng):
    values = draw_text(rng, 500, 200, "a\ud7ff\ud800\udfff\ue000\U00010000")
    check(as_objects(values), values)
    values = [None, *(text.encode("latin1") for text in draw_text(rng, 500, 200, "\0a\xff"))]
    for x in as_objects(values), in_chunks(values, pa.binary()), pl.Series(values):
        check(x, values)


@pytest.mark.parametrize("workers", [1, 16])
def test_repeats_are_set_aside_before_the_sort(monkeypatch, eager_threads, rng, workers):
    """A string is sorted about once, however many threads meet it."""
    sizes, sort = [], string_sort.sort
    monkeypatch.setattr(string_sort, "sort", lambda x, n: sizes.append(len(x)) or sort(x, n))
    ids = rng.integers(0, 40_000, 400_000).astype("T")
    distinct = len(np.unique(ids))
    for x in ids + "-" + ids + "-" + ids, pa.array(ids.tolist()):
        assert len(unique(x, workers=workers)) == distinct
        assert sizes.pop() < 45_000 + 500 * (workers - 1)


@pytest.mark.parametrize("prefix", ["", "longer than a slot holds "])
def test_first_rows_when_a_later_task_meets_a_string_first(eager_threads, prefix):
    """Each stretch starts with the strings that end the one before, while the table grows."""
    stretches = np.arange(16)[:, None] * 1000 + np.arange(4000) // 2
    values = [f"{prefix}{i}" for i in stretches.ravel().tolist()]
    x = pa.array(values)
    for workers in 2, 4, 16:
        check(x, values, is_sorted=False, workers=workers, index_dtype=np.int32)


def test_scratch_does_not_grow_with_the_threads(eager_threads, rng):
    x = pa.array(rng.integers(0, 30_000, 600_000)).cast("string")
    peaks = []
    for workers in 1, 1, 16:  # the first call imports
        tracemalloc.start()
        unique(x, workers=workers)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


@pytest.mark.parametrize("form", ["StringDType", "arrow, views", "pandas", "polars, categories"])
def test_no_object_is_made_for_each_row(form, rng):
    x = FORMS[form]([f"name {i}" for i in rng.integers(0, 50, 100_000)])
    unique(x)
    tracemalloc.start()
    unique(x, return_counts=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * len(x)  # a pointer and a string take 64 bytes


def test_values_have_the_type_of_the_librarys_own_array():
    assert unique(pl.Series(["b", "a"])).dtype == "U1"
    assert unique(pl.Series(["b\0", "a"])).tolist() == ["a", "b\0"]
    assert unique(pd.Series(["b", "a"])).dtype == object
    assert_array_equal(unique(pd.Categorical([3, 1, 3], [3, 1])), np.array([1, 3]), strict=True)
    assert_array_equal(unique(pd.Categorical([3, None, 1])), [1, 3, nan])


@pytest.mark.parametrize("missing", [nan, None, pd.NA, "?"])
def test_nulls_of_stringdtype(missing):
    x = np.array([missing, "a", missing, "", "?"], np.dtypes.StringDType(na_object=missing))
    inverse = [1, 2, 1, 0, 1] if isinstance(missing, str) else [3, 2, 3, 0, 1]
    values, found = unique(x, return_inverse=True)
    assert (values.dtype, found.tolist()) == (x.dtype, inverse)
    assert len(unique(x, equal_nan=False, sorted=False)) == 3 + 2 * (not isinstance(missing, str))
    if missing is None:
        with pytest.raises(ValueError, match="na_object=nan"):
            unique(x, equal_nan=False)


@pytest.mark.parametrize("size", [0, 1, 8193, 40_000])
def test_taking_strings_within_and_outside_their_entries(rng, size):
    """The result owns its strings, whether they are short, long, null or were overwritten."""
    texts = ["a", nan, "b", "", *("\xe9" * (i % 2) + "x" * (i // 2) for i in range(4, 600))]
    x = np.array(texts, np.dtypes.StringDType(na_object=nan))
    x[5], x[501] = texts[5], texts[501] = "longer than it was" * 3, "short"
    rows = rng.integers(0, 300, size)
    taken = string_copies.take_strings(x[::-2], rows, 3)
    x[:] = "changed, and too long to lie within an entry"
    assert taken.dtype == x.dtype
    del x
    assert taken.tolist() == [texts[::-2][row] for row in rows]


def test_slices_of_stringdtype():
    x = np.array(
        [[nan, "b"], ["a", "c"], [nan, "a"], [nan, "b"]], np.dtypes.StringDType(na_object=nan)
    )
    assert unique(x, return_inverse=True, axis=0)[1].tolist() == [2, 0, 1, 2]
    assert unique(x, return_inverse=True, axis=0, equal_nan=False)[1].tolist() == [2, 0, 1, 3]
    assert unique(x, return_inverse=True)[1].tolist() == [[3, 1], [0, 2], [3, 0], [3, 1]]


OBJECTS = {
    "text": str,
    "integers": lambda i: i - 3,  # -1 and -2 have one hash
    "one hash": lambda i: i * (2**61 - 1),
    "numbers": lambda i: [i, float(i), np.float32(i), decimal.Decimal(i)][i % 4],
    "tuples": lambda i: (i % 3, str(i)),
    "dates": lambda i: datetime.date.fromordinal(1 + i),
    "uuids": lambda i: uuid.UUID(int=i),
    "booleans": lambda i: [False, True, np.False_][i % 3],
}


@pytest.mark.parametrize("kind", OBJECTS)
def test_objects_with_every_kind_of_missing_value(kind, rng):
    no_time = np.datetime64("NaT", "s")
    missing_values = [None, nan, np.float32(nan), pd.NA, pd.NaT, no_time, decimal.Decimal("NaN")]
    values = [None if i < 0 else OBJECTS[kind](i) for i in rng.integers(-9, 40, 300).tolist()]
    x = as_objects(
        [missing_values[rng.integers(7)] if value is None else value for value in values]
    )
    for equal_nan, is_sorted in itertools.product([True, False], repeat=2):
        found = unique(x, True, True, True, equal_nan=equal_nan, sorted=is_sorted)
        for ours, right in zip(found[1:], reference(values, equal_nan, is_sorted), strict=True):
            assert_array_equal(ours, right, strict=True)


@pytest.mark.parametrize("is_sorted", [True, False])
def test_colliding_hashes_are_not_quadratic(is_sorted, rng):
    class Counted(int):
        comparisons = 0

        def __hash__(self):
            return 0

        def __eq__(self, other):
            Counted.comparisons += 1
            return int(self) == int(other)

    numbers = rng.permutation(2000) // 2
    found = unique(as_objects([*map(Counted, numbers)]), sorted=is_sorted)
    assert Counted.comparisons < 3 * len(numbers)
    assert found.tolist() == unique(numbers, sorted=is_sorted).tolist()


def test_shared_objects_are_read_once(monkeypatch, rng):
    sizes, hashes_of = [], object_hashes.hashes_of
    monkeypatch.setattr(object_hashes, "hashes_of", lambda x: sizes.append(len(x)) or hashes_of(x))
    pool = [(i // 2,) for i in range(30)] + [None]
    values = [pool[i] for i in rng.integers(0, 31, 20_000)]
    for flags, equal_nan, is_sorted in zip(FLAGS[::2], FLAGS[1] * 2, FLAGS[5] * 2, strict=False):
        check(as_objects(values), values, flags, equal_nan, is_sorted)
    assert set(sizes) == {31}


def test_values_without_order_or_hash():
    mixed = as_objects([frozenset({1}), -1, frozenset({2}), -2, "a", b"a", frozenset({1}), -2])
    assert unique(mixed, return_inverse=True, sorted=False)[1].tolist() == [0, 1, 2, 3, 4, 5, 0, 3]
    for x in mixed, mixed[[0, 2]], mixed[4:6]:
        with pytest.raises(TypeError, match="sorted=False"):
            unique(x)
    lists = as_objects([[2], None, [1], [2]])
    assert unique(lists).tolist() == [[1], [2], None]
    assert unique(lists, sorted=False).tolist() == [[2], None, [1]]
    cells = as_objects([{1: 2, 3: 4}, [1], {3: 4, 1: 2}, (1,), {1}, np.array([1]), {}, {1}])
    assert unique(cells, return_inverse=True, sorted=False)[1].tolist() == [0, 1, 0, 2, 3, 1, 4, 3]
    assert unique(as_objects([bytearray(b"b"), bytearray(b"a")] * 2)).tolist() == [b"a", b"b"]
    with pytest.raises(TypeError, match="hashable"):
        unique(as_objects([types.SimpleNamespace(n=n) for n in (1, 2)]), sorted=False)


def test_large_integers_stay_apart():
    assert len(unique(as_objects([np.float64(2**60), 2**60 + 1, np.int64(2**60)]))) == 2
    assert unique([2**63 + 1, 2**63 + 2, 5]).tolist() == [5, 2**63 + 1, 2**63 + 2]
    assert len(unique(pd.Series([2**60, 2**60 + 1, None], dtype="Int64"))) == 3


@pytest.mark.parametrize("dtype", ["M8[ns, Europe/Oslo]", "timestamp[us, tz=UTC][pyarrow]"])
def test_zoned_times(dtype, monkeypatch):
    monkeypatch.setattr(labels, "label_vector", None)  # they go by their integers
    x = pd.Series(pd.to_datetime([5, None, 2, 5, None], unit="D", utc=True))
    x = x.astype(dtype.replace("M8", "datetime64"))
    check(x, [None if pd.isna(time) else time for time in x])
    assert columns.read_times(x, "x").dtype.kind == "M"


def test_records(rng):
    dtype = [("a", ">i2"), ("b", "f4", 2), ("c", [("when", "M8[s]"), ("name", "O")])]
    x = np.zeros(400, dtype)
    codes = rng.integers(0, [2, 3, 2, 2, 3], (400, 5))
    x["a"], x["b"][:, 1] = codes[:, 0], np.array([-0.0, 1])[codes[:, 2]]
    x["b"][:, 0] = np.array([-1, 1, nan])[codes[:, 1]]
    x["c"]["when"] = np.array([0, "NaT"], "M8[s]")[codes[:, 3]]
    x["c"]["name"] = as_objects(["a", "b", None])[codes[:, 4]]
    rows = np.where(codes == [9, 2, 9, 1, 2], nan, codes)
    for equal_nan, is_sorted in itertools.product([True, False], repeat=2):
        options = {"equal_nan": equal_nan, "sorted": is_sorted}
        found = unique(x, True, True, True, **options)
        right = unique(rows, True, True, True, 0, **options)
        assert found[0].dtype == x.dtype
        for ours, theirs in zip(found[1:], right[1:], strict=True):
            assert_array_equal(ours, theirs)
    assert unique(np.frombuffer(b"baabba", "V2")).tolist() == [b"ab", b"ba"]


def test_rows_of_a_mixed_frame():
    frame = pd.DataFrame(
        {"town": ["b", None, "b", "b", None], "id": [2**60 + 1, 1, 2**60, 2**60, 1]}
    )
    rows, inverse = unique(frame, return_inverse=True, axis=0)
    assert (rows[0].tolist(), inverse.tolist()) == (["b", 2**60], [1, 2, 0, 0, 2])
    assert len(unique(frame, axis=0, equal_nan=False)) == 4
    assert unique([[2**60 + 1, 2**60, 2**60], [0.5] * 3], axis=1).shape == (2, 2)


def test_a_multi_index_is_a_column_of_tuples():
    index = pd.MultiIndex.from_arrays([[2, 0, 2], list("aba")])
    assert unique(index).tolist() == [(0, "b"), (2, "a")]


def test_label_codes():
    for x in (
        ["b", None, "a", "b", nan],
        pd.Series(["b", None, "a", "b", None]),
        [[2], [1], [0], [2], [1]],
        np.ma.masked_greater([2, 8, 0, 2, 9], 5),
        pd.MultiIndex.from_arrays([[2, 2, 0, 2, 2], list("abbab")]),
    ):
        codes, count = ranks.label_codes(x, "labels", None)
        assert (codes.tolist(), count) == ([0, 1, 2, 0, 1], 3)
    with pytest.raises(ValueError, match="labels must have one value for each row"):
        ranks.label_codes(np.eye(2), "labels", None)
