from typing import Any

import numpy as np
from numpy.typing import NDArray

def top_of_segments(
    values: NDArray[Any],
    positions: NDArray[np.int64] | None,
    offsets: NDArray[np.int64],
    k: int,
    largest: bool,
    seed: int,
    threads: int,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]: ...
