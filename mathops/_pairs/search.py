"""What a nominator is asked."""

from typing import NamedTuple

from mathops._base.progress import Report
from mathops._distance.pairs import Pairs

FEWER_NEIGHBORS = "ask for fewer neighbours, or pass fewer queries at once"
SMALLER_GRAPHS = "use a smaller radius, kneighbors, or fewer queries at once"


class Search(NamedTuple):
    """The rows of A are the queries, and those of B the candidates. Neither set is empty.

    The pairs are completed, and their result type is not float16. `report` must be told of all
    of them, skipped or not.
    """

    pairs: Pairs
    own_offset: int | None  # query i does not get candidate i + own_offset
    workers: int | None
    report: Report

    @property
    def pair_count(self) -> int:
        return self.pairs.count_a * self.pairs.count_b

    @property
    def is_symmetric(self) -> bool:
        """Tell whether a set is searched against itself."""
        return self.pairs.b is self.pairs.a and self.own_offset == 0

    def section(self, start: int, count: int) -> "Search":
        """Keep only `count` queries, from `start`."""
        if start == 0 and count >= self.pairs.count_a:
            return self
        pairs = self.pairs.with_sides(self.pairs.a.slice(start, count), self.pairs.b)
        own_offset = None if self.own_offset is None else self.own_offset + start
        return self._replace(pairs=pairs, own_offset=own_offset)
