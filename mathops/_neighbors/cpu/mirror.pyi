import numpy as np
from numpy.typing import NDArray

from mathops._sparse_input.types import Compressed

def part_count(entries: int, row_count: int, threads: int) -> int: ...
def mirror(graph: Compressed, starts: NDArray[np.int64], threads: int) -> None: ...
