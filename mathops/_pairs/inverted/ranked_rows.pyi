from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from mathops._distance.rows import Rows

REGULAR_KIND: int
EXTREME_KIND: int

@final
class Ranker:
    def __init__(
        self,
        rows: Rows,
        starts: NDArray[np.int64],
        columns: NDArray[np.int64] | None,
        formula: str,
        weights: NDArray[Any] | None,
    ) -> None: ...

def term_scratch(ranker: Ranker, threads: int) -> NDArray[np.int64]: ...
def encode(ranker: Ranker, threads: int) -> tuple[NDArray[np.uint32], NDArray[np.uint8]]: ...
