from typing import final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .consumer import Consumer
from .search import Setup

@final
class Renumbering(Consumer):
    def __init__(
        self,
        setup: Setup,
        whole: Consumer,
        queries: NDArray[np.intp],
        rows: NDArray[np.int32],
        starts: NDArray[np.intp] | None,
        skips_earlier: bool,
    ) -> None: ...

def offer_group(
    consumer: Consumer,
    queries: NDArray[np.intp],
    numbers: NDArray[np.intp],
    starts: NDArray[np.intp] | None,
) -> None: ...
def offer_infinite(consumer: Consumer, queries: NDArray[np.intp], rows: ArrayLike = ()) -> None: ...
