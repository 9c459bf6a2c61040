"""What `dbscan` and `hdbscan` return. Users' pickles name this module, so it must not move."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class DBSCANResult(NamedTuple):
    labels: NDArray[np.intp]
    is_core: NDArray[np.bool_]


class HDBSCANResult(NamedTuple):
    labels: NDArray[np.intp]
    probabilities: NDArray[np.float64]
    linkage: NDArray[np.float64]
