from typing import Any

import numpy as np
from numpy.typing import NDArray

def copy_indptr(source: NDArray[Any], indptr: NDArray[np.int64], threads: int) -> bool: ...
def check_indices(
    indptr: NDArray[np.int64],
    indices: NDArray[Any],
    column_count: int,
    copy: NDArray[Any] | None,
    threads: int,
) -> tuple[bool, bool]: ...
