"""The back end's entry for neighbours: a k-d tree where that is faster, else the blocked search."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._distance.cpu.store import make_source, threads_for
from mathops._distance.pairs import Pairs
from mathops._distance.rows import Rows
from mathops._sparse_input.read import from_canonical
from mathops._sparse_input.types import Compressed

from . import sinks
from .scipy_tree import TreeSearch, tree_repays


def nearest(
    pairs: Pairs,
    distances: NDArray[Any],
    indices: NDArray[np.intp],
    own_offset: int | None,
    workers: int | None,
    report: Report,
) -> None:
    """Fill `distances` and `indices`, which have a column for each neighbour."""
    k = indices.shape[1]
    if not tree_repays(pairs, k, workers):
        _blocked_nearest(pairs, distances, indices, own_offset, workers, report)
        return
    unsettled = TreeSearch(pairs, own_offset, workers, report).nearest(distances, indices)
    if not len(unsettled):
        return
    # These rows are not consecutive, so each drops itself from one neighbour more.
    shape = len(unsettled), k + (own_offset is not None)
    found = np.empty(shape, distances.dtype), np.empty(shape, np.intp)
    rest = pairs.with_sides(Rows(pairs.a.data[unsettled]), pairs.b)
    _blocked_nearest(rest, *found, None, workers, report)
    is_kept = np.ones(shape, bool)
    if own_offset is not None:
        is_kept = found[1] != (unsettled + own_offset)[:, np.newaxis]
        is_kept[is_kept.all(axis=1), -1] = False
    distances[unsettled], indices[unsettled] = (part[is_kept].reshape(-1, k) for part in found)


def _blocked_nearest(
    pairs: Pairs,
    distances: NDArray[Any],
    indices: NDArray[np.intp],
    own_offset: int | None,
    workers: int | None,
    report: Report,
) -> None:
    source = make_source(pairs, workers)
    threads = threads_for(source, pairs.count_a * pairs.count_b, workers)
    sinks.nearest(source, distances, indices, own_offset, threads, report)


def within(
    pairs: Pairs,
    radius: np.floating[Any],
    own_offset: int | None,
    workers: int | None,
    report: Report,
) -> Compressed:
    if tree_repays(pairs, 0, workers) and tree_repays(
        pairs, _typical_count(pairs, radius, workers), workers
    ):
        return TreeSearch(pairs, own_offset, workers, report).within(radius)
    return _blocked_within(pairs, radius, own_offset, workers, report)


def _blocked_within(
    pairs: Pairs,
    radius: np.floating[Any],
    own_offset: int | None,
    workers: int | None,
    report: Report,
) -> Compressed:
    source = make_source(pairs, workers)
    threads = threads_for(source, pairs.count_a * pairs.count_b, workers)
    is_symmetric = pairs.b is pairs.a and own_offset == 0 and not source.holds_gil
    if is_symmetric and report is not None:
        report = functools.partial(_report_twice, report)
    parts = sinks.within(
        source, radius, pairs.result_type, own_offset, is_symmetric, threads, report
    )
    found = Compressed(*parts, (pairs.count_a, pairs.count_b))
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


def _typical_count(pairs: Pairs, radius: np.floating[Any], workers: int | None) -> float:
    """Estimate the neighbours of one query, from about 16 queries and 16,000 candidates."""
    a, b = pairs.a.data[:: pairs.count_a // 16 + 1], pairs.b.data[:: pairs.count_b // 16_000 + 1]
    sample = pairs.with_sides(Rows(a), Rows(b))
    found = _blocked_within(sample, radius, None, workers, None)
    return len(found.data) / (len(a) * len(b)) * pairs.count_b
