from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report

CLUSTER: np.dtype[np.void]

class PathJob: ...

@final
class Ascent(PathJob):
    def __init__(
        self,
        clusters: NDArray[np.void],
        square: NDArray[np.float64],
        most_rows: int,
        threads: int,
        report: Report,
    ) -> None: ...
    def run_bands(self, bands: NDArray[np.intp], threads: int) -> None: ...

def lay_out(tree: NDArray[np.float64]) -> NDArray[np.void]: ...
def gather(
    clusters: NDArray[np.void],
    square: NDArray[np.float64],
    distances: NDArray[Any],
    scale: float,
    least: float,
    threads: int,
) -> None: ...
def flip_branches(
    clusters: NDArray[np.void],
    square: NDArray[np.float64],
    tree: NDArray[np.float64],
    first: int,
    last: int,
) -> None: ...
