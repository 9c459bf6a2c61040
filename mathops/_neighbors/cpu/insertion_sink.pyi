from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._distance.cpu.engine import Source
from mathops._pairs.search import Search

def insert_nearest(
    source: Source,
    search: Search,
    distances: NDArray[Any],
    indices: NDArray[np.intp],
    threads: int,
) -> None: ...
