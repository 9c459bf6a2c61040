"""Runs a search on checked `Pairs`, for the in-memory and the Dask functions.

Query i does not get candidate ``i + own_offset``, unless `own_offset` is None.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._base.threads import check_workers
from mathops._base.validation import (
    FLOAT16,
    FLOAT32,
    allocate_result,
    arithmetic_type,
    as_integer,
    as_real_number,
)
from mathops._distance.pairs import Pairs
from mathops._distance.run import complete
from mathops._sparse_input.types import Compressed

from .cpu import choose
from .search import Search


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
    distances = allocate_result(shape, arithmetic_type(pairs.result_type), advice)
    if indices.size:
        choose.nearest(_search(pairs, own_offset, workers, report), distances, indices)
    elif report is not None:
        report(pairs.count_a * pairs.count_b)
    return _rounded(distances, pairs.result_type), indices


def find_within(
    pairs: Pairs, radius: Any, own_offset: int | None, workers: int | None, report: Report
) -> Compressed:
    """`radius` is one value of the result's type, or one for each query."""
    check_workers(workers)
    shape, dtype = (pairs.count_a, pairs.count_b), arithmetic_type(pairs.result_type)
    if not min(shape):
        indptr = np.zeros(pairs.count_a + 1, np.int64)
        return Compressed(np.empty(0, dtype), np.empty(0, np.int64), indptr, shape)
    if pairs.result_type == FLOAT16:
        radius = _largest_that_rounds_to(radius)
    radii = np.broadcast_to(radius, pairs.count_a)
    found = choose.within(_search(pairs, own_offset, workers, report), radii)
    return found._replace(data=_rounded(found.data, pairs.result_type).astype(dtype, copy=False))


def _search(pairs: Pairs, own_offset: int | None, workers: int | None, report: Report) -> Search:
    if pairs.result_type == FLOAT16:  # it would tie neighbours, or overflow, before they are ranked
        pairs = pairs._replace(result_type=FLOAT32)
    return Search(complete(pairs, workers), own_offset, workers, report)


def _rounded(distances: NDArray[Any], result_type: np.dtype[Any]) -> NDArray[Any]:
    if distances.dtype == result_type:
        return distances
    with np.errstate(over="ignore", under="ignore"):
        return distances.astype(result_type)


def _largest_that_rounds_to(halves: Any) -> Any:
    """Return the largest float32 that each float16 stands for."""
    with np.errstate(over="ignore", under="ignore"):
        above = np.minimum(np.nextafter(halves, np.float16(np.inf)), np.float32(2**16))
        middle = (np.float32(halves) + above) / 2
        return np.where(np.float16(middle) > halves, np.nextafter(middle, np.float32(0)), middle)


def neighbor_graph(found: Compressed) -> Any:
    """Return a ``csr_array``, with the int32 indices that scikit-learn wants if they fit."""
    if max(*found.shape, len(found.data)) < 2**31:
        found = found._replace(indices=found.indices.astype(np.int32, copy=False))
    return found.to_scipy()
