from typing import Any

import numpy as np
from numpy.typing import NDArray

LONGEST_SORTED_ROW: int

def sort_rows(
    matrix: NDArray[Any], distances: NDArray[Any], indices: NDArray[np.intp], threads: int
) -> None: ...
def write_first_column(
    own: NDArray[Any], first: int, distances: NDArray[Any], indices: NDArray[np.intp], threads: int
) -> None: ...
