from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._ranking.inputs import ScoredRows

def largest_small_query() -> int: ...
def count_small_queries(
    rows: ScoredRows,
    order: NDArray[np.int64] | None,
    offsets: NDArray[np.int64],
    per_query: bool,
    threads: int,
) -> NDArray[Any]: ...
def count_large_queries(
    rows: ScoredRows,
    order: NDArray[np.int64] | None,
    origins: NDArray[np.int64],
    sizes: NDArray[np.int64],
    threads: int,
) -> NDArray[Any]: ...
