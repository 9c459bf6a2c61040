from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._distance.cpu.engine import Source

def nearest(
    source: Source,
    distances: NDArray[Any],
    indices: NDArray[np.intp],
    own_offset: int | None,
    threads: int,
    report: Report,
) -> None: ...
def within(
    source: Source,
    radius: np.floating[Any],
    result_type: np.dtype[Any],
    own_offset: int | None,
    is_upper_triangle: bool,
    threads: int,
    report: Report,
) -> tuple[NDArray[Any], NDArray[np.int64], NDArray[np.int64]]: ...
