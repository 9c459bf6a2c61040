from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._sparse_input.types import Compressed

def flat_indices(matrix: Compressed, threads: int) -> NDArray[np.int64]: ...
def merge_entries(
    left_indices: NDArray[np.int64],
    left_data: NDArray[Any],
    right_indices: NDArray[np.int64],
    right_data: NDArray[Any],
    threads: int,
) -> tuple[NDArray[np.int64], NDArray[Any], NDArray[Any]]: ...
