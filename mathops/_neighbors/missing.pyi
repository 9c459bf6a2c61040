from typing import Any

import numpy as np
from numpy.typing import NDArray

def mark_missing(
    distances: NDArray[Any], indices: NDArray[np.intp], missing: int, workers: int | None
) -> None: ...
