"""What the engine is asked: which pairs, and for what kind of consumer."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._distance.pairs import Pairs


class Labels(NamedTuple):
    """A query does not get the candidates that have its label. No label is negative."""

    of_queries: NDArray[np.int64]
    of_candidates: NDArray[np.int64] | None = None  # by default, each one's number


class Search(NamedTuple):
    """The rows of A are the queries, and those of B the candidates. Neither set is empty.

    The pairs are completed, and their result type is not float16. With an `own_offset`, query i is
    candidate ``i + own_offset``, and does not get it. `labels` take the place of that filter.
    Only the candidates in `where` count. Filters and radii may leave a query fewer neighbours than
    its consumer asks for, or none.
    """

    pairs: Pairs
    own_offset: int | None = None
    workers: int | None = None
    report: Report = None
    radii: NDArray[np.float64] | None = None  # by query, and broadcast if they are all the same
    labels: Labels | None = None
    where: NDArray[np.bool_] | None = None  # by candidate: contiguous, and each byte 0 or 1

    @property
    def pair_count(self) -> int:
        return self.pairs.count_a * self.pairs.count_b

    @property
    def is_symmetric(self) -> bool:
        """Tell whether a set is searched against itself."""
        return self.pairs.b is self.pairs.a and self.own_offset == 0

    def within(self, radii: NDArray[Any]) -> "Search":
        """Give it radii, which have the result's type. Those of long double stay so."""
        dtype = np.promote_types(radii.dtype, np.float64)
        if radii.strides == (0,):
            return self._replace(radii=np.broadcast_to(dtype.type(radii[0]), len(radii)))
        return self._replace(radii=radii.astype(dtype))

    def section(self, start: int, count: int) -> "Search":
        """Keep only `count` queries, from `start`."""
        if start == 0 and count >= self.pairs.count_a:
            return self
        kept, labels = slice(start, start + count), self.labels
        return self._replace(
            pairs=self.pairs.with_sides(self.pairs.a.slice(start, count), self.pairs.b),
            own_offset=None if self.own_offset is None else self.own_offset + start,
            radii=None if self.radii is None else self.radii[kept],
            labels=labels and labels._replace(of_queries=labels.of_queries[kept]),
        )

    def take(self, queries: NDArray[np.intp]) -> "Search":
        """Keep only the listed queries, and report no progress."""
        pairs = self.pairs.with_sides(self.pairs.a.take(queries, self.workers), self.pairs.b)
        radii = None if self.radii is None else self.radii[queries]
        return Search(pairs, None, self.workers, None, radii, self.labels_of(queries), self.where)

    def rule_out(self, distances: NDArray[Any]) -> None:
        """Write NaN for the pairs that the filter leaves out, in a matrix of all distances."""
        if self.labels is not None:
            own, others = self.labels
            others = np.arange(self.pairs.count_b) if others is None else others
            distances[own[:, np.newaxis] == others] = np.nan
        elif self.own_offset is not None:
            np.fill_diagonal(distances[:, self.own_offset :], np.nan)
        if self.where is not None:
            np.copyto(distances, np.nan, where=~self.where)

    def labels_of(self, queries: NDArray[np.intp]) -> Labels | None:
        """Return the filter of some queries, whichever way it is given."""
        if self.labels is not None:
            return self.labels._replace(of_queries=self.labels.of_queries[queries])
        if self.own_offset is not None:
            return Labels(np.add(queries, self.own_offset, dtype=np.int64))
        return None


class Setup(NamedTuple):
    """What a consumer is made from."""

    search: Search
    threads: int = 1
    is_mirrored: bool = False  # each pair comes once, from either end, and stands for both
    has_loose_bounds: bool = False


class Need(NamedTuple):
    """A kind of consumer. Besides the search itself, some are made for samples of its queries."""

    make_consumer: Callable[[Setup], Any]
    neighbors: int = 0  # the limits fall to the distance of so many; with 0 they stay the radii
    may_mirror: bool = False  # see `Setup`
    needs_scores: bool = True  # if not, any value within the accuracy bounds will do
    pair_cost: float = 0  # of a pair taken singly, for a consumer that can take nodes whole
    rounds: float = 1  # the job costs as much as so many such searches of one index
    is_lasting: bool = False  # the index is kept for later searches, so its cost is not counted

    def mirrors(self, search: Search) -> bool:
        has_one_radius = search.radii is not None and search.radii.strides == (0,)
        return self.may_mirror and search.is_symmetric and has_one_radius and search.where is None
