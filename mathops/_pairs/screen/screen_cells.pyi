from typing import Any

import numpy as np
from numpy.typing import NDArray

from .points import Points

def product_instructions(depth: int) -> int: ...
def find_homes(
    coordinates: NDArray[np.float32], centres: NDArray[np.float32], threads: int
) -> NDArray[np.intp]: ...
def find_means(
    coordinates: NDArray[np.float32], order: NDArray[np.int64], offsets: NDArray[Any], threads: int
) -> NDArray[np.float32]: ...

class Cells:
    count: int
    depth: int
    word_count: int
    centres: NDArray[np.float32]
    odd_rows: NDArray[np.int32]
    has_words: bool
    def __init__(
        self,
        points: Points,
        centres: NDArray[np.float32],
        order: NDArray[np.int64],
        offsets: NDArray[Any],
        has_words: bool,
        threads: int,
    ) -> None: ...
    def drop_words(self) -> None: ...
    @property
    def nbytes(self) -> int: ...
