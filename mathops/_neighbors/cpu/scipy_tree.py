"""Neighbours in few dimensions, with SciPy's k-d tree supplying the candidates.

The tree orders ties arbitrarily and does its own arithmetic. So it only nominates: the
engine computes the candidates' distances, and a result stands only if every row that the
tree left out is farther by a safe margin. In so few columns the engine gives a pair the
same bits on every path, so the result is that of the blocked search.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._base.threads import thread_count
from mathops._distance.cpu.dense_rows import as_rows
from mathops._distance.cpu.prepare import survey
from mathops._distance.cpu.store import store
from mathops._distance.pairs import Pairs
from mathops._distance.parameters import BoundMetric
from mathops._distance.rows import Rows
from mathops._sparse_input.read import from_canonical
from mathops._sparse_input.types import Compressed

T = TypeVar("T")

MOST_COLUMNS = 8
LARGEST_P = 8
SAFE_RANGE = 2.0**60  # the tree's sums of p-th powers neither overflow nor underflow within it
CANDIDATES_PER_CHUNK = 2**16
QUERIES_PER_RADIUS_CHUNK = 1024
MOST_DUPLICATES = 2000  # equal points share one leaf, which the tree scans slowly
SAMPLE_ROWS = 512
WIDENINGS = (1, 4)  # times as many candidates; a tie wider than that goes to the blocked search

# Rough costs in nanoseconds, for choosing between the tree and the blocked search.
BUILD_PER_ROW = 300
BUILD_AT_LEAST = 1e6
QUERY_PER_NEIGHBOR = 50
QUERY_GROWTH_PER_COLUMN = 1.7
BLOCKED_PER_PAIR = 0.35
BLOCKED_PER_COLUMN = 0.06


def tree_repays(pairs: Pairs, neighbors: float, workers: int | None) -> bool:
    """Tell whether the tree is both applicable and faster, for this many neighbours a row."""
    metric, width = pairs.metric, pairs.a.data.shape[1]
    if not (
        isinstance(metric, BoundMetric)
        and metric.definition.is_p_norm
        and (1 <= metric.p <= LARGEST_P or metric.p == math.inf)
        and 1 <= width <= MOST_COLUMNS
        and pairs.result_type.itemsize in (4, 8)
        and not isinstance(pairs.a.data, Compressed)
        and not isinstance(pairs.b.data, Compressed)
        and metric.weights is None
        and metric.half_box is None
    ):
        return False
    blocked = pairs.count_b * (BLOCKED_PER_PAIR + BLOCKED_PER_COLUMN * width)
    query = (neighbors + 10) * QUERY_PER_NEIGHBOR * QUERY_GROWTH_PER_COLUMN**width
    saved = pairs.count_a * (blocked - query)
    threads = thread_count(workers, max(saved, 0))
    if saved / threads < BUILD_AT_LEAST + BUILD_PER_ROW * pairs.count_b:
        return False
    sides = [as_rows(rows, pairs.arithmetic, workers) for rows in (pairs.a.data, pairs.b.data)]
    values = survey(sides, threads)
    return (
        not values.has_nan
        and _most_duplicates(pairs.b.data) <= MOST_DUPLICATES
        and max(values.highest, -values.lowest) < SAFE_RANGE
        and values.smallest_nonzero > 1 / SAFE_RANGE
    )


def _most_duplicates(points: NDArray[Any]) -> float:
    """Estimate how often the commonest point occurs, if a sample shows it at all."""
    sample = points[np.random.default_rng(0).integers(0, len(points), SAMPLE_ROWS)]
    most = np.unique(sample, axis=0, return_counts=True)[1].max()
    return float(most * len(points) / SAMPLE_ROWS) if most > 3 else 0


def _build(points: NDArray[Any]) -> Any:
    from scipy.spatial import KDTree

    return KDTree(points, leafsize=16, balanced_tree=False, compact_nodes=False)


def _nearby_order(points: NDArray[Any]) -> NDArray[np.intp]:
    """Order points by the cell of a coarse grid, so that queries in a row share cached nodes."""
    cells_per_axis = int(2 ** (16 / points.shape[1]))
    cells = np.zeros(len(points), np.uint16)
    for column in points.T:
        low, span = float(column.min()), float(column.max()) - float(column.min())
        if span:
            position = (column - low) * ((cells_per_axis - 1) / span)
            cells = cells * (cells_per_axis % 2**16) + position.astype(np.uint16)
    return np.argsort(cells, kind="stable")


class TreeSearch:
    """A tree of the candidates, and the searches through it."""

    def __init__(
        self, pairs: Pairs, own_offset: int | None, workers: int | None, report: Report
    ) -> None:
        self.pairs = pairs.map_rows(lambda rows: as_rows(rows, pairs.arithmetic, workers))
        self.own_offset, self.workers, self.report = own_offset, workers, report
        self.tree = _build(self.pairs.b.data)
        self.is_squared = pairs.metric.definition.is_squared
        # More than the tree's and the engine's errors together, relative and in underflow.
        self.margin = 1 + 64 * float(np.finfo(pairs.result_type).eps)
        self.floor = float(np.finfo(pairs.result_type).tiny)

    def nearest(self, distances: NDArray[Any], indices: NDArray[np.intp]) -> NDArray[np.intp]:
        """Fill the rows that can be settled, and return the numbers of the others."""
        k = indices.shape[1]
        queries = _nearby_order(self.pairs.a.data)
        for widening in WIDENINGS:
            count = widening * (k + 1 + (self.own_offset is not None))
            if count > self.pairs.count_b or not len(queries):
                break

            def settle(rows: NDArray[np.intp], count: int = count) -> NDArray[np.intp]:
                near, found, is_settled = self._rank(rows, count, k)
                distances[rows], indices[rows] = near, found
                return rows[~is_settled]

            left = []
            for rows, rest in self._map(settle, queries, max(CANDIDATES_PER_CHUNK // count, 1)):
                left.append(rest)
                self._count_done(len(rows) - len(rest))
            queries = np.concatenate(left)
        return queries

    def _rank(
        self, rows: NDArray[np.intp], count: int, k: int
    ) -> tuple[NDArray[Any], NDArray[np.intp], NDArray[np.bool_]]:
        queries = self.pairs.a.data.take(rows, axis=0)
        rough, found = self.tree.query(queries, count, p=self.pairs.metric.p)
        near = self._distances(queries, found.ravel(), count).reshape(found.shape)
        is_own = found == (rows[:, np.newaxis] + (self.own_offset or 0))
        if self.own_offset is not None:
            near[is_own] = -1  # sorts first, to be cut off
        is_unordered = (near[:, 1:] <= near[:, :-1]).any(axis=1)
        order = np.lexsort((found[is_unordered], near[is_unordered]))
        near[is_unordered] = np.take_along_axis(near[is_unordered], order, axis=1)
        found[is_unordered] = np.take_along_axis(found[is_unordered], order, axis=1)
        if self.own_offset is not None:
            has_own = near[:, :1] < 0
            near, found = (np.where(has_own, x[:, 1:], x[:, :-1]) for x in (near, found))
        beyond = rough[:, -1] ** 2 if self.is_squared else rough[:, -1]
        return near[:, :k], found[:, :k], near[:, k - 1] < beyond / self.margin - self.floor

    def within(self, radius: np.floating[Any]) -> Compressed:
        reach = float(radius) * self.margin + self.floor
        reach = math.sqrt(reach) if self.is_squared else reach

        def collect(rows: NDArray[np.intp]) -> tuple[NDArray[Any], ...]:
            found = _build(self.pairs.a.data[rows]).sparse_distance_matrix(
                self.tree, reach, p=self.pairs.metric.p, output_type="ndarray"
            )
            i, j = rows[found["i"]], found["j"]
            near = self._distances(self.pairs.a.data.take(i, axis=0), j, 1)
            is_kept = near <= radius
            if self.own_offset is not None:
                is_kept &= j != i + self.own_offset
            kept = np.flatnonzero(is_kept)
            kept = kept[np.argsort(found["i"][kept] * self.pairs.count_b + j[kept])]
            return near[kept], j[kept], np.bincount(found["i"][kept], minlength=len(rows))

        parts = []
        queries = _nearby_order(self.pairs.a.data)
        for rows, part in self._map(collect, queries, QUERIES_PER_RADIUS_CHUNK):
            parts.append(part)
            self._count_done(len(rows))
        data, indices, counts = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        indptr = np.concatenate([[0], np.cumsum(counts)], dtype=np.int64)
        graph = Compressed(data, indices, indptr, (self.pairs.count_a, self.pairs.count_b))
        return from_canonical(graph.to_scipy()[np.argsort(queries)])

    def _distances(
        self, queries: NDArray[Any], candidates: NDArray[np.intp], per_query: int
    ) -> NDArray[Any]:
        count = len(candidates)
        near = np.empty(count, self.pairs.result_type)
        a, b = queries.repeat(per_query, axis=0), self.pairs.b.data.take(candidates, axis=0)
        pairs = self.pairs._replace(
            layout="paired", a=Rows(a), b=Rows(b), count_a=count, count_b=count
        )
        if count:
            store(pairs, near, 1, None)
        return near

    def _map(
        self, function: Callable[[NDArray[np.intp]], T], queries: NDArray[np.intp], step: int
    ) -> Iterable[tuple[NDArray[np.intp], T]]:
        """Run chunks of the queries on threads. The tree and the engine release the GIL."""
        from concurrent.futures import ThreadPoolExecutor

        chunks = np.array_split(queries, -(-len(queries) // step))
        pool = ThreadPoolExecutor(thread_count(self.workers, len(queries) * 1000))
        try:
            yield from zip(chunks, pool.map(function, chunks), strict=True)
        finally:
            pool.shutdown(cancel_futures=True)

    def _count_done(self, queries: int) -> None:
        if self.report is not None:
            self.report(queries * self.pairs.count_b)
