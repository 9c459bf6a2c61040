from mathops._base.progress import Report
from mathops._neighbors.cpu.selector import Selector

from .lists import Lists
from .ranked_rows import Ranker

FORMULAS: dict[str, int]
LONGEST_ROW: int

def nominate_lists(
    ranker: Ranker, lists: Lists, formula: str, k: int | None, selector: Selector, report: Report
) -> None: ...
