from typing import Any

import numpy as np
from numpy.typing import NDArray

def draw_sample(
    array: NDArray[Any], size: int, seed: int
) -> tuple[NDArray[np.uint64], bool, int, float]: ...
def values_of_few(array: NDArray[Any], most: int) -> NDArray[Any] | None: ...
def group_few(
    array: NDArray[Any],
    is_sorted: bool,
    wants_inverse: bool,
    wants_counts: bool,
    dtype: np.dtype[Any],
) -> tuple[NDArray[Any], NDArray[Any] | None, NDArray[Any] | None]: ...
