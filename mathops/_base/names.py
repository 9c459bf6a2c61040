"""Matches the columns of frames, and the labels of pandas vectors, by name.

Names count only where all of an argument's are text, and none is repeated. Elsewhere position
decides, as it does for arrays.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .frames import column_names, is_frame, is_table

Names = Sequence[Any]
UNLABELLED_TYPES = frozenset({np.ndarray, float, int})


def names_of(x: Any) -> list[str] | None:
    """Return the names along the last axis, if they count. A list has those of its first row."""
    if isinstance(x, list | tuple):
        x = x[0] if x else None
    if not is_table(x) or not (is_frame(x) or _is_labelled_vector(x)):
        return None
    return _if_usable(column_names(x))


def _is_labelled_vector(x: Any) -> bool:
    """Tell a pandas row from a column of vectors, whose labels are those of rows."""
    if not hasattr(x, "iloc") or x.index.dtype.kind in "biufmM":
        return False
    return x.dtype.kind != "O" or not any(map(np.ndim, x.dropna().iloc[:1]))


def _if_usable(names: Names | None) -> list[str] | None:
    is_text = names and all(isinstance(name, str) for name in names)
    return list(names) if names and is_text and len(set(names)) == len(names) else None


def match_names(
    arguments: Mapping[str, Any], known: Mapping[str, Names | None] | None = None
) -> dict[str, Any]:
    """Return the arguments, with columns in the order of the first that has the same names.

    `known` has names that come before all the arguments', under what to call their owner.
    """
    matched = dict(arguments)
    if UNLABELLED_TYPES.issuperset(map(type, matched.values())):
        return matched
    orders = {owner: usable for owner, x in (known or {}).items() if (usable := _if_usable(x))}
    for name, x in arguments.items():
        if isinstance(x, list | tuple) and _has_pandas_rows(x):
            matched[name] = [_matched(row, f"{name}[{i}]", orders) for i, row in enumerate(x)]
        elif is_table(x):
            matched[name] = _matched(x, name, orders)
    return matched


def match_both_axes(matrix: Any, name: str, known: Mapping[str, Names | None]) -> Any:
    """Match a square frame that has a row and a column for each column of the others.

    An axis without names is in the order of the other axis.
    """
    if not is_frame(matrix) or len(set(getattr(matrix, "shape", ()))) != 1:
        return matrix
    columns = names_of(matrix)
    rows = _if_usable(list(matrix.index)) if hasattr(matrix, "iloc") else None
    columns, rows = columns or rows, rows or columns
    if columns is None or rows is None:
        return matrix
    orders = {owner: usable for owner, x in known.items() if (usable := _if_usable(x))}
    column_places, row_places = _places(columns, name, orders), _places(rows, name, orders)
    if column_places is not None:
        matrix = _take_columns(matrix, column_places)
    if row_places is None:
        return matrix
    return matrix.take(row_places) if hasattr(type(matrix), "take") else matrix[row_places, :]


def _has_pandas_rows(items: Sequence[Any]) -> bool:
    if not items or isinstance(items[0], float | int):
        return False
    return any(hasattr(kind, "iloc") for kind in set(map(type, items)))


def _matched(x: Any, name: str, orders: dict[str, list[str]]) -> Any:
    names = names_of(x)
    places = None if names is None else _places(names, name, orders)
    return x if places is None else _take_columns(x, places)


def _places(names: list[str], name: str, orders: dict[str, list[str]]) -> list[int] | None:
    """Return where to take each column from, or None to leave them. New names join `orders`."""
    if names in orders.values():
        return None
    place_of = {column: place for place, column in enumerate(names)}
    for order in orders.values():
        if place_of.keys() == set(order):
            return [place_of[column] for column in order]
    for owner, order in orders.items():
        for place, column in enumerate(order):
            if place_of.get(column, place) != place:
                apart = ", ".join(map(repr, sorted(place_of.keys() ^ set(order))[:5]))
                raise ValueError(
                    f"{column!r} is column {place} of {owner} but column {place_of[column]} of "
                    f"{name}, and the columns cannot be matched by name because only one has "
                    f"{apart}; give both the same column names, or pass arrays to match by position"
                )
    orders[name] = names
    return None


def _take_columns(x: Any, places: list[int]) -> Any:
    if hasattr(type(x), "iloc"):
        return x.take(places, axis=x.ndim - 1)
    if hasattr(type(x), "column_names"):
        return x.select(places)
    return x if hasattr(type(x), "collect") else x[:, places]  # the reader refuses a lazy frame
