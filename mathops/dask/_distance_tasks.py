"""What the tasks of the distance functions do, and the estimates that searches share."""

import dataclasses
import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.validation import is_sparse
from mathops._distance.checks import check_values
from mathops._distance.cpu.moments import partial_moments
from mathops._distance.estimate import Moments, apply_estimate, check_observations, merge_moments
from mathops._distance.pairs import Pairs, apply_parameters
from mathops._distance.parameters import BoundMetric, CallableMetric, MetricLike
from mathops._distance.ranges import apply_ranges, extremes_of
from mathops._distance.reading import read_pairs, read_side, rows_of
from mathops._distance.rows import scale_columns
from mathops._distance.run import store_distances

from ._graph import starts_of


@dataclasses.dataclass(frozen=True)
class Arguments:
    """The arguments of one call, which each task applies to its own blocks."""

    metric: MetricLike
    params: dict[str, Any]
    dtype: np.dtype[Any]
    workers: int | None
    is_search: bool = False
    estimate: tuple[Any, NDArray[Any] | None] | None = None  # from all blocks

    def pairs(self, a: Any, b: Any) -> Pairs:
        inputs = {"XA": a} if b is a else {"XA": a, "XB": b}
        pairs = read_pairs(
            "matrix",
            inputs,
            self.metric,
            self.params,
            self.dtype,
            self.workers,
            is_search=self.is_search,
        )
        if self.estimate is None:
            return pairs
        metric, rescale = self.estimate
        if rescale is not None:  # which is for the columns that have a weight
            pairs = apply_parameters(pairs).map_rows(lambda rows: scale_columns(rows, rescale))
            metric = metric._replace(kept_columns=None)
        return pairs._replace(metric=metric)


def checked(
    name: str,
    metric: BoundMetric,
    arithmetic: np.dtype[Any],
    workers: int | None,
    block: Any,
    block_info: Any = None,
) -> Any:
    rows = rows_of(read_side(block, name, "matrix", metric.definition), name, workers)
    first_row = block_info[0]["array-location"][0][0]
    check_values(rows.data, name, metric, arithmetic, workers, first_row=first_row)
    return block


def moments(call: Arguments, rows: Any, first_row: int) -> Moments:
    pairs = apply_parameters(call.pairs(rows, rows))
    if call.is_search:
        check_observations(pairs.b.data, pairs.metric, first_row)
    parts = partial_moments(pairs.matrices, pairs.metric.definition.needs_matrix, call.workers)
    return merge_all_moments(*parts)


def merge_all_moments(*parts: Moments) -> Moments:
    return functools.reduce(merge_moments, parts)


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
    """A callable metric is not called for the entries [i, j] with j - i in `skipped`."""
    pairs = call.pairs(a, b)
    if isinstance(pairs.metric, CallableMetric):
        pairs = pairs._replace(metric=pairs.metric._replace(skipped=skipped))
    out = np.empty(pairs.shape, pairs.result_type)
    store_distances(pairs, out, call.workers, None)
    return out


def later_distances(call: Arguments, a: Any, block: Any, rows: slice, offset: int) -> NDArray[Any]:
    """Compare `a` with rows that start `offset` after it. Only the upper triangle is needed."""
    return distances(call, a, block[rows], range(-a.shape[0], 1 - offset))


def stack_rows(*blocks: Any) -> Any:
    if is_sparse(blocks[0]):
        import scipy.sparse

        return scipy.sparse.vstack(blocks, format="csr")
    return (np.ma if any(map(np.ma.isMaskedArray, blocks)) else np).concatenate(blocks)


def band(start: int, stop: int, *blocks: Any) -> Any:
    """Cut rows [start, stop) out of consecutive blocks."""
    parts = []
    for block in blocks:
        parts.append(block[max(start, 0) : stop])
        start, stop = start - block.shape[0], stop - block.shape[0]
    return stack_rows(*parts)


def some_rows(piece: NDArray[Any], start: int, stop: int) -> NDArray[Any]:
    return piece[start:stop]


def condense(row: int, skip: int, length: int, *pieces: NDArray[Any]) -> NDArray[Any]:
    """Make one condensed chunk, from a band's distances to the rows after its first.

    The pieces stand side by side, and have the band's rows from `row` on. The chunk starts `skip`
    entries into that row's part of the triangle.
    """
    runs, starts = [], starts_of([piece.shape[1] for piece in pieces])
    for i in range(len(pieces[0])):
        first = row + i + (0 if i else skip)
        for piece, start in zip(pieces, starts, strict=False):
            runs.append(piece[i, max(first - start, 0) :][:length])
            length -= len(runs[-1])
    return np.concatenate(runs)
