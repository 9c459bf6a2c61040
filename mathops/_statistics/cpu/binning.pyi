from typing import final

import numpy as np
from numpy.typing import NDArray

from mathops._pairs.consumer import Consumer
from mathops._pairs.search import Setup

@final
class Histogram(Consumer):
    def __init__(self, setup: Setup, edges: NDArray[np.float64]) -> None: ...
    def counts(self) -> NDArray[np.int64]: ...
