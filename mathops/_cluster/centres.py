"""Ward, centroid and median linkage from the clusters' centres, in linear memory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._base.sampling import spread_over
from mathops._base.threads import thread_count
from mathops._base.validation import FLOAT64
from mathops._distance.cpu.sparse_plan import renumber_columns, to_dense
from mathops._distance.pairs import Pairs
from mathops._distance.rows import Rows
from mathops._grouping.choose import take
from mathops._grouping.types import Groups, Request
from mathops._pairs.copies import find_copies
from mathops._pairs.tree.tree_build import build_tree
from mathops._sparse_input.transposition import Transposer
from mathops._sparse_input.types import Compressed

from .cpu.centroids import BruteForceCentroids
from .cpu.merging import agglomerate
from .cpu.sparse_centroids import SparseCentroids
from .cpu.tree_centroids import TreeCentroids
from .matrices import merge_rows_by_matrix
from .types import Merges, NotFinite, with_copies

SEARCH_NANOSECONDS = 500  # apart from the terms
# For each pair and column: one query at a time, and eight at once as under Ward.
BRUTE_FORCE_NANOSECONDS = 0.08, 0.025
MOST_TREE_COLUMNS = 12  # beyond, the tree seldom repays its probe
FEWEST_TREE_ROWS = 3000  # for fewer, brute force takes less time than building the trees
FEW_COLUMNS = 4  # up to this, NumPy is much faster if it reduces one column at a time
PROBED_ROWS = 64
CENTRE_BYTES = 24  # for each value: an anchor, an offset, and its place in a panel or a list
# The product of dense rows is about this much faster, for each value, than that of sparse ones.
DENSE_SPEEDUP = 8
SMALL_MATRIX = 2**25  # bytes; up to this, sparse rows use a distance matrix, which is faster
# Scaled differences are at most 1. A scale beyond this power of two could overflow in the kernels.
LARGEST_SCALE = 600


def merge_centres(pairs: Pairs, method: str, workers: int | None, report: Report) -> Merges:
    rows, (count, depth) = pairs.a.data, pairs.a.data.shape
    is_sparse = isinstance(rows, Compressed)
    values = len(rows.data) if is_sparse else rows.size
    if count * count * FLOAT64.itemsize <= max(CENTRE_BYTES * values, SMALL_MATRIX * is_sparse):
        return merge_rows_by_matrix(pairs, method, workers, report)
    if not values:
        return Merges(np.zeros(count - 1, np.intp), np.arange(1, count), np.zeros(count - 1))
    weights = pairs.metric.weights
    scales = np.ones(depth) if weights is None else np.sqrt(weights).astype(FLOAT64)
    threads = thread_count(
        workers, count * (SEARCH_NANOSECONDS + values * BRUTE_FORCE_NANOSECONDS[0])
    )
    if is_sparse and count * depth > DENSE_SPEEDUP * values:
        return Merges(*agglomerate(_sparse_clusters(rows, scales, method, threads), report))

    rows = to_dense(rows).astype(pairs.arithmetic, copy=False)
    exponent = _exponent(_half_ranges(rows), scales)
    copies = find_copies(Rows(rows), workers)
    return with_copies(_merge_distinct(copies, method, scales, exponent, threads, report), copies)


def _merge_distinct(
    copies: Groups,
    method: str,
    scales: NDArray[np.float64],
    exponent: int,
    threads: int,
    report: Report,
) -> Merges:
    """Search by the tree if a sample shows that to be faster than brute force."""
    rows, sizes, (count, depth) = copies.values, copies.counts, copies.values.shape
    if depth <= MOST_TREE_COLUMNS and count >= FEWEST_TREE_ROWS:
        tree = build_tree(rows.astype(FLOAT64, copy=False), scale=scales, workers=threads)
        order = tree.parts()[0].astype(np.intp)
        points = _points(take(rows, order, Request(workers=threads)))
        in_tree = TreeCentroids(method, points, sizes[order], scales, exponent, threads, tree)
        del tree
        brute_cost = count * (depth + 2) * BRUTE_FORCE_NANOSECONDS[method == "ward"]
        if in_tree.probe(spread_over(count, PROBED_ROWS)) < brute_cost + SEARCH_NANOSECONDS:
            first, second, heights = agglomerate(in_tree, report)
            return Merges(order[first], order[second], heights)
        del in_tree, points
    by_brute_force = BruteForceCentroids(method, _points(rows), sizes, scales, exponent, threads)
    return Merges(*agglomerate(by_brute_force, report))


def _points(rows: NDArray[Any]) -> NDArray[np.float64]:
    """Return each row as an anchor and an offset. The offset holds longdouble's extra digits."""
    points = np.zeros((len(rows), 2 * rows.shape[1]))
    anchors, offsets = np.hsplit(points, 2)
    anchors[:] = rows
    if rows.itemsize > points.itemsize:
        offsets[:] = rows - anchors
    return points


def _sparse_clusters(
    rows: Compressed, scales: NDArray[np.float64], method: str, threads: int
) -> SparseCentroids:
    (rows,), used = renumber_columns([rows], threads)
    with np.errstate(over="ignore"):
        rows = rows.astype(FLOAT64)
    for at in np.flatnonzero(~np.isfinite(rows.data))[:1]:
        row = rows.indptr.searchsorted(at, "right") - 1
        raise NotFinite(int(row == 0), row, abs(rows.data[at]))
    by_columns = Transposer(rows, threads).transpose(rows.data)
    sizes = np.maximum.reduceat(np.abs(by_columns.data), by_columns.indptr[:-1])
    exponent = _exponent(sizes, scales[used])
    return SparseCentroids(method, rows, by_columns, scales[used], exponent, threads)


def _half_ranges(rows: NDArray[Any]) -> NDArray[np.float64]:
    """Return half of each column's range, or raise `NotFinite` if float64 cannot hold that."""
    with np.errstate(all="ignore"):
        if rows.shape[1] <= FEW_COLUMNS:
            ends = np.array([(column.min(), column.max()) for column in rows.T], FLOAT64).T
        else:
            ends = np.array([rows.min(axis=0), rows.max(axis=0)], FLOAT64)
        ranges = ends[1] - ends[0]
    for column in np.flatnonzero(~np.isfinite(ranges))[:1]:
        low, high = rows[:, column].argmin(), rows[:, column].argmax()  # both find a NaN
        raise NotFinite(low, high if high != low else int(low == 0), ranges[column])
    return ranges / 2


def _exponent(half_ranges: NDArray[np.float64], scales: NDArray[np.float64]) -> int:
    """Return the power of two that no column's scaled differences exceed."""
    of_scales = np.frexp(scales)[1]
    of_ranges = (np.frexp(half_ranges)[1] + 1 + of_scales)[half_ranges > 0]
    return int(of_ranges.max(initial=max(of_scales.max(), 0) - LARGEST_SCALE))
