from typing import Any

import numpy as np
from numpy.typing import NDArray

def number_keys(numbers: NDArray[Any], threads: int) -> NDArray[np.int64]: ...
def combine(
    major: NDArray[Any], base: int, minor: NDArray[Any], threads: int
) -> NDArray[np.int64]: ...
def find_runs(numbers: NDArray[Any], threads: int) -> NDArray[np.int64] | None: ...
