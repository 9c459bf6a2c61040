from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._neighbors.search import Search

class OneQuery:
    def nearest(self, queries: Any, k: Any) -> tuple[NDArray[Any], NDArray[np.intp]] | None: ...

def one_query_search(search: Search) -> OneQuery | None: ...
