import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._pairs.consumer import Consumer
from mathops._pairs.producer import Meter

from .points import Points
from .screen_cells import Cells

def scan_products(
    cells: Cells,
    norms: NDArray[np.float32],
    queries: Points,
    bases: NDArray[np.float32],
    order: NDArray[np.int64],
    margins: tuple[float, float, float],
    consumer: Consumer,
    neighbors: int,
    meter: Meter | None,
    report: Report,
) -> None: ...
