"""Runs a neighbour search on a checked `Problem`, for the in-memory and Dask functions.

Query i does not get candidate ``i + own_offset``, unless `own_offset` is None.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._base.threads import check_workers
from mathops._base.validation import allocate_result, arithmetic_type, as_integer, as_real_number
from mathops._distance.pairs import Problem, slice_rows
from mathops._distance.parameters import CustomMeasure
from mathops._distance.run import complete, store_distances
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
    problem: Problem, k: int, own_offset: int | None, workers: int | None, report: Report
) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Return the distances and indices of the `k` nearest, of at least `k` candidates."""
    check_workers(workers)
    shape, advice = (problem.count_a, k), "ask for fewer neighbours, or pass fewer queries at once"
    indices = allocate_result(shape, np.dtype(np.intp), advice)
    distances = allocate_result(shape, problem.result_type, advice)
    if isinstance(problem.measure, CustomMeasure):
        for i, candidates, row in _rows_of_distances(problem, own_offset, report):
            order = np.argsort(row, kind="stable")[:k]
            distances[i], indices[i] = row[order], candidates[order]
    elif indices.size:
        cpu.nearest(complete(problem, workers), distances, indices, own_offset, workers, report)
    return distances, indices


def find_within(
    problem: Problem,
    radius: np.floating[Any],
    own_offset: int | None,
    workers: int | None,
    report: Report,
) -> Compressed:
    check_workers(workers)
    shape = problem.count_a, problem.count_b
    if not isinstance(problem.measure, CustomMeasure) and min(shape):
        found = cpu.within(complete(problem, workers), radius, own_offset, workers, report)
        return found.astype(arithmetic_type(problem.result_type))

    data, indices = [np.empty(0, arithmetic_type(problem.result_type))], [np.empty(0, np.int64)]
    for _, candidates, row in _rows_of_distances(problem, own_offset, report):
        data.append(row[row <= radius])
        indices.append(candidates[row <= radius])
    indptr = np.cumsum([len(row) for row in indices], dtype=np.int64)
    return Compressed(np.concatenate(data), np.concatenate(indices), indptr, shape)


def neighbor_graph(found: Compressed) -> Any:
    """Return a ``csr_array``, with the int32 indices that scikit-learn wants if they fit."""
    if max(*found.shape, len(found.data)) < 2**31:
        found = found._replace(indices=found.indices.astype(np.int32, copy=False))
    return found.to_scipy()


def _rows_of_distances(
    problem: Problem, own_offset: int | None, report: Report
) -> Iterator[tuple[int, NDArray[np.intp], NDArray[Any]]]:
    """Yield each query's number, its candidates and their distances."""
    count = problem.count_b
    for i in range(problem.count_a):
        # A function need not be defined for a row and itself, so that pair is never computed.
        own = count if own_offset is None else i + own_offset
        parts = []
        for start, stop in [(0, own), (min(own + 1, count), count)]:
            a, b = slice_rows(problem.a, i, 1), slice_rows(problem.b, start, stop - start)
            parts.append(np.empty((1, stop - start), problem.result_type))
            run = problem._replace(a=a, b=b, count_a=1, count_b=stop - start)
            store_distances(run, parts[-1], 1, report)
        yield i, np.r_[:own, own + 1 : count], np.hstack(parts)[0]
