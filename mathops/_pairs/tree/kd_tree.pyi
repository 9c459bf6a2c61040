from typing import Any

import numpy as np
from numpy.typing import NDArray

MOST_COLUMNS: int
PACKET_ROWS: int
MOST_ROWS: int
NODE: np.dtype[np.void]

class Tree:
    candidate_count: int
    row_count: int
    regular_count: int
    points: NDArray[Any]
    scale: NDArray[np.float64]
    half_box: NDArray[np.float64]
    def __init__(
        self,
        points: NDArray[Any],
        rows: NDArray[np.int32],
        nodes: NDArray[np.void],
        boxes: NDArray[np.float64],
        p: float,
        scale: NDArray[np.float64],
        half_box: NDArray[np.float64],
    ) -> None: ...
    @property
    def nbytes(self) -> int: ...
    def restricted(self, where: NDArray[np.bool_]) -> Tree: ...
    def parts(self) -> tuple[NDArray[np.int32], NDArray[np.void], NDArray[np.float64]]: ...
