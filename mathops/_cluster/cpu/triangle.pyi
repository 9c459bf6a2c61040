from typing import Any

import numpy as np
from numpy.typing import NDArray

def read_triangle(
    values: NDArray[Any], count: int, square: NDArray[Any] | None, threads: int
) -> NDArray[np.float64]: ...
