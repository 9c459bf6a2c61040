from typing import final

from mathops._base.progress import Report
from mathops._pairs.consumer import Selector

from .lists import Lists
from .ranked_rows import Ranker

FORMULAS: dict[str, int]
LONGEST_ROW: int

@final
class ListScan:
    def __init__(
        self, ranker: Ranker, lists: Lists, formula: str, k: int | None, selector: Selector
    ) -> None: ...
    def nominate(self, report: Report) -> None: ...
