from typing import final

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._distance.cpu.scorer import Scorer

class Picker:
    @property
    def picked(self) -> int: ...
    def __init__(
        self,
        scorer: Scorer,
        picks: NDArray[np.int64],
        distances: NDArray[np.float64],
        least: NDArray[np.float64],
        threads: int,
        report: Report,
    ) -> None: ...

@final
class LazyPicker(Picker):
    @property
    def has_pivot(self) -> bool: ...
    def use_pivot(
        self,
        lengths: NDArray[np.float64],
        is_squared: bool,
        relative_error: float,
        absolute_error: float,
    ) -> None: ...
    def take_given(self, starts: NDArray[np.intp]) -> None: ...
    def pick_down_to(self, floor: float, rows: NDArray[np.intp]) -> int: ...
