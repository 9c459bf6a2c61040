from typing import final

import numpy as np
from numpy.typing import NDArray

from mathops._distance.rows import Rows
from mathops._sparse_input.types import Compressed

from .engine import Kernel, Source

LONGEST_UNCOMPENSATED: int

@final
class SparseSource(Source):
    @property
    def overlapped(self) -> tuple[Rows, Rows]: ...
    def __init__(
        self,
        kernel: Kernel,
        a: Compressed,
        b: Compressed,
        column_count: int,
        longest_pair: int,
        least_weight: float,
        preparation: str | None,
    ) -> None: ...
    def use_overlaps(
        self,
        overlap: str,
        a: Rows,
        b: Rows,
        means: tuple[NDArray[np.float64], NDArray[np.float64]] | None,
        compensates: bool,
    ) -> None: ...
    def use_index(self, scanned: Compressed, postings: Compressed, scans_a: bool) -> None: ...
    def use_heavy_columns(
        self,
        heavy_a: NDArray[np.float64],
        heavy_b: NDArray[np.float64],
        weights: NDArray[np.float64],
    ) -> None: ...
    def use_empty_rows(
        self, is_empty_a: NDArray[np.bool_], is_empty_b: NDArray[np.bool_]
    ) -> None: ...
