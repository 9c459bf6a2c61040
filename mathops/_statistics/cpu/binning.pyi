from typing import final

import numpy as np
from numpy.typing import NDArray

from mathops._pairs.consumer import Consumer
from mathops._pairs.search import Setup

@final
class Histogram(Consumer):
    def __init__(self, setup: Setup, edges: NDArray[np.float64]) -> None: ...
    def counts(self) -> NDArray[np.int64]: ...

class Weights:
    def __init__(self, weights: NDArray[np.float64]) -> None: ...

@final
class WeightedHistogram(Consumer):
    def __init__(
        self, setup: Setup, edges: NDArray[np.float64], of_queries: Weights, of_candidates: Weights
    ) -> None: ...
    def counts(self) -> NDArray[np.float64]: ...
