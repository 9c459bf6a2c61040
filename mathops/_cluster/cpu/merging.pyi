from typing import final

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report

METHODS: tuple[str, ...]

class Clusters:
    @property
    def search_count(self) -> int: ...

@final
class ReciprocalOrder: ...

def agglomerate(
    clusters: Clusters, report: Report = ...
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float64]]: ...
