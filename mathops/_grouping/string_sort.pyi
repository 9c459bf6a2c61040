import numpy as np
from numpy.typing import NDArray

def sort(candidates: NDArray[np.int64], threads: int) -> NDArray[np.int64]: ...
