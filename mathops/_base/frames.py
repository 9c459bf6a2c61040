"""Frames and columns of pandas, polars and Arrow, for `reader`.

Their own conversions to NumPy make objects of mixed columns, numbers of times, and float64 of
integers beside a null; Arrow's gives a null category a value. So they are read through
narwhals, a column at a time, by `cells`.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .cells import declared_ranks, is_wide_integer, read_column, side_by_side
from .imports import loaded
from .promotion import with_missing
from .validation import has_large_values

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
    library, has_columns = _classify(x)
    if has_columns:
        if library == "polars":  # whose lazy frames warn when asked for their columns
            return x.collect_schema().names()
        return list(x.column_names if library == "pyarrow" else x.columns)
    return list(x.index) if library == "pandas" and hasattr(x, "index") else None


def columns_of(x: Any, name: str) -> list[Any]:
    """Return the narwhals series of a frame, or of a column alone."""
    table = _wrap(x, name)
    return list(table.iter_columns()) if is_frame(x) else [table]


def _wrap(x: Any, name: str) -> Any:
    import narwhals.stable.v2 as nw

    library, has_columns = _classify(x)
    module = importlib.import_module(str(library))
    if library == "polars" and isinstance(x, module.LazyFrame):
        raise TypeError(f"{name} is a LazyFrame; call collect() first")
    # narwhals takes each library's two main types only, and no repeated names.
    if library == "pandas":
        x = x.to_flat_index() if isinstance(x, module.MultiIndex) else x
        x = x.set_axis(range(x.shape[1]), axis=1) if has_columns else module.Series(x, copy=False)
    elif library == "pyarrow" and has_columns:
        x = module.table(x.columns, [str(i) for i in range(x.num_columns)])
    elif library == "pyarrow" and isinstance(x, module.Array):
        x = module.chunked_array([x])
    return nw.from_native(x, allow_series=True)


def read_table(
    x: Any,
    name: str,
    exact: bool,
    convert: Callable[[NDArray[Any], str], NDArray[Any]] = lambda values, label: values,
    *,
    as_ranks: bool = False,
) -> NDArray[Any]:
    """Read a frame or a column. `convert` gets each column's values, and its name for errors.

    With `as_ranks`, an ordered categorical gives its places in that order.
    """
    if (whole := _read_at_once(x, name, exact)) is not None:
        return whole
    series = columns_of(x, name)

    def read(one: Any, label: str) -> NDArray[Any]:
        if as_ranks and (ranks := declared_ranks(one, label)) is not None:
            return ranks
        values = read_column(one, label, exact, as_rows=len(series) == 1)
        if not is_frame(x) and _holds_like_arrays(values):
            values = stack_vectors(values, label, exact)
        return convert(values, label)

    if not is_frame(x):
        own_name = getattr(x, "name", None)
        return read(series[0], f"{name} (column {own_name!r})" if own_name else name)
    if not series:
        return np.empty((len(x), 0))
    labels = [f"column {column!r} of {name}" for column in column_names(x) or []]
    columns = list(map(read, series, labels))
    for values, label in zip(columns, labels, strict=True):
        if values.ndim > 1:
            if len(columns) > 1:
                raise TypeError(f"{label} holds vectors; pass that column alone")
            return values
    return side_by_side(series, columns, exact)


def has_rows_for_cells(x: Any, array: NDArray[Any]) -> bool:
    """Tell whether `array` was read from one column of vectors or structs, a row for each."""
    if not is_table(x):
        return False
    return array.shape[1:] != ((len(column_names(x) or []),) if is_frame(x) else ())


def _holds_like_arrays(values: NDArray[Any]) -> bool:
    """Tell objects that are NaN or arrays of one shape and type, starting with an array."""
    if values.ndim != 1 or not len(values) or not isinstance(values[0], np.ndarray):
        return False
    form = values[0].shape, values[0].dtype
    return all(
        (cell.shape, cell.dtype) == form if isinstance(cell, np.ndarray) else cell != cell
        for cell in values
    )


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
    if len(types) != 1 or is_wide_integer(only := types.pop()):
        return None
    if only.is_float() or only.is_integer():
        array = np.asarray(x)
        return array if only.is_float() == (array.dtype.kind == "f") else None
    return None


def stack_vectors(column: NDArray[Any], name: str, exact: bool) -> NDArray[Any]:
    """Make rows of an object array of vectors. A NaN in place of a vector gives a row of NaN."""
    is_missing = np.zeros(len(column), bool)
    if float in set(map(type, column)):
        is_missing = np.array([type(value) is float and value != value for value in column])
    vectors = column[~is_missing].tolist()
    try:
        rows = np.array(vectors)
    except ValueError:
        raise ValueError(f"{name} must hold vectors of one length, to be read as rows") from None
    if exact and rows.dtype.kind == "f" and has_large_values(rows):
        rows = np.array(vectors, object)
    return with_missing(rows, is_missing, exact)
