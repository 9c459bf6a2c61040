"""HDBSCAN's core distances. No edge of the spanning tree is shorter than those of its two ends.

A row's core distance is that to its `rank`-th nearest other row. Single linkage starts by listing
each row's nearest rows. If those lists can be long enough, the core distances come from them.
Otherwise they take a search of their own.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report, share_of
from mathops._grouping.choose import take
from mathops._grouping.types import Request
from mathops._neighbors.cpu.nearest import find_nearest
from mathops._pairs.search import Search

from .cpu.spanning import LISTED_EDGES
from .types import Merges

ALWAYS_LISTED = 32  # ranks up to this fit the lists, however narrow the rows are
SPARE_EDGES = 4  # listed beyond the rank, since an edge may be raised by its other end
ENTRY_BYTES, SECTION_BYTES = 16, 2**26
SEARCH_SHARE = 1 / 8  # of its pairs, which are twice the triangle's, for the progress bar


class Lists(NamedTuple):
    """Each row's edges, ascending, and a *floor* that its other edges are not below."""

    lengths: NDArray[np.float64]
    targets: NDArray[np.intp]
    floors: NDArray[np.float64]


class CoreDistances(NamedTuple):
    """The default, of rank 0, stands for plain single linkage."""

    rank: int = 0
    lengths: NDArray[np.float64] | None = None  # once they are known

    @property
    def is_pending(self) -> bool:
        return self.rank > 0 and self.lengths is None

    def of_rows(self, count: int) -> NDArray[np.float64]:
        return np.full(count, -np.inf) if self.lengths is None else self.lengths

    def list_width(self, count: int, spare_bytes: int = 0) -> int:
        """Choose the length of each row's list. It is below the rank only if memory is short."""
        fits = self.rank <= max(ALWAYS_LISTED, spare_bytes // (count * ENTRY_BYTES))
        wanted = self.rank + SPARE_EDGES if self.is_pending and fits else 0
        return min(max(wanted, LISTED_EDGES), count - 1)

    def searched(self, search: Search, report: Report) -> "CoreDistances":
        if not self.is_pending:
            return self
        return self._replace(lengths=nearest_at_rank(search, self.rank, report)[0])

    def listed(self, lengths: NDArray[np.float64]) -> "CoreDistances":
        if not self.is_pending:
            return self
        return self._replace(lengths=lengths[:, self.rank - 1].copy())

    def raise_lists(self, lengths: NDArray[np.float64], targets: NDArray[np.intp]) -> Lists:
        """Turn the lists of each row's nearest into those of its edges."""
        if self.lengths is None:
            return Lists(lengths, targets, lengths[:, -1].copy())
        kept = np.s_[:, : ALWAYS_LISTED + SPARE_EDGES]
        lengths, targets = np.maximum(lengths[kept], self.lengths[:, np.newaxis]), targets[kept]
        floors = lengths[:, -1].copy()
        np.maximum(lengths, self.lengths.take(targets, mode="clip"), out=lengths)
        order = lengths.argsort(axis=1, kind="stable")
        return Lists(np.sort(lengths), np.take_along_axis(targets, order, 1), floors)

    def raise_merges(self, merges: Merges, workers: int | None) -> Merges:
        if self.lengths is not None:
            for ends in merges.first, merges.second:
                cores = take(self.lengths, ends, Request(workers=workers))
                np.maximum(merges.heights, cores, out=merges.heights)
        return merges


def nearest_at_rank(
    search: Search, rank: int, report: Report
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Return the distance and index of each query's `rank`-th nearest row, in bounded memory."""
    search = search._replace(report=share_of(report, SEARCH_SHARE))
    count, step = search.pairs.count_a, max(SECTION_BYTES // (ENTRY_BYTES * rank), 1)
    lengths, rows = np.empty(count), np.empty(count, np.intp)
    shape = min(step, count), rank
    distances, indices = np.empty(shape, search.pairs.result_type), np.empty(shape, np.intp)
    for start in range(0, count, step):
        size, part = min(step, count - start), slice(start, start + step)
        find_nearest(search.section(start, step), distances[:size], indices[:size])
        with np.errstate(over="ignore", under="ignore"):
            lengths[part], rows[part] = distances[:size, -1], indices[:size, -1]
    return lengths, rows
