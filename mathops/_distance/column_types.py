"""Tells what a table's columns hold, and refuses text that was meant as something else."""

import datetime
import re
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base import cells
from mathops._base.reader import as_array

KINDS: dict[str, Any] = {
    "text": str,
    "bytes": bytes,
    "numbers": Real | Decimal | np.bool_,
    "times": datetime.date | datetime.time | datetime.timedelta,
}
_THOUSANDS = r"\d{1,3}(([,.'\u2019 \u00a0\u202f]\d{3})+|(,\d\d)+,\d{3})"
# With a point or a comma before the decimals.
_NUMBER = re.compile(rf"\s*[-+\u2212]?(({_THOUSANDS}|\d+)([.,]\d*)?|\.\d+)([eE][-+]?\d+)?\s*")
_PLAIN_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")


def is_all_missing(series: Any) -> bool:
    return series.null_count() == len(series)


def holds_text(series: Any) -> bool:
    """Return True for strings, or objects that include strings, but not for a categorical."""
    import narwhals.stable.v2 as nw

    if series.dtype == nw.Object:
        return any(issubclass(kind, str) for kind in set(map(type, series)))
    return series.dtype == nw.String


def holds_categories(series: Any) -> bool:
    import narwhals.stable.v2 as nw

    if series.dtype == nw.Object:
        return any(issubclass(t, str | bytes | bool | np.bool_) for t in set(map(type, series)))
    is_coded = isinstance(
        series.dtype, nw.String | nw.Binary | nw.Categorical | nw.Enum | nw.Boolean
    )
    return is_coded and not is_all_missing(series)


def declared_levels(series: Any, label: str) -> NDArray[Any] | None:
    """Return the categories of an ordered categorical, lowest first; or None for other types."""
    import narwhals.stable.v2 as nw

    if not isinstance(series.dtype, nw.Categorical | nw.Enum):
        return None
    if cells.declared_ranks(series[:0], label) is None or is_all_missing(series):
        return None
    if (column := cells.arrow_column(series)) is None:
        return cells.read_column(series.cat.get_categories(), label, True)
    longest = max((chunk.dictionary.drop_null() for chunk in column.chunks), key=len)
    return as_array(longest.unique(), label, exact=True)


def refuse_numbers_as_text(parts: list[tuple[str, NDArray[Any], NDArray[Any]]]) -> None:
    """Refuse a column of numbers that a CSV reader made text because of a few other cells.

    Each part has a column's label, its distinct present values, and their counts.
    """
    surplus = 0
    for _, values, counts in parts:
        is_number = np.fromiter(map(_is_number, values.tolist()), bool, len(values))
        surplus += counts[is_number].sum() - counts[~is_number].sum()
    if surplus <= 0:
        return
    texts = [
        (label, x) for label, values, _ in parts for x in values.tolist() if isinstance(x, str)
    ]
    label, cell = min(texts, key=lambda text: _is_number(text[1]) + _is_plain_number(text[1]))
    raise ValueError(
        f"{label} is text, with cells such as {cell!r}, but most of them are numbers; convert it "
        "to numbers, with a missing value for each cell that is not one, or name it in categorical"
    )


def _is_number(cell: Any) -> bool:
    if isinstance(cell, str):
        return _NUMBER.fullmatch(cell) is not None
    return isinstance(cell, Real | Decimal) and not isinstance(cell, bool)


def _is_plain_number(text: str) -> bool:
    return _PLAIN_NUMBER.fullmatch(text) is not None


def refuse_unlike(values: NDArray[Any], known: NDArray[Any], label: str) -> None:
    """Refuse a column with different types in two tables, as a CSV reader may give it."""
    ours, theirs = _kind_of(values), _kind_of(known)
    if ours and theirs and ours != theirs:
        raise ValueError(
            f"{label} holds {ours}, but the same column of the other table holds {theirs}, so no "
            "two values would match; convert both to one type"
        )


def _kind_of(values: NDArray[Any]) -> str | None:
    """Return None if there are no values, or they are of several kinds."""
    if values.size and values.dtype.kind in "mM":
        return "times"
    types = set(map(type, values.tolist()))
    fits = (name for name, kind in KINDS.items() if all(issubclass(t, kind) for t in types))
    return next(fits, None) if types else None
