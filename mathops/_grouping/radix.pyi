from typing import Any

import numpy as np
from numpy.typing import NDArray

def sort_segments(
    items: NDArray[np.int64], spare: NDArray[np.int64], offsets: NDArray[np.int64], threads: int
) -> None: ...
def order_of(
    numbers: NDArray[Any], offsets: NDArray[np.int64], threads: int
) -> NDArray[np.int64]: ...
