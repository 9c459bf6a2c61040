from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._distance.cpu.engine import Source

def insert_nearest(
    source: Source,
    own_offset: int | None,
    distances: NDArray[Any],
    indices: NDArray[np.intp],
    threads: int,
    report: Report,
) -> None: ...
