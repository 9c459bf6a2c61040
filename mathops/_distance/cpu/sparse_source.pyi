from typing import final

import numpy as np
from numpy.typing import NDArray

from mathops._sparse_input.types import Compressed

from .engine import Kernel, Source

@final
class SparseSource(Source):
    def __init__(
        self,
        kernel: Kernel,
        a: Compressed,
        b: Compressed,
        column_count: int,
        least_weight: float,
        preparation: str | None,
    ) -> None: ...
    def use_overlaps(
        self,
        overlap: str,
        a: Compressed,
        b: Compressed,
        stats_a: NDArray[np.float64],
        stats_b: NDArray[np.float64],
        means: tuple[NDArray[np.float64], NDArray[np.float64]] | None,
        compensates: bool,
    ) -> None: ...
    def use_index(self, scanned: Compressed, postings: Compressed, scans_a: bool) -> None: ...

def row_totals(
    kernel: Kernel, overlap: str, matrix: Compressed, threads: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
def longest_row(matrix: Compressed) -> int: ...
