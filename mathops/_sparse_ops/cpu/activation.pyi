from typing import Any

import numpy as np
from numpy.typing import NDArray

def rectify(values: NDArray[Any], slope: float, ceiling: float, threads: int) -> NDArray[Any]: ...
def softmax_rows(
    values: NDArray[Any], indptr: NDArray[np.int64], is_log: bool, threads: int
) -> NDArray[Any]: ...
def softmax_groups(
    values: NDArray[Any], groups: NDArray[Any], group_count: int, is_log: bool, threads: int
) -> NDArray[Any]: ...
