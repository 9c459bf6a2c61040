from typing import final

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._distance.cpu.scorer import Scorer

from .feed import Tally
from .forest import Forest

class EdgeTally(Tally):
    def __init__(self, forest: Forest, cores: NDArray[np.float64]) -> None: ...

@final
class RowEdges(EdgeTally):
    def __init__(self, forest: Forest, cores: NDArray[np.float64], width: int = ...) -> None: ...
    def lists(self) -> tuple[NDArray[np.float64], NDArray[np.intp]]: ...
    def grow_forest(self) -> None: ...

@final
class ComponentEdges(EdgeTally):
    def grow_forest(self) -> None: ...

LISTED_EDGES: int

def join_listed(
    forest: Forest,
    lengths: NDArray[np.float64],
    targets: NDArray[np.intp],
    floors: NDArray[np.float64],
) -> NDArray[np.float64]: ...
def grow_from_one_row(
    forest: Forest, cores: NDArray[np.float64], scorer: Scorer, report: Report
) -> None: ...
