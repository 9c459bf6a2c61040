from collections.abc import Callable
from typing import final

import numpy as np
from numpy.typing import NDArray

from mathops._cluster.cpu.feed import Tally
from mathops._cluster.results import DBSCANResult
from mathops._pairs.consumer import Consumer

@final
class Links:
    def __init__(self, weights: NDArray[np.int64], least: int, room: int, threads: int) -> None: ...
    def cluster(self, feed: Callable[[], None]) -> DBSCANResult: ...
    def take_pairs(self, first: NDArray[np.int64], second: NDArray[np.int64]) -> None: ...

@final
class LinkConsumer(Consumer):
    links: Links | None

@final
class LinkTally(Tally):
    def __init__(self, links: Links, eps: float) -> None: ...
