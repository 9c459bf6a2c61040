from typing import final

import numpy as np
from numpy.typing import NDArray

from mathops._sparse_input.types import Compressed

from .merging import Clusters

@final
class SparseCentroids(Clusters):
    def __init__(
        self,
        method: str,
        rows: Compressed,
        columns: Compressed,
        scales: NDArray[np.float64],
        exponent: int,
        threads: int,
    ) -> None: ...
