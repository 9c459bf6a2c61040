"""Checks the arguments of `positive_negative_pair`, and puts them in a form the kernels read."""

import datetime
import numbers
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.imports import loaded
from mathops._base.reader import as_array, as_ordered, as_real_array
from mathops._base.validation import as_integer
from mathops._grouping import columns, objects, ranks
from mathops._grouping.object_hashes import find_missing
from mathops._grouping.types import Groups, Request

ID_TYPES = "integers or strings, or dates, durations or UUIDs"
TIMES = datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64


class ScoredRows(NamedTuple):
    """Aligned, native vectors without NaN."""

    scores: NDArray[Any]
    labels: NDArray[Any]
    queries: NDArray[Any] | None  # integers that sort as the ids do
    weights: NDArray[np.float64] | None
    is_censored: bool = False  # then a label is twice its time's rank, plus 1 unless an event
    distinct_ids: NDArray[Any] | None = None  # by query, where `queries` are not the ids

    def ids_at(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        if self.queries is None:
            return np.zeros(len(rows), np.int64)
        queries = self.queries[rows]
        return queries if self.distinct_ids is None else self.distinct_ids[queries]


def read_rows(
    score: Any, label: Any, query_id: Any, weight: Any, event: Any, column: Any, workers: int | None
) -> ScoredRows:
    scores = select_column(read_scores(score), column)
    scores = _comparable(scores, "score", workers)
    size = len(scores)
    labels = _comparable(as_vector(read_labels(label), size, "label"), "label", workers)
    weights = None if weight is None else _native(_read_reals(weight, size, "weight"), np.float64)
    queries, ids = (None, None) if query_id is None else _read_queries(query_id, size, workers)
    if event is None and queries is not None:
        refuse_boolean_ids(queries if ids is None else ids)
    if event is not None:
        is_bound = ~_read_events(event, size)
        labels = ranks.rank(labels, workers)[0]
        labels *= 2
        labels += is_bound
    return ScoredRows(scores, labels, queries, weights, event is not None, ids)


def select_column(array: NDArray[Any], column: Any) -> NDArray[Any]:
    if array.ndim not in (1, 2):
        raise ValueError(f"score must have shape (n,) or (n, depth), got {array.shape}")
    depth = array.shape[1] if array.ndim == 2 else 1
    if column is None and depth > 1:
        raise ValueError(
            f"score has {depth} columns, so pass column= to pick one; "
            "column=1 is the positive class of a binary predict_proba"
        )
    column = 0 if column is None else as_integer(column, "column")
    if not -depth <= column < depth:
        raise ValueError(
            f"column must be in [{-depth}, {depth}) for a score of shape {array.shape}, "
            f"got {column}"
        )
    return array[:, column] if array.ndim == 2 else array


def refuse_boolean_ids(ids: NDArray[Any]) -> None:
    """Refuse boolean ids, which are most likely events in the place that lifelines gives them."""
    types = set(map(type, ids)) if ids.dtype.kind == "O" else {ids.dtype.type}
    if types and types <= {bool, np.bool_}:
        raise ValueError(
            "query_id, the third argument, holds booleans. If they are the event flags of censored "
            "times, pass them as event=; if they are the ids of two queries, convert them to "
            "integers"
        )


def as_vector(array: NDArray[Any], size: int, name: str) -> NDArray[Any]:
    _check_shape(array.shape, size, name)
    return array if array.ndim == 1 else array[:, 0]


def _check_shape(shape: tuple[int, ...], size: int, name: str) -> None:
    if shape not in ((size,), (size, 1)):
        raise ValueError(
            f"{name} must have shape ({size},) or ({size}, 1), as score has length {size}; "
            f"got {shape}"
        )


def read_scores(x: Any) -> NDArray[Any]:
    return as_real_array(x, "score", exact=True, as_ranks=True)


def read_labels(x: Any) -> NDArray[Any]:
    """Read real numbers, times, UUIDs or the ranks of ordered categories."""
    if (values := columns.read_times(x, "label")) is None:
        values = as_ordered(x, "label")
    kind = values.dtype.kind
    if kind in "mM" or (kind == "O" and any(map(_is_time_or_uuid, set(map(type, values.flat))))):
        return values
    try:
        return as_real_array(values, "label", exact=True)
    except TypeError as error:
        raise TypeError(f"{error}. For labels that are words, use an ordered categorical") from None


def _is_time_or_uuid(kind: type) -> bool:
    return issubclass(kind, (*TIMES, loaded("uuid", "UUID")))


def _comparable(values: NDArray[Any], name: str, workers: int | None) -> NDArray[Any]:
    """Return numbers of a type that the kernels read, which compare exactly as `values` do."""
    _refuse_missing(values, name)
    if values.dtype.char in "Og":
        try:
            return ranks.rank(values, workers)[0]
        except TypeError as error:
            raise TypeError(f"{name} must hold values with an order: {error.__cause__}") from None
    values = _native(values, values.dtype)
    return values.view(np.int64) if values.dtype.kind in "mM" else values


def _read_reals(x: Any, size: int, name: str) -> NDArray[Any]:
    values = as_vector(as_real_array(x, name), size, name)
    _refuse_missing(values, name)
    return values


def _read_events(event: Any, size: int) -> NDArray[np.bool_]:
    flags = _read_reals(event, size, "event")
    if flags.dtype.kind != "b" and (is_wrong := (flags != 0) & (flags != 1)).any():
        row = int(is_wrong.argmax())
        raise ValueError(f"event must hold booleans, or 0 and 1; got {flags[row]} in row {row}")
    return flags != 0


def _read_queries(
    query_id: Any, size: int, workers: int | None
) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """Return an integer for each row that sorts as its id does, and the id of each integer."""
    request = Request(first=True, inverse=True, workers=workers)
    if (series := columns.as_coded(query_id)) is not None:
        _check_shape((len(query_id),), size, "query_id")
        return _check_ids(columns.unique(series, "query_id", request))
    ids = as_array(query_id, "query_id", exact=True)
    ids = as_vector(ids, size, "query_id")
    if ids.dtype.kind in "biuf":
        return _native(ids, ids.dtype) if ids.dtype.kind != "f" else _integer_ids(ids), None
    if ids.dtype.kind not in "OTSUmM":
        raise TypeError(f"query_id must hold {ID_TYPES}, got values of type {ids.dtype}")
    try:
        found = objects.unique_along(ids, None, request)
    except TypeError:
        names = " and ".join(sorted({type(value).__name__ for value in ids[~find_missing(ids)]}))
        raise TypeError(f"query_id must hold ids of one type, got a mix of {names}") from None
    return _check_ids(found)


def _check_ids(found: Groups) -> tuple[NDArray[Any], NDArray[Any]]:
    """Check the distinct ids, which are sorted, with any missing value last."""
    ids = found.values.astype(object) if found.values.dtype.kind == "T" else found.values
    if len(ids) and find_missing(ids[-1:].astype(object))[0]:
        row = int(found.first[-1])
        raise id_error(None, row) if ids[-1] is None else nan_error("query_id", row)
    if ids.dtype.kind in "Ofc":
        values = ids.tolist()
        types = set(map(type, values))
        if others := {kind for kind in types if not _is_id_type(kind)}:
            for value, row in zip(values, found.first.tolist(), strict=True):
                is_number = isinstance(value, numbers.Number) and not isinstance(value, complex)
                if type(value) in others and not (is_number and value % 1 == 0):
                    raise id_error(repr(value), row)
    return found.inverse, ids


def _is_id_type(kind: type) -> bool:
    return issubclass(kind, numbers.Integral | np.bool_ | str | bytes) or _is_time_or_uuid(kind)


def _integer_ids(floats: NDArray[Any]) -> NDArray[np.int64]:
    _refuse_missing(floats, "query_id")
    with np.errstate(invalid="ignore"):
        integers = floats.astype(np.int64)
    if (wrong := np.flatnonzero(integers != floats)).size:
        raise id_error(floats[wrong[0]], wrong[0])
    return integers


def _native(array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    return array.astype(np.dtype(dtype).newbyteorder("="), copy=not array.flags.aligned)


def _refuse_missing(values: NDArray[Any], name: str) -> None:
    if values.dtype.kind in "fmMO":
        is_missing = find_missing(values) if values.dtype.kind == "O" else np.isnan(values)
        if is_missing.any():
            raise nan_error(name, int(is_missing.argmax()))


def nan_error(name: str, row: int) -> ValueError:
    return ValueError(f"{name} is NaN in row {row}; drop that row or fill it first")


def id_error(value: object, row: int) -> TypeError:
    return TypeError(f"query_id must hold {ID_TYPES}, got {value} in row {row}")
