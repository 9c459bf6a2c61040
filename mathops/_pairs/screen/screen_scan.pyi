from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._pairs.consumer import Selector

from .points import Embedding, Points
from .screen_cells import Cells

class Effort(NamedTuple):
    visits: int
    pairs: int
    hits: int

def scan_cells(
    cells: Cells,
    embedding: Embedding,
    queries: Points,
    order: NDArray[np.int64],
    selector: Selector,
    report: Report,
) -> Effort: ...
