"""Turns tables of numbers, categories and gaps into rows of floats.

A gap becomes NaN, and a category its place in a list of its column's categories. The last table
of a call makes those lists. The other's categories are looked up in them by value, and any that
are missing share one code, since they never meet each other.
"""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mathops._base import frames
from mathops._base.reader import as_array, as_real_array
from mathops._base.validation import (
    allocate_result,
    arithmetic_type,
    float_result_type,
    is_sparse,
    require_real,
    warn,
)
from mathops._grouping import columns, objects, ranks
from mathops._grouping.object_hashes import find_gaps
from mathops._grouping.types import Groups, Request
from mathops._sparse_input.read import read_coordinates

from .values import LARGEST_EXACT_FLOAT32

Categories: TypeAlias = list[NDArray[Any]]  # of each categorical column, without gaps
UNKNOWN = -1  # the code of a category that is not listed


class Table(NamedTuple):
    """A frame, or an array whose last axis has the columns."""

    name: str
    shape: tuple[int, ...]
    source: Any
    series: list[Any] | None = None  # a frame's columns, for narwhals
    names: Sequence[Any] = ()

    def column(self, place: int) -> tuple[Any, str]:
        """Return a column, and its name for errors."""
        if self.series is None:
            return self.source[..., place].reshape(-1), f"column {place} of {self.name}"
        return self.series[place], f"column {self.names[place]!r} of {self.name}"


class Encoded(NamedTuple):
    inputs: dict[str, Any]
    params: dict[str, Any]  # in which `categorical` is a mask
    dtype: np.dtype[Any]  # of the distances, which the codes have no say in
    categories: Categories


def read_tables(
    inputs: dict[str, Any],
    params: dict[str, Any],
    workers: int | None,
    categories: Categories | None = None,
) -> Encoded:
    """Encode one or two inputs, by their own categories or by those of an earlier table."""
    tables = [_open(x, name, workers) for name, x in inputs.items()]
    if not all(table.shape for table in tables) or len({t.shape[-1] for t in tables}) > 1:
        shapes = " and ".join(str(table.shape) for table in tables)
        raise ValueError(
            f"{' and '.join(inputs)} must hold rows with the same number of columns, got {shapes}"
        )
    mask = _read_mask(params.get("categorical"), tables)
    encoded, types = {}, []
    for table in reversed(tables):
        encoded[table.name], number_types, categories = _encode(table, mask, categories, workers)
        types += number_types
    dtype = float_result_type(*set(types)) if types else np.dtype(np.float64)
    in_order = {name: encoded[name] for name in inputs}
    return Encoded(in_order, params | {"categorical": mask}, dtype, categories or [])


def _open(x: Any, name: str, workers: int | None) -> Table:
    if frames.is_frame(x):
        series = frames.columns_of(x, name)
        return Table(name, (len(x), len(series)), x, series, frames.column_names(x) or ())
    if is_sparse(x):
        require_real(x.dtype, name)
        array = allocate_result(x.shape, x.dtype, f"it is the dense table that {name} stands for")
        data, coords, _ = read_coordinates(x, name, workers)
        array[...] = 0
        array[coords] = data
    else:
        array = as_array(x, name, exact=True)
        if array.dtype.kind in "SU" and isinstance(x, list | tuple):
            array = np.array(x, object)  # NumPy spells numbers beside text as text
    return Table(name, array.shape, array)


def _read_mask(given: Any, tables: list[Table]) -> NDArray[np.bool_]:
    width = tables[0].shape[-1]
    whole_frames = [table for table in tables if table.series is not None]
    mask = np.zeros(width, bool)
    if given is None:
        for table in whole_frames:
            mask |= np.array([_holds_categories(one) for one in table.series or []], bool)
        return mask
    chosen = as_array([given] if isinstance(given, str) else given, "categorical")
    if chosen.dtype == bool and chosen.shape == (width,):
        return chosen.copy()
    if chosen.size and (chosen.dtype == bool or not whole_frames):
        raise ValueError(
            f"categorical must be a boolean mask of shape ({width},) or, for a frame, column "
            f"names; got {chosen.dtype} values of shape {chosen.shape}"
        )
    for wanted in given if isinstance(given, list | tuple) else chosen.ravel().tolist():
        names = whole_frames[0].names
        if wanted not in names:
            raise ValueError(f"categorical names {wanted!r}, which {whole_frames[0].name} lacks")
        mask |= [name == wanted for name in names]
    return mask


def _holds_categories(series: Any) -> bool:
    import narwhals.stable.v2 as nw

    if series.dtype == nw.Object:
        return any(issubclass(t, str | bytes | bool | np.bool_) for t in set(map(type, series)))
    return isinstance(series.dtype, nw.String | nw.Binary | nw.Categorical | nw.Enum | nw.Boolean)


def _encode(
    table: Table, mask: NDArray[np.bool_], known: Categories | None, workers: int | None
) -> tuple[NDArray[Any], list[np.dtype[Any]], Categories]:
    """Return the rows, the types of the columns of numbers, and the categories."""
    if table.series is None and not mask.any() and table.source.dtype.kind != "O":
        array = as_real_array(table.source, table.name)
        return array, [array.dtype], []
    numbers = {place: _read_numbers(table, place) for place in np.flatnonzero(~mask).tolist()}
    types = [values.dtype for values in numbers.values()]
    if table.series is None and table.source.dtype.kind == "f":
        types.append(table.source.dtype)
    dtype = arithmetic_type(float_result_type(*set(types), np.dtype(bool)))
    row_count = math.prod(table.shape[:-1])
    if max([row_count, *map(len, known or [])]) > LARGEST_EXACT_FLOAT32:
        dtype = np.promote_types(dtype, np.float64)
    rows = np.empty((row_count, len(mask)), dtype)
    for place, values in numbers.items():
        rows[:, place] = values
    categories = []
    for number, place in enumerate(np.flatnonzero(mask).tolist()):
        distinct, _, inverse, _ = _group(table, place, workers)
        is_present = ~find_gaps(distinct.astype(object))
        if known is not None:
            _warn_if_unlike(distinct[is_present], known[number], table.column(place)[1])
        categories.append(distinct[is_present] if known is None else known[number])
        codes = np.full(len(distinct), np.nan, dtype)
        codes[is_present] = (
            np.arange(len(categories[-1]))
            if known is None
            else _look_up(distinct[is_present], known[number], workers)
        )
        rows[:, place] = codes[inverse]
    return rows.reshape(table.shape), types, categories


def _group(table: Table, place: int, workers: int | None) -> Groups:
    request = Request(inverse=True, is_sorted=False, workers=workers)
    values, label = table.column(place)
    if table.series is not None and columns.is_coded(values):
        return columns.unique(values, label, request)
    if table.series is not None:
        values = _one_per_cell(frames.read_column(values, label, True), label)
    return objects.unique_along(values, None, request)


def _one_per_cell(values: NDArray[Any], label: str) -> NDArray[Any]:
    if values.ndim > 1:
        raise TypeError(f"{label} holds vectors, but a table has one value in each cell")
    return values


def _read_numbers(table: Table, place: int) -> NDArray[Any]:
    values, label = table.column(place)
    if table.series is not None:
        values = frames.read_column(values, label, False)
    if values.dtype.kind == "O" and values.ndim == 1:
        values = np.where(find_gaps(values), np.nan, values)
    try:
        values = as_real_array(values, label)
    except TypeError as error:
        raise TypeError(f"{error}; convert it, or put it in categorical") from None
    return _one_per_cell(values, label)


def _warn_if_unlike(values: NDArray[Any], known: NDArray[Any], label: str) -> None:
    """One stray word, or a code's leading 0, makes a reader take a column of numbers for text."""
    ours, theirs = _contents(values), _contents(known)
    if {ours, theirs} == {"text", "numbers"}:
        warn(
            f"{label} holds {ours}, but that of the other rows holds {theirs}, so no two values "
            "match; give both one type"
        )


def _contents(categories: NDArray[Any]) -> str | None:
    types = set(map(type, categories.tolist()))
    if types and all(issubclass(kind, str) for kind in types):
        return "text"
    return "numbers" if types and all(issubclass(kind, Real) for kind in types) else None


def _look_up(values: NDArray[Any], known: NDArray[Any], workers: int | None) -> NDArray[np.int64]:
    if values.dtype.kind != known.dtype.kind:  # NumPy would round an integer, or spell it as text
        values, known = _as_objects(values), _as_objects(known)
    codes = ranks.label_codes(np.concatenate([known, values]), "categories", workers)[0]
    return np.where(codes < len(known), codes, UNKNOWN)[len(known) :]


def _as_objects(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] == "ns":
        values = values.astype(f"{values.dtype.kind}8[us]")  # or they would become integers
    return values.astype(object)
