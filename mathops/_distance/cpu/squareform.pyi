from typing import Any

import numpy as np
from numpy.typing import NDArray

def copy_triangle(
    condensed: NDArray[Any], square: NDArray[Any], expands: bool, threads: int
) -> None: ...
def has_symmetric_bytes(square: NDArray[Any], threads: int) -> bool: ...
def positions_of_pairs(
    n: int, first: NDArray[np.int64], second: NDArray[np.int64], threads: int
) -> NDArray[np.int64] | None: ...
def pairs_at_positions(
    n: int, positions: NDArray[np.int64], threads: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]] | None: ...
