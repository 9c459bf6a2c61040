"""Runs a neighbour search on a checked `Pairs`, for the in-memory and Dask functions.

Query i does not get candidate ``i + own_offset``, unless `own_offset` is None.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._base.threads import check_workers
from mathops._base.validation import allocate_result, arithmetic_type, as_integer, as_real_number
from mathops._distance.pairs import Pairs
from mathops._distance.parameters import CallableMetric
from mathops._distance.run import complete
from mathops._sparse_input.types import Compressed

from .cpu import choose as cpu


def read_k(k: int, row_count: int, skips_own: bool) -> int:
    count = as_integer(k, "k")
    candidates = max(row_count - skips_own, 0)
    if not 0 <= count <= candidates:
        which = "the other rows of XA" if skips_own else "the rows of XB"
        raise ValueError(
            f"k must be between 0 and the {candidates} candidates, {which}; got k={count}"
        )
    return count


def read_radius(radius: float, result_type: np.dtype[Any]) -> np.floating[Any]:
    """Return the largest value of the result's type for which NumPy finds it ``<= radius``."""
    if as_real_number(radius, "radius") < 0:
        raise ValueError(f"radius must not be negative, got {radius}")
    exact = radius if isinstance(radius, np.generic | np.ndarray) else float(radius)
    with np.errstate(over="ignore", under="ignore"):
        rounded = result_type.type(exact)
        if rounded > exact or (np.isinf(rounded) and np.isfinite(exact)):
            return np.nextafter(rounded, result_type.type(0))
    return rounded


def find_nearest(
    pairs: Pairs, k: int, own_offset: int | None, workers: int | None, report: Report
) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Return the distances and indices of the `k` nearest, of at least `k` candidates."""
    check_workers(workers)
    shape, advice = (pairs.count_a, k), "ask for fewer neighbours, or pass fewer queries at once"
    indices = allocate_result(shape, np.dtype(np.intp), advice)
    distances = allocate_result(shape, pairs.result_type, advice)
    if indices.size:
        pairs = _ready(pairs, own_offset, workers)
        cpu.nearest(pairs, distances, indices, own_offset, workers, report)
    return distances, indices


def find_within(
    pairs: Pairs,
    radius: np.floating[Any],
    own_offset: int | None,
    workers: int | None,
    report: Report,
) -> Compressed:
    check_workers(workers)
    shape = pairs.count_a, pairs.count_b
    dtype = arithmetic_type(pairs.result_type)
    if not min(shape):
        indptr = np.zeros(pairs.count_a + 1, np.int64)
        return Compressed(np.empty(0, dtype), np.empty(0, np.int64), indptr, shape)
    pairs = _ready(pairs, own_offset, workers)
    return cpu.within(pairs, radius, own_offset, workers, report).astype(dtype)


def _ready(pairs: Pairs, own_offset: int | None, workers: int | None) -> Pairs:
    if isinstance(pairs.metric, CallableMetric) and own_offset is not None:
        # A function need not be defined for a row and itself.
        return pairs._replace(
            metric=pairs.metric._replace(skipped=range(own_offset, own_offset + 1))
        )
    return complete(pairs, workers)


def neighbor_graph(found: Compressed) -> Any:
    """Return a ``csr_array``, with the int32 indices that scikit-learn wants if they fit."""
    if max(*found.shape, len(found.data)) < 2**31:
        found = found._replace(indices=found.indices.astype(np.int32, copy=False))
    return found.to_scipy()
