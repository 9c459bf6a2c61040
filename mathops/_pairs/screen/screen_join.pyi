from mathops._base.progress import Report
from mathops._pairs.consumer import Consumer

from .points import Frame, Points
from .screen_cells import Cells

def join_cells(
    query_cells: Cells,
    cells: Cells,
    frame: Frame,
    queries: Points,
    consumer: Consumer,
    neighbors: int,
    report: Report,
) -> int: ...
