from typing import Any

import numpy as np
from numpy.typing import NDArray

class Table:
    def __init__(self, array: NDArray[Any], threads: int) -> None: ...

class DirectTable(Table):
    def tally(
        self, lowest: int, shift: int, slot_count: int
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]] | None: ...
    def label(self, labels: NDArray[Any], inverse: NDArray[Any]) -> None: ...

class HashTable(Table):
    def tally(
        self, seed: int, most_keys: int, wants_counts: bool
    ) -> tuple[NDArray[np.uint64], NDArray[np.int64], NDArray[np.int64]] | None: ...
    def label(self, labels: NDArray[Any], inverse: NDArray[Any]) -> None: ...

class SortedRuns:
    def __init__(self, array: NDArray[Any], falls: bool, threads: int) -> None: ...
    def labels(
        self, is_sorted: bool, wants_inverse: bool, wants_counts: bool, dtype: np.dtype[Any]
    ) -> tuple[NDArray[Any], NDArray[Any] | None, NDArray[Any] | None] | None: ...
