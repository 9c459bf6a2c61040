from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from .types import Compressed

@final
class Transposer:
    @property
    def indptr(self) -> NDArray[np.int64]: ...
    def __init__(self, matrix: Compressed, threads: int) -> None: ...
    def transpose(self, values: NDArray[Any]) -> Compressed: ...
