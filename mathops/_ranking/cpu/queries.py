"""Groups rows by query, and sends each query to the kernel for its size."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base import segments
from mathops._base.threads import thread_count
from mathops._grouping import radix
from mathops._grouping.choose import find_runs
from mathops._ranking.inputs import ScoredRows

from . import count_pairs

NANOSECONDS_PER_ROW = 20  # about what a small query takes on one core, to decide on threads


def count_on_cpu(
    rows: ScoredRows, per_query: bool, workers: int | None
) -> tuple[NDArray[Any], NDArray[np.int64] | None]:
    """Return the positive, negative and neutral totals, and with `per_query` a row of each query.

    With `per_query`, the totals have a column for each query, in rising order.
    """
    threads = thread_count(workers, len(rows.scores) * NANOSECONDS_PER_ROW)
    order, offsets = _group(rows.queries, len(rows.scores), threads)
    totals = count_pairs.count_small_queries(rows, order, offsets, per_query, threads)
    large = segments.longer_than(offsets, count_pairs.largest_small_query())
    with np.errstate(over="ignore", invalid="ignore"):  # huge or infinite weights
        if len(large):
            origins = offsets[large]
            sizes = offsets[large + 1] - origins
            found = count_pairs.count_large_queries(rows, order, origins, sizes, threads)
            if per_query:
                totals[:, large] = found
            else:
                totals = np.concatenate([totals, found], axis=1)
        if not per_query:
            return totals.sum(axis=1), None
    return totals, offsets[:-1] if order is None else order[offsets[:-1], 1]


def _group(
    queries: NDArray[Any] | None, size: int, threads: int
) -> tuple[NDArray[np.int64] | None, NDArray[np.int64]]:
    """Return the order that sorts the rows by query, if one is needed, and the queries' offsets."""
    everything = np.array([0, size] if size else [0], np.int64)
    if queries is None:
        return None, everything
    order, offsets = None, find_runs(queries, threads)
    if offsets is None:
        order = radix.order_of(queries, everything, threads)
        offsets = find_runs(order[:, 0], threads)
        assert offsets is not None
    return order, offsets
