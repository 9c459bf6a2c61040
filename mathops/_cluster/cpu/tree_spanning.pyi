from typing import final

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._pairs.tree.kd_tree import Tree

from .forest import Forest

@final
class TreeSpanning:
    def __init__(self, tree: Tree, leaves: NDArray[np.int32], rank: int) -> None: ...
    def list_all(self, threads: int) -> NDArray[np.int32]: ...
    def span(self, threads: int, report: Report) -> Forest: ...
