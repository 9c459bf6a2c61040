from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from mathops._pairs.consumer import Consumer
from mathops._pairs.search import Setup

def bytes_per_query(k: int, has_loose_bounds: bool) -> int: ...

@final
class NearestConsumer(Consumer):
    most_scored: int
    def __init__(self, setup: Setup, k: int) -> None: ...
    def clear(self) -> None: ...
    def given_up(self) -> NDArray[np.intp]: ...
    def fill(self, distances: NDArray[Any], indices: NDArray[np.intp]) -> None: ...
