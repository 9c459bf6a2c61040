"""Checks the arguments of `positive_negative_pair`, and puts them in a form the kernels read."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.validation import as_array, as_integer, as_real_array
from mathops._grouping import ranks

LARGEST_EXACT_FLOAT = 2**53  # larger integers may round to the same float64


def read_rows(
    score: Any, label: Any, query_id: Any, weight: Any, column: Any, workers: int | None
) -> tuple[Any, ...]:
    """Return the scores, labels, queries and weights for a kernel, and each row's query id."""
    scores = _comparable(select_column(_as_exact_array(score, "score"), column), "score", workers)
    size = len(scores)
    labels = read_labels(label, size, workers)
    weights = None if weight is None else read_weights(weight, size)
    ids, queries = (None, None) if query_id is None else read_queries(query_id, size, workers)
    return scores, labels, queries, weights, ids


def select_column(array: NDArray[Any], column: Any) -> NDArray[Any]:
    column = as_integer(column, "column")
    if array.ndim not in (1, 2):
        raise ValueError(f"score must have shape (n,) or (n, depth), got {array.shape}")
    depth = array.shape[1] if array.ndim == 2 else 1
    if not -depth <= column < depth:
        raise ValueError(
            f"column must be in [{-depth}, {depth}) for a score of shape {array.shape}, "
            f"got {column}"
        )
    return array[:, column] if array.ndim == 2 else array


def read_labels(label: Any, size: int, workers: int | None) -> NDArray[Any]:
    return _comparable(as_vector(_as_exact_array(label, "label"), size, "label"), "label", workers)


def read_weights(weight: Any, size: int) -> NDArray[np.float64]:
    weights = as_vector(as_real_array(weight, "weight"), size, "weight")
    _refuse_nan(weights, "weight")
    return _native(weights, np.dtype(np.float64))


def read_queries(
    query_id: Any, size: int, workers: int | None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return each row's id, and an integer for it that sorts as the ids do."""
    ids = as_vector(_as_exact_array(query_id, "query_id"), size, "query_id")
    if ids.dtype.kind in "OT":
        return _read_object_ids(ids.astype(object, copy=False))
    if ids.dtype.kind in "SU":
        return ids, ranks.rank(ids, workers)[0]
    if ids.dtype.kind == "f":  # as when a table of floats holds them
        _refuse_nan(ids, "query_id")
        with np.errstate(invalid="ignore"):
            whole = ids.astype(np.int64)
        if (wrong := np.flatnonzero(whole != ids)).size:
            raise id_error(ids[wrong[0]], wrong[0])
        ids = whole
    if ids.dtype.kind not in "biu":
        raise TypeError(f"query_id must hold integers or strings, got values of type {ids.dtype}")
    ids = _native(ids, ids.dtype)
    return ids, ids


def _read_object_ids(ids: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    values = ids.tolist()
    types = set(map(type, values))
    for family in (numbers.Integral, str, bytes):
        if all(issubclass(found, family) for found in types):
            places = {value: place for place, value in enumerate(sorted(set(values)))}
            return ids, np.fromiter(map(places.__getitem__, values), np.int64, len(values))
    for row, value in enumerate(values):
        if isinstance(value, float | np.floating) and np.isnan(value):
            raise nan_error("query_id", row)
        if not isinstance(value, numbers.Integral | str | bytes):
            raise id_error(repr(value), row)
    names = " and ".join(sorted(found.__name__ for found in types))
    raise TypeError(f"query_id must hold only integers or only strings, got a mix of {names}")


def _as_exact_array(x: Any, name: str) -> NDArray[Any]:
    """Convert to an array, but keep as objects what NumPy would round or turn into text."""
    array = as_array(x, name)
    if isinstance(x, list | tuple):
        if array.dtype.kind == "f" and _may_be_rounded(array):
            return np.array(x, object)
        if array.dtype.kind in "SU" and array.ndim == 1 and len(set(map(type, x))) > 1:
            return np.array(x, object)
    return array


def _may_be_rounded(floats: NDArray[Any]) -> bool:
    sizes = np.abs(floats)
    return bool(((sizes >= np.float64(LARGEST_EXACT_FLOAT)) & (sizes < np.inf)).any())


def as_vector(array: NDArray[Any], size: int, name: str) -> NDArray[Any]:
    if array.shape not in ((size,), (size, 1)):
        raise ValueError(
            f"{name} must have shape ({size},) or ({size}, 1), as score has length {size}; "
            f"got {array.shape}"
        )
    return array if array.ndim == 1 else array[:, 0]


def _comparable(values: NDArray[Any], name: str, workers: int | None) -> NDArray[Any]:
    """Return numbers of a type that the kernels read, which compare exactly as `values` do."""
    reals = as_real_array(values, name)
    _refuse_nan(reals, name)
    if values.dtype.kind == "O" and _may_be_rounded(reals):
        # NumPy's scalars round an integer to compare it with a float. Python's do not.
        exact = [value.item() if isinstance(value, np.generic) else value for value in values]
        return ranks.rank(np.array(exact, object), workers)[0]
    if reals.dtype.char == "g":
        return ranks.rank(reals, workers)[0]
    return _native(reals, reals.dtype)


def _native(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    return array.astype(dtype.newbyteorder("="), copy=not array.flags.aligned)


def _refuse_nan(values: NDArray[Any], name: str) -> None:
    if values.dtype.kind == "f" and (is_nan := np.isnan(values)).any():
        raise nan_error(name, int(is_nan.argmax()))


def nan_error(name: str, row: int) -> ValueError:
    return ValueError(f"{name} is NaN in row {row}; drop that row or fill it first")


def id_error(value: object, row: int) -> TypeError:
    return TypeError(f"query_id must hold integers or strings, got {value} in row {row}")
