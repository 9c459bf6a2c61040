from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from mathops._distance.cpu.scorer import Scorer

from .selector import Selector

def bytes_per_query(k: int, spare: int = ...) -> int: ...

@final
class NearestSelector(Selector):
    most_ties: int
    def __init__(
        self, scorer: Scorer, k: int, own_offset: int | None, threads: int, spare: int = ...
    ) -> None: ...
    def clear(self) -> None: ...
    def given_up(self) -> NDArray[np.intp]: ...
    def fill(self, distances: NDArray[Any], indices: NDArray[np.intp]) -> None: ...
