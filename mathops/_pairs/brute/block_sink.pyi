import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._distance.cpu.engine import Source
from mathops._pairs.consumer import Consumer

from .margins import Margin

def offer_blocks(
    source: Source,
    margin: Margin | None,
    consumer: Consumer,
    is_triangle: bool,
    numbers: NDArray[np.intp] | None,
    report: Report,
) -> None: ...
