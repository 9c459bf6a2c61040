from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._distance.kept import KeptRows
from mathops._distance.pairs import Pairs

class OneQuery:
    def __init__(self, make_plan: Callable[[int], Any], count: int) -> None: ...
    def nearest(self, queries: Any, k: Any) -> tuple[NDArray[Any], NDArray[np.intp]] | None: ...

def one_query_search(kept: KeptRows, pairs: Pairs) -> OneQuery | None: ...
