"""Finds a type that holds several values unchanged, where NumPy's own choice may not."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .validation import has_large_values

# NumPy's fixed-width strings are all padded to the longest. That is accepted up to SHORT_TEXT
# characters, and up to LONGEST_PADDED_TEXT if the longest is at most MOST_PADDING times the mean.
SHORT_TEXT = 64
LONGEST_PADDED_TEXT = 256
MOST_PADDING = 4


def common_type(arrays: Sequence[NDArray[Any]], exact: bool) -> np.dtype[Any]:
    """Promote as NumPy does, but take objects for unlike kinds and where a value would change.

    Integers may round, unless `exact`.
    """
    dtypes = {values.dtype for values in arrays} or {np.dtype(np.float64)}
    kinds = {dtype.kind for dtype in dtypes}
    if len(kinds) > 1 and not kinds <= set("biufc"):
        return np.dtype(object)
    if kinds <= set("mM") and not _share_a_unit(arrays):
        return np.dtype(object)
    dtype = np.result_type(*dtypes)
    integers = (values for values in arrays if values.dtype.kind in "iu")
    is_rounded = exact and dtype.kind in "fc" and any(map(has_large_values, integers))
    return np.dtype(object) if is_rounded else dtype


def check_time_units(times: Sequence[Any], name: str) -> None:
    """Refuse NumPy's arrays or scalars of times that would overflow the finest of their units."""
    dtypes = {value.dtype for value in times}
    if len(dtypes) == 1:
        return
    by_unit = [np.concatenate([x for x in times if x.dtype == t], axis=None) for t in dtypes]
    if not _share_a_unit(by_unit):
        raise ValueError(
            f"{name} holds times in the units {' and '.join(sorted(map(str, dtypes)))}, and some "
            "are beyond the range of the finest unit; convert them all to a coarser unit with "
            "astype"
        )


def _share_a_unit(arrays: Sequence[NDArray[Any]]) -> bool:
    try:
        finest = np.result_type(*{times.dtype for times in arrays})
        return all(
            np.array_equal(times.astype(finest).astype(times.dtype), times, equal_nan=True)
            for times in arrays
            if times.dtype != finest
        )
    except (OverflowError, TypeError):  # the second is for months beside days
        return False


def at_fixed_width(texts: Sequence[Any]) -> NDArray[Any] | None:
    """Return a vector of NumPy's text, unless that would pad much or strip a trailing NUL."""
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    longest = int(lengths.max())
    if longest > SHORT_TEXT and longest > min(LONGEST_PADDED_TEXT, MOST_PADDING * lengths.mean()):
        return None
    array = np.array(texts, (str if isinstance(texts[0], str) else bytes, longest))
    return array if (np.strings.str_len(array) == lengths).all() else None


def with_missing(values: NDArray[Any], is_missing: NDArray[np.bool_], exact: bool) -> NDArray[Any]:
    """Insert a row of NaN or NaT among the rows of `values` wherever `is_missing` is true."""
    if not is_missing.any():
        return values
    is_float_or_time = values.dtype.kind in "fcmM"
    dtype = values.dtype if is_float_or_time else common_type([values, np.empty(0)], exact)
    fill = None if dtype.kind in "mM" else np.nan
    result = np.full((len(is_missing), *values.shape[1:]), fill, dtype)
    result[~is_missing] = values
    return result
