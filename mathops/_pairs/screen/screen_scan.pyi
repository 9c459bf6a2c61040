import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._pairs.consumer import Consumer
from mathops._pairs.producer import Meter

from .points import Frame, Points
from .screen_cells import Cells

def scan_cells(
    cells: Cells,
    frame: Frame,
    queries: Points,
    order: NDArray[np.int64],
    consumer: Consumer,
    neighbors: int,
    meter: Meter | None,
    report: Report,
) -> None: ...
