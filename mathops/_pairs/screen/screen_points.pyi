from typing import Any

import numpy as np
from numpy.typing import NDArray

def round_points(
    rows: NDArray[Any],
    centre: NDArray[np.float64],
    factors: NDArray[np.float64],
    coordinates: NDArray[np.float32],
    errors: NDArray[np.float32],
    norms: NDArray[np.float32],
    threads: int,
) -> None: ...
