"""Groups a column of pandas, polars or Arrow by what it stores, with no object for each row.

Text is read from Arrow's buffers. Categories and zoned times go by their integers, and only the
distinct values go through the reader.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base import frames
from mathops._base.reader import as_array

from . import labels, objects
from .object_hashes import find_gaps
from .string_chunks import arrow_chunks, holds_text, take_from_arrow
from .types import Groups, Labels, Request

LONGEST_PADDED_TEXT = 256  # characters: NumPy's fixed width pads every string to the longest


def is_coded(x: Any) -> bool:
    """Tell a column that `unique` here takes."""
    series = _series_of(x)
    if series is None or not len(series):
        return False
    return _is_time(series) or _is_categorical(series) or holds_text(_stored(series))


def read_times(x: Any, name: str) -> NDArray[Any] | None:
    """Read a pandas column of times, with its zone as UTC; or return None for anything else."""
    series = _series_of(x)
    if series is None or not _is_time(series):
        return None
    stored = _stored(series)
    return as_array(stored.tz_convert(None) if hasattr(stored, "tz") else stored, name)


def unique(column: Any, name: str, request: Request) -> Groups:
    series = _series_of(column)

    def read(rows: NDArray[Any]) -> NDArray[Any]:
        return as_array(series[rows].to_native(), name, exact=True)

    if (times := read_times(column, name)) is not None:
        found = objects.unique_along(times, None, request._replace(first=True))
    elif _is_categorical(series):
        codes = _category_codes(series, name)
        named = labels.label_through(codes, lambda rows, r: _label(read(rows), r), request)
        found = labels.to_groups(named, request)
    else:
        chunks = arrow_chunks(_stored(series))
        found = labels.to_groups(labels.label_strings(chunks, len(series), request), request)
        values = take_from_arrow(chunks, found.first)
        is_padded = series.implementation.is_polars() and _suits_fixed_width(values)
        return found._replace(values=values.astype(str) if is_padded else values)
    return found._replace(values=read(found.first))


def _series_of(x: Any) -> Any:
    """Wrap a column for narwhals, unless it is a NumPy array inside."""
    is_column = frames.is_table(x) and not frames.is_frame(x)
    if not is_column or isinstance(getattr(x, "dtype", None), np.dtype):
        return None
    return frames.columns_of(x, "the column")[0]


def _stored(series: Any) -> Any:
    """Look through pandas, to its own array or to Arrow's."""
    if not series.implementation.is_pandas():
        return series.to_native()
    array = series.to_native().array
    return array.__arrow_array__() if getattr(array.dtype, "storage", "") == "pyarrow" else array


def _is_time(series: Any) -> bool:
    return series.implementation.is_pandas() and series.to_native().dtype.kind in "mM"


def _is_categorical(series: Any) -> bool:
    import narwhals.stable.v2 as nw

    return isinstance(series.dtype, nw.Categorical | nw.Enum)


def _category_codes(series: Any, name: str) -> NDArray[Any]:
    stored = _stored(series)
    if series.implementation.is_polars():
        return as_array(stored.to_physical(), name)
    if hasattr(stored, "codes"):
        return np.asarray(stored.codes)
    return as_array(stored.combine_chunks().indices, name)  # which merges the dictionaries


def _label(categories: NDArray[Any], request: Request) -> Labels:
    request = request._replace(first=True, counts=False, equal_nan=True)
    _, first, inverse, _ = objects.unique_along(categories, None, request)
    gaps = inverse[find_gaps(categories.astype(object))]
    return Labels(first, inverse, int(gaps[0]) if len(gaps) else None)


def _suits_fixed_width(values: NDArray[Any]) -> bool:
    """polars gives NumPy text of a fixed width, which has no gaps and drops a final NUL."""
    return all(
        isinstance(text, str) and len(text) <= LONGEST_PADDED_TEXT and not text.endswith("\0")
        for text in values.tolist()
    )
