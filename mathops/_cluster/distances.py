"""The distances between the two rows that stand for each merge."""

import numpy as np
from numpy.typing import NDArray

from mathops._base.validation import FLOAT64
from mathops._distance.cpu.store import store
from mathops._distance.pairs import Pairs

PAIRS_AT_ONCE = 2**16  # whose rows are copied


def distances_between(
    pairs: Pairs, first: NDArray[np.intp], second: NDArray[np.intp], workers: int | None
) -> NDArray[np.float64]:
    distances = np.empty(len(first), pairs.arithmetic)
    for start in range(0, len(first), PAIRS_AT_ONCE):
        part = slice(start, start + PAIRS_AT_ONCE)
        sides = pairs.a.take(first[part], workers), pairs.a.take(second[part], workers)
        store(pairs.with_sides(*sides)._replace(layout="paired"), distances[part], workers, None)
    return distances.astype(FLOAT64, copy=False)
