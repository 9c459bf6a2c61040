from typing import Any

import numpy as np
from numpy.typing import NDArray

def sort(candidates: NDArray[np.int64], threads: int) -> NDArray[np.int64]: ...
def number_groups(
    candidates: NDArray[np.int64], items: NDArray[np.int64], wants_labels: bool, threads: int
) -> tuple[NDArray[np.int64], Any]: ...
