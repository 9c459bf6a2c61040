"""What the tasks of the distance and neighbour functions do."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.validation import arithmetic_type, is_sparse
from mathops._distance.cpu.moments import partial_moments
from mathops._distance.estimate import Moments, apply_estimate, merge_moments
from mathops._distance.pairs import Pairs, apply_parameters, read_pairs
from mathops._distance.parameters import CallableMetric, MetricLike
from mathops._distance.ranges import apply_ranges, extremes_of
from mathops._distance.rows import scale_columns
from mathops._distance.run import store_distances
from mathops._neighbors.run import (
    find_nearest,
    find_within,
    neighbor_graph,
    read_radius,
    rounded_to,
    with_own_first,
)
from mathops._sparse_input.read import from_canonical

Nearest = tuple[NDArray[Any], NDArray[np.intp]]


@dataclasses.dataclass(frozen=True)
class Arguments:
    """The arguments of one call, which each task applies to its own blocks."""

    metric: MetricLike
    params: dict[str, Any]
    dtype: np.dtype[Any]
    workers: int | None
    estimate: tuple[Any, NDArray[Any] | None] | None = None  # from all rows

    def pairs(self, a: Any, b: Any) -> Pairs:
        inputs = {"XA": a} if b is a else {"XA": a, "XB": b}
        pairs = read_pairs("matrix", inputs, self.metric, self.params, self.dtype, self.workers)
        if self.estimate is None:
            return pairs
        metric, rescale = self.estimate
        if rescale is not None:  # which is for the columns that have a weight
            pairs = apply_parameters(pairs).map_rows(lambda rows: scale_columns(rows, rescale))
            metric = metric._replace(kept_columns=None)
        return pairs._replace(metric=metric)


def moments(call: Arguments, rows: Any) -> Moments:
    pairs = apply_parameters(call.pairs(rows, rows))
    parts = partial_moments(pairs.matrices, pairs.metric.definition.needs_matrix, call.workers)
    return merge_all_moments(*parts)


def merge_all_moments(first: Moments, *others: Moments) -> Moments:
    for other in others:
        first = merge_moments(first, other)
    return first


def extremes(call: Arguments, rows: Any) -> NDArray[Any]:
    return extremes_of(apply_parameters(call.pairs(rows, rows)).matrices)


def merge_extremes(*parts: NDArray[Any]) -> NDArray[Any]:
    return extremes_of(parts)


def estimate(call: Arguments, overall: Any, width: int) -> Arguments:
    no_rows = np.empty((0, width))
    metric = call.pairs(no_rows, no_rows).metric
    if metric.definition.reads_tables:
        return dataclasses.replace(call, estimate=apply_ranges(metric, overall))
    return dataclasses.replace(call, estimate=apply_estimate(metric, [overall]))


def distances(call: Arguments, a: Any, b: Any, skipped: range = range(0)) -> NDArray[Any]:
    """A function need not be defined where a column minus its row is `skipped`."""
    pairs = call.pairs(a, b)
    if isinstance(pairs.metric, CallableMetric):
        pairs = pairs._replace(metric=pairs.metric._replace(skipped=skipped))
    out = np.empty(pairs.shape, pairs.result_type)
    store_distances(pairs, out, call.workers, None)
    return out


def later_distances(call: Arguments, a: Any, b: Any, first: int) -> NDArray[Any]:
    """Compare with the rows of `b` from `first`. Row i needs only those from ``first + i``."""
    return distances(call, a, b[max(first, 0) :], range(-a.shape[0], min(first, 0)))


def band(start: int, stop: int, *blocks: Any) -> Any:
    """Cut rows [start, stop) out of consecutive blocks."""
    parts = []
    for block in blocks:
        parts.append(block[max(start, 0) : stop])
        start, stop = start - block.shape[0], stop - block.shape[0]
    if is_sparse(parts[0]):
        import scipy.sparse

        return scipy.sparse.vstack(parts, format="csr")
    return np.concatenate(parts)


def condense(skip: int, length: int, *pieces: NDArray[Any]) -> NDArray[Any]:
    """Join a band's distances to the rows after its first, and cut out one condensed chunk."""
    rectangle = np.hstack(pieces)
    triangle = np.concatenate([row[i:] for i, row in enumerate(rectangle)])
    return triangle[skip : skip + length]


def nearest(call: Arguments, a: Any, b: Any, k: int, first_of_b: int, skips_own: bool) -> Nearest:
    pairs = call.pairs(a, b)
    pairs = pairs._replace(result_type=arithmetic_type(call.dtype))  # float16 only after the merge
    k = min(k, max(pairs.count_b - skips_own, 0))
    found, indices = find_nearest(pairs, k, 0 if skips_own else None, call.workers, None)
    return found, indices + first_of_b


def merge_nearest(k: int, *parts: Nearest) -> Nearest:
    """The parts come in the order of their indices, which a stable sort keeps among ties."""
    found, indices = (np.hstack(arrays) for arrays in zip(*parts, strict=True))
    order = np.argsort(found, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(found, order, axis=1), np.take_along_axis(indices, order, axis=1)


def finish_nearest(call: Arguments, a: Any, found: Nearest, own_start: int | None) -> Nearest:
    """Round the distances. If the queries are the rows from `own_start`, put each one first."""
    found = rounded_to(found[0], call.dtype), found[1]
    if own_start is None:
        return found
    return with_own_first(call.pairs(a, a), *found, own_start, call.workers)


def within(call: Arguments, a: Any, b: Any, radius: Any, skips_own: bool) -> Any:
    pairs = call.pairs(a, a if skips_own else b)
    own_offset, radius = 0 if skips_own else None, read_radius(radius, call.dtype, pairs.count_a)
    return neighbor_graph(find_within(pairs, radius, own_offset, call.workers, None))


def merge_within(*parts: Any) -> Any:
    import scipy.sparse

    return neighbor_graph(from_canonical(scipy.sparse.hstack(parts, format="csr")))
