from mathops._base.progress import Report
from mathops._distance.cpu.scorer import Scorer

from .forest import Forest

def grow_from_one_row(forest: Forest, scorer: Scorer, report: Report) -> None: ...
