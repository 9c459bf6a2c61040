from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

BLOCK_ROWS: int
MOST_WORDS: int

class Slices(NamedTuple):
    lines: NDArray[np.uint64]
    rows: NDArray[np.int64]
    counts: NDArray[np.int32]

def order_by_count(counts: NDArray[np.float64]) -> NDArray[np.int64]: ...
def slice_rows(words: NDArray[np.float64], counts: NDArray[np.float64], threads: int) -> Slices: ...
