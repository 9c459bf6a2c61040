from typing import final

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._distance.cpu.engine import Source
from mathops._pairs.consumer import Consumer
from mathops._pairs.search import Setup
from mathops._statistics.kernels import KernelFunction

LEAST_EXPONENT: int
MOST_EXPONENT: int

def sum_all_terms(
    source: Source,
    kernel: KernelFunction,
    shift: int,
    weights: NDArray[np.float64],
    own_rows: NDArray[np.intp],
    is_triangle: bool,
    threads: int,
    report: Report,
) -> NDArray[np.float64]: ...

@final
class NearTerms(Consumer):
    def __init__(
        self,
        setup: Setup,
        kernel: KernelFunction,
        weights: NDArray[np.float64],
        edge_exponent: float,
    ) -> None: ...
    def sums(self) -> tuple[NDArray[np.float64], NDArray[np.intc]]: ...
