from typing import Any, final

from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._pairs.consumer import Consumer
from mathops._pairs.producer import Meter
from mathops._pairs.ruler import Ruler

from .kd_tree import Tree

@final
class TreeScan:
    def __init__(
        self, tree: Tree, ruler: Ruler, consumer: Consumer, meter: Meter | None
    ) -> None: ...
    def feed(self, queries: Tree | NDArray[Any], report: Report) -> None: ...
