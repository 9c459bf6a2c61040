from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._distance.pairs import Pairs
from mathops._pairs.tree.producer import Index

class OneQuery:
    def __init__(self, pairs: Pairs, index: Index) -> None: ...
    def nearest(self, queries: Any, k: Any) -> tuple[NDArray[Any], NDArray[np.intp]] | None: ...

def one_query_search(pairs: Pairs) -> OneQuery | None: ...
