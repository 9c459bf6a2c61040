from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._distance.kept import KeptRows
from mathops._distance.pairs import Pairs
from mathops._neighbors.filters import Filters

class OneQuery:
    pairs: Pairs
    def __init__(self, make_plan: Callable[[int], Any], pairs: Pairs) -> None: ...
    def nearest(
        self, queries: Any, k: Any, filters: Filters
    ) -> tuple[NDArray[Any], NDArray[np.intp]] | None: ...
    def within(self, queries: Any, radius: Any, filters: Filters) -> Any: ...

def one_query_search(kept: KeptRows, pairs: Pairs) -> OneQuery | None: ...
