"""Reads the cells of one narwhals series, for `frames`.

The libraries' own conversions give float64 for integers beside a null, and drop nanoseconds on the
way to Python's times. So the nulls are set aside, and a nested cell is put together from its parts.
"""

import datetime
import inspect
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import arrow
from .promotion import common_type, with_missing

# Between these, a time is within Python's years in every zone.
FIRST_SAFE_DAY, LAST_SAFE_DAY = np.datetime64("0001-01-02"), np.datetime64("9999-12-30")


def read_column(series: Any, label: str, exact: bool, *, as_rows: bool = False) -> NDArray[Any]:
    """Read a narwhals series, whose nested cells become lists and dictionaries.

    With `as_rows`, structs and vectors of one length become rows instead.
    """
    import narwhals.stable.v2 as nw

    if series.dtype.is_numeric() or series.dtype == nw.Boolean:
        return _read_scalars(series, exact)
    series = _decoded(series)
    if (lists := _split_lists(series)) is not None:
        values = _read_lists(*lists, getattr(series.dtype, "size", 0), label, exact, as_rows)
        return with_missing(values, series.is_null().to_numpy(), exact)
    if fields := _split_structs(series):
        return _read_structs(series, fields, label, exact, as_rows)
    if series.implementation.is_pyarrow() and arrow.needs_objects(series.to_native().type):
        return _objects([np.nan if x is None else x for x in series.to_list()])
    if series.dtype == nw.Time and _has_nanoseconds(series):
        raise ValueError(
            f"{label} holds times of day with nanoseconds, which neither NumPy nor Python has a "
            "type for; cast it to int64 first"
        )
    return _read_scalars(series, exact)


def side_by_side(series: Sequence[Any], columns: list[NDArray[Any]], exact: bool) -> NDArray[Any]:
    """Make a matrix of the `columns` that were read from the `series`."""
    dtype = common_type(columns, exact)
    if dtype.kind == "M" and len(set(map(_has_zone, series))) > 1:
        dtype = np.dtype(object)  # a time with a zone never equals one without
    result = np.empty((len(columns[0]), len(columns)), dtype, order="F")
    for place, one, values in zip(result.T, series, columns, strict=True):
        place[:] = _as_objects(one, values) if dtype.kind == "O" else values
    return result


def declared_ranks(series: Any, label: str) -> NDArray[np.float64] | None:
    """Return each cell's place in the order of an ordered categorical, or None for other types.

    A null is NaN.
    """
    import narwhals.stable.v2 as nw

    if (column := arrow_column(series)) is not None:
        return arrow.declared_ranks(column, label)
    native = series.to_native()
    if series.implementation.is_polars():
        is_enum = series.dtype == nw.Enum
        return native.to_physical().to_numpy().astype(np.float64) if is_enum else None
    if not getattr(native.dtype, "ordered", False):
        return None
    return np.where(native.array.codes < 0, np.nan, native.array.codes)


def arrow_column(series: Any) -> Any:
    """Return the chunked array of Arrow's own column or of a pandas ``ArrowDtype``, or None."""
    native = series.to_native()
    if series.implementation.is_pyarrow():
        return native
    return native.array.__arrow_array__() if hasattr(native.dtype, "pyarrow_dtype") else None


def as_series(native: Any) -> Any:
    import narwhals.stable.v2 as nw

    return nw.from_native(native, series_only=True)


def _decoded(series: Any) -> Any:
    """Give a column of Arrow's a plain layout. pandas keeps its times, to which it adds zones."""
    column = arrow_column(series)
    if column is None or (
        series.implementation.is_pandas() and series.to_native().dtype.kind == "M"
    ):
        return series
    return as_series(arrow.decode(column))


def _read_scalars(series: Any, exact: bool) -> NDArray[Any]:
    dtype = series.dtype
    has_nulls = not (dtype.is_float() or dtype.is_temporal()) and series.null_count() > 0
    present = (series.drop_nulls() if has_nulls else series).to_native()
    if not series.implementation.is_polars():
        values = np.asarray(present)
    elif is_wide_integer(dtype):
        values = _objects(present.to_list())
    else:
        values = present.to_numpy()  # np.asarray would strip text's trailing NULs
    return with_missing(values, series.is_null().to_numpy(), exact) if has_nulls else values


def is_wide_integer(dtype: Any) -> bool:
    import narwhals.stable.v2 as nw

    return isinstance(dtype, nw.Int128 | nw.UInt128)


def _has_nanoseconds(times_of_day: Any) -> bool:
    import narwhals.stable.v2 as nw

    if times_of_day.implementation.is_pyarrow() and times_of_day.to_native().type.unit != "ns":
        return False
    return bool((times_of_day.drop_nulls().cast(nw.Int64).to_numpy() % 1000).any())


def _has_zone(series: Any) -> bool:
    return getattr(_decoded(series).dtype, "time_zone", None) is not None


def _split_lists(series: Any) -> tuple[NDArray[Any], Any] | None:
    """Return the lengths of the lists that are not null and a series of their items, or None."""
    import narwhals.stable.v2 as nw

    native = series.to_native()
    if series.implementation.is_pyarrow():
        parts = arrow.split_lists(native)
        return None if parts is None else (parts[0], as_series(parts[1]))
    if not isinstance(series.dtype, nw.List | nw.Array):
        return None
    native = native.drop_nulls()
    if series.dtype == nw.Array:
        lengths = np.full(len(native), series.dtype.size)
    else:
        lengths = native.list.len().to_numpy()
    # polars makes a null of an empty list, and some releases warn unless they are told what to do.
    has_option = "empty_as_null" in inspect.signature(native.explode).parameters
    options = {"empty_as_null": False} if has_option else {}
    return lengths, as_series(native.filter(lengths > 0).explode(**options))


def _read_lists(
    lengths: NDArray[Any], items: Any, width: int, label: str, exact: bool, as_rows: bool
) -> NDArray[Any]:
    """`width` is the length that the type prescribes, or 0."""
    if len(lengths) and lengths.min() == lengths.max():
        width = int(lengths[0])
    if as_rows and width:
        flat = read_column(items, label, exact, as_rows=True)
        return flat.reshape(len(lengths), width, *flat.shape[1:])
    cells = _read_cells(items, label)
    offsets = itertools.accumulate(lengths.tolist(), initial=0)
    return _objects([cells[start:stop] for start, stop in itertools.pairwise(offsets)])


def _split_structs(series: Any) -> list[Any]:
    """Return a series for each field of a struct, and none for other types."""
    import narwhals.stable.v2 as nw

    if series.dtype != nw.Struct:
        return []
    native = series.to_native()
    is_polars = series.implementation.is_polars()
    return list(map(as_series, native.struct.unnest() if is_polars else native.flatten()))


def _read_structs(
    series: Any, fields: list[Any], label: str, exact: bool, as_rows: bool
) -> NDArray[Any]:
    if as_rows:
        return side_by_side(fields, [read_column(one, label, exact) for one in fields], exact)
    names = [field.name for field in series.dtype.fields]
    rows = zip(*(_read_cells(one, label) for one in fields), strict=True)
    cells = _objects([dict(zip(names, row, strict=True)) for row in rows])
    cells[series.is_null().to_numpy()] = np.nan
    return cells


def _read_cells(series: Any, label: str) -> list[Any]:
    return _as_objects(series, read_column(series, label, True)).tolist()


def _as_objects(series: Any, values: NDArray[Any]) -> NDArray[Any]:
    """Convert to Python objects. Times that Python's types cannot hold stay NumPy scalars."""
    if values.dtype.kind not in "mM":
        return values.astype(object, copy=False)
    series = _decoded(series)
    if series.implementation.is_pandas():  # whose own types hold them all
        return _objects(series.to_list())
    if not _fit_python_types(values[~np.isnat(values)], _has_zone(series)):
        return _objects(list(values))
    return _objects(list(map(unfold, series.to_list())))


def unfold(value: Any) -> Any:
    """Give a fixed UTC offset to a time in the hour that repeats when clocks go back.

    Python compares two times of one zone by their wall-clock values, and would call them equal.
    """
    if (
        type(value) is datetime.datetime
        and value.fold
        and (offset := value.utcoffset()) is not None
    ):
        return value.replace(tzinfo=datetime.timezone(offset), fold=0)
    return value


def _fit_python_types(times: NDArray[Any], has_zone: bool) -> bool:
    if np.datetime_data(times.dtype)[0] == "ns":
        return not (times.view(np.int64) % 1000).any()
    if not len(times):
        return True
    first, last = times.min(), times.max()
    if has_zone:
        return bool(first >= FIRST_SAFE_DAY and last <= LAST_SAFE_DAY)
    return int not in (type(first.item()), type(last.item()))  # an int if out of Python's range


def _objects(items: list[Any]) -> NDArray[Any]:
    return np.fromiter(items, object, len(items))
