import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._distance.cpu.engine import Source
from mathops._pairs.consumer import Selector
from mathops._pairs.scoring import Margin

def nominate_blocks(
    source: Source,
    margin: Margin | None,
    selector: Selector,
    is_triangle: bool,
    numbers: NDArray[np.intp] | None,
    report: Report,
    is_across: bool = False,
) -> None: ...
