"""A block of candidates that many tasks search."""

import threading
from typing import Any

from dask.sizeof import sizeof

from mathops._distance.pairs import Pairs
from mathops._distance.parameters import CallableMetric
from mathops._neighbors.run import prepare_candidates

from ._distance_tasks import Arguments


class Candidates:
    """The rows from `first` on and, if `is_indexed`, whatever index serves them best.

    Only the rows travel. Each process that needs the index makes it, once.
    """

    def __init__(self, call: Arguments, matrix: Any, first: int, is_indexed: bool = False) -> None:
        self.call, self.matrix, self.first, self.is_indexed = call, matrix, first, is_indexed
        self._prepared: Pairs | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Candidates, (self.call, self.matrix, self.first, self.is_indexed)

    def __sizeof__(self) -> int:
        """Dask goes by this to decide what to move or to spill."""
        return sizeof(self.matrix) * (2 if self.is_indexed else 1)

    @property
    def rows(self) -> range:
        return range(self.first, self.first + self.matrix.shape[0])

    def pairs_with(self, queries: Any) -> Pairs:
        pairs = self.call.pairs(queries, self.matrix)
        if not self.is_indexed or isinstance(pairs.metric, CallableMetric):
            return pairs
        # Large integers among the queries change how a test of equality reads the candidates.
        if pairs.metric.codebook is not None:
            return pairs
        with self._lock:
            if self._prepared is None:
                self._prepared = self.call.pairs(self.matrix, self.matrix)
                prepare_candidates(self._prepared, self.call.workers)
        if pairs.arithmetic != self._prepared.arithmetic:
            return pairs
        kept = self._prepared.b.borrowed()
        return pairs.with_sides(kept if queries is self.matrix else pairs.a, kept)
