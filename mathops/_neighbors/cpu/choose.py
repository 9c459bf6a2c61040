"""The back end's entry for neighbours: a k-d tree where that is faster, else the blocked search."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._base.threads import thread_count
from mathops._distance.cpu.store import make_source
from mathops._distance.pairs import Problem
from mathops._sparse_input.read import from_canonical
from mathops._sparse_input.types import Compressed

from . import sinks
from .scipy_tree import TreeSearch, tree_repays


def nearest(
    problem: Problem,
    distances: NDArray[Any],
    indices: NDArray[np.intp],
    own_offset: int | None,
    workers: int | None,
    report: Report,
) -> None:
    """Fill `distances` and `indices`, which have a column for each neighbour."""
    k = indices.shape[1]
    if not tree_repays(problem, k, workers):
        _blocked_nearest(problem, distances, indices, own_offset, workers, report)
        return
    unsettled = TreeSearch(problem, own_offset, workers, report).nearest(distances, indices)
    if not len(unsettled):
        return
    # These rows are not consecutive, so each drops itself from one neighbour more.
    shape = len(unsettled), k + (own_offset is not None)
    found = np.empty(shape, distances.dtype), np.empty(shape, np.intp)
    rest = problem._replace(a=problem.a[unsettled], count_a=len(unsettled))
    _blocked_nearest(rest, *found, None, workers, report)
    is_kept = np.ones(shape, bool)
    if own_offset is not None:
        is_kept = found[1] != (unsettled + own_offset)[:, np.newaxis]
        is_kept[is_kept.all(axis=1), -1] = False
    distances[unsettled], indices[unsettled] = (part[is_kept].reshape(-1, k) for part in found)


def _blocked_nearest(
    problem: Problem,
    distances: NDArray[Any],
    indices: NDArray[np.intp],
    own_offset: int | None,
    workers: int | None,
    report: Report,
) -> None:
    source = make_source(problem, workers)
    threads = thread_count(workers, problem.count_a * problem.count_b * source.pair_cost)
    sinks.nearest(source, distances, indices, own_offset, threads, report)


def within(
    problem: Problem,
    radius: np.floating[Any],
    own_offset: int | None,
    workers: int | None,
    report: Report,
) -> Compressed:
    if tree_repays(problem, 0, workers) and tree_repays(
        problem, _typical_count(problem, radius, workers), workers
    ):
        return TreeSearch(problem, own_offset, workers, report).within(radius)
    return _blocked_within(problem, radius, own_offset, workers, report)


def _blocked_within(
    problem: Problem,
    radius: np.floating[Any],
    own_offset: int | None,
    workers: int | None,
    report: Report,
) -> Compressed:
    source = make_source(problem, workers)
    threads = thread_count(workers, problem.count_a * problem.count_b * source.pair_cost)
    is_symmetric = problem.b is problem.a and own_offset == 0
    if is_symmetric and report is not None:
        report = functools.partial(_report_twice, report)
    parts = sinks.within(
        source, radius, problem.result_type, own_offset, is_symmetric, threads, report
    )
    found = Compressed(*parts, (problem.count_a, problem.count_b))
    return _mirror(found) if is_symmetric else found


def _report_twice(report: Callable[[int], object], pairs: int) -> None:
    report(2 * pairs)


def _mirror(upper: Compressed) -> Compressed:
    """Add the transpose. SciPy's own sum would drop the stored zeros."""
    lower = from_canonical(upper.to_scipy().T.tocsr())
    runs = np.column_stack([np.diff(lower.indptr), np.diff(upper.indptr)]).ravel()
    is_lower = np.tile([True, False], upper.shape[0]).repeat(runs)

    def interleave(below: NDArray[Any], above: NDArray[Any]) -> NDArray[Any]:
        both = np.empty(len(is_lower), above.dtype)
        both[is_lower], both[~is_lower] = below, above
        return both

    data, indices = interleave(lower.data, upper.data), interleave(lower.indices, upper.indices)
    return Compressed(data, indices, lower.indptr + upper.indptr, upper.shape)


def _typical_count(problem: Problem, radius: np.floating[Any], workers: int | None) -> float:
    """Estimate the neighbours of one query, from about 16 queries and 16,000 candidates."""
    a, b = problem.a[:: problem.count_a // 16 + 1], problem.b[:: problem.count_b // 16_000 + 1]
    sample = problem._replace(a=a, b=b, count_a=len(a), count_b=len(b))
    found = _blocked_within(sample, radius, None, workers, None)
    return len(found.data) / (len(a) * len(b)) * problem.count_b
