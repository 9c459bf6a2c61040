from typing import final

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._distance.cpu.scorer import Scorer
from mathops._pairs.ruler import Ruler
from mathops._pairs.tree.kd_tree import Tree
from mathops._statistics.cpu.picking import Picker

LEAF_SIZE: int

@final
class TreePicker(Picker):
    @property
    def round_count(self) -> int: ...
    def __init__(
        self,
        scorer: Scorer,
        picks: NDArray[np.int64],
        distances: NDArray[np.float64],
        least: NDArray[np.float64],
        threads: int,
        report: Report,
        tree: Tree,
        ruler: Ruler,
    ) -> None: ...
    def pick_all(self, given: NDArray[np.intp]) -> None: ...
