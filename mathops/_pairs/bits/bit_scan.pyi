from mathops._base.progress import Report
from mathops._distance.rows import Rows
from mathops._pairs.consumer import Consumer

from .bit_slices import Slices

FORMULAS: dict[str, int]

def offer_bits(
    queries: Rows, slices: Slices, value: str, bit_count: int, consumer: Consumer, report: Report
) -> None: ...
