from typing import final

import numpy as np
from numpy.typing import NDArray

from .feed import Tally

@final
class ClusterSums(Tally):
    def __init__(
        self, starts: NDArray[np.intp], cuts: NDArray[np.intp], wave_bands: int, threads: int
    ) -> None: ...
    def end_wave(self, first_band: int, stop_band: int, threads: int) -> None: ...
    def results(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
