"""Reads `where` and `exclude_same`, and pads the results that a filter leaves short."""

import datetime
from collections.abc import Iterable
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.frames import is_frame
from mathops._base.names import match_names
from mathops._base.reader import as_array, as_real_array
from mathops._grouping.columns import as_coded
from mathops._grouping.object_hashes import find_missing
from mathops._pairs.search import Labels
from mathops._unique.api import unique

from .types import Neighbors


class Filters(NamedTuple):
    """The checked filters of a search. `max_distance` is what `read_radius` returns."""

    where: NDArray[np.bool_] | None = None
    labels: Labels | None = None
    max_distance: Any = None


NO_FILTERS = Filters()

# A label of one kind never equals one of another. NumPy's durations are also Numbers.
LABEL_KINDS: dict[str, Any] = {
    "text": str,
    "bytes": bytes,
    "dates": datetime.date | np.datetime64,
    "durations": datetime.timedelta | np.timedelta64,
    "numbers": Number | np.bool_,
    "tuples": tuple,
}


def read_where(where: Any, count: int) -> NDArray[np.bool_] | None:
    if where is None:
        return None
    mask = as_real_array(where, "where")
    check_where(mask, count)
    return mask.astype(bool, copy=False).view(np.uint8) != 0  # a view may have other bytes than 1


def check_where(mask: Any, count: int) -> None:
    if mask.dtype != bool and mask.size:
        raise TypeError(
            f"where must be boolean, with no missing values; got {mask.dtype}. Fill any missing "
            "values, and pass a comparison such as where == 1. To select by row numbers, pass "
            "np.isin(range(n), numbers)"
        )
    if mask.shape != (count,):
        raise ValueError(
            f"where must have shape ({count},), one value for each candidate; got {mask.shape}"
        )


def sides_of_labels(exclude_same: Any, is_one_set: bool) -> dict[str, Any]:
    """Return the labels of each set, under the name that an error message gives them."""
    if is_one_set:
        return {"exclude_same": exclude_same}
    if not isinstance(exclude_same, tuple | list) or len(exclude_same) != 2:
        raise TypeError(
            "with separate queries, exclude_same must be a pair: "
            "(the queries' labels, the candidates' labels)"
        )
    sides = {f"exclude_same[{side}]": labels for side, labels in enumerate(exclude_same)}
    return match_names(sides) if all(map(is_frame, exclude_same)) else sides


def check_labels(shape: tuple[int, ...], count: int, name: str) -> None:
    if shape[:1] != (count,) or len(shape) > 2:
        raise ValueError(f"{name} must have a label for each of {count} rows, got shape {shape}")


def read_labels(
    exclude_same: Any,
    shape: tuple[int, int],
    is_one_set: bool,
    workers: int | None,
    checks_kinds: bool = True,
) -> Labels | None:
    """Number the labels. A missing one matches no other row's.

    A chunk need not hold all kinds of labels that its set does, so Dask turns off `checks_kinds`.
    """
    if exclude_same is None:
        return None
    given, sides = sides_of_labels(exclude_same, is_one_set), []
    for (name, x), count in zip(given.items(), shape, strict=False):
        is_coded = as_coded(x) is not None  # `unique` reads it with no object for each row
        sides.append(x if is_coded else as_array(x, name, exact=True, keep_mask=True))
        check_labels((len(x),) if is_coded else sides[-1].shape, count, name)
    widths = [side.shape[1] if len(getattr(side, "shape", ())) == 2 else 1 for side in sides]
    if widths[0] != widths[-1]:
        raise ValueError(
            f"exclude_same has {widths[0]} columns for the queries and {widths[-1]} for the "
            "candidates; give both the same columns"
        )
    if all(map(_are_numbered, sides)):
        codes = [np.ascontiguousarray(side, np.int64) for side in sides]
        return Labels(codes[0], codes[-1])

    values, codes = zip(*(_distinct(side, workers) for side in sides), strict=True)
    if is_one_set:
        own = len(values[0]) + np.arange(shape[0])
        numbers = np.where(_are_missing(values[0])[codes[0]], own, codes[0])
        return Labels(numbers, numbers)
    missing = [_are_missing(side) for side in values]
    if checks_kinds:
        check_kinds(*(np.asarray(x)[~mask] for x, mask in zip(values, missing, strict=True)))
    numbers, is_missing = _distinct(_side_by_side(*values), workers)[1], np.concatenate(missing)
    numbers = np.where(is_missing, len(numbers) + np.arange(len(numbers)), numbers)
    return Labels(numbers[codes[0]], numbers[len(values[0]) :][codes[1]])


def examples_of_kinds(labels: Any, workers: int | None) -> list[Any]:
    """Return a label of each type, which `check_kinds` can take in place of them all."""
    values = _distinct(labels, workers)[0]
    present = np.asarray(values)[~_are_missing(values)]
    present = present if present.dtype == object else present[:1]
    return list({_types_of(label): label for label in present}.values())


def _types_of(label: Any) -> Any:
    return tuple(map(_types_of, label)) if isinstance(label, tuple) else type(label)


def check_kinds(own: Iterable[Any], others: Iterable[Any]) -> None:
    """Refuse two sets' labels if their types alone show that none can match."""
    first, second = _kinds_of(own), _kinds_of(others)
    if first == second == {"tuples"}:
        for columns in zip(zip(*own, strict=False), zip(*others, strict=False), strict=False):
            check_kinds(*columns)
    elif first and second and first.isdisjoint(second) and "unknown" not in first | second:
        raise TypeError(
            f"exclude_same has {' and '.join(sorted(first))} for the queries but "
            f"{' and '.join(sorted(second))} for the candidates. These are never equal, so no row "
            "would be excluded. Convert both to one type, for example with astype"
        )


def _kinds_of(labels: Iterable[Any]) -> set[str]:
    if isinstance(labels, np.ndarray) and labels.dtype != object:
        labels = labels[:1]
    return {
        next((kind for kind, base in LABEL_KINDS.items() if issubclass(cls, base)), "unknown")
        for cls in set(map(type, labels))
    }


def _are_numbered(labels: Any) -> bool:
    is_vector = type(labels) is np.ndarray and labels.ndim == 1
    return is_vector and np.can_cast(labels.dtype, np.int64) and labels.min(initial=0) >= 0


def _distinct(labels: Any, workers: int | None) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Return a vector of the distinct labels, and each row's place in it."""
    if isinstance(labels, np.ndarray) and labels.ndim == 2:
        labels = labels[:, 0] if labels.shape[1] == 1 else _as_tuples(labels)
    return unique(labels, return_inverse=True, sorted=False, workers=workers)


def _as_tuples(rows: NDArray[Any]) -> NDArray[np.object_]:
    """Several columns make one label, which is missing if any of them is."""
    cells = rows if rows.dtype.kind in "mM" else rows.tolist()  # tolist would lose a time's unit
    labels = np.fromiter(map(tuple, cells), object, len(rows))
    labels[_are_missing(rows.ravel()).reshape(rows.shape).any(axis=1)] = None
    return labels


def _side_by_side(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """Join two vectors without changing a value, as NumPy's common type could."""
    first, second = np.asarray(first), np.asarray(second)
    kinds = {first.dtype.kind, second.dtype.kind}
    if first.dtype == second.dtype or kinds in ({"i"}, {"u"}, {"f"}, {"U"}):
        return np.concatenate([first, second])
    values = [x for side in (first, second) for x in (side.tolist() if side.dtype.names else side)]
    if kinds <= {"M", "O"} and "M" in kinds:  # the reader converts them to one unit
        return as_array(list(map(_as_numpy_time, values)), "exclude_same", exact=True)
    return np.fromiter(values, object, len(values))


def _as_numpy_time(value: Any) -> Any:
    """A zoned time becomes UTC, as do those of polars and Arrow when they are read."""
    if hasattr(value, "to_datetime64"):  # which keeps the nanoseconds of pandas
        return value.to_datetime64()
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    if value is None:
        return np.datetime64("NaT", "s")
    return np.datetime64(value) if isinstance(value, datetime.date) else value


def _are_missing(values: NDArray[Any]) -> NDArray[np.bool_]:
    plain = np.asarray(values)
    is_missing = find_missing(plain.astype(object)) if plain.dtype.kind in "OT" else plain != plain
    if type(values) is not np.ndarray and np.ma.isMaskedArray(values):
        is_missing |= values.recordmask
    return is_missing


def pad(found: Neighbors, filters: Filters, count: int, own_offset: int | None) -> None:
    """Replace NaN by infinity where it marks an empty place, and not a distance that is NaN."""
    distances, where, labels = found[0], filters.where, filters.labels
    if filters.max_distance is not None:
        np.fmin(distances, np.inf, out=distances)
        return
    if where is None and labels is None:
        return
    if not np.count_nonzero(is_short := np.isnan(distances[:, -1])):
        return
    short = np.flatnonzero(is_short)
    left = np.full(len(short), count if where is None else np.count_nonzero(where))
    if labels is not None:
        assert labels.of_candidates is not None
        others = np.sort(labels.of_candidates if where is None else labels.of_candidates[where])
        own = labels.of_queries[short]
        left -= others.searchsorted(own, "right") - others.searchsorted(own)
    elif where is not None and own_offset is not None:
        left -= where[short + own_offset]
    is_padding = np.arange(distances.shape[1]) >= left[:, np.newaxis]
    distances[short] = np.where(is_padding, np.inf, distances[short])
