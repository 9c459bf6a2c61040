import numpy as np
from numpy.typing import NDArray

from mathops._distance.cpu.scorer import Scorer

from .search import Search, Setup

class Consumer:
    search: Search
    scorer: Scorer
    threads: int
    is_mirrored: bool
    def __init__(self, setup: Setup) -> None: ...
    def suggest_order(self, order: NDArray[np.intp]) -> None: ...
    def limits_of(self, queries: NDArray[np.intp]) -> NDArray[np.float64]: ...
