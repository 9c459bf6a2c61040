"""Turns tables of numbers, categories and missing values into rows of floats.

A missing value becomes NaN, and a category becomes its index in a list of the column's categories.
With two tables, the second makes those lists, and the first's categories are looked up in them by
value. Those that are not found share one code, since they are never compared with each other. An
ordered category becomes its rank among the declared levels, which then counts as a number.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base import frames
from mathops._base.memory import allocate_result
from mathops._base.reader import as_array, as_real_array
from mathops._base.validation import (
    FLOAT64,
    arithmetic_type,
    float_result_type,
    is_sparse,
    require_real,
)
from mathops._grouping import columns, objects, ranks
from mathops._grouping.object_hashes import find_missing
from mathops._grouping.types import Groups, Request
from mathops._sparse_input.read import read_coordinates

from . import column_types
from .checks import check_integers
from .values import LARGEST_EXACT_FLOAT32

UNKNOWN = -1  # the code of a category that is not listed


class Coding(NamedTuple):
    """What the codes in a table's rows stand for."""

    categories: list[NDArray[Any]]  # of each categorical column, without missing values
    levels: dict[int, NDArray[Any]]  # of each ordered column, by its place
    empty: frozenset[int] = frozenset()  # the columns with no value, which any type matches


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
    coding: Coding


class Reading(NamedTuple):
    """How the tables of one call are read."""

    is_categorical: NDArray[np.bool_]
    is_weighted: NDArray[np.bool_]  # nothing in the other columns can be wrong
    levels: dict[int, NDArray[Any]]
    empty: frozenset[int]
    workers: int | None


def read_tables(
    inputs: dict[str, Any],
    params: dict[str, Any],
    workers: int | None,
    known: Coding | None = None,
    *,
    is_search: bool = False,
) -> Encoded:
    """Encode one or two inputs, by their own categories or by those of an earlier table.

    In a search, only the candidates declare an order or show that text was meant as numbers.
    """
    tables = [_open(x, name, workers) for name, x in inputs.items()]
    if not all(table.shape for table in tables) or len({t.shape[-1] for t in tables}) > 1:
        shapes = " and ".join(str(table.shape) for table in tables)
        raise ValueError(
            f"{' and '.join(inputs)} must hold rows with the same number of columns, got {shapes}"
        )
    named, deciding = params.get("categorical"), tables[-1:] if is_search else tables
    mask, is_weighted = _read_mask(named, tables), _are_weighted(params.get("w"), tables[0])
    levels = _read_levels(deciding) if known is None else known.levels
    if named is None:
        mask[list(levels)] = False
        for place in np.flatnonzero(mask & is_weighted).tolist():
            _check_text(deciding, place, workers)
    levels = {place: values for place, values in levels.items() if not mask[place]}
    reading = Reading(mask, is_weighted, levels, known.empty if known else frozenset(), workers)
    encoded, types, categories = {}, [], None if known is None else known.categories
    for table in reversed(tables):
        encoded[table.name], number_types, categories = _encode(table, reading, categories)
        types += number_types
    dtype = float_result_type(*set(types)) if types else FLOAT64
    in_order = {name: encoded[name] for name in inputs}
    return Encoded(
        in_order, params | {"categorical": mask}, dtype, Coding(categories or [], levels)
    )


def _open(x: Any, name: str, workers: int | None) -> Table:
    if frames.is_frame(x):
        series = frames.columns_of(x, name)
        return Table(name, (len(x), len(series)), x, series, frames.column_names(x) or ())
    if is_sparse(x):
        require_real(x.dtype, name)
        array = allocate_result(x.shape, x.dtype, f"gower needs {name} as a dense table")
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
    data_frames = [table for table in tables if table.series is not None]
    mask = np.zeros(width, bool)
    if given is None:
        for table in data_frames:
            mask |= np.array(list(map(column_types.holds_categories, table.series or [])), bool)
        return mask
    chosen = as_array([given] if isinstance(given, str) else given, "categorical")
    if chosen.dtype == bool and chosen.shape == (width,):
        return chosen.copy()
    if chosen.size and (chosen.dtype == bool or not data_frames):
        raise ValueError(
            f"categorical must be a boolean mask of shape ({width},) or, for a frame, column "
            f"names; got {chosen.dtype} values of shape {chosen.shape}"
        )
    for wanted in given if isinstance(given, list | tuple) else chosen.ravel().tolist():
        names = data_frames[0].names
        if wanted not in names:
            raise ValueError(
                f"categorical names {wanted!r}, which is not a column of {data_frames[0].name}"
            )
        mask |= [name == wanted for name in names]
    return mask


def _are_weighted(weights: Any, table: Table) -> NDArray[np.bool_]:
    """Weights of the wrong shape are refused later."""
    is_weighted = None if weights is None else as_real_array(weights, "w") != 0
    if is_weighted is None or is_weighted.shape != table.shape[-1:]:
        return np.ones(table.shape[-1], bool)
    return is_weighted


def _read_levels(tables: list[Table]) -> dict[int, NDArray[Any]]:
    """Where two tables declare an order, the last one's counts."""
    return {
        place: levels
        for table in tables
        for place in range(len(table.series or []))
        if (levels := column_types.declared_levels(*table.column(place))) is not None
    }


def _check_text(tables: list[Table], place: int, workers: int | None) -> None:
    parts = []
    for table in tables:
        if table.series is not None and column_types.holds_text(table.series[place]):
            found, is_present = _group(table, place, workers)
            label = table.column(place)[1]
            parts.append((label, found.values[is_present], found.counts[is_present]))
    column_types.refuse_numbers_as_text(parts)


def _encode(
    table: Table, reading: Reading, known: list[NDArray[Any]] | None
) -> tuple[NDArray[Any], list[np.dtype[Any]], list[NDArray[Any]]]:
    """Return the rows, the types of the columns of numbers, and the categories."""
    mask, levels = reading.is_categorical, reading.levels
    if table.series is None and not (mask.any() or levels) and table.source.dtype.kind != "O":
        array = as_real_array(table.source, table.name)
        return array, [array.dtype], []
    places = set(np.flatnonzero(~mask).tolist()) - levels.keys() - reading.empty
    read = {place: _read_numbers(table, place, reading) for place in sorted(places)}
    numbers = {place: values for place, values in read.items() if values is not None}
    types = [values.dtype for values in numbers.values()]
    if table.series is None and table.source.dtype.kind == "f":
        types.append(table.source.dtype)
    dtype = arithmetic_type(float_result_type(*set(types), np.dtype(bool)))
    row_count = math.prod(table.shape[:-1])
    if max([row_count, *map(len, [*(known or []), *levels.values()])]) > LARGEST_EXACT_FLOAT32:
        dtype = np.promote_types(dtype, np.float64)
    rows = np.empty((row_count, len(mask)), dtype)
    for place in np.flatnonzero(~mask).tolist():
        if place in levels:
            rows[:, place] = _read_ranks(table, place, reading)
        else:
            rows[:, place] = numbers.get(place, np.nan)
    categories = []
    for number, place in enumerate(np.flatnonzero(mask).tolist()):
        found, is_present = _group(table, place, reading.workers)
        distinct, codes = found.values[is_present], np.full(len(is_present), np.nan, dtype)
        if known is None:
            codes[is_present] = np.arange(len(distinct))
        else:
            if reading.is_weighted[place]:
                column_types.refuse_unlike(distinct, known[number], table.column(place)[1])
            codes[is_present] = _look_up(distinct, known[number], reading.workers)
        categories.append(distinct if known is None else known[number])
        rows[:, place] = codes[found.inverse]
    return rows.reshape(table.shape), types, categories


def _group(table: Table, place: int, workers: int | None) -> tuple[Groups, NDArray[np.bool_]]:
    """Return a column's distinct values in order of appearance, and which are not missing."""
    request = Request(first=True, inverse=True, counts=True, is_sorted=False, workers=workers)
    values, label = table.column(place)
    if table.series is not None and columns.is_coded(values):
        found = columns.unique(values, label, request)
    else:
        if table.series is not None:
            values = _one_per_cell(frames.read_column(values, label, True), label)
        found = objects.unique_along(values, None, request)
    return found, ~find_missing(found.values.astype(object))


def _one_per_cell(values: NDArray[Any], label: str) -> NDArray[Any]:
    if values.ndim > 1:
        raise TypeError(f"{label} holds vectors, but a table has one value in each cell")
    return values


def _read_numbers(table: Table, place: int, reading: Reading) -> NDArray[Any] | None:
    """Return None for a column that has neither a value nor a type of numbers."""
    values, label = table.column(place)
    if table.series is not None:
        if not values.dtype.is_numeric() and len(values) and column_types.is_all_missing(values):
            return None
        values = frames.read_column(values, label, True)
    if values.dtype.kind == "O" and values.ndim == 1:
        values = np.where(find_missing(values), np.nan, values)
    try:
        values = _one_per_cell(as_real_array(values, label, exact=True), label)
    except TypeError as error:
        raise TypeError(f"{error}; convert it, or put it in categorical") from None
    if reading.is_weighted[place]:
        check_integers(values[:, np.newaxis], label, FLOAT64, reading.workers)
    return as_real_array(values, label)


def _read_ranks(table: Table, place: int, reading: Reading) -> NDArray[np.float64]:
    (column, label), levels = table.column(place), reading.levels[place]
    found, is_present = _group(table, place, reading.workers)
    distinct, codes = found.values[is_present], np.full(len(is_present), np.nan)
    codes[is_present] = places = _look_up(distinct, levels, reading.workers)
    if not reading.is_weighted[place]:
        return codes[found.inverse]
    cure = "give both tables the same ordered categories, or name the column in categorical"
    if (places == UNKNOWN).any():
        raise ValueError(
            f"{label} has {distinct.tolist()[places.argmin()]!r}, which has no rank among the "
            f"ordered categories of the other table; {cure}"
        )
    own = None if table.series is None else frames.declared_ranks(column, label)
    if own is not None and (np.diff(places[own[found.first[is_present]].argsort()]) < 0).any():
        raise ValueError(
            f"{label} has its categories in another order than the other table; {cure}"
        )
    return codes[found.inverse]


def _look_up(values: NDArray[Any], known: NDArray[Any], workers: int | None) -> NDArray[np.int64]:
    if not (len(values) and len(known)):
        return np.full(len(values), UNKNOWN, np.int64)
    if values.dtype.kind != known.dtype.kind:  # NumPy would round an integer, or spell it as text
        values, known = _as_objects(values), _as_objects(known)
    codes = ranks.label_codes(np.concatenate([known, values]), "categories", workers)[0]
    return np.where(codes < len(known), codes, UNKNOWN)[len(known) :]


def _as_objects(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] == "ns":
        values = values.astype(f"{values.dtype.kind}8[us]")  # or they would become integers
    return values.astype(object)
