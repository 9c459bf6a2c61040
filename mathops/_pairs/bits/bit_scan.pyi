from mathops._base.progress import Report
from mathops._distance.rows import Rows
from mathops._pairs.consumer import Selector

from .bit_slices import Slices

FORMULAS: dict[str, int]

def nominate_bits(
    queries: Rows, slices: Slices, value: str, bit_count: int, selector: Selector, report: Report
) -> None: ...
