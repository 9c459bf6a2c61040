from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from .merging import Clusters

@final
class SparseCentroids(Clusters):
    def __init__(
        self,
        method: str,
        rows: Any,
        columns: Any,
        scales: NDArray[np.float64],
        exponent: int,
        threads: int,
    ) -> None: ...
