from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._distance.cpu.engine import Source

class Tally: ...

@final
class MatrixTally(Tally):
    def __init__(self, matrix: NDArray[Any], count: int) -> None: ...

@final
class Feed:
    def __init__(self, source: Source, tally: Tally, threads: int, report: Report) -> None: ...
    def run_triangle(self) -> None: ...
    def run_bands(self, cuts: NDArray[np.intp]) -> None: ...

def feed_stored(
    matrix: NDArray[Any], count: int, tally: Tally, threads: int, report: Report
) -> None: ...
