"""Runs `positive_negative_pair` on a GPU. Importing this needs the extra "cuda"."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.device import gpu_library
from mathops._base.reader import as_array
from mathops._base.threads import check_workers
from mathops._base.validation import FLOAT64, require_real
from mathops._cuda.arrays import convert, to_gpu, to_host
from mathops._cuda.callers import borrow, working_for
from mathops._cuda.driver import xp
from mathops._ranking import inputs

from .count_pairs import count_pairs


def count_on_gpu(
    given: tuple[Any, Any, Any, Any], column: Any, per_query: bool, workers: int | None
) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """Take score, label, query_id and weight. Return the totals, and the ids if `per_query`."""
    check_workers(workers)
    with working_for(*given):
        if is_resident := any(map(gpu_library, given)):
            rows = inputs.ScoredRows(*_read_resident(*given, column))
        else:
            rows = inputs.read_rows(*given, None, column, workers)
        vectors: Any = rows.scores, rows.labels, rows.queries, rows.weights
        if not is_resident:
            vectors = [None if x is None else to_gpu(x) for x in vectors]
        scores, labels, queries, weights = vectors
        totals, first_rows = count_pairs(scores, labels, queries, weights, per_query)
        if first_rows is None:
            return totals, None
        if is_resident and queries is not None:
            return totals, to_host(queries[first_rows])
        return totals, rows.ids_at(to_host(first_rows))


def _read_resident(
    score: Any, label: Any, query_id: Any, weight: Any, column: Any
) -> tuple[Any, ...]:
    """Do as `inputs.read_rows`, for arrays on a GPU."""
    scores = _real(inputs.select_column(_borrow(score, "score"), column), "score")

    def vector(x: Any, name: str) -> Any:
        return _real(inputs.as_vector(_borrow(x, name), len(scores), name), name)

    labels = vector(label, "label")
    queries = None if query_id is None else _integer_ids(vector(query_id, "query_id"))
    if queries is not None:
        inputs.refuse_boolean_ids(queries)
    return scores, labels, queries, None if weight is None else vector(weight, "weight")


def _borrow(x: Any, name: str) -> Any:
    """What is not on the GPU is here a mere number, and fails the check of its shape."""
    return borrow(x, name) if gpu_library(x) else as_array(x, name)


def _real(values: Any, name: str) -> Any:
    require_real(values.dtype, name)
    if values.dtype.kind == "f" and bool((is_nan := xp.isnan(values)).any()):
        raise inputs.nan_error(name, int(is_nan.argmax()))
    return values


def _integer_ids(ids: Any) -> Any:
    if ids.dtype.kind != "f":
        return ids
    floats = convert(ids, FLOAT64)
    is_wrong = (xp.floor(floats) != floats) | (xp.abs(floats) >= 2.0**63)
    if bool(is_wrong.any()):
        row = int(is_wrong.argmax())
        raise inputs.id_error(float(floats[row]), row)
    return floats.astype(np.int64)
