"""What is built from the candidates: their inverted index, and their order by size."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.sampling import spread_over
from mathops._distance.cpu.prepare import survey
from mathops._distance.cpu.sparse_plan import LARGEST_SQUARED_NORM, renumber_columns
from mathops._distance.rows import Rows
from mathops._grouping.ranks import argsort
from mathops._sparse_input.transposition import Transposer
from mathops._sparse_input.types import Compressed

from .ranked_rows import EXTREME_KIND, REGULAR_KIND, Ranker, encode

MOST_COLUMNS_PER_ENTRY = 4  # beyond that, the lists' starts would outweigh the lists
SAMPLED_ENTRIES = 256  # their lists' lengths only decide how many threads to wake
MOST_PADDED = 32  # times a typical norm, whose row then keeps 10 of a posting's 15 bits


class Lists(NamedTuple):
    by_column: Compressed  # a row for each list, with the candidates ascending
    columns: NDArray[np.int64] | None  # that have a list, unless all do
    sizes: NDArray[np.float64]  # NaN where a row is not regular, like the next
    keys: NDArray[np.float64]  # as much of the size as a disjoint row's distance depends on
    order: NDArray[np.int64]  # the regular rows, by key and then by number
    extremes: NDArray[np.int64]
    oversized: NDArray[np.int64]  # the regular rows beyond the common size of an inner product
    size_range: tuple[float, float]
    typical_length: float  # of an entry's list
    integral: bool  # so that an inner product with a query of integers is an integer


def build_lists(rows: Rows, formula: str, weights: Any, threads: int) -> Lists:
    """`rows` have at least one entry, and their sizes as their statistics."""
    matrix, columns, common_size, integral = rows.data, None, np.inf, False
    if formula == "product":
        common_size = _common_size(rows.stats)
        rows = Rows(matrix, np.maximum(rows.stats, common_size))
        integral = weights is None and survey([matrix.data[np.newaxis]], threads).is_whole
    if rows.width > MOST_COLUMNS_PER_ENTRY * len(matrix.data):
        (matrix,), columns = renumber_columns([matrix], threads)
    transposer = Transposer(matrix, threads)
    ranker = Ranker(rows, transposer.indptr, columns, formula, weights)
    encoded, kinds = encode(ranker, threads)

    is_regular = kinds == REGULAR_KIND
    keys = sizes = np.where(is_regular, rows.stats, np.nan)
    if formula in ("cosine", "jaccard"):
        keys = np.sign(sizes)
    regular = argsort(keys, threads)[: np.count_nonzero(is_regular)]
    extremes = np.flatnonzero(kinds == EXTREME_KIND).astype(np.int64, copy=False)
    oversized = np.flatnonzero(sizes > common_size).astype(np.int64, copy=False)
    size_range = np.fmin.reduce(sizes, initial=common_size), np.fmax.reduce(sizes, initial=0)
    by_column = transposer.transpose(encoded)
    sample = matrix.indices[spread_over(len(encoded), SAMPLED_ENTRIES)]
    length = float((by_column.indptr[1:][sample] - by_column.indptr[sample]).mean())
    return Lists(
        by_column, columns, sizes, keys, regular, extremes, oversized, size_range, length, integral
    )


def _common_size(sizes: NDArray[np.float64]) -> float:
    """Choose a size to pad the rows to, as if each had one more column, which no query has.

    That changes no inner product. But the cosine with a padded row is in proportion to it, so one
    least cosine serves short rows and long ones. Only far longer rows keep their own size, since
    beside them the others' postings would have no digits left.
    """
    regular = sizes[(sizes > 1 / LARGEST_SQUARED_NORM) & (sizes < LARGEST_SQUARED_NORM)]
    if not len(regular):
        return 1
    typical = np.median(regular[spread_over(len(regular), SAMPLED_ENTRIES)])
    return float(regular[regular <= MOST_PADDED**2 * typical].max())
