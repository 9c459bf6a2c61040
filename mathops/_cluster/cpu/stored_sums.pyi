from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report

def sum_stored(
    matrix: NDArray[Any],
    cluster_of: NDArray[np.intp],
    sizes: NDArray[np.intp],
    threads: int,
    report: Report,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
