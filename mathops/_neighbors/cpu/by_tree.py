"""The tree as a nominator. It declines where no tree applies, or the blocks would be faster."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.validation import allocate_result, total_memory
from mathops._pairs.search import SMALLER_GRAPHS, Search
from mathops._pairs.tree import producer as choice
from mathops._sparse_input.types import Compressed

from .tree_nearest import Nearest
from .tree_within import Within

TYPICAL_K = 10
INT32, INT64 = np.dtype(np.int32), np.dtype(np.int64)


def prepare(search: Search) -> None:
    """Give the candidates a tree for all later searches, if it prunes for queries like them."""
    k = min(TYPICAL_K, search.pairs.count_b - 1)
    if k:
        choice.keep_index(search, lambda arguments, _: _trial_of_nearest(arguments, k))


def nearest(search: Search, distances: NDArray[Any], indices: NDArray[np.intp]) -> bool:
    def make_job(arguments: choice.Arguments, numbers: NDArray[np.intp] | None) -> Nearest:
        if numbers is None:
            return Nearest(*arguments, distances, indices)
        return _trial_of_nearest(arguments, -(-indices.shape[1] // choice.TRIAL_SHARE))

    ready = choice.get_ready(search, make_job, neighbors=indices.shape[1])
    if ready is not None:
        ready.job.fill(ready.queries, ready.threads, search.report)
    return ready is not None


def _trial_of_nearest(arguments: choice.Arguments, k: int) -> Nearest:
    """Make a search that serves only to probe, and so has no rows of results."""
    return Nearest(*arguments, np.empty((0, k)), np.empty((0, k), np.intp))


def within(search: Search, radii: NDArray[Any]) -> Compressed | None:
    def make_job(arguments: choice.Arguments, numbers: NDArray[np.intp] | None) -> Within:
        return Within(*arguments, _as_float64(radii if numbers is None else radii[numbers]))

    ready = choice.get_ready(search, make_job, passes=2)
    if ready is None:
        return None
    job, queries, threads = ready
    pairs, dtype = search.pairs, search.pairs.result_type
    estimate = job.entry_count * pairs.count_a // choice.PROBED_QUERIES
    most = search.pair_count
    if most > 2**26:  # fewer fit in any memory
        most = total_memory() // (dtype.itemsize + INT32.itemsize)
    indptr = job.count(queries, most, threads, None)
    if indptr is None:
        raise _too_large(max(estimate, job.entry_count), dtype)
    size = int(indptr[-1])
    try:
        data = allocate_result((size,), dtype, SMALLER_GRAPHS)
        indices = allocate_result((size,), _index_type(size), SMALLER_GRAPHS)
    except MemoryError:
        raise _too_large(size, dtype) from None
    job.fill(queries, data, indices, threads, search.report)
    return Compressed(data, indices, indptr, (pairs.count_a, pairs.count_b))


def _as_float64(radii: NDArray[Any]) -> NDArray[np.float64]:
    if radii.strides == (0,):
        return np.broadcast_to(np.float64(radii[0]), len(radii))
    return radii.astype(np.float64, copy=False)


def _index_type(entries: int) -> np.dtype[Any]:
    return INT32 if entries < 2**31 else INT64


def _too_large(entries: int, dtype: np.dtype[Any]) -> MemoryError:
    size = entries * (dtype.itemsize + _index_type(entries).itemsize)
    return MemoryError(
        f"the graph would have about {entries:,} entries and need {size / 1e9:,.1f} GB, "
        f"which cannot be allocated; {SMALLER_GRAPHS}"
    )
