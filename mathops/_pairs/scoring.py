"""The scorer of a search: it gives a pair the distance that `rowdist` does."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._distance.cpu.scorer import Scorer
from mathops._distance.cpu.store import make_source
from mathops._distance.guards import TOLERANCES as TOLERANCES

from .search import Search

LARGEST_SMALL_INTEGER = 2**12  # no row with a larger value passes is_small_and_whole in exact.hpp
TESTED_VALUES = 2**16  # at a time


def make_scorer(search: Search, threads: int) -> Scorer:
    source = make_source(search.pairs._replace(layout="paired"), search.workers)
    return Scorer(source, search.pairs.result_type, threads)


def has_row_of_small_integers(rows: NDArray[Any], dtype: np.dtype[Any]) -> bool:
    """Tell whether the scorer may take the cosine of some row from exact sums in `dtype`."""

    def are_small_integers(values: NDArray[Any]) -> NDArray[np.bool_]:
        with np.errstate(all="ignore"):
            values = values.astype(dtype, copy=False)
            return (values == np.rint(values)) & (np.abs(values) <= LARGEST_SMALL_INTEGER)

    suspects = np.flatnonzero(are_small_integers(rows[:, 0]))
    step = TESTED_VALUES // rows.shape[1] + 1
    for start in range(0, len(suspects), step):
        some = rows[suspects[start : start + step]]
        if (are_small_integers(some).all(axis=1) & some.any(axis=1)).any():
            return True
    return False
