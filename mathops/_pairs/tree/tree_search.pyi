from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._distance.cpu.scorer import Scorer
from mathops._pairs.ruler import Ruler

from .kd_tree import Tree

def scan_nanoseconds(rows: int, width: int) -> float: ...

class TreeSearch:
    def __init__(
        self,
        tree: Tree,
        ruler: Ruler,
        make_scorer: Callable[[int], Scorer],
        own_offset: int | None,
    ) -> None: ...
    def probe(
        self,
        coordinates: NDArray[Any],
        numbers: NDArray[np.intp] | None,
        budget: float,
        threads: int,
    ) -> int | None: ...
