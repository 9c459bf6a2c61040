from typing import final

from mathops._base.progress import Report
from mathops._pairs.consumer import Consumer

from .lists import Lists
from .ranked_rows import Ranker

FORMULAS: dict[str, int]
LONGEST_ROW: int

@final
class ListScan:
    def __init__(self, ranker: Ranker, lists: Lists, formula: str, consumer: Consumer) -> None: ...
    def feed(self, report: Report) -> int: ...
