from typing import TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._pairs.tree.kd_tree import Tree

_Rows: TypeAlias = NDArray[np.intp]

@final
class TreeSpanning:
    def __init__(self, tree: Tree, rank: int, threads: int) -> None: ...
    def list_all(self) -> NDArray[np.int32]: ...
    def span(self, report: Report) -> tuple[_Rows, _Rows, NDArray[np.float64], _Rows]: ...
