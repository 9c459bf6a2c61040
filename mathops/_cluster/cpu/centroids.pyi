from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from .merging import Clusters

class Centroids(Clusters):
    def __init__(
        self,
        method: str,
        points: NDArray[np.float64],
        sizes: NDArray[Any],
        scales: NDArray[np.float64],
        exponent: int,
        threads: int,
    ) -> None: ...

@final
class BruteForceCentroids(Centroids):
    @property
    def is_wide(self) -> bool: ...
