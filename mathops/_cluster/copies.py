"""Sets equal rows aside. They merge first, at 0, and would only tie in every search."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._unique.api import unique

from .types import Merges


class Copies:
    """`rows` are the distinct rows, in the order of their first copies, with their `counts`."""

    def __init__(self, rows: NDArray[Any], workers: int | None) -> None:
        self.rows, self._firsts, self._numbers, self.counts = unique(
            rows, True, True, True, axis=0, sorted=False, workers=workers
        )

    def restore(self, merges: Merges) -> Merges:
        """Turn the merges of the distinct rows into those of all."""
        if len(self._firsts) == len(self._numbers):
            return merges
        originals = self._firsts[self._numbers]
        copies = np.flatnonzero(originals != np.arange(len(originals)))
        return Merges(
            np.concatenate([originals[copies], self._firsts[merges.first]], dtype=np.intp),
            np.concatenate([copies, self._firsts[merges.second]], dtype=np.intp),
            np.concatenate([np.zeros(len(copies)), merges.heights]),
        )
