import numpy as np
from numpy.typing import NDArray

from mathops._sparse_input.types import Compressed

from .engine import Kernel

OVERLAPS: dict[str | None, int]

def row_totals(
    kernel: Kernel, overlap: str, matrix: Compressed, threads: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
