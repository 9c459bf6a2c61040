from typing import Any

import numpy as np
from numpy.typing import NDArray

def product_instructions(depth: int) -> int: ...
def find_homes(
    coordinates: NDArray[np.float32], centres: NDArray[np.float32], threads: int
) -> NDArray[np.intp]: ...

class Cells:
    count: int
    depth: int
    word_count: int
    centres: NDArray[np.float32]
    odd_rows: NDArray[np.int32]
    def __init__(
        self,
        coordinates: NDArray[np.float32],
        errors: NDArray[np.float32],
        centres: NDArray[np.float32],
        order: NDArray[np.int64],
        offsets: NDArray[Any],
        threads: int,
    ) -> None: ...
    @property
    def nbytes(self) -> int: ...
