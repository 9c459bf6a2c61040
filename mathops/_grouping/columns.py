"""Groups a column of pandas, polars or Arrow by what it stores, with no object for each row.

Text is read from Arrow's buffers. Categories and zoned times go by their integers, and only the
distinct values go through the reader.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base import arrow, cells, frames
from mathops._base.promotion import at_fixed_width
from mathops._base.reader import as_array

from . import labels, objects
from .object_hashes import find_missing
from .string_chunks import arrow_chunks, holds_text, take_from_arrow
from .types import Groups, Labels, Request


def as_coded(x: Any) -> Any:
    """Return the narwhals series of a column that `unique` here takes, or else None."""
    series = _series_of(x)
    return series if series is not None and is_coded(series) else None


def is_coded(series: Any) -> bool:
    return len(series) > 0 and (
        _is_categorical(series) or _is_pandas_time(series) or _is_text(series)
    )


def read_times(x: Any, name: str) -> NDArray[Any] | None:
    """Read a pandas column of times, with its zone as UTC; or return None for anything else."""
    series = _series_of(x)
    return _times(series, name) if series is not None and _is_pandas_time(series) else None


def unique(series: Any, name: str, request: Request) -> Groups:
    if _is_categorical(series):
        return _unique_categories(series, name, request)
    if _is_pandas_time(series):
        found = objects.unique_along(_times(series, name), None, request._replace(first=True))
        return found._replace(values=cells.read_column(series[found.first], name, True))
    chunks = arrow_chunks(_stored(series))
    found = labels.to_groups(labels.label_strings(chunks, len(series), request), request)
    rows = np.ascontiguousarray(found.first)
    values = take_from_arrow(chunks, rows, labels.string_threads(len(rows), request))
    if series.implementation.is_polars() and set(map(type, values)) == {str}:
        padded = at_fixed_width(values.tolist())  # as ``np.asarray`` gives polars's text
        values = values if padded is None else padded
    return found._replace(values=values)


def _unique_categories(series: Any, name: str, request: Request) -> Groups:
    rows, inverse = labels.representatives(_category_codes(series, name), request)
    column = cells.arrow_column(series)
    picked = series[rows] if column is None else cells.as_series(arrow.take(column, rows))
    categories = cells.read_column(picked, name, True)
    merging = request._replace(first=True, inverse=True, counts=False, equal_nan=True)
    values, first, places, _ = objects.unique_along(categories, None, merging)
    missing = np.flatnonzero(find_missing(values.astype(object)))
    named = Labels(first, places, int(missing[0]) if len(missing) else None)
    named = labels.spread(named, rows, inverse, request)
    found = labels.to_groups(named, request)
    return found._replace(
        values=values if request.equal_nan else values[named.inverse[found.first]]
    )


def _series_of(x: Any) -> Any:
    """Wrap a column for narwhals, unless it is a NumPy array inside."""
    is_column = frames.is_table(x) and not frames.is_frame(x)
    if not is_column or isinstance(getattr(x, "dtype", None), np.dtype):
        return None
    return frames.columns_of(x, "the column")[0]


def _times(series: Any, name: str) -> NDArray[Any]:
    stored = _stored(series)
    return as_array(stored.tz_convert(None) if getattr(stored, "tz", None) else stored, name)


def _stored(series: Any) -> Any:
    """Look through pandas, to its own array or to Arrow's."""
    if not series.implementation.is_pandas():
        return series.to_native()
    array = series.to_native().array
    return array.__arrow_array__() if getattr(array.dtype, "storage", "") == "pyarrow" else array


def _is_pandas_time(series: Any) -> bool:
    return series.implementation.is_pandas() and series.to_native().dtype.kind in "mM"


def _is_categorical(series: Any) -> bool:
    import narwhals.stable.v2 as nw

    return isinstance(series.dtype, nw.Categorical | nw.Enum)


def _is_text(series: Any) -> bool:
    import narwhals.stable.v2 as nw

    if series.implementation.is_polars() and not isinstance(series.dtype, nw.String | nw.Binary):
        return False  # to export its objects may abort the process
    return holds_text(_stored(series))


def _category_codes(series: Any, name: str) -> NDArray[Any]:
    if (column := cells.arrow_column(series)) is not None:
        return arrow.dictionary_codes(column)
    stored = _stored(series)
    if series.implementation.is_polars():
        return as_array(stored.to_physical(), name)
    return np.asarray(stored.codes)
