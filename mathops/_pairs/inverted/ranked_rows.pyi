from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from mathops._distance.rows import Rows

REGULAR_KIND: int
EXTREME_KIND: int

@final
class Ranker:
    @property
    def longest(self) -> int: ...
    def __init__(
        self,
        rows: Rows,
        longest: int,
        starts: NDArray[np.int64],
        columns: NDArray[np.int64] | None,
        weights: NDArray[Any] | None,
        needs_direction: bool,
    ) -> None: ...

def term_scratch(ranker: Ranker, threads: int) -> NDArray[np.int64]: ...
def encode(ranker: Ranker, threads: int) -> tuple[NDArray[np.uint32], NDArray[np.uint8]]: ...
