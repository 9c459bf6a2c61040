"""Every public function on every form of input: the clean result, or a message with the cause."""

import datetime
import decimal
import re

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_array_equal, assert_equal

import mathops
from mathops._base.reader import as_array, as_real_array

pd, pl, pa, _ = map(pytest.importorskip, ["pandas", "polars", "pyarrow", "dask"])

from input_forms import (  # noqa: E402
    CALLS,
    FORMS,
    NAMES,
    NULLABLE_TABLES,
    ON_NUMBERS,
    ROWS,
    TABLES,
    TWO_SETS,
    VECTOR_COLUMNS,
    Quantity,
    Tensor,
    Wrapped,
    lazy,
    plain,
)

FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}
COLUMNS = dict(zip(NAMES, ROWS.T, strict=True))
INDEX_CALLS = "condensed_index", "condensed_pair"
TAKE_TEXT = "unique|labels|squareform"


# These take no dense array.
OTHER_NAMES = {"__version__", "show_config", "sparse", "Mismatch", "PairCounts"} | {
    f"sparse.{name}" for name in ["relu", "relu6", "leaky_relu", "softmax", "log_softmax", "topk"]
}


def test_the_table_has_every_public_function():
    modules = mathops, mathops.sparse, mathops.dask, mathops.sklearn
    public = {
        f"{m.__name__}.{name}".removeprefix("mathops.") for m in modules for name in m.__all__
    }
    assert public - OTHER_NAMES - CALLS.keys() == set()


def outcome(call, *arguments):
    """Return a call's result, or its complaint."""
    try:
        return plain(call(*arguments))
    except (TypeError, ValueError) as error:
        return type(error), str(error)


def with_gaps(x):
    x = x.astype(float)
    x[1] = nan
    return x


@pytest.mark.parametrize("name", CALLS)
def test_forms_give_the_clean_result(name):
    expected = plain(CALLS[name](np.array))
    for label, form in FORMS.items():
        if name.startswith("sklearn") and "repeated names" in label:
            continue  # scikit-learn refuses those, as it keeps the names
        if name not in INDEX_CALLS or as_array(form(np.arange(2)), "x").dtype.kind in "iu":
            assert_equal(plain(CALLS[name](form)), expected, label)


@pytest.mark.parametrize("name", CALLS)
def test_a_null_is_nan(name):
    expected = outcome(CALLS[name], with_gaps)
    for label, form in NULLABLE_TABLES.items():
        assert_equal(outcome(CALLS[name], lambda x, f=form: f(with_gaps(x))), expected, label)


@pytest.mark.parametrize("name", CALLS)
def test_hidden_masks_count(name):
    def masked(x):
        return np.ma.array(np.nan_to_num(with_gaps(x), nan=-999), mask=np.isnan(with_gaps(x)))

    expected = outcome(CALLS[name], masked)
    if not any(word in name for word in ("close", "mismatch", "unique", "(labels)")):
        assert "masked entries" in expected[1]
    for hide in [Wrapped, list, lambda x: [list(row) for row in x] if x.ndim > 1 else tuple(x)]:
        assert_equal(outcome(CALLS[name], lambda x, hide=hide: hide(masked(x))), expected)


@pytest.mark.parametrize("name", CALLS)
def test_collections_without_an_order_or_a_length(name):
    for form in [
        lambda x: set(x.flat),
        lambda x: (row for row in x),
        lambda x: dict(enumerate(x)).values(),
        lambda x: dict.fromkeys(x.flat).keys(),
        lambda x: map(abs, x),
    ]:
        with pytest.raises(TypeError, match="make it a list"):
            CALLS[name](form)


@pytest.mark.parametrize("name", CALLS)
def test_tensors_that_do_not_convert(name):
    for error in RuntimeError("it requires grad"), TypeError("unsupported BFloat16"):
        with pytest.raises(TypeError, match=rf"(\w+) cannot be read.*{error}.*\1\.detach\(\)"):
            CALLS[name](lambda x, error=error: Tensor(x, error))


@pytest.mark.parametrize("name", ON_NUMBERS)
def test_text_and_time_columns_are_refused_by_name(name):
    day = datetime.datetime(2020, 1, 1)
    for value in "7", day, day.date(), day.replace(tzinfo=datetime.UTC):
        for frame in FRAMES.values():
            X = frame(COLUMNS | {"seen": [value] * 5 + [None]})
            with pytest.raises(TypeError, match="column 'seen' of"):
                ON_NUMBERS[name](X, X)


@pytest.mark.parametrize("name", [name for name in CALLS if not re.search(TAKE_TEXT, name)])
def test_text_is_refused_with_the_cell_that_is_not_a_number(name):
    def spelled(x):
        text = x.astype(str)
        text.flat[-1] = "1,450"
        return text

    def table(make_frame, make_column):
        return lambda x: (
            make_column(spelled(x).tolist())
            if x.ndim == 1
            else make_frame(dict(zip(NAMES, [*x.T[:-1], spelled(x[:, -1]).tolist()], strict=True)))
        )

    for form in [
        lambda x: spelled(x).tolist(),
        lambda x: spelled(x).astype(object),
        table(pd.DataFrame, pd.Series),
        table(pl.DataFrame, pl.Series),
        table(pa.table, pa.array),
    ]:
        with pytest.raises(TypeError, match="got text '1,450'"):
            plain(CALLS[name](form))


@pytest.mark.parametrize("name", ON_NUMBERS)
def test_a_column_of_vectors_gives_rows(name):
    call, rows = ON_NUMBERS[name], ROWS.tolist()
    for label, column in VECTOR_COLUMNS.items():
        assert_equal(plain(call(column(rows), ROWS)), plain(call(ROWS, ROWS)), label)
        gappy = column([rows[0], None, *rows[2:]])
        assert_equal(outcome(call, gappy, ROWS), outcome(call, with_gaps(ROWS), ROWS), label)
    for column in pd.Series, pl.Series, pa.array:
        with pytest.raises(ValueError, match="vectors of one length"):
            call(column([[1.0], *rows[1:]]), ROWS)


@pytest.mark.parametrize("name", TWO_SETS)
def test_columns_in_another_order(name):
    call, backwards = TWO_SETS[name], dict(reversed(COLUMNS.items()))
    for first, second in zip(FRAMES.values(), [pl.DataFrame, pa.table, pd.DataFrame], strict=True):
        assert_equal(plain(call(first(COLUMNS), second(backwards))), plain(call(ROWS, ROWS)))


BIG = 2**60
LARGE_IDS = {
    "list": lambda ids: [nan if x is None else x for x in ids],
    "list of scalars": lambda ids: [np.float64(nan) if x is None else np.int64(x) for x in ids],
    "objects": lambda ids: pd.Series(ids, dtype=object),
    "decimals": lambda ids: pa.array([x and decimal.Decimal(x) for x in ids]),
    "pandas": lambda ids: pd.Series(ids, dtype="Int64"),
    "pandas arrow": lambda ids: pd.Series(ids, dtype="uint64[pyarrow]"),
    "pandas category": lambda ids: pd.Series(ids, dtype="Int64").astype("category"),
    "polars": pl.Series,
    "arrow": pa.array,
}
LARGE_ROWS = {
    "list": lambda ids: [[x, 0.5] for x in ids],
    "unsigned list": lambda ids: [[x + 2**63, 5] for x in ids],
    "signs": lambda ids: pd.DataFrame({"id": np.uint64(ids), "x": -1}),
    "int64": lambda ids: np.int64([[x, 5] for x in ids]),
    "uint64": lambda ids: np.uint64([[x + 2**63, 5] for x in ids]),
} | {name: lambda ids, f=f: f({"id": ids, "x": [0.5] * len(ids)}) for name, f in FRAMES.items()}


def assert_unless_refused(call, expected):
    """Closeness can be exact beside a float only where long double holds 64-bit integers."""
    if np.finfo(np.longdouble).nmant >= 63:
        assert_array_equal(call(), expected)
    else:
        result = outcome(call)
        assert result == expected or "exact" in result[1]


@pytest.mark.parametrize("form", LARGE_IDS.values(), ids=LARGE_IDS)
def test_large_integers_beside_a_null(form):
    ids, others = form([BIG + 1, None, BIG, BIG + 1]), form([BIG, None, BIG, BIG])
    for unique in mathops.unique, lazy.unique:
        values, counts = plain(unique(ids, return_counts=True))
        assert (values[:2], counts) == ([BIG, BIG + 1], [1, 2, 1])
    assert_unless_refused(lambda: mathops.isclose(ids, others, 0), [False, False, True, False])
    assert_unless_refused(lambda: mathops.isclose([BIG + 1] * 4, others, 0), [False] * 4)
    assert_unless_refused(lambda: plain(lazy.allclose(ids, others, 0, 0, True)), False)


@pytest.mark.parametrize("form", LARGE_ROWS.values(), ids=LARGE_ROWS)
def test_large_integers_beside_other_columns(form):
    A, B = form([BIG + 1, BIG, BIG + 1]), form([BIG, BIG + 2, BIG + 1])
    assert_unless_refused(lambda: mathops.mismatch(A, B, rtol=0).count, 2)
    for module in mathops, lazy:
        assert plain(module.pdist(A, "hamming")) == [0.5, 0, 0.5]
        assert plain(module.cdist(A, B, "hamming"))[1] == [0, 0.5, 0.5]
        assert plain(module.kneighbors(A, B, k=1, metric="hamming"))[1] == [[2], [0], [2]]
        assert len(plain(module.unique(A))) == 3
        assert plain(module.positive_negative_pair(A, [1, 0, 1], column=0)) == [2, 0, 0]
    assert mathops.rowdist(A, B, "hamming", dtype=np.float32).tolist() == [0.5, 0.5, 0]


def test_integers_that_no_type_holds():
    huge = 2**200
    assert mathops.allclose([huge + 1], [huge])
    for a in huge + 1, [huge + 1]:
        with pytest.raises(ValueError, match=r"^a .* not be exact"):
            mathops.allclose(a, huge, rtol=0)
    assert mathops.unique([huge + 1, 0.5, huge]).tolist() == [0.5, huge, huge + 1]
    assert mathops.unique([1e300, 2]).dtype == np.float64
    for column in pl.Series, pa.array:
        assert mathops.pdist(column([[BIG + 1, None], [BIG, 1]]), "hamming") == 1


def test_quantities_get_numpys_answer():
    metres, kilometres = Quantity([1, 2000]), Quantity([1, 2], 1000)
    assert mathops.isclose(metres, kilometres).tolist() == [False, True]
    for allclose in mathops.allclose, lazy.allclose:
        assert not plain(allclose(Quantity([1]), Quantity([1], 1000)))
        assert plain(allclose(metres, kilometres, 0, Quantity(1, 1000)))
        assert plain(allclose([1], [900], 0, Quantity(1, 1000)))
    with pytest.raises(TypeError, match="same units"):
        mathops.mismatch(metres, kilometres)


def test_a_dask_array_is_no_quantity():
    import dask.array as da

    assert mathops.mismatch(da.from_array([BIG + 1]), [BIG], rtol=0).count == 1


def test_durations_as_tolerances():
    spans = pd.Series(pd.to_timedelta([10**9, None], "ns"))
    later = spans + pd.Timedelta(1500, "ns")
    assert mathops.allclose(spans, later, 0, pd.Timedelta(1500, "ns"), equal_nan=True)
    assert mathops.allclose(pl.from_pandas(spans), later, 0, datetime.timedelta(0, 0, 2), True)
    assert not mathops.allclose(spans, later, 0, pd.Timedelta(1499, "ns"), equal_nan=True)


def test_text_with_gaps():
    names = ["b", None, "a", "b"]
    for column in [
        pd.Series(names),
        pd.Categorical(names),
        pd.array(names, "string"),
        pl.Series(names, dtype=pl.Categorical),
        pa.chunked_array([names]).dictionary_encode(),
        ["b", nan, "a", "b"],
    ]:
        for unique in mathops.unique, lazy.unique:
            assert_equal(plain(unique(column, return_counts=True)), [["a", "b", nan], [1, 2, 1]])


def test_a_function_gets_the_values_of_a_mixed_frame():
    days = [datetime.datetime(2020, 1, day) for day in (1, 4)]
    for frame in FRAMES.values():
        X = frame({"seen": days, "name": ["a", "b"], "n": [1, 2]})
        assert mathops.pdist(X, lambda u, v: (v[0] - u[0]).days + (u[1] != v[1])) == 4


class TestReader:
    @pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
    def test_types_promote_as_in_numpy(self, frame):
        single = {"x": np.float32([1, 2]), "flag": [True, False]}
        assert as_real_array(frame(single), "X").dtype == np.float32
        assert as_real_array(frame(single | {"n": [1, 2]}), "X").dtype == np.float64
        assert as_array(frame({"n": [1, 2], "flag": [True, False]}), "X").dtype == np.int64

    @pytest.mark.parametrize("form", TABLES.values(), ids=TABLES)
    def test_no_rows(self, form):
        assert as_real_array(form(ROWS[:0]), "X").shape == (0, 3)

    def test_plain_frames_are_not_copied(self):
        frame = pd.DataFrame(ROWS)
        assert np.shares_memory(as_real_array(frame, "X"), frame.to_numpy())

    def test_masks_deep_in_lists(self):
        batch = [[np.ma.array([1, 2], mask=[0, 1]), [3, 4]], np.ones((2, 2), int)]
        assert as_array(batch, "x", keep_mask=True).tolist() == [[[1, None], [3, 4]], [[1, 1]] * 2]
        ids = as_array([BIG + 1, np.ma.masked], "x", exact=True, keep_mask=True)
        assert ids.tolist() == [BIG + 1, None]

    def test_slices_of_a_column_of_matrices(self):
        batch = np.arange(24).reshape(4, 3, 2)
        for column in pl.Series(batch), pl.Series(batch.tolist()), pa.array(batch.tolist()):
            assert_array_equal(as_real_array(column[1:3], "X"), batch[1:3], strict=True)

    def test_refusals(self):
        with pytest.raises(TypeError, match=r"X is a LazyFrame; call collect"):
            mathops.pdist(pl.LazyFrame(COLUMNS))
        with pytest.raises(TypeError, match="column 'vector' of X holds vectors"):
            mathops.pdist(pl.DataFrame({"id": [1, 2], "vector": [[1.0], [2.0]]}))
        with pytest.raises(TypeError, match="text '1'"):
            mathops.pdist(np.array([["1"], [2]], object))


def test_a_dict_is_not_told_to_become_a_list_of_its_keys():
    with pytest.raises(TypeError, match=r"w is a dict.*list of its values, or a pandas Series"):
        mathops.pdist([[0, 1], [2, 3]], w={"age": 1, "kg": 2})


def test_a_long_cell_is_quoted_in_part():
    with pytest.raises(TypeError, match=r"got text 'word word .*\.\.\.$") as caught:
        mathops.pdist([["word " * 1000], ["other"]])
    assert len(str(caught.value)) < 200
