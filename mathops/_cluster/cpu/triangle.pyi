from typing import Any

import numpy as np
from numpy.typing import NDArray

def read_triangle(
    values: NDArray[Any], count: int, square: NDArray[Any] | None, threads: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
def asymmetries(square: NDArray[Any], threads: int) -> NDArray[np.float64]: ...
def entries_at_rank(
    values: NDArray[Any], count: int, rank: int, threads: int
) -> NDArray[np.float64]: ...
