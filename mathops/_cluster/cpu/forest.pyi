from typing import final

import numpy as np
from numpy.typing import NDArray

@final
class Forest:
    count: int
    def __init__(self, count: int) -> None: ...
    @property
    def component_count(self) -> int: ...
    def components(self) -> NDArray[np.intp]: ...
    def edges(self) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float64]]: ...

def number_merges(
    first: NDArray[np.intp],
    second: NDArray[np.intp],
    heights: NDArray[np.float64],
    threads: int,
    orders_ties: bool,
) -> NDArray[np.float64]: ...
