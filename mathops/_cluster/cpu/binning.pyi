from typing import final

import numpy as np
from numpy.typing import NDArray

from .tally import Tally

@final
class Histogram(Tally):
    def __init__(self, edges: NDArray[np.float64], pair_count: float, threads: int) -> None: ...
    def add(self, distances: NDArray[np.float64]) -> None: ...
    def counts(self) -> NDArray[np.int64]: ...
