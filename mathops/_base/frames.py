"""Frames and columns of pandas, polars and Arrow, for `reader`.

Their own conversions to NumPy make objects of mixed columns, numbers of times, and float64 of
integers beside a null; Arrow's gives a null category a value. So they are read through
narwhals, a column at a time and with the nulls set aside.
"""

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .imports import loaded
from .validation import has_large_values, warn

VECTORS = list, tuple, np.ndarray

_FRAME_TYPES = {
    "pandas": ["DataFrame"],
    "polars": ["DataFrame", "LazyFrame"],
    "pyarrow": ["Table", "RecordBatch"],
}
_COLUMN_TYPES = {
    "pandas": ["Series", "Index"],
    "pandas.api.extensions": ["ExtensionArray"],
    "polars": ["Series"],
    "pyarrow": ["ChunkedArray", "Array"],
}


def is_table(x: object) -> bool:
    """Tell a frame or a column, without importing its library."""
    return _classify(x)[0] is not None


def is_frame(x: object) -> bool:
    return _classify(x)[1]


def _classify(x: object) -> tuple[str | None, bool]:
    """Return the library that an object belongs to, and whether it is a frame."""
    kind: type = type(x)
    return _classify_type(kind)


@functools.lru_cache(maxsize=256)
def _classify_type(kind: type) -> tuple[str | None, bool]:
    for types in _FRAME_TYPES, _COLUMN_TYPES:
        for module, names in types.items():
            if any(issubclass(kind, loaded(module, name)) for name in names):
                return module.partition(".")[0], types is _FRAME_TYPES
    return None, False


def column_names(x: Any) -> list[Any] | None:
    """Return a frame's column names, or the labels of a pandas vector that has one for each."""
    library, is_whole = _classify(x)
    if is_whole:
        if library == "polars":  # whose lazy frames warn when asked for their columns
            return x.collect_schema().names()
        return list(x.column_names if library == "pyarrow" else x.columns)
    return list(x.index) if library == "pandas" and hasattr(x, "index") else None


def warn_if_reordered(arguments: Mapping[str, Any]) -> None:
    """Warn where an argument has the column names of the first frame, in another order."""
    first = next((name for name, x in arguments.items() if is_frame(x)), None)
    if first is None:
        return
    expected = column_names(arguments[first]) or []
    for name, x in arguments.items():
        warn_if_names_reordered(first, expected, name, column_names(x))


def warn_if_names_reordered(
    first: str, expected: list[Any], second: str, found: list[Any] | None
) -> None:
    if found and found != expected and len(found) == len(expected) and {*found} == {*expected}:
        moved = [(a, b) for a, b in zip(expected, found, strict=True) if a != b]
        here, there = (", ".join(map(repr, names)) for names in zip(*moved[:5], strict=True))
        warn(
            f"{first} and {second} name the same columns in another order: {first} has {here} "
            f"where {second} has {there}. Columns are matched by position, so reorder one"
        )


def columns_of(x: Any, name: str) -> list[Any]:
    """Return the narwhals series of a frame, or of a column alone."""
    table = _wrap(x, name)
    return list(table.iter_columns()) if is_frame(x) else [table]


def _wrap(x: Any, name: str) -> Any:
    import narwhals.stable.v2 as nw

    library, is_whole = _classify(x)
    module = sys.modules[str(library)]
    if library == "polars" and isinstance(x, module.LazyFrame):
        raise TypeError(f"{name} is a LazyFrame; call collect() first")
    # narwhals takes each library's two main types only, and no repeated names.
    if library == "pandas":
        x = x.to_flat_index() if isinstance(x, module.MultiIndex) else x
        x = x.set_axis(range(x.shape[1]), axis=1) if is_whole else module.Series(x, copy=False)
    elif library == "pyarrow" and is_whole:
        x = module.table(x.columns, [str(i) for i in range(x.num_columns)])
    elif library == "pyarrow" and isinstance(x, module.Array):
        x = module.chunked_array([x])
    return nw.from_native(x, allow_series=True)


def read_table(
    x: Any,
    name: str,
    exact: bool,
    convert: Callable[[NDArray[Any], str], NDArray[Any]] = lambda values, label: values,
) -> NDArray[Any]:
    """Read a frame or a column. `convert` gets each column's values, and its name for errors."""
    if (whole := _read_at_once(x, name, exact)) is not None:
        return whole
    series = columns_of(x, name)
    if not is_frame(x):
        own_name = getattr(x, "name", None)
        label = f"{name} (column {own_name!r})" if own_name else name
        values = read_column(series[0], label, exact, as_rows=True)
        if values.size and isinstance(values.flat[0], np.ndarray):
            values = stack_vectors(values, label, exact)
        return convert(values, label)

    labels = [f"column {column!r} of {name}" for column in column_names(x) or []]
    columns = [
        convert(read_column(one, label, exact, as_rows=len(series) == 1), label)
        for one, label in zip(series, labels, strict=True)
    ]
    for values, label in zip(columns, labels, strict=True):
        if values.ndim > 1:
            if len(columns) > 1:
                raise TypeError(f"{label} holds vectors; pass that column alone")
            return values
    dtype = _common_type(columns, exact)
    result = np.empty((len(x), len(columns)), dtype, order="F")
    for place, values, one in zip(result.T, columns, series, strict=True):
        # As objects, NumPy's finest times would become integers.
        place[:] = one.to_list() if dtype.kind == "O" and values.dtype.kind in "mM" else values
    return result


def _read_at_once(x: Any, name: str, exact: bool) -> NDArray[Any] | None:
    """Convert plain numbers in one call, which may need no copy and has no cost per column."""
    if _classify(x)[0] == "pandas":
        dtypes = set(x.dtypes) if is_frame(x) else {x.dtype}
        if not dtypes or not all(isinstance(t, np.dtype) and t.kind in "biuf" for t in dtypes):
            return None
        array = x.to_numpy(np.result_type(*dtypes))
        may_round = array.dtype.kind == "f" and any(t.kind in "iu" for t in dtypes)
        return None if exact and may_round and has_large_values(array) else array
    if not is_frame(x):
        return None
    types = set(_wrap(x, name).schema.dtypes())
    if len(types) == 1 and ((only := types.pop()).is_float() or only.is_integer()):
        array = np.asarray(x)
        return array if only.is_float() == (array.dtype.kind == "f") else None
    return None


def read_column(series: Any, label: str, exact: bool, *, as_rows: bool = False) -> NDArray[Any]:
    """Read a narwhals series. With `as_rows`, typed vectors of one length become rows."""
    dtype = series.dtype
    has_gaps = not (dtype.is_float() or dtype.is_temporal()) and series.null_count() > 0
    present = series.drop_nulls() if has_gaps else series
    if as_rows and (width := _width_of_vectors(present)):
        flat = read_column(_flatten(present), label, exact, as_rows=True)
        values = flat.reshape(len(present), width, *flat.shape[1:])
    elif series.implementation.is_polars():
        values = present.to_native().to_numpy()  # np.asarray would strip text's trailing NULs
    else:
        values = np.asarray(present.to_native())
    return _with_gaps(values, series.is_null().to_numpy(), exact) if has_gaps else values


def _width_of_vectors(series: Any) -> int:
    """Return the one length of a series' typed lists or arrays, or else 0."""
    if not hasattr(series.dtype, "inner") or not len(series):
        return 0
    if hasattr(series.dtype, "size"):
        return series.dtype.size
    lengths = series.list.len()
    return int(lengths.min()) if lengths.min() == lengths.max() else 0


def _flatten(series: Any) -> Any:
    if series.implementation.is_polars():
        return _wrap(series.to_native().explode(), "")
    return _wrap(series.to_arrow().flatten(), "")


def stack_vectors(column: NDArray[Any], name: str, exact: bool) -> NDArray[Any]:
    """Make rows of an object array of vectors. A NaN in place of a vector gives a row of NaN."""
    is_gap = np.zeros(len(column), bool)
    if float in set(map(type, column)):
        is_gap = np.array([type(value) is float and value != value for value in column])
    vectors = column[~is_gap].tolist()
    try:
        rows = np.array(vectors)
    except ValueError:
        raise ValueError(f"{name} must hold vectors of one length, to be read as rows") from None
    if exact and rows.dtype.kind == "f" and has_large_values(rows):
        rows = np.array(vectors, object)
    return _with_gaps(rows, is_gap, exact) if is_gap.any() else rows


def _with_gaps(values: NDArray[Any], is_gap: NDArray[np.bool_], exact: bool) -> NDArray[Any]:
    is_float_or_time = values.dtype.kind in "fcmM"
    dtype = values.dtype if is_float_or_time else _common_type([values, np.empty(0)], exact)
    gap = None if dtype.kind in "mM" else np.nan
    result = np.full((len(is_gap), *values.shape[1:]), gap, dtype)
    result[~is_gap] = values
    return result


def _common_type(columns: list[NDArray[Any]], exact: bool) -> np.dtype[Any]:
    """Promote as NumPy does, but take objects for unlike kinds and for what `exact` forbids."""
    dtypes = {values.dtype for values in columns} or {np.dtype(np.float64)}
    kinds = {dtype.kind for dtype in dtypes}
    if len(kinds) > 1 and not kinds <= set("biufc"):
        return np.dtype(object)
    dtype = np.result_type(*dtypes)
    integers = (values for values in columns if values.dtype.kind in "iu")
    is_rounded = exact and dtype.kind == "f" and any(map(has_large_values, integers))
    return np.dtype(object) if is_rounded else dtype
