from typing import final

import numpy as np
from numpy.typing import NDArray

from mathops._pairs.consumer import Consumer
from mathops._pairs.search import Setup

@final
class ShortestEdge(Consumer):
    def __init__(self, setup: Setup, cores: NDArray[np.float64]) -> None: ...
    def edges(self) -> tuple[NDArray[np.float64], NDArray[np.int64]]: ...
